//! The rules of a turn that has not finished: when it goes on, who may decide for it, and how it is closed.

use std::{sync::Arc, time::Duration};

use super::result::{refusal, summary};
use crate::vocabulary::{
    AgentRunResult, Answer, Approval, ApprovalError, AttemptOutcome, CallId, Failure, JournalNote, Message, OpenState,
    OpenTurn, Part, PendingCall, Reason, Receipt, RequestKey, Role, SessionId, SessionKey, Status, Timestamp,
    ToolResult, TurnId, TurnRecord,
};

/// How long a receipt outlives a turn that did not act.
pub(crate) const RECEIPT_TTL: Duration = Duration::from_secs(300);
/// How long it outlives one that did. A turn without a deadline is taken to run this long, should its process die.
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// This many resumes in a row without a completed step close a turn, which may be what kills its hosts.
const MOST_RESUMES: u32 = 5;
/// Whoever has decided may want to resume the turn and stream it, so recovery gives them a moment.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long a turn waits after the first resume that could not start. Each further wait is four times as long.
const FIRST_POSTPONEMENT: Duration = Duration::from_secs(30);

/// What a store is to get, besides the change to the record, when a turn is closed.
#[derive(Default)]
pub(crate) struct Closure {
    pub(crate) append: Vec<Message>,
    pub(crate) receipt: Option<Receipt>,
}

impl Closure {
    pub(crate) fn is_empty(&self) -> bool {
        self.append.is_empty() && self.receipt.is_none()
    }
}

/// Whether the turn has said all that it is going to, so that nothing continues it.
pub(crate) fn is_finished(result: &AgentRunResult) -> bool {
    result.error.is_none()
        || matches!(result.stop_reason, Some(Reason::OutputLimit | Reason::Budget | Reason::OutcomeUnknown))
}

/// The receipt of a turn that has no result, and has ended by `end`.
pub(super) fn receipt(RequestKey { key, prompt }: RequestKey, turn: &TurnId, acted: bool, end: Timestamp) -> Receipt {
    let expires = end + if acted { DAY } else { RECEIPT_TTL };
    Receipt { key, prompt, turn: turn.clone(), acted, result: None, expires }
}

impl TurnRecord {
    pub(crate) fn new(turn: TurnId, retried: Option<TurnId>, request: Arc<str>, key: Option<RequestKey>) -> Self {
        Self {
            turn,
            retried,
            request,
            key,
            state: None,
            due: Timestamp::default(),
            acted: false,
            acted_unseen: false,
            held: Vec::new(),
            approvals: Vec::new(),
            steering: Vec::new(),
            resumes: 0,
            reported: Default::default(),
        }
    }

    /// The turn whose stored question this one answers, which is usually itself.
    pub(crate) fn question(&self) -> &TurnId {
        self.retried.as_ref().unwrap_or(&self.turn)
    }

