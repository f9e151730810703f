//! Every header that a source could include.
//!
//! The run-time compilers do not say which files they read, so the headers are looked for here. Only a plainly written
//! `#include` is followed, and a text with anything else that might be one is not cached. `#if` conditions are not
//! evaluated, and a name is looked up in every folder. So the search may find too many files, but never too few.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

pub(super) struct Headers<'a> {
    folders: &'a [PathBuf],
    /// The vendors' header folders. `#include MACRO` is tolerated in these, since they only include each other.
    toolkit: &'a [PathBuf],
    /// Each file under every path that reaches it, with a hash of its contents.
    found: BTreeMap<PathBuf, [u8; 32]>,
}

/// The search gives up after this many headers, which most likely means that a folder links to itself.
const MOST_HEADERS: usize = 20_000;

impl<'a> Headers<'a> {
    pub fn new(folders: &'a [PathBuf], toolkit: &'a [PathBuf]) -> Headers<'a> {
        Headers { folders, toolkit, found: BTreeMap::new() }
    }

    pub fn found(self) -> BTreeMap<PathBuf, [u8; 32]> {
        self.found
    }

    /// Records every header that `text` can reach. Returns `None` if they cannot all be determined.
    pub fn follow_text(&mut self, text: &[u8]) -> Option<()> {
        let paths = included(text, false)?.iter().flat_map(|name| self.places(name, None)).collect();
        self.follow(paths)
    }

    pub fn follow_forced(&mut self, header: &Path) -> Option<()> {
        self.follow(self.places(header, Some(Path::new("."))))
    }

    fn places(&self, name: &Path, beside: Option<&Path>) -> Vec<PathBuf> {
        let folders =
            beside.into_iter().chain(self.folders.iter().map(PathBuf::as_path)).map(|folder| folder.join(name));
        // Only the folder is resolved: a header that is a link looks for its own includes beside the link.
        let tidy = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        folders
            .chain(name.is_absolute().then(|| name.to_owned()))
            .filter(|path| path.is_file())
            .filter_map(tidy)
            .collect()
    }

    fn follow(&mut self, mut pending: Vec<PathBuf>) -> Option<()> {
        let toolkit: Vec<_> = self.toolkit.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        while let Some(path) = pending.pop() {
            if self.found.contains_key(&path) {
                continue;
            }
            let text = std::fs::read(&path).ok().filter(|_| self.found.len() < MOST_HEADERS)?;
            for name in included(&text, toolkit.iter().any(|folder| path.starts_with(folder)))? {
                pending.extend(self.places(&name, path.parent()));
            }
            self.found.insert(path, blake3::hash(&text).into());
        }
        Some(())
    }
}

/// The header names in a text's `#include` and `__has_include` directives. Returns `None` unless those are surely all
/// that an untrusted text depends on.
fn included(text: &[u8], trusted: bool) -> Option<Vec<PathBuf>> {
    static SPLICE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\\\r?\n").expect("it is valid"));
    // No macro can spell a directive's name, so however an include is written, its word is in the text.
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r#"(?:#[ \t]*include(?:_next)?|__has_include[ \t]*\()[ \t]*[<"](?<name>[^>"\r\n#%*\\]+)[>"]"#;
        let prose = r"(?<prose>[a-z] (?:include|import|embed)\b)";
        let directives = r"\b(?:include|include_next|import|embed)\b|__has_(?:include|embed|\b)";
        let other_splices = r"\\\s*[\r\n]|\?\?/";
        let other_inputs = r"__DATE__|__TIME__|__TIMESTAMP__|\.incbin";
        Regex::new(&format!("(?-u){plain}|{prose}|{directives}|{other_splices}|{other_inputs}")).expect("it is valid")
    });
    let mut names = Vec::new();
    for found in WORDS.captures_iter(&SPLICE.replace_all(text, &b""[..])) {
        match found.name("name") {
            Some(name) => names.push(OsStr::from_bytes(name.as_bytes()).into()),
            None if trusted || found.name("prose").is_some() => {}
            None => return None,
        }
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_includes_are_followed() {
        let text =
            "#include <a>\n  # include\"../include/b\"\n#inc\\\nlude <c>\n#if __has_include( <d> ) // we include it";
        assert_eq!(included(text.as_bytes(), false).unwrap(), ["a", "../include/b", "c", "d"].map(PathBuf::from));
    }

    #[test]
    fn all_else_that_might_be_one_is_refused() {
        for text in [
            "#include NAME",
            "#if __has_include(NAME)",
            "#if PASTE(__has_, incl, ude)(<a>)",
            "# /* c */ include <a>",
            "/* #include <a */ #/**/include <b>",
            "#\x0cinclude <a>",
            "%:include <a>",
            "??=include <a>",
            "#inc??/\nlude <a>",
            "#inc\\ \nlude <a>",
            "#inc\\\rlude <a>",
            "#import <a>",
            "#embed <a>",
            "auto t = __TIME__;",
            "asm(\".incbin \\\"x\\\"\");",
            "asm(\".include \\\"x\\\"\");",
        ] {
            assert_eq!(included(text.as_bytes(), false), None, "{text}");
        }
    }

    #[test]
    fn headers_that_include_each_other_are_each_read_once() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        std::fs::write(folder.path().join("a.h"), "#include \"sub/b.h\"").unwrap();
        std::fs::write(folder.path().join("sub/b.h"), "#include \"../a.h\"").unwrap();
        let folders = [folder.path().to_owned()];
        let mut headers = Headers::new(&folders, &[]);
        headers.follow_text(b"#include <a.h>").unwrap();
        assert_eq!(headers.found().len(), 2);
    }
}
