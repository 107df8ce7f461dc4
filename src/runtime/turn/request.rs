use std::{mem::take, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    config::{Agent, Sandbox, Thinking, ToolPolicy},
    host::{ToolSet, TurnContext},
    plan::{Trigger, TurnPolicy},
    policy::{SUMMARY_INSTRUCTIONS, refusal},
    runtime::{
        Error, TurnRequest,
        request::OwnTools,
        snapshot::{Chain, Snapshot, chain_of},
    },
    vocabulary::{
        AgentRunResult, Failure, Fingerprint, Message, ModelRef, Part, Reason, Role, SessionId, SessionKey,
        SessionState, ToolSpec, TurnId,
    },
};

/// Ids become keys in a store and attributes on spans.
const LONGEST_ID: usize = 1024;
/// Keeps a deadline within what a clock can hold.
const LONGEST_TURN: Duration = Duration::from_secs(365 * 24 * 3600);

/// A request, checked and resolved against one snapshot. Turns and dry runs both start from it.
#[derive(Debug, Clone)]
pub(super) struct ResolvedRequest {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) context: TurnContext,
    pub(super) prompt: Message,
    /// The runtime's own, until those of the sources are gathered.
    pub(super) tools: ToolSet,
    pub(super) supplied_history: Option<Arc<Vec<Message>>>,
    pub(super) idempotency_key: Option<Fingerprint>,
    pub(super) timeout: Option<Duration>,
    /// The request named no session.
    pub(super) unnamed: bool,
    /// The host's request, without the fields that have moved to those above.
    pub(super) original: TurnRequest,
    chain: Chain,
}

impl ResolvedRequest {
    pub(super) fn new(snapshot: Arc<Snapshot>, mut request: TurnRequest) -> Result<Self, Error> {
        let agent = snapshot.agent(request.agent.as_ref())?;
        let chain = requested_chain(&snapshot, agent, &request)?;
        if request.idempotency_key.is_some() && request.session.is_none() {
            return Err(Error::InvalidRequest("an idempotency key is scoped to a session, so name one".into()));
        }
        let unnamed = request.session.is_none();
        request.session = request.session.or_else(|| Some(SessionId::random()));
        let turn = request.resumes.as_ref().map_or_else(TurnId::random, |(turn, _)| turn.clone());
        let policy = policy(&snapshot, agent, &request, turn)?;
        let bytes = request.prompt.len() + request.media.iter().map(|media| media.base64().len()).sum::<usize>();
        if bytes > policy.limits.prompt_bytes {
            return Err(Error::PromptTooLarge { bytes, limit: policy.limits.prompt_bytes });
        }
        let text = (!request.prompt.trim().is_empty()).then_some(Part::Text(take(&mut request.prompt)));
        let prompt = Message::new(Role::User, text.into_iter().chain(request.media.drain(..).map(Part::Media)));
        let mut values = take(&mut request.values);
        if !request.tool_sources.is_empty() {
            values.add(OwnTools(request.tool_sources.clone()));
        }
        Ok(Self {
            prompt: prompt.scrubbed(&snapshot.scrubber).in_turn(&policy.turn),
            context: TurnContext { policy: Arc::new(policy), values, arrived: Instant::now(), is_dry_run: false },
            tools: snapshot.tools.clone(),
            supplied_history: request.history.take(),
            idempotency_key: request.idempotency_key.take().map(|key| Fingerprint::of([key])),
            timeout: request.timeout.or(agent.timeout).map(|timeout| timeout.min(LONGEST_TURN)),
            unnamed,
            original: request,
            chain,
            snapshot,
        })
    }

    /// Resolves the request again if the runtime has changed since it arrived.
    pub(super) fn follow(self: &mut Arc<Self>, current: &Arc<Snapshot>) -> Result<(), Error> {
        if Arc::ptr_eq(&self.snapshot, current) {
            return Ok(());
        }
        let agent = current.agent(self.original.agent.as_ref())?;
        let chain = requested_chain(current, agent, &self.original)?;
        let policy = Arc::new(policy(current, agent, &self.original, self.policy().turn.clone())?);
        let this = Arc::make_mut(self);
        (this.context.policy, this.chain, this.snapshot) = (policy, chain, current.clone());
        Ok(())
    }

