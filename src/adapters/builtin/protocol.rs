use std::{borrow::Cow, fmt};

use bytes::Bytes;

use super::Step;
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

/// One unit of a reply: a server-sent event, a line, or a whole body that was not streamed.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    pub(super) event: &'a str,
    pub(super) data: &'a str,
    pub(super) whole_body: bool,
}

impl<'a> Frame<'a> {
    /// The event's name, or `""` if it has none.
    pub fn event(&self) -> &'a str {
        self.event
    }

    /// The payload, which is never blank.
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
    pub(super) line_frames: bool,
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
        Self { path: path.into(), body, headers: Vec::new(), key_header: None, line_frames: false }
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
        self.line_frames = true;
        self
    }
}

impl fmt::Debug for WireRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WireRequest").field("path", &self.path).field("bytes", &self.body.len()).finish_non_exhaustive()
    }
}
