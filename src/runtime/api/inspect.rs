//! What an operator can see of a runtime without running anything.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::{CandidateReport, Runtime};
use crate::{
    config::Config,
    harness::{OwnTools, STORE_TIMEOUT, within},
    policy::{Roster, in_own_time},
    runtime::{Error, turn::resolve::describe},
    vocabulary::{AgentId, Failure, HarnessId, ModelRef, Pause, Reason},
};

/// A harness that is registered, or that a model is bound to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HarnessReport {
    /// Its id.
    pub id: HarnessId,
    /// Its name for people; `None` if it is not registered.
    pub label: Option<String>,
    /// Its other ids.
    pub aliases: Vec<HarnessId>,
    /// Whether the operator lets it run.
    pub enabled: bool,
    /// Why its program is not installed, if it is not.
    pub missing: Option<String>,
    /// How its own tools relate to the gate.
    pub own_tools: OwnTools,
    /// The configured models that are bound to it, or that it would get under `auto`.
    pub models: Vec<CandidateReport>,
}

impl Runtime {
    /// The ids of the configured agents.
    pub fn agents(&self) -> Vec<AgentId> {
        self.core.snapshot.load().config.agents().filter_map(|agent| agent.id.clone()).collect()
    }

    /// The agent of a turn that names none; `None` where that turn runs on `agents.defaults`.
    pub fn default_agent(&self) -> Option<AgentId> {
        self.core.snapshot.load().config.agent(None)?.id.clone()
    }

    /// The model that a ref or alias means to an agent.
    pub fn resolve_model(&self, agent: Option<&AgentId>, reference: &str) -> Result<ModelRef, Error> {
        let snapshot = self.core.snapshot.load();
        Ok(snapshot.link(snapshot.agent(agent)?, reference)?.route.model().clone())
    }

    /// Every harness, ordered by id, with its models. It starts none of them.
    pub fn harnesses(&self) -> Vec<HarnessReport> {
        let snapshot = self.core.snapshot.load();
        let mut models: BTreeMap<_, Vec<_>> =
            snapshot.registry.iter().map(|(id, _)| (id.clone(), Vec::new())).collect();
        let (mut seen, mut outlooks) = (BTreeSet::new(), HashSet::new());
        for agent in snapshot.config.agents().filter(Config::has_new_chain()) {
            let is_new = agent
                .outlook()
                .is_none_or(|outlook| outlooks.insert((outlook, snapshot.config.default_provider(agent))));
            let known = if is_new { snapshot.config.known_models(agent) } else { Vec::new() };
            for link in agent.chain.iter().chain(&known).filter_map(|reference| snapshot.link(agent, reference).ok()) {
                let report = CandidateReport::new(&link.route, &describe(&self.core, &snapshot, agent, &link));
                let id = match &report.harness {
                    _ if report.requested_runtime != "auto" => report.requested_runtime.clone(),
                    harness => harness.clone().unwrap_or(HarnessId::PI),
                };
                if seen.insert((id.clone(), report.model.clone())) {
                    models.entry(id).or_default().push(report);
                }
            }
        }
        let report = |(id, models)| {
            let registered = snapshot.registry.get(&id);
            HarnessReport {
                label: registered.map(|registered| registered.harness.label().to_owned()),
                aliases: registered.map(|registered| registered.manifest.aliases.clone()).unwrap_or_default(),
                missing: registered.and_then(|registered| registered.manifest.missing.clone()),
                enabled: snapshot.roster().is_enabled(&id),
                own_tools: registered.map(|registered| registered.manifest.own_tools).unwrap_or_default(),
                id,
                models,
            }
        };
        models.into_iter().map(report).collect()
    }

    /// The one of [`harnesses`](Self::harnesses) that has this id or alias.
    pub fn harness(&self, id: impl Into<HarnessId>) -> Result<HarnessReport, Error> {
        let id = self.core.snapshot.load().registry.canonical(&id.into()).clone();
        self.harnesses().into_iter().find(|report| report.id == id).ok_or(Error::UnknownHarness(id))
    }

    /// How many turns this runtime is running or holding in its queues. A change to a session counts as one.
    pub fn pending_turns(&self) -> usize {
        self.core.queues.pending()
    }

    /// Has a harness [check](crate::harness::AgentHarness::check) its program, which may start it.
    pub async fn check_harness(&self, id: impl Into<HarnessId>) -> Result<Option<String>, Failure> {
        let (id, snapshot) = (id.into(), self.core.snapshot.load_full());
        let registered = snapshot.registry.get(snapshot.registry.canonical(&id));
        let registered =
            registered.ok_or_else(|| Failure::new(Reason::HarnessMissing, format!("no harness {id} is registered")))?;
        registered.harness.check().await.map_err(|mut failure| {
            snapshot.scrubber.strict().scrub_string(&mut failure.detail);
            failure
        })
    }

    /// The pauses in force or waiting for their probe, soonest first.
    pub async fn pauses(&self) -> Result<Vec<Pause>, Error> {
        let stored = within(STORE_TIMEOUT, self.core.store().all_pauses()).await?;
        let (snapshot, now) = (self.core.snapshot.load(), self.core.clock.synchronized().now());
        let current = stored.into_iter().filter_map(|pause| in_own_time(pause, snapshot.config.failover(), now));
        let mut pauses: Vec<_> = current.filter(|pause| pause.until.is_some()).map(Pause::for_display).collect();
        pauses.sort_by_key(|pause| pause.until);
        Ok(pauses)
    }

    /// Ends every pause, and forgets the failures behind them.
    pub async fn clear_pauses(&self) -> Result<(), Error> {
        Ok(within(STORE_TIMEOUT, self.core.store().clear_pauses()).await?)
    }
}
