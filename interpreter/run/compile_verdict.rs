//! What a compiler's answer means for the check that launches the kernel.

use gpuspec_backends::source::CompileError;

use super::compilers::Compilation;
use super::verdict::Attempt;
use crate::outcome::{Failure, Kind, Outcome};
use crate::plan::Prepared;
use crate::spec::Problem;

impl Attempt {
    /// How a check ends on account of one kernel's compilation, if it does.
    pub fn at_compiler(prepared: &Prepared, index: usize, compilation: &Compilation) -> Option<Attempt> {
        let kernel = &prepared.kernels[index];
        let steps = prepared.plan.all_steps().zip(&prepared.places);
        let mut launches = steps.filter(|(step, _)| step.action.kernel() == Some(index));
        launches.find_map(|(step, launch)| {
            let must_not_compile = step.fails.as_ref().filter(|fails| fails.kind == Kind::Compile);
            let failed = |kind: Kind, problem: Problem, output: &str| {
                let failure = Failure { help: problem.help, ..Failure::new(kind, problem.message) };
                let outcome = Outcome::Failed(Box::new(failure));
                let notes = prepared.callers.lines(step.caller);
                Attempt { place: problem.span, notes, output: output.to_owned(), ..Attempt::of(outcome) }
            };
            Some(match compilation {
                Compilation::Done { .. } => {
                    must_not_compile?;
                    failed(
                        Kind::Assert,
                        Problem::at(launch, "this step must fail with `compile`, and the kernel compiles"),
                        "",
                    )
                }
                Compilation::Refused(CompileError::Missing(reason) | CompileError::Unsupported(reason)) => {
                    Attempt::of(Outcome::Skipped(reason.clone()))
                }
                Compilation::Refused(error @ CompileError::Rejected { message, log, .. }) => {
                    if must_not_compile.is_some_and(|fails| fails.matches(Kind::Compile, &format!("{message}\n{log}")))
                    {
                        return None;
                    }
                    let problem = kernel.problem(error, launch);
                    let wording = must_not_compile.and_then(|fails| fails.message.as_ref());
                    let help = wording.map(|words| format!("it must fail to compile, but with the words `{words}`"));
                    failed(Kind::Compile, Problem { help: help.or(problem.help), ..problem }, log)
                }
                Compilation::Refused(error @ CompileError::Broken(_)) => {
                    failed(Kind::Crash, kernel.problem(error, launch), "")
                }
                Compilation::Refused(error) => failed(Kind::Spec, kernel.problem(error, launch), ""),
                Compilation::Broke { kind, message, output } => {
                    failed(*kind, Problem::at(launch, format!("{}: {message}", kernel.title())), output)
                }
            })
        })
    }
}