    /// A request for a summary on this one's behalf. It has no tools, no history and a session of its own.
    pub(super) fn for_summary(&self, prompt: String, chain: Chain, time: Duration) -> Result<Self, Error> {
        let TurnRequest { tenant, agent, model, trace_id, user_id, workspace, sandbox, budget, .. } =
            self.original.clone();
        let request = TurnRequest {
            tenant,
            agent,
            model,
            trace_id,
            user_id,
            workspace,
            sandbox,
            budget,
            values: self.context.values.clone(),
            ..TurnRequest::new(prompt)
        };
        let request = request.deny_tool("*").thinking(Thinking::Off).timeout(time);
        let mut resolved = Self { chain, ..Self::new(self.snapshot.clone(), request.history(Vec::new()))? };
        // The agent's own instructions are for its answers.
        Arc::make_mut(&mut resolved.context.policy).prompt_layers = vec![SUMMARY_INSTRUCTIONS.into()];
        Ok(resolved)
    }

    pub(super) fn policy(&self) -> &TurnPolicy {
        &self.context.policy
    }

    /// Whether the host gave it a context.
    pub(super) fn has_context(&self) -> bool {
        self.context.values.iter().any(|value| !value.is::<OwnTools>())
    }

    /// The tools that policy allows this model.
    pub(super) fn tools_for<'a>(&'a self, model: &'a ModelRef) -> impl Iterator<Item = &'a ToolSpec> {
        self.tools.specs().filter(|spec| self.policy().tools.allows_spec(model, spec))
    }

    /// The result if the request is not admitted.
    pub(super) fn refusal(&self, failure: Failure) -> AgentRunResult {
        refusal(self.policy().session().id().clone(), self.policy().turn_id().clone(), failure)
    }

    pub(super) fn is_cron(&self) -> bool {
        self.policy().trigger == Trigger::Cron
    }

    /// Whether its model sees the session's stored messages.
    pub(super) fn uses_stored_history(&self) -> bool {
        self.supplied_history.is_none() && !self.is_cron()
    }

    /// The chain for a session in this state. A locked model is the whole of it.
    pub(super) fn chain_for(&self, state: &SessionState) -> Chain {
        // A request's own primary beats the session's choice.
        let choice = state.user_model.as_ref().filter(|_| self.original.model.is_none());
        let chosen = choice.and_then(|choice| {
            let agent = self.snapshot.agent(self.policy().agent()).ok()?;
            let link = self.snapshot.link(agent, choice).ok()?;
            Some((self.snapshot.config.check_choice(agent, &link.route), link))
        });
        let chain = match (chosen, self.chain.split_first()) {
            (Some((Ok(()), chosen)), Some((primary, fallbacks))) => {
                chain_of([&chosen].into_iter().chain(fallbacks).chain([primary]).cloned())
            }
            // A choice that a reload has forbidden is skipped, so that the trace says why it was not followed.
            (Some((Err(why), mut chosen)), Some((primary, _))) if chosen.route.model != primary.route.model => {
                let route = Arc::make_mut(&mut chosen.route);
                (route.disabled, route.locked) = (Some(Failure::new(Reason::Vetoed, why)), false);
                [chosen].into_iter().chain(self.chain.iter().cloned()).collect()
            }
            _ => self.chain.clone(),
        };
        let locked = state.model_selection_locked || chain.first().is_some_and(|primary| primary.route.locked);
        if locked { chain.iter().take(1).cloned().collect() } else { chain }
    }
}

fn requested_chain(snapshot: &Snapshot, agent: &Agent, request: &TurnRequest) -> Result<Chain, Error> {
    let named = |model: &String| {
        let link = snapshot.link(agent, model)?;
        let is_configured = |chain: &Chain| chain.iter().any(|own| own.route.model == link.route.model);
        // A health check of the operator's own chain is no user's choice.
        if !(request.single_attempt && snapshot.chain(agent).is_ok_and(is_configured)) {
            snapshot.config.check_choice(agent, &link.route).map_err(Error::InvalidModel)?;
        }
        Ok::<_, Error>(link)
    };
    let primary = match &request.model {
        Some(model) => named(model)?,
        None => {
            let configured = snapshot.chain(agent)?;
            let primary = configured.first().ok_or(Error::NoModel)?;
            if request.fallbacks.is_empty() {
                return Ok(configured.clone());
            }
            primary.clone()
        }
    };
    let fallbacks = request.fallbacks.iter().map(named);
    [Ok(primary)].into_iter().chain(fallbacks).collect::<Result<Vec<_>, _>>().map(chain_of)
}

