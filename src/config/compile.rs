//! From the raw document to a [`Config`].

use std::{collections::HashSet, sync::Arc};

use tracing::level_filters::LevelFilter;

use super::{
    Agent, Config, ConfigError, Failover, Inner, Limits, ModelTable,
    agents::{Agents, Mention},
    auth::Auth,
    loading::Loading,
    providers::Providers,
    raw::{self, LogLevel},
    report::{Findings, abridged, child},
    settings::{Schedule, millis},
    well_known::WELL_KNOWN,
};

const SKIP_TTL_VARIABLE: &str = "OPENCLAW_FALLBACK_SKIP_TTL_MS";

impl Config {
    pub(super) fn compile(document: raw::Document, mut loading: Loading) -> Result<Self, ConfigError> {
        loading.secret_sources = document.secrets;
        let table = document.models.table.filter(|file| !file.trim().is_empty());
        let table = table.map(|file| loading.model_table(&file)).transpose()?;
        let mut providers = Providers::default();
        for (section, entries) in [("models.providers", document.models.providers), ("providers", document.providers)] {
            for (id, entry) in entries.0 {
                providers.add(&id, loading.provider(entry, child(section, &id))?)?;
            }
        }
        let auth = Auth::new(document.auth, &providers, &mut loading)?;
        #[cfg(feature = "mcp")]
        let mcp_servers = loading.mcp_servers(document.mcp, document.mcp_servers);
        let (agents, mentions) = Agents::new(document.agents, document.tools, &providers, &mut loading)?;
        let plugins = loading.plugins(document.plugins, &document.claw.plugin)?;
        let failover = loading.failover(&document.failover);
        let Loading { env, mut findings, mut secrets, .. } = loading;
        let usual_variables =
            WELL_KNOWN.iter().flat_map(|known| known.variables).chain(&super::clouds::SECRET_VARIABLES);
        usual_variables.filter_map(|name| env.get(name)).for_each(|key| secrets.remember(key));
        WELL_KNOWN.iter().flat_map(|known| known.listed_keys(&env)).for_each(|(_, key)| secrets.remember(key));
        for name in ["OPENCLAW_AGENT_RUNTIME", "OPENCLAW_AGENT_HARNESS_FALLBACK"] {
            if env.get(name).is_some() {
                findings.note(name, "this variable has no effect", "bind the runtime on a model or a provider");
            }
        }
        let inner = Inner {
            providers,
            auth,
            agents,
            plugins,
            #[cfg(feature = "mcp")]
            mcp_servers,
            failover,
            timeouts: document.failover.timeouts,
            limits: checked_limits(document.failover.limits)?,
            harness_log_level: document.claw.log.level.harness.map(LogLevel::filter),
            env,
            secrets: secrets.into_secrets(),
            findings: Findings::default(),
        };
        let mut config = Self(Arc::new(inner), table);
        config.review_chains(&mentions, &mut findings)?;
        if let Some(inner) = Arc::get_mut(&mut config.0) {
            inner.findings = findings;
        }
        Ok(config)
    }

    /// Checks what only shows once refs can be resolved.
    fn review_chains(&self, mentions: &[Mention], findings: &mut Findings) -> Result<(), ConfigError> {
        let mut reviewed = HashSet::new();
        for Mention { agent, path, text } in mentions {
            let agent = self.0.agents.at(*agent);
            let parsed = self.parse_ref(agent, text).map_err(|cause| ConfigError::new(cause).at(path))?;
            if parsed.is_guess && !text.contains("${") {
                let (text, model) = (abridged(text), abridged(&parsed.model.to_string()));
                let message = format!("`{text}` is no alias and names no provider, so it is taken as `{model}`");
                findings.warn(path, message, "write it as provider/model");
            }
            // A provider without any key is for the runtime to report, as the host may have one.
            if reviewed.insert(parsed.model.provider().clone())
                && let Some(lack) = self.absent_spare_key(agent, &parsed.model)
            {
                findings.warn(path, format!("one of its keys is left out: {lack}"), "supply that key, or remove it");
            }
        }
        let is_locked = |agent: &Agent| match &*agent.chain {
            [primary, _, ..] => self.is_locked(agent, primary),
            _ => false,
        };
        let defaults = &self.0.agents.defaults;
        let defaults_are_locked = is_locked(defaults);
        for agent in self.agents() {
            let is_inherited = agent.id.is_some() && defaults_are_locked && Arc::ptr_eq(&agent.chain, &defaults.chain);
            if !is_inherited && is_locked(agent) {
                findings.warnings.push(agent.lock_warning());
            }
        }
        Ok(())
    }
}

