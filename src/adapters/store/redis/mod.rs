mod listing;
mod migration;
mod options;
mod owner;
mod receipts;
mod rewrites;
mod scripts;
mod server;
mod settings;
mod signals;

use std::{
    fmt,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;

pub use self::options::RedisOptions;
use self::{
    owner::{Owner, Ticket},
    server::Server,
};
use super::{
    record::{EMPTY_STATE, EncodedWrite, decode, decode_eviction, encode},
    transcripts::{Tail, Transcripts, Version},
    watchers::Watchers,
};
use crate::{
    host::{
        EvictionWatcher, ListedSession, Listing, Query, ReadFrom, SessionLock, SignalWatcher, Store, StoreError,
        StoredSession, Write,
    },
    vocabulary::{Pause, PauseKey, Receipt, SessionKey, Signal, Timestamp, millis},
};

/// Keeps everything on a Redis or Valkey server, for gateways on many machines.
///
/// Session locks are leased, renewed in the background and checked by every write, so a gateway
/// that freezes cannot write over the one that took its session. The store reconnects by itself.
/// It needs one primary with an append-only file, not a cluster. Clones share their connection.
///
/// ```no_run
/// use remount::store::{RedisOptions, RedisStore};
///
/// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
/// let local = RedisStore::connect("redis://127.0.0.1:6379").await?;
///
/// let authority = std::fs::read_to_string("ca.pem")?;
/// let options = RedisOptions::default().with_prefix("support:").with_root_certificates(authority);
/// let private = RedisStore::connect_with("rediss://gateway:password@redis.example.com:6380", options).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore {
    owner: Arc<Owner>,
    watchers: Arc<Watchers>,
    transcripts: Arc<Transcripts>,
}

/// Bounds the time for which one claim holds up the server.
const TURNS_PER_CLAIM: usize = 1000;

/// A stored record's text.
type Text = Vec<u8>;

/// How many messages are left out, the version, whether the store's own copy has the rest, and otherwise the rest.
type Transcript = (usize, Version, bool, Vec<Text>);

impl RedisStore {
    /// Connects to `redis://[[user]:password@]host[:port][/database]`, or to `rediss://` for TLS.
    ///
    /// The store's background tasks run on the current Tokio runtime. TLS uses the process's default
    /// rustls crypto provider, and makes that aws-lc if there is none yet. Data of an earlier format is
    /// migrated, after which earlier releases refuse it.
    ///
    /// # Errors
    ///
    /// The URL is invalid, the server cannot be reached or refuses the login, or its data has a newer format.
    /// A cluster is refused, and so is a server that may [forget writes](RedisOptions::with_durable).
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(url, RedisOptions::default()).await
    }

    /// [`connect`](Self::connect), with options.
    pub async fn connect_with(url: &str, options: RedisOptions) -> Result<Self, StoreError> {
        let server = Server::new(url, options)?;
        migration::finish(&server).await?;
        let owner = Arc::new(Owner::start(server));
        owner.rewrites.pay_now().await;
        Ok(Self { owner, watchers: Arc::default(), transcripts: Arc::default() })
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.owner.server();
        f.debug_struct("RedisStore")
            .field("address", &server.address().to_string())
            .field("prefix", &server.options.prefix)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        let (ticket, serial) = Ticket::wait_for_front(&self.owner, session).await?;
        let (watchers, transcripts) = (self.watchers.clone(), self.transcripts.clone());
        Ok(Box::new(RedisLock { ticket, watchers, transcripts, sent: serial, acknowledged: serial }))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        let server = self.owner.server();
        // What is not wanted is asked for past the end or under an unused key, so the reply has one shape.
        let page = query.page.filter(|_| query.messages).map(|page| (page.before, page.most));
        let from = match query.from {
            _ if !query.messages => usize::MAX.to_string(),
            _ if page.is_some() => "page".into(),
            ReadFrom::Start => "0".into(),
            ReadFrom::Checkpoint => "checkpoint".into(),
            ReadFrom::Place(place) => place.to_string(),
        };
        let name = session.to_string();
        let keys = [server.key(format_args!("session:{name}")), server.key(format_args!("messages:{name}"))];
        let copy = query.messages.then(|| self.transcripts.get(&name)).flatten();
        let receipt = query.receipt.map(|key| key.to_string()).unwrap_or_default();
        let (state, (skipped, version, has_copy, messages), receipt, expires): (
            Option<Text>,
            Transcript,
            Option<Text>,
            Option<f64>,
        ) = server
            .read(|commands| {
                commands
                    .hget(&keys[0], "state")
                    .cmd("EVAL")
                    .arg(scripts::READ_MESSAGES)
                    .arg(keys.len())
                    .arg(&keys)
                    .arg(from)
                    .arg(copy.as_ref().map_or(("", 0), |copy| (&*copy.version, copy.skipped)))
                    .arg(page)
                    .get(server.key(format_args!("receipt:{receipt}:{session}")))
                    .zscore(server.key(format_args!("receipt-expiries:{session}")), &receipt);
            })
            .await?;
        let receipt = receipt.map(|text| decode("receipt", &text)).transpose()?.map(|receipt: Receipt| {
            let remaining = Timestamp::from_millis(expires.unwrap_or_default() as u64).since(server.now());
            // The reader goes by the system's clock if a wrapping store does not pass on the server's.
            receipt.with_remaining(remaining, server.now().max(SystemTime::now().into()))
        });
        let state = state.map(|text| decode("session", &text)).transpose()?.unwrap_or_default();
        // The script cannot tell that a checkpoint is damaged.
        if query.messages && page.is_none() && skipped > query.from.place(&state) {
            return self.read(session, Query { from: ReadFrom::Start, ..query }).await;
        }
        if !query.messages {
            return Ok(StoredSession { state, receipt, ..StoredSession::default() });
        }
        let tail = match copy.filter(|_| has_copy) {
            Some(copy) => copy.starting_at(skipped),
            None => {
                let messages = messages.iter().map(|text| decode("message", text)).collect::<Result<_, _>>()?;
                Tail { version, skipped, messages: Arc::new(messages) }
            }
        };
        if page.is_none() {
            self.transcripts.found(&name, &tail);
        }
        Ok(StoredSession { state, messages: tail.messages, skipped: tail.skipped, receipt })
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let server = self.owner.server();
        let fields: Vec<_> = keys.iter().map(PauseKey::to_string).collect();
        let (found,): (Vec<Option<Text>>,) =
            server.read(|commands| _ = commands.cmd("HMGET").arg(server.key("pauses")).arg(fields)).await?;
        found.into_iter().map(|text| text.map(|text| decode("pause", &text)).transpose()).collect()
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let server = self.owner.server();
        let mut expected_text = expected.map(encode).transpose()?.unwrap_or_default().into_bytes();
        let new_text = new.map(encode).transpose()?.unwrap_or_default();
        let lifetime = new.map_or(Duration::ZERO, |pause| pause.expires.since(now));
        let call_id = server.call_id();
        loop {
            let mut swap = server.script(&scripts::SWAP_PAUSE);
            swap.arg(key.to_string()).arg(&expected_text).arg(&new_text).arg(millis(lifetime));
            swap.arg(call_id);
            let (swapped, current): (bool, Text) = server.run(&swap).await?;
            // The script compares text, and another release may have spelled the same pause differently.
            if swapped || current.is_empty() || Some(&decode("pause", &current)?) != expected {
                return Ok(swapped);
            }
            expected_text = current;
        }
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        let server = self.owner.server();
        let (found,): (Vec<Text>,) = server.read(|commands| _ = commands.hvals(server.key("pauses"))).await?;
        found.iter().map(|text| decode("pause", text)).collect()
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        let server = self.owner.server();
        server.run(&server.script(&scripts::CLEAR_PAUSES)).await
    }

    fn now(&self) -> Option<Timestamp> {
        Some(self.owner.server().now())
    }

    fn watch_evictions(&self, watcher: Weak<dyn EvictionWatcher>) {
        self.watchers.add(watcher);
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn list_sessions(&self, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
        listing::list(self.owner.server(), listing).await
    }

    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        let server = self.owner.server();
        let mut script = server.script(&scripts::CLAIM_TURNS);
        script.arg(most.min(TURNS_PER_CLAIM)).arg(millis(time)).arg(server.call_id());
        let names: Vec<String> = server.run(&script).await?;
        Ok(names.iter().filter_map(|name| SessionKey::from_name(name)).collect())
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        let server = self.owner.server();
        let mut script = server.script(&scripts::SIGNAL);
        script.arg(session.to_string()).arg(encode(signal)?).arg(server.call_id());
        server.run(&script).await
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.owner.watch_signals(watcher);
    }
}

