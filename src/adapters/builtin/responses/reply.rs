use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::phases::{Messages, Phase};
use crate::{
    adapters::{
        builtin::{
            CallFragment, Decoded, Decoder, Finish, Frame, MalformedFrame, Step,
            json::{self, Text},
        },
        wire::responses::PLAIN_REASONING,
    },
    vocabulary::{Reason, Usage},
};

/// The fields of every event that is read. A tagged enum would buffer and copy each one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    delta: Option<Text<'a>>,
    item_id: Text<'a>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    arguments: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Reasoning,
    SummaryPart,
    Refusal,
    Arguments,
    ArgumentsDone,
    ItemAdded,
    ItemDone,
    End,
    /// It says nothing that other events do not.
    Redundant,
}

impl Kind {
    fn of(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("response.")? {
            "output_text.delta" => Self::Text,
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => Self::Reasoning,
            "reasoning_summary_part.added" => Self::SummaryPart,
            "refusal.delta" => Self::Refusal,
            "function_call_arguments.delta" => Self::Arguments,
            "function_call_arguments.done" => Self::ArgumentsDone,
            "output_item.added" => Self::ItemAdded,
            "output_item.done" => Self::ItemDone,
            "completed" | "incomplete" | "done" => Self::End,
            "created" | "in_progress" | "content_part.added" | "content_part.done" | "output_text.done" => {
                Self::Redundant
            }
            _ => return None,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    id: Text<'a>,
    status: Text<'a>,
    phase: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    summary: Option<&'a RawValue>,
    encrypted_content: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    #[serde(borrow)]
    status: Text<'a>,
    incomplete_details: Option<Incomplete<'a>>,
    output: Option<Vec<Item<'a>>>,
    usage: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Text<'a>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: u64,
    output_tokens: Option<u64>,
    input_tokens_details: Option<TokenDetails>,
    output_tokens_details: Option<TokenDetails>,
}

#[derive(Default, Deserialize)]
struct TokenDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let input = tokens.input_tokens_details.unwrap_or_default();
        Self {
            prompt: tokens.input_tokens,
            completion: tokens.output_tokens.unwrap_or(0),
            cached: input.cached_tokens.unwrap_or(0),
            cache_write: input.cache_write_tokens.unwrap_or(0),
            reasoning: tokens.output_tokens_details.and_then(|output| output.reasoning_tokens).unwrap_or(0),
        }
    }
}

/// Content arrives up to three times: in deltas, in its item, and in the final response. Servers
/// leave out any of these, so each stands in only where nothing came before it.
#[derive(Default)]
pub(super) struct ResponsesDecoder {
    /// By item id, which is all that a delta is sure to have.
    call_ids: HashMap<String, String>,
    reasoning: Source,
    /// Some reasoning has come with what it takes to send it back.
    is_signed: bool,
    messages: Messages,
}

/// Where reasoning has come from so far.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Source {
    #[default]
    Nowhere,
    Deltas,
    Items,
}

impl Source {
    /// Whether a finished item's content is new.
    fn takes_item(&mut self) -> bool {
        if *self == Self::Nowhere {
            *self = Self::Items;
        }
        *self == Self::Items
    }
}

impl Decoder for ResponsesDecoder {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        if frame.whole_body {
            let response: Response<'_> = serde_json::from_str(frame.data)?;
            if matches!(&*response.status, "queued" | "in_progress") {
                step.finish(Finish::failed(Reason::Unknown, &response.status));
            }
            return if response.output.is_some() {
                self.response(&response, false, step)
            } else {
                Ok(Decoded::Unfamiliar)
            };
        }
        let event: Event<'_> = match serde_json::from_str(frame.data) {
            Ok(event) => event,
            Err(error) => return json::unreadable(frame, error, |name| Kind::of(name).is_some()),
        };
        let name = if event.r#type.is_empty() { frame.event } else { &event.r#type };
        let Some(kind) = Kind::of(name) else { return Ok(Decoded::Unfamiliar) };
        let missing = |field| MalformedFrame::new(format!("{name} has no {field}"));
        let delta = || event.delta.as_deref().ok_or_else(|| missing("delta"));
        let item =
            || Ok::<Item<'_>, MalformedFrame>(serde_json::from_str(event.item.ok_or_else(|| missing("item"))?.get())?);
        match kind {
            Kind::Text => self.messages.delta(delta()?, step),
            Kind::Reasoning => {
                self.reasoning = Source::Deltas;
                step.reasoning(delta()?);
            }
            Kind::SummaryPart if event.summary_index > Some(0) => step.reasoning("\n\n"),
            Kind::Refusal => step.refusal(delta()?),
            Kind::Arguments => self.add_arguments(&event, CallFragment::partial(delta()?), step),
            Kind::ArgumentsDone => {
                self.add_arguments(&event, CallFragment::whole(&json::arguments(event.arguments)?), step);
            }
            Kind::ItemAdded => self.open_item(&item()?, event.output_index, step)?,
            Kind::ItemDone => self.close_item(&item()?, event.output_index, step)?,
            Kind::End => {
                let response = serde_json::from_str(event.response.map_or("{}", RawValue::get))?;
                return self.response(&response, name == "response.incomplete", step);
            }
            Kind::SummaryPart => step.keep_thinking(),
            Kind::Redundant => {}
        }
        Ok(Decoded::Understood)
    }
}

