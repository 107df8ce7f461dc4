//! Which program to run, and what it may know.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use tokio::process::Command;

use super::folder::private_folder;
use crate::{
    config::{Env, Limits, PluginSettings},
    harness::{Manifest, Support},
    vocabulary::{Failure, Fingerprint, Reason, Secret},
};

/// The variables that every child inherits. They describe the machine.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NO_PROXY", "no_proxy",
    "SystemRoot", "ComSpec", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP",
];

/// Inherited too, but they may hold a password.
const PROXIES: &[&str] = &["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// A plugin's program, as found when the configuration was loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Program {
    command: PathBuf,
    path: Option<PathBuf>,
    inherited: BTreeMap<String, Secret>,
    settings: PluginSettings,
}

impl Program {
    /// Looks up the plugin's `command`, or else `usual`, on the `PATH` of `env`. The program
    /// inherits the variables `also` besides the common ones.
    pub(crate) fn locate(usual: &str, also: &[&str], settings: &PluginSettings, env: &Env) -> Self {
        let command = settings.command.clone().unwrap_or_else(|| usual.into());
        let here = std::path::absolute(".").unwrap_or_default();
        let names = INHERITED.iter().chain(PROXIES).chain(also);
        Self {
            path: which::which_in(&command, env.get("PATH"), here).ok(),
            command,
            inherited: names.filter_map(|name| Some((name.to_string(), env.get(name)?.into()))).collect(),
            settings: settings.clone(),
        }
    }

    pub(crate) fn settings(&self) -> &PluginSettings {
        &self.settings
    }

    /// What the program and its settings add to a harness's manifest.
    pub(crate) fn manifest(&self) -> Manifest {
        let missing = self.settings.fault.clone().or_else(|| self.path.is_none().then(|| self.not_found()));
        let manifest = missing.into_iter().fold(Manifest::default(), Manifest::missing);
        self.settings.warnings.iter().cloned().fold(manifest, Manifest::warning)
    }

    /// Why the program can run no route at all, if so.
    pub(crate) fn refusal(&self) -> Option<Support> {
        match &self.settings.fault {
            Some(fault) => Some(Support::no(fault.clone())),
            None => self.path.is_none().then(|| Support::Missing(self.not_found().into())),
        }
    }

    fn not_found(&self) -> String {
        match self.command.components().count() {
            0 | 1 => format!("there is no program {:?} on PATH", self.command),
            _ => format!("{:?} is not an executable file", self.command),
        }
    }

    /// A launch with the allowed environment and no arguments. `label` names the program in errors.
    pub(crate) fn launch(&self, label: &str, limits: &Limits) -> Result<Launch, Failure> {
        if let Some(fault) = &self.settings.fault {
            return Err(Failure::new(Reason::HarnessUnsupported, fault));
        }
        let path = self.path.clone().ok_or_else(|| Failure::new(Reason::HarnessMissing, self.not_found()))?;
        let text = |(name, value): (&String, &Secret)| (name.clone(), value.expose().into());
        let proxies = PROXIES.iter().filter_map(|name| self.inherited.get(*name));
        let mut env: BTreeMap<_, _> = self.inherited.iter().chain(&self.settings.env).map(text).collect();
        keep_loopback_direct(&mut env);
        Ok(Launch {
            label: label.to_owned(),
            path,
            args: Vec::new(),
            env,
            written: self.settings.env.keys().cloned().collect(),
            secrets: self.settings.env.values().chain(proxies).cloned().collect(),
            folder: None,
            scratch_variables: Vec::new(),
            links: Vec::new(),
            line_bytes: limits.event_bytes,
            busy_for: Duration::ZERO,
        })
    }
}

const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// A proxy must not see a local server's key, or the calls of the host's tools.
fn keep_loopback_direct(env: &mut BTreeMap<String, OsString>) {
    let written = NO_PROXY.iter().find_map(|name| env.get(*name)?.to_str().filter(|hosts| !hosts.is_empty()));
    if written != Some("*") && PROXIES.iter().any(|name| env.contains_key(*name)) {
        let hosts = written.into_iter().chain(["localhost,127.0.0.1,::1"]).collect::<Vec<_>>().join(",");
        env.extend(NO_PROXY.map(|name| (name.to_owned(), hosts.as_str().into())));
    }
}

/// Everything that decides how a process starts. Only equal launches share a warm process.
pub(crate) struct Launch {
    pub(super) label: String,
    path: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<String, OsString>,
    /// The variables of the plugin's own `env`.
    written: Vec<String>,
    pub(super) secrets: Vec<Secret>,
    folder: Option<PathBuf>,
    scratch_variables: Vec<&'static str>,
    /// The operator's files that appear in the scratch folder.
    links: Vec<PathBuf>,
    pub(super) line_bytes: usize,
    pub(super) busy_for: Duration,
}

impl Launch {
    /// Spells out that the route's host is exempt from the proxy, if it is, in the one way that all programs read.
    pub(crate) fn direct_if_exempt(mut self, route: &crate::config::Route) -> Self {
        let list = NO_PROXY.iter().filter_map(|name| self.env.get(*name)?.to_str()).collect::<Vec<_>>().join(",");
        let host = route.base_url().and_then(|url| crate::config::exempt_host(&list, url));
        if let Some(host) = host.filter(|host| list.split(',').all(|entry| entry != host && entry != "*")) {
            self.env.extend(NO_PROXY.map(|name| (name.to_owned(), format!("{list},{host}").into())));
        }
        self
    }

