//! The Codex harness, over `codex app-server`.
//!
//! One server runs the threads of all sessions that share a tenant and a credential. They are kept in
//! memory only, so no conversation is left on disk. A thread that has gone is rebuilt from the transcript.

mod calls;
mod connection;
mod errors;
mod handshake;
mod items;
mod launch;
mod native;
mod protocol;
mod provider;
mod run;
mod server;
mod settings;
mod speech;
mod stream;
mod support;
mod tools;

use std::sync::Arc;

use async_trait::async_trait;

use self::{run::Run, server::Server};
use super::{
    IMAGE_TYPES,
    process::{Lease, Pool, Program, Sharing, StartupTimeout, Supervisor},
};
use crate::{
    config::{Limits, ProviderSpec, Route},
    harness::{AgentHarness, Attempt, Dispose, Manifest, OwnTools, RouteFacts, Support},
    vocabulary::{Failure, HarnessId, SessionKey},
};

const ID: HarnessId = HarnessId::from_static("codex");
/// The id, then its aliases.
pub(crate) const NAMES: [&str; 3] = ["codex", "codex-harness", "codex-app-server"];
/// What Codex inherits besides the common variables: where its own login is.
pub(crate) const INHERITED: [&str; 2] = ["CODEX_HOME", "CODEX_CA_CERTIFICATE"];

pub(crate) struct Codex {
    program: Program,
    servers: Pool<Server>,
}

impl Codex {
    pub(crate) fn new(program: Program, supervisor: &Arc<Supervisor>) -> Self {
        Self { program, servers: Pool::new(supervisor, Sharing::Tenant) }
    }

    /// A server that has finished its handshake, and is not suspected of hanging.
    async fn connect(&self, attempt: &Attempt) -> Result<Lease<Server>, Failure> {
        let _hold = attempt.hold();
        let launch = launch::launch(&self.program, attempt.plan())?;
        let (uses_login, limit) = (launch::uses_login(attempt.plan()), StartupTimeout::of(attempt.plan()));
        loop {
            let adopt = |process, output| Server::start(process, output, uses_login, limit);
            let server = self.servers.lease(attempt, &launch, adopt).await?;
            server.info().await?;
            if !server.waited_for_hang_check().await || server.is_usable() {
                return Ok(server);
            }
        }
    }
}

#[async_trait]
impl AgentHarness for Codex {
    fn id(&self) -> HarnessId {
        ID
    }

    fn label(&self) -> &str {
        "Codex"
    }

    fn manifest(&self) -> Manifest {
        let manifest =
            self.program.manifest().own_tools(OwnTools::Gated).sandboxed().own_login().file_types(IMAGE_TYPES);
        let manifest = NAMES.into_iter().skip(1).fold(manifest, Manifest::alias);
        let prefixes = ["codex", "openai-codex", "codex-cli"];
        prefixes.into_iter().map(|prefix| ProviderSpec::alias(prefix, "openai", ID)).fold(manifest, Manifest::provider)
    }

    fn supports(&self, route: &RouteFacts<'_>) -> Support {
        support::answer(route, &self.program)
    }

    fn ignores(&self, route: &Route) -> Vec<String> {
        let mut ignored = route.body_settings(false);
        ignored.retain(|name| name != "params.text" || support::strict_schema(route).is_none());
        ignored
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let folder = self.servers.supervisor().home(&ID, attempt.plan().policy().session().tenant())?;
        let server = self.connect(&attempt).await?;
        Run::new(server, attempt).finish(folder).await
    }

    async fn reset(&self, session: &SessionKey, _thread: Option<&str>) {
        let servers = self.servers.running();
        for server in &servers {
            if let Some(thread) = server.take_thread(session) {
                server.unload_thread(&thread.id);
            }
        }
        // The log is in the server's home, and goes with it.
        if servers.iter().any(|server| server.may_log_threads()) {
            self.servers.dispose(Dispose::Instance(session)).await;
        }
    }

    async fn dispose(&self, scope: Dispose<'_>) {
        self.servers.dispose(scope).await;
    }

    async fn check(&self) -> Result<Option<String>, Failure> {
        let (process, output) = launch::bare_launch(&self.program, &Limits::default(), false)?.spawn()?;
        let server = Server::start(process, output, false, StartupTimeout::WITHOUT_ATTEMPT);
        let found = server.info().await.map(|info| Some(info.version.to_string()));
        server.stop().await;
        found
    }
}
