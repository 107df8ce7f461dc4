//! One call's way through the gate. Host tools and a harness's own share it.

use std::{sync::Arc, time::Duration};

use super::marks::handed_back_mark;
use crate::{
    harness::{
        attempt::{AttemptState, StepEnd},
        journal::RecordedAction,
        spans::ToolSpan,
        turn::SharedTurn,
    },
    host::{Invocation, ToolOutput},
    policy::{Unsettled, View, call_digest},
    vocabulary::{
        Answer, Effect, Event, Failure, Fingerprint, HarnessId, OpenState, Part, PendingCall, Reason, ToolCall,
        ToolResult, ToolSpec,
    },
};

const IN_DOUBT: &str = "The call was not run: an earlier call has an unknown outcome, so no action may follow.";

/// Who has made a call: a running attempt, or one of an earlier run of the turn.
pub(super) trait Caller {
    fn turn(&self) -> &Arc<SharedTurn>;

    /// Whether policy allows the call.
    fn allows(&self, invocation: &Invocation) -> bool;

    /// Whether an unknown outcome bars further actions.
    fn is_in_doubt(&self) -> bool;

    /// What its model was shown.
    fn view(&self) -> View;

    /// The other names of its harness.
    fn aliases(&self) -> &[HarnessId];

    fn tool_span(&self, invocation: &Invocation) -> ToolSpan;

    /// Notes the reply with which a tool ends the turn. The first one stands.
    fn end_turn_with(&self, reply: String);

    /// Notes the result of a call that was no mistake. Returns how often it has come, if that is worth a note.
    fn note_result(&self, call: Fingerprint, result: &ToolResult) -> Option<usize>;

    /// Runs `work`, unless the caller or the turn ends first.
    async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure>;
}

impl Caller for AttemptState {
    fn turn(&self) -> &Arc<SharedTurn> {
        &self.life.setup.turn
    }

    fn allows(&self, invocation: &Invocation) -> bool {
        match &invocation.spec {
            Some(spec) => self.plan().allows_tool(spec),
            None => self.plan().allows_native_tool(invocation.name()),
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.turn().journal.has_accepted_doubt()
    }

    fn view(&self) -> View {
        self.requests.view()
    }

    fn aliases(&self) -> &[HarnessId] {
        &self.life.setup.manifest.aliases
    }

    fn tool_span(&self, invocation: &Invocation) -> ToolSpan {
        self.life.tool_span(invocation)
    }

    fn end_turn_with(&self, reply: String) {
        self.end_turn_with(reply);
    }

    fn note_result(&self, call: Fingerprint, result: &ToolResult) -> Option<usize> {
        self.note_result(call, result)
    }

    async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let done = tokio::select! {
            biased;
            () = self.life.ended() => None,
            done = work => Some(done),
        };
        self.turn().stop.check().and(self.life.check())?;
        done.ok_or_else(|| Failure::new(Reason::Cancelled, "the attempt has ended"))
    }
}

#[derive(Debug)]
pub(super) struct Passage<C = AttemptState> {
    caller: Arc<C>,
    invocation: Invocation,
    digest: Fingerprint,
    effect: Effect,
}

/// What the guards make of a call.
pub(super) enum Review {
    Allowed,
    Refused(Refusal),
    /// It needs approval within this time.
    Ask(Duration),
}

/// How a step's call is entered in the journal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Refused,
    /// It must wait, for approval or for the calls before it.
    Held,
    Starting,
}

/// Why a call does not run. Each holds what the model is told.
pub(super) enum Refusal {
    /// The model must mend the call.
    Mistake(String),
    /// Policy or a guard says no.
    Denial(String),
    /// An earlier attempt has done this already.
    AlreadyDone(ToolOutput),
}

impl Passage {
    /// Enters the call in the journal as proposed.
    pub(super) fn propose(
        attempt: &Arc<AttemptState>,
        mut call: ToolCall,
        effect: Effect,
        spec: Option<&ToolSpec>,
    ) -> Self {
        let (turn, digest) = (&attempt.life.setup.turn, call_digest(&call));
        let invocation = Invocation {
            id: turn.journal.propose(&mut call, digest, effect).into(),
            call: Arc::new(call),
            turn: turn.context.clone(),
            target: attempt.plan().target.clone(),
            native: effect == Effect::NativeAction,
            approved: false,
            spec: spec.cloned().map(Arc::new),
            progress: Some(Arc::<SharedTurn>::downgrade(turn)),
        };
        Self { caller: attempt.clone(), invocation, digest, effect }
    }

    pub(super) fn attempt(&self) -> &Arc<AttemptState> {
        &self.caller
    }

    /// The refusal of a call that the tool choice rules out. Any other call meets the choice, and so ends it.
    pub(super) fn ruled_out_by_choice(&self) -> Option<Refusal> {
        self.caller.plan().choose(&self.invocation.call.name).err().map(Refusal::Mistake)
    }

