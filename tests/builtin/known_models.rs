//! What the table of models changes in a request, and what a request costs.

use std::sync::{Arc, Mutex};

use remount::{
    Failure, Message, Reason, Runtime, TurnRequest, Usage,
    builtin::{Builtin, Decoder, WireProtocol, WireRequest},
    config::{Route, Thinking},
    plan::RuntimePlan,
    testing::Reply,
};
use serde_json::{Value, json};

use crate::rig::*;

const OPUS: &str = "anthropic/claude-opus-4-7";

fn plain(api: &str) -> Rig {
    Rig::new(api, [Reply::text("A")])
}

async fn sent(rig: Rig, model: &str, level: Thinking) -> Value {
    let rig = rig.serving(model);
    answer(&rig.ask(TurnRequest::new("hi").thinking(level)).await);
    rig.body(0)
}

/// The route as a harness is handed it.
async fn route(rig: Rig, model: &str) -> Route {
    struct Keeps(Arc<Mutex<Option<Route>>>);

    impl WireProtocol for Keeps {
        fn encode(&self, plan: &RuntimePlan, _: &[Message]) -> Result<WireRequest, Failure> {
            *self.0.lock().unwrap() = Some(plan.route().clone());
            Err(Failure::new(Reason::BadRequest, "kept"))
        }

        fn decoder(&self) -> Box<dyn Decoder> {
            unreachable!("nothing is sent")
        }
    }

    let kept = Arc::default();
    let builtin = Builtin::new().with_protocol(MESSAGES, Keeps(Arc::clone(&kept)));
    Runtime::builder(rig.serving(model).loaded()).builtin(builtin).build().unwrap().run("hi").await.unwrap();
    kept.lock().unwrap().take().unwrap()
}

fn usage(prompt: u64, completion: u64, cached: u64, cache_write: u64) -> Usage {
    let mut usage = Usage::new(prompt, completion);
    (usage.cached, usage.cache_write) = (cached, cache_write);
    usage
}

#[tokio::test]
async fn a_known_claude_thinks_and_gets_its_whole_output_cap() {
    let body = sent(plain(MESSAGES), OPUS, Thinking::High).await;
    assert_eq!((&body["thinking"]["type"], &body["max_tokens"]), (&json!("adaptive"), &json!(128_000)));
    assert_eq!(route(plain(MESSAGES), OPUS).await.max_tokens(), None);
    let body = sent(plain(MESSAGES).with_row("maxTokens", json!(500)), OPUS, Thinking::High).await;
    assert_eq!(body["max_tokens"], 500);
}

#[tokio::test]
async fn an_api_that_needs_no_cap_gets_none_from_the_table() {
    for api in [CHAT, RESPONSES] {
        let body = sent(plain(api), "openai/gpt-5.5", Thinking::High).await;
        assert!(body.as_object().unwrap().keys().all(|name| !name.starts_with("max_")), "{body}");
    }
}

#[tokio::test]
async fn thinking_by_the_table_brings_nothing_that_the_model_refuses() {
    let warm = || plain(RESPONSES).with_shared(json!({"temperature": 0.3}));
    assert_eq!(sent(warm(), "openai/gpt-5.5", Thinking::Low).await.get("temperature"), None);
    assert_eq!(sent(warm(), "openai/gpt-5.5", Thinking::Off).await["temperature"], 0.3);
    assert_eq!(sent(plain(CHAT), "relay/gpt-5.5", Thinking::Low).await["reasoning_effort"], "none");
    assert_eq!(sent(plain(CHAT), "relay/gpt-5.2", Thinking::Low).await["reasoning_effort"], "low");
    let mut shared = plain(MESSAGES);
    shared.config["agents"]["defaults"]["params"] = json!({"reasoningEffort": "low"});
    assert_eq!(sent(shared, OPUS, Thinking::Low).await.get("reasoning_effort"), None);
}

