use std::{
    fmt,
    ops::Range,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;

use crate::vocabulary::{
    Failure, Fingerprint, HostError, Message, Pause, PauseKey, Reason, Receipt, SessionKey, SessionState, Signal,
    Timestamp,
};

/// Keeps transcripts, session state, idempotency receipts and pauses.
///
/// Records are opaque: keep them through serde and give them back unchanged. Any future may be
/// dropped before it completes.
///
/// A caller's clock may be wrong. Take from its `now` only how long its own record is to live, and
/// count that on a clock of the store's. A store that wraps another should also pass on the methods
/// that have defaults. One that leaves them out runs and resumes turns, but cannot list, recover or signal them.
///
/// With the feature `testing`, `testing::check_store` checks an implementation against this contract.
#[async_trait]
pub trait Store: fmt::Debug + Send + Sync + 'static {
    /// Waits until no other holder, in any process, has `session`, and takes it.
    ///
    /// Waiters are served in order. A dead holder's lock must come free within ten seconds.
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError>;

    /// Reads a session in one consistent step. An unknown session is an empty one.
    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError>;

    /// Reads the pauses under these keys, in the same order. Expired ones may be left out.
    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError>;

    /// Replaces the pause under `key` with `new`, if it still equals `expected`.
    ///
    /// Returns whether it did. Of concurrent calls that expect the same record, one succeeds.
    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError>;

    /// Lists every pause.
    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError>;

    /// Removes every pause.
    async fn clear_pauses(&self) -> Result<(), StoreError>;

    /// The time on the store's server, estimated without asking it.
    ///
    /// A runtime dates receipts and pauses by it, so that gateways agree whatever their own clocks
    /// say. With `None`, the default, it uses the system's clock.
    fn now(&self) -> Option<Timestamp> {
        None
    }

    /// Tells `watcher`, for as long as it lives, of each session that this handle or a clone evicts.
    ///
    /// A runtime asks for this when it is built, to have harnesses delete their threads. The default
    /// does nothing, which suits a store that never evicts.
    fn watch_evictions(&self, watcher: Weak<dyn EvictionWatcher>) {
        let _ = watcher;
    }

    /// Whether its data outlives this process. If so, a runtime that shuts down leaves its turns open for another.
    fn is_durable(&self) -> bool {
        false
    }

    /// Lists the sessions that have messages or a state, in the byte order of their names.
    async fn list_sessions(&self, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
        let _ = listing;
        Err(StoreError::Unsupported("list sessions"))
    }

    /// Takes up to `most` sessions whose [turn is due](SessionState::turn_due) and whose lock has no live holder,
    /// and makes each due again only after `time`, or when its state is next written.
    ///
    /// Count the time from [`Write::now`] to the due time on your own clock. Turns that are not due must cost
    /// this call nothing. Concurrent calls get different sessions.
    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        let _ = (most, time);
        Err(StoreError::Unsupported("find the turns that are due"))
    }

    /// Passes `signal`, within about a second, to the [watchers](Self::watch_signals) of each handle that holds or
    /// awaits the session's lock. Returns whether the lock has a live holder; if not, nothing is passed on or kept.
    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        let _ = (session, signal);
        Err(StoreError::Unsupported("reach a turn in another process"))
    }

    /// Tells `watcher`, for as long as it lives, of each signal that reaches this handle or a clone.
    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        let _ = watcher;
    }
}

/// Hears of signals. See [`Store::watch_signals`].
pub trait SignalWatcher: Send + Sync + 'static {
    /// Takes one signal. It must not block.
    fn signalled(&self, session: &SessionKey, signal: &Signal);
}

/// Which sessions [`Store::list_sessions`] is asked for. A session's *name* is the `Display` form of its key.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Listing<'a> {
    /// What each name starts with. It is plain text, and no pattern.
    pub prefix: &'a str,
    /// Only the sessions whose names come after this one's.
    pub after: Option<&'a SessionKey>,
    /// Only the sessions that have an [open turn](SessionState::turn_due).
    pub only_open: bool,
    /// How many are wanted. Fewer means that there are no more.
    pub most: usize,
}

/// One session of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedSession {
    /// The session.
    pub key: SessionKey,
    /// Its state. A damaged one is given as the default, so that the session can be found and reset.
    pub state: SessionState,
    /// How long ago it was last written.
    pub idle: Duration,
    /// Whether its lock has a live holder.
    pub is_locked: bool,
}

impl ListedSession {
    /// A session with these fields.
    pub fn new(key: SessionKey, state: SessionState, idle: Duration, is_locked: bool) -> Self {
        Self { key, state, idle, is_locked }
    }
}

/// Hears of evictions. See [`Store::watch_evictions`].
pub trait EvictionWatcher: Send + Sync + 'static {
    /// Called once the session is gone, from within the write or release that evicted it. It must not block.
    fn evicted(&self, eviction: &Eviction);
}

/// A session that a store has forgotten without being asked to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// The session.
    pub session: SessionKey,
    /// Whether the host had named it. See [`Write::unnamed`].
    pub named: bool,
    /// Its last state, which holds the harnesses' threads.
    pub state: SessionState,
}

impl Eviction {
    /// The eviction of `session`.
    pub fn new(session: SessionKey, named: bool, state: SessionState) -> Self {
        // Cron turns keep their journal under the session's id, but its loss is not the conversation's.
        Self { named: named && session != session.cron_lane(), session, state }
    }
}

