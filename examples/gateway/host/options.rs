use std::{convert::Infallible, net::SocketAddr, path::PathBuf};

use clap::Parser;
use remount::{HostError, RuntimeBuilder, Secret, store};

/// Serves agent turns over HTTP.
///
/// GATEWAY_TOKEN sets the bearer token that requests must carry. Without it, the gateway listens
/// only on loopback.
#[derive(Debug, Parser)]
pub(crate) struct Options {
    /// The configuration file. SIGHUP and POST /reload read it again.
    #[arg(long, env = "GATEWAY_CONFIG")]
    pub(super) config: PathBuf,
    /// The address to listen on.
    #[arg(long, env = "GATEWAY_LISTEN", default_value = "127.0.0.1:8080")]
    pub(super) listen: SocketAddr,
    /// `memory`, `sqlite:FILE`, or a `postgres://`, `redis://` or `rediss://` URL.
    #[arg(long, env = "GATEWAY_STORE", hide_env_values = true, default_value = "memory", value_parser = secret)]
    store: Secret,
    /// Offers the tool `send_letter`, whose calls need approval and leave a file in this folder.
    #[arg(long, env = "GATEWAY_OUTBOX")]
    pub(super) outbox: Option<PathBuf>,
    /// How many turns run at once.
    #[arg(long, env = "GATEWAY_MAX_TURNS", default_value_t = 1000)]
    pub(super) max_turns: usize,
    /// How long turns may go on after SIGTERM or SIGINT. The rest are left open for another gateway.
    #[arg(long, env = "GATEWAY_GRACE_SECONDS", default_value_t = 20)]
    pub(super) grace_seconds: u64,
}

/// The parser would quote a value that it refused, and this one may hold a password.
fn secret(text: &str) -> Result<Secret, Infallible> {
    Ok(text.into())
}

impl Options {
    pub(super) async fn attach_store(&self, builder: RuntimeBuilder) -> Result<RuntimeBuilder, HostError> {
        let name = self.store.expose();
        Ok(match name.split_once(':') {
            None if name == "memory" => builder.store(store::MemoryStore::new()),
            Some(("sqlite", file)) => builder.store(store::SqliteStore::open(file).await?),
            Some(("postgres" | "postgresql", _)) => builder.store(store::PostgresStore::connect(name).await?),
            Some(("redis" | "rediss", _)) => builder.store(store::RedisStore::connect(name).await?),
            _ => return Err("--store must be memory, sqlite:FILE, or a postgres://, redis:// or rediss:// URL".into()),
        })
    }
}
