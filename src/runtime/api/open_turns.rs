//! What a host does with a session's unfinished turn: decides its calls, resumes it, steers it, cancels it.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    Session,
    session_edit::{SessionEdit, Tries},
};
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::StoreError,
    policy::{Closure, Resumer},
    runtime::{Error, Resuming, TurnRequest, turn::StoredRequest},
    vocabulary::{
        AgentRunResult, Answer, ApprovalError, Fingerprint, Message, Order, PendingCall, SessionKey, SessionState,
        Signal, TurnId, TurnRecord,
    },
};

/// How long an edit keeps its place in the session's line before it looks again.
const ONE_TRY: Duration = Duration::from_secs(5);
/// The longest time after which a steering message is sent again.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Approvals and resuming.
impl Session {
    /// The calls that wait for a decision.
    pub async fn pending(&self) -> Result<Vec<PendingCall>, Error> {
        let now = self.runtime.core.clock.synchronized().now();
        Ok(self.unfinished().await?.iter().flat_map(|(_, record)| record.pending(now)).collect())
    }

    /// Lets the [pending call](PendingCall) with this id run. The first decision on a call stands.
    ///
    /// Once every call is decided, [resume](Self::resume) the turn, or leave that to a
    /// [recovery task](crate::Runtime::recover).
    pub async fn approve(&self, call: &str) -> Result<(), Error> {
        self.decide(call, Answer::Approved).await
    }

    /// Refuses the pending call with this id. The model is told `reason`, and may go on without it.
    pub async fn deny(&self, call: &str, reason: &str) -> Result<(), Error> {
        let reason = self.runtime.core.snapshot.load().scrubber.scrub(reason).into_owned();
        self.decide(call, Answer::Denied(reason)).await
    }

    /// Goes on with the session's unfinished turn: one that is open, was cancelled or ran out of fallbacks.
    ///
    /// If calls are still pending, nothing runs and the result lists them. If another process was first, the
    /// result is a `duplicate`.
    pub async fn resume(&self) -> Result<AgentRunResult, Error> {
        self.runtime.run(self.resume_request().await?).await
    }

    /// The request that [`resume`](Self::resume) runs, to be [streamed](crate::Runtime::stream) or given a context.
    pub async fn resume_request(&self) -> Result<TurnRequest, Error> {
        let unfinished = self.unfinished().await?.into_iter();
        let (key, record) =
            unfinished.min_by_key(|(_, record)| record.state.is_none()).ok_or(Error::NothingToResume)?;
        self.runtime.session(key).request_for(&record, Resumer::Host).await
    }

    /// The session's own unfinished turn, and then that of its cron turns' side session.
    async fn unfinished(&self) -> Result<Vec<(SessionKey, Box<TurnRecord>)>, StoreError> {
        let mut found = Vec::new();
        for key in self.with_cron_lane() {
            found.extend(self.state_of(&key).await?.unfinished.map(|record| (key, record)));
        }
        Ok(found)
    }

    pub(super) async fn request_for(&self, record: &TurnRecord, by: Resumer) -> Result<TurnRequest, Error> {
        let request = StoredRequest::of(record)?.into_request(&self.key, record, by);
        let Some(hook) = &self.runtime.core.on_resume else { return Ok(request) };
        hook(Resuming::new(&self.key, &record.turn, &request), request).await.map_err(Error::ResumeHook)
    }

    async fn decide(&self, call: &str, answer: Answer) -> Result<(), Error> {
        let core = &self.runtime.core;
        let decide = |record: &mut TurnRecord| record.decide(call, answer.clone(), core.clock.synchronized().now());
        let has_call = |record: &TurnRecord| record.approvals.iter().any(|approval| approval.pending.id == call);
        let tries = Tries::lasting(ONE_TRY);
        loop {
            // A late decision must not wait behind the turn that has made it late.
            let found = self.unfinished().await?.into_iter().find(|(_, record)| has_call(record));
            let (key, mut record) = found.ok_or(ApprovalError::NotPending)?;
            decide(&mut record)?;
            if let Some(edit) = tries.take(core, &key).await? {
                let change = |state: &mut SessionState| {
                    decide(state.unfinished.as_mut().ok_or(ApprovalError::NotPending)?)?;
                    Ok(Closure::default())
                };
                return edit.change(change).await;
            }
        }
    }
}

