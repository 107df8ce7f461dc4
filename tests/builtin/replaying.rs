//! What each model needs of the steps before, on whichever host.

use remount::{
    Media, Reason, TurnRequest,
    config::Thinking,
    testing::Reply,
    tool::{ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

use crate::rig::*;

/// The request with which `model` takes over a call of Claude's.
async fn taking_over(api: &str, model: &str) -> Value {
    let mut rig = Rig::new(MESSAGES, [Reply::call("note", json!({})), Reply::error(503, "Down"), Reply::text("Done.")]);
    rig.config["providers"][model.split('/').next().unwrap()] = rig.provider.entry(api);
    answer(&rig.ask(TurnRequest::new("hi").model("a/m").fallback(model)).await);
    rig.body(2)
}

#[tokio::test]
async fn stand_ins_follow_the_model_to_any_host() {
    let stand_in = "skip_thought_signature_validator";
    let signature = "/messages/1/tool_calls/0/extra_content/google/thought_signature";
    for (api, model, pointer, expected) in [
        (CHAT, "relay/gemini-3.5-flash", signature, Some(stand_in)),
        (CHAT, "relay/gemini-2.5-pro", signature, None),
        (CHAT, "openrouter/google/gemini-3.5-flash", "/messages/1/reasoning_details/0/data", Some(stand_in)),
        (CHAT, "relay/deepseek-v4-pro", "/messages/1/reasoning_content", Some(" ")),
        (MESSAGES, "relay/deepseek-v4-pro", "/messages/1/content/0/thinking", Some(" ")),
        (MESSAGES, "kimi/k3", "/messages/1/content/0/thinking", Some(" ")),
        (MESSAGES, "relay/glm-5.2", "/messages/1/content/0/thinking", None),
        (RESPONSES, "relay/deepseek-v4-pro", "/input/1/content/0/type", Some("reasoning_text")),
        (RESPONSES, "relay/gpt-6.2", "/input/1/status", Some("completed")),
        (RESPONSES, "relay/gpt-5.5", "/input/1/status", None),
    ] {
        assert_eq!(taking_over(api, model).await.pointer(pointer).and_then(Value::as_str), expected, "{model}");
    }
}

#[tokio::test]
async fn a_call_without_text_has_the_content_that_its_server_takes() {
    for (model, content) in
        [("groq/m", None), ("relay/gemini-2.5-pro", None), ("mistral/m", Some(json!(""))), ("b/m", Some(json!(null)))]
    {
        assert_eq!(taking_over(CHAT, model).await["messages"][1].get("content"), content.as_ref(), "{model}");
    }
}

#[tokio::test]
async fn openrouters_signature_follows_a_call_whose_id_is_rewritten() {
    let id = format!("tool_note_{}", "x".repeat(40));
    let stream = delta(json!({
        "tool_calls": [{"index": 0, "id": id, "function": {"name": "note", "arguments": "{}"}}],
        "reasoning_details": [{"type": "reasoning.encrypted", "id": id, "data": "sealed"}],
    }));
    let rig = Rig::raw(CHAT, stream + &finish(CHAT, "tool_calls")).serving("openrouter/google/gemini-3.5-flash");
    answer(&rig.run().await);
    let sent = &rig.body(1)["messages"][1];
    let expected = json!([{"type": "reasoning.encrypted", "id": sent["tool_calls"][0]["id"], "data": "sealed"}]);
    assert_eq!(sent["reasoning_details"], expected);
}

#[tokio::test]
async fn chat_reasoning_goes_back_in_the_form_in_which_it_came() {
    for (field, form) in [
        ("reasoning", json!("Hm.")),
        ("reasoning_text", json!("Hm.")),
        ("content", json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}])),
        ("content", json!("<think>Hm.</think>So.")),
        ("content", json!("<|channel>thought\nHm.<channel|>So.")),
    ] {
        let rig = Rig::raw(CHAT, delta(json!({field: form})) + &call(CHAT, 0, "{}") + &finish(CHAT, "tool_calls"));
        assert_eq!(reasoning(&rig.run().await).trim(), "Hm.");
        assert_eq!(rig.body(1)["messages"][1][field], form);
    }
}

#[tokio::test]
async fn responses_reasoning_goes_back_if_it_is_plain_or_sealed_late() {
    let done = |item: &Value| event(json!({"type": "response.output_item.done", "item": item}));
    let plain = json!({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]});
    let sealed = json!({"type": "reasoning", "summary": [], "encrypted_content": "sealed"});
    for (first, last) in [(&plain, &plain), (&json!({"type": "reasoning", "summary": []}), &sealed)] {
        let end = event(json!({"type": "response.completed", "response": {"output": [last]}}));
        let rig = Rig::raw(RESPONSES, done(first) + &call(RESPONSES, 1, "{}") + &end);
        answer(&rig.run().await);
        let input = &rig.body(1)["input"];
        assert_eq!((&input[1], &input[2]["type"]), (last, &json!("function_call")));
    }
}

