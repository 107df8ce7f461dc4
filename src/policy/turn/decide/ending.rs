//! When a turn must end short of an answer, and what it then reports.

use std::time::Duration;

use super::{last_resort, same_model, situation::Situation};
use crate::{
    policy::{
        Progress,
        turn::{
            log::{Entry, What},
            result::Ending,
        },
    },
    vocabulary::{Blame, Category, Failure, FallbackKind, OpenState, Reason, TurnError},
};

/// The ending, if the turn may try nothing more although something may be left.
pub(super) fn forced(turn: &Situation<'_>) -> Option<Ending> {
    let latest = turn.log.entries().last()?;
    let (failure, tried) = (&latest.failure, latest.tried());
    let ends_chain = failure.reason == Reason::Preflight && !latest.is_scoped_preflight();
    if tried.is_some() && (failure.reason.category() == Category::Stop || ends_chain) {
        Some(Ending::stopped(failure.clone()))
    } else if *turn.progress == Progress::InDoubt || turn.text_is_out {
        let error = TurnError::CannotContinue(describe(turn, latest));
        Some(Ending { reason: failure.reason, error, retry_after: None, open: None })
    } else {
        // A health check has not yet asked its model with a key that could work.
        let goes_on = || {
            tried.is_none_or(|tried| tried.blame == Blame::OldToken) && same_model::after_latest_entry(turn).is_some()
        };
        let was_the_last = (turn.setup.single_attempt && !goes_on()) || latest.kind() == Some(FallbackKind::SafeMode);
        was_the_last.then(|| exhausted(turn))
    }
}

pub(super) fn exhausted(turn: &Situation<'_>) -> Ending {
    let last_real_try = turn.log.attempts().rfind(|entry| entry.kind() != Some(FallbackKind::SafeMode));
    let first_real_skip = || turn.log.entries().iter().find(|it| !matches!(it.what, What::Postponed | What::Deferred));
    let Some(cause) = last_real_try.or_else(first_real_skip) else {
        return Ending::stopped(Failure::new(Reason::ModelNotFound, "the chain is empty"));
    };
    let is_the_harness =
        cause.blames_harness() || cause.what == What::Unavailable || cause.tried().is_some_and(|it| it.is_tier_one);
    let error = if is_the_harness { TurnError::HarnessUnavailable } else { TurnError::ModelsExhausted };
    let (reason, retry_after, open) = match limit_to_wait_for(turn) {
        Some(delay) => (Reason::RateLimit, Some(delay), Some(OpenState::AwaitingRetry)),
        None => (cause.failure.reason, retry_after(turn), None),
    };
    Ending { reason, error: error(describe(turn, cause)), retry_after, open }
}

/// How long until the first stated rate limit ends, if the turn may stay open for that.
fn limit_to_wait_for(turn: &Situation<'_>) -> Option<Duration> {
    let failed = last_resort::repeatable(turn).filter(|entry| entry.failure.reason == Reason::RateLimit);
    let failed = failed.filter_map(|entry| Some(entry.at + entry.failure.retry_after?));
    let paused = last_resort::paused_keys(turn).filter(|(_, barrier)| barrier.reason == Reason::RateLimit);
    let delay = paused.filter_map(|(_, barrier)| barrier.stated_until).chain(failed).min()?.since(turn.now);
    let longest = turn.settings().resume_after_limit;
    (!longest.is_zero() && delay <= longest && !turn.setup.single_attempt).then_some(delay)
}

/// How long until something that only needs time could work.
fn retry_after(turn: &Situation<'_>) -> Option<Duration> {
    let paused = last_resort::paused_keys(turn).filter(|(_, barrier)| barrier.found_dead.is_none());
    let paused = paused.map(|(_, barrier)| barrier.stated_until.unwrap_or(barrier.until));
    // A pause refuses no turn that has nowhere else to go, so it adds nothing to a failure's own delay.
    let failed = last_resort::repeatable(turn).map(|entry| last_resort::ready_at(turn, entry));
    paused.chain(failed).min().map(|ready| ready.since(turn.now))
}

fn describe(turn: &Situation<'_>, entry: &Entry) -> String {
    format!("{} on {}: {}", turn.candidates[entry.candidate].model, entry.harness, entry.failure)
}
