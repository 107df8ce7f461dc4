//! Turns that outlive their host.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use remount::{
    Error, HostError, Media, Message, OpenState, Reason, Runtime, RuntimeBuilder, Status, TurnRequest, Usage,
    async_trait,
    harness::{Manifest, OwnTools},
    store::{MemoryStore, Retention, StoreError},
    testing::{Script, ScriptedHarness},
    tool::{CallOutcome, Invocation, Tool, ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{support::*, wrapper::Wrapper};

/// Runs the request for ten seconds in a process that then dies: nothing of it is heard again, and its locks are free.
fn killed(builder: impl FnOnce() -> RuntimeBuilder + Send, request: TurnRequest) {
    let process = move || {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let runtime = builder().build().unwrap();
        let turn = tokio.block_on(async {
            let mut turn = runtime.stream(request).unwrap();
            let _ = tokio::time::timeout(SECOND * 10, async { while turn.next().await.is_some() {} }).await;
            turn
        });
        drop(tokio);
        drop(turn);
    };
    std::thread::scope(|scope| scope.spawn(process).join().unwrap());
}

fn on(rig: &Rig, store: &MemoryStore) -> RuntimeBuilder {
    rig.builder().store(store.clone())
}

fn keyed() -> TurnRequest {
    ask("pay").idempotency_key("k")
}

/// A turn whose host has died after its `exec` had a result.
fn orphan(request: TurnRequest) -> (Rig, MemoryStore) {
    let (rig, store) = (Rig::new(&["a", "b"]), MemoryStore::new());
    rig.on("a", [Script::new().usage(Usage::new(100, 10)).call("exec", json!({})).stall(), Script::answer("Paid.")]);
    killed(|| on(&rig, &store), request);
    (rig, store)
}

/// Its first call never ends. It answers a look-up as it is told to.
#[derive(Clone)]
struct Bank(Arc<parking_lot::Mutex<Vec<String>>>, CallOutcome);

#[async_trait]
impl Tool for Bank {
    async fn call(&self, call: Invocation) -> Result<ToolOutput, HostError> {
        self.0.lock().push(call.id().into());
        if self.0.lock().len() == 1 {
            std::future::pending::<()>().await;
        }
        Ok(ToolOutput::text("charged"))
    }

    async fn look_up(&self, call: Invocation) -> Result<CallOutcome, HostError> {
        assert_eq!(call.id(), self.0.lock()[0]);
        Ok(self.1.clone())
    }
}

#[tokio::test(start_paused = true)]
async fn a_killed_turn_is_finished_by_its_key_on_another_model_without_a_second_action() {
    let (rig, store) = orphan(keyed());
    rig.on("a", [Script::failure(Reason::Overloaded)]);
    rig.on("b", [exec().usage(Usage::new(200, 20)).text("Paid.")]);
    let runtime = on(&rig, &store).build().unwrap();
    let open = runtime.open_turns(None, 9).await.unwrap().remove(0);
    let result = runtime.run(keyed()).await.unwrap();
    assert_eq!((open.state, &result.turn_id, result.resumed), (OpenState::Interrupted, &open.id, true));
    assert_eq!((result.status, rig.runs().len(), result.token_usage), (Status::Success, 1, Usage::new(300, 30)));
    assert_eq!(lines(&rig.pi.attempts()[1].messages), ["user: pay", "call: exec", "result: result-4711"]);
    let repeat = runtime.run(keyed()).await.unwrap();
    assert_eq!((repeat.stop_reason, repeat.first_result), (Some(Reason::Duplicate), Some(Box::new(result))));
}

#[tokio::test(start_paused = true)]
async fn one_of_many_recovery_tasks_takes_a_turn_up_with_its_request() {
    struct User(Option<String>);
    let request = ask("pay").user_id("u7").instructions("Be brief.").deny_tool("read").context(User(None));
    let (rig, store) = orphan(request.history(vec![Message::user("earlier"), Message::assistant("yes")]));
    rig.on("a", [Script::new().call("exec", json!({"again": true})).text("Paid.")]);
    let without_context = on(&rig, &store).build().unwrap().session("s").resume().await.unwrap();
    assert!(without_context.error.unwrap().to_string().contains("on_resume"));

    let (sender, mut results) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..3 {
        let hook = async |turn: remount::Resuming, request: TurnRequest| Ok(request.context(User(turn.user_id)));
        let (runtime, sender) = (on(&rig, &store).on_resume(hook).build().unwrap(), sender.clone());
        tokio::spawn(async move {
            runtime
                .recover(move |_, result| {
                    let _ = sender.send(result);
                    async {}
                })
                .await
        });
    }
    assert_eq!(results.recv().await.unwrap().final_response, "Paid.");
    sleep(SECOND * 60).await;
    let seen = rig.pi.attempts();
    assert_eq!((results.len(), seen.len(), seen[1].system_prompt.as_deref()), (0, 2, Some("Be brief.")));
    assert_eq!(
        (&seen[1].tools[..], &lines(&seen[1].messages)[..3]),
        (&["exec".to_owned()][..], &["user: earlier", "assistant: yes", "user: pay"].map(String::from)[..])
    );
    assert_eq!(rig.runs()[1].turn().get::<User>().unwrap().0.as_deref(), Some("u7"));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_turn_keeps_the_stricter_of_its_two_policies_and_its_spend() {
    let (mut rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.json["tools"] = json!({"deny": ["read"]});
    rig.on("a", [Script::new().usage(Usage::new(600, 0)).call("exec", json!({})).stall()]);
    killed(|| on(&rig, &store), keyed().max_total_tokens(1000));
    rig.json["tools"] = json!({"deny": ["exec"]});
    rig.on("a", [Script::new().usage(Usage::new(600, 0)).call("read", json!({})).text("Too far.")]);
    let result = on(&rig, &store).build().unwrap().run(keyed()).await.unwrap();
    assert_eq!((result.stop_reason, rig.pi.attempts()[1].tools.len(), rig.runs().len()), (Some(Reason::Budget), 0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_runs_again_only_where_that_is_safe() {
    let plain = || ToolSpec::new("charge", "Charges.", json!({"type": "object"}));
    let found = CallOutcome::Done(ToolOutput::text("found"));
    let table = [
        (plain().read_only(), CallOutcome::Unknown, 2, "charged"),
        (plain().idempotent(), CallOutcome::Unknown, 2, "charged"),
        (plain(), CallOutcome::NotStarted, 2, "charged"),
        (plain(), found, 1, "found"),
        (plain(), CallOutcome::Unknown, 1, "outcome unknown"),
    ];
    for ((spec, outcome, runs, told), is_killed) in
        table.iter().flat_map(|row| [(row.clone(), true), (row.clone(), false)])
    {
        let (rig, store, bank) = (Rig::new(&["a"]), MemoryStore::new(), Bank(Arc::default(), outcome));
        rig.on("a", [Script::new().call("charge", json!({})), Script::answer("Done.")]);
        let gateway = || on(&rig, &store).tool(spec.clone(), bank.clone());
        if is_killed {
            killed(gateway, keyed());
        } else if spec.is_read_only() {
            continue;
        } else {
            let cut = gateway().build().unwrap().run(keyed().timeout(SECOND)).await.unwrap();
            assert_eq!((cut.stop_reason, cut.open), (Some(Reason::Deadline), None));
        }
        let result = gateway().build().unwrap().run(keyed()).await.unwrap();
        let (ids, last) = (bank.0.lock().clone(), lines(&rig.pi.attempts()[1].messages).pop().unwrap());
        assert!(
            ids.len() == runs && ids.iter().all(|id| *id == ids[0]) && last.contains(told),
            "{told}: {ids:?} {last}"
        );
        let stop_reason = (told == "outcome unknown").then_some(Reason::OutcomeUnknown);
        assert_eq!((&*result.final_response, result.stop_reason), ("Done.", stop_reason), "{told} {is_killed}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_unknown_outcome_only_reads_follow_on_any_model() {
    let (mut rig, store) = (Rig::new(&["a", "opaque", "b"]), MemoryStore::new());
    rig.bind("opaque", "agent", json!({}));
    rig.on(
        "a",
        [
            Script::new().calls([("exec", json!({"seconds": 99})), ("exec", json!({}))]),
            Script::failure(Reason::Overloaded),
        ],
    );
    rig.on("b", [Script::new().call("exec", json!({"n": 2})).call("look", json!({})).text("I cannot tell.")]);
    let agent = ScriptedHarness::new("agent", [exec()]).with_manifest(Manifest::default().own_tools(OwnTools::Opaque));
    let look = ToolSpec::new("look", "Looks.", json!({"type": "object"})).read_only();
    let gateway = || on(&rig, &store).harness(agent.clone()).tool(look.clone(), async |_| Ok(ToolOutput::text("seen")));
    killed(gateway, keyed());
    let runtime = gateway().build().unwrap();
    let result = runtime.run(keyed()).await.unwrap();
    assert_eq!((result.status, result.stop_reason, result.open), (Status::Partial, Some(Reason::OutcomeUnknown), None));
    assert_eq!((&*result.final_response, rig.runs().len(), agent.attempts().len()), ("I cannot tell.", 1, 0));
    assert_eq!(rig.pi.attempts().pop().unwrap().tools, ["look"]);
    assert_eq!(runtime.run(keyed()).await.unwrap().first_result, Some(Box::new(result)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_behind_the_one_in_flight_is_known_not_to_have_run() {
    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    let bank = Bank(Arc::default(), CallOutcome::Done(ToolOutput::text("found")));
    rig.on(
        "a",
        [
            Script::new().calls([("exec", json!({"n": 1})), ("charge", json!({})), ("exec", json!({"n": 2}))]),
            Script::answer("Done."),
        ],
    );
    let gateway =
        || on(&rig, &store).tool(ToolSpec::new("charge", "Charges.", json!({"type": "object"})), bank.clone());
    killed(gateway, keyed());
    assert_eq!(gateway().build().unwrap().run(keyed()).await.unwrap().status, Status::Success);
    assert_eq!(rig.runs().iter().map(|run| run.arguments()["n"].clone()).collect::<Vec<_>>(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_call_that_waited_behind_an_unknown_outcome_does_not_run() {
    let (rig, store, bank) = (Rig::new(&["a"]), MemoryStore::new(), Bank(Arc::default(), CallOutcome::Unknown));
    rig.on(
        "a",
        [Script::new().calls([("exec", json!({"seconds": 99})), ("put", json!({}))]), Script::answer("Unsure.")],
    );
    let put = ToolSpec::new("put", "Puts.", json!({"type": "object"})).idempotent();
    let gateway = || on(&rig, &store).tool(put.clone(), bank.clone());
    killed(gateway, keyed());
    let result = gateway().build().unwrap().run(keyed()).await.unwrap();
    assert_eq!((result.stop_reason, bank.0.lock().len()), (Some(Reason::OutcomeUnknown), 0));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_retry_does_not_settle_the_calls_of_the_turn_that_it_retried() {
    let (rig, store, bank) = (Rig::new(&["a"]), MemoryStore::new(), Bank(Arc::default(), CallOutcome::Unknown));
    let (read, act) = (Script::new().call("look", json!({})), Script::new().call("exec", json!({"seconds": 99})));
    rig.on("a", [read, Script::answer("Hello."), act, Script::answer("Unsure.")]);
    let look = ToolSpec::new("look", "Looks.", json!({"type": "object"})).read_only();
    let gateway = || on(&rig, &store).tool(look.clone(), bank.clone());
    killed(gateway, keyed());
    // This closes the first turn, which has not acted, so that a repeat of its key is a new one.
    gateway().build().unwrap().run(ask("hi")).await.unwrap();
    killed(gateway, keyed());
    let result = gateway().build().unwrap().run(keyed()).await.unwrap();
    assert_eq!((result.stop_reason, bank.0.lock().len(), rig.runs().len()), (Some(Reason::OutcomeUnknown), 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_kills_each_host_is_closed_after_five_resumes() {
    let (rig, store) = orphan(keyed());
    rig.on("a", [Script::new().stall()]);
    (0..5).for_each(|_| killed(|| on(&rig, &store), keyed()));
    let runtime = on(&rig, &store).build().unwrap();
    let result = recovered(&runtime).await;
    assert_eq!(
        (result.status, result.stop_reason, rig.pi.attempts().len()),
        (Status::Partial, Some(Reason::ResumeLimit), 6)
    );
    assert_eq!(runtime.open_turns(None, 9).await.unwrap(), []);
    // The gateway might have died before it passed that result on.
    assert_eq!(runtime.session("s").resume().await.unwrap(), result);
    let repeat = runtime.run(keyed()).await.unwrap();
    assert_eq!((repeat.stop_reason, repeat.first_result), (Some(Reason::Duplicate), Some(Box::new(result))));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_does_not_restart_a_turn_that_kills_each_host_without_acting() {
    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.on("a", [Script::new().call("look", json!({})).stall(), Script::new().stall()]);
    let look = ToolSpec::new("look", "Looks.", json!({"type": "object"})).read_only();
    let gateway = || on(&rig, &store).tool(look.clone(), async |_| Ok(ToolOutput::text("seen")));
    (0..6).for_each(|_| killed(gateway, keyed()));
    rig.on("a", [Script::answer("Hello.")]);
    let runtime = gateway().build().unwrap();
    for is_replayed in [false, true] {
        let result = runtime.run(keyed()).await.unwrap();
        assert_eq!((result.stop_reason, result.replayed), (Some(Reason::ResumeLimit), is_replayed));
    }
    assert_eq!(runtime.run(ask("hi")).await.unwrap().final_response, "Hello.");
    assert_eq!(runtime.run(keyed()).await.unwrap().stop_reason, Some(Reason::ResumeLimit));
    assert_eq!(rig.pi.attempts().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_has_only_failed_is_answered_however_often_it_was_repeated() {
    for failures in 5..9 {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::failure(Reason::Unknown)]);
        let runtime = rig.runtime();
        for _ in 0..failures {
            assert_eq!(runtime.run(keyed()).await.unwrap().stop_reason, Some(Reason::Unknown));
        }
        rig.on("a", [Script::answer("Paid.")]);
        runtime.run(keyed()).await.unwrap();
        assert_eq!(stored(&runtime).await, ["user: pay", "assistant: Paid."]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_makes_progress_survives_any_number_of_deaths() {
    let (rig, store) = orphan(keyed());
    for n in 0..12 {
        rig.on("a", [Script::new().call("exec", json!({"n": n})).stall()]);
        killed(|| on(&rig, &store), keyed());
    }
    rig.on("a", [Script::answer("Done.")]);
    let result = recovered(&on(&rig, &store).build().unwrap()).await;
    assert_eq!((result.status, result.messages.len(), rig.runs().len()), (Status::Success, 28, 13));
}

#[tokio::test(start_paused = true)]
async fn a_turn_whose_agent_is_gone_stays_open_and_is_closed_only_after_a_long_while() {
    let (mut rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.json["agents"]["list"] = json!([{"id": "main"}, {"id": "billing"}]);
    rig.on("a", [exec().stall()]);
    killed(|| on(&rig, &store), ask("pay").agent("billing"));
    rig.json["agents"]["list"] = json!([{"id": "main"}]);
    let (runtime, began) = (on(&rig, &store).build().unwrap(), Instant::now());
    assert!(matches!(runtime.session("s").resume().await, Err(Error::UnknownAgent(_))));
    let result = recovered(&runtime).await;
    assert!(result.error.unwrap().to_string().contains("billing") && began.elapsed() > SECOND * 1800);
    assert_eq!(rig.pi.attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_goes_on_only_when_asked_and_its_fragment_stays_out() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().text("Take the pills").stall(), Script::answer("Ask a doctor.")]);
    let runtime = rig.runtime();
    let turn = runtime.stream(ask("help")).unwrap();
    sleep(SECOND).await;
    turn.cancel();
    assert_eq!(drain(turn).await.1.open, None);
    assert!(tokio::time::timeout(SECOND * 60, recovered(&runtime)).await.is_err());
    let result = runtime.session("s").resume().await.unwrap();
    assert_eq!(
        lines(&result.messages),
        ["user: help", "call: exec", "result: result-4711", "assistant: Ask a doctor."]
    );
    assert_eq!(lines(&rig.pi.attempts()[1].messages), lines(&result.messages)[..3]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_waits_for_a_stated_limit_to_end() {
    for (seconds, open) in [(600, Some(OpenState::AwaitingRetry)), (4000, None)] {
        let mut rig = Rig::new(&["a"]);
        rig.json["failover"] = json!({"resumeAfterLimitMs": 3_600_000});
        rig.on("a", [throttled(seconds), Script::answer("At last.")]);
        let (runtime, began) = (rig.runtime(), Instant::now());
        let result = runtime.run(ask("hi")).await.unwrap();
        assert_eq!((result.open, result.stop_reason), (open, Some(Reason::RateLimit)));
        if open.is_some() {
            assert_eq!((result.status, result.retry_after_ms), (Status::Partial, Some(600_000)));
            assert_eq!(recovered(&runtime).await.final_response, "At last.");
            assert!((600..603).contains(&began.elapsed().as_secs()) && rig.pi.attempts().len() == 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_the_running_tool_finish_and_leaves_the_rest_to_another_gateway() {
    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    let step = [("exec", json!({"seconds": 15})), ("exec", json!({"seconds": 14}))];
    rig.on("a", [Script::new().calls(step), Script::answer("Done.")]);
    let old = rig.builder().store(Wrapper::new(store.clone())).build().unwrap();
    let turn = old.stream(ask("go")).unwrap();
    sleep(SECOND).await;
    let (result, ()) = tokio::join!(turn.result(), old.shutdown(SECOND * 20));
    assert_eq!((result.status, result.open, rig.runs().len()), (Status::Partial, Some(OpenState::Interrupted), 1));
    let result = recovered(&on(&rig, &store).build().unwrap()).await;
    assert_eq!((result.status, rig.runs().len()), (Status::Success, 2));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_has_not_acted_is_handed_over_too() {
    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.on("a", [Script::new().stall(), Script::answer("Hello.")]);
    let old = rig.builder().store(Wrapper::new(store.clone())).build().unwrap();
    let turn = old.stream(TurnRequest::new("hi").session("s").cron()).unwrap();
    sleep(SECOND).await;
    old.shutdown(Duration::ZERO).await;
    assert_eq!(turn.result().await.open, Some(OpenState::Interrupted));
    let new = on(&rig, &store).build().unwrap();
    assert!(new.tenant("default").open_turns(None, 9).await.unwrap()[0].session.is_cron());
    assert_eq!((&*recovered(&new).await.final_response, stored(&new).await.len()), ("Hello.", 0));
}

#[tokio::test(start_paused = true)]
async fn files_of_an_earlier_run_reach_the_user_once() {
    let (rig, store, drawn) = (Rig::new(&["a"]), MemoryStore::new(), Arc::new(AtomicUsize::new(0)));
    let draw = move |_| {
        let picture = Media::new("image/png", &drawn.fetch_add(1, Ordering::Relaxed).to_be_bytes());
        async { Ok(ToolOutput::text("drawn").with_media(picture)) }
    };
    let gateway = || on(&rig, &store).tool(ToolSpec::new("draw", "Draws.", json!({"type": "object"})), draw.clone());
    let cut = Script::new().fail(fail(Reason::ContentPolicy));
    rig.on("a", [Script::new().call("draw", json!({})).stall(), cut, Script::answer("Here.")]);
    killed(gateway, keyed());
    let runtime = gateway().build().unwrap();
    assert_eq!(runtime.run(keyed()).await.unwrap().media.len(), 1);
    assert_eq!(runtime.run(keyed()).await.unwrap().media.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_long_compacted_turn_in_a_long_session_is_resumed_whole() {
    let (mut rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.json["agents"]["defaults"]["contextTokens"] = json!(4000);
    rig.json["agents"]["defaults"]["compaction"] = json!({"summarize": false});
    let runtime = on(&rig, &store).build().unwrap();
    for n in 0..300 {
        runtime.run(ask(&format!("question {n} {}", "word ".repeat(50)))).await.unwrap();
    }
    let step = |n: usize| [0, 1, 2].map(|m| ("exec", json!({"n": [n, m], "text": "long ".repeat(40)})));
    rig.on("a", [(0..90).fold(Script::new(), |script, n| script.calls(step(n))).stall(), Script::answer("Done.")]);
    killed(|| on(&rig, &store), keyed());
    let result = recovered(&runtime).await;
    assert_eq!((result.status, result.messages.len(), rig.runs().len()), (Status::Success, 362, 270));
    let shown = lines(&rig.pi.attempts().pop().unwrap().messages);
    assert!(
        shown.concat().contains("pay")
            && shown.concat().len() < 20_000
            && shown.last().unwrap() == "result: result-4711"
    );
}

#[tokio::test(start_paused = true)]
async fn eviction_spares_an_open_turn() {
    let (rig, store) = orphan(ask("pay"));
    let store = store.with_retention(Retention::default().with_max_sessions(1).with_max_idle(SECOND));
    let runtime = on(&rig, &store).build().unwrap();
    for id in ["x", "y", "z"] {
        sleep(SECOND * 100).await;
        runtime.run(TurnRequest::new("hi").session(id)).await.unwrap();
    }
    assert_eq!(runtime.session("s").resume().await.unwrap().status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_store_without_the_optional_methods_resumes_and_says_what_it_cannot_do() {
    let (rig, store) = orphan(keyed());
    let runtime: Runtime = rig.builder().store(Wrapper::new(store)).build().unwrap();
    let is_unsupported = |error| matches!(error, Error::Store(StoreError::Unsupported(_)));
    assert!(is_unsupported(runtime.open_turns(None, 9).await.unwrap_err()));
    assert!(is_unsupported(runtime.recover(async |_, _| ()).await.unwrap_err()));
    assert_eq!((runtime.run(keyed()).await.unwrap().status, rig.runs().len()), (Status::Success, 1));
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_that_turns_out_not_to_have_started_needs_no_second_approval() {
    let (rig, bank) = (Rig::new(&["a"]), Bank(Arc::default(), CallOutcome::NotStarted));
    rig.on("a", [Script::new().call("charge", json!({})), Script::answer("Done.")]);
    let charge = ToolSpec::new("charge", "Charges.", json!({"type": "object"}));
    let runtime = rig.builder().tool(charge, bank.clone()).build().unwrap();
    let (session, first) = (runtime.session("s"), runtime.run(ask("pay").require_approval("*")).await.unwrap());
    session.approve(&first.pending[0].id).await.unwrap();
    assert_eq!(session.resume().await.unwrap().stop_reason, Some(Reason::Deadline));
    assert_eq!((session.resume().await.unwrap().status, bank.0.lock().len()), (Status::Success, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_resume_has_made_again_keeps_its_place_before_the_rest_of_its_step() {
    struct Stuck(CallOutcome);

    #[async_trait]
    impl Tool for Stuck {
        async fn call(&self, _: Invocation) -> Result<ToolOutput, HostError> {
            std::future::pending().await
        }

        async fn look_up(&self, _: Invocation) -> Result<CallOutcome, HostError> {
            Ok(self.0.clone())
        }
    }

    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.on(
        "a",
        [Script::new().calls(["pay", "look", "exec"].map(|name| (name, json!({})))), Script::answer("Unsure.")],
    );
    let gateway = |outcome| {
        let look = ToolSpec::named("look", "").read_only().timeout(SECOND * 20);
        on(&rig, &store).tool(ToolSpec::named("pay", ""), Stuck(outcome)).tool(look, Stuck(CallOutcome::Unknown))
    };
    // The second process dies in `look`, and the third in `pay` once more.
    for outcome in [CallOutcome::Unknown, CallOutcome::Unknown, CallOutcome::NotStarted] {
        killed(|| gateway(outcome), keyed());
    }
    let result = gateway(CallOutcome::Unknown).build().unwrap().run(keyed()).await.unwrap();
    let payments = result.messages.iter().flat_map(Message::calls).filter(|call| call.name == "pay").count();
    assert_eq!((result.stop_reason, payments, rig.runs().len()), (Some(Reason::OutcomeUnknown), 2, 0));
}
