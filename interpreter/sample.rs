//! Specs for tests, taken as far as their plans.

use std::fs;
use std::sync::Arc;

use tempfile::TempDir;

use crate::plan::{Planned, Planner, Prepared, Settings};
use crate::spec::{self, Problem};
use crate::suite::{self, Selection, Suite};
use crate::target::Table;
use crate::validate::{LikelyErrors, validate};

/// A folder with `spec.kdl` in it.
pub(crate) struct Sample {
    pub folder: TempDir,
    pub settings: Settings,
}

impl Sample {
    pub fn new(text: &str) -> Sample {
        Sample { folder: TempDir::new().unwrap(), settings: Settings::default() }.file("spec.kdl", text)
    }

    /// One check with these steps.
    pub fn check(steps: &str) -> Sample {
        Sample::new(&format!("check c {{\n{steps}\n}}"))
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Sample {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn array(self, name: &str, descr: &str, shape: &str, data: &[u8]) -> Sample {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
        self.file(
            name,
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat(),
        )
    }

    pub fn gather(&self, paths: &[&str], selection: &Selection) -> Result<Suite, Vec<Problem>> {
        let paths: Vec<_> = paths.iter().map(|path| self.folder.path().join(path)).collect();
        let origins = suite::find(&paths).map_err(|problem| vec![problem])?;
        Suite::gather(origins, selection, &self.settings)?.with_known_overrides(&self.settings)
    }

    pub fn suite(&self) -> Result<Suite, Vec<Problem>> {
        self.gather(&["spec.kdl"], &Selection::default())
    }

    /// What `check` says, or with `LeaveToDevice` what `run` does before it has a device.
    pub fn problems(&self, likely: LikelyErrors) -> Vec<Problem> {
        let settings = Arc::new(self.settings.clone());
        self.suite()
            .and_then(|suite| validate(&suite, &settings, false, likely, &|_| ()))
            .unwrap_or_else(|problems| problems)
    }

    pub fn render(&self, problems: &[Problem]) -> String {
        spec::render(problems, false).replace(&format!("{}/", self.folder.path().display()), "")
    }

    /// The first trial, on a synthetic device.
    pub fn plan(&self, target: &str) -> Planned {
        let suite =
            self.suite().and_then(Suite::readable).unwrap_or_else(|problems| panic!("{}", self.render(&problems)));
        Planner::new(Table::builtin().synthetic_device(target).unwrap(), Arc::new(self.settings.clone()))
            .plan(&suite.all[0])
    }

    pub fn prepared(&self, target: &str) -> Prepared {
        match self.plan(target) {
            Planned::Run(prepared) => *prepared,
            Planned::Skip(reason) => panic!("skipped: {reason}"),
            Planned::Wrong { problem, .. } => panic!("{}", self.render(&[problem])),
        }
    }
}
