//! The traits that a host implements.

mod context;
mod credentials;
mod guard;
mod hooks;
mod pointers;
mod store;
mod tool;
mod tool_set;
#[cfg(feature = "typed")]
mod typed;

pub use context::TurnContext;
pub(crate) use context::Values;
pub use credentials::{Credential, CredentialSource, Profile};
pub use guard::{DenyPatterns, InvalidPattern, ToolGuard, Verdict};
pub use hooks::{Classifier, Compactor, FallbackGuard, Observer, StepGuard};
pub(crate) use pointers::through_pointers;
pub use store::{
    Eviction, EvictionWatcher, ListedSession, Listing, Page, Query, ReadFrom, Retention, SessionLock, SignalWatcher,
    Store, StoreError, StoredSession, Write,
};
pub(crate) use tool::ProgressSink;
pub use tool::{CallOutcome, Invocation, ResultMiddleware, Tool, ToolOutput};
pub use tool_set::{ToolSet, ToolSource};
#[cfg(feature = "typed")]
pub use typed::{IntoToolOutput, typed};
