//! Asking each model to think, and giving it its reasoning back.

use std::time::Duration;

use remount::{Event, Reason, TurnRequest, config::Thinking, testing::Reply};
use serde_json::{Value, json};

use crate::rig::*;

/// The fields of a request that are about thinking.
async fn thinking_fields(rig: Rig, model: &str, level: Thinking) -> Value {
    let model = if model.contains('/') { model.into() } else { format!("a/{model}") };
    let rig = rig.with_row("reasoning", json!(true)).serving(&model);
    answer(&rig.ask(TurnRequest::new("hi").thinking(level).deny_tool("*")).await);
    let mut body = rig.body(0);
    let usual = ["model", "stream", "messages", "input", "tools", "stream_options", "store"];
    body.as_object_mut().unwrap().retain(|name, _| !usual.contains(&&**name));
    body
}

fn plain(api: &str) -> Rig {
    Rig::new(api, [Reply::text("A")])
}

#[tokio::test]
async fn asks_for_thinking_in_each_chat_format() {
    let switch = |word| json!({"type": word});
    for (format, on, off) in [
        ("openai", json!({"reasoning_effort": "high"}), json!({})),
        ("openrouter", json!({"reasoning": {"effort": "high"}}), json!({"reasoning": {"effort": "none"}})),
        (
            "deepseek",
            json!({"thinking": switch("enabled"), "reasoning_effort": "high"}),
            json!({"thinking": switch("disabled")}),
        ),
        ("zai", json!({"thinking": switch("enabled")}), json!({"thinking": switch("disabled")})),
        ("qwen", json!({"enable_thinking": true}), json!({"enable_thinking": false})),
    ] {
        let rig = || plain(CHAT).with_row("compat", json!({"thinkingFormat": format}));
        assert_eq!(thinking_fields(rig(), "m", Thinking::High).await, on);
        assert_eq!(thinking_fields(rig(), "m", Thinking::Off).await, off);
    }
}

#[tokio::test]
async fn asks_responses_for_reasoning_that_it_can_be_given_back() {
    let expected =
        json!({"include": ["reasoning.encrypted_content"], "reasoning": {"effort": "low", "summary": "auto"}});
    assert_eq!(thinking_fields(plain(RESPONSES), "m", Thinking::Low).await, expected);
}

#[tokio::test]
async fn asks_each_claude_to_think_as_it_can() {
    let budget =
        |tokens: u32, cap: u32| json!({"max_tokens": cap, "thinking": {"type": "enabled", "budget_tokens": tokens}});
    let warm = || plain(MESSAGES).with_shared(json!({"temperature": 0.2}));
    for (model, cap) in [
        ("m", 24_576),
        ("claude-3-7-sonnet-20250219", 24_576),
        ("claude-sonnet-4-20250514", 64_000),
        ("claude-opus-4-5", 64_000),
    ] {
        assert_eq!(thinking_fields(warm(), model, Thinking::High).await, budget(16_384, cap), "{model}");
    }
    let adaptive = json!({"max_tokens": 128_000, "thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "high"}});
    for model in ["claude-opus-4-7", "us.anthropic.claude-sonnet-4-6", "claude-sonnet-5"] {
        assert_eq!(thinking_fields(warm(), model, Thinking::High).await, adaptive, "{model}");
    }
    let capped = |cap: u32| plain(MESSAGES).with_row("maxTokens", json!(cap));
    assert_eq!(thinking_fields(capped(4000), "m", Thinking::High).await, budget(3000, 4000));
    assert_eq!(thinking_fields(capped(1000), "m", Thinking::High).await, json!({"max_tokens": 1000}));
    assert_eq!(thinking_fields(warm(), "m", Thinking::Off).await, json!({"max_tokens": 8192, "temperature": 0.2}));
}

#[tokio::test]
async fn a_tool_turn_goes_on_thinking_only_if_it_began_so() {
    for (thought, goes_on) in [("Hm.", true), ("", false)] {
        let script = [
            Reply::call("note", json!({})).with_reasoning(thought),
            Reply::call("note", json!({})),
            Reply::text("Done."),
        ];
        let rig = Rig::new(MESSAGES, script).with_row("reasoning", json!(true));
        let runtime = rig.runtime();
        for _ in 0..2 {
            answer(&runtime.run(TurnRequest::new("hi").session("s").thinking(Thinking::Low)).await.unwrap());
        }
        let thinks: Vec<_> = (0..4).map(|request| rig.body(request).get("thinking").is_some()).collect();
        assert_eq!(thinks, [true, goes_on, goes_on, true]);
    }
}

#[tokio::test]
async fn gives_anthropic_its_thinking_blocks_back() {
    let block = |block| event(json!({"type": "content_block_start", "content_block": block}));
    let more = |delta| event(json!({"type": "content_block_delta", "delta": delta}));
    let stream = [
        block(json!({"type": "thinking", "thinking": ""})),
        more(json!({"thinking": "Hm."})),
        more(json!({"signature": "sig"})),
        block(json!({"type": "redacted_thinking", "data": "sealed"})),
        call(MESSAGES, 2, "{}"),
        finish(MESSAGES, "stop"),
    ];
    let rig = Rig::raw(MESSAGES, stream.concat());
    answer(&rig.run().await);
    let expected = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "call_2", "name": "note", "input": {}},
    ]);
    assert_eq!(rig.body(1)["messages"][1]["content"], expected);
}

