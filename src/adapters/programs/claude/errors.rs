//! Reads the failures that Claude Code reports.

use serde_json::json;

use super::protocol::{ApiError, AssistantLine, StopReason, TurnResult};
use crate::{
    harness::Attempt,
    policy::ErrorResponse,
    vocabulary::{Failure, Reason},
};

/// An error that is dressed as the model's message. `streamed` says that a reply had begun.
pub(super) fn of_message(attempt: &Attempt, line: AssistantLine, streamed: bool) -> Failure {
    match line.message.stop_reason {
        Some(StopReason::Refusal) => refusal(),
        _ => of_request(attempt, line.error, &line.message.content.into_text(), streamed),
    }
}

pub(super) fn refusal() -> Failure {
    Failure::new(Reason::ContentPolicy, "the model refused to go on").relayed()
}

pub(super) fn output_limit() -> Failure {
    Failure::new(Reason::OutputLimit, "the reply reached the cap on output tokens").relayed()
}

pub(super) fn cut() -> Failure {
    Failure::new(Reason::StreamCut, "the reply ended before its stop reason").relayed()
}

/// `text` is Claude Code's own wording.
fn of_request(attempt: &Attempt, error: ApiError, text: &str, streamed: bool) -> Failure {
    let params = error.api_error_params.unwrap_or_default();
    let reason = match (error.api_error.as_deref(), error.error.as_deref()) {
        (Some("no_credential"), _) => {
            let detail = "Claude Code is not logged in: run `claude auth login`, or give the provider a key";
            return Failure::new(Reason::Auth, detail);
        }
        (Some("connection_failed"), _) if streamed => Reason::StreamCut,
        (Some("connection_failed"), _) => match params.connection_code.as_deref() {
            Some("ECONNRESET" | "StreamTruncated") => Reason::StreamCut,
            _ => Reason::ConnectFail,
        },
        (Some("prompt_too_long"), _) => Reason::ContextOverflow,
        (_, Some("max_output_tokens")) => Reason::OutputLimit,
        (_, Some("billing_error")) => Reason::Billing,
        (_, Some("model_not_found")) => Reason::ModelNotFound,
        _ => {
            let message = params.server_message.as_deref().unwrap_or(text);
            let body = json!({"error": {"type": error.api_error_type, "message": message}}).to_string();
            let response =
                error.api_error_status.into_iter().fold(ErrorResponse::new(&body), ErrorResponse::with_status);
            return attempt.classify(response);
        }
    };
    let failure = error.api_error_status.into_iter().fold(Failure::new(reason, text).relayed(), Failure::with_status);
    // Its wording for a 404 does not say what the provider could not find.
    if reason == Reason::ModelNotFound { failure.unexplained() } else { failure }
}

/// A turn that ended in error with no failed request before it.
pub(super) fn of_turn(attempt: &Attempt, result: TurnResult) -> Failure {
    let text = result.result.into_iter().chain(result.errors).collect::<Vec<_>>().join("; ");
    match result.terminal_reason.as_deref() {
        Some("prompt_too_long" | "blocking_limit") => Failure::new(Reason::ContextOverflow, text).relayed(),
        Some("image_error") => Failure::new(Reason::BadRequest, text).relayed(),
        Some("api_error") => of_request(attempt, result.error, &text, false),
        _ if result.error.api_error_status.is_some() => of_request(attempt, result.error, &text, false),
        ending => {
            let detail = format!("Claude Code gave up the turn ({}): {text}", ending.unwrap_or("no reason given"));
            Failure::new(Reason::HarnessCrashed, detail)
        }
    }
}
