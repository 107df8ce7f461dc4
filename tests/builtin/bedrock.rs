use remount::{Media, Reason, TurnRequest, config::Thinking, testing::Reply};
use serde_json::json;

use crate::{native::*, rig::*};

const CLAUDE: &str = "a/us.anthropic.claude-sonnet-4-5-20250929-v1:0";

#[tokio::test]
async fn claude_thinks_calls_and_caches() {
    let rig = Rig::new(BEDROCK, [thinks_and_calls(BEDROCK, "Hm.", "photo", 1).in_pieces(5), done(BEDROCK)]);
    let rig = rig.with_shared(json!({"temperature": 0.2, "maxTokens": 8000})).serving(CLAUDE);
    let result = rig.ask(TurnRequest::new("hi").instructions("Be brief.").thinking(Thinking::Low)).await;
    assert_eq!((answer(&result), &*reasoning(&result)), ("Done.", "Hm."));

    let request = &rig.provider.requests()[1];
    assert_eq!(request.path(), "/v1/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream");
    assert_eq!(request.key(), Some(&*rig.provider.key()));
    let (body, point) = (request.body(), json!({"cachePoint": {"type": "default"}}));
    assert_eq!(body["system"], json!([{"text": "Be brief."}, point]));
    assert_eq!(body["inferenceConfig"], json!({"maxTokens": 8000}));
    assert_eq!(body["additionalModelRequestFields"], json!({"thinking": {"type": "enabled", "budget_tokens": 2048}}));
    let id = &body["messages"][1]["content"][1]["toolUse"]["toolUseId"];
    let thought = json!({"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "signed Hm."}}});
    let content = json!([{"text": "a photo"}, {"image": {"format": "png", "source": {"bytes": "cG5n"}}}]);
    let expected = json!([
        {"role": "user", "content": [{"text": "hi"}]},
        {"role": "assistant", "content": [thought, {"toolUse": {"toolUseId": id, "name": "photo", "input": {"n": 1}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": content}}, point]},
    ]);
    assert_eq!(body["messages"], expected);
}

#[tokio::test]
async fn another_makers_model_gets_its_params_and_none_of_claudes() {
    let params =
        json!({"temperature": 0.2, "stop": ["END"], "parallelToolCalls": false, "min_p": 0.1, "guardrailConfig": {}});
    let rig = Rig::new(BEDROCK, [done(BEDROCK)]).with_row("params", params);
    answer(&rig.ask(TurnRequest::new("").media(Media::new("application/pdf", b"%PDF"))).await);
    let body = rig.body(0);
    assert_eq!(body["inferenceConfig"], json!({"temperature": 0.2, "stopSequences": ["END"]}));
    assert_eq!((&body["additionalModelRequestFields"], &body["guardrailConfig"]), (&json!({"min_p": 0.1}), &json!({})));
    let content = &body["messages"][0]["content"];
    assert!(content[0]["document"]["format"] == "pdf" && content[1]["text"].is_string(), "{content}");
    assert!(!body.to_string().contains("cachePoint"));
}

#[tokio::test]
async fn usage_comes_last_and_holds_the_cache() {
    let usage = json!({"inputTokens": 3, "outputTokens": 4, "cacheReadInputTokens": 50, "cacheWriteInputTokens": 7});
    let own_tool = json!({"toolUse": {"toolUseId": "t", "name": "nova_grounding", "type": "server_tool_use"}});
    let frames = [
        converse("contentBlockStart", json!({"contentBlockIndex": 0, "start": own_tool})),
        converse_delta(0, json!({"toolUse": {"input": "{}"}})),
        converse("somethingNew", json!({})),
        converse_delta(1, json!({"text": "Hi"})),
        converse_stop("end_turn"),
        converse("metadata", json!({"usage": usage})),
    ];
    let result = Rig::raw(BEDROCK, frames.concat()).run().await;
    let usage = result.token_usage;
    assert_eq!(
        (answer(&result), usage.prompt, usage.cached, usage.cache_write, usage.completion),
        ("Hi", 60, 50, 7, 4)
    );
}

#[tokio::test]
async fn a_reply_that_is_no_answer_fails_for_its_reason() {
    let text = converse_delta(0, json!({"text": "Hal"}));
    let exception = |name, message: &str| {
        let payload = json!({"message": message}).to_string();
        aws_frame(&[(":message-type", "exception"), (":exception-type", name)], payload.as_bytes())
    };
    let mut damaged = converse_stop("end_turn");
    damaged[20] ^= 1;
    for (rest, reason) in [
        (converse_stop("end_turn")[..30].to_vec(), Reason::StreamCut),
        (damaged, Reason::MalformedOutput),
        (converse_stop("max_tokens"), Reason::OutputLimit),
        (converse_stop("guardrail_intervened"), Reason::ContentPolicy),
        (converse_stop("model_context_window_exceeded"), Reason::ContextOverflow),
        (exception("throttlingException", "Too many tokens, please wait before trying again."), Reason::RateLimit),
        (exception("validationException", "Input is too long for requested model."), Reason::ContextOverflow),
        (exception("validationException", "The value at messages.1 is odd."), Reason::BadRequest),
        (exception("modelStreamErrorException", "Something broke."), Reason::ServerError),
    ] {
        failed(&Rig::raw(BEDROCK, [&text[..], &rest].concat()).run().await, reason);
    }
    failed(&Rig::raw(BEDROCK, r#"{"error": {"message": "Rate limit exceeded"}}"#).run().await, Reason::RateLimit);
    let result = Rig::raw(BEDROCK, &text).with_limit("eventBytes", 40).run().await;
    assert!(failed(&result, Reason::MalformedOutput).contains("eventBytes"));
}

#[tokio::test]
async fn the_trace_has_the_requests_id() {
    for (reply, reason) in [(Reply::raw(429, "{}"), Reason::RateLimit), (Reply::raw(200, ""), Reason::StreamCut)] {
        let result = Rig::new(BEDROCK, [reply.with_header("x-amzn-requestid", "r-7")]).run().await;
        failed(&result, reason);
        assert_eq!(result.debug_trace[0].request_id.as_deref(), Some("r-7"));
    }
}

#[tokio::test]
async fn another_makers_unsigned_reasoning_goes_back_with_its_calls() {
    let start = json!({"toolUse": {"toolUseId": "t1", "name": "note"}});
    let frames = [
        converse_delta(0, json!({"reasoningContent": {"text": "Hm."}})),
        converse("contentBlockStart", json!({"contentBlockIndex": 1, "start": start})),
        converse_stop("tool_use"),
    ];
    let rig =
        Rig::new(BEDROCK, [Reply::raw(200, frames.concat()), done(BEDROCK)]).serving("a/moonshot.kimi-k2-thinking");
    answer(&rig.run().await);
    let content = &rig.body(1)["messages"][1]["content"];
    assert_eq!(content[0], json!({"reasoningContent": {"reasoningText": {"text": "Hm."}}}));
    assert_eq!(content[1]["toolUse"]["toolUseId"], "t1");
}

#[tokio::test]
async fn claude_is_not_sent_an_image_that_is_too_heavy() {
    for (bytes, reason) in [(3840 * 1024, None), (3840 * 1024 + 1, Some(Reason::MissingCapability))] {
        let rig = Rig::new(BEDROCK, [done(BEDROCK)]).serving(CLAUDE);
        let result = rig.ask(TurnRequest::new("hi").media(Media::new("image/png", &vec![0; bytes]))).await;
        assert_eq!(result.debug_trace[0].reason, reason);
    }
}
