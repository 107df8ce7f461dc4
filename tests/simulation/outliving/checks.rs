//! Judges a seed once it has settled. What must hold at an instant is checked by the tools and the model.

use std::{collections::HashSet, fmt::Write};

use remount::{AgentRunResult, Message, OpenState, Reason, Role, SessionKey};

use super::{
    fleet::Fleet,
    ledger::{Approval, Decision, Ledger, Task, outcomes, prompt_of},
    model::{is_answer_to, said_by_user},
    people::sessions,
};

pub(super) fn is_finished(result: &AgentRunResult) -> bool {
    result.error.is_none() || result.stop_reason == Some(Reason::OutcomeUnknown)
}

pub(super) fn check(fleet: &Fleet) {
    let ledger = &mut *fleet.ledger();
    for (prompt, task) in &ledger.tasks.clone() {
        let transcript = fleet.transcript(&task.session);
        it_is_stored_once(ledger, prompt, task, &transcript);
        it_has_ended(ledger, prompt, task, &transcript);
        let answers = task.results.iter().filter(|result| is_finished(result) && !result.replayed).count();
        ledger.require(answers <= 1, prompt, "it was answered twice");
        for result in &task.results {
            the_result_is_true(ledger, prompt, task, result, &transcript);
            count(ledger, result);
        }
    }
    steering_is_stored_once(ledger, fleet);
    for (id, approval) in std::mem::take(&mut ledger.approvals) {
        only_what_was_approved_ran(ledger, &id, &approval);
    }
    for session in sessions() {
        no_closed_turn_comes_back(ledger, &session);
    }
    assert!(ledger.violations.is_empty(), "{:?}\n{}", ledger.violations, story(ledger, fleet));
}

fn it_is_stored_once(ledger: &mut Ledger, prompt: &str, task: &Task, transcript: &[Message]) {
    let copies = said_by_user(transcript).matches(prompt).count();
    ledger.require(copies == 1 || (copies == 0 && !task.reached_a_model), prompt, "it is not stored once");
    for (label, _) in outcomes(transcript).into_iter().filter(|(label, ran)| *ran && prompt_of(label) == prompt) {
        let has_run = ledger.calls.get(label).is_some_and(|call| call.effects > 0);
        ledger.require(has_run, label, "it has a result, and never ran");
    }
}

/// A turn that has had a record ends with an answer, or for a reason.
fn it_has_ended(ledger: &mut Ledger, prompt: &str, task: &Task, transcript: &[Message]) {
    let has_called = outcomes(transcript).keys().any(|label| prompt_of(label) == prompt);
    let was_open = has_called || task.results.iter().any(|result| result.open.is_some());
    let is_answered = transcript.iter().any(|it| it.role() == Role::Assistant && is_answer_to(prompt, &it.text()));
    let gives_a_reason = |result: &AgentRunResult| match result.stop_reason {
        Some(Reason::ResumeLimit) => true,
        _ if ledger.given_up.contains(&result.turn_id) => true,
        Some(Reason::Duplicate) => result.first_result.is_some(),
        None | Some(Reason::HostError) => false,
        Some(_) => result.open.is_none() && !result.messages.is_empty(),
    };
    let is_superseded = ledger.tasks.iter().any(|(other_prompt, other)| {
        other_prompt != prompt && other.session == task.session && other.last_returned >= task.first_sent
    });
    let is_closed = is_superseded || ledger.cancelled.contains(&task.session);
    let has_ended = is_answered || is_closed || task.results.iter().any(|result| gives_a_reason(result));
    ledger.require(!was_open || has_ended, prompt, "it was dropped without an answer or a reason");
}

