//! What a host needs to sign a request, or to send it with a client of its own.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use hyper::HeaderMap;

use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, HostError, Secret},
};

/// Signs a request once its URL, headers and body are final.
/// See [`WireRequest::signed_by`](super::WireRequest::signed_by).
#[async_trait]
pub trait RequestSigner: Send + Sync + 'static {
    /// Adds the headers that prove who sends `request`. `key` is the attempt's, which is not otherwise sent.
    async fn sign(&self, request: &mut HttpRequest, key: Option<&Secret>, plan: &RuntimePlan) -> Result<(), Failure>;
}

/// Sends the built-in's requests in place of its own client.
/// See [`Builtin::with_http_client`](super::Builtin::with_http_client).
///
/// Pooling, TLS, proxies and redirects are then the host's. It must not retry: failover does that.
#[async_trait]
pub trait HttpClient: Send + Sync + 'static {
    /// Returns the response, whatever its status, as soon as its headers have come.
    ///
    /// Fail as `connect_fail` if nothing was sent, and as `stream_cut` if no response came.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure>;
}

/// The body of an [`HttpResponse`], as it arrives.
#[async_trait]
pub trait ResponseBody: Send + 'static {
    /// The next bytes, or `None` at the end.
    async fn chunk(&mut self) -> Result<Option<Vec<u8>>, HostError>;
}

/// A body that has arrived whole.
#[async_trait]
impl ResponseBody for Vec<u8> {
    async fn chunk(&mut self) -> Result<Option<Vec<u8>>, HostError> {
        Ok(Some(std::mem::take(self)).filter(|bytes| !bytes.is_empty()))
    }
}

/// A request as it will be sent. Its headers, and maybe its URL, hold secrets.
pub struct HttpRequest {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    pub(super) body: Bytes,
}

impl HttpRequest {
    pub(super) fn from_parts(method: &str, url: &str, headers: &HeaderMap, body: Bytes) -> Self {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_bytes()).into()));
        Self { method: method.into(), url: url.into(), headers: headers.collect(), body }
    }

    /// `POST` for a model request. A cloud's sign-in uses others too.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The whole URL, percent-encoded.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The headers, with names in lower case. The client adds `host` and `content-length`.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Sets a header, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: impl Into<String>) {
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.into()));
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, body, .. } = self;
        f.debug_struct("HttpRequest").field("method", method).field("bytes", &body.len()).finish_non_exhaustive()
    }
}

/// What an [`HttpClient`] got back.
pub struct HttpResponse {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Box<dyn ResponseBody>,
}

impl HttpResponse {
    /// A response with no headers yet.
    pub fn new(status: u16, body: impl ResponseBody) -> Self {
        Self { status, headers: Vec::new(), body: Box::new(body) }
    }

    /// Adds a header. Pass all on: errors are read from them too.
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}

impl fmt::Debug for HttpResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpResponse").field("status", &self.status).finish_non_exhaustive()
    }
}
