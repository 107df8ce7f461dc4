use std::mem::take;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{
    adapters::{
        builtin::{CallFragment, Decoded, Decoder, Frame, MalformedFrame, Step, json::Text},
        wire::anthropic::REDACTED,
    },
    config::Family,
    vocabulary::Usage,
};

/// Only Claude signs its reasoning. This marks another model's as its own, which goes back with its calls.
const OWN: &str = "bedrock";

/// The fields of every event that is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event<'a> {
    content_block_index: Option<u64>,
    #[serde(borrow)]
    start: Option<Box<Block<'a>>>,
    delta: Option<Block<'a>>,
    stop_reason: Text<'a>,
    usage: Option<Box<Tokens>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Block<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    tool_use: Option<Box<ToolUse<'a>>>,
    reasoning_content: Option<Box<Thought<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolUse<'a> {
    #[serde(borrow)]
    tool_use_id: Text<'a>,
    name: Text<'a>,
    r#type: Text<'a>,
    input: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Thought<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    signature: Text<'a>,
    redacted_content: Text<'a>,
}

/// `inputTokens` leaves out the cache.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let cached = tokens.cache_read_input_tokens.unwrap_or(0);
        let cache_write = tokens.cache_write_input_tokens.unwrap_or(0);
        let prompt = tokens.input_tokens.unwrap_or(0).saturating_add(cached).saturating_add(cache_write);
        Self { cached, cache_write, ..Self::new(prompt, tokens.output_tokens.unwrap_or(0)) }
    }
}

#[derive(Default)]
pub(super) struct BedrockDecoder {
    /// The open block. Only a call's is announced.
    index: Option<u64>,
    signature: String,
    redacted: Vec<u8>,
    has_unsigned_thought: bool,
    /// The block is a tool that the provider runs itself, whose input is not a call of ours.
    in_server_tool: bool,
}

impl Decoder for BedrockDecoder {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        match frame.event {
            "contentBlockDelta" | "contentBlockStart" | "messageStop" | "metadata" => {}
            "messageStart" => return Ok(Decoded::Understood),
            "contentBlockStop" => {
                self.close_block(step);
                return Ok(Decoded::Understood);
            }
            _ => return Ok(Decoded::Unfamiliar),
        }
        let event: Event<'_> = serde_json::from_str(frame.data)?;
        if event.content_block_index != self.index {
            self.close_block(step);
            self.index = event.content_block_index;
        }
        if let Some(call) = event.start.and_then(|start| start.tool_use) {
            self.in_server_tool = *call.r#type == *"server_tool_use";
            if !self.in_server_tool {
                step.call(CallFragment::partial("").id(&call.tool_use_id).index(self.index).name(&call.name));
            }
        }
        if let Some(delta) = &event.delta {
            self.delta(delta, step)?;
        }
        step.finish_with(&event.stop_reason);
        if let Some(tokens) = event.usage {
            step.usage((*tokens).into());
            if step.is_finished() {
                step.close();
            }
        }
        Ok(Decoded::Understood)
    }

    fn end(&mut self, step: &mut Step) {
        self.close_block(step);
        // Nova shows only a placeholder.
        let takes_it_back = !matches!(step.plan().route().quirks.family, Family::Claude | Family::Nova);
        if self.has_unsigned_thought && takes_it_back && step.has_calls() {
            step.sign_reasoning(OWN);
        }
    }
}

impl BedrockDecoder {
    fn delta(&mut self, delta: &Block<'_>, step: &mut Step) -> Result<(), MalformedFrame> {
        step.text(&delta.text);
        if let Some(thought) = &delta.reasoning_content {
            step.keep_thinking();
            step.reasoning(&thought.text);
            self.has_unsigned_thought |= !thought.text.is_empty();
            step.progress(thought.signature.len() + thought.redacted_content.len());
            self.signature.push_str(&thought.signature);
            let decoded = BASE64_STANDARD.decode_vec(&*thought.redacted_content, &mut self.redacted);
            decoded.map_err(|_| MalformedFrame::new("redacted reasoning is not in base64"))?;
        }
        match &delta.tool_use {
            Some(call) if self.in_server_tool => step.progress(call.input.len()),
            Some(call) => step.call(CallFragment::partial(&call.input).index(self.index)),
            None => {}
        }
        Ok(())
    }

    fn close_block(&mut self, step: &mut Step) {
        self.in_server_tool = false;
        self.has_unsigned_thought &= self.signature.is_empty() && self.redacted.is_empty();
        step.sign_reasoning(&take(&mut self.signature));
        if !self.redacted.is_empty() {
            step.sign_reasoning(&[REDACTED, &BASE64_STANDARD.encode(take(&mut self.redacted))].concat());
        }
    }
}
