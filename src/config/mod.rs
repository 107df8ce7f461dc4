//! The validated configuration: from a file, from text, from JSON or from code.

mod adjustments;
mod agent;
mod agents;
mod auth;
mod base_url;
mod builder;
mod clouds;
mod compat;
mod compile;
mod constructors;
mod env;
#[cfg(feature = "config-files")]
mod files;
mod generation;
mod known_secrets;
mod legacy;
mod loader;
mod loading;
#[cfg(feature = "mcp")]
mod mcp;
mod models;
mod no_proxy;
mod node;
mod params;
mod plugins;
mod provider_spec;
mod providers;
mod quirks;
mod raw;
mod reader;
mod ref_syntax;
mod refs;
#[cfg(feature = "cli")]
mod repair;
mod report;
mod resolve;
mod route;
#[cfg(feature = "cli")]
mod schema;
mod secret_names;
mod secrets;
mod settings;
#[cfg(test)]
mod tests;
mod tool_policy;
mod well_known;

use std::{collections::HashSet, fmt, sync::Arc};

pub(crate) use agent::{Agent, Budget};
pub use builder::{ConfigBuilder, ModelConfig, ProviderConfig};
#[cfg(feature = "builtin")]
pub(crate) use clouds::Cloud;
#[cfg(any(feature = "aws", feature = "gcp"))]
pub(crate) use clouds::{Account, SignIn};
pub use compat::Compat;
pub use env::Env;
#[cfg(feature = "config-files")]
pub use files::Format;
pub(crate) use generation::{Asked, ReplySchemas};
pub use generation::{Generation, ReplyFormat, ToolChoice};
pub use loader::Loader;
#[cfg(feature = "mcp")]
pub(crate) use mcp::{McpAddress, McpDraft, McpSettings, safe_tool_name};
pub use models::{Effort, Fact, FactSource, ModelFacts, ModelTable, Prices};
pub use no_proxy::exempt_host;
#[cfg(feature = "builtin")]
pub(crate) use params::{OUTPUT_CAPS, written_cap};
pub use provider_spec::{Endpoint, ProviderSpec};
pub(crate) use providers::harness_id;
pub use quirks::Caching;
pub(crate) use quirks::{CallIds, Quirks, SchemaFamily};
#[cfg(feature = "builtin")]
pub(crate) use quirks::{Family, NoText, ReasoningContent, ThinkingFormat};
#[cfg(feature = "cli")]
pub use repair::{Change, Repair};
pub use report::{ConfigError, Warning};
pub use route::{AuthHeader, HarnessFallback, Route, Timeouts};
pub(crate) use route::{Binding, Key};
pub(crate) use settings::{Failover, KeySelection, LoopDetection, Plugins};
pub use settings::{Limits, PluginSettings, Sandbox, Thinking, WorkspaceAccess};
#[cfg(feature = "mcp")]
pub(crate) use tool_policy::MCP_GROUP;
pub(crate) use tool_policy::ToolPolicy;
use tracing::level_filters::LevelFilter;

use crate::vocabulary::{AgentId, ProfileId, Secret};

/// A validated configuration. Clones are cheap.
///
/// The default one has no chain and sees no variables.
///
/// ```
/// use remount::config::{Config, Env};
///
/// let document = serde_json::json!({
///     "agents": {"defaults": {"model": {"primary": "anthropic/claude-opus-4-7", "fallbacks": ["ollama/llama3.2"]}}},
///     "tools": {"denny": ["exec"]},
/// });
/// let config = Config::from_json(document, &Env::process())?;
/// assert_eq!(config.warnings()[0].to_string(), "tools.denny: this key is not used; did you mean `deny`?");
/// # Ok::<(), remount::config::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Config(Arc<Inner>, Option<ModelTable>);

#[derive(Default)]
struct Inner {
    providers: providers::Providers,
    auth: auth::Auth,
    agents: agents::Agents,
    plugins: Plugins,
    #[cfg(feature = "mcp")]
    mcp_servers: Vec<McpSettings>,
    failover: Failover,
    timeouts: raw::Timeouts,
    limits: Limits,
    harness_log_level: Option<LevelFilter>,
    env: Env,
    secrets: Vec<Secret>,
    findings: report::Findings,
}

