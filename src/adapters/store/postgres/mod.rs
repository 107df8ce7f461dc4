mod call;
mod error;
mod lock;
mod options;
mod owner;
mod schema;
mod server;
mod target;
mod tls;

use std::{
    fmt,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;

pub use self::options::PostgresOptions;
use self::{
    call::{Call, Reply, count, duration, millis, unexpected},
    lock::PostgresLock,
    owner::{Owner, Ticket},
    server::Server,
    target::Target,
};
use super::{
    record::{NameRange, decode, decode_listed, encode, unique_id},
    transcripts::{Tail, Transcripts},
    watchers::Watchers,
};
use crate::{
    host::{
        EvictionWatcher, ListedSession, Listing, Query, ReadFrom, SessionLock, SignalWatcher, Store, StoreError,
        StoredSession,
    },
    vocabulary::{Pause, PauseKey, Receipt, SessionKey, Signal, Timestamp},
};

/// Keeps everything in a schema of a PostgreSQL database, for gateways on many machines.
///
/// Session locks are leased, renewed in the background and checked by every write, so a gateway
/// that freezes cannot write over the one that took its session. A lock holds no connection.
/// The store reconnects by itself. Clones share their connections.
///
/// ```no_run
/// use remount::store::{PostgresOptions, PostgresStore};
///
/// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
/// let local = PostgresStore::connect("postgres://gateway@127.0.0.1/app").await?;
///
/// let authority = std::fs::read_to_string("ca.pem")?;
/// let options = PostgresOptions::default().with_schema("support").with_root_certificates(authority);
/// let private = PostgresStore::connect_with("postgres://gateway:password@db.example.com/app", options).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    owner: Arc<Owner>,
    watchers: Arc<Watchers>,
    transcripts: Arc<Transcripts>,
}