    /// As [`review`](Self::review), after making sure that the call repeats no earlier attempt's action unknowingly.
    pub(super) async fn review_new(&self) -> Result<Review, Failure> {
        let (journal, id) = (&self.caller.turn().journal, &self.invocation.call.id);
        let already_done = |earlier| Review::Refused(Refusal::AlreadyDone(recorded_output(earlier)));
        if let Some(earlier) = journal.hold_back(id, false) {
            return Ok(already_done(earlier));
        }
        journal.await_approval(id);
        Ok(match self.review().await? {
            ask @ Review::Ask(_) if self.effect == Effect::Idempotent => {
                journal.hold_back(id, true).map_or(ask, already_done)
            }
            review => review,
        })
    }

    /// Ends the step's output with these calls. Unless all are refused, they are in the store when this returns.
    pub(super) async fn journal(attempt: &Arc<AttemptState>, calls: &[(&Self, Entry)]) -> Result<(), Failure> {
        let journal = &attempt.turn().journal;
        for (call, entry) in calls {
            match entry {
                Entry::Refused => journal.rule_out(&call.invocation.call.id),
                // A read need not be told from one that has started. An idempotent call must, or it would be
                // made for the first time after an unknown outcome.
                Entry::Held if call.effect != Effect::ReadOnly || journal.is_suspended() => {
                    journal.hold(&call.invocation.call.id);
                }
                Entry::Held | Entry::Starting => {}
            }
        }
        let is_kept = calls.iter().any(|(_, entry)| *entry != Entry::Refused);
        let written = calls.iter().map(|(call, _)| ToolCall::clone(&call.invocation.call));
        attempt.journal_step(written.collect(), if is_kept { StepEnd::Whole } else { StepEnd::CallsRefused }).await?;
        if is_kept {
            let acts = calls.iter().any(|(call, entry)| *entry == Entry::Starting && call.effect != Effect::ReadOnly);
            journal.commit_calls(acts).await?;
            attempt.output.text_is_stored();
        }
        Ok(())
    }
}

impl<C: Caller> Passage<C> {
    /// For a call that an earlier run has journalled.
    pub(super) fn resume(caller: &Arc<C>, unsettled: &Unsettled, effect: Effect, spec: Option<&ToolSpec>) -> Self {
        let (turn, call) = (caller.turn(), &unsettled.call);
        let invocation = Invocation {
            id: turn.journal.invocation_id(unsettled.number).into(),
            call: Arc::new(call.clone()),
            turn: turn.context.clone(),
            target: unsettled.by.clone(),
            native: false,
            approved: turn.journal.answer_for(&call.id) == Some(Answer::Approved),
            spec: spec.cloned().map(Arc::new),
            progress: Some(Arc::<SharedTurn>::downgrade(turn)),
        };
        Self { caller: caller.clone(), invocation, digest: call_digest(call), effect }
    }

    pub(super) fn invocation(&self) -> &Invocation {
        &self.invocation
    }

    pub(super) fn is(&self, call: &ToolCall) -> bool {
        self.digest == call_digest(call)
    }

    /// Why policy forbids the call, if it does.
    pub(super) fn forbidden(&self) -> Option<Refusal> {
        let why = || format!("The tool {} is not allowed here.", self.invocation.call.name);
        (!self.caller.allows(&self.invocation)).then(|| Refusal::Denial(why()))
    }

    /// The refusal of an action that would follow an unknown outcome.
    pub(super) fn barred_by_doubt(&self) -> Option<Refusal> {
        let is_barred = self.effect != Effect::ReadOnly && self.caller.is_in_doubt();
        is_barred.then(|| Refusal::Denial(IN_DOUBT.into()))
    }

    /// Decides on a call that policy allows. `Err` if the caller ends while a guard is being asked.
    pub(super) async fn review(&self) -> Result<Review, Failure> {
        let (turn, call) = (self.caller.turn(), &self.invocation.call);
        let deny = |why| Ok(Review::Refused(Refusal::Denial(why)));
        if let Some(Answer::Denied(why)) = turn.journal.answer_for(&call.id) {
            return deny(format!("The call to {} was refused: {why}", call.name));
        }
        let view = self.caller.view();
        if let Some(why) = turn.journal.read(|own| handed_back_mark(&call.arguments, &view, own)) {
            return deny(why.into());
        }
        match self.caller.while_open(turn.hooks.tools.ask_guards(&self.invocation)).await? {
            Ok(time) => Ok(time.map_or(Review::Allowed, Review::Ask)),
            Err(why) => deny(why),
        }
    }

    /// Suspends the turn until the call is decided.
    pub(super) fn ask(&self, time: Duration) {
        let (turn, Invocation { id, call, .. }) = (self.caller.turn(), &self.invocation);
        let mut arguments = call.arguments.clone();
        turn.scrubber.read().scrub_json(&mut arguments);
        let expires = turn.clock.now() + time;
        turn.journal.ask(&call.id, PendingCall { id: id.to_string(), name: call.name.clone(), arguments, expires });
    }

