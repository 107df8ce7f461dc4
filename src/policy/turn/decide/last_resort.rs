//! What a turn does when nothing untried is left but what is paused.

use std::{collections::BTreeMap, time::Duration};

use super::situation::{Next, Situation};
use crate::{
    policy::{
        Progress,
        pauses::{Barrier, KeyStatus},
        turn::log::{Choice, Entry, What},
    },
    vocabulary::{Blame, Category, FallbackKind, Reason, Timestamp},
};

/// A key that was refused this recently is not asked again.
const JUST_FOUND_DEAD: Duration = Duration::from_secs(5);
/// How often a turn looks for the verdict of another's probe.
const PROBE_POLL: Duration = Duration::from_millis(250);

/// Repeats an attempt or tries a paused key, whichever can start first.
///
/// A model that is mostly failing comes after every repeat, since it may hang for minutes.
pub(super) fn repeat_or_paused(turn: &Situation<'_>) -> Option<Next> {
    // Repeats come in the order that they failed, so equal waits take turns.
    let repeats = repeatable(turn).filter(|_| turn.has_retries_left()).filter_map(|entry| {
        let wait = ready_at(turn, entry).since(turn.now);
        let again = Choice { wait, is_retry: true, ..entry.again(FallbackKind::Repeat)? };
        may_wait(turn, wait, entry.failure.retry_after.is_some()).then_some(((false, wait, None), Next::Attempt(again)))
    });
    let paused = paused_keys(turn).filter_map(|(choice, barrier)| {
        let next = despite(turn, choice, barrier)?;
        let (Next::Attempt(choice) | Next::AwaitProbe { choice, .. }) = &next else { return None };
        Some(((barrier.covers_model, choice.wait, Some(barrier.until)), next))
    });
    repeats.chain(paused).min_by_key(|(rank, _)| *rank).map(|(_, next)| next)
}

/// The keys that only a pause has kept the turn from.
pub(super) fn paused_keys(turn: &Situation<'_>) -> impl Iterator<Item = (Choice, Barrier)> {
    let untried = turn.open_harnesses().flat_map(|(index, harness)| turn.untried_keys(index, harness));
    untried.filter_map(|(choice, status)| match status {
        KeyStatus::Paused(barrier) => Some((choice, barrier)),
        KeyStatus::Open | KeyStatus::Due => None,
    })
}

/// How the turn may try a paused key, if it may.
fn despite(turn: &Situation<'_>, choice: Choice, barrier: Barrier) -> Option<Next> {
    let stated = barrier.stated_until.unwrap_or_default().since(turn.now);
    if barrier.found_dead.is_some_and(|at| turn.now.since(at) < JUST_FOUND_DEAD) || !may_wait(turn, stated, true) {
        return None;
    }
    Some(match barrier.probe {
        Some(claim) if stated.is_zero() && may_await_probe(turn, claim) => {
            Next::AwaitProbe { choice: Choice { wait: PROBE_POLL, ..choice }, claim }
        }
        probe => Next::Attempt(Choice { wait: stated, probe: probe.is_none(), ..choice }),
    })
}

fn may_wait(turn: &Situation<'_>, wait: Duration, is_stated: bool) -> bool {
    (!is_stated || wait <= turn.settings().max_wait) && turn.setup.deadline().is_none_or(|end| turn.now + wait < end)
}

/// A turn waits for one probe, within `maxWaitMs`, and keeps most of its own time for itself.
fn may_await_probe(turn: &Situation<'_>, claim: Timestamp) -> bool {
    let since = turn.probe_wait.map_or(turn.now, |wait| wait.since);
    let spare = turn.setup.deadline().map_or(Duration::MAX, |deadline| deadline.since(since) / 10);
    turn.probe_wait.is_none_or(|wait| wait.claim == claim)
        && turn.now.since(since) + PROBE_POLL * 2 <= turn.settings().max_wait.min(spare)
}

/// The attempts whose key and model may yet work, oldest first.
pub(super) fn repeatable<'a>(turn: &'a Situation<'_>) -> impl Iterator<Item = &'a Entry> {
    let mut latest = BTreeMap::new();
    let mut is_out = vec![false; turn.candidates.len()];
    for (place, (entry, tried)) in turn.log.attempts().filter_map(|it| Some((it, it.tried()?))).enumerate() {
        let reason = entry.failure.reason;
        let may_pass = matches!(reason.category(), Category::Transient | Category::RateLimited)
            && !entry.blames_harness()
            && tried.blame != Blame::Request;
        // Any other failure rules the model out, unless it is only the key's.
        let is_the_keys = matches!(reason, Reason::Auth | Reason::Billing | Reason::RateLimit | Reason::ModelNotFound);
        is_out[entry.candidate] = !may_pass && !is_the_keys;
        latest.insert((entry.candidate, tried.key), may_pass.then_some((place, entry)));
    }
    let mut entries: Vec<_> = latest.into_values().flatten().collect();
    entries.sort_unstable_by_key(|(place, _)| *place);
    let entries = entries.into_iter().map(|(_, entry)| entry);
    // The built-in that stands in puts the model back in play, but not the harness that it replaced.
    let has_failed_since =
        |it: &Entry| turn.log.latest_try_on(it.candidate, &it.harness).is_some_and(Entry::blames_harness);
    entries.filter(move |it| !is_out[it.candidate] && !has_failed_since(it) && turn.journal_allows(&it.harness))
}

pub(super) fn ready_at(turn: &Situation<'_>, entry: &Entry) -> Timestamp {
    match entry.failure.retry_after {
        Some(stated) => entry.at + stated,
        None => turn.now + turn.settings().backoff.step(turn.log.spent().repeats),
    }
}

pub(super) fn safe_mode(turn: &Situation<'_>) -> Option<Next> {
    let is_vetoed =
        turn.log.entries().iter().any(|entry| matches!(entry.what, What::Vetoed(FallbackKind::SafeMode, _)));
    if !turn.settings().safe_mode || is_vetoed || *turn.progress != Progress::NoAction {
        return None;
    }
    let blames_request = |entry: &&Entry| {
        let reason = entry.failure.reason;
        reason == Reason::BadRequest || matches!(reason.category(), Category::Overflow | Category::Misbehaviour)
    };
    turn.log.attempts().find(blames_request)?.again(FallbackKind::SafeMode).map(Next::Attempt)
}
