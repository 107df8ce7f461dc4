//! How to run an MCP server, from the section `mcp` or from code.

mod secrets;
mod section;
mod settings;

pub(crate) use settings::{McpAddress, McpDraft, McpSettings, safe_tool_name};
