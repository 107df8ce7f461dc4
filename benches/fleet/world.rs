//! What lies outside the gateways: the providers, and the service that the tools act on.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use remount::{
    RuntimeBuilder, Verdict,
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpSocket, sync::oneshot, time::sleep};

use crate::{
    Outcome,
    errand::{Prompt, Wish},
    http_client,
};

/// Gives a fault time to fall between an effect and its journal entry.
const TOOL_TIME: Duration = Duration::from_millis(20);
const MODEL_TIME: Duration = Duration::from_millis(10);
/// Gives other turns time to race a probe.
const DEAD_TIME: Duration = Duration::from_millis(200);
const SPARE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct World {
    pub(crate) url: String,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    dice: fastrand::Rng,
    /// By provider.
    requests: BTreeMap<String, usize>,
    failures: usize,
    /// The turns whose requests never fail.
    spared: HashSet<Prompt>,
    approved: HashSet<Prompt>,
    effects: HashMap<Prompt, usize>,
    unapproved: Vec<Prompt>,
    dead_requests: Vec<Instant>,
    traps: HashMap<Trap, oneshot::Sender<Caught>>,
}

/// A point at which a turn can be held.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Trap {
    /// The model is writing this turn's call.
    Call(Prompt),
    /// This turn's tool has had its effect.
    Tool(Prompt),
    /// Any tool on this gateway has had its effect.
    ToolOn(usize),
    /// The model is writing this turn's answer.
    Answer(Prompt),
}

/// A request that is not answered until this is dropped.
pub(crate) struct Caught {
    pub(crate) at: Instant,
    _release: oneshot::Sender<()>,
}

impl World {
    pub(crate) async fn start(seed: u64) -> Outcome<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let record = Record { dice: fastrand::Rng::with_seed(seed), ..Record::default() };
        let world = Self { url: format!("http://{}", socket.local_addr()?), record: Arc::new(Mutex::new(record)) };
        let routes = Router::new()
            .route("/flaky/{provider}/chat/completions", post(flaky))
            .route("/steady/chat/completions", post(steady))
            .route("/dead/chat/completions", post(dead))
            .route("/spare/chat/completions", post(spare))
            .route("/effects/{gateway}", post(effect))
            .layer(DefaultBodyLimit::disable())
            .with_state(world.clone());
        let listener = socket.listen(4096)?.tap_io(|socket| _ = socket.set_nodelay(true));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(world)
    }

    /// A configuration that is all defaults, but for its models: one on each of these providers, the first as primary.
    pub(crate) fn config(&self, paths: &[&str]) -> Value {
        let (mut providers, mut models) = (serde_json::Map::new(), Vec::new());
        for path in paths {
            let (name, url) = (path.replace('/', "-"), format!("{}/{path}", self.url));
            models.push(format!("{name}/m"));
            providers.insert(name, json!({"baseUrl": url, "api": "openai-completions", "models": [{"id": "m"}]}));
        }
        let model = json!({"primary": models[0], "fallbacks": models[1..]});
        json!({"providers": providers, "agents": {"defaults": {"model": model}}})
    }

    /// Holds the next request that comes to this point.
    pub(crate) fn set(&self, trap: Trap) -> oneshot::Receiver<Caught> {
        let (sender, caught) = oneshot::channel();
        self.record.lock().traps.insert(trap, sender);
        caught
    }

    async fn pass(&self, trap: Trap) {
        let trap = self.record.lock().traps.remove(&trap);
        if let Some(trap) = trap {
            let (_release, released) = oneshot::channel();
            _ = trap.send(Caught { at: Instant::now(), _release });
            _ = released.await;
        }
    }

    pub(crate) fn spare(&self, prompt: &Prompt) {
        self.record.lock().spared.insert(prompt.clone());
    }

    /// Comes before any gateway hears of the approval.
    pub(crate) fn note_approval(&self, prompt: &Prompt) {
        self.record.lock().approved.insert(prompt.clone());
    }

    /// How often a tool ran for each prompt.
    pub(crate) fn effects(&self) -> HashMap<Prompt, usize> {
        self.record.lock().effects.clone()
    }

    /// The refunds that were made with no approval, or ahead of it.
    pub(crate) fn unapproved(&self) -> Vec<Prompt> {
        self.record.lock().unapproved.clone()
    }

    /// When each request reached the dead provider.
    pub(crate) fn dead_requests(&self) -> Vec<Instant> {
        self.record.lock().dead_requests.clone()
    }

    pub(crate) fn tally(&self) -> String {
        let Record { requests, failures, effects, .. } = &*self.record.lock();
        format!("model requests {requests:?}, {failures} of them failed; {} tool runs", effects.values().sum::<usize>())
    }
}

