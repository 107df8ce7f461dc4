//! Replies in Gemini's, Bedrock's and Ollama's own apis.

use remount::testing::Reply;
use serde_json::{Value, json};

use crate::rig::event;

pub(crate) const GEMINI: &str = "google-generative-ai";
pub(crate) const VERTEX: &str = "google-vertex";
pub(crate) const BEDROCK: &str = "bedrock-converse-stream";
pub(crate) const OLLAMA: &str = "ollama";

pub(crate) fn gemini(parts: Value, finish: Option<&str>) -> String {
    event(json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}]}))
}

pub(crate) fn aws_frame(headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let header = |(name, value): &(&str, &str)| {
        [&[name.len() as u8][..], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes()[..], value.as_bytes()]
            .concat()
    };
    let headers: Vec<u8> = headers.iter().flat_map(header).collect();
    let mut frame = [(16 + headers.len() + payload.len()) as u32, headers.len() as u32].map(u32::to_be_bytes).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.iter().chain(payload));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

pub(crate) fn converse(name: &str, payload: Value) -> Vec<u8> {
    aws_frame(&[(":event-type", name), (":message-type", "event")], payload.to_string().as_bytes())
}

pub(crate) fn converse_delta(index: u64, delta: Value) -> Vec<u8> {
    converse("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}))
}

pub(crate) fn converse_stop(reason: &str) -> Vec<u8> {
    converse("messageStop", json!({"stopReason": reason}))
}

pub(crate) fn ollama(message: Value, done_reason: Option<&str>) -> String {
    format!("{}\n", json!({"message": message, "done": done_reason.is_some(), "done_reason": done_reason}))
}

pub(crate) fn done(api: &str) -> Reply {
    match api {
        GEMINI | VERTEX => Reply::raw(200, gemini(json!([{"text": "Done."}]), Some("STOP"))),
        BEDROCK => Reply::raw(200, [converse_delta(0, json!({"text": "Done."})), converse_stop("end_turn")].concat()),
        OLLAMA => Reply::raw(200, ollama(json!({"content": "Done."}), Some("stop"))),
        _ => Reply::text("Done."),
    }
}

/// Thinks `thought`, signs it in the api's way, and calls `tool`.
pub(crate) fn thinks_and_calls(api: &str, thought: &str, tool: &str, n: u64) -> Reply {
    let (arguments, signature) = (json!({"n": n}), format!("signed {thought}"));
    match api {
        GEMINI | VERTEX => {
            let call = json!({"functionCall": {"name": tool, "args": arguments}, "thoughtSignature": signature});
            Reply::raw(200, gemini(json!([{"text": thought, "thought": true}, call]), Some("STOP")))
        }
        BEDROCK => {
            let start = json!({"toolUse": {"toolUseId": format!("tooluse.{n}"), "name": tool}});
            let frames = [
                converse_delta(0, json!({"reasoningContent": {"text": thought}})),
                converse_delta(0, json!({"reasoningContent": {"signature": signature}})),
                converse("contentBlockStart", json!({"contentBlockIndex": 1, "start": start})),
                converse_delta(1, json!({"toolUse": {"input": "{\"n\":"}})),
                converse_delta(1, json!({"toolUse": {"input": format!("{n}}}")}})),
                converse_stop("tool_use"),
            ];
            Reply::raw(200, frames.concat())
        }
        OLLAMA => {
            let calls = json!([{"function": {"name": tool, "arguments": arguments}}]);
            Reply::raw(200, ollama(json!({"thinking": thought, "tool_calls": calls}), Some("stop")))
        }
        _ => Reply::call(tool, arguments).with_reasoning(thought),
    }
}
