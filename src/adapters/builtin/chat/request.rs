use std::{borrow::Cow, collections::HashMap};

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::echo::{Echo, Form};
use crate::{
    adapters::{
        builtin::{
            body::{self, Body, Exchange},
            caching::{Mark, Markable, Marks},
        },
        wire::responses::{AsString, DataUrl, pdf_name},
    },
    config::{NoText, ReasoningContent, Route, Thinking, ThinkingFormat},
    plan::RuntimePlan,
    vocabulary::{Failure, Media, Message, Part, Role, ToolCall},
};

/// Google's documented signature for a call that Gemini did not make, such as one from before a fallback.
const FOREIGN_CALL: &str = "skip_thought_signature_validator";
/// The type of OpenRouter's block for a signature.
const SEALED: &str = "reasoning.encrypted";

#[derive(Default, Serialize)]
struct Entry<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Map<String, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Null,
    Text(Cow<'a, str>),
    Parts(Vec<ContentPart<'a>>),
    Marked(Vec<Markable<ContentPart<'a>>>),
}

impl Content<'_> {
    /// Only a part can carry a mark, and only one that is not blank.
    fn marked(self, mark: Mark) -> Self {
        let parts = match self {
            Self::Text(text) if !text.trim().is_empty() => vec![ContentPart::Text { text }],
            Self::Parts(parts) => parts,
            other => return other,
        };
        Self::Marked(Markable::list(parts.into_iter(), Some(mark)))
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
    Thinking { thinking: Vec<ContentPart<'a>> },
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: AsString<DataUrl<'a>>,
}

#[derive(Serialize)]
struct Image<'a> {
    url: AsString<DataUrl<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: AsString<&'a Value>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

pub(super) fn body(plan: &RuntimePlan, messages: &[Message]) -> Result<Bytes, Failure> {
    let route = plan.route();
    let (compat, quirks) = (route.compat(), &route.quirks);
    let (system, marks) = (plan.policy().system_prompt(), Marks::of(plan));
    let strict = (compat.supports_strict_mode == Some(true)).then_some(false);
    let fixed = |body: &mut Body<'_>| {
        body.streamed_model();
        body.tools(marks.tools, |tool| Tool {
            function: Function {
                name: tool.name(),
                description: tool.description(),
                parameters: tool.parameters(),
                strict,
            },
        });
    };
    let mut body = Body::new(plan);
    body.conversation(("messages", messages), 0, fixed, |exchange| entries(plan, system.as_deref(), &marks, exchange));
    if quirks.takes_stream_options {
        body.field("stream_options", StreamOptions { include_usage: true });
    }
    if compat.supports_store == Some(true) {
        body.field("store", false);
    }
    body.cache_key();
    let has_new_name = quirks.has_new_cap_name || route.params().contains_key("max_completion_tokens");
    let usual_name = if has_new_name { "max_completion_tokens" } else { "max_tokens" };
    let cap = body::output_cap(plan).map(|cap| body::within_window(plan, cap));
    body.output_cap(compat.max_tokens_field.as_deref().unwrap_or(usual_name), cap);
    let level = body::level(plan);
    if let Some(level) = level {
        ask_to_think(&mut body, level, plan);
    }
    body.thinks_at(level);
    body.finish()
}

fn entries<'a>(
    plan: &'a RuntimePlan,
    system: Option<&'a str>,
    marks: &Marks,
    exchange: Exchange<'a>,
) -> Vec<Entry<'a>> {
    let route = plan.route();
    let mut history = History { entries: Vec::with_capacity(exchange.messages.len() + 1), route };
    if let Some(system) = system.filter(|_| exchange.start == 0) {
        let role = if route.compat().supports_developer_role == Some(true) { "developer" } else { "system" };
        let marked = marks.instructions(plan, |text| ContentPart::Text { text: text.into() });
        let content = marked.map_or(Content::Text(Cow::Borrowed(system)), Content::Marked);
        history.entries.push(Entry { role, content: Some(content), ..Entry::default() });
    }
    history.extend(exchange.messages);
    if let Some((last, mark)) = history.entries.last_mut().zip(marks.end.filter(|_| exchange.is_last)) {
        last.content = last.content.take().map(|content| content.marked(mark));
    }
    history.entries
}

