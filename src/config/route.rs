use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    clouds::{Cloud, SignIn},
    compat::Compat,
    generation::Generation,
    models::{FactSource, ModelFacts},
    params::CacheRetention,
    quirks::{Caching, Quirks},
    report::Warning,
    settings::Thinking,
};
use crate::vocabulary::{Api, Failure, Fingerprint, HarnessId, ModelRef, ProfileId, ProviderId, Reason, Secret, Usage};

/// Everything that the configuration says about reaching one model.
#[derive(Debug, Clone)]
pub struct Route {
    pub(crate) model: ModelRef,
    /// The plugin's alias for the provider, if the ref was written with one.
    pub(crate) provider_alias: Option<ProviderId>,
    pub(crate) api: Api,
    pub(crate) base_url: Option<String>,
    pub(super) deployment: Option<String>,
    /// The cloud whose form of the api is spoken.
    #[cfg_attr(not(feature = "builtin"), expect(dead_code, reason = "only the built-in writes requests"))]
    pub(crate) cloud: Option<Cloud>,
    /// How the built-in signs in for an attempt that has no key.
    pub(crate) sign_in: Option<SignIn>,
    pub(crate) auth_header: AuthHeader,
    pub(crate) headers: Vec<(String, Secret)>,
    /// The digest of those headers that hold a credential, a URL's login included.
    pub(crate) login: Option<Fingerprint>,
    pub(crate) proxy: Option<Secret>,
    pub(crate) params: Map<String, Value>,
    pub(crate) generation: Generation,
    /// A line on each of the `params` that the route never takes as it was written.
    pub(crate) adjustments: Vec<String>,
    /// The same route without its tool choice, if it has one.
    pub(crate) after_first_step: Option<Arc<Route>>,
    pub(crate) compat: Compat,
    pub(crate) quirks: Quirks,
    pub(crate) timeouts: Timeouts,
    pub(crate) reasoning: bool,
    /// What the model reads, in lower case; `None` where that is unknown.
    pub(crate) input: Option<Vec<String>>,
    pub(crate) facts: ModelFacts,
    pub(super) cache_retention: Option<CacheRetention>,
    pub(crate) context_window: Option<u32>,
    /// The cap on the context that is sent: `contextTokens`, or the model's own limit on a prompt if that is lower.
    pub(crate) context_tokens: Option<u32>,
    pub(crate) max_tokens: Option<u32>,
    /// Whether `max_tokens` comes from `params`. A row's own only describes the model.
    pub(crate) caps_by_params: bool,
    /// Distinct secrets, in the order to try them. A ref's own profile comes first.
    pub(crate) keys: Vec<Key>,
    /// The first OAuth profile without a key, which stands for a harness's own login, and its place among `keys`.
    pub(crate) login_profile: Option<(usize, ProfileId)>,
    pub(crate) allows_harness_login: bool,
    pub(crate) is_official: bool,
    /// The endpoint is neither on this machine nor on a private network.
    pub(crate) is_remote: bool,
    /// The profile that the ref named.
    pub(crate) preferred_profile: Option<ProfileId>,
    /// The provider's `auth.order`, which `keys` already follows.
    pub(crate) profile_order: Vec<ProfileId>,
    /// Why the built-in cannot call this route when no key turns up; `None` if it needs no key.
    pub(crate) missing_key: Option<Failure>,
    /// Why no harness can run this route, such as an unknown provider.
    pub(crate) disabled: Option<Failure>,
    pub(crate) binding: Binding,
    pub(crate) locked: bool,
    /// The operator wrote headers, params, a proxy, compat switches or a request timeout.
    pub(crate) has_overrides: bool,
    /// The runtimes that the provider declares compatible; `None` if it declares nothing.
    pub(crate) compatible_runtimes: Option<Vec<HarnessId>>,
}

impl Route {
    /// The provider and the model id to send.
    pub fn model(&self) -> &ModelRef {
        &self.model
    }

    /// The name under which the endpoint serves the model: its row's `deployment`, else its id.
    pub fn served_name(&self) -> &str {
        self.deployment.as_deref().unwrap_or(self.model.id())
    }

    /// The wire protocol.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The endpoint, without a trailing `/`; `None` if only a harness knows it.
    pub fn base_url(&self) -> Option<&str> {
        self.base_url.as_deref()
    }

    /// How the key is sent.
    pub fn auth_header(&self) -> &AuthHeader {
        &self.auth_header
    }

    /// Whether the endpoint is a well-known provider's own service, and so neither a relay nor a local server.
    pub fn is_official(&self) -> bool {
        self.is_official
    }

    /// Whether the operator wrote `auth: "harness-login"`. Otherwise a program's own login may go only to its maker.
    pub fn allows_harness_login(&self) -> bool {
        self.allows_harness_login
    }

    /// Extra request headers, with valid lower-case names and valid values.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The URL of the proxy to go through, which may hold a password.
    pub fn proxy(&self) -> Option<&Secret> {
        self.proxy.as_ref()
    }

    /// Extra fields for the request body: the provider's and the row's as they are written, and the agent's and
    /// the request's in this api's words.
    pub fn params(&self) -> &Map<String, Value> {
        &self.params
    }

    /// The settings of the request and of the agent's `params`, as far as this api and model take them.
    pub fn generation(&self) -> &Generation {
        &self.generation
    }

    /// The server's departures from its api.
    pub fn compat(&self) -> &Compat {
        &self.compat
    }

    /// The timers for this model.
    pub fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    /// The model's window in tokens, if it is known.
    pub fn context_window(&self) -> Option<u32> {
        self.context_window
    }

    /// The cap on output tokens, if one is configured.
    pub fn max_tokens(&self) -> Option<u32> {
        self.max_tokens
    }

