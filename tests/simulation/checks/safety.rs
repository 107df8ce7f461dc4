//! Nothing is stored twice, lost, leaked or left out of the trace.

use remount::{AttemptOutcome, Message, Reason, Role, Status};

use super::story::{Step, Story};
use crate::setup::SECRET;

pub(super) fn check(story: &Story, all: &[Story], history: &[Message]) {
    let (turn, result) = (&story.turn, &story.result);
    story.require(!format!("{result:?}").contains(SECRET), "it leaked a key");
    story.require(turn.ran_under >= turn.arrived_under, "it ran under a configuration that had been replaced");
    nothing_is_stored_twice_or_lost(story, all, history);
    if let Some(screen) = &turn.screen {
        the_stream_and_the_result_agree(story, screen);
    }
    if result.replayed {
        return story.require(story.steps.is_empty(), "a replay ran");
    }
    story.require(story.steps.iter().map(|step| &*step.entry).eq(&result.debug_trace), "the events and trace differ");
    for step in &story.steps {
        story.require(is_traced_truly(step) || was_known_not_to_fit(step, all), "the trace is not what happened");
    }
}

fn nothing_is_stored_twice_or_lost(story: &Story, all: &[Story], history: &[Message]) {
    let (prompt, result) = (&story.turn.request.prompt, &story.result);
    let copies = history.iter().filter(|message| message.role() == Role::User && message.text() == *prompt).count();
    story.require(copies <= 1, "its question is stored twice");
    if result.stop_reason != Some(Reason::HostError) {
        story.require(result.messages.iter().all(|it| history.contains(it)), "it was acknowledged and lost");
    }
    let own = |message: &&Message| message.turn() == Some(&result.turn_id) && message.role() != Role::User;
    let mut runs = all.iter().map(|other| &other.result).filter(|other| other.turn_id == result.turn_id);
    if runs.all(|run| run.status == Status::Failed && run.stop_reason != Some(Reason::HostError)) {
        let is_bare_text = |message: &Message| message.role() == Role::Assistant && message.calls().next().is_none();
        story.require(!history.iter().filter(own).any(is_bare_text), "a failed attempt left text behind");
    }
    let from_first = history.iter().skip_while(|message| !own(message));
    story.require(from_first.skip_while(own).find(own).is_none(), "another turn came between its messages");
}

fn the_stream_and_the_result_agree(story: &Story, screen: &str) {
    let result = &story.result;
    story.require(screen.ends_with(&result.final_response), format_args!("the stream {screen:?} lacks the reply"));
    // After a failed write, nobody knows what the store has.
    if !result.replayed && result.stop_reason != Some(Reason::HostError) {
        let said =
            result.messages.iter().filter(|it| it.role() == Role::Assistant && it.turn() == Some(&result.turn_id));
        let said: String = said.map(Message::text).collect();
        // A resumed turn's messages start with those of its earlier runs.
        let agree = if result.resumed { said.ends_with(screen) } else { screen == said };
        story.require(agree, format_args!("the user saw {screen:?}, and the turn kept {said:?}"));
    }
}

/// A request is not sent if it is too large for a window that an earlier overflow has stated.
fn was_known_not_to_fit(step: &Step, all: &[Story]) -> bool {
    let mut earlier = all.iter().flat_map(|story| &story.steps).filter(|other| other.began <= step.began);
    step.facts.ran.is_none()
        && step.failure() == Some(Reason::ContextOverflow)
        && earlier.any(|other| other.model == step.model && other.stated_window().is_some())
}

fn is_traced_truly(Step { entry, facts, .. }: &Step) -> bool {
    let is_skip = entry.outcome == AttemptOutcome::Skipped;
    let is_interrupted = matches!(entry.reason, Some(Reason::Cancelled | Reason::Deadline | Reason::HostError));
    let has_its_target = facts.announced.as_ref().map_or(is_skip, |target| {
        (&target.model, &target.harness) == (&entry.model, &entry.harness)
            && (is_skip || target.profile == entry.profile)
    });
    let has_its_reason = match (&facts.ran, facts.fault.as_ref().map(|fault| fault.failure.reason())) {
        // Only a stop or the vault comes between announcing an attempt and starting it.
        (None, _) => is_skip || entry.reason == Some(Reason::Auth),
        // A reply that is cut before its first word is no reply.
        (_, Some(Reason::OutputLimit)) => matches!(entry.reason, Some(Reason::OutputLimit | Reason::Empty)),
        (_, Some(reason)) => entry.reason == Some(reason) || entry.reason == Some(Reason::StepLimit),
        (_, None) => !is_skip,
    };
    is_skip == entry.skip.is_some()
        && has_its_target
        && facts.ran.as_ref().is_none_or(|ran| Some(ran) == facts.announced.as_deref())
        && (has_its_reason || is_interrupted)
}