/// Reaching a turn wherever it runs.
impl Session {
    /// Gives the session's running or open turn a message, which its model sees at the next step.
    ///
    /// When this returns `true` the message is stored, and the turn gives no whole answer without having seen it. If
    /// the turn falls short instead, the message stays in the transcript. `false` means that there is no such turn,
    /// and nothing was stored: start a new one with the message.
    pub async fn steer(&self, message: impl Into<String>) -> Result<bool, Error> {
        let (core, text) = (&self.runtime.core, message.into());
        let (snapshot, id) = (core.snapshot.load_full(), Fingerprint::of([TurnId::random().as_str()]));
        let (bytes, limits) = (text.len(), snapshot.config.limits());
        if text.trim().is_empty() {
            return Err(Error::InvalidRequest("the message is empty".into()));
        } else if bytes > limits.prompt_bytes {
            return Err(Error::PromptTooLarge { bytes, limit: limits.prompt_bytes });
        }
        let message = Message::user(text).scrubbed(&snapshot.scrubber);
        let signal = Signal(Order::Steer { id, text: message.text().into(), redacted: message.redacted });
        let (tries, mut pause) = (Tries::lasting(LONGEST_PAUSE), Duration::from_millis(20));
        loop {
            if let Some(stored) = core.queues.steer(&self.key, id, message.clone()) {
                let stored = stored.await.map_err(|error| StoreError::Unavailable(error.into()))?;
                return stored.map(|()| true).map_err(|failure| StoreError::Unavailable(failure.into()).into());
            }
            // A turn of this process is about to start or to end, and the store cannot tell which.
            let is_held = match within(STORE_TIMEOUT, core.store().signal(&self.key, &signal)).await {
                Err(StoreError::Unsupported(_)) if core.queues.has_turn(&self.key) => true,
                is_held => is_held? || core.queues.has_turn(&self.key),
            };
            if is_held {
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            } else if let Some(edit) = tries.take(core, &self.key).await? {
                return self.steer_open_turn(edit, id, message, limits.queued_turns).await;
            }
            if self.state_of(&self.key).await?.steered.contains(&id) {
                return Ok(true);
            }
            tries.check()?;
        }
    }

    async fn steer_open_turn(
        &self,
        edit: SessionEdit<'_>,
        id: Fingerprint,
        message: Message,
        limit: usize,
    ) -> Result<bool, Error> {
        let (now, mut is_taken) = (self.runtime.core.clock.synchronized().now(), false);
        let steer = |state: &mut SessionState| {
            is_taken = state.steered.contains(&id);
            if let Some(record) = state.unfinished.as_mut().filter(|record| record.state.is_some() && !is_taken) {
                if record.steering.len() >= limit {
                    return Err(Error::QueueFull { limit });
                }
                record.steer(message, now);
                // A signal with the message may still be on its way to whoever resumes the turn.
                state.note_steering(id);
                is_taken = true;
            }
            Ok(Closure::default())
        };
        edit.change(steer).await.map(|()| is_taken)
    }

    /// Cancels the session's running and waiting turns in every process, and its open turn, whose pending calls
    /// then never run. Returns whether there was any, once they have stopped.
    pub async fn cancel_everywhere(&self) -> Result<bool, Error> {
        let mut any = self.cancel() > 0;
        for key in self.with_cron_lane() {
            any |= self.cancel_in_store(&key).await?;
        }
        Ok(any)
    }

    async fn cancel_in_store(&self, key: &SessionKey) -> Result<bool, Error> {
        let core = &self.runtime.core;
        let (tries, mut was_held) = (Tries::lasting(ONE_TRY), false);
        loop {
            let is_held = within(STORE_TIMEOUT, core.store().signal(key, &Signal(Order::Cancel))).await?;
            if !is_held && self.state_of(key).await?.turn_due().is_none() {
                return Ok(was_held);
            }
            was_held = true;
            // The holder may suspend its turn before the signal arrives, so the lock has the last word.
            if let Some(edit) = tries.take(core, key).await? {
                let now = core.clock.synchronized().now();
                let give_up = |state: &mut SessionState| {
                    Ok(state.unfinished.as_mut().map(|record| record.give_up(now)).unwrap_or_default())
                };
                return edit.change(give_up).await.map(|()| true);
            }
        }
    }
}
