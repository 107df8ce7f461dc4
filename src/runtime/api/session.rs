use std::sync::Arc;

use serde::Serialize;

use super::{Runtime, session_edit::SessionEdit};
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::{Page, Query, StoreError},
    policy::{Closure, Preferences, binds, in_own_time, reunite_retries},
    runtime::{
        Error, TurnRequest,
        eviction::reset_harnesses,
        turn::{Prediction, Suppose, predict},
    },
    vocabulary::{
        AgentId, HarnessId, Message, ModelRef, Pause, PauseScope, SessionKey, SessionState, Timestamp, Visitor,
    },
};

/// A handle on one session, from [`Runtime::session`]. Changes wait behind its running turns, so a
/// tool must not await a change to its own session.
///
/// ```
/// use remount::{Config, Message, Runtime, SessionKey};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), remount::Error> {
/// let runtime = Runtime::builder(Config::default()).build()?;
/// let session = runtime.session(SessionKey::new("acme", "chat-7"));
/// session.import(&[Message::user("Hello"), Message::assistant("Hello!")]).await?;
/// assert_eq!(session.history().await?.len(), 2);
/// // A plain id is a session of the default tenant.
/// assert!(runtime.session("chat-7").history().await?.is_empty());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Session {
    pub(super) runtime: Runtime,
    pub(super) key: SessionKey,
    agent: Option<AgentId>,
}

/// A run of a transcript's messages, from [`Session::page`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HistoryPage {
    /// The messages, oldest first.
    pub messages: Vec<Message>,
    /// How many messages come before them. Unless it is 0, pass it as `before` for the next older page.
    pub start: usize,
}

/// Where a session's next turn would go, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionStatus {
    /// The model of the next turn's first attempt; `None` if nothing could be tried.
    pub model: Option<ModelRef>,
    /// Its harness.
    pub harness: Option<HarnessId>,
    /// The first model of the chain.
    pub primary: Option<ModelRef>,
    /// The model that the session prefers to the configured primary: a fallback's, else the user's.
    pub model_override: Option<String>,
    /// Who set `model_override`.
    pub model_override_source: Option<OverrideSource>,
    /// When a fallback's override ends.
    pub model_override_until: Option<Timestamp>,
    /// The user's own choice, which a fallback never overwrites.
    pub user_model: Option<String>,
    /// Whether the session has turned its model chain off.
    pub model_selection_locked: bool,
    /// The harness that has pinned the session.
    pub pinned_harness: Option<HarnessId>,
    /// The harnesses that the session avoids after an auth failure.
    pub skipped_harnesses: Vec<HarnessId>,
    /// The pauses that keep this session from a model or key of its own chain.
    pub pauses: Vec<Pause>,
}

/// Who made a session prefer a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OverrideSource {
    /// A fallback. It ends by itself.
    Auto,
    /// The user.
    User,
}

impl Runtime {
    /// A handle on a session: an id of the default tenant, or a [`SessionKey`].
    pub fn session(&self, session: impl Into<SessionKey>) -> Session {
        Session { runtime: self.clone(), key: session.into(), agent: None }
    }
}

