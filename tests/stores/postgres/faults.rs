use std::time::Duration;

use remount::{
    store::{Store, StoreError},
    testing::StoreFixture,
};
use tokio::time::timeout;

use super::{
    link::{Link, Mishap},
    no_renewals,
    server::Server,
};
use crate::{
    duties::{Signals, steer},
    open_turns::{claim, start_turn},
    retention::{Heard, at_most},
    support::{now, pause, pause_key, say, texts, transcript, turn},
};

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_call_whose_reply_is_lost_takes_effect_once() {
    let server = Server::start().await;
    let link = Link::to(&server).await;
    let store = link.store(no_renewals().with_retention(at_most(1).unwrap())).await;
    let heard = Heard::from(&store);
    turn(&store, "evicted", "hi").await;

    link.plan("join_queue", Mishap::LoseReply);
    let mut lock = store.lock(&"s".into()).await.unwrap();
    link.plan(".write(", Mishap::LoseReply);
    say(&mut lock, "once").await.unwrap();
    link.plan("leave_queue", Mishap::LoseReply);
    lock.release().await;
    link.plan("swap_pause", Mishap::LoseReply);
    assert!(store.swap_pause(pause_key("key"), None, Some(&pause(900)), now()).await.unwrap());
    link.assert_happened();

    assert_eq!(texts(&store, "s").await, ["once"]);
    assert_eq!(*heard.0.lock().unwrap(), [("evicted".into(), true)]);
    assert_eq!(server.count("remount.tickets").await, 0);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_lost_reply_repeats_no_signal_and_loses_no_claim() {
    let server = Server::start().await;
    let link = Link::to(&server).await;
    let store = link.store(no_renewals()).await;
    let (lock, mut signals) = (start_turn(&store, "s", 0).await, Signals::of(&store));
    for (routine, text) in [(".signal(", "first"), (".tend(", "second"), (".signal(", "third")] {
        link.plan(routine, Mishap::LoseReply);
        assert!(store.signal(&"s".into(), &steer(text)).await.unwrap());
        assert_eq!(signals.next().await, steer(text));
    }
    server.until_count("remount.signals", 0).await;
    lock.release().await;
    link.plan("claim_due_turns", Mishap::LoseReply);
    assert_eq!(claim(&store).await, ["s".into()]);
    link.assert_happened();
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn writes_and_locks_outlive_a_crash_even_without_synchronous_commit() {
    let mut server = Server::start().await;
    server.set("synchronous_commit", "off").await;
    server.set("wal_writer_delay", "10000").await;
    let store = server.open().await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    say(&mut lock, "before").await.unwrap();
    server.crash();
    let (written, ()) = tokio::join!(say(&mut lock, "during"), server.restart());
    written.unwrap();
    assert_eq!(texts(&server.open().await, "s").await, ["before", "during"]);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn calls_fail_while_the_server_is_away_and_work_once_it_is_back() {
    let mut server = Server::start().await;
    let store = server.store(no_renewals().with_timeout(Duration::from_secs(3))).await;
    server.crash();
    for _ in 0..2 {
        let error = store.read(&"s".into(), transcript()).await.unwrap_err();
        assert!(error.to_string().contains("PostgreSQL at 127.0.0.1"), "{error}");
    }
    server.restart().await;
    turn(&store, "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_silent_server_fails_a_call_at_the_timeout() {
    let server = Server::start().await;
    let link = Link::to(&server).await;
    let store = link.store(no_renewals().with_timeout(Duration::from_secs(3))).await;
    link.frozen.send_replace(true);
    let error = store.read(&"s".into(), transcript()).await.unwrap_err();
    assert!(error.to_string().contains("no answer"), "{error}");
    link.frozen.send_replace(false);
    turn(&store, "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_frozen_holder_loses_only_the_sessions_that_others_took() {
    let server = Server::start().await;
    let (link, other) = (Link::to(&server).await, server.open().await);
    let store = link.store(no_renewals().with_lease(Duration::from_secs(1))).await;
    let (mut taken, mut kept) = (store.lock(&"s".into()).await.unwrap(), store.lock(&"kept".into()).await.unwrap());
    link.frozen.send_replace(true);
    let (late, ()) = tokio::join!(say(&mut taken, "late"), async {
        turn(&other, "s", "successor").await;
        link.frozen.send_replace(false);
    });
    assert!(matches!(late, Err(StoreError::LockLost)), "{late:?}");
    assert_eq!(texts(&store, "s").await, ["successor"]);
    say(&mut kept, "still held").await.unwrap();
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_gateway_that_freezes_in_the_middle_of_a_write_blocks_nobody() {
    let server = Server::start().await;
    let (link, other) = (Link::to(&server).await, server.open().await);
    let store = link.store(no_renewals().with_lease(Duration::from_secs(1))).await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    link.plan(".write(", Mishap::FreezeMidway);
    let (written, ()) = tokio::join!(say(&mut lock, "cut off"), async {
        server.until_count("remount.messages", 1).await;
        turn(&other, "s", "successor").await;
        assert!(link.frozen.send_replace(false));
    });
    written.unwrap();
    assert_eq!(texts(&store, "s").await, ["cut off", "successor"]);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_server_that_forgot_a_write_ends_the_lock() {
    let server = Server::start().await;
    let mut lock = server.open().await.lock(&"s".into()).await.unwrap();
    say(&mut lock, "forgotten").await.unwrap();
    server.sql("UPDATE remount.tickets SET serial = 0").await;
    assert!(matches!(say(&mut lock, "next").await, Err(StoreError::LockLost)));
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_waiter_gets_its_turn_where_listen_is_refused() {
    let server = Server::start().await;
    let link = Link::to(&server).await;
    let (store, other) = (link.store(no_renewals()).await, server.open().await);
    let held = other.lock(&"s".into()).await.unwrap();
    link.plan("LISTEN", Mishap::Garble);
    let release = async {
        server.until_count("pg_stat_activity WHERE query LIKE 'CALL%tend(%'", 2).await;
        held.release().await;
    };
    timeout(Duration::from_secs(30), async { tokio::join!(turn(&store, "s", "hi"), release) }).await.unwrap();
    assert!(server.log().contains("XISTEN"), "{}", server.log());
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn the_tickets_of_a_long_dead_gateway_are_cleared_away() {
    let server = Server::start().await;
    let _dead = server.open().await.lock(&"dead".into()).await.unwrap();
    server.sql("UPDATE remount.owners SET expires = 0").await;
    let _live = server.store(no_renewals().with_lease(Duration::from_secs(2))).await.lock(&"s".into()).await.unwrap();
    server.until_count("remount.owners", 1).await;
    assert_eq!(server.count("remount.tickets").await, 1);
}
