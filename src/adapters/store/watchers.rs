use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{
    host::{Eviction, EvictionWatcher, SignalWatcher},
    vocabulary::{SessionKey, Signal},
};

/// Those who hear of a store's evictions or signals.
///
/// Whoever tells them must hold none of the store's mutexes, since a watcher may use the store.
pub(super) struct Watchers<W: ?Sized = dyn EvictionWatcher>(Mutex<Vec<Weak<W>>>);

impl<W: ?Sized> Watchers<W> {
    pub(super) fn add(&self, watcher: Weak<W>) {
        let mut watchers = self.0.lock();
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(watcher);
    }

    fn living(&self) -> Vec<Arc<W>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl<W: ?Sized> Default for Watchers<W> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl Watchers {
    pub(super) fn tell(&self, evictions: &[Eviction]) {
        for eviction in evictions {
            self.living().iter().for_each(|watcher| watcher.evicted(eviction));
        }
    }
}

impl Watchers<dyn SignalWatcher> {
    pub(super) fn pass_on(&self, session: &SessionKey, signal: &Signal) {
        self.living().iter().for_each(|watcher| watcher.signalled(session, signal));
    }
}
