//! The host's tools: `look` only reads, `put` is idempotent, `pay` can say what became of a call, and `act` cannot.

use std::time::Duration;

use remount::{
    Failure, HostError, RuntimeBuilder, ToolCall, Verdict, async_trait,
    harness::Attempt,
    tool::{CallOutcome, Invocation, Tool, ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    fleet::{Dead, Host},
    ledger::{Call, outcomes, prompt_of},
};

/// The tool of a harness's own.
pub(super) const NATIVE: &str = "shell";

pub(super) fn add(builder: RuntimeBuilder, host: &Host) -> RuntimeBuilder {
    let spec = |name| ToolSpec::new(name, "Does its work.", json!({}));
    let specs = [spec("look").read_only(), spec("put").idempotent(), spec("pay"), spec("act")];
    let builder = specs.into_iter().fold(builder, |builder, spec| builder.tool(spec, host.clone()));
    let host = host.clone();
    builder.tool_guard(move |call: Invocation| std::future::ready(host.review(&call)))
}

fn label(call: &Invocation) -> &str {
    call.arguments()["label"].as_str().unwrap()
}

fn needs_approval(call: &Invocation) -> bool {
    call.arguments()["ask"] == true
}

#[async_trait]
impl Tool for Host {
    async fn call(&self, call: Invocation) -> Result<ToolOutput, HostError> {
        self.run(&call).await.map_err(|Dead| "the process is dead".into())
    }

    async fn look_up(&self, call: Invocation) -> Result<CallOutcome, HostError> {
        self.fleet.pause().await;
        if self.alive().is_err() || call.name() != "pay" || self.fleet.strikes(15) {
            self.fleet.ledger().reach("look-up: unknown");
            return Ok(CallOutcome::Unknown);
        }
        let lease = self.lease(call.turn().policy());
        let mut ledger = self.fleet.ledger();
        let known = ledger.calls.entry(label(&call).into()).or_insert_with(|| new_call(&call));
        known.fence = known.fence.max(lease);
        let (outcome, path) = match known.effects {
            1.. if known.id == call.id() => (CallOutcome::Done(ToolOutput::text("done")), "look-up: done"),
            _ => (CallOutcome::NotStarted, "look-up: not started"),
        };
        ledger.note(format!("lease {lease}, {}: {path}", label(&call)));
        ledger.reach(path);
        Ok(outcome)
    }
}

fn new_call(call: &Invocation) -> Call {
    Call { id: call.id().into(), is_action: call.name() != "look", ..Call::default() }
}

impl Host {
    fn review(&self, call: &Invocation) -> Verdict {
        if !needs_approval(call) {
            return Verdict::Allow;
        }
        let time = Duration::from_secs(self.fleet.pick(&[4, 15]));
        if !call.is_approved() {
            let mut ledger = self.fleet.ledger();
            let approval = ledger.approvals.entry(call.id().into()).or_default();
            approval.askings += 1;
            approval.expires = approval.expires.max(Some(Instant::now() + time));
        }
        Verdict::AskWithin(time)
    }

    async fn run(&self, call: &Invocation) -> Result<ToolOutput, Dead> {
        self.alive()?;
        let lease = self.work_on(call.turn().policy());
        self.check_start(call, lease);
        self.fleet.pause().await;
        self.hazard(lease, "before an effect").await?;
        if !self.take_effect(call, lease) {
            return Ok(ToolOutput::error("a later holder of the session has taken the call over"));
        }
        self.fleet.pause().await;
        self.hazard(lease, "after an effect").await?;
        Ok(ToolOutput::text("done"))
    }

    pub(super) async fn act_natively(&self, attempt: &Attempt, label: &str, lease: usize) -> Result<(), Failure> {
        let action = attempt.report_native(ToolCall::new("call_0", NATIVE, json!({"label": label}))).await?;
        self.hazard(lease, "before an effect").await?;
        {
            let mut ledger = self.fleet.ledger();
            let known = ledger.calls.entry(label.into()).or_insert(Call { is_action: true, ..Call::default() });
            known.effects += 1;
            let is_the_first = known.effects == 1;
            ledger.require(is_the_first, label, "a native action ran twice");
            ledger.note(format!("lease {lease}: {label} has its effect natively"));
            ledger.reach("acted natively");
        }
        self.fleet.pause().await;
        self.hazard(lease, "after an effect").await?;
        action.finish(ToolOutput::text("done")).await
    }

    fn check_start(&self, call: &Invocation, lease: usize) {
        let (label, stored) = (label(call), self.fleet.transcript(call.turn().policy().session()));
        let mut ledger = self.fleet.ledger();
        ledger.note(format!("lease {lease} starts {} {label} as {}", call.name(), call.id()));
        ledger.require(outcomes(&stored).contains_key(label), label, "it started before it was journalled");
        let known = ledger.calls.entry(label.into()).or_insert_with(|| new_call(call));
        let (is_action, is_new, has_its_id) = (known.is_action, known.effects == 0, known.id == call.id());
        ledger.require(has_its_id, label, "it was repeated under another id");
        let namesakes = ledger.calls.values().filter(|other| other.id == call.id()).count();
        ledger.require(namesakes <= 1, label, "it has another call's id");
        if needs_approval(call) {
            ledger.approvals.entry(call.id().into()).or_default().starts.push(Instant::now());
            ledger.reach("ran once approved");
        }
        if is_action && ledger.leases[lease].lock.is_none() {
            // The lease can run out between a write and the call that it allows, but the next write finds that out.
            ledger.leases[lease].actions_since_lost += 1;
            let is_the_first = ledger.leases[lease].actions_since_lost == 1;
            ledger.require(is_the_first, label, "a process went on acting without its lease");
            ledger.reach("acted without its lease");
        } else if is_action && is_new {
            let is_in_doubt = ledger.is_in_doubt(prompt_of(label), &stored);
            ledger.require(!is_in_doubt, label, "an action followed an unknown outcome");
        }
    }

    /// False if a look-up has promised that it will have none.
    fn take_effect(&self, call: &Invocation, lease: usize) -> bool {
        let (label, mut ledger) = (label(call), self.fleet.ledger());
        let known = ledger.calls.get_mut(label).unwrap();
        if lease < known.fence {
            ledger.reach("look-up: fenced a frozen host");
            return false;
        }
        known.effects += 1;
        if known.effects > 1 {
            ledger.require(matches!(call.name(), "look" | "put"), label, "an action ran twice");
            ledger.reach(format!("ran again: {}", call.name()));
        }
        ledger.note(format!("lease {lease}: {label} has its effect"));
        true
    }
}
