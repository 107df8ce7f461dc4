use std::sync::Arc;

use parking_lot::Mutex;
use remount::{
    Event, Failure, Reason, Runtime, Status, TurnRequest, Usage,
    harness::Attempt,
    testing::{Reply, ScriptedProvider},
};
use serde_json::{Value, json};
use tracing::{Instrument, info_span};

use crate::{
    collector::{Trace, trace},
    support::{bound, builder, call, harness, two_requests},
};

const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";

/// A missing harness, a built-in that fails on an error that quotes the prompt, and a model that uses a tool.
fn eventful(capture: bool) -> (Runtime, [ScriptedProvider; 2]) {
    let a = ScriptedProvider::start([Reply::error(503, "no capacity for private-prompt")]).unwrap();
    let b = ScriptedProvider::start([
        Reply::call("echo", json!({"text": "private-argument"})).with_usage(Usage::new(11, 1)),
        Reply::text("private-reply").with_reasoning("private-thought").with_usage(Usage::new(22, 2)),
    ])
    .unwrap();
    let mut first = a.entry("openai-completions");
    (first["agentRuntime"], first["embeddedHarness"]) = (json!("absent"), json!({"fallback": "pi"}));
    let builder = builder(&[("a", first), ("b", b.entry("anthropic-messages"))]);
    (builder.capture_content(capture).build().unwrap(), [a, b])
}

