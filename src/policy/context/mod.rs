//! Makes every request fit its model. It shapes a view, and never the stored transcript.

mod bounded;
mod capacity;
mod conversation;
mod estimate;
mod shrink;
mod summary;
mod trim;
mod views;
mod withheld;

pub(crate) use capacity::ModelLimits;
pub(crate) use estimate::estimate_overhead;
pub(crate) use summary::{Record, SUMMARY_INSTRUCTIONS, summary_prompt};
pub(crate) use trim::CUT_MARK;
pub(crate) use views::{Compaction, History, Lead, Remedy, View, Views};
