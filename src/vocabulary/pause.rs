use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Fingerprint, ModelRef, ProfileId, Reason, SessionKey, Timestamp, TurnId};

/// Names what a [`Pause`] covers. It is a digest, and displays as 32 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PauseKey(pub(crate) Fingerprint);

impl fmt::Display for PauseKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How much a [`Pause`] covers, on one endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PauseScope {
    /// One key, on every model.
    Key,
    /// One key on one model.
    KeyOnModel,
    /// One model, with every key.
    Model,
}

/// What all sessions remember about a failing key or model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pause {
    /// How much it covers.
    pub scope: PauseScope,
    /// The candidate that met the failure.
    pub model: ModelRef,
    /// The profile that met it, unless the scope is every key.
    pub profile: Option<ProfileId>,
    /// The latest failure.
    pub reason: Reason,
    /// When that was.
    pub since: Timestamp,
    /// When one turn may probe the route; `None` while it is open, and only watched.
    pub until: Option<Timestamp>,
    /// How many steps of `cooldownMs` it has taken.
    pub failures: u32,
    /// A turn is probing the route, and others keep away until then.
    pub probing_until: Option<Timestamp>,
    /// When a store may forget the record.
    pub expires: Timestamp,
    /// When the delay that the provider stated ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stated_until: Option<Timestamp>,
    /// Who alone is kept away, while they may have brought the failures on themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) only_for: Option<Party>,
    /// The latest turns on the model, from the gateways that see too few to judge it alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) visits: Vec<Visit>,
}

impl Pause {
    /// Without the turns behind it, which mean nothing to a person.
    pub(crate) fn for_display(self) -> Self {
        Self { visits: Vec::new(), only_for: None, ..self }
    }
}

/// Whose turn it is, as digests: records that all tenants share name none of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Visitor {
    pub(crate) tenant: u32,
    session: u32,
}

impl Visitor {
    pub(crate) fn of(session: &SessionKey) -> Self {
        let digest = |text: &str| {
            let [a, b, c, d, ..] = Fingerprint::of([text]).to_bytes();
            u32::from_be_bytes([a, b, c, d])
        };
        Self { tenant: digest(session.tenant().as_str()), session: digest(session.id().as_str()) }
    }
}

/// One session, or all of one tenant's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Party {
    Session(Visitor),
    Tenant(u32),
}

impl Party {
    pub(crate) fn includes(self, visitor: Visitor) -> bool {
        self == Self::Session(visitor) || self == Self::Tenant(visitor.tenant)
    }

    /// The smallest party that includes both; `None` is everyone.
    pub(crate) fn join(self, other: Self) -> Option<Self> {
        let tenant = |party| match party {
            Self::Session(Visitor { tenant, .. }) | Self::Tenant(tenant) => tenant,
        };
        if self == other { Some(self) } else { (tenant(self) == tenant(other)).then(|| Self::Tenant(tenant(self))) }
    }
}

/// One turn's use of one model on one endpoint, however often it repeats its request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Visit {
    /// Tells it from other turns' visits.
    pub(crate) id: u32,
    pub(crate) started: Timestamp,
    pub(crate) by: Visitor,
    /// Whether its first request failed, or the one that brought the first tool result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failed: bool,
    /// When it was answered, which may be after a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answered: Option<Timestamp>,
    /// Whether `failed` and `answered` speak of the request with that result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) after_a_result: bool,
}

impl Visit {
    pub(crate) fn new(turn: &TurnId, by: Visitor, started: Timestamp) -> Self {
        // A turn's id is random already.
        let id = turn.as_str().bytes().fold(0u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
        Self { id, started, by, failed: false, answered: None, after_a_result: false }
    }

    pub(crate) fn is_under_way(&self) -> bool {
        !self.failed && self.answered.is_none()
    }
}
