//! A user's compiler options, with their paths made absolute.

use std::path::{Path, PathBuf};

use crate::source::Language;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Options {
    /// Where headers are looked for, in order.
    pub folders: Vec<PathBuf>,
    /// Headers that are read before the source.
    pub forced: Vec<PathBuf>,
    /// The rest, as the compiler gets them.
    pub others: Vec<String>,
    pub names_target: bool,
}

const FOLDERS: [&str; 4] = ["--include-path", "-isystem", "-iquote", "-I"];
const FORCED: [&str; 2] = ["--pre-include", "-include"];
const TARGETS: [&str; 5] = ["--gpu-architecture", "--offload-arch", "-arch", "--generate-code", "-gencode"];

impl Options {
    pub fn parse(words: &[String], directory: Option<&Path>) -> Options {
        let absolute = |path: &str| directory.unwrap_or(Path::new("")).join(path);
        let mut options = Options::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            // A flag's value may follow it directly, after `=`, or as the next word.
            let mut value_of = |flags: &[&'static str]| {
                let (flag, rest) = flags.iter().find_map(|flag| Some((*flag, word.strip_prefix(flag)?)))?;
                match rest {
                    "" => words.next().map(|value| (flag, value.as_str())),
                    _ if rest.starts_with('-') && flag.len() > 2 => None,
                    _ => Some((flag, rest.strip_prefix('=').unwrap_or(rest))),
                }
            };
            if let Some((_, folder)) = value_of(&FOLDERS) {
                options.folders.push(absolute(folder));
            } else if let Some((_, header)) = value_of(&FORCED) {
                // If the header is not beside the source, pass its name unchanged so that the compiler searches for it.
                options
                    .forced
                    .push(Some(absolute(header)).filter(|path| path.exists()).unwrap_or_else(|| header.into()));
            } else if let Some((flag, target)) = value_of(&TARGETS) {
                options.names_target = true;
                options.others.push(format!("{flag}={target}"));
            } else if let Some((flag, name)) = value_of(&["-D", "-U"]) {
                options.others.push(format!("{flag}{name}"));
            } else {
                options.others.push(word.clone());
            }
        }
        options
    }

    pub fn words(&self, language: Language, target: &str) -> Vec<String> {
        let cuda = language == Language::Cuda;
        let mut words = Vec::new();
        if !self.names_target {
            words.push(format!("{}={target}", if cuda { "--gpu-architecture" } else { "--offload-arch" }));
        }
        words.extend(self.folders.iter().map(|folder| format!("-I{}", folder.display())));
        for header in self.forced.iter().map(|header| header.display().to_string()) {
            words.extend(if cuda {
                vec![format!("--pre-include={header}")]
            } else {
                vec!["-include".to_owned(), header]
            });
        }
        words.extend(self.others.iter().cloned());
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> String {
        let given: Vec<_> = line.split(' ').map(str::to_owned).collect();
        Options::parse(&given, Some(Path::new("/specs"))).words(Language::Cuda, "sm_90").join(" ")
    }

    #[test]
    fn every_spelling_of_a_folder_starts_from_the_source() {
        assert_eq!(
            words("-Ia -I b --include-path=c -I/d -D N=1 --fmad=false"),
            "--gpu-architecture=sm_90 -I/specs/a -I/specs/b -I/specs/c -I/d -DN=1 --fmad=false"
        );
    }

    #[test]
    fn a_users_target_replaces_ours() {
        assert_eq!(words("-arch sm_90a"), "-arch=sm_90a");
        assert_eq!(words("--gpu-architecture=compute_80"), "--gpu-architecture=compute_80");
    }
}
