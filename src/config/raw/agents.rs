use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{AgentRuntime, EmbeddedHarness, InOrder, TextOr};
use crate::config::{Thinking, WorkspaceAccess};

objects! {
    struct Agents {
        defaults: Agent,
        /// Agents by id.
        entries: InOrder<Agent>,
        /// Agents that each have an `id`. Ignored if there are `entries`.
        list: Vec<Agent>,
    }

    struct Agent {
        /// The agent's id, in `agents.list`.
        id: Option<String>,
        /// Whether this agent runs the turns that name none.
        default: bool,
        /// A ref or alias, or a primary with fallbacks.
        model: Option<TextOr<String, Chain>>,
        /// Settings by `provider/model` or `provider/*`.
        models: InOrder<ModelEntry>,
        model_policy: ModelPolicy,
        /// The start of the system prompt, before a request's own instructions.
        instructions: Option<String>,
        /// Extra fields for the request body, for every model.
        params: Map<String, Value>,
        tools: Tools,
        subagents: Subagents,
        sandbox: Sandbox,
        /// The folder that the agent works in.
        workspace: Option<String>,
        thinking_default: Option<Thinking>,
        /// A cap on the context that is sent.
        context_tokens: Option<u32>,
        compaction: Compaction,
        budget: Budget,
        /// The limit on a whole turn. Default 600; 0 is none.
        timeout_seconds: Option<f64>,
        /// Ignored: set it on a model or a provider.
        agent_runtime: Option<Value>,
        /// Ignored: set it on a model or a provider.
        embedded_harness: Option<Value>,
    }

    #[serde(deny_unknown_fields)]
    struct Chain {
        /// The model to try first.
        primary: Option<String>,
        /// The models to try next, in order.
        fallbacks: Option<Vec<String>>,
    }

    struct ModelEntry {
        /// A short name that works wherever a ref does.
        alias: Option<String>,
        /// Extra fields for the request body.
        params: Map<String, Value>,
        /// A harness's id, `pi` or `auto`.
        agent_runtime: AgentRuntime,
        embedded_harness: EmbeddedHarness,
        /// Whether, as the primary, this model turns the chain off.
        model_selection_locked: Option<bool>,
    }

    /// What stands in for the messages that no longer fit.
    struct Compaction {
        /// The ref or alias that writes summaries. Default: the turn's own chain.
        model: Option<String>,
        /// Default true. If false, a note says that messages were left out.
        summarize: Option<bool>,
        /// Ignored: there is one way to compact.
        mode: Option<Value>,
    }

    /// What one turn may spend.
    #[serde(deny_unknown_fields)]
    struct Budget {
        /// US dollars.
        max_cost_usd: Option<f64>,
        /// Input and output tokens, over all its requests.
        max_tokens: Option<u64>,
    }

    struct ModelPolicy {
        /// The aliases, refs and `prefix*` patterns that a user may pick. Empty allows all.
        allow: Option<Vec<String>>,
    }

    struct Subagents {
        /// How many levels of subagents may be started. Default 1.
        max_spawn_depth: Option<u32>,
    }

    /// What a harness's own tools may touch.
    #[derive(Clone, Copy)]
    struct Sandbox {
        mode: Option<SandboxMode>,
        workspace_access: Option<WorkspaceAccess>,
    }

    struct Tools {
        profile: Option<ToolProfile>,
        /// If not empty, the only tools that may run: names, `group:` names or patterns with `*`.
        allow: Vec<String>,
        /// Tools to add to the profile.
        also_allow: Vec<String>,
        /// Tools that may not run.
        deny: Vec<String>,
        /// Further rules, by provider or by ref.
        by_provider: BTreeMap<String, ToolRules>,
        /// Whether a harness's own tools are on.
        native: Option<bool>,
        subagents: SubagentTools,
        sandbox: SandboxTools,
        loop_detection: LoopDetection,
    }

    /// For a model that keeps making the same calls and getting the same results.
    struct LoopDetection {
        /// Default true.
        enabled: Option<bool>,
        /// From which time on the model gets a note. Default 3.
        warn_at: Option<usize>,
        /// At which time the attempt fails as `tool_loop`. Default 10.
        stop_at: Option<usize>,
    }

    struct SubagentTools {
        /// Further rules for subagents.
        tools: ToolRules,
    }

    struct SandboxTools {
        /// The tools of configured MCP servers that an agent with a sandbox gets. By default it gets none.
        tools: ToolRules,
    }

    struct ToolRules {
        profile: Option<ToolProfile>,
        /// If not empty, the only tools that may run.
        allow: Vec<String>,
        /// Tools to add to the profile.
        also_allow: Vec<String>,
        /// Tools that may not run.
        deny: Vec<String>,
    }
}

words! {
    enum ToolProfile { Minimal, Coding, Messaging, Full }

    enum SandboxMode { Off, NonMain, All }
}
