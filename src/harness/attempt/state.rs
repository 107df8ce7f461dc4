//! An attempt's parts, and the model steps that move them on together.
//!
//! Each part guards its own state. Locks are taken in this order: the step's, the requests' or the output's, the life's.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use super::{
    life::{AttemptSetup, Hold, Life},
    output::{Output, StepEnd},
    requests::{Counted, Requests},
};
use crate::{
    harness::{fit::Fitted, spans::AttemptSpan, turn::SharedTurn},
    plan::RuntimePlan,
    policy::{AttemptReport, Steps},
    vocabulary::{Failure, Fingerprint, NativePin, Reason, ToolCall, ToolResult},
};

pub(crate) struct AttemptState {
    pub(crate) life: Arc<Life>,
    pub(crate) output: Output,
    pub(crate) requests: Requests,
    step: Mutex<Step>,
    bindings: Mutex<Bindings>,
}

struct Step {
    steps: Steps,
    /// The reply with which a tool has ended the turn.
    final_reply: Option<String>,
    /// How many [`ModelStep`] guards there are. The step ends with the last.
    step_guards: usize,
    /// How many [`Acting`] guards there are. The model may be asked again after the last.
    acting_guards: usize,
}

/// What the session is to keep of the harness, if the attempt answers.
#[derive(Default)]
pub(super) struct Bindings {
    pub(super) thread: Option<String>,
    pub(super) pin: Option<Box<NativePin>>,
}

/// Its start, and what it leaves behind.
impl AttemptState {
    pub(crate) fn new(setup: AttemptSetup, first: Fitted, span: &AttemptSpan) -> Self {
        let AttemptSetup { plan, turn, .. } = &setup;
        turn.journal.begin_attempt(plan.observability().harness.clone());
        plan.drop_idle_choice(|| turn.journal.has_calls());
        let steps = Steps::new(plan.policy().limits().steps, plan.policy().loop_detection);
        let step = Mutex::new(Step { steps, final_reply: None, step_guards: 0, acting_guards: 0 });
        let life = Arc::new(Life::new(setup, span, &first.view));
        let (output, requests) = (Output::new(life.clone()), Requests::new(life.clone(), first));
        Self { life, output, requests, step, bindings: Mutex::default() }
    }

    pub(crate) fn plan(&self) -> &RuntimePlan {
        self.life.plan()
    }

    pub(crate) fn turn(&self) -> &SharedTurn {
        self.life.turn()
    }

    /// Ends the attempt's spans. The report has its usage, and the text that the host has and the store has not.
    pub(crate) fn finish(&self, failure: Option<&Failure>) -> AttemptReport {
        self.life.end_spans(failure);
        AttemptReport {
            text: self.output.take_unstored_text(),
            bill: self.requests.bill(),
            last_request_tokens: self.requests.close().and_then(|Counted(tokens)| tokens),
            ..AttemptReport::default()
        }
    }

    pub(crate) fn bind_thread(&self, handle: String) {
        self.bindings.lock().thread = Some(handle);
    }

    pub(crate) fn pin(&self, pin: NativePin) {
        self.bindings.lock().pin = Some(Box::new(pin));
    }

    pub(super) fn take_bindings(&self) -> Bindings {
        std::mem::take(&mut self.bindings.lock())
    }
}

/// The model's steps.
impl AttemptState {
    pub(crate) fn model_step(self: &Arc<Self>) -> ModelStep {
        self.step.lock().step_guards += 1;
        ModelStep(self.clone())
    }

    /// Marks the start of calls. Until the guard drops the model is not stalling, and further calls join their step.
    pub(crate) fn start_acting(self: &Arc<Self>) -> Result<Acting, Failure> {
        let (hold, model_step) = (self.life.hold(), Some(self.model_step()));
        let mut step = self.step.lock();
        self.life.end_request(|| step.steps.open(|| self.turn().journal.begin_step()))?;
        step.acting_guards += 1;
        Ok(Acting { attempt: self.clone(), model_step, _hold: hold })
    }

    /// As [`Requests::check_steering`], unless calls are under way.
    pub(crate) fn check_steering(&self) -> Result<(), Failure> {
        let step = self.step.lock();
        if step.acting_guards == 0 { self.requests.check_steering() } else { Ok(()) }
    }

