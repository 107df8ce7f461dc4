//! The id and state of each call of a turn. This alone says whether the turn has acted.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::vocabulary::{
    CallId, CallNote, Effect, Fingerprint, HarnessId, JournalNote, Message, Target, ToolCall, TurnRecord,
};

/// What a turn has done to the world, which decides what may follow a failure.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Progress {
    #[default]
    NoAction,
    /// Every action has a result, and all were host tools. The latest ran under this harness.
    HostActions(HarnessId),
    /// Every action has a result, and some were a harness's own. The latest ran under this harness.
    NativeActions(HarnessId),
    /// An action has no result, or a harness that cannot report its actions has had the prompt.
    InDoubt,
    /// As `InDoubt`, but the model has been told, by a resume or by the tool itself. The turn goes on anywhere, with
    /// read-only tools alone.
    OnlyReads,
}

impl Progress {
    /// The progress after one more action has ended under `harness`.
    pub(crate) fn and(self, effect: Effect, harness: &HarnessId) -> Self {
        match (self, effect) {
            (progress @ (Self::InDoubt | Self::OnlyReads), _) | (progress, Effect::ReadOnly) => progress,
            (Self::NativeActions(_), _) | (_, Effect::NativeAction) => Self::NativeActions(harness.clone()),
            _ => Self::HostActions(harness.clone()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CallState {
    /// The model has asked for it, and it has not started.
    Proposed,
    /// The host's guards are being asked.
    AwaitingApproval,
    Started,
    Done,
    /// It did not run, and will not.
    Refused,
    /// It started, and was never seen to end.
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Call {
    id: CallId,
    /// What its tool knows it by.
    number: usize,
    tool: String,
    digest: Fingerprint,
    effect: Effect,
    state: CallState,
    attempt: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Calls {
    /// In the order that they were proposed.
    calls: Vec<Call>,
    places: HashMap<CallId, usize>,
    /// How many numbers have been given out.
    numbered: usize,
    /// The harness of each attempt so far.
    attempts: Vec<HarnessId>,
    /// The model steps with calls, over all attempts.
    steps: usize,
    steps_before_attempt: usize,
    /// The earlier actions that this attempt has asked for again, each with the step in which it first did.
    held_back: HashMap<Fingerprint, usize>,
    may_have_acted_unseen: bool,
    /// The turn knows of its unknown outcomes and takes no further action, so they bar no fallback.
    has_accepted_doubt: bool,
}

/// A call of an earlier run that has no result, or only the word that its outcome is unknown.
#[derive(Debug)]
pub(crate) struct Unsettled {
    pub(crate) call: ToolCall,
    pub(crate) number: usize,
    pub(crate) effect: Effect,
    pub(crate) by: Arc<Target>,
    pub(crate) may_have_started: bool,
}

/// An action that an earlier attempt completed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct EarlierAction<'a> {
    pub(crate) id: &'a CallId,
    /// The tools of the actions that have run after it.
    pub(crate) since: Vec<&'a str>,
}

impl Calls {
    /// The calls of a turn that has stored these messages, and those of them that a resume must settle.
    pub(crate) fn restore(messages: &[Message], record: &TurnRecord) -> (Self, Vec<Unsettled>) {
        let mut this = Self { may_have_acted_unseen: record.acted_unseen, ..Self::default() };
        let mut written = Vec::new();
        for message in record.own(messages) {
            let ended = match message.note() {
                Some(JournalNote::Step(step)) => {
                    if this.attempts.last() != Some(&step.by.harness) {
                        this.begin_attempt(step.by.harness.clone());
                    }
                    this.steps = step.steps;
                    for (call, note) in message.calls().zip(&step.calls) {
                        let state = match note.refused {
                            true => CallState::Refused,
                            false if record.held.contains(&call.id) => CallState::Proposed,
                            false => CallState::Started,
                        };
                        this.add(call, call_digest(call), note.effect, note.number, state);
                        written.push((call, &step.by));
                    }
                    continue;
                }
                Some(JournalNote::NotRun) => CallState::Refused,
                Some(JournalNote::Unknown) => CallState::Unknown,
                Some(JournalNote::Steering | JournalNote::Correction) | None => CallState::Done,
            };
            message.results().for_each(|result| this.set_state(&result.call_id, ended));
        }
        let unsettled = this.calls.iter().zip(written).filter_map(|(call, (written, by))| {
            let may_have_started = match call.state {
                CallState::Proposed => false,
                CallState::Started => true,
                CallState::Unknown if call.effect != Effect::ReadOnly => true,
                _ => return None,
            };
            let Call { number, effect, .. } = *call;
            Some(Unsettled { call: written.clone(), number, effect, by: by.clone(), may_have_started })
        });
        let mut unsettled: Vec<_> = unsettled.collect();
        // A call that an earlier resume has made again stands later than the calls that must wait for it.
        unsettled.sort_by_cached_key(|it| {
            let is_replaced = |call: &Call| call.number == it.number && call.state == CallState::Refused;
            this.calls.iter().position(|call| call.id == it.call.id || is_replaced(call))
        });
        (this, unsettled)
    }

    pub(crate) fn begin_attempt(&mut self, harness: HarnessId) {
        self.attempts.push(harness);
        self.held_back.clear();
        self.steps_before_attempt = self.steps;
    }

    /// The model steps with calls in the latest attempt.
    pub(crate) fn attempt_steps(&self) -> usize {
        self.steps - self.steps_before_attempt
    }

    /// Counts a model step that makes calls, and returns how many the turn has had.
    pub(crate) fn begin_step(&mut self) -> usize {
        self.steps += 1;
        self.steps
    }

    pub(crate) fn steps(&self) -> usize {
        self.steps
    }

    /// A number that no call has had.
    pub(crate) fn next_number(&self) -> usize {
        self.numbered + 1
    }

    pub(crate) fn contains(&self, id: &CallId) -> bool {
        self.places.contains_key(id)
    }

    /// Adds a call whose id is new to the turn, and gives its number. An idempotent call that repeats an earlier
    /// attempt's has that one's number, so that its tool can tell, unless the repeat has been held back and is meant.
    pub(crate) fn propose(&mut self, call: &ToolCall, digest: Fingerprint, effect: Effect) -> usize {
        let attempt = self.attempts.len().saturating_sub(1);
        let is_same = |call: &&Call| call.digest == digest && call.state == CallState::Done;
        let is_meant = self.held_back.get(&digest).is_some_and(|step| *step != self.steps);
        let may_repeat = attempt > 0 && effect == Effect::Idempotent && !is_meant;
        let latest = may_repeat.then(|| self.calls.iter().rfind(is_same)).flatten();
        let number = latest.filter(|it| it.attempt < attempt).map_or(self.next_number(), |it| it.number);
        self.add(call, digest, effect, number, CallState::Proposed);
        number
    }

    /// Adds a call. It takes the place of an earlier one with its number whose outcome is unknown.
    pub(crate) fn add(
        &mut self,
        call: &ToolCall,
        digest: Fingerprint,
        effect: Effect,
        number: usize,
        state: CallState,
    ) {
        if number <= self.numbered {
            let earlier = self.calls.iter_mut().filter(|it| it.number == number && it.state == CallState::Unknown);
            earlier.for_each(|earlier| earlier.state = CallState::Refused);
        }
        self.numbered = number.max(self.next_number());
        let (id, tool, attempt) = (call.id.clone(), call.name.clone(), self.attempts.len().saturating_sub(1));
        self.places.insert(id.clone(), self.calls.len());
        self.calls.push(Call { id, number, tool, digest, effect, state, attempt });
    }

    pub(crate) fn note(&self, id: &CallId) -> Option<CallNote> {
        let &Call { number, effect, state, .. } = self.calls.get(*self.places.get(id)?)?;
        Some(CallNote { number, effect, refused: state == CallState::Refused })
    }

    pub(crate) fn state(&self, id: &CallId) -> Option<CallState> {
        Some(self.calls.get(*self.places.get(id)?)?.state)
    }

    pub(crate) fn set_state(&mut self, id: &CallId, state: CallState) {
        if let Some(call) = self.places.get(id).and_then(|at| self.calls.get_mut(*at)) {
            call.state = state;
        }
    }

    /// Notes that the prompt has gone to an agent whose actions cannot be seen.
    pub(crate) fn lose_sight(&mut self) {
        self.may_have_acted_unseen = true;
    }

    /// The completed action that this call would repeat without the model knowing, if there is one.
    ///
    /// The attempt is held back once for each such action: the same call in a later step is meant. An idempotent
    /// call is held back only if it `needs_approval`, since one id must not be put to a second decision.
    pub(crate) fn hold_back(&mut self, id: &CallId, needs_approval: bool) -> Option<EarlierAction<'_>> {
        let &Call { digest, effect, attempt, number, .. } = self.calls.get(*self.places.get(id)?)?;
        if attempt == 0 || effect == Effect::ReadOnly || (effect == Effect::Idempotent && !needs_approval) {
            return None;
        }
        let is_same = |call: &Call| call.digest == digest && (effect != Effect::Idempotent || call.number == number);
        let is_done = |call: &Call| call.state == CallState::Done && call.effect != Effect::ReadOnly;
        let at = self.calls.iter().rposition(|call| call.attempt < attempt && is_same(call) && is_done(call))?;
        if *self.held_back.entry(digest).or_insert(self.steps) != self.steps {
            return None;
        }
        let since = self.calls.iter().skip(at + 1).filter(|call| is_done(call)).map(|call| &*call.tool).collect();
        Some(EarlierAction { id: &self.calls.get(at)?.id, since })
    }

    /// Whether a call of the latest attempt has run to its end.
    pub(crate) fn attempt_ran_a_call(&self) -> bool {
        let mut latest = self.calls.iter().rev().take_while(|call| call.attempt + 1 == self.attempts.len());
        latest.any(|call| call.state == CallState::Done)
    }

    /// Whether an action has ended, or may have been taken, without a known outcome.
    pub(crate) fn has_unknown_outcome(&self) -> bool {
        self.may_have_acted_unseen
            || self.calls.iter().any(|call| call.state == CallState::Unknown && call.effect != Effect::ReadOnly)
    }

    /// Notes that the turn will take no further action if an outcome is unknown, and says whether one is.
    pub(crate) fn accept_doubt(&mut self) -> bool {
        self.has_accepted_doubt = self.has_unknown_outcome();
        self.has_accepted_doubt
    }

    pub(crate) fn has_accepted_doubt(&self) -> bool {
        self.has_accepted_doubt
    }

    pub(crate) fn progress(&self) -> Progress {
        if self.has_accepted_doubt {
            return Progress::OnlyReads;
        }
        let start = if self.may_have_acted_unseen { Progress::InDoubt } else { Progress::NoAction };
        self.calls.iter().fold(start, |progress, call| match (call.state, self.attempts.get(call.attempt)) {
            (CallState::Done, Some(harness)) => progress.and(call.effect, harness),
            (CallState::Started | CallState::Unknown, _) if call.effect != Effect::ReadOnly => Progress::InDoubt,
            _ => progress,
        })
    }
}

/// The same for equal calls, whatever their ids, the order of their fields or the spelling of their numbers.
pub(crate) fn call_digest(call: &ToolCall) -> Fingerprint {
    Fingerprint::of([&call.name, &canonical(&call.arguments).to_string()])
}

fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut fields: serde_json::Map<_, _> =
                fields.iter().map(|(name, field)| (name.clone(), canonical(field))).collect();
            fields.sort_keys();
            fields.into()
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
            whole.map_or_else(|| value.clone(), |whole| (whole as i64).into())
        }
        other => other.clone(),
    }
}
