//! The stand-in provider's replies in Gemini's, Bedrock's and Ollama's own apis, framed for HTTP.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::events::{END, HEAD, MODEL, WORDS};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Native {
    Gemini,
    Bedrock,
    Ollama,
}

impl Native {
    pub(crate) fn of(path: &str) -> Option<Self> {
        match path {
            _ if path.contains(":streamGenerateContent") => Some(Self::Gemini),
            _ if path.ends_with("/converse-stream") => Some(Self::Bedrock),
            _ => path.ends_with("/api/chat").then_some(Self::Ollama),
        }
    }

    /// What a request has once for each tool result.
    pub(crate) fn result_marker(self) -> &'static str {
        match self {
            Self::Gemini => r#""functionResponse""#,
            Self::Bedrock => r#""toolResult""#,
            Self::Ollama => r#""role":"tool""#,
        }
    }

    /// The writes of a reply that calls the tool of this step, or else has so many chunks of text.
    pub(crate) fn writes(self, step: Option<usize>, chunks: usize) -> Vec<Vec<u8>> {
        static TEXT: LazyLock<[[Vec<u8>; 5]; 3]> = LazyLock::new(|| {
            [Native::Gemini, Native::Bedrock, Native::Ollama].map(|wire| WORDS.map(|word| chunk(wire.word(word))))
        });
        let middle = match step {
            Some(step) => vec![chunk(self.call(step))],
            None => TEXT[self as usize].iter().cycle().take(chunks).cloned().collect(),
        };
        [vec![HEAD.into()], middle, vec![[chunk(self.end()), END.into()].concat()]].concat()
    }

    fn word(self, word: &str) -> Vec<u8> {
        match self {
            Self::Gemini => gemini(json!({"text": word}), None),
            Self::Bedrock => converse("contentBlockDelta", json!({"contentBlockIndex": 0, "delta": {"text": word}})),
            Self::Ollama => ollama(json!({"message": {"role": "assistant", "content": word}, "done": false})),
        }
    }

    fn call(self, step: usize) -> Vec<u8> {
        let (name, arguments) = (format!("tool_{step}"), json!({"page": step}));
        match self {
            Self::Gemini => gemini(json!({"functionCall": {"name": name, "args": arguments}}), None),
            Self::Bedrock => {
                let start = json!({"toolUse": {"toolUseId": format!("tooluse_{step}"), "name": name}});
                let delta = json!({"toolUse": {"input": arguments.to_string()}});
                let start = converse("contentBlockStart", json!({"contentBlockIndex": 0, "start": start}));
                [start, converse("contentBlockDelta", json!({"contentBlockIndex": 0, "delta": delta}))].concat()
            }
            Self::Ollama => {
                let calls = json!([{"function": {"name": name, "arguments": arguments}}]);
                ollama(json!({"message": {"role": "assistant", "content": "", "tool_calls": calls}, "done": false}))
            }
        }
    }

    fn end(self) -> Vec<u8> {
        match self {
            Self::Gemini => gemini(json!({"text": ""}), Some("STOP")),
            Self::Bedrock => {
                let usage = converse("metadata", json!({"usage": {"inputTokens": 12, "outputTokens": 20}}));
                [converse("messageStop", json!({"stopReason": "end_turn"})), usage].concat()
            }
            Self::Ollama => {
                ollama(json!({"done": true, "done_reason": "stop", "prompt_eval_count": 12, "eval_count": 20}))
            }
        }
    }
}

fn chunk(bytes: Vec<u8>) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).into_bytes(), bytes, b"\r\n".to_vec()].concat()
}

fn gemini(part: Value, finish: Option<&str>) -> Vec<u8> {
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "index": 0, "finishReason": finish});
    let usage = json!({"promptTokenCount": 12, "candidatesTokenCount": 20, "totalTokenCount": 32});
    let id = "0123456789abcdefghijkl";
    let event = json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODEL, "responseId": id});
    format!("data: {event}\r\n\r\n").into()
}

fn ollama(mut line: Value) -> Vec<u8> {
    line["model"] = MODEL.into();
    line["created_at"] = "2027-01-15T08:00:00.123456789Z".into();
    format!("{line}\n").into()
}

fn converse(name: &str, mut payload: Value) -> Vec<u8> {
    payload["p"] = "abcdefghijklmnopqrstuvwxyz".into();
    let header = |(name, value): (&str, &str)| {
        format!("{}{name}\x07\0{}{value}", name.len() as u8 as char, value.len() as u8 as char)
    };
    let headers =
        [(":event-type", name), (":content-type", "application/json"), (":message-type", "event")].map(header).concat();
    let payload = payload.to_string();
    let mut frame = [(16 + headers.len() + payload.len()) as u32, headers.len() as u32].map(u32::to_be_bytes).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.bytes().chain(payload.bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
