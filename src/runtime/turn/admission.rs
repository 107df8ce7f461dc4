//! Decides what a request that has its session's lock is to be, and readies its turn.

use std::sync::Arc;

use super::{
    reading::{read_history, read_session, read_turn},
    request::ResolvedRequest,
    stored_request::StoredRequest,
};
use crate::{
    harness::{STORE_TIMEOUT, Stop, within},
    host::{SessionLock, StoreError, StoredSession, Write},
    policy::{self, Admission, Closure, History, Opening, Question},
    runtime::core::Core,
    vocabulary::{
        AgentRunResult, Answer, Clock, Failure, JournalNote, Media, Message, Reason, Receipt, SessionState, Spend,
        Timestamp, TurnRecord,
    },
};

pub(super) enum Admitted {
    Run(Box<Start>),
    /// The first result under the request's key.
    Replay(Box<AgentRunResult>),
    /// Nothing is to run, and this says why.
    Told {
        result: Box<AgentRunResult>,
        has_acted: bool,
    },
}

impl Admitted {
    fn refused(request: &ResolvedRequest, why: Failure, first_result: Option<Box<AgentRunResult>>) -> Self {
        Self::Told { result: Box::new(AgentRunResult { first_result, ..request.refusal(why) }), has_acted: false }
    }
}

/// What a turn starts from.
pub(super) struct Start {
    pub(super) opening: Opening,
    pub(super) history: History,
    pub(super) session: SessionState,
    pub(super) earlier: Option<EarlierRuns>,
}

/// What a resumed turn has from before.
pub(super) struct EarlierRuns {
    pub(super) spend: Spend,
    /// The files that no result has given the user yet.
    pub(super) undelivered: Vec<Media>,
}

pub(super) struct Admitter<'a> {
    pub(super) core: &'a Core,
    pub(super) stop: &'a Stop,
    pub(super) lock: &'a mut dyn SessionLock,
    pub(super) clock: Clock,
    pub(super) arrived: Timestamp,
}

