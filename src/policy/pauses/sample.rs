//! Which turns count as evidence on a model, and which of them its record keeps.

use std::{collections::HashSet, time::Duration};

use super::{
    health::{CLOCK_SLACK, MEMORY},
    traffic::Traffic,
};
use crate::vocabulary::{Pause, Timestamp, Visit};

/// How many ended visits a stored record keeps, and how many that are under way.
const STORED_VISITS: usize = 32;
/// A visit that has been under way for longer tells nothing more, and its gateway may have died.
const LONGEST_VISIT: Duration = Duration::from_secs(600);

/// What counts as lately.
pub(super) const LATELY: Duration = Duration::from_secs(4);
/// A record takes no more visits than this lately, or a large fleet would spend its time on swapping it.
const MOST_LATELY: usize = 16;
/// With this many, it may have turned some away.
const CROWD: usize = 12;

/// Whether the visit goes to the store. That does not hang on how it ends, so the stored ones are a fair sample.
pub(super) fn is_shared(visit: &Visit, record: &Pause, traffic: &Traffic) -> bool {
    let is_stored = record.visits.iter().any(|stored| stored.id == visit.id);
    is_stored || (!traffic.is_busy() && lately(record, visit).count() < MOST_LATELY)
}

/// Whether other gateways may have had turns around this visit that the record does not show.
pub(super) fn may_lack_some(visit: &Visit, record: &Pause, traffic: &Traffic) -> bool {
    lately(record, visit).count() >= CROWD && lately(record, visit).any(|stored| traffic.get(stored.id).is_none())
}

fn lately<'a>(record: &'a Pause, visit: &'a Visit) -> impl Iterator<Item = &'a Visit> {
    record.visits.iter().filter(|stored| stored.started + LATELY > visit.started)
}

/// The visits that the store and this gateway know of, oldest first. `own` has just ended.
pub(super) fn known_visits(record: Option<&Pause>, traffic: &Traffic, own: &Visit, now: Timestamp) -> Vec<Visit> {
    let stored = record.map_or(&[][..], |pause| &pause.visits);
    let stored_ids: HashSet<_> = stored.iter().map(|visit| visit.id).chain([own.id]).collect();
    // A quiet gateway stores its failures. If the record lacks an older one, other gateways' answers have cleared it.
    let is_cleared =
        |visit: &Visit| visit.failed && !traffic.is_busy() && record.is_none_or(|it| visit.started < it.since);
    let local = traffic.visits().filter(|visit| !stored_ids.contains(&visit.id) && !is_cleared(visit));
    let stored = stored.iter().filter(|visit| visit.id != own.id).map(|it| traffic.get(it.id).unwrap_or(it));
    // What started before a pause ended belongs to the trouble behind that pause.
    let from = record.filter(|it| it.until.is_none() && it.failures > 0).map(|it| it.since).unwrap_or_default();
    let paused = record.and_then(|pause| pause.only_for);
    let counts = |visit: &&Visit| {
        let longest = if visit.is_under_way() { LONGEST_VISIT } else { MEMORY };
        (from..=now + CLOCK_SLACK).contains(&visit.started)
            && now.since(visit.started) < longest
            && paused.is_none_or(|party| !party.includes(visit.by))
    };
    let own = Some(own).filter(|own| !own.is_under_way());
    let mut visits: Vec<_> = local.chain(stored).chain(own).filter(counts).copied().collect();
    visits.sort_by_key(|visit| visit.started);
    forgive_chance_breaks(&mut visits);
    visits
}

/// A break after a tool result counts only until a turn gets past one. Otherwise turns with tools would have two
/// chances to fail, and a model with a few errors would look twice as bad as it is.
fn forgive_chance_breaks(visits: &mut [Visit]) {
    let Some(passed) = visits.iter().rposition(|visit| visit.after_a_result && visit.answered.is_some()) else {
        return;
    };
    for visit in visits.iter_mut().take(passed + 1).filter(|visit| visit.after_a_result) {
        (visit.failed, visit.answered) = (false, visit.answered.or(Some(visit.started)));
    }
}

/// As many as a record keeps.
///
/// Turns that hang must not push out the failures, so those under way have a limit of their own. None is kept from
/// before the oldest ended one, since it would count as an answer without the failures that came beside it.
pub(super) fn worth_storing(mut visits: Vec<Visit>) -> Vec<Visit> {
    let (mut ended, mut under_way) = (0, 0);
    visits.reverse();
    visits.retain(|visit| {
        let count = if visit.is_under_way() { &mut under_way } else { &mut ended };
        *count += 1;
        *count <= STORED_VISITS && ended <= STORED_VISITS
    });
    visits.reverse();
    visits
}
