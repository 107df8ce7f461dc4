use std::{
    fmt,
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::{
        Notify,
        mpsc::{Permit, error::TrySendError},
    },
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    draft::{Aside, Draft, Filter, SHORT_REPLY_BYTES},
    misses::Misses,
    requests::{Counted, Requests},
    watchdog::Watchdog,
};
use crate::{
    harness::{
        credentials::HostKey,
        fit::{Fit, Fitted},
        manifest::{Manifest, OwnTools},
        spans::{self, AttemptSpan, RequestSpans, ToolSpan},
        turn::SharedTurn,
    },
    host::Invocation,
    plan::{Delivery, RunSummary, RuntimePlan},
    policy::{AttemptReport, Steps, View, markup},
    vocabulary::{
        Dollars, Event, Failure, Fingerprint, JournalNote, Media, NativePin, Reason, Signature, StepUsage, ToolCall,
        ToolResult, ToolSpec, Usage,
    },
};

/// About what a block takes to keep. It counts as output, or a flood of tiny ones would outgrow the limit on a reply.
const BLOCK_BYTES: usize = 256;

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

pub(crate) struct AttemptState {
    pub(crate) setup: AttemptSetup,
    /// Also cancelled when the turn is.
    revoked: CancellationToken,
    first_output: Notify,
    first_step: Notify,
    live: Mutex<Live>,
}

struct Live {
    /// Why the handle is revoked.
    ended: Option<Failure>,
    draft: Draft,
    watchdog: Watchdog,
    steps: Steps,
    misses: Misses,
    spans: RequestSpans,
    requests: Requests,
    reply_bytes: usize,
    /// Text that the host has been sent and the store has not.
    unstored_text: String,
    has_plan: bool,
    has_had_a_step: bool,
    /// The reply with which a tool has ended the turn.
    final_reply: Option<String>,
    /// How many [`ModelStep`] guards there are. The step ends with the last.
    step_guards: usize,
    /// How many [`Acting`] guards there are. The model may be asked again after the last.
    acting_guards: usize,
    /// Work that must reach the journal even if the harness is dropped.
    tasks: Option<TaskTracker>,
    thread: Option<String>,
    pin: Option<NativePin>,
}

/// What is known once the harness has stopped.
pub(crate) struct Closing {
    /// Why the handle had been revoked already, if it had.
    pub(crate) revoked_for: Option<Failure>,
    pub(crate) tasks: Option<TaskTracker>,
    /// How long the model request that was under way had taken.
    pub(crate) open_request: Duration,
}

/// The attempt's life.
impl AttemptState {
    pub(crate) fn new(setup: AttemptSetup, Fitted { view, room_for_reply, .. }: Fitted, span: &AttemptSpan) -> Self {
        let AttemptSetup { plan, turn, .. } = &setup;
        plan.room_for_reply.store(room_for_reply.unwrap_or(0), Ordering::Relaxed);
        turn.journal.begin_attempt(plan.observability().harness.clone());
        plan.drop_idle_choice(|| turn.journal.has_calls());
        let live = Live {
            ended: None,
            draft: Draft::default(),
            watchdog: Watchdog::new(plan.route().timeouts(), Instant::now()),
            steps: Steps::new(plan.policy().limits().steps, plan.policy().loop_detection),
            misses: Misses::default(),
            spans: RequestSpans::new(span, plan, turn, &view),
            requests: Requests::new(view),
            reply_bytes: 0,
            unstored_text: String::new(),
            has_plan: false,
            has_had_a_step: false,
            final_reply: None,
            step_guards: 0,
            acting_guards: 0,
            tasks: None,
            thread: None,
            pin: None,
        };
        let (revoked, live) = (turn.stop.child_token(), Mutex::new(live));
        Self { setup, revoked, first_output: Notify::new(), first_step: Notify::new(), live }
    }

    pub(crate) fn plan(&self) -> &RuntimePlan {
        &self.setup.plan
    }

    pub(crate) fn turn(&self) -> &SharedTurn {
        &self.setup.turn
    }