impl Session {
    /// Reads aliases and the chain from this agent, in place of the default one.
    #[must_use]
    pub fn agent(mut self, agent: impl Into<AgentId>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// The stored transcript, oldest first. An unknown session has none.
    pub async fn history(&self) -> Result<Vec<Message>, Error> {
        let read = self.runtime.core.store().read(&self.key, Query { messages: true, ..Query::default() });
        let mut messages = within(STORE_TIMEOUT, read).await?.messages;
        reunite_retries(&mut messages);
        Ok(Arc::unwrap_or_clone(messages))
    }

    /// The last `most` messages before the place `before`, or of the whole transcript, in the order that they were stored.
    pub async fn page(&self, before: Option<usize>, most: usize) -> Result<HistoryPage, Error> {
        let page = Page { before: before.unwrap_or(usize::MAX), most };
        let read =
            self.runtime.core.store().read(&self.key, Query { messages: true, page: Some(page), ..Query::default() });
        let stored = within(STORE_TIMEOUT, read).await?;
        // A store may give more than it was asked for.
        let places = page.places(stored.skipped + stored.messages.len());
        let start = places.start.max(stored.skipped);
        let messages = stored.messages.get(start - stored.skipped..places.end.saturating_sub(stored.skipped));
        Ok(HistoryPage { messages: messages.unwrap_or_default().to_vec(), start })
    }

    /// Adds messages to the transcript.
    pub async fn append(&self, messages: &[Message]) -> Result<(), Error> {
        self.edit(false, messages, |_| ()).await
    }

    /// Replaces the transcript, which closes an unfinished turn.
    pub async fn import(&self, messages: &[Message]) -> Result<(), Error> {
        self.edit(true, messages, |state| state.context.forget_transcript()).await
    }

    /// Deletes the transcript, the overrides and the native bindings, and tells every harness.
    ///
    /// Idempotency keys stay until they expire, without their prompts and replies.
    pub async fn reset(&self) -> Result<(), Error> {
        for key in self.with_cron_lane() {
            self.forget(&key).await?;
        }
        Ok(())
    }

    /// Stores the user's choice of model, which then leads the agent's chain. `None` takes it back.
    pub async fn choose_model(&self, model: Option<&str>) -> Result<(), Error> {
        let snapshot = self.runtime.core.snapshot.load_full();
        let agent = snapshot.agent(self.agent.as_ref())?;
        if let Some(model) = model {
            let route = snapshot.link(agent, model)?.route;
            if let Some(failure) = &route.disabled {
                return Err(Error::InvalidModel(failure.detail.clone()));
            }
            snapshot.config.check_choice(agent, &route).map_err(Error::InvalidModel)?;
        }
        self.edit(false, &[], |state| (state.user_model, state.auto_override) = (model.map(str::to_owned), None)).await
    }

    /// Turns the session's model chain off, or on again. Tier one and other keys still work.
    pub async fn lock_model(&self, locked: bool) -> Result<(), Error> {
        self.edit(false, &[], |state| state.model_selection_locked = locked).await
    }

    /// Cancels the turns that this runtime is running or holding for the session, and counts them.
    ///
    /// An open turn stays open, also if a resume of it was still waiting for the session.
    /// [`cancel_everywhere`](Self::cancel_everywhere) closes it, and reaches other processes.
    pub fn cancel(&self) -> usize {
        self.with_cron_lane().map(|key| self.runtime.core.queues.cancel(&key)).sum()
    }

    /// Where the next turn would go. Like a dry run, it starts and sends nothing.
    pub async fn status(&self) -> Result<SessionStatus, Error> {
        let core = &self.runtime.core;
        let mut request = TurnRequest::new("").tenant(self.key.tenant()).session(self.key.id()).history(Vec::new());
        request.agent.clone_from(&self.agent);
        let prediction = match predict(core, request, |_| Suppose::Success).await {
            Err(Error::NoModel) => None,
            prediction => Some(prediction?),
        };
        let state = self.state_of(&self.key).await?;
        let now = core.clock.synchronized().now();
        let Preferences { auto_override, harness_skips } =
            Preferences::of(&state, self.runtime.config().failover(), now);
        let pauses = prediction.as_ref().map(|prediction| self.own_pauses(prediction, now)).unwrap_or_default();
        let primary = prediction.as_ref().and_then(|it| Some(it.candidates.first()?.1.model.clone()));
        let next = prediction.map(|prediction| prediction.result);
        let auto =
            auto_override.filter(|auto| auto.until > now && next.as_ref().is_some_and(|next| next.tags.model_fallback));
        let (model_override, model_override_source) = match (&auto, &state.user_model) {
            (Some(auto), _) => Some((auto.model.to_string(), OverrideSource::Auto)),
            (None, choice) => choice.clone().map(|choice| (choice, OverrideSource::User)),
        }
        .unzip();
        let (model, harness) = next.map(|next| (next.used_model, next.used_harness)).unwrap_or_default();
        // With nowhere else to go, the next turn tries the harness all the same.
        let avoided = harness_skips.into_iter().filter(|(id, skip)| skip.until > now && harness.as_ref() != Some(id));
        let skipped_harnesses = avoided.map(|(id, _)| id).collect();
        Ok(SessionStatus {
            model,
            harness,
            primary,
            model_override,
            model_override_source,
            model_override_until: auto.map(|auto| auto.until),
            user_model: state.user_model,
            model_selection_locked: state.model_selection_locked,
            pinned_harness: state.pin.map(|pin| pin.harness),
            skipped_harnesses,
            pauses,
        })
    }

    /// Another tenant may have written a record, so each gets this session's own names for its model and key.
    fn own_pauses(&self, prediction: &Prediction, now: Timestamp) -> Vec<Pause> {
        let (snapshot, visitor) = (self.runtime.core.snapshot.load(), Visitor::of(&self.key));
        let (mut records, mut pauses) = (prediction.pauses.clone(), Vec::new());
        for (_, candidate) in &prediction.candidates {
            for (key, (scope, name)) in candidate.keys.iter().flat_map(|key| key.pauses.all().map(|it| (key, it))) {
                let pause = records.remove(&name).and_then(|it| in_own_time(it, snapshot.config.failover(), now));
                let profile = key.profile.clone().filter(|_| scope != PauseScope::Model);
                let own = |pause: Pause| Pause { model: candidate.model.clone(), profile, ..pause.for_display() };
                pauses.extend(pause.filter(|pause| binds(pause, visitor)).map(own));
            }
        }
        pauses.sort_by_key(|pause| pause.until);
        pauses
    }

    pub(super) async fn state_of(&self, key: &SessionKey) -> Result<SessionState, StoreError> {
        Ok(within(STORE_TIMEOUT, self.runtime.core.store().read(key, Query::default())).await?.state)
    }

    /// The session, and the side session of its cron turns.
    pub(super) fn with_cron_lane(&self) -> impl Iterator<Item = SessionKey> {
        [self.key.clone()].into_iter().chain((!self.key.is_cron()).then(|| self.key.cron_lane()))
    }

    async fn edit(&self, clear: bool, append: &[Message], change: impl FnOnce(&mut SessionState)) -> Result<(), Error> {
        let snapshot = self.runtime.core.snapshot.load_full();
        let append: Vec<_> = append.iter().map(|message| message.clone().scrubbed(&snapshot.scrubber)).collect();
        let change = |state: &mut SessionState| {
            change(state);
            let now = self.runtime.core.clock.synchronized().now();
            Ok(state.unfinished.take_if(|_| clear).map_or_else(Closure::default, |mut record| record.give_up(now)))
        };
        SessionEdit::take(&self.runtime.core, &self.key).await?.change_transcript(clear, &append, change).await
    }

    /// Keeps the session until the harnesses are done, or the next turn could meet what they still remember.
    pub(super) async fn forget(&self, key: &SessionKey) -> Result<(), Error> {
        let mut edit = SessionEdit::take(&self.runtime.core, key).await?;
        let cleared = async {
            let mut state = match edit.state().await {
                Err(StoreError::Damaged(_)) => SessionState::default(),
                state => state?,
            };
            edit.erase(&mut state).await?;
            reset_harnesses(&self.runtime.core.snapshot.load_full(), key, &state).await;
            Ok(())
        };
        let cleared = cleared.await;
        edit.release().await;
        cleared
    }
}
