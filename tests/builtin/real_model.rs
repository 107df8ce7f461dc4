//! Against llama.cpp serving SmolLM2-135M-Instruct, which `.ci/real-model DIR` prepares:
//!
//! ```text
//! DIR/llama/bin/llama-server -m DIR/smol.gguf --port 8089 -c 2048 -np 1 -t 1 -n 32 --offline --no-ui
//! REMOUNT_TEST_LLAMA_URL=http://127.0.0.1:8089 cargo test --all-features --test builtin -- --ignored
//! ```

use remount::{Reason, TurnRequest, testing::Reply};
use serde_json::json;

use crate::rig::*;

/// A rig with the real model as `llama/smol`, beside a primary that is down.
fn with_llama(api: &str) -> Rig {
    let url = std::env::var("REMOUNT_TEST_LLAMA_URL").expect("REMOUNT_TEST_LLAMA_URL names the server");
    let base_url = format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"));
    let mut rig = Rig::new(CHAT, [Reply::error(503, "Service unavailable")]);
    let row = json!({"id": "smol", "params": {"temperature": 0, "maxTokens": 32}});
    rig.config["providers"]["llama"] = json!({"baseUrl": base_url, "api": api, "models": [row]});
    rig.config["agents"]["defaults"]["timeoutSeconds"] = json!(300);
    rig.config["tools"] = json!({"deny": ["*"]});
    rig
}

fn capital_of(country: &str) -> TurnRequest {
    TurnRequest::new(format!("What is the capital of {country}?")).instructions("Answer in one sentence.")
}

#[tokio::test]
#[ignore = "needs llama-server at REMOUNT_TEST_LLAMA_URL"]
async fn holds_a_conversation_over_each_api() {
    for api in APIS {
        let runtime = with_llama(api).runtime();
        let mut prompt_tokens = 0;
        for (country, city) in [("France", "Paris"), ("Italy", "Rome")] {
            let result = runtime.run(capital_of(country).model("llama/smol").session("s")).await.unwrap();
            let usage = result.token_usage;
            println!("{api}: {:?} {usage:?}", result.final_response);
            assert!(answer(&result).contains(city));
            assert!(usage.prompt > prompt_tokens && usage.completion > 0 && usage.cached <= usage.prompt);
            prompt_tokens = usage.prompt;
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server at REMOUNT_TEST_LLAMA_URL"]
async fn is_held_to_an_output_schema() {
    let city = json!({"enum": ["Madrid", "Paris", "Rome"]});
    let schema = json!({"type": "object", "properties": {"city": city}, "required": ["city"]});
    let result = with_llama(CHAT).ask(capital_of("France").model("llama/smol").output_schema(schema)).await;
    answer(&result);
    assert_eq!((result.output.unwrap()["city"].is_string(), result.debug_trace.len()), (true, 1));
}

#[tokio::test]
#[ignore = "needs llama-server at REMOUNT_TEST_LLAMA_URL"]
async fn answers_for_a_dead_primary() {
    for api in APIS {
        let result = with_llama(api).ask(capital_of("France").model("a/m").fallback("llama/smol")).await;
        println!("{api}: {:?} after {:?}", result.final_response, result.tags.fallback_reason);
        assert!(answer(&result).contains("Paris") && result.tags.model_fallback);
    }
}

#[tokio::test]
#[ignore = "needs llama-server at REMOUNT_TEST_LLAMA_URL"]
async fn a_prompt_past_the_window_is_an_overflow() {
    for api in APIS {
        let result = with_llama(api).ask(TurnRequest::new("horse ".repeat(20_000)).model("llama/smol")).await;
        println!("{api}: {}", failed(&result, Reason::ContextOverflow));
    }
}

/// Nothing tells the runtime that the window is 2,048 tokens.
#[tokio::test]
#[ignore = "needs llama-server at REMOUNT_TEST_LLAMA_URL"]
async fn a_session_of_a_hundred_turns_overflows_once_at_most() {
    let mut rig = with_llama(CHAT);
    rig.config["failover"] = json!({});
    // Writing is what takes this server's time.
    rig.config["providers"]["llama"]["models"][0]["params"]["maxTokens"] = json!(4);
    let (runtime, mut overflows, mut summaries) = (rig.runtime(), 0, 0);
    for turn in 0..100 {
        let country = ["France", "Italy", "Spain", "Japan", "Egypt"][turn % 5];
        let request =
            capital_of(&format!("{country}, which is stop number {turn} of my long journey around the world"));
        let result = runtime.run(request.model("llama/smol").session("s")).await.unwrap();
        let is_whole_or_capped = matches!(result.stop_reason, None | Some(Reason::OutputLimit));
        assert!(
            is_whole_or_capped && !result.final_response.is_empty() && !result.tags.safe_mode,
            "{turn}: {result:?}"
        );
        overflows += result.debug_trace.iter().filter(|entry| entry.reason == Some(Reason::ContextOverflow)).count();
        summaries += result.debug_trace.iter().filter(|entry| entry.summary_usage.is_some()).count();
    }
    println!("{overflows} overflows and {summaries} summaries");
    assert!(overflows <= 1 && summaries > 1);
}
