use std::{
    io,
    sync::{Arc, Mutex},
};

use remount::{
    AgentRunResult, Config, Event, Media, Reason, Runtime, RuntimeBuilder, Status, TurnRequest,
    config::Env,
    testing::{Reply, ScriptedProvider},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpStream,
};

pub(crate) const CHAT: &str = "openai-completions";
pub(crate) const RESPONSES: &str = "openai-responses";
pub(crate) const MESSAGES: &str = "anthropic-messages";
pub(crate) const APIS: [&str; 3] = [CHAT, RESPONSES, MESSAGES];

/// One model, `a/m`, that gets one attempt, and the tools `note` and `photo`.
pub(crate) struct Rig {
    pub(crate) provider: ScriptedProvider,
    pub(crate) config: Value,
    runs: Arc<Mutex<Vec<Value>>>,
}

impl Rig {
    pub(crate) fn new(api: &str, script: impl IntoIterator<Item = Reply>) -> Self {
        let provider = ScriptedProvider::start(script).unwrap();
        let config = json!({
            "providers": {"a": provider.entry(api)},
            "agents": {"defaults": {"model": "a/m", "timeoutSeconds": 60}},
            "failover": {"maxRetries": 0, "safeMode": false},
        });
        Self { provider, config, runs: Arc::default() }
    }

    /// A rig whose first reply is these bytes, and whose later ones say "Done."
    pub(crate) fn raw(api: &str, body: impl AsRef<[u8]>) -> Self {
        Self::new(api, [Reply::raw(200, body), Reply::text("Done.")])
    }

    pub(crate) fn with_entry(mut self, key: &str, value: Value) -> Self {
        self.config["providers"]["a"][key] = value;
        self
    }

    pub(crate) fn with_row(mut self, key: &str, value: Value) -> Self {
        self.config["providers"]["a"]["models"][0][key] = value;
        self
    }

    /// Sets the `params` that hold for every model.
    pub(crate) fn with_shared(mut self, params: Value) -> Self {
        self.config["agents"]["defaults"]["params"] = params;
        self
    }

    /// Gives the provider and its model the names in this ref. It must be the last change to either.
    pub(crate) fn serving(mut self, model: &str) -> Self {
        let (provider, id) = model.split_once('/').unwrap();
        self = self.with_row("id", json!(id));
        self.config["providers"] = json!({provider: self.config["providers"]["a"]});
        self.config["agents"]["defaults"]["model"] = json!(model);
        self
    }

    pub(crate) fn with_limit(mut self, key: &str, bytes: usize) -> Self {
        self.config["failover"]["limits"][key] = bytes.into();
        self
    }

    pub(crate) fn loaded(&self) -> Config {
        Config::from_json(self.config.clone(), &Env::default()).unwrap()
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.builder().build().unwrap()
    }

    pub(crate) fn builder(&self) -> RuntimeBuilder {
        let runs = self.runs.clone();
        let note = move |call: Invocation| {
            runs.lock().unwrap().push(call.arguments().clone());
            async move { Ok(ToolOutput::text(format!("noted {}", call.arguments()))) }
        };
        let photo = |_| async { Ok(ToolOutput::text("a photo").with_media(png())) };
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
        Runtime::builder(self.loaded())
            .tool(ToolSpec::new("note", "Notes a number.", schema.clone()), note)
            .tool(ToolSpec::new("photo", "Takes a photo.", schema), photo)
    }

    pub(crate) async fn run(&self) -> AgentRunResult {
        self.ask(TurnRequest::new("hi")).await
    }

    pub(crate) async fn ask(&self, request: TurnRequest) -> AgentRunResult {
        self.runtime().run(request).await.unwrap()
    }

    /// The arguments of each run of `note`.
    pub(crate) fn runs(&self) -> Vec<Value> {
        self.runs.lock().unwrap().clone()
    }

    pub(crate) fn body(&self, request: usize) -> Value {
        self.provider.requests()[request].body().clone()
    }
}

