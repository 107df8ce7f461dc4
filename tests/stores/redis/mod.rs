mod connecting;
mod durability;
mod erasure;
mod faults;
mod link;
mod migration;
mod server;
mod turns;

use std::time::Duration;

use remount::{
    store::{RedisOptions, RedisStore, Retention, Store, StoreError},
    testing::{StoreFixture, check_store},
};
use tokio::time::{sleep, timeout};

use self::server::Server;
use crate::{
    retention::{self, Subject, at_most, retention_tests},
    support::{
        MONTH, assert_history_is_read_once, keep_receipt, now, pause, pause_key, receipt, say, texts, transcript, turn,
        unnamed_turn,
    },
};

/// Options under which the store sends nothing by itself during a test.
fn no_renewals() -> RedisOptions {
    RedisOptions::default().with_lease(Duration::from_secs(3600))
}

impl StoreFixture for Server {
    type Store = RedisStore;

    async fn open(&self) -> RedisStore {
        self.store(no_renewals()).await
    }

    async fn kill_holders(&self) -> bool {
        self.command(&["DEL", "remount:leases"])
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn conforms() {
    check_store(Server::start(&[]).await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn history_is_read_once_until_the_server_forgets_a_write() {
    let server = Server::start(&[]).await;
    let (store, other) = (server.open().await, server.open().await);
    assert_history_is_read_once(&store).await;

    let copy = |from: &str, to: &str| {
        for key in ["session", "messages"] {
            let [from, to] = [from, to].map(|prefix| format!("{prefix}:{key}:7:default/s"));
            server.command::<()>(&["COPY", &from, &to, "REPLACE"]);
        }
    };
    copy("remount", "backup");
    turn(&store, "s", "lost").await;
    copy("backup", "remount");
    turn(&other, "s", "three").await;
    assert_eq!(texts(&store, "s").await, ["one", "two", "three"]);
}

impl Subject for Server {
    async fn open_with(&self, retention: Option<Retention>) -> impl Store + Clone {
        self.store(retention.into_iter().fold(no_renewals(), RedisOptions::with_retention)).await
    }

    /// The server's clock cannot be set, so this moves every stored time back.
    async fn pass(&self, seconds: u64) {
        let script = "
            for _, key in ipairs(redis.call('KEYS', '*')) do
              local kind = redis.call('TYPE', key).ok
              if kind == 'zset' and not ({leases = 1, names = 1, open = 1})[string.sub(key, 9)] then
                for _, member in ipairs(redis.call('ZRANGE', key, 0, -1)) do
                  redis.call('ZINCRBY', key, ARGV[1], member)
                end
              elseif kind == 'hash' and redis.call('HEXISTS', key, 'written') == 1 then
                redis.call('HINCRBY', key, 'written', ARGV[1])
              elseif key == 'remount:rewrite' then
                redis.call('HINCRBY', key, 'next', ARGV[1])
              end
            end";
        self.command::<()>(&["EVAL", script, "0", &(-1000 * i128::from(seconds)).to_string()]);
    }
}

retention_tests!(
    #[tokio::test]
    #[ignore = "needs redis-server"]
    on Server::start(&[]).await
);

#[tokio::test]
#[ignore = "needs redis-server"]
async fn memory_levels_off() {
    let server = Server::start(&[]).await;
    let store = server.open_with(at_most(1)).await;
    for n in 0..30 {
        keep_receipt(&store, &n.to_string(), &receipt("key", 300)).await;
        keep_receipt(&store, &format!("only a receipt {n}"), &receipt("key", 300)).await;
        unnamed_turn(&store, &format!("unnamed {n}"), "hi").await;
        server.pass(600).await;
        turn(&store, &n.to_string(), "hi").await;
    }
    let left = ["format", "messages:7:default/29", "names", "recent", "rewrite", "session:7:default/29"];
    assert_eq!(server.keys(), left.map(|key| format!("remount:{key}")));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shorter_retention_does_not_evict_what_another_store_wrote() {
    retention::a_shorter_retention_does_not_evict_what_another_store_wrote(&Server::start(&[]).await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn its_clock_follows_the_server_and_not_the_gateway() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(MONTH)).await;
    tokio::time::resume();
    texts(&store, "s").await;
    let (seconds, _): (u64, u64) = server.command(&["TIME"]);
    assert!((store.now().unwrap().as_millis() / 1000).abs_diff(seconds) < 60);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_thousand_locks_outlast_their_lease_on_a_few_calls() {
    let server = Server::start(&[]).await;
    let store = server.store(RedisOptions::default().with_lease(Duration::from_secs(2))).await;
    let mut locks = Vec::new();
    for n in 0..1000 {
        locks.push(store.lock(&n.to_string().into()).await.unwrap());
    }
    let (other, calls_before) = (server.open().await, server.script_calls());
    assert!(timeout(Duration::from_secs(4), other.lock(&"0".into())).await.is_err());
    let calls = server.script_calls() - calls_before;
    assert!(calls < 50, "{calls} calls to renew and to wait");
    for lock in &mut locks {
        say(lock, "still held").await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_release_is_announced_to_the_next_waiter() {
    let server = Server::start(&[]).await;
    let (store, other) = (server.open().await, server.open().await);
    let held = store.lock(&"s".into()).await.unwrap();
    let waiter = tokio::spawn(async move { turn(&other, "s", "hi").await });
    let channel = loop {
        match server.command::<Vec<String>>(&["PUBSUB", "CHANNELS"]).pop() {
            Some(channel) => break channel,
            None => sleep(Duration::from_millis(5)).await,
        }
    };
    let mut overheard = redis::Client::open(server.url()).unwrap().get_async_pubsub().await.unwrap();
    overheard.subscribe(channel).await.unwrap();
    held.release().await;
    timeout(Duration::from_secs(10), futures::StreamExt::next(&mut overheard.on_message())).await.unwrap().unwrap();
    waiter.await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_newer_format_is_refused_and_left_alone() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    server.command::<()>(&["SET", "remount:format", "3"]);
    let keys = server.keys();
    let errors = [
        RedisStore::connect(&server.url()).await.unwrap_err(),
        store.read(&"s".into(), transcript()).await.unwrap_err(),
        say(&mut lock, "hi").await.unwrap_err(),
        store.swap_pause(pause_key("key"), None, Some(&pause(9)), now()).await.unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, StoreError::NewerFormat { found: 3, supported: 2 }), "{error}");
    }
    assert_eq!(server.keys(), keys);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn other_data_under_the_prefix_is_damage() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    server.command::<()>(&["SET", "remount:messages:7:default/s", "not a list"]);
    let read = store.read(&"s".into(), transcript()).await;
    assert!(matches!(read, Err(StoreError::Damaged(_))), "{read:?}");
    let written = say(&mut store.lock(&"s".into()).await.unwrap(), "hi").await;
    assert!(matches!(written, Err(StoreError::Damaged(_))), "{written:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_that_another_release_spelled_differently_can_be_swapped() {
    let server = Server::start(&[]).await;
    let (store, key) = (server.open().await, pause_key("key"));
    let pause = pause(9);
    let text = serde_json::to_string_pretty(&pause).unwrap();
    server.command::<()>(&["HSET", "remount:pauses", &key.to_string(), &text]);
    assert!(store.swap_pause(key, Some(&pause), None, now()).await.unwrap());
    assert_eq!(store.all_pauses().await.unwrap(), []);
}
