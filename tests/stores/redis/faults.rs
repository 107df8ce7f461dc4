//! Frozen holders, lost replies and restarts.

use std::time::Duration;

use futures::future::join_all;
use remount::{
    Config, Runtime,
    store::{RedisOptions, Store, StoreError},
    testing::StoreFixture,
};
use tokio::time::{sleep, timeout};

use super::{link::Link, no_renewals, server::Server};
use crate::{
    retention::{Heard, Subject, at_most, idle_for},
    support::{now, pause, pause_key, say, texts, transcript, turn},
};

const DURABLE: &[&str] = &["--appendfsync", "always"];

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_holder_loses_only_the_sessions_that_others_took() {
    let server = Server::start(&[]).await;
    let link = Link::to(&server).await;
    let (frozen, other) = (link.store(RedisOptions::default()).await, server.open().await);
    let mut taken = frozen.lock(&"s".into()).await.unwrap();
    let mut left = frozen.lock(&"left".into()).await.unwrap();

    link.set_frozen(true);
    // This write is on its way during the freeze, and reaches the server after it.
    assert!(timeout(Duration::from_millis(50), say(&mut taken, "in flight")).await.is_err());
    timeout(Duration::from_secs(10), turn(&other, "s", "successor")).await.unwrap();
    link.set_frozen(false);

    assert!(matches!(say(&mut taken, "resumed").await, Err(StoreError::LockLost)));
    say(&mut left, "resumed").await.unwrap();
    assert!(timeout(Duration::from_millis(200), other.lock(&"left".into())).await.is_err());
    assert_eq!(texts(&other, "s").await, ["successor"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_waiter_is_passed_over_and_queues_again() {
    let server = Server::start(&[]).await;
    let link = Link::to(&server).await;
    let frozen = link.store(RedisOptions::default().with_lease(Duration::from_millis(300))).await;
    let other = server.open().await;
    let held = other.lock(&"s".into()).await.unwrap();
    let waiter = tokio::spawn(async move { turn(&frozen, "s", "frozen").await });
    server.until_queued(2).await;

    link.set_frozen(true);
    held.release().await;
    turn(&other, "s", "awake").await;
    link.set_frozen(false);
    waiter.await.unwrap();
    assert_eq!(texts(&other, "s").await, ["awake", "frozen"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_whose_reply_is_lost_takes_effect_once() {
    let server = Server::start(&[]).await;
    let link = Link::to(&server).await;
    let store = link.store(no_renewals()).await;
    // Loads the scripts, so that the lost replies are those of calls that ran.
    turn(&store, "s", "first").await;
    store.swap_pause(pause_key("other"), None, None, now()).await.unwrap();

    link.lose_next_reply();
    let mut lock = store.lock(&"s".into()).await.unwrap();
    link.lose_next_reply();
    say(&mut lock, "once").await.unwrap();
    link.lose_next_reply();
    lock.release().await;
    link.lose_next_reply();
    assert!(store.swap_pause(pause_key("key"), None, Some(&pause(9)), now()).await.unwrap());
    link.lose_next_reply();
    assert_eq!(texts(&store, "s").await, ["first", "once"]);
    assert!(!server.keys().iter().any(|key| key.contains("queue")));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_eviction_whose_reply_is_lost_is_still_reported() {
    let server = Server::start(&[]).await;
    let link = Link::to(&server).await;
    let store = link.store(no_renewals().with_retention(at_most(1).unwrap())).await;
    let heard = Heard::from(&store);
    turn(&store, "a", "hi").await;
    let mut lock = store.lock(&"b".into()).await.unwrap();
    link.lose_next_reply();
    say(&mut lock, "hi").await.unwrap();
    assert_eq!(*heard.0.lock().unwrap(), [("a".into(), true)]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_release_that_never_arrives_is_made_up_for() {
    let mut server = Server::start(DURABLE).await;
    let options = RedisOptions::default().with_timeout(Duration::from_millis(500));
    let store = server.store(options).await;
    let _keeps_the_lease_alive = store.lock(&"other".into()).await.unwrap();
    let lock = store.lock(&"s".into()).await.unwrap();
    server.kill();
    lock.release().await;
    server.restart().await;
    timeout(Duration::from_secs(10), turn(&server.open().await, "s", "hi")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stray_ticket_among_many_is_found_a_page_at_a_time() {
    let server = Server::start(&[]).await;
    let store = server.store(RedisOptions::default().with_lease(Duration::from_secs(2))).await;
    turn(&store, "s", "hi").await;
    let _held = join_all((0..1500).map(async |n| store.lock(&n.to_string().into()).await.unwrap())).await;
    // The server has forgotten the first release.
    let owner = server.command::<Vec<String>>(&["ZRANGE", "remount:leases", "0", "-1"]).remove(0);
    let ticket = format!("{owner}:0");
    server.command::<()>(&["RPUSH", "remount:queue:7:default/s", &ticket]);
    server.command::<()>(&["HSET", &format!("remount:tickets:{owner}"), &ticket, "7:default/s"]);
    timeout(Duration::from_secs(10), server.until_queued(0)).await.unwrap();
    assert_eq!(server.command::<usize>(&["HLEN", &format!("remount:tickets:{owner}")]), 1500);
    assert!(!server.command::<String>(&["INFO", "commandstats"]).contains("hgetall"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_holder_and_its_waiter_carry_on_across_a_restart() {
    let mut server = Server::start(DURABLE).await;
    let (store, other) = (server.open().await, server.open().await);
    let mut lock = store.lock(&"s".into()).await.unwrap();
    say(&mut lock, "before").await.unwrap();
    let waiter = tokio::spawn(async move { turn(&other, "s", "waiter").await });
    server.until_queued(2).await;

    server.kill();
    let restart = async {
        sleep(Duration::from_millis(300)).await;
        server.restart().await;
    };
    tokio::join!(say(&mut lock, "during"), restart).0.unwrap();
    say(&mut lock, "after").await.unwrap();
    lock.release().await;
    waiter.await.unwrap();
    assert_eq!(texts(&store, "s").await, ["before", "during", "after", "waiter"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_forgot_a_write_ends_the_lock() {
    let mut server = Server::start(&["--appendonly", "no"]).await;
    let store = server.store(no_renewals().with_durable(false)).await;
    let mut in_snapshot = store.lock(&"s".into()).await.unwrap();
    server.command::<()>(&["SAVE"]);
    say(&mut in_snapshot, "forgotten").await.unwrap();
    let mut after_snapshot = store.lock(&"other".into()).await.unwrap();
    server.restart().await;
    for lock in [&mut in_snapshot, &mut after_snapshot] {
        assert!(matches!(say(lock, "after the hole").await, Err(StoreError::LockLost)));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_gives_errors_that_name_the_server_and_then_ends() {
    let mut server = Server::start(&[]).await;
    let store = server.store(no_renewals().with_timeout(Duration::from_secs(1))).await;
    server.kill();
    for _ in 0..3 {
        let error = store.read(&"s".into(), transcript()).await.unwrap_err();
        assert!(matches!(error, StoreError::Unavailable(_)) && error.to_string().contains(&server.port.to_string()));
    }
    server.restart().await;
    turn(&store, "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_server_refuses_a_write_whole_and_still_frees_the_lock() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    turn(&store, "s", "before").await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let error = say(&mut lock, "refused").await.unwrap_err();
    assert!(error.to_string().contains("maxmemory"), "{error}");
    lock.release().await;
    assert!(!server.keys().iter().any(|key| key.contains("queue")));
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(texts(&store, "s").await, ["before"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_server_can_be_read_and_emptied() {
    let server = Server::start(&[]).await;
    turn(&server.open_with(idle_for(60)).await, "idle", "old").await;
    turn(&server.open().await, "s", "before").await;
    server.pass(120).await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);

    let store = server.open().await;
    let runtime = Runtime::builder(Config::default()).store(store.clone()).build().unwrap();
    assert_eq!((texts(&store, "s").await.len(), texts(&store, "idle").await.len()), (1, 1));
    assert_eq!(runtime.pauses().await.unwrap(), []);
    let mut lock = store.lock(&"s".into()).await.unwrap();
    let error = say(&mut lock, "refused").await.unwrap_err();
    assert!(error.to_string().contains("maxmemory"), "{error}");
    lock.release().await;
    assert_eq!((texts(&store, "s").await.len(), texts(&store, "idle").await.len()), (1, 0));
    runtime.session("s").reset().await.unwrap();
    assert_eq!(server.keys(), ["remount:format", "remount:rewrite"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_a_long_dead_process_left_is_cleared_away() {
    let server = Server::start(&[]).await;
    let dead = server.open().await;
    std::mem::forget(dead.lock(&"s".into()).await.unwrap());
    let owners: Vec<String> = server.command(&["ZRANGE", "remount:leases", "0", "-1"]);
    server.command::<()>(&["ZADD", "remount:leases", "0", &owners[0]]);

    let store = server.store(RedisOptions::default().with_lease(Duration::from_millis(200))).await;
    store.lock(&"other".into()).await.unwrap().release().await;
    let cleared = async {
        while server.keys() != ["remount:format"] {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(10), cleared).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_long_idle_connection_is_not_trusted() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    let connection_ids = || {
        let clients: String = server.command(&["CLIENT", "LIST"]);
        let ours = clients.lines().filter(|client| client.contains("cmd=exec"));
        ours.map(|client| client.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let before = connection_ids();
    texts(&store, "s").await;
    assert_eq!(connection_ids(), before);

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    texts(&store, "s").await;
    assert_ne!(connection_ids().last(), before.last());
}