#[tokio::test]
async fn a_model_that_must_think_is_not_told_to_stop() {
    for (model, field, is_told) in [
        ("zai/glm-5.3", "thinking", false),
        ("zai/glm-4.7", "thinking", true),
        ("openrouter/google/gemini-2.5-pro", "reasoning", false),
        ("openrouter/anthropic/claude-opus-9", "reasoning", false),
        ("openrouter/anthropic/claude-opus-4.7", "reasoning", true),
    ] {
        assert_eq!(sent(plain(CHAT), model, Thinking::Off).await.get(field).is_some(), is_told, "{model}");
    }
    assert_eq!(sent(plain(CHAT), "zai/glm-5.3", Thinking::Medium).await["reasoning_effort"], "high");
}

#[tokio::test]
async fn a_request_costs_its_tokens_at_their_prices() {
    let million = usage(4_000_000, 1_000_000, 2_000_000, 1_000_000);
    assert_eq!(route(plain(MESSAGES), OPUS).await.cost_usd(million), Some(5.0 + 25.0 + 1.0 + 6.25));
    let long = plain(MESSAGES).with_row("params", json!({"cacheRetention": "long"}));
    assert_eq!(route(long, OPUS).await.cost_usd(million), Some(5.0 + 25.0 + 1.0 + 10.0));
    let gpt = route(plain(MESSAGES), "openai/gpt-5.5").await;
    assert_eq!([272_000, 300_000].map(|prompt| gpt.cost_usd(Usage::new(prompt, 0))), [Some(1.36), Some(3.0)]);
}

#[tokio::test]
async fn a_cost_is_unknown_only_where_a_price_that_it_needs_is() {
    assert_eq!(route(plain(MESSAGES), "a/m").await.cost_usd(Usage::default()), None);
    let cost = json!({"input": 1, "output": 2, "tieredPricing": [{"range": [2_000_000], "input": 3}]});
    let route = route(plain(MESSAGES).with_row("cost", cost), "a/m").await;
    assert_eq!(route.cost_usd(Usage::new(1_000_000, 1_000_000)), Some(3.0));
    assert_eq!(route.cost_usd(Usage::new(2_000_000, 1_000_000)), Some(8.0));
    assert_eq!(route.cost_usd(usage(10, 10, 5, 0)), None);
}

#[tokio::test]
async fn every_cap_that_is_sent_is_lowered_to_what_the_window_leaves() {
    let small = |api| plain(api).with_row("contextWindow", json!(8000));
    for (rig, model, name) in [
        (small(CHAT).with_row("maxTokens", json!(8000)), "a/m", "max_tokens"),
        (small(CHAT).with_row("params", json!({"max_completion_tokens": 9000})), "a/m", "max_completion_tokens"),
        (small(RESPONSES).with_row("maxTokens", json!(8000)), "a/m", "max_output_tokens"),
        (small(MESSAGES), "a/m", "max_tokens"),
        (small(MESSAGES), OPUS, "max_tokens"),
    ] {
        let cap = sent(rig, model, Thinking::Off).await[name].as_u64().unwrap();
        assert!((6000..8000).contains(&cap), "{model} {name}: {cap}");
    }
    assert_eq!(sent(small(CHAT), "a/m", Thinking::Off).await.get("max_tokens"), None);
}

#[tokio::test]
async fn a_thinking_budget_shrinks_with_its_cap() {
    let own = json!({"thinking": {"type": "enabled", "budget_tokens": 20_000}});
    for params in [json!({}), own] {
        let rig =
            |window: u32| plain(MESSAGES).with_row("contextWindow", json!(window)).with_row("params", params.clone());
        let body = sent(rig(8000), "anthropic/claude-sonnet-4-5", Thinking::High).await;
        let cap = body["max_tokens"].as_u64().unwrap();
        assert_eq!((cap < 8000, body["thinking"]["budget_tokens"].as_u64()), (true, Some(cap - cap / 4)));
        assert_eq!(sent(rig(1300), "anthropic/claude-sonnet-4-5", Thinking::High).await.get("thinking"), None);
    }
}
