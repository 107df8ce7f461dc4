use std::borrow::Cow;

use crate::vocabulary::Timestamp;

/// The provider's own come before those that a proxy may add.
const ID_HEADERS: [&str; 6] = [
    "request-id",
    "x-amzn-requestid",
    "apim-request-id",
    "x-goog-request-id",
    "mistral-correlation-id",
    "x-request-id",
];
const LONGEST_ID: usize = 200;

/// A provider's error: an HTTP response, one event of a stream, or a message that a harness relays.
///
/// ```
/// use std::time::Duration;
/// use remount::{ErrorResponse, Reason};
///
/// let body = r#"{"error": {"message": "Over 6000 tokens per minute. Try again in 1m30s."}}"#;
/// let failure = ErrorResponse::new(body).with_status(413).classify();
/// assert_eq!(failure.reason(), Reason::RateLimit);
/// assert_eq!(failure.retry_after(), Some(Duration::from_secs(90)));
/// ```
#[derive(Debug, Clone, Default)]
pub struct ErrorResponse<'a> {
    pub(super) status: Option<u16>,
    pub(super) headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub(super) body: &'a str,
    pub(super) received_at: Option<Timestamp>,
    pub(super) prompt_tokens: u64,
}

impl<'a> ErrorResponse<'a> {
    /// An error with this body, which may be JSON, HTML or plain text.
    pub fn new(body: &'a str) -> Self {
        Self { body, ..Self::default() }
    }

    /// Adds the HTTP status. It is 200 for an error inside a stream.
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Adds a response header.
    pub fn with_header(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds the time of arrival. A delay that is stated as a date needs this or a `date` header.
    pub fn received_at(mut self, time: Timestamp) -> Self {
        self.received_at = Some(time);
        self
    }

    /// Adds how many tokens the prompt had at the least. Gemini states its limit, but not what was asked of it.
    pub fn with_prompt_tokens(mut self, tokens: u64) -> Self {
        self.prompt_tokens = tokens;
        self
    }

    /// The HTTP status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// The id that the provider gave the request, from its headers.
    pub fn request_id(&self) -> Option<&str> {
        let is_id = |id: &&str| (1..=LONGEST_ID).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
        ID_HEADERS.iter().find_map(|name| self.header(name).filter(is_id))
    }

    /// The body.
    pub fn body(&self) -> &str {
        self.body
    }
}
