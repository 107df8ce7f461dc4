//! Any history, moved between any two wires in the middle of a tool loop, meets the rules of the second.

use std::collections::HashSet;

use fastrand::Rng;
use remount::{
    Media, Message, Part, Reasoning, Role, ToolCall, ToolResult, TurnRequest,
    config::Thinking,
    testing::{Reply, ScriptedProvider},
};
use serde_json::{Value, json};

use crate::{native::*, rig::*};

const WIRES: [(&str, &str); 9] = [
    (CHAT, "gpt-4o"),
    (RESPONSES, "gpt-5.5"),
    (MESSAGES, "claude-sonnet-4-5"),
    (GEMINI, "gemini-3.5-flash"),
    (GEMINI, "gemini-2.5-flash"),
    (VERTEX, "gemini-3.5-flash"),
    (BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    (BEDROCK, "meta.llama4"),
    (OLLAMA, "qwen3"),
];

/// Messages in any order, with blank texts, odd and repeated ids, and calls and results that have no partner.
fn history(rng: &mut Rng) -> Vec<Message> {
    let long = "x".repeat(90);
    let ids = ["a", "b", "", "functions.note:0", "call 1|é", &*long];
    let part = |rng: &mut Rng, role| {
        let (text, id) = (rng.choice(["", " ", "Words."]).unwrap(), rng.choice(ids).unwrap());
        let file =
            Media::new(rng.choice(["image/png", "application/pdf", "audio/wav", "text/plain"]).unwrap(), b"file");
        match (role, rng.u8(..4)) {
            (Role::Tool, kind) => {
                let mut result = if rng.bool() { ToolResult::new(id, text) } else { ToolResult::error(id, text) };
                result.media.extend((kind == 0).then_some(file));
                Part::Result(result)
            }
            (Role::User, 0) => Part::Media(file),
            (Role::Assistant, 0) => Part::Reasoning(Reasoning::new("Old thought.")),
            (Role::Assistant, 1 | 2) => {
                Part::Call(ToolCall::new(id, "note", rng.choice([json!({}), json!("{"), Value::Null]).unwrap()))
            }
            _ => Part::Text(text.into()),
        }
    };
    let count = rng.usize(..14);
    let message = |_| {
        let role = rng.choice([Role::User, Role::Assistant, Role::Tool]).unwrap();
        Message::new(role, (0..rng.usize(1..4)).map(|_| part(rng, role)).collect::<Vec<_>>())
    };
    (0..count).map(message).collect()
}

/// One entry of a request's conversation, in no api's words.
#[derive(Default)]
struct Entry<'a> {
    is_models: bool,
    calls: Vec<&'a str>,
    results: Vec<&'a str>,
    /// Its texts and files.
    others: usize,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn entry<'a>(api: &str, message: &'a Value) -> Entry<'a> {
    let is_models = message["role"] == "assistant" || message["role"] == "model";
    let id = |value: &'a Value, name: &str| value[name].as_str().or(value["name"].as_str()).unwrap();
    let mut entry = Entry { is_models, ..Entry::default() };
    match api {
        CHAT | OLLAMA => {
            entry.calls.extend(list(&message["tool_calls"]).iter().map(|call| id(call, "id")));
            entry.results.extend(message["tool_call_id"].as_str());
        }
        RESPONSES => match message["type"].as_str() {
            Some("function_call") => (entry.is_models, entry.calls) = (true, vec![id(message, "call_id")]),
            Some("function_call_output") => entry.results.push(id(message, "call_id")),
            kind => entry.is_models |= kind == Some("reasoning"),
        },
        _ => {
            let blocks = list(message.get("parts").unwrap_or(&message["content"]));
            assert!(!blocks.is_empty(), "an empty message");
            for block in blocks {
                assert!(block["text"].as_str().is_none_or(|text| !text.trim().is_empty()), "a blank text");
                let typed = |kind: &str| (block["type"] == kind).then_some(block);
                let key = |own| {
                    if api == BEDROCK {
                        "toolUseId"
                    } else if api == MESSAGES {
                        own
                    } else {
                        "id"
                    }
                };
                if let Some(call) = block.get("functionCall").or(block.get("toolUse")).or(typed("tool_use")) {
                    assert!(call.get("args").unwrap_or(&call["input"]).is_object(), "arguments that are no object");
                    entry.calls.push(id(call, key("id")));
                } else if let Some(result) =
                    block.get("functionResponse").or(block.get("toolResult")).or(typed("tool_result"))
                {
                    assert_eq!(entry.others, 0, "a result after other blocks");
                    entry.results.push(id(result, key("tool_use_id")));
                } else {
                    entry.others += 1;
                }
            }
        }
    }
    entry
}

