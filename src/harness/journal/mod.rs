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
//! Locks are taken in this order: the writer's, an attempt's, the scrubber, the entries. Only the writer's is held
//! across an await.

mod messages;
mod session;
mod writer;

use std::{mem::take, sync::Arc};

use parking_lot::Mutex;
pub(crate) use session::RecordSource;

use self::{
    messages::Messages,
    session::{Identity, Session},
    writer::Writer,
};
use crate::{
    host::SessionLock,
    policy::{CallState, Calls, Opening, Progress, Unsettled, call_digest},
    vocabulary::{
        AgentRunResult, Answer, Approval, CallId, Clock, Effect, Failure, Fingerprint, HarnessId, JournalNote, Message,
        OpenState, Part, PendingCall, Reason, Reported, Role, SessionState, Spend, StepNote, Target, Timestamp,
        ToolCall, ToolResult,
    },
};

pub(crate) struct Journal {
    writer: tokio::sync::Mutex<Writer>,
    entries: Mutex<Entries>,
}

struct Entries {
    messages: Messages,
    session: Session,
    calls: Calls,
    /// Calls that the record is to hold once their step is added.
    to_hold: Vec<CallId>,
    /// Why no further call may start.
    suspension: Option<OpenState>,
    tool_answered_user: bool,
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
        let identity = Identity { turn: opening.turn, retried: opening.retried, request, clock };
        let entries = Entries {
            messages: Messages::new(opening.messages, opening.is_stored, opening.clears_transcript),
            session: Session::new(identity, session, opening.drops_record, opening.reservation),
            calls: Calls::default(),
            to_hold: Vec::new(),
            suspension: None,
            tool_answered_user: false,
        };
        Self { writer: Writer::new(lock, opening.session_is_unnamed, clock).into(), entries: entries.into() }
    }

    /// Counts a resume, learns the calls of the earlier runs, and gives those that must be settled.
    pub(crate) fn resume(&self) -> Vec<Unsettled> {
        let Entries { messages, session, calls, .. } = &mut *self.entries.lock();
        let Some(record) = session.resume() else { return Vec::new() };
        let unsettled;
        (*calls, unsettled) = Calls::restore(messages.all(), record);
        messages.find_unanswered(record);
        unsettled
    }

    /// Reads the turn's messages. `read` must not call the journal.
    #[inline]
    pub(crate) fn read<T>(&self, read: impl FnOnce(&[Message]) -> T) -> T {
        read(self.entries.lock().messages.all())
    }

    #[inline]
    pub(crate) fn read_session<T>(&self, read: impl FnOnce(&SessionState) -> T) -> T {
        read(self.entries.lock().session.state())
    }

    /// Changes the session's state, which the next commit stores.
    pub(crate) fn change_session<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> T {
        change(self.entries.lock().session.change_state())
    }

    pub(crate) fn progress(&self) -> Progress {
        self.entries.lock().calls.progress()
    }

    pub(super) fn has_answered_every_call(&self) -> bool {
        self.entries.lock().messages.has_answered_every_call()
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
        entries.session.set_takes_steering(true);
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
        let result =
            messages.all().iter().rev().flat_map(Message::results).find(|result| result.call_id == *earlier.id)?;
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
        let entries = &mut *self.entries.lock();
        entries.messages.push(entries.own(message));
    }

    /// Adds what the runtime tells the model of an answer that will not do.
    pub(super) fn correct(&self, text: String) {
        self.add_reply(Message::user(text).noted(JournalNote::Correction));
    }

    /// Drops the answers that were sent back, unless a call has come to depend on them. True if there were any.
    pub(super) fn forget_misses(&self) -> bool {
        let messages = &mut self.entries.lock().messages;
        let has_any = messages.not_kept().iter().any(Message::is_correction);
        if has_any {
            messages.roll_back();
        }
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
        self.entries.lock().messages.roll_back();
    }
}

/// Suspending, and settling the calls of an earlier run.
impl Journal {
    /// Suspends the turn until the call is decided.
    pub(super) fn ask(&self, call: &CallId, pending: PendingCall) {
        let entries = &mut *self.entries.lock();
        let now = entries.now();
        entries.session.change_record().await_approval(Approval { call: call.clone(), pending, answer: None }, now);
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
        entries.session.record()?.answer_for(call, entries.now())
    }

