use std::{any::Any, fmt, path::Path, sync::Arc, time::Duration};

use super::asks::Asks;
use crate::{
    config::{Budget, Generation, Sandbox, Thinking, ToolChoice},
    host::{Tool, ToolSet, ToolSource, TurnContext, Values},
    plan::{Trigger, TurnPolicy},
    policy::Resumer,
    vocabulary::{AgentId, Dollars, Media, Message, SessionId, SessionKey, TenantId, ToolSpec, TurnId},
};

/// One turn to run. Only the prompt is required.
///
/// ```
/// use remount::TurnRequest;
///
/// let request = TurnRequest::new("How many errors were there today?")
///     .tenant("acme")
///     .session("chat-7")
///     .idempotency_key("message-1042")
///     .instructions("Answer in one sentence.");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct TurnRequest {
    pub(super) prompt: String,
    pub(super) media: Vec<Media>,
    pub(super) tenant: Option<TenantId>,
    pub(super) session: Option<SessionId>,
    pub(super) agent: Option<AgentId>,
    pub(super) model: Option<String>,
    pub(super) fallbacks: Vec<String>,
    pub(super) single_attempt: bool,
    pub(super) idempotency_key: Option<String>,
    pub(super) history: Option<Arc<Vec<Message>>>,
    pub(super) prompt_layers: Vec<Arc<str>>,
    pub(super) thinking: Option<Thinking>,
    pub(super) asks: Option<Box<Asks>>,
    pub(super) context_budget: Option<u32>,
    pub(super) budget: Budget,
    pub(super) allow_tools: Vec<String>,
    pub(super) deny_tools: Vec<String>,
    pub(super) ask_tools: Vec<String>,
    pub(super) workspace: Option<Arc<Path>>,
    pub(super) sandbox: Option<Sandbox>,
    pub(super) timeout: Option<Duration>,
    pub(super) trace_id: Option<String>,
    pub(super) user_id: Option<String>,
    pub(super) trigger: Trigger,
    pub(super) parent: Option<Arc<TurnPolicy>>,
    pub(super) values: Values,
    pub(super) tool_sources: Vec<Arc<dyn ToolSource>>,
    pub(super) accepts_discard: bool,
    /// The stored turn that this goes on with, in place of a prompt.
    pub(super) resumes: Option<(TurnId, Resumer)>,
}

/// A request's own tools, which travel among its values so that its subagents get them too.
pub(super) struct OwnTools(pub(super) Vec<Arc<dyn ToolSource>>);

/// A stored turn that is about to go on. See [`RuntimeBuilder::on_resume`](crate::RuntimeBuilder::on_resume).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resuming {
    /// Its session and tenant.
    pub session: SessionKey,
    /// Its id.
    pub turn: TurnId,
    /// Its agent, unless it runs on the defaults.
    pub agent: Option<AgentId>,
    /// What its request gave to [`TurnRequest::user_id`].
    pub user_id: Option<String>,
    /// What its request gave to [`TurnRequest::trace_id`].
    pub trace_id: Option<String>,
}

impl Resuming {
    pub(super) fn new(session: &SessionKey, turn: &TurnId, request: &TurnRequest) -> Self {
        let (agent, user_id, trace_id) = (request.agent.clone(), request.user_id.clone(), request.trace_id.clone());
        Self { session: session.clone(), turn: turn.clone(), agent, user_id, trace_id }
    }
}

impl TurnRequest {
    /// A turn that answers `prompt`, in a new session, on the default agent.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// Attaches an image or other file to the prompt.
    pub fn media(mut self, media: Media) -> Self {
        self.media.push(media);
        self
    }

