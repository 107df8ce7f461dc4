//! The turn's own part of the transcript, and the one way to write its session.
//!
//! These hold whenever a method returns:
//!
//! - A call is in the store before it starts. So are the turn's record, and the note on the idempotency key that
//!   the turn acts.
//! - A stored call without a result may have started, unless the record holds it.
//! - A call that is in the store gets a result there before the next attempt, unless the store has failed. Only a
//!   turn that stays open leaves calls without one.
//! - Messages that no call depends on stay in memory, and go when their attempt fails.
//! - After one failed write nothing more is written, since that write may have been applied.
//!
//! Locks are taken in this order: the session's, an attempt's state, the scrubber, the entries. Only the
//! session's is held across an await.

use std::{
    collections::HashSet,
    mem::take,
    sync::{Arc, OnceLock},
};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use super::store_calls::{STORE_TIMEOUT, release, within};
use crate::{
    host::{SessionLock, StoreError, Write},
    policy::{CallState, Calls, Opening, Progress, Reservation, Unsettled, call_digest, is_finished},
    vocabulary::{
        AgentRunResult, Answer, Approval, CallId, Clock, Effect, Failure, Fingerprint, HarnessId, JournalNote, Message,
        OpenState, Part, PendingCall, Reason, Reported, Role, SessionState, Spend, StepNote, Target, ToolCall,
        ToolResult, TurnId, TurnRecord,
    },
};

/// The request behind a turn. Most turns need no record, so it is encoded only when one is made.
pub(crate) trait RecordSource: Send + Sync {
    fn encode(&self) -> Arc<str>;

    /// What the turn is if its host dies; `None` if nothing is to take it up unasked.
    fn when_orphaned(&self) -> Option<OpenState>;
}

pub(crate) struct Journal {
    session_is_unnamed: bool,
    lock: tokio::sync::Mutex<Option<Box<dyn SessionLock>>>,
    write_failure: OnceLock<Failure>,
    entries: Mutex<Entries>,
}

struct Entries {
    turn: TurnId,
    clock: Clock,
    request: Arc<dyn RecordSource>,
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
    /// Calls that the record is to hold once their step is added.
    to_hold: Vec<CallId>,
    /// Why no further call may start.
    suspension: Option<OpenState>,
    takes_steering: bool,
    steering_ids: HashSet<Fingerprint>,
    tool_answered_user: bool,
    reservation: Option<Reservation>,
    reservation_changed: bool,
    /// It holds the turn's record.
    session: SessionState,
    session_changed: bool,
    is_open_in_store: bool,
}

/// The result of an action that an earlier attempt completed.
pub(super) struct RecordedAction {
    pub(super) result: ToolResult,
    /// The tools of the actions that have run after it.
    pub(super) since: Vec<String>,
}

/// The turn's start, and what it knows.
impl Journal {
    /// A record in `session` is this turn's own.
    pub(crate) fn new(
        lock: Box<dyn SessionLock>,
        opening: Opening,
        request: Arc<dyn RecordSource>,
        session: SessionState,
        clock: Clock,
    ) -> Self {
        let Opening {
            turn,
            messages,
            is_stored,
            retried,
            clears_transcript,
            drops_record,
            session_is_unnamed,
            reservation,
        } = opening;
        let entries = Entries {
            turn,
            clock,
            request,
            kept: messages.len(),
            stored: if is_stored { messages.len() } else { 0 },
            messages,
            retried,
            clears_transcript,
            calls: Calls::default(),
            unanswered: LinkedHashMap::new(),
            to_hold: Vec::new(),
            suspension: None,
            takes_steering: true,
            // A sender may not yet have seen that an earlier run or turn took its message.
            steering_ids: session.steered.iter().copied().collect(),
            tool_answered_user: false,
            reservation_changed: reservation.is_some(),
            reservation,
            is_open_in_store: session.turn_due().is_some(),
            session,
            session_changed: drops_record,
        };
        let (lock, entries) = (tokio::sync::Mutex::new(Some(lock)), Mutex::new(entries));
        Self { session_is_unnamed, lock, write_failure: OnceLock::new(), entries }
    }

