//! The `agents` section: each agent, merged over the defaults.

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;

use super::{
    ConfigError, Sandbox, WorkspaceAccess,
    agent::{Agent, Budget, ModelEntries},
    legacy::FormerProvider,
    loading::Loading,
    params::Params,
    providers::{Policy, Providers},
    raw::{self, SandboxMode, TextOr},
    ref_syntax,
    report::{abridged, child},
    settings::seconds,
    tool_policy::ToolSettings,
};
use crate::vocabulary::{AgentId, Dollars};

#[derive(Default)]
pub(super) struct Agents {
    pub(super) defaults: Agent,
    /// By id in lower case.
    pub(super) named: IndexMap<String, Agent>,
    /// The place in `named` of the agent for turns that name none.
    usual: Option<usize>,
}

/// A ref of a chain, and where it is written. It can be checked only once every alias is known.
pub(super) struct Mention {
    /// The place in `Agents::named`; `None` for the defaults.
    pub(super) agent: Option<usize>,
    pub(super) path: String,
    pub(super) text: String,
}

impl Agents {
    pub(super) fn get(&self, id: Option<&AgentId>) -> Option<&Agent> {
        let Some(id) = id else { return Some(self.at(self.usual)) };
        let found = self.named.get(id.as_str()).or_else(|| self.named.get(&id.as_str().to_lowercase()));
        // OpenClaw calls the agent of a file without a roster `main`.
        found.or((self.named.is_empty() && id == "main").then_some(&self.defaults))
    }

    pub(super) fn at(&self, index: Option<usize>) -> &Agent {
        index.and_then(|index| self.named.get_index(index)).map_or(&self.defaults, |(_, agent)| agent)
    }

    pub(super) fn new(
        mut raw: raw::Agents,
        tools: raw::Tools,
        providers: &Providers,
        loading: &mut Loading,
    ) -> Result<(Self, Vec<Mention>), ConfigError> {
        let mut merger = Merger { providers, loading, mentions: Vec::new() };
        let models = merger.model_table(&mut raw.defaults, "agents.defaults")?;
        let findings = &mut merger.loading.findings;
        let tools = ToolSettings::default().with(tools, "tools", providers, &[&models.aliases], findings)?;
        let base = Merged { agent: Agent::default(), tools, sandbox: raw::Sandbox::default() };
        let defaults = merger.merge(&base, raw.defaults, models, "agents.defaults", None)?;

        let roster: Vec<_> = if raw.entries.0.is_empty() {
            let rows = raw.list.into_iter().enumerate();
            rows.map(|(at, row)| (row.id.clone().unwrap_or_default(), format!("agents.list[{at}]"), row)).collect()
        } else {
            if !raw.list.is_empty() {
                let findings = &mut merger.loading.findings;
                findings.warn("agents.list", "ignored, since there are `agents.entries`", "move its agents there");
            }
            raw.entries.0.into_iter().map(|(id, entry)| (id.clone(), child("agents.entries", &id), entry)).collect()
        };
        let (mut named, mut marked) = (IndexMap::new(), None);
        for (index, (id, path, mut entry)) in roster.into_iter().enumerate() {
            let id = id.trim();
            if id.is_empty() {
                return Err(ConfigError::new("an agent needs an `id`").at(&path));
            }
            marked = marked.or(entry.default.then_some(index));
            let models = merger.model_table(&mut entry, &path)?;
            let agent =
                Agent { id: Some(id.into()), ..merger.merge(&defaults, entry, models, &path, Some(index))?.agent };
            if named.insert(id.to_lowercase(), agent).is_some() {
                return Err(ConfigError::new(format!("another agent has the id `{}`", abridged(id))).at(&path));
            }
        }
        let usual = marked.or(named.get_index_of("main")).or((named.len() == 1).then_some(0));
        Ok((Self { defaults: defaults.agent, named, usual }, merger.mentions))
    }
}

/// An agent, with the settings that those under it inherit piece by piece.
struct Merged {
    agent: Agent,
    tools: ToolSettings,
    sandbox: raw::Sandbox,
}

struct Merger<'a> {
    providers: &'a Providers,
    loading: &'a mut Loading,
    mentions: Vec<Mention>,
}

