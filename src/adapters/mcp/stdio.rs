//! A server as a supervised child, with a message on each line.

use std::{
    convert::Infallible,
    future::ready,
    path::Path,
    sync::{Arc, atomic::Ordering},
};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};

use super::{signals::Signals, surrogates};
use crate::{
    adapters::programs::process::{Output, Process, Program},
    config::{Env, Limits, McpAddress, McpSettings, PluginSettings},
    vocabulary::Failure,
};

/// The server's program as it is found now, with the variables that it inherits. `None` over HTTP.
pub(super) fn locate(settings: &McpSettings, inherited: &Env) -> Option<Program> {
    let McpAddress::Stdio { command, args, env, cwd } = &settings.address else { return None };
    let start = std::path::absolute(cwd.as_deref().unwrap_or(Path::new("."))).unwrap_or_default();
    let path = env.get("PATH").map(|path| path.expose()).or(inherited.get("PATH"));
    let command = Some(which::which_in(command, path, start).unwrap_or_else(|_| command.clone()));
    let plugin = PluginSettings { command, args: Some(args.clone()), env: env.clone(), ..PluginSettings::default() };
    Some(Program::locate("", &[], &plugin, inherited))
}

pub(super) struct Stdio {
    pub(super) process: Process,
    output: Output,
    signals: Arc<Signals>,
}

impl Stdio {
    pub(super) fn start(
        program: &Program,
        settings: &McpSettings,
        limits: &Limits,
        signals: Arc<Signals>,
    ) -> Result<Self, Failure> {
        let launch = program.launch("it", limits)?.args(program.settings().args.iter().flatten());
        // Many servers read nothing while they work on a call.
        let mut launch = launch.busy_for(settings.request_timeout).hiding(&settings.secrets);
        if let McpAddress::Stdio { cwd: Some(folder), .. } = &settings.address {
            launch = launch.in_folder(folder);
        }
        let (process, output) = launch.spawn()?;
        Ok(Self { process, output, signals })
    }
}

impl Transport<RoleClient> for Stdio {
    type Error = Infallible;

    /// Queues the line at once, so that a cancellation cannot overtake its call. A child that has gone shows in reading.
    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.process.post(&message);
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            self.signals.pace.wait().await;
            let line = self.output.next_line().await;
            let line = line.inspect_err(|failure| drop(self.signals.cause.set(failure.detail().to_owned()))).ok()?;
            self.signals.pace.charge(line.len());
            let line = surrogates::mend(String::from_utf8_lossy(&line).into_owned());
            match serde_json::from_str(&line) {
                Ok(message) => return Some(message),
                Err(_) if line.contains(r#""jsonrpc""#) => self.signals.has_garbled.store(true, Ordering::Relaxed),
                // Many servers print a banner or their log here too.
                Err(_) => {}
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.process.begin_stop();
        Ok(())
    }
}