    /// `Err` once the handle is revoked.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.lock_if_open().map(drop)
    }

    /// Revokes the handle, and returns the first reason that it was revoked for.
    pub(crate) fn revoke(&self, failure: Failure) -> Failure {
        let failure = self.live.lock().ended.get_or_insert(failure).clone();
        self.revoked.cancel();
        failure
    }

    pub(crate) async fn ended(&self) {
        self.revoked.cancelled().await;
    }

    /// Resolves to true at the milestone, or to false if the attempt ends before it.
    pub(crate) async fn reaches(&self, milestone: Milestone) -> bool {
        let signal = if milestone == Milestone::FirstOutput { &self.first_output } else { &self.first_step };
        self.revoked.run_until_cancelled(signal.notified()).await.is_some()
    }

    /// When the timers must be looked at again, or the timeout that has passed.
    pub(crate) fn next_timer(&self) -> Result<Instant, Failure> {
        self.live.lock().watchdog.next_look(Instant::now())
    }

    pub(crate) fn hold(self: &Arc<Self>) -> Hold {
        self.live.lock().watchdog.hold();
        Hold(self.clone())
    }

    /// Runs `work` on a task that the end of the attempt waits for. Its failure ends the attempt.
    pub(crate) async fn journalled<T: Send + 'static>(
        self: &Arc<Self>,
        work: BoxFuture<'static, Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (token, span) = {
            let mut live = self.lock_if_open()?;
            (live.tasks.get_or_insert_with(TaskTracker::new).token(), live.spans.attempt())
        };
        let (attempt, work) = (self.clone(), spans::within(span, work));
        let task = tokio::spawn(async move {
            let done = work.await.map_err(|failure| attempt.revoke(failure));
            drop(token);
            done
        });
        task.await.unwrap_or_else(|error| {
            Err(self.revoke(Failure::new(Reason::HostError, format!("the gate failed: {error}"))))
        })
    }

    /// Revokes the handle, now that the harness has stopped.
    pub(crate) fn close(&self) -> Closing {
        let closing = {
            let mut live = self.live.lock();
            let open_request = live.watchdog.request_time(Instant::now());
            Closing { revoked_for: live.ended.clone(), tasks: live.tasks.take(), open_request }
        };
        self.revoke(Failure::new(Reason::Cancelled, "the attempt has ended"));
        closing
    }

    /// Ends the attempt's spans. The report has its usage, and the text that the host has and the store has not.
    pub(crate) fn finish(&self, failure: Option<&Failure>) -> AttemptReport {
        let mut live = self.live.lock();
        live.spans.end(self.plan(), failure);
        AttemptReport {
            text: std::mem::take(&mut live.unstored_text),
            bill: live.requests.bill,
            last_request_tokens: live.requests.close().and_then(|Counted(tokens)| tokens),
            ..AttemptReport::default()
        }
    }

    pub(crate) fn span(&self) -> tracing::Span {
        self.live.lock().spans.attempt()
    }

    pub(crate) fn tool_span(&self, invocation: &Invocation) -> ToolSpan {
        self.live.lock().spans.tool(invocation, self.turn())
    }

    pub(crate) fn bind_thread(&self, handle: String) {
        self.live.lock().thread = Some(handle);
    }

    pub(crate) fn pin(&self, pin: NativePin) {
        self.live.lock().pin = Some(pin);
    }

    pub(super) fn take_bindings(&self) -> (Option<String>, Option<NativePin>) {
        let mut live = self.live.lock();
        (live.thread.take(), live.pin.take())
    }

    fn lock_if_open(&self) -> Result<MutexGuard<'_, Live>, Failure> {
        let live = self.live.lock();
        match &live.ended {
            Some(failure) => Err(failure.clone()),
            None => Ok(live),
        }
    }
}

/// The model's output.
impl AttemptState {
    pub(crate) async fn text(self: &Arc<Self>, delta: &str) -> Result<(), Failure> {
        {
            let mut live = self.output(delta.len())?;
            if !delta.is_empty() {
                live.end_thinking().draft.add_text(delta);
            }
        }
        self.show(false).await
    }

    pub(crate) async fn reasoning(self: &Arc<Self>, delta: &str) -> Result<(), Failure> {
        self.aside(Aside::Reasoning, delta).await
    }

    pub(crate) async fn commentary(self: &Arc<Self>, delta: &str) -> Result<(), Failure> {
        self.aside(Aside::Commentary, delta).await
    }

