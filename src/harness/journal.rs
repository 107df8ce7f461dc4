//! The turn's own part of the transcript, and the one way to write its session.
//!
//! These hold whenever a method returns:
//!
//! - A call is in the store before it starts, and so is the note on the idempotency key that the turn acts.
//! - A call that is in the store gets a result there before the next attempt, unless the store has failed.
//! - Messages that no call depends on stay in memory, and go when their attempt fails.
//! - After one failed write nothing more is written, since that write may have been applied.
//!
//! Locks are taken in this order: the session's, an attempt's state, the scrubber, the entries. Only the
//! session's is held across an await.

use std::sync::OnceLock;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use super::store_calls::{STORE_TIMEOUT, release, within};
use crate::{
    host::{SessionLock, StoreError, Write},
    policy::{CallState, Calls, Opening, Progress, Reservation},
    vocabulary::{
        AgentRunResult, CallId, Clock, Effect, Failure, Fingerprint, HarnessId, Message, Part, Role, SessionState,
        ToolCall, ToolResult, TurnId,
    },
};

const NOT_RUN: &str = "This call did not run: the turn was interrupted before it.";

pub(crate) struct Journal {
    turn: TurnId,
    clock: Clock,
    session_is_unnamed: bool,
    lock: tokio::sync::Mutex<Option<Box<dyn SessionLock>>>,
    write_failure: OnceLock<Failure>,
    entries: Mutex<Entries>,
}

struct Entries {
    /// From the user's message on.
    messages: Vec<Message>,
    /// How many of `messages` outlive a failed attempt.
    kept: usize,
    /// How many of `messages` the store has.
    stored: usize,
    /// The failed turn whose stored question this one answers.
    retried: Option<TurnId>,
    clears_transcript: bool,
    calls: Calls,
    /// The calls in `messages` that have no result, each with the place of its message.
    unanswered: LinkedHashMap<CallId, usize>,
    tool_answered_user: bool,
    reservation: Option<Reservation>,
    reservation_changed: bool,
    session: SessionState,
    session_changed: bool,
}

/// The result of an action that an earlier attempt completed.
pub(super) struct RecordedAction {
    pub(super) result: ToolResult,
    /// The tools of the actions that have run after it.
    pub(super) since: Vec<String>,
}

impl Journal {
    pub(crate) fn new(lock: Box<dyn SessionLock>, opening: Opening, session: SessionState, clock: Clock) -> Self {
        let Opening { turn, messages, retried, clears_transcript, session_is_unnamed, reservation } = opening;
        let entries = Entries {
            kept: messages.len(),
            stored: if retried.is_some() { messages.len() } else { 0 },
            messages,
            retried,
            clears_transcript,
            calls: Calls::default(),
            unanswered: LinkedHashMap::new(),
            tool_answered_user: false,
            reservation_changed: reservation.is_some(),
            reservation,
            session,
            session_changed: false,
        };
        let (lock, entries) = (tokio::sync::Mutex::new(Some(lock)), Mutex::new(entries));
        Self { turn, clock, session_is_unnamed, lock, write_failure: OnceLock::new(), entries }
    }

