//! A server over streamable HTTP. `rmcp` speaks the protocol; this keeps it from sending a call twice, and from
//! logging errors that quote a URL or an echoed key.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use reqwest::{
    Proxy, StatusCode,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse, StreamableHttpResponseLimits,
        },
    },
};
use sse_stream::Sse;
use url::Url;

use super::{signals::Signals, surrogates};
use crate::{
    config::Limits,
    vocabulary::{Scrubber, Secret},
};

/// Shorter than any usual server keeps a connection open. A call on one that is being closed has an unknown outcome.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The least wait before an event stream is opened again, whatever the server asks for.
const REOPEN_DELAY: Duration = Duration::from_millis(100);
const REDIRECTS: usize = 3;

tokio::task_local! {
    /// The status of the request under way. `rmcp` drops it if the body is a JSON-RPC error.
    static STATUS: Cell<StatusCode>;
}

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
pub(super) type HttpError = StreamableHttpError<Fault>;

/// Why a request got no answer, without secrets.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Fault {
    cause: String,
    /// False if it never arrived, or was turned away.
    pub(super) may_have_run: bool,
}

#[derive(Clone)]
pub(super) struct Client {
    inner: reqwest::Client,
    limits: StreamableHttpResponseLimits,
    scrubber: Scrubber,
    signals: Arc<Signals>,
    has_listened: Arc<AtomicBool>,
}

pub(super) async fn transport(
    url: &Url,
    headers: &BTreeMap<String, Secret>,
    proxy: Option<&Secret>,
    limits: &Limits,
    scrubber: Scrubber,
    signals: Arc<Signals>,
) -> Result<StreamableHttpClientTransport<Client>, String> {
    let (endpoint, proxy) = (url.clone(), proxy.cloned());
    // This reads the system's root certificates from disk.
    let inner =
        tokio::task::spawn_blocking(move || client(&endpoint, proxy)).await.map_err(|error| error.to_string())?;
    let inner =
        inner.map_err(|error| format!("no HTTP client could be set up: {}", root_cause(&error.without_url())))?;
    let header = |(name, value): (&String, &Secret)| {
        let mut value = HeaderValue::from_bytes(value.expose().as_bytes()).ok()?;
        value.set_sensitive(true);
        Some((name.parse().ok()?, value))
    };
    // Reopening a stream only fetches the answer to a call that was sent before.
    let mut reopening = ExponentialBackoff::default();
    (reopening.max_times, reopening.base_duration) = (Some(3), Duration::from_millis(250));
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.iter().filter_map(header).collect())
        .max_concurrent_requests(usize::MAX)
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(reopening);
    let mut sizes = StreamableHttpResponseLimits::default();
    (sizes.max_sse_event_size, sizes.max_json_response_size) = (limits.event_bytes, limits.event_bytes);
    let client = Client { inner, limits: sizes, scrubber, signals, has_listened: Arc::default() };
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

fn client(url: &Url, proxy: Option<Secret>) -> reqwest::Result<reqwest::Client> {
    let within_origin = |redirect: redirect::Attempt<'_>| {
        let keeps_body = matches!(redirect.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let stays = redirect.previous().first().is_some_and(|first| first.origin() == redirect.url().origin());
        if keeps_body && stays && redirect.previous().len() <= REDIRECTS { redirect.follow() } else { redirect.stop() }
    };
    let never_again = reqwest::retry::for_host(url.host_str().unwrap_or_default().to_owned()).classify_fn(|exchange| {
        let _ = STATUS.try_with(|status| status.set(exchange.status().unwrap_or_default()));
        exchange.success()
    });
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("remount/", env!("CARGO_PKG_VERSION")))
        .retry(never_again)
        .redirect(redirect::Policy::custom(within_origin))
        .referer(false)
        .pool_idle_timeout(KEEP_ALIVE)
        .no_proxy();
    if url.scheme() != "https" && proxy.is_none() {
        builder = builder.tls_certs_only([]);
    }
    if let Some(proxy) = proxy {
        builder = builder.proxy(Proxy::all(proxy.expose())?);
    }
    builder.build()
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// Whether the status says that the request was turned away unread.
fn is_refusal(status: StatusCode) -> bool {
    status.is_client_error() && !matches!(status.as_u16(), 408 | 499)
}

