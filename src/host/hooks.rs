use async_trait::async_trait;

use super::{TurnContext, Verdict};
use crate::{
    policy::ErrorResponse,
    vocabulary::{Event, Failure, Fallback, HostError, Message, Spend},
};

/// Sees the events of every turn, apart from the deltas of text, reasoning, commentary and arguments, and their discarding.
///
/// It is called on the turn's own task, so it must not block. Any `Fn(&TurnContext, &Event)` is one.
///
/// ```
/// use remount::{Config, Event, Runtime, TurnContext};
///
/// let builder = Runtime::builder(Config::default()).observer(|turn: &TurnContext, event: &Event| {
///     if let Event::Fallback(fallback) = event {
///         eprintln!("{} left {}: {}", turn.policy().session(), fallback.from, fallback.reason);
///     }
/// });
/// ```
pub trait Observer: Send + Sync + 'static {
    /// Takes note of one event.
    fn observe(&self, turn: &TurnContext, event: &Event);
}

impl<F: Fn(&TurnContext, &Event) + Send + Sync + 'static> Observer for F {
    fn observe(&self, turn: &TurnContext, event: &Event) {
        self(turn, event);
    }
}

/// Reads provider errors before the built-in rules do.
pub trait Classifier: Send + Sync + 'static {
    /// The failure that `response` stands for, or `None` to leave it to the next classifier.
    fn classify(&self, response: &ErrorResponse<'_>) -> Option<Failure>;
}

impl<F: Fn(&ErrorResponse<'_>) -> Option<Failure> + Send + Sync + 'static> Classifier for F {
    fn classify(&self, response: &ErrorResponse<'_>) -> Option<Failure> {
        self(response)
    }
}

/// Can veto a fallback, for cost or privacy. Any `Fn(&Fallback, &TurnContext) -> Verdict` is one.
///
/// ```
/// use remount::{Config, Fallback, Runtime, TurnContext, Verdict};
///
/// let builder = Runtime::builder(Config::default()).fallback_guard(|fallback: &Fallback, _: &TurnContext| {
///     let leaves = *fallback.from.provider() == "ollama" && *fallback.to.model.provider() != "ollama";
///     if leaves { Verdict::Deny("local conversations stay local".into()) } else { Verdict::Allow }
/// });
/// ```
#[async_trait]
pub trait FallbackGuard: Send + Sync + 'static {
    /// Whether the turn may make this move. After a denial it looks for the next one.
    ///
    /// Dry runs ask too.
    async fn review(&self, fallback: &Fallback, turn: &TurnContext) -> Verdict;
}

#[async_trait]
impl<F: Fn(&Fallback, &TurnContext) -> Verdict + Send + Sync + 'static> FallbackGuard for F {
    async fn review(&self, fallback: &Fallback, turn: &TurnContext) -> Verdict {
        self(fallback, turn)
    }
}

/// Can end a turn for what it has spent. Any `Fn(&Spend, &TurnContext) -> Verdict` is one.
///
/// ```
/// use remount::{Config, Runtime, Spend, TurnContext, Verdict};
///
/// let builder = Runtime::builder(Config::default()).step_guard(|spend: &Spend, turn: &TurnContext| {
///     let is_on_trial = *turn.policy().session().tenant() == "trial";
///     if is_on_trial && spend.steps >= 20 { Verdict::Deny("a trial has 20 steps".into()) } else { Verdict::Allow }
/// });
/// ```
#[async_trait]
pub trait StepGuard: Send + Sync + 'static {
    /// Whether the turn may make its next model request. A denial ends it as `budget`.
    async fn review(&self, spend: &Spend, turn: &TurnContext) -> Verdict;
}

#[async_trait]
impl<F: Fn(&Spend, &TurnContext) -> Verdict + Send + Sync + 'static> StepGuard for F {
    async fn review(&self, spend: &Spend, turn: &TurnContext) -> Verdict {
        self(spend, turn)
    }
}

/// Writes what stands in for the messages that leave a view, in place of the turn's own models.
///
/// Implement either method. The answer is stored with the session's checkpoint, so it is asked for only when
/// that moves. After `None`, an error or a wait of `firstOutputMs`, a note says that messages were left out.
///
/// ```
/// use remount::{Compactor, HostError, Message, Role, TurnContext};
///
/// struct Topics;
///
/// #[remount::async_trait]
/// impl Compactor for Topics {
///     async fn summarize(&self, dropped: &[Message], _: usize, _: &TurnContext) -> Result<Option<String>, HostError> {
///         let questions: Vec<_> = dropped.iter().filter(|it| it.role() == Role::User).map(Message::text).collect();
///         Ok(Some(format!("Earlier questions: {}", questions.join(" / "))))
///     }
/// }
/// ```
#[async_trait]
pub trait Compactor: Send + Sync + 'static {
    /// A summary of the `dropped` messages, which start with the last summary if there is one. It is cut to
    /// `max_tokens`.
    async fn summarize(
        &self,
        dropped: &[Message],
        max_tokens: usize,
        turn: &TurnContext,
    ) -> Result<Option<String>, HostError> {
        let _ = (dropped, max_tokens, turn);
        Ok(None)
    }

    /// Something shorter to show in place of `history`, which is all that the model has been shown before
    /// the running turn. The default rules then cut whatever is still over `max_tokens`.
    async fn rewrite(
        &self,
        history: &[Message],
        max_tokens: usize,
        turn: &TurnContext,
    ) -> Result<Option<Vec<Message>>, HostError> {
        let _ = (history, max_tokens, turn);
        Ok(None)
    }
}
