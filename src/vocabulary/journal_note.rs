use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Effect, Spend, Target};

/// What the journal knows of a message beyond its content. A resumed turn learns its calls from these.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JournalNote {
    /// A model step with calls.
    Step(StepNote),
    /// What the host said to the turn while it ran.
    Steering,
    /// An answer that would not do, or what the runtime told the model of it.
    Correction,
    /// The result of a call that did not run.
    NotRun,
    /// The result of a call that started and was never seen to end.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepNote {
    /// Who made the calls.
    pub(crate) by: Arc<Target>,
    /// The turn's steps and spend, with this step.
    pub(crate) steps: usize,
    pub(crate) spend: Spend,
    /// One for each call of the message.
    pub(crate) calls: Vec<CallNote>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallNote {
    /// What its tool knows it by.
    pub(crate) number: usize,
    pub(crate) effect: Effect,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) refused: bool,
}