    /// Reads the turn's messages. `read` must not call the journal.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&[Message]) -> T) -> T {
        read(&self.entries.lock().messages)
    }

    pub(crate) fn read_session<T>(&self, read: impl FnOnce(&SessionState) -> T) -> T {
        read(&self.entries.lock().session)
    }

    /// Changes the session's state, which the next commit stores.
    pub(crate) fn change_session<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> T {
        let mut entries = self.entries.lock();
        entries.session_changed = true;
        change(&mut entries.session)
    }

    pub(crate) fn progress(&self) -> Progress {
        self.entries.lock().calls.progress()
    }

    pub(super) fn has_answered_every_call(&self) -> bool {
        self.entries.lock().unanswered.is_empty()
    }

    pub(super) fn attempt_ran_a_call(&self) -> bool {
        self.entries.lock().calls.attempt_ran_a_call()
    }

    pub(super) fn attempt_steps(&self) -> usize {
        self.entries.lock().calls.attempt_steps()
    }

    pub(super) fn begin_attempt(&self, harness: HarnessId) {
        self.entries.lock().calls.begin_attempt(harness);
    }

    /// Counts a model step that makes calls, and returns how many the turn has had.
    pub(super) fn begin_step(&self) -> usize {
        self.entries.lock().calls.begin_step()
    }

    /// Takes note of a call, and returns the id that its tool is given.
    pub(super) fn propose(&self, call: &mut ToolCall, digest: Fingerprint, effect: Effect) -> String {
        let calls = &mut self.entries.lock().calls;
        // Some servers give every call the same id, or none.
        if call.id.as_str().is_empty() || calls.contains(&call.id) {
            call.id = CallId::from(format!("call_{}-{}", self.turn, calls.len() + 1));
        }
        format!("{}-{}", self.turn, calls.propose(call, digest, effect))
    }

    /// The completed action that the call would repeat without its model knowing. Each is given once an attempt.
    pub(super) fn hold_back(&self, id: &CallId) -> Option<RecordedAction> {
        let Entries { calls, messages, .. } = &mut *self.entries.lock();
        let earlier = calls.hold_back(id)?;
        let result = messages.iter().rev().flat_map(Message::results).find(|result| result.call_id == *earlier.id)?;
        Some(RecordedAction { result: result.clone(), since: earlier.since.into_iter().map(String::from).collect() })
    }

    pub(super) fn await_approval(&self, id: &CallId) {
        self.entries.lock().calls.set_state(id, CallState::AwaitingApproval);
    }

    /// Notes that the call may have an effect from now on.
    pub(super) fn start(&self, id: &CallId) {
        self.entries.lock().calls.set_state(id, CallState::Started);
    }

    /// Notes that the prompt is going to an agent whose actions cannot be seen.
    pub(super) fn lose_sight(&self) {
        self.entries.lock().calls.lose_sight();
    }

    /// Adds what the model said in a step, with its calls.
    pub(crate) fn add_step(&self, message: Message) {
        let entries = &mut *self.entries.lock();
        entries.unanswered.extend(message.calls().map(|call| (call.id.clone(), entries.messages.len())));
        entries.push(message, &self.turn);
    }

    /// Adds the result of a call that has run.
    pub(super) fn finish(&self, result: ToolResult, redacted: bool) {
        self.entries.lock().answer(result, redacted, CallState::Done, &self.turn);
    }

    /// Notes that a tool has answered the user itself, so that no model of the turn need say anything.
    pub(super) fn note_answer_by_tool(&self) {
        self.entries.lock().tool_answered_user = true;
    }

    pub(super) fn tool_answered_user(&self) -> bool {
        self.entries.lock().tool_answered_user
    }

    /// Adds the result of a call that will not run.
    pub(super) fn refuse(&self, result: ToolResult, redacted: bool) {
        self.entries.lock().answer(result, redacted, CallState::Refused, &self.turn);
    }

    /// Gives each call that is still open a result, once nothing of the attempt runs. True if an outcome is unknown.
    pub(super) fn close_calls(&self) -> bool {
        let entries = &mut *self.entries.lock();
        let mut any_unknown = false;
        for id in entries.unanswered.keys().cloned().collect::<Vec<_>>() {
            let (result, state) = match entries.calls.state(&id) {
                Some(CallState::Started) => (ToolResult::outcome_unknown(&id), CallState::Unknown),
                _ => (ToolResult::error(id, NOT_RUN), CallState::Refused),
            };
            any_unknown |= state == CallState::Unknown;
            entries.answer(result, false, state, &self.turn);
        }
        any_unknown
    }

    /// Drops what a failed attempt said after its last committed step.
    pub(super) fn roll_back(&self) {
        let entries = &mut *self.entries.lock();
        entries.messages.truncate(entries.kept);
    }

    /// Gives the idempotency key what a repeat of it is to get.
    pub(crate) fn close_reservation(&self, result: &AgentRunResult) {
        let entries = &mut *self.entries.lock();
        if let Some(reservation) = &mut entries.reservation {
            reservation.close(result, &entries.calls.progress(), self.clock.now());
            entries.reservation_changed = true;
        }
    }

    /// Keeps all messages so far, and stores whatever has changed. Callers never drop this future.
    pub(crate) async fn commit(&self) -> Result<(), Failure> {
        self.keep_all();
        self.store().await
    }

    /// As [`commit`](Self::commit), and also records that an action is about to start.
    pub(super) async fn commit_before_acting(&self) -> Result<(), Failure> {
        self.keep_all();
        self.write(true).await
    }

    /// Stores what is kept and has not been stored. Callers never drop this future.
    pub(super) async fn store(&self) -> Result<(), Failure> {
        self.write(false).await
    }

    /// Frees the session.
    pub(crate) async fn release(&self) {
        if let Some(lock) = self.lock.lock().await.take() {
            release(lock).await;
        }
    }

    fn keep_all(&self) {
        let entries = &mut *self.entries.lock();
        entries.kept = entries.messages.len();
    }

    async fn write(&self, before_acting: bool) -> Result<(), Failure> {
        let mut lock = self.lock.lock().await;
        if let Some(failure) = self.write_failure.get() {
            return Err(failure.clone());
        }
        let lock = lock.as_mut().ok_or(StoreError::LockLost)?;
        let (clear, append, session, receipt) = {
            let entries = &mut *self.entries.lock();
            if before_acting && let Some(reservation) = &mut entries.reservation {
                entries.reservation_changed |= reservation.note_action();
            }
            let receipt = entries.reservation.as_ref().filter(|_| std::mem::take(&mut entries.reservation_changed));
            (
                std::mem::take(&mut entries.clears_transcript),
                entries.messages.get(entries.stored..entries.kept).unwrap_or_default().to_vec(),
                std::mem::take(&mut entries.session_changed).then(|| Box::new(entries.session.clone())),
                receipt.map(|reservation| reservation.receipt().clone()),
            )
        };
        // The write before an action checks the lock's fence, so it is made even with nothing to store.
        if !before_acting && !clear && append.is_empty() && session.is_none() && receipt.is_none() {
            return Ok(());
        }
        let (state, receipt, now) = (session.as_deref(), receipt.as_ref(), self.clock.now());
        let write =
            Write { clear, erase: false, append: &append, state, receipt, now, unnamed: self.session_is_unnamed };
        let written = within(STORE_TIMEOUT, lock.write(write)).await;
        written.map_err(|error| self.write_failure.get_or_init(|| error.into()).clone())?;
        self.entries.lock().stored += append.len();
        Ok(())
    }
}

impl Entries {
    fn push(&mut self, mut message: Message, turn: &TurnId) {
        message.answers.clone_from(&self.retried);
        self.messages.push(message.in_turn(turn));
    }

    fn answer(&mut self, result: ToolResult, redacted: bool, state: CallState, turn: &TurnId) {
        self.calls.set_state(&result.call_id, state);
        let called_at = self.unanswered.remove(&result.call_id);
        let mut message = Message::new(Role::Tool, [Part::Result(result)]);
        message.redacted = redacted;
        self.push(message, turn);
        if called_at.is_some_and(|at| at < self.kept) {
            self.kept = self.messages.len();
        }
    }
}
