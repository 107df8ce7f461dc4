//! One process or HTTP session, from its handshake to its end.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ClientLifecycleMode, Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientCapabilities, ClientConfig,
        ClientRequest, ErrorCode, GetExtensions, Implementation, ListToolsRequest, PaginatedRequestParams,
        ProtocolVersion, RequestId, ServerResult, SubscriptionFilter,
    },
    service::{ClientInitializeError, PeerRequestOptions},
    transport::{DynamicTransportError, Transport},
};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    http::{self, HttpError},
    listing::Listing,
    signals::Signals,
    stdio::{self, Stdio},
    transport::{Progress, Screened},
};
use crate::{
    adapters::programs::process::Process,
    config::{Env, Limits, McpAddress, McpSettings},
    vocabulary::{Reason, Scrubber},
};

/// How long a server has to take a cancellation, or the end of its session.
const GOODBYE_LIMIT: Duration = Duration::from_secs(2);

/// All that it takes to reach a server.
pub(super) struct Recipe {
    pub(super) settings: McpSettings,
    pub(super) env: Env,
    pub(super) scrubber: Scrubber,
}

/// The tasks of a server's connections, and the way to stop them.
#[derive(Clone, Default)]
pub(super) struct Tasks {
    pub(super) stop: CancellationToken,
    pub(super) tracker: TaskTracker,
}

/// It closes when dropped, so one that has been replaced still serves the calls under way.
pub(super) struct Connection {
    peer: Peer<RoleClient>,
    process: Option<Process>,
    pub(super) signals: Arc<Signals>,
    _closing: DropGuard,
}

/// Why a request has no result. Each text is a sentence about the server.
pub(super) enum Miss {
    /// The server answered with an error.
    Error(ErrorCode, String),
    /// The request never arrived, or was turned away.
    NotRun(String),
    /// The server may have acted on it.
    Lost(String),
}

impl Connection {
    /// Starts or reaches the server and lists its tools, all within the connection timeout.
    pub(super) async fn open(recipe: &Recipe, limits: &Limits, tasks: &Tasks) -> Result<(Self, Listing), String> {
        let deadline = Instant::now() + recipe.settings.connection_timeout;
        let start = |lifecycle| Self::start(recipe, limits, tasks, lifecycle, deadline);
        // Most servers know only `initialize`, and some of those hang or crash if anything else comes first.
        let connection = match start(ClientLifecycleMode::Initialize).await {
            Err(refusal @ Miss::Error(..)) => {
                let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
                start(ClientLifecycleMode::Discover { preferred_versions }).await.map_err(|_| refusal)
            }
            started => started,
        };
        let connection = connection.map_err(Miss::into_cause)?;
        let listing = connection.list(&recipe.settings, deadline).await?;
        Ok((connection, listing))
    }

    async fn start(
        recipe: &Recipe,
        limits: &Limits,
        tasks: &Tasks,
        lifecycle: ClientLifecycleMode,
        deadline: Instant,
    ) -> Result<Self, Miss> {
        let Recipe { settings, env, scrubber } = recipe;
        let signals = Arc::new(Signals::new(tasks.stop.child_token()));
        let closing = signals.closed.clone().drop_guard();
        let (greeted, process) = if let McpAddress::Http { url, headers, proxy } = &settings.address {
            let transport = http::transport(url, headers, proxy.as_ref(), limits, scrubber.strict(), signals.clone());
            let transport = transport.await.map_err(Miss::NotRun)?;
            (timeout_at(deadline, greet(transport, recipe, &signals, tasks, lifecycle)).await, None)
        } else {
            let program = stdio::locate(settings, env).ok_or_else(|| Miss::NotRun("it has no command".into()))?;
            let child = Stdio::start(&program, settings, limits, signals.clone());
            let child = child.map_err(|failure| Miss::NotRun(failure.detail().into()))?;
            let (process, kept, closed) = (child.process.clone(), child.process.clone(), signals.closed.clone());
            tasks.tracker.spawn(async move {
                closed.cancelled().await;
                process.stop().await;
            });
            (timeout_at(deadline, greet(child, recipe, &signals, tasks, lifecycle)).await, Some(kept))
        };
        let peer = greeted.map_err(|_| Miss::NotRun(late("answer", settings, process.as_ref())))??;
        Ok(Self { peer, process, signals, _closing: closing })
    }

    /// Whether a new call may be sent.
    pub(super) fn is_sound(&self) -> bool {
        !self.signals.closed.is_cancelled()
            && !self.signals.is_doubted()
            && self.process.as_ref().is_none_or(Process::is_running)
    }

    pub(super) fn is_http(&self) -> bool {
        self.process.is_none()
    }

