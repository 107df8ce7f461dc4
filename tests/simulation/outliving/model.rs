//! A model that makes each call of its task that its transcript does not show, and then answers.

use std::time::Duration;

use remount::{
    Failure, HarnessId, Message, Reason, Role, ToolCall, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, RouteFacts, Support},
};
use serde_json::json;

use super::{
    fleet::{Dead, Host},
    ledger::{Task, outcomes, prompt_of},
    tools::NATIVE,
};

const TOOLS: [&str; 6] = ["act", "act", "pay", "pay", "put", "look"];
/// Only a whole answer ends with this.
const LAST_WORD: &str = " Over.";

pub(super) struct Model {
    pub(super) harness: &'static str,
    pub(super) own_tools: OwnTools,
    pub(super) host: Host,
}

pub(super) fn is_answer_to(prompt: &str, text: &str) -> bool {
    text.starts_with(prompt) && text.ends_with(LAST_WORD) && text.matches(LAST_WORD).count() == 1
}

impl From<Dead> for Failure {
    fn from(_: Dead) -> Self {
        Self::new(Reason::HostError, "the process is dead")
    }
}

#[async_trait]
impl AgentHarness for Model {
    fn id(&self) -> HarnessId {
        self.harness.into()
    }

    fn label(&self) -> &str {
        self.harness
    }

    fn supports(&self, _: &RouteFacts<'_>) -> Support {
        Support::Priority(0)
    }

    fn manifest(&self) -> Manifest {
        Manifest::default().own_tools(self.own_tools)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let policy = attempt.plan().policy();
        let prompt = policy.trace_id().unwrap();
        self.host.alive()?;
        self.check_takeover(&attempt);
        attempt.sending_prompt().await?;
        self.host.fleet.ledger().task(prompt).is_out_of_sight |= self.own_tools == OwnTools::Opaque;
        loop {
            self.host.alive()?;
            let (lease, view) = (self.host.work_on(policy), attempt.messages());
            let task = self.check_view(&attempt, &view, lease);
            self.think(lease).await?;
            if task.is_poison && outcomes(&view).keys().any(|label| prompt_of(label) == prompt) {
                self.host.kill("of its turn");
                return Err(Dead.into());
            }
            let calls = self.choose_calls(prompt, &task, &view, lease);
            if calls.is_empty() {
                // The answer names each user message that its model has seen.
                attempt.text(&format!("{prompt} has seen {}", said_by_user(&view))).await?;
                self.think(lease).await?;
                attempt.text(LAST_WORD).await?;
                self.host.fleet.ledger().task(prompt).is_out_of_sight &= self.own_tools != OwnTools::Opaque;
                return Ok(());
            } else if self.own_tools == OwnTools::Reported && calls[0].name == "act" && !is_shown(&calls[0], &view) {
                self.host.act_natively(&attempt, calls[0].arguments["label"].as_str().unwrap(), lease).await?;
            } else {
                attempt.call_tools(calls).await?;
            }
        }
    }
}

pub(super) fn said_by_user(messages: &[Message]) -> String {
    messages.iter().filter(|message| message.role() == Role::User).map(Message::text).collect()
}

fn is_shown(call: &ToolCall, view: &[Message]) -> bool {
    outcomes(view).contains_key(call.arguments["label"].as_str().unwrap())
}

impl Model {
    /// Nothing that can act may follow actions that nobody has seen.
    fn check_takeover(&self, attempt: &Attempt) {
        let (plan, lease) = (attempt.plan(), self.host.lease(attempt.plan().policy()));
        let (prompt, mut ledger) = (plan.policy().trace_id().unwrap(), self.host.fleet.ledger());
        if ledger.task(prompt).is_out_of_sight && ledger.leases[lease].lock.is_some() {
            ledger.reach("followed unseen actions");
            ledger.require(self.only_reads(attempt), prompt, "an action was offered after unseen ones");
        }
    }

    fn only_reads(&self, attempt: &Attempt) -> bool {
        self.own_tools == OwnTools::None && attempt.plan().tools().specs().iter().all(|spec| spec.is_read_only())
    }

    fn check_view(&self, attempt: &Attempt, view: &[Message], lease: usize) -> Task {
        let (plan, mut ledger) = (attempt.plan(), self.host.fleet.ledger());
        let prompt = plan.policy().trace_id().unwrap();
        ledger.note(format!("lease {lease} asks {} about {prompt}", self.harness));
        let said = said_by_user(view);
        ledger.require(said.matches(prompt).count() == 1, prompt, "its model did not see it once");
        let twice = ledger.steering.iter().any(|steering| said.matches(&steering.text).count() > 1);
        ledger.require(!twice, prompt, "its model was shown a steering message twice");
        if ledger.leases[lease].lock.is_some() && ledger.is_in_doubt(prompt, view) {
            ledger.require(self.only_reads(attempt), prompt, "an action was offered after an unknown outcome");
        }
        let task = ledger.task(prompt);
        task.reached_a_model = true;
        task.clone()
    }

    fn choose_calls(&self, prompt: &str, task: &Task, view: &[Message], lease: usize) -> Vec<ToolCall> {
        let (fleet, shown) = (&self.host.fleet, outcomes(view));
        let is_taking_over = std::mem::take(&mut fleet.ledger().leases[lease].is_taking_over);
        let is_done_action = |call: &&ToolCall| {
            let label = call.arguments["label"].as_str().unwrap();
            call.name != "look" && call.name != NATIVE && prompt_of(label) == prompt && shown[label]
        };
        // A model that takes over may not trust what it is shown. That must not repeat an action.
        if let Some(done) = view.iter().flat_map(Message::calls).filter(is_done_action).last()
            && is_taking_over
            && fleet.chance(25)
        {
            fleet.ledger().reach("asked again for an action");
            return vec![ToolCall::new("call_0", &*done.name, done.arguments.clone())];
        }
        let left = (0..task.calls).map(|n| format!("{prompt}#{n}")).filter(|label| !shown.contains_key(&**label));
        let call = |label: String| {
            let arguments = json!({"label": label, "ask": fleet.chance(fleet.odds.approval)});
            ToolCall::new("call_0", fleet.pick(&TOOLS), arguments)
        };
        left.take(fleet.pick(&[1, 1, 2, 3])).map(call).collect()
    }

    async fn think(&self, lease: usize) -> Result<(), Failure> {
        let fleet = &self.host.fleet;
        fleet.pause().await;
        self.host.hazard(lease, "in a model").await?;
        if fleet.strikes(fleet.odds.rate_limit) {
            let delay = Duration::from_secs(fleet.pick(&[8, 20]));
            Err(Failure::new(Reason::RateLimit, "injected").with_retry_after(delay).relayed())
        } else if fleet.strikes(fleet.odds.model_error) {
            Err(Failure::new(fleet.pick(&[Reason::Overloaded, Reason::StreamCut, Reason::HarnessCrashed]), "injected"))
        } else {
            Ok(())
        }
    }
}
