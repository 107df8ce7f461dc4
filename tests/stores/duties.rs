//! Listings, pages and signals on the durable stores.

use std::{sync::Arc, time::Duration};

use remount::{
    Fingerprint, SessionKey,
    store::{Listing, Page, Signal, SignalWatcher, Store},
};
use serde_json::{from_value, json};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    open_turns::{claim, start_turn},
    retention::Subject,
    support::{DAY, transcript, turn},
};

pub(crate) fn steer(text: &str) -> Signal {
    from_value(json!({"steer": {"id": Fingerprint::of([text]), "text": text}})).unwrap()
}

struct Forward(mpsc::UnboundedSender<Signal>);

impl SignalWatcher for Forward {
    fn signalled(&self, _: &SessionKey, signal: &Signal) {
        _ = self.0.send(signal.clone());
    }
}

/// The signals that reach one handle.
pub(crate) struct Signals {
    heard: mpsc::UnboundedReceiver<Signal>,
    _watcher: Arc<Forward>,
}

impl Signals {
    pub(crate) fn of(store: &dyn Store) -> Self {
        let (sender, heard) = mpsc::unbounded_channel();
        let watcher = Arc::new(Forward(sender));
        store.watch_signals(Arc::<Forward>::downgrade(&watcher));
        Self { heard, _watcher: watcher }
    }

    pub(crate) async fn next(&mut self) -> Signal {
        timeout(Duration::from_secs(20), self.heard.recv()).await.expect("a signal arrives").unwrap()
    }
}

/// Waits for something that a store does in the background.
pub(crate) async fn until(is_done: impl Fn() -> bool) {
    let done = async {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(20), done).await.unwrap();
}

/// The names of all sessions, or of those with an open turn.
pub(crate) async fn names(store: &dyn Store, only_open: bool) -> Vec<String> {
    let mut listing = Listing::default();
    (listing.only_open, listing.most) = (only_open, usize::MAX);
    store.list_sessions(listing).await.unwrap().iter().map(|session| session.key.to_string()).collect()
}

/// The conformance suite leaves out what a store does not support.
pub(crate) async fn assert_has_every_duty(subject: &impl Subject) {
    let (store, waiter) = (&subject.open_with(None).await, &subject.open_with(None).await);
    assert!(store.is_durable());
    turn(store, "closed", "hi").await;
    subject.pass(DAY).await;
    let lock = start_turn(store, "open", 0).await;
    assert_eq!(names(store, false).await, ["7:default/closed", "7:default/open"]);
    assert_eq!(names(store, true).await, ["7:default/open"]);
    let mut listing = Listing::default();
    listing.most = 1;
    assert_eq!(store.list_sessions(listing).await.unwrap()[0].idle.as_secs() / 3600, 24);

    let (mut by_holder, mut by_waiter, session) = (Signals::of(store), Signals::of(waiter), "open".into());
    let mut waiting = waiter.lock(&session);
    assert!(timeout(Duration::from_millis(500), &mut waiting).await.is_err());
    assert!(store.signal(&session, &steer("left")).await.unwrap());
    assert_eq!((by_holder.next().await, by_waiter.next().await), (steer("left"), steer("left")));
    lock.release().await;
    waiting.await.unwrap().release().await;
    assert_eq!(claim(store).await, [session]);

    for text in ["1", "2", "3"] {
        turn(store, "closed", text).await;
    }
    let mut query = transcript();
    query.page = Some(Page::new(3, 2));
    let page = store.read(&"closed".into(), query).await.unwrap();
    assert_eq!((page.skipped, page.messages.iter().map(|it| it.text()).collect::<String>()), (1, "12".into()));
}
