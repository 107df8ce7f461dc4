//! What a turn stores beside its messages: the session's state with the turn's record, and its key's receipt.

use std::{collections::HashSet, mem::take, sync::Arc};

use crate::{
    policy::{Reservation, is_finished},
    vocabulary::{
        AgentRunResult, CallId, Clock, Fingerprint, Message, OpenState, Receipt, Reported, SessionState, TurnId,
        TurnRecord,
    },
};

/// The request behind a turn. Most turns need no record, so it is encoded only when one is made.
pub(crate) trait RecordSource: Send + Sync {
    fn encode(&self) -> Arc<str>;

    /// What the turn is if its host dies; `None` if nothing is to take it up unasked.
    fn when_orphaned(&self) -> Option<OpenState>;
}

/// Which turn this is. It marks the turn's messages and its record.
pub(super) struct Identity {
    pub(super) turn: TurnId,
    /// The failed turn whose stored question this one answers.
    pub(super) retried: Option<TurnId>,
    pub(super) request: Arc<dyn RecordSource>,
    pub(super) clock: Clock,
}

pub(super) struct Session {
    identity: Identity,
    /// It holds the turn's record.
    state: SessionState,
    state_changed: bool,
    reservation: Option<Box<Reservation>>,
    reservation_changed: bool,
    is_open_in_store: bool,
    takes_steering: bool,
    steering_ids: HashSet<Fingerprint>,
}

/// What the next write is to store of these.
pub(super) struct StateChange {
    pub(super) state: Option<Box<SessionState>>,
    pub(super) receipt: Option<Receipt>,
}

impl StateChange {
    pub(super) fn is_empty(&self) -> bool {
        self.state.is_none() && self.receipt.is_none()
    }
}

/// The state, and what the store knows of it.
impl Session {
    pub(super) fn new(
        identity: Identity,
        state: SessionState,
        state_changed: bool,
        reservation: Option<Box<Reservation>>,
    ) -> Self {
        Self {
            identity,
            is_open_in_store: state.turn_due().is_some(),
            takes_steering: true,
            // A sender may not yet have seen that an earlier run or turn took its message.
            steering_ids: state.steered.iter().copied().collect(),
            state,
            state_changed,
            reservation_changed: reservation.is_some(),
            reservation,
        }
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(super) fn state(&self) -> &SessionState {
        &self.state
    }

    /// The state, to be stored with the next write.
    pub(super) fn change_state(&mut self) -> &mut SessionState {
        self.state_changed = true;
        &mut self.state
    }

    pub(super) fn take_change(&mut self) -> StateChange {
        let reservation = self.reservation.as_ref().filter(|_| take(&mut self.reservation_changed));
        StateChange {
            state: take(&mut self.state_changed).then(|| Box::new(self.state.clone())),
            receipt: reservation.map(|reservation| reservation.receipt().clone()),
        }
    }

    pub(super) fn note_stored(&mut self, change: &StateChange) {
        self.is_open_in_store = change.state.as_ref().map_or(self.is_open_in_store, |it| it.turn_due().is_some());
    }

    pub(super) fn is_open_in_store(&self) -> bool {
        self.is_open_in_store
    }
}

/// The turn's record and its receipt.
impl Session {
    pub(super) fn record(&self) -> Option<&TurnRecord> {
        self.state.unfinished.as_deref()
    }

    /// The record, made if there is none, to be stored with the next write.
    pub(super) fn change_record(&mut self) -> &mut TurnRecord {
        self.state_changed = true;
        self.state.unfinished.get_or_insert_with(|| {
            let Identity { turn, retried, request, clock } = &self.identity;
            let key = self.reservation.as_deref().map(Reservation::key);
            let record = TurnRecord::new(turn.clone(), retried.clone(), request.encode(), key);
            Box::new(TurnRecord { state: request.when_orphaned(), due: clock.now(), ..record })
        })
    }

    /// Counts a resume in the record, if there is one.
    pub(super) fn resume(&mut self) -> Option<&TurnRecord> {
        let (record, Identity { request, clock, .. }) = (self.state.unfinished.as_mut()?, &self.identity);
        (record.state, record.due, record.resumes) = (request.when_orphaned(), clock.now(), record.resumes + 1);
        self.state_changed = true;
        Some(record)
    }

    pub(super) fn has_acted(&self) -> bool {
        self.record().is_some_and(|record| record.acted)
    }

    pub(super) fn note_action(&mut self) {
        if let Some(reservation) = &mut self.reservation {
            self.reservation_changed |= reservation.note_action();
        }
        if !self.has_acted() {
            self.change_record().acted = true;
        }
    }

    /// True if the record held the call.
    pub(super) fn unhold(&mut self, id: &CallId) -> bool {
        let is_held = self.record().is_some_and(|record| record.held.contains(id));
        if is_held {
            self.change_record().held.retain(|held| held != id);
        }
        is_held
    }

    /// Drops the decisions that a completed step has used, but for those on a call that `is_in_doubt`. Such a call
    /// may yet have to run, and must not be put to a second decision.
    pub(super) fn drop_approvals(&mut self, is_in_doubt: impl Fn(&CallId) -> bool) {
        if self.record().is_some_and(|record| !record.approvals.is_empty()) {
            self.change_record().approvals.retain(|approval| is_in_doubt(&approval.call));
        }
    }

    /// Starts the count of resumes again, now that the turn has got further.
    pub(super) fn reset_resumes(&mut self) {
        if self.record().is_some_and(|record| record.resumes > 0) {
            self.change_record().resumes = 0;
        }
    }

    /// Removes the record, or leaves in it what a resume is to find. False if the turn has used its last resume.
    pub(super) fn end_run(&mut self, result: &mut AgentRunResult, acted: bool, reported: Reported) -> bool {
        if is_finished(result) {
            self.state_changed |= self.state.unfinished.take().is_some();
            return true;
        }
        let now = self.identity.clock.now();
        let record = self.change_record();
        (record.acted, record.reported) = (acted, reported);
        record.end_run(result, now);
        let has_resumes_left = record.has_resumes_left();
        if !has_resumes_left {
            (record.state, result.open) = (None, None);
        }
        has_resumes_left
    }

    pub(super) fn close_reservation(&mut self, result: &AgentRunResult, acted: bool) {
        if let Some(reservation) = &mut self.reservation {
            reservation.close(result, acted, self.identity.clock.now());
            self.reservation_changed = true;
        }
    }
}

/// Steering, which waits in the record.
impl Session {
    pub(super) fn steer(&mut self, id: Fingerprint, message: Message, most: usize) -> bool {
        if !self.steering_ids.contains(&id) {
            if !self.takes_steering || self.steering().len() >= most {
                return false;
            }
            let now = self.identity.clock.now();
            self.change_record().steer(message, now);
            self.steering_ids.insert(id);
        }
        self.change_state().note_steering(id);
        true
    }

    pub(super) fn steering(&self) -> &[Message] {
        self.record().map_or(&[], |record| &record.steering)
    }

    pub(super) fn set_takes_steering(&mut self, takes_steering: bool) {
        self.takes_steering = takes_steering;
    }
}
