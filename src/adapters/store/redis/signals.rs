//! Signals wait on the server, in a list for each owner, so that none is lost with a connection.
//!
//! The owner is told to collect them by a message, and also by the reply to each renewal of its lease.

use std::{
    sync::{
        Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{sync::Notify, time::sleep};

use super::{scripts, server::Server};
use crate::{
    adapters::store::{record::decode_signal, watchers::Watchers},
    host::SignalWatcher,
};

const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A signal's id, the numbers of the tickets that it is for, its session and its body.
type Waiting = (String, Vec<u64>, Vec<u8>, Vec<u8>);

/// The receiving end of one open store.
#[derive(Default)]
pub(super) struct Inbox {
    watchers: Watchers<dyn SignalWatcher>,
    is_watched: AtomicBool,
    has_signals: Notify,
}

impl Inbox {
    pub(super) fn watch(&self, watcher: Weak<dyn SignalWatcher>) {
        self.watchers.add(watcher);
        self.is_watched.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_watched(&self) -> bool {
        self.is_watched.load(Ordering::Relaxed)
    }

    pub(super) fn collect_soon(&self) {
        self.has_signals.notify_one();
    }

    /// A signal is removed only by the call after the one that returned it, so a lost reply loses none.
    pub(super) async fn keep_collecting(&self, server: &Server, owner: i64, is_live: impl Fn(u64) -> bool) {
        let mut collected = Vec::new();
        loop {
            if collected.is_empty() {
                self.has_signals.notified().await;
            }
            let mut script = server.script(&scripts::COLLECT_SIGNALS);
            script.arg(owner).arg(&collected);
            let Ok(signals) = server.run::<Vec<Waiting>>(&script).await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            collected.clear();
            for (id, tickets, session, body) in signals {
                collected.push(id);
                // One that comes too late for a turn must not reach the session's next.
                if tickets.into_iter().any(&is_live)
                    && let Some((session, signal)) = decode_signal(&session, &body)
                {
                    self.watchers.pass_on(&session, &signal);
                }
            }
        }
    }
}
