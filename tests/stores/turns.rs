//! What a runtime makes of each store's evictions, resets and clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use remount::{
    Config, Failure, HarnessId, Reason, Runtime, RuntimeBuilder, SessionKey, Status, TurnRequest, async_trait,
    config::Env,
    harness::{AgentHarness, Attempt, RouteFacts, Support},
    store::{MemoryStore, Store},
    testing::{Script, ScriptedHarness},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};

use crate::{
    retention::{Subject, at_most},
    support::{MONTH, find_receipt, texts, write_now},
    wrapper::Wrapper,
};

/// A runtime on the chain `a/m`, `b/m`.
pub(crate) fn builder(store: impl Store, harness: impl AgentHarness) -> RuntimeBuilder {
    let provider = |name| json!({"baseUrl": format!("https://{name}.invalid/v1"), "models": [{"id": "m"}]});
    let config = json!({
        "agents": {"defaults": {"model": {"primary": "a/m", "fallbacks": ["b/m"]}}},
        "models": {"providers": {"a": provider("a"), "b": provider("b")}},
    });
    Runtime::builder(Config::from_json(config, &Env::default()).unwrap()).store(store).builtin(harness)
}

pub(crate) fn answering(text: &str) -> ScriptedHarness {
    ScriptedHarness::new("pi", [Script::answer(text)])
}

/// Binds a thread that is named after the prompt, logs what it does, and ends a reset when it is allowed to.
struct Threaded {
    log: mpsc::UnboundedSender<String>,
    may_reset: Arc<Semaphore>,
}

#[async_trait]
impl AgentHarness for Threaded {
    fn id(&self) -> HarnessId {
        "pi".into()
    }

    fn label(&self) -> &str {
        "Threaded"
    }

    fn supports(&self, _: &RouteFacts<'_>) -> Support {
        Support::Priority(0)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let prompt = attempt.messages().pop().unwrap().text().into_owned();
        self.log.send(format!("run {prompt}")).unwrap();
        attempt.bind_thread(prompt);
        attempt.text("Done.").await
    }

    async fn reset(&self, session: &SessionKey, thread: Option<&str>) {
        self.log.send(format!("reset {} {}", session.id(), thread.unwrap())).unwrap();
        self.may_reset.acquire().await.unwrap().forget();
        self.log.send("reset done".into()).unwrap();
    }
}

pub(crate) async fn harnesses_forget_an_evicted_session_without_holding_up_the_turn(subject: &impl Subject) {
    let ((log, mut logged), may_reset) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let harness = Threaded { log, may_reset: may_reset.clone() };
    let runtime = builder(subject.open_with(at_most(1)).await, harness).build().unwrap();
    for (session, prompt) in [("a", "one"), ("b", "two")] {
        subject.pass(1).await;
        assert_eq!(runtime.run(TurnRequest::new(prompt).session(session)).await.unwrap().status, Status::Success);
    }
    let mut next = async || logged.recv().await.unwrap();
    let mut so_far = [next().await, next().await, next().await];
    so_far.sort();
    assert_eq!(so_far, ["reset a one", "run one", "run two"]);

    subject.pass(1).await;
    let again = runtime.stream(TurnRequest::new("three").session("a")).unwrap();
    tokio::time::sleep(Duration::from_millis(200)).await;
    may_reset.add_permits(2);
    again.result().await;
    assert_eq!(next().await, "reset done", "a new turn waits for the reset");
    runtime.shutdown(Duration::ZERO).await;
    let mut rest: Vec<_> = std::iter::from_fn(|| logged.try_recv().ok()).collect();
    rest.sort();
    assert_eq!(rest, ["reset b two", "reset done", "run three"], "shutdown waits for resets");
}

pub(crate) async fn a_reset_erases_the_reply_and_still_refuses_a_repeat(subject: &impl Subject) {
    let (store, runs) = (subject.open_with(None).await, Arc::new(AtomicUsize::new(0)));
    let scripts = [Script::answer("private reply"), Script::new().call("pay", json!({})).text("private reply")];
    let counted = runs.clone();
    let pay = move |_: Invocation| {
        counted.fetch_add(1, Ordering::Relaxed);
        async { Ok(ToolOutput::text("paid")) }
    };
    let spec = ToolSpec::new("pay", "Pays.", json!({"type": "object"}));
    let runtime = builder(store.clone(), ScriptedHarness::new("pi", scripts)).tool(spec, pay).build().unwrap();
    let ask = async |key| runtime.run(TurnRequest::new("private prompt").session("s").idempotency_key(key)).await;
    ask("talks").await.unwrap();
    ask("acts").await.unwrap();

    runtime.session("s").reset().await.unwrap();
    for key in ["talks", "acts"] {
        let receipt = json!(find_receipt(&store, "s", key).await.unwrap()).to_string();
        assert!(!receipt.contains("private"), "{receipt}");
    }
    assert_eq!((ask("acts").await.unwrap().stop_reason, runs.load(Ordering::Relaxed)), (Some(Reason::Duplicate), 1));
}

