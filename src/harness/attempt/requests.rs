//! What an attempt's model requests hold, and what they have used.

use std::{
    mem::take,
    sync::{Arc, atomic::Ordering},
};

use parking_lot::Mutex;

use super::life::Life;
use crate::{
    harness::{fit::Fitted, manifest::OwnTools},
    policy::View,
    vocabulary::{Bill, Dollars, Event, Failure, Reason, StepUsage, Usage},
};

pub(crate) struct Requests {
    life: Arc<Life>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    view: View,
    /// The harness has read the view since the last step.
    is_read: bool,
    /// The harness keeps the conversation itself, so a change of view would not reach its model.
    has_own_thread: bool,
    /// The harness has been told to return, so that it can be run again with the host's steering.
    must_restart: bool,
    bill: Option<Bill>,
    /// Usage that the host has not been told.
    untold: Vec<StepUsage>,
    last_request_tokens: Option<u64>,
}

/// The provider's count of a request that held just the view, where it gave one.
pub(super) struct Counted(pub(super) Option<u64>);

/// What the model is shown.
impl Requests {
    pub(super) fn new(life: Arc<Life>, first: Fitted) -> Self {
        let requests = Self { life, state: Mutex::default() };
        requests.set_next(first);
        requests
    }

    pub(super) fn set_next(&self, next: Fitted) {
        self.life.plan().room_for_reply.store(next.room_for_reply.unwrap_or(0), Ordering::Relaxed);
        self.state.lock().view = next.view;
    }

    pub(crate) fn view(&self) -> View {
        self.state.lock().view.clone()
    }

    /// The view for the harness to read, which from now on holds what the host has said to the turn.
    pub(crate) fn hand_out_view(&self) -> View {
        self.life.turn().journal.take_in_steering();
        let mut state = self.state.lock();
        state.is_read = true;
        state.view.clone()
    }

    pub(super) fn note_own_thread(&self) {
        self.life.turn().journal.take_in_steering();
        self.state.lock().has_own_thread = true;
    }

    /// `Err` if the harness must be run anew, because its own thread would not show the host's steering to the model.
    pub(super) fn check_steering(&self) -> Result<(), Failure> {
        let (mut state, journal) = (self.state.lock(), &self.life.turn().journal);
        let may_restart = state.has_own_thread && self.life.setup.manifest.own_tools != OwnTools::Opaque;
        if !(may_restart && journal.has_steering() && journal.has_answered_every_call()) {
            return Ok(());
        }
        state.must_restart = true;
        Err(Failure::new(Reason::Cancelled, "the conversation has changed, so the harness is run again"))
    }

    pub(crate) fn take_restart(&self) -> bool {
        take(&mut self.state.lock().must_restart) && self.life.check().is_ok()
    }
}

/// What the requests have used.
impl Requests {
    pub(crate) fn add_usage(&self, usage: Usage) {
        let route = self.life.plan().route();
        let bill = Bill { usage, cost: route.cost_usd(usage).map(Dollars::from) };
        let mut state = self.state.lock();
        bill.add_to(&mut state.bill);
        state.last_request_tokens = Some(usage.prompt).filter(|tokens| *tokens > 0);
        state.untold.push(StepUsage { model: route.model().clone(), usage, cost_usd: bill.cost });
        self.life.note_bill(bill);
        self.life.turn().meter.add(bill);
    }

    pub(crate) async fn tell_usage(&self) {
        let untold = take(&mut self.state.lock().untold);
        for step in untold {
            self.life.turn().events.emit(Event::Usage(Arc::new(step))).await;
        }
    }

    pub(super) fn bill(&self) -> Option<Bill> {
        self.state.lock().bill
    }

    /// Ends a request. `None` if it held something other than the view.
    pub(super) fn close(&self) -> Option<Counted> {
        let mut state = self.state.lock();
        let tokens = state.last_request_tokens.take();
        (take(&mut state.is_read) && !state.has_own_thread).then_some(Counted(tokens))
    }
}
