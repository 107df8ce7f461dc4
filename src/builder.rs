//! Puts a runtime together from the host's parts and the default adapters.

use std::{collections::HashSet, fmt, path::PathBuf, sync::Arc};

use crate::{
    adapters::{bundled::Bundled, store::MemoryStore},
    config::{Config, harness_id},
    harness::{AgentHarness, InvalidTool},
    host::{
        Classifier, Compactor, CredentialSource, Eviction, FallbackGuard, Observer, ResultMiddleware, StepGuard, Store,
        Tool, ToolGuard, ToolSource, TurnContext,
    },
    runtime::{Error, Parts, Resuming, Runtime, TurnRequest},
    vocabulary::{AgentRunResult, HostError, ToolSpec},
};

const DEFAULT_MAX_CHILDREN: usize = 32;

/// Builds a [`Runtime`]. Everything but the configuration is optional.
///
/// ```
/// use remount::tool::{Invocation, ToolOutput, ToolSpec};
/// use remount::{Config, Runtime};
/// use serde_json::json;
///
/// let shout = ToolSpec::new(
///     "shout",
///     "Repeats a text in capitals.",
///     json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}),
/// );
/// let runtime = Runtime::builder(Config::default())
///     .tool(shout, |call: Invocation| async move {
///         Ok(ToolOutput::text(call.arguments()["text"].to_string().to_uppercase()))
///     })
///     .max_turns(500)
///     .build()?;
/// # Ok::<(), remount::Error>(())
/// ```
#[must_use]
pub struct RuntimeBuilder {
    config: Config,
    parts: Parts,
    store: Option<Box<dyn Store>>,
    builtin: Option<Arc<dyn AgentHarness>>,
    harnesses: Vec<Arc<dyn AgentHarness>>,
    tools: Vec<(ToolSpec, Box<dyn Tool>)>,
    max_children: usize,
    harness_home: Option<PathBuf>,
}

impl Runtime {
    /// Starts building a runtime on this configuration.
    pub fn builder(config: Config) -> RuntimeBuilder {
        RuntimeBuilder {
            config,
            parts: Parts::default(),
            store: None,
            builtin: None,
            harnesses: Vec::new(),
            tools: Vec::new(),
            max_children: DEFAULT_MAX_CHILDREN,
            harness_home: None,
        }
        .configured_mcp_servers(true)
    }
}

