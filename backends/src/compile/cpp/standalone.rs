//! A source kernel as nvcc or hipcc would take it, with nothing of gpuspec's round it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::defines::defines;
use super::options::Options;
use super::program::leading_includes;
use crate::source::{Language, Source};

/// NVRTC's options that nvcc lacks, and does not need.
const RUN_TIME_ONLY: [&str; 4] = ["default-device", "device-as-default-execution-space", "device-int128", "minimal"];

static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\r\n]+)[>"]"#).expect("it is valid"));

pub struct Standalone {
    /// The opening comments, and the vendor's and the system's headers.
    pub head: String,
    /// The launch's `define`s, and then the rest of the source.
    pub body: String,
    /// Where its own headers are looked for, and those that are read before it.
    pub folders: Vec<PathBuf>,
    pub forced: Vec<PathBuf>,
    /// Its other options, and its target.
    pub options: Vec<String>,
}

impl Standalone {
    pub fn of(source: &Source) -> Standalone {
        let mut options = Options::parse(&source.options, source.directory.as_deref());
        let (mut folders, forced) = (std::mem::take(&mut options.folders), std::mem::take(&mut options.forced));
        folders.splice(0..0, source.directory.clone());
        options.others.retain(|option| !RUN_TIME_ONLY.contains(&option.trim_start_matches('-')));
        let is_vendors = |name: &str| !folders.iter().any(|folder| folder.join(name).is_file());
        let text = source.text();
        let (head, body) = text.split_at(leading_includes(text.as_bytes(), is_vendors));
        // The run-time compilers have these built in.
        let runtime = if source.language == Language::Hip { "#include <hip/hip_runtime.h>\n" } else { "" };
        let half = (source.language == Language::Hip).then_some(("half", "hip/hip_fp16.h"));
        let built_in = [("assert", "assert.h"), ("printf", "stdio.h")].into_iter().chain(half);
        let built_in = built_in.filter(|(word, _)| body.contains(word));
        let built_in: String = built_in.map(|(_, header)| format!("#include <{header}>\n")).collect();
        let defines = defines(source).unwrap_or_default();
        Standalone {
            head: [runtime, &built_in, head, &defines.declarations].concat(),
            body: defines.macros.replace("\n\n", "\n") + body,
            options: options.words(source.language, &source.target),
            folders,
            forced,
        }
    }

    /// The headers in its own folders that it may read. An `#include` of a macro is not followed.
    pub fn own_headers(&self) -> Vec<PathBuf> {
        let named_in = |text: &str, beside: Option<&Path>| -> Vec<PathBuf> {
            let folders = || beside.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
            let find = |name: &str| folders().map(|folder| folder.join(name)).find(|path| path.is_file());
            INCLUDE.captures_iter(text).filter_map(|found| find(&found[1])).collect()
        };
        let mut waiting = [named_in(&self.body, None), self.forced.clone()].concat();
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(path) = waiting.pop() {
            if let Ok(text) = std::fs::read(&path)
                && seen.insert(path.canonicalize().ok())
            {
                waiting.extend(named_in(&String::from_utf8_lossy(&text), path.parent()));
                found.push(path);
            }
        }
        found
    }

    /// The lines of `body` that include a header which is not its own.
    pub fn later_vendors_includes(&self) -> Vec<String> {
        let is_vendors = |name: &str| !self.folders.iter().any(|folder| folder.join(name).is_file());
        INCLUDE.captures_iter(&self.body).filter(|found| is_vendors(&found[1])).map(|it| it[1].to_owned()).collect()
    }
}
