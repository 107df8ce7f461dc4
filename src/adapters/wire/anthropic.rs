//! The blocks and token counts of Anthropic's Messages API, for the built-in and Claude Code.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::vocabulary::{Media, Message, Part, Reasoning, Usage};

/// Opens a signature that is the data of a redacted thinking block. No base64 signature has a colon.
pub(crate) const REDACTED: &str = "redacted:";

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Block<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Document { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: Cow<'a, str>, input: &'a Value },
    ToolResult { tool_use_id: &'a str, content: Vec<Block<'a>>, is_error: bool },
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename = "base64")]
pub(crate) struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// The blocks of a projected message. An error result may hold only text, so its files stand beside it.
pub(crate) fn blocks(message: &Message) -> impl Iterator<Item = Block<'_>> {
    let files = message.results().filter(|result| result.is_error).flat_map(|result| &result.media);
    message.parts().iter().filter_map(block).chain(files.map(file))
}

/// All the tool results of a step must open the user's message.
pub(crate) fn put_results_first(content: &mut [Block<'_>]) {
    content.sort_by_key(|block| !matches!(block, Block::ToolResult { .. }));
}

fn block(part: &Part) -> Option<Block<'_>> {
    Some(match part {
        Part::Text(text) => Block::Text { text },
        Part::Media(media) => file(media),
        Part::Reasoning(Reasoning { text, signature: Some(signature), .. }) => {
            match signature.as_str().strip_prefix(REDACTED) {
                Some(data) => Block::RedactedThinking { data },
                None => Block::Thinking { thinking: text, signature: signature.as_str() },
            }
        }
        Part::Call(call) => {
            Block::ToolUse { id: call.id.as_str(), name: call.name.as_str().into(), input: &call.arguments }
        }
        Part::Result(result) => Block::ToolResult {
            tool_use_id: result.call_id.as_str(),
            content: [Block::Text { text: &result.text }]
                .into_iter()
                .chain(result.media.iter().filter(|_| !result.is_error).map(file))
                .collect(),
            is_error: result.is_error,
        },
        _ => return None,
    })
}

fn file(media: &Media) -> Block<'_> {
    let source = Source { media_type: media.mime_type(), data: media.base64() };
    if media.is_image() { Block::Image { source } } else { Block::Document { source } }
}

/// Running totals. An event has those that it knows, and `input_tokens` leaves out the cache.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub(crate) struct Tokens {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
    iterations: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

impl Tokens {
    /// Some servers write 0 for a count that they gave earlier.
    pub(crate) fn updated(self, later: Self) -> Self {
        // The server has sampled more than once, as after its own compaction, and earlier counts are of another pass.
        if later.iterations.is_some() && later.input_tokens > Some(0) && later.cache_read_input_tokens.is_some() {
            return later;
        }
        let latest = |count: fn(Self) -> Option<u64>| count(later).filter(|count| *count > 0).or(count(self));
        let thinking_tokens = latest(|tokens| tokens.output_tokens_details?.thinking_tokens);
        Self {
            input_tokens: latest(|tokens| tokens.input_tokens),
            cache_read_input_tokens: latest(|tokens| tokens.cache_read_input_tokens),
            cache_creation_input_tokens: latest(|tokens| tokens.cache_creation_input_tokens),
            output_tokens: latest(|tokens| tokens.output_tokens),
            output_tokens_details: Some(OutputDetails { thinking_tokens }),
            iterations: None,
        }
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let mut usage = Self::new(0, tokens.output_tokens.unwrap_or(0));
        usage.cached = tokens.cache_read_input_tokens.unwrap_or(0);
        usage.cache_write = tokens.cache_creation_input_tokens.unwrap_or(0);
        usage.reasoning = tokens.output_tokens_details.and_then(|details| details.thinking_tokens).unwrap_or(0);
        usage.prompt = tokens.input_tokens.unwrap_or(0).saturating_add(usage.cached).saturating_add(usage.cache_write);
        usage
    }
}
