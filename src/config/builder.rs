//! Configuration in code. The builders write the same document as a file would, and it is checked the same way.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;

use super::{
    Config, ConfigError, Env, HarnessFallback, Loader,
    loading::Loading,
    node::{Kind, Node},
};
use crate::vocabulary::{Api, HarnessId, Secret, millis};

/// A part of the document, or the first reason that it cannot be built.
#[derive(Debug, Clone)]
struct Draft(Result<Node, ConfigError>);

impl Draft {
    fn new() -> Self {
        Self(Ok(Kind::Object(Box::default()).into()))
    }

    fn of(value: impl Into<Value>) -> Self {
        Self(Loader::new().node(value.into()))
    }

    fn edit(self, path: &[&str], part: Self, apply: impl FnOnce(&mut Node, Node)) -> Self {
        Self(self.0.and_then(|mut node| {
            apply(node.entry(path.iter().copied()), part.0?);
            Ok(node)
        }))
    }

    fn set(self, path: &[&str], value: impl Into<Value>) -> Self {
        self.edit(path, Self::of(value), |place, part| *place = part)
    }

    fn set_dotted(self, path: &str, value: impl Into<Value>) -> Self {
        self.set(&path.splitn(Loader::new().max_depth, '.').collect::<Vec<_>>(), value)
    }

    fn push(self, path: &[&str], item: Self) -> Self {
        self.edit(path, item, |place, item| place.merge(Kind::List(vec![item]).into()))
    }

    fn extend(self, path: &[&str], items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        items.into_iter().fold(self, |draft, item| draft.push(path, Self::of(item.into())))
    }
}

/// Builds a [`Config`] in code. Text means what it does in a file, so `${NAME}` reads a variable.
///
/// ```
/// use remount::config::{Config, Env, HarnessFallback, ModelConfig, ProviderConfig};
///
/// let strong = ModelConfig::new("gpt-5.5").runtime("codex").harness_fallback(HarnessFallback::Pi);
/// let config = Config::builder()
///     .primary("openai/gpt-5.5")
///     .fallback("lab/qwen3")
///     .provider(ProviderConfig::new("openai").model(strong))
///     .provider(ProviderConfig::new("lab").base_url("http://127.0.0.1:8080/v1"))
///     .profile("openai:team", "${TEAM_KEY}")
///     .deny_tools(["exec"])
///     .set("failover.maxCompactions", 2)
///     .build(&Env::from_iter([("TEAM_KEY", "sk-example")]))?;
/// assert!(config.warnings().is_empty());
/// # Ok::<(), remount::config::ConfigError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ConfigBuilder(Draft);

impl ConfigBuilder {
    pub(super) fn new() -> Self {
        Self(Draft::new())
    }

    /// Sets the model to try first: a ref or an alias.
    pub fn primary(self, model: impl Into<String>) -> Self {
        Self(self.0.set(&["agents", "defaults", "model", "primary"], model.into()))
    }

    /// Adds a model to the end of the chain.
    pub fn fallback(self, model: impl Into<String>) -> Self {
        Self(self.0.extend(&["agents", "defaults", "model", "fallbacks"], [model]))
    }

    /// Adds a provider, or adds to one of the same id.
    pub fn provider(self, provider: ProviderConfig) -> Self {
        Self(self.0.edit(&["models", "providers", &provider.id], provider.draft, Node::merge))
    }

    /// Adds a key under an id of the form `provider:name`. Keys are tried in the order that they are added.
    pub fn profile(self, id: &str, key: impl Into<Secret>) -> Self {
        Self(self.0.set(&["auth", "profiles", id, "apiKey"], key.into().expose()))
    }

