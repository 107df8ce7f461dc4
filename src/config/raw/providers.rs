use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{InOrder, SecretInput, Template, TextOr, Timeouts};
use crate::config::{Compat, HarnessFallback};

pub(in crate::config) type AgentRuntime = Option<TextOr<String, RuntimeId>>;

/// Dollars for a million tokens. A negative number is the same as none.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(inline))]
pub(in crate::config) struct Price(pub(in crate::config) Option<f64>);

objects! {
    struct Models {
        /// Providers by id. A well-known one needs no entry.
        providers: InOrder<Provider>,
        /// A file of facts about models, in models.dev's format, that overrides the built-in table.
        table: Option<String>,
    }

    struct Provider {
        /// The endpoint, such as `https://llm.example.com/v1`.
        base_url: Option<Template>,
        /// The wire protocol: one of the built-in's, such as `openai-completions` or `anthropic-messages`, or the host's.
        api: Option<String>,
        /// A key, `${NAME}` or a secret reference.
        api_key: Option<SecretInput>,
        /// `harness-login` lets a program send its own login to this endpoint. `aws-sdk` and `google-adc` let a
        /// cloud's credentials go there, and `instance-role` also those of the machine itself.
        auth: Option<String>,
        /// Bedrock's region or Vertex's location, where `baseUrl` does not name it.
        region: Option<String>,
        /// Whether to send the key as `Authorization: Bearer`, whatever the api.
        auth_header: Option<bool>,
        /// Extra request headers.
        headers: BTreeMap<String, SecretInput>,
        request: Request,
        /// The limit on one whole model request. 0 is none.
        timeout_seconds: Option<f64>,
        timeouts: Timeouts,
        /// The window of its models, in tokens.
        context_window: Option<u32>,
        /// A cap on the context that is sent.
        context_tokens: Option<u32>,
        /// A cap on output tokens.
        max_tokens: Option<u32>,
        /// Extra fields for the request body.
        params: Map<String, Value>,
        /// The runtime of its models: a harness's id, `pi` or `auto`.
        agent_runtime: AgentRuntime,
        embedded_harness: EmbeddedHarness,
        /// The runtimes that can run this provider's models.
        compatible_runtimes: Option<Vec<String>>,
        models: Vec<ModelRow>,
    }

    struct ModelRow {
        /// The provider's name for the model. Required.
        id: String,
        /// The name under which the endpoint serves it, if that is not `id`: a deployment on Azure, an ARN on Bedrock.
        deployment: Option<String>,
        /// A label for people.
        #[serde(rename = "name")]
        _name: Option<Value>,
        /// Replaces the provider's.
        api: Option<String>,
        /// Replaces the provider's.
        base_url: Option<Template>,
        /// Replaces the provider's.
        auth: Option<String>,
        /// Whether the model takes a thinking level.
        reasoning: Option<bool>,
        /// What the model reads, such as `["text", "image"]`.
        input: Option<Vec<String>>,
        cost: Option<Box<Cost>>,
        /// The model's window, in tokens.
        context_window: Option<u32>,
        /// A cap on the context that is sent.
        context_tokens: Option<u32>,
        /// A cap on output tokens.
        max_tokens: Option<u32>,
        /// Extra fields for the request body.
        params: Map<String, Value>,
        /// Extra request headers.
        headers: BTreeMap<String, SecretInput>,
        compat: Compat,
        timeouts: Timeouts,
        /// A harness's id, `pi` or `auto`.
        agent_runtime: AgentRuntime,
        embedded_harness: EmbeddedHarness,
        /// Whether, as the primary, this model turns the chain off.
        model_selection_locked: Option<bool>,
    }

    /// Dollars for a million tokens.
    struct Cost {
        /// Input that is not cached.
        input: Price,
        /// Output, reasoning included.
        output: Price,
        /// Input that is read from the cache.
        cache_read: Price,
        /// Input that is written to the cache.
        cache_write: Price,
        /// Prices by the length of the prompt.
        tiered_pricing: Vec<CostTier>,
    }

    struct CostTier {
        /// `[start, end]` or `[start]`, in prompt tokens. A tier holds until the next one starts.
        range: Vec<f64>,
        input: Price,
        output: Price,
        cache_read: Price,
        cache_write: Price,
    }

    struct RuntimeId {
        /// A harness's id, `pi` or `auto`.
        id: Option<String>,
    }

    /// What follows when the bound harness fails.
    #[serde(deny_unknown_fields)]
    struct EmbeddedHarness {
        fallback: Option<HarnessFallback>,
        /// Further tries of the harness under `pi` or `self`. Default 1.
        retry_count: Option<u32>,
    }

    struct Request {
        /// Extra request headers.
        headers: BTreeMap<String, SecretInput>,
        auth: RequestAuth,
        proxy: RequestProxy,
        /// Not supported.
        tls: Option<Value>,
    }

    struct RequestAuth {
        mode: Option<AuthMode>,
        /// The key, under `authorization-bearer`.
        token: Option<SecretInput>,
        /// The header that carries the key, under `header`.
        header_name: Option<String>,
        /// The key, under `header`.
        value: Option<SecretInput>,
        /// The text before the key, under `header`.
        prefix: Option<String>,
    }

    struct RequestProxy {
        mode: Option<ProxyMode>,
        /// The proxy, under `explicit-proxy`.
        url: Option<SecretInput>,
    }
}

words! {
    enum AuthMode { ProviderDefault, AuthorizationBearer, Header }

    enum ProxyMode { EnvProxy, ExplicitProxy }
}
