//! Opening the files that users name, and turning their bytes into text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

/// Unlike `File::open`, this does not wait for ever on a pipe that nobody writes to.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let must_give = file.metadata()?.file_type().is_fifo();
    Ok(Box::new(Patient { file, must_give }))
}

/// Waits for a writer that is there.
struct Patient {
    file: File,
    /// It is a pipe that has given nothing so far.
    must_give: bool,
}

impl Read for Patient {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.file.read(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(1)),
                Ok(0) if self.must_give => return Err(io::Error::other("it is a pipe, and nothing writes to it")),
                read => return read.inspect(|_| self.must_give = false),
            }
        }
    }
}

/// UTF-8, or what a byte-order mark says. The error has the text too, with a mark for each byte that fits no character.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText<'_>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(NotText(text)),
    }
}

pub(crate) struct NotText<'a>(pub Cow<'a, str>);

impl NotText<'_> {
    /// The first that is affected, from 1.
    pub fn line(&self) -> usize {
        self.0.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count()
    }
}