/// Gives a gateway its two tools. Neither is idempotent or can look a call up: each run counts.
pub(crate) fn equipment(effects_url: String) -> Outcome<impl FnOnce(RuntimeBuilder) -> RuntimeBuilder> {
    let schema = json!({"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]});
    let charge = ToolSpec::new(Wish::Charge.word(), "Charges for a prompt.", schema.clone());
    let refund = ToolSpec::new(Wish::Refund.word(), "Refunds a prompt, once a person has approved it.", schema);
    let client = http_client()?;
    let run = move |call: Invocation| {
        let request = client.post(&effects_url).json(&call.arguments()["prompt"]);
        async move { Ok(ToolOutput::text(request.send().await?.error_for_status()?.text().await?)) }
    };
    let ask = async |call: Invocation| if call.name() == Wish::Refund.word() { Verdict::Ask } else { Verdict::Allow };
    Ok(move |builder: RuntimeBuilder| builder.tool(charge, run.clone()).tool(refund, run).tool_guard(ask))
}

async fn effect(State(world): State<World>, Path(gateway): Path<usize>, Json(prompt): Json<String>) -> Response {
    let Ok(prompt) = prompt.parse::<Prompt>() else { return StatusCode::BAD_REQUEST.into_response() };
    {
        let mut record = world.record.lock();
        *record.effects.entry(prompt.clone()).or_default() += 1;
        if prompt.wish == Wish::Refund && !record.approved.contains(&prompt) {
            record.unapproved.push(prompt.clone());
        }
    }
    world.pass(Trap::Tool(prompt)).await;
    world.pass(Trap::ToolOn(gateway)).await;
    sleep(TOOL_TIME).await;
    "done".into_response()
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<ChatMessage>,
}

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    content: Option<String>,
}

/// A reply counts the replies before it, which shows afterwards what history its turn ran on.
pub(crate) fn reply(prompt: &str, earlier_replies: usize) -> String {
    format!("reply {earlier_replies} to {prompt}")
}

/// What the model says next.
struct Step {
    prompt: Prompt,
    is_call: bool,
    delta: Value,
}

impl Chat {
    /// It asks for the tool whenever it is shown no result for the prompt, or is told that its call never started.
    /// So a journal that forgets a call makes the tool run again.
    fn next_step(&self) -> Option<Step> {
        let said = |role: &'static str| {
            self.messages.iter().filter(move |message| message.role == role).filter_map(|it| it.content.as_deref())
        };
        // The prompts of failed turns are merged with the next one.
        let prompt: Prompt = said("user").flat_map(str::split_whitespace).rev().find_map(|word| word.parse().ok())?;
        let result = self.messages.last().filter(|it| it.role == "tool").and_then(|it| it.content.as_deref());
        let is_call = prompt.wish != Wish::Chat && result.is_none_or(|text| text.contains("interrupted before it"));
        let delta = if is_call {
            let arguments = json!({"prompt": prompt.to_string()}).to_string();
            let function = json!({"name": prompt.wish.word(), "arguments": arguments});
            json!({"tool_calls": [{"index": 0, "id": format!("call_{}", fastrand::u64(..)), "function": function}]})
        } else {
            let earlier = said("assistant").map(|text| text.matches("reply ").count()).sum();
            json!({"content": reply(&prompt.to_string(), earlier)})
        };
        Some(Step { prompt, is_call, delta })
    }
}

impl Step {
    /// A trap holds the stream after its first output, so that a held turn is never a provider's probe.
    fn stream(self, world: World) -> Response {
        let Self { prompt, is_call, delta } = self;
        let end = async move {
            world.pass(if is_call { Trap::Call(prompt) } else { Trap::Answer(prompt) }).await;
            ending(if is_call { "tool_calls" } else { "stop" })
        };
        events(Body::from_stream(stream::iter([chunk(&delta)]).chain(stream::once(end)).map(Ok::<_, Infallible>)))
    }
}

/// Fails one request in five, in one of four ways.
async fn flaky(State(world): State<World>, Path(name): Path<String>, Json(chat): Json<Chat>) -> Response {
    let Some(step) = chat.next_step() else { return error(StatusCode::BAD_REQUEST, "There is no prompt") };
    let roll = {
        let mut record = world.record.lock();
        let roll = if record.spared.contains(&step.prompt) { u8::MAX } else { record.dice.u8(0..20) };
        *record.requests.entry(name).or_default() += 1;
        record.failures += usize::from(roll < 4);
        roll
    };
    sleep(MODEL_TIME).await;
    match roll {
        0 => error(StatusCode::INTERNAL_SERVER_ERROR, "Internal error"),
        1 => error(StatusCode::SERVICE_UNAVAILABLE, "Overloaded"),
        2 => ([("retry-after-ms", "5")], error(StatusCode::TOO_MANY_REQUESTS, "Rate limit reached")).into_response(),
        3 => events(chunk(&step.delta)),
        _ => step.stream(world),
    }
}

/// Answers at once, so that a turn's time is the gateway's and the store's.
async fn steady(State(world): State<World>, Json(chat): Json<Chat>) -> Response {
    chat.next_step().map_or_else(|| error(StatusCode::BAD_REQUEST, "There is no prompt"), |step| step.stream(world))
}

async fn dead(State(world): State<World>, _: String) -> Response {
    world.record.lock().dead_requests.push(Instant::now());
    sleep(DEAD_TIME).await;
    error(StatusCode::SERVICE_UNAVAILABLE, "Service unavailable")
}

async fn spare(_: String) -> Response {
    sleep(SPARE_TIME).await;
    events(chunk(&json!({"content": "Here."})) + &ending("stop"))
}

fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"error": {"message": message}}))).into_response()
}

fn chunk(delta: &Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
}

/// A stream without this is one that was cut.
fn ending(reason: &str) -> String {
    format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
}

fn events(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "text/event-stream")], body.into()).into_response()
}
