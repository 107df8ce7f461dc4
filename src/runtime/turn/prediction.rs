//! The back end of a dry run: it asks the host how each attempt ends, and changes nothing.

use std::{sync::Arc, time::Duration};

use super::{
    driver::{Backend, Driver, Probe},
    fitter::Fitter,
    pauses::SharedPauses,
    reading::{read_history, read_session},
    request::ResolvedRequest,
};
use crate::{
    config::Route,
    host::StoredSession,
    plan::TurnPolicy,
    policy::{
        AttemptReport, Candidate, History, PauseRecords, PlannedAttempt, Progress, SessionChange, StepReport, Steps,
        Views,
    },
    runtime::{Error, TurnRequest, core::Core},
    vocabulary::{AgentRunResult, Effect, Event, Failure, Fallback, FallbackKind, Target, Timestamp},
};

/// How a dry run supposes that an attempt ends.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suppose {
    /// It answers.
    Success,
    /// It fails before any action.
    Failure(Failure),
    /// It runs one of the host's tools, and then fails.
    FailureAfterAction(Failure),
    /// It runs a tool of the harness's own, and then fails.
    FailureAfterNativeAction(Failure),
    /// It fails while an action has no result.
    FailureDuringAction(Failure),
}

pub(crate) struct Prediction {
    pub(crate) result: AgentRunResult,
    /// The whole chain.
    pub(crate) candidates: Vec<(Arc<Route>, Candidate)>,
    pub(crate) fallbacks: Vec<Fallback>,
    pub(crate) wait: Duration,
    /// The records that cover the chain's keys, as they were read.
    pub(crate) pauses: PauseRecords,
}

pub(in crate::runtime) async fn predict(
    core: &Arc<Core>,
    request: TurnRequest,
    suppose: impl FnMut(&Target) -> Suppose,
) -> Result<Prediction, Error> {
    let mut request = Arc::new(ResolvedRequest::new(core.snapshot.load_full(), request)?);
    Arc::make_mut(&mut request).context.is_dry_run = true;
    request.gather_tools().await;
    let StoredSession { mut state, messages, skipped, .. } = read_session(core, &request, None).await?;
    let began = core.clock.synchronized().now();
    let mut history = History { base: skipped, messages };
    // A turn first closes an unfinished one, and what that appends is then part of its history.
    let closing = state.unfinished.take().map(|mut record| record.give_up(began).append).unwrap_or_default();
    if !closing.is_empty() && request.uses_stored_history() {
        // All of it is read now, since a later reading would lack those messages.
        history = read_history(core, &request, 0..usize::MAX).await?;
        Arc::make_mut(&mut history.messages).extend(closing);
    }
    let views = Views::new(history, None, state.context.clone());
    let backend = Rehearsal {
        suppose,
        policy: request.policy(),
        fitter: Fitter::new(core, &request, views, None, None),
        progress: Progress::NoAction,
        steps: 0,
        fallbacks: Vec::new(),
        now: began,
    };
    let pauses = SharedPauses::rehearsed(core, request.snapshot.config.failover());
    let mut driver = Driver::new(core, &request, &state, began, None, pauses, backend);
    driver.drive().await;
    let routes: Vec<_> = driver.resolve_the_rest().await.iter().map(|link| link.route.clone()).collect();
    Ok(Prediction {
        result: AgentRunResult { warnings: request.tool_warnings(), ..driver.state.result() },
        candidates: routes.into_iter().zip(driver.state.candidates().iter().cloned()).collect(),
        wait: driver.backend.now.since(began),
        fallbacks: driver.backend.fallbacks,
        pauses: driver.pauses.into_stored(),
    })
}

struct Rehearsal<'a, F> {
    suppose: F,
    policy: &'a TurnPolicy,
    fitter: Fitter,
    progress: Progress,
    /// The model steps with calls: one for each supposed action.
    steps: usize,
    fallbacks: Vec<Fallback>,
    now: Timestamp,
}

impl<F> Rehearsal<'_, F> {
    /// How an attempt fails after a step with a call: as supposed, unless that step was the turn's last.
    fn after_a_step(&mut self, supposed: Failure) -> Failure {
        self.steps += 1;
        let mut steps = Steps::new(self.policy.limits().steps, self.policy.loop_detection);
        steps.open(|| self.steps);
        steps.close().err().unwrap_or(supposed)
    }
}

impl<F: FnMut(&Target) -> Suppose> Backend for Rehearsal<'_, F> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn until_stopped<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Failure>> {
        futures::FutureExt::map(work, Ok)
    }

    async fn wait(&mut self, time: Duration) -> Result<(), Failure> {
        self.now = self.now + time;
        Ok(())
    }

    async fn attempt(
        &mut self,
        attempt: &PlannedAttempt,
        route: &Arc<Route>,
        _: Option<&Probe>,
        _: &mut SharedPauses<'_>,
    ) -> AttemptReport {
        let fitted = self.fitter.begin(&attempt.choice, route).await;
        let (failure, action) = match fitted.map_or_else(Suppose::Failure, |_| (self.suppose)(&attempt.target)) {
            Suppose::Success => (None, None),
            Suppose::Failure(failure) => (Some(failure), None),
            // Safe mode has no tools, so the call is refused.
            Suppose::FailureAfterAction(failure) if attempt.choice.kind == Some(FallbackKind::SafeMode) => {
                (Some(self.after_a_step(failure)), None)
            }
            Suppose::FailureAfterAction(failure) => (Some(self.after_a_step(failure)), Some(Effect::Action)),
            Suppose::FailureAfterNativeAction(failure) => {
                (Some(self.after_a_step(failure)), Some(Effect::NativeAction))
            }
            Suppose::FailureDuringAction(failure) => {
                self.progress = Progress::InDoubt;
                (Some(self.after_a_step(failure)), None)
            }
        };
        if let Some(effect) = action {
            self.progress = self.progress.clone().and(effect, &attempt.choice.harness);
        }
        let (progress, completed_a_step) = (self.progress.clone(), action.is_some());
        let mut report = AttemptReport { failure, progress, completed_a_step, ..AttemptReport::default() };
        self.fitter.complete(&mut report);
        report
    }

    async fn finish_step(&mut self) -> StepReport {
        StepReport::default()
    }

    fn has_called(&self) -> bool {
        self.steps > 0
    }

    fn change_session(&mut self, _: SessionChange) {}

    async fn publish(&mut self, event: Event) {
        if let Event::Fallback(fallback) = event {
            self.fallbacks.push(Arc::unwrap_or_clone(fallback));
        }
    }
}
