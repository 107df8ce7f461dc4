//! What each model of a turn is shown, and what the session remembers of that.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    bounded::push_within,
    capacity::{Capacity, ModelLimits},
    conversation::Conversation,
    estimate::estimate_tokens,
    shrink::{Shrunk, shrink},
    summary::{fit_lead, summary_message},
    trim::has_files,
    withheld,
};
use crate::{
    policy::retries::reunite_retries,
    vocabulary::{AgentRunResult, Checkpoint, ContextMemory, Failure, Message, Reason, TurnId},
};

const MOST_CHECKPOINTS: usize = 4;
const MOST_MODELS: usize = 16;
/// A history that has lost more than this is too long for a model of which nothing is known.
const UNLIKELY_WINDOW: u64 = 200_000;
/// The tokens of a note or a short summary. A compaction must save more than that.
const NOTE: usize = 64;

/// The end of a transcript, as far back as it has been read.
#[derive(Debug, Clone, Default)]
pub(crate) struct History {
    /// The place of the first of `messages`.
    pub(crate) base: usize,
    pub(crate) messages: Arc<Vec<Message>>,
}

/// What an attempt shows the model.
#[derive(Debug, Clone, Default)]
pub(crate) struct View {
    /// Stands in for the history and the first `covers` messages of the turn.
    earlier: Option<Arc<Vec<Message>>>,
    covers: usize,
    pub(crate) is_compacted: bool,
    /// Whether a secret was hidden in a message that it no longer shows.
    pub(crate) hid_a_secret: bool,
}

impl View {
    /// The messages that it shows of a turn that has these so far.
    pub(crate) fn of<'a>(&'a self, own: &'a [Message]) -> impl DoubleEndedIterator<Item = &'a Message> + Clone {
        self.earlier().iter().chain(own.get(self.covers..).unwrap_or_default())
    }

    fn earlier(&self) -> &[Message] {
        self.earlier.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Whether both are copies of one view.
    #[cfg(feature = "builtin")]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.earlier.as_ref().map(Arc::as_ptr) == other.earlier.as_ref().map(Arc::as_ptr) && self.covers == other.covers
    }
}

/// What could make the same model accept a request that it has refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Remedy {
    /// A smaller view, or a lower output cap.
    Smaller,
    /// Half the view or less, for a model whose window is not known.
    Halved,
    WithoutOldFiles,
    /// Not asking the provider to enforce the request's output schema or tool choice.
    Unforced,
}

/// A compaction that waits for its lead.
pub(crate) struct Compaction {
    shrunk: Shrunk,
    /// The summary so far, and then the messages that now leave the view. Empty if no summary is wanted.
    pub(crate) to_summarize: Vec<Message>,
    /// The tokens that one request to this model may hold.
    pub(crate) room: usize,
}

impl Compaction {
    /// The tokens that the summary may take; `None` if the compaction is only for this request.
    pub(crate) fn for_summary(&self) -> Option<usize> {
        self.shrunk.for_summary
    }

    /// The tokens that a rewritten history may take.
    pub(crate) fn for_history(&self) -> usize {
        self.shrunk.for_history
    }
}

/// What is to stand in for the messages that leave a view.
pub(crate) enum Lead {
    /// Only the summary so far, and a note.
    Unchanged,
    Summary(String),
    /// A summary of only some of them.
    PartialSummary(String),
    /// The host's replacement for all before the prompt.
    Rewritten(Vec<Message>),
}

/// The views of one turn. Each method is about the model of the latest [`select`](Self::select).
pub(crate) struct Views {
    history: History,
    retried: Option<TurnId>,
    memory: ContextMemory,
    /// What the session remembered before this turn first left messages out without a summary.
    before_gap: Option<ContextMemory>,
    /// By candidate, with the selected one last.
    models: Vec<ModelView>,
}

struct ModelView {
    candidate: usize,
    capacity: Capacity,
    /// What later compactions build on. The default shows everything.
    checkpoint: Checkpoint,
    hides_old_files: bool,
    /// The remedy that the next attempt applies, if it is a compaction.
    remedy: Option<Remedy>,
    view: View,
    /// The tokens of the view's `earlier`, once they have been needed.
    earlier_size: Option<usize>,
    omitted_tokens: u64,
}

/// Choosing a model's view.
impl Views {
    pub(crate) fn new(history: History, retried: Option<TurnId>, memory: ContextMemory) -> Self {
        Self { history, retried, memory, before_gap: None, models: Vec::with_capacity(1) }
    }

