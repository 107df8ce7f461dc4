//! What all three stores do about retention, eviction and wrong clocks.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use remount::{
    SessionKey,
    store::{Eviction, EvictionWatcher, Retention, Store},
};

use crate::support::{
    DAY, MONTH, find_receipt, keep_receipt, pause, pause_key, receipt, say, texts, turn, unnamed_turn, write_now,
};

/// The data of one store, which starts empty.
pub(crate) trait Subject {
    /// Opens a handle on it, with this retention or else the default one.
    async fn open_with(&self, retention: Option<Retention>) -> impl Store + Clone;

    /// Moves the store's own clock on.
    async fn pass(&self, seconds: u64);
}

/// Makes a test of each check, with these attributes, on the `Subject` that the expression after `on` gives.
macro_rules! retention_tests {
    ($(#[$attribute:meta])* on $subject:expr) => {
        crate::retention::retention_tests!(@each [$(#[$attribute])*] $subject;
            retention::the_least_recently_written_go_first
            retention::deleted_sessions_take_no_room
            retention::idle_sessions_go
            retention::locks_and_live_receipts_spare_a_session_from_the_count
            retention::locks_and_live_receipts_spare_an_idle_session
            retention::expired_receipts_go_while_their_session_stays
            retention::expired_pauses_go
            retention::a_named_session_is_kept_by_default
            retention::unnamed_sessions_never_crowd_out_a_named_one
            retention::limits_for_unnamed_sessions_spare_one_that_was_named_later
            retention::a_clock_that_is_ahead_evicts_nothing
            retention::a_clock_that_is_behind_keeps_its_session
            retention::an_eviction_is_reported_with_its_session
            open_turns::an_open_turn_spares_its_session_until_it_closes
            open_turns::a_waiting_turn_comes_due_on_the_stores_clock
            turns::harnesses_forget_an_evicted_session_without_holding_up_the_turn
            turns::a_reset_erases_the_reply_and_still_refuses_a_repeat
            turns::a_clock_that_is_ahead_stretches_no_pause
            turns::gateways_add_up_their_failures
        );
    };
    (@each $attributes:tt $subject:expr; $($module:ident::$check:ident)*) => {
        $(crate::retention::retention_tests!(@one $attributes $subject; $module::$check);)*
    };
    (@one [$($attribute:tt)*] $subject:expr; $module:ident::$check:ident) => {
        $($attribute)*
        async fn $check() {
            crate::$module::$check(&$subject).await;
        }
    };
}
pub(crate) use retention_tests;

pub(crate) fn at_most(sessions: usize) -> Option<Retention> {
    Some(Retention::default().with_max_sessions(sessions))
}

pub(crate) fn idle_for(seconds: u64) -> Option<Retention> {
    Some(Retention::default().with_max_idle(Duration::from_secs(seconds)))
}

pub(crate) async fn kept<'a>(store: &dyn Store, sessions: &[&'a str]) -> Vec<&'a str> {
    let mut kept = Vec::new();
    for session in sessions {
        if !texts(store, session).await.is_empty() {
            kept.push(*session);
        }
    }
    kept
}

/// Records each evicted session, and whether it was named.
#[derive(Default)]
pub(crate) struct Heard(pub(crate) Mutex<Vec<(SessionKey, bool)>>);

impl Heard {
    pub(crate) fn from(store: &dyn Store) -> Arc<Self> {
        let heard = Arc::<Self>::default();
        store.watch_evictions(Arc::<Self>::downgrade(&heard));
        heard
    }
}

impl EvictionWatcher for Heard {
    fn evicted(&self, eviction: &Eviction) {
        self.0.lock().unwrap().push((eviction.session.clone(), eviction.named));
    }
}

/// Writes to each session in turn, a second apart.
async fn turns(subject: &impl Subject, store: &dyn Store, sessions: &[&str]) {
    for session in sessions {
        subject.pass(1).await;
        turn(store, session, "hi").await;
    }
}

/// Eviction happens a little at a time, as other sessions are written.
pub(crate) async fn other_traffic(subject: &impl Subject, store: &dyn Store, after_seconds: u64) {
    subject.pass(after_seconds).await;
    turns(subject, store, &["other 0", "other 1", "other 2", "other 3", "other 4", "other 5"]).await;
}

