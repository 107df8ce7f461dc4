use serde::Serialize;

use super::Runtime;
use crate::{
    config::{HarnessFallback, Route},
    policy::{Candidate, KeySource, SelectionReason, Support},
    runtime::{
        Error, TurnRequest,
        turn::{Prediction, Suppose, predict},
    },
    vocabulary::{AgentRunResult, Api, Failure, Fallback, HarnessId, ModelRef, ProfileId, Reason, Target, millis},
};

/// What a turn would do.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DryRun {
    /// The chain in order, with each model's selection.
    pub candidates: Vec<CandidateReport>,
    /// The moves that the turn would make after failures and skips.
    pub fallbacks: Vec<Fallback>,
    /// How long it would wait in all, before repeats.
    pub wait_ms: u64,
    /// The result that it would give, without a reply.
    #[serde(flatten)]
    pub result: AgentRunResult,
}

/// What selection says about one model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CandidateReport {
    /// The provider and model.
    pub model: ModelRef,
    /// A ref that names it, with the profile that the chain asked for.
    pub reference: String,
    /// The api that its route speaks.
    pub api: Api,
    /// The runtime that policy or a pin asks for, or `auto`.
    pub requested_runtime: HarnessId,
    /// What selection chose; `None` where the requested runtime is unavailable.
    pub harness: Option<HarnessId>,
    /// The rule that decided.
    pub reason: SelectionReason,
    /// `embeddedHarness.fallback`, if it is set.
    pub fallback: Option<HarnessFallback>,
    /// `embeddedHarness.retryCount`.
    pub retry_count: u32,
    /// The profiles that would be tried, in order.
    pub profiles: Vec<ProfileId>,
    /// Whether the built-in would call an endpoint on the internet without any credential.
    pub keyless: bool,
    /// Why the model cannot run as selected.
    pub problem: Option<Reason>,
    /// The same in words.
    pub detail: Option<String>,
    /// Every plugin's answer under `auto`, or that of the one that declared a fallback.
    pub answers: Vec<HarnessAnswer>,
}

/// What one harness said of a route.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HarnessAnswer {
    /// The harness that was asked.
    pub harness: HarnessId,
    /// Its answer.
    pub support: Support,
}

impl CandidateReport {
    pub(super) fn new(route: &Route, candidate: &Candidate) -> Self {
        let Candidate { selection, keys, unfit, .. } = candidate;
        let problem = unfit.as_ref().or(selection.unavailable.as_ref());
        // A missing key is the route's problem: the harness is still the one selected.
        let available = selection.unavailable.as_ref().is_none_or(|failure| failure.reason == Reason::Auth);
        let prefix = route.provider_alias.as_ref().unwrap_or(route.model().provider());
        let profile = route.preferred_profile.as_ref().map(|profile| format!("@{profile}")).unwrap_or_default();
        Self {
            model: route.model().clone(),
            reference: format!("{prefix}/{}{profile}", route.model().id()),
            api: route.api().clone(),
            requested_runtime: selection.requested.clone().unwrap_or(HarnessId::from_static("auto")),
            harness: available.then(|| selection.harness.clone()),
            reason: selection.reason,
            fallback: route.binding.fallback,
            retry_count: route.binding.retry_count,
            profiles: keys.iter().filter_map(|key| key.profile.clone()).collect(),
            keyless: problem.is_none()
                && selection.harness.is_builtin()
                && route.is_remote
                && !route.has_credential_header()
                && route.sign_in.is_none()
                && route.base_url().is_some_and(|url| !url.contains("key="))
                && keys.iter().all(|key| matches!(key.source, KeySource::Absent)),
            problem: problem.map(Failure::reason),
            detail: problem.map(|failure| failure.detail.clone()),
            answers: selection
                .answers
                .iter()
                .cloned()
                .map(|(harness, support)| HarnessAnswer { harness, support })
                .collect(),
        }
    }
}

impl Runtime {
    /// Predicts a turn with the code that would run it, asking `suppose` how each attempt ends.
    ///
    /// It reads the session and the pauses, and changes neither. It starts no harness, reads no
    /// secret and sends nothing. The prompt may be empty.
    ///
    /// ```
    /// use remount::{Failure, Reason, Runtime, Suppose};
    ///
    /// async fn who_covers_for(runtime: &Runtime, primary: &str) -> Result<(), remount::Error> {
    ///     let prediction = runtime
    ///         .dry_run("", |target| match target.model == primary {
    ///             true => Suppose::Failure(Failure::new(Reason::RateLimit, "supposed")),
    ///             false => Suppose::Success,
    ///         })
    ///         .await?;
    ///     println!("{:?}", prediction.result.used_model);
    ///     Ok(())
    /// }
    /// ```
    pub async fn dry_run(
        &self,
        request: impl Into<TurnRequest>,
        suppose: impl FnMut(&Target) -> Suppose,
    ) -> Result<DryRun, Error> {
        let Prediction { result, candidates, fallbacks, wait, .. } =
            predict(&self.core, request.into(), suppose).await?;
        let candidates = candidates.iter().map(|(route, candidate)| CandidateReport::new(route, candidate)).collect();
        Ok(DryRun { candidates, fallbacks, wait_ms: millis(wait), result })
    }
}
