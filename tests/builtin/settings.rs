//! An agent's `params`, in each api's words and within what each model takes.

use remount::{Suppose, TurnRequest, config::Thinking};
use serde_json::{Value, json};

use crate::{native::*, rig::*};

fn rig(api: &str) -> Rig {
    let rig = Rig::new(api, [done(api)]);
    // Under `/v1`, Ollama speaks chat.
    let root = rig.provider.url();
    if api == OLLAMA { rig.with_entry("baseUrl", json!(root)) } else { rig }
}

fn shared(api: &str, model: &str, params: &Value) -> Rig {
    rig(api).serving(model).with_shared(params.clone())
}

fn own(api: &str, model: &str, params: Value) -> Rig {
    rig(api).with_row("params", params).serving(model)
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
        (MESSAGES, "kimi/k3-256k", None, json!({"temperature": 0.2})),
        (CHAT, "groq/m", None, json!({"top_k": 4, "min_p": 0.1, "num_ctx": 8192, "presence_penalty": 1})),
        (CHAT, "xai/grok-4-fast-non-reasoning", None, json!({"stop": "x", "frequency_penalty": 0.1})),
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
    for (model, taken) in [
        ("cerebras/m", json!({"temperature": 1.8, "presence_penalty": 1})),
        ("deepseek/m", json!({"stop": ["1", "2", "3", "4", "5"]})),
        ("mistral/m", json!({"top_k": 4, "stop": ["1", "2", "3", "4", "5"]})),
    ] {
        assert_eq!(fields(CHAT, model, &taken).await, taken);
    }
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

#[tokio::test]
async fn thinking_gives_way_to_a_rows_own_sampling() {
    let request = || TurnRequest::new("hi").thinking(Thinking::High);
    for (api, model, expected) in [
        (MESSAGES, "a/claude-opus-4-5", json!({"max_tokens": 64_000, "temperature": 0.2})),
        (MESSAGES, "a/claude-sonnet-4-6", json!({"max_tokens": 128_000, "temperature": 0.2})),
        (RESPONSES, "a/gpt-5.5", json!({"reasoning": {"effort": "none"}, "temperature": 0.2})),
        (CHAT, "a/gpt-5.2", json!({"reasoning_effort": "none", "temperature": 0.2})),
    ] {
        let rig = own(api, model, json!({"temperature": 0.2}));
        let (body, lines) = sent(rig, request()).await;
        assert_eq!(body, expected);
        assert!(lines.len() == 1 && lines[0].starts_with("thinking is turned off"), "{model}: {lines:?}");
    }
    let (body, lines) = sent(own(MESSAGES, "a/claude-opus-4-5", json!({"temperature": 1})), request()).await;
    assert_eq!((&body["temperature"], &body["thinking"]["type"], lines.len()), (&json!(1), &json!("enabled"), 0));
}

#[tokio::test]
async fn a_rows_own_sampling_goes_with_a_warning_to_a_model_that_refuses_it() {
    for (api, model) in [(MESSAGES, "a/claude-opus-4-7"), (RESPONSES, "a/gpt-5")] {
        let rig = own(api, model, json!({"temperature": 0.2}));
        let warnings = format!("{:?}", rig.runtime().warnings());
        assert!(warnings.contains("is known to refuse it"), "{model}: {warnings}");
        let (body, lines) = sent(rig, TurnRequest::new("hi").thinking(Thinking::Low)).await;
        assert_eq!((&body["temperature"], lines.len()), (&json!(0.2), 0));
    }
}

#[tokio::test]
async fn no_param_leaves_a_request_without_a_line() {
    let written = json!({
        "temperature": 0.25, "top_p": 0.35, "top_k": 41, "seed": 4242, "frequency_penalty": 0.45, "presence_penalty": 0.55,
        "user": "user!", "metadata": {"a": "metadata!"}, "service_tier": "flex", "verbosity": "terse", "min_p": 0.65,
        "chat_template_kwargs": {"enable_thinking": "kwargs!"}, "enable_thinking": "switch!", "model": "model!",
        "num_ctx": 77_777, "house_style": "style!", "logit_bias": {"1": 0.75}, "prompt_cache_retention": "24h",
    });
    for (api, model) in [
        (GEMINI, "a/gemini-3.5-flash"),
        (BEDROCK, "a/us.anthropic.claude-sonnet-4-5"),
        (BEDROCK, "a/us.amazon.nova-2-lite-v1:0"),
        (BEDROCK, "a/us.openai.gpt-5.5"),
        (OLLAMA, "a/m"),
        (CHAT, "a/m"),
        (MESSAGES, "a/claude-opus-4-5"),
        ("openai-chatgpt-responses", "a/gpt-5.5"),
    ] {
        let mut for_model = shared(api, model, &json!({}));
        for_model.config["agents"]["defaults"]["models"] = json!({model: {"params": written}});
        for rig in [shared(api, model, &written), own(api, model, written.clone()), for_model] {
            let (body, lines) = sent(rig, TurnRequest::new("hi").thinking(Thinking::Low)).await;
            for (name, value) in written.as_object().unwrap() {
                let is_told = lines.iter().any(|line| line.starts_with(&format!("{name} is left out")));
                assert_ne!(body.to_string().contains(&value.to_string()), is_told, "{model} {name}: {body} {lines:?}");
            }
        }
    }
}

#[tokio::test]
async fn bedrock_asks_each_makers_model_to_think_in_its_own_field() {
    let nova = |effort| json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}});
    for (model, params, expected) in [
        ("a/us.amazon.nova-2-lite-v1:0", json!({}), nova("high")),
        ("a/us.amazon.nova-2-lite-v1:0", json!({"maxTokens": 900}), nova("medium")),
        ("a/openai.gpt-oss-120b-1:0", json!({}), json!({"reasoning_effort": "high"})),
        ("a/us.openai.gpt-5.5", json!({}), json!({"reasoning": {"effort": "high"}})),
        ("a/m", json!({}), Value::Null),
    ] {
        let rig = rig(BEDROCK).with_row("reasoning", json!(true)).with_shared(params);
        let (body, lines) = sent(rig.serving(model), TurnRequest::new("hi").thinking(Thinking::High)).await;
        assert_eq!((&body["additionalModelRequestFields"], lines.len()), (&expected, expected.is_null().into()));
    }
}

