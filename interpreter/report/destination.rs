//! Where a report goes, and getting it there whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows.
const LINKS: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Stdout,
    /// A pipe, a device or an open descriptor: written once, in place.
    Stream(PathBuf),
    /// A plain file, which need not exist yet, with every link followed.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> Destination {
        let mut path = path.to_owned();
        for _ in 0..LINKS {
            if ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name)) {
                return Destination::Stdout;
            }
            // These name open descriptors. They look like links to a file, but replacing that file would leave the
            // descriptor on the old one, so write in place.
            if path.starts_with("/dev/fd") || path.starts_with("/proc") {
                return Destination::Stream(path);
            }
            let Ok(target) = fs::read_link(&path) else { break };
            path = folder(&path).join(target);
        }
        if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            return Destination::Stream(path);
        }
        let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        match (folder(&path).canonicalize(), path.file_name()) {
            (Ok(folder), Some(name)) if !names_folder => Destination::File(folder.join(name)),
            _ => Destination::File(path),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Destination::Stdout => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(bytes).and_then(|()| stdout.flush())
            }
            Destination::Stream(path) => OpenOptions::new().append(true).open(path)?.write_all(bytes),
            Destination::File(path) => replace(path, bytes),
        }
    }

    /// Truncates a file that could not be replaced, so that no stale report remains. This works even on a full disk.
    pub fn empty(&self) {
        if let Destination::File(path) = self {
            // The caller is already reporting why the file cannot be written.
            let _ = OpenOptions::new().write(true).truncate(true).open(path);
        }
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Opening it first refuses a folder, and a file that is protected from writing.
    let permissions = match OpenOptions::new().write(true).open(path) {
        Ok(old) => Some(old.metadata()?.permissions()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // `tempfile` would make the file private. `File::create_new` gives it the usual permissions of a new file.
    let draft = tempfile::Builder::new().prefix(".gpuspec-").make_in(folder(path), |path| File::create_new(path));
    let renamed = draft.and_then(|mut draft| {
        if let Some(permissions) = &permissions {
            draft.as_file().set_permissions(permissions.clone())?;
        }
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_data()?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    });
    // Fall back to writing in place. A writable file cannot be replaced if its folder is read-only, or if it is mounted
    // on its own into a container.
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    match renamed.as_ref().map_err(io::Error::kind) {
        Err(PermissionDenied | ReadOnlyFilesystem | ResourceBusy) if permissions.is_some() => fs::write(path, bytes),
        _ => renamed,
    }
}
