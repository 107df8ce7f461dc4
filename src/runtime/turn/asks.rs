//! What a request asks of every candidate: sampling, a tool choice, and the form of the answer.

use std::sync::Arc;

use super::request::ResolvedRequest;
use crate::{
    config::{Asked, Generation, Route, ToolChoice},
    harness::OwnTools,
    runtime::snapshot::Link,
    vocabulary::{Failure, HarnessId, Reason},
};

/// The params in which the apis take an output schema.
const FORMATS: [&str; 3] = ["params.response_format", "params.text", "params.output_config"];

impl ResolvedRequest {
    /// The link with the request's own settings in its route, if the request has any.
    pub(super) fn asking(&self, link: &Link, may_force: bool) -> Option<Link> {
        let (policy, asks) = (self.policy(), self.original.asks.as_deref()?);
        let asked = Asked {
            generation: &Generation { tool_choice: policy.tool_choice.clone(), ..asks.generation.clone() },
            output: policy.output.as_ref().map(|output| &output.native),
            has_tools: self.tools_for(link.route.model()).next().is_some(),
            may_force,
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

    /// Whether the provider was asked to enforce the request's schema or tool choice, which the runtime can do alone.
    pub(super) fn has_forced(&self, harness: &HarnessId, route: &Route) -> bool {
        let (policy, sent) = (self.policy(), route.generation());
        let later = route.after_first_step.as_deref().unwrap_or(route).generation();
        let has_format = policy.output.is_some() && (sent.format.is_some() || later.format.is_some());
        let has_choice = policy.tool_choice.is_some() && sent.tool_choice.is_some();
        match harness.is_builtin() {
            true => has_format || has_choice,
            false => has_format && !self.ignored(harness, route).iter().any(|name| FORMATS.contains(&&**name)),
        }
    }

    /// A line on each setting that a harness other than the built-in runs without, if the request has any of its own.
    pub(super) fn adjustments_on(&self, harness: &HarnessId, route: &Route) -> Vec<String> {
        if self.original.asks.is_none() {
            return Vec::new();
        }
        let mut lines = route.adjustments.clone();
        for name in self.ignored(harness, route) {
            let line = match FORMATS.contains(&&*name) && self.policy().output.is_some() {
                true => Asked::BY_INSTRUCTION.into(),
                false => format!("{} is left out: {harness} has no such setting", name.trim_start_matches("params.")),
            };
            lines.extend(Some(line).filter(|line| !lines.contains(line)));
        }
        lines
    }

    fn ignored(&self, harness: &HarnessId, route: &Route) -> Vec<String> {
        self.snapshot.registry.get(harness).map(|registered| registered.harness.ignores(route)).unwrap_or_default()
    }
}
