//! A request as an unfinished turn keeps it, and the policy under which it goes on.

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::request::{ResolvedRequest, both, stricter, stricter_switch};
use crate::{
    config::{Budget, Sandbox, Thinking, ToolPolicy},
    harness::RecordSource,
    host::StoreError,
    plan::{Trigger, TurnPolicy},
    policy::Resumer,
    runtime::{Error, TurnRequest, asks::Asks},
    vocabulary::{AgentId, Message, OpenState, SessionKey, TurnRecord},
};

/// Its serde form is part of the stored format. The prompt is not here, but in the transcript.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::runtime) struct StoredRequest {
    agent: Option<AgentId>,
    model: Option<String>,
    fallbacks: Vec<String>,
    single_attempt: bool,
    history: Option<Vec<Message>>,
    instructions: Vec<String>,
    thinking: Option<Thinking>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    asks: Option<Box<Asks>>,
    context_budget: Option<u32>,
    timeout: Option<Duration>,
    trace_id: Option<String>,
    user_id: Option<String>,
    trigger: Trigger,
    unnamed: bool,
    pub(super) had_context: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) had_tools: bool,
    tools: Arc<ToolPolicy>,
    subagent_tools: Arc<ToolPolicy>,
    unasked_tools: Option<Arc<ToolPolicy>>,
    native_tools: Option<bool>,
    budget: Budget,
    sandbox: Option<Sandbox>,
    workspace: Option<PathBuf>,
    depth: u32,
    max_depth: u32,
    steps: usize,
}

impl RecordSource for ResolvedRequest {
    fn encode(&self) -> Arc<str> {
        let (policy, original, scrubber) = (self.policy(), &self.original, &self.snapshot.scrubber);
        let scrubbed = |history: &[Message]| history.iter().map(|it| it.clone().scrubbed(scrubber)).collect();
        let stored = StoredRequest {
            agent: policy.agent.clone(),
            model: original.model.clone(),
            fallbacks: original.fallbacks.clone(),
            single_attempt: original.single_attempt,
            history: self.supplied_history.as_deref().map(|history| scrubbed(history)),
            instructions: original.prompt_layers.iter().map(|layer| scrubber.scrub(layer).into_owned()).collect(),
            thinking: policy.thinking,
            asks: original.asks.clone().map(|mut asks| {
                let stops = asks.generation.stop.iter_mut().flatten();
                stops.chain(&mut asks.schema).for_each(|text| _ = scrubber.scrub_string(text));
                asks
            }),
            context_budget: policy.context_budget,
            timeout: original.timeout,
            trace_id: policy.trace_id.clone(),
            user_id: policy.user_id.clone(),
            trigger: policy.trigger,
            unnamed: self.unnamed,
            had_context: self.has_context(),
            had_tools: !original.tool_sources.is_empty(),
            tools: policy.tools.clone(),
            subagent_tools: policy.subagent_tools.clone(),
            unasked_tools: policy.unasked_tools.clone(),
            native_tools: policy.native_tools,
            budget: policy.budget,
            sandbox: policy.sandbox,
            workspace: policy.workspace.as_deref().map(PathBuf::from),
            depth: policy.depth,
            max_depth: policy.max_depth,
            steps: policy.limits.steps,
        };
        // Only a workspace whose name is not Unicode fails. Such a turn runs, and says so if it is to be resumed.
        serde_json::to_string(&stored).unwrap_or_default().into()
    }

    fn when_orphaned(&self) -> Option<OpenState> {
        // Nobody would read a subagent's answer, since its parent has died with it.
        self.original.parent.is_none().then_some(OpenState::Interrupted)
    }
}

impl StoredRequest {
    pub(in crate::runtime) fn of(record: &TurnRecord) -> Result<Self, StoreError> {
        // Serde's own message would quote the stored text.
        serde_json::from_str(&record.request)
            .map_err(|_| StoreError::Damaged(format!("the request of the turn {} cannot be read", record.turn)))
    }

    /// The request that goes on with the turn.
    pub(in crate::runtime) fn into_request(
        self,
        session: &SessionKey,
        record: &TurnRecord,
        by: Resumer,
    ) -> TurnRequest {
        TurnRequest {
            tenant: Some(session.tenant().clone()),
            session: Some(session.id().clone()),
            agent: self.agent,
            model: self.model,
            fallbacks: self.fallbacks,
            single_attempt: self.single_attempt,
            history: self.history.map(Arc::new),
            prompt_layers: self.instructions.into_iter().map(Arc::from).collect(),
            thinking: self.thinking,
            asks: self.asks,
            context_budget: self.context_budget,
            timeout: self.timeout,
            trace_id: self.trace_id,
            user_id: self.user_id,
            trigger: self.trigger,
            resumes: Some((record.turn.clone(), by)),
            ..TurnRequest::default()
        }
    }

    /// Makes `request` that of the stored turn. It may do only what both its stored policy and today's allow.
    pub(super) fn confine(self, request: &mut ResolvedRequest, record: &TurnRecord) -> Result<(), Error> {
        let today = request.policy();
        let mut limits = today.limits;
        limits.steps = limits.steps.min(self.steps);
        let mut policy = TurnPolicy {
            turn: record.turn.clone(),
            tools: Arc::new(today.tools.and(&self.tools)),
            subagent_tools: Arc::new(today.subagent_tools.and(&self.subagent_tools)),
            unasked_tools: both(today.unasked_tools.clone(), self.unasked_tools),
            native_tools: stricter_switch(today.native_tools, self.native_tools),
            budget: today.budget.and(self.budget),
            sandbox: stricter(today.sandbox, self.sandbox),
            // An approved call must run where it was asked for.
            workspace: self.workspace.map(Arc::from).or_else(|| today.workspace.clone()),
            depth: today.depth.max(self.depth),
            max_depth: today.max_depth.min(self.max_depth),
            limits,
            ..today.clone()
        };
        // A repeat of the key need not say again what form the answer is to have.
        if let Some(stored) = self.asks {
            let asks = Box::new(stored.and(request.original.asks.as_deref()));
            request.original.asks.insert(asks).bind(&mut policy, &request.tools)?;
        }
        request.context.policy = Arc::new(policy);
        request.unnamed = self.unnamed && request.original.resumes.is_some();
        Ok(())
    }
}
