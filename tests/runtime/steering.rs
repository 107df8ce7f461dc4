//! Reaching a running turn, from its own process and from another.

use remount::{
    Reason, Runtime, Status, Verdict,
    store::MemoryStore,
    testing::Script,
    tool::{ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

fn two_gateways(rig: &Rig) -> [Runtime; 2] {
    let store = MemoryStore::new();
    [(); 2].map(|()| rig.builder().store(store.clone()).build().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_turn_does_not_answer_without_having_seen_its_steering() {
    for from in [0, 1] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::new().wait(SECOND * 30).text("In English."), Script::answer("En français.")]);
        let gateways = two_gateways(&rig);
        let turn = gateways[0].stream(ask("hi")).unwrap();
        sleep(SECOND).await;
        assert!(gateways[from].session("s").steer("in French, with sk-secret-of-a").await.unwrap());
        let result = turn.result().await;
        assert_eq!((&*result.final_response, result.redacted), ("En français.", true));
        let conversation = ["user: hi", "assistant: In English.", "user: in French, with [redacted]"];
        assert_eq!(lines(&rig.pi.attempts()[1].messages), conversation);
        assert_eq!(stored(&gateways[1]).await[..3], conversation);
        assert!(!gateways[from].session("s").steer("too late").await.unwrap());
        assert_eq!(stored(&gateways[1]).await.len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn steering_outlives_a_fallback_and_never_parts_a_call_from_its_result() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::new().call("exec", json!({"seconds": 30})).fail(fail(Reason::Overloaded))]);
    let [runtime, other] = two_gateways(&rig);
    let turn = runtime.stream(ask("go")).unwrap();
    sleep(SECOND).await;
    let steered = futures::future::join_all((0..40).map(async |n| other.session("s").steer(format!("[{n}]")).await));
    assert!(steered.await.into_iter().all(Result::unwrap));
    assert_eq!(turn.result().await.status, Status::Success);
    let seen = lines(&rig.pi.attempts()[1].messages);
    assert_eq!(seen[..3], ["user: go", "call: exec", "result: result-4711"]);
    assert!((0..40).all(|n| seen[3..].concat().matches(&format!("[{n}]")).count() == 1), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_turn_can_be_steered() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec(), Script::answer("Done.")]);
    let runtime = rig.builder().tool_guard(async |_| Verdict::Ask).build().unwrap();
    let (session, pending) = (runtime.session("s"), runtime.run(ask("go")).await.unwrap().pending);
    assert!(session.steer("and be quick").await.unwrap());
    session.approve(&pending[0].id).await.unwrap();
    session.resume().await.unwrap();
    assert_eq!(
        lines(&rig.pi.attempts()[1].messages),
        ["user: go", "call: exec", "result: result-4711", "user: and be quick"]
    );
}

#[tokio::test(start_paused = true)]
async fn another_process_cancels_the_running_and_the_waiting_turn() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().stall()]);
    let [runtime, other] = two_gateways(&rig);
    let turns = ["one", "two"].map(|prompt| runtime.stream(ask(prompt)).unwrap());
    sleep(SECOND).await;
    assert!(other.session("s").cancel_everywhere().await.unwrap());
    for turn in turns {
        assert_eq!(turn.result().await.stop_reason, Some(Reason::Cancelled));
    }
    assert!(!other.session("s").cancel_everywhere().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn no_tool_ends_a_turn_whose_steering_is_unseen() {
    for needs_approval in [true, false] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::new().wait(SECOND * 9).call("finish", json!({})), Script::answer("Also done.")]);
        let finish = ToolSpec::new("finish", "Finishes.", json!({"type": "object"}));
        let runtime =
            rig.builder().tool(finish, async |_| Ok(ToolOutput::text("ok").ending_turn("Bye."))).build().unwrap();
        let turn = runtime.stream(if needs_approval { ask("go").require_approval("*") } else { ask("go") }).unwrap();
        sleep(SECOND).await;
        assert!(runtime.session("s").steer("one more thing").await.unwrap());
        let mut result = turn.result().await;
        if needs_approval {
            runtime.session("s").approve(&result.pending[0].id).await.unwrap();
            result = runtime.session("s").resume().await.unwrap();
        }
        assert_eq!(result.final_response, "Also done.");
    }
}