impl Client {
    fn fault(&self, error: StreamableHttpError<reqwest::Error>) -> HttpError {
        use StreamableHttpError as Http;
        let (may_have_run, cause) = match error {
            Http::Client(error) if error.is_connect() => {
                (false, format!("it cannot be reached: {}", root_cause(&error.without_url())))
            }
            Http::Client(error) => (true, format!("its connection broke: {}", root_cause(&error.without_url()))),
            Http::AuthRequired(_) => (false, "it answered HTTP 401: it wants other credentials".into()),
            Http::InsufficientScope(_) => (false, "it answered HTTP 403: the credentials do not allow this".into()),
            Http::SessionExpired => (false, "it answered HTTP 404: it has forgotten the session".into()),
            Http::HttpStatus(error) => (error.status != 429, format!("it answered HTTP {}", error.status)),
            Http::UnexpectedServerResponse(text) if text.starts_with("HTTP ") => {
                let status = text.get(5..8).and_then(|status| status.parse().ok());
                (!status.is_some_and(is_refusal), format!("it answered {text}"))
            }
            // The text quotes a cut piece of the body, and a secret that is cut in two is not found.
            Http::UnexpectedServerResponse(_) => (true, "its answer is no MCP message".into()),
            Http::ResponseBodyTooLarge { max_size } => {
                (true, format!("its answer is longer than {max_size} bytes (failover.limits.eventBytes)"))
            }
            other => (true, format!("its answer cannot be read: {other}")),
        };
        let cause = self.scrubber.scrub(&cause).chars().take(300).collect::<String>().replace(char::is_control, " ");
        Http::Client(Fault { cause, may_have_run })
    }

    fn paced(&self, events: Events) -> Events {
        let signals = self.signals.clone();
        let pace = move |event: Result<Sse, SseError>| {
            let signals = signals.clone();
            async move {
                signals.pace.charge(event.iter().flat_map(|event| &event.data).map(String::len).sum());
                signals.pace.wait().await;
                event.map(|event| Sse { data: event.data.map(surrogates::mend), ..event })
            }
        };
        events.then(pace).boxed()
    }
}

impl StreamableHttpClient for Client {
    type Error = Fault;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let post = self.inner.post_message_with_response_limits(uri, message, session, token, headers, self.limits);
        let (answer, status) = STATUS.scope(Cell::default(), async { (post.await, STATUS.with(Cell::get)) }).await;
        Ok(match answer.map_err(|error| self.fault(error))? {
            StreamableHttpPostResponse::Json(message, _) if !status.is_success() && !is_refusal(status) => {
                let words = if let JsonRpcMessage::Error(error) = message { error.error.message } else { "".into() };
                let text = format!("HTTP {status}: {words}");
                return Err(self.fault(StreamableHttpError::UnexpectedServerResponse(text.into())));
            }
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(self.paced(events), session)
            }
            StreamableHttpPostResponse::Json(mut message, session) => {
                self.signals.pace.charge(0);
                // A server that refuses a request unread cannot name it, and its caller would wait in vain.
                if let JsonRpcMessage::Error(error) = &mut message {
                    error.id = id;
                }
                StreamableHttpPostResponse::Json(message, session)
            }
            accepted => accepted,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let is_reopening = self.has_listened.swap(true, Ordering::Relaxed) || last_event.is_some();
        if is_reopening {
            tokio::time::sleep(REOPEN_DELAY).await;
        }
        let size = self.limits.max_sse_event_size;
        match self.inner.get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, size).await {
            Ok(events) => Ok(self.paced(events)),
            // Servers without a stream say so in many ways.
            Err(_) if !is_reopening => Err(StreamableHttpError::ServerDoesNotSupportSse),
            Err(error) => {
                self.signals.doubt();
                Err(match error {
                    // For a lost session `rmcp` makes up an error, which would pass for the server's answer to the call.
                    StreamableHttpError::SessionExpired | StreamableHttpError::ServerDoesNotSupportSse => {
                        StreamableHttpError::ServerDoesNotSupportSse
                    }
                    error => self.fault(error),
                })
            }
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        // A server that has gone, or has forgotten the session, needs no goodbye.
        let _ = self.inner.delete_session(uri, session, token, headers).await;
        Ok(())
    }
}
