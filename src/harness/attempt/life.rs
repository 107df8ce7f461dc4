//! Whether an attempt still runs, and what follows it while it does: its timers, its spans and its tasks.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};
use tokio_util::task::TaskTracker;

use super::watchdog::Watchdog;
use crate::{
    harness::{
        credentials::HostKey,
        fit::Fit,
        manifest::Manifest,
        race::race,
        spans::{self, AttemptSpan, RequestSpans, ToolSpan},
        turn::SharedTurn,
    },
    host::Invocation,
    plan::RuntimePlan,
    policy::View,
    vocabulary::{Bill, Failure, Message, Reason},
};

/// What an attempt is given, and cannot change.
pub(crate) struct AttemptSetup {
    pub(crate) plan: RuntimePlan,
    pub(crate) turn: Arc<SharedTurn>,
    /// A harness that keeps its handle must not keep the turn's history and span.
    pub(crate) fitter: Weak<dyn Fit>,
    pub(crate) manifest: Arc<Manifest>,
    /// The plan's credential, if it came from the host and so can be refreshed.
    pub(crate) host_key: Option<Arc<HostKey>>,
    pub(crate) has_alternative: bool,
    pub(crate) accepts_discard: bool,
}

/// A sign that the model is answering.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Milestone {
    FirstOutput,
    /// A whole reply with calls has arrived.
    FirstStep,
}

pub(crate) struct Life {
    pub(crate) setup: AttemptSetup,
    /// Set once the handle is revoked. It has no failure if the harness has stopped.
    revoked: SetOnce<Option<Failure>>,
    first_output: Notify,
    first_step: Notify,
    state: Mutex<State>,
}

struct State {
    watchdog: Watchdog,
    spans: RequestSpans,
    has_had_a_step: bool,
    /// Work that must reach the journal even if the harness is dropped.
    tasks: Option<TaskTracker>,
}

/// What is known once the harness has stopped.
pub(crate) struct Closing {
    /// Why the handle had been revoked already, if it had.
    pub(crate) revoked_for: Option<Failure>,
    pub(crate) tasks: Option<TaskTracker>,
    /// How long the model request that was under way had taken.
    pub(crate) open_request: Duration,
}

/// Its start and its end.
impl Life {
    pub(super) fn new(setup: AttemptSetup, span: &AttemptSpan, view: &View) -> Self {
        let AttemptSetup { plan, turn, .. } = &setup;
        let state = Mutex::new(State {
            watchdog: Watchdog::new(plan.route().timeouts(), Instant::now()),
            spans: RequestSpans::new(span, plan, turn, view),
            has_had_a_step: false,
            tasks: None,
        });
        Self { setup, revoked: SetOnce::new(), first_output: Notify::new(), first_step: Notify::new(), state }
    }

    pub(crate) fn plan(&self) -> &RuntimePlan {
        &self.setup.plan
    }

    pub(crate) fn turn(&self) -> &SharedTurn {
        &self.setup.turn
    }

