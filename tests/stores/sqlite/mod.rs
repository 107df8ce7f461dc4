mod child;
#[cfg(feature = "builtin")]
mod crashes;
mod erasure;
mod files;
mod migration;
mod processes;
mod turns;

use std::{fs, path::PathBuf, time::Duration};

use remount::{
    Message, Part, Role, ToolCall,
    store::{Retention, SqliteStore, Store},
    testing::{StoreFixture, check_store},
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    retention::{Subject, idle_for, retention_tests},
    support::{DAY, MONTH, assert_history_is_read_once, keep_receipt, receipt, texts, transcript, turn, write_now},
};

/// A place for one store's files.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("state.db")
    }

    fn path_text(&self) -> String {
        self.path().to_str().unwrap().to_owned()
    }

    fn locks(&self) -> PathBuf {
        self.0.path().join("state.db-locks")
    }

    fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path()).unwrap()
    }

    fn rows(&self, table: &str) -> i64 {
        self.sql().query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    }
}

impl StoreFixture for Home {
    type Store = SqliteStore;

    async fn open(&self) -> SqliteStore {
        SqliteStore::open(self.path()).await.unwrap()
    }

    async fn kill_holders(&self) -> bool {
        fs::remove_dir_all(self.locks()).unwrap();
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn conforms() {
    check_store(Home::new()).await;
}

#[tokio::test]
async fn history_is_read_once_until_anyone_changes_it() {
    let home = Home::new();
    let store = home.open().await;
    assert_history_is_read_once(&store).await;
    home.sql().execute_batch("UPDATE messages SET body = replace(body, 'one', 'uno')").unwrap();
    assert_eq!(texts(&store, "s").await, ["uno", "two"]);
    home.sql().execute_batch("DELETE FROM messages WHERE body LIKE '%two%'").unwrap();
    assert_eq!(texts(&store, "s").await, ["uno"]);
}

impl Subject for Home {
    async fn open_with(&self, retention: Option<Retention>) -> impl Store + Clone {
        retention.into_iter().fold(self.open().await, SqliteStore::with_retention)
    }

    async fn pass(&self, seconds: u64) {
        self.sql().execute_batch(&format!("UPDATE clock SET time = time + {seconds} * 1000")).unwrap();
    }
}

retention_tests!(
    #[tokio::test]
    on Home::new()
);

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_system_clock_counts_only_across_a_reboot() {
    for (reboot, left) in [("", 1), (", boot = 'an earlier one'", 0)] {
        let home = Home::new();
        let store = home.open_with(idle_for(DAY)).await;
        turn(&store, "s", "hi").await;
        // To the store, the system's clock has now jumped a month ahead.
        home.sql().execute_batch(&format!("UPDATE clock SET wall = wall - {MONTH} * 1000 {reboot}")).unwrap();
        turn(&home.open_with(idle_for(DAY)).await, "other", "hi").await;
        assert_eq!(texts(&store, "s").await.len(), left);
    }
}

#[tokio::test]
async fn a_session_that_had_only_receipts_leaves_no_row() {
    let home = Home::new();
    let store = home.open().await;
    keep_receipt(&store, "s", &receipt("key", 300)).await;
    home.pass(600).await;
    turn(&store, "other", "hi").await;
    assert_eq!((home.rows("sessions"), home.rows("receipts")), (1, 0));
}

#[tokio::test]
async fn release_has_freed_the_lock_when_it_returns() {
    let home = Home::new();
    let store = home.open().await;
    turn(&store, "s", "hi").await;
    assert_eq!(home.rows("tickets"), 0);
}

#[tokio::test]
async fn a_store_whose_lock_files_were_removed_can_lock_again() {
    let home = Home::new();
    let (store, other) = (home.open().await, home.open().await);
    turn(&store, "s", "hi").await;
    fs::remove_dir_all(home.locks()).unwrap();
    let _held = store.lock(&"s".into()).await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(100), other.lock(&"s".into())).await.is_err());
}

#[tokio::test]
async fn a_record_too_deep_to_read_back_is_refused() {
    let home = Home::new();
    let store = home.open().await;
    turn(&store, "s", &"[{".repeat(500)).await;

    let mut lock = store.lock(&"s".into()).await.unwrap();
    let mut stored = 1;
    for depth in 115..135 {
        let arguments = (0..depth).fold(json!(0), |inner, _| json!([inner]));
        let append = [Message::new(Role::Assistant, [Part::Call(ToolCall::new("id", "tool", arguments))])];
        let mut write = write_now();
        write.append = &append;
        match lock.write(write).await {
            Ok(()) => stored += 1,
            Err(error) => assert!(error.to_string().contains("recursion limit"), "{error}"),
        }
    }
    assert!((2..20).contains(&stored));
    assert_eq!(store.read(&"s".into(), transcript()).await.unwrap().messages.len(), stored);
    assert_eq!(texts(&store, "s").await[0].len(), 1000);
}
