//! The host's handle on a server.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::{connection::Recipe, keeper::Keeper, listing::Listing, tools};
use crate::{
    config::{Config, Env, Limits, McpAddress, McpSettings},
    host::{ToolSet, ToolSource, TurnContext},
    vocabulary::{HostError, Scrubber},
};

/// An MCP server, as a source of tools for a [runtime](crate::RuntimeBuilder::tools) or
/// [one turn](crate::TurnRequest::tools). Its tools are named `SERVER__TOOL`.
///
/// It starts when a turn first needs it, and again after it has died. Clones are cheap, and share one process or
/// session. That ends when it has been idle for ten minutes, or when the last clone and the last turn are gone.
///
/// ```
/// use remount::{Config, Runtime, config::Env, mcp::McpServer};
///
/// let files = McpServer::stdio("files", "npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "/srv/notes"])
///     .build(&Env::process())?;
/// let runtime = Runtime::builder(Config::default()).tools(files).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct McpServer {
    keeper: Arc<Keeper>,
    /// The tools hold the keeper, so that they work for a whole turn. It cannot also hold them.
    compiled: Arc<Mutex<Option<Compiled>>>,
}

type Compiled = (Arc<Listing>, ToolSet);

impl McpServer {
    pub(super) fn new(settings: McpSettings, env: &Env) -> Self {
        let recipe = Recipe { scrubber: Scrubber::new(&settings.secrets), settings, env: env.clone() };
        Self { keeper: Arc::new(Keeper::new(recipe)), compiled: Arc::default() }
    }

    /// The usable servers of `mcp.servers`, for a host that
    /// [decides itself](crate::RuntimeBuilder::configured_mcp_servers) which turns get which.
    pub fn configured(config: &Config) -> Vec<Self> {
        config.mcp_servers().iter().map(|settings| Self::new(settings.clone(), config.env())).collect()
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.settings().name
    }

    /// Its command or its URL's origin, without the arguments or the path, which may hold secrets.
    pub fn address(&self) -> String {
        match &self.settings().address {
            McpAddress::Stdio { command, .. } => {
                let command = command.display().to_string();
                self.keeper.recipe().scrubber.strict().scrub(&command).into_owned()
            }
            McpAddress::Http { url, .. } => url.origin().ascii_serialization(),
        }
    }

    /// Starts it now, as a turn would, and returns its tools or why it has none.
    ///
    /// A host can check a tenant's settings with this, or spare the first turn its wait.
    pub async fn connect(&self) -> Result<ToolSet, HostError> {
        self.compile(self.keeper.listing(&Limits::default()).await).await
    }

    pub(super) fn settings(&self) -> &McpSettings {
        &self.keeper.recipe().settings
    }

    async fn compile(&self, listing: Result<Arc<Listing>, String>) -> Result<ToolSet, HostError> {
        let listing = listing.map_err(|cause| format!("the MCP server {:?} is unavailable: {cause}", self.name()))?;
        let mut compiled = self.compiled.lock().await;
        if let Some((_, tools)) = compiled.as_ref().filter(|(known, _)| Arc::ptr_eq(known, &listing)) {
            return Ok(tools.clone());
        }
        let keeper = self.keeper.clone();
        let made = tokio::task::spawn_blocking(move || (listing.clone(), tools::of(&listing, &keeper))).await?;
        Ok(compiled.insert(made).1.clone())
    }
}

#[async_trait]
impl ToolSource for McpServer {
    async fn tools(&self, turn: &TurnContext) -> Result<ToolSet, HostError> {
        if !turn.is_dry_run() {
            return self.compile(self.keeper.listing(turn.policy().limits()).await).await;
        }
        match self.keeper.known() {
            Some(listing) => self.compile(listing).await,
            None => Ok(ToolSet::new()),
        }
    }

    /// Stops the process or ends the session, and waits for that. A later turn starts it again.
    async fn shut_down(&self) {
        self.keeper.stop().await;
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("name", &self.name())
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
