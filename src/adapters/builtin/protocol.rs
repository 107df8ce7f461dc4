use std::{borrow::Cow, fmt, sync::Arc};

use bytes::Bytes;

use super::{RequestSigner, Step};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

/// A model API: how to write a request and read its reply.
///
/// It does no I/O. The built-in harness supplies the connection, the key, the framing, the limits
/// and the tool loop.
///
/// ```
/// use remount::builtin::{Builtin, Decoded, Decoder, Finish, Frame, MalformedFrame, Step, WireProtocol, WireRequest};
/// use remount::{Failure, Message, plan::RuntimePlan};
///
/// struct Tokens;
///
/// impl WireProtocol for Tokens {
///     fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
///         let turns: Vec<_> = messages.iter().map(Message::text).collect();
///         let body = serde_json::json!({"model": plan.route().model().id(), "turns": turns});
///         Ok(WireRequest::new("/generate", body.to_string()))
///     }
///
///     fn decoder(&self) -> Box<dyn Decoder> {
///         Box::new(Tokens)
///     }
/// }
///
/// impl Decoder for Tokens {
///     fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
///         match frame.event() {
///             "token" => step.text(&serde_json::from_str::<String>(frame.data())?),
///             "end" => step.finish(Finish::Complete),
///             _ => return Ok(Decoded::Unfamiliar),
///         }
///         Ok(Decoded::Understood)
///     }
/// }
///
/// let builtin = Builtin::new().with_protocol("tokens", Tokens);
/// ```
pub trait WireProtocol: Send + Sync + 'static {
    /// The request for one model step. `messages` is already projected for the route.
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure>;

    /// A reader for one reply.
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Reads the frames of one reply into a [`Step`].
pub trait Decoder: Send {
    /// Reads one frame. An error or an unfamiliar frame that has the usual shape of a provider's
    /// error is classified as one, so a decoder need not know those shapes.
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame>;

    /// Reports whatever was held back. It is called once, after the last frame of a whole reply.
    fn end(&mut self, step: &mut Step) {
        let _ = step;
    }
}

/// What a [`Decoder`] made of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoded {
    /// It is part of the protocol.
    Understood,
    /// It is of a kind that the decoder does not know, and is skipped.
    Unfamiliar,
    /// It is the provider's error, and fails the attempt as the classifier reads it.
    ProviderError,
}

/// A frame of a known kind could not be read. The attempt fails as `malformed_output`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MalformedFrame(String);

impl MalformedFrame {
    /// Says what is wrong with the frame.
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl From<serde_json::Error> for MalformedFrame {
    fn from(error: serde_json::Error) -> Self {
        // The message may quote a value of any length, and cutting it could leave half of a secret.
        let message = Some(error.to_string()).filter(|message| message.len() <= 300);
        Self(message.unwrap_or_else(|| format!("unexpected value at line {} column {}", error.line(), error.column())))
    }
}

/// Splits a reply into frames that state their own length. See [`WireRequest::binary_frames`].
pub trait BinaryFraming: Send + Sync + 'static {
    /// The whole length of the frame that opens with `start`, or `None` if it takes more bytes to tell.
    fn length(&self, start: &[u8]) -> Result<Option<usize>, MalformedFrame>;

    /// Finds the name and the payload in a whole frame.
    fn open<'a>(&self, whole: &'a [u8]) -> Result<Frame<'a>, MalformedFrame>;
}

/// One unit of a reply: a server-sent event, a line, a binary frame, or a whole body that was not streamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame<'a> {
    pub(super) event: &'a str,
    pub(super) data: &'a str,
    bytes: &'a [u8],
    pub(super) whole_body: bool,
    pub(super) is_error: bool,
}

impl<'a> Frame<'a> {
    /// A frame of text, as for a wrapped [`Decoder`] to read.
    pub fn new(event: &'a str, data: &'a str) -> Self {
        Self { event, data, bytes: data.as_bytes(), whole_body: false, is_error: false }
    }

    /// A frame whose payload may be any bytes.
    pub fn binary(event: &'a str, bytes: &'a [u8]) -> Self {
        Self { bytes, ..Self::new(event, str::from_utf8(bytes).unwrap_or_default()) }
    }

    /// The provider's error, for a [`BinaryFraming`] to return. It goes to the classifier, not to the decoder.
    pub fn error(code: &'a str, body: &'a [u8]) -> Self {
        Self { is_error: true, ..Self::binary(code, body) }
    }

    pub(super) fn whole_body(body: &'a str) -> Self {
        Self { whole_body: true, ..Self::new("", body) }
    }

    /// The event's name, or `""` if it has none.
    pub fn event(&self) -> &'a str {
        self.event
    }

    /// The payload's bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The payload. It is blank only in a binary frame, whose payload is then empty or not UTF-8.
    pub fn data(&self) -> &'a str {
        self.data
    }

    /// Whether the server sent this as its whole reply, in place of a stream.
    pub fn is_whole_body(&self) -> bool {
        self.whole_body
    }
}

/// A JSON `POST` to a route's endpoint.
pub struct WireRequest {
    pub(super) path: Cow<'static, str>,
    pub(super) body: Bytes,
    pub(super) headers: Vec<(&'static str, Cow<'static, str>)>,
    pub(super) key_header: Option<&'static str>,
    pub(super) framing: Framing,
    pub(super) signer: Option<Arc<dyn RequestSigner>>,
}

#[derive(Default)]
pub(super) enum Framing {
    #[default]
    Events,
    Lines,
    Binary(Box<dyn BinaryFraming>),
}

impl WireRequest {
    /// Posts `body` to `path` under the route's base URL. The path may have a query.
    ///
    /// The key goes in `Authorization: Bearer`, and the reply is read as server-sent events.
    pub fn new(path: impl Into<Cow<'static, str>>, body: impl Into<Vec<u8>>) -> Self {
        Self::shared(path, body.into().into())
    }

    /// As [`new`](Self::new), for a body that is also kept for the next step.
    pub(super) fn shared(path: impl Into<Cow<'static, str>>, body: Bytes) -> Self {
        Self { path: path.into(), body, headers: Vec::new(), key_header: None, framing: Framing::Events, signer: None }
    }

    /// The path under the base URL, with its query.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Posts to this path instead.
    pub fn with_path(mut self, path: impl Into<Cow<'static, str>>) -> Self {
        self.path = path.into();
        self
    }

    /// Posts this body instead.
    pub fn with_body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into().into();
        self
    }

    /// Adds a header, which the route's own headers may replace.
    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends the bare key in this header, unless the route says how to send it.
    pub fn key_header(mut self, name: &'static str) -> Self {
        self.key_header = Some(name);
        self
    }

    /// Reads each line of the reply as a frame, as for newline-delimited JSON.
    pub fn line_frames(mut self) -> Self {
        self.framing = Framing::Lines;
        self
    }

    /// Reads the reply as binary frames. [`Frame::bytes`] has each one's payload.
    pub fn binary_frames(mut self, framing: impl BinaryFraming) -> Self {
        self.framing = Framing::Binary(Box::new(framing));
        self
    }

    /// Has `signer` sign the request as it will be sent. The key then goes to the signer, and into no header.
    pub fn signed_by(mut self, signer: Arc<dyn RequestSigner>) -> Self {
        self.signer = Some(signer);
        self
    }
}

impl fmt::Debug for WireRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WireRequest").field("path", &self.path).field("bytes", &self.body.len()).finish_non_exhaustive()
    }
}
