//! What all three stores do about open turns, beyond the conformance suite.

use std::time::Duration;

use remount::{
    Message, SessionKey, Timestamp,
    store::{SessionLock, SessionState, Store},
};
use serde_json::{from_value, json};

use crate::{
    retention::{Subject, at_most, idle_for, kept, other_traffic},
    support::{DAY, now, write_now, write_once},
};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

fn open_turn(due: Timestamp) -> SessionState {
    let spend = json!({"steps": 0, "usage": {}, "costUsd": 0});
    let record = json!({
        "turn": "t", "request": "{}", "state": "interrupted", "due": due, "acted": true, "actedUnseen": false,
        "held": [], "approvals": [], "steering": [], "resumes": 0, "reported": {"messages": 0, "spend": spend},
    });
    from_value(json!({"unfinished": record})).unwrap()
}

/// Opens a turn that is due in this many seconds, and keeps its lock.
pub(crate) async fn start_turn(store: &dyn Store, session: &str, seconds: u64) -> Box<dyn SessionLock> {
    let (append, state) = ([Message::user("hi")], open_turn(now() + Duration::from_secs(seconds)));
    let mut write = write_now();
    (write.append, write.state) = (&append, Some(&state));
    let mut lock = store.lock(&session.into()).await.unwrap();
    lock.write(write).await.unwrap();
    lock
}

pub(crate) async fn claim(store: &dyn Store) -> Vec<SessionKey> {
    store.claim_due_turns(usize::MAX, HOUR).await.unwrap()
}

pub(crate) async fn an_open_turn_spares_its_session_until_it_closes(subject: &impl Subject) {
    for retention in [idle_for(60), at_most(3)] {
        let store = &subject.open_with(retention).await;
        start_turn(store, "open", DAY).await.release().await;
        for _ in 0..2 {
            other_traffic(subject, store, 2 * DAY).await;
            assert_eq!(kept(store, &["open"]).await, ["open"]);
        }
        let (closed, mut write) = (SessionState::default(), write_now());
        write.state = Some(&closed);
        write_once(store, "open", write).await.unwrap();
        other_traffic(subject, store, 100).await;
        assert_eq!(kept(store, &["open"]).await, [""; 0]);
        assert_eq!(claim(store).await, []);
    }
}

pub(crate) async fn a_waiting_turn_comes_due_on_the_stores_clock(subject: &impl Subject) {
    let store = &subject.open_with(None).await;
    start_turn(store, "s", 600).await.release().await;
    assert_eq!(claim(store).await, []);
    subject.pass(601).await;
    // A lock that writes nothing, and a waiter that gives up, leave the turn as it was.
    let reader = store.lock(&"s".into()).await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(50), store.lock(&"s".into())).await.is_err());
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert_eq!(claim(store).await, []);
    reader.release().await;
    store.lock(&"s".into()).await.unwrap().release().await;
    assert_eq!((claim(store).await, claim(store).await), (vec!["s".into()], vec![]));
    subject.pass(3601).await;
    assert_eq!(claim(store).await, ["s".into()]);
}
