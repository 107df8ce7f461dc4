use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use remount::{
    Failure, HarnessId, Reason, SessionKey, Status, Timestamp, ToolCall, TurnError, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, RouteFacts, Support},
    store::{MemoryStore, Pause, PauseKey, Query, SessionLock, Store, StoreError, StoredSession, Write},
    testing::{Script, ScriptedHarness},
    tool::ToolOutput,
};
use serde_json::json;

use crate::support::*;

const AFTER_TOOL: [&str; 3] = ["user: hi", "call: exec", "result: result-4711"];

#[tokio::test(start_paused = true)]
async fn the_next_model_continues_from_the_journal() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [exec().text("half an ans").fail(fail(Reason::StreamCut))]);
    let runtime = rig.runtime();
    assert_eq!(runtime.run(ask("hi")).await.unwrap().status, Status::Success);
    assert_eq!((lines(&rig.pi.attempts()[1].messages), rig.runs().len()), (AFTER_TOOL.map(String::from).into(), 1));
    assert_eq!(stored(&runtime).await, [&AFTER_TOOL[..], &["assistant: from b"]].concat());
}

#[tokio::test(start_paused = true)]
async fn after_a_native_action_a_turn_changes_harness_only_where_the_model_allows_it() {
    let rows: [(&str, Reason, &[&str]); 4] = [
        ("pi", Reason::HarnessCrashed, &["a pi success"]),
        ("pi", Reason::ServerError, &["b pi success"]),
        ("none", Reason::HarnessCrashed, &["b pi skipped harness_unsupported", "c native success"]),
        ("none", Reason::ServerError, &["b pi skipped harness_unsupported", "c native success"]),
    ];
    // Under `continueOnOtherHarness: false` a host tool ties the turn in the same way.
    for ((fallback, reason, then), is_native) in rows.into_iter().flat_map(|row| [(row, true), (row, false)]) {
        let mut rig = Rig::new(&["a", "b", "c"]);
        rig.bind("a", "native", json!({"fallback": fallback, "retryCount": 0}));
        rig.json["tools"]["native"] = json!(true);
        rig.json["failover"]["continueOnOtherHarness"] = json!(is_native);
        let act =
            if is_native { Script::new().native("exec", json!({}), Some(ToolOutput::text("ran"))) } else { exec() };
        let native =
            ScriptedHarness::new("native", [act.fail(fail(reason)), Script::answer("done")]).supporting(|route| {
                if route.is_explicit() || *route.model() == "c/m" {
                    Support::Priority(0)
                } else {
                    Support::no("not this one")
                }
            });
        let eager = ScriptedHarness::new("eager", [])
            .supporting(|route| if *route.model() == "c/m" { Support::Priority(9) } else { Support::no("no") });
        let result = rig.builder().harness(native).harness(eager).build().unwrap().run("hi").await.unwrap();
        assert_eq!(steps(&result)[1..], *then);
        assert_eq!(rig.runs().len(), usize::from(!is_native));
    }
}

#[tokio::test(start_paused = true)]
async fn after_host_tools_a_turn_continues_on_any_listed_harness() {
    for (first, second) in [("one", "pi"), ("pi", "one"), ("one", "other")] {
        let mut rig = Rig::new(&["a", "b"]);
        rig.bind("a", first, json!({}));
        rig.bind("b", second, json!({}));
        rig.on("a", [exec().fail(fail(Reason::RateLimit))]);
        let harness = |id| {
            ScriptedHarness::from_fn(id, |seen| match lines(&seen.messages) == AFTER_TOOL {
                true => Script::answer("from b"),
                false => exec().fail(fail(Reason::RateLimit)),
            })
        };
        let result = rig.builder().harness(harness("one")).harness(harness("other")).build().unwrap().run("hi").await;
        assert_eq!(steps(&result.unwrap()), [format!("a {first} failed rate_limit"), format!("b {second} success")]);
        assert_eq!(rig.runs().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_acted_and_cannot_finish_is_partial_without_safe_mode() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().fail(fail(Reason::BadRequest))]);
    let result = rig.runtime().run("hi").await.unwrap();
    assert_eq!((result.status, result.debug_trace.len()), (Status::Partial, 1));
    assert!(result.error_summary.unwrap().contains("already have been done"));
}