    /// Ends the step's output with these calls, and journals it. Returns its text, as the user should see it.
    pub(crate) async fn journal_step(&self, calls: Vec<ToolCall>, end: StepEnd) -> Result<String, Failure> {
        self.output.show_the_rest(!calls.is_empty()).await?;
        self.requests.tell_usage().await;
        Ok(self.output.journal(calls, end))
    }

    /// Notes that the open step is an answer that the turn goes on from.
    pub(crate) fn note_early_answer(&self) {
        self.step.lock().steps.answered_early();
    }

    /// Ends a step whose answer has missed what the request asked.
    pub(crate) async fn set_answer_aside(&self) {
        self.output.set_answer_aside().await;
        self.requests.tell_usage().await;
    }

    /// Leaves the answers that missed out of the transcript, now that one will do.
    pub(crate) fn forget_misses(&self) {
        if self.turn().journal.forget_misses() {
            // The harness's thread has them, so it cannot be resumed.
            self.bindings.lock().thread = None;
        }
    }

    /// Notes the result of a call that was no mistake. Returns how often it has come, if that is worth a note.
    pub(crate) fn note_result(&self, call: Fingerprint, result: &ToolResult) -> Option<usize> {
        self.step.lock().steps.answered(call, result)
    }

    /// Notes the reply with which a tool ends the turn. The first one stands.
    pub(crate) fn end_turn_with(&self, reply: String) {
        self.step.lock().final_reply.get_or_insert(reply);
    }

    /// If a tool has ended the turn, makes its reply the last step's text and says so.
    pub(crate) fn take_final_reply(&self) -> bool {
        let Some(reply) = self.step.lock().final_reply.take() else { return false };
        self.output.add_reply(&reply);
        // The harness's thread lacks this reply, so it cannot be resumed.
        self.bindings.lock().thread = None;
        true
    }

    /// Checks the budget, and makes the view fit.
    async fn prepare_request(&self) -> Result<(), Failure> {
        self.turn().check_budget().await?;
        let Some((Counted(tokens), fitter)) = self.requests.close().zip(self.life.setup.fitter.upgrade()) else {
            return Ok(());
        };
        let next = fitter.fit(tokens).await?;
        if next.has_moved {
            self.output.text_is_stored();
            // A summary may have used up what was left.
            self.turn().check_budget().await?;
        }
        self.requests.set_next(next);
        Ok(())
    }
}

/// Keeps a model step open. See [`Attempt::model_step`](crate::harness::Attempt::model_step).
#[derive(Debug)]
#[must_use = "the step ends when this drops"]
pub struct ModelStep(Arc<AttemptState>);

impl Drop for ModelStep {
    fn drop(&mut self) {
        let verdict = {
            let mut step = self.0.step.lock();
            step.step_guards -= 1;
            match step.final_reply {
                _ if step.step_guards > 0 => Ok(()),
                Some(_) if self.0.turn().journal.close_to_steering() => {
                    Err(Failure::new(Reason::Cancelled, "a tool has ended the turn"))
                }
                // The model must see the host's steering, so no tool ends the turn before that.
                _ => {
                    step.final_reply = None;
                    step.steps.close()
                }
            }
        };
        if let Err(failure) = verdict {
            self.0.life.revoke(failure);
        }
    }
}

/// Calls that are with the gate, or running.
#[derive(Debug)]
pub(crate) struct Acting {
    attempt: Arc<AttemptState>,
    model_step: Option<ModelStep>,
    _hold: Hold,
}

impl Acting {
    /// Ends these calls, whose results are in the journal. After a step's last, it readies the next request.
    /// Callers never drop this future.
    pub(crate) async fn finish(mut self) -> Result<(), Failure> {
        let attempt = &self.attempt;
        self.model_step = None;
        attempt.life.check()?;
        if attempt.step.lock().acting_guards == 1 && attempt.turn().journal.has_answered_every_call() {
            attempt.prepare_request().await.map_err(|failure| attempt.life.revoke(failure))?;
        }
        attempt.life.check()
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        let AttemptState { life, output, requests, step, .. } = &*self.attempt;
        let mut step = step.lock();
        step.acting_guards -= 1;
        if step.acting_guards == 0 {
            output.begin_reply();
            life.begin_request(&requests.view());
        }
    }
}

impl fmt::Debug for AttemptState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.life.fmt(f)
    }
}