#[tokio::test]
async fn gives_responses_its_encrypted_reasoning_back() {
    let mut item = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "sealed"});
    let end = event(json!({"type": "response.completed", "response": {"output": [item]}}));
    let rig = Rig::raw(
        RESPONSES,
        event(json!({"type": "response.output_item.done", "item": item})) + &call(RESPONSES, 1, "{}") + &end,
    );
    answer(&rig.run().await);
    item.as_object_mut().unwrap().remove("id");
    assert_eq!((&rig.body(1)["input"][1], &rig.body(1)["input"][2]["type"]), (&item, &json!("function_call")));
}

#[tokio::test]
async fn gives_chat_servers_back_what_they_sent_with_a_call() {
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let thought = json!({"google": {"thought_signature": "sealed"}});
    let signed_call = json!({"index": 1, "id": "c", "function": {"name": "note"}, "extra_content": thought});
    let stream = [
        delta(json!({"reasoning_content": "H", "reasoning_details": [detail("H", "")]})),
        delta(json!({"reasoning_content": "m.", "reasoning_details": [detail("m.", "sig")]})),
        call(CHAT, 0, "{}"),
        delta(json!({"tool_calls": [signed_call]})),
        finish(CHAT, "tool_calls"),
    ];
    let rig = Rig::raw(CHAT, stream.concat());
    answer(&rig.run().await);
    let sent = &rig.body(1)["messages"][1];
    assert_eq!(
        (&sent["reasoning_content"], &sent["reasoning_details"]),
        (&json!("Hm."), &json!([detail("Hm.", "sig")]))
    );
    assert_eq!((sent["tool_calls"][0].get("extra_content"), &sent["tool_calls"][1]["extra_content"]), (None, &thought));
}

#[tokio::test]
async fn another_models_calls_are_made_acceptable_to_gemini_and_deepseek() {
    let stand_in = json!("skip_thought_signature_validator");
    for (vendor, pointer, expected) in [
        ("google", "/messages/1/tool_calls/0/extra_content/google/thought_signature", stand_in),
        ("deepseek", "/messages/1/reasoning_content", json!(" ")),
    ] {
        let mut rig =
            Rig::new(MESSAGES, [Reply::call("note", json!({})), Reply::error(503, "Down"), Reply::text("Done.")]);
        rig.config["providers"][vendor] = rig.provider.entry(CHAT);
        answer(&rig.ask(TurnRequest::new("hi").model("a/m").fallback(format!("{vendor}/m"))).await);
        assert_eq!(rig.body(2).pointer(pointer), Some(&expected));
    }
}

#[tokio::test]
async fn deepseek_gets_reasoning_with_every_earlier_answer() {
    for (model, expected) in [("deepseek/m", json!(" ")), ("a/m", Value::Null)] {
        let rig = plain(CHAT).serving(model);
        let runtime = rig.runtime();
        for _ in 0..2 {
            answer(&runtime.run(TurnRequest::new("hi").session("s")).await.unwrap());
        }
        assert_eq!(rig.body(1)["messages"][1]["reasoning_content"], expected);
    }
}

#[tokio::test]
async fn each_model_gets_the_nearest_effort_that_it_has() {
    for (model, level, effort) in [
        ("gpt-5-2025-08-07", Thinking::Minimal, Some("minimal")),
        ("gpt-5-2025-08-07", Thinking::XHigh, Some("high")),
        ("gpt-5", Thinking::Off, None),
        ("gpt-5.5", Thinking::Off, Some("none")),
        ("gpt-5.5", Thinking::Minimal, Some("low")),
        ("gpt-5.5", Thinking::XHigh, Some("xhigh")),
        ("gpt-5.2-codex", Thinking::Off, None),
        ("gpt-6-luna", Thinking::Off, Some("none")),
        ("gpt-5.5-pro", Thinking::Low, Some("medium")),
        ("google/gemini-3-flash", Thinking::XHigh, Some("high")),
        ("deepseek/deepseek-v4-pro", Thinking::XHigh, Some("max")),
        ("mistral/mistral-small-latest", Thinking::Low, Some("high")),
        ("xai/grok-4-0709", Thinking::High, None),
        ("xai/grok-4.20-0309-reasoning", Thinking::High, None),
        ("xai/grok-4.3", Thinking::High, Some("high")),
        ("groq/openai/gpt-oss-120b", Thinking::XHigh, Some("high")),
        ("groq/qwen/qwen3-32b", Thinking::High, None),
    ] {
        let chat = thinking_fields(plain(CHAT), model, level).await;
        let responses = thinking_fields(plain(RESPONSES), model, level).await;
        let sent = [&chat["reasoning_effort"], &responses["reasoning"]["effort"]].map(Value::as_str);
        assert_eq!(sent, [effort; 2], "{model} {level:?}");
    }
}

