mod clock;
mod database;
mod error;
mod eviction;
mod listing;
mod migration;
mod open;
mod owners;
mod pauses;
mod queue;
mod sessions;
mod signals;
mod tickets;
mod turns;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;

use self::{
    database::{Database, Durability},
    queue::Ticket,
    signals::{Inbox, Polling},
};
use super::{
    record::{EncodedWrite, NameRange, encode},
    transcripts::Transcripts,
    watchers::Watchers,
};
use crate::{
    host::{
        EvictionWatcher, ListedSession, Listing, Query, Retention, SessionLock, SignalWatcher, Store, StoreError,
        StoredSession, Write,
    },
    vocabulary::{Pause, PauseKey, SessionKey, Signal, Timestamp},
};

/// How often a reset tries to empty the log before it leaves that to a thread.
const RESET_TRIES: u32 = 8;

/// Keeps everything in one SQLite file, which any number of processes on one machine can share.
///
/// A session write is synced to disk before it returns. A session's lock lasts as long as its
/// process does, and comes free as soon as that process dies. Clones share their connections.
///
/// ```
/// use std::time::Duration;
/// use remount::store::{Retention, SqliteStore};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("state.db");
/// let month = Duration::from_secs(30 * 24 * 3600);
/// let store = SqliteStore::open(path).await?.with_retention(Retention::default().with_max_idle(month));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    database: Arc<Database>,
    retention: Retention,
    watchers: Arc<Watchers>,
    transcripts: Arc<Transcripts>,
    inbox: Arc<Inbox>,
}

impl SqliteStore {
    /// Opens the store at `path`, on a local disk. It keeps every session until told otherwise.
    ///
    /// A missing file and its folders are created, for their owner alone. A file of an earlier format is
    /// migrated, after which earlier releases refuse it.
    ///
    /// # Errors
    ///
    /// A file that is damaged, is another program's, or has a newer format is refused and left as it was.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let database = Database::open(path.as_ref().to_owned()).await?;
        Ok(Self {
            database: Arc::new(database),
            retention: Retention::default(),
            watchers: Arc::default(),
            transcripts: Arc::default(),
            inbox: Arc::default(),
        })
    }

    /// Sets the retention that writes through this handle enforce, on all sessions in the file.
    pub fn with_retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.database.path).field("retention", &self.retention).finish()
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        let _polling = self.inbox.poll(&self.database);
        let ticket = Ticket::wait_for_front(&self.database, session).await?;
        Ok(Box::new(SqliteLock { ticket, store: self.clone(), _polling }))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        let (name, transcripts) = (session.to_string(), self.transcripts.clone());
        self.database.read(move |sql| sessions::read(sql, &name, query, &transcripts)).await
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        let keys = keys.to_vec();
        self.database.read(move |sql| keys.iter().map(|key| pauses::read(sql, *key)).collect()).await
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let expected = expected.cloned();
        let new = new.map(|pause| encode(pause).map(|body| (body, pause.expires.since(now)))).transpose()?;
        self.database.write(Durability::Process, move |sql| pauses::swap(sql, key, expected, new)).await
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        self.database.read(pauses::all).await
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.database.write(Durability::Process, pauses::clear).await
    }

    fn watch_evictions(&self, watcher: Weak<dyn EvictionWatcher>) {
        self.watchers.add(watcher);
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn list_sessions(&self, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
        let (database, names, Listing { only_open, most, .. }) =
            (self.database.clone(), NameRange::new(listing), listing);
        self.database.read(move |sql| listing::list(sql, &database.owner, &names, only_open, most)).await
    }

    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        turns::claim(&self.database, most, time).await
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        let (database, name, body) = (self.database.clone(), session.to_string(), encode(signal)?);
        self.database.write(Durability::Process, move |sql| signals::send(sql, &database, &name, &body)).await
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.inbox.watchers.add(watcher);
    }
}

struct SqliteLock {
    ticket: Ticket,
    store: SqliteStore,
    _polling: Arc<Polling>,
}

#[async_trait]
impl SessionLock for SqliteLock {
    async fn write(&mut self, change: Write<'_>) -> Result<(), StoreError> {
        let (write, retention) = (EncodedWrite::new(change)?, self.store.retention);
        let is_reset = write.erase;
        let job = move |sql: &rusqlite::Connection, session: &str| {
            let (now, before) = (clock::advance(sql)?, sessions::version(sql, session)?);
            sessions::write(sql, session, &write, now)?;
            Ok(([before, sessions::version(sql, session)?], eviction::evict(sql, retention, now)?))
        };
        let (versions, evictions) = self.ticket.write_fenced(job).await?;
        self.store.transcripts.written(self.ticket.session(), change, Some(versions));
        self.store.transcripts.evicted(&evictions);
        self.store.watchers.tell(&evictions);
        if is_reset || !evictions.is_empty() {
            self.store.database.empty_log(if is_reset { RESET_TRIES } else { 1 }).await;
        }
        Ok(())
    }

    async fn release(self: Box<Self>) {
        self.ticket.give_up().await;
    }
}