    pub(crate) async fn arguments(
        self: &Arc<Self>,
        index: usize,
        id: &str,
        name: &str,
        delta: &str,
    ) -> Result<(), Failure> {
        if self.turn().events.stream().is_none() {
            return self.progress(delta.len());
        }
        self.aside(Aside::Arguments { index, call_id: id.into(), name: name.into() }, delta).await
    }

    async fn aside(self: &Arc<Self>, kind: Aside, delta: &str) -> Result<(), Failure> {
        {
            let mut live = self.output(delta.len())?;
            if !delta.is_empty() {
                if kind != Aside::Reasoning {
                    live.end_thinking();
                }
                live.draft.add_aside(kind, delta, self.turn().events.stream().is_some());
            }
        }
        self.show(false).await
    }

    pub(crate) fn recast_as_commentary(&self, text: &str) -> Result<(), Failure> {
        self.output(BLOCK_BYTES)?.draft.recast_as_commentary(text, &self.turn().scrubber.read());
        Ok(())
    }

    pub(crate) fn begin_thinking(&self) -> Result<(), Failure> {
        self.output(BLOCK_BYTES)?.watchdog.set_thinking(true);
        Ok(())
    }

    pub(crate) fn sign_reasoning(&self, value: String) -> Result<(), Failure> {
        let signature = Signature { issuer: self.plan().transcript().issuer(), value };
        self.output(signature.value.len() + BLOCK_BYTES)?.end_thinking().draft.sign_reasoning(signature);
        Ok(())
    }

    #[cfg(feature = "builtin")]
    pub(crate) fn recast_as_reasoning(&self) {
        self.live.lock().draft.recast_as_reasoning();
    }

    #[cfg(feature = "builtin")]
    pub(crate) fn note_late_reasoning(&self) {
        self.live.lock().draft.note_late_reasoning();
    }

    pub(crate) fn mark_call(&self) -> Result<(), Failure> {
        self.output(BLOCK_BYTES)?.end_thinking().draft.mark_call();
        Ok(())
    }

    pub(crate) fn media(&self, mut media: Media) -> Result<(), Failure> {
        media.scrub(&self.turn().scrubber.read());
        self.output(media.mime_type().len() + media.base64().len() + BLOCK_BYTES)?.draft.add_media(media);
        Ok(())
    }

    pub(crate) fn note_plan(&self, bytes: usize, has_steps: bool) -> Result<(), Failure> {
        self.output(bytes)?.has_plan = has_steps;
        Ok(())
    }

    pub(crate) fn progress(&self, bytes: usize) -> Result<(), Failure> {
        self.output(bytes).map(drop)
    }

    /// Safe mode offers none, but its instructions may still speak of them.
    fn tools_it_may_name(&self) -> impl Iterator<Item = &str> {
        let hidden = self.plan().safe_mode.then(|| self.plan().catalog.specs()).into_iter().flatten();
        self.plan().tools().specs().iter().chain(hidden).map(ToolSpec::name)
    }

    /// The tool of a call that the reply spells out as markup.
    pub(crate) fn written_call(&self) -> Option<(usize, String)> {
        self.tools_it_may_name().next()?;
        let live = self.live.lock();
        markup::written_call(live.draft.text(), self.tools_it_may_name()).map(|(at, tool)| (at, tool.to_owned()))
    }

    /// As [`written_call`](Self::written_call), unless the reply is the JSON that the request asked for.
    pub(crate) fn call_in_place_of_answer(&self) -> Option<(usize, String)> {
        let is_output =
            || self.plan().policy().output.as_ref().is_some_and(|it| it.read(self.live.lock().draft.text()).is_ok());
        self.written_call().filter(|_| !is_output())
    }

    pub(crate) fn cut_text(&self, at: usize) {
        self.live.lock().draft.cut_text(at);
    }

    /// Why the last step is no answer, if it is none.
    pub(crate) fn lack_of_answer(&self) -> Option<Reason> {
        let live = self.live.lock();
        self.plan().outcome().classify(RunSummary {
            text: live.draft.text(),
            reasoned: live.draft.has_reasoning(),
            planned: live.has_plan || live.draft.has_commentary(),
            answered_otherwise: self.turn().journal.tool_answered_user() || live.draft.media().next().is_some(),
        })
    }

