use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    AgentRunResult, ContextMemory, Fingerprint, HarnessId, ModelRef, OpenState, PendingCall, Reason, SessionId,
    TenantId, Timestamp, TurnId, TurnRecord,
};

/// A session and the tenant that owns it.
///
/// Its `Display` form differs for any two keys, so a store can use it as the row's name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SessionKey {
    tenant: TenantId,
    id: SessionId,
    /// Cron turns run beside the foreground session, under the same id.
    cron: bool,
}

impl SessionKey {
    /// The session `id` of `tenant`.
    pub fn new(tenant: impl Into<TenantId>, id: impl Into<SessionId>) -> Self {
        Self { tenant: tenant.into(), id: id.into(), cron: false }
    }

    /// The owner.
    pub fn tenant(&self) -> &TenantId {
        &self.tenant
    }

    /// The name within the tenant.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The key whose `Display` form is `name`, if there is one.
    pub fn from_name(name: &str) -> Option<Self> {
        let cron_name = name.strip_prefix("cron:");
        let (tenant_length, rest) = cron_name.unwrap_or(name).split_once(':')?;
        let (tenant, id) = rest.split_at_checked(tenant_length.parse().ok()?)?;
        Some(Self { cron: cron_name.is_some(), ..Self::new(tenant, id.strip_prefix('/')?) })
    }

    /// Whether this is the side session in which cron turns run.
    pub fn is_cron(&self) -> bool {
        self.cron
    }

    pub(crate) fn cron_lane(&self) -> Self {
        Self { cron: true, ..self.clone() }
    }
}

/// A session of the default tenant.
impl<T: Into<SessionId>> From<T> for SessionKey {
    fn from(id: T) -> Self {
        Self::new(TenantId::default(), id)
    }
}

impl From<&SessionKey> for SessionKey {
    fn from(key: &SessionKey) -> Self {
        key.clone()
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lane = if self.cron { "cron:" } else { "" };
        // The length keeps a `/` inside a tenant's name from reaching another tenant's sessions.
        write!(f, "{lane}{}:{}/{}", self.tenant.as_str().len(), self.tenant, self.id)
    }
}

/// What a session remembers besides its transcript. A store keeps it whole, through serde.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionState {
    /// The ref that the user picked, as they wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user_model: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) model_selection_locked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) auto_override: Option<Box<AutoOverride>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pin: Option<Box<NativePin>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) threads: BTreeMap<HarnessId, NativeThread>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) harness_skips: BTreeMap<HarnessId, HarnessSkip>,
    #[serde(skip_serializing_if = "ContextMemory::is_empty", deserialize_with = "ContextMemory::or_empty")]
    pub(crate) context: ContextMemory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unfinished: Option<Box<TurnRecord>>,
    /// The ids of the latest steering messages that a turn has taken.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) steered: Vec<Fingerprint>,
}

/// How many ids of steering messages a session remembers, for their senders to find.
const STEERING_RECEIPTS: usize = 16;

impl SessionState {
    pub(crate) fn note_steering(&mut self, id: Fingerprint) {
        self.steered.retain(|earlier| *earlier != id);
        self.steered.push(id);
        self.steered.drain(..self.steered.len().saturating_sub(STEERING_RECEIPTS));
    }

    /// How many of the transcript's oldest messages a checkpoint stands in for, so that a turn need not read them.
    pub fn checkpoint(&self) -> usize {
        self.context.read_from
    }

    /// When the session's open turn is due to be taken up; `None` if it has no open turn.
    ///
    /// A turn that is running counts as open and due, and only its lock keeps others away.
    pub fn turn_due(&self) -> Option<Timestamp> {
        self.unfinished.as_ref().and_then(|record| record.state.map(|_| record.due))
    }
}

/// A turn that waits in the store to go on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenTurn {
    /// Its session.
    pub session: SessionKey,
    /// Its id, which it keeps when it is resumed.
    pub id: TurnId,
    /// Why it waits.
    pub state: OpenState,
    /// The calls that still need a decision.
    pub pending: Vec<PendingCall>,
    /// From when a recovery task takes it up.
    pub due: Timestamp,
}

/// The fallback model that a session prefers for a while.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AutoOverride {
    pub(crate) model: ModelRef,
    /// The override lapses when the chain has another primary.
    pub(crate) primary: ModelRef,
    pub(crate) reason: Reason,
    pub(crate) until: Timestamp,
    /// `until` is the end of a pause, so the override also ends if that pause is lifted.
    #[serde(rename = "followsPause")]
    pub(crate) follows_pause: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NativePin {
    pub(crate) harness: HarnessId,
    /// The model whose connection and auth the harness has verified and owns.
    pub(crate) connection: Option<ModelRef>,
}

/// A harness's own copy of the first `seen` messages of the transcript.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NativeThread {
    pub(crate) handle: String,
    pub(crate) seen: usize,
    pub(crate) digest: Fingerprint,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HarnessSkip {
    pub(crate) reason: Reason,
    pub(crate) until: Timestamp,
}

/// The record behind an idempotency key. A store keeps it whole, through serde.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub(crate) key: Fingerprint,
    pub(crate) prompt: Fingerprint,
    pub(crate) turn: TurnId,
    pub(crate) acted: bool,
    /// Set once the turn has ended with something to give a repeat.
    pub(crate) result: Option<Box<AgentRunResult>>,
    pub(crate) expires: Timestamp,
}

impl Receipt {
    /// The digest of the idempotency key, which names the receipt within its session.
    pub fn key(&self) -> Fingerprint {
        self.key
    }

    /// A store must keep the receipt, and its session, until then.
    pub fn expires(&self) -> Timestamp {
        self.expires
    }

    /// The receipt for a reader whose clock shows `now`, when by the store's own clock it has `remaining` to live.
    ///
    /// It is unchanged unless a wrong clock, the reader's or the writer's, makes it look expired.
    pub fn with_remaining(mut self, remaining: Duration, now: Timestamp) -> Self {
        if self.expires <= now && !remaining.is_zero() {
            self.expires = now + remaining;
        }
        self
    }

    /// What is left after a reset: no prompt or reply, but enough to refuse a repeat of a turn that acted.
    pub fn without_text(&self) -> Self {
        Self { result: None, ..self.clone() }
    }
}