impl Admitter<'_> {
    /// `seen` is the receipt as it was while the request waited. A resumed turn's request is changed to be that turn's.
    pub(super) async fn admit(
        &mut self,
        request: &mut Arc<ResolvedRequest>,
        seen: Option<Receipt>,
    ) -> Result<Admitted, Failure> {
        loop {
            let stored = self.stop.guard(read_session(self.core, request, request.idempotency_key)).await??;
            self.stop.check()?;
            let StoredSession { state: mut session, messages, skipped, receipt } = stored;
            let (history, receipt) = (History { base: skipped, messages }, receipt.or_else(|| seen.clone()));
            let record = session.unfinished.take();
            let admission = policy::admit(&self.question(request), &history.messages, record.as_deref(), receipt);
            return match (admission, record) {
                // The host may want to word what the user is told.
                (Admission::Replay(result), _) if result.stop_reason == Some(Reason::ResumeLimit) => {
                    Ok(Admitted::Told {
                        result: Box::new(AgentRunResult { replayed: true, ..*result }),
                        has_acted: false,
                    })
                }
                (Admission::Replay(result), _) => Ok(Admitted::Replay(result)),
                (Admission::Refuse(failure, first_result), _) => Ok(Admitted::refused(request, failure, first_result)),
                (Admission::Begin(opening), record) => {
                    let closure = record.map(|mut record| record.give_up(self.clock.now())).unwrap_or_default();
                    if !closure.is_empty() {
                        // Once the unfinished turn is closed, the session is read again and has no record.
                        Box::pin(self.close(request, &closure, &session)).await?;
                        continue;
                    }
                    Ok(Admitted::Run(Box::new(Start { opening, history, session, earlier: None })))
                }
                (Admission::Resume, Some(record)) => Box::pin(self.resume(request, record, history, session)).await,
                (Admission::Wait, Some(record)) => {
                    let result = Box::new(record.still_waiting(request.policy().session().id(), self.clock.now()));
                    Ok(Admitted::Told { result, has_acted: record.acted })
                }
                (Admission::Abandon, Some(record)) => Box::pin(self.abandon(request, record, session)).await,
                (Admission::Resume | Admission::Wait | Admission::Abandon, None) => {
                    Err(Failure::new(Reason::HostError, "the turn's record is gone"))
                }
            };
        }
    }

    fn question<'r>(&self, request: &'r ResolvedRequest) -> Question<'r> {
        Question {
            turn: request.policy().turn_id(),
            prompt: &request.prompt,
            key: request.idempotency_key,
            resumer: request.original.resumes.as_ref().map(|(_, by)| *by),
            arrived: self.arrived,
            now: self.clock.now(),
            timeout: request.timeout,
            is_cron: request.is_cron(),
            host_keeps_history: request.supplied_history.is_some(),
            session_is_unnamed: request.unnamed,
        }
    }

    async fn abandon(
        &mut self,
        request: &ResolvedRequest,
        mut record: Box<TurnRecord>,
        mut session: SessionState,
    ) -> Result<Admitted, Failure> {
        let (closure, result) = record.abandon(request.policy().session().id(), None, self.clock.now());
        let (result, has_acted) = (Box::new(result), record.acted);
        session.unfinished = Some(record);
        self.close(request, &closure, &session).await?;
        Ok(match request.original.resumes {
            None if has_acted => Admitted::refused(request, policy::already_acted(), Some(result)),
            _ => Admitted::Told { result, has_acted },
        })
    }

    async fn close(
        &mut self,
        request: &ResolvedRequest,
        closure: &Closure,
        session: &SessionState,
    ) -> Result<(), StoreError> {
        let (now, state) = (self.clock.now(), Some(session));
        let (append, receipt, unnamed) = (&*closure.append, closure.receipt.as_ref(), request.unnamed);
        within(STORE_TIMEOUT, self.lock.write(Write { append, state, receipt, now, unnamed, ..Write::default() })).await
    }

    async fn resume(
        &self,
        request: &mut Arc<ResolvedRequest>,
        record: Box<TurnRecord>,
        mut history: History,
        mut session: SessionState,
    ) -> Result<Admitted, Failure> {
        let stored = StoredRequest::of(&record)?;
        self.check_parts(request, &record, &stored)?;
        let key = request.policy().session();
        let own = self.stop.guard(read_turn(self.core, key, record.question())).await??;
        let request = Arc::make_mut(request);
        stored.confine(request, &record).map_err(not_resumed)?;
        // A retry's messages stay in the history, since other turns may lie between them.
        if record.retried.is_none() && request.supplied_history.is_none() {
            Arc::make_mut(&mut history.messages).truncate(own.base.saturating_sub(history.base));
            history.base = if request.is_cron() { 0 } else { history.base.min(own.base) };
        } else if history.base > 0 {
            history = self.stop.guard(read_history(self.core, request, 0..usize::MAX)).await??;
        }
        let opening = Opening::resuming(&self.question(request), &record, Arc::unwrap_or_clone(own.messages));
        request.prompt = opening.messages.first().cloned().unwrap_or_else(|| request.prompt.clone());
        let earlier = Some(EarlierRuns::of(&record, &opening.messages));
        session.unfinished = Some(record);
        Ok(Admitted::Run(Box::new(Start { opening, history, session, earlier })))
    }

    /// `Err` if this runtime lacks something that the turn needs. The turn then stays as it is.
    fn check_parts(
        &self,
        request: &ResolvedRequest,
        record: &TurnRecord,
        stored: &StoredRequest,
    ) -> Result<(), Failure> {
        let has_tool = |name: &str| request.tools.get(name).is_some();
        let mut approved = record.approvals.iter().filter(|it| it.answer == Some(Answer::Approved));
        let lack = match approved.find(|it| record.held.contains(&it.call) && !has_tool(&it.pending.name)) {
            Some(approval) => {
                let causes: String = request.tools.warnings().iter().map(|warning| format!("; {warning}")).collect();
                let tool = &approval.pending.name;
                format!(
                    "its approved call needs the tool {tool}, which is not here{causes}. Resume it again once it is"
                )
            }
            // Without it, guards and the credential source would take the turn for nobody's.
            None if stored.had_context && !request.has_context() => {
                "its request had a context, which must be given again: see `RuntimeBuilder::on_resume`".into()
            }
            None if stored.had_tools && request.original.tool_sources.is_empty() => {
                "its request had tools of its own, which must be given again: see `RuntimeBuilder::on_resume`".into()
            }
            None => return Ok(()),
        };
        Err(not_resumed(lack))
    }
}

fn not_resumed(why: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::HostError, format!("the turn was not resumed: {why}"))
}

impl EarlierRuns {
    fn of(record: &TurnRecord, messages: &[Message]) -> Self {
        let noted = messages.iter().rev().find_map(|message| match message.note()? {
            JournalNote::Step(step) => Some(step.spend),
            _ => None,
        });
        let spend = noted.filter(|noted| noted.steps > record.reported.spend.steps).unwrap_or(record.reported.spend);
        let results = messages.iter().skip(record.reported.messages).flat_map(Message::results);
        Self { spend, undelivered: results.flat_map(|result| result.media.iter().cloned()).collect() }
    }
}
