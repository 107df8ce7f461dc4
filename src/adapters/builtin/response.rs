//! A response, from our own client or the host's.

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::BodyExt;
use hyper::{Version, body::Incoming, header::HeaderValue};

use super::{HttpResponse, connection_task::ConnectionTask};
use crate::{policy::ErrorResponse, vocabulary::HostError};

/// More of a body, or `None` at its end.
pub(super) type Chunk = Result<Option<Bytes>, HostError>;

pub(super) enum Response {
    /// With its connection, unless other requests share that.
    Own(hyper::Response<Incoming>, Option<ConnectionTask>),
    Hosts(HttpResponse),
}

impl Response {
    /// The headers are slices of the connection's read buffer. Copied, they let it read the body into that same one.
    pub(super) fn own(mut response: hyper::Response<Incoming>) -> Self {
        for value in response.headers_mut().values_mut() {
            if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
                *value = copy;
            }
        }
        let connection = std::mem::take(response.extensions_mut()).remove();
        let is_shared = response.version() == Version::HTTP_2;
        Self::Own(response, connection.filter(|_| !is_shared))
    }

    pub(super) fn status(&self) -> u16 {
        match self {
            Self::Own(response, _) => response.status().as_u16(),
            Self::Hosts(response) => response.status,
        }
    }

    pub(super) async fn chunk(&mut self) -> Chunk {
        match self {
            Self::Own(response, _) => next_chunk(response.body_mut()).await,
            Self::Hosts(response) => Ok(response.body.chunk().await?.map(Bytes::from)),
        }
    }

    /// The next chunk, if it needs no waiting. A host's body is not asked, since a dropped read could lose bytes.
    pub(super) fn arrived_chunk(&mut self) -> Option<Chunk> {
        let Self::Own(response, connection) = self else { return None };
        // Asking first also takes the reader's waker off the body, or the connection would wake a running task.
        next_chunk(response.body_mut()).now_or_never().or_else(|| {
            connection.as_ref()?.advance();
            next_chunk(response.body_mut()).now_or_never()
        })
    }

    /// The status and headers, with this body.
    pub(super) fn with_body<'a>(&'a self, body: &'a str) -> ErrorResponse<'a> {
        let error = ErrorResponse::new(body).with_status(self.status());
        match self {
            Self::Own(response, _) => response.headers().iter().fold(error, |error, (name, value)| {
                error.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()))
            }),
            Self::Hosts(response) => {
                response.headers.iter().fold(error, |error, (name, value)| error.with_header(name, value))
            }
        }
    }
}

async fn next_chunk(body: &mut Incoming) -> Chunk {
    // Trailers count as no bytes.
    Ok(body.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
}