    /// Counts a resume, learns the calls of the earlier runs, and gives those that must be settled.
    pub(crate) fn resume(&self) -> Vec<Unsettled> {
        let entries = &mut *self.entries.lock();
        let (state, now) = (entries.request.when_orphaned(), entries.clock.now());
        let Some(record) = &mut entries.session.unfinished else { return Vec::new() };
        (record.state, record.due, record.resumes) = (state, now, record.resumes + 1);
        let (calls, unsettled) = Calls::restore(&entries.messages, record);
        for message in record.own(&entries.messages) {
            entries.unanswered.extend(message.calls().map(|call| (call.id.clone(), 0)));
            message.results().for_each(|result| _ = entries.unanswered.remove(&result.call_id));
        }
        (entries.calls, entries.session_changed) = (calls, true);
        unsettled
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

    pub(crate) fn has_calls(&self) -> bool {
        self.read(|messages| messages.iter().any(|message| message.calls().next().is_some()))
    }

    pub(super) fn is_running(&self, id: &CallId) -> bool {
        self.entries.lock().calls.state(id) == Some(CallState::Started)
    }

    pub(super) fn attempt_ran_a_call(&self) -> bool {
        self.entries.lock().calls.attempt_ran_a_call()
    }

    pub(super) fn attempt_steps(&self) -> usize {
        self.entries.lock().calls.attempt_steps()
    }

    pub(super) fn steps(&self) -> usize {
        self.entries.lock().calls.steps()
    }

    pub(super) fn tool_answered_user(&self) -> bool {
        self.entries.lock().tool_answered_user
    }
}

/// Steps and their calls.
impl Journal {
    pub(super) fn begin_attempt(&self, harness: HarnessId) {
        let entries = &mut *self.entries.lock();
        entries.calls.begin_attempt(harness);
        entries.takes_steering = true;
    }

    /// Counts a model step that the turn goes on from, and returns how many it has had.
    pub(super) fn begin_step(&self) -> usize {
        self.entries.lock().calls.begin_step()
    }

    /// Takes note of a call, and returns the id that its tool is given.
    pub(super) fn propose(&self, call: &mut ToolCall, digest: Fingerprint, effect: Effect) -> String {
        let entries = &mut *self.entries.lock();
        // Some servers give every call the same id, or none.
        if call.id.as_str().is_empty() || entries.calls.contains(&call.id) {
            call.id = entries.unused_id();
        }
        let number = entries.calls.propose(call, digest, effect);
        entries.invocation_id(number)
    }

    pub(super) fn invocation_id(&self, number: usize) -> String {
        self.entries.lock().invocation_id(number)
    }

    /// The completed action that the call would repeat without its model knowing. Each is given once an attempt.
    pub(super) fn hold_back(&self, id: &CallId, needs_approval: bool) -> Option<RecordedAction> {
        let Entries { calls, messages, .. } = &mut *self.entries.lock();
        let earlier = calls.hold_back(id, needs_approval)?;
        let result = messages.iter().rev().flat_map(Message::results).find(|result| result.call_id == *earlier.id)?;
        Some(RecordedAction { result: result.clone(), since: earlier.since.into_iter().map(String::from).collect() })
    }

    pub(super) fn await_approval(&self, id: &CallId) {
        self.entries.lock().calls.set_state(id, CallState::AwaitingApproval);
    }

    /// Notes that the call will not run, before it has its result.
    pub(super) fn rule_out(&self, id: &CallId) {
        self.entries.lock().calls.set_state(id, CallState::Refused);
    }

    /// Has the store know, with the call's step, that the call has not started.
    pub(super) fn hold(&self, id: &CallId) {
        self.entries.lock().to_hold.push(id.clone());
    }

    /// Notes that the call may have an effect from now on.
    pub(super) fn start(&self, id: &CallId) {
        self.entries.lock().calls.set_state(id, CallState::Started);
    }

    /// Adds what a model said in a step, with its calls. `spend` is the turn's so far.
    pub(super) fn add_step(&self, message: Message, by: &Arc<Target>, spend: Spend) {
        self.entries.lock().add_step(message, by, spend);
    }

