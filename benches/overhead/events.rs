//! The bytes of the stand-in provider's replies, framed for HTTP.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub(crate) const MODEL: &str = "bench-1";
pub(crate) const WORDS: [&str; 5] = ["The", " quick", " brown", " fox", " jumps."];
/// As many as the longest reply has.
const DISTINCT_CHUNKS: usize = 2000;
pub(crate) const HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
pub(crate) const END: &str = "0\r\n\r\n";
const ITEM: &str = "msg_0123456789abcdef0123456789abcdef0123456789abcdef";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Wire {
    Chat,
    Messages,
    Responses,
}

/// What every reply of text starts with.
pub(crate) struct Events {
    pub(crate) opening: String,
    /// Each has padding of its own, as real chunks have.
    pub(crate) words: Vec<String>,
}

impl Wire {
    pub(crate) fn of(path: &str) -> Self {
        match path.rsplit('/').next() {
            Some("messages") => Self::Messages,
            Some("responses") => Self::Responses,
            _ => Self::Chat,
        }
    }

    /// What a request has once for each tool result.
    pub(crate) fn result_marker(self) -> &'static str {
        match self {
            Self::Chat => r#""role":"tool""#,
            Self::Messages => r#""tool_result""#,
            Self::Responses => r#""function_call_output""#,
        }
    }

    pub(crate) fn events(self) -> &'static Events {
        static ALL: LazyLock<[Events; 3]> = LazyLock::new(|| {
            [Wire::Chat, Wire::Messages, Wire::Responses].map(|wire| Events {
                opening: wire.start() + &wire.open_text(),
                words: WORDS.iter().cycle().zip(0..DISTINCT_CHUNKS).map(|(word, at)| wire.word(word, at)).collect(),
            })
        });
        &ALL[self as usize]
    }

    /// The three writes of a reply that calls a tool.
    pub(crate) fn call(self, step: usize, id: usize) -> [String; 3] {
        let (id, name, arguments) = (format!("call_{id}"), format!("tool_{step}"), json!({"page": step}).to_string());
        let item = json!({"type": "function_call", "id": ITEM, "call_id": id, "name": name, "arguments": arguments});
        let call = match self {
            Self::Chat => {
                let function = json!({"name": name, "arguments": arguments});
                let call = json!({"index": 0, "id": id, "type": "function", "function": function});
                chunk(choice(json!({"tool_calls": [call]}), None))
            }
            Self::Messages => {
                let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                let delta = json!({"type": "input_json_delta", "partial_json": arguments});
                typed("content_block_start", json!({"index": 0, "content_block": block}))
                    + &typed("content_block_delta", json!({"index": 0, "delta": delta}))
            }
            Self::Responses => typed("response.output_item.added", json!({"output_index": 0, "item": item})),
        };
        [self.start(), call, self.end(item)]
    }

    /// What follows so many chunks of text.
    pub(crate) fn closing(self, chunks: usize) -> String {
        static CHAT: LazyLock<String> = LazyLock::new(|| Wire::Chat.end(Value::Null));
        if let Self::Chat = self {
            return CHAT.clone();
        }
        let text: String = WORDS.iter().cycle().take(chunks).copied().collect();
        self.end(json!({"type": "message", "id": ITEM, "content": [{"type": "output_text", "text": text}]}))
    }

    fn start(self) -> String {
        let first = match self {
            Self::Chat => chunk(choice(json!({"role": "assistant", "content": ""}), None)),
            Self::Messages => typed("message_start", json!({"message": {"id": ITEM, "usage": {"input_tokens": 12}}})),
            Self::Responses => typed("response.created", json!({"response": {"status": "in_progress"}})),
        };
        HEAD.to_owned() + &first
    }

    fn open_text(self) -> String {
        match self {
            Self::Chat => String::new(),
            Self::Messages => typed("content_block_start", json!({"index": 0, "content_block": {"type": "text"}})),
            Self::Responses => {
                typed("response.output_item.added", json!({"output_index": 0, "item": {"type": "message", "id": ITEM}}))
            }
        }
    }

    fn word(self, word: &str, number: usize) -> String {
        let padding = format!("{number:08x}");
        match self {
            Self::Chat => chunk(format!(r#"{},"obfuscation":"{padding}""#, choice(json!({"content": word}), None))),
            Self::Messages => typed(
                "content_block_delta",
                json!({"index": 0, "delta": {"type": "text_delta", "text": word}, "padding": padding}),
            ),
            Self::Responses => typed(
                "response.output_text.delta",
                json!({
                    "sequence_number": number, "item_id": ITEM, "output_index": 0, "content_index": 0,
                    "delta": word, "logprobs": [], "obfuscation": padding,
                }),
            ),
        }
    }

    /// `item` is the whole output, which Responses gives twice more.
    fn end(self, item: Value) -> String {
        let events = match self {
            Self::Chat => {
                let usage = r#""choices":[],"usage":{"prompt_tokens":12,"completion_tokens":20,"total_tokens":32}"#;
                chunk(choice(json!({}), Some("stop"))) + &chunk(usage.into()) + &frame("data: [DONE]")
            }
            Self::Messages => {
                let ending = json!({"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}});
                typed("content_block_stop", json!({"index": 0}))
                    + &typed("message_delta", ending)
                    + &typed("message_stop", json!({}))
            }
            Self::Responses => {
                let usage = json!({"input_tokens": 12, "output_tokens": 20});
                let response = json!({"status": "completed", "output": [item], "usage": usage});
                typed("response.output_item.done", json!({"output_index": 0, "item": item}))
                    + &typed("response.completed", json!({"response": response}))
            }
        };
        events + END
    }
}

fn frame(event: &str) -> String {
    format!("{:x}\r\n{event}\n\n\r\n", event.len() + "\n\n".len())
}

fn typed(name: &str, mut fields: Value) -> String {
    fields["type"] = name.into();
    frame(&format!("event: {name}\ndata: {fields}"))
}

fn chunk(rest: String) -> String {
    let start = r#""id":"chatcmpl-0123456789abcdefghij","object":"chat.completion.chunk","created":1800000000"#;
    frame(&format!(r#"data: {{{start},"model":"{MODEL}",{rest}}}"#))
}

fn choice(delta: Value, finish: Option<&str>) -> String {
    format!(r#""choices":[{{"index":0,"delta":{delta},"finish_reason":{}}}],"usage":null"#, json!(finish))
}
