//! The state of one running attempt: its output, its timers and its model steps.

mod draft;
mod life;
mod misses;
mod output;
mod requests;
#[cfg(feature = "builtin")]
mod shown;
mod state;
pub(super) mod threads;
mod watchdog;

pub(super) use life::Closing;
pub use life::Hold;
pub(crate) use life::{AttemptSetup, Milestone};
pub(super) use output::StepEnd;
#[cfg(feature = "builtin")]
pub(crate) use shown::Shown;
pub use state::ModelStep;
pub(super) use state::{Acting, AttemptState};
pub use threads::Resumed;
