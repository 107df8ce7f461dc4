//! Runs a harness under the timers, then closes its attempt so that the journal is final.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    attempt::{AttemptSetup, AttemptState, Closing, Milestone, StepEnd, threads},
    contract::AgentHarness,
    fit::Fitted,
    gate,
    handle::Attempt,
    manifest::OwnTools,
    spans::AttemptSpan,
};
use crate::{
    policy::AttemptReport,
    vocabulary::{Failure, Reason, Scrubber},
};

/// The runtime's side of one attempt.
pub(crate) struct Supervisor(Arc<AttemptState>);

impl Supervisor {
    pub(crate) fn new(setup: AttemptSetup, first: Fitted, span: &AttemptSpan) -> Self {
        Self(Arc::new(AttemptState::new(setup, first, span)))
    }

    /// Runs the attempt to its end. An answer is then in the journal, but not yet stored.
    pub(crate) async fn run(&self, harness: &dyn AgentHarness) -> AttemptReport {
        let (ran, closing) = {
            let mut conversation =
                pin!(AssertUnwindSafe(self.converse(harness)).catch_unwind().instrument(self.0.life.span()));
            // A harness that is always ready uses up the task's budget, and the timers would never be heard.
            let interruption = tokio::task::coop::unconstrained(self.interruption());
            let ran = tokio::select! {
                biased;
                ran = &mut conversation => {
                    ran.unwrap_or_else(|_| Err(Failure::new(Reason::HarnessCrashed, "the harness panicked")))
                }
                failure = interruption => Err(failure),
            };
            (ran, self.0.life.close())
        };
        // Boxed, so that an open stream does not keep the space that its report takes.
        Box::pin(self.report(ran, closing)).await
    }

    /// Resolves to true at the milestone, or to false if the attempt ends before it.
    pub(crate) async fn reaches(&self, milestone: Milestone) -> bool {
        self.0.life.reaches(milestone).await
    }

    /// Runs the harness, and again if its answer is a call written as text, misses what the request asked, or came
    /// before the host's steering.
    async fn converse(&self, harness: &dyn AgentHarness) -> Result<(), Failure> {
        let is_opaque = self.0.life.setup.manifest.own_tools == OwnTools::Opaque;
        loop {
            let ran = harness.run_attempt(Attempt::new(self.0.clone())).await;
            if self.0.requests.take_restart() {
                continue;
            }
            ran?;
            match self.0.output.call_in_place_of_answer() {
                Some(_) if is_opaque => {
                    return Err(Failure::new(Reason::ToolFailures, "the model wrote a tool call as text"));
                }
                Some(call) => Box::pin(gate::send_back_written_call(&self.0, call)).await?,
                None => match self.0.output.correction()? {
                    Some(correction) => Box::pin(self.send_back(correction)).await?,
                    None if self.0.turn().journal.close_to_steering() => return Ok(()),
                    None => Box::pin(self.keep_early_answer()).await?,
                },
            }
        }
    }

    /// Readies the next request, which tells the model why its answer will not do.
    async fn send_back(&self, correction: String) -> Result<(), Failure> {
        let (attempt, acting) = (self.0.clone(), self.0.start_acting()?);
        let send = async move {
            attempt.note_early_answer();
            attempt.set_answer_aside().await;
            threads::keep_bindings(&attempt);
            attempt.turn().journal.correct(correction);
            acting.finish().await
        };
        self.0.life.journalled(Box::pin(send)).await
    }

    /// Journals an answer that the turn goes on from, and readies the next request.
    async fn keep_early_answer(&self) -> Result<(), Failure> {
        let (attempt, acting) = (self.0.clone(), self.0.start_acting()?);
        let keep = async move {
            attempt.note_early_answer();
            attempt.forget_misses();
            attempt.journal_step(Vec::new(), StepEnd::Whole).await?;
            threads::keep_bindings(&attempt);
            attempt.turn().journal.take_in_steering();
            attempt.turn().journal.commit().await?;
            attempt.output.text_is_stored();
            acting.finish().await
        };
        self.0.life.journalled(Box::pin(keep)).await
    }

