//! The store's server, of either kind. Each waits for its disk before it acknowledges a write.

use clap::ValueEnum;

use crate::{postgres_server, redis_server};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    Redis,
    Postgres,
}

/// It is stopped when dropped.
pub(crate) enum Server {
    Redis(redis_server::Server),
    Postgres(postgres_server::Server),
}

/// Copies the keys of the session `ARGV[1]`, and its places in the indexes, to the names `ARGV[2]` and a number.
const REDIS_COPY: &str = "
    local indexes = { 'remount:recent', 'remount:names', 'remount:open', 'remount:turns:free' }
    for number = tonumber(ARGV[3]), tonumber(ARGV[4]) do
      local name = ARGV[2] .. number
      for _, kind in ipairs({ 'remount:session:', 'remount:messages:' }) do
        redis.call('COPY', kind .. ARGV[1], kind .. name)
      end
      for _, index in ipairs(indexes) do
        redis.call('ZADD', index, assert(redis.call('ZSCORE', index, ARGV[1]), index), name)
      end
    end";
/// Few enough that the gateway's own calls do not time out behind them.
const COPIES_AT_ONCE: usize = 2000;

impl Server {
    pub(crate) async fn start(kind: Kind) -> Self {
        match kind {
            Kind::Redis => Self::Redis(redis_server::Server::start(&["--appendfsync", "always"]).await),
            Kind::Postgres => Self::Postgres(postgres_server::Server::start().await),
        }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Redis(server) => server.url(),
            Self::Postgres(server) => server.url(),
        }
    }

    pub(crate) fn crash(&mut self) {
        match self {
            Self::Redis(server) => server.kill(),
            Self::Postgres(server) => server.crash(),
        }
    }

    pub(crate) async fn restart(&mut self) {
        match self {
            Self::Redis(server) => server.restart().await,
            Self::Postgres(server) => server.restart().await,
        }
    }

    /// Redis's memory, or PostgreSQL's files.
    pub(crate) async fn size(&self) -> String {
        match self {
            Self::Redis(server) => {
                let info: String = server.command(&["INFO", "memory"]);
                info.lines().find_map(|line| line.strip_prefix("used_memory_human:")).unwrap_or("unknown").into()
            }
            Self::Postgres(server) => server.sql("SELECT pg_size_pretty(pg_database_size('postgres'))").await.concat(),
        }
    }

    /// Stores `count` copies of an unlocked session that has an open turn and no idempotency key. Their names are
    /// `prefix` and a number from 0 on. The server does it alone, many times faster than turns could.
    pub(crate) async fn copy_session(&self, name: &str, prefix: &str, count: usize) {
        for first in (0..count).step_by(COPIES_AT_ONCE) {
            let last = count.min(first + COPIES_AT_ONCE) - 1;
            match self {
                Self::Redis(server) => {
                    server.command(&["EVAL", REDIS_COPY, "0", name, prefix, &first.to_string(), &last.to_string()])
                }
                Self::Postgres(server) => _ = server.sql(&postgres_copy(name, prefix, first, last)).await,
            }
        }
    }
}

fn postgres_copy(name: &str, prefix: &str, first: usize, last: usize) -> String {
    format!(
        "WITH copies AS (SELECT convert_to('{prefix}' || n, 'UTF8') AS copy FROM generate_series({first}, {last}) n),
        messages AS (
            INSERT INTO remount.messages SELECT sha256(copy), place, body
            FROM copies, remount.messages WHERE session = sha256('{name}'))
        INSERT INTO remount.sessions
        SELECT sha256(copy), copy, state, length, checkpoint, stamp, written, named, counted, evict_at, turn_due, runner
        FROM copies, remount.sessions WHERE id = sha256('{name}');
        UPDATE remount.totals SET named = named + {last} - {first} + 1
        WHERE part = (SELECT min(part) FROM remount.totals)"
    )
}
