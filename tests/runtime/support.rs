use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use remount::{
    AgentRunResult, Config, Event, Failure, Message, Reason, Role, Runtime, RuntimeBuilder, Turn, TurnRequest,
    config::Env,
    testing::{Script, ScriptedHarness},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// A chain of providers with one model `m` each, a scripted built-in, and tools that count their runs.
pub(crate) struct Rig {
    pub(crate) json: Value,
    pub(crate) pi: ScriptedHarness,
    scripts: Arc<Mutex<HashMap<String, Vec<Script>>>>,
    runs: Arc<Mutex<Vec<Invocation>>>,
}

impl Rig {
    pub(crate) fn new(chain: &[&str]) -> Self {
        let refs: Vec<_> = chain.iter().map(|name| format!("{name}/m")).collect();
        let mut json = json!({"agents": {"defaults": {"model": {"primary": refs[0], "fallbacks": refs[1..]}}}});
        for name in chain {
            json["models"]["providers"][name] = json!({
                "baseUrl": format!("https://{name}.invalid/v1"), "apiKey": format!("sk-secret-of-{name}"), "models": [{"id": "m"}],
            });
        }
        let scripts = Arc::new(Mutex::new(HashMap::<String, Vec<Script>>::new()));
        let pi = ScriptedHarness::from_fn("pi", {
            let scripts = scripts.clone();
            move |seen| {
                let provider = seen.target.model.provider().as_str();
                match scripts.lock().unwrap().get_mut(provider) {
                    Some(queue) if queue.len() > 1 => queue.remove(0),
                    Some(queue) => queue[0].clone(),
                    None => Script::answer(format!("from {provider}")),
                }
            }
        });
        Self { json, pi, scripts, runs: Arc::default() }
    }

    /// What the built-in does on this provider from now on; the last script repeats.
    pub(crate) fn on(&self, provider: &str, scripts: impl IntoIterator<Item = Script>) {
        self.scripts.lock().unwrap().insert(provider.into(), scripts.into_iter().collect());
    }

    pub(crate) fn provider(&mut self, name: &str) -> &mut Value {
        &mut self.json["models"]["providers"][name]
    }

    pub(crate) fn row(&mut self, provider: &str) -> &mut Value {
        &mut self.provider(provider)["models"][0]
    }

    pub(crate) fn bind(&mut self, provider: &str, runtime: &str, embedded: Value) {
        self.row(provider)["agentRuntime"] = json!(runtime);
        self.row(provider)["embeddedHarness"] = embedded;
    }

    /// Gives a provider the profiles `provider:0`, `provider:1` and so on.
    pub(crate) fn keys(&mut self, provider: &str, count: usize) {
        self.provider(provider).as_object_mut().unwrap().remove("apiKey");
        let ids: Vec<_> = (0..count).map(|n| format!("{provider}:{n}")).collect();
        for id in &ids {
            self.json["auth"]["profiles"][id] =
                json!({"provider": provider, "mode": "api_key", "apiKey": format!("sk-key-of-{id}")});
        }
        self.json["auth"]["order"][provider] = json!(ids);
    }

    pub(crate) fn config(&self) -> Config {
        Config::from_json(self.json.clone(), &Env::default()).unwrap()
    }

    pub(crate) fn builder(&self) -> RuntimeBuilder {
        let schema = json!({"type": "object", "properties": {"seconds": {"type": "integer"}}});
        ["exec", "read"].into_iter().fold(Runtime::builder(self.config()).builtin(self.pi.clone()), |builder, name| {
            let runs = self.runs.clone();
            builder.tool(ToolSpec::new(name, "Waits, then reports.", schema.clone()), move |call: Invocation| {
                runs.lock().unwrap().push(call.clone());
                async move {
                    tokio::time::sleep(SECOND * call.arguments()["seconds"].as_u64().unwrap_or(0) as u32).await;
                    Ok(ToolOutput::text("result-4711"))
                }
            })
        })
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.builder().build().unwrap()
    }

    pub(crate) fn runs(&self) -> Vec<Invocation> {
        self.runs.lock().unwrap().clone()
    }

    pub(crate) fn attempts_on(&self, provider: &str) -> usize {
        self.pi.attempts().iter().filter(|seen| *seen.target.model.provider() == provider).count()
    }
}

pub(crate) fn ask(prompt: &str) -> TurnRequest {
    TurnRequest::new(prompt).session("s")
}

pub(crate) fn fail(reason: Reason) -> Failure {
    Failure::new(reason, "scripted")
}

pub(crate) fn throttled(seconds: u32) -> Script {
    Script::new().fail(fail(Reason::RateLimit).with_status(429).with_retry_after(SECOND * seconds))
}

pub(crate) fn exec() -> Script {
    Script::new().call("exec", json!({}))
}

/// The trace, as `provider harness[ profile] outcome[ reason]`.
pub(crate) fn steps(result: &AgentRunResult) -> Vec<String> {
    let line = |entry: &remount::TraceEntry| {
        let profile = entry.profile.as_ref().map(|profile| profile.as_str());
        let words = [
            Some(entry.model.provider().as_str()),
            Some(entry.harness.as_str()),
            profile,
            Some(entry.outcome.as_str()),
        ];
        words.into_iter().chain([entry.reason.map(Reason::as_str)]).flatten().collect::<Vec<_>>().join(" ")
    };
    result.debug_trace.iter().map(line).collect()
}

/// A transcript, one line for each text, call and result.
pub(crate) fn lines(messages: &[Message]) -> Vec<String> {
    let of = |message: &Message| {
        let speaker = if message.role() == Role::User { "user" } else { "assistant" };
        let text = Some(message.text()).filter(|text| !text.is_empty()).map(|text| format!("{speaker}: {text}"));
        let calls = message.calls().map(|call| format!("call: {}", call.name));
        text.into_iter()
            .chain(calls)
            .chain(message.results().map(|result| format!("result: {}", result.text)))
            .collect::<Vec<_>>()
    };
    messages.iter().flat_map(of).collect()
}

pub(crate) async fn stored(runtime: &Runtime) -> Vec<String> {
    lines(&runtime.session("s").history().await.unwrap())
}

/// Every event but the end, and the result.
pub(crate) async fn drain(mut turn: Turn) -> (Vec<Event>, AgentRunResult) {
    let mut events = Vec::new();
    while let Some(event) = turn.next().await {
        events.push(event);
    }
    let Some(Event::End(result)) = events.pop() else { panic!("the stream must close with the end") };
    assert!(!events.iter().any(|event| matches!(event, Event::End(_))), "there must be one end");
    (events, (*result).clone())
}

/// What a host that follows the events has on its screen.
pub(crate) fn screen(events: &[Event]) -> String {
    events.iter().fold(String::new(), |mut shown, event| {
        match event {
            Event::Text(text) => shown.push_str(text),
            Event::Discard { bytes, .. } => shown.truncate(shown.len() - bytes),
            _ => {}
        }
        shown
    })
}

/// The next result of a recovery task on this runtime.
pub(crate) async fn recovered(runtime: &Runtime) -> AgentRunResult {
    let (sender, mut results) = tokio::sync::mpsc::unbounded_channel();
    tokio::select! {
        ended = runtime.recover(move |_, result| { let _ = sender.send(result); async {} }) => panic!("{ended:?}"),
        result = results.recv() => result.unwrap(),
    }
}
