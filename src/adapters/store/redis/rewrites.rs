//! Has the server rewrite its files, which keep text that a reset or an eviction has removed from its memory.
//!
//! The script that erases also records the debt, so any store can pay it. One store at a time takes a turn at
//! that, and the turns are spaced, because each makes the server fork.

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use redis::{InfoDict, RedisError};
use tokio::{sync::Notify, time::timeout};

use super::{scripts, server::Server};
use crate::{
    host::StoreError,
    vocabulary::{Timestamp, millis},
};

/// A server whose files take long to write rests this many times as long.
const REST: u32 = 50;

/// One open store's part in paying the debt.
pub(super) struct Rewrites {
    server: Arc<Server>,
    owed: Notify,
    warning: Once,
}

impl Rewrites {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self { server, owed: Notify::new(), warning: Once::new() }
    }

    /// Also looks unasked, since the store that erased may be gone.
    pub(super) async fn keep_paying(self: Arc<Self>) {
        let interval = self.server.options.rewrite_interval;
        loop {
            _ = timeout(interval, self.owed.notified()).await;
            while let Some(wait) = self.pay().await {
                tokio::time::sleep(wait.min(interval)).await;
            }
        }
    }

    /// Leaves the debt to the background task.
    pub(super) fn pay_soon(&self) {
        self.owed.notify_one();
    }

    /// Takes a turn if one is due, for a process that may not live until its background task runs.
    pub(super) async fn pay_now(&self) {
        if self.pay().await.is_some() {
            self.pay_soon();
        }
    }

    /// How long until the next turn, if a debt may be left.
    async fn pay(&self) -> Option<Duration> {
        self.take_turn().await.unwrap_or_else(|error| {
            tracing::debug!(%error, "the rewrite of Redis's files is put off");
            Some(self.server.options.rewrite_interval)
        })
    }

    async fn take_turn(&self) -> Result<Option<Duration>, StoreError> {
        let (server, interval) = (&self.server, self.server.options.rewrite_interval);
        let ((erased, next),): ((Option<u64>, Option<u64>),) = server
            .read(|commands| _ = commands.cmd("HMGET").arg(server.key("rewrite")).arg(&["erased", "next"]))
            .await?;
        let wait = Timestamp::from_millis(next.unwrap_or_default()).since(server.now());
        if erased.is_none() || !wait.is_zero() {
            return Ok(erased.map(|_| wait));
        }
        let info: InfoDict = match server.command(&["INFO"]).await? {
            Ok(info) => info,
            Err(refusal) => {
                self.warn("INFO", &refusal);
                return Ok(Some(interval));
            }
        };
        let files = Files(info);
        // A child that is running may have forked before the erasure.
        if files.are_being_written() {
            return Ok(Some(interval.min(Duration::from_secs(1))));
        }
        let rest = interval.max(files.time_to_write().saturating_mul(REST));
        let mut claim = server.script(&scripts::CLAIM_REWRITE);
        claim.arg(millis(rest)).arg(files.run()).arg(files.were_written());
        let Some(erased): Option<u64> = server.run(&claim).await? else { return Ok(Some(interval)) };
        if self.ask(&files).await? {
            server.run::<()>(server.script(&scripts::NOTE_REWRITE).arg(erased).arg(files.run())).await?;
        }
        Ok(Some(rest))
    }

    /// False if it is to be asked again. A refusal of one file alone must not have the other rewritten for ever.
    async fn ask(&self, files: &Files) -> Result<bool, StoreError> {
        // Managed services forbid `CONFIG`. Saving on a server that keeps no snapshot would make one.
        let schedule = self.server.command::<(String, String)>(&["CONFIG", "GET", "save"]).await?;
        let has_snapshot = files.has_saved() || schedule.is_ok_and(|(_, schedule)| !schedule.is_empty());
        let commands: [(bool, &[&str]); 2] =
            [(files.is_set("aof_enabled"), &["BGREWRITEAOF"]), (has_snapshot, &["BGSAVE", "SCHEDULE"])];
        let (mut any_accepted, mut any_refused) = (false, false);
        for (_, command) in commands.into_iter().filter(|(is_needed, _)| *is_needed) {
            match self.server.command::<()>(command).await? {
                Ok(()) => any_accepted = true,
                // The server has begun a child of its own meanwhile, or cannot fork just now.
                Err(error) if error.detail().is_some_and(|it| it.to_lowercase().contains("background")) => {
                    return Ok(false);
                }
                Err(refusal) => {
                    self.warn(command[0], &refusal);
                    any_refused = true;
                }
            }
        }
        Ok(any_accepted || !any_refused)
    }

    fn warn(&self, command: &str, refusal: &RedisError) {
        let error = self.server.unavailable(refusal);
        self.warning.call_once(|| {
            tracing::warn!(%error, "{command} is refused, so erased text stays in Redis's files until it rewrites them");
        });
    }
}

/// What `INFO` says of the append-only file and the snapshot.
struct Files(InfoDict);

impl Files {
    fn is_set(&self, field: &str) -> bool {
        self.0.get(field) == Some(true)
    }

    fn are_being_written(&self) -> bool {
        ["aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"].iter().any(|it| self.is_set(it))
    }

    /// Whether the latest try at each succeeded.
    fn were_written(&self) -> bool {
        let failed = |field| self.0.get::<String>(field).is_some_and(|status| status != "ok");
        !failed("aof_last_bgrewrite_status") && !failed("rdb_last_bgsave_status")
    }

    fn has_saved(&self) -> bool {
        self.0.get::<u64>("rdb_saves").is_some_and(|saves| saves > 0)
    }

    fn time_to_write(&self) -> Duration {
        let seconds = |field| self.0.get::<u32>(field).map_or(0, u64::from);
        Duration::from_secs(seconds("aof_last_rewrite_time_sec") + seconds("rdb_last_bgsave_time_sec"))
    }

    /// It changes with a restart or a failover, which may have cut a rewrite short.
    fn run(&self) -> String {
        self.0.get("run_id").unwrap_or_default()
    }
}