#[tokio::test]
async fn a_closing_tag_alone_ends_reasoning_unless_the_answer_is_about_it() {
    for (content, level, thought, said) in [
        ("1 < 2.</think>\n\nYes.", Thinking::Low, "1 < 2.", "Yes."),
        ("Write `</think>`.", Thinking::Low, "", "Write `</think>`."),
        ("Use <think>x</think>.", Thinking::Low, "", "Use <think>x</think>."),
        ("End in </think>.", Thinking::Off, "", "End in </think>."),
        ("It ends in </", Thinking::Low, "", "It ends in </"),
    ] {
        for pieces in [vec![content.to_owned()], content.chars().map(String::from).collect()] {
            let stream: String = pieces.iter().map(|piece| text(CHAT, piece)).collect();
            let rig = Rig::raw(CHAT, stream + &finish(CHAT, "stop")).with_row("reasoning", json!(true));
            let result = rig.ask(TurnRequest::new("hi").thinking(level)).await;
            assert_eq!((&*reasoning(&result), answer(&result)), (thought, said));
        }
    }
}

#[tokio::test]
async fn claudes_own_hosts_are_asked_to_stream_arguments() {
    for (model, expected) in [("anthropic/claude-opus-4-7", json!(true)), ("relay/claude-opus-4-7", json!(null))] {
        assert_eq!(taking_over(MESSAGES, model).await["tools"][0]["eager_input_streaming"], expected);
    }
}

fn image(width: u32) -> Media {
    let header = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &[0, 0, 0, 1, 8, 0, 0, 0, 0]].concat();
    Media::new("image/png", &header)
}

#[tokio::test]
async fn claude_is_not_sent_an_image_that_is_too_wide() {
    for (count, width, is_taken) in [(20, 8000, true), (1, 8001, false), (21, 2000, true), (21, 2001, false)] {
        let rig = Rig::new(MESSAGES, [Reply::text("A")]).serving("a/claude-opus-4-7");
        let result =
            rig.ask(vec![image(width); count].into_iter().fold(TurnRequest::new("hi"), TurnRequest::media)).await;
        assert_eq!(
            result.debug_trace[0].reason,
            (!is_taken).then_some(Reason::MissingCapability),
            "{count} of {width}"
        );
    }
}

#[tokio::test]
async fn a_long_run_of_large_screenshots_stays_within_claudes_twenty() {
    let sawtooth: Vec<_> = (0..=20).chain(10..=20).chain(10..=12).collect();
    for (width, expected) in [(2001, sawtooth), (2000, (0..35).collect())] {
        let calls = (0..34).map(|n| Reply::call("screen", json!({"n": n})).with_reasoning("Hm."));
        let rig = Rig::new(MESSAGES, calls.chain([Reply::text("Done.")])).serving("a/claude-opus-5-5");
        let screen = move |_| async move { Ok(ToolOutput::text("a screen").with_media(image(width))) };
        let runtime = rig.builder().tool(ToolSpec::new("screen", "Looks.", json!({})), screen).build().unwrap();
        answer(&runtime.run("hi").await.unwrap());
        let count = |request: usize, word: &str| rig.body(request)["messages"].to_string().matches(word).count();
        assert_eq!(Vec::from_iter((0..35).map(|request| count(request, "image/png"))), expected);
        // Only the thinking that came after the last change may go back.
        assert_eq!(count(34, "Hm."), if width > 2000 { 2 } else { 34 });
    }
}

#[tokio::test]
async fn opencode_is_told_the_session_but_not_its_name() {
    let rig = Rig::new(CHAT, [Reply::text("A")]).serving("opencode-go/m");
    answer(&rig.ask(TurnRequest::new("hi").session("ada")).await);
    assert!(rig.provider.requests()[0].header("x-opencode-session").is_some_and(|name| name != "ada"));
}

#[tokio::test]
async fn a_model_that_signs_nothing_over_messages_keeps_its_thinking() {
    let block = json!({"type": "thinking", "thinking": "Plan A.", "signature": ""});
    let opening = event(json!({"type": "content_block_start", "index": 0, "content_block": block}));
    let step = opening + &call(MESSAGES, 1, "{}") + &finish(MESSAGES, "stop");
    for (model, is_kept) in [("a/qwen3.8-max", true), ("a/claude-sonnet-4-5", false)] {
        let rig = Rig::raw(MESSAGES, &step).with_row("reasoning", json!(true)).serving(model);
        answer(&rig.ask(TurnRequest::new("hi").thinking(Thinking::Low)).await);
        let body = rig.body(1);
        assert_eq!((body["messages"][1]["content"][0] == block, body["thinking"].is_object()), (is_kept, is_kept));
    }
}
