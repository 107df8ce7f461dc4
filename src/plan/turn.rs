use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::output::OutputSchema;
use crate::{
    config::{Budget, Limits, LoopDetection, Sandbox, Thinking, ToolChoice, ToolPolicy},
    vocabulary::{AgentId, ModelRef, SessionKey, ToolSpec, TurnId},
};

/// What started a turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// A person's message.
    #[default]
    User,
    /// A schedule.
    Cron,
    /// A tool of another turn.
    Subagent,
}

/// What a plan says about a harness's own tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NativeTools {
    /// The operator wrote no tool policy. They are off, and the gate refuses them.
    Unmentioned,
    /// Some or all are forbidden, so a harness that cannot hold them back must not run.
    Restricted,
    /// All are allowed, subject to the host's guards.
    Allowed,
}

/// The part of a plan that is the same for every attempt of a turn.
#[derive(Debug, Clone)]
pub struct TurnPolicy {
    pub(crate) turn: TurnId,
    pub(crate) session: SessionKey,
    pub(crate) agent: Option<AgentId>,
    pub(crate) trace_id: Option<String>,
    pub(crate) user_id: Option<String>,
    pub(crate) trigger: Trigger,
    pub(crate) prompt_layers: Vec<Arc<str>>,
    pub(crate) thinking: Option<Thinking>,
    pub(crate) output: Option<Arc<OutputSchema>>,
    pub(crate) tool_choice: Option<ToolChoice>,
    pub(crate) context_budget: Option<u32>,
    pub(crate) budget: Budget,
    pub(crate) tools: Arc<ToolPolicy>,
    /// The tools that may run without approval; `None` is all.
    pub(crate) unasked_tools: Option<Arc<ToolPolicy>>,
    pub(crate) native_tools: Option<bool>,
    pub(crate) loop_detection: LoopDetection,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) workspace: Option<Arc<Path>>,
    pub(crate) subagent_tools: Arc<ToolPolicy>,
    pub(crate) depth: u32,
    pub(crate) max_depth: u32,
    pub(crate) limits: Limits,
}

impl TurnPolicy {
    pub(crate) fn unrestricted(session: SessionKey) -> Self {
        Self {
            turn: TurnId::random(),
            session,
            agent: None,
            trace_id: None,
            user_id: None,
            trigger: Trigger::User,
            prompt_layers: Vec::new(),
            thinking: None,
            output: None,
            tool_choice: None,
            context_budget: None,
            budget: Budget::default(),
            tools: Arc::default(),
            unasked_tools: None,
            native_tools: None,
            loop_detection: LoopDetection::default(),
            sandbox: None,
            workspace: None,
            subagent_tools: Arc::default(),
            depth: 0,
            max_depth: 1,
            limits: Limits::default(),
        }
    }

    /// The turn's id.
    pub fn turn_id(&self) -> &TurnId {
        &self.turn
    }

    /// The session and its tenant.
    pub fn session(&self) -> &SessionKey {
        &self.session
    }

    /// The agent, unless the turn runs on the defaults.
    pub fn agent(&self) -> Option<&AgentId> {
        self.agent.as_ref()
    }

    /// The host's own id for this request.
    pub fn trace_id(&self) -> Option<&str> {
        self.trace_id.as_deref()
    }

    /// The host's id for the end user.
    pub fn user_id(&self) -> Option<&str> {
        self.user_id.as_deref()
    }

    /// What started the turn.
    pub fn trigger(&self) -> Trigger {
        self.trigger
    }

    /// The instructions in order: the agent's, the request's, and those for a tool choice or an output schema.
    pub fn prompt_layers(&self) -> impl Iterator<Item = &str> {
        self.prompt_layers.iter().map(|layer| &**layer)
    }

    /// The [layers](Self::prompt_layers) as one system prompt, if there are any.
    pub fn system_prompt(&self) -> Option<Arc<str>> {
        match &self.prompt_layers[..] {
            [] => None,
            [only] => Some(only.clone()),
            layers => Some(layers.join("\n\n").into()),
        }
    }

    /// The JSON Schema that the answer must fit. The [layers](Self::prompt_layers) ask for it, and the runtime checks it.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output.as_ref().map(|output| &output.schema)
    }

    /// The request's choice for the turn's first step.
    pub fn tool_choice(&self) -> Option<&ToolChoice> {
        self.tool_choice.as_ref()
    }

    /// The most tokens of context to send, if the host set a cap.
    pub fn context_budget(&self) -> Option<u32> {
        self.context_budget
    }

    /// What a harness's own tools may touch, if the operator confined them.
    pub fn sandbox(&self) -> Option<Sandbox> {
        self.sandbox
    }

    /// The folder that the turn works in.
    pub fn workspace(&self) -> Option<&Path> {
        self.workspace.as_deref()
    }

    /// How many more levels of subagents this turn may start.
    pub fn subagent_levels_left(&self) -> u32 {
        self.max_depth.saturating_sub(self.depth)
    }

    /// The size limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// `spec` is that of a host's tool.
    pub(crate) fn needs_approval(&self, model: &ModelRef, name: &str, spec: Option<&ToolSpec>) -> bool {
        let allows = |it: &ToolPolicy| spec.map_or_else(|| it.allows(model, name), |spec| it.allows_spec(model, spec));
        self.unasked_tools.as_deref().is_some_and(|unasked| !allows(unasked))
    }

    pub(crate) fn native_tools(&self, model: &ModelRef) -> NativeTools {
        if self.forbids_calls() {
            NativeTools::Restricted
        } else {
            NativeTools::of(self.native_tools, &self.tools, model)
        }
    }

    pub(crate) fn forces_a_call(&self) -> bool {
        self.tool_choice.as_ref().is_some_and(ToolChoice::is_forced)
    }

    /// A first step without calls is also the last.
    pub(crate) fn forbids_calls(&self) -> bool {
        self.tool_choice == Some(ToolChoice::None)
    }
}

impl NativeTools {
    pub(crate) fn of(switch: Option<bool>, policy: &ToolPolicy, model: &ModelRef) -> Self {
        match switch {
            _ if policy.restricts(model) => Self::Restricted,
            Some(false) => Self::Restricted,
            Some(true) => Self::Allowed,
            None => Self::Unmentioned,
        }
    }
}
