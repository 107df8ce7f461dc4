use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{
    host::{Eviction, EvictionWatcher, SignalWatcher},
    vocabulary::{SessionKey, Signal},
};

/// Those who hear of a store's evictions or signals.
///
/// Whoever tells them must hold none of the store's mutexes, since a watcher may use the store.
pub(super) struct Watchers<W: ?Sized = dyn EvictionWatcher>(Mutex<Arc<[Weak<W>]>>);

impl<W: ?Sized> Watchers<W> {
    pub(super) fn add(&self, watcher: Weak<W>) {
        let mut watchers = self.0.lock();
        *watchers = watchers.iter().filter(|watcher| watcher.strong_count() > 0).cloned().chain([watcher]).collect();
    }

    fn each(&self, tell: impl Fn(&W)) {
        let watchers = self.0.lock().clone();
        watchers.iter().filter_map(Weak::upgrade).for_each(|watcher| tell(&watcher));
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
            self.each(|watcher| watcher.evicted(eviction));
        }
    }
}

impl Watchers<dyn SignalWatcher> {
    pub(super) fn pass_on(&self, session: &SessionKey, signal: &Signal) {
        self.each(|watcher| watcher.signalled(session, signal));
    }
}
