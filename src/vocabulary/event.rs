use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AgentRunResult, CallId, Media, ModelRef, PendingCall, Reason, StepUsage, Target, ToolCall, ToolResult, TraceEntry,
};

/// Something that happened in a turn. It serialises as `{"type": "text", "data": ...}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// An attempt began.
    AttemptStarted(Arc<Target>),
    /// An attempt ended, or a candidate was skipped.
    AttemptEnded(Arc<TraceEntry>),
    /// More of the reply.
    Text(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// More of what the model says about its work, where its provider tells that from the reply.
    Commentary(String),
    /// The harness's plan, whole.
    Plan(Vec<PlanStep>),
    /// What one model request used, also one that wrote a summary.
    Usage(Arc<StepUsage>),
    /// More of a call that the model is writing. It is a preview: the call may be mended, refused or never finished.
    ToolArguments(Arc<ArgumentsDelta>),
    /// A call was admitted and journalled, and now runs.
    ToolStarted(Arc<ToolCall>),
    /// A running tool has [said](crate::tool::Invocation::progress) how it is getting on.
    ToolProgress(Arc<ToolProgress>),
    /// A call ended, or was refused.
    ToolEnded(Arc<ToolResult>),
    /// A call is in the store, and waits for [approval](crate::Session::approve). The turn is about to end as open.
    ApprovalNeeded(Arc<PendingCall>),
    /// A file for the user, from a tool or the harness.
    Media(Media),
    /// The end of the text streamed so far came from an attempt that failed: take it back.
    #[non_exhaustive]
    Discard {
        /// How much to remove from the end, in UTF-8 bytes.
        bytes: usize,
        /// The same length in Unicode scalar values.
        chars: usize,
    },
    /// The turn is moving to another harness, key or model.
    Fallback(Arc<Fallback>),
    /// This model answered again, after a pause or after the session had left it.
    Recovery(Arc<Target>),
    /// The result. It comes exactly once, last.
    End(Arc<AgentRunResult>),
}

/// A piece of a call's arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArgumentsDelta {
    /// The call's place among those of its model step, from 0.
    pub index: usize,
    /// The id that the provider gave the call. If that is empty or taken, the call runs under another.
    pub call_id: CallId,
    /// The tool, as the model names it.
    pub name: String,
    /// More of the arguments' JSON text.
    pub delta: String,
}

/// A word from a running tool. The model does not see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolProgress {
    /// The call.
    pub call_id: CallId,
    /// Its tool.
    pub name: String,
    /// What the tool said.
    pub text: String,
}

/// A move that a turn makes after a failure or a skip.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// What changes.
    pub kind: FallbackKind,
    /// The model that failed or was skipped.
    pub from: ModelRef,
    /// Why it did.
    pub reason: Reason,
    /// Where the next attempt runs.
    pub to: Target,
}

/// What a [`Fallback`] changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackKind {
    /// Tier one: a fresh try on the same harness.
    HarnessRetry,
    /// Tier one: the same model on the built-in harness.
    Harness,
    /// Tier two: the same model with another key, or with a refreshed token.
    Key,
    /// Tier two: another model.
    Model,
    /// Tier two: the same model with a smaller view of the history.
    Compaction,
    /// Tier two: something that already failed, because nothing untried is left, or with less asked of the provider.
    Repeat,
    /// The last attempt, without tools or history.
    SafeMode,
}

impl FallbackKind {
    /// The name used in JSON and telemetry, such as `harness_retry`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::HarnessRetry => "harness_retry",
            Self::Harness => "harness",
            Self::Key => "key",
            Self::Model => "model",
            Self::Compaction => "compaction",
            Self::Repeat => "repeat",
            Self::SafeMode => "safe_mode",
        }
    }
}

/// One line of a harness's plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub text: String,
    /// Whether it has been done.
    pub done: bool,
}

impl PlanStep {
    /// A step with this text.
    pub fn new(text: impl Into<String>, done: bool) -> Self {
        Self { text: text.into(), done }
    }
}
