//! What each agent's chain would run on, found without asking a model.

use std::collections::BTreeSet;

use remount::{AgentId, CandidateReport, HarnessId, Runtime, Status, Suppose, TurnRequest, config::Warning};
use serde::Serialize;

use crate::exit::Error;

#[derive(Serialize)]
pub(super) struct Chain {
    /// `None` for `agents.defaults`, where no agent is the default one.
    pub(super) agent: Option<AgentId>,
    /// Whether a turn that names no agent uses it.
    pub(super) default: bool,
    pub(super) candidates: Vec<CandidateReport>,
    /// Why no turn can run.
    pub(super) problem: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Program {
    pub(super) id: HarnessId,
    pub(super) found: Option<String>,
    pub(super) problem: Option<String>,
}

pub(super) async fn chains(runtime: &Runtime) -> Vec<Chain> {
    let (named, usual) = (runtime.agents(), runtime.default_agent());
    let agents = usual.is_none().then_some(None).into_iter().chain(named.iter().cloned().map(Some));
    let mut chains = Vec::new();
    for agent in agents {
        let request = agent.iter().fold(TurnRequest::new(""), TurnRequest::agent);
        let (candidates, problem) = match runtime.dry_run(request, |_| Suppose::Success).await {
            Ok(run) => (run.candidates, (run.result.status != Status::Success).then(|| "no model can be tried".into())),
            // Where each agent has its own model, the defaults need none.
            Err(remount::Error::NoModel) if agent.is_none() && !named.is_empty() => continue,
            Err(error) => (Vec::new(), Some(Error::from(error).message)),
        };
        chains.push(Chain { default: agent == usual, agent, candidates, problem });
    }
    chains
}

/// A warning for each provider that would be called over the internet without a key. That is allowed, but seldom meant.
pub(super) fn keyless(chains: &[Chain]) -> impl Iterator<Item = Warning> {
    let candidates = chains.iter().flat_map(|chain| &chain.candidates).filter(|candidate| candidate.keyless);
    let providers: BTreeSet<_> = candidates.map(|candidate| candidate.model.provider()).collect();
    providers.into_iter().map(|provider| {
        let message =
            format!("{provider} is not a local server, and has no key, so it will likely refuse every request");
        Warning::new("", message, format!("set `models.providers.{provider}.apiKey`, unless it needs none"))
    })
}

/// Checks each enabled plugin that some chain would use.
pub(super) async fn programs(runtime: &Runtime, chains: &[Chain]) -> Vec<Program> {
    let candidates = chains.iter().flat_map(|chain| &chain.candidates);
    let used: BTreeSet<_> = candidates.map(|it| it.harness.as_ref().unwrap_or(&it.requested_runtime)).collect();
    let mut programs = Vec::new();
    for report in runtime.harnesses() {
        if report.enabled && report.id != HarnessId::PI && used.contains(&report.id) {
            let (found, problem) = match runtime.check_harness(&report.id).await {
                Ok(found) => (found, None),
                Err(failure) => (None, Some(failure.detail().to_owned())),
            };
            programs.push(Program { id: report.id, found, problem });
        }
    }
    programs
}
