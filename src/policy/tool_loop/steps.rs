//! Counts one attempt's model steps, and tells when its model is getting nowhere.

use std::collections::{HashMap, HashSet};

use crate::{
    config::LoopDetection,
    vocabulary::{Failure, Fingerprint, Reason, ToolResult},
};

/// This many steps in a row with nothing but mistakes end the attempt.
const MOST_BAD_STEPS: usize = 3;

#[derive(Debug)]
pub(crate) struct Steps {
    limit: usize,
    detection: LoopDetection,
    /// The step whose calls are with the gate, if there is one.
    open: Option<Step>,
    bad_steps_in_a_row: usize,
    /// Each call with its result, as one digest.
    seen: HashSet<Fingerprint>,
    /// How often each has come again since anything new did. This finds a cycle of any order.
    repeats: HashMap<Fingerprint, usize>,
}

#[derive(Debug, Default)]
struct Step {
    /// Its place in the turn, from 1.
    number: usize,
    has_sound_call: bool,
    exchanges: HashSet<Fingerprint>,
    is_stuck: bool,
}

impl Steps {
    pub(crate) fn new(limit: usize, detection: LoopDetection) -> Self {
        Self { limit, detection, open: None, bad_steps_in_a_row: 0, seen: HashSet::new(), repeats: HashMap::new() }
    }

    /// Opens a step unless one is open. `number` gives its place in the turn.
    pub(crate) fn open(&mut self, number: impl FnOnce() -> usize) {
        self.open.get_or_insert_with(|| Step { number: number(), ..Step::default() });
    }

    /// Notes the result of a call that was no mistake of the model's. Returns how often the model has now
    /// had it with nothing new between, if that is worth a note.
    pub(crate) fn answered(&mut self, call: Fingerprint, result: &ToolResult) -> Option<usize> {
        let step = self.open.as_mut()?;
        step.has_sound_call = true;
        if !self.detection.enabled {
            return None;
        }
        let files = result.media.iter().map(|media| media.base64().as_bytes());
        let exchange = Fingerprint::of([&call.to_bytes(), result.text.as_bytes()].into_iter().chain(files));
        // The model wrote a step's calls before it saw any of their results.
        if !step.exchanges.insert(exchange) {
            return None;
        }
        if self.seen.insert(exchange) {
            self.repeats.clear();
            return None;
        }
        let times = self.repeats.entry(exchange).or_insert(1);
        *times += 1;
        step.is_stuck |= *times >= self.detection.stop_at;
        Some(*times).filter(|times| *times >= self.detection.warn_at)
    }

    /// Notes that the open step is an answer, and so no mistake.
    pub(crate) fn answered_early(&mut self) {
        self.open.iter_mut().for_each(|step| step.has_sound_call = true);
    }

    /// `Err` if a turn that has had this many steps with calls may have no more.
    pub(crate) fn check_limit(steps: usize, limit: usize) -> Result<(), Failure> {
        if steps < limit {
            return Ok(());
        }
        Err(Failure::new(Reason::StepLimit, format!("no answer after {limit} model steps (failover.limits.steps)")))
    }

    /// Closes the open step. `Err` if the model must not be asked again.
    pub(crate) fn close(&mut self) -> Result<(), Failure> {
        let Some(step) = self.open.take() else { return Ok(()) };
        self.bad_steps_in_a_row = if step.has_sound_call { 0 } else { self.bad_steps_in_a_row + 1 };
        Self::check_limit(step.number, self.limit)?;
        let (reason, detail) = if self.bad_steps_in_a_row >= MOST_BAD_STEPS {
            (Reason::ToolFailures, format!("no tool call could be read in {MOST_BAD_STEPS} steps running"))
        } else if step.is_stuck && !self.repeats.is_empty() {
            let times = self.detection.stop_at;
            (Reason::ToolLoop, format!("a call gave the same result {times} times (tools.loopDetection.stopAt)"))
        } else {
            return Ok(());
        };
        Err(Failure::new(reason, detail))
    }
}
