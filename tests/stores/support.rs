use std::time::{Duration, SystemTime};

use remount::{
    Fingerprint, Message, Timestamp,
    store::{Pause, PauseKey, Query, Receipt, SessionLock, Store, StoreError, Write},
};
use serde_json::json;

pub(crate) const DAY: u64 = 24 * 3600;
pub(crate) const MONTH: u64 = 31 * DAY;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) fn write_now() -> Write<'static> {
    let mut write = Write::default();
    write.now = now();
    write
}

pub(crate) async fn say(lock: &mut Box<dyn SessionLock>, text: &str) -> Result<(), StoreError> {
    let append = [Message::user(text)];
    let mut write = write_now();
    write.append = &append;
    lock.write(write).await
}

/// Locks, appends and releases.
pub(crate) async fn turn(store: &dyn Store, session: &str, text: &str) {
    let mut lock = store.lock(&session.into()).await.unwrap();
    say(&mut lock, text).await.unwrap();
    lock.release().await;
}

pub(crate) async fn unnamed_turn(store: &dyn Store, session: &str, text: &str) {
    let append = [Message::user(text)];
    let mut write = write_now();
    (write.append, write.unnamed) = (&append, true);
    write_once(store, session, write).await.unwrap();
}

pub(crate) async fn write_once(store: &dyn Store, session: &str, write: Write<'_>) -> Result<(), StoreError> {
    let mut lock = store.lock(&session.into()).await?;
    let written = lock.write(write).await;
    lock.release().await;
    written
}

pub(crate) fn transcript() -> Query {
    let mut query = Query::default();
    query.messages = true;
    query
}

pub(crate) async fn texts(store: &dyn Store, session: &str) -> Vec<String> {
    let found = store.read(&session.into(), transcript()).await.unwrap();
    found.messages.iter().map(|message| message.text().into_owned()).collect()
}

/// A turn that continues a session is given the messages that the store has parsed before.
#[cfg(all(unix, any(feature = "sqlite-system", feature = "redis")))]
pub(crate) async fn assert_history_is_read_once(store: &dyn Store) {
    let first = async || store.read(&"s".into(), transcript()).await.unwrap().messages[0].clone();
    turn(store, "s", "one").await;
    let before = first().await;
    turn(store, "s", "two").await;
    assert!(std::ptr::eq(before.parts(), first().await.parts()));
    assert_eq!(texts(store, "s").await, ["one", "two"]);
}

/// A receipt that expires in this many seconds.
pub(crate) fn receipt(key: &str, seconds: u64) -> Receipt {
    let (key, expires) = (Fingerprint::of([key]), now() + Duration::from_secs(seconds));
    serde_json::from_value(json!({"key": key, "prompt": key, "turn": "t", "acted": true, "expires": expires})).unwrap()
}

pub(crate) async fn keep_receipt(store: &dyn Store, session: &str, receipt: &Receipt) {
    let mut write = write_now();
    write.receipt = Some(receipt);
    write_once(store, session, write).await.unwrap();
}

pub(crate) async fn find_receipt(store: &dyn Store, session: &str, key: &str) -> Option<Receipt> {
    let mut query = Query::default();
    query.receipt = Some(Fingerprint::of([key]));
    store.read(&session.into(), query).await.unwrap().receipt
}

pub(crate) fn pause_key(name: &str) -> PauseKey {
    serde_json::from_value(json!(Fingerprint::of([name]))).unwrap()
}

/// A pause that expires in this many seconds.
pub(crate) fn pause(seconds: u64) -> Pause {
    let (since, expires) = (now(), now() + Duration::from_secs(seconds));
    let pause = json!({
        "scope": "model", "model": "a/m", "reason": "overloaded", "since": since, "failures": 1, "expires": expires,
    });
    serde_json::from_value(pause).unwrap()
}
