//! Session locks: a queue of tickets for each session, whose first is the holder.
//!
//! All tickets of one open store share one lease, so one call renews any number of them. That call also fetches
//! signals, and lists the tickets that are still wanted, which clears up after dropped futures, failed releases and
//! requests that reached the server late.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    call::{Call, duration, millis},
    server::{Listener, Server},
};
use crate::{
    adapters::store::{
        record::{decode_signal, unique_id},
        watchers::Watchers,
    },
    host::{SignalWatcher, StoreError},
};

const RENEWALS_PER_LEASE: u32 = 8;
/// Waiters and signals are announced by a notification. They are also polled for, in case it is lost.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The identity under which this open store holds locks. Its task ends when it is dropped.
pub(super) struct Owner {
    pub(super) server: Server,
    shared: Arc<Shared>,
    _stop_task: DropGuard,
}

struct Shared {
    id: i64,
    tickets: Mutex<Tickets>,
    /// Asks the keeper for a call now.
    news: Notify,
    signal_watchers: Watchers<dyn SignalWatcher>,
}

#[derive(Default)]
struct Tickets {
    issued: i64,
    /// By number, each with the means to wake its waiter.
    live: HashMap<i64, Arc<Notify>>,
    /// The server may have a ticket that is not live.
    stale: bool,
    last_dropped: Option<Instant>,
    ever_waited: bool,
}

impl Owner {
    pub(super) fn start(server: Server) -> Result<Self, StoreError> {
        let shared = Arc::new(Shared {
            id: unique_id(),
            tickets: Mutex::default(),
            news: Notify::new(),
            signal_watchers: Watchers::default(),
        });
        let (line, stop) = (server.listening(shared.clone())?, CancellationToken::new());
        let keeper = Keeper { line, shared: shared.clone(), renewed: Instant::now(), heard: Vec::new() };
        tokio::spawn(keeper.run(stop.clone()));
        Ok(Self { server, shared, _stop_task: stop.drop_guard() })
    }

    pub(super) fn signal_watchers(&self) -> &Watchers<dyn SignalWatcher> {
        &self.shared.signal_watchers
    }
}

impl Shared {
    fn wake(&self, number: i64) {
        if let Some(waiter) = self.tickets.lock().live.get(&number) {
            waiter.notify_one();
        }
    }
}

impl Listener for Shared {
    fn channel(&self) -> String {
        format!("remount_{}", self.id)
    }

    fn connected(&self) {
        self.tickets.lock().live.values().for_each(|waiter| waiter.notify_one());
    }

    /// The payload is the number of a ticket that has come first, or empty for a signal.
    fn notified(&self, payload: &str) {
        match payload.parse() {
            Ok(number) => self.wake(number),
            Err(_) => self.news.notify_one(),
        }
    }
}

/// The task that makes the owner's regular call.
struct Keeper {
    line: Server,
    shared: Arc<Shared>,
    renewed: Instant,
    /// The signals that were passed on, and that the server may still have.
    heard: Vec<i64>,
}

impl Keeper {
    async fn run(mut self, stop: CancellationToken) {
        let interval = POLL_INTERVAL.min(self.line.options().lease / RENEWALS_PER_LEASE);
        while !stop.is_cancelled() {
            tokio::select! {
                () = sleep(interval) => {}
                () = self.shared.news.notified() => {}
                () = stop.cancelled() => break,
            }
            if let Err(error) = self.tend().await {
                tracing::warn!(%error, "session locks could not be renewed");
            }
        }
        if self.shared.tickets.lock().stale {
            _ = self.tend().await;
        }
    }

    /// An idle store sends nothing, and its lease lapses.
    async fn tend(&mut self) -> Result<(), StoreError> {
        let (lease, began) = (self.line.options().lease, Instant::now());
        let (issued, live) = {
            let mut tickets = self.shared.tickets.lock();
            // A request of a ticket that is gone may still be on its way.
            let is_settled = tickets.last_dropped.is_none_or(|dropped| began - dropped > lease);
            if !std::mem::take(&mut tickets.stale) && tickets.live.is_empty() && is_settled {
                return Ok(());
            }
            (tickets.issued, tickets.live.keys().copied().collect::<Vec<_>>())
        };
        let renews = began - self.renewed >= lease / RENEWALS_PER_LEASE;
        let call = Call::procedure("tend").arg(self.shared.id).arg(renews.then(|| millis(lease)));
        let reply = self.line.run(&call.arg(issued).arg(live).arg(self.heard.clone())).await?;
        if renews {
            self.renewed = began;
        }
        reply.get::<Vec<i64>>("_woken")?.into_iter().for_each(|number| self.shared.wake(number));
        let (names, bodies): (Vec<&[u8]>, Vec<&[u8]>) = (reply.get("_names")?, reply.get("_bodies")?);
        self.heard = reply.get("_ids")?;
        for (session, signal) in names.into_iter().zip(bodies).filter_map(|(name, body)| decode_signal(name, body)) {
            self.shared.signal_watchers.pass_on(&session, &signal);
        }
        Ok(())
    }
}

/// An entry in a session's queue. It leaves the queue when dropped.
pub(super) struct Ticket {
    owner: Arc<Owner>,
    pub(super) number: i64,
    pub(super) session: String,
    queued: bool,
}

impl Ticket {
    /// Also returns its place, which sets this grant apart from any that a stray repeat of a request gets later.
    pub(super) async fn wait_for_front(owner: &Arc<Owner>, session: String) -> Result<(Self, i64), StoreError> {
        let (server, shared, woken) = (&owner.server, &owner.shared, Arc::new(Notify::new()));
        let number = {
            let mut tickets = shared.tickets.lock();
            let number = tickets.issued;
            tickets.issued += 1;
            tickets.live.insert(number, woken.clone());
            number
        };
        let ticket = Self { owner: owner.clone(), number, session: session.clone(), queued: true };
        let join = Call::procedure("join_queue").arg(session.as_bytes()).arg(shared.id).arg(number);
        let join = join.arg(millis(server.options().lease));
        loop {
            let reply = server.run(&join).await?;
            if let Some(place) = reply.get("_place")? {
                return Ok((ticket, place));
            }
            // The keeper's first call opens the connection that listens.
            if !std::mem::replace(&mut shared.tickets.lock().ever_waited, true) {
                shared.news.notify_one();
            }
            // No time is left only of the owner's own lease, which is being extended.
            let holders_lease = Some(duration(reply.get("_wait")?)).filter(|left| !left.is_zero());
            _ = timeout(holders_lease.map_or(POLL_INTERVAL, |left| left.min(POLL_INTERVAL)), woken.notified()).await;
        }
    }

    pub(super) fn server(&self) -> &Server {
        &self.owner.server
    }

    pub(super) fn owner_id(&self) -> i64 {
        self.owner.shared.id
    }

    pub(super) async fn give_up(mut self) {
        let leave = Call::procedure("leave_queue").arg(self.owner_id()).arg(self.number);
        if let Ok(reply) = self.server().run(&leave).await {
            self.queued = false;
            if let Ok(Some(next)) = reply.get("_next") {
                self.owner.shared.wake(next);
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let shared = &self.owner.shared;
        let mut tickets = shared.tickets.lock();
        tickets.live.remove(&self.number);
        tickets.last_dropped = Some(Instant::now());
        if self.queued {
            tickets.stale = true;
            shared.news.notify_one();
        }
    }
}
