//! A process's handle on the fleet's store, whose locks are leased and fenced.

use std::{fmt, sync::Weak, time::Duration};

use futures::FutureExt;
use remount::{
    SessionKey, Timestamp, async_trait,
    store::{Pause, PauseKey, Query, SessionLock, Signal, SignalWatcher, Store, StoreError, StoredSession, Write},
};

use super::{
    fleet::{Dead, Host},
    ledger::Lease,
};

struct Leased {
    host: Host,
    lease: usize,
}

impl From<Dead> for StoreError {
    fn from(_: Dead) -> Self {
        Self::Unavailable("the process is dead".into())
    }
}

/// One way between a process and the store.
async fn travel(host: &Host) -> Result<(), StoreError> {
    let fleet = &host.fleet;
    if fleet.strikes(fleet.odds.slow_store) {
        tokio::time::sleep(Duration::from_millis(fleet.pick(&[1, 20, 200]))).await;
    }
    host.alive()?;
    if fleet.strikes(fleet.odds.store_error) { Err(StoreError::Unavailable("injected".into())) } else { Ok(()) }
}

#[async_trait]
impl Store for Host {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        travel(self).await?;
        let lock = self.fleet.store.lock(session).await?;
        self.alive()?;
        let mut ledger = self.fleet.ledger();
        let lease = ledger.leases.len();
        ledger.leases.push(Lease {
            process: self.process,
            session: session.clone(),
            lock: Some(lock),
            is_released: false,
            turn: None,
            is_taking_over: false,
            actions_since_lost: 0,
        });
        ledger.note(format!("process {} takes lease {lease} on {session}", self.process));
        Ok(Box::new(Leased { host: self.clone(), lease }))
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        travel(self).await?;
        let read = self.fleet.store.read(session, query).await;
        travel(self).await.and(read)
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        self.alive()?;
        self.fleet.store.pauses(keys).await
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        self.alive()?;
        self.fleet.store.swap_pause(key, expected, new, now).await
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        self.fleet.store.all_pauses().await
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.fleet.store.clear_pauses().await
    }

    fn now(&self) -> Option<Timestamp> {
        Some(self.fleet.now())
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn claim_due_turns(&self, most: usize, time: Duration) -> Result<Vec<SessionKey>, StoreError> {
        self.alive()?;
        let due = self.fleet.store.claim_due_turns(most, time).await;
        travel(self).await.and(due)
    }

    async fn signal(&self, session: &SessionKey, signal: &Signal) -> Result<bool, StoreError> {
        travel(self).await?;
        let mut is_held = self.fleet.store.signal(session, signal).await;
        // A store's client sends a call again when its reply is lost. By then another run may have the session.
        while self.fleet.strikes(40) {
            tokio::time::sleep(Duration::from_millis(self.fleet.pick(&[1, 700, 2500, 6000]))).await;
            self.alive()?;
            self.fleet.ledger().reach("sent a signal again");
            is_held = self.fleet.store.signal(session, signal).await;
        }
        travel(self).await.and(is_held)
    }

    fn watch_signals(&self, watcher: Weak<dyn SignalWatcher>) {
        self.fleet.store.watch_signals(watcher);
    }
}

impl Leased {
    /// True if the write has left no turn open where one was.
    fn apply(&self, write: Write<'_>) -> Result<bool, StoreError> {
        let (fleet, mut ledger) = (&self.host.fleet, self.host.fleet.ledger());
        let lease = &mut ledger.leases[self.lease];
        let was_open = fleet.has_open_turn(&lease.session);
        lease.lock.as_mut().ok_or(StoreError::LockLost)?.write(write).now_or_never().unwrap()?;
        let is_open = fleet.has_open_turn(&lease.session);
        ledger.note(format!("lease {} writes {} messages, open: {is_open}", self.lease, write.append.len()));
        Ok(was_open && !is_open)
    }

    async fn pass(&self, place: &str) -> Result<(), StoreError> {
        travel(&self.host).await?;
        Ok(self.host.hazard(self.lease, place).await?)
    }
}

#[async_trait]
impl SessionLock for Leased {
    async fn write(&mut self, write: Write<'_>) -> Result<(), StoreError> {
        self.pass("before a write").await?;
        let closed = self.apply(write)?.then(|| self.host.fleet.ledger().leases[self.lease].session.clone());
        self.host.fleet.ledger().closed_by.extend(closed.clone().map(|session| (session, self.host.process)));
        let reply = self.pass("after a write").await;
        self.host.fleet.ledger().closed_unheard.extend(closed.filter(|_| reply.is_err()));
        reply
    }

    async fn release(self: Box<Self>) {}
}

impl Drop for Leased {
    fn drop(&mut self) {
        if self.host.alive().is_ok() {
            let mut ledger = self.host.fleet.ledger();
            let lease = &mut ledger.leases[self.lease];
            (lease.lock, lease.is_released) = (None, true);
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.process)
    }
}
