//! The gateways, and what befalls them.
//!
//! A dead process's tasks cannot be taken off the executor. They are cut off instead: from that instant the store,
//! the tools and the models refuse them, and their locks run out as a real store's do.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use remount::{
    AgentRunResult, Config, Event, Message, Reason, Runtime, SessionKey, Timestamp, TurnContext,
    config::Env,
    harness::OwnTools,
    plan::TurnPolicy,
    store::{MemoryStore, Query, Store},
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::{
    ledger::{Lease, Ledger},
    model::Model,
    people, tools,
};
use crate::setup::pick;

/// Longer than recovery's postponements together.
const TIME_TO_SETTLE: Duration = Duration::from_secs(3600);

/// The chain has the built-in and a plugin, in either order.
static CONFIGS: LazyLock<[Config; 2]> = LazyLock::new(|| [config("pi", "plugin"), config("plugin", "pi")]);

fn config(first: &str, second: &str) -> Config {
    let provider = |name: &str, runtime: &str| {
        let models = json!([{"id": "m", "agentRuntime": runtime}]);
        json!({"baseUrl": format!("https://{name}.invalid/v1"), "apiKey": format!("sk-key-of-{name}"), "models": models})
    };
    let document = json!({
        "agents": {"defaults": {"model": {"primary": "p0/m", "fallbacks": ["p1/m"]}, "timeoutSeconds": 30}},
        "models": {"providers": {"p0": provider("p0", first), "p1": provider("p1", second)}},
        "failover": {"resumeAfterLimitMs": 60_000},
    });
    Config::from_json(document, &Env::default()).unwrap()
}

/// The chance, in percent, of each fault wherever it can strike.
#[derive(Debug)]
pub(super) struct Odds {
    pub(super) death: u8,
    pub(super) lost_lease: u8,
    pub(super) store_error: u8,
    pub(super) slow_store: u8,
    pub(super) model_error: u8,
    pub(super) rate_limit: u8,
    pub(super) approval: u8,
}

pub(super) struct Fleet {
    pub(super) store: MemoryStore,
    pub(super) odds: Odds,
    /// Those of the plugin.
    pub(super) own_tools: OwnTools,
    config: &'static Config,
    pub(super) began: Instant,
    /// What people are doing or waiting to do.
    pub(super) errands: TaskTracker,
    epoch: Timestamp,
    ledger: Mutex<Ledger>,
    /// By process.
    runtimes: Mutex<Vec<Runtime>>,
    /// The processes that get requests.
    serving: Mutex<Vec<usize>>,
}

/// One process's way to the world.
#[derive(Clone)]
pub(super) struct Host {
    pub(super) fleet: Arc<Fleet>,
    pub(super) process: usize,
}

/// The process has died.
pub(super) struct Dead;