    /// Adds a reply that no attempt has journalled.
    pub(crate) fn add_reply(&self, message: Message) {
        self.entries.lock().push(message);
    }

    /// Adds what the runtime tells the model of an answer that will not do.
    pub(super) fn correct(&self, text: String) {
        self.entries.lock().push(Message::user(text).noted(JournalNote::Correction));
    }

    /// Drops the answers that were sent back, unless a call has come to depend on them. True if there were any.
    pub(super) fn forget_misses(&self) -> bool {
        let Entries { messages, kept, .. } = &mut *self.entries.lock();
        let has_any = messages.iter().skip(*kept).any(Message::is_correction);
        messages.truncate(if has_any { *kept } else { usize::MAX });
        has_any
    }

    /// Adds the result of a call that has run.
    pub(super) fn finish(&self, result: ToolResult, redacted: bool) {
        self.entries.lock().answer(result, redacted, CallState::Done);
    }

    /// Adds the result of an action whose tool cannot tell what became of it. No further action may follow.
    pub(super) fn finish_in_doubt(&self, result: ToolResult, redacted: bool) {
        let entries = &mut *self.entries.lock();
        entries.answer(result, redacted, CallState::Unknown);
        entries.calls.accept_doubt();
    }

    /// Notes that a tool has answered the user itself, so that no model of the turn need say anything.
    pub(super) fn note_answer_by_tool(&self) {
        self.entries.lock().tool_answered_user = true;
    }

    /// Adds the result of a call that will not run.
    pub(super) fn refuse(&self, result: ToolResult, redacted: bool) {
        self.entries.lock().answer(result, redacted, CallState::Refused);
    }

    /// Gives each open call a result once nothing runs, but for those that a turn which stays open will settle
    /// later. True if an outcome is unknown.
    pub(super) fn close_calls(&self, is_handed_over: bool) -> bool {
        let entries = &mut *self.entries.lock();
        entries.close_calls(is_handed_over || entries.suspension.is_some(), is_handed_over)
    }

    /// Drops what a failed attempt said after its last committed step.
    pub(super) fn roll_back(&self) {
        let entries = &mut *self.entries.lock();
        entries.messages.truncate(entries.kept);
    }
}

/// Suspending, and settling the calls of an earlier run.
impl Journal {
    /// Suspends the turn until the call is decided.
    pub(super) fn ask(&self, call: &CallId, pending: PendingCall) {
        let entries = &mut *self.entries.lock();
        let now = entries.clock.now();
        entries.record().await_approval(Approval { call: call.clone(), pending, answer: None }, now);
        entries.suspension = Some(OpenState::AwaitingApproval);
    }

    pub(super) fn suspend(&self, state: OpenState) {
        self.entries.lock().suspension.get_or_insert(state);
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.entries.lock().suspension.is_some()
    }

    /// What ends the run of a turn that is suspended.
    pub(super) fn suspension(&self) -> Option<Failure> {
        self.entries.lock().suspension.map(|state| match state {
            OpenState::AwaitingApproval => Failure::new(Reason::AwaitingApproval, "a call waits for approval"),
            OpenState::Interrupted | OpenState::AwaitingRetry => Failure::handover(),
        })
    }

    pub(super) fn answer_for(&self, call: &CallId) -> Option<Answer> {
        let entries = self.entries.lock();
        entries.session.unfinished.as_ref()?.answer_for(call, entries.clock.now())
    }

    /// Readies a call for its real result. One whose stored result says "unknown" is made again in a step of its own.
    pub(super) fn reopen(&self, unsettled: &mut Unsettled, effect: Effect, may_have_run: bool, spend: Spend) {
        let (entries, call) = (&mut *self.entries.lock(), &mut unsettled.call);
        let state = if may_have_run { CallState::Started } else { CallState::Proposed };
        if entries.unanswered.contains_key(&call.id) {
            return entries.calls.set_state(&call.id, state);
        }
        let earlier_id = std::mem::replace(&mut call.id, entries.unused_id());
        let approvals = entries.record().approvals.iter_mut();
        approvals.filter(|approval| approval.call == earlier_id).for_each(|approval| approval.call = call.id.clone());
        entries.calls.add(call, call_digest(call), effect, unsettled.number, state);
        entries.to_hold.extend((!may_have_run).then(|| call.id.clone()));
        entries.add_step(Message::new(Role::Assistant, [Part::Call(call.clone())]), &unsettled.by, spend);
        entries.kept = entries.messages.len();
    }

