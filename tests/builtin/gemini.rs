use remount::{Reason, TurnRequest, config::Thinking, testing::Reply};
use serde_json::{Value, json};

use crate::{native::*, rig::*};

#[tokio::test]
async fn signatures_go_back_on_their_own_parts() {
    let call = |n| json!({"functionCall": {"name": "note", "args": {"n": n}}});
    let mut signed = call(1);
    signed["thoughtSignature"] = json!("Y2FsbA==");
    let first = gemini(json!([{"text": "Hm.", "thought": true}, {"text": "Noting."}]), None)
        + &gemini(json!([signed, call(2)]), Some("STOP"));
    let second = gemini(json!([{"text": "Done."}]), None)
        + &gemini(json!([{"text": "", "thoughtSignature": "dGV4dA=="}]), Some("STOP"));
    let rig = Rig::new(GEMINI, [Reply::raw(200, first).in_pieces(7), Reply::raw(200, second), done(GEMINI)]);
    let runtime = rig.runtime();
    let result = runtime.run(TurnRequest::new("hi").instructions("Be brief.").session("s")).await.unwrap();
    assert_eq!((answer(&result), &*reasoning(&result)), ("Done.", "Hm."));
    assert_eq!(rig.runs(), [json!({"n": 1}), json!({"n": 2})]);

    let request = &rig.provider.requests()[0];
    assert_eq!(request.path(), "/v1/models/m:streamGenerateContent?alt=sse");
    assert_eq!((request.header("x-goog-api-key"), request.key()), (Some(&*rig.provider.key()), None));
    assert_eq!(request.body()["systemInstruction"], json!({"parts": [{"text": "Be brief."}]}));
    assert_eq!(request.body()["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["type"], "object");

    runtime.run(TurnRequest::new("more").session("s")).await.unwrap();
    let contents = &rig.body(2)["contents"];
    let signatures: Vec<_> = (0..3).map(|at| contents[1]["parts"][at]["thoughtSignature"].as_str()).collect();
    assert_eq!(signatures, [None, Some("Y2FsbA=="), None]);
    assert_eq!(contents[2]["parts"][1]["functionResponse"]["response"], json!({"output": "noted {\"n\":2}"}));
    assert_eq!(contents[3]["parts"], json!([{"text": "Done.", "thoughtSignature": "dGV4dA=="}]));
}

#[tokio::test]
async fn a_results_image_is_inside_it_from_gemini_3() {
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "cG5n"}});
    for (model, place) in
        [("gemini-3.5-flash", "/2/parts/0/functionResponse/parts/0"), ("gemini-2.5-flash", "/3/parts/1")]
    {
        let rig = Rig::new(GEMINI, [thinks_and_calls(GEMINI, "Hm.", "photo", 1), done(GEMINI)])
            .serving(&format!("a/{model}"));
        answer(&rig.run().await);
        assert_eq!(rig.body(1)["contents"].pointer(place), Some(&image), "{model}");
    }
}

#[tokio::test]
async fn each_model_is_asked_to_think_in_a_way_that_it_has() {
    for (model, level, expected) in [
        ("gemini-2.5-flash", Thinking::Off, json!({"includeThoughts": false, "thinkingBudget": 0})),
        ("gemini-2.5-pro", Thinking::Off, json!({"includeThoughts": false, "thinkingBudget": 128})),
        ("gemini-2.5-pro", Thinking::Medium, json!({"includeThoughts": true, "thinkingBudget": 8192})),
        ("gemini-3.5-flash", Thinking::Off, json!({"includeThoughts": false, "thinkingLevel": "MINIMAL"})),
        ("gemini-3.7-flash", Thinking::Minimal, json!({"includeThoughts": true, "thinkingLevel": "LOW"})),
        ("gemini-3.7-flash", Thinking::XHigh, json!({"includeThoughts": true, "thinkingLevel": "HIGH"})),
    ] {
        let rig = Rig::new(GEMINI, [done(GEMINI)]).serving(&format!("a/{model}"));
        answer(&rig.ask(TurnRequest::new("hi").thinking(level)).await);
        assert_eq!(rig.body(0)["generationConfig"]["thinkingConfig"], expected, "{model} {level:?}");
    }
}

#[tokio::test]
async fn params_go_where_gemini_wants_them() {
    let params = json!({
        "temperature": 0.5, "topP": 0.9, "maxTokens": 99, "stop": "END", "parallelToolCalls": false, "tool_choice": "none",
        "responseFormat": {"type": "json_object"}, "safetySettings": [], "generationConfig": {"seed": 1},
    });
    let rig = Rig::new(GEMINI, [done(GEMINI)]).with_row("params", params);
    answer(&rig.run().await);
    let Value::Object(mut body) = rig.body(0) else { panic!() };
    body.retain(|name, _| name != "contents" && name != "tools");
    let generation = json!({
        "temperature": 0.5, "topP": 0.9, "maxOutputTokens": 99, "stopSequences": ["END"], "seed": 1,
        "responseMimeType": "application/json",
    });
    let choice = json!({"functionCallingConfig": {"mode": "NONE"}});
    assert_eq!(Value::from(body), json!({"generationConfig": generation, "toolConfig": choice, "safetySettings": []}));
}

#[tokio::test]
async fn usage_holds_the_thoughts_and_a_reply_its_images() {
    let counts = json!({"promptTokenCount": 90, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 7});
    let parts = json!([{"text": "Here."}, {"inlineData": {"mimeType": "image/png", "data": "cG5n"}}]);
    let result = Rig::raw(GEMINI, gemini(parts, Some("STOP")) + &event(json!({"usageMetadata": counts}))).run().await;
    let usage = result.token_usage;
    assert_eq!((usage.prompt, usage.cached, usage.completion, usage.reasoning), (90, 60, 12, 7));
    assert_eq!(result.media, [png()]);
}

#[tokio::test]
async fn a_reply_that_is_no_answer_fails_for_its_reason() {
    let ends = |word| gemini(json!([{"text": "Hal"}]), word);
    let quota = json!({"error": {"code": 429, "message": "Resource exhausted.", "status": "RESOURCE_EXHAUSTED"}});
    for (body, reason) in [
        (ends(None), Reason::StreamCut),
        (ends(Some("MAX_TOKENS")), Reason::OutputLimit),
        (ends(Some("RECITATION")), Reason::ContentPolicy),
        (ends(Some("MALFORMED_FUNCTION_CALL")), Reason::MalformedOutput),
        (ends(Some("OTHER")), Reason::Unknown),
        (event(json!({"promptFeedback": {"blockReason": "OTHER"}})), Reason::ContentPolicy),
        (ends(None) + &event(quota.clone()), Reason::RateLimit),
        (ends(None) + &format!("{quota:#}"), Reason::RateLimit),
    ] {
        failed(&Rig::raw(GEMINI, body).run().await, reason);
    }
}
