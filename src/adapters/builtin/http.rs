//! One request over HTTP: its URL, headers and signature, and what a refusal means.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use hyper::{
    Method, Request, StatusCode, Uri,
    body::Incoming,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION},
    http::uri::InvalidUri,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

#[cfg(any(feature = "aws", feature = "gcp"))]
use super::sign_in::{Sender, Sessions};
use super::{
    HttpClient, HttpRequest, RequestSigner, WireRequest, body,
    client::{Pools, Transport},
    lost::{self, Lost},
    response::Response,
};
use crate::{
    config::{AuthHeader, Cloud, Route},
    harness::Attempt,
    plan::RuntimePlan,
    vocabulary::{Api, Failure, Reason, Secret, millis},
};

/// The status says most of what an error has to say, so its body is not awaited for long.
const ERROR_BODY_WAIT: Duration = Duration::from_secs(1);
const REDIRECTS: usize = 3;
const NOT_IN_URLS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'\\');
/// Text seldom has more bytes to a token than this, in any script.
const MOST_BYTES_PER_TOKEN: usize = 5;

/// What requests are sent with.
#[derive(Default)]
pub(super) struct Clients {
    pub(super) pools: Pools,
    /// The host's own client, which replaces these.
    pub(super) hosts: Option<Arc<dyn HttpClient>>,
    #[cfg(any(feature = "aws", feature = "gcp"))]
    sessions: Sessions,
}

impl Clients {
    /// Sends the request, and returns the response if its status is a success.
    pub(super) async fn send(&self, attempt: &Attempt, request: WireRequest) -> Result<Response, Failure> {
        let route = attempt.plan().route();
        let base =
            route.base_url().ok_or_else(|| Failure::new(Reason::HarnessUnsupported, no_base_url(route.api())))?;
        let unparsed = |error| unreachable(format!("the baseUrl is not a URL: {error}"));
        let url = join(base, &request.path).map_err(unparsed)?;
        let key = attempt.credential().await?;
        let usual = || headers(attempt.plan(), key.as_ref().filter(|_| request.signer.is_none()), &request);
        let is_signed = request.signer.is_some() || key.is_none() && route.sign_in.is_some();
        let response = if is_signed || self.hosts.is_some() {
            let whole = HttpRequest::from_parts("POST", &url.to_string(), &usual()?, request.body.clone());
            Box::pin(self.send_whole(attempt, &url, whole, key.as_ref(), request.signer.as_deref())).await?
        } else {
            self.post(route, &url, usual, &request.body).await?
        };
        if (200..300).contains(&response.status()) {
            return Ok(response);
        }
        let failure = Box::pin(rejection(attempt, &url, response)).await;
        #[cfg(any(feature = "aws", feature = "gcp"))]
        if let Some(sign_in) = route.sign_in.as_ref().filter(|_| key.is_none() && failure.reason == Reason::Auth) {
            self.sessions.forget(sign_in);
        }
        Err(failure)
    }

    /// Sends a request that a signer or the host's client must see.
    async fn send_whole(
        &self,
        attempt: &Attempt,
        url: &Uri,
        mut request: HttpRequest,
        key: Option<&Secret>,
        signer: Option<&dyn RequestSigner>,
    ) -> Result<Response, Failure> {
        if let Some(signer) = signer {
            signer.sign(&mut request, key, attempt.plan()).await?;
        }
        #[cfg(any(feature = "aws", feature = "gcp"))]
        if signer.is_none() && key.is_none() {
            self.sign_in(attempt, &mut request).await?;
        }
        if let Some(client) = &self.hosts {
            return client.send(request).await.map(Response::Hosts).map_err(Failure::relayed);
        }
        let headers = || {
            let mut headers = HeaderMap::new();
            let mut add = |(name, value)| set(&mut headers, name, value).ok_or_else(|| invalid_header(name));
            request.headers().try_for_each(&mut add).map(|()| headers)
        };
        self.post(attempt.plan().route(), url, headers, &request.body).await
    }

