//! Turns that wait, and the tenants that they belong to.

use axum::{
    Json,
    extract::{
        Query, State,
        rejection::{JsonRejection, QueryRejection},
    },
    http::{HeaderMap, StatusCode},
    response::Response,
};
use remount::{OpenState, PendingCall, Runtime, SessionId, SessionKey, TenantId, Timestamp, TurnId};
use serde::{Deserialize, Serialize};

use super::{
    Gateway, Path, Problem,
    sessions::{Address, respond},
};

const LARGEST_PAGE: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Paging {
    after: Option<SessionId>,
    limit: Option<usize>,
}

impl Paging {
    fn most(&self) -> usize {
        self.limit.unwrap_or(100).min(LARGEST_PAGE)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedTurn {
    session_id: SessionId,
    turn_id: TurnId,
    state: OpenState,
    pending: Vec<PendingCall>,
    due: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedSession {
    id: SessionId,
    idle_seconds: u64,
    open: Option<OpenState>,
}

#[derive(Deserialize)]
pub(super) struct CallAddress {
    tenant: TenantId,
    session: SessionId,
    call: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    approve: bool,
    /// What the model is told of a denial.
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Steering {
    message: String,
}

/// Finishes the turns of dead and stopped gateways, and those whose wait is over.
pub(super) async fn recover(runtime: Runtime) {
    // A chat gateway would send the reply to its channel here. This one's clients repeat their request to get it.
    let deliver = async |session: SessionKey, result: remount::AgentRunResult| {
        tracing::info!(?session, turn = %result.turn_id, status = result.status.as_str(), "resumed a turn");
    };
    if let Err(error) = runtime.recover(deliver).await {
        tracing::error!(%error, "open turns will not be recovered");
    }
}

pub(super) async fn list_turns(
    State(gateway): State<Gateway>,
    Path(tenant): Path<TenantId>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Vec<ListedTurn>>, Problem> {
    let Query(paging) = paging?;
    let after = paging.after.as_ref().map(|id| SessionKey::new(&tenant, id));
    let turns = gateway.runtime.tenant(tenant).open_turns(after.as_ref(), paging.most()).await?;
    let listed = turns.into_iter().map(|turn| ListedTurn {
        session_id: turn.session.id().clone(),
        turn_id: turn.id,
        state: turn.state,
        pending: turn.pending,
        due: turn.due,
    });
    Ok(Json(listed.collect()))
}

pub(super) async fn list_sessions(
    State(gateway): State<Gateway>,
    Path(tenant): Path<TenantId>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Vec<ListedSession>>, Problem> {
    let Query(paging) = paging?;
    let sessions = gateway.runtime.tenant(tenant).sessions(paging.after.as_ref(), paging.most()).await?;
    let listed =
        sessions.into_iter().map(|it| ListedSession { id: it.id, idle_seconds: it.idle.as_secs(), open: it.open });
    Ok(Json(listed.collect()))
}

pub(super) async fn erase_tenant(
    State(gateway): State<Gateway>,
    Path(tenant): Path<TenantId>,
) -> Result<StatusCode, Problem> {
    gateway.runtime.tenant(tenant).erase().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn decide(
    State(gateway): State<Gateway>,
    Path(CallAddress { tenant, session, call }): Path<CallAddress>,
    decision: Result<Json<Decision>, JsonRejection>,
) -> Result<StatusCode, Problem> {
    let (Json(Decision { approve, reason }), session) = (decision?, SessionKey::new(tenant, session));
    match gateway.runtime.session(session) {
        session if approve => session.approve(&call).await?,
        session => session.deny(&call, reason.as_deref().unwrap_or("the user said no")).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn resume(
    State(gateway): State<Gateway>,
    Path(address): Path<Address>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    respond(&gateway.runtime, gateway.session(address).resume_request().await?, &headers).await
}

pub(super) async fn steer(
    State(gateway): State<Gateway>,
    Path(address): Path<Address>,
    steering: Result<Json<Steering>, JsonRejection>,
) -> Result<StatusCode, Problem> {
    let Json(Steering { message }) = steering?;
    found(gateway.session(address).steer(message).await?)
}

pub(super) async fn cancel(
    State(gateway): State<Gateway>,
    Path(address): Path<Address>,
) -> Result<StatusCode, Problem> {
    found(gateway.session(address).cancel_everywhere().await?)
}

fn found(has_turn: bool) -> Result<StatusCode, Problem> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, "not_found", "the session has no running or open turn");
    has_turn.then_some(StatusCode::NO_CONTENT).ok_or_else(missing)
}
