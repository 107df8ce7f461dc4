//! The traits that a host implements.

mod context;
mod credentials;
mod guard;
mod hooks;
mod store;
mod tool;

pub use context::TurnContext;
pub use credentials::{Credential, CredentialSource, Profile};
pub use guard::{DenyPatterns, InvalidPattern, ToolGuard, Verdict};
pub use hooks::{Classifier, Compactor, FallbackGuard, Observer, StepGuard};
pub use store::{
    Eviction, EvictionWatcher, ListedSession, Listing, Page, Query, ReadFrom, Retention, SessionLock, SignalWatcher,
    Store, StoreError, StoredSession, Write,
};
pub use tool::{CallOutcome, Invocation, ResultMiddleware, Tool, ToolOutput};