impl PostgresStore {
    /// Connects to `postgres://[user[:password]@]host[:port][/database][?parameters]`, and creates or migrates
    /// the store's schema.
    ///
    /// `sslmode`, `sslrootcert`, `sslcert` and `sslkey` mean what they do to libpq. The `PG*` variables and libpq's
    /// files are not read. The store's background tasks run on the current Tokio runtime.
    ///
    /// # Errors
    ///
    /// The URL is invalid, the server cannot be reached or refuses the login, or its data has a newer format.
    /// A standby is refused, and so is a server that may [forget writes](PostgresOptions::with_durable).
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(url, PostgresOptions::default()).await
    }

    /// [`connect`](Self::connect), with options.
    pub async fn connect_with(url: &str, options: PostgresOptions) -> Result<Self, StoreError> {
        let server = Server::new(Target::new(url, options)?)?;
        // Unboxed, the driver's futures nest so deeply that a caller's own can pass the compiler's recursion limit.
        Box::pin(server.install()).await?;
        let store =
            Self { owner: Arc::new(Owner::start(server)?), watchers: Arc::default(), transcripts: Arc::default() };
        // This sets the clock.
        Box::pin(store.read_pauses(Some(&[]))).await?;
        Ok(store)
    }

    fn server(&self) -> &Server {
        &self.owner.server
    }

    /// Without keys, it reads all.
    async fn read_pauses(&self, keys: Option<&[PauseKey]>) -> Result<Vec<Option<Pause>>, StoreError> {
        let keys = keys.map(|keys| keys.iter().map(PauseKey::to_string).collect::<Vec<_>>());
        let reply = self.server().read(&Call::function("read_pauses").arg(keys)).await?;
        let bodies: Vec<Option<&[u8]>> = reply.get("_bodies")?;
        bodies.into_iter().map(|body| body.map(|body| decode("pause", body)).transpose()).collect()
    }

    fn receipt_in(&self, reply: &Reply) -> Result<Option<Receipt>, StoreError> {
        let Some(body) = reply.get("_receipt")? else { return Ok(None) };
        let remaining = duration(reply.get::<i64>("_expires")?.saturating_sub(reply.get("_now")?));
        // The reader goes by the system's clock if a wrapping store does not pass on the server's.
        let now = self.server().now().max(SystemTime::now().into());
        Ok(Some(decode::<Receipt>("receipt", body)?.with_remaining(remaining, now)))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.server().target();
        f.debug_struct("PostgresStore")
            .field("address", &target.address)
            .field("schema", &target.schema.name())
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        let (ticket, place) = Ticket::wait_for_front(&self.owner, session.to_string()).await?;
        let (watchers, transcripts) = (self.watchers.clone(), self.transcripts.clone());
        Ok(Box::new(PostgresLock { ticket, place, watchers, transcripts, sent: 0, acknowledged: 0 }))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        let (name, page) = (session.to_string(), query.page.filter(|_| query.messages));
        let from = match query.from {
            _ if !query.messages => Some(usize::MAX),
            ReadFrom::Start => Some(0),
            ReadFrom::Checkpoint => None,
            ReadFrom::Place(place) => Some(place),
        };
        let wants_tail = query.messages && page.is_none();
        let copy = wants_tail.then(|| self.transcripts.get(&name)).flatten();
        let call = Call::function("read")
            .arg(name.as_bytes())
            .arg(query.receipt.map(|key| key.to_string()))
            .arg(from.map(count))
            .arg(page.map(|page| count(page.before)))
            .arg(page.map(|page| count(page.most)))
            .arg(copy.as_ref().map(|copy| copy.version.clone()))
            .arg(copy.as_ref().map(|copy| count(copy.skipped)));
        let reply = self.server().read(&call).await?;

        let receipt = self.receipt_in(&reply)?;
        let state = reply.get::<Option<_>>("_state")?.map(|state| decode("session", state)).transpose()?;
        let state = state.unwrap_or_default();
        if !query.messages {
            return Ok(StoredSession { state, receipt, ..StoredSession::default() });
        }
        let skipped = reply.get::<i64>("_skipped")?.try_into().map_err(|_| unexpected())?;
        // The server cannot tell that the state's own checkpoint is damaged.
        if wants_tail && skipped > query.from.place(&state) {
            return self.read(session, Query { from: ReadFrom::Start, ..query }).await;
        }
        let tail = match reply.get::<Option<Vec<&[u8]>>>("_messages")? {
            Some(bodies) => Tail {
                version: reply.get::<Option<String>>("_stamp")?.unwrap_or_default(),
                skipped,
                messages: Arc::new(bodies.into_iter().map(|body| decode("message", body)).collect::<Result<_, _>>()?),
            },
            None => copy.ok_or_else(unexpected)?.starting_at(skipped),
        };
        if wants_tail {
            self.transcripts.found(&name, &tail);
        }
        Ok(StoredSession { state, messages: tail.messages, skipped: tail.skipped, receipt })
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.read_pauses(Some(keys)).await
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let mut expected_text = expected.map(encode).transpose()?.map(String::into_bytes);
        let (new_text, call_id) = (new.map(encode).transpose()?, unique_id());
        loop {
            let swap = Call::procedure("swap_pause")
                .arg(key.to_string())
                .arg(expected_text.as_deref())
                .arg(new_text.as_deref().map(str::as_bytes))
                .arg(new.map(|pause| millis(pause.expires.since(now))))
                .arg(call_id)
                .arg(self.server().repeat_window());
            let reply = self.server().run(&swap).await?;
            drop(swap);
            // The server compares text, and another release may have spelled the same pause differently.
            match (reply.get("_swapped")?, reply.get::<Option<&[u8]>>("_current")?) {
                (false, Some(current)) if Some(&decode("pause", current)?) == expected => {
                    expected_text = Some(current.to_vec());
                }
                (swapped, _) => return Ok(swapped),
            }
        }
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        Ok(self.read_pauses(None).await?.into_iter().flatten().collect())
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.server().rows(&Call::procedure("clear_pauses")).await.map(drop)
    }

    fn now(&self) -> Option<Timestamp> {
        Some(self.server().now())
    }

    fn watch_evictions(&self, watcher: Weak<dyn EvictionWatcher>) {
        self.watchers.add(watcher);
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn list_sessions(&self, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
        let NameRange { start, end } = NameRange::new(listing);
        let call = Call::function("list").arg(start.as_bytes()).arg(&end[..]);
        let rows = self.server().rows(&call.arg(listing.only_open).arg(count(listing.most))).await?;
        let listed = |row: &Reply| {
            let name = str::from_utf8(row.get("_name")?).map_err(|_| unexpected())?;
            let state = row.get::<Option<&[u8]>>("_state")?.unwrap_or_default();
            decode_listed(name, state, duration(row.get("_idle")?), row.get("_is_locked")?)
        };
        rows.iter().map(listed).collect()
    }

    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        let claim = Call::procedure("claim_due_turns").arg(count(most)).arg(millis(time));
        let reply = self.server().run(&claim.arg(unique_id()).arg(self.server().repeat_window())).await?;
        let names: Vec<&[u8]> = reply.get("_names")?;
        Ok(names.into_iter().filter_map(|name| SessionKey::from_name(str::from_utf8(name).ok()?)).collect())
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        let (name, body) = (session.to_string(), encode(signal)?);
        let call = Call::procedure("signal").arg(name.as_bytes()).arg(body.as_bytes());
        self.server().run(&call.arg(unique_id()).arg(self.server().repeat_window())).await?.get("_is_held")
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.owner.signal_watchers().add(watcher);
    }
}
