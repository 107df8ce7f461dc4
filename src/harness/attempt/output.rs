//! An attempt's output, on its way to the host and the journal.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{Permit, error::TrySendError};

use super::{
    draft::{Aside, Draft, Filter, SHORT_REPLY_BYTES},
    life::Life,
    misses::Misses,
};
use crate::{
    plan::{Delivery, RunSummary},
    policy::markup,
    vocabulary::{Event, Failure, JournalNote, Media, Reason, Signature, ToolCall, ToolSpec},
};

/// About what a block takes to keep. It counts as output, or a flood of tiny ones would outgrow the limit on a reply.
const BLOCK_BYTES: usize = 256;

pub(crate) struct Output {
    life: Arc<Life>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    draft: Draft,
    misses: Misses,
    reply_bytes: usize,
    /// Text that the host has been sent and the store has not.
    unstored_text: String,
    has_plan: bool,
}

/// What the harness reports.
impl Output {
    pub(super) fn new(life: Arc<Life>) -> Self {
        Self { life, state: Mutex::default() }
    }

    pub(crate) async fn text(&self, delta: &str) -> Result<(), Failure> {
        {
            let mut state = self.count_after_thinking(delta.len())?;
            if !delta.is_empty() {
                state.draft.add_text(delta);
            }
        }
        self.show(false).await
    }

    pub(crate) async fn reasoning(&self, delta: &str) -> Result<(), Failure> {
        self.aside(Aside::Reasoning, delta).await
    }

    pub(crate) async fn commentary(&self, delta: &str) -> Result<(), Failure> {
        self.aside(Aside::Commentary, delta).await
    }

    pub(crate) async fn arguments(&self, index: usize, id: &str, name: &str, delta: &str) -> Result<(), Failure> {
        if self.life.turn().events.stream().is_none() {
            return self.progress(delta.len());
        }
        self.aside(Aside::Arguments { index, call_id: id.into(), name: name.into() }, delta).await
    }

    async fn aside(&self, kind: Aside, delta: &str) -> Result<(), Failure> {
        {
            let mut state = match kind {
                Aside::Reasoning => self.count(delta.len())?,
                _ => self.count_after_thinking(delta.len())?,
            };
            if !delta.is_empty() {
                state.draft.add_aside(kind, delta, self.life.turn().events.stream().is_some());
            }
        }
        self.show(false).await
    }

    pub(crate) fn recast_as_commentary(&self, text: &str) -> Result<(), Failure> {
        self.count(BLOCK_BYTES)?.draft.recast_as_commentary(text, &self.life.turn().scrubber.read());
        Ok(())
    }

    pub(crate) fn begin_thinking(&self) -> Result<(), Failure> {
        self.progress(BLOCK_BYTES)?;
        self.life.set_thinking(true);
        Ok(())
    }

    pub(crate) fn sign_reasoning(&self, value: String) -> Result<(), Failure> {
        let signature = Signature { issuer: self.life.plan().transcript().issuer(), value };
        self.count_after_thinking(signature.value.len() + BLOCK_BYTES)?.draft.sign_reasoning(signature);
        Ok(())
    }

    #[cfg(feature = "builtin")]
    pub(crate) fn recast_as_reasoning(&self) {
        self.state.lock().draft.recast_as_reasoning();
    }

    #[cfg(feature = "builtin")]
    pub(crate) fn note_late_reasoning(&self) {
        self.state.lock().draft.note_late_reasoning();
    }

    pub(crate) fn mark_call(&self) -> Result<(), Failure> {
        self.count_after_thinking(BLOCK_BYTES)?.draft.mark_call();
        Ok(())
    }

    pub(crate) fn media(&self, mut media: Media) -> Result<(), Failure> {
        media.scrub(&self.life.turn().scrubber.read());
        self.count(media.mime_type().len() + media.base64().len() + BLOCK_BYTES)?.draft.add_media(media);
        Ok(())
    }

    pub(crate) fn note_plan(&self, bytes: usize, has_steps: bool) -> Result<(), Failure> {
        self.count(bytes)?.has_plan = has_steps;
        Ok(())
    }