impl ResponsesDecoder {
    fn add_arguments(&self, event: &Event<'_>, fragment: CallFragment<'_>, step: &mut Step) {
        // A call that was never opened gets its name, and its arguments again, from its finished item.
        if step.has_calls() && (event.item_id.is_empty() || self.call_ids.contains_key(&*event.item_id)) {
            let id = self.call_ids.get(&*event.item_id).map_or("", String::as_str);
            step.call(fragment.id(id).index(event.output_index));
        } else {
            step.progress(event.delta.as_deref().map_or(0, str::len));
        }
    }

    fn open_item(&mut self, item: &Item<'_>, index: Option<u64>, step: &mut Step) -> Result<(), MalformedFrame> {
        match &*item.r#type {
            "message" => self.messages.open(Phase::of(&item.phase)),
            "reasoning" => step.begin_thinking(),
            "function_call" => {
                self.messages.interrupt();
                let item_id = if item.id.is_empty() { &item.call_id } else { &item.id };
                if self.call_ids.insert(item_id.to_string(), item.call_id.to_string()).is_none() {
                    step.progress(item_id.len() + item.call_id.len());
                }
                let arguments = json::arguments(item.arguments)?;
                step.call(CallFragment::whole(&arguments).id(&item.call_id).index(index).name(&item.name));
            }
            _ => {}
        }
        Ok(())
    }

    fn close_item(&mut self, item: &Item<'_>, index: Option<u64>, step: &mut Step) -> Result<(), MalformedFrame> {
        match &*item.r#type {
            "message" => self.messages.close(Phase::of(&item.phase), &read_message(item, step)?, step),
            "reasoning" => {
                if self.reasoning.takes_item() {
                    parts(item.summary)?
                        .iter()
                        .chain(&parts(item.content)?)
                        .for_each(|part| step.reasoning(&part.text));
                }
                let is_plain = || parts(item.content).is_ok_and(|parts| parts.iter().any(|part| !part.text.is_empty()));
                let signature = match &*item.encrypted_content {
                    "" if is_plain() => PLAIN_REASONING,
                    sealed => sealed,
                };
                self.is_signed |= !signature.is_empty();
                step.sign_reasoning(signature);
            }
            "function_call" => {
                self.open_item(item, index, step)?;
                if &*item.status == "incomplete" {
                    step.finish(Finish::Length);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn response(
        &mut self,
        response: &Response<'_>,
        incomplete: bool,
        step: &mut Step,
    ) -> Result<Decoded, MalformedFrame> {
        if let Some(tokens) = json::optional::<Tokens>(response.usage) {
            step.usage(tokens.into());
        }
        if &*response.status == "failed" {
            return Ok(Decoded::ProviderError);
        }
        let (mut commentaries, has_calls) = (self.messages.commentaries(), step.has_calls());
        let (has_reasoning, is_signed) = (self.reasoning != Source::Nowhere, self.is_signed);
        for (index, item) in (0..).zip(response.output.iter().flatten()) {
            match &*item.r#type {
                "message" => {
                    // The reply can do without this copy, so one that cannot be read is no fault.
                    let text = read_message(item, step).unwrap_or_default();
                    self.messages.sum_up(Phase::of(&item.phase), &text, &mut commentaries, step);
                }
                "reasoning" if has_reasoning && (is_signed || item.encrypted_content.is_empty()) => {}
                // Azure encrypts the reasoning only here.
                "reasoning" if has_reasoning => {
                    step.note_late_reasoning();
                    step.sign_reasoning(&item.encrypted_content);
                }
                "reasoning" => {
                    step.note_late_reasoning();
                    self.close_item(item, Some(index), step)?;
                }
                "function_call" if has_calls => {}
                _ => self.close_item(item, Some(index), step)?,
            }
        }
        step.finish_with(response.incomplete_details.as_ref().map_or("", |details| &details.reason));
        step.finish_with(&response.status);
        if incomplete || &*response.status == "incomplete" {
            step.finish(Finish::Length);
        }
        step.close();
        Ok(Decoded::Understood)
    }
}

fn parts(raw: Option<&RawValue>) -> serde_json::Result<Vec<Content<'_>>> {
    serde_json::from_str(raw.map_or("[]", RawValue::get))
}

/// Returns a finished message's text, and reports its refusal unless one has come.
fn read_message(item: &Item<'_>, step: &mut Step) -> serde_json::Result<String> {
    let parts = parts(item.content)?;
    if !step.has_refusal() {
        parts.iter().for_each(|part| step.refusal(&part.refusal));
    }
    Ok(parts.iter().map(|part| &*part.text).collect())
}