    /// Turns to a candidate. `is_remedy` says that the attempt follows [`refused`](Self::refused).
    pub(crate) fn select(&mut self, candidate: usize, is_remedy: bool, limits: impl FnOnce() -> ModelLimits) {
        let mut model = match self.models.iter().position(|model| model.candidate == candidate) {
            Some(at) => self.models.remove(at),
            None => ModelView {
                candidate,
                capacity: Capacity::new(limits(), &self.memory.models),
                checkpoint: Checkpoint::default(),
                hides_old_files: false,
                remedy: None,
                view: View::default(),
                earlier_size: None,
                omitted_tokens: 0,
            },
        };
        model.hides_old_files |= model.remedy.take() == Some(Remedy::WithoutOldFiles) && is_remedy;
        self.models.push(model);
    }

    /// Finds the model's checkpoint and makes its view. `Err` says which history must be read first.
    pub(crate) fn open(&mut self, own: &[Message]) -> Result<(), Range<usize>> {
        while let Some(model) = self.models.last() {
            let stored = self.best_checkpoint(&model.capacity).filter(|it| it.made_at >= model.checkpoint.made_at);
            let checkpoint = stored.unwrap_or(&model.checkpoint).clone();
            if checkpoint.start() < self.history.base {
                return Err(checkpoint.start()..self.conversation(own).prompt());
            } else if stored.is_some() && !self.conversation(own).matches(&checkpoint) {
                self.memory.checkpoints.retain(|other| *other != checkpoint);
                continue;
            }
            self.show(&checkpoint, own);
            self.memory.read_from = checkpoint.start();
            if let Some(model) = self.models.last_mut() {
                model.checkpoint = checkpoint;
            }
            break;
        }
        Ok(())
    }

    /// `history` must start no later than [`open`](Self::open) asked.
    pub(crate) fn set_history(&mut self, history: History) {
        self.history = history;
    }

    /// Shows the prompt alone, for safe mode.
    pub(crate) fn open_bare(&mut self, own: &[Message]) {
        if let Some(model) = self.models.last_mut() {
            let earlier = Some(Arc::new(own.iter().take(1).cloned().collect()));
            model.view = View { earlier, covers: own.len(), ..View::default() };
            (model.earlier_size, model.omitted_tokens) = (None, 0);
        }
    }

    pub(crate) fn candidate(&self) -> usize {
        self.models.last().map_or(0, |model| model.candidate)
    }

    pub(crate) fn view(&self) -> View {
        self.models.last().map(|model| model.view.clone()).unwrap_or_default()
    }

    /// About how many tokens compaction keeps from the model, if any.
    pub(crate) fn omitted_tokens(&self) -> Option<u64> {
        self.models.last().map(|model| model.omitted_tokens).filter(|tokens| *tokens > 0)
    }

    /// The furthest checkpoint that was made for a model at least as large.
    fn best_checkpoint(&self, capacity: &Capacity) -> Option<&Checkpoint> {
        let suits = |checkpoint: &&Checkpoint| match capacity.limit() {
            Some(limit) => checkpoint.limit >= limit,
            None => checkpoint.omitted_tokens > UNLIKELY_WINDOW,
        };
        self.memory.checkpoints.iter().filter(suits).max_by_key(|checkpoint| (checkpoint.from, checkpoint.made_at))
    }

    fn conversation<'a>(&'a self, own: &'a [Message]) -> Conversation<'a> {
        Conversation {
            base: self.history.base,
            history: &self.history.messages,
            own,
            retried: self.retried.as_ref(),
            withheld: &self.memory.withheld,
            hides_old_files: self.models.last().is_some_and(|model| model.hides_old_files),
        }
    }

    fn show(&mut self, checkpoint: &Checkpoint, own: &[Message]) {
        let (conversation, is_compacted) = (self.conversation(own), checkpoint.made_at > 0);
        let (mut earlier, covers) = if is_compacted || conversation.has_edits() {
            (Arc::new(conversation.view(checkpoint)), own.len())
        } else {
            (self.history.messages.clone(), 0)
        };
        reunite_retries(&mut earlier);
        if let Some(model) = self.models.last_mut() {
            model.view = View { earlier: Some(earlier), covers, is_compacted, hid_a_secret: checkpoint.hid_a_secret };
            (model.earlier_size, model.omitted_tokens) = (None, checkpoint.omitted_tokens);
        }
    }
}

