//! What each format sends.

use remount::{
    Media, Runtime, ToolCall, TurnRequest,
    testing::Reply,
    tool::{ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

use crate::rig::*;

const IMAGE_URL: &str = "data:image/png;base64,cG5n";

/// The second request of a turn with instructions, an image, reasoning, and a tool that gives an image.
async fn full_request(api: &str) -> Value {
    let call = ToolCall::new("c1", "photo", json!({"n": 1}));
    let rig = Rig::new(api, [Reply::text("Wait.").with_call(call), Reply::text("Done.")]);
    let rig = rig.with_row("input", json!(["text", "image"])).with_row("maxTokens", json!(500));
    let result = rig.ask(TurnRequest::new("Look.").media(png()).instructions("Be brief.").deny_tool("note")).await;
    assert_eq!(answer(&result), "Done.");
    rig.body(1)
}

fn schema() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}})
}

#[tokio::test]
async fn writes_chat_completions() {
    let image = json!({"type": "image_url", "image_url": {"url": IMAGE_URL}});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true}, "max_tokens": 500,
        "tools": [{"type": "function", "function": {"name": "photo", "description": "Takes a photo.", "parameters": schema()}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Look."}, image]},
            {"role": "assistant", "content": "Wait.", "tool_calls": [
                {"type": "function", "id": "c1", "function": {"name": "photo", "arguments": "{\"n\":1}"}},
            ]},
            {"role": "tool", "tool_call_id": "c1", "content": "a photo"},
            {"role": "user", "content": [{"type": "text", "text": "The tool results above came with these files:"}, image]},
        ],
    });
    assert_eq!(full_request(CHAT).await, expected);
}

#[tokio::test]
async fn writes_responses() {
    let image = json!({"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"});
    let expected = json!({
        "model": "m", "stream": true, "store": false, "max_output_tokens": 500, "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "photo", "description": "Takes a photo.", "parameters": schema(), "strict": false}],
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Look."}, image]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
            {"type": "function_call", "call_id": "c1", "name": "photo", "arguments": "{\"n\":1}"},
            {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "a photo"}, image]},
        ],
    });
    assert_eq!(full_request(RESPONSES).await, expected);
}

#[tokio::test]
async fn writes_messages() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}});
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 500, "system": "Be brief.",
        "tools": [{"name": "photo", "description": "Takes a photo.", "input_schema": schema()}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Look."}, image]},
            {"role": "assistant", "content": [
                {"type": "text", "text": "Wait."},
                {"type": "tool_use", "id": "c1", "name": "photo", "input": {"n": 1}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c1", "is_error": false, "content": [{"type": "text", "text": "a photo"}, image]},
            ]},
        ],
    });
    assert_eq!(full_request(MESSAGES).await, expected);
}

#[tokio::test]
async fn params_enter_the_body_but_cannot_replace_the_turn() {
    for (api, cap) in APIS.into_iter().zip(["max_tokens", "max_output_tokens", "max_tokens"]) {
        let params = json!({
            "temperature": 0.5, "max_tokens": 99, "stream": false, "model": "other", "tools": [1],
            "tool_choice": "auto", "extra_body": {"store": null},
        });
        let rig = Rig::new(api, [Reply::text("A")]).with_row("params", params).with_row("maxTokens", json!(500));
        answer(&rig.ask(TurnRequest::new("hi").deny_tool("*")).await);
        let mut body = rig.body(0);
        body.as_object_mut().unwrap().retain(|name, _| !["messages", "input", "stream_options"].contains(&&**name));
        assert_eq!(body, json!({"model": "m", "stream": true, "temperature": 0.5, cap: 99}));
    }
}

#[tokio::test]
async fn follows_the_chat_compat_switches() {
    let compat = json!({
        "supportsDeveloperRole": true, "supportsStore": true, "supportsUsageInStreaming": false,
        "supportsStrictMode": true, "supportsTemperature": false, "maxTokensField": "max_completion_tokens",
        "requiresStringContent": true, "requiresToolResultName": true,
    });
    let rig = Rig::new(CHAT, [Reply::call("photo", json!({})), Reply::text("Done.")])
        .with_row("compat", compat)
        .with_row("params", json!({"temperature": 1, "maxTokens": 50}));
    answer(&rig.ask(TurnRequest::new("hi").instructions("Be brief.")).await);
    let body = rig.body(1);
    let messages = body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["developer", "user", "assistant", "tool"]);
    assert!(messages.iter().all(|message| message["content"].is_string()));
    assert_eq!((&messages[3]["name"], &body["tools"][0]["function"]["strict"]), (&json!("photo"), &json!(false)));
    assert_eq!((&body["store"], &body["max_completion_tokens"]), (&json!(false), &json!(50)));
    assert!(["stream_options", "temperature", "max_tokens"].iter().all(|field| body.get(field).is_none()));
}

#[tokio::test]
async fn a_results_files_follow_an_assistant_message_where_the_server_needs_one() {
    let rig = Rig::new(CHAT, [Reply::call("photo", json!({})), Reply::text("Done.")])
        .with_row("compat", json!({"requiresAssistantAfterToolResult": true}));
    answer(&rig.run().await);
    let roles: Vec<_> = rig.body(1)["messages"].as_array().unwrap().iter().map(|it| it["role"].clone()).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
}

