//! The lines of `stream-json` that are used. Unknown kinds are skipped; a known kind must parse.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::adapters::{
    programs::limits::ResetTime,
    wire::{
        anthropic::{self, Tokens},
        jsonrpc, mcp,
    },
};

/// The MCP server that stands for the host's tools.
pub(super) const HOST_SERVER: &str = "host";
/// The permission rule for all of them. The gate decides instead.
pub(super) const HOST_RULE: &str = "mcp__host";
/// What the model sees before the name of each.
pub(super) const HOST_PREFIX: &str = "mcp__host__";

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Incoming {
    StreamEvent {
        event: StreamEvent,
    },
    /// One finished block of the model's message, or an error dressed as one.
    Assistant(AssistantLine),
    /// Tool results, or a nudge that Claude Code wrote itself.
    User {
        message: ReceivedMessage,
    },
    Result(TurnResult),
    /// It comes before the error of a request that met a subscription's limit.
    RateLimitEvent {
        #[serde(default)]
        rate_limit_info: Allowance,
    },
    ControlRequest {
        request_id: String,
        request: Control,
    },
    ControlResponse {
        response: ControlResponse,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Allowance {
    status: String,
    resets_at: Option<ResetTime>,
    is_using_overage: bool,
}

impl Allowance {
    /// When requests will be taken again, if they are being turned away.
    pub(super) fn spent_until(&self) -> Option<ResetTime> {
        self.resets_at.filter(|_| self.status == "rejected" && !self.is_using_overage)
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StreamEvent {
    MessageStart {
        message: Started,
    },
    ContentBlockStart {
        content_block: Opened,
    },
    ContentBlockDelta {
        delta: Delta,
    },
    MessageDelta {
        delta: Stop,
        usage: Option<Tokens>,
    },
    /// It comes after a cut stream too.
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct Started {
    pub(super) usage: Option<Tokens>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Opened {
    #[serde(alias = "redacted_thinking")]
    Thinking,
    ToolUse {
        id: String,
        name: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct Stop {
    pub(super) stop_reason: Option<StopReason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StopReason {
    #[serde(alias = "model_context_window_exceeded")]
    MaxTokens,
    Refusal,
    PauseTurn,
    #[serde(other)]
    Finished,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type")]
pub(super) enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "input_json_delta")]
    Arguments { partial_json: String },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct AssistantLine {
    pub(super) message: ReceivedMessage,
    #[serde(default)]
    pub(super) is_api_error_message: bool,
    #[serde(flatten)]
    pub(super) error: ApiError,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct ApiError {
    /// The broad class, such as `billing_error`.
    pub(super) error: Option<String>,
    /// The precise cause, such as `no_credential`.
    pub(super) api_error: Option<String>,
    pub(super) api_error_status: Option<u16>,
    /// The provider's own `error.type`.
    pub(super) api_error_type: Option<String>,
    pub(super) api_error_params: Option<ApiErrorParams>,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct ApiErrorParams {
    pub(super) server_message: Option<String>,
    pub(super) connection_code: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct ReceivedMessage {
    pub(super) id: Option<String>,
    pub(super) content: Content,
    pub(super) stop_reason: Option<StopReason>,
    /// It is unfinished if the reply comes as a stream.
    pub(super) usage: Option<Tokens>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl Content {
    pub(super) fn into_blocks(self) -> Vec<Block> {
        match self {
            Self::Text(text) => vec![Block::Text { text }],
            Self::Blocks(blocks) => blocks,
        }
    }

    pub(super) fn into_text(self) -> String {
        let texts = self.into_blocks().into_iter().filter_map(|block| match block {
            Block::Text { text } => Some(text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        #[serde(default)]
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        content: Option<Content>,
        #[serde(default)]
        is_error: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct TurnResult {
    /// `subtype` says `success` even when this is set.
    pub(super) is_error: bool,
    pub(super) result: Option<String>,
    #[serde(default)]
    pub(super) errors: Vec<String>,
    pub(super) terminal_reason: Option<String>,
    pub(super) usage: Option<Tokens>,
    #[serde(flatten)]
    pub(super) error: ApiError,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum Control {
    McpMessage {
        message: jsonrpc::Incoming,
    },
    CanUseTool {
        tool_name: String,
        input: Value,
        tool_use_id: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct ControlResponse {
    pub(super) error: Option<String>,
    pub(super) response: Option<Greeting>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Greeting {
    pub(super) claude_code_version: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Outgoing<'a> {
    ControlRequest {
        request_id: &'static str,
        request: Command<'a>,
    },
    ControlResponse {
        response: Reply<'a>,
    },
    User {
        message: SentMessage<'a>,
        /// Without it, `/command` is run and `@file` is read.
        client_composed: bool,
        #[serde(rename = "shouldQuery")]
        should_query: bool,
    },
    Assistant {
        message: SentMessage<'a>,
    },
}

#[derive(Debug, Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Command<'a> {
    Initialize { sdk_mcp_servers: &'a [&'a str], system_prompt: [&'a str; 1] },
    Interrupt,
}

#[derive(Debug, Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum Reply<'a> {
    Success { request_id: &'a str, response: Answer },
    Error { request_id: &'a str, error: &'a str },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Answer {
    Mcp { mcp_response: mcp::Response },
    Permission(Decision),
}

#[derive(Debug, Serialize)]
#[serde(tag = "behavior", rename_all = "snake_case")]
pub(super) enum Decision {
    Allow,
    Deny { message: String },
}

#[derive(Debug, Serialize)]
pub(super) struct SentMessage<'a> {
    pub(super) role: &'static str,
    /// Signed reasoning is sent only to the model that its message names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model: Option<&'a str>,
    pub(super) content: Vec<anthropic::Block<'a>>,
}
