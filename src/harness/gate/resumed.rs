//! The calls that a resumed turn finds without a known result. They pass the gate before any model is asked.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::{Instrument, Span};

use super::passage::{Caller, Passage, Refusal, Review};
use crate::{
    harness::{
        registry::Registry,
        spans::{AttemptSpan, ToolSpan},
        turn::SharedTurn,
    },
    host::{CallOutcome, Invocation},
    policy::{StepReport, Steps, Unsettled, View},
    vocabulary::{Effect, Event, Failure, Fingerprint, HarnessId, Message, ToolResult},
};

/// Stands in for the attempt that made a call.
#[derive(Debug)]
struct EarlierAttempt {
    turn: Arc<SharedTurn>,
    span: AttemptSpan,
    aliases: Vec<HarnessId>,
    final_reply: Arc<Mutex<Option<String>>>,
}

/// Gives each of `calls` a result, in order, unless the turn is stopped or suspended first.
pub(crate) async fn finish_step(
    turn: &Arc<SharedTurn>,
    calls: Vec<Unsettled>,
    registry: &Registry,
    span: &Span,
) -> StepReport {
    let (journal, final_reply) = (&turn.journal, Arc::new(Mutex::new(None)));
    let mut settled = Ok(());
    for call in calls {
        let aliases = registry.get(&call.by.harness).map(|it| it.manifest.aliases.clone()).unwrap_or_default();
        let span = AttemptSpan::beneath(span, turn.hooks.captures_content);
        let caller = EarlierAttempt { turn: turn.clone(), span, aliases, final_reply: Arc::clone(&final_reply) };
        settled = settle(Arc::new(caller), call).await;
        if settled.is_err() {
            break;
        }
    }
    journal.close_calls(turn.stop.is_handed_over());
    let failure = journal.commit().await.and(settled).err();
    let final_reply: Option<String> =
        final_reply.lock().take().filter(|_| failure.is_none() && journal.close_to_steering());
    let final_reply = final_reply.map(|reply| turn.scrubber.read().scrub(&reply).into_owned());
    if let Some(reply) = final_reply.clone().filter(|reply| !reply.is_empty()) {
        journal.add_reply(Message::assistant(&reply));
        turn.events.send(Event::Text(reply)).await;
    }
    let steps = Steps::check_limit(journal.steps(), turn.context.policy().limits().steps);
    let failure = failure.or(steps.err().filter(|_| final_reply.is_none()));
    if failure.is_none() {
        journal.accept_doubt();
    }
    StepReport { failure, progress: journal.progress(), final_reply }
}

async fn settle(caller: Arc<EarlierAttempt>, mut unsettled: Unsettled) -> Result<(), Failure> {
    let turn = &caller.turn;
    let (journal, toolbox) = (&turn.journal, &turn.toolbox);
    // A deploy may have changed what the tool declares, and the more careful declaration holds.
    let spec = toolbox.find(&mut unsettled.call);
    let effect = spec.map_or(Effect::Action, |it| it.effect()).max(unsettled.effect);
    let mut may_have_run = unsettled.may_have_started && unsettled.effect != Effect::ReadOnly;
    let mut found = None;
    if effect == Effect::NativeAction {
        // Only its harness could run it, and closing the step says that it has not run if it never started.
        if may_have_run {
            journal.leave_unknown(&unsettled.call.id);
        }
        return Ok(());
    } else if may_have_run && effect == Effect::Action {
        let passage = Passage::resume(&caller, &unsettled, effect, spec);
        match turn.stop.guard(toolbox.look_up(passage.invocation())).await? {
            CallOutcome::Done(output) => found = Some(output),
            CallOutcome::NotStarted => may_have_run = false,
            CallOutcome::Unknown => {
                journal.leave_unknown(&unsettled.call.id);
                return Ok(());
            }
        }
    }
    journal.reopen(&mut unsettled, effect, may_have_run, turn.meter.spend());
    let mistake = toolbox.check_arguments(&mut unsettled.call).err();
    let passage = Passage::resume(&caller, &unsettled, effect, spec);
    if let Some(output) = found {
        return passage.finish(output, caller.tool_span(passage.invocation())).await.map(drop);
    }
    let refusal = passage.forbidden().or(mistake.map(Refusal::Mistake));
    let review = match refusal.or_else(|| passage.barred_by_doubt().filter(|_| !may_have_run)) {
        Some(refusal) => Review::Refused(refusal),
        None => passage.review().await?,
    };
    match review {
        Review::Allowed => {}
        // A refusal now would tell the model that nothing has happened.
        _ if may_have_run => {
            journal.leave_unknown(&unsettled.call.id);
            return Ok(());
        }
        Review::Refused(refusal) => {
            passage.refuse(refusal).await;
            return Ok(());
        }
        Review::Ask(time) => passage.ask(time),
    }
    passage.clear_to_start().await?;
    let span = passage.report_start().await;
    passage.may_have_started();
    let output = turn.stop.guard(toolbox.run(passage.invocation())).instrument(span.span.clone()).await?;
    passage.finish(output, span).await.map(drop)
}

impl Caller for EarlierAttempt {
    fn turn(&self) -> &Arc<SharedTurn> {
        &self.turn
    }

    fn allows(&self, invocation: &Invocation) -> bool {
        let (policy, model) = (&self.turn.context.policy().tools, &invocation.target().model);
        // A tool that is gone is the model's mistake, not a denial.
        invocation.spec.as_ref().is_none_or(|spec| policy.allows_spec(model, spec))
    }

    fn is_in_doubt(&self) -> bool {
        self.turn.journal.has_unknown_outcome()
    }

    fn view(&self) -> View {
        View::default()
    }

    fn aliases(&self) -> &[HarnessId] {
        &self.aliases
    }

    fn tool_span(&self, invocation: &Invocation) -> ToolSpan {
        self.span.tool(invocation, &self.turn)
    }

    fn end_turn_with(&self, reply: String) {
        self.final_reply.lock().get_or_insert(reply);
    }

    fn note_result(&self, _: Fingerprint, _: &ToolResult) -> Option<usize> {
        None
    }

    async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        self.turn.stop.guard(work).await
    }
}
