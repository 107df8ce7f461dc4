//! Impatient clients, and the record of what they were told.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use remount::{AgentRunResult, Message, Reason, Status, TurnError, store::StoreError};
use reqwest::header;
use serde::Deserialize;
use tokio::{
    sync::{RwLock, Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use crate::{
    Outcome,
    errand::{Errand, Wish},
    fleet::Addresses,
    world::World,
};

/// After this, a client also asks the next gateway. It does not hang up, which would cancel the turn.
const PATIENCE: Duration = Duration::from_secs(3);
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// One turn in this many is sent again after its answer, as if that had been lost.
const RESEND_ONE_IN: usize = 11;
/// One turn in this many is always sent to two gateways at once, which then race to start or resume it.
const RACE_ONE_IN: usize = 13;

pub(crate) struct Clients {
    pub(crate) addresses: Addresses,
    pub(crate) turns: usize,
    world: World,
    /// A new turn closes an open one, so a turn with a call has its session to itself until it is answered.
    sessions: Vec<RwLock<()>>,
    /// One for each turn that may start.
    allowance: Semaphore,
    started: AtomicUsize,
    settled: AtomicUsize,
    tasks: TaskTracker,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Each answer that a client was given.
    pub(crate) acknowledged: Vec<Acknowledged>,
    pub(crate) answers: BTreeMap<Answer, usize>,
    latencies: Vec<Duration>,
}

pub(crate) struct Acknowledged {
    pub(crate) turn: usize,
    pub(crate) is_in_doubt: bool,
    pub(crate) messages: Vec<Message>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    Success,
    OutcomeUnknown,
    Replayed,
    /// A `duplicate`, with the answer that an earlier request or a recovery task got.
    FirstResult,
    AwaitingApproval,
    ProvidersFailed,
    LockLost,
    StoreAway,
    GatewayStopping,
    ConnectionRefused,
    ConnectionLost,
    /// Nothing in this run should lead to it.
    Unexpected,
}

impl Answer {
    fn is_final(self) -> bool {
        matches!(self, Self::Success | Self::OutcomeUnknown | Self::Replayed | Self::FirstResult | Self::Unexpected)
    }
}

/// The last event of a stream.
#[derive(Deserialize)]
struct End {
    data: AgentRunResult,
}

/// A request that was refused before it became a turn.
#[derive(Deserialize)]
struct Problem {
    error: Cause,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Cause {
    ShuttingDown,
}

impl Clients {
    pub(crate) fn new(addresses: Addresses, world: World, sessions: usize, turns: usize) -> Self {
        let (started, settled, tasks, ledger) = Default::default();
        let sessions = (0..sessions).map(|_| RwLock::new(())).collect();
        Self { addresses, turns, world, sessions, allowance: Semaphore::new(0), started, settled, tasks, ledger }
    }

    /// Of four turns, the first two share a session and start on different gateways, so they contend for its lock.
    fn session_of(&self, turn: usize) -> usize {
        (turn / 4 + (turn % 4).saturating_sub(1) * self.sessions.len() / 3) % self.sessions.len()
    }

    /// Half of the turns call a tool. A quarter of those need approval, and a fifth of these are denied it.
    pub(crate) fn errand(&self, turn: usize) -> Errand {
        let wish = match turn % 8 {
            2 | 3 | 6 => Wish::Charge,
            7 => Wish::Refund,
            _ => Wish::Chat,
        };
        let session = self.session_of(turn);
        let errand = Errand::new(&format!("t{}", session % 10), session / 10, wish.prompt(turn));
        Errand { approves: turn % 40 != 7, ..errand }
    }

    /// Lets this many more turns start.
    pub(crate) fn allow(&self, turns: usize) {
        self.allowance.add_permits(turns);
    }

    pub(crate) fn settled(&self) -> usize {
        self.settled.load(Relaxed)
    }

    pub(crate) fn ledger(&self) -> Ledger {
        std::mem::take(&mut self.ledger.lock())
    }

    /// Resolves once every turn is settled and every request has ended.
    pub(crate) async fn run(self: &Arc<Self>, at_once: usize) -> Outcome<()> {
        for _ in 0..at_once {
            self.tasks.spawn(self.clone().work());
        }
        self.tasks.close();
        self.tasks.wait().await;
        Ok(())
    }

    async fn work(self: Arc<Self>) {
        while let Some(turn) = Some(self.started.fetch_add(1, Relaxed)).filter(|turn| *turn < self.turns) {
            let Ok(permit) = self.allowance.acquire().await else { return };
            permit.forget();
            let session = &self.sessions[self.session_of(turn)];
            let _use = match self.errand(turn).prompt.wish {
                Wish::Chat => (Some(session.read().await), None),
                _ => (None, Some(session.write().await)),
            };
            let began = Instant::now();
            self.settle(turn, turn).await;
            self.ledger.lock().latencies.push(began.elapsed());
            if turn % RESEND_ONE_IN == 0 {
                self.settle(turn, turn + 1).await;
            }
            self.settled.fetch_add(1, Relaxed);
        }
    }

    /// Sends a turn to one gateway after another, under one key, until it has an answer.
    async fn settle(self: &Arc<Self>, turn: usize, first_gateway: usize) {
        let ((sender, mut answers), mut backoff) = (mpsc::unbounded_channel(), FIRST_BACKOFF);
        for gateway in first_gateway.. {
            for gateway in gateway..=gateway + usize::from(turn.is_multiple_of(RACE_ONE_IN)) {
                let (clients, sender) = (self.clone(), sender.clone());
                self.tasks.spawn(async move { sender.send(clients.send(turn, gateway).await) });
            }
            match timeout(PATIENCE, answers.recv()).await {
                Ok(Some(answer)) if answer.is_final() => return,
                Ok(_) => sleep(backoff).await,
                Err(_) => {}
            }
            if std::iter::from_fn(|| answers.try_recv().ok()).any(Answer::is_final) {
                return;
            }
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    async fn send(&self, turn: usize, gateway: usize) -> Answer {
        let accept = if turn % 5 < 2 { "text/event-stream" } else { "application/json" };
        let request = self.errand(turn).request(&self.addresses, gateway).header(header::ACCEPT, accept);
        let answer = match async { request.send().await?.text().await }.await {
            Ok(body) => self.read(turn, gateway, &body).await.unwrap_or_else(|| {
                eprintln!("turn {turn} got: {}", body.trim_end().lines().next_back().unwrap_or_default());
                Answer::Unexpected
            }),
            Err(error) if error.is_connect() => Answer::ConnectionRefused,
            Err(_) => Answer::ConnectionLost,
        };
        *self.ledger.lock().answers.entry(answer).or_default() += 1;
        answer
    }

    async fn read(&self, turn: usize, gateway: usize, body: &str) -> Option<Answer> {
        if let Ok(Problem { error: Cause::ShuttingDown }) = serde_json::from_str(body) {
            return Some(Answer::GatewayStopping);
        }
        let result: AgentRunResult = match body.lines().rev().find_map(|line| line.strip_prefix("data: ")) {
            Some(event) => serde_json::from_str::<End>(event).ok()?.data,
            None => serde_json::from_str(body).ok()?,
        };
        match (result.stop_reason, &result.error) {
            (None | Some(Reason::OutcomeUnknown), _) => self.acknowledge(turn, result),
            (Some(Reason::Duplicate), _) => self.acknowledge(turn, *result.first_result?).map(|_| Answer::FirstResult),
            (Some(Reason::AwaitingApproval), _) => {
                for call in &result.pending {
                    // If the decision is lost, the next repeat lists the call again.
                    _ = self.errand(turn).decide(call, &self.world, &self.addresses, gateway + 1).await;
                }
                Some(Answer::AwaitingApproval)
            }
            (Some(Reason::Cancelled), _) => Some(Answer::GatewayStopping),
            (Some(Reason::HostError), Some(TurnError::Stopped(why))) if *why == StoreError::LockLost.to_string() => {
                Some(Answer::LockLost)
            }
            (Some(Reason::HostError), _) => Some(Answer::StoreAway),
            (_, Some(TurnError::ModelsExhausted(_))) => Some(Answer::ProvidersFailed),
            _ => None,
        }
    }

    fn acknowledge(&self, turn: usize, result: AgentRunResult) -> Option<Answer> {
        let answer = match (result.status, result.stop_reason) {
            (Status::Success, _) if result.replayed => Answer::Replayed,
            (Status::Success, _) => Answer::Success,
            (Status::Partial, Some(Reason::OutcomeUnknown)) => Answer::OutcomeUnknown,
            _ => return None,
        };
        let is_in_doubt = answer == Answer::OutcomeUnknown;
        self.ledger.lock().acknowledged.push(Acknowledged { turn, is_in_doubt, messages: result.messages });
        Some(answer)
    }
}

impl Ledger {
    pub(crate) fn print(&self) {
        let mut latencies = self.latencies.clone();
        latencies.sort();
        let at = |percent: usize| latencies.get(latencies.len().saturating_sub(1) * percent / 100).copied();
        let [median, high, worst] = [50, 99, 100].map(|percent| at(percent).unwrap_or_default());
        println!("answers: {:?}", self.answers);
        println!("a turn, with its client's retries: median {median:.0?}, 99% {high:.1?}, longest {worst:.1?}");
    }
}
