//! Data of format 1.

use std::time::Duration;

use futures::future::join_all;
use remount::{
    SessionKey,
    store::{RedisStore, Store},
    testing::StoreFixture,
};

use super::server::Server;
use crate::{
    duties::names,
    format::assert_holds_format_1,
    retention::{Subject, idle_for, kept},
    support::{DAY, MONTH, transcript, turn},
};

async fn format_1() -> Server {
    let server = Server::start(&[]).await;
    for line in include_str!("../format/1.redis.jsonl").lines() {
        let words: Vec<String> = serde_json::from_str(line).unwrap();
        server.command::<()>(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }
    server
}

/// `add(name)` stores a session with one message, and returns the time.
fn run_lua(server: &Server, script: &str) {
    let add = r#"
        local function add(name)
          redis.call('RPUSH', 'remount:messages:' .. name, '{"role":"user","parts":[{"text":"hi"}]}')
          return redis.call('TIME')[1] * 1000
        end"#;
    server.command::<()>(&["EVAL", &format!("{add} {script}"), "0"]);
}

fn keys_with_a_ttl(server: &Server) -> usize {
    let count = "local n = 0
        for _, key in ipairs(redis.call('KEYS', '*')) do n = n + (redis.call('PTTL', key) >= 0 and 1 or 0) end
        return n";
    server.command(&["EVAL", count, "0"])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn opens_format_1() {
    let server = format_1().await;
    let store = server.open().await;
    assert_eq!(server.command::<String>(&["GET", "remount:format"]), "2");
    assert_eq!(names(&store, false).await, ["4:acme/main"]);
    assert_holds_format_1(&store).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_migration_goes_in_short_steps_and_others_finish_one_that_was_cut_off() {
    let server = format_1().await;
    run_lua(
        &server,
        "for n = 1, 10000 do
           local name, owner = '7:default/' .. n, '7:default/' .. (n % 2 == 0 and n or 1)
           local now = add(name)
           redis.call('ZADD', 'remount:recent', now, name)
           redis.call('ZADD', 'remount:due', now + 1000, name)
           redis.call('SET', 'remount:receipt:' .. n .. ':' .. owner, '{}', 'PX', 3600000)
           redis.call('ZADD', 'remount:receipt-expiries:' .. owner, now + 3600000, n)
         end",
    );
    let has_begun = async {
        while server.command::<usize>(&["ZCARD", "remount:names"]) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        _ = server.open() => panic!("one step migrated everything"),
        () = has_begun => {}
    }
    assert_eq!(server.command::<String>(&["GET", "remount:format"]), "2");
    assert!(keys_with_a_ttl(&server) > 0);

    let url = server.url();
    let listed = join_all((0..3).map(async |_| names(&RedisStore::connect(&url).await.unwrap(), false).await.len()));
    assert_eq!(listed.await, [10_001; 3]);
    assert_eq!(keys_with_a_ttl(&server), 0);
    assert_eq!(["remount:receipts", "remount:due"].map(|key| server.command::<usize>(&["ZCARD", key])), [10_002, 0]);
    assert_holds_format_1(&server.open().await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn receipts_that_were_stored_with_a_ttl_lose_it_and_still_expire() {
    let server = format_1().await;
    assert_eq!(keys_with_a_ttl(&server), 2);
    let store = server.open().await;
    assert_eq!(keys_with_a_ttl(&server), 0);

    let receipts = || server.keys().iter().filter(|key| key.starts_with("remount:receipt:")).count();
    turn(&store, "other", "hi").await;
    assert_eq!(receipts(), 2);
    server.pass(1200 * MONTH).await;
    turn(&store, "other", "hi").await;
    assert_eq!(receipts(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_session_stored_under_a_default_idle_limit_goes_only_by_the_hosts_own() {
    for (retention, left) in [(None, 5), (idle_for(2400 * MONTH), 5), (idle_for(DAY), 0)] {
        let server = format_1().await;
        server.command::<()>(&["DEL", "remount:queue:4:acme/main"]);
        let store = server.open_with(retention).await;
        server.pass(1200 * MONTH).await;
        turn(&store, "other", "hi").await;
        assert_eq!(store.read(&SessionKey::new("acme", "main"), transcript()).await.unwrap().messages.len(), left);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn sessions_that_were_marked_unnamed_stay_so_unless_a_writer_without_marks_continued_them() {
    let server = format_1().await;
    run_lua(
        &server,
        "local now
         for _, name in ipairs({ '7:default/left', '7:default/continued' }) do
           now = add(name)
           redis.call('HSET', 'remount:session:' .. name, 'unnamed', 1, 'due', now + 3600000)
           redis.call('ZADD', 'remount:unnamed', now, name)
           redis.call('ZADD', 'remount:due', now + 3600000, name)
         end
         redis.call('ZADD', 'remount:recent', now + 5000, '7:default/continued')
         redis.call('ZADD', 'remount:due', now + 3605000, '7:default/continued')",
    );
    let store = server.open().await;
    assert_eq!(names(&store, false).await.len(), 3);
    server.pass(DAY).await;
    turn(&store, "other", "hi").await;
    assert_eq!(kept(&store, &["left", "continued"]).await, ["continued"]);
}
