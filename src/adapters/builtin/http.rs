//! Connections, URLs and headers. With `lost`, `response` and `sign_in`, this is all that knows of reqwest.

use std::{error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::RwLock;
use reqwest::{
    Client, Proxy, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION},
    redirect,
};

#[cfg(any(feature = "aws", feature = "gcp"))]
use super::sign_in::{Sender, Sessions};
use super::{
    HttpClient, HttpRequest, RequestSigner, WireRequest, body,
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
/// Hosts can bring routes with each request, so the cache starts again at this size.
const CACHED: usize = 256;
const REDIRECTS: usize = 3;
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
/// Text seldom has more bytes to a token than this, in any script.
const MOST_BYTES_PER_TOKEN: usize = 5;

/// Pooled clients, made when first needed.
#[derive(Default)]
pub(super) struct Clients {
    cache: RwLock<Vec<(Transport, Client)>>,
    /// Each joined URL, after its base and path. Parsing one takes longer than finding it.
    urls: RwLock<Vec<(String, String, Arc<Url>)>>,
    /// Turns that start together wait for one client instead of each building its own.
    building: tokio::sync::Mutex<()>,
    /// The host's own client, which replaces these.
    pub(super) hosts: Option<Arc<dyn HttpClient>>,
    #[cfg(any(feature = "aws", feature = "gcp"))]
    sessions: Sessions,
}

/// The settings that a client fixes when it is built.
#[derive(Clone, PartialEq, Eq)]
struct Transport {
    tls: bool,
    pooled: bool,
    proxy: Option<Secret>,
    connect: Duration,
}

impl Clients {
    /// Sends the request, and returns the response if its status is a success.
    pub(super) async fn send(&self, attempt: &Attempt, request: WireRequest) -> Result<Response, Failure> {
        let route = attempt.plan().route();
        let base =
            route.base_url().ok_or_else(|| Failure::new(Reason::HarnessUnsupported, no_base_url(route.api())))?;
        let unparsed = |error| unreachable(format!("the baseUrl is not a URL: {error}"));
        let url = self.url(base, &request.path).map_err(unparsed)?;
        let key = attempt.credential().await?;
        let usual = || headers(attempt.plan(), key.as_ref().filter(|_| request.signer.is_none()), &request);
        let is_signed = request.signer.is_some() || key.is_none() && route.sign_in.is_some();
        let response = if is_signed || self.hosts.is_some() {
            let whole = HttpRequest::from_parts("POST", url.as_str(), &usual()?, request.body.clone());
            Box::pin(self.send_whole(attempt, &url, whole, key.as_ref(), request.signer.as_deref())).await?
        } else {
            self.post(route, &url, usual, &request.body).await?
        };
        if (200..300).contains(&response.status()) {
            return Ok(response);
        }
        let failure = Box::pin(rejection(attempt, response)).await;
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
        url: &Url,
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
            let client = |tls, proxy| self.client(Transport { tls, pooled: true, proxy, connect });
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
        url: &Url,
        headers: impl Fn() -> Result<HeaderMap, Failure>,
        body: &Bytes,
    ) -> Result<Response, Failure> {
        let transport = Transport::of(route, url);
        let post = |client: Client| {
            Ok::<_, Failure>(lost::send(client.post(url.clone()).headers(headers()?).body(body.clone())))
        };
        let sent = match post(self.client(transport.clone()).await?)?.await {
            Err(lost) if lost.met_stale_connection() => {
                // The pool's other connections may have gone stale with this one.
                let fresh = Box::pin(self.client(Transport { pooled: false, ..transport })).await?;
                Box::pin(post(fresh)?).await
            }
            sent => sent,
        };
        sent.map(Response::own).map_err(|lost| unanswered(route, lost))
    }

    pub(super) fn clear(&self) {
        self.cache.write().clear();
        self.urls.write().clear();
    }

    fn url(&self, base: &str, path: &str) -> Result<Arc<Url>, url::ParseError> {
        if let Some((.., url)) = self.urls.read().iter().find(|known| known.0 == base && known.1 == path) {
            return Ok(url.clone());
        }
        let url = Arc::new(join(base, path)?);
        remember(&self.urls, (base.into(), path.into(), url.clone()));
        Ok(url)
    }

    async fn client(&self, transport: Transport) -> Result<Client, Failure> {
        let cached = || self.cache.read().iter().find(|known| known.0 == transport).map(|known| known.1.clone());
        if let Some(client) = cached() {
            return Ok(client);
        }
        let _building = self.building.lock().await;
        if let Some(client) = cached() {
            return Ok(client);
        }
        let built = if transport.tls {
            // This reads the system's root certificates from disk.
            let transport = transport.clone();
            tokio::task::spawn_blocking(move || transport.build()).await.unwrap_or_else(|error| Err(error.to_string()))
        } else {
            transport.build()
        };
        let client =
            built.map_err(|cause| unreachable(format!("no HTTP client could be set up: {cause}")).caused_by_host())?;
        remember(&self.cache, (transport, client.clone()));
        Ok(client)
    }
}

fn remember<T>(cache: &RwLock<Vec<T>>, entry: T) {
    let mut entries = cache.write();
    if entries.len() >= CACHED {
        entries.clear();
    }
    entries.push(entry);
}

impl Transport {
    fn of(route: &Route, url: &Url) -> Self {
        let proxy = route.proxy().cloned();
        let tls = url.scheme() == "https" || proxy.as_ref().is_some_and(|proxy| !proxy.expose().starts_with("http:"));
        Self { tls, pooled: true, proxy, connect: route.timeouts().connect }
    }

    fn build(&self) -> Result<Client, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("remount/", env!("CARGO_PKG_VERSION")))
            .retry(reqwest::retry::never())
            .redirect(redirect::Policy::custom(follow_within_origin))
            .referer(false)
            .connect_timeout(self.connect)
            .no_proxy();
        if !self.pooled {
            builder = builder.pool_max_idle_per_host(0);
        }
        if !self.tls {
            builder = builder.tls_certs_only([]);
        }
        if let Some(proxy) = &self.proxy {
            // reqwest would pass over a proxy of another kind, and connect directly.
            if !Url::parse(proxy.expose()).is_ok_and(|url| PROXY_SCHEMES.contains(&url.scheme())) {
                return Err("the proxy's URL must start with http://, https://, socks5:// or socks5h://".into());
            }
            builder = builder.proxy(Proxy::all(proxy.expose()).map_err(|_| "the proxy is not a URL")?);
        }
        lost::watch_connections(builder).build().map_err(|error| cause(&error.without_url()))
    }
}