    /// Readies a call for its real result. One whose stored result says "unknown" is made again in a step of its own.
    pub(super) fn reopen(&self, unsettled: &mut Unsettled, effect: Effect, may_have_run: bool, spend: Spend) {
        let (entries, call) = (&mut *self.entries.lock(), &mut unsettled.call);
        let state = if may_have_run { CallState::Started } else { CallState::Proposed };
        if entries.messages.is_unanswered(&call.id) {
            return entries.calls.set_state(&call.id, state);
        }
        let earlier_id = std::mem::replace(&mut call.id, entries.unused_id());
        let approvals = entries.session.change_record().approvals.iter_mut();
        approvals.filter(|approval| approval.call == earlier_id).for_each(|approval| approval.call = call.id.clone());
        entries.calls.add(call, call_digest(call), effect, unsettled.number, state);
        entries.to_hold.extend((!may_have_run).then(|| call.id.clone()));
        entries.add_step(Message::new(Role::Assistant, [Part::Call(call.clone())]), &unsettled.by, spend);
        entries.messages.keep_all();
    }

    /// Tells the model that nobody knows what became of the call, unless it has been told.
    pub(super) fn leave_unknown(&self, id: &CallId) {
        let entries = &mut *self.entries.lock();
        if entries.messages.is_unanswered(id) {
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
        self.entries.lock().session.steer(id, message, most)
    }

    pub(super) fn has_steering(&self) -> bool {
        !self.entries.lock().session.steering().is_empty()
    }

    /// Moves the steering into the conversation, unless that would part a call from its result.
    pub(super) fn take_in_steering(&self) {
        self.entries.lock().take_in_steering();
    }

    /// Takes no more steering, since the model has answered. False if some waits, so that the turn must go on.
    pub(super) fn close_to_steering(&self) -> bool {
        let session = &mut self.entries.lock().session;
        let has_none = session.steering().is_empty();
        session.set_takes_steering(!has_none);
        has_none
    }
}

/// The turn's end, and the store.
impl Journal {
    /// Closes what the turn leaves behind, unless it stays open.
    pub(crate) fn wind_up(&self, stays_open: bool) {
        let entries = &mut *self.entries.lock();
        entries.session.set_takes_steering(false);
        entries.close_calls(stays_open, stays_open);
        if !stays_open {
            entries.take_in_steering();
        }
    }

    /// Has the next commit store what a resume is to find, or remove the record. Completes `result` from it.
    pub(crate) fn conclude(&self, result: &mut AgentRunResult, spend: Spend) {
        let entries = &mut *self.entries.lock();
        let reported = Reported { messages: entries.messages.all().len(), spend };
        if !entries.session.end_run(result, entries.calls.progress() != Progress::NoAction, reported) {
            entries.take_in_steering();
        }
    }

    /// Gives the idempotency key what a repeat of it is to get.
    pub(crate) fn close_reservation(&self, result: &AgentRunResult) {
        let entries = &mut *self.entries.lock();
        entries.session.close_reservation(result, entries.calls.progress() != Progress::NoAction);
    }

    /// Whether the store, as far as this turn knows, has a record that recovery would take up.
    pub(crate) fn is_left_open(&self) -> bool {
        self.entries.lock().session.is_open_in_store()
    }

    /// Keeps all messages so far, and stores whatever has changed. Callers never drop this future.
    pub(crate) async fn commit(&self) -> Result<(), Failure> {
        self.entries.lock().messages.keep_all();
        self.store().await
    }

    /// As [`commit`](Self::commit), for a step with calls. `acts` says that an action is about to start.
    pub(super) async fn commit_calls(&self, acts: bool) -> Result<(), Failure> {
        {
            let entries = &mut *self.entries.lock();
            entries.messages.keep_all();
            if entries.session.record().is_none() {
                entries.session.change_record();
            }
        }
        self.write(acts).await
    }

    /// Stores that a journalled call may start, if the store does not know yet. Callers never drop this future.
    pub(super) async fn let_start(&self, id: &CallId, acts: bool) -> Result<(), Failure> {
        let is_news = {
            let session = &mut self.entries.lock().session;
            session.unhold(id) || !session.has_acted()
        };
        // If the call before it could not be journalled, neither could this one.
        self.write(acts && is_news).await
    }

    /// Stores that the prompt is going to an agent whose actions cannot be seen.
    pub(super) async fn lose_sight(&self) -> Result<(), Failure> {
        self.entries.lock().session.change_record().acted_unseen = true;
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
        self.writer.lock().await.release().await;
    }

