//! A file system in which whatever cannot be read is simply not there.

use std::fs;
use std::path::{Path, PathBuf};

/// The folder that stands for `/`.
pub(crate) struct Root(PathBuf);

impl Root {
    pub fn real() -> Root {
        Root::at(Path::new("/"))
    }

    pub fn at(folder: &Path) -> Root {
        Root(folder.canonicalize().unwrap_or_else(|_| folder.to_owned()))
    }

    /// A relative path stays relative to the current folder, as it is for the loader.
    pub fn locate(&self, path: &str) -> PathBuf {
        path.strip_prefix('/').map_or_else(|| path.into(), |inside| self.0.join(inside))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.locate(path).exists()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.locate(path)).ok()?).trim().to_owned())
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.locate(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The paths in a folder whose names start with `prefix`.
    pub fn starting_with(&self, folder: &str, prefix: &str) -> Vec<String> {
        let names = self.list(folder).into_iter().filter(|name| name.starts_with(prefix));
        names.map(|name| format!("{folder}/{name}")).collect()
    }

    /// The path with every link followed.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let real = self.locate(path).canonicalize().ok()?;
        Some(Path::new("/").join(real.strip_prefix(&self.0).unwrap_or(&real)).to_string_lossy().into_owned())
    }

    /// The last part of what a link points to.
    pub fn link_name(&self, path: &str) -> Option<String> {
        Some(fs::read_link(self.locate(path)).ok()?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn read_hex(&self, path: &str) -> Option<u32> {
        hex(&self.read(path)?)
    }
}

pub(super) fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The words after `key` on the line that starts with it, in a table such as `/proc/meminfo`.
pub(super) fn field<'a>(table: &'a str, key: &str) -> Option<std::str::SplitWhitespace<'a>> {
    table.lines().map(str::split_whitespace).find_map(|mut words| (words.next() == Some(key)).then_some(words))
}

pub(super) fn number(table: &str, key: &str) -> Option<u64> {
    field(table, key)?.next()?.parse().ok()
}
