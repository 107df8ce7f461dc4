//! The exporter's HTTP client. The stock one takes headers and proxies from the process's
//! environment, whatever the host passed, and hides why a request failed.

use std::{
    error::Error,
    fmt, iter,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use reqwest::{
    Certificate,
    blocking::Client,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap},
    redirect,
};

use super::{pipeline::Ledger, settings::Settings};

pub(super) struct Transport {
    headers: HeaderMap,
    timeout: Duration,
    tls: bool,
    certificates: Vec<Certificate>,
    /// Built on the exporter's thread: that reads the system's certificates, and cannot be done on an async one.
    client: OnceLock<reqwest::Result<Client>>,
    ledger: Arc<Ledger>,
}

impl Transport {
    pub(super) fn new(settings: &Settings, ledger: Arc<Ledger>) -> Self {
        let tls = settings.endpoint.scheme() == "https";
        Self {
            headers: settings.headers.clone(),
            timeout: settings.timeout,
            tls,
            certificates: settings.certificates.clone(),
            client: OnceLock::new(),
            ledger,
        }
    }

    fn build(&self) -> reqwest::Result<Client> {
        // A redirect could take the headers, which hold the collector's key, to another server.
        let builder = Client::builder().timeout(self.timeout).redirect(redirect::Policy::none()).no_proxy();
        let builder = builder.user_agent(concat!("remount/", env!("CARGO_PKG_VERSION")));
        if self.tls { builder.tls_certs_merge(self.certificates.clone()) } else { builder.tls_certs_only([]) }.build()
    }
}

#[async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        *request.headers_mut() = merge(&self.headers, request.headers());
        let response = match self.client.get_or_init(|| self.build()) {
            Ok(client) => client.send_bytes(request).await,
            Err(error) => Err(root_cause(error).into()),
        };
        match &response {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => self.ledger.request_failed(format!("it answered {}", response.status())),
            Err(error) => self.ledger.request_failed(root_cause(&**error)),
        }
        response
    }
}

/// Of the exporter's own headers, keeps those that describe the body. It compresses the body if the
/// host's build gives it that feature and the process's environment asks.
fn merge(configured: &HeaderMap, own: &HeaderMap) -> HeaderMap {
    let mut headers = configured.clone();
    for name in [CONTENT_TYPE, CONTENT_ENCODING] {
        headers.extend(own.get(&name).map(|value| (name, value.clone())));
    }
    headers
}

/// The outer errors repeat the URL, whose query may hold a key.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_compressed_body_keeps_its_encoding() {
        let (kind, encoding) = (("content-type", "application/json"), ("content-encoding", "gzip"));
        let merged = merge(&headers(&[("x-key", "host")]), &headers(&[kind, encoding, ("x-other", "process")]));
        assert_eq!(merged, headers(&[("x-key", "host"), kind, encoding]));
    }
}