    async fn write(&self, before_acting: bool) -> Result<(), Failure> {
        let mut writer = self.writer.lock().await;
        writer.check()?;
        let (transcript, session) = {
            let Entries { messages, session, .. } = &mut *self.entries.lock();
            if before_acting {
                session.note_action();
            }
            (messages.take_change(), session.take_change())
        };
        // The write before an action checks the lock's fence, so it is made even with nothing to store.
        if before_acting || !transcript.is_empty() || !session.is_empty() {
            writer.write(&transcript, &session).await?;
            let entries = &mut *self.entries.lock();
            entries.messages.note_stored(&transcript);
            entries.session.note_stored(&session);
        }
        Ok(())
    }
}

/// The rules that span messages, calls and the record.
impl Entries {
    fn now(&self) -> Timestamp {
        self.session.identity().clock.now()
    }

    fn invocation_id(&self, number: usize) -> String {
        format!("{}-{number}", self.session.identity().turn)
    }

    fn unused_id(&self) -> CallId {
        format!("call_{}", self.invocation_id(self.calls.next_number())).into()
    }

    /// The message, marked as this turn's.
    fn own(&self, message: Message) -> Message {
        let Identity { turn, retried, .. } = self.session.identity();
        message.in_turn(turn).answering(retried.as_ref()).at(self.now())
    }

    fn add_step(&mut self, mut message: Message, by: &Arc<Target>, spend: Spend) {
        let calls: Vec<_> = message.calls().filter_map(|call| self.calls.note(&call.id)).collect();
        if calls.is_empty() {
            self.messages.push(self.own(message));
        } else {
            message =
                message.noted(JournalNote::Step(StepNote { by: by.clone(), steps: self.calls.steps(), spend, calls }));
            self.messages.push_step(self.own(message));
        }
        let held: Vec<_> = self.to_hold.extract_if(.., |id| self.messages.is_unanswered(id)).collect();
        if !held.is_empty() {
            self.session.change_record().held.extend(held);
            // The record must never name a call that the store lacks.
            self.messages.keep_all();
        }
    }

    /// As [`add_result`](Self::add_result), for a result that the turn has got by going on.
    fn answer(&mut self, result: ToolResult, redacted: bool, state: CallState) {
        if self.add_result(result, redacted, state) {
            self.session.reset_resumes();
        }
    }

    /// True if it completes a step that is kept.
    fn add_result(&mut self, result: ToolResult, redacted: bool, state: CallState) -> bool {
        let id = result.call_id.clone();
        self.calls.set_state(&id, state);
        self.session.unhold(&id);
        let mut message = self.own(Message::new(Role::Tool, [Part::Result(result)]));
        message.redacted = redacted;
        let message = match state {
            CallState::Done => message,
            CallState::Unknown => message.noted(JournalNote::Unknown),
            _ => message.noted(JournalNote::NotRun),
        };
        let is_kept = self.messages.push_result(&id, message);
        let completes = is_kept && self.messages.has_answered_every_call() && state != CallState::Unknown;
        if completes {
            self.session.drop_approvals(|call| self.calls.state(call) == Some(CallState::Unknown));
        }
        completes
    }

    /// True if an outcome is unknown. A step that has to be closed leaves the count of resumes as it is.
    fn close_calls(&mut self, keeps_unstarted: bool, keeps_started: bool) -> bool {
        let mut any_unknown = false;
        for id in self.messages.unanswered() {
            match (self.calls.state(&id), self.messages.is_kept(&id)) {
                (Some(CallState::Started), true) if keeps_started => any_unknown = true,
                (Some(CallState::Proposed | CallState::AwaitingApproval), true) if keeps_unstarted => {
                    self.session.unhold(&id);
                    self.session.change_record().held.push(id);
                }
                (Some(CallState::Started), _) => {
                    any_unknown = true;
                    self.add_result(ToolResult::outcome_unknown(&id), false, CallState::Unknown);
                }
                _ => _ = self.add_result(ToolResult::not_run(&id), false, CallState::Refused),
            }
        }
        any_unknown
    }

    fn take_in_steering(&mut self) {
        if !self.session.steering().is_empty() && self.messages.has_answered_every_call() {
            take(&mut self.session.change_record().steering).into_iter().for_each(|it| self.messages.push(it));
            self.messages.keep_all();
        }
    }
}
