//! What is left to try on the model that has just failed: tier one, other keys, a smaller view.

use super::{
    next_model,
    situation::{Next, Situation},
};
use crate::{
    config::HarnessFallback,
    policy::{
        Remedy,
        turn::log::{Choice, Entry, Try, What},
    },
    vocabulary::{Blame, Category, FallbackKind, HarnessId, Reason, Skip},
};

pub(super) fn after_latest_entry(turn: &Situation<'_>) -> Option<Next> {
    let latest = turn.log.entries().last()?;
    match latest.what {
        What::Tried(tried) if tried.blame == Blame::OldToken => {
            latest.again(FallbackKind::Key).map(|again| Next::Attempt(Choice { has_new_token: true, ..again }))
        }
        What::Tried(tried) if tried.is_tier_one => {
            retry_harness(turn, latest).or_else(|| move_to_builtin(turn, latest)).or_else(|| rotate_key(turn, latest))
        }
        What::Tried(Try { remedy: Some(remedy), .. }) => try_remedy(turn, latest, remedy),
        What::Tried(_) => rotate_key(turn, latest),
        What::Unavailable => move_to_builtin(turn, latest),
        What::Deferred if turn.candidates[latest.candidate].has_stand_in() => move_to_builtin(turn, latest),
        What::Vetoed(FallbackKind::Key, _) => {
            rotate_key(turn, turn.log.latest_try_on(latest.candidate, &latest.harness)?)
        }
        // A guard may mind only that profile.
        What::Vetoed(FallbackKind::Model | FallbackKind::Harness, _) => turn
            .untried_key(latest.candidate, &latest.harness)
            .map(Next::Attempt)
            .or_else(|| without_builtin(turn, latest)),
        What::Closed(_) => without_builtin(turn, latest),
        What::Deferred | What::Paused | What::Postponed | What::Vetoed(..) => None,
    }
}

/// If it is the built-in that could not stand in, the bound harness goes on with its other keys.
fn without_builtin(turn: &Situation<'_>, skipped: &Entry) -> Option<Next> {
    let earlier = turn.log.latest_try(skipped.candidate).filter(|_| skipped.harness.is_builtin())?;
    earlier.tried().filter(|tried| tried.is_tier_one).and_then(|_| rotate_key(turn, earlier))
}

fn retry_harness(turn: &Situation<'_>, failed: &Entry) -> Option<Next> {
    let candidate = &turn.candidates[failed.candidate];
    let is_hopeless = matches!(
        failed.failure.reason,
        Reason::PluginDisabled | Reason::HarnessMissing | Reason::HarnessUnsupported | Reason::Preflight
    );
    let retries =
        turn.log.of(failed.candidate).filter(|entry| entry.kind() == Some(FallbackKind::HarnessRetry)).count();
    if is_hopeless || retries >= candidate.harness_retries as usize {
        return None;
    }
    let again = failed.again(FallbackKind::HarnessRetry)?;
    match candidate.harness_fallback? {
        HarnessFallback::None => None,
        HarnessFallback::SelfOnly if next_model::untried(turn).is_none() => {
            Some(Next::Attempt(Choice { wait: turn.settings().backoff.step(retries), ..again }))
        }
        HarnessFallback::SelfOnly | HarnessFallback::Pi => Some(Next::Attempt(again)),
    }
}

fn move_to_builtin(turn: &Situation<'_>, failed: &Entry) -> Option<Next> {
    let candidate = &turn.candidates[failed.candidate];
    let has_had_its_turn = turn.log.of(failed.candidate).any(|entry| entry.harness.is_builtin());
    (candidate.allows_builtin(failed.failure.reason) && !has_had_its_turn).then(|| {
        match &candidate.builtin_unavailable {
            Some(failure) => {
                turn.skip(failed.candidate, &HarnessId::PI, What::Closed(Skip::Unavailable), failure.clone())
            }
            None => turn.start(failed.candidate, &HarnessId::PI),
        }
    })
}

fn rotate_key(turn: &Situation<'_>, failed: &Entry) -> Option<Next> {
    let entries = || turn.log.of(failed.candidate).filter(|entry| entry.harness == failed.harness);
    let is_transient = |entry: &Entry| entry.failure.reason.category() == Category::Transient;
    let key_of = |entry: &Entry| entry.tried().map(|tried| tried.key);
    let is_worth_it = match failed.failure.reason {
        Reason::ModelNotFound => false,
        // The endpoint is the likelier cause, so one other key is enough.
        _ if is_transient(failed) => {
            !entries().any(|entry| is_transient(entry) && key_of(entry).is_some() && key_of(entry) != key_of(failed))
        }
        _ => true,
    };
    let keys = turn.candidates[failed.candidate].keys.len();
    let keys_tried = (0..keys).filter(|key| turn.log.has_tried(failed.candidate, &failed.harness, *key)).count();
    if !is_worth_it || keys_tried > turn.settings().max_profile_rotations || !turn.has_retries_left() {
        return None;
    }
    let choice = turn
        .untried_key(failed.candidate, &failed.harness)
        .filter(|_| turn.is_open(failed.candidate, &failed.harness))?;
    Some(Next::Attempt(Choice { is_retry: true, ..choice }))
}

fn try_remedy(turn: &Situation<'_>, failed: &Entry, remedy: Remedy) -> Option<Next> {
    let most = turn.settings().max_compactions;
    let allowed = match remedy {
        Remedy::Smaller => turn.log.spent().compactions < most,
        // Finding an unknown window can take several tries.
        Remedy::Halved => most > 0,
        Remedy::WithoutOldFiles | Remedy::Unforced => true,
    };
    let kind = if remedy == Remedy::Unforced { FallbackKind::Repeat } else { FallbackKind::Compaction };
    let again = failed.again(kind).filter(|_| allowed && turn.has_retries_left())?;
    Some(Next::Attempt(Choice { is_retry: true, ..again }))
}