    /// Tells the model that nobody knows what became of the call, unless it has been told.
    pub(super) fn leave_unknown(&self, id: &CallId) {
        let entries = &mut *self.entries.lock();
        if entries.unanswered.contains_key(id) {
            entries.answer(ToolResult::outcome_unknown(id), false, CallState::Unknown);
        }
    }

    pub(super) fn has_unknown_outcome(&self) -> bool {
        self.entries.lock().calls.has_unknown_outcome()
    }

    pub(super) fn has_accepted_doubt(&self) -> bool {
        self.entries.lock().calls.has_accepted_doubt()
    }

    /// Notes that the turn will take no further action, if an outcome is unknown.
    pub(super) fn accept_doubt(&self) {
        self.entries.lock().calls.accept_doubt();
    }
}

/// Steering.
impl Journal {
    /// Takes a message for the model's next step, once for each id. False if there will be none, or `most` wait.
    pub(crate) fn steer(&self, id: Fingerprint, message: Message, most: usize) -> bool {
        let entries = &mut *self.entries.lock();
        if !entries.steering_ids.contains(&id) {
            if !entries.takes_steering || entries.steering().len() >= most {
                return false;
            }
            let now = entries.clock.now();
            entries.record().steer(message, now);
            entries.steering_ids.insert(id);
        }
        entries.session.note_steering(id);
        entries.session_changed = true;
        true
    }

    pub(super) fn has_steering(&self) -> bool {
        !self.entries.lock().steering().is_empty()
    }

    /// Moves the steering into the conversation, unless that would part a call from its result.
    pub(super) fn take_in_steering(&self) {
        self.entries.lock().take_in_steering();
    }

    /// Takes no more steering, since the model has answered. False if some waits, so that the turn must go on.
    pub(super) fn close_to_steering(&self) -> bool {
        let entries = &mut *self.entries.lock();
        entries.takes_steering = !entries.steering().is_empty();
        !entries.takes_steering
    }
}

/// The turn's end, and the store.
impl Journal {
    /// Closes what the turn leaves behind, unless it stays open.
    pub(crate) fn wind_up(&self, stays_open: bool) {
        let entries = &mut *self.entries.lock();
        entries.takes_steering = false;
        entries.close_calls(stays_open, stays_open);
        if !stays_open {
            entries.take_in_steering();
        }
    }

    /// Has the next commit store what a resume is to find, or remove the record. Completes `result` from it.
    pub(crate) fn conclude(&self, result: &mut AgentRunResult, spend: Spend) {
        let entries = &mut *self.entries.lock();
        if is_finished(result) {
            entries.session_changed |= entries.session.unfinished.take().is_some();
        } else {
            let (now, acted) = (entries.clock.now(), entries.calls.progress() != Progress::NoAction);
            let reported = Reported { messages: entries.messages.len(), spend };
            let record = entries.record();
            (record.acted, record.reported) = (acted, reported);
            record.end_run(result, now);
            if !record.has_resumes_left() {
                (record.state, result.open) = (None, None);
                entries.take_in_steering();
            }
        }
    }

    /// Gives the idempotency key what a repeat of it is to get.
    pub(crate) fn close_reservation(&self, result: &AgentRunResult) {
        let entries = &mut *self.entries.lock();
        if let Some(reservation) = &mut entries.reservation {
            reservation.close(result, entries.calls.progress() != Progress::NoAction, entries.clock.now());
            entries.reservation_changed = true;
        }
    }

    /// Whether the store, as far as this turn knows, has a record that recovery would take up.
    pub(crate) fn is_left_open(&self) -> bool {
        self.entries.lock().is_open_in_store
    }

    /// Keeps all messages so far, and stores whatever has changed. Callers never drop this future.
    pub(crate) async fn commit(&self) -> Result<(), Failure> {
        self.entries.lock().keep_all();
        self.store().await
    }

