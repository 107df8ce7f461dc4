//! Splits a reply's bytes into server-sent events or lines, however the network cut them.

use std::borrow::Cow;

use super::Frame;
use crate::vocabulary::{Failure, Reason};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Event {
        name: &'a [u8],
        data: &'a [u8],
    },
    Binary(Frame<'a>),
    /// Lines that belong to no event: a body that is no stream at all, or an error written into one.
    Stray(&'a [u8]),
}

#[derive(Debug)]
pub(super) struct Framer {
    limit: usize,
    /// Each line is an event.
    line_frames: bool,
    at_start: bool,
    /// The last chunk ended in a CR, whose LF may open the next.
    after_cr: bool,
    partial_line: Vec<u8>,
    name: Vec<u8>,
    data: Option<Vec<u8>>,
    stray: Vec<u8>,
}

/// The event being read. It borrows from the chunk until the chunk ends.
struct OpenEvent<'a> {
    name: Cow<'a, [u8]>,
    data: Option<Cow<'a, [u8]>>,
}

impl Framer {
    pub(super) fn new(limit: usize, line_frames: bool) -> Self {
        Self {
            limit,
            line_frames,
            at_start: true,
            after_cr: false,
            partial_line: Vec::new(),
            name: Vec::new(),
            data: None,
            stray: Vec::new(),
        }
    }

    /// Gives `emit` each piece that `chunk` completes.
    pub(super) fn push(
        &mut self,
        mut chunk: &[u8],
        mut emit: impl FnMut(Piece<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if !chunk.is_empty() && std::mem::take(&mut self.after_cr) {
            chunk = chunk.strip_prefix(b"\n").unwrap_or(chunk);
        }
        let mut joined;
        let mut event =
            OpenEvent { name: std::mem::take(&mut self.name).into(), data: self.data.take().map(Cow::Owned) };
        if !self.partial_line.is_empty()
            && let Some(rest_of_line) = self.next_line(&mut chunk)
        {
            joined = std::mem::take(&mut self.partial_line);
            joined.extend_from_slice(rest_of_line);
            self.read_line(&joined, &mut event, &mut emit)?;
        }
        while !chunk.is_empty()
            && let Some(line) = self.next_line(&mut chunk)
        {
            self.read_line(line, &mut event, &mut emit)?;
        }
        self.check_size(self.partial_line.len() + chunk.len())?;
        self.partial_line.extend_from_slice(chunk);
        (self.name, self.data) = (event.name.into_owned(), event.data.map(Cow::into_owned));
        Ok(())
    }

    /// Gives `emit` what is left when the body ends, which may be only the start of an event.
    pub(super) fn end(&mut self, mut emit: impl FnMut(Piece<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.data.is_some() || !self.partial_line.is_empty() {
            self.after_cr = false;
            self.push(b"\n\n", &mut emit)?;
        }
        self.emit_stray(&mut emit)
    }

    fn next_line<'a>(&mut self, chunk: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (line, rest) = chunk.split_at_checked(memchr::memchr2(b'\n', b'\r', chunk)?)?;
        self.after_cr = rest == b"\r";
        *chunk = rest.strip_prefix(b"\r\n").or(rest.get(1..))?;
        Some(line)
    }

    fn read_line<'a>(
        &mut self,
        mut line: &'a [u8],
        event: &mut OpenEvent<'a>,
        emit: &mut impl FnMut(Piece<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if std::mem::take(&mut self.at_start) {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        self.check_size(line.len())?;
        if self.line_frames {
            return emit(Piece::Event { name: b"", data: line });
        }
        if line.is_empty() {
            let name = std::mem::take(&mut event.name);
            let Some(data) = event.data.take() else { return Ok(()) };
            self.emit_stray(emit)?;
            return emit(Piece::Event { name: &name, data: &data });
        }
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match (field, &mut event.data) {
            (b"data", None) => event.data = Some(value.into()),
            (b"data", Some(data)) => {
                self.check_size(data.len() + 1 + value.len())?;
                data.to_mut().push(b'\n');
                data.to_mut().extend_from_slice(value);
            }
            (b"event", _) => event.name = value.trim_ascii().into(),
            // Older llama.cpp servers write `error:` in place of `data:`.
            (b"error", None) => *event = OpenEvent { name: field.into(), data: Some(value.into()) },
            (b"" | b"id" | b"retry", _) => {}
            _ => {
                self.check_size(self.stray.len() + line.len())?;
                self.stray.extend_from_slice(line);
                self.stray.push(b'\n');
            }
        }
        Ok(())
    }

    fn emit_stray(&mut self, emit: &mut impl FnMut(Piece<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.stray.is_empty() { Ok(()) } else { emit(Piece::Stray(&std::mem::take(&mut self.stray))) }
    }

    fn check_size(&self, bytes: usize) -> Result<(), Failure> {
        check_size(bytes, self.limit)
    }
}

pub(super) fn check_size(bytes: usize, limit: usize) -> Result<(), Failure> {
    if bytes <= limit {
        return Ok(());
    }
    let detail = format!("a stream event is longer than {limit} bytes (failover.limits.eventBytes)");
    Err(Failure::new(Reason::MalformedOutput, detail))
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        sample::select,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn pieces<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let (mut framer, mut seen) = (Framer::new(1 << 20, false), Vec::new());
        let mut note = |piece: Piece<'_>| {
            seen.push(match piece {
                Piece::Event { name, data } => format!("{}|{}", name.escape_ascii(), data.escape_ascii()),
                Piece::Binary(frame) => format!("{frame:?}"),
                Piece::Stray(text) => format!("stray {}", text.escape_ascii()),
            });
            Ok(())
        };
        chunks.into_iter().for_each(|chunk| framer.push(chunk, &mut note).unwrap());
        framer.end(&mut note).unwrap();
        seen
    }

    #[test]
    fn reads_fields_as_the_standard_does() {
        let stream = "\u{feff}data: a\rdata:  b\r\n\n: note\nid: 1\nevent: x\n\ndata:c\n\nodd\nevent: y\ndata: d";
        assert_eq!(pieces([stream.as_bytes()]), ["|a\\n b", "|c", "stray odd\\n", "y|d"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn chunk_boundaries_change_nothing(
            words in vec(select(&["data:", "event:", "error:", ":", " ", "\n", "\n", "\r", "\r\n", "\u{feff}", "马", "x"][..]), 0..60),
            size in 1..9usize,
        ) {
            let stream = words.concat();
            prop_assert_eq!(pieces(stream.as_bytes().chunks(size)), pieces([stream.as_bytes()]));
        }
    }
}