    /// Names the session's owner.
    pub fn tenant(mut self, tenant: impl Into<TenantId>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Continues this session. Its turns run one at a time, in order.
    pub fn session(mut self, session: impl Into<SessionId>) -> Self {
        self.session = Some(session.into());
        self
    }

    /// Uses this agent's models and policy.
    pub fn agent(mut self, agent: impl Into<AgentId>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// Starts the request's own chain with this ref or alias, in place of the agent's whole chain.
    /// `modelPolicy.allow` must admit it, and each [fallback](Self::fallback).
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Adds to the request's own fallbacks, which replace the agent's.
    pub fn fallback(mut self, model: impl Into<String>) -> Self {
        self.fallbacks.push(model.into());
        self
    }

    /// Makes one attempt on the first model, whatever is paused, and nothing after it: a health check.
    /// As in any turn, it can set or end a pause, and the built-in may stand in for a harness that is
    /// disabled or missing. It may name a model of the agent's chain that `modelPolicy.allow` leaves out.
    pub fn single_attempt(mut self) -> Self {
        self.single_attempt = true;
        self
    }

    /// Makes a repeat of this request, in the same session, get the first result, be refused, or continue a first
    /// turn that did not finish.
    /// The request must name its [session](Self::session).
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.idempotency_key = Some(key.into());
        self
    }

    /// Shows the model this history in place of the stored one, for a host that keeps its own.
    ///
    /// [`messages`](crate::AgentRunResult::messages) holds what to append. The turn is still journalled:
    /// after a crash, [`Session::history`](crate::Session::history) has the calls that it made.
    pub fn history(mut self, history: impl Into<Arc<Vec<Message>>>) -> Self {
        self.history = Some(history.into());
        self
    }

    /// Adds a layer to the system prompt, after the agent's own `instructions`.
    pub fn instructions(mut self, layer: impl Into<Arc<str>>) -> Self {
        self.prompt_layers.push(layer.into());
        self
    }

    /// Sets the thinking level, for models that reason.
    pub fn thinking(mut self, level: Thinking) -> Self {
        self.thinking = Some(level);
        self
    }

    /// Keeps the messages of each model request to about this many tokens.
    pub fn context_budget(mut self, tokens: u32) -> Self {
        self.context_budget = Some(tokens);
        self
    }

    /// Ends the turn as `budget`, before its next model request, once it has cost this many US dollars.
    ///
    /// It cannot raise the agent's limit. Requests to a model whose price is unknown count as free.
    pub fn max_cost(mut self, dollars: impl Into<Dollars>) -> Self {
        self.budget.max_cost = Some(dollars.into());
        self
    }

    /// As [`max_cost`](Self::max_cost), for the sum of input and output tokens over all its requests.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.budget.max_tokens = Some(tokens);
        self
    }

    /// Offers this turn a tool beside the runtime's, under the same policy and guards.
    pub fn tool(self, spec: ToolSpec, tool: impl Tool) -> Self {
        self.tools(ToolSet::new().tool(spec, tool))
    }

    /// As [`tool`](Self::tool), for a [`ToolSet`], an MCP server or any other source.
    ///
    /// They are not stored: a resumed turn [must be given them again](crate::RuntimeBuilder::on_resume).
    pub fn tools(mut self, source: impl ToolSource) -> Self {
        self.tool_sources.push(Arc::new(source));
        self
    }

    /// Narrows the configured policy to tools that match one of the patterns given this way.
    pub fn allow_tool(mut self, pattern: impl Into<String>) -> Self {
        self.allow_tools.push(pattern.into());
        self
    }

    /// Forbids the tools that match this name, group or `*` pattern.
    pub fn deny_tool(mut self, pattern: impl Into<String>) -> Self {
        self.deny_tools.push(pattern.into());
        self
    }

    /// Has each call of the tools that match this name, group or `*` pattern wait for approval, as
    /// [`Verdict::Ask`](crate::Verdict::Ask) does. Unlike a guard, it stays with the turn wherever that is resumed.
    pub fn require_approval(mut self, pattern: impl Into<String>) -> Self {
        self.ask_tools.push(pattern.into());
        self
    }

    /// Sets the folder that the turn works in.
    pub fn workspace(mut self, folder: impl AsRef<Path>) -> Self {
        self.workspace = Some(folder.as_ref().into());
        self
    }

    /// Confines a harness's own tools. It cannot loosen the agent's sandbox.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = Some(sandbox);
        self
    }

    /// Bounds the whole turn, waiting included, in place of the agent's `timeoutSeconds`.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Puts the host's own id for this request on the turn's spans.
    pub fn trace_id(mut self, id: impl Into<String>) -> Self {
        self.trace_id = Some(id.into());
        self
    }

    /// Puts the end user's id on the turn's spans.
    pub fn user_id(mut self, id: impl Into<String>) -> Self {
        self.user_id = Some(id.into());
        self
    }

    /// Carries a value to the host's tools, guards and credential source: [`TurnContext::get`].
    ///
    /// A request carries one value of each type. A second of the same type replaces the first.
    pub fn context(mut self, value: impl Any + Send + Sync) -> Self {
        self.values.add(value);
        self
    }

    /// Makes this a scheduled turn. It runs beside its session, and neither sees nor changes that
    /// session's history and overrides.
    pub fn cron(mut self) -> Self {
        self.trigger = Trigger::Cron;
        self
    }

    /// Makes this a subagent of the turn that a tool is running in.
    ///
    /// It has its own session, and inherits the parent's tenant, agent, context, workspace and
    /// sandbox. Its tools are the parent's, narrowed by `tools.subagents`.
    pub fn subagent_of(mut self, parent: &TurnContext) -> Self {
        let policy = &parent.policy;
        self.trigger = Trigger::Subagent;
        self.tenant = Some(policy.session.tenant().clone());
        self.agent = self.agent.or_else(|| policy.agent.clone());
        self.workspace = self.workspace.or_else(|| policy.workspace.clone());
        self.trace_id = self.trace_id.or_else(|| policy.trace_id.clone());
        self.user_id = self.user_id.or_else(|| policy.user_id.clone());
        self.values.inherit(&parent.values);
        self.tool_sources.splice(..0, parent.get::<OwnTools>().into_iter().flat_map(|own| own.0.iter().cloned()));
        self.parent = Some(policy.clone());
        self
    }

    /// Promises to handle [`Event::Discard`](crate::Event::Discard), which lets a streamed turn
    /// fall back after it has shown text. Without it such a turn ends `partial`.
    pub fn accept_discard(mut self) -> Self {
        self.accepts_discard = true;
        self
    }
}