    pub(crate) fn progress(&self, bytes: usize) -> Result<(), Failure> {
        self.count(bytes).map(drop)
    }

    /// Counts `bytes` of output against the limit on a reply, and tells the timers.
    fn count(&self, bytes: usize) -> Result<MutexGuard<'_, State>, Failure> {
        // Locked first, so that output which is let in is in the draft before the attempt's report reads it.
        let mut state = self.state.lock();
        self.life.note_output(bytes)?;
        state.reply_bytes = state.reply_bytes.saturating_add(bytes);
        let limit = self.life.plan().policy().limits().reply_bytes;
        if state.reply_bytes > limit {
            let detail = format!("the reply is longer than {limit} bytes (failover.limits.replyBytes)");
            return Err(self.life.revoke(Failure::new(Reason::MalformedOutput, detail)));
        }
        Ok(state)
    }

    /// As [`count`](Self::count), for output that ends a block of thinking.
    fn count_after_thinking(&self, bytes: usize) -> Result<MutexGuard<'_, State>, Failure> {
        let state = self.count(bytes)?;
        if bytes > 0 {
            self.life.set_thinking(false);
        }
        Ok(state)
    }
}

/// What the reply comes to, and where it goes.
impl Output {
    /// Safe mode offers none, but its instructions may still speak of them.
    fn tools_it_may_name(&self) -> impl Iterator<Item = &str> {
        let hidden = self.life.plan().safe_mode.then(|| self.life.plan().catalog.specs()).into_iter().flatten();
        self.life.plan().tools().specs().iter().chain(hidden).map(ToolSpec::name)
    }

    /// The tool of a call that the reply spells out as markup.
    pub(crate) fn written_call(&self) -> Option<(usize, String)> {
        self.tools_it_may_name().next()?;
        let state = self.state.lock();
        markup::written_call(state.draft.text(), self.tools_it_may_name()).map(|(at, tool)| (at, tool.to_owned()))
    }

    /// As [`written_call`](Self::written_call), unless the reply is the JSON that the request asked for.
    pub(crate) fn call_in_place_of_answer(&self) -> Option<(usize, String)> {
        let is_output = || {
            self.life.plan().policy().output.as_ref().is_some_and(|it| it.read(self.state.lock().draft.text()).is_ok())
        };
        self.written_call().filter(|_| !is_output())
    }

    pub(crate) fn cut_text(&self, at: usize) {
        self.state.lock().draft.cut_text(at);
    }

    /// Why the last step is no answer, if it is none.
    pub(crate) fn lack_of_answer(&self) -> Option<Reason> {
        let state = self.state.lock();
        self.life.plan().outcome().classify(RunSummary {
            text: state.draft.text(),
            reasoned: state.draft.has_reasoning(),
            planned: state.has_plan || state.draft.has_commentary(),
            answered_otherwise: self.life.turn().journal.tool_answered_user() || state.draft.media().next().is_some(),
        })
    }

    /// What to tell the model, if its answer misses what the request asked. `Err` if it has missed so before.
    pub(crate) fn correction(&self) -> Result<Option<String>, Failure> {
        if !self.life.plan().checks_answer() || self.lack_of_answer().is_some() {
            return Ok(None);
        }
        let (state, scrubber) = (&mut *self.state.lock(), self.life.turn().scrubber.read());
        state.misses.review(self.life.plan(), &scrubber.scrub(Delivery.visible(state.draft.text())))
    }

    /// Takes an answer that missed back from the host, and leaves it where only the model sees it.
    pub(super) async fn set_answer_aside(&self) {
        let turn = self.life.turn();
        let shown = {
            let mut state = self.state.lock();
            let start = state.unstored_text.len().saturating_sub(state.draft.sent());
            let message = state.draft.take_message(Vec::new(), &turn.scrubber.read());
            self.life.note_message(&message);
            turn.journal.add_reply(message.noted(JournalNote::Correction));
            state.unstored_text.split_off(start)
        };
        if !shown.is_empty() {
            turn.events.emit(Event::Discard { bytes: shown.len(), chars: shown.chars().count() }).await;
        }
    }

