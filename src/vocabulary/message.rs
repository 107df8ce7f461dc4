use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, Fingerprint, JournalNote, Media, Scrubber, Timestamp, TurnId};

/// One entry of a transcript, in no provider's format. Clones share their content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    role: Role,
    parts: Arc<[Part]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turn: Option<TurnId>,
    /// The failed turn whose question this answers, where an idempotency key was retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answers: Option<TurnId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    /// Whether the runtime hid a secret in it, so that a mark in its text is not what was written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) redacted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "journal")]
    note: Option<Arc<JournalNote>>,
}

/// Who a [`Message`] is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person or job that asked.
    User,
    /// The model.
    Assistant,
    /// The results of the model's calls.
    Tool,
}

/// One block of a [`Message`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// An image or other file.
    Media(Media),
    /// The model's reasoning.
    Reasoning(Reasoning),
    /// The model's request to run a tool.
    Call(ToolCall),
    /// What a tool gave back.
    Result(ToolResult),
}

impl Part {
    /// Hides the secrets in it, and says whether there were any.
    pub(crate) fn scrub(&mut self, scrubber: &Scrubber) -> bool {
        match self {
            Self::Text(text) => scrubber.scrub_string(text),
            Self::Result(result) => result.scrub(scrubber),
            Self::Reasoning(reasoning) => {
                let hidden = scrubber.scrub_string(&mut reasoning.text);
                // A signature covers the text as the provider wrote it.
                reasoning.signature.take_if(|_| hidden);
                hidden
            }
            Self::Call(call) => scrubber.scrub_string(&mut call.name) | scrubber.scrub_json(&mut call.arguments),
            Self::Media(media) => media.scrub(scrubber),
        }
    }
}

impl Message {
    /// A message of these parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self {
            role,
            parts: parts.into_iter().collect(),
            turn: None,
            answers: None,
            interrupted: false,
            redacted: false,
            time: None,
            note: None,
        }
    }

    /// A user's text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// A model's text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::Text(text.into())])
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Its blocks, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The turn that produced it, unless the host did.
    pub fn turn(&self) -> Option<&TurnId> {
        self.turn.as_ref()
    }

    /// When it was said. A turn dates its own messages, and leaves the host's as they are.
    pub fn time(&self) -> Option<Timestamp> {
        self.time
    }

    /// The same message, dated `time`.
    #[must_use]
    pub fn at(mut self, time: Timestamp) -> Self {
        self.time = Some(time);
        self
    }

    /// Whether it is the start of a reply that never finished.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Whether it is an answer that missed the request's schema or tool choice, or the message with which the runtime
    /// sent that back. The user has seen neither.
    pub fn is_correction(&self) -> bool {
        self.note() == Some(&JournalNote::Correction)
    }

    /// Its text parts, joined by newlines.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + "\n" + text))
    }

    /// Its tool calls.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Its tool results.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }

    /// Its media, apart from that inside tool results.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts.iter().filter_map(|part| match part {
            Part::Media(media) => Some(media),
            _ => None,
        })
    }

    /// Whether a model would be sent the same for both. It is quick for a message and its clone.
    #[cfg(feature = "builtin")]
    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        self.role == other.role && (Arc::ptr_eq(&self.parts, &other.parts) || self.parts == other.parts)
    }

    pub(crate) fn with_parts(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), ..self.clone() }
    }

    pub(crate) fn scrubbed(mut self, scrubber: &Scrubber) -> Self {
        Arc::make_mut(&mut self.parts).iter_mut().for_each(|part| self.redacted |= part.scrub(scrubber));
        self
    }

    /// The turn whose question this asks or answers. A retry shares it with the turn that failed.
    pub(crate) fn question(&self) -> Option<&TurnId> {
        self.answers.as_ref().or(self.turn.as_ref())
    }

    pub(crate) fn in_turn(mut self, turn: &TurnId) -> Self {
        self.turn = Some(turn.clone());
        self
    }

    pub(crate) fn answering(mut self, question: Option<&TurnId>) -> Self {
        self.answers = question.cloned();
        self
    }

    pub(crate) fn note(&self) -> Option<&JournalNote> {
        self.note.as_deref()
    }

    pub(crate) fn noted(mut self, note: JournalNote) -> Self {
        self.note = Some(Arc::new(note));
        self
    }

    pub(crate) fn interrupted(mut self) -> Self {
        self.interrupted = true;
        self
    }
}

/// A block of the model's reasoning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The readable part, which may be empty.
    pub text: String,
    /// What the provider needs to accept the block back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
}

impl Reasoning {
    /// Unsigned reasoning.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), signature: None }
    }
}

/// A provider's opaque proof for a block of reasoning. It goes back only to its issuer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// Stands for the api, endpoint, model and key that issued it.
    pub(crate) issuer: Fingerprint,
    pub(crate) value: String,
}

impl Signature {
    /// The text that the harness gave when it signed the block.
    pub fn as_str(&self) -> &str {
        &self.value
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: CallId,
    /// The tool's name.
    pub name: String,
    /// The arguments, which the tool's schema describes.
    pub arguments: Value,
}

impl ToolCall {
    /// A call of the tool `name`.
    pub fn new(id: impl Into<CallId>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments }
    }
}

/// What a [`ToolCall`] gave back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    pub call_id: CallId,
    /// The tool, in [`Event::ToolEnded`](crate::Event::ToolEnded). In a transcript it is empty, since the call names it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The text for the model.
    pub text: String,
    /// Files that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// Whether the call was refused, failed, or has an unknown outcome.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ToolResult {
    /// A successful result.
    pub fn new(call_id: impl Into<CallId>, text: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), name: String::new(), text: text.into(), media: Vec::new(), is_error: false }
    }

    /// A refusal or failure.
    pub fn error(call_id: impl Into<CallId>, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new(call_id, text) }
    }

    /// Hides the secrets in it, and says whether there were any.
    pub(crate) fn scrub(&mut self, scrubber: &Scrubber) -> bool {
        let in_text = scrubber.scrub_string(&mut self.text);
        self.media.iter_mut().fold(in_text, |hidden, media| media.scrub(scrubber) | hidden)
    }

    /// Stands in for the result of a call that never started.
    pub(crate) fn not_run(call_id: &CallId) -> Self {
        Self::error(call_id, "This call did not run: the turn was interrupted before it.")
    }

    /// Stands in for the result of a call that started and was never seen to end.
    pub(crate) fn outcome_unknown(call_id: &CallId) -> Self {
        Self::error(
            call_id,
            "outcome unknown: this call was interrupted and may or may not have taken effect. \
             Check before you repeat it.",
        )
    }
}
