use std::{fmt, sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::timeout};

use super::stream::{FinishOnDrop, Turn};
use crate::{
    config::Config,
    harness::Dispose,
    host::Store,
    runtime::{
        Error, TurnRequest,
        core::{Core, Parts},
        snapshot::Declared,
        turn::QueuedTurn,
    },
    vocabulary::AgentRunResult,
};

/// How many events a turn may be ahead of its reader.
const EVENT_BUFFER: usize = 32;
/// How long shutdown waits for cancelled turns, and then for harnesses, to finish stopping.
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// Runs turns. Clones are cheap and share everything.
///
/// ```no_run
/// use remount::{Config, Runtime, TurnRequest, config::Env};
///
/// # #[cfg(feature = "config-files")]
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let config = Config::load("openclaw.json", &Env::process())?;
/// let runtime = Runtime::builder(config).build()?;
/// let result = runtime.run(TurnRequest::new("Hello").session("chat-7")).await?;
/// println!("{}", result.final_response);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Runtime {
    pub(super) core: Arc<Core>,
}

impl Runtime {
    pub(crate) fn assemble(config: Config, store: Box<dyn Store>, declared: Declared, parts: Parts) -> Self {
        Self { core: Arc::new(Core::new(config, store.into(), declared, parts)) }
    }

    /// Runs a turn to its end without streaming, so any failure can be failed over.
    ///
    /// `Err` means that the request was refused and nothing was stored; a turn that fails is an
    /// `Ok` result that says so. Dropping the future cancels the turn.
    pub async fn run(&self, request: impl Into<TurnRequest>) -> Result<AgentRunResult, Error> {
        let turn = QueuedTurn::new(&self.core, request.into(), None)
            .map(|queued| FinishOnDrop { stop: queued.stop(), turn: Some(queued.run()) })?;
        Ok(turn.await)
    }

    /// Starts a turn and streams its events. It takes its place in the session's queue at once.
    ///
    /// ```
    /// use remount::{Event, Runtime, TurnRequest};
    ///
    /// async fn ask(runtime: &Runtime) -> Result<String, remount::Error> {
    ///     let mut turn = runtime.stream(TurnRequest::new("Hello").accept_discard())?;
    ///     let mut shown = String::new();
    ///     while let Some(event) = turn.next().await {
    ///         match event {
    ///             Event::Text(text) => shown.push_str(&text),
    ///             Event::Discard { bytes, .. } => shown.truncate(shown.len() - bytes),
    ///             _ => {}
    ///         }
    ///     }
    ///     Ok(shown)
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as [`tokio::spawn`] does.
    pub fn stream(&self, request: impl Into<TurnRequest>) -> Result<Turn, Error> {
        let (sender, events) = mpsc::channel(EVENT_BUFFER);
        let queued = QueuedTurn::new(&self.core, request.into(), Some(sender))?;
        Ok(Turn::new(events, queued.stop(), tokio::spawn(queued.run())))
    }

    /// Cancels every turn that this runtime is running or holding, and counts them. None is left open.
    pub fn cancel_turns(&self) -> usize {
        self.core.queues.cancel_all()
    }

    /// Refuses new turns, gives those under way `grace` to finish, stops the rest, and disposes of every harness
    /// and tool source.
    ///
    /// On a durable store a turn that is stopped is left open for another gateway, and its result
    /// [says so](AgentRunResult::open). No tool then starts in the second half of `grace`, so that running ones can finish.
    pub async fn shutdown(&self, grace: Duration) {
        let (Core { queues, chores, snapshot, .. }, store) = (&*self.core, self.core.store());
        queues.close();
        let undisturbed = if store.is_durable() { grace / 2 } else { grace };
        if timeout(undisturbed, queues.drained()).await.is_err() {
            queues.drain();
            if timeout(grace - undisturbed, queues.drained()).await.is_err() {
                queues.stop_all(store.is_durable());
                let _ = timeout(STOP_LIMIT, queues.drained()).await;
            }
        }
        let _ = timeout(STOP_LIMIT, self.core.evictions.finish()).await;
        for (_, registered) in snapshot.load().registry.iter() {
            let harness = registered.harness.clone();
            chores.spawn(async move { harness.dispose(Dispose::All).await });
        }
        for source in snapshot.load().tool_sources.clone() {
            chores.spawn(async move { source.shut_down().await });
        }
        chores.close();
        let _ = timeout(STOP_LIMIT, chores.wait()).await;
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let harnesses = &self.core.snapshot.load().registry;
        f.debug_struct("Runtime")
            .field("harnesses", harnesses)
            .field("store", &self.core.store())
            .finish_non_exhaustive()
    }
}
