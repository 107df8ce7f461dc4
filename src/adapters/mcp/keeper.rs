//! Keeps one server running while it is wanted. A single task starts, checks and replaces the connection; turns and
//! calls only read what it has found.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    connection::{Connection, Recipe, Tasks},
    listing::Listing,
};
use crate::config::Limits;

/// The waits after the first start that failed, and after many.
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LAST_BACK_OFF: Duration = Duration::from_secs(60);
/// The least time between two starts of a server that keeps dying.
const RESTART_INTERVAL: Duration = Duration::from_millis(500);
/// The least time between two lists, however often the server says that it has changed.
const RELIST_INTERVAL: Duration = Duration::from_secs(1);
/// Many servers over HTTP have no way to tell of a change.
const HTTP_LIST_LIFETIME: Duration = Duration::from_secs(300);

/// The server stops when this drops.
pub(super) struct Keeper(Arc<Shared>);

struct Shared {
    recipe: Recipe,
    state: watch::Sender<State>,
    last_used: Mutex<Instant>,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct State {
    /// Whether the task is running.
    is_awake: bool,
    /// `None` while there is none, or it is being checked.
    connection: Option<Arc<Connection>>,
    /// The last list, or why the last start failed. The list outlasts the connection.
    known: Known,
}

pub(super) type Known = Option<Result<Arc<Listing>, String>>;

impl Keeper {
    pub(super) fn new(recipe: Recipe) -> Self {
        let (state, last_used) = (watch::Sender::default(), Mutex::new(Instant::now()));
        Self(Arc::new(Shared { recipe, state, last_used, tasks: Mutex::default() }))
    }

    pub(super) fn recipe(&self) -> &Recipe {
        &self.0.recipe
    }

    /// What is known now, without starting anything.
    pub(super) fn known(&self) -> Known {
        self.0.state.borrow().known.clone()
    }

    /// Starts the server if it is not running, and waits for it only if nothing is known.
    pub(super) async fn listing(&self, limits: &Limits) -> Result<Arc<Listing>, String> {
        self.wait_for(limits, |state| state.known.clone()).await
    }

    /// Starts the server if it is not running, and waits for it unless its last start failed.
    pub(super) async fn connection(&self, limits: &Limits) -> Result<Arc<Connection>, String> {
        self.wait_for(limits, |state| match &state.known {
            Some(Err(cause)) => Some(Err(cause.clone())),
            _ => state.connection.clone().filter(|connection| connection.is_sound()).map(Ok),
        })
        .await
    }

    /// Puts off the time at which the server counts as idle.
    pub(super) fn touch(&self) {
        *self.0.last_used.lock() = Instant::now();
    }

    /// Returns when all that it started has ended. Later use starts the server again.
    pub(super) async fn stop(&self) {
        let tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.stop.cancel();
        tasks.tracker.close();
        tasks.tracker.wait().await;
    }

    async fn wait_for<T>(
        &self,
        limits: &Limits,
        find: impl Fn(&State) -> Option<Result<T, String>>,
    ) -> Result<T, String> {
        let (mut changes, tasks) = (self.0.state.subscribe(), self.0.tasks.lock().clone());
        while !tasks.stop.is_cancelled() {
            self.touch();
            if !changes.borrow().is_awake && self.0.state.send_if_modified(State::wake) {
                let (task, stop, limits) = (Task(self.0.clone(), tasks.clone()), tasks.stop.clone(), *limits);
                tasks.tracker.spawn(async move { stop.run_until_cancelled(task.run(&limits)).await });
            }
            let (found, is_awake) = {
                let state = changes.borrow_and_update();
                (find(&state), state.is_awake)
            };
            match found {
                Some(found) => return found,
                None if is_awake => _ = changes.changed().await,
                // The task has ended already, as it does at once if the async runtime is shutting down.
                None => tokio::task::yield_now().await,
            }
        }
        Err("it was shut down".into())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.tasks.lock().stop.cancel();
    }
}

impl State {
    /// Says whether it was asleep.
    fn wake(&mut self) -> bool {
        !std::mem::replace(&mut self.is_awake, true)
    }
}

/// The keeper's task. However it ends, the next turn or call starts another.
struct Task(Arc<Shared>, Tasks);

impl Task {
    async fn run(&self, limits: &Limits) {
        let Self(shared, tasks) = self;
        let (server, mut back_off) = (shared.recipe.settings.name.as_str(), FIRST_BACK_OFF);
        let (connection, listing) = loop {
            let cause = match Connection::open(&shared.recipe, limits, tasks).await {
                Ok(opened) => break opened,
                Err(cause) => shared.recipe.scrubber.strict().scrub(&cause).into_owned(),
            };
            if !matches!(&shared.state.borrow().known, Some(Err(_))) {
                tracing::warn!(server, cause, "an MCP server did not start, and is retried in the background");
            }
            shared.state.send_modify(|state| state.known = Some(Err(cause)));
            // Servers that failed together do not come back together.
            sleep(back_off.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
            back_off = LAST_BACK_OFF.min(back_off * 2);
            if self.idle_at() <= Instant::now() {
                return;
            }
        };
        let started = Instant::now();
        if let Err(cause) = self.tend(Arc::new(connection), listing).await {
            let cause = shared.recipe.scrubber.strict().scrub(&cause).into_owned();
            tracing::warn!(server, cause, "an MCP server was lost, and is started again when it is needed");
            shared.state.send_modify(|state| state.connection = None);
            sleep_until(started + RESTART_INTERVAL).await;
        }
    }

    /// Offers the connection until it is idle, or is lost.
    async fn tend(&self, connection: Arc<Connection>, mut listing: Listing) -> Result<(), String> {
        let (shared, signals) = (&self.0, &connection.signals);
        let mut may_relist = Instant::now();
        loop {
            shared.state.send_modify(|state| {
                state.connection = Some(connection.clone());
                if !matches!(&state.known, Some(Ok(known)) if **known == listing) {
                    state.known = Some(Ok(Arc::new(listing)));
                }
            });
            let changed = async {
                sleep_until(may_relist).await;
                signals.list_changed.notified().await;
            };
            tokio::select! {
                biased;
                () = signals.closed.cancelled() => {
                    return Err(signals.cause.get().cloned().unwrap_or_else(|| "its connection ended".into()));
                }
                () = self.idle(&connection) => return Ok(()),
                () = signals.take_doubt() => shared.state.send_modify(|state| state.connection = None),
                () = changed => {}
                () = sleep(HTTP_LIST_LIFETIME), if connection.is_http() => {}
            }
            let settings = &shared.recipe.settings;
            listing = connection.list(settings, Instant::now() + settings.connection_timeout).await?;
            may_relist = Instant::now() + RELIST_INTERVAL;
        }
    }

    fn idle_at(&self) -> Instant {
        *self.0.last_used.lock() + self.0.recipe.settings.idle_timeout
    }

    async fn idle(&self, connection: &Arc<Connection>) {
        loop {
            sleep_until(self.idle_at()).await;
            // This task and the state hold the connection, and so does each call under way.
            if Arc::strong_count(connection) > 2 {
                *self.0.last_used.lock() = Instant::now();
            } else if self.idle_at() <= Instant::now() {
                return;
            }
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| {
            // A failure that is no longer being retried says nothing about the next start.
            *state = State { known: state.known.take().filter(Result::is_ok), ..State::default() };
        });
    }
}