    /// Adds arguments. Every user of the machine can read them, so they hold no secret and no prompt.
    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, whatever the plugin's `env` says.
    pub(crate) fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Sets a variable, unless the plugin's `env` does.
    pub(crate) fn default_env(self, name: &str, value: impl Into<OsString>) -> Self {
        if self.written.iter().any(|written| written == name) { self } else { self.env(name, value) }
    }

    /// Hands over a credential in a variable, and keeps it out of errors.
    pub(crate) fn secret(mut self, name: &str, secret: &Secret) -> Self {
        self.secrets.push(secret.clone());
        self.env(name, secret.expose())
    }

    /// Keeps these out of errors too.
    pub(crate) fn hiding(mut self, secrets: &[Secret]) -> Self {
        self.secrets.extend_from_slice(secrets);
        self
    }

    /// Lets the program read no input for this much longer than usual before it is taken to hang.
    pub(crate) fn busy_for(self, busy_for: Duration) -> Self {
        Self { busy_for, ..self }
    }

    /// Sets a variable to a private folder that is made for the process, and removed after it.
    pub(crate) fn scratch_folder(mut self, name: &'static str) -> Self {
        self.scratch_variables.push(name);
        self.env(name, "")
    }

    /// The folder that the program would use by itself: that of `variable`, or else `usual` in the user's home.
    pub(crate) fn operators_folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let get = |name: &str| self.env.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        std::path::absolute(get(variable).or_else(|| Some(get("HOME").or_else(|| get("USERPROFILE"))?.join(usual)))?)
            .ok()
    }

    /// Moves the program's [own folder](Self::operators_folder) to the scratch folder, with links to the operator's
    /// files `shared`. What the program writes to those reaches the operator, and nothing else does.
    pub(crate) fn private_home(mut self, variable: &'static str, usual: &str, shared: &[&str]) -> Self {
        if let Some(folder) = self.operators_folder(variable, usual) {
            self.links.extend(shared.iter().map(|name| folder.join(name)));
        }
        self.scratch_folder(variable)
    }

    /// Lets Claude Code keep and refresh its login where the operator made it. Call it before moving its home.
    pub(crate) fn with_claude_login(mut self) -> Self {
        // A key from the Console is kept among its settings.
        self.links.extend(self.operators_folder("CLAUDE_CONFIG_DIR", "").map(|folder| folder.join(".claude.json")));
        // An empty name stands for the usual folder.
        let folder = self.env.get("CLAUDE_CONFIG_DIR").cloned().unwrap_or_default();
        self.default_env("CLAUDE_SECURESTORAGE_CONFIG_DIR", folder)
    }

    /// Sets the working directory.
    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        self.folder = Some(folder.to_owned());
        self
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let sizes = [self.line_bytes, self.args.len(), self.links.len()].map(usize::to_be_bytes);
        let paths = [&self.path, self.folder.as_deref().unwrap_or(Path::new(""))];
        let fields = (sizes.iter().map(|size| &size[..]))
            .chain(paths.map(|path| path.as_os_str().as_encoded_bytes()))
            .chain(self.links.iter().map(|path| path.as_os_str().as_encoded_bytes()))
            .chain(self.args.iter().map(|arg| arg.as_encoded_bytes()))
            .chain(self.env.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_encoded_bytes()]));
        Fingerprint::of(fields)
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.args).env_clear().envs(&self.env);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    pub(super) fn make_scratch_folder(&self, command: &mut Command) -> Result<Option<TempDir>, Failure> {
        if self.scratch_variables.is_empty() {
            return Ok(None);
        }
        let make = || {
            let folder = private_folder()?;
            self.links
                .iter()
                .try_for_each(|file| link(file, &folder.path().join(file.file_name().unwrap_or_default())))?;
            Ok(folder)
        };
        let folder = make().map_err(|error: io::Error| {
            Failure::new(Reason::HarnessCrashed, format!("could not make a folder for {}: {error}", self.label))
        })?;
        command.envs(self.scratch_variables.iter().map(|name| (name, folder.path())));
        Ok(Some(folder))
    }

    pub(super) fn spawn_failure(&self, error: &io::Error) -> Failure {
        if let Some(folder) = self.folder.as_ref().filter(|folder| !folder.is_dir()) {
            let detail = format!("{} cannot work in {folder:?}, which is not a folder", self.label);
            return Failure::new(Reason::HarnessUnsupported, detail);
        }
        let reason = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Reason::HarnessMissing,
            _ => Reason::HarnessCrashed,
        };
        Failure::new(reason, format!("could not start {:?}: {error}", self.path))
    }
}

#[cfg(unix)]
fn link(file: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(file, name)
}

/// A symbolic link would need a privilege here.
#[cfg(not(unix))]
fn link(file: &Path, name: &Path) -> io::Result<()> {
    if file.is_file() { std::fs::hard_link(file, name) } else { Ok(()) }
}
