//! A store that wraps another, reports the pauses that are swapped, and can have a clock of its own.

use std::sync::Arc;

use parking_lot::Mutex;
use remount::{
    SessionKey, Timestamp, async_trait,
    store::{Pause, PauseKey, Query, SessionLock, Store, StoreError, StoredSession},
};
use tokio::time::Instant;

#[derive(Debug, Clone)]
pub(crate) struct Wrapper<S> {
    store: S,
    swapped: Arc<Mutex<Vec<PauseKey>>>,
    clock: Option<(Timestamp, Instant)>,
}

impl<S> Wrapper<S> {
    pub(crate) fn new(store: S) -> Self {
        Self { store, swapped: Arc::default(), clock: None }
    }

    /// Its clock shows `now` at this moment.
    pub(crate) fn with_clock(self, now: impl Into<Timestamp>) -> Self {
        Self { clock: Some((now.into(), Instant::now())), ..self }
    }

    /// The swaps since the last call.
    pub(crate) fn take_swaps(&self) -> Vec<PauseKey> {
        std::mem::take(&mut self.swapped.lock())
    }
}

#[async_trait]
impl<S: Store> Store for Wrapper<S> {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        self.store.lock(session).await
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        self.store.read(session, query).await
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
        self.swapped.lock().push(key);
        self.store.swap_pause(key, expected, new, now).await
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        self.store.all_pauses().await
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.store.clear_pauses().await
    }

    /// It has none of the other methods that have defaults, like a store from before them.
    fn is_durable(&self) -> bool {
        true
    }

    fn now(&self) -> Option<Timestamp> {
        self.clock.map(|(then, set)| then + set.elapsed())
    }
}
