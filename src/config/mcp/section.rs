//! Reads the section `mcp`. A shared file has servers that only its other readers can run, so no fault here stops
//! the load: it leaves that server out.

use std::{collections::HashSet, mem, path::PathBuf, time::Duration};

use super::{
    secrets::is_secret,
    settings::{McpDraft, McpSettings, prefix},
};
use crate::{
    config::{
        ConfigError,
        loading::Loading,
        node::{Kind, Node},
        raw::{self, Aside, SecretInput, TextOr},
        reader,
        report::child,
    },
    vocabulary::Secret,
};

impl Loading {
    pub(in crate::config) fn mcp_servers(
        &mut self,
        section: Option<Aside>,
        foreign: Option<Aside>,
    ) -> Vec<McpSettings> {
        if section.is_none() && foreign.is_some() {
            self.findings.warn("mcpServers", "remount does not read these servers", "write them under `mcp.servers`");
        }
        let Some(section) = section.map(|section| self.take_aside(section)) else { return Vec::new() };
        let section: raw::Mcp = reader::read(section, "mcp", self).unwrap_or_else(|error| {
            self.findings.warn(error.path().unwrap_or("mcp"), error.cause(), "no MCP server is used");
            raw::Mcp::default()
        });
        let idle_timeout = section.session_idle_ttl_ms.map(Duration::from_millis);
        let (mut servers, mut prefixes) = (Vec::new(), HashSet::new());
        for (name, entry) in section.servers {
            let path = child("mcp.servers", &name);
            match self.mcp_server(McpDraft { name, idle_timeout, ..McpDraft::default() }, entry, &path) {
                Ok(Some(mut server)) => {
                    if !prefixes.insert(server.prefix.clone()) {
                        server.prefix = prefix(&server.name, &format!("-{}", servers.len() + 1));
                        let message = format!("its name is too like another's, so its tools are `{}*`", server.prefix);
                        self.findings.warn(&path, message, "rename it");
                    }
                    server.secrets.iter().for_each(|secret| self.secrets.remember(secret.expose()));
                    servers.push(server);
                }
                Ok(None) => {}
                Err(error) => {
                    self.findings.warn(error.path().unwrap_or(&path), error.cause(), "this server is left out");
                }
            }
        }
        servers
    }

    fn take_aside(&mut self, Aside(place): Aside) -> Node {
        self.set_aside.get_mut(place).map(mem::take).unwrap_or_default()
    }

    /// `None` if it is switched off.
    fn mcp_server(
        &mut self,
        mut draft: McpDraft,
        entry: Aside,
        path: &str,
    ) -> Result<Option<McpSettings>, ConfigError> {
        let entry: raw::McpEntry = reader::read(with_scalars_as_text(self.take_aside(entry)), path, self)?;
        if entry.enabled == Some(false) || entry.disabled == Some(true) {
            return Ok(None);
        }
        let is_stdio = is_stdio(&entry, path)?;
        let mut text =
            |input: SecretInput, key: &str| self.mcp_text(&input, &format!("{path}.{key}"), &mut draft.secrets);
        if is_stdio {
            let command = entry.command.map(|command| text(TextOr::Text(command), "command")).transpose()?;
            let cwd = entry.cwd.or(entry.working_directory).map(|cwd| text(TextOr::Text(cwd), "cwd")).transpose()?;
            for (at, arg) in entry.args.into_iter().enumerate() {
                draft.args.push(text(TextOr::Text(arg), &format!("args[{at}]"))?);
            }
            for (name, value) in entry.env {
                let value = text(value, &child("env", name.split('=').next().unwrap_or_default()))?;
                draft.env.insert(name, value.into());
            }
            draft.cwd = cwd.filter(|cwd| !cwd.trim().is_empty()).map(|cwd| self.path(&cwd));
            draft.command = command.map(|command| match command.trim() {
                // A bare name is looked for on `PATH`, and a relative path starts where the server does.
                name if !name.contains(std::path::is_separator) => PathBuf::from(name),
                file if draft.cwd.is_some() && !file.starts_with('~') => PathBuf::from(file),
                file => self.path(file),
            });
        } else {
            draft.url = entry.url.map(|url| text(url, "url")).transpose()?.unwrap_or_default();
            for (name, value) in entry.headers {
                let value = text(value, &child("headers", name.split(':').next().unwrap_or_default()))?;
                draft.headers.push((name, value.into()));
            }
            if entry.ssl_verify == Some(false) {
                let remedy = "name the server's authority in SSL_CERT_FILE";
                self.findings.warn(child(path, "sslVerify"), "certificates are always checked", remedy);
            }
        }
        let limit = |ms: Option<u64>, seconds: Option<f64>| {
            ms.or(seconds.map(|seconds| (seconds * 1000.0).ceil() as u64)).map(Duration::from_millis)
        };
        let draft = McpDraft {
            request_timeout: limit(entry.request_timeout_ms, entry.timeout),
            connection_timeout: limit(entry.connection_timeout_ms, entry.connect_timeout),
            include: entry.tool_filter.include,
            exclude: [entry.tool_filter.exclude, entry.disabled_tools].concat(),
            is_trusted: entry.trusted == Some(true),
            parallel: entry.supports_parallel_tool_calls,
            ..draft
        };
        draft.check(&self.env).map(Some)
    }

