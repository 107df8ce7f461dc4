use std::collections::VecDeque;

use hashlink::LinkedHashMap;

use super::evidence::LARGEST_SAMPLE;
use crate::vocabulary::{Party, Visit};

/// With this many turns under way, a gateway sees enough to judge a model by itself.
const BUSY: usize = 8;

/// One gateway's own turns on one model: all that are under way, the latest to start and the latest to end.
///
/// The latest to end would not do alone. When traffic stops, they are only the hangs that time out late.
#[derive(Debug, Clone, Default)]
pub(crate) struct Traffic {
    /// By id, in the order that they started.
    visits: LinkedHashMap<u32, Visit>,
    started: VecDeque<u32>,
    ended: VecDeque<u32>,
    under_way: usize,
}

impl Traffic {
    pub(super) fn record(&mut self, visit: Visit) {
        let earlier = self.visits.replace(visit.id, visit);
        self.under_way += usize::from(visit.is_under_way());
        self.under_way -= usize::from(earlier.is_some_and(|earlier| earlier.is_under_way()));
        if visit.is_under_way() {
            let oldest = push(&mut self.started, visit.id);
            self.forget_if_ended(oldest.filter(|id| !self.ended.contains(id)));
        } else if earlier.is_none_or(|earlier| earlier.is_under_way()) {
            let oldest = push(&mut self.ended, visit.id);
            self.forget_if_ended(oldest.filter(|id| !self.started.contains(id)));
        }
    }

    fn forget_if_ended(&mut self, id: Option<u32>) {
        if let Some(id) = id.filter(|id| self.visits.get(id).is_some_and(|visit| !visit.is_under_way())) {
            self.visits.remove(&id);
        }
    }

    /// Forgets a visit that ended without telling anything.
    pub(super) fn withdraw(&mut self, id: u32) {
        self.under_way -= usize::from(self.visits.remove(&id).is_some_and(|visit| visit.is_under_way()));
    }

    /// Forgets the failures behind a pause, so that they do not cause the next one too.
    pub(crate) fn forget_failures(&mut self, of: Option<Party>) {
        let Self { visits, started, ended, .. } = self;
        for id in started.iter().chain(&*ended) {
            if visits.get(id).is_some_and(|it| it.failed && of.is_none_or(|party| party.includes(it.by))) {
                visits.remove(id);
            }
        }
        started.retain(|id| visits.contains_key(id));
        ended.retain(|id| visits.contains_key(id));
    }

    pub(super) fn is_busy(&self) -> bool {
        self.under_way >= BUSY
    }

    pub(super) fn get(&self, id: u32) -> Option<&Visit> {
        self.visits.get(&id)
    }

    pub(super) fn visits(&self) -> impl Iterator<Item = &Visit> {
        self.visits.values()
    }
}

/// Returns the id that no longer fits.
fn push(latest: &mut VecDeque<u32>, id: u32) -> Option<u32> {
    latest.push_back(id);
    if latest.len() > LARGEST_SAMPLE { latest.pop_front() } else { None }
}
