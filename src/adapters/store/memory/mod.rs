mod lists;
mod open_turns;
mod session;
mod sessions;
pub(super) mod size;

use std::{
    fmt,
    hash::RandomState,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use self::sessions::{EVICTION_STEPS, Sessions};
use super::watchers::Watchers;
use crate::{
    host::{
        EvictionWatcher, ListedSession, Listing, Query, Retention, SessionLock, SignalWatcher, Store, StoreError,
        StoredSession, Write,
    },
    vocabulary::{Clock, Pause, PauseKey, SessionKey, Signal, Timestamp},
};

/// Keeps everything in this process's memory, and loses it on exit. This is the default store.
///
/// When it is full it evicts unnamed sessions first. The loss of a named one is logged as a warning,
/// and passed to [`RuntimeBuilder::on_eviction`](crate::RuntimeBuilder::on_eviction). Clones share
/// their data, so several runtimes can use one store.
///
/// ```
/// use std::time::Duration;
/// use remount::store::{MemoryStore, Retention};
///
/// let retention = Retention::default().with_max_idle(Duration::from_secs(3600));
/// let store = MemoryStore::new().with_max_bytes(1 << 30).with_retention(retention);
/// ```
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    sessions: Mutex<Sessions>,
    /// Each with its expiry on `clock`.
    pauses: Mutex<LinkedHashMap<PauseKey, (Pause, Timestamp), RandomState>>,
    clock: Clock,
    watchers: Watchers,
    signal_watchers: Watchers<dyn SignalWatcher>,
}

impl Shared {
    /// Runs `change`, and then reports what it evicted.
    fn change_sessions<T>(&self, change: impl FnOnce(&mut Sessions) -> T) -> T {
        let (output, evictions) = {
            let mut sessions = self.sessions.lock();
            (change(&mut sessions), sessions.take_evictions())
        };
        for eviction in evictions.iter().filter(|eviction| eviction.named) {
            tracing::warn!(
                tenant = ?eviction.session.tenant(),
                session = ?eviction.session.id(),
                "the memory store has evicted a named session: to keep such sessions, raise its limits or use a durable store"
            );
        }
        self.watchers.tell(&evictions);
        output
    }
}

impl MemoryStore {
    const DEFAULT_MAX_BYTES: usize = 256 << 20;
    const DEFAULT_MAX_UNNAMED: usize = 10_000;

    /// An empty store that holds up to 256 MiB, and at most 10,000 unnamed sessions.
    pub fn new() -> Self {
        let retention = Retention::default().with_max_sessions(Self::DEFAULT_MAX_UNNAMED).for_unnamed_only();
        let clock = Clock::new();
        let sessions = Mutex::new(Sessions::new(retention, Self::DEFAULT_MAX_BYTES, clock));
        let (watchers, signal_watchers) = Default::default();
        Self(Arc::new(Shared { sessions, pauses: Mutex::default(), clock, watchers, signal_watchers }))
    }

    /// Replaces the retention of this store and its clones. The [bound in bytes](Self::with_max_bytes) still holds.
    pub fn with_retention(self, retention: Retention) -> Self {
        self.0.sessions.lock().retention = retention;
        self
    }

    /// Bounds the estimated size of the sessions in this store and its clones. `usize::MAX` lifts the bound.
    ///
    /// Locked sessions, open turns and live idempotency keys are never evicted. While they alone pass the bound, new
    /// turns are refused.
    pub fn with_max_bytes(self, bytes: usize) -> Self {
        self.0.sessions.lock().max_bytes = bytes;
        self
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        let mutex = self.0.sessions.lock().join_queue(session);
        let ticket = Ticket { store: self.0.clone(), session: session.clone() };
        Ok(Box::new(MemoryLock { _held: mutex.lock_owned().await, ticket, has_written: false }))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        Ok(self.0.sessions.lock().read(session, query))
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        let pauses = self.0.pauses.lock();
        Ok(keys.iter().map(|key| pauses.get(key).map(|(pause, _)| pause.clone())).collect())
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let mut pauses = self.0.pauses.lock();
        if pauses.get(&key).map(|(pause, _)| pause) != expected {
            return Ok(false);
        }
        let own_now = self.0.clock.now();
        for _ in 0..EVICTION_STEPS {
            match pauses.front_entry() {
                Some(mut entry) if entry.get().1 > own_now => entry.to_back(),
                Some(entry) => drop(entry.remove()),
                None => break,
            }
        }
        match new {
            Some(pause) => pauses.insert(key, (pause.clone(), own_now + pause.expires.since(now))),
            None => pauses.remove(&key),
        };
        Ok(true)
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        Ok(self.0.pauses.lock().values().map(|(pause, _)| pause.clone()).collect())
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.0.pauses.lock().clear();
        Ok(())
    }

    fn watch_evictions(&self, watcher: Weak<dyn EvictionWatcher>) {
        self.0.watchers.add(watcher);
    }

    async fn list_sessions(&self, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
        Ok(self.0.sessions.lock().list(listing))
    }

    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        Ok(self.0.sessions.lock().claim_due_turns(most, time))
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        let is_locked = self.0.sessions.lock().is_locked(session);
        if is_locked {
            self.0.signal_watchers.pass_on(session, signal);
        }
        Ok(is_locked)
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.0.signal_watchers.add(watcher);
    }
}

/// An entry in a session's queue, given up on drop whether or not it reached the front.
struct Ticket {
    store: Arc<Shared>,
    session: SessionKey,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.store.change_sessions(|sessions| sessions.leave_queue(&self.session));
    }
}

struct MemoryLock {
    _held: OwnedMutexGuard<()>,
    ticket: Ticket,
    has_written: bool,
}

#[async_trait]
impl SessionLock for MemoryLock {
    async fn write(&mut self, write: Write<'_>) -> Result<(), StoreError> {
        // Only a turn's first write is refused, so a turn that has started can always journal its actions.
        let needs_room = !self.has_written && (!write.append.is_empty() || write.receipt.is_some());
        self.ticket.store.change_sessions(|sessions| {
            if needs_room && !sessions.make_room(!write.unnamed) {
                let cause = format!(
                    "unfinished turns and live idempotency keys fill the memory store's {} bytes: \
                     raise `MemoryStore::with_max_bytes`, or use a durable store",
                    sessions.max_bytes
                );
                return Err(StoreError::Unavailable(cause.into()));
            }
            sessions.write(&self.ticket.session, write);
            Ok(())
        })?;
        self.has_written = true;
        Ok(())
    }

    async fn release(self: Box<Self>) {}
}