    #[cfg(any(feature = "aws", feature = "gcp"))]
    async fn sign_in(&self, attempt: &Attempt, request: &mut HttpRequest) -> Result<(), Failure> {
        let route = attempt.plan().route();
        let Some(sign_in) = &route.sign_in else { return Ok(()) };
        let mut session = self.sessions.find(sign_in, route.proxy());
        if session.is_none() {
            let connect = route.timeouts().connect;
            let client = |tls, proxy| self.pools.client(Transport { tls, pooled: true, proxy, connect });
            let sender = match &self.hosts {
                Some(client) => Sender::Hosts(client.clone()),
                None => Sender::Own {
                    secure: client(true, route.proxy().cloned()).await?,
                    plain: client(false, None).await?,
                },
            };
            session = self.sessions.open(sign_in, route.proxy(), sender, connect);
        }
        if let Some(session) = session {
            session.sign(request).await?.inspect(|token| attempt.hide(token));
        }
        Ok(())
    }

    async fn post(
        &self,
        route: &Route,
        url: &Uri,
        headers: impl Fn() -> Result<HeaderMap, Failure>,
        body: &Bytes,
    ) -> Result<Response, Failure> {
        let (transport, mut target, mut redirects) = (Transport::of(route, url), Cow::Borrowed(url), 0..REDIRECTS);
        loop {
            let request = || {
                let mut request = Request::new(body.clone());
                (*request.method_mut(), *request.uri_mut()) = (Method::POST, Uri::clone(&target));
                *request.headers_mut() = headers()?;
                Ok::<_, Failure>(request)
            };
            let sent = match self.pools.client(transport.clone()).await?.send(request()?).await {
                Err(lost) if lost.met_stale_connection() => {
                    // The pool's other connections may have gone stale with this one.
                    let fresh = Box::pin(self.pools.client(Transport { pooled: false, ..transport.clone() })).await?;
                    fresh.send(request()?).await
                }
                sent => sent,
            };
            let response = sent.map_err(|lost| unanswered(route, url, lost))?;
            match safe_redirect(&target, &response).filter(|_| redirects.next().is_some()) {
                Some(next) => target = Cow::Owned(next),
                None => return Ok(Response::own(response)),
            }
        }
    }
}

/// Only a redirect that keeps the request whole, and the key at the server that it is for, is followed.
fn safe_redirect(from: &Uri, response: &hyper::Response<Incoming>) -> Option<Uri> {
    let keeps_body = matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let to = keeps_body.then(|| location(from, response))??;
    let is_within = to.origin().ascii_serialization() == origin(from);
    format!("{}{}", origin(from), &to[url::Position::BeforePath..url::Position::AfterQuery])
        .parse()
        .ok()
        .filter(|_| is_within)
}

fn location(from: &Uri, response: &hyper::Response<Incoming>) -> Option<Url> {
    Url::parse(&from.to_string()).ok()?.join(str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?).ok()
}

fn origin(url: &Uri) -> String {
    format!("{}://{}", url.scheme_str().unwrap_or_default(), url.authority().map_or("", |server| server.as_str()))
}

/// Puts `path` under `base`, keeping both queries. A `base` may end in the whole path, or in its `/v1`.
fn join(base: &str, path: &str) -> Result<Uri, InvalidUri> {
    let (base, own_query) = base.split_once('?').unwrap_or((base, ""));
    let (origin, prefix) = base.split_at(base.match_indices('/').nth(2).map_or(base.len(), |(at, _)| at));
    let (path, query) = path.trim_start_matches('/').split_once('?').unwrap_or((path.trim_start_matches('/'), ""));
    let prefix = prefix.trim_end_matches('/');
    let is_version =
        |word: &&str| word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let before = |end: &str| prefix.strip_suffix(end)?.strip_suffix('/');
    let prefix = before(path).or_else(|| before(path.split('/').next().filter(is_version)?)).unwrap_or(prefix);
    let mut url = String::with_capacity(base.len() + own_query.len() + path.len() + query.len() + 3);
    url.extend([origin, prefix, "/"].into_iter().chain(utf8_percent_encode(path, NOT_IN_URLS)));
    for (mark, query) in ['?', '&'].into_iter().zip([own_query, query].into_iter().filter(|it| !it.is_empty())) {
        url.push(mark);
        url.extend(utf8_percent_encode(query, NOT_IN_URLS));
    }
    url.try_into()
}

