//! Asking providers to cache a prompt.

use remount::{TurnRequest, testing::Reply};
use serde_json::{Value, json};

use crate::rig::*;

const OPUS: &str = "anthropic/claude-opus-4-7";

fn looping(api: &str, params: Value) -> Rig {
    Rig::new(api, [Reply::call("note", json!({})), Reply::text("Done.")]).with_row("params", params)
}

/// Where each mark is, with its `ttl` if it has one.
fn marks(value: &Value, place: &str) -> Vec<String> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, it)| marks(it, &format!("{place}/{at}"))).collect()
        }
        Value::Object(fields) => {
            let own = fields.get("cache_control").map(|mark| {
                assert_eq!(mark["type"], "ephemeral");
                format!("{place} {}", mark["ttl"].as_str().unwrap_or_default()).trim().to_owned()
            });
            let inner = fields.iter().flat_map(|(name, it)| marks(it, &format!("{place}/{name}")));
            let mut all: Vec<_> = own.into_iter().chain(inner).collect();
            all.sort();
            all
        }
        _ => Vec::new(),
    }
}

async fn marks_after_a_call(rig: Rig) -> Vec<String> {
    answer(&rig.ask(TurnRequest::new("hi").instructions("Be brief.").instructions("It is Monday.")).await);
    marks(&rig.body(1), "")
}

#[tokio::test]
async fn claude_gets_a_mark_after_the_shared_instructions_and_one_at_the_end() {
    let rig = looping(MESSAGES, json!({})).serving(OPUS);
    assert_eq!(marks_after_a_call(rig).await, ["/messages/2/content/0", "/system/0"]);
    let rig = looping(CHAT, json!({})).serving("openrouter/anthropic/claude-opus-4.7");
    assert_eq!(marks_after_a_call(rig).await, ["/messages/0/content/0", "/messages/3/content/0"]);
}

#[tokio::test]
async fn each_step_repeats_the_one_before_and_moves_its_mark_to_the_end() {
    for (api, model) in [(MESSAGES, OPUS), (CHAT, "openrouter/anthropic/claude-opus-4.7")] {
        let calls = (0..4).map(|step| Reply::call("note", json!({"step": step})));
        let rig = Rig::new(api, calls.chain([Reply::text("Done.")]).collect::<Vec<_>>()).serving(model);
        answer(&rig.ask(TurnRequest::new("hi").instructions("Be brief.")).await);
        for step in 1..5 {
            let [before, now] = [step - 1, step].map(|step| rig.body(step)["messages"].as_array().unwrap().clone());
            assert_eq!(now.len(), before.len() + 2, "{api}");
            assert_eq!(now[..before.len() - 1], before[..before.len() - 1], "{api}");
            assert_eq!(marks(&rig.body(step), "").len(), 2, "{api}");
            assert_eq!(marks(now.last().unwrap(), ""), ["/content/0"], "{api}");
            assert_eq!(rig.body(step)["tools"], rig.body(0)["tools"], "{api}");
        }
    }
}

#[tokio::test]
async fn every_layer_of_instructions_still_arrives() {
    let rig = looping(MESSAGES, json!({})).serving(OPUS);
    answer(&rig.ask(TurnRequest::new("hi").instructions(" ").instructions("A").instructions("B")).await);
    let expected =
        json!([{"type": "text", "text": "A", "cache_control": {"type": "ephemeral"}}, {"type": "text", "text": "B"}]);
    assert_eq!(rig.body(0)["system"], expected);
}

#[tokio::test]
async fn without_instructions_the_last_tool_is_marked() {
    for (api, model) in [(MESSAGES, OPUS), (CHAT, "openrouter/anthropic/claude-opus-4.7")] {
        let rig = looping(api, json!({})).serving(model);
        answer(&rig.run().await);
        assert_eq!(marks(&rig.body(0), ""), ["/messages/0/content/0", "/tools/1"]);
    }
}

#[tokio::test]
async fn retention_turns_marks_on_and_off_and_sets_their_life() {
    for (model, params, expected) in [
        (OPUS, json!({"cacheRetention": "none"}), &[][..]),
        (OPUS, json!({"cacheRetention": "long"}), &["/messages/2/content/0 1h", "/system/0 1h"]),
        ("relay/claude-opus-4-7", json!({}), &[]),
        ("relay/claude-opus-4-7", json!({"cacheRetention": "short"}), &["/messages/2/content/0", "/system/0"]),
    ] {
        assert_eq!(marks_after_a_call(looping(MESSAGES, params).serving(model)).await, expected, "{model}");
    }
}

#[tokio::test]
async fn an_operators_own_marks_keep_to_four_with_the_longest_first() {
    let block = json!({"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral"}});
    for (params, expected) in [
        (json!({"cache_control": {"type": "ephemeral", "ttl": "1h"}}), &["/system/0 1h", "1h"][..]),
        (json!({"system": [block], "cacheRetention": "long"}), &["/messages/2/content/0", "/system/0"]),
        (json!({"system": [block, block, block, block]}), &["/system/0", "/system/1", "/system/2", "/system/3"]),
    ] {
        assert_eq!(marks_after_a_call(looping(MESSAGES, params).serving(OPUS)).await, expected);
    }
}

#[tokio::test]
async fn openai_gets_a_key_for_each_session_that_does_not_name_it() {
    for api in [CHAT, RESPONSES] {
        let rig = Rig::new(api, [Reply::text("A")]).with_row("params", json!({"cacheRetention": "short"}));
        let rig = rig.serving("relay/gpt-5.5");
        let runtime = rig.runtime();
        for (tenant, session) in [("t", "ada@"), ("t", "ada@"), ("t", "bob@"), ("u", "ada@")] {
            answer(&runtime.run(TurnRequest::new("hi").tenant(tenant).session(session)).await.unwrap());
        }
        let keys: Vec<_> = (0..4).map(|at| rig.body(at)["prompt_cache_key"].as_str().unwrap().to_owned()).collect();
        assert!(keys[0] == keys[1] && keys[0] != keys[2] && keys[0] != keys[3] && !keys[0].contains('@'), "{keys:?}");
        assert_eq!(rig.body(0).get("cacheRetention"), None);
    }
}
