//! Turns, and the sessions that they run in.
//!
//! When a client leaves, the server drops its handler or its stream, and that cancels the turn.

use axum::{
    Json,
    body::HttpBody,
    extract::{DefaultBodyLimit, FromRequest, Query, Request, State, rejection::QueryRejection},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response, Sse, sse},
};
use futures::{StreamExt, stream};
use remount::{
    AgentId, AgentRunResult, Event, Reason, Runtime, Session, SessionId, SessionKey, SessionStatus, Status, TenantId,
    Turn, TurnRequest,
};
use serde::Deserialize;

use super::{Gateway, Path, Problem};

/// Room in a body for what is not the prompt.
const ENVELOPE_BYTES: usize = 4096;

#[derive(Deserialize)]
pub(super) struct Address {
    tenant: TenantId,
    session: SessionId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TurnBody {
    prompt: String,
    agent: Option<AgentId>,
    user: Option<String>,
    /// The client takes text back on a `discard` event, so a streamed turn can fail over at any point.
    #[serde(default)]
    accept_discard: bool,
}

#[derive(Deserialize)]
pub(super) struct Paging {
    before: Option<usize>,
    limit: Option<usize>,
}

pub(super) async fn turn(
    State(Gateway { runtime, .. }): State<Gateway>,
    Path(address): Path<Address>,
    headers: HeaderMap,
    request: Request,
) -> Result<Response, Problem> {
    // Escapes make a prompt longer in JSON. The runtime checks its true size.
    let limit = runtime.config().limits().prompt_bytes.saturating_mul(2).saturating_add(ENVELOPE_BYTES);
    let body = read_body(request, limit).await?;

    let mut turn = TurnRequest::new(body.prompt).tenant(address.tenant).session(address.session);
    if let Some(key) = headers.get("idempotency-key") {
        let invalid = Problem::new(StatusCode::BAD_REQUEST, "invalid_request", "Idempotency-Key must be ASCII text");
        turn = turn.idempotency_key(key.to_str().ok().filter(|key| !key.is_empty()).ok_or(invalid)?);
    }
    if let Some(agent) = body.agent {
        turn = turn.agent(agent);
    }
    if let Some(user) = body.user {
        turn = turn.user_id(user);
    }
    if body.accept_discard {
        turn = turn.accept_discard();
    }
    respond(&runtime, turn, &headers).await
}

/// Runs the turn, as a stream of events if the client accepts one.
pub(super) async fn respond(runtime: &Runtime, turn: TurnRequest, headers: &HeaderMap) -> Result<Response, Problem> {
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if accept.is_some_and(|accept| accept.contains("text/event-stream")) {
        Ok(as_events(runtime.stream(turn)?).await)
    } else {
        Ok(as_json(&runtime.run(turn).await?))
    }
}

async fn read_body(mut request: Request, limit: usize) -> Result<TurnBody, Problem> {
    let too_large = || {
        let detail = format!("the body is over {limit} bytes (twice failover.limits.promptBytes)");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    };
    if request.body().size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    DefaultBodyLimit::max(limit).apply(&mut request);
    match Json::from_request(request, &()).await {
        Ok(Json(body)) => Ok(body),
        Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
        Err(rejection) => Err(rejection.into()),
    }
}

fn as_json(result: &AgentRunResult) -> Response {
    let status = match result.stop_reason.filter(|_| result.status == Status::Failed) {
        // A partial turn has done something, and must not look like a request to send again.
        None => StatusCode::OK,
        Some(Reason::Duplicate) => StatusCode::CONFLICT,
        Some(Reason::ContentPolicy | Reason::ContextOverflow | Reason::MissingCapability) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Some(Reason::HostError | Reason::Cancelled | Reason::RateLimit | Reason::Overloaded) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Some(Reason::Deadline | Reason::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        Some(_) => StatusCode::BAD_GATEWAY,
    };
    // While another turn probes, the wait is 0, which would have clients spin.
    let retry_after = result.retry_after_ms.map(|wait| [(header::RETRY_AFTER, wait.div_ceil(1000).max(1))]);
    (status, retry_after, Json(result)).into_response()
}

/// The status waits for the first event, so that a turn that fails before it starts still gets its own.
async fn as_events(mut turn: Turn) -> Response {
    let first = turn.next().await;
    if let Some(Event::End(result)) = &first
        && result.status == Status::Failed
    {
        return as_json(result);
    }
    let events = stream::iter(first).chain(turn).map(|event| sse::Event::default().json_data(event));
    Sse::new(events).keep_alive(sse::KeepAlive::default()).into_response()
}

impl Gateway {
    pub(super) fn session(&self, address: Address) -> Session {
        self.runtime.session(SessionKey::new(address.tenant, address.session))
    }
}

pub(super) async fn status(
    State(gateway): State<Gateway>,
    Path(address): Path<Address>,
) -> Result<Json<SessionStatus>, Problem> {
    Ok(Json(gateway.session(address).status().await?))
}

pub(super) async fn messages(
    State(gateway): State<Gateway>,
    Path(address): Path<Address>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response, Problem> {
    let (Query(Paging { before, limit }), session) = (paging?, gateway.session(address));
    Ok(match limit {
        Some(most) => Json(session.page(before, most).await?).into_response(),
        None => Json(session.history().await?).into_response(),
    })
}

pub(super) async fn reset(State(gateway): State<Gateway>, Path(address): Path<Address>) -> Result<StatusCode, Problem> {
    let session = gateway.session(address);
    session.cancel_everywhere().await?;
    session.reset().await?;
    Ok(StatusCode::NO_CONTENT)
}
