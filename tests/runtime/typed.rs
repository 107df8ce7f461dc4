//! Tools from Rust types.

use std::net::Ipv4Addr;

use remount::{
    HostError, Status,
    testing::Script,
    tool::{Invocation, Tool, ToolOutput, ToolSet, ToolSpec, typed},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Ban {
    /// Whom to ban.
    host: Host,
    days: Option<u8>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Host {
    address: Ipv4Addr,
}

async fn ban(ban: Ban, _: Invocation) -> Result<Ban, HostError> {
    Ok(ban)
}

#[test]
fn the_schema_has_the_doc_comments_and_nothing_that_providers_refuse() {
    let tools = ToolSet::new().tool(ToolSpec::named("ban", "Bans a host."), typed(ban));
    let host = json!({
        "description": "Whom to ban.", "type": "object", "required": ["address"],
        "properties": {"address": {"type": "string", "format": "ipv4"}},
    });
    let days = json!({"type": ["integer", "null"], "minimum": 0, "maximum": 255});
    let expected = json!({"type": "object", "properties": {"host": host, "days": days}, "required": ["host"]});
    assert_eq!(tools.specs().next().unwrap().parameters(), &expected);
}

#[test]
fn fields_keep_their_order_and_numbers_their_range() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Verdict {
        reasoning: String,
        answer: u32,
    }
    let schema = typed(async |verdict: Verdict, _| Ok(verdict)).parameters().unwrap();
    assert_eq!(Vec::from_iter(schema["properties"].as_object().unwrap().keys()), ["reasoning", "answer"]);
    assert_eq!(schema["properties"]["answer"], json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}));
}

#[tokio::test(start_paused = true)]
async fn arguments_that_the_type_refuses_go_back_with_their_place_and_are_no_action() {
    let rig = Rig::new(&["a"]);
    let slips = Script::new().call("ban", json!({"host": {}})).call("ban", json!({"host": {"address": "nowhere"}}));
    rig.on("a", [slips.clone().call("ban", json!({"host": {"address": "10.0.0.1"}, "days": "3"})).text("Done.")]);
    let runtime = rig.builder().tool(ToolSpec::named("ban", "Bans a host."), typed(ban)).build().unwrap();
    let result = runtime.run("ban").await.unwrap();
    let told: Vec<_> = result.messages.iter().flat_map(|it| it.results()).map(|it| &*it.text).collect();
    assert!(told[0].contains(r#"at /host, "address" is a required"#) && told[1].contains("host.address"), "{told:?}");
    assert_eq!(told[2], r#"{"host":{"address":"10.0.0.1"},"days":3}"#);

    rig.on("a", [slips.fail(fail(remount::Reason::ContentPolicy))]);
    assert_eq!(runtime.run("ban").await.unwrap().status, Status::Failed, "nothing was done");
}

#[tokio::test]
async fn text_stays_text_and_a_tool_can_be_called_without_a_runtime() {
    let call = || Invocation::new("ban", json!({"host": {"address": "10.0.0.1"}}));
    let text = typed(async |_: Ban, _| Ok("a \"quoted\"\nline"));
    assert_eq!(text.call(call()).await.unwrap(), ToolOutput::text("a \"quoted\"\nline"));
    let refusal = typed(async |_: Ban, call: Invocation| Ok(ToolOutput::error(call.name())));
    assert_eq!(refusal.call(call()).await.unwrap(), ToolOutput::error("ban"));
}