#[tokio::test]
async fn cohere_gets_one_of_its_two_efforts() {
    for (level, effort) in [(Thinking::Off, "none"), (Thinking::Low, "high")] {
        let rig = rig(CHAT).with_row("reasoning", json!(true)).serving("cohere/m");
        assert_eq!(sent(rig, TurnRequest::new("hi").thinking(level)).await.0["reasoning_effort"], effort);
    }
}

#[tokio::test]
async fn kimi_and_gemma_get_only_the_thinking_fields_that_they_have() {
    let minimal =
        json!({"generationConfig": {"thinkingConfig": {"includeThoughts": true, "thinkingLevel": "MINIMAL"}}});
    for (api, model, expected) in [
        (CHAT, "moonshot/kimi-k2.6", json!({"thinking": {"type": "enabled"}})),
        (CHAT, "moonshot/kimi-k2.7-code", json!({})),
        (CHAT, "moonshot/kimi-k3", json!({"reasoning_effort": "low"})),
        (GEMINI, "google/gemma-4-31b-it", minimal),
    ] {
        let rig = rig(api).with_row("reasoning", json!(true)).serving(model);
        let (mut body, _) = sent(rig, TurnRequest::new("hi").thinking(Thinking::Low)).await;
        body.as_object_mut().unwrap().remove("contents");
        assert_eq!(body, expected, "{model}");
    }
}

#[tokio::test]
async fn a_gpt_that_cannot_use_tools_over_chat_draws_a_warning() {
    for (api, model, warns) in
        [(CHAT, "a/gpt-5.5-pro", true), (CHAT, "a/gpt-5.5", false), (RESPONSES, "a/gpt-5.5-pro", false)]
    {
        let warnings = format!("{:?}", rig(api).serving(model).runtime().warnings());
        assert_eq!(warnings.contains("cannot stop reasoning"), warns, "{model}: {warnings}");
    }
}

#[tokio::test]
async fn openais_models_are_known_under_a_relays_prefix() {
    for model in ["a/openai.gpt-5.2", "a/us.openai.gpt-5.2", "a/databricks-gpt-5", "a/ft:o4-mini:acme::x"] {
        let body = fields(CHAT, model, &json!({"maxTokens": 900, "stop": "x"})).await;
        assert_eq!(body, json!({"max_completion_tokens": 900}), "{model}");
    }
}

#[tokio::test]
async fn from_gpt_6_2_the_instructions_lead_the_input() {
    let lead =
        json!({"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]});
    for (model, leads) in [("a/gpt-6.1-sol", false), ("a/gpt-6.2-sol", true)] {
        let rig = Rig::new(RESPONSES, [thinks_and_calls(RESPONSES, "Hm.", "note", 1), done(RESPONSES)]).serving(model);
        answer(&rig.ask(TurnRequest::new("hi").instructions("Be brief.")).await);
        for body in [rig.body(0), rig.body(1)] {
            assert_eq!((body["input"][0] == lead, body.get("instructions").is_none()), (leads, leads), "{body}");
            assert_eq!(body.to_string().matches("Be brief.").count(), 1);
        }
    }
}