    /// What to tell the model, if its answer misses what the request asked. `Err` if it has missed so before.
    pub(crate) fn correction(&self) -> Result<Option<String>, Failure> {
        if !self.plan().checks_answer() || self.lack_of_answer().is_some() {
            return Ok(None);
        }
        let (live, scrubber) = (&mut *self.live.lock(), self.turn().scrubber.read());
        live.misses.review(self.plan(), &scrubber.scrub(Delivery.visible(live.draft.text())))
    }

    /// Takes an answer that missed back from the host, and leaves it where only the model sees it.
    pub(crate) async fn set_answer_aside(&self) {
        let turn = self.turn();
        let shown = {
            let (mut live, scrubber) = (self.live.lock(), turn.scrubber.read());
            let start = live.unstored_text.len().saturating_sub(live.draft.sent());
            let message = live.draft.take_message(Vec::new(), &scrubber);
            live.spans.said(&message);
            turn.journal.add_reply(message.noted(JournalNote::Correction));
            live.unstored_text.split_off(start)
        };
        if !shown.is_empty() {
            turn.events.emit(Event::Discard { bytes: shown.len(), chars: shown.chars().count() }).await;
        }
        self.tell_usage().await;
    }

    /// Leaves the answers that missed out of the transcript, now that one will do.
    pub(crate) fn forget_misses(&self) {
        if self.turn().journal.forget_misses() {
            // The harness's thread has them, so it cannot be resumed.
            self.live.lock().thread = None;
        }
    }

    /// If a tool has ended the turn, makes its reply the last step's text and says so.
    pub(crate) fn take_final_reply(&self) -> bool {
        let mut live = self.live.lock();
        let Some(reply) = live.final_reply.take() else { return false };
        live.draft.add_text(&reply);
        // The harness's thread lacks this reply, so it cannot be resumed.
        live.thread = None;
        true
    }

    /// Ends the step's output with these calls, and journals it. Returns its text, as the user should see it.
    pub(crate) async fn journal_step(self: &Arc<Self>, calls: Vec<ToolCall>, end: StepEnd) -> Result<String, Failure> {
        // Markup beside a real call is not for the user either. The model may make that call in its next step.
        if let Some((at, _)) = (!calls.is_empty()).then(|| self.written_call()).flatten() {
            self.cut_text(at);
        }
        self.show(true).await?;
        self.tell_usage().await;
        let turn = self.turn();
        let (mut live, scrubber) = (self.live.lock(), turn.scrubber.read());
        let text = scrubber.scrub(Delivery.visible(live.draft.text())).into_owned();
        if end != StepEnd::CallsRefused {
            turn.media.hold(live.draft.media().cloned());
        }
        if calls.is_empty() && text.is_empty() && Delivery.is_silent(live.draft.text()) {
            turn.media.drop_held();
        }
        let message = live.draft.take_message(calls, &scrubber);
        if !message.parts().is_empty() {
            live.spans.said(&message);
            let message = if end == StepEnd::CutShort { message.interrupted() } else { message };
            turn.journal.add_step(message, &self.plan().target, turn.meter.spend());
        }
        Ok(text)
    }

    /// Notes that the text so far is in the store, and will not be taken back.
    pub(crate) fn text_is_stored(&self) {
        self.live.lock().unstored_text.clear();
    }