pub(crate) async fn the_least_recently_written_go_first(subject: &impl Subject) {
    let store = &subject.open_with(at_most(3)).await;
    turns(subject, store, &["a", "b", "c", "a", "d"]).await;
    assert_eq!(kept(store, &["a", "b", "c", "d"]).await, ["a", "c", "d"]);
    turn(store, "b", "anew").await;
    assert_eq!(texts(store, "b").await, ["anew"]);
}

pub(crate) async fn deleted_sessions_take_no_room(subject: &impl Subject) {
    let store = &subject.open_with(at_most(3)).await;
    turns(subject, store, &["a", "b", "deleted"]).await;
    let mut lock = store.lock(&"deleted".into()).await.unwrap();
    let mut write = write_now();
    write.clear = true;
    lock.write(write).await.unwrap();
    lock.release().await;
    turns(subject, store, &["c"]).await;
    assert_eq!(kept(store, &["a", "b", "deleted", "c"]).await, ["a", "b", "c"]);
}

pub(crate) async fn idle_sessions_go(subject: &impl Subject) {
    let store = &subject.open_with(idle_for(600)).await;
    turns(subject, store, &["idle", "busy"]).await;
    subject.pass(500).await;
    turns(subject, store, &["busy"]).await;
    other_traffic(subject, store, 200).await;
    assert_eq!(kept(store, &["idle", "busy"]).await, ["busy"]);
}

pub(crate) async fn locks_and_live_receipts_spare_a_session_from_the_count(subject: &impl Subject) {
    locks_and_live_receipts_spare_a_session(subject, &subject.open_with(at_most(3)).await).await;
}

pub(crate) async fn locks_and_live_receipts_spare_an_idle_session(subject: &impl Subject) {
    locks_and_live_receipts_spare_a_session(subject, &subject.open_with(idle_for(60)).await).await;
}

async fn locks_and_live_receipts_spare_a_session(subject: &impl Subject, store: &dyn Store) {
    const ALL: &[&str] = &["locked", "keyed", "plain"];
    let mut running = store.lock(&"locked".into()).await.unwrap();
    say(&mut running, "hi").await.unwrap();

    // A turn reserves its key for as long as it may run, and shortens that when it ends.
    keep_receipt(store, "keyed", &receipt("key", u64::MAX)).await;
    let receipt = receipt("key", 1000);
    keep_receipt(store, "keyed", &receipt).await;
    turns(subject, store, &["keyed", "plain"]).await;

    other_traffic(subject, store, 100).await;
    assert_eq!(kept(store, ALL).await, ["locked", "keyed"]);
    assert_eq!(kept(store, &["other 3", "other 4", "other 5"]).await.len(), 3, "spared sessions crowd out no others");
    assert_eq!(find_receipt(store, "keyed", "key").await, Some(receipt));

    running.release().await;
    other_traffic(subject, store, 100).await;
    assert_eq!(kept(store, ALL).await, ["keyed"]);
    other_traffic(subject, store, 800).await;
    assert_eq!(kept(store, ALL).await, [""; 0]);
}

pub(crate) async fn expired_receipts_go_while_their_session_stays(subject: &impl Subject) {
    let store = &subject.open_with(None).await;
    for n in 0..40 {
        keep_receipt(store, "s", &receipt(&n.to_string(), if n % 2 == 0 { DAY } else { 300 })).await;
    }
    turn(store, "s", "hi").await;
    for (seconds, left) in [(DAY - 600, 20), (600, 0)] {
        other_traffic(subject, store, seconds).await;
        let mut found = 0;
        for n in 0..40 {
            found += find_receipt(store, "s", &n.to_string()).await.iter().count();
        }
        assert_eq!(found, left);
    }
    assert_eq!(texts(store, "s").await, ["hi"]);
}

pub(crate) async fn expired_pauses_go(subject: &impl Subject) {
    let store = subject.open_with(None).await;
    for n in 0..50 {
        subject.pass(100).await;
        let pause = pause(250);
        assert!(store.swap_pause(pause_key(&n.to_string()), None, Some(&pause), pause.since).await.unwrap());
    }
    assert_eq!(store.all_pauses().await.unwrap().len(), 3);
}

