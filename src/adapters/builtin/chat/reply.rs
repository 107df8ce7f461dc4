use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use serde_json::{Map, Value, value::RawValue};

use super::{
    echo::{Echo, Form},
    think_tags::ThinkTags,
};
use crate::{
    adapters::builtin::{
        CallFragment, Decoded, Decoder, Frame, MalformedFrame, Step,
        json::{self, Text},
    },
    vocabulary::Usage,
};

/// About what a block of reasoning details takes to keep, however little it holds.
const DETAIL_BYTES: usize = 512;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<FirstChoice<'a>>,
    usage: Option<&'a RawValue>,
    x_groq: Option<&'a RawValue>,
    timings: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    base_resp: Option<&'a RawValue>,
}

/// The choice with index 0. Reading no list spares each chunk an allocation.
struct FirstChoice<'a>(Option<Choice<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for FirstChoice<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Choices;

        impl<'de> Visitor<'de> for Choices {
            type Value = FirstChoice<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of choices")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut choices: A) -> Result<Self::Value, A::Error> {
                while let Some(choice) = choices.next_element::<Choice<'de>>()? {
                    if choice.index.unwrap_or(0) == 0 {
                        while choices.next_element::<de::IgnoredAny>()?.is_some() {}
                        return Ok(FirstChoice(Some(choice)));
                    }
                }
                Ok(FirstChoice(None))
            }
        }

        deserializer.deserialize_seq(Choices)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<Box<Delta<'a>>>,
    message: Option<&'a RawValue>,
    finish_reason: Text<'a>,
    /// OpenRouter's copy of the provider's own word, which it may have turned into `stop`.
    native_finish_reason: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    reasoning_content: Text<'a>,
    reasoning: Option<&'a RawValue>,
    reasoning_text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    reasoning_details: Option<&'a RawValue>,
    refusal: Text<'a>,
    tool_calls: Option<Vec<Call<'a>>>,
}

impl Delta<'_> {
    fn may_reason(&self) -> bool {
        let others = self.reasoning.or(self.reasoning_text).or(self.thinking).or(self.reasoning_details);
        others.is_some() || !self.reasoning_content.is_empty()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Text<'a>,
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContentPart<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    text: Text<'a>,
    thinking: Option<Content<'a>>,
    refusal: Text<'a>,
}

/// Written out because an untagged enum would buffer and copy every delta.
impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringOrParts;

        impl<'de> Visitor<'de> for StringOrParts {
            type Value = Content<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of parts")
            }

            fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Content::Text(text.into()))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Content::Text(text.to_owned().into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(parts)).map(Content::Parts)
            }
        }

        deserializer.deserialize_any(StringOrParts)
    }
}

