//! The one loop. It asks the turn's state what to do, does it, and tells the state what happened.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;

use super::{pauses::SharedPauses, request::ResolvedRequest, resolve};
use crate::{
    config::Route,
    host::Verdict,
    plan::Trigger,
    policy::{
        AttemptReport, Decision, Effects, Fact, PauseChange, PauseUpdate, PlannedAttempt, Remedy, SessionChange,
        StepReport, TurnSetup, TurnState,
    },
    runtime::{core::Core, snapshot::Chain},
    vocabulary::{Event, Failure, NativePin, Reason, SessionState, Spend, Timestamp, Visitor},
};

/// What differs between a live turn and a dry run.
pub(super) trait Backend {
    fn now(&self) -> Timestamp;

    /// Runs `work`, unless the turn is cancelled or runs out of time first.
    async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure>;

    async fn wait(&mut self, time: Duration) -> Result<(), Failure>;

    /// Runs the attempt. One that holds a `probe` reports the model's first signs of life to `pauses`.
    async fn attempt(
        &mut self,
        attempt: &PlannedAttempt,
        route: &Arc<Route>,
        probe: Option<&Probe>,
        pauses: &mut SharedPauses<'_>,
    ) -> AttemptReport;

    /// Settles the calls that an earlier run of the turn has left.
    async fn finish_step(&mut self) -> StepReport;

    /// Whether the turn has a step with calls.
    fn has_called(&self) -> bool;

    fn change_session(&mut self, change: SessionChange);

    async fn publish(&mut self, event: Event);
}

/// The single probe of a paused key.
pub(super) struct Probe {
    update: PauseUpdate,
    until: Timestamp,
}

impl Probe {
    pub(super) fn report(&self, change: fn(Timestamp) -> PauseChange) -> PauseUpdate {
        PauseUpdate { change: change(self.until), ..self.update.clone() }
    }
}

pub(super) struct Driver<'a, B> {
    core: &'a Core,
    request: &'a ResolvedRequest,
    chain: Chain,
    pin: Option<Box<NativePin>>,
    visitor: Visitor,
    pub(super) state: TurnState,
    pub(super) pauses: SharedPauses<'a>,
    pub(super) backend: B,
}

impl<'a, B: Backend> Driver<'a, B> {
    pub(super) fn new(
        core: &'a Core,
        request: &'a ResolvedRequest,
        session: &SessionState,
        arrived: Timestamp,
        resumed: Option<Spend>,
        pauses: SharedPauses<'a>,
        backend: B,
    ) -> Self {
        let (policy, chain) = (request.policy(), request.chain_for(session));
        let preferred = session.auto_override.as_ref().and_then(|preference| {
            let primary = chain.first().filter(|primary| *primary.route.model() == preference.primary);
            primary.and_then(|_| chain.iter().position(|link| *link.route.model() == preference.model))
        });
        let mut settings = request.snapshot.config.failover().clone();
        // A subagent's parent goes on without it, and may have its work done in another way.
        if policy.trigger() == Trigger::Subagent {
            settings.resume_after_limit = Duration::ZERO;
        }
        // Safe mode has no tools, so its answer would be just the one that the choice rules out.
        settings.safe_mode &= !policy.forces_a_call();
        let setup = TurnSetup {
            turn: policy.turn_id().clone(),
            session: policy.session().id().clone(),
            settings,
            chain_length: chain.len(),
            preferred,
            arrived,
            timeout: request.timeout,
            single_attempt: request.original.single_attempt,
            accepts_discard: request.original.accepts_discard,
            is_cron: request.is_cron(),
            resumed,
        };
        let (pin, visitor) = (session.pin.clone(), Visitor::of(policy.session()));
        let state = TurnState::new(setup, session, visitor, backend.now());
        Self { core, request, chain, pin, visitor, state, pauses, backend }
    }

    pub(super) async fn drive(&mut self) {
        loop {
            let step = match self.state.next(self.backend.now()) {
                Decision::Done => return,
                Decision::Record(fact) => Ok(fact),
                Decision::FinishStep => Ok(Fact::StepFinished(Box::new(Box::pin(self.backend.finish_step()).await))),
                Decision::Resolve(index) => self.resolve(index).await,
                Decision::Attempt(attempt) => self.attempt(attempt).await,
                Decision::AwaitProbe { key, claim, wait } => {
                    let waited = self.backend.wait(wait).await;
                    Box::pin(self.pauses.read(&[key], self.backend.now())).await;
                    waited.map(|()| Fact::AwaitedProbe(claim))
                }
            };
            self.tell(step.unwrap_or_else(Fact::Stopped)).await;
        }
    }

