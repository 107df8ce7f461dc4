use serde::Serialize;
use serde_json::Value;

use super::thinking::{self, Replay};
use crate::{
    adapters::{
        builtin::{
            WireRequest,
            body::{self, Body},
            caching::{Mark, Markable, Marks},
        },
        wire::anthropic::{self, Block},
    },
    config::{Quirks, ReasoningContent},
    plan::RuntimePlan,
    vocabulary::{Failure, Message, Part, Role},
};

#[derive(Serialize)]
struct Entry<B> {
    role: &'static str,
    content: Vec<B>,
}

/// Only the last entry can hold a mark.
#[derive(Serialize)]
#[serde(untagged)]
enum Sent<'a> {
    Earlier(Entry<Block<'a>>),
    Last(Entry<Markable<Block<'a>>>),
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    eager_input_streaming: bool,
}

pub(super) fn write(plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
    let mut body = Body::new(plan);
    let replay = thinking::write(&mut body, plan, messages);
    let marks = Marks::of(plan);
    let first_with_thinking = replay.first_with_thinking(messages);
    let fixed = |body: &mut Body<'_>| {
        body.streamed_model();
        if let Some(blocks) = marks.instructions(plan, |text| Block::Text { text }) {
            body.field("system", blocks);
        } else if let Some(system) = plan.policy().system_prompt().filter(|system| !system.trim().is_empty()) {
            body.field("system", &*system);
        }
        body.tools(marks.tools, |tool| Tool {
            name: tool.name(),
            description: tool.description(),
            input_schema: tool.parameters(),
            eager_input_streaming: plan.route().quirks.streams_arguments,
        });
    };
    body.conversation(("messages", messages), first_with_thinking, fixed, |exchange| {
        let entries =
            entries(exchange.messages, first_with_thinking.saturating_sub(exchange.start), &plan.route().quirks);
        marked(entries, marks.end.filter(|_| exchange.is_last))
    });
    let request = WireRequest::shared("/v1/messages", body.finish()?);
    let request = request.header("anthropic-version", "2023-06-01").key_header("x-api-key");
    Ok(if replay == Replay::Sifted { request.header(thinking::BETA_HEADER, thinking::BINDING_BETA) } else { request })
}

fn marked(mut entries: Vec<Entry<Block<'_>>>, mark: Option<Mark>) -> Vec<Sent<'_>> {
    let last = entries.pop().map(|Entry { role, content }| {
        // A block of thinking cannot be marked, and a user's message has none.
        Sent::Last(Entry { role, content: Markable::list(content.into_iter(), mark.filter(|_| role == "user")) })
    });
    entries.into_iter().map(Sent::Earlier).chain(last).collect()
}

/// Tool results are the user's here, and all those of a step must open one message.
fn entries<'a>(messages: &'a [Message], first_with_thinking: usize, quirks: &Quirks) -> Vec<Entry<Block<'a>>> {
    let mut entries: Vec<Entry<Block<'_>>> = Vec::with_capacity(messages.len());
    for (at, message) in messages.iter().enumerate() {
        let role = if message.role() == Role::Assistant { "assistant" } else { "user" };
        let is_thinking = |block: &Block<'_>| matches!(block, Block::Thinking { .. } | Block::RedactedThinking { .. });
        let opening = unsigned_thinking(message, quirks).map(|thinking| Block::Thinking { thinking, signature: "" });
        let blocks = opening
            .into_iter()
            .chain(anthropic::blocks(message))
            .filter(|block| at >= first_with_thinking || !is_thinking(block));
        match entries.last_mut() {
            Some(last) if last.role == role => last.content.extend(blocks),
            _ => entries.push(Entry { role, content: blocks.collect() }),
        }
    }
    for entry in &mut entries {
        anthropic::put_results_first(&mut entry.content);
    }
    entries
}

/// What opens a step with calls that has no signed thinking. DeepSeek and Kimi refuse one that has none at all.
fn unsigned_thinking<'a>(message: &'a Message, quirks: &Quirks) -> Option<&'a str> {
    let is_wanted = quirks.takes_unsigned_reasoning && message.calls().next().is_some();
    if !is_wanted || body::signed_reasoning(message).next().is_some() {
        return None;
    }
    let own = message.parts().iter().find_map(|part| match part {
        Part::Reasoning(reasoning) => Some(reasoning.text.as_str()),
        _ => None,
    });
    own.or((quirks.reasoning_content != ReasoningContent::Never).then_some(" "))
}
