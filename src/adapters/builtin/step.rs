use std::{collections::VecDeque, ops::Range};

use super::{
    calls::{CallFragment, Calls},
    finish::Finish,
};
use crate::{
    harness::Attempt,
    plan::RuntimePlan,
    vocabulary::{Failure, Media, Reason, ToolCall, Usage},
};

/// Deltas that wait together become one event of up to this size, which bounds what a slow reader's buffer holds.
const JOINED_BYTES: usize = 1024;

/// One model step, as a [`Decoder`](super::Decoder) has read it so far.
///
/// A reply that ends before [`finish`](Self::finish) or [`close`](Self::close) is `stream_cut`.
#[derive(Debug)]
pub struct Step {
    attempt: Attempt,
    /// Decoders are synchronous and the host may be slow, so output waits here until the chunks at hand are read.
    queued: Vec<(Output, Range<usize>)>,
    queued_text: String,
    queued_progress: usize,
    queued_media: VecDeque<Media>,
    calls: Option<Box<Calls>>,
    refusal: String,
    usage: Option<Usage>,
    finish: Option<Finish>,
    closed: bool,
    is_thinking: bool,
    has_thought: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Output {
    Text,
    Commentary,
    /// Text that has turned out to be commentary.
    Recast,
    /// All the text so far has turned out to be reasoning.
    WasReasoning,
    ThinkingBegins,
    Reasoning,
    Signature,
    /// The next of the queued files.
    Media,
    CallBegins,
    /// Part of the call at this place.
    Arguments(usize),
}

impl Output {
    /// Whether two in a row say the same as one with both texts.
    fn is_delta(self) -> bool {
        matches!(self, Self::Text | Self::Commentary | Self::Reasoning | Self::Arguments(_))
    }
}

impl Step {
    pub(super) fn new(attempt: Attempt) -> Self {
        Self {
            attempt,
            queued: Vec::new(),
            queued_text: String::new(),
            queued_progress: 0,
            queued_media: VecDeque::new(),
            calls: None,
            refusal: String::new(),
            usage: None,
            finish: None,
            closed: false,
            is_thinking: false,
            has_thought: false,
        }
    }

    /// The plan that the request was written from.
    pub fn plan(&self) -> &RuntimePlan {
        self.attempt.plan()
    }

    /// Adds a file to the reply.
    pub fn media(&mut self, media: Media) {
        self.queued_media.push_back(media);
        self.queued.push((Output::Media, 0..0));
    }

    /// Reports more of the reply.
    pub fn text(&mut self, delta: &str) {
        self.queue(Output::Text, delta);
    }

    /// Reports more of what the model says about its work, where the provider tells that from the reply.
    pub fn commentary(&mut self, delta: &str) {
        self.queue(Output::Commentary, delta);
    }

    /// Says that `text`, which was reported as part of the reply, was commentary.
    pub fn recast_as_commentary(&mut self, text: &str) {
        self.queue(Output::Recast, text);
    }

    /// Reports that a block of thinking has opened. Until the model moves on, it may be as silent as a
    /// reasoning model.
    pub fn begin_thinking(&mut self) {
        self.has_thought = true;
        self.push(Output::ThinkingBegins, "");
    }

    /// Reports more of the model's reasoning, which opens a block of thinking if none is open.
    pub fn reasoning(&mut self, delta: &str) {
        if !delta.is_empty() {
            self.keep_thinking();
        }
        self.queue(Output::Reasoning, delta);
    }

    /// Ends a block of reasoning, which may be empty, with what the provider needs to take it back.
    pub fn sign_reasoning(&mut self, signature: &str) {
        self.queue(Output::Signature, signature);
    }

    /// Reports part of a tool call, whose first part gives it its place among the text and reasoning.
    /// No call runs until the whole step has arrived.
    pub fn call(&mut self, fragment: CallFragment<'_>) {
        let calls = self.calls.get_or_insert_default();
        let known = calls.len();
        let ((bytes, preview), at) = (calls.add(fragment), calls.current());
        if calls.len() > known {
            self.push(Output::CallBegins, "");
        }
        self.queue(Output::Arguments(at), preview);
        self.progress(bytes.saturating_sub(preview.len()));
    }

    /// Reports more of a refusal, which makes the step fail as `content_policy`.
    pub fn refusal(&mut self, delta: &str) {
        self.refusal.push_str(delta);
        self.progress(delta.len());
    }

    /// Reports `bytes` of output that the decoder is holding. They count towards the limit on a reply.
    pub fn progress(&mut self, bytes: usize) {
        self.queued_progress = self.queued_progress.saturating_add(bytes);
    }

    /// Sets the step's token counts. The last report stands.
    pub fn usage(&mut self, usage: Usage) {
        self.usage = Some(usage);
    }

