//! The back end of a real turn: it runs harnesses, and sends events to the host.

use std::{
    future::ready,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::{
    driver::{Backend, Probe},
    fitter::Fitter,
    keys,
    pauses::SharedPauses,
    request::ResolvedRequest,
};
use crate::{
    config::Route,
    harness::{AttemptSetup, Dispose, HostKey, Milestone, SharedTurn, Supervisor, finish_step, spans::AttemptSpan},
    host::Profile,
    plan::RuntimePlan,
    policy::{AttemptReport, KeySource, PauseChange, PlannedAttempt, SessionChange, StepReport, Unsettled},
    runtime::core::Core,
    vocabulary::{Blame, Event, Failure, FallbackKind, HarnessId, Reason, Timestamp, Usage},
};

/// The built-in waits no longer than this for a failed harness to be disposed of.
const DISPOSE_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Live<'a> {
    core: &'a Core,
    request: &'a ResolvedRequest,
    turn: &'a Arc<SharedTurn>,
    span: &'a tracing::Span,
    fitter: Arc<Fitter>,
    /// The calls that an earlier run has left.
    unsettled: Vec<Unsettled>,
}

impl Backend for Live<'_> {
    fn now(&self) -> Timestamp {
        self.turn.clock.now()
    }

    fn until_stopped<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Failure>> {
        match self.turn.stop.check() {
            Ok(()) => self.turn.stop.guard(work).left_future(),
            Err(failure) => ready(Err(failure)).right_future(),
        }
    }

    async fn wait(&mut self, time: Duration) -> Result<(), Failure> {
        Box::pin(self.until_stopped(sleep(time))).await
    }

    async fn attempt(
        &mut self,
        attempt: &PlannedAttempt,
        route: &Arc<Route>,
        probe: Option<&Probe>,
        pauses: &mut SharedPauses<'_>,
    ) -> AttemptReport {
        if let Some(failed) = &attempt.replaces {
            Box::pin(self.dispose_of(failed)).await;
        }
        let (turn, began) = (self.turn, Instant::now());
        let (kind, tags, content) = (attempt.choice.kind, attempt.tags.clone(), turn.hooks.captures_content);
        let span = AttemptSpan::start(self.span, self.request.policy(), &attempt.target, kind, tags, content);
        let mut report = self.run_harness(attempt, route, probe, pauses, &span).await.unwrap_or_else(|failure| {
            AttemptReport { failure: Some(failure), progress: turn.journal.progress(), ..AttemptReport::default() }
        });
        report.elapsed = began.elapsed();
        self.fitter.complete(&mut report);
        span.end(report.failure.as_ref());
        report
    }

    async fn finish_step(&mut self) -> StepReport {
        finish_step(self.turn, std::mem::take(&mut self.unsettled), &self.request.snapshot.registry, self.span).await
    }

    fn has_called(&self) -> bool {
        self.turn.journal.has_calls()
    }

    fn change_session(&mut self, change: SessionChange) {
        self.turn.journal.change_session(|session| change.apply_to(session));
    }

    async fn publish(&mut self, event: Event) {
        log(&event);
        self.turn.events.emit(event).await;
    }
}

impl<'a> Live<'a> {
    pub(super) fn new(
        core: &'a Core,
        request: &'a ResolvedRequest,
        turn: &'a Arc<SharedTurn>,
        span: &'a tracing::Span,
        fitter: Arc<Fitter>,
        unsettled: Vec<Unsettled>,
    ) -> Self {
        Self { core, request, turn, span, fitter, unsettled }
    }