    /// The dollars that one model request costs; `None` if a price that it needs is unknown.
    pub fn cost_usd(&self, usage: Usage) -> Option<f64> {
        self.facts.cost(usage, self.caching() == Caching::Long)
    }

    /// What is known of the model, and where each fact comes from.
    pub fn facts(&self) -> &ModelFacts {
        &self.facts
    }

    /// How its prompts are to be cached.
    pub fn caching(&self) -> Caching {
        self.quirks.caching
    }

    /// A warning for each setting that this model cannot honour on this harness.
    pub(crate) fn unmet_settings(&self, thinking: Option<Thinking>, harness: &HarnessId, path: &str) -> Vec<Warning> {
        let model = &self.model;
        let mut warnings = Vec::new();
        if thinking > Some(Thinking::Off) && !self.reasoning && self.facts.reasoning.source != FactSource::Row {
            let message = format!("{model} is not known to reason, so it gets no thinking level");
            warnings.push(Warning::new(path, message, "write `reasoning: true` in its row, or `false` to confirm"));
        }
        warnings.extend(self.refused_sampling(thinking, path).filter(|_| *harness == HarnessId::PI));
        if self.quirks.refuses_tools() && *harness == HarnessId::PI {
            let message = format!("{model} cannot stop reasoning, and OpenAI refuses that beside tools over chat");
            let remedy =
                "write `api: \"openai-responses\"`, or `compat.supportsReasoningEffort: true` if its relay takes both";
            warnings.push(Warning::new(path, message, remedy));
        }
        let unmet = match (self.cache_retention, self.caching()) {
            (None | Some(CacheRetention::None), _) => None,
            _ if *harness != HarnessId::PI => Some(format!("{harness} does its own caching")),
            (_, Caching::None) => Some("its provider cannot be asked to cache".into()),
            (Some(CacheRetention::Long), Caching::SessionKey) => Some("OpenAI decides how long it caches".into()),
            _ => None,
        };
        warnings.extend(unmet.map(|why| {
            let message = format!("`cacheRetention` has no effect on {model}: {why}");
            Warning::new(path, message, "set it only for the models that take it")
        }));
        warnings
    }

    /// Whether the model takes a thinking level.
    pub fn reasons(&self) -> bool {
        self.reasoning
    }

    /// Whether one of the [headers](Self::headers) holds a credential.
    pub fn has_credential_header(&self) -> bool {
        self.login.is_some()
    }

    /// What to tell the operator if no key turns up; `None` if the route needs no key.
    pub fn missing_key(&self) -> Option<&str> {
        self.missing_key.as_ref().map(Failure::detail)
    }

    /// The names of the settings that only a harness that writes the request body can honour, such as
    /// `params.temperature`. Any other harness [ignores](crate::harness::AgentHarness::ignores) them.
    pub fn body_settings(&self, sends_output_cap: bool) -> Vec<String> {
        // The plan applies these to tools and transcripts, on every harness.
        let compat = Compat {
            supports_tools: None,
            requires_assistant_after_tool_result: None,
            tool_schema_profile: None,
            unsupported_tool_schema_keywords: Vec::new(),
            ..self.compat.clone()
        };
        let cap = (self.caps_by_params && !sends_output_cap).then_some("maxTokens");
        let params = self.params.keys().map(String::as_str).chain(cap).map(|name| format!("params.{name}"));
        params.chain((compat != Compat::default()).then(|| "compat".into())).collect()
    }
}

/// How a route's key is sent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuthHeader {
    /// As the api usually does.
    #[default]
    ApiDefault,
    /// As `Authorization: Bearer`, whatever the api.
    Bearer,
    /// In a header of the operator's choice.
    #[non_exhaustive]
    Custom {
        /// The header's name, in lower case.
        name: String,
        /// The text before the key.
        prefix: String,
    },
}

/// A key from the configuration.
#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(crate) profile: Option<ProfileId>,
    pub(crate) secret: Secret,
    pub(crate) fingerprint: Fingerprint,
}

/// The timers of one route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeouts {
    /// For a connection, or for a harness's start and login.
    pub connect: Duration,
    /// From a model request to its first output.
    pub first_output: Duration,
    /// Between outputs.
    pub idle: Duration,
    /// Between outputs while a block of thinking is open.
    pub thinking_idle: Duration,
    /// For one whole model request.
    pub request: Option<Duration>,
}

/// Which runtime the operator asked for, and what may replace it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Binding {
    /// `None` is `auto`. Spellings of the built-in are already `pi`; plugins' aliases are not resolved.
    pub(crate) runtime: Option<HarnessId>,
    /// Whether `runtime` came from the provider's entry, not from a model's.
    pub(crate) from_provider: bool,
    pub(crate) fallback: Option<HarnessFallback>,
    pub(crate) retry_count: u32,
}

/// What follows when a model's bound harness fails: `embeddedHarness.fallback`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum HarnessFallback {
    /// Fresh tries, then the built-in harness.
    #[serde(rename = "pi", alias = "openclaw", alias = "builtin-openclaw-harness")]
    Pi,
    /// Fresh tries, never the built-in. Written `self`.
    #[serde(rename = "self")]
    SelfOnly,
    /// No retry and no built-in.
    #[serde(rename = "none")]
    None,
}

impl HarnessFallback {
    /// Whether the built-in may stand in for a bound harness that failed for `reason`.
    pub(crate) fn allows_builtin(setting: Option<Self>, reason: Reason) -> bool {
        // The operator's kill switch is consent, unless the model says otherwise.
        setting.map_or(reason == Reason::PluginDisabled, |setting| setting == Self::Pi)
    }

    /// The spelling in a configuration file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pi => "pi",
            Self::SelfOnly => "self",
            Self::None => "none",
        }
    }
}