/// The form of the answer, and how it is written. Each holds on every model of the chain, and after a resume.
///
/// A sampling setting replaces the configuration's. Where a model or harness refuses one, it is left out, and the
/// attempt's [`adjustments`](crate::TraceEntry::adjustments) say so.
impl TurnRequest {
    /// Asks for an answer that fits this JSON Schema, and puts it in the result's [`output`](crate::AgentRunResult::output).
    ///
    /// An answer that does not fit goes back to the model once. A second fails the attempt as `malformed_output`.
    #[cfg(feature = "tool-schemas")]
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        let asks = self.asks.get_or_insert_default();
        (asks.schema, asks.type_check) = (Some(schema.to_string()), None);
        self
    }

    /// As [`output_schema`](Self::output_schema), for an answer that [parses](crate::AgentRunResult::parse) as a `T`.
    #[cfg(feature = "typed")]
    pub fn output<T: schemars::JsonSchema + serde::de::DeserializeOwned>(self) -> Self {
        let mut this = self.output_schema(crate::plan::schema_of::<T>());
        this.asks.get_or_insert_default().type_check = Some(crate::plan::check_type::<T>);
        this
    }

    /// Says whether the turn's first step must call a tool: `"auto"`, `"none"`, `"required"`, or a tool's name.
    ///
    /// Later steps are free, also on a model that takes over. An answer in place of a required call goes back to the
    /// model once. A second fails the attempt as `tool_failures`.
    pub fn tool_choice(self, choice: impl Into<ToolChoice>) -> Self {
        self.generating(|it| it.tool_choice = Some(choice.into()))
    }

    /// Caps the output tokens of each model request.
    pub fn max_output_tokens(self, tokens: u32) -> Self {
        self.generating(|it| it.max_tokens = Some(tokens))
    }

    /// Sets how random the choice of each token is, from 0 up.
    pub fn temperature(self, temperature: f64) -> Self {
        self.generating(|it| it.temperature = Some(temperature))
    }

    /// Draws each token from the likeliest, up to this share of probability.
    pub fn top_p(self, share: f64) -> Self {
        self.generating(|it| it.top_p = Some(share))
    }

    /// Draws each token from this many of the likeliest.
    pub fn top_k(self, tokens: u32) -> Self {
        self.generating(|it| it.top_k = Some(tokens.into()))
    }

    /// Penalises a token for each earlier use, by -2 to 2.
    pub fn frequency_penalty(self, penalty: f64) -> Self {
        self.generating(|it| it.frequency_penalty = Some(penalty))
    }

    /// Penalises a token that has been used at all, by -2 to 2.
    pub fn presence_penalty(self, penalty: f64) -> Self {
        self.generating(|it| it.presence_penalty = Some(penalty))
    }

    /// Seeds the sampler.
    pub fn seed(self, seed: i64) -> Self {
        self.generating(|it| it.seed = Some(seed))
    }

    /// Adds a text at which the model stops writing.
    pub fn stop(self, text: impl Into<String>) -> Self {
        self.generating(|it| it.stop.get_or_insert_default().push(text.into()))
    }

    fn generating(mut self, change: impl FnOnce(&mut Generation)) -> Self {
        change(&mut self.asks.get_or_insert_default().generation);
        self
    }
}

impl From<&str> for TurnRequest {
    fn from(prompt: &str) -> Self {
        Self::new(prompt)
    }
}

impl From<String> for TurnRequest {
    fn from(prompt: String) -> Self {
        Self::new(prompt)
    }
}

/// Leaves out the prompt, which is the user's.
impl fmt::Debug for TurnRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnRequest")
            .field("tenant", &self.tenant)
            .field("session", &self.session)
            .field("agent", &self.agent)
            .field("model", &self.model)
            .field("trigger", &self.trigger)
            .finish_non_exhaustive()
    }
}
