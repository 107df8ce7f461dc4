//! How much one model can be sent, from what is configured and what its provider has shown.

use std::cell::LazyCell;

use crate::vocabulary::{ModelNotes, ModelRef, TokenCount};

/// The room that is kept for a reply whose cap is not known, and the most that is kept for any.
const USUAL_REPLY: usize = 8192;
const LONGEST_REPLY: usize = 32_000;
/// A smaller window than this is not believed unless the provider states it.
const SMALLEST_WINDOW: usize = 1024;
/// A count of a smaller request is mostly the provider's own framing, so it is no guide to a ratio.
const TELLING_REQUEST: usize = 1000;
/// No tokenizer is further from the estimate than this.
const LARGEST_RATIO: usize = 4;

/// What the configuration and the request say about one candidate.
#[derive(Debug)]
pub(crate) struct ModelLimits {
    pub(crate) model: ModelRef,
    pub(crate) window: Option<u32>,
    /// The host's or the operator's own limit on the messages.
    pub(crate) budget: Option<u32>,
    pub(crate) output_cap: Option<u32>,
    /// The tokens of the instructions and tools. Most models without a window never need them.
    pub(crate) overhead: LazyCell<usize, Box<dyn FnOnce() -> usize + Send>>,
    /// False under `maxCompactions: 0`.
    pub(crate) shrinks_for_window: bool,
}

/// Sizes of messages are estimates. Windows and caps are the provider's own tokens.
#[derive(Debug)]
pub(super) struct Capacity {
    limits: ModelLimits,
    notes: ModelNotes,
    /// For the rest of the turn, what the messages must be under because a larger view was refused.
    squeezed_to: Option<usize>,
}

impl Capacity {
    pub(super) fn new(limits: ModelLimits, notes: &[ModelNotes]) -> Self {
        let (model, configured_window) = (limits.model.clone(), limits.window);
        let notes = notes.iter().find(|it| it.model == model && it.configured_window == configured_window).cloned();
        let notes = notes.unwrap_or(ModelNotes { model, configured_window, window: None, count: None });
        Self { limits, notes, squeezed_to: None }
    }

    /// What the session should remember, if anything has been learned.
    pub(super) fn notes(&self) -> Option<&ModelNotes> {
        Some(&self.notes).filter(|notes| notes.window.is_some() || notes.count.is_some())
    }

    pub(super) fn window(&self) -> Option<u32> {
        self.limits.window.into_iter().chain(self.notes.window).min()
    }

    pub(super) fn has_configured_window(&self) -> bool {
        self.limits.window.is_some()
    }

    /// The window or budget that checkpoints are made for.
    pub(super) fn limit(&self) -> Option<u32> {
        self.window().filter(|_| self.limits.shrinks_for_window).into_iter().chain(self.limits.budget).min()
    }

    /// The most that the messages should be.
    pub(super) fn room(&self) -> Option<usize> {
        let in_window = self.window().filter(|_| self.limits.shrinks_for_window).map(|window| {
            let window = window as usize;
            let reply = self.limits.output_cap.map_or(USUAL_REPLY, |cap| cap as usize).min(LONGEST_REPLY);
            self.to_estimate(window - reply.min(window / 4) - window / 10).saturating_sub(*self.limits.overhead)
        });
        let in_budget = self.limits.budget.map(|budget| self.to_estimate(budget as usize));
        [in_window, in_budget, self.squeezed_to].into_iter().flatten().min()
    }

    /// The provider's tokens for a request with messages of this size.
    pub(super) fn request_tokens(&self, size: usize) -> usize {
        let size = size + *self.limits.overhead;
        match self.notes.count {
            Some(TokenCount { estimated, counted }) if estimated >= TELLING_REQUEST => scale(size, counted, estimated),
            Some(TokenCount { estimated, counted }) => size + counted.saturating_sub(estimated),
            None => size,
        }
    }

    fn to_estimate(&self, tokens: usize) -> usize {
        match self.notes.count {
            Some(TokenCount { estimated, counted }) if estimated >= TELLING_REQUEST => {
                scale(tokens, estimated, counted)
            }
            Some(TokenCount { estimated, counted }) => tokens.saturating_sub(counted.saturating_sub(estimated)),
            None => tokens,
        }
    }

    /// What the window leaves for the reply to messages of this size, less a margin for the estimate.
    pub(super) fn room_for_reply(&self, size: usize) -> Option<u32> {
        let (window, request) = (self.window()? as usize, self.request_tokens(size));
        let left = window.saturating_sub(request + request / 10 + window / 50);
        u32::try_from(left.max((window / 8).min(256))).ok()
    }

    /// Learns from the provider's own count of a request with messages of this size.
    pub(super) fn counted(&mut self, size: usize, tokens: usize) {
        let estimated = size + *self.limits.overhead;
        let counted = tokens.min(estimated.saturating_mul(LARGEST_RATIO));
        // Each change is a write to the session, so small ones are let go.
        if counted.abs_diff(self.request_tokens(size)) > counted / 20 {
            self.notes.count = Some(TokenCount { estimated, counted }).filter(|_| counted > estimated);
        }
    }

    /// Learns from an overflow of a request with messages of this size. True if lowering the output cap is enough.
    pub(super) fn refused(&mut self, size: usize, stated_window: Option<u32>) -> bool {
        let cap = |this: &Self| this.limits.output_cap.map(|cap| cap.min(this.room_for_reply(size).unwrap_or(cap)));
        let cap_sent = cap(self);
        self.notes.window = self.notes.window.into_iter().chain(stated_window).min();
        if cap(self) < cap_sent && self.room().is_some_and(|room| size <= room) {
            return true;
        }
        self.squeezed_to = Some(size - size / 10);
        false
    }

    /// Remembers that the window is below a refused request of this size, where the figures said that it would fit.
    pub(super) fn distrust_window(&mut self, size: usize) {
        let (refused, known) = (self.request_tokens(size), self.window().map(|window| window as usize));
        // A refusal far below a known window had some other cause, such as its bytes.
        if known.is_none_or(|known| (known / LARGEST_RATIO..known).contains(&refused)) && refused >= SMALLEST_WINDOW {
            self.notes.window = u32::try_from(refused - refused / 10).ok();
        }
    }
}

fn scale(size: usize, by: usize, over: usize) -> usize {
    size.saturating_mul(by) / over.max(1)
}