    /// `Err` if the harness could not be started.
    async fn run_harness(
        &mut self,
        attempt: &PlannedAttempt,
        route: &Arc<Route>,
        probe: Option<&Probe>,
        pauses: &mut SharedPauses<'_>,
        span: &AttemptSpan,
    ) -> Result<AttemptReport, Failure> {
        let (turn, PlannedAttempt { choice, key, .. }) = (self.turn, attempt);
        let registered = self.request.snapshot.registry.get(&choice.harness);
        let registered =
            registered.ok_or_else(|| Failure::new(Reason::HarnessMissing, "the harness is not registered"))?;
        let host_key = self.host_key(attempt, route);
        let credential = match &host_key {
            Some(host_key) => Some(Box::pin(host_key.secret(turn)).await?),
            None => keys::configured_secret(route, key).cloned(),
        };
        keys::check(&registered.manifest, key.source, credential.as_ref())?;
        turn.check_budget().await?;
        if self.request.policy().budget.max_cost.is_some() && route.cost_usd(Usage::new(1, 1)).is_none() {
            tracing::warn!(model = %route.model(), "the limit on the turn's cost cannot see this model: give its row a `cost`");
        }
        let first = self.fitter.begin(choice, route).await?;
        turn.stop.check()?;
        let plan = RuntimePlan {
            policy: self.request.context.policy.clone(),
            route: route.clone(),
            target: attempt.target.clone(),
            credential,
            key: key.fingerprint,
            safe_mode: choice.kind == Some(FallbackKind::SafeMode),
            only_reads: attempt.only_reads,
            keeps_connection: attempt.keeps_connection,
            files: registered.manifest.files.clone(),
            catalog: self.request.tools.catalog().clone(),
            tools: OnceLock::new(),
            has_chosen: false.into(),
            room_for_reply: 0.into(),
            #[cfg(feature = "builtin")]
            last_body: Default::default(),
        };
        let setup = AttemptSetup {
            plan,
            turn: turn.clone(),
            fitter: Arc::<Fitter>::downgrade(&self.fitter),
            manifest: registered.manifest.clone(),
            host_key: host_key.clone(),
            has_alternative: attempt.has_alternative,
            accepts_discard: self.request.original.accepts_discard,
        };
        let supervisor = Supervisor::new(setup, first, span);
        let mut report = match probe {
            None => supervisor.run(&*registered.harness).await,
            Some(probe) => {
                let reopen = self.reopen_early(&supervisor, probe, pauses);
                Box::pin(futures::future::join(supervisor.run(&*registered.harness), reopen)).await.0
            }
        };
        // A new token that is refused at once would only be replaced by another.
        let may_refresh = !choice.has_new_token || report.completed_a_step;
        if let Some(failure) = report.failure.as_mut().filter(|it| it.reason == Reason::Auth && may_refresh)
            && matches!(failure.blame, None | Some(Blame::Provider))
            && let Some(host_key) = host_key
            && Box::pin(host_key.replace(turn)).await
        {
            failure.blame = Some(Blame::OldToken);
        }
        Ok(report)
    }

    fn host_key(&self, attempt: &PlannedAttempt, route: &Route) -> Option<Arc<HostKey>> {
        let refresher = self.core.credentials.as_ref().filter(|_| attempt.key.source == KeySource::Host)?;
        let profile = Profile::new(attempt.key.profile.as_ref()?, attempt.key.fingerprint);
        Some(Arc::new(HostKey::new(refresher.clone(), profile, route.timeouts.connect)))
    }

    /// A long turn must not keep everyone else away from a key or a model that is plainly back.
    async fn reopen_early(&self, attempt: &Supervisor, probe: &Probe, pauses: &mut SharedPauses<'_>) {
        if attempt.reaches(Milestone::FirstOutput).await {
            pauses.update(&probe.report(PauseChange::KeyWorks), self.now()).await;
        }
        if attempt.reaches(Milestone::FirstStep).await {
            pauses.update(&probe.report(PauseChange::ModelWorks), self.now()).await;
        }
    }

    async fn dispose_of(&self, failed: &HarnessId) {
        if let Some(registered) = self.request.snapshot.registry.get(failed) {
            let (harness, session) = (registered.harness.clone(), self.request.policy().session().clone());
            let disposal = self.core.chores.spawn(async move { harness.dispose(Dispose::Instance(&session)).await });
            let _ = self.until_stopped(timeout(DISPOSE_WAIT, disposal)).await;
        }
    }
}

/// Logs each failure and skip, and the retry or switch that follows.
fn log(event: &Event) {
    match event {
        Event::AttemptEnded(entry) if entry.reason.is_some() => tracing::debug!(
            target: "agents/harness",
            model = %entry.model,
            harness = %entry.harness,
            profile = entry.profile.as_ref().map(|profile| profile.as_str()),
            reason = entry.reason.map(Reason::as_str),
            status = entry.http_status,
            "attempt {}",
            entry.outcome.as_str(),
        ),
        Event::Fallback(fallback) => tracing::debug!(
            target: "agents/harness",
            kind = fallback.kind.as_str(),
            from = %fallback.from,
            reason = fallback.reason.as_str(),
            model = %fallback.to.model,
            harness = %fallback.to.harness,
            profile = fallback.to.profile.as_ref().map(|profile| profile.as_str()),
            "{}",
            match fallback.kind {
                FallbackKind::HarnessRetry | FallbackKind::Compaction | FallbackKind::Repeat => "retrying",
                _ => "switching",
            },
        ),
        _ => {}
    }
}
