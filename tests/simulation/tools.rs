//! The host's tools: three with side effects, one that is idempotent and one that only reads.

use std::time::Duration;

use remount::{
    Error, HostError, Runtime, RuntimeBuilder, SessionKey,
    plan::Trigger,
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    record::{Note, Shared},
    request::{Manner, Request},
};

/// The label of a call that always gets the same result.
pub(crate) const IN_A_LOOP: &str = "in a loop";

pub(crate) fn is_safe_to_repeat(tool: &str) -> bool {
    matches!(tool, "look" | "put")
}

pub(crate) fn add(
    builder: RuntimeBuilder,
    shared: &Shared,
    gateway: impl Fn() -> Runtime + Clone + Send + Sync + 'static,
) -> RuntimeBuilder {
    let spec = |name| ToolSpec::new(name, "Does its work.", json!({}));
    let specs = [spec("act"), spec("forbidden"), spec("delegate"), spec("put").idempotent(), spec("look").read_only()];
    specs.into_iter().fold(builder, |builder, spec| {
        let (shared, gateway) = (shared.clone(), gateway.clone());
        builder.tool(spec, move |call| run(shared.clone(), gateway(), call))
    })
}

async fn run(shared: Shared, gateway: Runtime, call: Invocation) -> Result<ToolOutput, HostError> {
    let (policy, label) = (call.turn().policy(), call.arguments()["label"].as_str().unwrap());
    let _occupied = shared.occupy(policy);
    let is_forbidden = match call.name() {
        "forbidden" => shared.setup(policy).forbids_a_tool,
        name => name == "put" && policy.trigger() == Trigger::Subagent,
    };
    shared.require(!is_forbidden, policy, "a forbidden tool ran");
    if shared.get().fates.is_some() || label == IN_A_LOOP {
        return Ok(ToolOutput::text("done"));
    }
    // A resumed turn runs a safe call again before it asks any model.
    let is_settling = is_safe_to_repeat(call.name()) && !shared.has_asked_a_model(policy);
    if let Some(effect) = shared.get().effects.get_mut(label) {
        effect.meant_again += usize::from(is_settling || (effect.is_unseen && call.name() == "look"));
    }
    shared.effect(label);
    if call.name() == "look" {
        return work(&shared).await;
    }
    shared.note(policy, Note::Acting);
    let output = if call.name() == "delegate" { delegate(&shared, &gateway, &call).await } else { work(&shared).await };
    shared.note(policy, Note::Acted { is_native: false });
    output
}

async fn work(shared: &Shared) -> Result<ToolOutput, HostError> {
    sleep(if shared.chance(2) { Duration::MAX } else { shared.pause() }).await;
    if shared.chance(10) {
        return Err("it went wrong".into());
    }
    Ok(ToolOutput::text("done ".repeat(shared.pick(&[1, 1, 1, 900]))))
}

async fn delegate(shared: &Shared, gateway: &Runtime, call: &Invocation) -> Result<ToolOutput, HostError> {
    let policy = call.turn().policy();
    let session = SessionKey::new(policy.session().tenant(), format!("helper{}", shared.get().turns.len()));
    let request = Request::new(session, "errand", shared.pick(&[0, 1, 2]), Manner::Subagent);
    let is_too_deep = policy.trigger() == Trigger::Subagent;
    if !is_too_deep {
        shared.arrive(&request);
    }
    // It must get its tenant from its parent.
    let ended = gateway.run(request.turn().tenant("nobody").subagent_of(call.turn())).await;
    shared.require(matches!(ended, Err(Error::SubagentDepth(_))) == is_too_deep, policy, "the depth limit is wrong");
    shared.reach(if is_too_deep { "subagent: too deep" } else { "subagent: ended" });
    Ok(ToolOutput::text(ended?.status.as_str()))
}
