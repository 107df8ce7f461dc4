//! What will not run as the operator wrote it.

use std::{collections::BTreeSet, sync::Arc};

use super::Runtime;
use crate::{
    config::{Agent, Config, Route, Thinking, Warning},
    policy::{Candidate, Support},
    runtime::{
        TurnRequest,
        snapshot::{Link, Snapshot},
        turn::{keys, resolve::describe},
    },
    vocabulary::{Failure, Reason},
};

impl Runtime {
    /// The configuration's warnings, and one for each model of a chain and each tool that will not run as written.
    pub fn warnings(&self) -> Vec<Warning> {
        let snapshot = self.core.snapshot.load();
        let of_plugins = snapshot.registry.iter().flat_map(|(_, registered)| &registered.manifest.warnings);
        let mut warnings: Vec<_> = snapshot.config.warnings().iter().chain(of_plugins).cloned().collect();
        let of_tool =
            |warning: &String| Warning::new("tools", warning, "mend the name or the schema that the host gives it");
        warnings.extend(snapshot.tools.warnings().iter().map(of_tool));
        let mut seen = BTreeSet::new();
        // Beside a default agent, the defaults' chain runs only where an agent inherits it.
        let runnable = || snapshot.config.agents().skip(1).chain(snapshot.config.agent(None));
        let is_used = |agent: &&Agent| agent.id.is_some() || runnable().any(|it| Arc::ptr_eq(&it.chain, &agent.chain));
        let hidden = runnable().filter_map(|agent| agent.hidden_tools(snapshot.tools.specs()));
        warnings.extend(hidden.filter(|warning| seen.insert(warning.path().to_owned())));
        for agent in snapshot.config.agents().filter(is_used).filter(Config::has_new_chain()) {
            let path = format!("{}.model", agent.path);
            match snapshot.chain(agent) {
                Ok(chain) => {
                    // The configuration cannot see a lock that lies behind a plugin's alias.
                    if matches!(&**chain, [primary, _, ..] if primary.route.locked && primary.route.provider_alias.is_some())
                    {
                        warnings.extend(
                            Some(agent.lock_warning()).filter(|warning| !snapshot.config.warnings().contains(warning)),
                        );
                    }
                    let found =
                        chain.iter().flat_map(|link| self.link_warnings(&snapshot, agent, link, agent.thinking, &path));
                    warnings.extend(found.filter(|warning| seen.insert(warning.message().to_owned())));
                }
                Err(error) => warnings.push(Warning::new(path, error.to_string(), "write the model as provider/model")),
            }
        }
        warnings
    }

    /// As [`warnings`](Self::warnings), for the models that a request brings itself.
    pub fn warnings_for(&self, request: &TurnRequest) -> Vec<Warning> {
        let snapshot = self.core.snapshot.load();
        let Ok(agent) = snapshot.agent(request.agent.as_ref()) else { return Vec::new() };
        let links = request.model.iter().chain(&request.fallbacks).filter_map(|model| snapshot.link(agent, model).ok());
        let thinking = request.thinking.or(agent.thinking);
        links.flat_map(|link| self.link_warnings(&snapshot, agent, &link, thinking, "")).collect()
    }

    fn link_warnings(
        &self,
        snapshot: &Snapshot,
        agent: &Agent,
        link: &Link,
        thinking: Option<Thinking>,
        path: &str,
    ) -> Vec<Warning> {
        let candidate = describe(&self.core, snapshot, agent, link);
        let mut warnings = Vec::from_iter(review(snapshot, &link.route, &candidate, path));
        if candidate.unfit.is_none() {
            warnings.extend(link.route.unmet_settings(thinking, &candidate.selection.harness, path));
        }
        warnings
    }
}

fn review(snapshot: &Snapshot, route: &Route, candidate: &Candidate, path: &str) -> Option<Warning> {
    let Candidate { model, selection, .. } = candidate;
    if let Some(failure) = candidate.unfit.as_ref().or(selection.unavailable.as_ref()) {
        let outcome = if moves_to_builtin(candidate, failure) {
            "runs on the built-in for now"
        } else {
            "cannot run as configured"
        };
        return Some(Warning::new(
            path,
            format!("{model} {outcome}: {}", failure.detail),
            remedy(route, candidate, failure),
        ));
    }
    if let (Some(bound), [(_, Support::Builtin(why))]) = (&selection.requested, &*selection.answers) {
        let message = format!("{model} is bound to {bound}, which leaves it to the built-in: {why}");
        return Some(Warning::new(
            path,
            message,
            "bind it to `pi`, or forbid this with `embeddedHarness.fallback: none`",
        ));
    }
    if let Some(why) = keys::passed_over(route, &candidate.keys) {
        let remedy = "bind the model to a harness that can use it, or take it out of `auth.order`";
        return Some(Warning::new(
            path,
            format!("{model} runs on {}, which passes over {why}", selection.harness),
            remedy,
        ));
    }
    let ignored = snapshot.registry.get(&selection.harness)?.harness.ignores(route);
    (!ignored.is_empty()).then(|| {
        let message = format!("{model} runs on {}, which does not apply {}", selection.harness, ignored.join(", "));
        Warning::new(path, message, "remove what it does not need, or bind the model to `pi`")
    })
}

fn moves_to_builtin(candidate: &Candidate, failure: &Failure) -> bool {
    candidate.unfit.is_none() && candidate.builtin_unavailable.is_none() && candidate.allows_builtin(failure.reason)
}

fn remedy(route: &Route, candidate: &Candidate, failure: &Failure) -> &'static str {
    match failure.reason {
        Reason::Auth => "give the provider a key, or take the model out of the chain",
        Reason::ModelNotFound => "correct the provider or the ref, or take the model out of the chain",
        Reason::PluginDisabled => "enable the plugin, or bind the model to another runtime",
        Reason::HarnessMissing => "install the harness, or bind the model to another runtime",
        _ if candidate.selection.is_bound() => "correct that, or bind the model to another runtime",
        _ if route.base_url().is_none() => "give the provider a baseUrl, or take the model out of the chain",
        _ => "change the model's api or agentRuntime, or take it out of the chain",
    }
}
