//! The conversation as Converse's `messages`.

use serde::Serialize;
use serde_json::Value;

use crate::{
    adapters::{builtin::body::Exchange, wire::anthropic::REDACTED},
    config::Family,
    vocabulary::{Media, Part, Reasoning, Role, ToolResult},
};

#[derive(Serialize)]
pub(super) struct Entry<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Block<'a> {
    Text(&'a str),
    Image {
        format: &'a str,
        source: Source<'a>,
    },
    Document {
        format: &'static str,
        name: String,
        source: Source<'a>,
    },
    ToolUse {
        tool_use_id: &'a str,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
    ReasoningContent(Thought<'a>),
    CachePoint(CachePoint),
}

#[derive(Serialize)]
pub(super) struct Source<'a> {
    bytes: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Thought<'a> {
    ReasoningText {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<&'a str>,
    },
    RedactedContent(&'a str),
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "default")]
pub(super) struct CachePoint {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ttl: Option<&'static str>,
}

/// How one request writes its messages.
pub(super) struct Style {
    pub(super) family: Family,
    /// Thinking before this message is left out.
    pub(super) first_with_thinking: usize,
    pub(super) cache_point: Option<CachePoint>,
}

struct Writer<'a> {
    entries: Vec<Entry<'a>>,
    /// Results' files that cannot stand inside them.
    loose_files: Vec<Block<'a>>,
    /// Whether a result may have a status and files, and share its message.
    has_rich_results: bool,
    exchange: usize,
    documents: usize,
}

/// Roles must alternate, and tool results are the user's.
pub(super) fn entries<'a>(exchange: Exchange<'a>, style: &Style) -> Vec<Entry<'a>> {
    let mut writer = Writer {
        entries: Vec::with_capacity(2),
        loose_files: Vec::new(),
        has_rich_results: matches!(style.family, Family::Claude | Family::Nova),
        exchange: exchange.start,
        documents: 0,
    };
    for (at, message) in (exchange.start..).zip(exchange.messages) {
        if message.role() != Role::Tool {
            writer.place_loose_files();
        }
        let role = if message.role() == Role::Assistant { "assistant" } else { "user" };
        for part in message.parts() {
            let block = match part {
                Part::Text(text) => Some(Block::Text(text)),
                Part::Media(media) => Some(writer.file(media)),
                Part::Reasoning(block) => thought(block, style.family).filter(|_| at >= style.first_with_thinking),
                Part::Call(call) => {
                    Some(Block::ToolUse { tool_use_id: call.id.as_str(), name: &call.name, input: &call.arguments })
                }
                Part::Result(result) => Some(writer.result(result)),
            };
            block.into_iter().for_each(|block| writer.push(role, block));
        }
    }
    writer.place_loose_files();
    for Entry { content, .. } in writer.entries.iter_mut().filter(|_| writer.documents > 0) {
        let has = |is: fn(&Block<'_>) -> bool| content.iter().any(is);
        if has(|block| matches!(block, Block::Document { .. })) && !has(|block| matches!(block, Block::Text(_))) {
            content.push(Block::Text("(see the attached file)"));
        }
    }
    if let Some(last) = writer.entries.last_mut().filter(|last| exchange.is_last && last.role == "user") {
        last.content.extend(style.cache_point.map(Block::CachePoint));
    }
    writer.entries
}

impl<'a> Writer<'a> {
    fn push(&mut self, role: &'static str, block: Block<'a>) {
        match self.entries.last_mut() {
            Some(last) if last.role == role => last.content.push(block),
            _ => self.entries.push(Entry { role, content: vec![block] }),
        }
    }

    fn result(&mut self, result: &'a ToolResult) -> Block<'a> {
        let mut content = vec![Block::Text(&result.text)];
        for media in &result.media {
            let file = self.file(media);
            // Claude refuses a file inside an error.
            if self.has_rich_results && !result.is_error { content.push(file) } else { self.loose_files.push(file) }
        }
        let status = (self.has_rich_results && result.is_error).then_some("error");
        Block::ToolResult { tool_use_id: result.call_id.as_str(), content, status }
    }

    fn place_loose_files(&mut self) {
        if self.loose_files.is_empty() {
            return;
        }
        if !self.has_rich_results {
            self.push("assistant", Block::Text("I have the tool results."));
        }
        self.push("user", Block::Text("The tool results above came with these files:"));
        std::mem::take(&mut self.loose_files).into_iter().for_each(|file| self.push("user", file));
    }

    fn file(&mut self, media: &'a Media) -> Block<'a> {
        let source = Source { bytes: media.base64() };
        if let Some(format) = media.mime_type().strip_prefix("image/") {
            return Block::Image { format, source };
        }
        // No two documents of a request may share a name.
        self.documents += 1;
        Block::Document { format: "pdf", name: format!("document {}-{}", self.exchange, self.documents), source }
    }
}

fn thought(block: &Reasoning, family: Family) -> Option<Block<'_>> {
    let signature = block.signature.as_ref()?.as_str();
    Some(Block::ReasoningContent(match signature.strip_prefix(REDACTED) {
        Some(data) => Thought::RedactedContent(data),
        None if family == Family::Claude => Thought::ReasoningText { text: &block.text, signature: Some(signature) },
        None if block.text.is_empty() => return None,
        None => Thought::ReasoningText { text: &block.text, signature: None },
    }))
}