#[tokio::test]
async fn a_recent_claude_gets_no_sampling_even_when_it_does_not_think() {
    for (model, sent) in [("claude-opus-4-6", true), ("claude-opus-4-7", false)] {
        let rig = plain(MESSAGES).with_shared(json!({"temperature": 0.2}));
        assert_eq!(thinking_fields(rig, model, Thinking::Off).await.get("temperature").is_some(), sent);
    }
}

#[tokio::test]
async fn changed_instructions_cannot_make_claude_refuse_its_earlier_thinking() {
    let (none, own_beta) = (json!({}), json!({"Anthropic-Beta": "other"}));
    for (model, reasons, headers, sifted, replays_earlier) in [
        ("anthropic/claude-opus-5-5", true, &none, true, true),
        ("anthropic/claude-opus-5-5", false, &none, false, false),
        ("anthropic/claude-opus-5-5", true, &own_beta, false, false),
        ("relay/claude-opus-5-5", true, &none, false, false),
        ("anthropic/claude-opus-4-7", true, &none, false, true),
    ] {
        let script = [Reply::text("A"), Reply::call("note", json!({})), Reply::text("B")];
        let rig = Rig::new(MESSAGES, script.map(|reply| reply.with_reasoning("Hm.")))
            .with_row("reasoning", json!(reasons))
            .with_entry("headers", headers.clone())
            .serving(model);
        let runtime = rig.runtime();
        for instructions in ["It is Monday.", "It is Tuesday."] {
            let request = TurnRequest::new("hi").session("s").instructions(instructions).thinking(Thinking::Low);
            answer(&runtime.run(request).await.unwrap());
        }
        let last = &rig.provider.requests()[2];
        let thinks = |at: usize| last.body()["messages"][at]["content"][0]["type"] == "thinking";
        assert_eq!((thinks(1), thinks(3)), (replays_earlier, true), "{model} {reasons} {headers}");
        assert_eq!(last.body()["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block", sifted);
        assert_eq!(last.header("anthropic-beta") == Some("thinking-binding-controls-2026-08-01"), sifted);
    }
}

#[tokio::test]
async fn thinking_that_a_param_asks_for_rules_out_sampling_too() {
    let rig = plain(MESSAGES).with_row("params", json!({"thinking": {"type": "enabled", "budget_tokens": 2000}}));
    let fields =
        thinking_fields(rig.with_shared(json!({"temperature": 0.2})), "claude-sonnet-4-5", Thinking::Off).await;
    assert_eq!((&fields["thinking"]["budget_tokens"], fields.get("temperature")), (&json!(2000), None));
}

#[tokio::test]
async fn a_relayed_model_that_takes_no_effort_is_only_switched_on() {
    let rig = plain(CHAT).with_row("compat", json!({"thinkingFormat": "openrouter", "supportsReasoningEffort": false}));
    assert_eq!(thinking_fields(rig, "m", Thinking::High).await, json!({"reasoning": {"enabled": true}}));
}

#[tokio::test]
async fn kimi_gets_its_stand_in_behind_a_gateway_that_has_the_field() {
    for (model, expected) in [("relay/kimi-k3", json!(" ")), ("groq/kimi-k3", json!(null))] {
        let rig = Rig::raw(CHAT, call(CHAT, 0, "{}") + &finish(CHAT, "stop")).serving(model);
        answer(&rig.run().await);
        assert_eq!(rig.body(1)["messages"][1]["reasoning_content"], expected, "{model}");
    }
}

#[tokio::test]
async fn blocks_go_back_in_the_order_in_which_they_came() {
    let block = |block| event(json!({"type": "content_block_start", "content_block": block}));
    let item = |item| event(json!({"type": "response.output_item.done", "item": item}));
    let thought = |api, signature| match api {
        MESSAGES => block(json!({"type": "thinking", "thinking": "", "signature": signature})),
        _ => item(json!({"type": "reasoning", "encrypted_content": signature})),
    };
    for api in [MESSAGES, RESPONSES] {
        let opening = if api == MESSAGES { block(json!({"type": "text"})) } else { String::new() };
        let stream = [
            thought(api, "s1"),
            call(api, 1, "{}"),
            thought(api, "s2"),
            opening,
            text(api, "And."),
            call(api, 4, "{}"),
        ];
        let rig = Rig::raw(api, stream.concat() + &finish(api, "stop"));
        answer(&rig.run().await);
        let body = rig.body(1);
        let sent = match api {
            MESSAGES => &body["messages"][1]["content"].as_array().unwrap()[..],
            _ => &body["input"].as_array().unwrap()[1..6],
        };
        let marks = ["/signature", "/encrypted_content", "/id", "/call_id", "/text", "/content/0/text"];
        let order: Vec<_> = sent.iter().filter_map(|block| marks.iter().find_map(|mark| block.pointer(mark))).collect();
        assert_eq!(order, ["s1", "call_1", "s2", "And.", "call_4"], "{api}");
    }
}

#[tokio::test]
async fn claudes_thinking_after_its_call_stays_there() {
    let block = |block| event(json!({"type": "content_block_start", "content_block": block}));
    let stream = [
        block(json!({"type": "text"})),
        text(MESSAGES, "Wait."),
        call(MESSAGES, 1, "{}"),
        block(json!({"type": "thinking", "thinking": "", "signature": "s1"})),
    ];
    let rig = Rig::raw(MESSAGES, stream.concat() + &finish(MESSAGES, "stop"));
    answer(&rig.run().await);
    let body = rig.body(1);
    let kinds: Vec<_> = body["messages"][1]["content"].as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["text", "tool_use", "thinking"]);
}

