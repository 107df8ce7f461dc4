//! A response, from our own client or the host's.

use bytes::Bytes;
use reqwest::header::HeaderValue;

use super::HttpResponse;
use crate::{policy::ErrorResponse, vocabulary::HostError};

pub(super) enum Response {
    Own(reqwest::Response),
    Hosts(HttpResponse),
}

impl Response {
    /// The headers are slices of the connection's read buffer. Copied, they let it read the body into that same one.
    pub(super) fn own(mut response: reqwest::Response) -> Self {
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
            Self::Own(response) => response.chunk().await.map_err(|error| error.without_url().into()),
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
