//! The working turn: a long history, long instructions, many tools, and eight steps with large results.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use remount::{
    Config, Message, Runtime, TurnRequest,
    store::Store,
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Outcome,
    bare::{self, Bare, Call},
    library::{Streamed, chain, load},
    meter::{PROMPT, Subject},
};

const TOOLS: usize = 30;

/// About this many bytes of prose that starts with `label`.
fn prose(label: impl std::fmt::Display, bytes: usize) -> String {
    let line = "The function reads its \"input\", checks each field, and returns the first error that it finds.\n";
    format!("{label}: {}", line.repeat(bytes / line.len()))
}

pub(crate) fn history(messages: usize) -> impl Iterator<Item = (bool, String)> {
    (0..messages).map(|at| (at % 2 == 0, prose(at, if at % 2 == 0 { 700 } else { 2100 })))
}

pub(crate) fn instructions() -> String {
    prose("Rules", 8192)
}

pub(crate) fn tools() -> impl Iterator<Item = (String, String, Value)> {
    let field = |kind, about| json!({"type": kind, "description": about});
    let fields = json!({
        "page": field("integer", "Which page to give, from one on"),
        "path": field("string", "The file or folder to look in"),
        "exact": field("boolean", "Whether the case of letters matters"),
    });
    let schema = json!({"type": "object", "properties": fields, "required": ["page"]});
    (0..TOOLS).map(move |number| (format!("tool_{number}"), prose("Does this", 200), schema.clone()))
}

pub(crate) fn run_tool(arguments: &Value) -> String {
    prose(&arguments["page"], 4096)
}

/// Through the library, with the history in its store.
pub(crate) struct Working {
    turns: Streamed,
    /// Writes the history.
    importer: Runtime,
    history: Vec<Message>,
    instructions: Arc<str>,
    /// Whether every turn starts from the same history. If not, they all continue one session.
    starts_afresh: bool,
    is_prepared: AtomicBool,
}

impl Working {
    pub(crate) fn new(config: Value, store: impl Store, messages: usize, starts_afresh: bool) -> Outcome<Self> {
        let builder = tools().fold(Runtime::builder(load(config)?).store(store), |builder, (name, about, schema)| {
            let tool = async |call: Invocation| Ok(ToolOutput::text(run_tool(call.arguments())));
            builder.tool(ToolSpec::new(&name, &about, schema), tool)
        });
        let message = |(is_user, text)| if is_user { Message::user(text) } else { Message::assistant(text) };
        let runtime = builder.build()?;
        Ok(Self {
            importer: runtime.clone(),
            turns: Streamed { runtime, attempts: 1 },
            history: history(messages).map(message).collect(),
            instructions: instructions().into(),
            starts_afresh,
            is_prepared: false.into(),
        })
    }

    /// Continues one session in a window of 64,000 tokens.
    pub(crate) fn in_window(base_url: &str, store: impl Store, earlier_turns: usize) -> Outcome<Self> {
        let mut config = chain(&[base_url.into()]);
        config["models"]["providers"]["p0"]["contextWindow"] = json!(64_000);
        Self::new(config, store, 2 * earlier_turns, false)
    }

    /// Has another gateway write each history, so that this one has never seen it.
    pub(crate) fn imported_through(self, store: impl Store) -> Outcome<Self> {
        Ok(Self { importer: Runtime::builder(Config::default()).store(store).build()?, ..self })
    }

    fn session(&self, turn: usize) -> String {
        format!("{}-{}-{}", self.starts_afresh, self.history.len(), if self.starts_afresh { turn } else { 0 })
    }
}

impl Subject for Working {
    async fn turn(&self, number: usize, on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        let request = TurnRequest::new(PROMPT).session(self.session(number)).instructions(self.instructions.clone());
        self.turns.stream(request, on_text).await
    }

    async fn prepare(&self, turns: usize) -> Outcome<()> {
        let sessions = if self.starts_afresh { turns } else { usize::from(!self.is_prepared.swap(true, Relaxed)) };
        for number in 0..sessions {
            self.importer.session(&*self.session(number)).import(&self.history).await?;
        }
        Ok(())
    }
}

/// The bare loop keeps typed history in memory, serialises it for each step, and stores nothing.
pub(crate) struct BareWorking {
    client: Bare,
    history: Vec<Entry>,
    tools: Vec<Value>,
}

#[derive(Default, Serialize)]
struct Entry {
    role: &'static str,
    content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
}

impl Entry {
    fn new(role: &'static str, content: String) -> Self {
        Self { role, content: Some(content), ..Self::default() }
    }
}

impl BareWorking {
    pub(crate) fn new(client: Bare, messages: usize) -> Self {
        let entry = |(is_user, text)| Entry::new(if is_user { "user" } else { "assistant" }, text);
        let tool = |(name, about, schema)| json!({"type": "function", "function": {"name": name, "description": about, "parameters": schema}});
        let history = [Entry::new("system", instructions())].into_iter().chain(history(messages).map(entry));
        Self { client, history: history.collect(), tools: tools().map(tool).collect() }
    }
}

impl Subject for BareWorking {
    async fn turn(&self, _: usize, mut on_text: impl FnMut(&str) + Send) -> Outcome<()> {
        let mut own = vec![Entry::new("user", PROMPT.into())];
        loop {
            let messages: Vec<_> = self.history.iter().chain(&own).collect();
            let Some(call) = bare::read(self.client.send(&messages, &self.tools).await?, &mut on_text).await? else {
                return Ok(());
            };
            let result = Entry::new("tool", run_tool(&serde_json::from_str(&call.function.arguments)?));
            let result = Entry { tool_call_id: Some(call.id.clone()), ..result };
            own.extend([Entry { role: "assistant", tool_calls: vec![call], ..Entry::default() }, result]);
        }
    }
}
