//! Takes up the open turns that are due, whichever gateway left them.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Runtime, Session, session_edit::SessionEdit};
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::StoreError,
    policy::{Closure, Resumer},
    runtime::Error,
    vocabulary::{AgentRunResult, OpenState, Reason, SessionKey, SessionState, TurnId},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long other gateways leave a claimed turn alone. By then its lock keeps them away.
const CLAIM_TIME: Duration = Duration::from_secs(5);
/// Small, so that the gateways of a fleet share a dead one's turns.
const CLAIM_AT_ONCE: usize = 32;
/// Bounds the memory that a rush of due turns takes.
const MOST_RUNNING: usize = 1000;

impl Runtime {
    /// Resumes each open turn of the store once it is due, and passes its result to `deliver`, until
    /// [shutdown](Self::shutdown). Run it on a task of its own, in any number of gateways.
    ///
    /// A turn is due when its host has died or shut down, when its calls are decided or have expired, or when its
    /// rate limit has ended. A result may say that the turn is [open](AgentRunResult::open) again. Dropping the future
    /// cancels the turns that it is running.
    ///
    /// ```
    /// use remount::Runtime;
    ///
    /// fn start_recovery(runtime: Runtime) {
    ///     tokio::spawn(async move {
    ///         runtime.recover(|session, result| async move { println!("{session}: {}", result.final_response) }).await
    ///     });
    /// }
    /// ```
    ///
    /// `Err` means that the store cannot find due turns at all. A store that is away for a while is waited for.
    pub async fn recover<F, Fut>(&self, deliver: F) -> Result<(), Error>
    where
        F: Fn(SessionKey, AgentRunResult) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send,
    {
        let (core, deliver, mut running) = (&self.core, Arc::new(deliver), JoinSet::new());
        while !core.queues.is_closed() {
            while running.try_join_next().is_some() {}
            let most = CLAIM_AT_ONCE.min(MOST_RUNNING - running.len()).min(core.queues.room());
            let due = match most {
                0 => Ok(Vec::new()),
                most => within(STORE_TIMEOUT, core.store().claim_due_turns(most, CLAIM_TIME)).await,
            };
            let due = match due {
                Err(error @ StoreError::Unsupported(_)) => return Err(error.into()),
                due => {
                    due.inspect_err(|error| tracing::warn!(%error, "no due turns could be read")).unwrap_or_default()
                }
            };
            // A full batch means that more may be waiting.
            let pause = if due.len() == most { LOOK_EVERY / 20 } else { LOOK_EVERY };
            for key in due.into_iter().filter(|key| !core.queues.has_turn(key)) {
                let (session, deliver) = (self.session(key), deliver.clone());
                // Shutdown waits for a result that is on its way to the host.
                running.spawn(core.chores.track_future(async move {
                    match session.take_up().await {
                        Ok(Some(result)) => deliver(session.key, result).await,
                        Ok(None) => {}
                        Err(error) => tracing::warn!(%error, session = ?session.key, "a due turn was not resumed"),
                    }
                }));
            }
            sleep(pause).await;
        }
        while running.join_next().await.is_some() {}
        Ok(())
    }
}

impl Session {
    /// Resumes the session's open turn. `None` if the host is to hear nothing yet, or from another process.
    async fn take_up(&self) -> Result<Option<AgentRunResult>, Error> {
        let record = self.state_of(&self.key).await?.unfinished.filter(|record| record.state.is_some());
        let Some(record) = record else { return Ok(None) };
        let request = AssertUnwindSafe(timeout(STORE_TIMEOUT, self.request_for(&record, Resumer::Recovery)));
        let ran = match request.catch_unwind().await {
            Ok(Ok(Ok(request))) => self.runtime.run(request).await,
            Ok(Ok(Err(error))) => Err(error),
            Ok(Err(_)) | Err(_) => Err(Error::ResumeHook("it panicked, or took too long".into())),
        };
        let obstacle = match ran {
            // A turn that has been handed over, or has lost its store, is still open.
            Ok(result) if result.resumed => {
                let goes_on = result.open == Some(OpenState::Interrupted);
                return Ok(Some(result).filter(|_| !goes_on));
            }
            Ok(AgentRunResult { stop_reason: Some(Reason::HostError), error: Some(error), .. }) => error.to_string(),
            Ok(_) | Err(Error::ShuttingDown | Error::QueueFull { .. }) => return Ok(None),
            Err(error) => error.to_string(),
        };
        tracing::warn!(session = ?self.key, turn = %record.turn, obstacle, "a due turn cannot be resumed here");
        self.postpone(&record.turn, &obstacle).await
    }

    /// Leaves the turn for later, or for another gateway. After the last such time it is closed, with this result.
    async fn postpone(&self, turn: &TurnId, obstacle: &str) -> Result<Option<AgentRunResult>, Error> {
        let (core, mut abandoned) = (&self.runtime.core, None);
        let postpone = |state: &mut SessionState| {
            let now = core.clock.synchronized().now();
            let Some(record) = state.unfinished.as_mut().filter(|it| it.turn == *turn && it.state.is_some()) else {
                return Ok(Closure::default());
            };
            record.postpone(now);
            if record.has_resumes_left() {
                return Ok(Closure::default());
            }
            let obstacle = core.snapshot.load().scrubber.strict().scrub(obstacle).into_owned();
            let (closure, result) = record.abandon(self.key.id(), Some(&obstacle), now);
            abandoned = Some(result);
            Ok(closure)
        };
        SessionEdit::take(core, &self.key).await?.change(postpone).await?;
        Ok(abandoned)
    }
}
