//! Files of each released format.

use std::time::Duration;

use remount::{
    Config, Runtime, SessionKey, Status,
    config::Env,
    store::{Retention, SqliteStore},
    testing::{Script, ScriptedHarness, StoreFixture},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::json;

use super::{
    Home,
    child::{self, Child},
};
use crate::{
    duties::names,
    format::assert_holds_format_1,
    retention::{Subject, idle_for, kept},
    support::{DAY, MONTH, turn},
};

/// The dump, and this many more sessions.
fn format_1(sessions: i64) -> Home {
    let home = Home::new();
    home.sql().execute_batch(include_str!("../format/1.sql")).unwrap();
    let fill = format!(
        r#"PRAGMA journal_mode = WAL;
           WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id <= {sessions})
           INSERT INTO sessions SELECT id, '7:default/' || id, '{{}}', 1, NULL FROM n WHERE id > 1;
           INSERT INTO messages (session, body)
           SELECT id, '{{"role":"user","parts":[{{"text":"hi"}}]}}' FROM sessions WHERE id > 1"#
    );
    home.sql().execute_batch(&fill).unwrap();
    home
}

/// The version, and every column, index and trigger.
fn shape(home: &Home) -> Vec<String> {
    let select = "SELECT 'version ' || user_version FROM pragma_user_version
                  UNION SELECT type || ' ' || name || ' ' || coalesce(sql, '') FROM sqlite_master WHERE type = 'trigger'
                  UNION SELECT type || ' ' || name FROM sqlite_master
                  UNION SELECT m.name || '.' || c.name FROM sqlite_master m, pragma_table_info(m.name) c";
    home.sql().prepare(select).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

async fn assert_migrated(home: &Home, sessions: i64) {
    let (store, new) = (home.open().await, Home::new());
    new.open().await;
    assert_eq!(shape(home), shape(&new));
    assert!(shape(home).contains(&"version 2".into()));
    assert_eq!(names(&store, false).await.len() as i64, sessions + 1);
    assert_eq!(home.rows(&format!("totals WHERE recent = {}", sessions + 1)), 1);
    assert_holds_format_1(&store).await;
}

#[tokio::test]
async fn opens_format_1() {
    let home = Home::new();
    home.sql().execute_batch(include_str!("../format/1.sql")).unwrap();
    assert_migrated(&home, 0).await;
}

#[tokio::test]
async fn a_file_that_marked_its_unnamed_sessions_keeps_the_marks() {
    let home = format_1(2);
    home.sql().execute_batch(include_str!("../format/1.additions.sql")).unwrap();
    home.sql().execute_batch("UPDATE sessions SET written_unnamed = written + id - 2 WHERE id > 1").unwrap();
    assert_migrated(&home, 2).await;
    let store = home.open_with(idle_for(DAY).map(Retention::for_unnamed_only)).await;
    home.pass(MONTH).await;
    turn(&store, "other", "hi").await;
    assert_eq!(kept(&store, &["2", "3"]).await, ["3"]);
}

#[tokio::test]
async fn processes_migrate_together_and_may_be_killed_at_it() {
    const SESSIONS: i64 = 10_000;
    if let Some(path) = child::input() {
        child::tell("ready");
        child::wait_for_parent();
        SqliteStore::open(path).await.unwrap();
        return;
    }
    let home = format_1(SESSIONS);
    let start = async |home: &Home, count| {
        let mut children: Vec<_> = (0..count).map(|_| Child::spawn(&home.path_text())).collect();
        for child in &mut children {
            child.hear().await.unwrap();
        }
        children.iter_mut().for_each(|child| drop(child.process.stdin.take()));
        children
    };
    let before = shape(&home);
    for millis in [2, 5, 10, 20, 40] {
        let mut child = start(&home, 1).await.remove(0);
        tokio::time::sleep(Duration::from_millis(millis)).await;
        child.process.kill().await.unwrap();
        assert!(shape(&home) == before || shape(&home).contains(&"version 2".into()));
    }
    assert_migrated(&home, SESSIONS).await;

    let home = format_1(SESSIONS);
    for mut child in start(&home, 6).await {
        assert!(child.process.wait().await.unwrap().success());
    }
    assert_migrated(&home, SESSIONS).await;
}

/// The dump's turn has sent one letter, has one approved and one denied, and has been steered.
#[tokio::test]
async fn resumes_a_turn_of_format_2() {
    let (home, pi) = (Home::new(), ScriptedHarness::new("pi", [Script::answer("Done.")]));
    home.sql().execute_batch(include_str!("../format/2.sql")).unwrap();
    let config =
        json!({"providers": {"a": {"baseUrl": "https://a.invalid"}}, "agents": {"defaults": {"model": "a/m"}}});
    let builder = Runtime::builder(Config::from_json(config, &Env::default()).unwrap()).builtin(pi.clone());
    let builder = ["send_letter", "wipe_disk", "other"].into_iter().fold(builder, |builder, name| {
        let run = async |call: Invocation| Ok(ToolOutput::text(format!("{} to {}", call.id(), call.arguments()["to"])));
        builder.tool(ToolSpec::new(name, "Acts.", json!({"type": "object"})), run)
    });
    let runtime = builder.store(home.open().await).build().unwrap();
    assert_eq!(runtime.open_turns(None, 9).await.unwrap().len(), 1);

    let result = runtime.session(SessionKey::new("acme", "main")).resume().await.unwrap();
    let seen = pi.attempts().remove(0);
    let results: Vec<_> = seen.messages.iter().flat_map(|it| it.results()).map(|it| &*it.text).collect();
    assert_eq!(
        results[1..],
        [r#"r51ykqwf5gd319ad1zs4r7-2 to "sales""#, "The call to send_letter was refused: not the press"]
    );
    assert_eq!((seen.tools, &*seen.messages.last().unwrap().text()), (vec!["send_letter".into()], "Be brief."));
    assert_eq!((result.status, result.token_usage.prompt), (Status::Success, 200));
}