struct RedisLock {
    ticket: Ticket,
    watchers: Arc<Watchers>,
    transcripts: Arc<Transcripts>,
    /// Writes are numbered, so that the server can ignore one that it has seen or that was overtaken.
    sent: u64,
    acknowledged: u64,
}

#[async_trait]
impl SessionLock for RedisLock {
    async fn write(&mut self, change: Write<'_>) -> Result<(), StoreError> {
        let write = EncodedWrite::new(change)?;
        let server = self.ticket.server();
        let RedisOptions { lease, retention, .. } = server.options;
        let erased = if write.erase { receipts::erased(server, &self.ticket.session).await? } else { Vec::new() };
        self.sent += 1;

        let mut script = server.script(&scripts::WRITE);
        script.arg(&self.ticket.session).arg(&self.ticket.name).arg(millis(lease));
        script.arg(self.sent).arg(self.acknowledged);
        script.arg(or_empty(retention.max_idle.map(millis))).arg(or_empty(retention.max_sessions));
        script.arg(retention.unnamed_only).arg(write.unnamed);
        script.arg(write.clear).arg(write.state.unwrap_or_default()).arg(EMPTY_STATE);
        match write.receipt {
            Some(receipt) => script.arg(receipt.key.to_string()).arg(millis(receipt.lifetime)).arg(receipt.body),
            None => script.arg("").arg("").arg(""),
        };
        script
            .arg(write.erase)
            .arg(or_empty(write.turn_due_in.map(millis)))
            .arg(erased.len())
            .arg(erased)
            .arg(write.append);

        let (outcome, evicted, versions): (String, Vec<(Text, bool, Text)>, Vec<Version>) = server.run(&script).await?;
        let evictions = evicted.iter().filter_map(|(name, named, state)| decode_eviction(name, *named, state));
        let evictions: Vec<_> = evictions.collect();
        self.transcripts.written(&self.ticket.session, change, versions.try_into().ok());
        self.transcripts.evicted(&evictions);
        self.watchers.tell(&evictions);
        if write.erase {
            self.ticket.rewrites().pay_now().await;
        } else if !evicted.is_empty() {
            self.ticket.rewrites().pay_soon();
        }
        match &*outcome {
            "applied" => {}
            "lost" => return Err(StoreError::LockLost),
            refusal => return Err(server.unavailable(refusal)),
        }
        self.acknowledged = self.sent;
        Ok(())
    }

    async fn release(self: Box<Self>) {
        self.ticket.give_up().await;
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