impl Fleet {
    pub(super) fn new(seed: u64) -> Arc<Self> {
        let mut rng = Rng::with_seed(seed);
        let mut draw = |options: &[u8]| pick(&mut rng, options);
        let odds = Odds {
            death: draw(&[0, 2, 5, 10]),
            lost_lease: draw(&[0, 0, 3, 10]),
            store_error: draw(&[0, 0, 0, 4]),
            slow_store: draw(&[0, 30]),
            model_error: draw(&[0, 5, 20]),
            rate_limit: draw(&[0, 0, 30]),
            approval: draw(&[0, 25, 60]),
        };
        let fleet = Arc::new(Self {
            store: MemoryStore::new(),
            odds,
            own_tools: pick(&mut rng, &[OwnTools::None, OwnTools::None, OwnTools::Reported, OwnTools::Opaque]),
            config: &CONFIGS[rng.usize(..2)],
            began: Instant::now(),
            errands: TaskTracker::new(),
            epoch: SystemTime::now().into(),
            ledger: Mutex::new(Ledger { rng, ..Ledger::default() }),
            runtimes: Mutex::default(),
            serving: Mutex::default(),
        });
        (0..fleet.pick(&[2, 2, 3])).for_each(|_| fleet.boot());
        fleet
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    pub(super) fn now(&self) -> Timestamp {
        self.epoch + self.began.elapsed()
    }

    pub(super) fn pick<T: Copy>(&self, options: &[T]) -> T {
        pick(&mut self.ledger().rng, options)
    }

    pub(super) fn chance(&self, percent: u8) -> bool {
        self.ledger().rng.u8(0..100) < percent
    }

    /// As [`chance`](Self::chance), but never once it is calm.
    pub(super) fn strikes(&self, percent: u8) -> bool {
        self.chance(percent) && !self.ledger().is_calm
    }

    pub(super) async fn pause(&self) {
        if self.strikes(70) {
            sleep(Duration::from_millis(self.pick(&[1, 40, 300, 700, 2500]))).await;
        }
    }

    /// What the store has, whatever the faults.
    pub(super) fn transcript(&self, session: &SessionKey) -> Arc<Vec<Message>> {
        let mut query = Query::default();
        query.messages = true;
        self.store.read(session, query).now_or_never().unwrap().unwrap().messages
    }

    pub(super) fn has_open_turn(&self, session: &SessionKey) -> bool {
        self.store.read(session, Query::default()).now_or_never().unwrap().unwrap().state.turn_due().is_some()
    }

    /// Whichever gateway the load balancer picks.
    pub(super) fn gateway(self: &Arc<Self>) -> (Host, Runtime) {
        let serving = self.serving.lock().clone();
        let host = Host { fleet: self.clone(), process: self.pick(&serving) };
        let runtime = host.runtime();
        (host, runtime)
    }

    /// Waits until nobody is at work and no turn is open.
    pub(super) async fn settle(&self) {
        let began = Instant::now();
        let is_busy = || {
            // A frozen process has lost its lock, and may yet have a result to pass on.
            let ledger = self.ledger();
            let is_at_work = |it: &Lease| it.lock.is_some() || !(it.is_released || ledger.dead.contains(&it.process));
            ledger.leases.iter().any(is_at_work)
                || !self.errands.is_empty()
                || people::sessions().iter().any(|it| self.has_open_turn(it))
        };
        while is_busy() {
            if began.elapsed() > TIME_TO_SETTLE {
                return self.ledger().require(false, "the fleet", "a turn stays open, or a request never returns");
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The runtimes hold the fleet, so it must let go of them.
    pub(super) fn disband(&self) {
        let runtimes = std::mem::take(&mut *self.runtimes.lock());
        drop(runtimes);
    }

    fn boot(self: &Arc<Self>) {
        let process = self.runtimes.lock().len();
        let host = Host { fleet: self.clone(), process };
        let observer = host.clone();
        let builder = Runtime::builder(self.config.clone())
            .store(host.clone())
            .builtin(Model { harness: "pi", own_tools: OwnTools::None, host: host.clone() })
            .harness(Model { harness: "plugin", own_tools: self.own_tools, host: host.clone() })
            .observer(move |turn: &TurnContext, event: &Event| observer.observe(turn, event));
        let runtime = tools::add(builder, &host).build().unwrap();
        self.runtimes.lock().push(runtime.clone());
        self.serving.lock().push(process);
        tokio::spawn(async move {
            host.fleet.pause().await;
            let deliver = move |_: SessionKey, result: AgentRunResult| {
                let mut ledger = host.fleet.ledger();
                ledger.reach("resumed: by recovery");
                ledger.given_up.extend((result.stop_reason == Some(Reason::ResumeLimit)).then_some(result.turn_id));
                std::future::ready(())
            };
            runtime.recover(deliver).await.unwrap();
        });
    }
}

impl Host {
    pub(super) fn alive(&self) -> Result<(), Dead> {
        if self.fleet.ledger().dead.contains(&self.process) { Err(Dead) } else { Ok(()) }
    }

    /// The lease under which this process is working on the turn.
    pub(super) fn lease(&self, turn: &TurnPolicy) -> usize {
        let is_own = |lease: &Lease| lease.process == self.process && lease.session == *turn.session();
        self.fleet.ledger().leases.iter().rposition(is_own).unwrap()
    }

    /// Notes that the process is asking a model or running a tool for the turn, and gives its lease.
    pub(super) fn work_on(&self, turn: &TurnPolicy) -> usize {
        let lease = self.lease(turn);
        let mut ledger = self.fleet.ledger();
        ledger.leases[lease].turn = Some(turn.turn_id().clone());
        let is_held = !ledger.leases[lease].is_released;
        ledger.require(is_held, turn.trace_id().unwrap(), "it worked without its session's lock");
        lease
    }

    /// Here the process may die, or freeze until its lease has run out and then go on.
    pub(super) async fn hazard(&self, lease: usize, place: &str) -> Result<(), Dead> {
        let fleet = &self.fleet;
        self.alive()?;
        if fleet.strikes(fleet.odds.death) {
            self.kill(place);
        } else if fleet.strikes(fleet.odds.lost_lease) {
            {
                let mut ledger = fleet.ledger();
                ledger.leases[lease].lock = None;
                ledger.note(format!("lease {lease} is lost {place}"));
                ledger.reach(format!("lost its lease: {place}"));
            }
            sleep(Duration::from_millis(fleet.pick(&[0, 500, 3000, 8000]))).await;
        }
        self.alive()
    }

    pub(super) fn kill(&self, place: &str) {
        self.fleet.ledger().reach(format!("died: {place}"));
        self.exit(place);
    }

    /// Replaces the process, and gives its turns this long.
    pub(super) async fn redeploy(&self, grace: Duration) {
        self.fleet.ledger().note(format!("process {} shuts down within {grace:?}", self.process));
        self.replace();
        self.runtime().shutdown(grace).await;
        self.exit("after its shutdown");
    }

    fn runtime(&self) -> Runtime {
        self.fleet.runtimes.lock()[self.process].clone()
    }

    fn replace(&self) {
        let place = self.fleet.serving.lock().iter().position(|process| *process == self.process);
        if let Some(place) = place {
            self.fleet.serving.lock().remove(place);
            self.fleet.boot();
        }
    }

    fn exit(&self, place: &str) {
        if !self.fleet.ledger().dead.insert(self.process) {
            return;
        }
        self.fleet.ledger().note(format!("process {} is gone {place}", self.process));
        self.replace();
        let (runtime, Self { fleet, process }) = (self.runtime(), self.clone());
        tokio::spawn(async move { runtime.shutdown(Duration::ZERO).await });
        tokio::spawn(async move {
            sleep(Duration::from_secs(fleet.pick(&[0, 1, 4, 10]))).await;
            fleet.ledger().leases.iter_mut().filter(|it| it.process == process).for_each(|it| it.lock = None);
        });
    }

    fn observe(&self, turn: &TurnContext, event: &Event) {
        let (policy, fleet) = (turn.policy(), &self.fleet);
        match event {
            Event::AttemptStarted(_) => {
                let lease = self.lease(policy);
                fleet.ledger().leases[lease].is_taking_over = true;
            }
            Event::ApprovalNeeded(call) if self.alive().is_ok() => {
                people::ask_for_approval(fleet, policy.session(), &call.id);
            }
            Event::End(result) => {
                let (prompt, mut ledger) = (policy.trace_id().unwrap(), fleet.ledger());
                let gist = (&result.turn_id, result.resumed, &result.final_response, &result.error, result.open);
                ledger.note(format!("process {} ends a run of {prompt}: {gist:?}", self.process));
                ledger.task(prompt).results.push(result.clone());
            }
            _ => {}
        }
    }
}
