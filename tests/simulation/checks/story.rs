//! One turn's trace, with what really happened at each of its entries.

use std::{fmt, sync::Arc};

use remount::{AgentRunResult, Event, Failure, Fallback, FallbackKind, Reason, Target, Timestamp, TraceEntry};

use crate::{
    record::{Fault, Note, TurnRecord, Whose},
    setup::{Ground, Setup, place},
};

pub(super) struct Story {
    pub(super) turn: TurnRecord,
    pub(super) ground: Arc<Ground>,
    pub(super) setup: Setup,
    pub(super) steps: Vec<Step>,
    pub(super) result: Arc<AgentRunResult>,
    pub(super) ended: Timestamp,
}

/// An attempt or a skip.
pub(super) struct Step {
    pub(super) entry: Arc<TraceEntry>,
    pub(super) model: usize,
    pub(super) began: Timestamp,
    pub(super) ended: Timestamp,
    pub(super) facts: Facts,
}

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub(super) kind: Option<FallbackKind>,
    pub(super) announced: Option<Arc<Target>>,
    pub(super) ran: Option<Target>,
    pub(super) saw_history: bool,
    pub(super) model_steps: usize,
    pub(super) host_actions: usize,
    pub(super) native_actions: usize,
    pub(super) open_actions: usize,
    pub(super) fault: Option<Fault>,
    pub(super) got_new_token: bool,
    pub(super) vetoed: Option<Fallback>,
}

impl Story {
    pub(super) fn new(turn: &TurnRecord, ground: &Arc<Ground>, setups: &[Setup]) -> Self {
        let id = &turn.request.id;
        let Some(((ended, Note::Event(Event::End(result))), notes)) = turn.notes.split_last() else {
            panic!("{id} never ended, or went on after its end")
        };
        let (mut steps, mut facts, mut began) = (Vec::new(), Facts::default(), None);
        for (at, note) in notes {
            match note.clone() {
                Note::Event(Event::Fallback(fallback)) => facts.kind = Some(fallback.kind),
                Note::Event(Event::AttemptStarted(target)) => (facts.announced, began) = (Some(target), Some(*at)),
                Note::Event(Event::AttemptEnded(entry)) => {
                    let (began, facts) = (began.take().unwrap_or(*at), std::mem::take(&mut facts));
                    steps.push(Step { model: place(&entry.model), entry, began, ended: *at, facts });
                }
                Note::Event(Event::End(_)) => panic!("{id} ended twice"),
                Note::Event(_) | Note::VaultWasSealed => {}
                Note::Ran(target) => facts.ran = Some(target),
                Note::ModelStep => facts.model_steps += 1,
                Note::Acting => facts.open_actions += 1,
                Note::Withdrew => facts.open_actions -= 1,
                Note::Acted { is_native } => {
                    facts.open_actions -= 1;
                    *if is_native { &mut facts.native_actions } else { &mut facts.host_actions } += 1;
                }
                Note::Failed { fault, saw_history } => (facts.fault, facts.saw_history) = (Some(fault), saw_history),
                Note::NewToken => facts.got_new_token = true,
                Note::Vetoed(fallback) => facts.vetoed = Some(fallback),
            }
        }
        assert!(facts.announced.is_none() && facts.ran.is_none(), "{id}: the trace misses an attempt");
        let setup = setups[turn.ran_under].clone();
        Self { turn: turn.clone(), ground: ground.clone(), setup, steps, result: result.clone(), ended: *ended }
    }

    pub(super) fn deadline(&self) -> Timestamp {
        self.turn.arrived + self.ground.timeout
    }

    /// Whether something other than the models ended it.
    pub(super) fn was_interrupted(&self) -> bool {
        matches!(self.result.stop_reason, Some(Reason::Cancelled | Reason::Deadline | Reason::HostError))
    }

    /// The key names of a model, in the order written.
    pub(super) fn keys(&self, model: usize) -> Vec<String> {
        match self.ground.providers[model].host_keys {
            0 => (0..self.setup.rows[model].keys).map(|key| key.to_string()).collect(),
            keys => (0..keys).map(|key| format!("{}{key}", self.turn.request.session.tenant())).collect(),
        }
    }

    /// Fails the seed, with the whole story, unless this holds.
    #[track_caller]
    pub(super) fn require(&self, holds: bool, violation: impl fmt::Display) {
        assert!(holds, "{violation}\n{self}");
    }
}

impl Step {
    pub(super) fn is_attempt(&self) -> bool {
        self.entry.skip.is_none()
    }

    pub(super) fn harness(&self) -> &str {
        self.entry.harness.as_str()
    }

    pub(super) fn key(&self) -> Option<&str> {
        Some(self.entry.profile.as_ref()?.as_str().split_once(':')?.1)
    }

    /// Why it failed, if it is an attempt that did.
    pub(super) fn failure(&self) -> Option<Reason> {
        self.entry.reason.filter(|_| self.is_attempt())
    }

    pub(super) fn whose(&self) -> Whose {
        match &self.facts.fault {
            Some(fault) => fault.whose,
            // Only the vault can fail an attempt before it reaches its harness.
            None if self.facts.ran.is_none() => Whose::Host,
            None => Whose::Unsaid,
        }
    }

    pub(super) fn stated_window(&self) -> Option<u32> {
        self.facts.fault.as_ref().map(|fault| &fault.failure).and_then(Failure::context_window)
    }

    pub(super) fn has_acted(&self) -> bool {
        self.facts.host_actions + self.facts.native_actions + self.facts.open_actions > 0
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |at: Timestamp| at.since(self.turn.arrived);
        writeln!(f, "{:?}\n{:?}\n{:?}", self.turn.request, self.ground, self.setup)?;
        for step @ Step { entry, facts, .. } in &self.steps {
            let TraceEntry { model, harness, skip, reason, retry_after_ms, .. } = &**entry;
            write!(f, "  {:?} to {:?}: {model} on {harness} ", time(step.began), time(step.ended))?;
            match skip {
                Some(skip) => writeln!(f, "skipped: {skip:?}")?,
                None => writeln!(
                    f,
                    "with key {:?} after {:?}: {reason:?} ({:?}, wait {retry_after_ms:?}), actions {:?}",
                    step.key(),
                    facts.kind,
                    step.whose(),
                    (facts.host_actions, facts.native_actions, facts.open_actions),
                )?,
            }
        }
        write!(f, "  {:?}: {:?}, {:?}", time(self.ended), self.result.status, self.result.error)
    }
}
