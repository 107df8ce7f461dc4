use std::borrow::Cow;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    adapters::builtin::{
        body::{self, Body},
        placement::{self, JsonReply, Unplaced},
    },
    config::{Family, Thinking},
    plan::RuntimePlan,
    vocabulary::{Failure, Media, Message, Role},
};

/// The params that are fields of the request itself. All others are the model's `options`.
const TOP_LEVEL: [&str; 5] = ["format", "keep_alive", "shift", "think", "truncate"];

#[derive(Default, Serialize)]
struct Entry<'a> {
    role: &'static str,
    content: Cow<'a, str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

pub(super) fn body(plan: &RuntimePlan, messages: &[Message]) -> Result<Bytes, Failure> {
    let system = plan.policy().system_prompt();
    let fixed = |body: &mut Body<'_>| {
        body.streamed_model();
        let tools = body::offered_tools(plan).iter().map(|tool| Tool {
            function: Function { name: tool.name(), description: tool.description(), parameters: tool.parameters() },
        });
        if tools.len() > 0 {
            body.write("tools", tools.collect::<Vec<_>>());
        }
    };
    let mut body = Body::new(plan);
    body.conversation(("messages", messages), 0, fixed, |exchange| {
        entries(system.as_deref().filter(|_| exchange.start == 0), exchange.messages)
    });

    let mut params = Unplaced::of(plan);
    // Left to itself, the server drops the oldest messages to make room, and does not say so.
    let mut fields = Map::from_iter([("truncate".into(), false.into()), ("shift".into(), false.into())]);
    fields.extend(params.thinking(plan).map(|level| ("think".into(), think(plan, level))));
    let format = params.response_format().map(|JsonReply(schema)| schema.unwrap_or_else(|| "json".into()));
    fields.extend(format.map(|format| ("format".into(), format)));
    params.place(&mut fields, &TOP_LEVEL.map(|name| (name, name)));
    params.place(&mut fields, &[("keepAlive", "keep_alive")]);
    fields.iter().for_each(|(name, value)| body.write(name, value));
    placement::write_object(&mut body, "options", &options(plan, params));
    body.end()
}

fn options(plan: &RuntimePlan, mut params: Unplaced) -> Map<String, Value> {
    let mut options = Map::new();
    let mut set = |name: &str, value: Option<Value>| options.extend(value.map(|value| (name.to_owned(), value)));
    set("num_ctx", plan.route().context_window().map(Value::from));
    set("num_predict", placement::output_cap(plan).map(Value::from));
    set("stop", params.stops());
    params.overlay(&mut options, "options");
    params.rest().into_iter().chain(options).collect()
}

/// GPT-OSS takes only a level, and cannot stop. The others take only a switch.
fn think(plan: &RuntimePlan, level: Thinking) -> Value {
    match level {
        _ if plan.route().quirks.family != Family::GptOss => (level != Thinking::Off).into(),
        Thinking::Off | Thinking::Minimal | Thinking::Low => "low".into(),
        Thinking::Medium => "medium".into(),
        Thinking::High | Thinking::XHigh => "high".into(),
    }
}

fn entries<'a>(system: Option<&'a str>, messages: &'a [Message]) -> Vec<Entry<'a>> {
    let mut entries = Vec::with_capacity(messages.len() + 1);
    entries.extend(system.map(|system| Entry { role: "system", content: system.into(), ..Entry::default() }));
    // The projection has put the results in the order of their calls.
    let mut names = messages.iter().flat_map(Message::calls).map(|call| call.name.as_str());
    for message in messages {
        match message.role() {
            Role::Tool => entries.extend(message.results().map(|result| Entry {
                role: "tool",
                content: result.text.as_str().into(),
                images: result.media.iter().map(Media::base64).collect(),
                tool_name: names.next(),
                tool_call_id: Some(result.call_id.as_str()),
                ..Entry::default()
            })),
            role => entries.push(Entry {
                role: if role == Role::User { "user" } else { "assistant" },
                content: message.text(),
                thinking: body::signed_reasoning(message).map(|(text, _)| text).collect(),
                images: message.media().map(Media::base64).collect(),
                tool_calls: message
                    .calls()
                    .map(|call| Call {
                        id: call.id.as_str(),
                        function: Invocation { name: &call.name, arguments: &call.arguments },
                    })
                    .collect(),
                ..Entry::default()
            }),
        }
    }
    entries
}