    /// Resolves the models that the turn did not reach, for a report.
    pub(super) async fn resolve_the_rest(&mut self) -> &Chain {
        for index in self.state.candidates().len()..self.chain.len() {
            let Ok(fact) = self.resolve(index).await else { break };
            self.tell(fact).await;
        }
        &self.chain
    }

    pub(super) async fn tell(&mut self, fact: Fact) {
        let now = self.backend.now();
        let Effects { pauses, session, events } = self.state.apply(fact, now);
        if let Some(update) = pauses {
            self.pauses.update(&update, now).await;
        }
        if self.pauses.has_met_a_record() {
            self.state.apply(Fact::Pauses(self.pauses.records().clone()), self.backend.now());
        }
        session.into_iter().for_each(|change| self.backend.change_session(change));
        for event in events {
            self.backend.publish(event).await;
        }
    }

    async fn resolve(&mut self, index: usize) -> Result<Fact, Failure> {
        let Self { core, request, chain, pin, pauses, backend, state, .. } = self;
        if let Some(link) = request.asking(&chain[index], true) {
            Arc::make_mut(chain)[index] = link;
        }
        let has_called = request.policy().forces_a_call() && backend.has_called();
        let resolve = async {
            let candidate =
                resolve::candidate(core, request, &chain[index], pin.as_deref(), state.only_reads(), has_called);
            let candidate = AssertUnwindSafe(candidate);
            let panicked =
                || Failure::new(Reason::HostError, "the credential source or a harness panicked in selection");
            let candidate = candidate.catch_unwind().await.map_err(|_| panicked())??;
            if candidate.unfit.is_none() {
                pauses.read(&candidate.keys, backend.now()).await;
            }
            Ok(Fact::Resolved(Box::new(candidate)))
        };
        backend.until_stopped(resolve).await?
    }

    async fn attempt(&mut self, attempt: Arc<PlannedAttempt>) -> Result<Fact, Failure> {
        if let Some(why) = self.backend.until_stopped(self.veto(&attempt)).await? {
            return Ok(Fact::Vetoed(attempt.choice.clone(), why));
        }
        if !attempt.choice.wait.is_zero() {
            self.backend.wait(attempt.choice.wait).await?;
        }
        let probe = attempt.choice.probe.then(|| {
            let until = self.backend.now() + attempt.probe_time;
            let update =
                PauseUpdate { names: attempt.key.pauses, visitor: self.visitor, change: PauseChange::Claim(until) };
            Box::new(Probe { update, until })
        });
        if let Some(probe) = &probe
            && !Box::pin(self.pauses.claim(&probe.update, probe.until, self.backend.now())).await
        {
            return Ok(Fact::Pauses(self.pauses.records().clone()));
        }
        self.tell(Fact::AttemptStarted(attempt.clone(), probe.as_ref().map(|probe| probe.until))).await;
        let link = &self.chain[attempt.choice.candidate];
        let mut report = self.backend.attempt(&attempt, &link.route, probe.as_deref(), &mut self.pauses).await;
        // No table knows every schema or choice that a provider will refuse.
        if report.failure.as_ref().is_some_and(|failure| failure.reason == Reason::BadRequest)
            && self.request.has_forced(&attempt.choice.harness, &link.route)
            && let Some(unforced) = self.request.asking(link, false)
        {
            Arc::make_mut(&mut self.chain)[attempt.choice.candidate] = unforced;
            report.remedy = Some(Remedy::Unforced);
        }
        Ok(Fact::AttemptEnded(Box::new(report)))
    }

    /// Why one of the host's guards refuses the attempt, if one does.
    async fn veto(&self, attempt: &PlannedAttempt) -> Option<String> {
        let fallback = attempt.fallback.as_deref().filter(|_| attempt.needs_consent)?;
        for guard in &self.core.fallback_guards {
            let review = AssertUnwindSafe(async { guard.review(fallback, &self.request.context).await });
            match review.catch_unwind().await {
                Ok(Verdict::Allow) => {}
                Ok(Verdict::Deny(why)) => return Some(self.request.snapshot.scrubber.strict().scrub(&why).into()),
                Ok(Verdict::Ask | Verdict::AskWithin(_)) => return Some("a fallback cannot wait for approval".into()),
                Err(_) => return Some("a fallback guard panicked".into()),
            }
        }
        None
    }
}