    /// Counts `bytes` of output against the limit on a reply, and tells the timers.
    fn output(&self, bytes: usize) -> Result<MutexGuard<'_, Live>, Failure> {
        let mut live = self.lock_if_open()?;
        if bytes > 0 {
            if !live.watchdog.has_seen_output() {
                self.first_output.notify_one();
            }
            live.watchdog.saw_output();
            live.spans.output();
        }
        live.reply_bytes = live.reply_bytes.saturating_add(bytes);
        let limit = self.plan().policy().limits().reply_bytes;
        if live.reply_bytes > limit {
            drop(live);
            let detail = format!("the reply is longer than {limit} bytes (failover.limits.replyBytes)");
            return Err(self.revoke(Failure::new(Reason::MalformedOutput, detail)));
        }
        Ok(live)
    }

    /// Sends the host what it may see of the draft, waiting while it is behind.
    async fn show(self: &Arc<Self>, step_is_over: bool) -> Result<(), Failure> {
        let turn = self.turn();
        while let Some(permit) = self.room_for_event().await? {
            let is_first_text = {
                let (mut live, scrubber) = (self.live.lock(), turn.scrubber.read());
                let refreshed = self.setup.host_key.as_ref().and_then(|key| key.latest());
                let key = refreshed.as_ref().or(self.plan().credential());
                let offers_tools = self.tools_it_may_name().next().is_some();
                let holds_reply = !self.setup.accepts_discard && self.plan().checks_answer();
                let filter = Filter { scrubber: &scrubber, key, offers_tools, holds_reply, step_is_over };
                let Some(event) = live.draft.next_event(&filter) else { break };
                let Event::Text(text) = &event else {
                    permit.send(event);
                    continue;
                };
                let is_first = live.unstored_text.is_empty();
                live.unstored_text.reserve(if is_first { SHORT_REPLY_BYTES } else { 0 });
                live.unstored_text.push_str(text);
                permit.send(event);
                is_first
            };
            // There is a reply, so the files that waited for one may follow.
            if is_first_text && !step_is_over && turn.media.holds_any() {
                let _hold = self.hold();
                Box::pin(turn.media.deliver(&turn.events)).await;
            }
            break;
        }
        Ok(())
    }

    /// A place in the event stream; `None` if nobody is reading it.
    async fn room_for_event(self: &Arc<Self>) -> Result<Option<Permit<'_, Event>>, Failure> {
        let Some(stream) = self.turn().events.stream() else {
            // Nothing else makes a harness whose output is always ready give way to the timers.
            tokio::task::coop::consume_budget().await;
            return Ok(None);
        };
        match stream.try_reserve() {
            Ok(permit) => Ok(Some(permit)),
            Err(TrySendError::Closed(())) => Ok(None),
            Err(TrySendError::Full(())) => {
                let _hold = self.hold();
                Box::pin(self.turn().stop.guard(stream.reserve())).await.map(Result::ok)
            }
        }
    }
}

/// How a step's output ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepEnd {
    /// With an answer, or with calls of which some will run.
    Whole,
    /// With calls of which none will run, so that the step goes if the attempt fails.
    CallsRefused,
    /// At the output cap.
    CutShort,
}

impl Live {
    fn end_thinking(&mut self) -> &mut Self {
        self.watchdog.set_thinking(false);
        self
    }
}

/// The model requests.
impl AttemptState {
    pub(crate) fn view(&self) -> View {
        self.live.lock().requests.view.clone()
    }

    /// The view for the harness to read, which from now on holds what the host has said to the turn.
    pub(crate) fn hand_out_view(&self) -> View {
        self.turn().journal.take_in_steering();
        let requests = &mut self.live.lock().requests;
        requests.is_read = true;
        requests.view.clone()
    }

    pub(super) fn note_own_thread(&self) {
        self.turn().journal.take_in_steering();
        self.live.lock().requests.has_own_thread = true;
    }

    /// `Err` if the harness must be run anew, because its own thread would not show the host's steering to the model.
    pub(crate) fn check_steering(&self) -> Result<(), Failure> {
        let (mut live, journal) = (self.live.lock(), &self.turn().journal);
        let may_restart = live.requests.has_own_thread && self.setup.manifest.own_tools != OwnTools::Opaque;
        if !(may_restart && live.acting_guards == 0 && journal.has_steering() && journal.has_answered_every_call()) {
            return Ok(());
        }
        live.requests.must_restart = true;
        Err(Failure::new(Reason::Cancelled, "the conversation has changed, so the harness is run again"))
    }

    pub(crate) fn take_restart(&self) -> bool {
        let mut live = self.live.lock();
        std::mem::take(&mut live.requests.must_restart) && live.ended.is_none()
    }

    pub(crate) fn add_usage(&self, usage: Usage) {
        let route = self.plan().route();
        let step =
            StepUsage { model: route.model().clone(), usage, cost_usd: route.cost_usd(usage).map(Dollars::from) };
        let mut live = self.live.lock();
        let bill = live.requests.add(step);
        live.spans.add_usage(bill);
        self.turn().meter.add(bill);
    }

    pub(crate) async fn tell_usage(&self) {
        let untold = std::mem::take(&mut self.live.lock().requests.untold);
        for step in untold {
            self.turn().events.emit(Event::Usage(Arc::new(step))).await;
        }
    }

