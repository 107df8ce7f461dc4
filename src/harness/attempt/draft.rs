//! The model's output in one step: in order of arrival for the journal, and as events for the host.

use std::{borrow::Cow, collections::VecDeque, mem::take, sync::Arc};

use crate::{
    plan::Delivery,
    policy::markup::{self, Found},
    vocabulary::{
        ArgumentsDelta, CallId, Event, Media, Message, Part, Reasoning, Role, Scrubber, Secret, Signature, ToolCall,
    },
};

/// A reply's text starts with this much room, or its first chunks would each move it.
pub(super) const SHORT_REPLY_BYTES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Draft {
    blocks: Vec<Block>,
    /// The place in `blocks` of the reasoning that has not been signed.
    open_reasoning: Option<usize>,
    /// The step's whole reply, of which `Block::Text` marks the pieces.
    text: String,
    /// How much of `text` the host has been sent.
    shown: usize,
    /// How many bytes of text the host has had for this step, in whatever role they have ended up.
    sent: usize,
    /// Whether the rest of `text` may be a call, and so waits for the end of the step.
    holds_markup: bool,
    /// Whether the host's last text has turned out to be commentary, from which the reply must stand apart.
    needs_break: bool,
    /// Reasoning, commentary and arguments that the host has not been sent.
    asides: VecDeque<(Aside, String)>,
    /// Whether the reasoning at the end was reported late, and came before the rest.
    has_late_reasoning: bool,
    redacted: bool,
}

#[derive(Debug)]
enum Block {
    /// The reply from here to the next such block.
    Text {
        from: usize,
    },
    Commentary(String),
    Reasoning(Reasoning),
    Media(Media),
    /// The place of the step's next call.
    Call,
}

/// Output that is no part of the reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Aside {
    Reasoning,
    Commentary,
    /// Only the host is shown these. The journal gets the whole call.
    Arguments {
        index: usize,
        call_id: CallId,
        name: String,
    },
}

/// What must be kept from the host while output is still arriving.
pub(super) struct Filter<'a> {
    pub(super) scrubber: &'a Scrubber,
    /// The attempt's own key, which a provider may echo in pieces.
    pub(super) key: Option<&'a Secret>,
    pub(super) offers_tools: bool,
    /// The reply may be sent back to the model, and the host could not take it back.
    pub(super) holds_reply: bool,
    pub(super) step_is_over: bool,
}

impl Draft {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn sent(&self) -> usize {
        self.sent
    }

    pub(super) fn has_reasoning(&self) -> bool {
        let says_something = |block: &Reasoning| block.signature.is_some() || !block.text.trim().is_empty();
        self.blocks.iter().any(|block| matches!(block, Block::Reasoning(block) if says_something(block)))
    }