pub(crate) async fn a_named_session_is_kept_by_default(subject: &impl Subject) {
    let store = &subject.open_with(None).await;
    turn(store, "named", "hi").await;
    other_traffic(subject, store, 120 * MONTH).await;
    assert_eq!(texts(store, "named").await, ["hi"]);
}

pub(crate) async fn unnamed_sessions_never_crowd_out_a_named_one(subject: &impl Subject) {
    let store = &subject.open_with(at_most(3)).await;
    turns(subject, store, &["a", "b"]).await;
    for session in ["x", "y", "z"] {
        subject.pass(1).await;
        unnamed_turn(store, session, "hi").await;
    }
    assert_eq!(kept(store, &["a", "b", "x", "y", "z"]).await, ["a", "b", "z"]);
    turns(subject, store, &["c"]).await;
    unnamed_turn(store, "x", "hi").await;
    turns(subject, store, &["c"]).await;
    assert_eq!(kept(store, &["a", "b", "c", "x", "z"]).await, ["a", "b", "c"]);
}

pub(crate) async fn limits_for_unnamed_sessions_spare_one_that_was_named_later(subject: &impl Subject) {
    const ALL: &[&str] = &["later", "x", "y", "z"];
    let store = &subject.open_with(idle_for(600).map(|idle| idle.with_max_sessions(2).for_unnamed_only())).await;
    unnamed_turn(store, "later", "hi").await;
    turn(store, "later", "hi").await;
    for session in ALL {
        subject.pass(1).await;
        unnamed_turn(store, session, "hi").await;
    }
    assert_eq!(kept(store, ALL).await, ["later", "y", "z"]);
    other_traffic(subject, store, 600).await;
    assert_eq!(kept(store, ALL).await, ["later"]);
}

pub(crate) async fn a_clock_that_is_ahead_evicts_nothing(subject: &impl Subject) {
    let store = &subject.open_with(idle_for(DAY)).await;
    turn(store, "named", "hi").await;
    unnamed_turn(store, "unnamed", "hi").await;
    let mut write = write_now();
    write.now = write.now + Duration::from_secs(2 * MONTH);
    subject.open_with(idle_for(DAY)).await.lock(&"ahead".into()).await.unwrap().write(write).await.unwrap();
    assert_eq!(kept(store, &["named", "unnamed"]).await, ["named", "unnamed"]);
}

pub(crate) async fn a_clock_that_is_behind_keeps_its_session(subject: &impl Subject) {
    let store = &subject.open_with(idle_for(DAY)).await;
    let append = [remount::Message::user("hi")];
    let mut write = write_now();
    write.now = remount::Timestamp::from_millis(write.now.as_millis() - MONTH * 1000);
    write.append = &append;
    let mut lock = store.lock(&"behind".into()).await.unwrap();
    lock.write(write).await.unwrap();
    lock.release().await;
    other_traffic(subject, store, 0).await;
    assert_eq!(texts(store, "behind").await, ["hi"]);
}

pub(crate) async fn an_eviction_is_reported_with_its_session(subject: &impl Subject) {
    let store = &subject.open_with(at_most(2)).await;
    let (heard, awkward) = (Heard::from(store), SessionKey::new("cron:谢/:", "1:a/\0b"));
    let mut lock = store.lock(&awkward).await.unwrap();
    say(&mut lock, "hi").await.unwrap();
    lock.release().await;
    unnamed_turn(store, "unnamed", "hi").await;
    turns(subject, store, &["a", "b"]).await;
    assert_eq!(*heard.0.lock().unwrap(), [("unnamed".into(), false), (awkward, true)]);
}

/// Only the stores on a server keep an idle limit with each session.
#[cfg(any(feature = "redis", feature = "postgres"))]
pub(crate) async fn a_shorter_retention_does_not_evict_what_another_store_wrote(subject: &impl Subject) {
    turn(&subject.open_with(None).await, "kept", "hi").await;
    let store = &subject.open_with(idle_for(DAY)).await;
    turn(store, "idle", "hi").await;
    subject.pass(2 * DAY).await;
    turn(store, "later", "hi").await;
    assert_eq!(kept(store, &["kept", "idle"]).await, ["kept"]);
}
