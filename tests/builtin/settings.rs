//! An agent's `params`, in each api's words and within what each model takes.

use remount::{Suppose, TurnRequest, config::Thinking, testing::Reply};
use serde_json::{Value, json};

use crate::rig::*;

fn shared(api: &str, model: &str, params: &Value) -> Rig {
    let mut rig = Rig::new(api, [Reply::text("A")]).serving(model);
    rig.config["agents"]["defaults"]["params"] = params.clone();
    rig
}

/// The settings of the request, and the trace's lines on them, which a dry run must predict.
async fn sent(rig: Rig, request: TurnRequest) -> (Value, Vec<String>) {
    let predicted = rig.runtime().dry_run(request.clone(), |_| Suppose::Success).await.unwrap();
    let result = rig.ask(request).await;
    answer(&result);
    let lines = result.debug_trace[0].adjustments.clone();
    assert_eq!(predicted.result.debug_trace[0].adjustments, lines);
    let mut body = rig.body(0);
    let usual = ["model", "stream", "messages", "input", "tools", "stream_options", "store", "include"];
    body.as_object_mut().unwrap().retain(|name, _| !usual.contains(&&**name));
    (body, lines)
}

async fn fields(api: &str, model: &str, params: &Value) -> Value {
    sent(shared(api, model, params), "hi".into()).await.0
}

#[tokio::test]
async fn any_apis_spelling_reaches_every_api_in_its_own() {
    let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let format = json!({"type": "json_schema", "name": "reply", "schema": schema});
    let chat = json!({
        "max_tokens": 900, "tool_choice": {"type": "function", "function": {"name": "note"}}, "parallel_tool_calls": false,
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
    });
    let responses = json!({
        "max_output_tokens": 900, "tool_choice": {"type": "function", "name": "note"}, "parallel_tool_calls": false,
        "text": {"format": format},
    });
    let messages = json!({
        "max_tokens": 900, "tool_choice": {"type": "tool", "name": "note", "disable_parallel_tool_use": true},
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    });
    for written in [&chat, &responses, &messages] {
        assert_eq!(fields(CHAT, "a/m", written).await, chat);
        assert_eq!(fields(RESPONSES, "a/m", written).await, responses);
        assert_eq!(fields(MESSAGES, "a/claude-sonnet-4-6", written).await, messages);
    }
}

