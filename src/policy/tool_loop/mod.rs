//! The rules of the tool loop, which the gate applies on every harness.

mod calls;
pub(crate) mod markup;
pub(crate) mod readings;
mod steps;

pub(crate) use calls::{CallState, Calls, Progress, Unsettled, call_digest};
pub(crate) use steps::Steps;
