//! Approvals and steering in the middle of a real program's turn.

use std::sync::{Arc, OnceLock};

use remount::{
    OpenState, Runtime, Verdict,
    store::MemoryStore,
    testing::{Reply, ScriptedProvider},
    tool::Invocation,
};
use serde_json::json;

use crate::{
    rig::{Rig, ask},
    site::exec,
};

/// The model calls `tool` twice, and then answers.
fn rig(harness: &'static str, api: &str, tool: &'static str, program: &str) -> Rig {
    let provider = ScriptedProvider::answering(move |request| match request.tool_results().len() {
        2 => Reply::text("done"),
        step => Reply::call(tool, json!({"label": step.to_string()})),
    });
    let mut rig = Rig::new(harness, api, provider.unwrap());
    *rig.plugin() = rig.site.plugin(&exec(program));
    rig
}

fn codex() -> Rig {
    let mut rig = rig("codex", "openai-responses", "mark", "REMOUNT_TEST_CODEX");
    rig.plugin()["args"].as_array_mut().unwrap().push("app-server".into());
    rig
}

fn claude() -> Rig {
    rig("claude-cli", "anthropic-messages", "mcp__host__mark", "REMOUNT_TEST_CLAUDE")
}

async fn waits_for_approval_without_its_program(rig: Rig) {
    let store = MemoryStore::new();
    let guard = async |call: Invocation| if call.arguments()["label"] == "1" { Verdict::Ask } else { Verdict::Allow };
    let gateway = || rig.builder().store(store.clone()).tool_guard(guard).build().unwrap();
    let first = gateway();
    let suspended = first.run(ask("hi")).await.unwrap();
    assert_eq!((suspended.open, rig.marks()), (Some(OpenState::AwaitingApproval), vec!["0".into()]), "{suspended:?}");
    rig.end(first).await;

    let second = gateway();
    second.session("s").approve(&suspended.pending[0].id).await.unwrap();
    rig.assert_answered(&second.session("s").resume().await.unwrap(), "done");
    assert_eq!((rig.marks(), rig.provider.requests().len()), (vec!["0".into(), "1".into()], 3));
    rig.end(second).await;
}

async fn sees_steering_at_its_next_step(rig: Rig) {
    let handle = Arc::new(OnceLock::<Runtime>::new());
    let steer = {
        let handle = handle.clone();
        move |call: Invocation| {
            let session = handle.get().unwrap().session("s");
            async move {
                assert!(call.arguments()["label"] != "0" || session.steer("mind the gap").await.unwrap());
                Verdict::Allow
            }
        }
    };
    let runtime = handle.get_or_init(|| rig.builder().tool_guard(steer).build().unwrap()).clone();
    let result = runtime.run(ask("hi")).await.unwrap();
    rig.assert_answered(&result, "done");
    let seen = rig.provider.requests().into_iter().map(|it| it.body().to_string().matches("mind the gap").count());
    assert_eq!((seen.collect::<Vec<_>>(), rig.marks().len(), result.debug_trace.len()), (vec![0, 1, 1], 2, 1));
    rig.end(runtime).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn codex_waits_for_approval_and_is_steered() {
    waits_for_approval_without_its_program(codex()).await;
    sees_steering_at_its_next_step(codex()).await;
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn claude_code_waits_for_approval_and_is_steered() {
    waits_for_approval_without_its_program(claude()).await;
    sees_steering_at_its_next_step(claude()).await;
}