fn check(api: &str, model: &str, body: &Value) {
    let messages = list(["messages", "contents", "input"].into_iter().find_map(|name| body.get(name)).unwrap());
    let entries: Vec<_> = messages.iter().map(|message| entry(api, message)).collect();
    let (is_gemini, is_claude) = (model.starts_with("gemini"), model.contains("claude"));
    assert!(!entries[0].is_models && !entries.last().unwrap().is_models, "the model opens or ends it");
    let (mut open, mut seen) = (Vec::new(), HashSet::new());
    for (at, entry) in entries.iter().enumerate() {
        assert!(open.starts_with(&entry.results), "results that are not those of the open calls");
        open.drain(..entry.results.len());
        let may_wait = match api {
            CHAT | OLLAMA => !entry.results.is_empty(),
            RESPONSES => entry.is_models || !entry.results.is_empty(),
            _ => false,
        };
        assert!(open.is_empty() || may_wait, "a call without its result");
        open.extend(entry.calls.iter().copied());
        for id in entry.calls.iter().filter(|_| !model.starts_with("gemini-2")) {
            let is_word = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            assert!(seen.insert(id) && (1..=64).contains(&id.len()) && (is_word || api == CHAT), "the id {id}");
        }
        if matches!(api, MESSAGES | BEDROCK) {
            assert_eq!(entry.is_models, at % 2 == 1, "roles that do not alternate");
        }
        if is_gemini || api == BEDROCK && !is_claude {
            assert!(entry.results.is_empty() || entry.others == 0, "results that share their message");
        }
        let first_call = list(&messages[at]["parts"]).iter().find(|part| part.get("functionCall").is_some());
        if model.starts_with("gemini-3") {
            assert!(first_call.is_none_or(|call| call["thoughtSignature"].is_string()), "an unsigned call");
        }
    }
    assert!(open.is_empty(), "a call without its result");
    assert!(api != BEDROCK || seen.is_empty() || body["toolConfig"]["tools"][0].is_object(), "calls without tools");
    assert!(!body.to_string().contains("signed First."), "another model's signature");
    if is_claude && !seen.is_empty() && body.to_string().contains("budget_tokens") {
        let last = messages.iter().rfind(|message| message["role"] == "assistant").unwrap().to_string();
        assert!(last.contains("signature"), "a thinking budget for a turn that began without thinking");
    }
}

#[tokio::test]
async fn any_history_moves_between_any_two_wires() {
    let pairs = WIRES.into_iter().flat_map(|from| WIRES.map(|to| (from, to)));
    for (seed, ((first, first_model), (second, model))) in (0..).zip(pairs) {
        let mut rng = Rng::with_seed(seed);
        let tool = rng.choice(["note", "photo"]).unwrap();
        let mut rig = Rig::new(first, [thinks_and_calls(first, "First.", tool, 1), Reply::error(503, "Unavailable")]);
        let has_tools = rng.u8(..5) > 0;
        let own_step = has_tools.then(|| thinks_and_calls(second, "Second.", tool, 2));
        let fallback = ScriptedProvider::start(own_step.into_iter().chain([done(second)])).unwrap();
        rig.config["providers"]["b"] = fallback.entry(second);
        for (name, api, url) in [("a", first, rig.provider.url()), ("b", second, fallback.url())] {
            if api == OLLAMA {
                rig.config["providers"][name]["baseUrl"] = json!(url);
            }
        }
        if !has_tools {
            rig.config["tools"] = json!({"byProvider": {"b": {"deny": ["*"]}}});
        }
        let request = TurnRequest::new("Go.").history(history(&mut rng)).thinking(Thinking::Low);
        let result = rig.ask(request.model(format!("a/{first_model}")).fallback(format!("b/{model}"))).await;
        println!("seed {seed}: {first} to {second} {model}");
        assert_eq!(answer(&result), "Done.");
        assert_eq!(fallback.requests().len(), 1 + usize::from(has_tools));
        for request in fallback.requests() {
            println!("{}", request.body());
            check(second, model, request.body());
        }
    }
}