    /// `Err` if the turn may start no call now.
    pub(super) fn check_suspension(&self) -> Result<(), Failure> {
        let turn = self.caller.turn();
        turn.stop.check()?;
        if turn.stop.is_draining() {
            turn.journal.suspend(OpenState::Interrupted);
        }
        turn.journal.suspension().map_or(Ok(()), Err)
    }

    /// Returns once the store knows that the call may start.
    pub(super) async fn clear_to_start(&self) -> Result<(), Failure> {
        self.check_suspension()?;
        self.caller.turn().journal.let_start(&self.invocation.call.id, self.effect != Effect::ReadOnly).await
    }

    /// Notes that the call may have an effect from now on.
    pub(super) fn may_have_started(&self) {
        self.caller.turn().journal.start(&self.invocation.call.id);
    }

    /// Tells the host that the call is starting.
    pub(super) async fn report_start(&self) -> ToolSpan {
        let (turn, mut part) = (self.caller.turn(), Part::Call(ToolCall::clone(&self.invocation.call)));
        part.scrub(&turn.scrubber.read());
        if let Part::Call(call) = part {
            turn.events.emit(Event::ToolStarted(Arc::new(call))).await;
        }
        self.caller.tool_span(&self.invocation)
    }

    /// Passes the output of a call that has run through the host's middleware, and stores it.
    pub(super) async fn finish(&self, output: ToolOutput, span: ToolSpan) -> Result<ToolResult, Failure> {
        // Middleware may replace the output, and must not hide a doubt by that.
        let (turn, is_unknown) = (self.caller.turn(), output.is_unknown);
        let processed = turn.hooks.tools.post_process(&self.invocation, self.caller.aliases(), output);
        let mut output = turn.stop.guard(processed).await?;
        if let Some(reply) = output.final_reply.take() {
            self.caller.end_turn_with(reply);
        }
        if output.answered_user && !output.is_error {
            turn.journal.note_answer_by_tool();
        }
        if is_unknown && self.effect != Effect::ReadOnly {
            output.is_error = true;
            output.text = format!("outcome unknown: this call may or may not have taken effect. {}", output.text);
        }
        let (result, redacted) = self.result(output, false);
        span.ended(&result);
        turn.media.hold(result.media.iter().cloned());
        if is_unknown && self.effect > Effect::Idempotent {
            turn.journal.finish_in_doubt(result.clone(), redacted);
        } else {
            turn.journal.finish(result.clone(), redacted);
        }
        turn.journal.store().await?;
        self.report_end(&result).await;
        Ok(result)
    }

    pub(super) async fn refuse(&self, refusal: Refusal) -> ToolResult {
        let (result, redacted) = match refusal {
            Refusal::Mistake(advice) => self.result(ToolOutput::error(advice), true),
            Refusal::Denial(why) => self.result(ToolOutput::error(why), false),
            Refusal::AlreadyDone(output) => self.result(output, false),
        };
        self.caller.turn().journal.refuse(result.clone(), redacted);
        self.caller.tool_span(&self.invocation).refused(&result);
        self.report_end(&result).await;
        result
    }

    async fn report_end(&self, result: &ToolResult) {
        let turn = self.caller.turn();
        let name = turn.scrubber.read().scrub(&self.invocation.call.name).into_owned();
        turn.events.emit(Event::ToolEnded(Arc::new(ToolResult { name, ..result.clone() }))).await;
    }

    /// Closes an announced call that turned out not to run as announced.
    pub(super) fn withdraw(&self, why: &str) {
        self.caller.turn().journal.refuse(ToolResult::new(&self.invocation.call.id, why), false);
    }

    /// What the model is shown of `output`, and whether a secret was hidden in it.
    fn result(&self, output: ToolOutput, is_mistake: bool) -> (ToolResult, bool) {
        let ToolOutput { text, media, is_error, is_redacted, .. } = output;
        let mut result = ToolResult { media, is_error, ..ToolResult::new(&self.invocation.call.id, text) };
        let redacted = result.scrub(&self.caller.turn().scrubber.read()) || is_redacted;
        let (text, limit) = (&mut result.text, self.caller.turn().context.policy().limits().tool_result_bytes);
        if text.len() > limit {
            let end = (0..=limit).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
            *text = format!("{}\n[truncated: {} more bytes]", &text[..end], text.len() - end);
        }
        if !is_mistake && let Some(times) = self.caller.note_result(self.digest, &result) {
            result.text += &format!(
                "\n\n[You have made this call {times} times with the same result, and nothing new has happened \
                 between. Try another way, or answer with what you know.]"
            );
        }
        (result, redacted)
    }
}

fn recorded_output(RecordedAction { result, since }: RecordedAction) -> ToolOutput {
    let since = match &*since {
        [] => "No action has run since.".into(),
        tools => format!("These have run since: {}.", tools.join(", ")),
    };
    let text = format!(
        "[Not run again: this same call already ran earlier in this turn, and what follows is its old result. \
         {since} If you do mean to run it a second time, make the call once more and it will run.]\n\n{}",
        result.text
    );
    ToolOutput { is_error: result.is_error, ..ToolOutput::text(text) }
}
