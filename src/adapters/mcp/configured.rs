//! The servers of `mcp.servers`, from one configuration to the next.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{server::McpServer, stdio};
use crate::{
    adapters::programs::process::Program,
    config::Config,
    host::{ToolSet, ToolSource, TurnContext},
    vocabulary::HostError,
};

#[derive(Default)]
pub(crate) struct ConfiguredServers(Mutex<Vec<(McpServer, Option<Program>)>>);

impl ConfiguredServers {
    /// A server keeps its process while its settings and what it inherits stay the same. One that is dropped here
    /// ends with the last turn that has its tools.
    pub(crate) fn sources(&self, config: &Config) -> Vec<Arc<dyn ToolSource>> {
        let mut current = self.0.lock();
        let servers = config.mcp_servers().iter().map(|settings| {
            let program = stdio::locate(settings, config.env());
            let kept = current.iter().find(|(server, before)| server.settings() == settings && *before == program);
            kept.cloned().unwrap_or_else(|| (McpServer::new(settings.clone(), config.env()), program))
        });
        *current = servers.collect();
        current.iter().map(|(server, _)| Arc::new(Configured(server.clone(), config.clone())) as _).collect()
    }
}

/// Nothing confines a server, so an agent with a sandbox gets only the tools that the operator names for it.
struct Configured(McpServer, Config);

#[async_trait]
impl ToolSource for Configured {
    async fn tools(&self, turn: &TurnContext) -> Result<ToolSet, HostError> {
        let Self(server, config) = self;
        match config.agent(turn.policy().agent()).and_then(|agent| agent.sandbox_tools.as_ref()) {
            None => server.tools(turn).await,
            Some(rule) if rule.allows_any() => Ok(server.tools(turn).await?.filter(|spec| rule.admits(spec))),
            Some(_) => {
                let remedy = "name its tools in `tools.sandbox.tools.alsoAllow`";
                Err(format!(
                    "the agent has a sandbox, which cannot confine the MCP server {:?}; {remedy}",
                    server.name()
                )
                .into())
            }
        }
    }

    async fn shut_down(&self) {
        self.0.shut_down().await;
    }
}