impl RuntimeBuilder {
    /// Keeps sessions and pauses here, in place of a [`MemoryStore`].
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Box::new(store));
        self
    }

    /// Runs this harness as `pi`, whatever its own id. Without the `builtin` feature there is no other.
    pub fn builtin(mut self, harness: impl AgentHarness) -> Self {
        self.builtin = Some(Arc::new(harness));
        self
    }

    /// Registers a harness, together with the providers in its manifest.
    pub fn harness(mut self, harness: impl AgentHarness) -> Self {
        self.harnesses.push(Arc::new(harness));
        self
    }

    /// Offers a tool to every turn whose policy allows it.
    ///
    /// One with an odd name or schema is renamed or left out, with a [warning](Runtime::warnings).
    pub fn tool(mut self, spec: ToolSpec, tool: impl Tool) -> Self {
        self.tools.push((spec, Box::new(tool)));
        self
    }

    /// Asks `source` for more tools as each turn starts: an MCP server's, say, or a tenant's own.
    pub fn tools(mut self, source: impl ToolSource) -> Self {
        self.parts.tool_sources.push(Arc::new(source));
        self
    }

    /// Says whether turns are offered the tools of the configuration's `mcp.servers`. They are by default, if the
    /// feature `mcp` is on. Turn it off if the host runs those servers itself.
    pub fn configured_mcp_servers(mut self, offered: bool) -> Self {
        #[cfg(feature = "mcp")]
        {
            let servers = crate::adapters::mcp::ConfiguredServers::default();
            self.parts.declared_tools = Some(Box::new(move |config| servers.sources(config)));
        }
        self.parts.declared_tools.take_if(|_| !offered);
        self
    }

    /// Adds a guard for tool calls. They are asked in order, and the first denial stands.
    pub fn tool_guard(mut self, guard: impl ToolGuard) -> Self {
        self.parts.hooks.tools.guards.push(Box::new(guard));
        self
    }

    /// Adds middleware for tool results on these runtimes, by id or alias, or on all if none is named.
    pub fn result_middleware(mut self, runtimes: &[&str], middleware: impl ResultMiddleware) -> Self {
        let runtimes = runtimes.iter().map(|id| harness_id(id)).collect();
        self.parts.hooks.tools.middleware.push((runtimes, Box::new(middleware)));
        self
    }

    /// Takes keys from the host, which also says who may use the configured ones.
    pub fn credentials(mut self, source: impl CredentialSource) -> Self {
        self.parts.credentials = Some(Box::new(source));
        self
    }

    /// Adds a classifier that is asked before the built-in rules.
    pub fn classifier(mut self, classifier: impl Classifier) -> Self {
        self.parts.hooks.classifiers.push(Box::new(classifier));
        self
    }

    /// Adds a veto on moves to another harness, key or model, and on safe mode.
    pub fn fallback_guard(mut self, guard: impl FallbackGuard) -> Self {
        self.parts.fallback_guards.push(Box::new(guard));
        self
    }

    /// Adds a check of the turn's spend before each model request.
    pub fn step_guard(mut self, guard: impl StepGuard) -> Self {
        self.parts.hooks.step_guards.push(Box::new(guard));
        self
    }

    /// Has the host summarise or rewrite history when a view is compacted.
    pub fn compactor(mut self, compactor: impl Compactor) -> Self {
        self.parts.compactor = Some(Box::new(compactor));
        self
    }

    /// Adds an observer of every turn.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.parts.observers.push(Box::new(observer));
        self
    }

    /// Calls `hook` for each session that the store evicts. It runs in a task of its own, and must not block.
    pub fn on_eviction(mut self, hook: impl Fn(&Eviction) + Send + Sync + 'static) -> Self {
        self.parts.on_eviction = Some(Box::new(hook));
        self
    }

    /// Has `hook` complete the request of each stored turn that is resumed, by hand or by recovery.
    ///
    /// A request's [context](TurnRequest::context) and its own [tools](TurnRequest::tools) are not stored, and a turn
    /// that had either goes on only if it is given them again.
    ///
    /// ```
    /// use remount::{Config, Runtime};
    ///
    /// struct User(Option<String>);
    ///
    /// let builder = Runtime::builder(Config::default())
    ///     .on_resume(|turn, request| async move { Ok(request.context(User(turn.user_id))) });
    /// ```
    pub fn on_resume<Fut>(mut self, hook: impl Fn(Resuming, TurnRequest) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<TurnRequest, HostError>> + Send + 'static,
    {
        self.parts.on_resume = Some(Box::new(move |turn, request| Box::pin(hook(turn, request))));
        self
    }

    /// Puts prompts, replies, tool text and providers' error messages on spans. By default they hold none.
    pub fn capture_content(mut self, capture: bool) -> Self {
        self.parts.hooks.captures_content = capture;
        self
    }

    /// Words the end user's summary of a turn that fell short. The result holds the default wording.
    pub fn error_summary(
        mut self,
        word: impl Fn(&AgentRunResult, &TurnContext) -> String + Send + Sync + 'static,
    ) -> Self {
        self.parts.error_summary = Some(Box::new(word));
        self
    }

    /// Runs at most this many turns at once; others wait. Subagents count with their parent.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.parts.max_turns = Some(turns);
        self
    }

    /// Keeps at most this many harness processes, busy or warm. The default is 32.
    ///
    /// Each level of subagents may run one more, since their parents keep theirs while they wait.
    pub fn max_child_processes(mut self, children: usize) -> Self {
        self.max_children = children;
        self
    }

    /// Where harness programs work when a turn has no workspace for them. By default it is a temporary folder.
    pub fn harness_home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.harness_home = Some(folder.into());
        self
    }

    /// Checks the harnesses and tools. It starts nothing.
    pub fn build(self) -> Result<Runtime, Error> {
        let Self { config, mut parts, store, builtin, harnesses, tools, max_children, harness_home } = self;
        #[cfg(feature = "builtin")]
        parts.registry.set_stateless_builtin(Arc::new(crate::adapters::builtin::Builtin::new()));
        if let Some(builtin) = builtin {
            parts.registry.set_builtin(builtin);
        }
        harnesses.into_iter().try_for_each(|harness| parts.registry.register(harness))?;
        let mut names = HashSet::new();
        for (spec, tool) in tools {
            if !names.insert(spec.name().to_owned()) {
                return Err(InvalidTool { name: spec.name().into() }.into());
            }
            parts.tools = parts.tools.tool(spec, tool);
        }
        let bundled = Bundled::new(max_children, harness_home);
        let declared = Box::new(move |config: &Config| bundled.harnesses(config));
        Ok(Runtime::assemble(config, store.unwrap_or_else(|| Box::new(MemoryStore::new())), declared, parts))
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").field("store", &self.store).finish_non_exhaustive()
    }
}
