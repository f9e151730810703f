//! Messages on a socket: a length, then that many bytes of postcard.
//!
//! postcard is not self-describing, so a message must not skip or flatten fields.

use std::io::{self, ErrorKind, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER: usize = size_of::<u64>();

pub(super) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
    let length = (frame.len() - HEADER) as u64;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Keeps the part of a message that has come, so that a read which times out loses nothing.
#[derive(Default)]
pub(super) struct Inbox(Vec<u8>);

impl Inbox {
    pub fn receive<Message: DeserializeOwned>(&mut self, socket: &mut impl Read) -> io::Result<Message> {
        self.fill_to(HEADER as u64, socket)?;
        let length = u64::from_le_bytes(*self.0.first_chunk().expect("the header has come"));
        self.fill_to(length.saturating_add(HEADER as u64), socket)?;
        postcard::from_bytes(&std::mem::take(&mut self.0)[HEADER..]).map_err(io::Error::other)
    }

    fn fill_to(&mut self, length: u64, socket: &mut impl Read) -> io::Result<()> {
        let lacking = length.saturating_sub(self.0.len() as u64);
        if socket.take(lacking).read_to_end(&mut self.0)? as u64 == lacking {
            Ok(())
        } else {
            Err(ErrorKind::UnexpectedEof.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn messages_are_whole_wherever_a_read_times_out() {
        let bytes = [frame(&"first").unwrap(), frame(&"second").unwrap()].concat();
        for cut in 0..bytes.len() {
            let (mut ours, mut theirs) = UnixStream::pair().unwrap();
            ours.set_nonblocking(true).unwrap();
            let (mut inbox, mut received) = (Inbox::default(), Vec::<String>::new());
            for piece in [&bytes[..cut], &bytes[cut..]] {
                theirs.write_all(piece).unwrap();
                received.extend(std::iter::from_fn(|| inbox.receive(&mut ours).ok()));
            }
            assert_eq!(received, ["first", "second"], "{cut}");
        }
    }

    #[test]
    fn a_message_that_is_cut_short_is_an_error() {
        let bytes = frame(&"first").unwrap();
        for cut in 0..bytes.len() {
            let error = Inbox::default().receive::<String>(&mut &bytes[..cut]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        }
    }
}
