//! What becomes of a request that has its session's lock: a new turn, a resumed one, a replay or a refusal.

use std::time::Duration;

use super::unfinished::{DAY, is_finished, receipt};
use crate::vocabulary::{
    AgentRunResult, Failure, Fingerprint, Message, OpenState, Reason, Receipt, RequestKey, Role, Timestamp, TurnId,
    TurnRecord,
};

/// A request that has its session's lock.
pub(crate) struct Question<'a> {
    pub(crate) turn: &'a TurnId,
    pub(crate) prompt: &'a Message,
    pub(crate) key: Option<Fingerprint>,
    pub(crate) resumer: Option<Resumer>,
    pub(crate) arrived: Timestamp,
    pub(crate) now: Timestamp,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_cron: bool,
    pub(crate) host_keeps_history: bool,
    pub(crate) session_is_unnamed: bool,
}

/// Who asks for the stored turn with the question's id to go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resumer {
    Host,
    Recovery,
}

pub(crate) enum Admission {
    /// A new turn, which closes the session's unfinished one.
    Begin(Opening),
    /// The unfinished turn goes on.
    Resume,
    /// It still waits for a decision.
    Wait,
    /// It has been resumed too often, and is closed or is to be.
    Abandon,
    Replay(Box<AgentRunResult>),
    /// With the first turn's result, if that acted and has ended.
    Refuse(Failure, Option<Box<AgentRunResult>>),
}

/// What a turn's journal starts with.
pub(crate) struct Opening {
    pub(crate) turn: TurnId,
    /// The user's message, and the steps that earlier runs completed.
    pub(crate) messages: Vec<Message>,
    /// Whether the store has `messages` already.
    pub(crate) is_stored: bool,
    /// The failed turn whose stored question this one answers.
    pub(crate) retried: Option<TurnId>,
    pub(crate) clears_transcript: bool,
    /// Whether the store still has the record of the turn that this one closes.
    pub(crate) drops_record: bool,
    pub(crate) session_is_unnamed: bool,
    pub(crate) reservation: Option<Box<Reservation>>,
}

impl Opening {
    pub(crate) fn new(turn: TurnId, prompt: Message) -> Self {
        Self {
            turn,
            messages: vec![prompt],
            is_stored: false,
            retried: None,
            clears_transcript: false,
            drops_record: false,
            session_is_unnamed: false,
            reservation: None,
        }
    }

    /// Goes on from the `stored` messages, which start with the record's prompt.
    pub(crate) fn resuming(question: &Question<'_>, record: &TurnRecord, stored: Vec<Message>) -> Self {
        let is_own = |message: &Message| record.retried.is_none() || message.question() == Some(record.question());
        // A fragment keeps its place, by which checkpoints count, but no model is shown it.
        let blank = |message: Message| if message.is_interrupted() { message.with_parts([]) } else { message };
        Self {
            turn: record.turn.clone(),
            messages: stored.into_iter().filter(is_own).map(blank).collect(),
            is_stored: true,
            retried: record.retried.clone(),
            clears_transcript: false,
            drops_record: false,
            session_is_unnamed: question.session_is_unnamed,
            reservation: record.key.map(|key| Reservation::new(key, record.question(), record.acted, question)),
        }
    }
}

/// A running turn's hold on its idempotency key.
pub(crate) struct Reservation {
    receipt: Receipt,
    /// The turn will have ended by then, also if its process dies.
    ends_by: Timestamp,
}

impl Reservation {
    fn new(key: RequestKey, turn: &TurnId, acted: bool, question: &Question<'_>) -> Box<Self> {
        let ends_by = question.arrived + question.timeout.unwrap_or(DAY);
        Box::new(Self { receipt: receipt(key, turn, acted, ends_by), ends_by })
    }

    pub(crate) fn key(&self) -> RequestKey {
        RequestKey { key: self.receipt.key, prompt: self.receipt.prompt }
    }

    pub(crate) fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// Notes that an action is about to start, and says whether that is news.
    pub(crate) fn note_action(&mut self) -> bool {
        self.receipt.expires = self.ends_by + DAY;
        !std::mem::replace(&mut self.receipt.acted, true)
    }

