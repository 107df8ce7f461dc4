//! Splits a reply's bytes into frames that state their own length, however the network cut them.

use super::{
    BinaryFraming, MalformedFrame,
    framing::{Piece, check_size},
};
use crate::vocabulary::{Failure, Reason};

pub(super) struct BinaryFramer {
    framing: Box<dyn BinaryFraming>,
    limit: usize,
    /// The start of a frame, or all of a body that is no stream.
    held: Vec<u8>,
    at_start: bool,
    is_text: bool,
}

impl BinaryFramer {
    pub(super) fn new(limit: usize, framing: Box<dyn BinaryFraming>) -> Self {
        Self { framing, limit, held: Vec::new(), at_start: true, is_text: false }
    }

    /// Gives `emit` each frame that `chunk` completes.
    pub(super) fn push(
        &mut self,
        chunk: &[u8],
        emit: impl FnMut(Piece<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.held.is_empty() {
            let rest = self.read(chunk, emit)?;
            self.held.extend_from_slice(rest);
        } else {
            let mut held = std::mem::take(&mut self.held);
            held.extend_from_slice(chunk);
            let used = held.len() - self.read(&held, emit)?.len();
            held.drain(..used);
            self.held = held;
        }
        check_size(self.held.len(), self.limit)
    }

    /// Gives `emit` a body that was no stream. The start of a frame is dropped, which leaves the reply cut.
    pub(super) fn end(&mut self, mut emit: impl FnMut(Piece<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.is_text { emit(Piece::Stray(&self.held)) } else { Ok(()) }
    }

    /// Returns what follows the last whole frame.
    fn read<'a>(
        &mut self,
        mut bytes: &'a [u8],
        mut emit: impl FnMut(Piece<'_>) -> Result<(), Failure>,
    ) -> Result<&'a [u8], Failure> {
        while !bytes.is_empty() && !self.is_text {
            let length = match self.framing.length(bytes) {
                Ok(None) => break,
                Ok(Some(0)) => return Err(unreadable(MalformedFrame::new("it has no length"))),
                Ok(Some(length)) => length,
                // A proxy answers with its own error or page.
                Err(_) if self.at_start && matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[' | b'<')) => {
                    self.is_text = true;
                    break;
                }
                Err(fault) => return Err(unreadable(fault)),
            };
            check_size(length, self.limit)?;
            let Some(whole) = bytes.split_off(..length) else { break };
            self.at_start = false;
            emit(Piece::Binary(self.framing.open(whole).map_err(unreadable)?))?;
        }
        Ok(bytes)
    }
}

fn unreadable(fault: MalformedFrame) -> Failure {
    Failure::new(Reason::MalformedOutput, format!("a binary frame could not be read: {fault}")).with_source(fault)
}