impl ModelView {
    fn size(&mut self, own: &[Message]) -> usize {
        let earlier = *self.earlier_size.get_or_insert_with(|| estimate_tokens(self.view.earlier()));
        earlier + estimate_tokens(own.iter().skip(self.view.covers))
    }
}

/// Making it fit.
impl Views {
    /// The size of the next request's messages, if anything depends on it.
    pub(crate) fn size(&mut self, own: &[Message]) -> Option<usize> {
        let model = self.models.last_mut()?;
        (model.capacity.window().is_some() || model.capacity.room().is_some()).then(|| model.size(own))
    }

    pub(crate) fn room_for_reply(&self, size: usize) -> Option<u32> {
        self.models.last()?.capacity.room_for_reply(size)
    }

    /// `Err` if messages of this size cannot fit. The estimate may be off, so a near miss is left to the provider.
    pub(crate) fn may_send(&self, size: usize) -> Result<(), Failure> {
        let Some(ModelView { capacity, .. }) = self.models.last() else { return Ok(()) };
        let needed = capacity.request_tokens(size);
        let Some(window) = capacity.window().filter(|window| needed > *window as usize / 2 * 3) else { return Ok(()) };
        let detail = format!("nothing was sent: the request needs about {needed} tokens, and the window is {window}");
        Err(Failure::new(Reason::ContextOverflow, detail).caused_by_host())
    }

    /// The compaction that a view of this size needs, if it needs one. `Err` if no request could fit.
    pub(crate) fn compaction(&self, size: usize, own: &[Message]) -> Result<Option<Compaction>, Failure> {
        let Some(ModelView { capacity, checkpoint, omitted_tokens, .. }) = self.models.last() else { return Ok(None) };
        let Some(room) = capacity.room().filter(|room| size > *room) else { return Ok(None) };
        let conversation = self.conversation(own);
        let mut shrunk = self.shrink(room, own);
        self.may_send(shrunk.size)?;
        let new = &mut shrunk.checkpoint;
        new.hid_a_secret |=
            conversation.range(checkpoint.from..new.from.max(new.prompt)).any(|message| message.redacted);
        let full = |places| conversation.range(places).map(|message| estimate_tokens([&message])).sum::<usize>();
        let shown = shrunk.size + estimate_tokens(&checkpoint.lead);
        new.omitted_tokens = (omitted_tokens + size as u64).saturating_sub(shown as u64);

        // What is too much for one request has often been summarised for a smaller model already.
        let furthest =
            self.memory.checkpoints.iter().filter(|it| it.from > checkpoint.from && conversation.matches(it));
        let furthest = furthest.max_by_key(|it| it.from).filter(|_| full(checkpoint.from..new.from) > room);
        let covered = furthest.unwrap_or(checkpoint);
        (new.lead, new.has_gap) = (covered.lead.clone(), covered.has_gap);
        let mut to_summarize: Vec<_> = conversation.range(covered.from..new.from).collect();
        if !to_summarize.is_empty() {
            to_summarize.splice(..0, new.lead.iter().cloned());
        }
        Ok(Some(Compaction { shrunk, to_summarize, room }))
    }

    /// What the model has been shown before the prompt, for a host to rewrite.
    pub(crate) fn shown_history(&self) -> Vec<Message> {
        let before_prompt = Conversation { own: &[], ..self.conversation(&[]) };
        let checkpoint =
            self.models.last().map(|model| &model.checkpoint).filter(|it| it.from <= before_prompt.prompt());
        checkpoint.map(|checkpoint| before_prompt.view(checkpoint)).unwrap_or_default()
    }

    /// Applies the compaction. The session keeps it only if it makes the request fit.
    pub(crate) fn compact(&mut self, compaction: Compaction, lead: Lead, own: &[Message]) {
        let Shrunk { mut checkpoint, size, for_summary, for_history } = compaction.shrunk;
        let mut for_lead = for_summary.unwrap_or(compaction.room.saturating_sub(size));
        if matches!(lead, Lead::Unchanged | Lead::PartialSummary(_)) && !compaction.to_summarize.is_empty() {
            self.before_gap.get_or_insert_with(|| self.memory.clone());
            checkpoint.has_gap = true;
        }
        match lead {
            Lead::Unchanged => {}
            Lead::Summary(summary) | Lead::PartialSummary(summary) => {
                checkpoint.lead = vec![summary_message(&summary, for_lead)];
            }
            Lead::Rewritten(history) => {
                (checkpoint.lead, checkpoint.has_gap, for_lead) = (history, false, for_history);
                checkpoint.from = checkpoint.from.max(checkpoint.prompt);
                checkpoint.anchor = self.conversation(own).anchor(checkpoint.start()).unwrap_or_default();
            }
        }
        checkpoint.has_gap |= fit_lead(&mut checkpoint.lead, for_lead);
        self.show(&checkpoint, own);
        let Some(model) = self.models.last_mut().filter(|_| for_summary.is_some()) else { return };
        model.checkpoint = checkpoint.clone();
        // The places of a retry's own messages are not those that they have in the store.
        if model.capacity.limit().is_none() || (self.retried.is_some() && checkpoint.from >= checkpoint.prompt) {
            return;
        }
        self.memory.read_from = checkpoint.start();
        self.memory.checkpoints.retain(|older| older.limit > checkpoint.limit || older.from > checkpoint.from);
        push_within(&mut self.memory.checkpoints, checkpoint, MOST_CHECKPOINTS);
    }

