//! A server's settings, in code.

use std::{fmt, path::PathBuf, time::Duration};

use super::server::McpServer;
use crate::{
    config::{ConfigError, Env, McpDraft},
    vocabulary::Secret,
};

/// Builds an [`McpServer`]. Text is taken as it is: `${NAME}` is not expanded, so a tenant's settings cannot read
/// the host's variables.
#[must_use]
pub struct McpServerBuilder(McpDraft);

impl McpServer {
    /// A server that runs as a child process. A bare `command` is looked for on `PATH`.
    ///
    /// It runs with the host's rights, so never take the command from a tenant.
    pub fn stdio(name: impl Into<String>, command: impl Into<PathBuf>) -> McpServerBuilder {
        McpServerBuilder(McpDraft { name: name.into(), command: Some(command.into()), ..McpDraft::default() })
    }

    /// A server that is reached over streamable HTTP.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> McpServerBuilder {
        McpServerBuilder(McpDraft { name: name.into(), url: url.into(), ..McpDraft::default() })
    }
}

impl McpServerBuilder {
    /// Adds arguments for the command. Every user of the machine can read them.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for the command.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.0.env.insert(name.into(), value.into());
        self
    }

    /// Sets the folder that the command starts in. By default it is the host's.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.cwd = Some(folder.into());
        self
    }

    /// Sends this header with each HTTP request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Hides this value wherever the server echoes it. That is done unasked for a variable, header or argument
    /// whose name speaks of a key, token, password or the like.
    pub fn secret(mut self, value: impl Into<Secret>) -> Self {
        self.0.secrets.push(value.into());
        self
    }

    /// Limits one call, whose outcome is then unknown. The default is 60 seconds, and zero is no limit.
    pub fn request_timeout(mut self, limit: Duration) -> Self {
        self.0.request_timeout = Some(limit);
        self
    }

    /// Limits starting the server and listing its tools. The default is 30 seconds, and zero is no limit.
    pub fn connection_timeout(mut self, limit: Duration) -> Self {
        self.0.connection_timeout = Some(limit);
        self
    }

    /// Stops the server after this long without a turn or a call. The default is ten minutes, and zero is never.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.0.idle_timeout = Some(limit);
        self
    }

    /// Offers only the tools that match: the server's own names, or `*` patterns.
    pub fn include(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.include.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Leaves out the tools that match, even if they are [included](Self::include).
    pub fn exclude(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.exclude.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Believes the server when it says that a tool is [read-only](crate::tool::ToolSpec::read_only) or
    /// [idempotent](crate::tool::ToolSpec::idempotent). Such a tool may run again after a fallback or a crash.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.0.is_trusted = trusted;
        self
    }

    /// Says whether its calls of one step may run [beside each other](crate::tool::ToolSpec::parallel).
    pub fn parallel(mut self, parallel: bool) -> Self {
        self.0.parallel = Some(parallel);
        self
    }

    /// Checks the settings. It starts nothing.
    ///
    /// A command inherits from `env` only what describes the machine, such as `PATH` and `HOME`. Both kinds of
    /// server follow its proxy variables.
    pub fn build(self, env: &Env) -> Result<McpServer, ConfigError> {
        Ok(McpServer::new(self.0.check(env)?, env))
    }
}

impl fmt::Debug for McpServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerBuilder").field("name", &self.0.name).finish_non_exhaustive()
    }
}
