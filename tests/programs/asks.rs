//! A request's schema, tool choice and sampling on the real programs.

use remount::{
    Event,
    testing::{Reply, ScriptedProvider},
};
use serde_json::json;

use crate::{
    rig::{Rig, ask},
    site::exec,
};

/// The model answers too early, calls `tool` when told to, and then misses the schema once.
fn rig(harness: &'static str, api: &str, tool: &'static str, program: &str) -> Rig {
    let script = [Reply::text("No need."), Reply::call(tool, json!({"label": "x"}))];
    let script = script.into_iter().chain([r#"{"errors": "many"}"#, r#"{"errors": 127}"#, "Bye."].map(Reply::text));
    let mut rig = Rig::new(harness, api, ScriptedProvider::start(script).unwrap());
    *rig.plugin() = rig.site.plugin(&exec(program));
    rig
}

/// Returns the preview of the call's arguments.
async fn holds_the_program_to_the_request(rig: Rig) -> String {
    let schema = json!({"type": "object", "properties": {"errors": {"type": "integer"}}, "required": ["errors"]});
    let runtime = rig.builder().build().unwrap();
    let mut turn = runtime.stream(ask("count").output_schema(schema).tool_choice("mark").temperature(0.5)).unwrap();
    let (mut shown, mut preview) = (String::new(), String::new());
    while let Some(event) = turn.next().await {
        match event {
            Event::Text(text) => shown += &text,
            Event::ToolArguments(piece) if piece.name == "mark" => preview += &piece.delta,
            _ => {}
        }
    }
    let result = turn.result().await;
    rig.assert_answered(&result, &shown);
    assert_eq!((result.output, rig.marks().len()), (Some(json!({"errors": 127})), 1));
    assert!(
        result.debug_trace[0].adjustments.iter().any(|line| line.starts_with("temperature is left out")),
        "{:?}",
        result.debug_trace
    );

    rig.assert_answered(&runtime.run(ask("bye").tool_choice("none")).await.unwrap(), "Bye.");
    let last = rig.provider.requests().pop().unwrap();
    assert!(
        !last.body().to_string().contains("many\\\"") && last.tool_names().iter().all(|name| !name.contains("mark"))
    );
    rig.end(runtime).await;
    preview
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn codex_is_held_to_a_request() {
    let mut rig = rig("codex", "openai-responses", "mark", "REMOUNT_TEST_CODEX");
    rig.plugin()["args"].as_array_mut().unwrap().push("app-server".into());
    holds_the_program_to_the_request(rig).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn codex_asks_for_the_schema_natively() {
    let mut rig = Rig::new("codex", "openai-responses", ScriptedProvider::start([Reply::text(r#"{"n": 1}"#)]).unwrap());
    *rig.plugin() = rig.site.plugin(&exec("REMOUNT_TEST_CODEX"));
    rig.plugin()["args"].as_array_mut().unwrap().push("app-server".into());
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": false});
    let runtime = rig.builder().build().unwrap();
    let result = runtime.run(ask("count").output_schema(schema.clone()).deny_tool("*")).await.unwrap();
    assert_eq!(
        (result.output, &rig.provider.requests()[0].body()["text"]["format"]["schema"]),
        (Some(json!({"n": 1})), &schema)
    );
    rig.end(runtime).await;
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn claude_code_is_held_to_a_request() {
    let rig = rig("claude-cli", "anthropic-messages", "mcp__host__mark", "REMOUNT_TEST_CLAUDE");
    assert_eq!(holds_the_program_to_the_request(rig).await, r#"{"label":"x"}"#);
}
