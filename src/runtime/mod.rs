//! The public runtime, and the one loop that drives its turns and dry runs.

mod api;
mod asks;
mod core;
mod error;
mod eviction;
mod queue;
mod request;
mod snapshot;
mod store_clock;
mod traffic;
mod turn;

pub use api::{
    CandidateReport, DryRun, HarnessAnswer, HarnessReport, HistoryPage, ModelReport, OverrideSource, Runtime, Session,
    SessionStatus, SessionSummary, Tenant, Turn,
};
pub use error::Error;
pub use request::{Resuming, TurnRequest};
pub use turn::Suppose;

pub(crate) use self::core::Parts;
