//! Text that was reset or evicted leaves the files.

use std::{fs, time::Duration};

use remount::{Message, Runtime, TurnRequest, store::Store, testing::StoreFixture};

use super::Home;
use crate::{
    retention::{Subject, at_most},
    support::{texts, turn},
    turns::{answering, builder},
};

pub(super) fn files_hold(home: &Home, text: &str) -> bool {
    let files = fs::read_dir(&home.0).unwrap().flatten().filter(|file| file.path().is_file());
    // Another process reads, because closing a file here would drop SQLite's locks on it.
    let grep = std::process::Command::new("grep").args(["-qF", text]).args(files.map(|file| file.path())).status();
    grep.unwrap().success()
}

async fn chat(home: &Home, store: impl Store) -> Runtime {
    let runtime = builder(store, answering("private reply")).build().unwrap();
    for (key, prompt) in [("short", "private prompt".into()), ("long", "private prompt ".repeat(5000))] {
        runtime.run(TurnRequest::new(prompt).session("s").idempotency_key(key)).await.unwrap();
    }
    assert!(files_hold(home, "private"));
    runtime
}

#[tokio::test]
async fn a_reset_erases_the_text_while_the_store_stays_open() {
    let home = Home::new();
    let other = home.open().await;
    turn(&other, "other", "kept words").await;
    let runtime = chat(&home, home.open().await).await;
    runtime.session("s").reset().await.unwrap();
    assert!(!files_hold(&home, "private"));
    assert_eq!(texts(&other, "other").await, ["kept words"]);
}

#[tokio::test]
async fn an_eviction_erases_the_text() {
    let home = Home::new();
    let store = home.open_with(at_most(1)).await;
    let _runtime = chat(&home, store.clone()).await;
    home.pass(3600).await;
    turn(&store, "other", "hi").await;
    assert!(!files_hold(&home, "private"));
}

/// Deleting rows has SQLite move their neighbours, and some versions leave copies of those behind.
#[tokio::test]
async fn a_reset_erases_messages_that_other_resets_have_moved() {
    const SESSIONS: u32 = 50;
    let home = Home::new();
    let runtime = builder(home.open().await, answering("ok")).build().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..600 {
        let session = random.u32(..SESSIONS);
        let prompt = format!("private {session}. ").repeat(random.usize(2..70));
        runtime.session(session.to_string()).append(&[Message::user(prompt)]).await.unwrap();
    }
    for session in 0..SESSIONS {
        runtime.session(session.to_string()).reset().await.unwrap();
        assert!(!files_hold(&home, &format!("private {session}.")), "{session}");
    }
}

#[tokio::test]
async fn a_reader_only_delays_the_erasure() {
    let home = Home::new();
    let runtime = chat(&home, home.open().await).await;
    let backup = home.sql();
    backup.execute_batch("BEGIN; SELECT count(*) FROM messages").unwrap();
    runtime.session("s").reset().await.unwrap();
    assert!(files_hold(&home, "private"));
    backup.execute_batch("COMMIT").unwrap();
    let erased = async {
        while files_hold(&home, "private") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), erased).await.unwrap();
}

#[tokio::test]
async fn text_that_was_deleted_without_being_overwritten_goes_when_the_file_is_opened() {
    let home = Home::new();
    let sql = home.sql();
    sql.execute_batch(include_str!("../format/1.sql")).unwrap();
    sql.execute_batch("PRAGMA secure_delete = OFF").unwrap();
    sql.execute("INSERT INTO messages VALUES (99, 1, ?)", ["private ".repeat(50_000)]).unwrap();
    sql.execute_batch("DELETE FROM messages WHERE id = 99").unwrap();
    assert!(files_hold(&home, "private"));
    let _store = home.open().await;
    assert!(!files_hold(&home, "private"));
}
