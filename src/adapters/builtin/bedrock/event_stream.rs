use crate::adapters::builtin::{BinaryFraming, Frame, MalformedFrame};

/// The frame's length, that of its headers, and a checksum of the two.
const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;

/// AWS's `application/vnd.amazon.eventstream`. A frame is named by its `:event-type`, and an exception
/// fails the attempt as the classifier reads it.
#[derive(Debug, Clone, Copy, Default)]
pub struct AwsEventStream;

impl BinaryFraming for AwsEventStream {
    fn length(&self, start: &[u8]) -> Result<Option<usize>, MalformedFrame> {
        let Some(prelude) = start.get(..PRELUDE) else { return Ok(None) };
        Ok(number(checked(prelude)?))
    }

    fn open<'a>(&self, whole: &'a [u8]) -> Result<Frame<'a>, MalformedFrame> {
        read(checked(whole)?).ok_or_else(|| MalformedFrame::new("its headers cannot be read"))
    }
}

fn number(bytes: &[u8]) -> Option<usize> {
    u32::from_be_bytes(*bytes.first_chunk()?).try_into().ok()
}

/// The bytes before their checksum.
fn checked(bytes: &[u8]) -> Result<&[u8], MalformedFrame> {
    let split = bytes.split_last_chunk::<CHECKSUM>();
    let whole = split.filter(|(content, sum)| crc32fast::hash(content) == u32::from_be_bytes(**sum));
    whole.map(|(content, _)| content).ok_or_else(|| MalformedFrame::new("its checksum is wrong"))
}

fn read(frame: &[u8]) -> Option<Frame<'_>> {
    let (mut headers, payload) = frame.get(PRELUDE..)?.split_at_checked(number(frame.get(4..)?)?)?;
    let (mut name, mut message, mut is_error) = (&[][..], None, false);
    while !headers.is_empty() {
        match header(&mut headers)? {
            (b":event-type" | b":exception-type" | b":error-code", value) => name = value,
            (b":error-message", value) => message = Some(value),
            (b":message-type", value) => is_error = value != b"event",
            _ => {}
        }
    }
    let name = str::from_utf8(name).ok()?;
    Some(if is_error { Frame::error(name, message.unwrap_or(payload)) } else { Frame::binary(name, payload) })
}

/// Takes the next header's name and value.
fn header<'a>(headers: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let length = *headers.split_off_first()?;
    let name = headers.split_off(..usize::from(length))?;
    let length = match headers.split_off_first()? {
        0 | 1 => 0,
        2 => 1,
        3 => 2,
        4 => 4,
        5 | 8 => 8,
        6 | 7 => u16::from_be_bytes(headers.split_off(..2)?.try_into().ok()?).into(),
        9 => 16,
        _ => return None,
    };
    Some((name, headers.split_off(..length)?))
}
