use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Dollars, HarnessId, Media, Message, ModelRef, OpenState, PendingCall, ProfileId, Reason, SessionId, TurnId, Usage,
};

/// What a turn came to, however many attempts it took. It holds no secret.
///
/// ```
/// use remount::{AgentRunResult, Status};
///
/// fn for_the_user(result: AgentRunResult) -> String {
///     let notice = result.error_summary.unwrap_or_default();
///     match result.status {
///         Status::Success => result.final_response,
///         // It may have an answer too, such as one from safe mode.
///         Status::Partial => format!("{}\n\n{notice}", result.final_response),
///         Status::Failed => notice,
///     }
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentRunResult {
    /// Whether the turn finished.
    pub status: Status,
    /// The reply. It is empty if the model chose silence, or nothing answered.
    pub final_response: String,
    /// The reply as JSON that fits the request's [output schema](crate::TurnRequest::output_schema), if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub output: Option<Value>,
    /// The model of the last attempt.
    pub used_model: Option<ModelRef>,
    /// The harness of the last attempt.
    pub used_harness: Option<HarnessId>,
    /// The sum over all attempts and summaries that reported usage, also those before the turn was resumed.
    pub token_usage: Usage,
    /// What those tokens cost; `None` if a price is unknown, or the answer came without usage.
    #[serde(default)]
    pub cost_usd: Option<Dollars>,
    /// What to tell the end user if the turn fell short: no status codes and no jargon.
    pub error_summary: Option<String>,
    /// The reason that ended the turn short of success.
    pub stop_reason: Option<Reason>,
    /// Why nothing more was tried, for the operator.
    pub error: Option<TurnError>,
    /// How long until the same turn could work, where that is known.
    pub retry_after_ms: Option<u64>,
    /// Why the turn waits in the store to go on, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open: Option<OpenState>,
    /// The calls that wait for approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<PendingCall>,
    /// In the refusal of a `duplicate`, the result of the turn that acted and finished under that key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_result: Option<Box<AgentRunResult>>,
    /// Whether this run took up a turn that had begun before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
    /// Which fallbacks the turn took.
    pub tags: Tags,
    /// Every attempt and skip of this run, in order.
    pub debug_trace: Vec<TraceEntry>,
    /// For the operator: the tools of sources and of the request that were renamed or left out, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The session that the turn ran in.
    pub session_id: SessionId,
    /// The turn's own id.
    pub turn_id: TurnId,
    /// Whether this is the stored result of an earlier request with the same idempotency key.
    pub replayed: bool,
    /// Whether a secret was replaced by `[redacted]` in the prompt, the reply, a call or a tool's result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// Files for the user, in the order that they were delivered.
    pub media: Vec<Media>,
    /// What the turn added to the transcript, from the user's message on.
    pub messages: Vec<Message>,
}

fn even_if_null<'de, D: Deserializer<'de>>(output: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(output).map(Some)
}

impl AgentRunResult {
    /// The [`output`](Self::output) as a Rust type. `Err` if there is none, or it is not a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        let absent = || match &self.error {
            Some(error) => serde::de::Error::custom(format_args!("the turn has no output: {error}")),
            None => serde::de::Error::custom("the turn has no output"),
        };
        T::deserialize(self.output.as_ref().ok_or_else(absent)?)
    }
}

/// How far a turn got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The model gave a whole answer.
    Success,
    /// The turn acted or streamed text and could not finish, is open, or has an answer that is cut short,
    /// from safe mode or in doubt.
    Partial,
    /// Nothing answered and nothing was done.
    Failed,
}

impl Status {
    /// The name used in JSON, such as `success`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Partial => "partial",
            Self::Failed => "failed",
        }
    }
}

/// Why a turn tried nothing more. Each variant holds the detail of the failure behind it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnError {
    /// The bound harness could not run, and nothing was allowed to replace it.
    #[error("the harness is unavailable: {0}")]
    HarnessUnavailable(String),
    /// Every key and model failed or was skipped.
    #[error("no model could answer: {0}")]
    ModelsExhausted(String),
    /// Going on could have repeated an action, or text that the user has seen.
    #[error("the turn cannot safely go on elsewhere: {0}")]
    CannotContinue(String),
    /// The reason allows no fallback.
    #[error("the turn was stopped: {0}")]
    Stopped(String),
}

/// The fallbacks that a turn took, under the names that telemetry uses.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tags {
    /// The built-in harness stood in for the bound one.
    pub harness_fallback: bool,
    /// The harness that it stood in for.
    pub original_harness_runtime: Option<HarnessId>,
    /// A model other than the primary was tried.
    pub model_fallback: bool,
    /// The turn's first failure, or the failure behind its first skip.
    pub fallback_reason: Option<Reason>,
    /// The last attempt ran without tools or history.
    pub safe_mode: bool,
}

/// One attempt or skip.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TraceEntry {
    /// The candidate.
    pub model: ModelRef,
    /// The harness that ran, or would have.
    pub harness: HarnessId,
    /// The auth profile, if the key has one.
    pub profile: Option<ProfileId>,
    /// How it ended.
    pub outcome: AttemptOutcome,
    /// Why it failed, or the failure behind the skip.
    pub reason: Option<Reason>,
    /// The rule that skipped it, if it was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<Skip>,
    /// The model whose failure `reason` is, where a skip follows from another model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<ModelRef>,
    /// The cause in words: the provider's message, the missing variable, the version needed.
    pub detail: Option<String>,
    /// The provider's HTTP status.
    pub http_status: Option<u16>,
    /// The id that the provider gave the request that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// The delay that the provider stated, or what is left of the pause behind a skip.
    pub retry_after_ms: Option<u64>,
    /// How long the attempt took.
    pub elapsed_ms: u64,
    /// Its tokens; `None` if the provider did not say.
    pub usage: Option<Usage>,
    /// The tokens of the summaries that were written for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary_usage: Option<Usage>,
    /// What both cost; `None` without usage or a price.
    #[serde(default)]
    pub cost_usd: Option<Dollars>,
    /// About how many tokens of the conversation compaction kept from this attempt, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted_tokens: Option<u64>,
    /// A line on each setting that was left out or changed, since this model or its api would refuse it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adjustments: Vec<String>,
}

/// The rule by which a turn passed over a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Skip {
    /// Every key is paused. The turn comes back if it must.
    Paused,
    /// The session prefers a later model. The turn comes back if it must.
    Postponed,
    /// The harness is busy, or has just failed this session's login. The turn comes back if it must.
    Deferred,
    /// One of the host's guards refused the move.
    Vetoed,
    /// The turn has acted on another harness, and must stay there.
    ActedElsewhere,
    /// The harness has itself failed in this turn.
    HarnessFailed,
    /// The model's window is no larger than one that has overflowed.
    WindowTooSmall,
    /// `failover.maxModelFallbacks` is used up.
    FallbackLimit,
    /// The model or its harness cannot run this turn. A rule of a later release also reads as this.
    #[serde(other)]
    Unavailable,
}

/// How one attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    /// It answered.
    Success,
    /// It ran and failed.
    Failed,
    /// It did not run.
    Skipped,
}

impl AttemptOutcome {
    /// The name used in JSON, such as `skipped`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}
