//! Puts whole messages into an order of roles that the provider takes.

use super::rules::Rules;
use crate::vocabulary::{Message, Part, Role};

const OPENING: &str = "(The conversation is already under way.)";
const NO_ANSWER: &str = "(I was interrupted before I could answer.)";

pub(super) fn opened_by_user(mut messages: Vec<Message>) -> Vec<Message> {
    if messages.first().is_some_and(|first| first.role() != Role::User) {
        messages.insert(0, Message::user(OPENING));
    }
    messages
}

pub(super) fn arrange(mut messages: Vec<Message>, rules: &Rules<'_>) -> Vec<Message> {
    if !rules.takes_calls() {
        messages.iter_mut().for_each(narrate_tools);
    }
    if neighbours(&messages).any(|roles| roles == (Role::Tool, Role::User)) && rules.quirks.needs_assistant_after_tool {
        messages = bridge(messages);
    }
    let merges = |first, second| {
        first == second && (first == Role::User || first == Role::Assistant && rules.quirks.alternates_roles)
    };
    if neighbours(&messages).any(|(first, second)| merges(first, second)) {
        messages = messages.chunk_by(|first, second| merges(first.role(), second.role())).filter_map(merge).collect();
    }
    messages
}

fn neighbours(messages: &[Message]) -> impl Iterator<Item = (Role, Role)> {
    messages.iter().map(Message::role).zip(messages.iter().skip(1).map(Message::role))
}

/// A model without tools still learns what was done, as text.
fn narrate_tools(message: &mut Message) {
    if message.calls().next().is_none() && message.role() != Role::Tool {
        return;
    }
    let parts = message.parts().iter().map(|part| match part {
        Part::Call(call) => Part::Text(format!("[Call {} to the tool {}: {}]", call.id, call.name, call.arguments)),
        Part::Result(result) => {
            let kind = if result.is_error { "Error from" } else { "Result of" };
            Part::Text(format!("[{kind} call {}]\n{}", result.call_id, result.text))
        }
        other => other.clone(),
    });
    *message = Message::new(if message.role() == Role::Tool { Role::User } else { message.role() }, parts);
}

fn bridge(messages: Vec<Message>) -> Vec<Message> {
    let mut bridged: Vec<Message> = Vec::with_capacity(messages.len() + 1);
    for message in messages {
        if message.role() == Role::User && bridged.last().is_some_and(|last| last.role() == Role::Tool) {
            bridged.push(Message::assistant(NO_ANSWER));
        }
        bridged.push(message);
    }
    bridged
}

/// The last message keeps its order, and its opening reasoning stays in front, where Anthropic wants it.
fn merge(run: &[Message]) -> Option<Message> {
    let (last, earlier) = run.split_last()?;
    if earlier.is_empty() {
        return Some(last.clone());
    }
    let is_reasoning = |part: &&Part| matches!(part, Part::Reasoning(_));
    let earlier = earlier.iter().flat_map(Message::parts).filter(|part| !is_reasoning(part));
    let (opening, rest) = (last.parts().iter().take_while(is_reasoning), last.parts().iter().skip_while(is_reasoning));
    Some(last.with_parts(opening.chain(earlier).chain(rest).cloned()))
}