/// Relays write both spellings of a count, and leave one of them at 0.
#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<TokenDetails>,
    completion_tokens_details: Option<TokenDetails>,
    prompt_cache_hit_tokens: Option<u64>,
    cached_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct TokenDetails {
    cached_tokens: Option<u64>,
    audio_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Tokens {
    fn usage(self) -> Option<Usage> {
        let prompt = self.prompt_tokens.max(self.input_tokens)?;
        let (input, output) = (self.prompt_tokens_details.unwrap_or_default(), self.completion_tokens_details);
        // Gemini and xAI count reasoning in the total but not in the completion.
        // Mistral's total also holds audio that its prompt leaves out.
        let audio = input.audio_tokens.filter(|audio| *audio > prompt).unwrap_or(0);
        let beyond_prompt = self.total_tokens.unwrap_or(0).saturating_sub(prompt).saturating_sub(audio);
        Some(Usage {
            prompt,
            completion: self.completion_tokens.max(self.output_tokens).unwrap_or(0).max(beyond_prompt),
            cached: input.cached_tokens.max(self.prompt_cache_hit_tokens).max(self.cached_tokens).unwrap_or(0),
            cache_write: input.cache_write_tokens.unwrap_or(0),
            reasoning: output.and_then(|output| output.reasoning_tokens).unwrap_or(0),
        })
    }
}

#[derive(Deserialize)]
struct Groq {
    usage: Tokens,
}

/// llama.cpp's counts, which it sends even when it was not asked for usage.
#[derive(Deserialize)]
struct Timings {
    #[serde(default)]
    cache_n: u64,
    prompt_n: u64,
    predicted_n: u64,
}

impl From<Timings> for Usage {
    fn from(Timings { cache_n, prompt_n, predicted_n }: Timings) -> Self {
        Self { cached: cache_n, ..Self::new(prompt_n.saturating_add(cache_n), predicted_n) }
    }
}

#[derive(Default)]
pub(super) struct ChatDecoder {
    think_tags: ThinkTags,
    echo: Echo,
    has_deltas: bool,
    has_usage: bool,
}

impl Decoder for ChatDecoder {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        if frame.data == "[DONE]" {
            step.close();
            return Ok(Decoded::Understood);
        }
        let chunk: Chunk<'_> = match serde_json::from_str(frame.data) {
            Ok(chunk) => chunk,
            Err(_) if !matches!(frame.event, "" | "message") => return Ok(Decoded::Unfamiliar),
            Err(error) => return Err(error.into()),
        };
        if chunk.error.or(chunk.base_resp).is_some() && json::is_error(frame.data) {
            return Ok(Decoded::ProviderError);
        }
        let choice = chunk.choices.as_ref().and_then(|first| first.0.as_ref());
        self.usage(&chunk, choice, step);
        let Some(choice) = choice else {
            let is_usage = chunk.usage.is_some() && !frame.whole_body;
            return Ok(if is_usage { Decoded::Understood } else { Decoded::Unfamiliar });
        };
        if choice.error.as_deref().is_some_and(json::is_set) {
            return Ok(Decoded::ProviderError);
        }
        // Some servers repeat the whole message in their last chunk.
        match (&choice.delta, choice.message.filter(|_| !self.has_deltas)) {
            (Some(delta), message) if message.is_none() || !frame.whole_body => {
                self.has_deltas = true;
                self.delta(delta, false, step)?;
            }
            (_, Some(message)) => self.delta(&serde_json::from_str(message.get())?, true, step)?,
            _ => {}
        }
        step.finish_with(&choice.finish_reason);
        if let Some(native) = json::optional::<Text<'_>>(choice.native_finish_reason) {
            step.finish_with(&native);
        }
        Ok(Decoded::Understood)
    }

    fn end(&mut self, step: &mut Step) {
        self.think_tags.end(step);
        self.echo.form = self.echo.form.or(self.think_tags.found().map(Form::Tags));
        let Echo { reasoning_content, form, reasoning_details, extra_content } = &self.echo;
        if step.has_calls()
            && (*reasoning_content || form.is_some() || !reasoning_details.is_empty() || !extra_content.is_empty())
            && let Ok(echo) = serde_json::to_string(&self.echo)
        {
            step.note_late_reasoning();
            step.sign_reasoning(&echo);
        }
    }
}

impl ChatDecoder {
    fn usage(&mut self, chunk: &Chunk<'_>, choice: Option<&Choice<'_>>, step: &mut Step) {
        let written = chunk.usage.or(choice.and_then(|choice| choice.usage));
        if written.or(chunk.x_groq).or(chunk.timings).is_none() {
            return;
        }
        let tokens = json::optional::<Tokens>(written);
        let tokens = tokens.or_else(|| json::optional(chunk.x_groq).map(|Groq { usage }| usage));
        if let Some(usage) = tokens.and_then(Tokens::usage) {
            self.has_usage = true;
            step.usage(usage);
        } else if let Some(timings) = json::optional::<Timings>(chunk.timings.filter(|_| !self.has_usage)) {
            step.usage(timings.into());
        }
    }

