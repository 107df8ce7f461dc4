use std::{any::Any, fmt, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{plan::TurnPolicy, vocabulary::SessionKey};

/// The turn, as the host's tools, guards, credential source and observers see it.
#[derive(Clone)]
pub struct TurnContext {
    pub(crate) policy: Arc<TurnPolicy>,
    pub(crate) values: Values,
    pub(crate) arrived: Instant,
    pub(crate) is_dry_run: bool,
}

/// What a request carries for the host. Of two values of one type, the later counts.
#[derive(Clone, Default)]
pub(crate) struct Values(Option<Arc<Vec<Arc<dyn Any + Send + Sync>>>>);

impl TurnContext {
    /// A turn of this session that no runtime is running, for the unit test of a tool, guard or source.
    pub fn new(session: SessionKey) -> Self {
        let policy = Arc::new(TurnPolicy::unrestricted(session));
        Self { policy, values: Values::default(), arrived: Instant::now(), is_dry_run: false }
    }

    /// Adds a value, as [`TurnRequest::context`](crate::TurnRequest::context) does.
    #[must_use]
    pub fn context(mut self, value: impl Any + Send + Sync) -> Self {
        self.values.add(value);
        self
    }

    /// The turn's ids and policy.
    pub fn policy(&self) -> &TurnPolicy {
        &self.policy
    }

    /// The time since the request arrived, its wait in the queue included.
    pub fn elapsed(&self) -> Duration {
        self.arrived.elapsed()
    }

    /// The value of this type that the request carried.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.values.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// Whether this is a [prediction](crate::Runtime::dry_run), for which nothing may be started or sent.
    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }
}

impl Values {
    pub(crate) fn add(&mut self, value: impl Any + Send + Sync) {
        Arc::make_mut(self.0.get_or_insert_default()).push(Arc::new(value));
    }

    /// Adds those of `parent`, which yield to these.
    pub(crate) fn inherit(&mut self, parent: &Self) {
        let all: Vec<_> = parent.iter().chain(self.iter()).cloned().collect();
        self.0 = (!all.is_empty()).then(|| Arc::new(all));
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<dyn Any + Send + Sync>> {
        self.0.iter().flat_map(|values| values.iter())
    }
}

impl fmt::Debug for TurnContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnContext").field("policy", &self.policy).finish_non_exhaustive()
    }
}