    /// Makes a reply that no model wrote the step's text.
    pub(super) fn add_reply(&self, reply: &str) {
        self.state.lock().draft.add_text(reply);
    }

    /// Sends the host the rest of a step whose output is over.
    pub(super) async fn show_the_rest(&self, has_calls: bool) -> Result<(), Failure> {
        // Markup beside a real call is not for the user either. The model may make that call in its next step.
        if let Some((at, _)) = has_calls.then(|| self.written_call()).flatten() {
            self.cut_text(at);
        }
        self.show(true).await
    }

    /// Journals the step with these calls. Returns its text, as the user should see it.
    pub(super) fn journal(&self, calls: Vec<ToolCall>, end: StepEnd) -> String {
        let turn = self.life.turn();
        let (mut state, scrubber) = (self.state.lock(), turn.scrubber.read());
        let text = scrubber.scrub(Delivery.visible(state.draft.text())).into_owned();
        if end != StepEnd::CallsRefused {
            turn.media.hold(state.draft.media().cloned());
        }
        if calls.is_empty() && text.is_empty() && Delivery.is_silent(state.draft.text()) {
            turn.media.drop_held();
        }
        let message = state.draft.take_message(calls, &scrubber);
        drop(scrubber);
        if !message.parts().is_empty() {
            self.life.note_message(&message);
            let message = if end == StepEnd::CutShort { message.interrupted() } else { message };
            turn.journal.add_step(message, &self.life.plan().target, turn.meter.spend());
        }
        text
    }

    /// Notes that the text so far is in the store, and will not be taken back.
    pub(crate) fn text_is_stored(&self) {
        self.state.lock().unstored_text.clear();
    }

    pub(super) fn take_unstored_text(&self) -> String {
        std::mem::take(&mut self.state.lock().unstored_text)
    }

    /// Counts what follows as another reply.
    pub(super) fn begin_reply(&self) {
        self.state.lock().reply_bytes = 0;
    }

    /// Sends the host what it may see of the draft, waiting while it is behind.
    async fn show(&self, step_is_over: bool) -> Result<(), Failure> {
        let turn = self.life.turn();
        while let Some(permit) = self.room_for_event().await? {
            let is_first_text = {
                let (mut state, scrubber) = (self.state.lock(), turn.scrubber.read());
                let refreshed = self.life.setup.host_key.as_ref().and_then(|key| key.latest());
                let key = refreshed.as_ref().or(self.life.plan().credential());
                let offers_tools = self.tools_it_may_name().next().is_some();
                let holds_reply = !self.life.setup.accepts_discard && self.life.plan().checks_answer();
                let filter = Filter { scrubber: &scrubber, key, offers_tools, holds_reply, step_is_over };
                let Some(event) = state.draft.next_event(&filter) else { break };
                let Event::Text(text) = &event else {
                    permit.send(event);
                    continue;
                };
                let is_first = state.unstored_text.is_empty();
                state.unstored_text.reserve(if is_first { SHORT_REPLY_BYTES } else { 0 });
                state.unstored_text.push_str(text);
                permit.send(event);
                is_first
            };
            // There is a reply, so the files that waited for one may follow.
            if is_first_text && !step_is_over && turn.media.holds_any() {
                let _hold = self.life.hold();
                Box::pin(turn.media.deliver(&turn.events)).await;
            }
            break;
        }
        Ok(())
    }

    /// A place in the event stream; `None` if nobody is reading it.
    async fn room_for_event(&self) -> Result<Option<Permit<'_, Event>>, Failure> {
        let Some(stream) = self.life.turn().events.stream() else {
            // Nothing else makes a harness whose output is always ready give way to the timers.
            tokio::task::coop::consume_budget().await;
            return Ok(None);
        };
        match stream.try_reserve() {
            Ok(permit) => Ok(Some(permit)),
            Err(TrySendError::Closed(())) => Ok(None),
            Err(TrySendError::Full(())) => {
                let _hold = self.life.hold();
                Box::pin(self.life.turn().stop.guard(stream.reserve())).await.map(Result::ok)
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
