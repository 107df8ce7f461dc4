use std::collections::{BTreeMap, HashMap};

use crate::vocabulary::{SessionKey, Timestamp};

/// A due time on the store's clock, and a number that sets apart those that are due together.
type Due = (Timestamp, u64);

/// The sessions that have an open turn, by when it is due.
#[derive(Default)]
pub(super) struct OpenTurns {
    in_order: BTreeMap<Due, SessionKey>,
    by_session: HashMap<SessionKey, Due>,
    entered: u64,
}

impl OpenTurns {
    pub(super) fn set(&mut self, session: &SessionKey, due: Option<Timestamp>) {
        if let Some(earlier) = self.by_session.remove(session) {
            self.in_order.remove(&earlier);
        }
        if let Some(due) = due {
            self.entered += 1;
            self.in_order.insert((due, self.entered), session.clone());
            self.by_session.insert(session.clone(), (due, self.entered));
        }
    }

    pub(super) fn due(&self, now: Timestamp) -> impl Iterator<Item = &SessionKey> {
        self.in_order.range(..=(now, u64::MAX)).map(|(_, session)| session)
    }
}