    /// Sets the start of every turn's system prompt.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        self.set("agents.defaults.instructions", text.into())
    }

    /// Adds to the only tools that may run: names, groups or patterns.
    pub fn allow_tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(self.0.extend(&["tools", "allow"], tools))
    }

    /// Adds to the tools that may not run.
    pub fn deny_tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(self.0.extend(&["tools", "deny"], tools))
    }

    /// Sets how many key rotations, compactions and repeats one turn may use.
    pub fn max_retries(self, count: usize) -> Self {
        self.set("failover.maxRetries", count)
    }

    /// Sets the waits before repeats of something that already failed. The last one repeats.
    pub fn backoff(self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.set("failover.backoffMs", Value::from_iter(waits.into_iter().map(millis)))
    }

    /// Sets the pauses after successive failures. The last one repeats.
    pub fn cooldown(self, pauses: impl IntoIterator<Item = Duration>) -> Self {
        self.set("failover.cooldownMs", Value::from_iter(pauses.into_iter().map(millis)))
    }

    /// Sets the limit on a whole turn. Zero is no limit.
    pub fn turn_timeout(self, limit: Duration) -> Self {
        self.set("agents.defaults.timeoutSeconds", limit.as_secs_f64())
    }

    /// Sets any other key, by its dotted path. Keys that themselves hold a dot go inside `value`.
    pub fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self(self.0.set_dotted(path, value))
    }

    /// Checks the configuration. Errors name keys by their paths in a file.
    pub fn build(self, env: &Env) -> Result<Config, ConfigError> {
        let loader = Loader::new();
        loader.compile(self.0.0?, Loading::new(loader.max_bytes, env, PathBuf::new()))
    }
}

/// An entry of `models.providers`, for [`ConfigBuilder::provider`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ProviderConfig {
    id: String,
    draft: Draft,
}

impl ProviderConfig {
    /// An entry that sets nothing yet. A well-known provider keeps its endpoint and its key variable.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), draft: Draft::new() }
    }

    /// Sets the endpoint.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.set("baseUrl", url.into())
    }

    /// Sets the wire protocol.
    pub fn api(self, api: impl Into<Api>) -> Self {
        self.set("api", api.into().as_str())
    }

    /// Sets the key.
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        self.set("apiKey", key.into().expose())
    }

    /// Adds a request header.
    pub fn header(self, name: &str, value: impl Into<Secret>) -> Self {
        Self { draft: self.draft.set(&["headers", name], value.into().expose()), ..self }
    }

    /// Binds its models to a harness.
    pub fn runtime(self, harness: impl Into<HarnessId>) -> Self {
        self.set("agentRuntime", harness.into().as_str())
    }

    /// Sets what follows when the bound harness fails.
    pub fn harness_fallback(self, fallback: HarnessFallback) -> Self {
        self.set("embeddedHarness.fallback", fallback.as_str())
    }

    /// Adds a model row. A model needs one only to have settings of its own.
    pub fn model(self, model: ModelConfig) -> Self {
        Self { draft: self.draft.push(&["models"], model.0), ..self }
    }

    /// Sets any other key of the entry, by its dotted path.
    pub fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self { draft: self.draft.set_dotted(path, value), ..self }
    }
}

/// A provider's model row, for [`ProviderConfig::model`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ModelConfig(Draft);

impl ModelConfig {
    /// A row for the model that the provider knows by this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self(Draft::new()).set("id", id.into())
    }

    /// Binds the model to a harness.
    pub fn runtime(self, harness: impl Into<HarnessId>) -> Self {
        self.set("agentRuntime", harness.into().as_str())
    }

    /// Sets what follows when the bound harness fails.
    pub fn harness_fallback(self, fallback: HarnessFallback) -> Self {
        self.set("embeddedHarness.fallback", fallback.as_str())
    }

    /// Says whether the model takes a thinking level.
    pub fn reasoning(self, reasoning: bool) -> Self {
        self.set("reasoning", reasoning)
    }

    /// Sets the model's window, in tokens.
    pub fn context_window(self, tokens: u32) -> Self {
        self.set("contextWindow", tokens)
    }

    /// Sets any other key of the row, by its dotted path, such as `params.temperature`.
    pub fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self(self.0.set_dotted(path, value))
    }
}
