//! Session locks: a queue of tickets for each session, whose first is the holder.
//!
//! All tickets of one open store share one lease, so one call renews any number of them. That call
//! also removes the tickets of dropped futures and failed releases. It brings back a page of the server's
//! tickets too, which shows those that a late request or a forgotten release has left there.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{rewrites::Rewrites, scripts, server::Server, signals::Inbox};
use crate::{
    adapters::store::record::unique_id,
    host::{SignalWatcher, StoreError},
    vocabulary::{SessionKey, millis},
};

const RENEWALS_PER_LEASE: u32 = 8;
/// Waiters are woken by a message. They also poll, in case it is lost.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PING_LISTENER_AFTER: Duration = Duration::from_secs(30);

/// The identity under which this open store holds locks. Its tasks end when it is dropped.
pub(super) struct Owner {
    shared: Arc<Shared>,
    pub(super) rewrites: Arc<Rewrites>,
    _stop_tasks: DropGuard,
}

struct Shared {
    server: Arc<Server>,
    id: i64,
    tickets: Mutex<Tickets>,
    abandoned: Notify,
    /// Something wants to hear from the server: a waiter, or a holder that may get signals.
    waiting: Notify,
    inbox: Inbox,
}

#[derive(Default)]
struct Tickets {
    issued: u64,
    /// By number, each with the means to wake its waiter.
    live: HashMap<u64, Arc<Notify>>,
    /// The numbers of tickets that are not live, and that the server may still have.
    stale: Vec<u64>,
    /// How far the renewals have got through the server's tickets.
    cursor: u64,
}

