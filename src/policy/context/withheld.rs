//! Decides which content has made a turn fail, so that later views have a note in its place.

use super::{bounded::push_within, estimate::estimate_tokens, trim::has_files};
use crate::vocabulary::{AgentRunResult, Content, ContextMemory, Message, Reason, Role, TurnId, Withheld};

const MOST_WITHHELD: usize = 256;
/// A shorter prompt is not what overflowed a window.
const LONG_PROMPT: usize = 1000;

/// Notes what has made the turn fail by its content, or what it had to leave out of `history` to succeed.
pub(super) fn learn(memory: &mut ContextMemory, result: &AgentRunResult, history: &[Message], hid_old_files: bool) {
    let question = result.messages.first().and_then(Message::question);
    let mut withheld = Vec::new();
    if result.error.is_some() {
        withheld.extend(suspects(result).into_iter().map(|content| Withheld { turn: question.cloned(), content }));
        if result.stop_reason == Some(Reason::ContentPolicy) {
            let turns = widen_search(memory, history);
            withheld.extend(turns.into_iter().map(|turn| Withheld { turn, content: Content::Turn }));
        }
    } else if !result.tags.safe_mode {
        memory.withheld.retain(|earlier| earlier.turn.as_ref() != question);
        if hid_old_files {
            let with_files = history.iter().filter(|message| has_files(message));
            withheld.extend(with_files.map(|it| Withheld { turn: it.question().cloned(), content: Content::Files }));
        }
    }
    for withheld in withheld {
        if !memory.withheld.contains(&withheld) {
            push_within(&mut memory.withheld, withheld, MOST_WITHHELD);
        }
    }
}

/// What of a failed turn's own content is the likely cause.
fn suspects(result: &AgentRunResult) -> Vec<Content> {
    let own = &*result.messages;
    let last_step = own.iter().rev().filter(|it| !it.is_interrupted()).take_while(|it| it.role() == Role::Tool);
    let results: Vec<_> = last_step.flat_map(Message::results).map(|it| Content::Result(it.call_id.clone())).collect();
    match result.stop_reason {
        Some(Reason::ContentPolicy) if results.is_empty() => vec![Content::Prompt],
        Some(Reason::ContentPolicy) => results,
        Some(Reason::ContextOverflow) if own.len() == 1 && estimate_tokens(own) > LONG_PROMPT => vec![Content::Prompt],
        Some(Reason::BadRequest) if own.iter().any(has_files) => vec![Content::Files],
        _ => Vec::new(),
    }
}

/// The earlier turns to withhold after one more filtered turn. If the turns just before it are withheld
/// already, the cause may be older: twice as many go, and once there are no more, the summary.
fn widen_search(memory: &mut ContextMemory, history: &[Message]) -> Vec<Option<TurnId>> {
    let mut turns: Vec<_> = history.iter().rev().map(Message::question).collect();
    turns.dedup();
    let withheld = || memory.withheld.iter().filter(|it| it.content != Content::Files);
    let run = turns.iter().take_while(|turn| withheld().any(|it| it.turn.as_ref() == **turn)).count();
    if run > 0 && run == turns.len() {
        for checkpoint in &mut memory.checkpoints {
            (checkpoint.lead, checkpoint.has_gap) = (Vec::new(), true);
        }
    }
    turns.into_iter().take((2 * run).min(MOST_WITHHELD / 2)).map(Option::<&TurnId>::cloned).collect()
}