    /// As [`commit`](Self::commit), for a step with calls. `acts` says that an action is about to start.
    pub(super) async fn commit_calls(&self, acts: bool) -> Result<(), Failure> {
        {
            let entries = &mut *self.entries.lock();
            entries.keep_all();
            if entries.session.unfinished.is_none() {
                entries.record();
            }
        }
        self.write(acts).await
    }

    /// Stores that a journalled call may start, if the store does not know yet. Callers never drop this future.
    pub(super) async fn let_start(&self, id: &CallId, acts: bool) -> Result<(), Failure> {
        let is_news = {
            let entries = &mut *self.entries.lock();
            entries.unhold(id) || entries.session.unfinished.as_ref().is_none_or(|record| !record.acted)
        };
        // If the call before it could not be journalled, neither could this one.
        self.write(acts && is_news).await
    }

    /// Stores that the prompt is going to an agent whose actions cannot be seen.
    pub(super) async fn lose_sight(&self) -> Result<(), Failure> {
        self.entries.lock().record().acted_unseen = true;
        self.commit_calls(true).await?;
        self.entries.lock().calls.lose_sight();
        Ok(())
    }

    /// Stores what is kept and has not been stored. Callers never drop this future.
    pub(crate) async fn store(&self) -> Result<(), Failure> {
        self.write(false).await
    }

    /// Frees the session.
    pub(crate) async fn release(&self) {
        if let Some(lock) = self.lock.lock().await.take() {
            release(lock).await;
        }
    }

    async fn write(&self, before_acting: bool) -> Result<(), Failure> {
        let mut lock = self.lock.lock().await;
        if let Some(failure) = self.write_failure.get() {
            return Err(failure.clone());
        }
        let (clear, append, session, receipt, now) = {
            let entries = &mut *self.entries.lock();
            if before_acting {
                entries.note_action();
            }
            let receipt = entries.reservation.as_ref().filter(|_| take(&mut entries.reservation_changed));
            (
                take(&mut entries.clears_transcript),
                entries.messages.get(entries.stored..entries.kept).unwrap_or_default().to_vec(),
                take(&mut entries.session_changed).then(|| Box::new(entries.session.clone())),
                receipt.map(|reservation| reservation.receipt().clone()),
                entries.clock.now(),
            )
        };
        // The write before an action checks the lock's fence, so it is made even with nothing to store.
        if !before_acting && !clear && append.is_empty() && session.is_none() && receipt.is_none() {
            return Ok(());
        }
        let lock = lock.as_mut().ok_or(StoreError::LockLost)?;
        let (state, receipt) = (session.as_deref(), receipt.as_ref());
        let write =
            Write { clear, erase: false, append: &append, state, receipt, now, unnamed: self.session_is_unnamed };
        let written = within(STORE_TIMEOUT, lock.write(write)).await;
        written.map_err(|error| self.write_failure.get_or_init(|| error.into()).clone())?;
        let entries = &mut *self.entries.lock();
        entries.stored += append.len();
        entries.is_open_in_store = state.map_or(entries.is_open_in_store, |state| state.turn_due().is_some());
        Ok(())
    }
}

impl Entries {
    /// The turn's record, to be stored with the next write.
    fn record(&mut self) -> &mut TurnRecord {
        self.session_changed = true;
        self.session.unfinished.get_or_insert_with(|| {
            let key = self.reservation.as_ref().map(Reservation::key);
            let record = TurnRecord::new(self.turn.clone(), self.retried.clone(), self.request.encode(), key);
            Box::new(TurnRecord { state: self.request.when_orphaned(), due: self.clock.now(), ..record })
        })
    }

    fn invocation_id(&self, number: usize) -> String {
        format!("{}-{number}", self.turn)
    }

    fn unused_id(&self) -> CallId {
        format!("call_{}", self.invocation_id(self.calls.next_number())).into()
    }

    fn note_action(&mut self) {
        if let Some(reservation) = &mut self.reservation {
            self.reservation_changed |= reservation.note_action();
        }
        if self.session.unfinished.as_ref().is_none_or(|record| !record.acted) {
            self.record().acted = true;
        }
    }