#[tokio::test]
async fn a_pdf_is_sent_as_a_document() {
    let (filename, file_data) = ("document.pdf", "data:application/pdf;base64,cGRm");
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "cGRm"});
    for (api, list, expected) in [
        (CHAT, "messages", json!({"type": "file", "file": {"filename": filename, "file_data": file_data}})),
        (RESPONSES, "input", json!({"type": "input_file", "filename": filename, "file_data": file_data})),
        (MESSAGES, "messages", json!({"type": "document", "source": source})),
    ] {
        let rig = Rig::new(api, [Reply::text("A")]).serving("openrouter/m");
        answer(&rig.ask(TurnRequest::new("Read.").media(Media::new("application/pdf", b"pdf"))).await);
        assert_eq!(rig.body(0)[list][0]["content"][1], expected);
    }
}

#[tokio::test]
async fn a_failed_tools_image_follows_the_results_for_anthropic() {
    let calls = Reply::call("blur", json!({})).with_call(ToolCall::new("", "blur", json!({})));
    let rig = Rig::new(MESSAGES, [calls, Reply::text("Done.")]);
    let blur = |_| async { Ok(ToolOutput::error("out of focus").with_media(png())) };
    let runtime = Runtime::builder(rig.loaded()).tool(ToolSpec::new("blur", "Fails.", schema()), blur);
    answer(&runtime.build().unwrap().run("hi").await.unwrap());
    let blocks = rig.body(1)["messages"][2]["content"].take();
    let kinds: Vec<_> = blocks.as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["tool_result", "tool_result", "image", "image"]);
    assert_eq!(blocks[0]["content"], json!([{"type": "text", "text": "out of focus"}]));
    assert_eq!(blocks[0]["is_error"], true);
}

#[tokio::test]
async fn a_recent_gpt_is_told_which_of_its_messages_were_answers() {
    for (model, phases) in [("a/gpt-5.4", json!(["commentary", "final_answer"])), ("a/gpt-5", json!([null, null]))] {
        let call = Reply::text("Wait.").with_call(ToolCall::new("", "note", json!({})));
        let rig = Rig::new(RESPONSES, [call, Reply::text("Done.")]).serving(model);
        let runtime = rig.runtime();
        for _ in 0..2 {
            answer(&runtime.run(TurnRequest::new("hi").session("s")).await.unwrap());
        }
        let input = &rig.body(2)["input"];
        assert_eq!(json!([input[1]["phase"], input[4]["phase"]]), phases);
    }
}

#[tokio::test]
async fn the_later_output_cap_wins_under_any_of_its_names() {
    for (of_provider, of_row, sent) in [
        (json!({"max_tokens": 100}), json!({"maxTokens": 5000}), "max_tokens"),
        (json!({"maxTokens": 100}), json!({"max_tokens": 5000}), "max_tokens"),
        (json!({"max_completion_tokens": 100}), json!({"max_tokens": 5000}), "max_completion_tokens"),
        (
            json!({}),
            json!({"extra_body": {"max_tokens": null, "max_completion_tokens": 5000}}),
            "max_completion_tokens",
        ),
    ] {
        let rig = Rig::new(CHAT, [Reply::text("A")]).with_entry("params", of_provider).with_row("params", of_row);
        answer(&rig.ask(TurnRequest::new("hi")).await);
        assert_eq!(rig.body(0)[sent], 5000);
    }
}

#[tokio::test]
async fn a_replys_blocks_go_back_in_their_order() {
    use remount::{Message, Part, Role, ToolCall};

    let item = json!({"type": "reasoning", "encrypted_content": "s"});
    let block = json!({"type": "thinking", "thinking": "Hm.", "signature": "s"});
    for (api, thinks, list, expected) in [
        (
            RESPONSES,
            json!({"type": "response.output_item.done", "item": item}),
            "/input",
            &["message", "message", "reasoning", "function_call", "reasoning", "message", "function_call"][..],
        ),
        (
            MESSAGES,
            json!({"type": "content_block_start", "content_block": block}),
            "/messages/1/content",
            &["text", "thinking", "tool_use", "thinking", "text", "tool_use"],
        ),
    ] {
        let rig = Rig::raw(api, event(thinks) + &event(json!({"type": "content_block_stop"})) + &says(api, "Yes."));
        let thought = rig.run().await.messages[1].parts()[0].clone();
        let (text, call) = (|| Part::Text("So.".into()), |id| Part::Call(ToolCall::new(id, "note", json!({}))));
        let reply = Message::new(Role::Assistant, [text(), thought.clone(), call("a"), thought, text(), call("b")]);
        answer(&rig.ask(TurnRequest::new("Go on.").history(vec![Message::user("hi"), reply])).await);
        let body = rig.body(1);
        let kinds: Vec<_> = body.pointer(list).unwrap().as_array().unwrap().iter().map(|it| &it["type"]).collect();
        assert_eq!(kinds[..expected.len()], *expected, "{api}");
    }
}

#[tokio::test]
async fn a_later_step_that_repeats_an_earlier_turns_call_id_gets_another() {
    let step = |index| Reply::raw(200, call(CHAT, index, &format!(r#"{{"n":{index}}}"#)) + &finish(CHAT, "tool_calls"));
    let rig = Rig::new(CHAT, [step(0), Reply::text("One."), step(1), step(0), Reply::text("Two.")]);
    let runtime = rig.runtime();
    for _ in 0..2 {
        answer(&runtime.run(TurnRequest::new("hi").session("s")).await.unwrap());
    }
    let body = rig.body(4);
    let ids = |pointer| -> Vec<_> {
        body["messages"].as_array().unwrap().iter().filter_map(|it| it.pointer(pointer)).collect()
    };
    let calls = ids("/tool_calls/0/id");
    assert_eq!(calls, ids("/tool_call_id"));
    assert_eq!(calls[..2], ["call_0", "call_1"]);
    assert!(!calls[..2].contains(&calls[2]));
}