    /// Resolves when the attempt must end although the harness has not returned.
    async fn interruption(&self) -> Failure {
        let stop = &self.0.turn().stop;
        let mut ended = pin!(self.0.life.ended());
        loop {
            let next = match stop.check().and_then(|()| self.0.life.check()).and_then(|()| self.0.life.next_timer()) {
                Ok(next) => stop.deadline.map_or(next, |deadline: Instant| deadline.min(next)),
                Err(failure) => return failure,
            };
            let _ = tokio::time::timeout_at(next, &mut ended).await;
        }
    }

    async fn report(&self, ran: Result<(), Failure>, closing: Closing) -> AttemptReport {
        let (attempt, turn) = (&self.0, self.0.turn());
        let mut ran = closing.revoked_for.map_or(ran, Err);
        let mut ended_by_tool = false;
        if let Some(tasks) = closing.tasks {
            tasks.close();
            // The tasks watch for the turn's stop themselves, so this wait is bounded.
            Box::pin(tasks.wait()).await;
            let any_unknown = turn.journal.close_calls(turn.stop.is_handed_over());
            // A harness that fails while its turn is being suspended changes nothing.
            ran = turn.journal.suspension().map_or(ran, Err);
            let is_running = turn.stop.check().is_ok() && !turn.journal.is_suspended();
            ended_by_tool = !any_unknown && is_running && attempt.take_final_reply();
            ran = Box::pin(turn.journal.store()).await.and(if ended_by_tool { Ok(()) } else { ran });
        }
        let kept = match ran {
            Ok(()) if ended_by_tool => self.keep_reply(StepEnd::Whole).await.map(|reply| (reply, None)),
            Ok(()) => self.keep_answer(StepEnd::Whole).await.map(|reply| (reply, None)),
            Err(cut) if cut.reason == Reason::OutputLimit => {
                Box::pin(self.keep_answer(StepEnd::CutShort)).await.map(|reply| (reply, Some(cut)))
            }
            Err(failure) => Err(failure),
        };
        let (reply, failure) = match kept {
            Ok((reply, cut)) => (Some(reply), cut),
            Err(failure) => {
                turn.journal.roll_back();
                (None, Some(turn.stop.check().err().unwrap_or(failure)))
            }
        };
        let failure = failure.map(|failure| self.without_secrets(failure));
        attempt.requests.tell_usage().await;
        let report = attempt.finish(failure.as_ref().filter(|it| it.reason != Reason::AwaitingApproval));
        // A host that has stopped reading has nothing to take back, unless that was how it cancelled.
        let is_watched = turn.events.stream().is_some() || turn.stop.check().is_err();
        AttemptReport {
            text: reply.unwrap_or(report.text),
            failure,
            is_watched,
            progress: turn.journal.progress(),
            completed_a_step: turn.journal.attempt_ran_a_call(),
            steps_with_calls: turn.journal.attempt_steps(),
            open_request: closing.open_request,
            ..report
        }
    }

    /// Journals the last step, if it is an answer.
    async fn keep_answer(&self, end: StepEnd) -> Result<String, Failure> {
        let (reason, detail) = match (self.0.output.lack_of_answer(), end) {
            (Some(reason), StepEnd::CutShort) => (reason, "the model ran out of output tokens before it answered"),
            (Some(reason), _) => (reason, "the model finished without an answer"),
            (None, StepEnd::CutShort) if self.0.output.written_call().is_some() => {
                (Reason::MalformedOutput, "the model ran out of output tokens while writing a call as text")
            }
            (None, _) => return self.keep_reply(end).await,
        };
        Err(Failure::new(reason, detail))
    }

    async fn keep_reply(&self, end: StepEnd) -> Result<String, Failure> {
        self.0.forget_misses();
        let reply = self.0.journal_step(Vec::new(), end).await?;
        if end == StepEnd::Whole {
            threads::keep_bindings(&self.0);
        }
        Ok(reply)
    }

    fn without_secrets(&self, mut failure: Failure) -> Failure {
        let scrubber = self.0.turn().scrubber.read().strict();
        scrubber.scrub_string(&mut failure.detail);
        failure.drop_what_shows(|text| scrubber.scrub(text) != text);
        // A key too short to remove from replies is still not repeated in an error.
        if let Some(key) = self.0.plan().credential().map(|key| key.expose()).filter(|key| key.len() > 3) {
            failure.detail = failure.detail.replace(key, Scrubber::MARK);
        }
        failure
    }
}
