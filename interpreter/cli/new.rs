//! `gpuspec new`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use crate::front::console::{Ended, Error, print};
use crate::report::{Exit, text::escape_controls};

const STARTER: &str = include_str!("starter.kdl");

pub(super) fn run(mut path: PathBuf) -> Ended {
    if path.extension().is_none_or(|extension| extension != "kdl") && !path.add_extension("kdl") {
        return Err(Error::usage(format!("{} is no name for a file. Try `gpuspec new saxpy`", path.display())));
    }
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(&path)?.write_all(STARTER.as_bytes())
    };
    write().map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::usage(format!("{} is there already. Give another name", path.display())),
        _ => Error::internal(format!("cannot write {}: {error}", path.display())),
    })?;
    let shown = path.display().to_string();
    let quoted = shlex::try_quote(&shown).unwrap_or_default();
    print(&escape_controls(&format!("wrote {shown}; run it with: gpuspec run {quoted}")))?;
    Ok(Exit::Success)
}