impl Merger<'_> {
    fn merge(
        &mut self,
        base: &Merged,
        raw: raw::Agent,
        mut models: ModelEntries,
        path: &str,
        index: Option<usize>,
    ) -> Result<Merged, ConfigError> {
        for (key, value) in [("agentRuntime", &raw.agent_runtime), ("embeddedHarness", &raw.embedded_harness)] {
            if value.is_some() {
                self.loading.findings.ignored(&child(path, key), &format!("set `{key}` on a model or a provider"));
            }
        }
        let has_provider_rules = !raw.tools.by_provider.is_empty();
        let (aliases, findings) = ([&models.aliases, &base.agent.models.aliases], &mut self.loading.findings);
        let tools = base.tools.with(raw.tools, &child(path, "tools"), self.providers, &aliases, findings)?;
        let sandbox = raw::Sandbox {
            mode: raw.sandbox.mode.or(base.sandbox.mode),
            workspace_access: raw.sandbox.workspace_access.or(base.sandbox.workspace_access),
        };
        let is_on = sandbox.mode.is_some_and(|mode| mode != SandboxMode::Off);
        let workspace_access = is_on.then(|| sandbox.workspace_access.unwrap_or_default());
        let base = &base.agent;
        models.params = Params::new(raw.params, path, &mut self.loading.findings.unused_keys)?;
        let workspace = raw.workspace.filter(|folder| !folder.trim().is_empty());
        if raw.budget.max_cost_usd.is_some_and(|dollars| dollars <= 0.0) || raw.budget.max_tokens == Some(0) {
            return Err(
                ConfigError::new("a limit must be above zero; leave it out to have none").at(&child(path, "budget"))
            );
        }
        self.loading.findings.unused_keys.extend(raw.compaction.mode.map(|_| format!("{path}.compaction.mode")));
        let summary_model = raw.compaction.model.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let mention = |text| Mention { agent: index, path: format!("{path}.compaction.model"), text };
        self.mentions.extend(summary_model.clone().map(mention));
        let agent = Agent {
            id: None,
            path: path.to_owned(),
            chain: self.chain(&base.chain, raw.model, &child(path, "model"), index),
            has_own_routing: index.is_some()
                && (has_provider_rules || !models.entries.is_empty() || !models.params.is_empty()),
            models: Arc::new(models),
            pickable: raw.model_policy.allow.map_or_else(|| base.pickable.clone(), Arc::from),
            instructions: match raw.instructions {
                Some(text) => (!text.trim().is_empty()).then(|| text.into()),
                None => base.instructions.clone(),
            },
            tools: Arc::new(tools.policy()),
            tool_profile: tools.profile(),
            subagent_tools: Arc::new(tools.subagents.clone()),
            max_subagent_depth: raw.subagents.max_spawn_depth.unwrap_or(base.max_subagent_depth),
            native_tools: tools.native,
            loop_detection: tools.loop_detection,
            sandbox: workspace_access.map(|access| match access {
                WorkspaceAccess::ReadWrite => Sandbox::WorkspaceWrite,
                WorkspaceAccess::ReadOnly | WorkspaceAccess::None => Sandbox::ReadOnly,
            }),
            workspace_access,
            sandbox_tools: is_on.then(|| tools.sandbox.clone()),
            workspace: workspace.map(|folder| Arc::<Path>::from(self.loading.path(&folder))).or(base.workspace.clone()),
            thinking: raw.thinking_default.or(base.thinking),
            context_tokens: raw.context_tokens.filter(|tokens| *tokens > 0).or(base.context_tokens),
            summarizes: raw.compaction.summarize.unwrap_or(base.summarizes),
            summary_model: summary_model.or_else(|| base.summary_model.clone()),
            budget: Budget {
                max_cost: raw.budget.max_cost_usd.map(Dollars::from).or(base.budget.max_cost),
                max_tokens: raw.budget.max_tokens.or(base.budget.max_tokens),
            },
            timeout: raw.timeout_seconds.map_or(base.timeout, seconds),
        };
        Ok(Merged { agent, tools, sandbox })
    }

    fn chain(
        &mut self,
        inherited: &Arc<[String]>,
        written: Option<TextOr<String, raw::Chain>>,
        path: &str,
        agent: Option<usize>,
    ) -> Arc<[String]> {
        let (primary, fallbacks) = match written {
            None | Some(TextOr::Object(raw::Chain { primary: None, fallbacks: None })) => return Arc::clone(inherited),
            Some(TextOr::Text(primary)) => (Some((path.to_owned(), primary)), None),
            Some(TextOr::Object(chain)) => (chain.primary.map(|text| (child(path, "primary"), text)), chain.fallbacks),
        };
        let findings = &mut self.loading.findings;
        if fallbacks.is_none() && inherited.len() > 1 {
            let message = "this agent names its own primary, so it has no fallbacks: it does not inherit the defaults'";
            findings.note(path, message, "list them under `fallbacks`, or write `fallbacks: []` to confirm");
        }
        let fallbacks = fallbacks.unwrap_or_default();
        if primary.is_none() && inherited.is_empty() && !fallbacks.is_empty() {
            findings.warn(path, "there is no `primary`, so the first fallback stands in for it", "name a primary");
        }
        let mut chain: Vec<_> = inherited.first().filter(|_| primary.is_none()).cloned().into_iter().collect();
        let fallbacks = fallbacks.into_iter().enumerate().map(|(at, text)| (format!("{path}.fallbacks[{at}]"), text));
        for (path, text) in primary.into_iter().chain(fallbacks) {
            let text = text.trim().to_owned();
            self.warn_if_legacy(&text, &path);
            chain.push(text.clone());
            self.mentions.push(Mention { agent, path, text });
        }
        chain.into()
    }

    fn model_table(&mut self, agent: &mut raw::Agent, path: &str) -> Result<ModelEntries, ConfigError> {
        let mut table = ModelEntries::default();
        for (written, entry) in std::mem::take(&mut agent.models.0) {
            let path = child(&child(path, "models"), &written);
            self.warn_if_legacy(&written, &path);
            let key =
                ref_syntax::entry_key(&written, self.providers).map_err(|cause| ConfigError::new(cause).at(&path))?;
            let findings = &mut self.loading.findings;
            let alias = entry.alias.map(|alias| alias.trim().to_lowercase());
            if let Some(alias) = alias.filter(|alias| !alias.is_empty() && !key.ends_with("/*"))
                && let Some(earlier) = table.aliases.insert(alias, key.clone())
            {
                let message = format!("`{}` has the same alias, and loses it", abridged(&earlier));
                findings.warn(child(&path, "alias"), message, "give each model its own alias");
            }
            let params = Params::new(entry.params, &path, &mut findings.unused_keys)?;
            let policy = Policy::new(entry.agent_runtime, entry.embedded_harness, params);
            table.entries.insert(key, Policy { locked: entry.model_selection_locked, ..policy });
        }
        Ok(table)
    }

    fn warn_if_legacy(&mut self, reference: &str, path: &str) {
        if let Some((former, model)) = FormerProvider::retired_in(reference, '/')
            && !self.providers.has_endpoint(former.id)
        {
            let current = format!("`{}/{model}` with `agentRuntime` {}", former.current, former.runtime);
            self.loading.findings.legacy(path, reference, &current);
        }
    }
}