impl Config {
    /// Gives it a table of models, in place of the one that `models.table` names.
    #[must_use]
    pub fn with_model_table(self, table: ModelTable) -> Self {
        Self(self.0, Some(table))
    }

    /// What loading found. The runtime adds the candidates that it cannot run.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.findings.warnings
    }

    /// Advice on things that may well be intended, for a check-up such as `remount doctor`.
    pub fn notes(&self) -> &[Warning] {
        &self.0.findings.notes
    }

    /// The paths of the keys inside remount's sections that it does not use, and that are close to none that it does.
    pub fn unused_keys(&self) -> &[String] {
        &self.0.findings.unused_keys
    }

    /// `claw.log.level.harness`: the level for the log target `agents/harness`. The host's subscriber applies it.
    pub fn harness_log_level(&self) -> Option<LevelFilter> {
        self.0.harness_log_level
    }

    /// Whether `text` holds a key, token or secret header that this configuration knows.
    ///
    /// A host can use it to keep such variables from the programs that its tools start. Placeholders
    /// such as `not-needed`, and keys of fewer than eight bytes, do not count.
    pub fn has_secret_in(&self, text: &str) -> bool {
        self.secrets().iter().any(|secret| text.contains(secret.expose()) && !secret.is_placeholder())
    }

    /// Whether an environment variable holds a credential, be it one of this configuration's or any other.
    ///
    /// That is so if its name speaks of a key, token, secret, password or the like, or if its value holds
    /// a URL with a password, a setting such as `Password=...`, or a [known secret](Self::has_secret_in).
    pub fn is_secret_variable(&self, name: &str, value: &str) -> bool {
        secret_names::looks_secret(name) || secret_names::embeds_secret(value) || self.has_secret_in(value)
    }

    /// An agent's `workspace`, if it has one.
    pub fn workspace(&self, agent: Option<&AgentId>) -> Option<&std::path::Path> {
        self.agent(agent)?.workspace.as_deref()
    }

    /// What an agent's `sandbox` lets tools do in the workspace; `None` if it has no sandbox, or is unknown.
    ///
    /// The runtime confines only a harness's own tools. A host's tools must keep to this themselves.
    pub fn workspace_access(&self, agent: Option<&AgentId>) -> Option<WorkspaceAccess> {
        self.agent(agent)?.workspace_access
    }

    fn model_table(&self) -> Option<&ModelTable> {
        self.1.as_ref()
    }

    /// The agent of this id, or the default one.
    pub(crate) fn agent(&self, id: Option<&AgentId>) -> Option<&Agent> {
        self.0.agents.get(id)
    }

    /// The defaults, then every named agent.
    pub(crate) fn agents(&self) -> impl Iterator<Item = &Agent> {
        [&self.0.agents.defaults].into_iter().chain(self.0.agents.named.values())
    }

    /// A filter that passes over each agent whose chain would run exactly as an earlier one's.
    pub(crate) fn has_new_chain() -> impl FnMut(&&Agent) -> bool {
        let mut seen = HashSet::new();
        move |agent| agent.outlook().is_none_or(|outlook| seen.insert((outlook, agent.chain.as_ptr())))
    }

    pub(crate) fn has_profile(&self, id: &ProfileId) -> bool {
        self.0.auth.provider_of(id.as_str()).is_some()
    }

    pub(crate) fn failover(&self) -> &Failover {
        &self.0.failover
    }

    /// The sizes past which a turn is refused: `failover.limits`.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn plugins(&self) -> &Plugins {
        &self.0.plugins
    }

    /// The `plugins.entries.<id>.config` of a harness.
    pub fn plugin_settings(&self, id: &str) -> Option<&PluginSettings> {
        self.plugins().settings.get(id)
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn mcp_servers(&self) -> &[McpSettings] {
        &self.0.mcp_servers
    }

    /// The environment that it was loaded with, its own `env` included.
    pub fn env(&self) -> &Env {
        &self.0.env
    }

    /// Every key, token and secret header that any route or plugin could be given, sorted.
    pub(crate) fn secrets(&self) -> &[Secret] {
        &self.0.secrets
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("providers", &self.0.providers.entries.keys())
            .field("agents", &self.0.agents.named.keys())
            .field("chain", &self.0.agents.defaults.chain)
            .field("failover", &self.0.failover)
            .finish_non_exhaustive()
    }
}
