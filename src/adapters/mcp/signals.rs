//! What one connection's transport, its calls and its keeper tell each other.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

/// What a message that was not asked for costs, and again for each [`BYTES_PER_COST`] of it.
const COST: Duration = Duration::from_micros(200);
const BYTES_PER_COST: usize = 4096;
/// How much unused time may be saved up.
const BURST: Duration = Duration::from_millis(200);

pub(super) struct Signals {
    /// The connection is over, or is to be closed.
    pub(super) closed: CancellationToken,
    /// Why, if the server ended it.
    pub(super) cause: OnceLock<String>,
    pub(super) list_changed: Notify,
    pub(super) pace: Pace,
    /// A message could not be read, so an answer that seems late may have been lost.
    pub(super) has_garbled: AtomicBool,
    is_doubted: AtomicBool,
    doubted: Notify,
}

impl Signals {
    pub(super) fn new(closed: CancellationToken) -> Self {
        Self {
            closed,
            cause: OnceLock::new(),
            list_changed: Notify::new(),
            pace: Pace { asked: AtomicUsize::new(0), due: Mutex::new(Instant::now()) },
            has_garbled: AtomicBool::new(false),
            is_doubted: AtomicBool::new(false),
            doubted: Notify::new(),
        }
    }

    /// Holds new calls back until the keeper has seen whether the server still answers.
    pub(super) fn doubt(&self) {
        self.is_doubted.store(true, Ordering::SeqCst);
        self.doubted.notify_one();
    }

    pub(super) fn is_doubted(&self) -> bool {
        self.is_doubted.load(Ordering::SeqCst)
    }

    /// Waits for a doubt, and takes it over.
    pub(super) async fn take_doubt(&self) {
        self.doubted.notified().await;
        self.is_doubted.store(false, Ordering::SeqCst);
    }
}

/// Slows the reading of a server that floods, so that it cannot take the host's cores. It is not stopped for it,
/// since one that is merely talkative may have calls under way.
pub(super) struct Pace {
    /// Each request lets one message through for nothing.
    asked: AtomicUsize,
    due: Mutex<Instant>,
}

impl Pace {
    pub(super) fn expect_answer(&self) {
        self.asked.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn charge(&self, bytes: usize) {
        if self.asked.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |asked| asked.checked_sub(1)).is_err() {
            let (mut due, now) = (self.due.lock(), Instant::now());
            let units = u16::try_from(1 + bytes / BYTES_PER_COST).unwrap_or(u16::MAX);
            *due = now.checked_sub(BURST).unwrap_or(now).max(*due) + COST * units.into();
        }
    }

    pub(super) async fn wait(&self) {
        let due = *self.due.lock();
        if due > Instant::now() {
            sleep_until(due).await;
        }
    }
}