    /// Reads a delta, or a `whole` message, each of whose calls is one of its own.
    fn delta(&mut self, delta: &Delta<'_>, whole: bool, step: &mut Step) -> Result<(), MalformedFrame> {
        if delta.may_reason() {
            self.reasoning(delta, step);
        }
        match &delta.content {
            Some(Content::Text(text)) => self.think_tags.push(text, step),
            Some(Content::Parts(parts)) => parts.iter().for_each(|part| self.part(part, step)),
            None => {}
        }
        step.refusal(&delta.refusal);
        for (position, call) in (0..).zip(delta.tool_calls.iter().flatten()) {
            let arguments = json::arguments(call.function.as_ref().and_then(|function| function.arguments))?;
            let name = call.function.as_ref().map_or("", |function| &function.name);
            let index = if whole { Some(position) } else { call.index.and_then(|index| index.try_into().ok()) };
            step.call(CallFragment::partial(&arguments).id(&call.id).index(index).name(name));
            if let Some(extra) = json::optional(call.extra_content) {
                step.progress(call.extra_content.map_or(0, |raw| raw.get().len()));
                self.echo.extra_content.insert(step.current_call(), extra);
            }
        }
        Ok(())
    }

    fn part(&mut self, part: &ContentPart<'_>, step: &mut Step) {
        if matches!(&*part.r#type, "thinking" | "reasoning") {
            self.echo.form = Some(Form::Part);
            step.keep_thinking();
        }
        match (&*part.r#type, &part.thinking) {
            (_, Some(Content::Text(text))) => step.reasoning(text),
            (_, Some(Content::Parts(parts))) => parts.iter().for_each(|part| step.reasoning(&part.text)),
            ("thinking" | "reasoning", None) => step.reasoning(&part.text),
            ("refusal", None) => step.refusal(&part.refusal),
            ("" | "text" | "output_text", None) => self.think_tags.push(&part.text, step),
            _ => {}
        }
    }

    /// Servers that use two spellings put the same text in both, so only the first counts.
    fn reasoning(&mut self, delta: &Delta<'_>, step: &mut Step) {
        self.echo.reasoning_content |= !delta.reasoning_content.is_empty();
        let others = [
            (delta.reasoning, Some(Form::Reasoning)),
            (delta.reasoning_text, Some(Form::ReasoningText)),
            (delta.thinking, None),
        ];
        let read = |(raw, form)| Some((json::optional::<Text<'_>>(raw).filter(|text| !text.is_empty())?, form));
        let (other, form) = others.into_iter().find_map(read).unzip();
        self.echo.form = self.echo.form.or(form.flatten().filter(|_| !self.echo.reasoning_content));
        let plain = Some(&delta.reasoning_content).filter(|text| !text.is_empty()).or(other.as_ref());
        step.reasoning(plain.map_or("", |text| text));
        for detail in json::optional::<Vec<Map<String, Value>>>(delta.reasoning_details).into_iter().flatten() {
            if plain.is_none() {
                let text = detail.get("text").or(detail.get("summary"));
                step.reasoning(text.and_then(Value::as_str).unwrap_or_default());
            }
            if ["text", "summary", "signature", "data"].iter().any(|field| detail.get(*field).is_some_and(json::is_set))
            {
                step.progress(detail.iter().map(|(name, value)| name.len() + value.to_string().len()).sum());
                // An encrypted block has no text, and is thinking all the same.
                step.keep_thinking();
                self.keep_detail(detail, step);
            }
        }
    }

    /// Joins the fragments of a block again, as its signature covers the whole.
    fn keep_detail(&mut self, detail: Map<String, Value>, step: &mut Step) {
        let continues = |last: &&mut Map<String, Value>| {
            ["type", "index"].iter().all(|field| last.get(*field) == detail.get(*field))
                && !["signature", "data"].iter().any(|field| last.get(*field).is_some_and(json::is_set))
        };
        let Some(last) = self.echo.reasoning_details.last_mut().filter(continues) else {
            step.progress(DETAIL_BYTES);
            return self.echo.reasoning_details.push(detail);
        };
        for (name, value) in detail {
            match (last.get_mut(&name), value) {
                (Some(Value::String(text)), Value::String(more)) if name == "text" || name == "summary" => {
                    text.push_str(&more);
                }
                (_, Value::Null) => {}
                (_, value) => drop(last.insert(name, value)),
            }
        }
    }
}