    pub(super) async fn list(&self, settings: &McpSettings, deadline: Instant) -> Result<Listing, String> {
        let read_pages = async {
            let (mut listing, mut cursor) = (Listing::default(), None);
            loop {
                let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
                cursor = match self.request(ClientRequest::ListToolsRequest(request)).await {
                    Ok(page) => listing.add_page(page, settings)?,
                    // It has only prompts or resources.
                    Err(Miss::Error(ErrorCode::METHOD_NOT_FOUND, _)) => None,
                    Err(miss) => return Err(miss.into_cause()),
                };
                if cursor.is_none() {
                    return Ok(listing);
                }
            }
        };
        timeout_at(deadline, read_pages).await.map_err(|_| late("list its tools", settings, self.process.as_ref()))?
    }

    /// Sends a call, once.
    pub(super) async fn call(&self, params: CallToolRequestParams, progress: Progress) -> Result<ServerResult, Miss> {
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        request.extensions_mut().insert(progress);
        let answer = self.request(request).await;
        // Servers report a forgotten session with all kinds of status and error.
        if answer.is_err() && self.is_http() {
            self.signals.doubt();
        }
        answer
    }

    /// If the future is dropped, the server is told to cancel the request.
    async fn request(&self, request: ClientRequest) -> Result<ServerResult, Miss> {
        let queued = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let queued = queued.map_err(|_| Miss::NotRun(ending(&self.signals)))?;
        let mut unanswered = Unanswered { peer: &self.peer, id: Some(queued.id.clone()) };
        let answer = queued.await_response().await;
        unanswered.id = None;
        answer.map_err(|error| match error {
            ServiceError::McpError(error) => Miss::Error(error.code, error.message.into()),
            ServiceError::TransportSend(error) => Miss::of(&error, &self.signals),
            _ => Miss::Lost(ending(&self.signals)),
        })
    }
}

/// Shakes hands, and leaves a task that serves the connection until it is closed.
async fn greet(
    transport: impl Transport<RoleClient> + 'static,
    recipe: &Recipe,
    signals: &Arc<Signals>,
    tasks: &Tasks,
    lifecycle: ClientLifecycleMode,
) -> Result<Peer<RoleClient>, Miss> {
    let scrubber = (!recipe.settings.secrets.is_empty()).then(|| recipe.scrubber.clone());
    let transport = Screened::new(transport, signals.clone(), scrubber);
    let us = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let us = ClientConfig::new(ClientCapabilities::default(), us)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let service = rmcp::serve_client_with_lifecycle(us, transport, lifecycle).await.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => Miss::Error(error.code, error.message.into()),
        ClientInitializeError::TransportError { error, .. } => Miss::of(&error, signals),
        ClientInitializeError::ConnectionClosed(_) => Miss::NotRun(ending(signals)),
        error => Miss::NotRun(format!("its handshake failed: {}", brief(&error.to_string()))),
    })?;
    let (peer, closed) = (service.peer().clone(), signals.closed.clone());
    tasks.tracker.spawn(async move {
        // From 2026-07-28 on, a server tells of changes only while it is asked to.
        let _subscription = match service.peer_info().filter(|server| !server.protocol_version.has_initialize()) {
            Some(_) => {
                let changes = SubscriptionFilter::builder().tools_list_changed().build();
                closed.run_until_cancelled(service.listen(changes)).await
            }
            None => None,
        };
        closed.cancelled().await;
        let _ = timeout(GOODBYE_LIMIT, service.cancel()).await;
    });
    Ok(peer)
}

fn ending(signals: &Signals) -> String {
    signals.cause.get().map_or("its connection ended before it answered", String::as_str).to_owned()
}

fn late(what: &str, settings: &McpSettings, process: Option<&Process>) -> String {
    let what = format!("did not {what} within {} ms (connectionTimeoutMs)", settings.connection_timeout.as_millis());
    process.map_or_else(|| format!("it {what}"), |process| process.failure(Reason::Timeout, &what).detail().to_owned())
}

/// A server's words, fit for one line of a log.
fn brief(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Miss {
    fn of(error: &DynamicTransportError, signals: &Signals) -> Self {
        match error.error.downcast_ref() {
            Some(HttpError::Client(fault)) if fault.may_have_run => Self::Lost(fault.to_string()),
            Some(HttpError::Client(fault)) => Self::NotRun(fault.to_string()),
            _ => Self::Lost(ending(signals)),
        }
    }

    fn into_cause(self) -> String {
        match self {
            Self::Error(code, message) => format!("it answered with error {}: {}", code.0, brief(&message)),
            Self::NotRun(cause) | Self::Lost(cause) => cause,
        }
    }
}

/// Cancels a request at the server if it drops with its id.
struct Unanswered<'a> {
    peer: &'a Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let (peer, notice) = (self.peer.clone(), CancelledNotificationParam::new(Some(id), None));
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
