//! Writing request bodies, shared by the protocols.

use std::mem::{replace, take};

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::caching::{self, Mark, Markable};
use crate::{
    config::{Cloud, OUTPUT_CAPS, Thinking, written_cap},
    plan::{LastBody, Layout, RuntimePlan, Seam},
    vocabulary::{Api, Failure, Message, Part, Reason, Role, ToolSpec},
};

/// Fields that make the request this turn's. No param replaces them.
const RESERVED: [&str; 5] = ["model", "messages", "input", "tools", "stream"];
/// Params that providers refuse in a request without tools.
const ABOUT_TOOLS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];
/// About what a message takes beside its text.
const ITEM_BYTES: usize = 128;

/// A JSON object of the protocol's fields and the route's params, written straight to bytes.
///
/// A param replaces the protocol's field of the same name, and a null in `extra_body` removes it.
pub(super) struct Body<'a> {
    plan: &'a RuntimePlan,
    bytes: Vec<u8>,
    withheld: Vec<&'static str>,
    written: serde_json::Result<()>,
    /// Set if a later step may build on this body.
    layout: Option<Layout>,
}

/// What the model said in one step, with the results and the user's messages that follow it. A conversation's
/// first exchange has only the user's.
///
/// No protocol joins messages across exchanges, so each can be written by itself.
#[derive(Clone, Copy)]
pub(super) struct Exchange<'m> {
    pub(super) messages: &'m [Message],
    /// How many messages come before it.
    pub(super) start: usize,
    pub(super) is_last: bool,
}

impl<'a> Body<'a> {
    pub(super) fn new(plan: &'a RuntimePlan) -> Self {
        Self { plan, bytes: Vec::new(), withheld: Vec::new(), written: Ok(()), layout: None }
    }

    /// Writes the fields that `fixed` gives, and then the list `name` of every exchange's `entries`.
    ///
    /// What the attempt's last request had of these is not written again. So `fixed` may depend on the plan
    /// alone, and `entries` only on the plan, its exchange and `variant`. Other fields can come before or after
    /// this call.
    pub(super) fn conversation<'m, T: Serialize>(
        &mut self,
        (name, messages): (&str, &'m [Message]),
        variant: usize,
        fixed: impl FnOnce(&mut Self),
        mut entries: impl FnMut(Exchange<'m>) -> Vec<T>,
    ) {
        // Without tools there is no later step.
        let has_steps = !offered_tools(self.plan).is_empty();
        let last = take(&mut *self.plan.last_body.lock());
        let (start, mut layout) = last.common_start(messages, variant).unwrap_or_default();
        let other_fields = replace(&mut self.bytes, start);
        if self.bytes.is_empty() {
            self.bytes.reserve(likely_bytes(self.plan, messages));
            fixed(self);
            self.name(name);
            self.bytes.push(b'[');
        }
        let mut start = layout.messages.len();
        let rest = messages.get(start..).unwrap_or_default();
        for exchange in rest.chunk_by(|one, next| one.role() == Role::Assistant || next.role() != Role::Assistant) {
            layout.seams.extend(has_steps.then_some(Seam { messages: start, bytes: self.bytes.len() }));
            for entry in
                entries(Exchange { messages: exchange, start, is_last: start + exchange.len() == messages.len() })
            {
                self.bytes.extend((self.bytes.last() != Some(&b'[')).then_some(b','));
                self.value(entry);
            }
            start += exchange.len();
        }
        self.bytes.push(b']');
        self.bytes.extend_from_slice(&other_fields);
        if has_steps {
            layout.messages.extend_from_slice(rest);
            self.layout = Some(Layout { variant, ..layout });
        }
    }

    /// Names the model, and asks for a stream.
    pub(super) fn streamed_model(&mut self) {
        let route = self.plan.route();
        if route.cloud == Some(Cloud::Vertex) && *route.api() == Api::ANTHROPIC_MESSAGES {
            // Vertex has the model in the path.
            self.field("anthropic_version", "vertex-2023-10-16");
        } else {
            self.field("model", route.served_name());
        }
        self.field("stream", true);
    }

    fn params(&self) -> &'a Map<String, Value> {
        self.plan.route().params()
    }

    pub(super) fn field(&mut self, name: &str, value: impl Serialize) {
        if !self.params().contains_key(name) || RESERVED.contains(&name) {
            self.write(name, value);
        }
    }

