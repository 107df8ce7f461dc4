//! A response, from our own client or the host's.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{body::Incoming, header::HeaderValue};

use super::HttpResponse;
use crate::{policy::ErrorResponse, vocabulary::HostError};

pub(super) enum Response {
    Own(hyper::Response<Incoming>),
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
        Self::Own(response)
    }

    pub(super) fn status(&self) -> u16 {
        match self {
            Self::Own(response) => response.status().as_u16(),
            Self::Hosts(response) => response.status,
        }
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, HostError> {
        match self {
            Self::Own(response) => {
                // Trailers count as no bytes.
                Ok(response.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
            }
            Self::Hosts(response) => Ok(response.body.chunk().await?.map(Bytes::from)),
        }
    }

    /// The status and headers, with this body.
    pub(super) fn with_body<'a>(&'a self, body: &'a str) -> ErrorResponse<'a> {
        let error = ErrorResponse::new(body).with_status(self.status());
        match self {
            Self::Own(response) => response.headers().iter().fold(error, |error, (name, value)| {
                error.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()))
            }),
            Self::Hosts(response) => {
                response.headers.iter().fold(error, |error, (name, value)| error.with_header(name, value))
            }
        }
    }
}
