//! The configured MCP servers.

use remount::Config;
use serde::Serialize;

use crate::wording;

#[derive(Serialize)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(super) struct Server {
    name: String,
    address: String,
    /// How many it offers, if it was probed.
    tools: Option<usize>,
    warnings: Vec<String>,
    pub(super) problem: Option<String>,
}

impl Server {
    pub(super) fn branch(&self) -> (String, Vec<String>) {
        let count = self.tools.map(|count| format!(", {count} tool{}", if count == 1 { "" } else { "s" }));
        let findings = self.problem.iter().chain(&self.warnings).map(|finding| wording::detail(finding));
        (format!("{}: {}{}", self.name, self.address, count.unwrap_or_default()), findings.collect())
    }
}

/// To probe, it starts them all, and stops them again.
#[cfg(feature = "mcp")]
pub(super) async fn survey(config: &Config, probe: bool) -> Vec<Server> {
    use remount::{mcp::McpServer, tool::ToolSource};

    let look_at = async |server: McpServer| {
        let (name, address) = (server.name().to_owned(), server.address());
        let mut report = Server { name, address, tools: None, warnings: Vec::new(), problem: None };
        if probe {
            match server.connect().await {
                Ok(tools) => (report.tools, report.warnings) = (Some(tools.specs().count()), tools.warnings().to_vec()),
                Err(error) => report.problem = Some(error.to_string()),
            }
            server.shut_down().await;
        }
        report
    };
    futures::future::join_all(McpServer::configured(config).into_iter().map(look_at)).await
}

#[cfg(not(feature = "mcp"))]
pub(super) async fn survey(_: &Config, _probe: bool) -> Vec<Server> {
    Vec::new()
}
