//! A session that is held for a change outside any turn.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use crate::{
    harness::{STORE_TIMEOUT, Stop, release, within},
    host::{Query, SessionLock, StoreError, Write},
    policy::Closure,
    runtime::{
        Error,
        core::Core,
        queue::{Purpose, Ticket},
    },
    vocabulary::{Message, SessionKey, SessionState},
};

/// Longer than a dead process keeps its lock.
const PATIENCE: Duration = Duration::from_secs(20);

/// Bounds the tries at a session that another may hold. Between them the caller can look at it, or signal its holder.
pub(super) struct Tries {
    ends: Instant,
    each: Duration,
}

impl Tries {
    pub(super) fn lasting(each: Duration) -> Self {
        Self { ends: Instant::now() + PATIENCE, each }
    }

    /// `Err` once the time for them is up.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        let is_held = || StoreError::Unavailable("the session's holder has neither answered nor let go of it".into());
        (Instant::now() < self.ends).then_some(()).ok_or_else(is_held)
    }

    /// `None` if the session is still held after this try.
    pub(super) async fn take<'a>(&self, core: &'a Core, key: &'a SessionKey) -> Result<Option<SessionEdit<'a>>, Error> {
        self.check()?;
        timeout(self.each, SessionEdit::take(core, key)).await.ok().transpose()
    }
}

pub(super) struct SessionEdit<'a> {
    core: &'a Core,
    key: &'a SessionKey,
    lock: Box<dyn SessionLock>,
    _ticket: Ticket,
}

impl<'a> SessionEdit<'a> {
    /// Waits behind the session's turns, in this process and in others.
    pub(super) async fn take(core: &'a Core, key: &'a SessionKey) -> Result<Self, Error> {
        let (stop, most_waiting) = (Arc::new(Stop::new(None)), core.snapshot.load().config.limits().queued_turns);
        let mut ticket = core.queues.join(key, &stop, most_waiting, Purpose::Edit)?;
        let locking = async {
            ticket.wait().await;
            core.store().lock(key).await
        };
        let lock = stop.guard(locking).await.map_err(|_| Error::ShuttingDown)??;
        Ok(Self { core, key, lock, _ticket: ticket })
    }

    pub(super) async fn state(&mut self) -> Result<SessionState, StoreError> {
        Ok(within(STORE_TIMEOUT, self.core.store().read(self.key, Query::default())).await?.state)
    }

    /// Stores what `change` makes of the state, with what it closes, and frees the session.
    pub(super) async fn change(
        self,
        change: impl FnOnce(&mut SessionState) -> Result<Closure, Error>,
    ) -> Result<(), Error> {
        self.change_transcript(false, &[], change).await
    }

    /// As [`change`](Self::change), and adds messages, after clearing the transcript if asked to.
    pub(super) async fn change_transcript(
        mut self,
        clear: bool,
        append: &[Message],
        change: impl FnOnce(&mut SessionState) -> Result<Closure, Error>,
    ) -> Result<(), Error> {
        let changed = async {
            let before = self.state().await?;
            let mut state = before.clone();
            let Closure { append: closing, receipt } = change(&mut state)?;
            if state == before && !clear && append.is_empty() {
                return Ok(());
            }
            let append = if clear { append } else { &[&closing, append].concat() };
            Ok(self
                .send(Write { clear, append, state: Some(&state), receipt: receipt.as_ref(), ..Write::default() })
                .await?)
        };
        let changed = changed.await;
        self.release().await;
        changed
    }

    /// Erases the session, whose state was `last`.
    pub(super) async fn erase(&mut self, last: &mut SessionState) -> Result<(), StoreError> {
        let now = self.core.clock.synchronized().now();
        let receipt = last.unfinished.as_mut().and_then(|record| record.give_up(now).receipt);
        let empty = SessionState::default();
        let (state, receipt) = (Some(&empty), receipt.as_ref());
        self.send(Write { clear: true, erase: true, state, receipt, ..Write::default() }).await
    }

    async fn send(&mut self, write: Write<'_>) -> Result<(), StoreError> {
        let now = self.core.clock.synchronized().now();
        within(STORE_TIMEOUT, self.lock.write(Write { now, ..write })).await
    }

    pub(super) async fn release(self) {
        release(self.lock).await;
    }
}
