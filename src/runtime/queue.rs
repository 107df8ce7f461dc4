use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot},
    task::JoinHandle,
};

use super::Error;
use crate::{
    harness::{SharedTurn, Stop},
    host::SignalWatcher,
    vocabulary::{Failure, Fingerprint, Message, Order, SessionKey, Signal},
};

/// Orders this process's turns within each session, and caps how many run at once.
#[derive(Debug)]
pub(super) struct Queues {
    lines: Mutex<Lines>,
    emptied: Notify,
    cap: Option<Arc<Semaphore>>,
    waiting_for_cap: AtomicUsize,
}

#[derive(Debug, Default)]
struct Lines {
    /// The front of each line is running.
    sessions: HashMap<SessionKey, VecDeque<Waiter>>,
    closed: bool,
}

/// What a place in a line is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Turn,
    /// It does not count against the cap, under which its parent holds a place already.
    Subagent,
    /// A change to the session, which only shutdown cancels.
    Edit,
}

#[derive(Debug)]
struct Waiter {
    purpose: Purpose,
    stop: Arc<Stop>,
    call: Option<oneshot::Sender<()>>,
    /// The turn once it is admitted, and where it runs, since a store may signal from a thread of its own.
    admitted: Option<(Weak<SharedTurn>, Handle)>,
}

/// A place in a session's line. Dropping it gives the place up.
#[derive(Debug)]
pub(super) struct Ticket {
    queues: Arc<Queues>,
    session: SessionKey,
    stop: Arc<Stop>,
    called: Option<oneshot::Receiver<()>>,
    capped: bool,
    awaits_cap: bool,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Queues {
    pub(super) fn new(max_turns: Option<usize>) -> Self {
        let cap = max_turns.map(|most| Arc::new(Semaphore::new(most.clamp(1, Semaphore::MAX_PERMITS))));
        Self { lines: Mutex::default(), emptied: Notify::new(), cap, waiting_for_cap: AtomicUsize::new(0) }
    }

    pub(super) fn join(
        self: &Arc<Self>,
        session: &SessionKey,
        stop: &Arc<Stop>,
        most_waiting: usize,
        purpose: Purpose,
    ) -> Result<Ticket, Error> {
        let capped = purpose == Purpose::Turn;
        let mut lines = self.lines.lock();
        // A subagent is part of a turn that shutdown is waiting for.
        if lines.closed && (capped || lines.sessions.is_empty()) {
            return Err(Error::ShuttingDown);
        }
        let cap = self.cap.as_ref().filter(|_| capped);
        let full = cap.is_some_and(|cap| {
            self.waiting_for_cap.load(Ordering::Relaxed) >= most_waiting.saturating_add(cap.available_permits())
        });
        if full || lines.sessions.get(session).is_some_and(|line| line.len() > most_waiting) {
            return Err(Error::QueueFull { limit: most_waiting });
        }
        let line = lines.sessions.entry(session.clone()).or_default();
        let (call, called) = (!line.is_empty()).then(oneshot::channel).unzip();
        line.push_back(Waiter { purpose, stop: stop.clone(), call, admitted: None });
        // Behind its own session a turn is not yet waiting for the cap.
        let awaits_cap = cap.is_some() && called.is_none();
        self.waiting_for_cap.fetch_add(usize::from(awaits_cap), Ordering::Relaxed);
        Ok(Ticket {
            queues: self.clone(),
            session: session.clone(),
            stop: stop.clone(),
            called,
            capped,
            awaits_cap,
            _permit: None,
        })
    }

    /// Cancels the running and waiting turns of `session`, and says how many there were.
    pub(super) fn cancel(&self, session: &SessionKey) -> usize {
        let lines = self.lines.lock();
        let waiters = lines.sessions.get(session).into_iter().flatten();
        waiters.filter(|waiter| waiter.purpose != Purpose::Edit).map(|waiter| waiter.stop.cancel()).count()
    }

    pub(super) fn pending(&self) -> usize {
        self.lines.lock().sessions.values().map(VecDeque::len).sum()
    }

    /// Gives the session's running turn a message, and starts to store it. `None` if no turn here takes it.
    pub(super) fn steer(
        &self,
        session: &SessionKey,
        id: Fingerprint,
        message: Message,
    ) -> Option<JoinHandle<Result<(), Failure>>> {
        let (turn, tokio) = self.lines.lock().sessions.get(session)?.front()?.admitted.clone()?;
        let turn = turn.upgrade()?;
        let message = message.scrubbed(&turn.scrubber.read());
        let is_taken = turn.journal.steer(id, message, turn.context.policy().limits().queued_turns);
        is_taken.then(|| tokio.spawn(async move { turn.journal.store().await }))
    }

    pub(super) fn has_turn(&self, session: &SessionKey) -> bool {
        self.lines.lock().sessions.get(session).into_iter().flatten().any(|waiter| waiter.purpose != Purpose::Edit)
    }

    /// How many more turns could start without waiting for the cap.
    pub(super) fn room(&self) -> usize {
        let waiting = self.waiting_for_cap.load(Ordering::Relaxed);
        self.cap.as_ref().map_or(usize::MAX, |cap| cap.available_permits().saturating_sub(waiting))
    }

    /// As [`cancel`](Self::cancel), for every session.
    pub(super) fn cancel_all(&self) -> usize {
        let lines = self.lines.lock();
        lines.sessions.values().flatten().filter(|it| it.purpose != Purpose::Edit).map(|it| it.stop.cancel()).count()
    }

    /// Has each turn hand itself over in place of starting another tool.
    pub(super) fn drain(&self) {
        let lines = self.lines.lock();
        lines.sessions.values().flatten().filter(|it| it.purpose == Purpose::Turn).for_each(|it| it.stop.drain());
    }

    /// Stops everything, and may leave the turns open. A subagent goes with its parent's tool.
    pub(super) fn stop_all(&self, leaves_open: bool) {
        let lines = self.lines.lock();
        let (turns, others): (Vec<_>, Vec<_>) =
            lines.sessions.values().flatten().partition(|it| leaves_open && it.purpose == Purpose::Turn);
        turns.iter().for_each(|waiter| waiter.stop.hand_over());
        others.iter().for_each(|waiter| waiter.stop.cancel());
    }

    pub(super) fn close(&self) {
        self.lines.lock().closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lines.lock().closed
    }

    pub(super) async fn drained(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.lines.lock().sessions.is_empty() {
                return;
            }
            emptied.await;
        }
    }
}