    /// Checks the budget, and makes the view fit.
    async fn prepare_request(&self) -> Result<(), Failure> {
        self.turn().check_budget().await?;
        let counted = self.live.lock().requests.close();
        let Some((Counted(tokens), fitter)) = counted.zip(self.setup.fitter.upgrade()) else { return Ok(()) };
        let Fitted { view, room_for_reply, has_moved } = fitter.fit(tokens).await?;
        if has_moved {
            self.text_is_stored();
            // A summary may have used up what was left.
            self.turn().check_budget().await?;
        }
        self.plan().room_for_reply.store(room_for_reply.unwrap_or(0), Ordering::Relaxed);
        self.live.lock().requests.view = view;
        Ok(())
    }
}

/// The model's steps.
impl AttemptState {
    pub(crate) fn model_step(self: &Arc<Self>) -> ModelStep {
        self.live.lock().step_guards += 1;
        ModelStep(self.clone())
    }

    /// Marks the start of calls. Until the guard drops the model is not stalling, and further calls join their step.
    pub(crate) fn start_acting(self: &Arc<Self>) -> Result<Acting, Failure> {
        let (hold, step) = (self.hold(), Some(self.model_step()));
        let mut live = self.lock_if_open()?;
        live.acting_guards += 1;
        live.steps.open(|| self.turn().journal.begin_step());
        live.spans.close(self.plan());
        if !std::mem::replace(&mut live.has_had_a_step, true) {
            self.first_step.notify_one();
        }
        Ok(Acting { step, hold })
    }

    /// Notes that the open step is an answer that the turn goes on from.
    pub(crate) fn note_early_answer(&self) {
        self.live.lock().steps.answered_early();
    }

    pub(crate) fn has_had_a_step(&self) -> bool {
        self.live.lock().has_had_a_step
    }

    /// Notes the result of a call that was no mistake. Returns how often it has come, if that is worth a note.
    pub(crate) fn note_result(&self, call: Fingerprint, result: &ToolResult) -> Option<usize> {
        self.live.lock().steps.answered(call, result)
    }

    /// Notes the reply with which a tool ends the turn. The first one stands.
    pub(crate) fn end_turn_with(&self, reply: String) {
        self.live.lock().final_reply.get_or_insert(reply);
    }
}

/// Keeps an attempt's output timers stopped. See [`Attempt::hold`](crate::harness::Attempt::hold).
#[derive(Debug)]
#[must_use = "the timers start again when this drops"]
pub struct Hold(Arc<AttemptState>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.live.lock().watchdog.release();
    }
}

/// Keeps a model step open. See [`Attempt::model_step`](crate::harness::Attempt::model_step).
#[derive(Debug)]
#[must_use = "the step ends when this drops"]
pub struct ModelStep(Arc<AttemptState>);

impl Drop for ModelStep {
    fn drop(&mut self) {
        let verdict = {
            let mut live = self.0.live.lock();
            live.step_guards -= 1;
            match live.final_reply {
                _ if live.step_guards > 0 => Ok(()),
                Some(_) if self.0.turn().journal.close_to_steering() => {
                    Err(Failure::new(Reason::Cancelled, "a tool has ended the turn"))
                }
                // The model must see the host's steering, so no tool ends the turn before that.
                _ => {
                    live.final_reply = None;
                    live.steps.close()
                }
            }
        };
        if let Err(failure) = verdict {
            self.0.revoke(failure);
        }
    }
}

/// Calls that are with the gate, or running.
#[derive(Debug)]
pub(crate) struct Acting {
    step: Option<ModelStep>,
    hold: Hold,
}

impl Acting {
    /// Ends these calls, whose results are in the journal. After a step's last, it readies the next request.
    /// Callers never drop this future.
    pub(crate) async fn finish(mut self) -> Result<(), Failure> {
        let attempt = &self.hold.0;
        self.step = None;
        if attempt.lock_if_open()?.acting_guards == 1 && attempt.turn().journal.has_answered_every_call() {
            attempt.prepare_request().await.map_err(|failure| attempt.revoke(failure))?;
        }
        attempt.check()
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        let attempt = &self.hold.0;
        let live = &mut *attempt.live.lock();
        live.acting_guards -= 1;
        if live.acting_guards == 0 && live.ended.is_none() {
            live.watchdog.next_request();
            live.reply_bytes = 0;
            live.spans.open(attempt.plan(), attempt.turn(), &live.requests.view);
        }
    }
}

impl fmt::Debug for AttemptState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan().observability().fmt(f)
    }
}