impl Owner {
    pub(super) fn start(server: Server) -> Self {
        let server = Arc::new(server);
        let rewrites = Arc::new(Rewrites::new(server.clone()));
        let shared = Arc::new(Shared {
            server,
            id: unique_id(),
            tickets: Mutex::default(),
            abandoned: Notify::new(),
            waiting: Notify::new(),
            inbox: Inbox::default(),
        });
        let stop = CancellationToken::new();
        tokio::spawn(shared.clone().keep_lease(stop.clone()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(shared.clone().keep_listening()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(shared.clone().keep_collecting()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(rewrites.clone().keep_paying()));
        Self { shared, rewrites, _stop_tasks: stop.drop_guard() }
    }

    pub(super) fn server(&self) -> &Server {
        &self.shared.server
    }

    pub(super) fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.shared.inbox.watch(watcher);
        self.shared.listen_for_signals();
    }
}

impl Shared {
    async fn keep_lease(self: Arc<Self>, stop: CancellationToken) {
        let mut issued_before = 0;
        while !stop.is_cancelled() {
            tokio::select! {
                () = sleep(self.server.options.lease / RENEWALS_PER_LEASE) => {}
                () = self.abandoned.notified() => {}
                () = stop.cancelled() => {}
            }
            issued_before = self.renew(issued_before).await;
        }
        if !self.tickets.lock().stale.is_empty() {
            self.renew(issued_before).await;
        }
    }

    /// Returns how many tickets had been issued. An idle store sends nothing, and its lease lapses.
    async fn renew(&self, issued_before: u64) -> u64 {
        let (issued, stale, cursor) = {
            let mut tickets = self.tickets.lock();
            if tickets.stale.is_empty() && tickets.live.is_empty() && tickets.issued == issued_before {
                return issued_before;
            }
            (tickets.issued, std::mem::take(&mut tickets.stale), tickets.cursor)
        };
        let mut script = self.server.script(&scripts::RENEW);
        script.arg(self.id).arg(millis(self.server.options.lease)).arg(cursor).arg(stale);
        match self.server.run::<(bool, u64, Vec<u64>)>(&script).await {
            Ok((has_signals, cursor, mut found)) => {
                if has_signals {
                    self.inbox.collect_soon();
                }
                let mut tickets = self.tickets.lock();
                found.retain(|number| !tickets.live.contains_key(number));
                tickets.stale.extend(found);
                tickets.cursor = cursor;
            }
            // The stale tickets are found again by later renewals, or else lapse with the lease.
            Err(error) => tracing::warn!(%error, "session locks could not be renewed"),
        }
        issued
    }

    async fn keep_collecting(self: Arc<Self>) {
        self.inbox
            .keep_collecting(&self.server, self.id, |ticket| self.tickets.lock().live.contains_key(&ticket))
            .await;
    }

    fn expects_signals(&self) -> bool {
        self.inbox.is_watched() && !self.tickets.lock().live.is_empty()
    }

    fn listen_for_signals(&self) {
        if self.expects_signals() {
            self.waiting.notify_one();
        }
    }

    /// Subscribes on a connection of its own, since a server limits the replies of one that subscribes.
    async fn keep_listening(self: Arc<Self>) {
        loop {
            self.waiting.notified().await;
            self.listen().await;
            sleep(POLL_INTERVAL).await;
            self.listen_for_signals();
        }
    }

    /// Wakes the waiters that the server names, and the inbox, until the connection fails.
    async fn listen(&self) -> Option<()> {
        let limit = self.server.options.timeout;
        let (mut requests, mut messages) =
            timeout(limit, self.server.client.get_async_pubsub()).await.ok()?.ok()?.split();
        let channel = self.server.key(format_args!("wake:{}", self.id));
        timeout(limit, requests.subscribe(channel)).await.ok()?.ok()?;
        // Some may have come first before the subscription began.
        self.tickets.lock().live.values().for_each(|waiter| waiter.notify_one());
        if self.expects_signals() {
            self.inbox.collect_soon();
        }
        loop {
            let Ok(message) = timeout(PING_LISTENER_AFTER, messages.next()).await else {
                timeout(limit, requests.ping::<redis::Value>()).await.ok()?.ok()?;
                continue;
            };
            let ticket: String = message?.get_payload().ok()?;
            if ticket == "signals" {
                self.inbox.collect_soon();
            } else if let Some(waiter) = self.tickets.lock().live.get(&ticket.rsplit(':').next()?.parse().ok()?) {
                waiter.notify_one();
            }
        }
    }
}

/// An entry in a session's queue. It leaves the queue when dropped.
pub(super) struct Ticket {
    owner: Arc<Owner>,
    number: u64,
    /// `owner:number`
    pub(super) name: String,
    pub(super) session: String,
    queued: bool,
}

impl Ticket {
    /// Also returns the number after which the holder's writes count.
    pub(super) async fn wait_for_front(owner: &Arc<Owner>, session: &SessionKey) -> Result<(Self, u64), StoreError> {
        let Shared { server, id, tickets, waiting, .. } = &*owner.shared;
        let woken = Arc::new(Notify::new());
        let number = {
            let mut tickets = tickets.lock();
            let number = tickets.issued;
            tickets.issued += 1;
            tickets.live.insert(number, woken.clone());
            number
        };
        owner.shared.listen_for_signals();
        let name = format!("{id}:{number}");
        let ticket = Self { owner: owner.clone(), number, name, session: session.to_string(), queued: true };
        let mut join = server.script(&scripts::JOIN);
        join.arg(&ticket.session).arg(&ticket.name).arg(millis(server.options.lease));
        loop {
            let (holders_lease, serial) = server.run(&join).await?;
            if holders_lease == 0 {
                return Ok((ticket, serial));
            }
            waiting.notify_one();
            _ = timeout(Duration::from_millis(holders_lease).min(POLL_INTERVAL), woken.notified()).await;
        }
    }

    pub(super) fn server(&self) -> &Server {
        self.owner.server()
    }

    pub(super) fn rewrites(&self) -> &Rewrites {
        &self.owner.rewrites
    }

    pub(super) async fn give_up(mut self) {
        let mut leave = self.server().script(&scripts::LEAVE);
        leave.arg(&self.session).arg(&self.name);
        self.queued = self.server().run::<()>(&leave).await.is_err();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let shared = &self.owner.shared;
        let mut tickets = shared.tickets.lock();
        tickets.live.remove(&self.number);
        if self.queued {
            tickets.stale.push(self.number);
            shared.abandoned.notify_one();
        }
    }
}
