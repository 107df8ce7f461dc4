//! The tools that `run --tools` can offer.

mod exec;
mod files;
mod group;

use remount::{AgentId, Config, RuntimeBuilder, TurnRequest, config::WorkspaceAccess};

use crate::{
    args::{ToolName, Tooling},
    terminal::note,
};

/// Registers the tools that were asked for. Each request must then be [confined](confine).
pub(crate) fn offer(mut builder: RuntimeBuilder, args: &Tooling, config: &Config) -> RuntimeBuilder {
    builder = builder.configured_mcp_servers(false);
    for tool in asked_for(args) {
        builder = match tool {
            ToolName::Read => builder.tool(files::read_spec(), files::read),
            ToolName::Write => builder.tool(files::write_spec(), files::write),
            ToolName::Exec => builder.tool(exec::Exec::spec(), exec::Exec::new(config, &args.pass_env)),
            ToolName::Mcp => builder.configured_mcp_servers(true),
        };
    }
    builder
}

/// Takes from the request the tools that the agent's sandbox forbids, and says which need approval.
pub(crate) fn confine(
    mut request: TurnRequest,
    args: &Tooling,
    config: &Config,
    agent: Option<&AgentId>,
) -> TurnRequest {
    for tool in asked_for(args) {
        if let Some(why) = config.workspace_access(agent).and_then(|access| refusal(tool, access)) {
            note(format_args!("warning: {why}"));
            request = request.deny_tool(tool.as_str());
        }
    }
    args.ask.iter().fold(request, |request, tool| request.require_approval(tool.as_str()))
}

fn asked_for(args: &Tooling) -> impl Iterator<Item = ToolName> {
    [ToolName::Read, ToolName::Write, ToolName::Exec, ToolName::Mcp]
        .into_iter()
        .filter(|tool| args.tools.contains(tool))
}

fn refusal(tool: ToolName, access: WorkspaceAccess) -> Option<&'static str> {
    match (tool, access) {
        (ToolName::Exec, _) => Some("exec is left out: the agent has a sandbox, and remount cannot confine a command"),
        // The runtime itself keeps servers from an agent with a sandbox.
        (ToolName::Mcp, _) => None,
        (_, WorkspaceAccess::ReadWrite) | (ToolName::Read, WorkspaceAccess::ReadOnly) => None,
        (ToolName::Read, _) => {
            Some("read is left out: the agent's sandbox.workspaceAccess is neither \"ro\" nor \"rw\"")
        }
        (ToolName::Write, _) => Some("write is left out: the agent's sandbox.workspaceAccess is not \"rw\""),
    }
}
