//! What a turn knows, as one value: [`TurnState`] is asked for the next step and told each fact.

mod candidate;
mod decide;
mod facts;
mod idempotency;
mod log;
mod result;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod unfinished;

pub(crate) use candidate::Candidate;
pub(crate) use facts::{AttemptReport, Decision, Effects, Fact, PlannedAttempt, StepReport, TurnSetup};
pub(crate) use idempotency::{Admission, Opening, Question, Reservation, Resumer, admit, already_acted};
pub(crate) use log::Choice;
pub(crate) use result::{refusal, summary};
pub(crate) use session::{Preferences, SessionChange};
pub(crate) use state::TurnState;
pub(crate) use unfinished::{Closure, RECEIPT_TTL, is_finished};
