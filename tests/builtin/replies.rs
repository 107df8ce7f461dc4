//! The ways in which servers spell content, reasoning and usage.

use remount::{Reason, testing::Reply};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn reads_a_whole_completion_from_a_server_that_does_not_stream() {
    let arguments = "{\"n\":1}";
    let chat_call = json!({"id": "c", "type": "function", "function": {"name": "note", "arguments": {"n": 1}}});
    let bodies = [
        json!({
            "choices": [{"message": {"content": "A", "reasoning_content": "Hm.", "tool_calls": [chat_call]}}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 1},
        }),
        json!({"status": "completed", "error": null, "usage": {"input_tokens": 7, "output_tokens": 1}, "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "content": [{"type": "output_text", "text": "A"}]},
            {"type": "function_call", "call_id": "c", "name": "note", "arguments": arguments},
        ]}),
        json!({"type": "message", "stop_reason": "tool_use", "usage": {"input_tokens": 7, "output_tokens": 1}, "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            {"type": "text", "text": "A"},
            {"type": "tool_use", "id": "c", "name": "note", "input": {"n": 1}},
        ]}),
    ];
    for (api, body) in APIS.into_iter().zip(bodies) {
        let rig = Rig::raw(api, format!("\n\n{body:#}"));
        let result = rig.run().await;
        assert_eq!((answer(&result), &*reasoning(&result), result.token_usage.prompt), ("Done.", "Hm.", 107), "{api}");
        assert_eq!((rig.runs(), rig.provider.requests()[1].assistant_texts()), (vec![json!({"n": 1})], vec!["A"]));
        failed(&Rig::raw(api, &body.to_string()[..40]).run().await, Reason::StreamCut);
    }
}

#[tokio::test]
async fn reads_the_spellings_of_reasoning() {
    let details = json!([{"type": "reasoning.text", "text": "Hm."}]);
    for fields in [
        json!({"reasoning_content": "Hm."}),
        json!({"reasoning": "Hm.", "content": null}),
        json!({"reasoning_text": "Hm."}),
        json!({"reasoning": "Hm.", "reasoning_content": "Hm."}),
        json!({"reasoning": "Hm.", "reasoning_details": details}),
        json!({"reasoning_details": details}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}),
    ] {
        let parts = delta(json!({"content": [{"type": "text", "text": "Y"}, {"type": "text", "text": "es"}]}));
        let result = Rig::raw(CHAT, delta(fields.clone()) + &parts + &says(CHAT, ".")).run().await;
        assert_eq!((answer(&result), &*reasoning(&result)), ("Yes.", "Hm."), "{fields}");
    }
}

#[tokio::test]
async fn only_a_leading_think_block_is_reasoning() {
    for (content, thought, said) in [
        ("\n<think>1 < 2 </b></think>\n\nYes.", "1 < 2 </b>", "Yes."),
        ("Use <think>x</think>.", "", "Use <think>x</think>."),
        ("<thing>", "", "<thing>"),
        ("<th", "", "<th"),
    ] {
        for size in [1, 3, 100] {
            let pieces = content.as_bytes().chunks(size).map(|piece| text(CHAT, str::from_utf8(piece).unwrap()));
            let result = Rig::raw(CHAT, pieces.collect::<String>() + &finish(CHAT, "stop")).run().await;
            assert_eq!((answer(&result), &*reasoning(&result)), (said, thought));
        }
    }
    failed(&Rig::raw(CHAT, says(CHAT, "<think>Never closed</")).run().await, Reason::ReasoningOnly);
}