#[tokio::test]
async fn any_spelling_of_an_effort_becomes_a_level_that_the_model_has() {
    for written in [
        json!({"reasoningEffort": "low"}),
        json!({"reasoning": {"effort": "minimal"}}),
        json!({"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        json!({"output_config": {"effort": "low"}}),
    ] {
        assert_eq!(fields(CHAT, "a/o3", &written).await, json!({"reasoning_effort": "low"}), "{written}");
        assert_eq!(fields(RESPONSES, "a/gpt-5-pro", &written).await["reasoning"]["effort"], "high");
        let claude = fields(MESSAGES, "a/claude-opus-4-7", &written).await;
        assert_eq!(
            (&claude["thinking"]["type"], &claude["output_config"]),
            (&json!("adaptive"), &json!({"effort": "low"}))
        );
        assert_eq!(fields(CHAT, "a/m", &written).await, json!({}));
    }
}

#[tokio::test]
async fn what_a_model_refuses_is_left_out_with_a_line_in_the_trace() {
    let low = Some(Thinking::Low);
    for (api, model, level, written) in [
        (MESSAGES, "a/m", None, json!({"frequency_penalty": 0.1, "seed": 1, "logit_bias": {}, "user": "u"})),
        (MESSAGES, "a/claude-opus-4-6", None, json!({"response_format": {"type": "json_object"}})),
        (MESSAGES, "a/claude-opus-5-5", None, json!({"tool_choice": "required", "temperature": 0.2})),
        (MESSAGES, "a/claude-opus-4-5", low, json!({"tool_choice": "required", "top_k": 4})),
        (RESPONSES, "a/m", None, json!({"stop": "x", "top_k": 4, "presence_penalty": 1, "cache_control": {}})),
        (RESPONSES, "a/gpt-5", None, json!({"temperature": 0.2})),
        (RESPONSES, "a/gpt-5.2", low, json!({"top_p": 0.2})),
        (CHAT, "a/o3", None, json!({"stop": ["x"], "parallel_tool_calls": false, "chat_template_kwargs": {"a": 1}})),
        (CHAT, "relay/kimi-k3", None, json!({"temperature": 0.2, "tool_choice": "required"})),
        (CHAT, "groq/m", None, json!({"top_k": 4, "min_p": 0.1, "num_ctx": 8192})),
        (CHAT, "a/m", None, json!({"temperature": "warm"})),
    ] {
        let request = level.into_iter().fold(TurnRequest::new("hi"), TurnRequest::thinking);
        let (body, lines) = sent(shared(api, model, &written), request).await;
        for name in written.as_object().unwrap().keys() {
            assert_eq!(body.get(name), None, "{model}");
            assert!(
                lines.iter().any(|line| line.starts_with(&format!("{name} is left out"))),
                "{model} {name}: {lines:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_value_is_brought_within_the_models_range() {
    let written = json!({"temperature": "1.4", "topP": 0.9, "maxTokens": "100000", "stop": "END"});
    let (body, lines) = sent(shared(MESSAGES, "a/claude-opus-4-5", &written), "hi".into()).await;
    assert_eq!(body, json!({"temperature": 1, "max_tokens": 64_000, "stop_sequences": ["END"]}));
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_eq!(fields(CHAT, "mistral/m", &json!({"seed": 7})).await, json!({"random_seed": 7}));
}

#[tokio::test]
async fn a_rows_own_params_and_unknown_ones_go_as_written() {
    let mut rig = shared(MESSAGES, "a/m", &json!({"house_style": 1, "frequencyPenalty": 0.9}));
    rig = rig.with_row("params", json!({"frequencyPenalty": 0.1}));
    let expected = json!({"max_tokens": 8192, "house_style": 1, "frequency_penalty": 0.1});
    assert_eq!(sent(rig, "hi".into()).await.0, expected);
}

#[tokio::test]
async fn claudes_effort_shares_its_object_with_a_format() {
    let rig =
        shared(MESSAGES, "a/claude-opus-4-7", &json!({})).with_row("params", json!({"output_config": {"format": 1}}));
    let (body, _) = sent(rig, TurnRequest::new("hi").thinking(Thinking::XHigh)).await;
    assert_eq!(body["output_config"], json!({"format": 1, "effort": "xhigh"}));
}

#[tokio::test]
async fn a_recent_gpt_is_told_not_to_reason_beside_tools_over_chat() {
    let rig = || shared(CHAT, "a/gpt-5.5", &json!({"maxTokens": 900}));
    let request = || TurnRequest::new("hi").thinking(Thinking::High);
    let (body, lines) = sent(rig(), request()).await;
    assert_eq!((body, lines.len()), (json!({"max_completion_tokens": 900, "reasoning_effort": "none"}), 1));
    let (body, lines) = sent(rig(), request().deny_tool("*")).await;
    assert_eq!((&body["reasoning_effort"], lines.len()), (&json!("high"), 0));
    let relayed = rig().with_row("compat", json!({"supportsReasoningEffort": true}));
    assert_eq!(sent(relayed, request()).await.0["reasoning_effort"], "high");
}

#[tokio::test]
async fn a_claude_that_thinks_unasked_shows_it_or_is_stopped() {
    let ask = async |model, level: Option<Thinking>| {
        let request = level.into_iter().fold(TurnRequest::new("hi"), TurnRequest::thinking);
        let (body, _) = sent(shared(MESSAGES, model, &json!({})), request).await;
        json!([body["thinking"], body["output_config"]["effort"]])
    };
    let shown = json!({"type": "adaptive", "display": "summarized"});
    assert_eq!(ask("a/claude-opus-5", None).await, json!([shown, null]));
    assert_eq!(ask("a/claude-opus-5", Some(Thinking::Off)).await, json!([{"type": "disabled"}, null]));
    assert_eq!(ask("a/claude-opus-5-5", Some(Thinking::Off)).await, json!([shown, "low"]));
    assert_eq!(
        ask("anthropic/claude-opus-5-5", None).await[0]["block_binding"]["prefix_mismatch_behavior"],
        "drop_block"
    );
    assert_eq!(ask("a/claude-opus-4-6", Some(Thinking::XHigh)).await[1], "max");
}
