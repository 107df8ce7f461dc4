//! The state of one running attempt: its output, its timers and its model steps.

mod draft;
mod misses;
mod requests;
#[cfg(feature = "builtin")]
mod shown;
mod state;
pub(super) mod threads;
mod watchdog;

#[cfg(feature = "builtin")]
pub(crate) use shown::Shown;
pub(super) use state::{Acting, AttemptState, Closing, StepEnd};
pub(crate) use state::{AttemptSetup, Milestone};
pub use state::{Hold, ModelStep};
pub use threads::Resumed;
