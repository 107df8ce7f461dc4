//! What a result says of its turn's end is true.

use remount::{AttemptOutcome, FallbackKind, Reason, Status, TurnError};

use super::{
    moves::ends_the_turn,
    story::{Step, Story},
};
use crate::{record::Note, request::Manner};

pub(super) fn check(story: &Story, all: &[Story]) {
    let (result, request, last) = (&story.result, &story.turn.request, story.steps.last());
    let is_true = match (&result.error, result.stop_reason) {
        (None, _) => {
            let in_safe_mode = last.is_some_and(|step| step.facts.kind == Some(FallbackKind::SafeMode));
            last.is_some_and(|step| step.entry.outcome == AttemptOutcome::Success)
                && result.final_response == format!("The answer to {}", request.prompt)
                && result.status == if in_safe_mode { Status::Partial } else { Status::Success }
        }
        (Some(TurnError::Stopped(_)), Some(reason)) => was_stopped_by(reason, story, all),
        (Some(TurnError::CannotContinue(_)), _) => {
            let cannot_discard = matches!(request.manner, Manner::Streams | Manner::Cancels);
            last.is_some_and(|step| step.facts.open_actions > 0)
                || (cannot_discard && !result.final_response.is_empty())
        }
        // Liveness judges the turns that gave up.
        _ => last.is_some_and(|step| !ends_the_turn(step)),
    };
    story.require(is_true, "it did not end as its result says");

    let has_acted = story.steps.iter().any(Step::has_acted);
    story.require(!(has_acted && result.status == Status::Failed), "a turn that acted is reported as failed");
    let has_something = has_acted || !result.final_response.is_empty() || story.was_interrupted();
    story.require(has_something || result.status == Status::Failed, "a turn with nothing to show has not failed");
}

/// A repeat goes on only with a turn that did not finish, and knows what that one has done.
pub(super) fn check_resumed(story: &Story, all: &[Story]) {
    let (result, request) = (&story.result, &story.turn.request);
    let is_earlier_run = |other: &&Story| {
        other.result.turn_id == result.turn_id && other.turn.request.id != request.id && other.ended <= story.ended
    };
    let first = all.iter().filter(is_earlier_run).find(|other| !other.result.resumed && !other.result.replayed);
    story.require(first.is_some_and(|it| it.turn.request.prompt == request.prompt), "it resumed another's turn");
    let has_finished = |it: &Story| it.result.error.is_none() || it.result.stop_reason == Some(Reason::OutputLimit);
    story.require(!first.is_some_and(has_finished), "it resumed a turn that had finished");
    if result.error.is_none() || result.stop_reason == Some(Reason::OutcomeUnknown) {
        story.require(result.final_response == format!("The answer to {}", request.prompt), "its answer is not whole");
    }
    // A call that the store's failure left open may have been one that is refused.
    let has_surely_acted = |step: &Step| match step.failure() {
        Some(Reason::HostError) => step.facts.host_actions + step.facts.native_actions > 0,
        _ => step.has_acted(),
    };
    let has_acted = first.into_iter().chain([story]).flat_map(|it| &it.steps).any(has_surely_acted);
    let knows = result.status != Status::Failed || result.stop_reason == Some(Reason::HostError);
    story.require(!has_acted || knows, "a turn that acted is reported as failed");
}

fn was_stopped_by(reason: Reason, story: &Story, all: &[Story]) -> bool {
    let (request, ground, result) = (&story.turn.request, &story.ground, &story.result);
    let last_step_says_so = story.steps.last().is_some_and(|it| it.failure() == Some(reason) && ends_the_turn(it));
    match reason {
        Reason::Cancelled => !matches!(request.manner, Manner::Waits | Manner::Streams | Manner::StreamsWithDiscards),
        Reason::Deadline => story.ended >= story.deadline(),
        Reason::HostError => {
            ground.store_faults > 0 || story.turn.notes.iter().any(|(_, note)| matches!(note, Note::VaultWasSealed))
        }
        // A copy that was interrupted may have recorded an action that it then did not start.
        Reason::Duplicate => all.iter().filter(|other| other.turn.request.prompt == request.prompt).any(|other| {
            other.steps.iter().any(Step::has_acted) || (other.was_interrupted() && !other.steps.is_empty())
        }),
        Reason::StepLimit => story.steps.iter().map(|it| it.facts.model_steps).sum::<usize>() >= story.setup.max_steps,
        Reason::OutputLimit => {
            last_step_says_so && result.status == Status::Partial && !result.final_response.is_empty()
        }
        _ => last_step_says_so,
    }
}