fn policy(snapshot: &Snapshot, agent: &Agent, request: &TurnRequest, turn: TurnId) -> Result<TurnPolicy, Error> {
    let session = SessionKey::new(
        request.tenant.clone().unwrap_or_default(),
        request.session.clone().unwrap_or_else(SessionId::random),
    );
    if [session.tenant().as_str(), session.id().as_str()].iter().any(|id| !(1..=LONGEST_ID).contains(&id.len())) {
        return Err(Error::InvalidRequest("a tenant or session id must be 1 to 1024 bytes long".into()));
    }
    let mut policy = TurnPolicy {
        turn,
        session: if request.trigger == Trigger::Cron { session.cron_lane() } else { session },
        agent: agent.id.clone(),
        trace_id: request.trace_id.clone(),
        user_id: request.user_id.clone(),
        trigger: request.trigger,
        prompt_layers: agent.instructions.iter().chain(&request.prompt_layers).cloned().collect(),
        thinking: request.thinking.or(agent.thinking),
        output: None,
        tool_choice: None,
        context_budget: request.context_budget.or(agent.context_tokens),
        budget: agent.budget.and(request.budget),
        tools: agent.tools.clone(),
        unasked_tools: (!request.ask_tools.is_empty())
            .then(|| Arc::new(ToolPolicy::from_lists(&[], &request.ask_tools))),
        native_tools: agent.native_tools,
        loop_detection: agent.loop_detection,
        sandbox: stricter(agent.sandbox, request.sandbox),
        workspace: request.workspace.clone().or_else(|| agent.workspace.clone()),
        subagent_tools: agent.subagent_tools.clone(),
        depth: 0,
        max_depth: agent.max_subagent_depth,
        limits: *snapshot.config.limits(),
    };
    if !request.allow_tools.is_empty() || !request.deny_tools.is_empty() {
        policy.tools = Arc::new(policy.tools.and(&ToolPolicy::from_lists(&request.allow_tools, &request.deny_tools)));
    }
    request.asks.iter().try_for_each(|asks| asks.bind(&mut policy, &snapshot.tools))?;
    match &request.parent {
        Some(parent) => confine_to(parent, policy),
        None => Ok(policy),
    }
}

/// A subagent can do nothing that its parent could not.
fn confine_to(parent: &TurnPolicy, child: TurnPolicy) -> Result<TurnPolicy, Error> {
    if parent.subagent_levels_left() == 0 {
        return Err(Error::SubagentDepth(parent.max_depth));
    }
    if child.session.id() == parent.session.id() || child.session.tenant() != parent.session.tenant() {
        return Err(Error::InvalidRequest("a subagent needs a session of its own, under its parent's tenant".into()));
    }
    Ok(TurnPolicy {
        tools: Arc::new(child.tools.and(&parent.tools).and(&parent.subagent_tools)),
        unasked_tools: both(parent.unasked_tools.clone(), child.unasked_tools.clone()),
        native_tools: stricter_switch(parent.native_tools, child.native_tools),
        sandbox: stricter(parent.sandbox, child.sandbox),
        depth: parent.depth + 1,
        max_depth: parent.max_depth.min(child.max_depth),
        ..child
    })
}

pub(super) fn both(one: Option<Arc<ToolPolicy>>, other: Option<Arc<ToolPolicy>>) -> Option<Arc<ToolPolicy>> {
    one.into_iter().chain(other).reduce(|one, other| Arc::new(one.and(&other)))
}

pub(super) fn stricter_switch(one: Option<bool>, other: Option<bool>) -> Option<bool> {
    if one == Some(false) || other == Some(false) { Some(false) } else { one.and(other) }
}

pub(super) fn stricter(one: Option<Sandbox>, other: Option<Sandbox>) -> Option<Sandbox> {
    if other == Some(Sandbox::ReadOnly) { other } else { one.or(other) }
}