fn request(secret: &str) -> TurnRequest {
    let request = TurnRequest::new(format!("private-prompt {secret}")).instructions(format!("private-rule {secret}"));
    request.tenant("acme").session("s").user_id("u").trace_id("t")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spans_nest_under_the_hosts_span_streamed_or_not() {
    for streamed in [false, true] {
        let (runtime, _providers) = eventful(false);
        let turn = async {
            match streamed {
                true => runtime.stream(request("")).unwrap().result().await,
                false => runtime.run(request("")).await.unwrap(),
            }
        };
        let trace = trace(async { turn.instrument(info_span!("request")).await }).await;
        let expected = [
            "request",
            "  invoke_agent",
            "    attempt a/m ! server_error",
            "      chat m ! server_error",
            "    attempt b/m",
            "      chat m",
            "      execute_tool echo",
            "        inside the tool",
            "      chat m",
        ];
        let outline: Vec<_> = trace.outline().iter().map(|line| line.replace("overloaded", "server_error")).collect();
        assert_eq!(outline, expected);
        for span in &trace.0 {
            for parent in trace.0.iter().filter(|parent| parent.0["spanId"] == span.0["parentSpanId"]) {
                assert!(span.time("endTimeUnixNano") <= parent.time("endTimeUnixNano"), "{span:?} outlasts its parent");
            }
        }
    }
}

#[tokio::test]
async fn every_span_has_identity_and_tags_and_only_generations_have_usage() {
    let (runtime, _providers) = eventful(false);
    let trace = trace(async { runtime.run(request("")).await }).await;
    let ours = ["agent", "span", "generation", "tool"].map(|kind| trace.of_type(kind));
    assert_eq!(ours.each_ref().map(Vec::len), [1, 2, 3, 1]);
    for span in ours.iter().flatten() {
        let keys = ["session.id", "langfuse.session.id", "user.id", "langfuse.trace.metadata.trace_id"];
        assert_eq!(keys.map(|key| span.get(key)), ["s", "acme/s", "u", "t"]);
        assert_eq!(span.get("langfuse.trace.tags")[0], "harness_fallback:true");
    }
    let [turn, _, generations, _] = ours;
    assert_eq!(
        turn[0].get("langfuse.trace.tags"),
        json!([
            "harness_fallback:true",
            "original_harness_runtime:absent",
            "model_fallback:true",
            "fallback_reason:harness_missing"
        ])
    );
    assert_eq!(turn[0].get("langfuse.observation.metadata.skipped"), "a/m on absent: harness_missing");
    assert_eq!(trace.values(INPUT_TOKENS), [11, 22]);
    let last = generations[2];
    let keys = ["gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model", "server.address"];
    assert_eq!(keys.map(|key| last.get(key)), ["chat", "b", "m", "127.0.0.1"]);
    assert_eq!((last.get("gen_ai.usage.output_tokens"), &last.0["kind"]), (json!(2), &json!(3)));
    assert!(last.get("langfuse.observation.completion_start_time").as_str().unwrap().ends_with('Z'));
    assert_eq!(generations[0].0["status"]["code"], 2);
}

#[tokio::test]
async fn text_appears_only_on_request_and_keys_never() {
    for capture in [false, true] {
        let (runtime, providers) = eventful(capture);
        let key = providers[1].key();
        let sent = format!("{:?}", trace(async { runtime.run(request(&key)).await }).await);
        for text in
            ["private-prompt", "private-rule", "private-argument", "private-thought", "private-reply", "capacity"]
        {
            assert_eq!(sent.contains(text), capture, "{text}");
        }
        assert!(!sent.contains(&key));
    }
}

#[tokio::test]
async fn a_placeholder_key_stays_in_the_reply_but_not_in_spans() {
    let script = [Reply::call("echo", json!({"text": "not-needed"})), Reply::text("It is not-needed.")];
    let provider = ScriptedProvider::start(script).unwrap();
    let mut entry = provider.entry("openai-completions");
    entry["apiKey"] = "not-needed".into();
    let runtime = builder(&[("a", entry)]).capture_content(true).build().unwrap();
    let turn =
        async { assert_eq!(runtime.run(request("not-needed")).await.unwrap().final_response, "It is not-needed.") };
    let sent = format!("{:?}", trace(turn).await);
    assert!(sent.contains("It is [redacted].") && !sent.contains("not-needed"), "{sent}");
}

#[tokio::test]
async fn long_text_is_clipped_to_valid_json() {
    let (runtime, _providers) = eventful(true);
    let trace = trace(async { runtime.run("马".repeat(300_000)).await }).await;
    let input = trace.values("gen_ai.input.messages").pop().unwrap();
    let messages: Value = serde_json::from_str(input.as_str().unwrap()).unwrap();
    assert_eq!(messages[0]["parts"][0]["content"], "马".repeat(16 * 1024 / 3));
    assert_eq!(messages[2]["parts"][0]["type"], "tool_call_response");
}

async fn trace_of<Run>(run: impl Fn(Attempt) -> Run + Send + Sync + 'static) -> Trace
where
    Run: Future<Output = Result<(), Failure>> + Send + 'static,
{
    let runtime = builder(&[("a", bound("ext", "none"))]).harness(harness("ext", run)).build().unwrap();
    trace(async { runtime.run(TurnRequest::new("Go").single_attempt()).await }).await
}

#[tokio::test]
async fn usage_that_comes_during_or_after_tools_goes_to_the_request_before() {
    let trace = trace_of(|attempt| async move {
        let (results, ()) =
            tokio::join!(biased; attempt.call_tools(call("echo")), async { attempt.add_usage(Usage::new(1, 0)) });
        results?;
        attempt.text("Once more.").await?;
        attempt.call_tools(call("echo")).await?;
        attempt.add_usage(Usage::new(2, 0));
        attempt.text("Done.").await?;
        attempt.add_usage(Usage::new(3, 0));
        Ok(())
    })
    .await;
    assert_eq!(trace.of_type("generation").len(), 3);
    assert_eq!(trace.values(INPUT_TOKENS), [1, 2, 3]);
}

#[tokio::test]
async fn calls_in_a_row_are_one_generation_and_a_final_total_is_kept() {
    let trace = trace_of(|attempt| async move {
        attempt.call_tools(call("echo")).await?;
        attempt.call_tools(call("private-name")).await?;
        attempt.text("Done.").await?;
        attempt.add_usage(Usage::new(7, 0));
        Ok(())
    })
    .await;
    let steps = ["chat m", "execute_tool echo", "inside the tool", "execute_tool unknown ! refused", "chat m"];
    assert_eq!(trace.outline()[2..].iter().map(|line| line.trim()).collect::<Vec<_>>(), steps);
    assert_eq!(trace.values(INPUT_TOKENS), [7]);
}

#[tokio::test]
async fn a_harness_that_never_asked_a_model_leaves_no_generation() {
    let trace = trace_of(|_| async { Err(Failure::new(Reason::HarnessCrashed, "exit 1")) }).await;
    assert_eq!(trace.outline(), ["invoke_agent ! harness_crashed", "  attempt a/m ! harness_crashed"]);
}

#[tokio::test]
async fn a_kept_handle_does_not_hold_the_trace_open() {
    let kept = Arc::new(Mutex::new(None));
    let keeper = kept.clone();
    let trace = trace_of(move |attempt| {
        *keeper.lock() = Some(attempt.clone());
        async move { attempt.text("Done.").await }
    })
    .await;
    assert!(kept.lock().is_some());
    assert_eq!(trace.outline(), ["invoke_agent", "  attempt a/m", "    chat m"]);
}

#[tokio::test]
async fn a_cancelled_tool_has_an_unknown_outcome_and_no_request_follows() {
    let provider = ScriptedProvider::start([Reply::call("hang", json!({}))]).unwrap();
    let runtime = builder(&[("a", provider.entry("openai-responses"))]).build().unwrap();
    let trace = trace(async {
        let mut turn = runtime.stream("Go").unwrap();
        while !matches!(turn.next().await.unwrap(), Event::ToolStarted(_)) {}
        turn.cancel();
        assert_eq!(turn.result().await.status, Status::Partial);
    })
    .await;
    let expected = [
        "invoke_agent ! cancelled",
        "  attempt a/m ! cancelled",
        "    chat m",
        "    execute_tool hang ! outcome_unknown",
    ];
    assert_eq!(trace.outline(), expected);
}

#[tokio::test]
async fn a_replay_has_no_attempts_and_no_usage() {
    let provider = ScriptedProvider::start([Reply::text("Hello.")]).unwrap();
    let runtime = builder(&[("a", provider.entry("openai-completions"))]).build().unwrap();
    let request = TurnRequest::new("Hi").session("s").idempotency_key("k");
    let trace = trace(async { (runtime.run(request.clone()).await, runtime.run(request).await) }).await;
    assert_eq!(trace.values("remount.turn.attempts"), [1, 0]);
    assert_eq!(trace.values(INPUT_TOKENS), [100]);
}

#[tokio::test]
async fn only_generations_have_a_cost_and_only_where_the_price_is_known() {
    for (is_priced, costs) in [(true, &[0.25, 0.5][..]), (false, &[])] {
        let runtime = two_requests(is_priced).build().unwrap();
        let trace = trace(async { runtime.run("Hi").await }).await;
        assert_eq!(trace.values("gen_ai.usage.cost"), costs);
    }
}