fn headers(plan: &RuntimePlan, key: Option<&Secret>, request: &WireRequest) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in &request.headers {
        set(&mut headers, name, value).ok_or_else(|| invalid_header(name))?;
    }
    if let Some(key) = key {
        let (name, prefix) = match (plan.route().auth_header(), request.key_header) {
            (AuthHeader::Custom { name, prefix }, _) => (name.as_str(), prefix.as_str()),
            (AuthHeader::ApiDefault, Some(name)) if plan.route().cloud != Some(Cloud::Mantle) => (name, ""),
            // A token from Entra goes as a bearer.
            (AuthHeader::ApiDefault, None) if plan.route().cloud == Some(Cloud::Azure) && !key.is_jwt() => {
                ("api-key", "")
            }
            _ => (AUTHORIZATION.as_str(), "Bearer "),
        };
        let key = key.expose().trim();
        set(&mut headers, name, &[prefix, key].concat())
            .filter(|()| key.is_ascii())
            .ok_or_else(|| Failure::new(Reason::Auth, "the key holds a character that no HTTP header can carry"))?;
    }
    if let Some(name) = plan.route().quirks.session_header {
        set(&mut headers, name, &super::caching::session_digest(plan)).ok_or_else(|| invalid_header(name))?;
    }
    for (name, value) in plan.route().headers() {
        set(&mut headers, name, value.expose()).ok_or_else(|| invalid_header(name))?;
    }
    Ok(headers)
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
    value.set_sensitive(true);
    headers.try_insert(HeaderName::from_bytes(name.as_bytes()).ok()?, value).ok().map(drop)
}

fn invalid_header(name: &str) -> Failure {
    Failure::new(Reason::Unknown, format!("the header {name:?} is not valid in HTTP"))
}

/// Reads a response whose status is not a success.
async fn rejection(attempt: &Attempt, url: &Uri, mut response: Response) -> Failure {
    let _hold = attempt.hold();
    let limit = attempt.plan().policy().limits().error_body_bytes;
    let mut body = Vec::new();
    let read = async {
        while body.len() < limit
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(ERROR_BODY_WAIT, read).await;
    let mut failure = classify(attempt, &response, &body);
    let status = response.status();
    if let Response::Own(own, _) = &response
        && own.status().is_redirection()
        && let Some(location) = location(url, own)
    {
        let origin = location.origin().ascii_serialization();
        failure.detail = format!("a {status} redirect to {origin} was not followed: check the baseUrl");
    }
    failure
}

pub(super) fn classify(attempt: &Attempt, response: &Response, body: &[u8]) -> Failure {
    let body = String::from_utf8_lossy(body.get(..attempt.plan().policy().limits().error_body_bytes).unwrap_or(body));
    let mut error = response.with_body(&body);
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        error = error.with_prompt_tokens(fewest_prompt_tokens(attempt));
    }
    attempt.classify(error)
}

/// How many tokens the conversation's text takes at the least.
fn fewest_prompt_tokens(attempt: &Attempt) -> u64 {
    (body::text_bytes(attempt.plan(), &attempt.messages()) / MOST_BYTES_PER_TOKEN) as u64
}

/// Why a request got no response. It names the origin alone, as the rest of a URL may hold a secret.
fn unanswered(route: &Route, url: &Uri, lost: Lost) -> Failure {
    let server = format!("{}{}", origin(url), if route.proxy().is_some() { " through the proxy" } else { "" });
    let cause = lost::cause(&lost.error);
    let failure = match lost.error.is_connect() {
        true if lost.timed_out() => {
            unreachable(format!("no connection to {server} within {} ms", millis(route.timeouts().connect)))
        }
        true => unreachable(format!("no connection to {server}: {cause}")),
        false => Failure::new(Reason::StreamCut, format!("no response from {server}: {cause}")).relayed(),
    };
    if lost.is_the_hosts_trouble() { failure.caused_by_host() } else { failure }.with_source(lost.error)
}

fn unreachable(detail: String) -> Failure {
    Failure::new(Reason::ConnectFail, detail).relayed()
}

pub(super) fn no_base_url(api: &Api) -> String {
    format!("the built-in harness needs a baseUrl to speak the api {api:?}")
}
