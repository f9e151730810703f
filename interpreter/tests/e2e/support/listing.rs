//! Tests as plain functions, each with what it needs from the machine.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

use super::Need;

pub struct Test {
    name: String,
    needs: Vec<Need>,
    body: Box<dyn FnOnce() + Send>,
}

/// Lists functions of the calling module: `tests![first: [], second: [Lavapipe, StandIn]]`.
macro_rules! tests {
    ($($function:ident: [$($need:ident),*]),* $(,)?) => {
        vec![$($crate::support::Test::new(
            concat!(module_path!(), "::", stringify!($function)).trim_start_matches("e2e::"),
            &[$($crate::support::Need::$need),*],
            $function,
        )),*]
    };
}
pub(crate) use tests;

impl Test {
    /// A test fails by panicking.
    pub fn new(name: impl Into<String>, needs: &[Need], body: impl FnOnce() + Send + 'static) -> Test {
        Test { name: name.into(), needs: needs.to_vec(), body: Box::new(body) }
    }

    fn into_trial(self) -> Trial {
        let Some(reason) = self.needs.iter().find_map(|need| need.check().err()) else {
            return Trial::test(self.name, || {
                (self.body)();
                Ok(())
            });
        };
        let is_all_required = std::env::var_os("GPUSPEC_TEST_REQUIRE_ALL").is_some_and(|value| value == "1");
        if is_all_required && !self.needs.contains(&Need::NvidiaGpu) {
            Trial::test(self.name, || Err(reason.into()))
        } else if std::env::var_os("NEXTEST").is_some() {
            // nextest takes a test that ignores itself while it runs for a pass.
            Trial::test(self.name, || Err(reason.into())).with_ignored_flag(true)
        } else {
            Trial::ignorable_test(self.name, || Ok(Completion::ignored_with(reason)))
        }
    }
}

pub fn run_tests(modules: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let trials = modules.into_iter().flatten().map(Test::into_trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