#[tokio::test]
async fn a_chat_signature_that_comes_after_the_text_and_the_calls_goes_back() {
    let sealed = json!([{"type": "reasoning.encrypted", "data": "sealed"}]);
    let stream = [text(CHAT, "Wait."), call(CHAT, 0, "{}"), delta(json!({"reasoning_details": sealed}))];
    let rig = Rig::raw(CHAT, stream.concat() + &finish(CHAT, "tool_calls"));
    answer(&rig.run().await);
    let sent = &rig.body(1)["messages"][1];
    assert_eq!((&sent["content"], &sent["reasoning_details"]), (&json!("Wait."), &sealed));
}

#[tokio::test]
async fn an_opened_thinking_block_is_output() {
    let block = |kind| event(json!({"type": "content_block_start", "content_block": {"type": kind}}));
    let item = |kind| event(json!({"type": "response.output_item.added", "item": {"type": kind}}));
    let rows = [
        (MESSAGES, block("thinking"), true),
        (MESSAGES, block("redacted_thinking"), true),
        (RESPONSES, item("reasoning"), true),
        (CHAT, text(CHAT, "<think>"), true),
        (CHAT, delta(json!({"content": [{"type": "thinking", "thinking": []}]})), true),
        (MESSAGES, block("text"), false),
        (RESPONSES, item("message"), false),
        (CHAT, delta(json!({"reasoning_content": ""})), false),
    ];
    let check = async |(api, opening, is_output): (&str, String, bool)| {
        let timeouts = json!({"firstOutputMs": 1000, "idleMs": 100});
        let result = Rig::new(api, [Reply::raw(200, &opening).stall()]).with_entry("timeouts", timeouts).run().await;
        assert_eq!(failed(&result, Reason::Timeout).contains("the output stopped"), is_output, "{opening}");
    };
    futures::future::join_all(rows.map(check)).await;
}

#[tokio::test]
async fn a_model_may_be_silent_for_longer_while_it_thinks() {
    let thought = delta(json!({"reasoning_content": "Hm."}));
    for (stream, last, patience) in [(thought.clone(), "Hm.", 300_000), (thought + &text(CHAT, "So"), "So", 120_000)] {
        // A local server always gets the longer time, so this one stands as the proxy of a remote one.
        let rig = Rig::new(CHAT, [Reply::raw(200, stream).stall()]);
        let request = json!({"proxy": {"mode": "explicit-proxy", "url": rig.provider.url()}});
        let mut rig = rig.with_entry("baseUrl", json!("http://models.example/v1")).with_entry("request", request);
        rig.config["agents"]["defaults"]["timeoutSeconds"] = json!(3600);
        let mut turn = rig.runtime().stream("hi").unwrap();
        while !matches!(turn.next().await.unwrap(), Event::Reasoning(words) | Event::Text(words) if words == last) {}
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(400)).await;
        let result = loop {
            if let Event::End(result) = turn.next().await.unwrap() {
                break result;
            }
        };
        tokio::time::resume();
        assert_eq!(failed(&result, Reason::Timeout), format!("the output stopped for {patience} ms"));
    }
}
