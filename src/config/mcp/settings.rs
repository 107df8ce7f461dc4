//! One server's settings, and the checks that both code and files pass through.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use url::{Host, Url};

use super::secrets::{remember_in, remember_in_args};
use crate::{
    config::{
        ConfigError, Env,
        base_url::{self, BaseUrl},
        known_secrets::KnownSecrets,
        providers::header_name,
        report::child,
        secrets::fits_header,
        settings::timer,
        tool_policy::glob_matches,
    },
    vocabulary::Secret,
};

const LONGEST_PREFIX: usize = 30;
/// The transport sets these itself.
const OWN_HEADERS: [&str; 6] =
    ["accept", "content-type", "content-length", "mcp-session-id", "mcp-protocol-version", "last-event-id"];

/// A server's settings as they were given.
#[derive(Default)]
pub(crate) struct McpDraft {
    pub(crate) name: String,
    pub(crate) command: Option<PathBuf>,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, Secret>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, Secret)>,
    pub(crate) request_timeout: Option<Duration>,
    pub(crate) connection_timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) include: Vec<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) is_trusted: bool,
    pub(crate) parallel: Option<bool>,
    /// Secrets that their place does not give away.
    pub(crate) secrets: Vec<Secret>,
}

/// A server's checked settings. It has no `Debug`, since arguments and URLs may hold secrets.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct McpSettings {
    pub(crate) name: String,
    /// What its tools' names start with, the separator included.
    pub(crate) prefix: String,
    pub(crate) address: McpAddress,
    pub(crate) request_timeout: Duration,
    pub(crate) connection_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    include: Vec<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) is_trusted: bool,
    pub(crate) parallel: Option<bool>,
    pub(crate) secrets: Vec<Secret>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum McpAddress {
    Stdio { command: PathBuf, args: Vec<String>, env: BTreeMap<String, Secret>, cwd: Option<PathBuf> },
    Http { url: Url, headers: BTreeMap<String, Secret>, proxy: Option<Secret> },
}

impl McpSettings {
    /// Whether the filter passes the tool that the server calls `name`.
    pub(crate) fn offers(&self, name: &str) -> bool {
        let matches = |pattern: &String| self.matches(pattern, name);
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }

    /// Whether a pattern of the filter names the tool, in the server's spelling or in the one that models see.
    pub(crate) fn matches(&self, pattern: &str, name: &str) -> bool {
        let (pattern, names) = (pattern.trim(), [name, &safe_tool_name(name)]);
        let as_written = format!("{}__", self.name);
        // Only such a pattern is tried with a prefix, or `s*` would name every tool of the server `s`.
        let prefixes: &[&str] = if pattern.contains("__") { &["", &self.prefix, &as_written] } else { &[""] };
        let mut spellings = prefixes.iter().flat_map(|prefix| names.map(|name| format!("{prefix}{name}")));
        spellings.any(|name| pattern == name || glob_matches(pattern, &name).is_some())
    }
}

impl McpDraft {
    pub(crate) fn check(self, env: &Env) -> Result<McpSettings, ConfigError> {
        let path = child("mcp.servers", &self.name);
        let mut secrets = KnownSecrets::default();
        self.secrets.iter().for_each(|secret| secrets.remember(secret.expose()));
        let address = match self.command {
            Some(command) => {
                check_launch(&self.args, &self.env, &path, &mut secrets)?;
                McpAddress::Stdio { command, args: self.args, env: self.env, cwd: self.cwd }
            }
            None => endpoint(&self.url, self.headers, env, &path, &mut secrets)?,
        };
        let limit = |given: Option<Duration>, usual_ms| {
            timer(given.map_or(usual_ms, |limit| limit.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)))
        };
        Ok(McpSettings {
            prefix: prefix(&self.name, ""),
            name: self.name,
            address,
            request_timeout: limit(self.request_timeout, 60_000),
            connection_timeout: limit(self.connection_timeout, 30_000),
            idle_timeout: limit(self.idle_timeout, 600_000),
            include: self.include,
            exclude: self.exclude,
            is_trusted: self.is_trusted,
            parallel: self.parallel,
            secrets: secrets.into_secrets(),
        })
    }
}

/// The name with `-` for each character that some provider refuses, as OpenClaw spells it.
pub(crate) fn safe_tool_name(name: &str) -> String {
    name.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "-")
}

pub(super) fn prefix(server: &str, suffix: &str) -> String {
    let mut name = safe_tool_name(server);
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, if name.is_empty() { "mcp" } else { "mcp-" });
    }
    name.truncate(LONGEST_PREFIX.saturating_sub(suffix.len()));
    format!("{name}{suffix}__")
}

fn check_launch(
    args: &[String],
    env: &BTreeMap<String, Secret>,
    path: &str,
    secrets: &mut KnownSecrets,
) -> Result<(), ConfigError> {
    if env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(ConfigError::new("a variable's name cannot be empty or hold `=`").at(&child(path, "env")));
    }
    env.iter().for_each(|(name, value)| remember_in(name, value.expose(), secrets));
    remember_in_args(args, secrets);
    Ok(())
}

fn endpoint(
    text: &str,
    written: Vec<(String, Secret)>,
    env: &Env,
    path: &str,
    secrets: &mut KnownSecrets,
) -> Result<McpAddress, ConfigError> {
    let (base, login) =
        BaseUrl::from_config(text, secrets).map_err(|cause| ConfigError::new(cause).at(&child(path, "url")))?;
    let mut url = base.url().clone();
    // To many servers `/mcp/` and `/mcp` differ.
    if let Ok(whole) = Url::parse(text.trim()) {
        url.set_path(whole.path());
    }
    let mut headers = BTreeMap::from_iter(login.map(|login| ("authorization".to_owned(), login)));
    for (name, value) in written {
        let path = child(&child(path, "headers"), name.split(':').next().unwrap_or_default());
        let (name, value) = (header_name(&name, &path)?, value.expose().trim());
        if !fits_header(value) {
            return Err(ConfigError::new("a header cannot hold a line break or a control character").at(&path));
        }
        remember_in(&name, value, secrets);
        if !OWN_HEADERS.contains(&name.as_str()) {
            headers.insert(name, value.into());
        }
    }
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let proxy = base.proxy_from(env).filter(|_| !is_loopback);
    if let Some(proxy) = &proxy {
        base_url::proxy_url(proxy.expose(), secrets);
        // The client would pass over a proxy of another kind, and connect directly.
        if BaseUrl::parse(proxy.expose()).is_none() {
            return Err(ConfigError::new("the proxy variables must name an http:// or https:// proxy").at(path));
        }
    }
    Ok(McpAddress::Http { url, headers, proxy })
}
