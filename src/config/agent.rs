use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use indexmap::IndexMap;

use super::{
    LoopDetection, Sandbox, Thinking, ToolPolicy, Warning, WorkspaceAccess,
    params::Params,
    providers::Policy,
    tool_policy::{ProfileRule, SandboxRule},
};
use crate::vocabulary::{AgentId, Dollars, ToolSpec};

/// One agent's settings, merged over `agents.defaults`.
#[derive(Debug, Clone)]
pub(crate) struct Agent {
    /// `None` for the defaults themselves.
    pub(crate) id: Option<AgentId>,
    /// The primary and then the fallbacks, as written. Empty if no model is configured.
    pub(crate) chain: Arc<[String]>,
    /// Where it is written, such as `agents.list[0]`.
    pub(crate) path: String,
    pub(super) models: Arc<ModelEntries>,
    /// Whether it adds model entries, `params` or rules by provider to those of the defaults.
    pub(super) has_own_routing: bool,
    /// `modelPolicy.allow`.
    pub(super) pickable: Arc<[String]>,
    pub(crate) instructions: Option<Arc<str>>,
    pub(crate) tools: Arc<ToolPolicy>,
    /// The part of `tools` that comes from a profile.
    pub(super) tool_profile: Option<ProfileRule>,
    /// Narrows `tools` for the subagents that this agent starts.
    pub(crate) subagent_tools: Arc<ToolPolicy>,
    pub(crate) max_subagent_depth: u32,
    /// `tools.native`: whether a harness's own tools are on. `None` where nothing is written.
    pub(crate) native_tools: Option<bool>,
    pub(crate) loop_detection: LoopDetection,
    pub(crate) sandbox: Option<Sandbox>,
    /// `None` without a sandbox.
    pub(super) workspace_access: Option<WorkspaceAccess>,
    /// `None` without a sandbox.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) sandbox_tools: Option<SandboxRule>,
    pub(crate) workspace: Option<Arc<std::path::Path>>,
    pub(crate) thinking: Option<Thinking>,
    pub(crate) context_tokens: Option<u32>,
    pub(crate) summarizes: bool,
    /// `compaction.model`, as written.
    pub(crate) summary_model: Option<String>,
    pub(crate) budget: Budget,
    /// `None` is no limit.
    pub(crate) timeout: Option<Duration>,
}

impl Agent {
    pub(crate) fn lock_warning(&self) -> Warning {
        let message = "the primary has `modelSelectionLocked`, so its fallbacks are never tried";
        Warning::new(format!("{}.model", self.path), message, "remove the lock or the fallbacks")
    }

    /// A warning if there are tools, and the profile admits none. A profile lists OpenClaw's tools, not the host's.
    pub(crate) fn hidden_tools<'t>(&self, mut tools: impl Iterator<Item = &'t ToolSpec>) -> Option<Warning> {
        let (profile, first) = (self.tool_profile.as_ref()?, tools.next()?);
        (!profile.admits(first) && !tools.any(|tool| profile.admits(tool))).then(|| {
            let message = format!("`tools.profile` hides every tool from this agent, such as `{}`", first.name());
            Warning::new(&self.path, message, "list the tools in `tools.alsoAllow`, or set the profile to `full`")
        })
    }

    /// Agents with equal outlooks get the same route and harness for a model. `None` is like no other.
    pub(crate) fn outlook(&self) -> Option<impl Eq + Hash + use<>> {
        let sandbox = self.sandbox.as_ref().map(std::mem::discriminant);
        (!self.has_own_routing).then(|| {
            (self.native_tools, sandbox, self.thinking > Some(Thinking::Off), self.tools.restricts_every_model())
        })
    }
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            id: None,
            chain: Arc::default(),
            path: "agents.defaults".into(),
            models: Arc::default(),
            has_own_routing: false,
            pickable: Arc::default(),
            instructions: None,
            tools: Arc::default(),
            tool_profile: None,
            subagent_tools: Arc::default(),
            max_subagent_depth: 1,
            native_tools: None,
            loop_detection: LoopDetection::default(),
            sandbox: None,
            workspace_access: None,
            sandbox_tools: None,
            workspace: None,
            thinking: None,
            context_tokens: None,
            summarizes: true,
            summary_model: None,
            budget: Budget::default(),
            timeout: Some(Duration::from_secs(600)),
        }
    }
}

/// What one turn may spend.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Budget {
    pub(crate) max_cost: Option<Dollars>,
    pub(crate) max_tokens: Option<u64>,
}

impl Budget {
    /// The lower of each limit.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            max_cost: self.max_cost.into_iter().chain(other.max_cost).min(),
            max_tokens: self.max_tokens.into_iter().chain(other.max_tokens).min(),
        }
    }
}

/// An agent's own `models` and `params`.
#[derive(Debug, Default)]
pub(super) struct ModelEntries {
    /// By `provider/model`, `provider/*` or a bare id.
    pub(super) entries: IndexMap<String, Policy>,
    /// From an alias in lower case to its entry's key.
    pub(super) aliases: HashMap<String, String>,
    pub(super) params: Params,
}