impl Loading {
    #[cfg(feature = "config-files")]
    fn model_table(&self, written: &str) -> Result<ModelTable, ConfigError> {
        /// Several times the size of models.dev's whole list.
        const LARGEST: usize = 64 << 20;

        let file = self.path(written);
        let text = match file.metadata() {
            // Opening a pipe would wait for a writer.
            Ok(found) if !found.is_file() => Err(ConfigError::new("this is not a regular file")),
            Ok(found) if found.len() > LARGEST as u64 => Err(ConfigError::new("too large: a table may be 64 MiB")),
            _ => super::files::read_text(&file, LARGEST),
        };
        let table = text.and_then(|text| ModelTable::parse(&text));
        table.map_err(|error| ConfigError::new(error.in_file(Some(&file)).to_string()).at("models.table"))
    }

    #[cfg(not(feature = "config-files"))]
    fn model_table(&self, _written: &str) -> Result<ModelTable, ConfigError> {
        Err(ConfigError::new("reading a table needs the cargo feature `config-files`").at("models.table"))
    }

    fn failover(&mut self, raw: &raw::Failover) -> Failover {
        let skip_ttl_ms = self.env.get(SKIP_TTL_VARIABLE).and_then(|text| {
            let (message, remedy) = ("ignored, since it is not a whole number", "give milliseconds, such as 60000");
            text.trim().parse().inspect_err(|_| self.findings.warn(SKIP_TTL_VARIABLE, message, remedy)).ok()
        });
        let usual = Failover::default();
        Failover {
            max_retries: raw.max_retries.unwrap_or(usual.max_retries),
            max_profile_rotations: raw.max_profile_rotations.unwrap_or(usual.max_profile_rotations),
            max_model_fallbacks: raw.max_model_fallbacks.unwrap_or(usual.max_model_fallbacks),
            max_compactions: raw.max_compactions.unwrap_or(usual.max_compactions),
            backoff: raw.backoff_ms.as_deref().map_or(usual.backoff, Schedule::from_millis),
            max_wait: raw.max_wait_ms.map_or(usual.max_wait, millis),
            cooldown: raw.cooldown_ms.as_deref().map_or(usual.cooldown, Schedule::from_millis),
            probe_interval: raw.probe_interval_ms.map_or(usual.probe_interval, millis),
            skip_ttl: skip_ttl_ms.or(raw.skip_ttl_ms).map_or(usual.skip_ttl, millis),
            safe_mode: raw.safe_mode.unwrap_or(usual.safe_mode),
            key_selection: raw.key_selection.unwrap_or(usual.key_selection),
            continue_on_other_harness: raw.continue_on_other_harness.unwrap_or(usual.continue_on_other_harness),
            resume_after_limit: raw.resume_after_limit_ms.map_or(usual.resume_after_limit, millis),
        }
    }
}

fn checked_limits(limits: Limits) -> Result<Limits, ConfigError> {
    let must_be_positive = [
        ("promptBytes", limits.prompt_bytes),
        ("eventBytes", limits.event_bytes),
        ("replyBytes", limits.reply_bytes),
        ("errorBodyBytes", limits.error_body_bytes),
        ("toolResultBytes", limits.tool_result_bytes),
        ("steps", limits.steps),
    ];
    match must_be_positive.iter().find(|(_, limit)| *limit == 0) {
        Some((key, _)) => Err(ConfigError::new("expected 1 or more").at(&child("failover.limits", key))),
        None => Ok(limits),
    }
}

impl LogLevel {
    fn filter(self) -> LevelFilter {
        match self {
            Self::Off => LevelFilter::OFF,
            Self::Error => LevelFilter::ERROR,
            Self::Warn => LevelFilter::WARN,
            Self::Info => LevelFilter::INFO,
            Self::Debug => LevelFilter::DEBUG,
            Self::Trace => LevelFilter::TRACE,
        }
    }
}