    pub(crate) fn close(&mut self, result: &AgentRunResult, acted: bool, now: Timestamp) {
        // The fragment of a turn that was cut off is never replayed as its answer.
        let result = is_finished(result).then(|| Box::new(result.clone()));
        self.receipt = Receipt { result, ..receipt(self.key(), &self.receipt.turn, acted, now) };
    }
}

/// `unfinished` is the session's record, and `earlier` what the store has under the request's key.
pub(crate) fn admit(
    question: &Question<'_>,
    history: &[Message],
    unfinished: Option<&TurnRecord>,
    earlier: Option<Receipt>,
) -> Admission {
    if let Some(resumer) = question.resumer {
        let is_due = |record: &TurnRecord| match record.state {
            Some(OpenState::AwaitingRetry) => record.due <= question.now,
            state => state.is_some(),
        };
        return match unfinished.filter(|record| record.turn == *question.turn) {
            Some(record) if resumer == Resumer::Host || is_due(record) => go_on(record, question.now),
            _ => refuse("the turn has been finished or closed in the meantime"),
        };
    }
    let mut opening = Opening {
        // A cron turn clears its side session before it starts.
        clears_transcript: question.is_cron,
        drops_record: unfinished.is_some(),
        session_is_unnamed: question.session_is_unnamed,
        ..Opening::new(question.turn.clone(), question.prompt.clone().at(question.arrived))
    };
    let Some(key) = question.key else { return Admission::Begin(opening) };
    let key = RequestKey { key, prompt: digest(question.prompt) };
    let earlier = earlier.filter(|receipt| receipt.expires > question.arrived);
    // The key of an open turn never expires. A turn that has only failed, however often, may start afresh.
    let goes_by_record = |record: &&TurnRecord| {
        let lacks_result = earlier.as_ref().is_some_and(|receipt| receipt.result.is_none());
        record.state.is_some() || (lacks_result && (record.acted || record.has_resumes_left()))
    };
    let own_record = unfinished.filter(goes_by_record);
    if let Some((record, first)) = own_record.and_then(|record| Some((record, record.key?)))
        && first.key == key.key
    {
        return if first == key { go_on(record, question.now) } else { refuse(ANOTHER_PROMPT) };
    }
    match earlier {
        Some(earlier) if earlier.prompt != key.prompt => return refuse(ANOTHER_PROMPT),
        Some(Receipt { acted: true, result, .. }) => return Admission::Refuse(already_acted(), result),
        Some(Receipt { result: Some(result), .. }) => return Admission::Replay(result),
        Some(earlier) => take_over(&mut opening, question, history, earlier.turn),
        None => {}
    }
    let turn = opening.retried.as_ref().unwrap_or(question.turn);
    opening.reservation = Some(Reservation::new(key, turn, false, question));
    Admission::Begin(opening)
}

const ANOTHER_PROMPT: &str = "this idempotency key was used for another prompt";

/// Why the repeat of a turn that has acted and ended is refused.
pub(crate) fn already_acted() -> Failure {
    Failure::new(Reason::Duplicate, "the turn with this idempotency key has already run an action")
}

fn refuse(why: &str) -> Admission {
    Admission::Refuse(Failure::new(Reason::Duplicate, why), None)
}

fn go_on(record: &TurnRecord, now: Timestamp) -> Admission {
    if !record.pending(now).is_empty() {
        Admission::Wait
    } else if record.has_resumes_left() {
        Admission::Resume
    } else {
        Admission::Abandon
    }
}

/// The `earlier` turn did not act and has no record. The new one goes on from its messages, and stores none again.
fn take_over(opening: &mut Opening, question: &Question<'_>, history: &[Message], earlier: TurnId) {
    let mut taken = history.iter().filter(|it| it.question() == Some(&earlier) && !it.is_interrupted()).peekable();
    let stored_prompt = taken.next_if(|message| message.role() == Role::User).cloned();
    let prompt =
        stored_prompt.or_else(|| question.host_keeps_history.then(|| question.prompt.clone().in_turn(&earlier)));
    if let Some(prompt) = prompt.filter(|_| !question.is_cron) {
        opening.messages = [prompt].into_iter().chain(taken.cloned()).collect();
        (opening.retried, opening.is_stored) = (Some(earlier), true);
    }
}

fn digest(prompt: &Message) -> Fingerprint {
    Fingerprint::of([&*prompt.text()].into_iter().chain(prompt.media().map(|media| media.base64())))
}
