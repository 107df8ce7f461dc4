//! What a request asks of every candidate: sampling, a tool choice, and the form of the answer.

use std::sync::Arc;

use super::request::ResolvedRequest;
use crate::{
    config::{Asked, Generation, Route, ToolChoice},
    harness::OwnTools,
    runtime::snapshot::Link,
    vocabulary::{Failure, HarnessId, Reason},
};

/// The params that stand for a tool choice or an output schema, to which the runtime itself holds every harness.
const ENFORCED: [&str; 4] = ["params.tool_choice", "params.response_format", "params.text", "params.output_config"];

impl ResolvedRequest {
    /// The link with the request's own settings in its route, if the request has any.
    pub(super) fn asking(&self, link: &Link) -> Option<Link> {
        let (policy, asks) = (self.policy(), self.original.asks.as_deref()?);
        let asked = Asked {
            generation: &Generation { tool_choice: policy.tool_choice.clone(), ..asks.generation.clone() },
            output: policy.output.as_ref().map(|output| &output.native),
            has_tools: self.tools_for(link.route.model()).next().is_some(),
        };
        let route = self.snapshot.route_asking(self.snapshot.agent(policy.agent()).ok()?, &link.route, asked);
        Some(Link { route: Arc::new(route), keys: link.keys.clone() })
    }

    /// Why the request's tool choice cannot hold on this model and harness, if it cannot.
    pub(super) fn unmet_choice(&self, route: &Route, harness: &HarnessId) -> Option<Failure> {
        let choice = self.policy().tool_choice().filter(|choice| choice.is_forced())?;
        let mut offered = self.tools_for(route.model()).map(|spec| spec.name());
        let is_opaque = self.snapshot.registry.get(harness).is_some_and(|it| it.manifest.own_tools == OwnTools::Opaque);
        let lack = match choice {
            ToolChoice::Named(name) if !offered.any(|tool| tool == name) => format!("the model is not offered {name}"),
            ToolChoice::Any if offered.next().is_none() => "the model is offered none".into(),
            _ if is_opaque => format!("{harness} may act before it, unseen"),
            _ => return None,
        };
        Some(Failure::new(Reason::MissingCapability, format!("the request's tool choice needs a call, and {lack}")))
    }

    /// A line on each setting that a harness other than the built-in runs without, if the request has any of its own.
    pub(super) fn ignored_by(&self, harness: &HarnessId, route: &Route) -> Vec<String> {
        let has_sampling =
            |generation: &Generation| Generation { tool_choice: None, ..generation.clone() } != Generation::default();
        let registered = self.snapshot.registry.get(harness);
        let Some(registered) =
            registered.filter(|_| self.original.asks.as_ref().is_some_and(|it| has_sampling(&it.generation)))
        else {
            return Vec::new();
        };
        let ignored = registered.harness.ignores(route).into_iter().filter(|name| !ENFORCED.contains(&&**name));
        let line =
            |name: String| format!("{} is left out: {harness} has no such setting", name.trim_start_matches("params."));
        route.adjustments.iter().cloned().chain(ignored.map(line)).collect()
    }
}