fn the_result_is_true(ledger: &mut Ledger, prompt: &str, task: &Task, result: &AgentRunResult, stored: &[Message]) {
    if let Some(first) = result.first_result.as_deref().or(result.replayed.then_some(result)) {
        let is_whole = is_finished(first) && is_answer_to(prompt, &first.final_response);
        let was_given_up = first.stop_reason == Some(Reason::ResumeLimit) && first.final_response.is_empty();
        ledger.require(is_whole || was_given_up, prompt, "a fragment was replayed as its answer");
        let has_acted = ledger.actions_taken(prompt).next().is_some();
        ledger.require(!(result.replayed && has_acted), prompt, "a turn that acted was replayed");
    } else if is_finished(result) {
        let answer = &result.final_response;
        ledger.require(is_answer_to(prompt, answer), prompt, "its answer is not whole");
        ledger.require(stored.iter().any(|it| it.text() == *answer), prompt, "its answer is not stored");
        let mut said = stored.iter().filter(|it| it.role() == Role::User && it.turn() == Some(&result.turn_id));
        ledger.require(said.all(|it| answer.contains(&*it.text())), prompt, "it answered without its steering");
        if result.error.is_none() {
            let is_in_doubt = ledger.is_in_doubt(prompt, stored);
            ledger.require(!is_in_doubt, prompt, "it succeeded with an unknown outcome");
        }
    } else if result.stop_reason == Some(Reason::Cancelled) && result.open.is_none() && !result.messages.is_empty() {
        let was_asked_for = ledger.cancelled.contains(&task.session);
        ledger.require(was_asked_for, prompt, "a shutdown did not leave it open");
    }
}

fn steering_is_stored_once(ledger: &mut Ledger, fleet: &Fleet) {
    for steering in std::mem::take(&mut ledger.steering) {
        let copies = said_by_user(&fleet.transcript(&steering.session)).matches(&steering.text).count();
        let is_right = steering.was_taken.map_or(copies <= 1, |was_taken| copies == usize::from(was_taken));
        ledger.require(is_right, &steering.text, &format!("it is stored {copies} times"));
    }
}

fn only_what_was_approved_ran(ledger: &mut Ledger, id: &str, approval: &Approval) {
    let taken = || approval.decisions.iter().filter(|decision| decision.was_taken == Some(true));
    let is_in_time = |decision: &Decision| Some(decision.sent) < approval.expires;
    ledger.require(taken().count() <= approval.askings, id, "a second decision was taken");
    ledger.require(taken().all(is_in_time), id, "a late decision was taken");
    for start in &approval.starts {
        let allows = |it: &Decision| it.approves && it.was_taken != Some(false) && it.sent <= *start && is_in_time(it);
        ledger.require(approval.decisions.iter().any(allows), id, "it ran without approval");
        ledger.require(!taken().any(|it| !it.approves && it.sent < *start), id, "it ran though it was denied");
        ledger.require(!approval.is_closed, id, "it ran though its turn was cancelled");
    }
}

fn no_closed_turn_comes_back(ledger: &mut Ledger, session: &SessionKey) {
    let leases = ledger.leases.iter().filter(|lease| lease.session == *session);
    let mut turns: Vec<_> = leases.filter_map(|lease| lease.turn.clone()).collect();
    turns.dedup();
    let are_distinct = turns.iter().collect::<HashSet<_>>().len() == turns.len();
    ledger.require(are_distinct, &session.to_string(), "a turn went on after a later one had closed it");
}

fn count(ledger: &mut Ledger, result: &AgentRunResult) {
    match (result.open, result.stop_reason) {
        (Some(OpenState::Interrupted), Some(Reason::Cancelled)) => ledger.reach("left open: by a shutdown"),
        (Some(state), _) => ledger.reach(format!("left open: {}", state.as_str())),
        _ if result.replayed => ledger.reach("end: replay"),
        _ if result.first_result.is_some() => ledger.reach("end: first result"),
        (None, Some(reason)) => ledger.reach(format!("end: {reason}")),
        (None, None) => ledger.reach("end: answer"),
    }
    if result.messages.iter().any(Message::is_interrupted) {
        ledger.reach("end: fragment");
    }
}

fn story(ledger: &Ledger, fleet: &Fleet) -> String {
    let mut story = format!("{:?}, own tools: {:?}\n", fleet.odds, fleet.own_tools);
    for (at, line) in &ledger.log {
        writeln!(story, "{:>8} ms  {line}", (*at - fleet.began).as_millis()).unwrap();
    }
    for session in sessions() {
        for message in fleet.transcript(&session).iter() {
            writeln!(story, "{session} {:?}: {:?}", message.role(), message.parts()).unwrap();
        }
    }
    story
}
