//! Moving to something that this turn has not tried: the next model, one that it passed over, a key left over.

use super::situation::{Next, Situation};
use crate::{
    config::HarnessFallback,
    policy::turn::log::{Entry, What},
    vocabulary::{AutoOverride, Failure, HarnessId, Skip},
};

static BUILTIN: HarnessId = HarnessId::PI;

pub(super) fn untried(turn: &Situation<'_>) -> Option<Next> {
    let next = turn.log.entered();
    if next < turn.candidates.len() {
        Some(enter(turn, next, true))
    } else if next < turn.setup.chain_length {
        Some(Next::Resolve)
    } else {
        come_back(turn).or_else(|| leftover_key(turn))
    }
}

/// Comes back to what was postponed or deferred, or has come off its pause since it was skipped.
fn come_back(turn: &Situation<'_>) -> Option<Next> {
    let is_free = |entry: &&Entry| {
        entry.what == What::Postponed || turn.health.barrier(&turn.candidates[entry.candidate].keys, turn.now).is_none()
    };
    let entry = turn.log.waiting().find(is_free).or(turn.log.first_deferral())?;
    let (index, harness) = (entry.candidate, &entry.harness);
    let is_as_good_as_new = match entry.what {
        What::Paused | What::Deferred => !turn.candidates[index].selection.is_bound(),
        what => what == What::Postponed,
    };
    Some(match turn.obstacle(index, harness) {
        _ if is_as_good_as_new => enter(turn, index, false),
        Some((other, skip, failure)) => turn.skip_for(other, index, harness, What::Closed(skip), failure),
        None => turn.start(index, harness),
    })
}

/// A key that the limits on rotations left untried.
fn leftover_key(turn: &Situation<'_>) -> Option<Next> {
    turn.open_harnesses().find_map(|(index, harness)| turn.untried_key(index, harness)).map(Next::Attempt)
}

fn enter(turn: &Situation<'_>, index: usize, may_pass_over: bool) -> Next {
    let candidate = &turn.candidates[index];
    let (harness, unavailable) = harness_for(turn, index);
    if let Some(unfit) = &candidate.unfit {
        return turn.skip(index, harness, What::Closed(Skip::Unavailable), unfit.clone());
    }
    if let Some((other, skip, failure)) = turn.obstacle(index, harness) {
        return turn.skip_for(other, index, harness, What::Closed(skip), failure);
    }
    if may_pass_over && let Some(preference) = preference_past(turn, index) {
        let detail = format!("the session prefers {} since it fell back to it", preference.model);
        let failure = Failure::new(preference.reason, detail).with_retry_after(preference.until.since(turn.now));
        return turn.skip_for(0, index, harness, What::Postponed, failure);
    }
    if let Some((other, failure)) = unavailable {
        let skip = if other == index { Skip::Unavailable } else { Skip::HarnessFailed };
        let what = if candidate.selection.is_bound() { What::Unavailable } else { What::Closed(skip) };
        return turn.skip_for(other, index, harness, what, failure.clone());
    }
    // The primary model is never passed over for its harness's sake.
    let has_somewhere_else =
        candidate.has_stand_in() || (may_pass_over && index > 0 && index + 1 < turn.setup.chain_length);
    let avoided = turn.session.harness_skips.get(harness).filter(|skip| skip.until > turn.now);
    if let Some(skip) = avoided.filter(|_| candidate.selection.is_bound() && has_somewhere_else) {
        let detail = format!("{harness} failed to authenticate for this session a moment ago");
        let failure = Failure::new(skip.reason, detail).with_retry_after(skip.until.since(turn.now));
        return turn.skip(index, harness, What::Deferred, failure);
    }
    turn.start(index, harness)
}

/// The candidate's harness as the turn now stands. If that cannot run, also why, and whose failure that is.
fn harness_for<'a>(turn: &'a Situation<'_>, index: usize) -> (&'a HarnessId, Option<(usize, &'a Failure)>) {
    let candidate = &turn.candidates[index];
    let selection = &candidate.selection;
    let selected = (&selection.harness, selection.unavailable.as_ref().map(|failure| (index, failure)));
    if selection.requested.is_some() {
        return selected;
    }
    let builtin = Some(&BUILTIN).filter(|_| {
        candidate.builtin_unavailable.is_none() && candidate.harness_fallback != Some(HarnessFallback::None)
    });
    // After an action, an `auto` candidate stays on the harness that acted if that supports it.
    let tied = turn
        .tied_to()
        .and_then(|acted_on| selection.best_claim(|id| id == acted_on).or(builtin.filter(|_| acted_on.is_builtin())));
    // A scoped preflight error skips the candidate instead.
    let failure_of = |harness: &'a HarnessId| turn.log.failures_of(harness).find(|entry| !entry.is_scoped_preflight());
    match (tied, failure_of(&selection.harness)) {
        (Some(harness), _) => (harness, None),
        (None, Some(failed)) if !selection.harness.is_builtin() => {
            let other = selection.best_claim(|id| turn.log.failures_of(id).next().is_none()).or(builtin);
            other.map_or((&selection.harness, Some((failed.candidate, &failed.failure))), |other| (other, None))
        }
        (None, _) => selected,
    }
}

/// The session's auto override, if it still holds and points further down the chain.
fn preference_past<'a>(turn: &'a Situation<'_>, index: usize) -> Option<&'a AutoOverride> {
    let preference = turn.session.auto_override.as_deref().filter(|preference| preference.until > turn.now)?;
    let primary_is_paused = turn.health.barrier(&turn.candidates.first()?.keys, turn.now).is_some();
    // A paused primary is reported as paused, and once it has been tried the override is over.
    let holds = match index {
        0 => !primary_is_paused && !preference.follows_pause,
        _ => turn.log.attempts().next().is_none() && (primary_is_paused || !preference.follows_pause),
    };
    (holds && index < turn.setup.preferred?).then_some(preference)
}
