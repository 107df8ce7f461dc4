//! Calls that wait in the store for a person.

use std::time::Duration;

use remount::{
    AgentRunResult, ApprovalError, Error, Event, OpenState, Reason, Runtime, RuntimeBuilder, SessionKey, Status,
    Suppose, ToolCall, TurnRequest, Verdict,
    store::MemoryStore,
    testing::Script,
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A gateway on `store` whose guard asks about every `exec`.
fn asking(rig: &Rig, store: &MemoryStore) -> RuntimeBuilder {
    let guard = async |call: Invocation| if call.name() == "exec" { Verdict::Ask } else { Verdict::Allow };
    rig.builder().store(store.clone()).tool_guard(guard)
}

async fn suspended(rig: &Rig, store: &MemoryStore, request: TurnRequest) -> AgentRunResult {
    let result = asking(rig, store).build().unwrap().run(request).await.unwrap();
    assert_eq!((result.status, result.open), (Status::Partial, Some(OpenState::AwaitingApproval)), "{result:#?}");
    result
}

fn paying() -> (Rig, MemoryStore) {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::answer("Paying.").call("exec", json!({"seconds": 1})), Script::answer("Paid.")]);
    (rig, MemoryStore::new())
}

fn refusal(decided: Result<(), Error>) -> ApprovalError {
    match decided {
        Err(Error::Approval(why)) => why,
        other => panic!("expected a refusal, not {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_waits_for_days_and_acts_once_in_another_process() {
    let (rig, store) = paying();
    let (events, first) = drain(asking(&rig, &store).build().unwrap().stream(ask("pay")).unwrap()).await;
    let call = first.pending[0].clone();
    assert_eq!((first.stop_reason, &*call.name, rig.runs().len()), (Some(Reason::AwaitingApproval), "exec", 0));
    assert_eq!(events.last(), Some(&Event::ApprovalNeeded(call.clone().into())));
    assert_eq!((steps(&first), first.tags.fallback_reason), (vec!["a pi success".into()], None));

    sleep(DAY * 6).await;
    let runtime = asking(&rig, &store).build().unwrap();
    let session = runtime.session("s");
    assert_eq!(runtime.open_turns(None, 9).await.unwrap()[0].pending, std::slice::from_ref(&call));
    assert_eq!(
        session.resume().await.unwrap().pending,
        std::slice::from_ref(&call),
        "an undecided turn stays as it is"
    );
    session.approve(&call.id).await.unwrap();
    let (one, other) = tokio::join!(session.resume(), session.resume());
    let (one, other) = (one.unwrap(), other.unwrap());
    assert_eq!(
        (one.status, &one.turn_id, other.stop_reason),
        (Status::Success, &first.turn_id, Some(Reason::Duplicate))
    );
    assert!(matches!(&rig.runs()[..], [run] if run.id() == call.id && run.is_approved()));
    assert_eq!(
        stored(&runtime).await,
        ["user: pay", "assistant: Paying.", "call: exec", "result: result-4711", "assistant: Paid."]
    );
    assert_eq!(one.messages, session.history().await.unwrap());
    assert!(matches!(session.resume().await, Err(Error::NothingToResume)));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_turn_holds_no_slot() {
    let (rig, store) = paying();
    let runtime = asking(&rig, &store).max_turns(1).build().unwrap();
    runtime.run(ask("pay")).await.unwrap();
    assert_eq!(runtime.pending_turns(), 0);
    assert_eq!(runtime.run(ask("hi").tenant("other")).await.unwrap().status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn late_repeated_unknown_and_foreign_decisions_are_refused() {
    let (rig, store) = paying();
    let id = suspended(&rig, &store, ask("pay")).await.pending[0].id.clone();
    let runtime = asking(&rig, &store).build().unwrap();
    let session = runtime.session("s");
    assert_eq!(refusal(session.approve("call_1").await), ApprovalError::NotPending);
    assert_eq!(refusal(runtime.session(SessionKey::new("other", "s")).approve(&id).await), ApprovalError::NotPending);
    session.deny(&id, "too dear").await.unwrap();
    assert_eq!(refusal(session.approve(&id).await), ApprovalError::AlreadyDecided { approved: false });
    session.resume().await.unwrap();
    assert_eq!(lines(&rig.pi.attempts()[1].messages).last().unwrap(), "result: The call to exec was refused: too dear");

    rig.on("a", [exec(), Script::answer("Never mind.")]);
    let later = suspended(&rig, &store, ask("pay again")).await.pending[0].id.clone();
    assert_eq!(refusal(session.approve(&id).await), ApprovalError::NotPending, "an old id fits no new call");
    sleep(DAY * 7 + SECOND).await;
    assert_eq!(refusal(session.approve(&later).await), ApprovalError::Expired);
    assert_eq!(recovered(&runtime).await.final_response, "Never mind.");
    assert_eq!(rig.runs().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_step_waits_whole_and_then_runs_in_order() {
    let (rig, store) = paying();
    let step = [
        ("read", json!({"seconds": 9})),
        ("exec", json!({"seconds": 1})),
        ("exec", json!({"seconds": 2})),
        ("nope", json!({})),
    ];
    rig.on("a", [Script::new().calls(step), Script::answer("Done.")]);
    let pending = suspended(&rig, &store, ask("go")).await.pending;
    let session = asking(&rig, &store).build().unwrap().session("s");
    session.approve(&pending[1].id).await.unwrap();
    assert_eq!((session.resume().await.unwrap().pending, rig.runs().len()), (vec![pending[0].clone()], 0));
    session.deny(&pending[0].id, "no").await.unwrap();
    assert_eq!(session.resume().await.unwrap().status, Status::Success);
    assert_eq!(rig.runs().iter().map(|run| run.arguments()["seconds"].clone()).collect::<Vec<_>>(), [9, 2]);
    assert_eq!(rig.pi.attempts()[1].messages.iter().flat_map(|it| it.results()).count(), 4);
}

#[tokio::test(start_paused = true)]
async fn policy_and_guards_are_asked_again_before_an_approved_call_runs() {
    for is_policy in [true, false] {
        let (mut rig, store) = paying();
        let id = suspended(&rig, &store, ask("pay")).await.pending[0].id.clone();
        if is_policy {
            rig.json["tools"] = json!({"deny": ["exec"]});
        }
        let guard = move |_| async move { if is_policy { Verdict::Allow } else { Verdict::Deny("frozen".into()) } };
        let session = asking(&rig, &store).tool_guard(guard).build().unwrap().session("s");
        session.approve(&id).await.unwrap();
        assert_eq!((session.resume().await.unwrap().status, rig.runs().len()), (Status::Success, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_turn_a_cancel_or_a_reset_closes_the_pending_calls() {
    for way in ["turn", "cancel", "reset", "import"] {
        let (rig, store) = paying();
        let id = suspended(&rig, &store, ask("pay")).await.pending[0].id.clone();
        let runtime = asking(&rig, &store).build().unwrap();
        let session = runtime.session("s");
        match way {
            "turn" => drop(runtime.run(ask("stop")).await.unwrap()),
            "cancel" => assert!(session.cancel_everywhere().await.unwrap()),
            "reset" => session.reset().await.unwrap(),
            _ => session.import(&[]).await.unwrap(),
        }
        assert_eq!(refusal(session.approve(&id).await), ApprovalError::NotPending, "{way}");
        assert_eq!((runtime.open_turns(None, 9).await.unwrap(), rig.runs().len()), (vec![], 0), "{way}");
        let history = stored(&runtime).await;
        assert!(history.is_empty() || history[3].starts_with("result: This call did not run"), "{way}: {history:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_counts_the_results_that_would_close_a_waiting_turn_and_leaves_it_waiting() {
    let (mut rig, store) = paying();
    suspended(&rig, &store, ask(&"pay ".repeat(200))).await;
    rig.row("a")["contextTokens"] = 50.into();
    let runtime = asking(&rig, &store).build().unwrap();
    let predicted = runtime.dry_run(ask("never mind"), |_| Suppose::Success).await.unwrap().result;
    assert_eq!(runtime.open_turns(None, 9).await.unwrap().len(), 1);
    assert!(predicted.debug_trace[0].omitted_tokens.is_some());
    assert_eq!(predicted.debug_trace, runtime.run(ask("never mind")).await.unwrap().debug_trace);
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_waiting_turn_never_expires() {
    let (rig, store) = paying();
    rig.on("a", [Script::new().call("read", json!({})).call("exec", json!({})), Script::answer("Paid.")]);
    let keyed = |prompt| ask(prompt).idempotency_key("k");
    let first = suspended(&rig, &store, keyed("pay")).await;
    sleep(DAY * 3).await;
    let runtime = asking(&rig, &store).build().unwrap();
    for _ in 0..9 {
        assert_eq!(runtime.run(keyed("pay")).await.unwrap().pending, first.pending);
    }
    assert_eq!(runtime.run(keyed("another")).await.unwrap().stop_reason, Some(Reason::Duplicate));
    runtime.run(ask("something else")).await.unwrap();
    assert_eq!((runtime.run(keyed("pay")).await.unwrap().stop_reason, rig.runs().len()), (Some(Reason::Duplicate), 1));
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_whose_tool_is_gone_leaves_the_turn_open() {
    let (rig, store) = paying();
    let id = suspended(&rig, &store, ask("pay")).await.pending[0].id.clone();
    let bare = Runtime::builder(rig.config()).builtin(rig.pi.clone()).store(store.clone()).build().unwrap();
    bare.session("s").approve(&id).await.unwrap();
    let refused = bare.session("s").resume().await.unwrap();
    assert!(refused.error.unwrap().to_string().contains("needs the tool exec"));
    let session = asking(&rig, &store).build().unwrap().session("s");
    assert_eq!((session.resume().await.unwrap().status, rig.runs().len()), (Status::Success, 1));
}

#[tokio::test(start_paused = true)]
async fn many_approvals_in_one_turn_use_up_no_resumes_and_count_as_its_steps() {
    let (mut rig, store) = paying();
    rig.json["failover"] = json!({"limits": {"steps": 20}});
    rig.on("a", (0..30).map(|n| Script::new().call("exec", json!({"n": n}))));
    let runtime = asking(&rig, &store).build().unwrap();
    let (session, mut result) = (runtime.session("s"), runtime.run(ask("go")).await.unwrap());
    while let Some(call) = result.pending.first() {
        session.approve(&call.id).await.unwrap();
        result = session.resume().await.unwrap();
    }
    assert_eq!((result.stop_reason, rig.runs().len()), (Some(Reason::StepLimit), 20));
    let ids: std::collections::HashSet<_> = rig.runs().iter().map(|run| run.id().to_owned()).collect();
    assert_eq!(ids.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_native_action_cannot_wait_in_the_store() {
    let (mut rig, store) = paying();
    rig.json["tools"] = json!({"native": true});
    rig.on("a", [Script::new().native("exec", json!({}), Some(ToolOutput::text("ran"))).text("Refused.")]);
    let result = asking(&rig, &store).build().unwrap().run(ask("go")).await.unwrap();
    assert_eq!(result.status, Status::Success);
    assert!(lines(&result.messages)[2].contains("cannot wait"), "{:?}", result.messages);
}

#[tokio::test(start_paused = true)]
async fn a_pending_call_shows_no_secret_and_never_runs_without_it() {
    let (rig, store) = paying();
    let call = ToolCall::new("", "exec", json!({"command": "curl -u sk-secret-of-a"}));
    rig.on("a", [Script::new().call(&call.name, call.arguments), Script::answer("Sorry.")]);
    let pending = suspended(&rig, &store, ask("go")).await.pending;
    assert_eq!(pending[0].arguments, json!({"command": "curl -u [redacted]"}));
    let session = asking(&rig, &store).build().unwrap().session("s");
    session.approve(&pending[0].id).await.unwrap();
    assert_eq!((session.resume().await.unwrap().status, rig.runs().len()), (Status::Success, 0));
}

#[tokio::test(start_paused = true)]
async fn a_cron_turn_is_decided_through_its_session_and_keeps_what_it_must_ask_for() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec(), Script::new().call("exec", json!({"n": 2}))]);
    let runtime = rig.runtime();
    let (session, first) =
        (runtime.session("s"), runtime.run(ask("go").cron().require_approval("group:runtime")).await.unwrap());
    assert_eq!(session.pending().await.unwrap(), first.pending);
    session.approve(&first.pending[0].id).await.unwrap();
    assert_eq!((session.resume().await.unwrap().pending.len(), rig.runs().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_call_that_is_made_again_is_not_put_to_a_second_decision_under_its_id() {
    let rig = Rig::new(&["a"]);
    let put = || Script::new().call("put", json!({}));
    rig.on("a", [put(), put().call("put", json!({})), Script::answer("Done.")]);
    let spec = ToolSpec::new("put", "Puts.", json!({"type": "object"})).idempotent();
    let builder = rig.builder().tool(spec, async |_| Ok(ToolOutput::text("put"))).tool_guard(async |_| Verdict::Ask);
    let runtime = builder.build().unwrap();
    let (session, first) = (runtime.session("s"), runtime.run(ask("go")).await.unwrap().pending.remove(0));
    session.approve(&first.id).await.unwrap();
    // The first repeat gets the old result. The second is meant, and is a call of its own.
    let second = session.resume().await.unwrap().pending.remove(0);
    assert_eq!(refusal(session.approve(&first.id).await), ApprovalError::NotPending);
    session.approve(&second.id).await.unwrap();
    assert_eq!(session.resume().await.unwrap().final_response, "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_decision_gives_up_on_a_session_that_stays_held() {
    let (rig, store) = paying();
    let id = suspended(&rig, &store, ask("pay")).await.pending[0].id.clone();
    let session = asking(&rig, &store).build().unwrap().session("s");
    let lock = remount::store::Store::lock(&store, &"s".into()).await.unwrap();
    let decided = tokio::time::timeout(SECOND * 30, session.approve(&id)).await.unwrap();
    assert!(matches!(decided, Err(Error::Store(_))), "{decided:?}");
    lock.release().await;
    session.approve(&id).await.unwrap();
}
