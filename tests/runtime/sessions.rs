use remount::{
    Error, Message, Reason, Runtime, SessionKey, Status, TurnRequest,
    store::{MemoryStore, Store},
    testing::Script,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

#[test]
fn the_runtime_and_its_futures_can_cross_threads() {
    fn shareable(_: impl Clone + Send + Sync + 'static) {}
    fn sendable(_: impl Send) {}
    let runtime: Runtime = Rig::new(&["a"]).runtime();
    let session = runtime.session("s");
    sendable((runtime.run("hi"), runtime.shutdown(SECOND), runtime.dry_run("", |_| remount::Suppose::Success)));
    sendable((session.reset(), session.status(), session.choose_model(None)));
    shareable(runtime);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn turns_of_a_session_run_one_at_a_time_in_order() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().text("ok")]);
    let runtime = rig.runtime();
    let turns: Vec<_> = (0..50).map(|n| runtime.stream(ask(&n.to_string())).unwrap()).collect();
    futures::future::join_all(turns.into_iter().map(|turn| turn.result())).await;
    let expected: Vec<_> = (0..50)
        .flat_map(|n| [format!("user: {n}"), "call: exec".into(), "result: result-4711".into(), "assistant: ok".into()])
        .collect();
    assert_eq!(stored(&runtime).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_failed_turn_leaves_its_question_and_no_answer() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::answer("half").fail(fail(Reason::Unknown)), Script::answer("whole")]);
    let runtime = rig.runtime();
    runtime.run(ask("one")).await.unwrap();
    runtime.run(ask("two")).await.unwrap();
    assert_eq!(stored(&runtime).await, ["user: one", "user: two", "assistant: whole"]);
}

#[tokio::test(start_paused = true)]
async fn sessions_belong_to_their_tenant() {
    let runtime = Rig::new(&["a"]).runtime();
    runtime.run(ask("private").tenant("x/y")).await.unwrap();
    for (key, length) in [(SessionKey::new("x/y", "s"), 2), (SessionKey::new("x", "y/s"), 0), ("s".into(), 0)] {
        assert_eq!(runtime.session(key).history().await.unwrap().len(), length);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_can_supply_import_append_and_delete_history() {
    let rig = Rig::new(&["a"]);
    let runtime = rig.runtime();
    let session = runtime.session("s");
    session.append(&[Message::user("gone")]).await.unwrap();
    session.import(&[Message::user("q")]).await.unwrap();
    session.append(&[Message::assistant("a")]).await.unwrap();
    runtime.run(ask("next")).await.unwrap();
    assert_eq!(lines(&rig.pi.attempts()[0].messages), ["user: q", "assistant: a", "user: next"]);

    let result =
        runtime.run(ask("mine").history(vec![Message::user("own q"), Message::assistant("own a")])).await.unwrap();
    assert_eq!(lines(&rig.pi.attempts()[1].messages), ["user: own q", "assistant: own a", "user: mine"]);
    assert_eq!(lines(&result.messages), ["user: mine", "assistant: from a"]);

    session.reset().await.unwrap();
    assert_eq!((session.history().await.unwrap(), &rig.pi.resets()[0]), (vec![], &"s".into()));
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_is_refused_at_once_and_stores_nothing() {
    let mut rig = Rig::new(&["a"]);
    rig.json["failover"]["limits"] = json!({"promptBytes": 10, "queuedTurns": 2});
    rig.on("a", [Script::new().stall()]);
    let runtime = rig.runtime();
    assert!(matches!(runtime.run(ask("eleven byte")).await, Err(Error::PromptTooLarge { bytes: 11, limit: 10, .. })));
    assert!(matches!(runtime.run(ask(" ")).await, Err(Error::InvalidRequest(_))));
    assert!(matches!(runtime.run(ask("hi").tenant("t".repeat(2000))).await, Err(Error::InvalidRequest(_))));
    assert!(matches!(runtime.run(ask("hi").agent("nobody")).await, Err(Error::UnknownAgent(_))));
    assert!(matches!(runtime.run(ask("hi").model("a/")).await, Err(Error::InvalidModel(_))));
    assert!(matches!(Runtime::builder(Default::default()).build().unwrap().run("hi").await, Err(Error::NoModel)));
    assert_eq!(stored(&runtime).await, [""; 0]);

    let _queue = [(); 3].map(|()| runtime.stream(ask("hi")).unwrap());
    assert!(matches!(runtime.stream(ask("hi")), Err(Error::QueueFull { limit: 2, .. })));
    assert!(runtime.stream("elsewhere").is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_cap_holds_turns_back_and_bounds_their_queue() {
    let mut rig = Rig::new(&["a"]);
    rig.json["failover"]["limits"] = json!({"queuedTurns": 4});
    rig.on("a", [Script::new().wait(SECOND).text("ok")]);
    let (runtime, began) = (rig.builder().max_turns(2).build().unwrap(), Instant::now());
    let turns = [(); 6].map(|()| runtime.stream(TurnRequest::new("hi")).unwrap());
    assert!(matches!(runtime.stream("hi"), Err(Error::QueueFull { limit: 4, .. })));
    for turn in turns {
        assert_eq!(turn.result().await.status, Status::Success);
    }
    assert_eq!(began.elapsed(), SECOND * 3);
}

#[tokio::test(start_paused = true)]
async fn an_imported_transcript_loses_the_configured_secrets() {
    let runtime = Rig::new(&["a"]).runtime();
    runtime.session("s").import(&[Message::user("Use sk-secret-of-a.")]).await.unwrap();
    assert_eq!(stored(&runtime).await, ["user: Use [redacted]."]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_for_a_change_that_another_process_holds_up() {
    let store = MemoryStore::new();
    let _elsewhere = store.lock(&"s".into()).await.unwrap();
    let runtime = Rig::new(&["a"]).builder().store(store).build().unwrap();
    let (session, began) = (runtime.session("s"), Instant::now());
    let (reset, _) = tokio::join!(biased; session.reset(), runtime.shutdown(SECOND));
    assert!(matches!(reset, Err(Error::ShuttingDown)) && began.elapsed() == SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_turn_after_a_failed_one_closes_it_without_a_further_call_to_the_store() {
    let (rig, store) = (Rig::new(&["a"]), crate::slow_store::SlowStore::new(&remount::store::MemoryStore::new()));
    rig.on("a", [Script::answer("One."), Script::failure(Reason::ContentPolicy), Script::answer("Three.")]);
    let (runtime, mut calls) = (rig.builder().store(store.clone()).build().unwrap(), Vec::new());
    for prompt in ["one", "two", "three"] {
        runtime.run(ask(prompt)).await.unwrap();
        calls.push(store.take_calls());
    }
    assert_eq!(calls[2], calls[0]);
    assert!(matches!(runtime.session("s").resume().await, Err(remount::Error::NothingToResume)));
}
