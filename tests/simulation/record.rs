//! What really happened, as the harnesses, the tools, the store and the vault saw it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use remount::{Event, Failure, Fallback, Suppose, Target, Timestamp, plan::TurnPolicy, store::Pause};
use tokio::time::Instant;

use crate::{
    request::Request,
    setup::{self, Ground, Setup},
};

#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) ground: Arc<Ground>,
    record: Arc<Mutex<Record>>,
    began: (Instant, Timestamp),
}

pub(crate) struct Record {
    pub(crate) rng: Rng,
    /// By version.
    pub(crate) setups: Vec<Setup>,
    /// While set, the store and the vault have no faults, and take no time.
    pub(crate) is_calm: bool,
    /// While set, attempts end as these say, at once.
    pub(crate) fates: Option<VecDeque<Suppose>>,
    /// By the request's id.
    pub(crate) turns: BTreeMap<String, TurnRecord>,
    pub(crate) effects: HashMap<String, Effect>,
    /// Each pause that a turn wrote or tried to, and when.
    pub(crate) pauses: Vec<(Timestamp, Pause)>,
    /// When each of the vault's tokens expires.
    pub(crate) expiries: HashMap<String, Timestamp>,
    /// Found where a panic would be caught and passed off as a crash.
    pub(crate) violations: Vec<String>,
    /// How often each path was taken.
    pub(crate) paths: BTreeMap<String, u64>,
    /// By session: how many attempts and tools are running, and for which request.
    busy: HashMap<String, (usize, String)>,
}

/// How often a call ran, and how often a model that knew of that asked for it again.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Effect {
    pub(crate) runs: usize,
    pub(crate) meant_again: usize,
    /// An agent did it out of the journal's sight, so a resumed turn's model may read to find that out.
    pub(crate) is_unseen: bool,
}

#[derive(Clone)]
pub(crate) struct TurnRecord {
    pub(crate) request: Request,
    pub(crate) arrived: Timestamp,
    /// The version of the configuration when it arrived, and the one that it ran under.
    pub(crate) arrived_under: usize,
    pub(crate) ran_under: usize,
    pub(crate) notes: Vec<(Timestamp, Note)>,
    /// What a client that read the stream was left with.
    pub(crate) screen: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Note {
    Event(Event),
    /// A harness was given the attempt.
    Ran(Target),
    ModelStep,
    /// An action may be under way, until it has `Acted` or `Withdrew`.
    Acting,
    Acted {
        is_native: bool,
    },
    Withdrew,
    /// It failed, with earlier turns still in its view or without.
    Failed {
        fault: Fault,
        saw_history: bool,
    },
    /// The vault has replaced the token that was just refused.
    NewToken,
    Vetoed(Fallback),
    VaultWasSealed,
}

/// A failure, and whose its harness said that it was.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub(crate) failure: Failure,
    pub(crate) whose: Whose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whose {
    Unsaid,
    Provider,
    /// A preflight error that is scoped to the harness.
    Harness,
    Request,
    Host,
    FullPool,
}

impl Shared {
    pub(crate) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let ground = Ground::draw(&mut rng);
        let record = Record {
            setups: vec![Setup::draw(&mut rng, &ground)],
            rng,
            is_calm: true,
            fates: None,
            turns: BTreeMap::new(),
            effects: HashMap::new(),
            pauses: Vec::new(),
            expiries: HashMap::new(),
            violations: Vec::new(),
            paths: BTreeMap::new(),
            busy: HashMap::new(),
        };
        let began = (Instant::now(), SystemTime::now().into());
        Self { ground: Arc::new(ground), record: Arc::new(Mutex::new(record)), began }
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.began.1 + self.began.0.elapsed()
    }

    pub(crate) fn chance(&self, percent: u8) -> bool {
        self.get().rng.u8(0..100) < percent
    }

    pub(crate) fn pick<T: Copy>(&self, options: &[T]) -> T {
        setup::pick(&mut self.get().rng, options)
    }

    pub(crate) fn pause(&self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 1, 40, 700, 2500]))
    }

    pub(crate) fn setup(&self, policy: &TurnPolicy) -> Setup {
        self.get().setups[setup::version(policy)].clone()
    }

    pub(crate) fn require(&self, holds: bool, policy: &TurnPolicy, violation: &str) {
        if !holds {
            self.get().violations.push(format!("{}: {violation}", policy.trace_id().unwrap()));
        }
    }

    /// Counts a path as taken.
    pub(crate) fn reach(&self, path: impl Into<String>) {
        *self.get().paths.entry(path.into()).or_default() += 1;
    }

    pub(crate) fn arrive(&self, request: &Request) {
        let record = &mut *self.get();
        let (arrived, version) = (self.now(), record.setups.len() - 1);
        let (request, notes) = (request.clone(), Vec::new());
        let turn = TurnRecord { request, arrived, arrived_under: version, ran_under: version, notes, screen: None };
        record.turns.insert(turn.request.id.clone(), turn);
    }

    pub(crate) fn note(&self, policy: &TurnPolicy, note: Note) {
        if let Some(turn) = self.get().turns.get_mut(policy.trace_id().unwrap()) {
            turn.ran_under = setup::version(policy);
            turn.notes.push((self.now(), note));
        }
    }

    pub(crate) fn has_asked_a_model(&self, policy: &TurnPolicy) -> bool {
        self.get().turns[policy.trace_id().unwrap()].notes.iter().any(|(_, note)| matches!(note, Note::Ran(_)))
    }

    pub(crate) fn effect(&self, label: &str) {
        self.get().effects.entry(label.to_owned()).or_default().runs += 1;
    }

    pub(crate) fn runs(&self, label: &str) -> usize {
        self.get().effects.get(label).map_or(0, |effect| effect.runs)
    }

    /// Marks a session as worked on for one request until the guard drops.
    pub(crate) fn occupy(&self, policy: &TurnPolicy) -> Occupied {
        let (session, request) = (policy.session().to_string(), policy.trace_id().unwrap().to_owned());
        let (others, owner) = self.get().busy.get(&session).cloned().unwrap_or_default();
        self.require(others == 0 || owner == request, policy, "it overlapped another turn of its session");
        self.get().busy.insert(session.clone(), (others + 1, request));
        Occupied(self.clone(), session)
    }
}

pub(crate) struct Occupied(Shared, String);

impl Drop for Occupied {
    fn drop(&mut self) {
        self.0.get().busy.get_mut(&self.1).unwrap().0 -= 1;
    }
}
