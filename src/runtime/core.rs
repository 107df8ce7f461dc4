use std::sync::Arc;

use arc_swap::ArcSwap;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::{
    eviction::{EvictionHook, Evictions},
    queue::Queues,
    request::{Resuming, TurnRequest},
    snapshot::{Declared, DeclaredTools, Snapshot, Sources},
    store_clock::StoreClock,
    traffic::TrafficTable,
};
use crate::{
    config::Config,
    harness::{CredentialRefresher, Hooks, Registry},
    host::{Compactor, CredentialSource, FallbackGuard, Observer, Store, ToolSet, ToolSource, TurnContext},
    vocabulary::{AgentRunResult, HostError},
};

type ErrorSummary = Box<dyn Fn(&AgentRunResult, &TurnContext) -> String + Send + Sync>;
type ResumeHook =
    Box<dyn Fn(Resuming, TurnRequest) -> BoxFuture<'static, Result<TurnRequest, HostError>> + Send + Sync>;

/// What the host plugs in. The builder fills it, since the defaults are adapters.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) registry: Registry,
    pub(crate) hooks: Hooks,
    pub(crate) tools: ToolSet,
    pub(crate) tool_sources: Vec<Arc<dyn ToolSource>>,
    pub(crate) declared_tools: Option<DeclaredTools>,
    pub(crate) observers: Vec<Box<dyn Observer>>,
    pub(crate) credentials: Option<Box<dyn CredentialSource>>,
    pub(crate) fallback_guards: Vec<Box<dyn FallbackGuard>>,
    pub(crate) compactor: Option<Box<dyn Compactor>>,
    pub(crate) error_summary: Option<ErrorSummary>,
    pub(crate) on_resume: Option<ResumeHook>,
    pub(crate) max_turns: Option<usize>,
    pub(crate) on_eviction: Option<EvictionHook>,
}

/// What all clones of a runtime share.
pub(super) struct Core {
    pub(super) snapshot: Arc<ArcSwap<Snapshot>>,
    pub(super) sources: Mutex<Sources>,
    store: Arc<dyn Store>,
    pub(super) evictions: Arc<Evictions>,
    pub(super) hooks: Arc<Hooks>,
    pub(super) observers: Arc<[Box<dyn Observer>]>,
    pub(super) credentials: Option<Arc<CredentialRefresher>>,
    pub(super) fallback_guards: Vec<Box<dyn FallbackGuard>>,
    pub(super) compactor: Option<Box<dyn Compactor>>,
    pub(super) error_summary: Option<ErrorSummary>,
    pub(super) on_resume: Option<ResumeHook>,
    pub(super) queues: Arc<Queues>,
    pub(super) traffic: TrafficTable,
    /// Disposals and recoveries, which nothing waits for until shutdown.
    pub(super) chores: TaskTracker,
    pub(super) clock: StoreClock,
}

impl Core {
    pub(super) fn new(config: Config, store: Arc<dyn Store>, declared: Declared, parts: Parts) -> Self {
        let Parts { registry, tools, tool_sources, declared_tools, .. } = parts;
        let sources = Sources {
            config,
            registry,
            tools,
            tool_sources,
            declared,
            declared_tools,
            switched_off: Default::default(),
        };
        let snapshot = Arc::new(ArcSwap::from_pointee(sources.snapshot()));
        let queues = Arc::new(Queues::new(parts.max_turns));
        store.watch_signals(Arc::<Queues>::downgrade(&queues));
        Self {
            evictions: Evictions::watch(store.clone(), snapshot.clone(), parts.on_eviction),
            snapshot,
            sources: Mutex::new(sources),
            store: store.clone(),
            hooks: Arc::new(parts.hooks),
            observers: parts.observers.into(),
            credentials: parts.credentials.map(|source| Arc::new(CredentialRefresher::new(source))),
            fallback_guards: parts.fallback_guards,
            compactor: parts.compactor,
            error_summary: parts.error_summary,
            on_resume: parts.on_resume,
            queues,
            traffic: TrafficTable::default(),
            chores: TaskTracker::new(),
            clock: StoreClock::new(store),
        }
    }

    /// An `Arc` of a store is a store too, but each call through it would be boxed twice.
    pub(super) fn store(&self) -> &dyn Store {
        &*self.store
    }
}
