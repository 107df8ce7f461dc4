//! A step's calls of the host's tools.

use std::sync::Arc;

use futures::future::join_all;
use tracing::Instrument;

use super::{
    order::{CallOrder, Place},
    passage::{Entry, Passage, Refusal, Review},
};
use crate::{
    harness::attempt::{Acting, AttemptState},
    plan::nesting,
    vocabulary::{Effect, Failure, ToolCall, ToolResult},
};

const WRITTEN_AS_TEXT: &str = "Nothing ran: you wrote this call into your reply as text. Make it as a real tool \
    call, with its arguments, or answer without it.";

struct Call {
    passage: Passage,
    place: Place,
    refusal: Option<Refusal>,
}

pub(crate) async fn call_tools(
    attempt: &Arc<AttemptState>,
    order: &CallOrder,
    calls: Vec<ToolCall>,
) -> Result<Vec<ToolResult>, Failure> {
    if calls.is_empty() {
        return attempt.life.check().map(|()| Vec::new());
    }
    calls.iter().try_for_each(nesting::check_call).map_err(|failure| attempt.life.revoke(failure))?;
    let acting = attempt.start_acting()?;
    // Each takes its place before anything is awaited, so that calls keep the order in which they came.
    let calls = calls.into_iter().map(|call| read(attempt, order, call)).collect();
    let results = attempt.life.journalled(Box::pin(run_step(attempt.clone(), calls, acting))).await?;
    attempt.check_steering()?;
    Ok(results.into_iter().map(|result| attempt.plan().transcript().show(result)).collect())
}

/// Turns markup in the finished reply into a call that fails, so that the model can be asked again.
pub(crate) async fn send_back_written_call(
    attempt: &Arc<AttemptState>,
    (at, tool): (usize, String),
) -> Result<(), Failure> {
    attempt.output.cut_text(at);
    let acting = attempt.start_acting()?;
    let passage = Passage::propose(attempt, ToolCall::new("", tool, serde_json::json!({})), Effect::Action, None);
    let refuse = async move {
        Passage::journal(passage.attempt(), &[(&passage, Entry::Refused)]).await?;
        passage.refuse(Refusal::Mistake(WRITTEN_AS_TEXT.into())).await;
        acting.finish().await
    };
    attempt.life.journalled(Box::pin(refuse)).await
}

/// Finds the call's tool, and applies policy and the schema.
fn read(attempt: &Arc<AttemptState>, order: &CallOrder, mut call: ToolCall) -> Call {
    let toolbox = &attempt.turn().toolbox;
    let spec = toolbox.find(&mut call);
    let mistake = match spec {
        Some(_) => toolbox.check_arguments(&mut call).err(),
        None => Some(no_such_tool(attempt, &call.name)),
    };
    let passage = Passage::propose(attempt, call, spec.map_or(Effect::Action, |spec| spec.effect()), spec);
    let refusal =
        spec.and_then(|_| passage.forbidden().or_else(|| passage.barred_by_doubt())).or(mistake.map(Refusal::Mistake));
    let refusal = refusal.or_else(|| passage.ruled_out_by_choice());
    let place = order.join(refusal.is_some() || spec.is_some_and(|spec| spec.is_parallel()));
    Call { passage, place, refusal }
}

fn no_such_tool(attempt: &AttemptState, name: &str) -> String {
    let offered: Vec<_> = attempt.plan().tools().specs().iter().map(|spec| spec.name()).collect();
    match &*offered {
        [] => format!("There is no tool named {name}, nor any other."),
        offered if name.trim().is_empty() => {
            format!("The call names no tool. These are the tools: {}.", offered.join(", "))
        }
        offered => format!("There is no tool named {name}. These are the tools: {}.", offered.join(", ")),
    }
}

async fn run_step(
    attempt: Arc<AttemptState>,
    mut calls: Vec<Call>,
    acting: Acting,
) -> Result<Vec<ToolResult>, Failure> {
    // The guards are asked about one call after another, so that a person sees one approval at a time.
    let mut asked = Vec::new();
    for (at, call) in calls.iter_mut().enumerate().filter(|(_, call)| call.refusal.is_none()) {
        match call.passage.review_new().await? {
            Review::Allowed => {}
            Review::Refused(refusal) => call.refusal = Some(refusal),
            Review::Ask(time) => asked.push((at, time)),
        }
    }
    // The whole step then waits, since its calls must run in order.
    asked.into_iter().for_each(|(at, time)| calls[at].passage.ask(time));
    let entry = |call: &Call| match call.refusal {
        Some(_) => Entry::Refused,
        None if call.passage.check_suspension().is_ok() && call.place.is_free() => Entry::Starting,
        None => Entry::Held,
    };
    let written: Vec<_> = calls.iter().map(|call| (&call.passage, entry(call))).collect();
    Passage::journal(&attempt, &written).await?;
    let results = join_all(calls.into_iter().map(run)).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    // A refused call that was stored beside the others needs its result there too.
    attempt.turn().journal.store().await?;
    acting.finish().await.map(|()| results)
}

async fn run(Call { passage, place, refusal }: Call) -> Result<ToolResult, Failure> {
    let turn = passage.attempt().turn();
    turn.stop.guard(place.wait()).await?;
    // An earlier call of this step may have ended in doubt.
    if let Some(refusal) = refusal.or_else(|| passage.barred_by_doubt()) {
        return Ok(passage.refuse(refusal).await);
    }
    passage.clear_to_start().await?;
    let span = passage.report_start().await;
    turn.stop.check()?;
    passage.may_have_started();
    let output = turn.stop.guard(turn.toolbox.run(passage.invocation())).instrument(span.span.clone()).await?;
    passage.finish(output, span).await
}
