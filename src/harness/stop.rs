use std::{
    iter::successors,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::future::select_all;
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout_at},
};

use super::race::race;
use crate::vocabulary::{Failure, Reason};

/// Ends a turn from outside: by cancellation, at its deadline, or for a shutdown.
#[derive(Debug)]
pub(crate) struct Stop {
    cause: SetOnce<Cause>,
    /// The turn that this work is part of, whose stop cancels it.
    parent: Option<Arc<Self>>,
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
        Self { cause: SetOnce::new(), parent: None, is_draining: false.into(), deadline }
    }

    /// For work inside the turn, which ends with it or at a deadline of its own.
    pub(crate) fn child(self: &Arc<Self>, deadline: Option<Instant>) -> Self {
        Self { parent: Some(self.clone()), ..Self::new(deadline) }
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
        // The first cause stands.
        let _ = self.cause.set(cause);
        match self.cause.get().unwrap_or(&cause) {
            Cause::Cancelled => Failure::new(Reason::Cancelled, "the turn was cancelled"),
            Cause::Deadline => Failure::new(Reason::Deadline, "the turn ran out of time"),
            Cause::Handover => Failure::handover(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        match self.cause.get() {
            Some(cause) => Err(self.trip(*cause)),
            None if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) => Err(self.trip(Cause::Deadline)),
            None if self.lineage().any(|stop| stop.cause.initialized()) => Err(self.trip(Cause::Cancelled)),
            None => Ok(()),
        }
    }

    /// This stop, and those of the turns that it is inside.
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |stop| stop.parent.as_deref())
    }

    /// Resolves when the turn is stopped, or once someone has seen its deadline pass.
    pub(super) async fn tripped(&self) {
        match self.parent {
            None => _ = self.cause.wait().await,
            Some(_) => _ = select_all(self.lineage().map(|stop| Box::pin(stop.cause.wait()))).await,
        }
    }

    /// Runs `work` until it is done or the turn must stop.
    pub(crate) fn guard<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Failure>> {
        race(work, || self.stopped())
    }

    async fn stopped(&self) -> Failure {
        match self.deadline {
            Some(deadline) => _ = timeout_at(deadline, self.tripped()).await,
            None => self.tripped().await,
        }
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        self.trip(if is_late { Cause::Deadline } else { Cause::Cancelled })
    }
}
