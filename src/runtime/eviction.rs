//! Tells the harnesses and the host about the sessions that the store evicts.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures::{FutureExt, future::join_all};
use tokio::{runtime::Handle, sync::Semaphore, time::timeout};
use tokio_util::task::TaskTracker;

use super::snapshot::Snapshot;
use crate::{
    host::{Eviction, EvictionWatcher, Store},
    policy::Roster,
    vocabulary::{SessionKey, SessionState},
};

/// A harness that takes longer to forget a session is left to it.
const RESET_TIMEOUT: Duration = Duration::from_secs(10);
/// Deleting a thread may start a program, so a burst of deletions would time each other out.
const THREAD_DELETIONS_AT_ONCE: usize = 4;

pub(crate) type EvictionHook = Box<dyn Fn(&Eviction) + Send + Sync>;

/// Handles each eviction in a task of its own, so that the turn whose write caused it goes on.
pub(super) struct Evictions {
    this: Weak<Self>,
    store: Arc<dyn Store>,
    snapshot: Arc<ArcSwap<Snapshot>>,
    hook: Option<EvictionHook>,
    tasks: TaskTracker,
    thread_deletions: Semaphore,
}

impl Evictions {
    /// Hears of the store's evictions for as long as the value lives.
    pub(super) fn watch(
        store: Arc<dyn Store>,
        snapshot: Arc<ArcSwap<Snapshot>>,
        hook: Option<EvictionHook>,
    ) -> Arc<Self> {
        let (tasks, thread_deletions) = (TaskTracker::new(), Semaphore::new(THREAD_DELETIONS_AT_ONCE));
        let evictions =
            Arc::new_cyclic(|this| Self { this: this.clone(), store, snapshot, hook, tasks, thread_deletions });
        evictions.store.watch_evictions(evictions.this.clone());
        evictions
    }

    /// Waits until the evictions so far have been handled.
    pub(super) async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl EvictionWatcher for Evictions {
    fn evicted(&self, eviction: &Eviction) {
        // The task would lock the session, which on a durable store is two more writes.
        if self.hook.is_none() && !self.snapshot.load().registry.may_keep_sessions() {
            return;
        }
        let (Some(this), Ok(tokio)) = (self.this.upgrade(), Handle::try_current()) else { return };
        self.tasks.spawn_on(handle(this, eviction.clone()), &tokio);
    }
}

async fn handle(evictions: Arc<Evictions>, eviction: Eviction) {
    let Evictions { store, snapshot, hook, thread_deletions, .. } = &*evictions;
    if let Some(hook) = hook
        && std::panic::catch_unwind(AssertUnwindSafe(|| hook(&eviction))).is_err()
    {
        tracing::warn!("the host's eviction hook panicked");
    }
    let _permit = if eviction.state.threads.is_empty() { None } else { thread_deletions.acquire().await.ok() };
    // A new turn may have the session by now, and a reset would stop that turn's program.
    match store.lock(&eviction.session).await {
        Ok(lock) => {
            reset_harnesses(&snapshot.load_full(), &eviction.session, &eviction.state).await;
            lock.release().await;
        }
        Err(error) => tracing::warn!(%error, "the harnesses could not be told of an evicted session"),
    }
}

/// Tells every harness to forget `session`, whose last state was `state`. The caller holds the session's lock.
pub(super) async fn reset_harnesses(snapshot: &Snapshot, session: &SessionKey, state: &SessionState) {
    let mut resets = Vec::new();
    for (id, registered) in snapshot.registry.iter() {
        // Deleting a stored thread may take the harness's program, which the operator has forbidden.
        let thread = state.threads.get(id).filter(|_| snapshot.roster().is_enabled(id));
        let reset = AssertUnwindSafe(registered.harness.reset(session, thread.map(|thread| &*thread.handle)));
        resets.push(async move {
            if !matches!(timeout(RESET_TIMEOUT, reset.catch_unwind()).await, Ok(Ok(()))) {
                tracing::warn!(harness = %id, "the harness did not finish resetting a session");
            }
        });
    }
    join_all(resets).await;
}
