//! The library's reports, in words.

use std::time::Duration;

use remount::{
    CandidateReport, Fallback, FallbackKind, HarnessId, ModelRef, ProfileId, TraceEntry, config::HarnessFallback,
};

use crate::terminal::{abridged, span};

/// Providers' messages can run to pages. `--json` has them whole.
const LONGEST_DETAIL: usize = 300;

pub(crate) fn detail(text: &str) -> String {
    abridged(text, LONGEST_DETAIL)
}

fn target(model: &ModelRef, harness: &HarnessId, profile: Option<&ProfileId>) -> String {
    let profile = profile.map(|profile| format!(" with {profile}")).unwrap_or_default();
    format!("{model} on {harness}{profile}")
}

/// Such as `a/m on pi failed: rate_limit, retry in 30 s (Slow down)`.
pub(crate) fn step(entry: &TraceEntry) -> String {
    let mut text = target(&entry.model, &entry.harness, entry.profile.as_ref());
    let Some(reason) = entry.reason else { return text + " answers" };
    if let Some(other) = &entry.caused_by {
        let why = detail(entry.detail.as_deref().unwrap_or_default());
        return format!("{text} skipped: {why} (after {reason} on {other})");
    }
    text += &format!(" {}: {reason}", entry.outcome.as_str());
    let delay = entry.retry_after_ms.filter(|ms| *ms > 0);
    text.extend(delay.map(|ms| format!(", retry in {}", span(Duration::from_millis(ms)))));
    text.extend(entry.detail.iter().filter(|text| !text.is_empty()).map(|text| format!(" ({})", detail(text))));
    text
}

pub(crate) fn fallback(Fallback { kind, to, .. }: &Fallback) -> String {
    let to = target(&to.model, &to.harness, to.profile.as_ref());
    match kind {
        FallbackKind::HarnessRetry | FallbackKind::Repeat => format!("trying {to} again"),
        FallbackKind::Compaction => format!("trying {to} again with a shorter history"),
        FallbackKind::SafeMode => format!("trying {to} in safe mode, without tools or history"),
        _ => format!("falling back to {to}"),
    }
}

/// Such as `a/m on codex (model_policy)`.
pub(crate) fn selection(candidate: &CandidateReport) -> String {
    let CandidateReport { model, requested_runtime, harness, reason, .. } = candidate;
    match harness {
        Some(harness) => format!("{model} on {harness} ({})", reason.as_str()),
        None if *requested_runtime == "auto" => model.to_string(),
        None => format!("{model} wants {requested_runtime} ({})", reason.as_str()),
    }
}

pub(crate) fn problem(candidate: &CandidateReport) -> Option<String> {
    Some(format!("{}: {}", candidate.problem?, detail(candidate.detail.as_deref().unwrap_or_default())))
}

/// What tier one would do, for a model that is bound to a plugin.
pub(crate) fn tier_one(candidate: &CandidateReport) -> Option<String> {
    let (runtime, retries) = (&candidate.requested_runtime, candidate.retry_count);
    let then = match candidate.fallback {
        _ if *runtime == "auto" || *runtime == HarnessId::PI => return None,
        Some(HarnessFallback::Pi) => format!("retry up to {retries}×, then the built-in (fallback: pi)"),
        Some(HarnessFallback::SelfOnly) => format!("retry up to {retries}×, never the built-in (fallback: self)"),
        Some(other) => format!("no retry, never the built-in (fallback: {})", other.as_str()),
        None => "no retry, and the built-in only if it is disabled (fallback: unset)".into(),
    };
    Some(format!("if {runtime} fails: {then}"))
}

pub(crate) fn list<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

/// A call with all of its arguments, since a person decides by this.
pub(crate) fn call(call: &remount::PendingCall) -> String {
    format!("{} {}", call.name, call.arguments)
}