#[tokio::test]
async fn a_refusal_is_content_policy() {
    let item = json!({"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]});
    let (streamed, whole) = (
        json!({"type": "response.refusal.delta", "delta": "I cannot."}),
        json!({"type": "response.output_item.done", "item": item}),
    );
    for (api, refusal) in [
        (CHAT, delta(json!({"refusal": "I cannot."}))),
        (RESPONSES, event(streamed) + &event(whole.clone())),
        (RESPONSES, event(whole)),
    ] {
        let result = Rig::raw(api, refusal + &finish(api, "stop")).run().await;
        assert!(failed(&result, Reason::ContentPolicy).ends_with(": I cannot."));
    }
}

#[tokio::test]
async fn reads_the_forms_of_chat_usage() {
    let tokens = json!({"prompt_tokens": 30, "completion_tokens": 5, "cached_tokens": 20});
    for chunk in [
        json!({"usage": {"prompt_tokens": 30, "completion_tokens": 5, "prompt_cache_hit_tokens": 20}}),
        json!({"usage": {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 35, "prompt_tokens_details": {"cached_tokens": 20}}}),
        json!({"usage": {"prompt_tokens": 30, "input_tokens": 0, "completion_tokens": 5, "output_tokens": 0, "cached_tokens": 20}}),
        json!({"choices": [{"delta": {}, "usage": tokens}]}),
        json!({"choices": [], "x_groq": {"usage": tokens}}),
        json!({"choices": [], "timings": {"cache_n": 20, "prompt_n": 10, "predicted_n": 5}}),
    ] {
        let usage = Rig::raw(CHAT, says(CHAT, "A") + &event(chunk.clone())).run().await.token_usage;
        assert_eq!((usage.prompt, usage.cached, usage.completion), (30, 20, 5), "{chunk}");
    }
    let unreadable = Rig::raw(CHAT, says(CHAT, "A") + &event(json!({"usage": "n/a"}))).run().await;
    assert_eq!((answer(&unreadable), unreadable.debug_trace[0].usage), ("A", None));
}

#[tokio::test]
async fn reads_anthropics_thinking_tokens_and_schema_failures() {
    let usage = json!({"output_tokens": 9, "output_tokens_details": {"thinking_tokens": 6}});
    let end = json!({"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}, "usage": usage});
    let result = Rig::raw(MESSAGES, text(MESSAGES, "{") + &event(end)).run().await;
    failed(&result, Reason::MalformedOutput);
    assert_eq!((result.token_usage.completion, result.token_usage.reasoning), (9, 6));
}

#[tokio::test]
async fn a_failed_step_still_reports_its_tokens() {
    let result = Rig::new(MESSAGES, [Reply::text("Half").cut()]).run().await;
    failed(&result, Reason::StreamCut);
    assert_eq!(result.token_usage.prompt, 100);
}

#[tokio::test]
async fn each_responses_message_is_read_once() {
    let item = |text| json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
    let added = event(json!({"type": "response.output_item.added", "item": {"type": "message"}}));
    let done = |text| event(json!({"type": "response.output_item.done", "item": item(text)}));
    let end = event(json!({"type": "response.completed", "response": {"output": [item("A"), item("B")]}}));
    let streamed = |words| added.clone() + &text(RESPONSES, words) + &done(words);
    for stream in [streamed("A") + &streamed("B"), done("A") + &done("B"), streamed("A") + &done("B"), String::new()] {
        assert_eq!(answer(&Rig::raw(RESPONSES, stream + &end).run().await), "A\n\nB");
    }
}

#[tokio::test]
async fn a_word_for_a_failure_a_filter_or_a_pause_is_no_answer() {
    let end = |api, word: &str| match api {
        MESSAGES => event(json!({"type": "message_delta", "delta": {"stop_reason": word}})),
        _ => finish(api, word),
    };
    for (reason, words) in [
        (
            Reason::ContentPolicy,
            "SPII IMAGE_SAFETY MODEL_ARMOR guardrail_intervened content_filtered ERROR_TOXIC sensitive",
        ),
        (Reason::MalformedOutput, "malformed_tool_use malformed_model_output MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL"),
        (Reason::ContextOverflow, "model_context_window_exceeded"),
        (Reason::OutputLimit, "MAX_TOKENS CONTINUATION model_length maxTokens"),
        (Reason::ServerError, "network_error abort USER_CANCEL"),
        (Reason::Unknown, "pause_turn OTHER LANGUAGE MISSING_THOUGHT_SIGNATURE"),
    ] {
        for (api, word) in words.split(' ').flat_map(|word| APIS.map(|api| (api, word))) {
            failed(&Rig::raw(api, text(api, "Let me ch") + &end(api, word)).run().await, reason);
        }
    }
    for word in ["STOP", "eos", "eos_token", "stop_sequence", "end_turn", "COMPLETE", "normal"] {
        assert_eq!(answer(&Rig::raw(CHAT, text(CHAT, "Yes.") + &finish(CHAT, word)).run().await), "Yes.");
    }
}

#[tokio::test]
async fn a_relays_stop_does_not_hide_the_providers_word() {
    let end = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]});
    failed(&Rig::raw(CHAT, text(CHAT, "Let me ch") + &event(end)).run().await, Reason::MalformedOutput);
    let cut = text(CHAT, "Let me ch") + &finish(CHAT, "FINISH_REASON_UNSPECIFIED");
    failed(&Rig::raw(CHAT, cut).run().await, Reason::StreamCut);
}

#[tokio::test]
async fn a_responses_call_that_the_cap_cut_still_reports_its_tokens() {
    let item =
        json!({"type": "function_call", "call_id": "c", "name": "note", "arguments": "{}", "status": "incomplete"});
    let end = json!({"type": "response.incomplete", "response": {"usage": {"input_tokens": 7}}});
    let rig = Rig::raw(RESPONSES, event(json!({"type": "response.output_item.done", "item": item})) + &event(end));
    let result = rig.run().await;
    failed(&result, Reason::MalformedOutput);
    assert_eq!((result.token_usage.prompt, rig.runs().len()), (7, 0));
}

#[tokio::test]
async fn counts_of_audio_or_of_an_earlier_pass_are_not_the_replys() {
    let audio = json!({"prompt_tokens": 10, "completion_tokens": 4, "total_tokens": 314, "prompt_tokens_details": {"audio_tokens": 300}});
    let first =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 5000}}});
    let last = json!({"input_tokens": 10, "cache_read_input_tokens": 0, "output_tokens": 4, "iterations": []});
    for (api, body) in [
        (CHAT, says(CHAT, "Hi") + &event(json!({"choices": [], "usage": audio}))),
        (MESSAGES, event(first) + &says(MESSAGES, "Hi") + &event(json!({"type": "message_delta", "usage": last}))),
    ] {
        let usage = Rig::raw(api, body).run().await.token_usage;
        assert_eq!((usage.prompt, usage.completion), (10, 4), "{api}");
    }
}
