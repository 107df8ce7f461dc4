//! What really happened, as the store, the tools, the models and the people saw it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fastrand::Rng;
use remount::{AgentRunResult, Message, SessionKey, TurnId, store::SessionLock};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) rng: Rng,
    /// While set, nothing fails or takes time.
    pub(super) is_calm: bool,
    pub(super) dead: HashSet<usize>,
    /// In the order in which they were taken.
    pub(super) leases: Vec<Lease>,
    /// By prompt.
    pub(super) tasks: BTreeMap<String, Task>,
    /// By label.
    pub(super) calls: BTreeMap<String, Call>,
    /// By the call's id.
    pub(super) approvals: BTreeMap<String, Approval>,
    pub(super) steering: Vec<Steering>,
    /// The turns whose last resume a recovery task has reported. No observer hears of one that could not start.
    pub(super) given_up: HashSet<TurnId>,
    /// Where the reply was lost to a write that closed a turn.
    pub(super) closed_unheard: HashSet<SessionKey>,
    /// Who has closed a turn there, and may have died before it told anybody.
    pub(super) closed_by: Vec<(SessionKey, usize)>,
    pub(super) cancelled: HashSet<SessionKey>,
    pub(super) violations: Vec<String>,
    pub(super) paths: BTreeMap<String, u64>,
    /// Shown if the seed fails.
    pub(super) log: Vec<(Instant, String)>,
}

/// One holding of a session's lock.
pub(super) struct Lease {
    pub(super) process: usize,
    pub(super) session: SessionKey,
    /// `None` once the store has let it go, which its holder may not know.
    pub(super) lock: Option<Box<dyn SessionLock>>,
    pub(super) is_released: bool,
    /// The turn that asked a model or ran a tool under it.
    pub(super) turn: Option<TurnId>,
    /// An attempt has started, and its model has not yet been asked.
    pub(super) is_taking_over: bool,
    pub(super) actions_since_lost: usize,
}

/// What a user wants. Its calls are labelled `prompt#0`, `prompt#1` and so on.
#[derive(Clone)]
pub(super) struct Task {
    pub(super) session: SessionKey,
    pub(super) calls: usize,
    pub(super) has_key: bool,
    /// Its model kills the host once a call has been made.
    pub(super) is_poison: bool,
    pub(super) first_sent: Option<Instant>,
    pub(super) last_returned: Option<Instant>,
    pub(super) reached_a_model: bool,
    /// A harness that cannot report its actions has had the prompt, and has not answered.
    pub(super) is_out_of_sight: bool,
    pub(super) results: Vec<Arc<AgentRunResult>>,
}

/// A call that has reached its tool.
#[derive(Default)]
pub(super) struct Call {
    pub(super) id: String,
    pub(super) is_action: bool,
    pub(super) effects: usize,
    /// A look-up has promised that no lease before this one will have an effect.
    pub(super) fence: usize,
}

#[derive(Default)]
pub(super) struct Approval {
    /// How often a guard has asked for it.
    pub(super) askings: usize,
    pub(super) expires: Option<Instant>,
    pub(super) decisions: Vec<Decision>,
    /// It was pending, and nobody had approved it, when its turn was cancelled.
    pub(super) is_closed: bool,
    pub(super) starts: Vec<Instant>,
}

pub(super) struct Decision {
    pub(super) approves: bool,
    pub(super) sent: Instant,
    /// `None` if the store or the gateway failed, so that nobody knows.
    pub(super) was_taken: Option<bool>,
}

pub(super) struct Steering {
    pub(super) session: SessionKey,
    pub(super) text: String,
    /// `None` if nobody knows.
    pub(super) was_taken: Option<bool>,
}

impl Ledger {
    /// Notes a violation. A panic in a tool or a harness would be caught, and passed off as a crash.
    pub(super) fn require(&mut self, holds: bool, subject: &str, violation: &str) {
        if !holds {
            self.violations.push(format!("{subject}: {violation}"));
            self.note(format!("VIOLATION {subject}: {violation}"));
        }
    }

    pub(super) fn note(&mut self, line: String) {
        self.log.push((Instant::now(), line));
    }

    pub(super) fn reach(&mut self, path: impl Into<String>) {
        *self.paths.entry(path.into()).or_default() += 1;
    }

    pub(super) fn task(&mut self, prompt: &str) -> &mut Task {
        self.tasks.get_mut(prompt).unwrap()
    }

    /// Whether one of the task's actions has had its effect, and `messages` lack its result.
    pub(super) fn is_in_doubt(&self, prompt: &str, messages: &[Message]) -> bool {
        let outcomes = outcomes(messages);
        self.actions_taken(prompt).any(|label| outcomes.get(label) != Some(&true))
    }

    pub(super) fn actions_taken(&self, prompt: &str) -> impl Iterator<Item = &str> {
        let taken = self.calls.iter().filter(|(_, call)| call.is_action && call.effects > 0);
        taken.map(|(label, _)| &**label).filter(move |label| prompt_of(label) == prompt)
    }
}

pub(super) fn prompt_of(label: &str) -> &str {
    label.split_once('#').unwrap().0
}

/// The label of each call, and whether a result says that it ran. No tool fails, so an error is the runtime's word.
pub(super) fn outcomes(messages: &[Message]) -> HashMap<&str, bool> {
    let (mut labels, mut outcomes) = (HashMap::new(), HashMap::new());
    for message in messages {
        for call in message.calls() {
            let label = call.arguments["label"].as_str().unwrap();
            labels.insert(&call.id, label);
            outcomes.entry(label).or_insert(false);
        }
        for result in message.results().filter(|result| !result.is_error) {
            outcomes.insert(labels[&result.call_id], true);
        }
    }
    outcomes
}
