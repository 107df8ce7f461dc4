//! What the store does with the files that it is given.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    time::Duration,
};

use remount::{
    Config, Runtime,
    store::{SqliteStore, Store, StoreError},
    testing::StoreFixture,
};

use super::Home;
use crate::support::{now, say, texts, transcript, turn};

fn contents(home: &Home) -> BTreeMap<OsString, Option<Vec<u8>>> {
    fs::read_dir(&home.0).unwrap().flatten().map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect()
}

/// Opens a file that must be refused, and checks that nothing in its folder changed.
async fn refusal(home: &Home) -> StoreError {
    let before = contents(home);
    let error = SqliteStore::open(home.path()).await.unwrap_err();
    assert!(contents(home) == before, "the files changed: {error}");
    error
}

async fn filled() -> Home {
    let home = Home::new();
    turn(&home.open().await, "s", &"words ".repeat(20_000)).await;
    home
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused() {
    for text in ["x", "not a database\n", &"not a database\n".repeat(1000)] {
        let home = Home::new();
        fs::write(home.path(), text).unwrap();
        let error = refusal(&home).await;
        assert!(matches!(&error, StoreError::Damaged(cause) if cause.contains("state.db")), "{error}");
    }
}

#[tokio::test]
async fn another_programs_database_is_refused() {
    for setup in ["CREATE TABLE notes (text)", "PRAGMA journal_mode = WAL; PRAGMA application_id = 7"] {
        let home = Home::new();
        home.sql().execute_batch(setup).unwrap();
        let error = refusal(&home).await;
        assert!(error.to_string().contains("another program's"), "{error}");
    }
}

#[tokio::test]
async fn a_truncated_file_is_refused() {
    let home = filled().await;
    fs::write(home.path(), &fs::read(home.path()).unwrap()[..10_000]).unwrap();
    assert!(matches!(refusal(&home).await, StoreError::Damaged(_)));
}

#[tokio::test]
async fn a_newer_format_is_refused_also_while_open() {
    let home = filled().await;
    let store = home.open().await;
    let mut lock = store.lock(&"s".into()).await.unwrap();
    home.sql().pragma_update(None, "user_version", 3).unwrap();
    assert!(matches!(say(&mut lock, "hi").await, Err(StoreError::NewerFormat { found: 3, supported: 2 })));

    let home = filled().await;
    home.sql().pragma_update(None, "user_version", 3).unwrap();
    assert!(matches!(refusal(&home).await, StoreError::NewerFormat { found: 3, supported: 2 }));
}

#[tokio::test]
async fn damage_found_by_a_turn_leaves_the_file_as_it_was() {
    let home = filled().await;
    let mut bytes = fs::read(home.path()).unwrap();
    let end = bytes.len();
    bytes[end - 40_960..].fill(0xff);
    fs::write(home.path(), &bytes).unwrap();

    let store = home.open().await;
    let lock = store.lock(&"s".into()).await.unwrap();
    assert!(matches!(store.read(&"s".into(), transcript()).await, Err(StoreError::Damaged(_))));
    lock.release().await;
    drop(store);
    assert!(fs::read(home.path()).unwrap() == bytes);
}

#[tokio::test]
async fn a_damaged_record_is_reported_without_its_text_and_spoils_no_other_session() {
    let home = filled().await;
    home.sql().execute_batch(r#"UPDATE messages SET body = '{"role":"private words"}'"#).unwrap();
    let store = home.open().await;
    let error = store.read(&"s".into(), transcript()).await.unwrap_err();
    assert!(matches!(&error, StoreError::Damaged(cause) if !cause.contains("private words")), "{error}");
    turn(&store, "other", "hi").await;
    assert_eq!(texts(&store, "other").await, ["hi"]);
}

#[tokio::test]
async fn a_later_releases_reason_is_read_and_an_unreadable_state_can_be_reset() {
    let home = filled().await;
    let session = Runtime::builder(Config::default()).store(home.open().await).build().unwrap().session("s");
    let set_state = |state: &str| home.sql().execute("UPDATE sessions SET state = ?", [state]).unwrap();
    let until = now() + Duration::from_secs(60);
    set_state(&serde_json::json!({"harnessSkips": {"codex": {"reason": "quota_window", "until": until}}}).to_string());
    assert_eq!(session.status().await.unwrap().skipped_harnesses, ["codex"]);
    set_state("{");
    assert!(session.status().await.is_err());
    session.reset().await.unwrap();
    assert!(session.status().await.is_ok() && session.history().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_path_that_cannot_be_a_file_is_refused() {
    let home = filled().await;
    for path in [home.0.path().to_owned(), home.path().join("below a file")] {
        let error = SqliteStore::open(&path).await.unwrap_err();
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn everything_created_is_private() {
    fn assert_private(path: &Path) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        fs::read_dir(path).into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
    }
    let home = Home::new();
    let store = SqliteStore::open(home.0.path().join("new/状态 ?x=1/state.db")).await.unwrap();
    turn(&store, "s", "hi").await;
    assert_private(&home.0.path().join("new"));

    fs::write(home.path(), "").unwrap();
    home.open().await;
    assert_private(&home.path());
}

#[tokio::test]
async fn two_paths_to_one_file_share_its_locks() {
    let home = Home::new();
    let link = home.0.path().join("link.db");
    symlink("state.db", &link).unwrap();
    let linked = SqliteStore::open(link).await.unwrap();
    let _held = linked.lock(&"s".into()).await.unwrap();
    let direct = home.open().await;
    assert!(tokio::time::timeout(Duration::from_millis(100), direct.lock(&"s".into())).await.is_err());
}
