//! A store whose calls take time, so that other calls can come between them.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use remount::{
    SessionKey, Timestamp, async_trait,
    store::{
        MemoryStore, Pause, PauseKey, Query, SessionLock, Signal, SignalWatcher, Store, StoreError, StoredSession,
        Write,
    },
};
use tokio::time::sleep;

/// How long a call on a session takes to reach the store, and its reply to come back.
pub(crate) const ONE_WAY: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub(crate) struct SlowStore {
    store: MemoryStore,
    calls: Arc<AtomicUsize>,
}

struct SlowLock(SlowStore, Box<dyn SessionLock>);

impl SlowStore {
    pub(crate) fn new(store: &MemoryStore) -> Self {
        Self { store: store.clone(), calls: Arc::default() }
    }

    /// How many calls on sessions there have been since this was last asked.
    pub(crate) fn take_calls(&self) -> usize {
        self.calls.swap(0, Relaxed)
    }

    async fn send<T>(&self, call: impl Future<Output = T>) -> T {
        self.calls.fetch_add(1, Relaxed);
        sleep(ONE_WAY).await;
        let reply = call.await;
        sleep(ONE_WAY).await;
        reply
    }
}

#[async_trait]
impl Store for SlowStore {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        Ok(Box::new(SlowLock(self.clone(), self.send(self.store.lock(session)).await?)))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        self.send(self.store.read(session, query)).await
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        self.send(self.store.signal(session, signal)).await
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.store.watch_signals(watcher);
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        self.store.pauses(keys).await
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        self.store.swap_pause(key, expected, new, now).await
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        self.store.all_pauses().await
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.store.clear_pauses().await
    }
}

#[async_trait]
impl SessionLock for SlowLock {
    async fn write(&mut self, write: Write<'_>) -> Result<(), StoreError> {
        self.0.send(self.1.write(write)).await
    }

    async fn release(self: Box<Self>) {
        self.0.send(self.1.release()).await;
    }
}
