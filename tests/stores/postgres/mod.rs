mod connecting;
mod faults;
mod link;
mod server;

use std::{future::poll_fn, time::Duration};

use futures::future::join_all;
use remount::{
    SessionKey,
    store::{Listing, PostgresOptions, PostgresStore, Retention, Store},
    testing::{StoreFixture, check_store},
};
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, NoTls};

use self::server::Server;
use crate::{
    duties::assert_has_every_duty,
    retention::{self, Subject, at_most, retention_tests},
    support::{MONTH, keep_receipt, now, pause, pause_key, receipt, say, texts, turn, unnamed_turn},
};

/// Options under which the store extends no lease by itself during a test, and a busy machine fails no call.
fn no_renewals() -> PostgresOptions {
    PostgresOptions::default().with_lease(Duration::from_secs(3600)).with_timeout(Duration::from_secs(60))
}

impl StoreFixture for Server {
    type Store = PostgresStore;

    async fn open(&self) -> PostgresStore {
        self.store(no_renewals()).await
    }

    async fn kill_holders(&self) -> bool {
        self.sql("UPDATE remount.owners SET expires = remount.now() - 1").await;
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgresql"]
async fn conforms() {
    check_store(Server::start().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgresql"]
async fn conforms_whatever_the_encoding_and_isolation() {
    let server = Server::start_with(&["-E", "LATIN1"]).await;
    server.set("default_transaction_isolation", "serializable").await;
    check_store(server).await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn has_every_duty() {
    assert_has_every_duty(&Server::start().await).await;
}

impl Subject for Server {
    async fn open_with(&self, retention: Option<Retention>) -> impl Store + Clone {
        self.store(retention.into_iter().fold(no_renewals(), PostgresOptions::with_retention)).await
    }

    /// The server's clock cannot be set, so this moves every stored time back but the leases'.
    async fn pass(&self, seconds: u64) {
        let time = seconds * 1000;
        self.sql(&format!(
            "UPDATE remount.sessions
             SET written = written - {time}, evict_at = evict_at - {time}, turn_due = turn_due - {time};
             UPDATE remount.receipts SET expires = expires - {time};
             UPDATE remount.pauses SET expires = expires - {time};
             UPDATE remount.calls SET expires = expires - {time}"
        ))
        .await;
    }
}

retention_tests!(
    #[tokio::test]
    #[ignore = "needs postgresql"]
    on Server::start().await
);

#[tokio::test]
#[ignore = "needs postgresql"]
async fn the_tables_level_off() {
    let server = Server::start().await;
    for n in 0..10 {
        let store = server.open_with(at_most(1)).await;
        keep_receipt(&store, &n.to_string(), &receipt("key", 300)).await;
        keep_receipt(&store, &format!("only a receipt {n}"), &receipt("key", 300)).await;
        unnamed_turn(&store, &format!("unnamed {n}"), "hi").await;
        server.pass(600).await;
        server.kill_holders().await;
        store.swap_pause(pause_key(&n.to_string()), None, Some(&pause(9)), now()).await.unwrap();
        turn(&store, &n.to_string(), "hi").await;
    }
    for (table, rows) in
        [("sessions", 1), ("messages", 1), ("receipts", 0), ("tickets", 0), ("owners", 1), ("pauses", 1), ("calls", 1)]
    {
        assert_eq!(server.count(&format!("remount.{table}")).await, rows, "{table}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgresql"]
async fn gateways_that_evict_at_once_keep_the_count_and_never_deadlock() {
    let server = Server::start().await;
    let stores = [server.open_with(at_most(20)).await, server.open_with(at_most(20)).await];
    join_all((0..16).map(async |writer| {
        for n in 0..30 {
            let (store, session) = (&stores[writer % 2], (writer * n % 97).to_string());
            keep_receipt(store, &session, &receipt("key", 0)).await;
            turn(store, &session, "hi").await;
        }
    }))
    .await;
    for _ in 0..12 {
        turn(&stores[0], "last", "hi").await;
    }
    assert_eq!(server.count("remount.sessions").await, 20);
    assert_eq!(server.sql("SELECT sum(named + unnamed) FROM remount.totals").await, ["20"]);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_shorter_retention_does_not_evict_what_another_store_wrote() {
    retention::a_shorter_retention_does_not_evict_what_another_store_wrote(&Server::start().await).await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn its_clock_follows_the_server_and_not_the_gateway() {
    let server = Server::start().await;
    let store = server.open().await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(MONTH)).await;
    tokio::time::resume();
    texts(&store, "s").await;
    assert!(store.now().unwrap().as_millis().abs_diff(now().as_millis()) < 60_000);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_thousand_locks_outlast_their_lease_on_a_few_connections() {
    let server = Server::start().await;
    let store = server.store(no_renewals().with_lease(Duration::from_secs(2)).with_pool_size(3)).await;
    let mut locks = join_all((0..1000).map(async |n| store.lock(&n.to_string().into()).await.unwrap())).await;
    assert!(server.count("pg_stat_activity WHERE application_name = 'remount'").await <= 4);
    assert!(timeout(Duration::from_secs(4), server.open().await.lock(&"0".into())).await.is_err());
    join_all(locks.iter_mut().map(async |lock| say(lock, "still held").await.unwrap())).await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_release_is_announced_on_the_channel_that_the_next_waiter_listens_to() {
    let server = Server::start().await;
    server.set("log_statement", "all").await;
    let (store, other) = (server.open().await, server.open().await);
    let held = store.lock(&"s".into()).await.unwrap();
    let waiter = tokio::spawn(async move { turn(&other, "s", "hi").await });
    server.until_count("pg_stat_activity WHERE query LIKE 'CALL%tend(%'", 2).await;
    let owner = server.sql("SELECT owner FROM remount.tickets ORDER BY place DESC").await.remove(0);
    let listen = format!("LISTEN remount_{owner}");
    assert!(server.log().contains(&listen));

    let (client, mut socket) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    let overheard = tokio::spawn(poll_fn(move |context| socket.poll_message(context)));
    client.batch_execute(&listen).await.unwrap();
    held.release().await;
    let message = timeout(Duration::from_secs(20), overheard).await.unwrap().unwrap();
    assert!(matches!(message, Some(Ok(AsyncMessage::Notification(first))) if first.payload() == "0"));
    waiter.await.unwrap();
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn names_too_long_for_an_index_are_kept_apart_and_listed_in_order() {
    let server = Server::start().await;
    let (store, mut random) = (server.open().await, fastrand::Rng::with_seed(1));
    let long: String = (0..20_000).map(|_| random.alphanumeric()).collect();
    let ids = ["a", "b", "c"].map(|end| format!("{long}{end}"));
    for nth in [2, 0, 1] {
        turn(&store, &ids[nth], "hi").await;
    }
    let mut listed = Vec::<SessionKey>::new();
    for _ in 0..4 {
        let mut listing = Listing::default();
        (listing.after, listing.most) = (listed.last(), 1);
        let page = store.list_sessions(listing).await.unwrap();
        listed.extend(page.into_iter().map(|session| session.key));
    }
    assert!(listed == ids.map(SessionKey::from));
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_pause_that_another_release_spelled_differently_can_be_swapped() {
    let server = Server::start().await;
    let (store, key, pause) = (server.open().await, pause_key("key"), pause(900));
    store.swap_pause(key, None, Some(&pause), now()).await.unwrap();
    server.sql("UPDATE remount.pauses SET body = body || ' '").await;
    assert!(store.swap_pause(key, Some(&pause), None, now()).await.unwrap());
    assert_eq!(store.all_pauses().await.unwrap(), []);
}
