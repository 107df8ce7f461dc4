use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::{
    adapters::{
        builtin::body::{self, Body},
        wire::responses::{self, Content, Item},
    },
    config::{Quirks, ReasoningContent},
    plan::RuntimePlan,
    vocabulary::{Api, Failure, Message},
};

/// The API refuses a smaller cap.
const FEWEST_OUTPUT_TOKENS: u64 = 16;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

#[derive(Serialize)]
struct Reasoning {
    effort: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

pub(super) fn body(plan: &RuntimePlan, messages: &[Message]) -> Result<Bytes, Failure> {
    let (compat, quirks, system) = (plan.route().compat(), &plan.route().quirks, plan.policy().system_prompt());
    // Left unsaid, this api makes tools strict, and so every optional argument required.
    let strict = (compat.supports_strict_mode != Some(false)).then_some(false);
    let fixed = |body: &mut Body<'_>| {
        body.streamed_model();
        if let Some(system) = system.as_deref().filter(|_| !quirks.instructs_by_message) {
            body.field("instructions", system);
        }
        body.tools(None, |tool| Tool {
            name: tool.name(),
            description: tool.description(),
            parameters: tool.parameters(),
            strict,
        });
    };
    let mut body = Body::new(plan);
    body.conversation(("input", messages), 0, fixed, |exchange| {
        let mut items = items(exchange.messages, quirks);
        if let Some(text) = system.as_deref().filter(|_| quirks.instructs_by_message && exchange.start == 0) {
            let content = vec![Content::InputText { text }];
            items.insert(0, Item::Message { role: "developer", content, phase: None, status: None });
        }
        items
    });
    if compat.supports_store != Some(false) {
        body.field("store", false);
    }
    body.cache_key();
    let cap = body::output_cap(plan).map(|cap| body::within_window(plan, cap).max(FEWEST_OUTPUT_TOKENS));
    let is_chatgpt = *plan.route().api() == Api::OPENAI_CHATGPT_RESPONSES;
    body.output_cap("max_output_tokens", cap.filter(|_| !is_chatgpt));
    if is_chatgpt && system.is_none() {
        body.field("instructions", "You are a helpful assistant.");
    }
    if plan.route().reasoning {
        body.field("include", ["reasoning.encrypted_content"]);
    }
    let level = body::level(plan);
    body.thinks_at(level);
    if let Some(effort) = level.and_then(|level| quirks.effort(level)) {
        body.field("reasoning", Reasoning { effort, summary: (effort != "none").then_some("auto") });
    }
    body.finish()
}

/// The items of one exchange, which opens with the model's reply if it has one.
fn items<'a>(messages: &'a [Message], quirks: &Quirks) -> Vec<Item<'a>> {
    let mut items = responses::items(messages, quirks.needs_phases);
    for item in items.iter_mut().filter(|_| quirks.needs_statuses) {
        if let Item::Message { role: "assistant", status, .. } | Item::FunctionCall { status, .. } = item {
            *status = Some("completed");
        }
    }
    // DeepSeek refuses calls without reasoning, even those that another model made.
    if quirks.reasoning_content == ReasoningContent::Always
        && items.iter().any(|item| matches!(item, Item::FunctionCall { .. }))
        && !items.iter().any(|item| matches!(item, Item::Reasoning { .. } | Item::PlainReasoning { .. }))
    {
        items.insert(0, responses::plain_reasoning(" "));
    }
    items
}
