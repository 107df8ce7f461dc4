//! A turn's one result, and its wording for end users.

use std::{ops::Add, time::Duration};

use serde::{Deserialize, Serialize};

use crate::vocabulary::{
    AgentRunResult, AttemptOutcome, Blame, Dollars, Failure, OpenState, Reason, SessionId, Spend, Status, Tags,
    TraceEntry, TurnError, TurnId, Usage, millis,
};

/// Why a turn ends short of a whole answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(super) reason: Reason,
    pub(super) error: TurnError,
    pub(super) retry_after: Option<Duration>,
    pub(super) open: Option<OpenState>,
}

impl Ending {
    pub(super) fn stopped(failure: Failure) -> Self {
        let open = match (failure.reason, failure.blame) {
            (Reason::AwaitingApproval, _) => Some(OpenState::AwaitingApproval),
            (_, Some(Blame::Shutdown)) => Some(OpenState::Interrupted),
            _ => None,
        };
        Self { reason: failure.reason, error: TurnError::Stopped(failure.detail), retry_after: None, open }
    }

    /// `has_something` is whether the turn has acted, or has text for the user.
    pub(super) fn apply_to(self, result: &mut AgentRunResult, has_something: bool) {
        result.status = if has_something || self.open.is_some() { Status::Partial } else { Status::Failed };
        result.open = self.open;
        result.stop_reason = Some(self.reason);
        result.error = Some(self.error);
        result.retry_after_ms = self.retry_after.map(millis);
    }
}

/// The result of a turn that was not admitted.
pub(crate) fn refusal(session: SessionId, turn: TurnId, failure: Failure) -> AgentRunResult {
    let mut result = success(session, turn, Vec::new(), Tags::default());
    Ending { open: None, ..Ending::stopped(failure) }.apply_to(&mut result, false);
    result
}

/// A success with this trace, and so far without a reply.
pub(super) fn success(session: SessionId, turn: TurnId, trace: Vec<TraceEntry>, tags: Tags) -> AgentRunResult {
    let last_attempt = trace.iter().rfind(|entry| entry.outcome != AttemptOutcome::Skipped);
    AgentRunResult {
        status: Status::Success,
        final_response: String::new(),
        output: None,
        used_model: last_attempt.map(|entry| entry.model.clone()),
        used_harness: last_attempt.map(|entry| entry.harness.clone()),
        token_usage: trace.iter().flat_map(usages).fold(Usage::default(), Add::add),
        cost_usd: cost(&trace),
        error_summary: None,
        stop_reason: None,
        error: None,
        retry_after_ms: None,
        open: None,
        pending: Vec::new(),
        first_result: None,
        resumed: false,
        tags,
        debug_trace: trace,
        warnings: Vec::new(),
        session_id: session,
        turn_id: turn,
        replayed: false,
        redacted: false,
        media: Vec::new(),
        messages: Vec::new(),
    }
}

pub(super) fn add_earlier_runs(result: &mut AgentRunResult, earlier: Spend) {
    result.resumed = true;
    if earlier.steps > 0 {
        let own = if result.token_usage == Usage::default() { Some(Dollars::default()) } else { result.cost_usd };
        result.cost_usd = own.filter(|_| !earlier.lacks_a_price).map(|own| own + earlier.cost_usd);
        result.token_usage = result.token_usage + earlier.usage;
    }
}

fn usages(entry: &TraceEntry) -> impl Iterator<Item = Usage> {
    entry.usage.into_iter().chain(entry.summary_usage)
}

/// An attempt that failed without usage is taken to be free, as a refused request is.
fn cost(trace: &[TraceEntry]) -> Option<Dollars> {
    let costs = trace.iter().filter_map(|entry| match entry.outcome {
        AttemptOutcome::Success => Some(entry.usage.and(entry.cost_usd)),
        _ => usages(entry).next().map(|_| entry.cost_usd),
    });
    costs.reduce(|sum, cost| Some(sum? + cost?))?
}

/// What an end user is told by default.
pub(crate) fn summary(result: &AgentRunResult, has_acted: bool) -> String {
    if result.error.is_none() {
        return "I can't take actions or see our earlier messages for now, so this answer rests on your last message alone.".into();
    }
    if let Some(open) = result.open {
        return match open {
            OpenState::Interrupted => "The request was interrupted, and will be picked up again in a moment.",
            OpenState::AwaitingApproval => "The request is waiting for approval.",
            OpenState::AwaitingRetry => "The assistant is too busy right now, and will come back to this request.",
        }
        .into();
    }
    let cause = match result.stop_reason.unwrap_or(Reason::Unknown) {
        Reason::RateLimit | Reason::Overloaded => "The assistant is too busy right now. Please try again later.",
        Reason::ServerError | Reason::Timeout | Reason::ConnectFail | Reason::StreamCut | Reason::HarnessCrashed => {
            "The assistant could not be reached. Please try again in a moment."
        }
        Reason::Auth
        | Reason::Billing
        | Reason::ModelNotFound
        | Reason::Vetoed
        | Reason::PluginDisabled
        | Reason::HarnessMissing
        | Reason::HarnessUnsupported
        | Reason::AuthTimeout
        | Reason::Preflight => {
            "The assistant is unavailable because of a problem with its setup. Please tell whoever runs it."
        }
        Reason::BadRequest
        | Reason::Empty
        | Reason::ReasoningOnly
        | Reason::PlanningOnly
        | Reason::MalformedOutput
        | Reason::ToolFailures
        | Reason::ToolLoop => "The assistant could not come up with an answer. Please try asking in another way.",
        Reason::MissingCapability => "The assistant cannot handle this kind of request.",
        Reason::ContextOverflow => {
            "This conversation is too long. Please shorten your message or start a new conversation."
        }
        Reason::ContentPolicy => "The assistant cannot help with this request.",
        Reason::Cancelled => "The request was cancelled.",
        Reason::Deadline | Reason::StepLimit => "The request took too long and was stopped.",
        Reason::OutputLimit => "The answer was too long, and is cut short.",
        Reason::Budget => "The request reached its spending limit and was stopped.",
        Reason::Duplicate => "This request was already received, so it was not run again.",
        Reason::OutcomeUnknown => return "The request was interrupted, and one of its steps may or may not have been done. Please check before you ask again.".into(),
        Reason::AwaitingApproval | Reason::ResumeLimit | Reason::HostError | Reason::Unknown => "Something went wrong on our side. Please try again in a moment.",
    };
    if has_acted { format!("{cause} Some of the work may already have been done.") } else { cause.into() }
}