    fn shrink(&self, room: usize, own: &[Message]) -> Shrunk {
        let (model, everything) = (self.models.last(), Checkpoint::default());
        let limit = model.and_then(|model| model.capacity.limit()).unwrap_or(room.try_into().unwrap_or(u32::MAX));
        shrink(self.conversation(own), model.map_or(&everything, |model| &model.checkpoint), room, limit)
    }
}

/// Learning.
impl Views {
    /// Learns from the provider's own count of the request whose messages had this size.
    pub(crate) fn counted(&mut self, size: usize, tokens: u64) {
        if let Some(model) = self.models.last_mut() {
            model.capacity.counted(size, tokens.try_into().unwrap_or(usize::MAX));
        }
    }

    /// Learns from a refusal, and says what could make the model accept the request.
    pub(crate) fn refused(&mut self, failure: &Failure, own: &[Message]) -> Option<Remedy> {
        let remedy = match failure.reason {
            Reason::ContextOverflow => self.overflowed(failure, own),
            Reason::BadRequest => self.old_files(own).next().map(|_| Remedy::WithoutOldFiles),
            _ => None,
        };
        self.models.last_mut()?.remedy = remedy;
        remedy
    }

    fn overflowed(&mut self, failure: &Failure, own: &[Message]) -> Option<Remedy> {
        let model = self.models.last_mut()?;
        let size = model.size(own);
        if let Some(tokens) = failure.request_tokens {
            model.capacity.counted(size, tokens as usize);
        }
        if model.capacity.refused(size, failure.context_window) {
            return Some(Remedy::Smaller);
        }
        let room = model.capacity.room()?;
        let smaller = self.shrink(room, own);
        let capacity = &mut self.models.last_mut()?.capacity;
        let may_fit = capacity.window().is_none_or(|window| capacity.request_tokens(smaller.size) < window as usize);
        if smaller.size + NOTE > size - size / 10 || !may_fit {
            return None;
        }
        capacity.distrust_window(size);
        let is_a_guess = !capacity.has_configured_window() && failure.context_window.is_none();
        Some(if is_a_guess && smaller.size <= size / 2 { Remedy::Halved } else { Remedy::Smaller })
    }

    /// The messages of earlier turns that have files in the model's view.
    fn old_files<'a>(&'a self, own: &'a [Message]) -> impl Iterator<Item = &'a Message> {
        let shown = self.models.last().into_iter().flat_map(|model| model.view.earlier());
        shown.filter(move |it| has_files(it) && own.first().is_none_or(|prompt| it.question() != prompt.question()))
    }

    /// Notes what has made the turn fail by its content, or what it had to leave out to succeed.
    pub(crate) fn conclude(&mut self, result: &AgentRunResult) {
        // What failed the turn probably failed its summary too, and the next turn may get one.
        if let Some(before) = self.before_gap.take().filter(|_| result.error.is_some()) {
            (self.memory.checkpoints, self.memory.read_from) = (before.checkpoints, before.read_from);
        }
        let hid_old_files = self.models.last().is_some_and(|model| model.hides_old_files);
        withheld::learn(&mut self.memory, result, &self.history.messages, hid_old_files);
    }

    /// What the session is to remember now.
    pub(crate) fn memory(&mut self) -> &ContextMemory {
        for notes in self.models.iter().filter_map(|model| model.capacity.notes()) {
            match self.memory.models.iter_mut().find(|earlier| earlier.model == notes.model) {
                Some(earlier) => earlier.clone_from(notes),
                None => push_within(&mut self.memory.models, notes.clone(), MOST_MODELS),
            }
        }
        &self.memory
    }
}
