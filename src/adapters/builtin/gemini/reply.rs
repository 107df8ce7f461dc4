use serde::Deserialize;
use serde_json::value::RawValue;

use super::signature::Owner;
use crate::{
    adapters::builtin::{
        CallFragment, Decoded, Decoder, Finish, Frame, MalformedFrame, Step,
        json::{self, Text},
    },
    vocabulary::{Media, Reason, Usage},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    usage_metadata: Option<Tokens>,
    prompt_feedback: Option<Feedback<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Text<'a>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Text<'a>,
    function_call: Option<Box<Call<'a>>>,
    inline_data: Option<Box<Blob<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    name: Text<'a>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Blob<'a> {
    #[serde(borrow)]
    mime_type: Text<'a>,
    data: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

impl Tokens {
    /// Vertex sends the object without counts until the last chunk.
    fn usage(&self) -> Option<Usage> {
        let reasoning = self.thoughts_token_count.unwrap_or(0);
        let prompt = self.prompt_token_count?.saturating_add(self.tool_use_prompt_token_count.unwrap_or(0));
        let usage = Usage::new(prompt, self.candidates_token_count.unwrap_or(0).saturating_add(reasoning));
        Some(Usage { cached: self.cached_content_token_count.unwrap_or(0), reasoning, ..usage })
    }
}

#[derive(Default)]
pub(super) struct GeminiDecoder {
    calls: usize,
}

impl Decoder for GeminiDecoder {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        // A relay that drops `alt=sse` answers with a list of the chunks.
        if frame.whole_body && frame.data.starts_with('[') {
            let chunks: Vec<Chunk<'_>> = serde_json::from_str(frame.data)?;
            let read: Result<Vec<_>, _> = chunks.iter().map(|chunk| self.chunk(chunk, step)).collect();
            let is_error = read?.contains(&Decoded::ProviderError);
            return Ok(match () {
                () if is_error => Decoded::ProviderError,
                () if step.is_finished() => Decoded::Understood,
                () => Decoded::Unfamiliar,
            });
        }
        match serde_json::from_str(frame.data) {
            Ok(chunk) => self.chunk(&chunk, step),
            Err(error) => json::unreadable(frame, error, |_| false),
        }
    }

    fn end(&mut self, step: &mut Step) {
        // An answer's signature comes after its text, and the transcript keeps none that ends a message.
        if self.calls == 0 {
            step.note_late_reasoning();
        }
    }
}

impl GeminiDecoder {
    fn chunk(&mut self, chunk: &Chunk<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        if let Some(usage) = chunk.usage_metadata.as_ref().and_then(Tokens::usage) {
            step.usage(usage);
        }
        if json::optional(chunk.error).is_some_and(|error| json::is_set(&error)) {
            return Ok(Decoded::ProviderError);
        }
        let blocked = chunk.prompt_feedback.as_ref().map_or("", |feedback| &feedback.block_reason);
        if !blocked.is_empty() && !blocked.ends_with("UNSPECIFIED") {
            step.finish(Finish::failed(Reason::ContentPolicy, blocked));
            return Ok(Decoded::Understood);
        }
        let Some(candidate) = chunk.candidates.iter().flatten().find(|it| it.index.unwrap_or(0) == 0) else {
            return Ok(if chunk.usage_metadata.is_some() { Decoded::Understood } else { Decoded::Unfamiliar });
        };
        for part in candidate.content.iter().flat_map(|content| content.parts.iter().flatten()) {
            self.part(part, step)?;
        }
        step.finish_with(&candidate.finish_reason);
        Ok(Decoded::Understood)
    }

    fn part(&mut self, part: &Part<'_>, step: &mut Step) -> Result<(), MalformedFrame> {
        let sign = |owner: Owner, step: &mut Step| {
            if !part.thought_signature.is_empty() {
                step.sign_reasoning(&owner.keep(&part.thought_signature));
            }
        };
        if let Some(call) = &part.function_call {
            sign(Owner::Call(self.calls), step);
            let arguments = json::arguments(call.args)?;
            step.call(CallFragment::whole(&arguments).id(&call.id).index(Some(self.calls as u64)).name(&call.name));
            self.calls += 1;
        } else if part.thought == Some(true) {
            step.reasoning(part.text.as_deref().unwrap_or_default());
            sign(Owner::Thought, step);
        } else if let Some(text) = &part.text {
            sign(Owner::Text, step);
            step.text(text);
        } else if let Some(blob) = &part.inline_data {
            let media = Media::from_base64(&blob.mime_type, &blob.data);
            step.media(media.ok_or_else(|| MalformedFrame::new("a file is not in base64"))?);
        }
        Ok(())
    }
}
