//! Servers that may forget, and what the store keeps by default.

use remount::{
    store::{RedisOptions, RedisStore, Store},
    testing::StoreFixture,
};

use super::server::Server;
use crate::{
    retention::Subject,
    support::{DAY, find_receipt, keep_receipt, receipt, texts, turn, unnamed_turn},
};

const NO_FILE: &[&str] = &["--appendonly", "no"];
const ALL_KEYS: &[&str] = &["--maxmemory-policy", "allkeys-lru"];

async fn refusal(url: &str) -> String {
    RedisStore::connect(url).await.unwrap_err().to_string()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_may_forget_is_refused_unless_that_is_accepted() {
    for (arguments, remedy) in [(NO_FILE, "`appendonly yes`"), (ALL_KEYS, "`maxmemory-policy noeviction`")] {
        let server = Server::start(&[arguments, &["--rename-command", "CONFIG", ""]].concat()).await;
        for query in ["", "?durable=true"] {
            let error = refusal(&(server.url() + query)).await;
            assert!(error.contains(remedy) && error.contains("durable=false"), "{error}");
        }
        assert_eq!(server.keys(), [""; 0]);
        turn(&RedisStore::connect(&(server.url() + "/0?durable=false")).await.unwrap(), "s", "hi").await;
        assert_eq!(texts(&server.store(RedisOptions::default().with_durable(false)).await, "s").await, ["hi"]);
    }
}

#[tokio::test]
async fn a_misspelt_value_of_durable_is_refused() {
    let unused = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let error = refusal(&format!("redis://{}?durable=no", unused.local_addr().unwrap())).await;
    assert!(error.contains("true or false"), "{error}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_is_always_refused() {
    let bus = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let server = Server::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]).await;
    let error = refusal(&(server.url() + "?durable=false")).await;
    assert!(error.contains("cluster-enabled no"), "{error}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_cannot_be_checked_is_refused_unless_that_is_accepted() {
    let server = Server::start(&[]).await;
    server.command::<()>(&["ACL", "SETUSER", "default", "-info"]);
    let error = refusal(&server.url()).await;
    assert!(error.contains("+info"), "{error}");
    turn(&server.store(RedisOptions::default().with_durable(false)).await, "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_server_is_checked_again_after_a_reconnect() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lfu"]);
    server.command::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    let error = store.lock(&"s".into()).await.err().unwrap().to_string();
    assert!(error.contains("maxmemory-policy"), "{error}");
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lfu"]);
    turn(&store, "s", "hi").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_still_loading_its_file_is_waited_for() {
    let slow = ["--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024"];
    let mut server = Server::start(&slow).await;
    let store = server.store(RedisOptions::default().with_timeout(std::time::Duration::from_secs(60))).await;
    turn(&store, "s", "hi").await;
    server.command::<()>(&["EVAL", "for n = 1, 1500 do redis.call('SET', n, n) end", "0"]);
    server.kill();
    assert_eq!(tokio::join!(texts(&store, "s"), server.restart()).0, ["hi"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_volatile_policy_evicts_no_receipt() {
    let server = Server::start(&["--maxmemory-policy", "volatile-lru"]).await;
    let (store, receipt) = (server.open().await, receipt("key", 300));
    keep_receipt(&store, "s", &receipt).await;
    server.command::<()>(&["SET", "cached", "x", "EX", "3600"]);
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(!server.command::<bool>(&["EXISTS", "cached"]));
    assert_eq!(find_receipt(&store, "s", "key").await, Some(receipt));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn unnamed_sessions_go_after_30_idle_days() {
    let server = Server::start(&[]).await;
    let store = server.open().await;
    unnamed_turn(&store, "s", "hi").await;
    for (days, left) in [(29, 1), (2, 0)] {
        server.pass(days * DAY).await;
        turn(&store, "other", "hi").await;
        assert_eq!(texts(&store, "s").await.len(), left);
    }
}