/// The right to write one session. Dropping it frees the session too, if not at once.
#[async_trait]
pub trait SessionLock: Send + Sync + 'static {
    /// Applies all of `write` or none of it, and returns only once it is as durable as the store is.
    ///
    /// It must fail with [`StoreError::LockLost`] if anyone else has held the session since this
    /// lock was taken, and must never apply the same write twice.
    async fn write(&mut self, write: Write<'_>) -> Result<(), StoreError>;

    /// Frees the session for the next waiter.
    async fn release(self: Box<Self>);
}

/// What [`Store::read`] is asked for, besides the session's state.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Query {
    /// Whether the transcript is wanted.
    pub messages: bool,
    /// The [key](Receipt::key) of the receipt that is wanted.
    pub receipt: Option<Fingerprint>,
    /// Where the part of the transcript that is needed starts. A store that leaves out what is before says so in
    /// [`StoredSession::skipped`]; one that ignores this is correct too, but slower on long sessions.
    pub from: ReadFrom,
    /// The only messages that are needed, in place of those of `from`. A store that ignores this is correct too.
    pub page: Option<Page>,
}

/// A run of messages, counted back from a place in the transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// It ends before the message that has this many before it, or with the transcript.
    pub before: usize,
    /// It has at most this many messages.
    pub most: usize,
}

impl Page {
    /// The page of at most `most` messages that ends before the place `before`.
    pub fn new(before: usize, most: usize) -> Self {
        Self { before, most }
    }

    /// Its places in a transcript of this length.
    pub fn places(self, length: usize) -> Range<usize> {
        let end = self.before.min(length);
        end.saturating_sub(self.most)..end
    }
}

/// The first message of a transcript that a reader needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ReadFrom {
    /// The oldest.
    #[default]
    Start,
    /// The one at the [checkpoint](SessionState::checkpoint) of the state that is read with it.
    Checkpoint,
    /// The one that has this many before it.
    Place(usize),
}

impl ReadFrom {
    /// How many messages may be left out of a session in this state. It may be more than the transcript holds.
    pub fn place(self, state: &SessionState) -> usize {
        match self {
            Self::Start => 0,
            Self::Checkpoint => state.checkpoint(),
            Self::Place(place) => place,
        }
    }
}

/// What [`Store::read`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredSession {
    /// The session's state.
    pub state: SessionState,
    /// The transcript, oldest first; empty if it was not asked for.
    pub messages: Arc<Vec<Message>>,
    /// How many messages of the transcript come before those. It is at most what the query allows.
    pub skipped: usize,
    /// The receipt that was asked for. An expired one may be left out. Pass it through
    /// [`Receipt::with_remaining`], so that no wrong clock makes a live one look expired.
    pub receipt: Option<Receipt>,
}

/// One atomic change to a session, applied in the order of these fields.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Write<'a> {
    /// Whether to remove the transcript. Receipts stay.
    pub clear: bool,
    /// Whether this is a reset, which also sets `clear`. Replace each of the session's receipts with
    /// its [`without_text`](Receipt::without_text), and leave no removed text in the store's files.
    pub erase: bool,
    /// Messages to add to the transcript.
    pub append: &'a [Message],
    /// The new state, if it changed.
    pub state: Option<&'a SessionState>,
    /// A receipt to keep, in place of any with its key.
    pub receipt: Option<&'a Receipt>,
    /// The writer's time. The receipt is to be kept for the time from this to its expiry.
    pub now: Timestamp,
    /// Whether the runtime made up the session's id, because the request had none.
    ///
    /// One write without this makes the session *named* for good. Unnamed sessions are evicted first.
    pub unnamed: bool,
}

/// When a store forgets sessions. It spares those that are locked, or have a live [`Receipt`] or an
/// [open turn](SessionState::turn_due).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// How long after its last write a session is kept; `None` is for ever.
    pub max_idle: Option<Duration>,
    /// How many sessions are kept; `None` is all. Unnamed ones go first, the least recently written first.
    pub max_sessions: Option<usize>,
    /// Whether the limits apply only to [unnamed](Write::unnamed) sessions, and the others are all kept.
    pub unnamed_only: bool,
}

impl Retention {
    /// Forgets a session this long after its last write.
    pub fn with_max_idle(mut self, idle: Duration) -> Self {
        self.max_idle = Some(idle);
        self
    }

    /// Forgets the least recently written sessions beyond this many.
    pub fn with_max_sessions(mut self, sessions: usize) -> Self {
        self.max_sessions = Some(sessions);
        self
    }

    /// Keeps every session that the host named, and applies the limits to the others.
    pub fn for_unnamed_only(mut self) -> Self {
        self.unnamed_only = true;
        self
    }
}

/// Why a store could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The session's lock ran out or was taken over.
    #[error("the session's lock was lost")]
    LockLost,
    /// The data was written by a later release.
    #[error("the store has format version {found}, and this release reads up to {supported}")]
    NewerFormat {
        /// The version in the store.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
    /// The data cannot be read as a store's.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store cannot be reached or written.
    #[error("the store is unavailable: {0}")]
    Unavailable(HostError),
    /// The store does not implement one of the methods of [`Store`] that have defaults.
    #[error("this store cannot {0}")]
    Unsupported(&'static str),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(Reason::HostError, error.to_string())
    }
}