/// Follows only redirects that keep the request whole and the key at the server that it is for.
fn follow_within_origin(redirect: redirect::Attempt<'_>) -> redirect::Action {
    let keeps_body = matches!(redirect.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let same_origin = redirect.previous().first().is_some_and(|first| first.origin() == redirect.url().origin());
    if keeps_body && same_origin && redirect.previous().len() <= REDIRECTS {
        redirect.follow()
    } else {
        redirect.stop()
    }
}

/// Puts `path` under `base`, keeping both queries. A `base` may end in the whole path, or in its `/v1`.
fn join(base: &str, path: &str) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(base)?;
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let path = format!("/{}", path.trim_start_matches('/'));
    let prefix = url.path().trim_end_matches('/');
    let is_version =
        |word: &&str| word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let before_version = || prefix.strip_suffix(path.split('/').nth(1).filter(is_version)?)?.strip_suffix('/');
    let prefix = prefix.strip_suffix(&*path).or_else(before_version).unwrap_or(prefix);
    url.set_path(&format!("{prefix}{path}"));
    if !query.is_empty() {
        url.set_query(Some(&url.query().map_or(query.into(), |own| format!("{own}&{query}"))));
    }
    Ok(url)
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
        set(&mut headers, name, &[prefix, key.expose().trim()].concat())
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
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    headers.try_insert(HeaderName::from_bytes(name.as_bytes()).ok()?, value).ok().map(drop)
}

fn invalid_header(name: &str) -> Failure {
    Failure::new(Reason::Unknown, format!("the header {name:?} is not valid in HTTP"))
}

/// Reads a response whose status is not a success.
async fn rejection(attempt: &Attempt, mut response: Response) -> Failure {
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
    if let Response::Own(own) = &response
        && own.status().is_redirection()
        && let Some(location) = own.headers().get(LOCATION).and_then(|to| own.url().join(to.to_str().ok()?).ok())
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
fn unanswered(route: &Route, lost: Lost) -> Failure {
    let (is_the_hosts, error) = (lost.is_the_hosts_trouble(), lost.error);
    let origin = error.url().map_or("the provider".into(), |url| url.origin().ascii_serialization());
    let server = if route.proxy().is_some() { format!("{origin} through the proxy") } else { origin };
    let error = error.without_url();
    let failure = if error.is_connect() && error.is_timeout() {
        unreachable(format!("no connection to {server} within {} ms", millis(route.timeouts().connect)))
    } else if error.is_connect() || error.is_builder() {
        unreachable(format!("no connection to {server}: {}", cause(&error)))
    } else {
        Failure::new(Reason::StreamCut, format!("no response from {server}: {}", cause(&error))).relayed()
    };
    let failure = failure.with_source(error);
    if is_the_hosts { failure.caused_by_host() } else { failure }
}

fn unreachable(detail: String) -> Failure {
    Failure::new(Reason::ConnectFail, detail).relayed()
}

/// The innermost cause, which is the one that says what happened.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn no_base_url(api: &Api) -> String {
    format!("the built-in harness needs a baseUrl to speak the api {api:?}")
}
