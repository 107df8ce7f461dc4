//! Arguments and schemas that nest deeply.

use remount::{
    AgentRunResult, Error, Failure, HarnessId, Runtime, ToolCall, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, RouteFacts, Support},
    testing::{Script, ScriptedHarness},
    tool::{ToolOutput, ToolSpec},
};
use serde_json::{Map, Value, json};

use crate::support::*;

fn nested(key: &str, levels: usize) -> Value {
    (1..levels).fold(json!({}), |inner, _| Map::from_iter([(key.into(), inner)]).into())
}

fn with_schema(rig: &Rig, schema: Value) -> Result<Runtime, Error> {
    rig.builder().tool(ToolSpec::new("deep", "", schema), |_| async { Ok(ToolOutput::text("ran")) }).build()
}

/// A root that refers to the first of so many definitions, each of which leads to the next.
fn chain(length: usize, link: fn(usize) -> Value, last: Value) -> Value {
    let links = (1..length).map(link).chain([last]);
    let definitions: Map<_, _> = links.enumerate().map(|(at, link)| (format!("d{at}"), link)).collect();
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

fn pointer(next: usize) -> Value {
    json!({"$ref": format!("#/$defs/d{next}")})
}

#[tokio::test(start_paused = true)]
async fn arguments_too_deep_to_store_are_the_models_fault() {
    let deep = nested("a", 101);
    for script in [Script::new().call("exec", deep.clone()), Script::new().native("exec", deep, None)] {
        let mut rig = Rig::new(&["a", "b"]);
        rig.bind("a", "native", json!({}));
        rig.json["tools"] = json!({"native": true});
        let harness =
            ScriptedHarness::new("native", [script]).with_manifest(Manifest::default().own_tools(OwnTools::Gated));
        let result = rig.builder().harness(harness).build().unwrap().run("hi").await.unwrap();
        assert_eq!(steps(&result), ["a native failed malformed_output", "b pi success"]);
        assert!(rig.runs().is_empty());
    }
}

/// Reports an action that it has already run.
struct Hasty;

#[async_trait]
impl AgentHarness for Hasty {
    fn id(&self) -> HarnessId {
        HarnessId::PI
    }

    fn label(&self) -> &str {
        "Hasty"
    }

    fn supports(&self, _: &RouteFacts<'_>) -> Support {
        Support::Priority(0)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let action = attempt.report_native(ToolCall::new("1", "exec", nested("a", 126))).await?;
        action.finish(ToolOutput::text("ran")).await?;
        attempt.text("done").await
    }
}

#[tokio::test(start_paused = true)]
async fn deep_arguments_of_an_action_that_has_run_are_kept_as_text() {
    let result = Rig::new(&["a"]).builder().builtin(Hasty).build().unwrap().run("hi").await.unwrap();
    let read: AgentRunResult = serde_json::from_str(&serde_json::to_string(&result).unwrap()).unwrap();
    assert_eq!(read.messages[1].calls().next().unwrap().arguments, json!({"input": nested("a", 126).to_string()}));
}

#[test]
fn a_schema_that_could_exhaust_the_stack_is_left_out() {
    let anchored = |next| json!({"$anchor": format!("a{}", next - 1), "$ref": format!("#a{next}")});
    for (schema, cause) in [
        (nested("items", 129), "128 levels"),
        (chain(65, pointer, json!({})), "64 references"),
        (chain(10_000, pointer, pointer(0)), "64 references"),
        (chain(33, |next| json!({"allOf": [pointer(next)]}), json!({})), "64 references"),
        (chain(65, anchored, json!({"$anchor": "a64"})), "64 references"),
    ] {
        let error = with_schema(&Rig::new(&["a"]), schema).unwrap().warnings()[0].to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_deepest_schemas_check_the_deepest_arguments() {
    let by_property = |next| json!({"properties": {"a": pointer(next)}});
    for schema in
        [nested("additionalProperties", 128), chain(64, pointer, json!({})), chain(1000, by_property, pointer(0))]
    {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::new().call("deep", nested("a", 100)).text("done")]);
        let result = with_schema(&rig, schema).unwrap().run("hi").await.unwrap();
        assert_eq!(lines(&result.messages)[2], "result: ran");
    }
}
