//! Pure decisions: no I/O, clock or randomness.

mod classify;
mod context;
mod pauses;
mod retries;
mod select;
mod tool_loop;
mod turn;

pub use classify::ErrorResponse;
pub(crate) use context::{
    CUT_MARK, Compaction, History, Lead, ModelLimits, Record, Remedy, SUMMARY_INSTRUCTIONS, View, Views,
    estimate_overhead, summary_prompt,
};
pub(crate) use pauses::{KeySlot, KeySource, PauseChange, PauseRecords, PauseUpdate, Traffic, binds, in_own_time};
pub(crate) use retries::reunite_retries;
pub use select::{AuthOwner, RouteFacts, SelectionReason, Support};
pub(crate) use select::{Roster, Selection, select, unavailability};
pub(crate) use tool_loop::{CallState, Calls, Progress, Steps, Unsettled, call_digest, markup, readings};
pub(crate) use turn::{
    Admission, AttemptReport, Candidate, Choice, Closure, Decision, Effects, Fact, Opening, PlannedAttempt,
    Preferences, Question, RECEIPT_TTL, Reservation, Resumer, SessionChange, StepReport, TurnSetup, TurnState, admit,
    already_acted, is_finished, refusal, summary,
};