    fn keep_all(&mut self) {
        self.kept = self.messages.len();
    }

    fn push(&mut self, message: Message) {
        self.messages.push(message.in_turn(&self.turn).answering(self.retried.as_ref()).at(self.clock.now()));
    }

    fn add_step(&mut self, mut message: Message, by: &Arc<Target>, spend: Spend) {
        let calls: Vec<_> = message.calls().filter_map(|call| self.calls.note(&call.id)).collect();
        if !calls.is_empty() {
            self.unanswered.extend(message.calls().map(|call| (call.id.clone(), self.messages.len())));
            message =
                message.noted(JournalNote::Step(StepNote { by: by.clone(), steps: self.calls.steps(), spend, calls }));
        }
        self.push(message);
        let held: Vec<_> = self.to_hold.extract_if(.., |id| self.unanswered.contains_key(id)).collect();
        if !held.is_empty() {
            self.record().held.extend(held);
            // The record must never name a call that the store lacks.
            self.keep_all();
        }
    }

    /// True if the record held the call.
    fn unhold(&mut self, id: &CallId) -> bool {
        let is_held = self.session.unfinished.as_ref().is_some_and(|record| record.held.contains(id));
        if is_held {
            self.record().held.retain(|held| held != id);
        }
        is_held
    }

    fn answer(&mut self, result: ToolResult, redacted: bool, state: CallState) {
        self.calls.set_state(&result.call_id, state);
        self.unhold(&result.call_id);
        let called_at = self.unanswered.remove(&result.call_id);
        let mut message = Message::new(Role::Tool, [Part::Result(result)]);
        message.redacted = redacted;
        self.push(match state {
            CallState::Done => message,
            CallState::Unknown => message.noted(JournalNote::Unknown),
            _ => message.noted(JournalNote::NotRun),
        });
        if called_at.is_some_and(|at| at < self.kept) {
            self.keep_all();
            let has_completed_a_step = self.unanswered.is_empty() && state != CallState::Unknown;
            let is_dated = |record: &TurnRecord| record.resumes > 0 || !record.approvals.is_empty();
            if has_completed_a_step && self.session.unfinished.as_deref().is_some_and(is_dated) {
                self.record().resumes = 0;
                // A call in doubt may yet have to run, and must not be put to a second decision.
                let is_in_doubt = |approval: &Approval| self.calls.state(&approval.call) == Some(CallState::Unknown);
                self.session.unfinished.iter_mut().for_each(|record| record.approvals.retain(is_in_doubt));
            }
        }
    }

    /// True if an outcome is unknown.
    fn close_calls(&mut self, keeps_unstarted: bool, keeps_started: bool) -> bool {
        let (mut any_unknown, resumes) = (false, self.session.unfinished.as_ref().map(|record| record.resumes));
        for (id, at) in self.unanswered.iter().map(|(id, at)| (id.clone(), *at)).collect::<Vec<_>>() {
            match self.calls.state(&id).filter(|_| at < self.kept) {
                Some(CallState::Started) if keeps_started => any_unknown = true,
                Some(CallState::Proposed | CallState::AwaitingApproval) if keeps_unstarted => {
                    self.unhold(&id);
                    self.record().held.push(id);
                }
                _ if self.calls.state(&id) == Some(CallState::Started) => {
                    any_unknown = true;
                    self.answer(ToolResult::outcome_unknown(&id), false, CallState::Unknown);
                }
                _ => self.answer(ToolResult::not_run(&id), false, CallState::Refused),
            }
        }
        // A step that had to be closed is not a completed one.
        if let Some((record, resumes)) = self.session.unfinished.as_mut().zip(resumes) {
            record.resumes = resumes;
        }
        any_unknown
    }

    fn steering(&self) -> &[Message] {
        self.session.unfinished.as_ref().map_or(&[], |record| &record.steering)
    }

    fn take_in_steering(&mut self) {
        if !self.steering().is_empty() && self.unanswered.is_empty() {
            let steering = take(&mut self.record().steering);
            self.messages.extend(steering);
            self.keep_all();
        }
    }
}
