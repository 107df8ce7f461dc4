//! Projects the neutral history into one that a provider accepts.

mod content;
mod images;
mod pairing;
mod roles;
mod rules;

use pairing::Ids;
use rules::Rules;

use super::RuntimePlan;
use crate::vocabulary::{Fingerprint, Message, Role, ToolResult};

/// One provider's rules for a transcript.
#[derive(Debug, Clone, Copy)]
pub struct Transcript<'a> {
    plan: &'a RuntimePlan,
}

/// A projected history, and what is needed to go on from its end.
#[derive(Default)]
pub(crate) struct Projection {
    pub(crate) messages: Vec<Message>,
    ids: Ids,
    /// Whether no result is missing that a later message could bring.
    is_answered: bool,
}

impl RuntimePlan {
    /// This provider's rules for a transcript.
    pub fn transcript(&self) -> Transcript<'_> {
        Transcript { plan: self }
    }
}

impl Transcript<'_> {
    /// A copy of `history` that the provider accepts.
    ///
    /// - It starts with a user message, and no message or text is blank.
    /// - An assistant message keeps its reasoning, text and calls in the order in which they came.
    /// - Each call has a valid, unique id, and is answered right after its message, in the order of
    ///   the calls, by a [`Role::Tool`](crate::Role::Tool) message that holds that one result.
    /// - Signed reasoning is there only if this endpoint, model and key issued it.
    /// - Text files have become text. A note stands in for each other file that the model or the
    ///   harness cannot take; the prompt has none, or the attempt would not have started.
    ///
    /// Ids do not change as the history grows, so the provider's prompt cache stays valid.
    pub fn project<'m>(&self, history: impl IntoIterator<Item = &'m Message>) -> Vec<Message> {
        self.projection(history.into_iter()).messages
    }

    pub(crate) fn projection<'m>(&self, history: impl Iterator<Item = &'m Message>) -> Projection {
        let (rules, mut ids) = (Rules::of(self.plan), Ids::default());
        let (paired, is_answered) = pairing::pair(history, &mut ids, &rules);
        let mut messages = roles::arrange(roles::opened_by_user(paired), &rules);
        images::thin(&mut messages, &self.plan.route);
        Projection { messages, ids, is_answered }
    }

    /// The projection of a history that has grown by `step`. `None` if that could change what came before.
    #[cfg_attr(not(feature = "builtin"), expect(dead_code))]
    pub(crate) fn continued(&self, earlier: Projection, step: &[Message]) -> Option<Projection> {
        let Projection { mut messages, mut ids, is_answered } = earlier;
        // A message with calls is never dropped, and is joined only with another of the model's.
        let opens_with_calls = step.first()?.role() == Role::Assistant && step.first()?.calls().next().is_some();
        if !is_answered || !opens_with_calls || messages.last()?.role() == Role::Assistant {
            return None;
        }
        let brings_files = step.iter().flat_map(Message::results).any(|result| !result.media.is_empty())
            || step.iter().any(|message| message.media().next().is_some());
        if brings_files && images::are_many(messages.iter().chain(step), &self.plan.route) {
            return None;
        }
        let rules = Rules::of(self.plan);
        let (paired, is_answered) = pairing::pair(step.iter(), &mut ids, &rules);
        messages.extend(roles::arrange(paired, &rules));
        Some(Projection { messages, ids, is_answered })
    }

    /// A tool's result as the model may see it: its files are treated as in [`project`](Self::project).
    pub(crate) fn show(&self, result: ToolResult) -> ToolResult {
        content::with_files_shown(result, &Rules::of(self.plan))
    }

    /// Stands for the api, endpoint, model and key, which alone get their signed reasoning back.
    pub fn issuer(&self) -> Fingerprint {
        rules::issuer(self.plan)
    }
}
