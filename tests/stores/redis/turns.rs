//! Open turns and signals, shared between connections.

use std::time::Duration;

use futures::future::join_all;
use remount::{
    store::{RedisOptions, RedisStore, Store},
    testing::StoreFixture,
};
use tokio::time::sleep;

use super::{link::Link, no_renewals, server::Server};
use crate::{
    duties::{Signals, assert_has_every_duty, names, steer, until},
    open_turns::{claim, start_turn},
    support::DAY,
};

fn has_inbox(server: &Server) -> bool {
    server.keys().iter().any(|key| key.starts_with("remount:signals:"))
}

/// One number of `INFO`.
fn statistic(server: &Server, name: &str) -> u64 {
    server.command::<redis::InfoDict>(&["INFO"]).get(name).unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn has_every_duty() {
    assert_has_every_duty(&Server::start(&[]).await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_silent_holders_turn_comes_due_and_its_signals_go() {
    let (server, session) = (Server::start(&[]).await, "s".into());
    let (link, other) = (Link::to(&server).await, server.open().await);
    let frozen = link.store(RedisOptions::default().with_lease(Duration::from_secs(2))).await;
    let _locks = (start_turn(&frozen, "not due", DAY).await, start_turn(&frozen, "s", 0).await);
    link.set_frozen(true);
    assert_eq!(claim(&other).await, []);
    assert!(other.signal(&session, &steer("never heard")).await.unwrap());
    assert!(has_inbox(&server));

    sleep(Duration::from_millis(2100)).await;
    assert!(!other.signal(&session, &steer("too late")).await.unwrap());
    assert_eq!((claim(&other).await, claim(&other).await), (vec![session], vec![]));
    until(|| !has_inbox(&server)).await;

    // Whoever takes the turn up is its holder from then on.
    let resumed = start_turn(&other, "s", 0).await;
    assert_eq!(claim(&other).await, []);
    resumed.release().await;
    assert_eq!(claim(&other).await, ["s".into()]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn signals_and_claims_outlast_lost_connections_and_a_restart() {
    let (mut server, session) = (Server::start(&["--appendfsync", "always"]).await, "s".into());
    let (holder, other) = (server.open().await, server.open().await);
    let mut signals = Signals::of(&holder);
    let lock = start_turn(&holder, "s", 0).await;
    for fault in ["none", "pubsub", "normal", "restart"] {
        match fault {
            "none" => {}
            "restart" => server.restart().await,
            kind => server.command::<()>(&["CLIENT", "KILL", "TYPE", kind]),
        }
        assert!(other.signal(&session, &steer(fault)).await.unwrap());
        assert_eq!(signals.next().await, steer(fault));
        until(|| !has_inbox(&server)).await;
        assert_eq!(claim(&other).await, []);
    }
    lock.release().await;
    assert_eq!(claim(&other).await, [session]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_user_without_channels_still_gets_signals() {
    let server = Server::start(&[]).await;
    server.command::<()>(&["ACL", "SETUSER", "gateway", "on", ">pw", "~remount:*", "resetchannels", "+@all"]);
    let store = RedisStore::connect(&format!("redis://gateway:pw@127.0.0.1:{}", server.port)).await.unwrap();
    let (mut signals, session) = (Signals::of(&store), "s".into());
    let _keeps_the_inbox = store.lock(&"other".into()).await.unwrap();
    let ended = store.lock(&session).await.unwrap();
    assert!(store.signal(&session, &steer("for the turn that ends")).await.unwrap());
    ended.release().await;
    let _next = store.lock(&session).await.unwrap();
    assert!(store.signal(&session, &steer("for the next")).await.unwrap());
    assert_eq!(signals.next().await, steer("for the next"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_signal_or_a_claim_whose_reply_is_lost_takes_effect_once() {
    let (server, session) = (Server::start(&[]).await, "s".into());
    let (link, holder) = (Link::to(&server).await, server.open().await);
    let (store, mut signals) = (link.store(no_renewals()).await, Signals::of(&holder));
    let lock = start_turn(&holder, "s", 0).await;
    // The first calls load the scripts, so that the lost replies are those of calls that ran.
    assert_eq!(claim(&store).await, []);
    for text in ["first", "lost", "last"] {
        if text == "lost" {
            link.lose_next_reply();
        }
        assert!(store.signal(&session, &steer(text)).await.unwrap());
        assert_eq!(signals.next().await, steer(text));
    }
    lock.release().await;
    link.lose_next_reply();
    assert_eq!(claim(&store).await, [session]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn turns_that_wait_or_run_add_no_work_to_a_claim_and_are_all_listed() {
    let server = Server::start(&[]).await;
    let store = &server.open().await;
    let work_of_a_claim = async || {
        let counts = || ["total_commands_processed", "rdb_changes_since_last_save"].map(|it| statistic(&server, it));
        let before = counts();
        assert_eq!(claim(store).await, []);
        let after = counts();
        assert_eq!(after[1], before[1], "an idle claim writes nothing");
        after[0] - before[0]
    };
    let _first = start_turn(store, "first", 0).await;
    claim(store).await;
    let with_one = work_of_a_claim().await;
    let _running = join_all((0..250).map(async |n| start_turn(store, &format!("running {n}"), 0).await)).await;
    join_all((0..250).map(async |n| start_turn(store, &format!("waiting {n}"), DAY).await.release().await)).await;
    assert_eq!(work_of_a_claim().await, with_one);
    let names = names(store, true).await;
    assert!(names.len() == 501 && names.is_sorted());
}
