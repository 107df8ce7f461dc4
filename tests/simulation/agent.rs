//! The harnesses. All have the same [model](crate::model) behind them, or meet the fates of a dry run.

use remount::{
    Failure, HarnessId, Reason, Suppose, ToolCall, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, RouteFacts, Support},
    tool::ToolOutput,
};
use serde_json::json;

use crate::{
    faults, inspection,
    model::Model,
    record::{Note, Shared},
    setup::place,
};

pub(crate) struct Agent {
    pub(crate) id: &'static str,
    pub(crate) own_tools: OwnTools,
    pub(crate) shared: Shared,
}

#[async_trait]
impl AgentHarness for Agent {
    fn id(&self) -> HarnessId {
        self.id.into()
    }

    fn label(&self) -> &str {
        self.id
    }

    fn supports(&self, route: &RouteFacts<'_>) -> Support {
        let provider = &self.shared.ground.providers[place(route.model())];
        match provider.claimed_by.iter().position(|id| *id == self.id) {
            _ if self.id == "pi" && !provider.suits_builtin => Support::no("it does not speak this api"),
            Some(rank) => Support::Priority(-(rank as i32)),
            None if route.is_explicit() => Support::Priority(0),
            None => Support::no("it is not bound"),
        }
    }

    fn manifest(&self) -> Manifest {
        Manifest::default().own_tools(self.own_tools)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let (shared, plan, messages) = (&self.shared, attempt.plan(), attempt.messages());
        let _occupied = shared.occupy(plan.policy());
        inspection::check_plan_and_view(shared, &attempt, &messages);
        let fate = shared.get().fates.as_mut().map(|fates| (fates.pop_front(), fates.len()));
        if let Some((fate, left)) = fate {
            return meet(fate.unwrap_or(Suppose::Success), left, &attempt).await;
        }
        let prompts = inspection::prompts(&messages);
        shared.note(plan.policy(), Note::Ran(plan.observability().clone()));
        let model = Model { shared, attempt: &attempt, own_tools: self.own_tools, prompt: prompts.last().unwrap() };
        if self.id != "pi" && attempt.has_alternative() && shared.chance(shared.ground.busy) {
            return Err(model.fail(faults::busy()));
        }
        model.run().await
    }
}

/// Ends an attempt just as a dry run was told to suppose. `number` tells its call from the others'.
async fn meet(fate: Suppose, number: usize, attempt: &Attempt) -> Result<(), Failure> {
    let call = ToolCall::new("call_0", "act", json!({"label": number.to_string()}));
    let failure = match fate {
        Suppose::Failure(failure) => failure,
        Suppose::FailureAfterAction(failure) => attempt.call_tools(vec![call]).await.and(Ok(failure))?,
        Suppose::FailureAfterNativeAction(failure) => {
            attempt.report_native(call).await?.finish(ToolOutput::text("done")).await.and(Ok(failure))?
        }
        Suppose::FailureDuringAction(failure) => attempt.report_native(call).await.and(Ok(failure))?,
        _ => return attempt.text("The answer.").await,
    };
    if failure.reason() == Reason::OutputLimit {
        attempt.text("The ans").await?;
    }
    Err(failure)
}