fn ask_to_think(body: &mut Body<'_>, level: Thinking, plan: &RuntimePlan) {
    use ThinkingFormat::{DeepSeek, OpenAi, OpenRouter, Qwen, QwenChatTemplate, Together, Zai};

    let (route, on) = (plan.route(), level != Thinking::Off);
    if !on && route.quirks.always_thinks {
        return;
    }
    match route.quirks.thinking_format {
        // OpenRouter fits the level to the model itself.
        OpenRouter if route.compat().supports_reasoning_effort != Some(false) => {
            return body.field("reasoning", json!({"effort": if on { json!(level) } else { json!("none") }}));
        }
        OpenRouter | Together => body.field("reasoning", json!({"enabled": on})),
        DeepSeek | Zai => body.field("thinking", json!({"type": if on { "enabled" } else { "disabled" }})),
        Qwen => body.field("enable_thinking", on),
        QwenChatTemplate => body.field("chat_template_kwargs", json!({"enable_thinking": on})),
        OpenAi => {}
    }
    // The switch above has said "off" in the server's own words.
    let is_said = !on && route.quirks.thinking_format != OpenAi;
    if let Some(effort) = route.quirks.effort(level).filter(|_| route.quirks.sends_effort && !is_said) {
        body.field("reasoning_effort", effort);
    }
}

impl<'a> Entry<'a> {
    fn text(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Some(Content::Text(text.into())), ..Self::default() }
    }
}

struct History<'a> {
    entries: Vec<Entry<'a>>,
    route: &'a Route,
}

impl<'a> History<'a> {
    fn extend(&mut self, messages: &'a [Message]) {
        let names_results = self.route.compat().requires_tool_result_name == Some(true);
        let mut names = HashMap::new();
        for run in messages.chunk_by(|one, next| one.role() == Role::Tool && next.role() == Role::Tool) {
            match run {
                [message] if message.role() == Role::User => self.user(message),
                [message] if message.role() == Role::Assistant => {
                    names.extend(message.calls().filter(|_| names_results).map(|call| (&call.id, call.name.as_str())));
                    self.assistant(message);
                }
                _ => {
                    for result in run.iter().flat_map(Message::results) {
                        self.entries.push(Entry {
                            role: "tool",
                            content: Some(Content::Text(result.text.as_str().into())),
                            tool_call_id: Some(result.call_id.as_str()),
                            name: names.get(&result.call_id).copied(),
                            ..Entry::default()
                        });
                    }
                    self.tool_media(run.iter().flat_map(Message::results).flat_map(|result| &result.media));
                }
            }
        }
    }

    fn user(&mut self, message: &'a Message) {
        if message.media().next().is_none() {
            return self.push_user(Content::Text(message.text()));
        }
        let parts = message.parts().iter().filter_map(|part| match part {
            Part::Text(text) => Some(ContentPart::Text { text: text.as_str().into() }),
            Part::Media(media) => Some(file(media)),
            _ => None,
        });
        self.push_user(Content::Parts(parts.collect()));
    }

    /// A tool message holds only text, so its files follow the step's results as the user's.
    fn tool_media(&mut self, media: impl Iterator<Item = &'a Media>) {
        let mut files = media.map(file).peekable();
        if files.peek().is_some() {
            let lead = ContentPart::Text { text: "The tool results above came with these files:".into() };
            self.push_user(Content::Parts([lead].into_iter().chain(files).collect()));
        }
    }

    fn push_user(&mut self, content: Content<'a>) {
        if self.entries.last().is_some_and(|last| last.role == "tool") && self.route.quirks.needs_assistant_after_tool {
            self.entries.push(Entry::text("assistant", "I have the tool results."));
        }
        self.entries.push(Entry { role: "user", content: Some(content), ..Entry::default() });
    }

