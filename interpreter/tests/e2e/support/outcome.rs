//! What a run of `gpuspec` left, and assertions on it. Each shows the whole run when it fails.

use std::fmt;

use serde_json::Value;

pub struct Outcome {
    pub command: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The JSON report; null if none was written.
    pub report: Value,
}

impl Outcome {
    pub fn results(&self) -> &[Value] {
        self.report["results"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The one result of the trial with this full name.
    #[track_caller]
    pub fn result(&self, name: &str) -> &Value {
        let found: Vec<_> = self.results().iter().filter(|result| result["name"] == name).collect();
        assert!(found.len() == 1, "{} results are named `{name}`\n{self}", found.len());
        found[0]
    }

    pub fn first_result_on(&self, device: &str) -> &Value {
        let found = self.results().iter().find(|result| result["device"] == device);
        found.unwrap_or_else(|| panic!("no result is from {device}\n{self}"))
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Outcome {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self
    }

    /// On standard output or standard error.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Outcome {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected `{text}` to be printed\n{self}");
        self
    }

    /// A key of a trial's result has exactly this text.
    #[track_caller]
    pub fn has(&self, name: &str, key: &str, text: &str) -> &Outcome {
        assert!(self.result(name)[key] == text, "expected the {key} of `{name}` to be `{text}`\n{self}");
        self
    }

    /// A key of a trial's result holds this text.
    #[track_caller]
    pub fn mentions(&self, name: &str, key: &str, text: &str) -> &Outcome {
        let found = self.result(name)[key].as_str().unwrap_or_default();
        assert!(found.contains(text), "expected `{text}` in the {key} of `{name}`, which is `{found}`\n{self}");
        self
    }

    #[track_caller]
    pub fn passed(&self, name: &str) -> &Outcome {
        self.has(name, "status", "passed")
    }

    #[track_caller]
    pub fn failed(&self, name: &str, kind: &str) -> &Outcome {
        self.has(name, "status", "failed").has(name, "kind", kind)
    }

    #[track_caller]
    pub fn skipped(&self, name: &str, reason: &str) -> &Outcome {
        self.has(name, "status", "skipped").mentions(name, "message", reason)
    }

    /// The run had this many trials, and the name of each starts with its verdict, as `mismatch: …` or `passed: …`.
    #[track_caller]
    pub fn all_as_named(&self, trials: usize) -> &Outcome {
        let is_right = |result: &&Value| {
            let verdict = &result[if result["status"] == "failed" { "kind" } else { "status" }];
            result["name"].as_str().unwrap().contains(&format!("::{}: ", verdict.as_str().unwrap()))
        };
        let right = self.results().iter().filter(is_right).count();
        assert!(right == trials && self.results().len() == trials, "expected {trials} trials, each as named\n{self}");
        self
    }

    /// The run had exactly this many trials, and none was skipped or failed.
    #[track_caller]
    pub fn all_passed(&self, trials: usize) -> &Outcome {
        let passed = self.results().iter().filter(|result| result["status"] == "passed").count();
        assert!(passed == trials && self.results().len() == trials, "expected {trials} trials, all passed\n{self}");
        self.exits(0)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}\nexit: {:?}", self.command, self.code)?;
        writeln!(f, "--- stdout\n{}--- stderr\n{}--- results", self.stdout, self.stderr)?;
        for result in self.results() {
            let [name, device, status, kind, message] =
                ["name", "device", "status", "kind", "message"].map(|key| result[key].as_str().unwrap_or("-"));
            writeln!(f, "{name} on {device}: {status} {kind} {message}")?;
        }
        Ok(())
    }
}