    /// Leaves out the messages of the turns that it has retried, whose calls may have its own ids and numbers.
    pub(crate) fn own<'m>(&self, messages: &'m [Message]) -> impl Iterator<Item = &'m Message> {
        messages.iter().filter(|message| message.turn() == Some(&self.turn))
    }

    /// `message` as one of the turn's own.
    fn adopt(&self, message: Message, now: Timestamp) -> Message {
        message.in_turn(&self.turn).answering(self.retried.as_ref()).at(now)
    }

    pub(crate) fn steer(&mut self, message: Message, now: Timestamp) {
        self.steering.push(self.adopt(message.noted(JournalNote::Steering), now));
    }

    pub(crate) fn as_open(&self, session: &SessionKey, now: Timestamp) -> Option<OpenTurn> {
        let (session, id, pending) = (session.clone(), self.turn.clone(), self.pending(now));
        Some(OpenTurn { session, id, state: self.state?, pending, due: self.due })
    }

    /// The calls that can still be decided.
    pub(crate) fn pending(&self, now: Timestamp) -> Vec<PendingCall> {
        self.approvals.iter().filter(|it| it.verdict(now).is_none()).map(|it| it.pending.clone()).collect()
    }

    pub(crate) fn answer_for(&self, call: &CallId, now: Timestamp) -> Option<Answer> {
        self.approvals.iter().find(|approval| approval.call == *call)?.verdict(now)
    }

    pub(crate) fn await_approval(&mut self, approval: Approval, now: Timestamp) {
        self.approvals.retain(|earlier| earlier.call != approval.call);
        self.approvals.push(approval);
        self.state = Some(OpenState::AwaitingApproval);
        self.due = self.last_expiry(now).unwrap_or(now);
    }

    /// The first decision on a call stands.
    pub(crate) fn decide(&mut self, id: &str, answer: Answer, now: Timestamp) -> Result<(), ApprovalError> {
        let approval = self.approvals.iter_mut().rfind(|it| it.pending.id == id).ok_or(ApprovalError::NotPending)?;
        match &approval.answer {
            Some(first) => return Err(ApprovalError::AlreadyDecided { approved: *first == Answer::Approved }),
            None if approval.pending.expires <= now => return Err(ApprovalError::Expired),
            None => approval.answer = Some(answer),
        }
        self.due = self.last_expiry(now).unwrap_or(now + HEAD_START);
        Ok(())
    }

    /// An approval that was given stays, since its call may have been cut off and may yet have to run.
    fn withdraw_questions(&mut self) {
        self.approvals.retain(|approval| approval.answer == Some(Answer::Approved));
    }

    fn last_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        self.approvals.iter().filter(|it| it.verdict(now).is_none()).map(|it| it.pending.expires).max()
    }

    pub(crate) fn has_resumes_left(&self) -> bool {
        self.resumes < MOST_RESUMES
    }

    /// Takes note of how a run has ended short of finishing, and tells `result` what is pending.
    pub(crate) fn end_run(&mut self, result: &mut AgentRunResult, now: Timestamp) {
        let has_asked_a_model = result.debug_trace.iter().any(|entry| entry.outcome != AttemptOutcome::Skipped);
        // A run that was handed over, or only found that it must wait longer, says nothing against the turn.
        if result.open.is_some_and(|state| state != OpenState::AwaitingRetry || !has_asked_a_model) {
            self.resumes = self.resumes.saturating_sub(1);
        }
        if result.open.is_none() {
            self.withdraw_questions();
        }
        result.pending = self.pending(now);
        if result.pending.is_empty() {
            (self.state, self.due) = (result.open, now + Duration::from_millis(result.retry_after_ms.unwrap_or(0)));
        } else {
            result.open = self.state;
        }
    }

    /// The result for a request that finds calls still pending.
    pub(crate) fn still_waiting(&self, session: &SessionId, now: Timestamp) -> AgentRunResult {
        let waits = Failure::new(Reason::AwaitingApproval, "a call waits for approval");
        let result = refusal(session.clone(), self.turn.clone(), waits);
        AgentRunResult { status: Status::Partial, open: self.state, pending: self.pending(now), ..result }
    }

    /// Closes a turn that has used up its resumes, and gives its result. `obstacle` kept the last one from starting.
    ///
    /// This process may die before it has told anybody. So the record stays in its session, and the receipt gets the result.
    pub(crate) fn abandon(
        &mut self,
        session: &SessionId,
        obstacle: Option<&str>,
        now: Timestamp,
    ) -> (Closure, AgentRunResult) {
        let mut detail = format!("{MOST_RESUMES} resumes in a row have not completed a step");
        detail.extend(obstacle.into_iter().flat_map(|obstacle| [": ", obstacle]));
        let result = AgentRunResult {
            status: if self.acted { Status::Partial } else { Status::Failed },
            resumed: true,
            ..refusal(session.clone(), self.turn.clone(), Failure::new(Reason::ResumeLimit, detail))
        };
        let result = AgentRunResult { error_summary: Some(summary(&result, self.acted)), ..result };
        let mut closure = self.give_up(now);
        if let Some(receipt) = &mut closure.receipt {
            receipt.result = Some(Box::new(result.clone()));
        }
        (closure, result)
    }

    /// Counts a resume that could not start here, and leaves time for the cause to be mended.
    pub(crate) fn postpone(&mut self, now: Timestamp) {
        self.due = now + FIRST_POSTPONEMENT * 4_u32.pow(self.resumes.min(MOST_RESUMES));
        self.resumes += 1;
    }

    /// Ends the wait: nothing takes the turn up unasked, and the calls that it held back never run.
    pub(crate) fn give_up(&mut self, now: Timestamp) -> Closure {
        let not_run = |id| {
            let result = Message::new(Role::Tool, [Part::Result(ToolResult::not_run(id))]);
            self.adopt(result.noted(JournalNote::NotRun), now)
        };
        let mut append: Vec<_> = self.held.iter().map(not_run).collect();
        append.append(&mut self.steering);
        self.held.clear();
        self.withdraw_questions();
        // While the turn was open its key needed no receipt, so the one in the store may have expired.
        let key = self.state.take().and(self.key);
        Closure { append, receipt: key.map(|key| receipt(key, self.question(), self.acted, now)) }
    }
}

impl Approval {
    /// `None` while it can be decided.
    fn verdict(&self, now: Timestamp) -> Option<Answer> {
        let expired = || Answer::Denied("nobody approved it in time".into());
        self.answer.clone().or_else(|| (self.pending.expires <= now).then(expired))
    }
}
