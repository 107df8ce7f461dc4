//! The ignored test needs an Ollama that serves `smol`, as `.ci/run` starts one.

use remount::{Reason, TurnRequest, config::Thinking, testing::Reply};
use serde_json::json;

use crate::{native::*, rig::*};

fn rig(script: impl IntoIterator<Item = Reply>) -> Rig {
    let rig = Rig::new(OLLAMA, script);
    let root = rig.provider.url();
    rig.with_entry("baseUrl", json!(root))
}

#[tokio::test]
async fn it_is_told_the_window_and_not_to_cut_the_history() {
    let rig = rig([thinks_and_calls(OLLAMA, "Hm.", "photo", 1).in_pieces(3), done(OLLAMA)])
        .with_row("contextWindow", json!(32_768))
        .with_row("reasoning", json!(true))
        .with_row(
            "params",
            json!({"temperature": 0.1, "maxTokens": 50, "keep_alive": "1h", "parallelToolCalls": false}),
        );
    answer(&rig.ask(TurnRequest::new("hi").instructions("Be brief.").thinking(Thinking::High)).await);
    assert_eq!(rig.provider.requests()[1].path(), "/api/chat");
    let mut body = rig.body(1);
    assert_eq!(body.as_object_mut().unwrap().remove("tools").unwrap()[0]["function"]["name"], "note");
    let id = &body["messages"][2]["tool_calls"][0]["id"];
    let calls = json!([{"id": id, "function": {"name": "photo", "arguments": {"n": 1}}}]);
    let expected = json!({
        "model": "m", "stream": true, "truncate": false, "shift": false, "think": true, "keep_alive": "1h",
        "options": {"num_ctx": 32_768, "num_predict": 50, "temperature": 0.1},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "", "thinking": "Hm.", "tool_calls": calls},
            {"role": "tool", "content": "a photo", "images": ["cG5n"], "tool_name": "photo", "tool_call_id": id},
        ],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn a_reply_that_is_no_answer_fails_for_its_reason() {
    let text = ollama(json!({"content": "Hal"}), None);
    let length = |prompt| json!({"done": true, "done_reason": "length", "prompt_eval_count": prompt, "eval_count": 96});
    for (reply, reason) in [
        (Reply::raw(200, &text), Reason::StreamCut),
        (Reply::raw(200, format!("{text}{}", length(100))), Reason::OutputLimit),
        (Reply::raw(200, format!("{text}{}", length(4000))), Reason::ContextOverflow),
        (Reply::raw(200, format!("{text}{}\n", json!({"error": "server busy, please try again"}))), Reason::Overloaded),
        (Reply::raw(400, r#"{"error":"the input length exceeds the context length"}"#), Reason::ContextOverflow),
        (Reply::raw(404, r#"{"error":"model 'm' not found"}"#), Reason::ModelNotFound),
    ] {
        failed(&rig([reply]).run().await, reason);
    }
}

#[tokio::test]
#[ignore = "needs Ollama at REMOUNT_TEST_OLLAMA_URL"]
async fn a_real_ollama_answers_and_reports_an_overflow() {
    let url = std::env::var("REMOUNT_TEST_OLLAMA_URL").expect("REMOUNT_TEST_OLLAMA_URL names the server");
    let mut rig = Rig::new(CHAT, [Reply::call("note", json!({"n": 1})), Reply::error(503, "Service unavailable")]);
    let params = json!({"temperature": 0, "maxTokens": 24, "num_ctx": 512, "num_thread": 1});
    let row = json!({"id": "smol", "params": params});
    rig.config["providers"]["ollama"] = json!({"baseUrl": url, "models": [row]});
    rig.config["tools"] = json!({"byProvider": {"ollama": {"deny": ["*"]}}});
    rig.config["agents"]["defaults"]["timeoutSeconds"] = json!(300);

    let question = || TurnRequest::new("What is the capital of France?").instructions("Answer in one sentence.");
    let result = rig.ask(question().model("ollama/smol")).await;
    assert!(answer(&result).contains("Paris") && result.token_usage.prompt > 0 && result.token_usage.completion > 0);

    let result = rig.ask(question().model("a/m").fallback("ollama/smol")).await;
    assert!(result.tags.model_fallback && !result.final_response.is_empty(), "{:?}", result.debug_trace);

    // Each digit is a token, so this passes the estimate and is the server's to refuse.
    let result = rig.ask(TurnRequest::new("7".repeat(600)).model("ollama/smol")).await;
    assert!(failed(&result, Reason::ContextOverflow).contains("exceeds the context length"));
}
