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

pub(crate) use candidate::Candidate;
pub(crate) use facts::{AttemptReport, Decision, Effects, Fact, PlannedAttempt, TurnSetup};
pub(crate) use idempotency::{Admission, Opening, Question, RECEIPT_TTL, Reservation, admit};
pub(crate) use log::Choice;
pub(crate) use result::{refusal, summary};
pub(crate) use session::{SessionChange, in_own_time as session_in_own_time};
pub(crate) use state::TurnState;