    /// Writes the tools that the route is offered, if there are any, with `mark` on the last.
    pub(super) fn tools<T: Serialize>(&mut self, mark: Option<Mark>, encode: impl Fn(&'a ToolSpec) -> T) {
        let specs = offered_tools(self.plan);
        if !specs.is_empty() {
            self.field("tools", Markable::list(specs.iter().map(encode), mark));
        }
    }

    /// Writes the cap on output tokens under this api's name for it, whichever name a param used.
    pub(super) fn output_cap(&mut self, name: &str, cap: Option<u64>) {
        if !self.params().is_empty() {
            self.withheld.extend(OUTPUT_CAPS);
        }
        if let Some(cap) = cap {
            self.write(name, cap);
        }
    }

    /// Writes a field in place of the param of that name.
    pub(super) fn replace(&mut self, name: &'static str, value: impl Serialize) {
        self.withheld.push(name);
        self.write(name, value);
    }

    /// Writes OpenAI's key for the session's cache, if the route takes one.
    pub(super) fn cache_key(&mut self) {
        if let Some(key) = caching::session_key(self.plan) {
            self.field("prompt_cache_key", key);
        }
    }

    /// Leaves out the agent's sampling, if the model refuses it at this level.
    pub(super) fn thinks_at(&mut self, level: Option<Thinking>) {
        self.withheld.extend(self.plan.route().withheld_samplers(level));
    }

    /// Leaves out params that the provider would refuse in this request.
    pub(super) fn withhold(&mut self, names: &[&'static str]) {
        self.withheld.extend(names);
    }

    pub(super) fn finish(mut self) -> Result<Bytes, Failure> {
        for (name, value) in self.params() {
            let name = name.as_str();
            let refused = ABOUT_TOOLS.contains(&name) && offered_tools(self.plan).is_empty();
            if !(refused || value.is_null() || RESERVED.contains(&name) || self.withheld.contains(&name)) {
                self.write(name, value);
            }
        }
        self.end()
    }

    /// Finishes the body without the route's params, for a protocol that has placed them itself.
    pub(super) fn end(mut self) -> Result<Bytes, Failure> {
        // The first field has no comma before it.
        self.bytes.iter_mut().take(1).for_each(|first| *first = b'{');
        self.bytes.push(b'}');
        let unwritable = |error| Failure::new(Reason::BadRequest, format!("the request could not be written: {error}"));
        self.written.map_err(unwritable)?;
        let bytes = Bytes::from(self.bytes);
        if let Some(layout) = self.layout {
            *self.plan.last_body.lock() = LastBody { bytes: bytes.clone(), layout };
        }
        Ok(bytes)
    }

    /// Writes a field, whatever the params say.
    pub(super) fn write(&mut self, name: &str, value: impl Serialize) {
        self.name(name);
        self.value(value);
    }

    fn name(&mut self, name: &str) {
        self.bytes.push(b',');
        self.value(name);
        self.bytes.push(b':');
    }

    fn value(&mut self, value: impl Serialize) {
        if let Err(error) = serde_json::to_writer(&mut self.bytes, &value) {
            self.written = Err(error);
        }
    }
}

/// Room for the body and a few steps more, since a long buffer is slow to grow.
fn likely_bytes(plan: &RuntimePlan, messages: &[Message]) -> usize {
    let bytes = text_bytes(plan, messages) + ITEM_BYTES * (messages.len() + 4 * offered_tools(plan).len() + 2);
    bytes + bytes / 4
}

/// The length of the instructions and of the conversation's text.
pub(super) fn text_bytes(plan: &RuntimePlan, messages: &[Message]) -> usize {
    let bytes = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Result(result) => result.text.len(),
        _ => 0,
    };
    let instructions: usize = plan.policy().prompt_layers().map(str::len).sum();
    instructions + messages.iter().flat_map(Message::parts).map(bytes).sum::<usize>()
}

pub(super) fn offered_tools(plan: &RuntimePlan) -> &[ToolSpec] {
    if plan.route().compat().supports_tools == Some(false) { &[] } else { plan.tools().specs() }
}

/// The thinking level that this request asks for.
pub(super) fn level(plan: &RuntimePlan) -> Option<Thinking> {
    plan.route().sent_level(plan.policy().thinking, !offered_tools(plan).is_empty())
}

/// The operator's cap on output tokens: a param's, else the row's.
pub(super) fn output_cap(plan: &RuntimePlan) -> Option<u64> {
    written_cap(plan.route().params()).map_or(plan.route().max_tokens().map(u64::from), Value::as_u64)
}

/// A cap, lowered to what is left of the window. Some servers refuse a request whose cap could overflow it.
pub(super) fn within_window(plan: &RuntimePlan, cap: u64) -> u64 {
    plan.room_for_reply().map_or(cap, |room| cap.min(room.into()))
}

/// A message's signed blocks of reasoning, as text and signature.
pub(super) fn signed_reasoning(message: &Message) -> impl Iterator<Item = (&str, &str)> {
    message.parts().iter().filter_map(|part| match part {
        Part::Reasoning(block) => Some((block.text.as_str(), block.signature.as_ref()?.as_str())),
        _ => None,
    })
}
