//! What a host calls.

mod dry_run;
mod inspect;
mod models;
mod open_turns;
mod recovery;
mod reload;
mod runtime;
mod session;
mod session_edit;
mod stream;
mod tenant;
mod warnings;

pub use dry_run::{CandidateReport, DryRun, HarnessAnswer};
pub use inspect::HarnessReport;
pub use models::ModelReport;
pub use runtime::Runtime;
pub use session::{HistoryPage, OverrideSource, Session, SessionStatus};
pub use stream::Turn;
pub use tenant::{SessionSummary, Tenant};