    /// Says why the model stopped. Frames that follow soon, such as usage, are still read.
    pub fn finish(&mut self, finish: Finish) {
        if matches!(self.finish, None | Some(Finish::Complete)) {
            self.finish = Some(finish);
        }
    }

    /// Says that the stream's end marker has arrived. Later frames are not read.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// As [`finish`](Self::finish), if the provider's word says that the model has stopped.
    pub(super) fn finish_with(&mut self, word: &str) {
        if !word.is_empty()
            && let Some(finish) = Finish::from_word(word)
        {
            self.finish(finish);
        }
    }

    /// Opens a block of thinking, unless one is open.
    pub(super) fn keep_thinking(&mut self) {
        if !self.is_thinking {
            self.begin_thinking();
        }
    }

    /// Says that the server tells of its reasoning only as it sums up, so that it belongs before the rest.
    pub(super) fn note_late_reasoning(&self) {
        self.attempt.note_late_reasoning();
    }

    /// Says that all the text so far was reasoning.
    pub(super) fn recast_as_reasoning(&mut self) {
        self.push(Output::WasReasoning, "");
    }

    pub(super) fn has_thought(&self) -> bool {
        self.has_thought
    }

    pub(super) fn has_calls(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.len() > 0)
    }

    pub(super) fn has_refusal(&self) -> bool {
        !self.refusal.is_empty()
    }

    /// Where, among the step's calls, the last fragment went.
    pub(super) fn current_call(&self) -> usize {
        self.calls.as_ref().map_or(0, |calls| calls.current())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.closed || self.finish.is_some()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn has_queued_output(&self) -> bool {
        self.queued_progress > 0 || !self.queued.is_empty()
    }

    fn queue(&mut self, kind: Output, text: &str) {
        if !text.is_empty() {
            self.push(kind, text);
        }
    }

    fn push(&mut self, kind: Output, text: &str) {
        self.is_thinking = matches!(kind, Output::ThinkingBegins | Output::Reasoning);
        let start = self.queued_text.len();
        self.queued_text.push_str(text);
        let end = self.queued_text.len();
        match self.queued.last_mut() {
            Some((last, range)) if *last == kind && kind.is_delta() && end - range.start <= JOINED_BYTES => {
                range.end = end;
            }
            _ => self.queued.push((kind, start..end)),
        }
    }

    /// Hands the queued output to the host.
    pub(super) async fn flush(&mut self) -> Result<(), Failure> {
        if self.queued_progress > 0 {
            self.attempt.progress(std::mem::take(&mut self.queued_progress))?;
        }
        for (kind, range) in self.queued.drain(..) {
            let text = self.queued_text.get(range).unwrap_or_default();
            match kind {
                Output::Text => self.attempt.text(text).await?,
                Output::Commentary => self.attempt.commentary(text).await?,
                Output::Recast => self.attempt.recast_as_commentary(text)?,
                Output::WasReasoning => self.attempt.recast_as_reasoning(),
                Output::ThinkingBegins => self.attempt.begin_thinking()?,
                Output::Reasoning => self.attempt.reasoning(text).await?,
                Output::Signature => self.attempt.sign_reasoning(text)?,
                Output::Media => self.queued_media.pop_front().map_or(Ok(()), |media| self.attempt.media(media))?,
                Output::CallBegins => self.attempt.mark_call()?,
                Output::Arguments(at) => {
                    let (id, name) = self.calls.as_ref().map(|calls| calls.names(at)).unwrap_or_default();
                    self.attempt.arguments(at, id, name, text).await?;
                }
            }
        }
        self.queued_text.clear();
        Ok(())
    }

    /// The calls of a finished step; none if it is the answer.
    pub(super) fn take_calls(&mut self) -> Result<Vec<ToolCall>, Failure> {
        if !self.refusal.trim().is_empty() {
            let refusal = Some(self.refusal.trim()).filter(|text| text.len() <= 1000).unwrap_or("(at length)");
            return Err(Failure::new(Reason::ContentPolicy, format!("the model refused: {refusal}")).relayed());
        }
        match self.finish.take() {
            Some(Finish::Failed(failure)) => Err(failure),
            Some(Finish::Length) if self.has_calls() => {
                Err(Failure::new(Reason::MalformedOutput, "the model ran out of output tokens while calling a tool"))
            }
            Some(Finish::Length) => Err(Failure::new(Reason::OutputLimit, "the output cap cut the reply short")),
            _ => self.calls.take().map_or(Ok(Vec::new()), |calls| calls.complete()),
        }
    }
}

/// Tokens are spent even by a step that fails or times out.
impl Drop for Step {
    fn drop(&mut self) {
        if let Some(usage) = self.usage {
            self.attempt.add_usage(usage);
        }
    }
}