    /// Fills in a value, and notes the secrets that went into it.
    fn mcp_text(&mut self, input: &SecretInput, path: &str, secrets: &mut Vec<Secret>) -> Result<String, ConfigError> {
        let value = self.resolve(input, path)?.map_err(|lack| {
            ConfigError::new(lack.strip_prefix(path).unwrap_or(&lack).trim_start_matches([':', ' '])).at(path)
        })?;
        let variables = value.variables.iter().filter_map(|name| self.env.get(name).filter(|it| is_secret(name, it)));
        secrets.extend(variables.map(Into::into));
        secrets.extend(matches!(input, TextOr::Object(_)).then(|| value.text.as_str().into()));
        Ok(value.text)
    }
}

/// Tells the transport, or why this server cannot be reached.
fn is_stdio(entry: &raw::McpEntry, path: &str) -> Result<bool, ConfigError> {
    let refuse = |key: &str, cause: &str| Err(ConfigError::new(cause).at(&child(path, key)));
    let has_command = entry.command.as_ref().is_some_and(|command| !command.0.trim().is_empty());
    let (key, written) =
        if entry.transport.is_some() { ("transport", &entry.transport) } else { ("type", &entry.r#type) };
    match written.as_deref().unwrap_or_default().trim().to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        _ if has_command => Ok(true),
        _ if entry.url.is_none() => Err(ConfigError::new("a server needs a `command` or a `url`").at(path)),
        "sse" => refuse(key, "the old HTTP+SSE transport is not supported, only `stdio` and `streamable-http`"),
        "stdio" => refuse(key, "a server on stdio needs a `command`"),
        "" | "http" | "streamablehttp" => match &entry.auth {
            Some(auth) if auth.trim().eq_ignore_ascii_case("oauth") => {
                refuse("auth", "signing in with OAuth is not supported, only a token in `headers`")
            }
            _ if entry.client_cert.is_some() => refuse("clientCert", "client certificates are not supported"),
            _ => Ok(false),
        },
        _ => refuse(key, "expected `stdio` or `streamable-http`"),
    }
}

/// OpenClaw takes `PORT: 8080` and `DEBUG: true` as text.
fn with_scalars_as_text(mut entry: Node) -> Node {
    let Kind::Object(fields) = &mut entry.kind else { return entry };
    for (_, list) in fields.iter_mut().filter(|(key, _)| matches!(key.as_str(), "args" | "env" | "headers")) {
        let values: Vec<_> = match &mut list.kind {
            Kind::List(items) => items.iter_mut().collect(),
            Kind::Object(fields) => fields.values_mut().collect(),
            _ => continue,
        };
        for value in values {
            match &value.kind {
                Kind::Number(number) => value.kind = Kind::Text(number.to_string()),
                Kind::Bool(switch) => value.kind = Kind::Text(switch.to_string()),
                _ => {}
            }
        }
    }
    entry
}
