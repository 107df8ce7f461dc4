//! A turn's messages: how far they are kept and stored, and which calls in them lack a result.

use std::mem::take;

use hashlink::LinkedHashMap;

use crate::vocabulary::{CallId, Message, TurnRecord};

pub(super) struct Messages {
    /// From the user's message on.
    all: Vec<Message>,
    /// How many outlive a failed attempt.
    kept: usize,
    /// How many the store has.
    stored: usize,
    clears_transcript: bool,
    /// The calls that have no result, each with the place of its message.
    unanswered: LinkedHashMap<CallId, usize>,
}

/// What the next write does to the transcript.
pub(super) struct TranscriptChange {
    pub(super) clear: bool,
    pub(super) append: Vec<Message>,
}

impl TranscriptChange {
    pub(super) fn is_empty(&self) -> bool {
        !self.clear && self.append.is_empty()
    }
}

impl Messages {
    pub(super) fn new(all: Vec<Message>, are_stored: bool, clears_transcript: bool) -> Self {
        let (kept, stored) = (all.len(), if are_stored { all.len() } else { 0 });
        Self { all, kept, stored, clears_transcript, unanswered: LinkedHashMap::new() }
    }

    /// Finds the calls that the earlier runs of this record's turn left without a result.
    pub(super) fn find_unanswered(&mut self, record: &TurnRecord) {
        for message in record.own(&self.all) {
            self.unanswered.extend(message.calls().map(|call| (call.id.clone(), 0)));
            message.results().for_each(|result| _ = self.unanswered.remove(&result.call_id));
        }
    }

    pub(super) fn all(&self) -> &[Message] {
        &self.all
    }

    pub(super) fn push(&mut self, message: Message) {
        self.all.push(message);
    }

    /// Adds a model's step, whose calls then await their results.
    pub(super) fn push_step(&mut self, message: Message) {
        self.unanswered.extend(message.calls().map(|call| (call.id.clone(), self.all.len())));
        self.push(message);
    }

    /// Adds the result of `call`. It is kept if the call is, which this returns.
    pub(super) fn push_result(&mut self, call: &CallId, message: Message) -> bool {
        self.push(message);
        let is_kept = self.unanswered.remove(call).is_some_and(|at| at < self.kept);
        if is_kept {
            self.keep_all();
        }
        is_kept
    }

    pub(super) fn is_unanswered(&self, call: &CallId) -> bool {
        self.unanswered.contains_key(call)
    }

    pub(super) fn has_answered_every_call(&self) -> bool {
        self.unanswered.is_empty()
    }

    /// The calls that have no result, in order.
    pub(super) fn unanswered(&self) -> Vec<CallId> {
        self.unanswered.keys().cloned().collect()
    }

    /// Whether this unanswered call outlives a failed attempt.
    pub(super) fn is_kept(&self, call: &CallId) -> bool {
        self.unanswered.get(call).is_some_and(|at| *at < self.kept)
    }

    pub(super) fn keep_all(&mut self) {
        self.kept = self.all.len();
    }

    pub(super) fn not_kept(&self) -> &[Message] {
        self.all.get(self.kept..).unwrap_or_default()
    }

    pub(super) fn roll_back(&mut self) {
        self.all.truncate(self.kept);
    }

    /// What is kept and has not been stored.
    pub(super) fn take_change(&mut self) -> TranscriptChange {
        let append = self.all.get(self.stored..self.kept).unwrap_or_default().to_vec();
        TranscriptChange { clear: take(&mut self.clears_transcript), append }
    }

    pub(super) fn note_stored(&mut self, change: &TranscriptChange) {
        self.stored += change.append.len();
    }
}