    /// `Err` once the handle is revoked.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let ended = || Failure::new(Reason::Cancelled, "the attempt has ended");
        self.revoked.get().map_or(Ok(()), |failure| Err(failure.clone().unwrap_or_else(ended)))
    }

    /// Revokes the handle, and returns the first reason that it was revoked for.
    pub(crate) fn revoke(&self, failure: Failure) -> Failure {
        let _ = self.revoked.set(Some(failure.clone()));
        self.check().err().unwrap_or(failure)
    }

    /// Resolves when the handle is revoked or the turn is stopped.
    pub(crate) async fn ended(&self) {
        tokio::select! {
            biased;
            _ = self.revoked.wait() => {}
            () = self.turn().stop.tripped() => {}
        }
    }

    /// Resolves to true at the milestone, or to false if the attempt ends before it.
    pub(crate) async fn reaches(&self, milestone: Milestone) -> bool {
        let signal = if milestone == Milestone::FirstOutput { &self.first_output } else { &self.first_step };
        self.check().and(self.turn().stop.check()).is_ok() && race(signal.notified(), || self.ended()).await.is_ok()
    }

    /// When the timers must be looked at again, or the timeout that has passed.
    pub(crate) fn next_timer(&self) -> Result<Instant, Failure> {
        self.state.lock().watchdog.next_look(Instant::now())
    }

    pub(crate) fn hold(self: &Arc<Self>) -> Hold {
        self.state.lock().watchdog.hold();
        Hold(self.clone())
    }

    /// Runs `work` on a task that the end of the attempt waits for. Its failure ends the attempt.
    pub(crate) async fn journalled<T: Send + 'static>(
        self: &Arc<Self>,
        work: BoxFuture<'static, Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (token, span) = {
            let mut state = self.lock_if_open()?;
            (state.tasks.get_or_insert_with(TaskTracker::new).token(), state.spans.attempt())
        };
        let (life, work) = (self.clone(), spans::within(span, work));
        let task = tokio::spawn(async move {
            let done = work.await.map_err(|failure| life.revoke(failure));
            drop(token);
            done
        });
        task.await.unwrap_or_else(|error| {
            Err(self.revoke(Failure::new(Reason::HostError, format!("the gate failed: {error}"))))
        })
    }

    /// Revokes the handle, now that the harness has stopped.
    pub(crate) fn close(&self) -> Closing {
        // Work that has seen the handle open holds the lock until its task is counted.
        let _ = self.revoked.set(None);
        let mut state = self.state.lock();
        let open_request = state.watchdog.request_time(Instant::now());
        Closing { revoked_for: self.revoked.get().cloned().flatten(), tasks: state.tasks.take(), open_request }
    }

    fn lock_if_open(&self) -> Result<MutexGuard<'_, State>, Failure> {
        let state = self.state.lock();
        self.check().map(|()| state)
    }
}

/// What the timers and the spans are told.
impl Life {
    /// `Err` once the handle is revoked, so that no more output is taken.
    pub(super) fn note_output(&self, bytes: usize) -> Result<(), Failure> {
        let mut state = self.lock_if_open()?;
        if bytes > 0 {
            if !state.watchdog.has_seen_output() {
                self.first_output.notify_one();
            }
            state.watchdog.saw_output();
            state.spans.output();
        }
        Ok(())
    }

    pub(super) fn set_thinking(&self, is_thinking: bool) {
        self.state.lock().watchdog.set_thinking(is_thinking);
    }

    pub(super) fn note_message(&self, message: &Message) {
        self.state.lock().spans.said(message);
    }

    pub(super) fn note_bill(&self, bill: Bill) {
        self.state.lock().spans.add_usage(bill);
    }

    /// Ends the model's request, whose reply has calls. `open_step` runs only while the attempt has not ended.
    pub(super) fn end_request(&self, open_step: impl FnOnce()) -> Result<(), Failure> {
        let mut state = self.lock_if_open()?;
        open_step();
        state.spans.close(self.plan());
        if !std::mem::replace(&mut state.has_had_a_step, true) {
            self.first_step.notify_one();
        }
        Ok(())
    }

    pub(super) fn begin_request(&self, view: &View) {
        if let Ok(mut state) = self.lock_if_open() {
            state.watchdog.next_request();
            state.spans.open(self.plan(), self.turn(), view);
        }
    }

    pub(crate) fn has_had_a_step(&self) -> bool {
        self.state.lock().has_had_a_step
    }

    pub(crate) fn span(&self) -> tracing::Span {
        self.state.lock().spans.attempt()
    }

    pub(crate) fn tool_span(&self, invocation: &Invocation) -> ToolSpan {
        self.state.lock().spans.tool(invocation, self.turn())
    }

    pub(super) fn end_spans(&self, failure: Option<&Failure>) {
        self.state.lock().spans.end(self.plan(), failure);
    }
}

/// Keeps an attempt's output timers stopped. See [`Attempt::hold`](crate::harness::Attempt::hold).
#[derive(Debug)]
#[must_use = "the timers start again when this drops"]
pub struct Hold(Arc<Life>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.state.lock().watchdog.release();
    }
}

impl fmt::Debug for Life {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan().observability().fmt(f)
    }
}
