//! What an attempt's model requests hold, and what they have used.

use crate::{
    policy::View,
    vocabulary::{Bill, StepUsage},
};

#[derive(Default)]
pub(super) struct Requests {
    pub(super) view: View,
    /// The harness has read the view since the last step.
    pub(super) is_read: bool,
    /// The harness keeps the conversation itself, so a change of view would not reach its model.
    pub(super) has_own_thread: bool,
    /// The harness has been told to return, so that it can be run again with the host's steering.
    pub(super) must_restart: bool,
    pub(super) bill: Option<Bill>,
    /// Usage that the host has not been told.
    pub(super) untold: Vec<StepUsage>,
    last_request_tokens: Option<u64>,
}

impl Requests {
    pub(super) fn new(view: View) -> Self {
        Self { view, ..Self::default() }
    }

    pub(super) fn add(&mut self, step: StepUsage) -> Bill {
        let bill = Bill { usage: step.usage, cost: step.cost_usd };
        bill.add_to(&mut self.bill);
        self.last_request_tokens = Some(step.usage.prompt).filter(|tokens| *tokens > 0);
        self.untold.push(step);
        bill
    }

    /// Ends a request. If it held just the view, gives the provider's count of it, where there is one.
    pub(super) fn close(&mut self) -> Option<Counted> {
        let tokens = self.last_request_tokens.take();
        (std::mem::take(&mut self.is_read) && !self.has_own_thread).then_some(Counted(tokens))
    }
}

pub(super) struct Counted(pub(super) Option<u64>);