    pub(super) fn has_commentary(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Commentary(text) if !text.trim().is_empty()))
    }

    pub(super) fn media(&self) -> impl Iterator<Item = &Media> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Media(media) => Some(media),
            _ => None,
        })
    }

    pub(super) fn add_text(&mut self, delta: &str) {
        if !matches!(self.blocks.last(), Some(Block::Text { .. })) {
            self.blocks.push(Block::Text { from: self.text.len() });
            self.text.reserve(SHORT_REPLY_BYTES);
        }
        self.text.push_str(delta);
    }

    pub(super) fn add_aside(&mut self, kind: Aside, delta: &str, is_streamed: bool) {
        match (&kind, self.blocks.last_mut()) {
            (Aside::Commentary, Some(Block::Commentary(text))) => text.push_str(delta),
            (Aside::Commentary, _) => self.blocks.push(Block::Commentary(delta.into())),
            (Aside::Reasoning, _) => self.change_reasoning(|block| block.text.push_str(delta)),
            (Aside::Arguments { .. }, _) => {}
        }
        match self.asides.back_mut() {
            Some((last, text)) if *last == kind => text.push_str(delta),
            _ => self.asides.extend(is_streamed.then(|| (kind, delta.into()))),
        }
    }

    /// Moves `commentary` out of the reply, with the white space that set it apart.
    pub(super) fn recast_as_commentary(&mut self, commentary: &str, scrubber: &Scrubber) {
        self.scrub_from(self.shown, scrubber);
        let commentary = scrubber.scrub(commentary);
        let Some((before, after)) = self.text.split_once(&*commentary) else { return };
        let holds_it = |block: &Block| matches!(block, Block::Text { from } if *from <= before.len());
        let Some(at) = self.blocks.iter().rposition(holds_it) else { return };
        let start = if after.is_empty() { before.trim_end().len() } else { before.len() };
        let end = self.text.len() - after.trim_start().len();
        let moved = |place: usize| place - (place.clamp(start, end) - start);
        self.text.replace_range(start..end, "");
        self.needs_break |= self.shown > start && moved(self.shown) == 0;
        self.shown = moved(self.shown);
        for block in &mut self.blocks {
            if let Block::Text { from } = block {
                *from = moved(*from);
            }
        }
        let rest = (start < self.text.len()).then_some(Block::Text { from: start });
        let added: Vec<_> = [Block::Commentary(commentary.into_owned())].into_iter().chain(rest).collect();
        self.open_reasoning = self.open_reasoning.map(|open| if open > at { open + added.len() } else { open });
        self.blocks.splice(at + 1..at + 1, added);
    }

    /// Makes reasoning of the whole reply so far, which no reasoning has come before.
    #[cfg(feature = "builtin")]
    pub(super) fn recast_as_reasoning(&mut self) {
        let text = take(&mut self.text);
        self.needs_break |= take(&mut self.shown) > 0;
        (self.holds_markup, self.open_reasoning) = (false, None);
        self.blocks.retain(|block| !matches!(block, Block::Text { .. }));
        self.change_reasoning(|block| block.text = text);
    }

    pub(super) fn sign_reasoning(&mut self, signature: Signature) {
        self.change_reasoning(|block| block.signature = Some(signature));
        self.open_reasoning = None;
    }

    #[cfg(feature = "builtin")]
    pub(super) fn note_late_reasoning(&mut self) {
        self.has_late_reasoning = true;
    }

    /// A block stays open until it is signed, since some servers send the signature after the step's text.
    fn change_reasoning(&mut self, change: impl FnOnce(&mut Reasoning)) {
        let at = *self.open_reasoning.get_or_insert_with(|| {
            self.blocks.push(Block::Reasoning(Reasoning::new("")));
            self.blocks.len() - 1
        });
        if let Some(Block::Reasoning(block)) = self.blocks.get_mut(at) {
            change(block);
        }
    }

    pub(super) fn add_media(&mut self, media: Media) {
        self.blocks.push(Block::Media(media));
    }

    pub(super) fn mark_call(&mut self) {
        self.blocks.push(Block::Call);
    }

    /// Removes the reply from `at` on, as far as the host has not seen it.
    pub(super) fn cut_text(&mut self, at: usize) {
        self.text.truncate(at.max(self.shown));
    }

    /// The next output that the host may be sent. The reply comes last.
    pub(super) fn next_event(&mut self, filter: &Filter<'_>) -> Option<Event> {
        self.next_aside(filter).or_else(|| self.next_text(filter).map(Event::Text))
    }

    fn next_aside(&mut self, filter: &Filter<'_>) -> Option<Event> {
        let (kind, mut text) = self.asides.pop_front()?;
        filter.scrubber.scrub_string(&mut text);
        let may_grow = !filter.step_is_over && self.asides.is_empty();
        let may_grow = may_grow && (self.shown == self.text.len() || matches!(kind, Aside::Arguments { .. }));
        let held = text.split_off(if may_grow { before_partial_key(&text, filter.key) } else { text.len() });
        if !held.is_empty() {
            self.asides.push_front((kind.clone(), held));
        }
        (!text.is_empty()).then(|| match kind {
            Aside::Reasoning => Event::Reasoning(text),
            Aside::Commentary => Event::Commentary(text),
            Aside::Arguments { index, call_id, mut name } => {
                filter.scrubber.scrub_string(&mut name);
                Event::ToolArguments(Arc::new(ArgumentsDelta { index, call_id, name, delta: text }))
            }
        })
    }

    fn next_text(&mut self, filter: &Filter<'_>) -> Option<String> {
        if (self.holds_markup || filter.holds_reply) && !filter.step_is_over {
            return None;
        }
        self.scrub_from(self.shown, filter.scrubber);
        let end = if filter.step_is_over { Delivery.visible(&self.text).len() } else { self.safe_length(filter) };
        let released = self.text.get(self.shown..end).filter(|text| !text.is_empty())?.to_owned();
        self.shown = end;
        let released = if take(&mut self.needs_break) { format!("\n\n{released}") } else { released };
        self.sent += released.len();
        Some(released)
    }

    /// How much of the reply is no secret, silent token or markup, whatever follows.
    fn safe_length(&mut self, filter: &Filter<'_>) -> usize {
        let fresh = self.text.get(self.shown..).unwrap_or_default();
        let end = Delivery.showable(&self.text, self.shown).min(self.shown + before_partial_key(fresh, filter.key));
        match filter.offers_tools.then(|| markup::find(&self.text, self.shown)).flatten() {
            Some(Found::Opener(at)) => {
                self.holds_markup = true;
                end.min(at)
            }
            Some(Found::Beginning(at)) => end.min(at),
            None => end,
        }
    }

    fn scrub_from(&mut self, start: usize, scrubber: &Scrubber) {
        if let Cow::Owned(clean) = scrubber.scrub(self.text.get(start..).unwrap_or_default()) {
            self.text.replace_range(start.., &clean);
            self.redacted = true;
            // The places of later pieces have moved, so they join the one before.
            self.blocks.iter_mut().for_each(|block| match block {
                Block::Text { from } if *from > start => *from = usize::MAX,
                _ => {}
            });
        }
    }

    /// Ends the step with these calls. Commentary stays only beside calls, where it is no answer.
    pub(super) fn take_message(&mut self, calls: Vec<ToolCall>, scrubber: &Scrubber) -> Message {
        self.scrub_from(0, scrubber);
        let Self { blocks, text, has_late_reasoning, mut redacted, .. } = take(self);
        let starts = blocks.iter().filter_map(|block| match block {
            Block::Text { from } => Some(*from).filter(|from| *from <= text.len()),
            _ => None,
        });
        let mut ends = starts.skip(1).collect::<Vec<_>>().into_iter();
        let (has_calls, mut calls) = (!calls.is_empty(), calls.into_iter().map(Part::Call));
        let mut parts = Vec::with_capacity(blocks.len());
        for block in blocks {
            parts.extend(match block {
                Block::Text { from } if from > text.len() => None,
                Block::Text { from } => {
                    text.get(from..ends.next().unwrap_or(text.len())).map(|it| Part::Text(it.into()))
                }
                Block::Commentary(text) => has_calls.then_some(Part::Text(text)),
                Block::Reasoning(block) => Some(Part::Reasoning(block)),
                Block::Media(media) => Some(Part::Media(media)),
                Block::Call => calls.next(),
            });
        }
        parts.extend(calls);
        parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        if has_late_reasoning && !matches!(parts.first(), Some(Part::Reasoning(_))) {
            let late = parts.iter().rev().take_while(|part| matches!(part, Part::Reasoning(_))).count();
            parts.rotate_right(late);
        }
        parts.iter_mut().for_each(|part| redacted |= part.scrub(scrubber));
        let mut message = Message::new(Role::Assistant, parts);
        message.redacted = redacted;
        message
    }
}

/// The length of `text` without an ending that the next delta could complete to `key`.
fn before_partial_key(text: &str, key: Option<&Secret>) -> usize {
    let key = key.map(|key| key.expose().as_bytes()).filter(|key| key.len() >= Scrubber::SHORTEST).unwrap_or_default();
    let bytes = text.as_bytes();
    (bytes.len().saturating_sub(key.len())..bytes.len())
        .find(|&at| key.first() == bytes.get(at) && key.starts_with(&bytes[at..]))
        .unwrap_or(bytes.len())
}