    fn assistant(&mut self, message: &'a Message) {
        let signature = body::signed_reasoning(message).last().map(|(_, signature)| signature);
        let mut echo: Echo = signature.and_then(|echo| serde_json::from_str(echo).ok()).unwrap_or_default();
        let has_calls = message.calls().next().is_some();
        if let Some(first) = message.calls().next().filter(|_| self.route.quirks.needs_thought_signatures) {
            sign_for_gemini(&mut echo, first, self.route.quirks.thinking_format == ThinkingFormat::OpenRouter);
        }
        let calls = message.calls().enumerate().map(|(at, call)| Call {
            id: call.id.as_str(),
            function: Invocation { name: &call.name, arguments: AsString(&call.arguments) },
            extra_content: echo.extra_content.remove(&at),
        });
        let reasoning = message.parts().iter().rev().find_map(|part| match part {
            Part::Reasoning(reasoning) if !reasoning.text.is_empty() => Some(reasoning.text.as_str()),
            _ => None,
        });
        // An empty field counts as a missing one.
        let filled = reasoning.or(Some(" "));
        let reasoning_content = match self.route.quirks.reasoning_content {
            _ if echo.reasoning_content => filled,
            ReasoningContent::WithCalls if !has_calls => reasoning,
            ReasoningContent::WithCalls | ReasoningContent::Always => filled,
            ReasoningContent::Never => None,
        };
        let text = message.text();
        let content = match (echo.form.zip(reasoning), self.route.quirks.no_text) {
            (Some((Form::Tags(tags), reasoning)), _) => Some(Content::Text(tags.around(reasoning, &text).into())),
            (Some((Form::Part, reasoning)), _) if self.route.compat().requires_string_content != Some(true) => {
                let thinking = ContentPart::Thinking { thinking: vec![ContentPart::Text { text: reasoning.into() }] };
                let said = (!text.is_empty()).then_some(ContentPart::Text { text });
                Some(Content::Parts([thinking].into_iter().chain(said).collect()))
            }
            (_, NoText::Null) if text.is_empty() => Some(Content::Null),
            (_, NoText::Omitted) if text.is_empty() => None,
            _ => Some(Content::Text(text)),
        };
        // OpenRouter's blocks hold the same text.
        let plain = |form| reasoning.filter(|_| echo.form == Some(form) && echo.reasoning_details.is_empty());
        self.entries.push(Entry {
            role: "assistant",
            content,
            reasoning: plain(Form::Reasoning),
            reasoning_text: plain(Form::ReasoningText),
            reasoning_content,
            tool_calls: calls.collect(),
            reasoning_details: echo.reasoning_details,
            ..Entry::default()
        });
    }
}

/// Gemini wants a signature on a step's first call. OpenRouter finds it by the call's id, which may have been rewritten.
fn sign_for_gemini(echo: &mut Echo, first: &ToolCall, is_openrouter: bool) {
    let is_sealed = |detail: &&mut Map<String, Value>| detail.get("type").is_some_and(|kind| kind == SEALED);
    match echo.reasoning_details.iter_mut().find(is_sealed) {
        Some(detail) => detail.get_mut("id").into_iter().for_each(|id| *id = first.id.as_str().into()),
        None if !echo.extra_content.is_empty() => {}
        None if is_openrouter => {
            let fields =
                [("type", SEALED), ("id", first.id.as_str()), ("data", FOREIGN_CALL), ("format", "google-gemini-v1")];
            echo.reasoning_details.push(fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        }
        None => drop(echo.extra_content.insert(0, json!({"google": {"thought_signature": FOREIGN_CALL}}))),
    }
}

fn file(media: &Media) -> ContentPart<'_> {
    let url = AsString(DataUrl(media));
    if media.is_image() {
        ContentPart::ImageUrl { image_url: Image { url } }
    } else {
        ContentPart::File { file: File { filename: pdf_name(media), file_data: url } }
    }
}
