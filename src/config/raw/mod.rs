//! The document's keys and types. The doc comments become the descriptions in the JSON Schema.

/// Declares objects whose keys are in camel case and all optional.
macro_rules! objects {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
        #[serde(default, rename_all = "camelCase")]
        $(#[$meta])*
        pub(in crate::config) struct $name {
            $($(#[$field_meta])* pub(in crate::config) $field: $type,)*
        }
    )*};
}

/// Declares sets of words, written in kebab case.
macro_rules! words {
    ($($(#[$meta:meta])* enum $name:ident { $($variants:tt)* })*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
        #[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
        #[serde(rename_all = "kebab-case")]
        $(#[$meta])*
        pub(in crate::config) enum $name { $($variants)* }
    )*};
}

mod agents;
#[cfg(feature = "mcp")]
mod mcp;
mod providers;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

#[cfg(feature = "mcp")]
pub(super) use self::mcp::*;
pub(super) use self::{agents::*, providers::*};
use super::{KeySelection, Limits};

/// Text in which `${NAME}` stands for an environment variable.
#[derive(Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(inline))]
pub(super) struct Template(pub(super) String);

#[derive(Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(untagged, inline))]
pub(super) enum TextOr<Text, Object> {
    Text(Text),
    Object(Object),
}

/// A value that is read later: its place in `Loading::set_aside`.
#[derive(Deserialize)]
pub(super) struct Aside(pub(super) usize);

/// A map whose entries keep the order in which they are written.
#[derive(Default)]
#[cfg_attr(
    feature = "cli",
    derive(schemars::JsonSchema),
    schemars(inline, description = "", bound = "T: schemars::JsonSchema")
)]
pub(super) struct InOrder<T>(
    #[cfg_attr(feature = "cli", schemars(with = "BTreeMap<String, T>"))] pub(super) Vec<(String, T)>,
);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for InOrder<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for InOrder<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(super) type SecretInput = TextOr<Template, SecretRef>;

/// The top-level keys that remount reads. All others are the host's.
#[cfg(feature = "config-files")]
pub(super) const SECTIONS: &[&str] =
    &["models", "providers", "agents", "auth", "plugins", "tools", "failover", "secrets", "env", "claw"];

objects! {
    /// Providers, models, runtimes and failover. Other top-level keys are left to the host.
    #[cfg_attr(feature = "cli", schemars(title = "remount configuration"))]
    struct Document {
        models: Models,
        /// The same as `models.providers`.
        providers: InOrder<Provider>,
        agents: Agents,
        auth: Auth,
        plugins: Plugins,
        tools: Tools,
        /// MCP servers, whose tools are offered to every turn.
        #[cfg(feature = "mcp")]
        #[cfg_attr(feature = "cli", schemars(with = "Option<Mcp>"))]
        mcp: Option<Aside>,
        /// Where other clients keep their servers. It only draws a warning.
        #[cfg(feature = "mcp")]
        #[cfg_attr(feature = "cli", schemars(skip))]
        mcp_servers: Option<Aside>,
        failover: Failover,
        secrets: Secrets,
        /// Variables, here or under `vars`, that fill gaps in the environment.
        #[serde(rename = "env")]
        _env: Option<Value>,
        claw: Claw,
    }

    /// A secret that is kept elsewhere.
    struct SecretRef {
        source: Option<SecretSource>,
        /// An entry of `secrets.providers`.
        provider: Option<String>,
        /// A variable's name, a JSON pointer, or `value` for a whole file.
        id: Option<String>,
    }

    struct Secrets {
        providers: BTreeMap<String, SecretProvider>,
        /// For each source, the provider of a reference that names none.
        defaults: BTreeMap<String, String>,
    }

    struct SecretProvider {
        #[serde(rename = "source")]
        _source: Option<String>,
        /// The file, relative to the configuration.
        path: Option<String>,
        /// `json` or `singleValue`.
        mode: Option<String>,
        /// The only variables that may be read through this provider.
        allowlist: Option<Vec<String>>,
    }

    struct Auth {
        /// Credentials by id, which by convention is `provider:name`.
        profiles: InOrder<Profile>,
        /// For each provider, the profiles to use, in order.
        order: BTreeMap<String, Vec<String>>,
        /// Ignored: see `failover.cooldownMs`.
        cooldowns: Option<Value>,
    }

    struct Profile {
        /// By default, the part of the id before `:`.
        provider: Option<String>,
        /// `api_key`, `token` or `oauth`. Without a key, the last two stand for a harness's own login.
        mode: Option<String>,
        /// Without one, the host supplies the credential.
        api_key: Option<SecretInput>,
    }

    struct Plugins {
        /// `false` switches every plugin off.
        enabled: Option<bool>,
        /// If not empty, the only plugins that may run.
        allow: Vec<String>,
        /// Plugins that may not run.
        deny: Vec<String>,
        entries: BTreeMap<String, PluginEntry>,
    }

    struct PluginEntry {
        /// `false` is the kill switch.
        enabled: Option<bool>,
        /// The plugin's own settings. These keys count only for a harness that drives a program.
        #[cfg_attr(feature = "cli", schemars(with = "Option<TextOr<PluginConfig, Value>>"))]
        config: Option<Aside>,
        /// Variables for the plugin's program. `config.env` wins.
        env: BTreeMap<String, SecretInput>,
    }

    struct PluginConfig {
        /// The program to start.
        command: Option<String>,
        /// Its arguments.
        args: Option<Vec<String>>,
        /// Variables for it.
        env: BTreeMap<String, SecretInput>,
        /// `acp` declares an ACP agent.
        protocol: Option<String>,
        #[serde(flatten)]
        extra: Map<String, Value>,
    }

    struct Claw {
        plugin: BTreeMap<String, ClawPlugin>,
        log: ClawLog,
    }

    struct ClawPlugin {
        /// The same as `plugins.entries.<id>.enabled`.
        #[serde(alias = "enabled")]
        enable: Option<bool>,
    }

    struct ClawLog {
        level: ClawLogLevels,
    }

    struct ClawLogLevels {
        /// The level of the log target `agents/harness`.
        harness: Option<LogLevel>,
    }

    #[serde(deny_unknown_fields)]
    struct Failover {
        /// Key rotations, compactions and repeats since the turn last completed a model step. Default 3.
        max_retries: Option<usize>,
        /// Changes of key for one model, before the next model. Default 2.
        max_profile_rotations: Option<usize>,
        /// Changes of model in one turn. By default, all that are listed.
        max_model_fallbacks: Option<usize>,
        /// Compactions since the turn last completed a model step. Default 1.
        max_compactions: Option<usize>,
        /// Waits before repeating something that failed; the last repeats. Default `[0, 1000, 3000]`.
        backoff_ms: Option<Vec<u64>>,
        /// The longest stated delay that a turn waits out. Default 5000.
        max_wait_ms: Option<u64>,
        /// Pauses after successive failures; the last repeats. Default `[30000, 60000, 300000]`.
        cooldown_ms: Option<Vec<u64>>,
        /// No pause goes unprobed for longer. Default 300000.
        probe_interval_ms: Option<u64>,
        /// How long a session skips a harness whose login failed. Default 60000.
        skip_ttl_ms: Option<u64>,
        /// Whether a last attempt runs without tools and history. Default true.
        safe_mode: Option<bool>,
        /// `ordered`, the default, or `spread`, which shares sessions among a provider's keys.
        key_selection: Option<KeySelection>,
        /// Whether a turn that has run host tools may go on with a model on another harness. Default true.
        continue_on_other_harness: Option<bool>,
        /// The longest stated delay for which a rate-limited turn stays open, to be resumed. Default 0.
        resume_after_limit_ms: Option<u64>,
        timeouts: Timeouts,
        limits: Limits,
    }

    /// Timers in milliseconds. 0 is no limit.
    #[derive(Clone, Copy)]
    #[serde(deny_unknown_fields)]
    struct Timeouts {
        /// For a connection, or a harness's start and login. Default 10000.
        connect_ms: Option<u64>,
        /// Until the first output. Default 60000, or 300000 for reasoning models and local servers.
        first_output_ms: Option<u64>,
        /// Between outputs. Default 120000, or 300000 for reasoning models and local servers.
        idle_ms: Option<u64>,
    }
}

words! {
    enum SecretSource { Env, File, Exec, Store }

    enum LogLevel {
        #[serde(alias = "silent")]
        Off,
        #[serde(alias = "fatal")]
        Error,
        #[serde(alias = "warning")]
        Warn,
        Info,
        Debug,
        Trace,
    }
}
