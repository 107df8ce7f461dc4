//! What is kept of a turn that has not finished, so that any process can go on with it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, Fingerprint, Message, Spend, Timestamp, TurnId};

/// Why a turn waits to go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OpenState {
    /// Its host died or shut down.
    Interrupted,
    /// A guard has asked for a decision on a call.
    AwaitingApproval,
    /// Its models are rate limited, for a stated time.
    AwaitingRetry,
}

impl OpenState {
    /// The name used in JSON, such as `awaiting_approval`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Interrupted => "interrupted",
            Self::AwaitingApproval => "awaiting_approval",
            Self::AwaitingRetry => "awaiting_retry",
        }
    }
}

/// A call that waits for approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// What to approve or deny. It is the call's [`Invocation::id`](crate::tool::Invocation::id), so it fits no
    /// other call of any turn.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments that it would run with.
    pub arguments: Value,
    /// When it counts as denied, if nobody has decided.
    pub expires: Timestamp,
}

/// Why a decision on a call was not taken. Nothing has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// The session has no such call, or its turn has gone on or been closed.
    #[error("no call of this session waits for approval under that id")]
    NotPending,
    /// Somebody was first.
    #[error("the call has already been {}", if *.approved { "approved" } else { "denied" })]
    AlreadyDecided {
        /// What they decided.
        approved: bool,
    },
    /// Its time has run out, which denies it.
    #[error("the time to approve the call has run out")]
    Expired,
}

/// A person's answer to a [`PendingCall`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Approved,
    /// With the reason that the model is told.
    Denied(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approval {
    /// The call's id in the transcript.
    pub(crate) call: CallId,
    pub(crate) pending: PendingCall,
    pub(crate) answer: Option<Answer>,
}

/// The record of a session's unfinished turn. Its messages are in the transcript.
///
/// A stored call without a result may have started, unless `held` names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TurnRecord {
    pub(crate) turn: TurnId,
    /// The failed turn whose stored question this one answers.
    pub(crate) retried: Option<TurnId>,
    /// The request and its policy. They stay encoded, so that a listing need not parse them and a release
    /// that cannot read them still reads the session.
    pub(crate) request: Arc<str>,
    pub(crate) key: Option<RequestKey>,
    /// `None` if nothing may take the turn up unasked. A running turn is `Interrupted`, should its host die.
    pub(crate) state: Option<OpenState>,
    pub(crate) due: Timestamp,
    pub(crate) acted: bool,
    /// The prompt has gone to an agent whose actions cannot be seen.
    pub(crate) acted_unseen: bool,
    pub(crate) held: Vec<CallId>,
    pub(crate) approvals: Vec<Approval>,
    /// What the host has said to the turn, and its model has not yet been shown.
    pub(crate) steering: Vec<Message>,
    /// How often it has been resumed since it last completed a step.
    pub(crate) resumes: u32,
    pub(crate) reported: Reported,
}

/// The digests of an idempotency key and of the prompt that came with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RequestKey {
    pub(crate) key: Fingerprint,
    pub(crate) prompt: Fingerprint,
}

/// Where the turn stood when it last gave the host a result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reported {
    /// How many of the turn's messages have had their files delivered.
    pub(crate) messages: usize,
    pub(crate) spend: Spend,
}

/// A word for the process that is running a session's turn. A store passes it on whole, through serde.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Signal(pub(crate) Order);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Cancel,
    /// The id lets the sender see that a turn has taken it, and send it again until then.
    Steer {
        id: Fingerprint,
        text: String,
        /// Whether the sender has hidden a secret in it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        redacted: bool,
    },
}