#[tokio::test(start_paused = true)]
async fn nothing_follows_an_action_in_doubt() {
    let crash = fail(Reason::HarnessCrashed);
    let rows = [
        (OwnTools::Gated, Script::new().native("exec", json!({}), None).fail(crash.clone())),
        (OwnTools::Opaque, Script::new().fail(crash)),
    ];
    for (own_tools, script) in rows {
        let mut rig = Rig::new(&["a", "b"]);
        rig.bind("a", "native", json!({"fallback": "pi"}));
        rig.json["tools"]["native"] = json!(true);
        let native = ScriptedHarness::new("native", [script]).with_manifest(Manifest::default().own_tools(own_tools));
        let runtime = rig.builder().harness(native).build().unwrap();
        let result = runtime.run(ask("hi").idempotency_key("k")).await.unwrap();
        assert_eq!((result.status, result.debug_trace.len()), (Status::Partial, 1));
        assert!(matches!(result.error, Some(TurnError::CannotContinue(_))));
        rig.on("b", [exec().text("I cannot tell.")]);
        rig.on("a", [exec().text("I cannot tell.")]);
        let repeat = runtime.run(ask("hi").idempotency_key("k")).await.unwrap();
        assert_eq!((repeat.stop_reason, rig.runs().len()), (Some(Reason::OutcomeUnknown), 0));
    }
}

/// Crashes while its call is still running.
struct Deserter;

#[async_trait]
impl AgentHarness for Deserter {
    fn id(&self) -> HarnessId {
        "native".into()
    }

    fn label(&self) -> &str {
        "Deserter"
    }

    fn supports(&self, _: &RouteFacts<'_>) -> Support {
        Support::Priority(0)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let _ =
            tokio::time::timeout(SECOND, attempt.call_tools(vec![ToolCall::new("c", "exec", json!({"seconds": 90}))]))
                .await;
        Err(fail(Reason::HarnessCrashed))
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_outlives_its_harness_is_awaited_within_the_deadline() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
    let runtime = rig.builder().harness(Deserter).build().unwrap();
    assert_eq!(runtime.run("hi").await.unwrap().final_response, "from a");
    assert_eq!(lines(&rig.pi.attempts()[0].messages), AFTER_TOOL);

    let late = runtime.run(ask("hi").timeout(SECOND * 30)).await.unwrap();
    assert_eq!((late.status, late.stop_reason), (Status::Partial, Some(Reason::Deadline)));
    assert!(stored(&runtime).await[2].contains("outcome unknown"));
}

/// A memory store whose pauses are unreadable, and whose writes fail once `writes` have been made.
#[derive(Debug, Clone)]
struct Failing {
    store: MemoryStore,
    writes: Arc<AtomicUsize>,
}

struct FailingLock(Box<dyn SessionLock>, Arc<AtomicUsize>);

fn down<T>() -> Result<T, StoreError> {
    Err(StoreError::Unavailable("the disk is gone".into()))
}

#[async_trait]
impl Store for Failing {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        Ok(Box::new(FailingLock(self.store.lock(session).await?, self.writes.clone())))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        self.store.read(session, query).await
    }

    async fn pauses(&self, _: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        down()
    }

    async fn swap_pause(
        &self,
        _: PauseKey,
        _: Option<&Pause>,
        _: Option<&Pause>,
        _: Timestamp,
    ) -> Result<bool, StoreError> {
        down()
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        down()
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        down()
    }
}

#[async_trait]
impl SessionLock for FailingLock {
    async fn write(&mut self, write: Write<'_>) -> Result<(), StoreError> {
        match self.1.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => self.0.write(write).await,
            Err(_) => down(),
        }
    }

    async fn release(self: Box<Self>) {
        self.0.release().await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_tool_runs_and_no_success_is_claimed_without_the_store() {
    let host_error = Some(Reason::HostError);
    let rows = [
        (0, Status::Failed, host_error, 0),
        (1, Status::Failed, host_error, 0),
        (2, Status::Partial, host_error, 1),
        (3, Status::Partial, host_error, 1),
        (4, Status::Success, None, 1),
    ];
    for (writes, status, reason, runs) in rows {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [throttled(30)]);
        rig.on("b", [exec().text("done")]);
        let store = Failing { store: MemoryStore::new(), writes: Arc::new(writes.into()) };
        let result = rig.builder().store(store).build().unwrap().run("hi").await.unwrap();
        assert_eq!(
            (result.status, result.stop_reason, rig.runs().len()),
            (status, reason, runs),
            "after {writes} writes"
        );
    }
}
