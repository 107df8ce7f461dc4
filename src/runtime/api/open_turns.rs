//! What a host does with a session's unfinished turn: decides its calls, resumes it, steers it, cancels it.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Session, session_edit::SessionEdit};
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::{Query, StoreError},
    policy::{Closure, Resumer},
    runtime::{Error, Resuming, TurnRequest, turn::StoredRequest},
    vocabulary::{
        AgentRunResult, Answer, ApprovalError, Fingerprint, Message, Order, PendingCall, SessionKey, SessionState,
        Signal, TurnId, TurnRecord,
    },
};

/// How long a steering message is offered to a turn that holds its session and does not take it.
const TIME_TO_STEER: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Approvals and resuming.
impl Session {
    /// The calls that wait for a decision.
    pub async fn pending(&self) -> Result<Vec<PendingCall>, Error> {
        let record = self.state_of(&self.key).await?.unfinished;
        Ok(record.map(|record| record.pending(self.runtime.core.clock.synchronized().now())).unwrap_or_default())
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
        let record = self.state_of(&self.key).await?.unfinished.ok_or(Error::NothingToResume)?;
        self.request_for(&record, Resumer::Host).await
    }

    pub(super) async fn request_for(&self, record: &TurnRecord, by: Resumer) -> Result<TurnRequest, Error> {
        let request = StoredRequest::of(record)?.into_request(&self.key, record, by);
        let Some(hook) = &self.runtime.core.on_resume else { return Ok(request) };
        hook(Resuming::new(&self.key, &record.turn, &request), request).await.map_err(Error::ResumeHook)
    }

    async fn decide(&self, call: &str, answer: Answer) -> Result<(), Error> {
        let core = &self.runtime.core;
        let decide = |state: &mut SessionState| {
            let record = state.unfinished.as_mut().ok_or(ApprovalError::NotPending)?;
            record.decide(call, answer.clone(), core.clock.synchronized().now())
        };
        loop {
            // A late decision must not wait behind the turn that has made it late.
            decide(&mut self.state_of(&self.key).await?)?;
            if let Ok(edit) = timeout(LONGEST_PAUSE * 5, SessionEdit::take(core, &self.key)).await {
                return edit?.change(|state| Ok(decide(state).map(|()| Closure::default())?)).await;
            }
        }
    }

    pub(super) async fn state_of(&self, key: &SessionKey) -> Result<SessionState, StoreError> {
        Ok(within(STORE_TIMEOUT, self.runtime.core.store.read(key, Query::default())).await?.state)
    }
}

/// Reaching a turn wherever it runs.
impl Session {
    /// Gives the session's running or open turn a message, which its model sees at the next step.
    ///
    /// When this returns `true` the message is stored, and the turn will not answer without having seen it. `false`
    /// means that there is no such turn, and nothing was stored: start a new one with the message.
    pub async fn steer(&self, message: impl Into<String>) -> Result<bool, Error> {
        let (core, text) = (&self.runtime.core, message.into());
        let (snapshot, id) = (core.snapshot.load_full(), Fingerprint::of([TurnId::random().as_str()]));
        let (bytes, limits) = (text.len(), snapshot.config.limits());
        if text.trim().is_empty() {
            return Err(Error::InvalidRequest("the message is empty".into()));
        } else if bytes > limits.prompt_bytes {
            return Err(Error::PromptTooLarge { bytes, limit: limits.prompt_bytes });
        }
        let text = snapshot.scrubber.scrub(&text).into_owned();
        let signal = Signal(Order::Steer { id, text: text.clone() });
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        while began.elapsed() < TIME_TO_STEER {
            if let Some(stored) = core.queues.steer(&self.key, id, &text) {
                let stored = stored.await.map_err(|error| StoreError::Unavailable(error.into()))?;
                return stored.map(|()| true).map_err(|failure| StoreError::Unavailable(failure.into()).into());
            }
            // A turn of this process is about to start or to end, and the store cannot tell which.
            let is_held = match within(STORE_TIMEOUT, core.store.signal(&self.key, &signal)).await {
                Err(StoreError::Unsupported(_)) if core.queues.has_turn(&self.key) => true,
                is_held => is_held? || core.queues.has_turn(&self.key),
            };
            if is_held {
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            } else if let Ok(edit) = timeout(LONGEST_PAUSE, SessionEdit::take(core, &self.key)).await {
                return self.steer_open_turn(edit?, id, text, limits.queued_turns).await;
            }
            if self.state_of(&self.key).await?.steered.contains(&id) {
                return Ok(true);
            }
        }
        Err(StoreError::Unavailable("the session is held, and no turn has taken the message".into()).into())
    }

    async fn steer_open_turn(
        &self,
        edit: SessionEdit<'_>,
        id: Fingerprint,
        text: String,
        limit: usize,
    ) -> Result<bool, Error> {
        let (now, mut is_taken) = (self.runtime.core.clock.synchronized().now(), false);
        let steer = |state: &mut SessionState| {
            is_taken = state.steered.contains(&id);
            if let Some(record) = state.unfinished.as_mut().filter(|record| record.state.is_some() && !is_taken) {
                if record.steering.len() >= limit {
                    return Err(Error::QueueFull { limit });
                }
                record.steer(Message::user(text), now);
                is_taken = true;
            }
            Ok(Closure::default())
        };
        edit.change(steer).await.map(|()| is_taken)
    }

    /// Cancels the session's running and waiting turns in every process, and its open turn, whose pending calls
    /// then never run. Returns whether there was any.
    pub async fn cancel_everywhere(&self) -> Result<bool, Error> {
        let mut any = self.cancel() > 0;
        for key in [&self.key, &self.key.cron_lane()] {
            any |= self.cancel_in_store(key).await?;
        }
        Ok(any)
    }

    async fn cancel_in_store(&self, key: &SessionKey) -> Result<bool, Error> {
        let core = &self.runtime.core;
        let is_open = |state: &SessionState| state.turn_due().is_some();
        let mut any = false;
        loop {
            let is_held = within(STORE_TIMEOUT, core.store.signal(key, &Signal(Order::Cancel))).await?;
            let state = self.state_of(key).await?;
            any |= is_held || is_open(&state);
            if !is_open(&state) {
                return Ok(any);
            }
            // The holder may be suspending its turn, or dead, so the lock has the last word.
            if let Ok(edit) = timeout(LONGEST_PAUSE * 5, SessionEdit::take(core, key)).await {
                let now = core.clock.synchronized().now();
                let give_up = |state: &mut SessionState| {
                    Ok(state.unfinished.as_mut().map(|record| record.give_up(now)).unwrap_or_default())
                };
                return edit?.change(give_up).await.map(|()| true);
            }
        }
    }
}
