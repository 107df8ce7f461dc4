//! Open turns and signals, shared between real processes.

use remount::{
    store::{SqliteStore, Store},
    testing::StoreFixture,
};

use super::{
    Home,
    child::{self, Child},
    erasure::files_hold,
};
use crate::{
    duties::{Signals, assert_has_every_duty, steer, until},
    open_turns::{claim, start_turn},
    support::DAY,
};

#[tokio::test]
async fn has_every_duty() {
    assert_has_every_duty(&Home::new()).await;
}

#[tokio::test]
async fn a_process_hears_signals_and_its_turn_is_due_the_moment_that_it_dies() {
    if let Some(path) = child::input() {
        let store = SqliteStore::open(path).await.unwrap();
        let mut signals = Signals::of(&store);
        let _locks = (start_turn(&store, "s", 0).await, start_turn(&store, "not due", DAY).await);
        child::tell("running");
        assert_eq!(signals.next().await, steer("private, and heard"));
        child::tell("heard");
        return child::wait_for_parent();
    }
    let (home, session) = (Home::new(), "s".into());
    let store = home.open().await;
    let mut child = Child::spawn(&home.path_text());
    child.hear().await.unwrap();
    assert!(store.signal(&session, &steer("private, and heard")).await.unwrap());
    assert_eq!(child.hear().await.unwrap(), "heard");
    until(|| !files_hold(&home, "private")).await;

    assert!(store.signal(&session, &steer("private, and never heard")).await.unwrap());
    assert!(files_hold(&home, "private"));
    assert_eq!(claim(&store).await, []);
    child.process.kill().await.unwrap();
    assert_eq!(claim(&store).await, [session]);
    until(|| !files_hold(&home, "private")).await;
}

#[tokio::test]
async fn a_signal_that_comes_too_late_for_a_turn_does_not_reach_the_next() {
    let (home, session) = (Home::new(), "s".into());
    let store = home.open().await;
    let lock = store.lock(&session).await.unwrap();
    assert!(store.signal(&session, &steer("private")).await.unwrap());
    lock.release().await;
    assert_eq!(home.rows("signals"), 0);
    until(|| !files_hold(&home, "private")).await;
}

#[tokio::test]
async fn a_claim_with_nothing_due_does_not_write() {
    let home = Home::new();
    let (store, other) = (home.open().await, home.open().await);
    start_turn(&other, "waiting", DAY).await.release().await;
    let _running = start_turn(&other, "running", 0).await;
    let writer = home.sql();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(claim(&store).await, []);
}

#[tokio::test]
async fn a_handle_polls_only_while_it_has_a_lock() {
    let home = Home::new();
    let store = home.open().await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let _signals = Signals::of(&store);
    assert_eq!(tasks(), 0);
    let locks = (start_turn(&store, "a", 0).await, start_turn(&store, "b", 0).await);
    assert_eq!(tasks(), 1);
    drop(locks);
    until(|| tasks() == 0).await;
}
