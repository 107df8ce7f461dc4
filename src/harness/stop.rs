use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use tokio::{
    task::coop::unconstrained,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::vocabulary::{Failure, Reason};

/// Ends a turn from outside: by cancellation, at its deadline, or for a shutdown.
#[derive(Debug)]
pub(crate) struct Stop {
    token: CancellationToken,
    cause: OnceLock<Cause>,
    is_draining: AtomicBool,
    pub(crate) deadline: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    Cancelled,
    Deadline,
    Handover,
}

impl Stop {
    pub(crate) fn new(deadline: Option<Instant>) -> Self {
        Self { token: CancellationToken::new(), cause: OnceLock::new(), is_draining: false.into(), deadline }
    }

    /// For work inside the turn, which ends with it or at a deadline of its own.
    pub(crate) fn child(&self, deadline: Option<Instant>) -> Self {
        Self { token: self.token.child_token(), cause: OnceLock::new(), is_draining: false.into(), deadline }
    }

    pub(crate) fn cancel(&self) {
        self.trip(Cause::Cancelled);
    }

    /// Has the turn start no further tool, and hand itself over where it would.
    pub(crate) fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Stops the turn at once, and leaves it open.
    pub(crate) fn hand_over(&self) {
        self.trip(Cause::Handover);
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.cause.get() == Some(&Cause::Handover)
    }

    #[cold]
    fn trip(&self, cause: Cause) -> Failure {
        let cause = *self.cause.get_or_init(|| cause);
        self.token.cancel();
        match cause {
            Cause::Cancelled => Failure::new(Reason::Cancelled, "the turn was cancelled"),
            Cause::Deadline => Failure::new(Reason::Deadline, "the turn ran out of time"),
            Cause::Handover => Failure::handover(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        match self.cause.get() {
            Some(cause) => Err(self.trip(*cause)),
            None if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) => Err(self.trip(Cause::Deadline)),
            None if self.token.is_cancelled() => Err(self.trip(Cause::Cancelled)),
            None => Ok(()),
        }
    }

    /// A token that is cancelled with the turn, or once someone has seen its deadline pass.
    pub(super) fn child_token(&self) -> CancellationToken {
        self.token.child_token()
    }

    /// Runs `work` until it is done or the turn must stop.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            // Work that is always ready uses up the task's budget, and the timer would never be heard.
            cause = unconstrained(self.stopped()) => Err(self.trip(cause)),
        }
    }

    async fn stopped(&self) -> Cause {
        let deadline = async {
            match self.deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = deadline => Cause::Deadline,
            () = self.token.cancelled() => Cause::Cancelled,
        }
    }
}
