//! Text that was reset or evicted leaves the server's files.

use std::time::Duration;

use redis::InfoDict;
use remount::store::{RedisOptions, RedisStore};
use tokio::time::{sleep, timeout};

use super::{no_renewals, server::Server};
use crate::{
    retention::{Subject, at_most},
    support::{texts, turn},
    turns::{answering, builder},
};

/// Compression would hide the text from a search.
const PLAIN: &[&str] = &["--rdbcompression", "no"];

fn eager() -> RedisOptions {
    no_renewals().with_rewrite_interval(Duration::from_millis(50))
}

async fn reset(store: &RedisStore, session: &str) {
    builder(store.clone(), answering("ok")).build().unwrap().session(session).reset().await.unwrap();
}

async fn until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(20), met).await.unwrap();
}

fn count(server: &Server, field: &str) -> u64 {
    server.command::<InfoDict>(&["INFO", "persistence"]).get(field).unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reset_erases_the_text_from_both_files_though_its_process_ends_at_once() {
    let server = Server::start(&[PLAIN, &["--save", "3600 1"]].concat()).await;
    let store = server.store(no_renewals()).await;
    turn(&store, "s", "private words").await;
    turn(&store, "other", "kept words").await;
    server.command::<()>(&["SAVE"]);
    assert!(server.files_hold("private"));
    reset(&store, "s").await;
    drop(store);
    until(|| !server.files_hold("private")).await;
    assert!(server.files_hold("kept words"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_eviction_erases_the_text_and_makes_no_snapshot_where_none_is_kept() {
    let server = Server::start(PLAIN).await;
    let store = server.store(eager().with_retention(at_most(1).unwrap())).await;
    turn(&store, "s", "private words").await;
    assert!(server.files_hold("private"));
    turn(&store, "other", "hi").await;
    until(|| !server.files_hold("private") && !server.keys().contains(&"remount:rewrite".into())).await;
    assert_eq!(count(&server, "rdb_saves"), 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn many_resets_share_one_rewrite_and_a_later_process_pays_what_is_left() {
    let server = Server::start(PLAIN).await;
    let before = count(&server, "aof_rewrites");
    for _ in 0..10 {
        let store = server.store(no_renewals()).await;
        turn(&store, "s", "private words").await;
        reset(&store, "s").await;
        until(|| count(&server, "aof_rewrite_in_progress") == 0).await;
    }
    assert_eq!(count(&server, "aof_rewrites"), before + 1);
    assert!(server.files_hold("private"));
    server.pass(3600).await;
    drop(server.store(no_renewals()).await);
    until(|| !server.files_hold("private")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_idle_gateway_pays_what_a_dead_one_owed() {
    let server = Server::start(PLAIN).await;
    let _idle = server.store(eager()).await;
    server.command::<()>(&["ACL", "SETUSER", "unable", "on", ">word", "~*", "&*", "+@all", "-bgrewriteaof"]);
    let url = server.url().replace("//", "//unable:word@");
    let dead = RedisStore::connect_with(&url, eager()).await.unwrap();
    turn(&dead, "s", "private words").await;
    assert!(server.files_hold("private"));
    reset(&dead, "s").await;
    drop(dead);
    until(|| !server.files_hold("private")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_rewrite_that_is_cut_short_is_asked_for_again() {
    let server = Server::start(&[PLAIN, &["--rdb-key-save-delay", "10000000"]].concat()).await;
    let store = server.store(eager()).await;
    turn(&store, "s", "private words").await;
    reset(&store, "s").await;
    drop(store);
    server.command::<()>(&["CONFIG", "SET", "rdb-key-save-delay", "0"]);
    server.kill_child();
    until(|| count(&server, "aof_rewrite_in_progress") == 0).await;
    assert!(server.files_hold("private"));
    let _store = server.store(eager()).await;
    until(|| !server.files_hold("private")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refused_rewrite_warns_once_and_stays_owed() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).finish();
    let _logging = tracing::subscriber::set_default(subscriber);
    let server = Server::start(PLAIN).await;
    server.command::<()>(&["ACL", "SETUSER", "default", "-bgrewriteaof", "-config"]);
    let store = server.store(eager()).await;
    turn(&store, "s", "private words").await;
    reset(&store, "s").await;
    assert!(texts(&store, "s").await.is_empty() && server.files_hold("private"));
    let statistics = || server.command::<InfoDict>(&["INFO", "commandstats"]).get::<String>("cmdstat_bgrewriteaof");
    until(|| statistics().is_some_and(|it| !it.contains("rejected_calls=1,"))).await;
    assert_eq!(std::fs::read_to_string(log).unwrap().matches("BGREWRITEAOF is refused").count(), 1);
    server.command::<()>(&["ACL", "SETUSER", "default", "+bgrewriteaof"]);
    until(|| !server.files_hold("private")).await;
}