/// A turn as a host that streams it sees it.
#[derive(Debug)]
pub(crate) struct Streamed {
    pub(crate) text: String,
    pub(crate) commentary: String,
    pub(crate) result: AgentRunResult,
}

pub(crate) async fn streamed(runtime: &Runtime) -> Streamed {
    let (mut text, mut commentary) = (String::new(), String::new());
    let mut turn = runtime.stream("hi").unwrap();
    loop {
        match turn.next().await.unwrap() {
            Event::Text(delta) => text += &delta,
            Event::Commentary(delta) => commentary += &delta,
            Event::End(result) => return Streamed { text, commentary, result: AgentRunResult::clone(&result) },
            _ => {}
        }
    }
}

/// Reads past one request, for a test that writes the response's bytes itself. `Err` once the client has hung up.
pub(crate) async fn read_request(socket: &mut BufReader<TcpStream>) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    socket.read_exact(&mut vec![0; length.unwrap()]).await.map(drop)
}

pub(crate) fn png() -> Media {
    Media::new("image/png", b"png")
}

#[track_caller]
pub(crate) fn answer(result: &AgentRunResult) -> &str {
    assert_eq!(result.status, Status::Success, "{:?}", result.debug_trace);
    &result.final_response
}

/// Checks why the first attempt failed, and returns its detail.
#[track_caller]
pub(crate) fn failed(result: &AgentRunResult, reason: Reason) -> &str {
    assert_eq!(result.debug_trace[0].reason, Some(reason), "{:?}", result.debug_trace);
    result.debug_trace[0].detail.as_deref().unwrap()
}

pub(crate) fn reasoning(result: &AgentRunResult) -> String {
    let parts = result.messages.iter().flat_map(|message| message.parts());
    parts
        .filter_map(|part| if let remount::Part::Reasoning(block) = part { Some(&*block.text) } else { None })
        .collect()
}

pub(crate) fn event(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

pub(crate) fn delta(delta: Value) -> String {
    event(json!({"choices": [{"index": 0, "delta": delta}]}))
}

pub(crate) fn text(api: &str, text: &str) -> String {
    match api {
        CHAT => delta(json!({"content": text})),
        RESPONSES => event(json!({"type": "response.output_text.delta", "delta": text})),
        _ => event(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})),
    }
}

/// The events that open a call of `note` and give it these arguments.
pub(crate) fn call(api: &str, index: usize, arguments: &str) -> String {
    let id = format!("call_{index}");
    match api {
        CHAT => delta(
            json!({"tool_calls": [{"index": index, "id": id, "function": {"name": "note", "arguments": arguments}}]}),
        ),
        RESPONSES => {
            let item = json!({"type": "function_call", "id": format!("fc_{index}"), "call_id": id, "name": "note"});
            event(json!({"type": "response.output_item.added", "item": item}))
                + &event(
                    json!({"type": "response.function_call_arguments.delta", "item_id": item["id"], "delta": arguments}),
                )
        }
        _ => {
            let block = json!({"type": "tool_use", "id": id, "name": "note", "input": {}});
            let delta = json!({"type": "input_json_delta", "partial_json": arguments});
            event(json!({"type": "content_block_start", "index": index, "content_block": block}))
                + &event(json!({"type": "content_block_delta", "index": index, "delta": delta}))
        }
    }
}

/// The event with the finish reason, given in the chat api's words.
pub(crate) fn finish(api: &str, reason: &str) -> String {
    let incomplete =
        |reason| json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}});
    let stopped = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    event(match (api, reason) {
        (CHAT, _) => json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
        (RESPONSES, "stop") => json!({"type": "response.completed", "response": {"status": "completed"}}),
        (RESPONSES, "length") => incomplete("max_output_tokens"),
        (RESPONSES, _) => incomplete(reason),
        (_, "stop") => stopped("end_turn"),
        (_, "length") => stopped("max_tokens"),
        _ => stopped("refusal"),
    })
}

pub(crate) fn says(api: &str, words: &str) -> String {
    text(api, words) + &finish(api, "stop")
}