impl SignalWatcher for Queues {
    fn signalled(&self, session: &SessionKey, Signal(order): &Signal) {
        match order {
            Order::Cancel => drop(self.cancel(session)),
            Order::Steer { id, text, redacted } => {
                let mut message = Message::user(text);
                message.redacted = *redacted;
                self.steer(session, *id, message);
            }
        }
    }
}

impl Ticket {
    /// Lets the turn that holds this place be steered.
    pub(super) fn attach(&self, turn: &Arc<SharedTurn>) {
        if let Some(front) = self.queues.lines.lock().sessions.get_mut(&self.session).and_then(VecDeque::front_mut) {
            front.admitted = Handle::try_current().ok().map(|tokio| (Arc::downgrade(turn), tokio));
        }
    }

    pub(super) async fn wait(&mut self) {
        if let Some(called) = self.called.take() {
            let _ = called.await;
        }
        if let Some(cap) = self.queues.cap.clone().filter(|_| self.capped) {
            self.set_awaits_cap(true);
            self._permit = cap.acquire_owned().await.ok();
            self.set_awaits_cap(false);
        }
    }

    fn set_awaits_cap(&mut self, awaits: bool) {
        match (std::mem::replace(&mut self.awaits_cap, awaits), awaits) {
            (false, true) => self.queues.waiting_for_cap.fetch_add(1, Ordering::Relaxed),
            (true, false) => self.queues.waiting_for_cap.fetch_sub(1, Ordering::Relaxed),
            _ => return,
        };
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.set_awaits_cap(false);
        let mut lines = self.queues.lines.lock();
        let Some(line) = lines.sessions.get_mut(&self.session) else { return };
        if let Some(place) = line.iter().position(|waiter| Arc::ptr_eq(&waiter.stop, &self.stop)) {
            line.remove(place);
        }
        match line.front_mut() {
            Some(front) => drop(front.call.take().map(|call| call.send(()))),
            None => drop(lines.sessions.remove(&self.session)),
        }
        if lines.closed && lines.sessions.is_empty() {
            self.queues.emptied.notify_waiters();
        }
    }
}