pub(crate) async fn a_clock_that_is_ahead_stretches_no_pause(subject: &impl Subject) {
    let store = subject.open_with(None).await;
    let spy = Wrapper::new(store.clone());
    let limited = ScriptedHarness::new("pi", [Script::failure(Reason::RateLimit), Script::answer("Done.")]);
    builder(spy.clone(), limited).build().unwrap().run("hi").await.unwrap();

    // The same pause, as a gateway that is a month ahead writes it.
    let (key, month) = (spy.take_swaps()[0], Duration::from_secs(MONTH));
    let pause = store.pauses(&[key]).await.unwrap().remove(0).unwrap();
    let mut ahead = pause.clone();
    (ahead.since, ahead.until, ahead.expires) =
        (pause.since + month, Some(pause.until.unwrap() + month), pause.expires + month);
    assert!(store.swap_pause(key, Some(&pause), Some(&ahead), write_now().now + month).await.unwrap());

    let runtime = builder(store, answering("Done.")).build().unwrap();
    let in_a_minute = Some(write_now().now + Duration::from_secs(60));
    assert!(runtime.pauses().await.unwrap().iter().all(|pause| pause.until < in_a_minute));
    assert_eq!(runtime.run("hi").await.unwrap().used_model.unwrap().to_string(), "a/m");
}

pub(crate) async fn gateways_add_up_their_failures(subject: &impl Subject) {
    let harness = ScriptedHarness::from_fn("pi", |seen| {
        let fails = seen.target.model == "a/m" && seen.messages[0].text() == "fails";
        if fails { Script::failure(Reason::ServerError) } else { Script::answer("Done.") }
    });
    // Six of ten fail, and each is the only turn that its gateway sees.
    let prompts = ["fails", "fails", "works", "fails", "fails", "works", "fails", "fails"];
    for (n, prompt) in prompts.into_iter().enumerate() {
        let runtime = builder(subject.open_with(None).await, harness.clone()).build().unwrap();
        runtime.run(TurnRequest::new(prompt).tenant(n.to_string())).await.unwrap();
        assert_eq!(runtime.pauses().await.unwrap().len(), usize::from(n == 7), "after turn {n}");
    }
    let runtime = builder(subject.open_with(None).await, harness).build().unwrap();
    assert_eq!(runtime.run("works").await.unwrap().used_model.unwrap(), "b/m");
}

#[tokio::test]
async fn a_turn_names_its_session_only_if_the_request_does() {
    let store = MemoryStore::new().with_retention(at_most(2).unwrap().for_unnamed_only());
    let runtime = builder(store.clone(), answering("Done.")).build().unwrap();
    let generated = async || runtime.run("hi").await.unwrap().session_id;
    let (continued, left) = (generated().await, generated().await);
    runtime.run(TurnRequest::new("again").session(&continued)).await.unwrap();
    for _ in 0..3 {
        generated().await;
    }
    assert_eq!((texts(&store, continued.as_str()).await.len(), texts(&store, left.as_str()).await.len()), (4, 0));
}

#[tokio::test]
async fn a_runtime_dates_its_records_by_the_stores_clock() {
    let server_time = write_now().now + Duration::from_secs(MONTH);
    let store = Wrapper::new(MemoryStore::new()).with_clock(server_time);
    let limited = ScriptedHarness::new("pi", [Script::failure(Reason::RateLimit), Script::answer("Done.")]);
    let runtime = builder(store, limited).build().unwrap();
    runtime.run("hi").await.unwrap();
    let since = runtime.pauses().await.unwrap()[0].since;
    assert!(since >= server_time && since.since(server_time) < Duration::from_secs(60));
}

#[tokio::test]
async fn a_panic_in_the_eviction_hook_stops_neither_the_turn_nor_the_harnesses() {
    let (store, harness) = (MemoryStore::new().with_retention(at_most(1).unwrap()), answering("Done."));
    let runtime = builder(store, harness.clone()).on_eviction(|_| panic!("in the host")).build().unwrap();
    for session in ["a", "b"] {
        assert_eq!(runtime.run(TurnRequest::new("hi").session(session)).await.unwrap().status, Status::Success);
    }
    runtime.shutdown(Duration::ZERO).await;
    assert_eq!(harness.resets(), ["a".into()]);
}
