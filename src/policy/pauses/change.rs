//! What an attempt does to the pauses of its key.

use super::{
    evidence::{QUIET_SAMPLE, proof_of_failing, suspect},
    health::{MEMORY, binds, in_own_time},
    keys::PauseNames,
    sample::{LATELY, is_shared, known_visits, may_lack_some, worth_storing},
    traffic::Traffic,
};
use crate::{
    config::Failover,
    vocabulary::{Category, Failure, ModelRef, Party, Pause, PauseScope, ProfileId, Reason, Timestamp, Visit, Visitor},
};

/// For this many turns after a pause, less evidence pauses the model again, and for the next step.
const PROBATION: usize = 30;

/// A change to the three records that cover one key.
#[derive(Debug, Clone)]
pub(crate) struct PauseUpdate {
    pub(crate) names: PauseNames,
    pub(crate) visitor: Visitor,
    pub(crate) change: PauseChange,
}

#[derive(Debug, Clone)]
pub(crate) enum PauseChange {
    /// The attempt takes the single probe, until then.
    Claim(Timestamp),
    /// It gives back that claim, having learned nothing.
    Unclaim(Timestamp),
    /// The probe with this claim has had output, so the key works. A stream may yet break or drip.
    KeyWorks(Timestamp),
    /// It has had a whole step, so the model works too.
    ModelWorks(Timestamp),
    Started(Visit),
    Ended(Outcome),
}

/// What an attempt has shown about its key and model.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub(crate) model: ModelRef,
    pub(crate) profile: Option<ProfileId>,
    pub(crate) started: Timestamp,
    pub(crate) claim: Option<Timestamp>,
    /// Whether the model answered any of its requests.
    pub(crate) answered: bool,
    /// Its failure, if the provider may be to blame.
    pub(crate) failure: Option<Failure>,
    /// The turn's visit, as it now stands. If it is still under way, the attempt told nothing.
    pub(crate) visit: Visit,
}

impl Outcome {
    /// A success that was already under way says nothing about a later pause.
    fn answered_after(&self, pause: &Pause) -> bool {
        self.answered && self.started >= pause.since
    }
}

impl PauseUpdate {
    /// Adds the change to this gateway's own account of the model.
    pub(crate) fn count_in(&self, traffic: &mut Traffic) {
        match &self.change {
            PauseChange::Ended(Outcome { visit, .. }) if visit.is_under_way() => traffic.withdraw(visit.id),
            PauseChange::Started(visit) | PauseChange::Ended(Outcome { visit, .. }) => traffic.record(*visit),
            _ => {}
        }
    }

    /// Whether it could make a record where there is none.
    pub(crate) fn reports_a_failure(&self) -> bool {
        matches!(&self.change, PauseChange::Ended(outcome) if outcome.failure.is_some())
    }

    /// The record for `scope` after this change.
    pub(crate) fn apply(
        &self,
        scope: PauseScope,
        stored: Option<&Pause>,
        traffic: &Traffic,
        settings: &Failover,
        now: Timestamp,
    ) -> Option<Pause> {
        let record = stored.and_then(|pause| in_own_time(pause.clone(), settings, now));
        let editor = Editor { scope, visitor: self.visitor, traffic, settings, now };
        match &self.change {
            PauseChange::Claim(until) => record.map(|pause| editor.claim(pause, *until)),
            PauseChange::Unclaim(claim) => record.map(|pause| unclaim(pause, Some(*claim))),
            PauseChange::KeyWorks(_) if scope == PauseScope::Model => record,
            PauseChange::KeyWorks(claim) | PauseChange::ModelWorks(claim) => {
                record.map(|pause| if pause.probing_until == Some(*claim) { editor.reopen(pause) } else { pause })
            }
            PauseChange::Started(visit) => record.map(|pause| editor.note_start(pause, *visit)),
            PauseChange::Ended(outcome) => {
                let record = record.map(|pause| unclaim(pause, outcome.claim));
                if scope == PauseScope::Model {
                    editor.end_on_model(record, outcome)
                } else {
                    editor.end_on_key(record, outcome)
                }
            }
        }
    }
}

struct Editor<'a> {
    scope: PauseScope,
    visitor: Visitor,
    traffic: &'a Traffic,
    settings: &'a Failover,
    now: Timestamp,
}

impl Editor<'_> {
    fn claim(&self, mut pause: Pause, until: Timestamp) -> Pause {
        if binds(&pause, self.visitor) && pause.probing_until.is_none_or(|held| held <= self.now) {
            pause.probing_until = Some(until);
        }
        pause
    }

    /// Ends a pause, and remembers its step in case the trouble is not over.
    fn reopen(&self, pause: Pause) -> Pause {
        let ended_early = pause.until > Some(self.now);
        Pause {
            since: self.now,
            until: None,
            failures: pause.failures.saturating_sub(ended_early.into()),
            probing_until: None,
            expires: self.now + MEMORY,
            stated_until: None,
            only_for: None,
            visits: Vec::new(),
            ..pause
        }
    }

    /// A pause that has taken `steps` steps before this one.
    fn pause(&self, outcome: &Outcome, failure: &Failure, steps: u32, only_for: Option<Party>) -> Pause {
        let stated = failure.retry_after.filter(|_| failure.reason == Reason::RateLimit);
        let length = stated.unwrap_or(self.settings.cooldown.step(steps as usize));
        let until = self.now + length.min(self.settings.probe_interval);
        Pause {
            until: Some(until),
            failures: steps.saturating_add(stated.is_none().into()),
            expires: until + MEMORY,
            stated_until: stated.map(|delay| self.now + delay),
            only_for,
            ..self.watch(outcome, failure)
        }
    }

    /// A record that keeps nobody away.
    fn watch(&self, outcome: &Outcome, failure: &Failure) -> Pause {
        Pause {
            scope: self.scope,
            model: outcome.model.clone(),
            profile: outcome.profile.clone().filter(|_| self.scope != PauseScope::Model),
            reason: failure.reason,
            since: self.now,
            until: None,
            failures: 0,
            probing_until: None,
            expires: self.now + MEMORY,
            stated_until: None,
            only_for: None,
            visits: Vec::new(),
        }
    }

    /// One failure pauses a key.
    fn end_on_key(&self, record: Option<Pause>, outcome: &Outcome) -> Option<Pause> {
        let Some(failure) = outcome.failure.as_ref().filter(|failure| scope_of(failure.reason) == Some(self.scope))
        else {
            let is_over = |it: &Pause| if it.until.is_some() { outcome.answered_after(it) } else { outcome.answered };
            return record.filter(|pause| !is_over(pause));
        };
        // Firewalls, balances and relays refuse single requests under any status but 401, and words that are not known
        // may be about anything. Then a second tenant must agree.
        let is_doubtful = failure.is_unexplained
            || (self.scope == PauseScope::Key && failure.status.is_some_and(|status| status != 401));
        let party = Some(Party::Tenant(self.visitor.tenant)).filter(|_| is_doubtful);
        let steps = record.as_ref().map_or(0, |pause| pause.failures);
        let Some((until, pause)) = record.and_then(|pause| Some((pause.until?, pause))) else {
            return Some(self.pause(outcome, failure, steps, party));
        };
        let only_for = pause.only_for.filter(|earlier| Some(*earlier) == party);
        let renewed = self.pause(outcome, failure, steps, only_for);
        let (is_news, is_served) = (outcome.started >= pause.since, until <= outcome.started);
        if is_news && failure.reason != pause.reason {
            // A probe that meets another trouble is the only witness of it, and has not seen the first one again.
            return Some(self.pause(outcome, failure, if is_served { steps } else { steps.saturating_sub(1) }, party));
        } else if is_served {
            return Some(renewed);
        } else if pause.only_for != only_for {
            // The delay that one tenant was given may have been its request's own.
            return Some(self.pause(outcome, failure, steps.saturating_sub(1), only_for));
        }
        // The pause has not been served, so only a stated delay can lengthen it.
        let mut pause = Pause { since: if is_news { self.now } else { pause.since }, ..pause };
        if renewed.stated_until.is_some() && (is_news || renewed.until > pause.until) {
            (pause.until, pause.stated_until) = (renewed.until, renewed.stated_until);
        }
        Some(pause)
    }

    /// Tells other gateways of a turn under way, so that they do not take its slow answer for none.
    fn note_start(&self, mut pause: Pause, visit: Visit) -> Pause {
        if self.scope == PauseScope::Model && !binds(&pause, self.visitor) && is_shared(&visit, &pause, self.traffic) {
            pause.visits.retain(|stored| stored.id != visit.id);
            pause.visits.push(visit);
            pause.visits = worth_storing(pause.visits);
        }
        pause
    }

    /// A turn that the pause binds ends or renews it. Any other adds to the evidence.
    fn end_on_model(&self, record: Option<Pause>, outcome: &Outcome) -> Option<Pause> {
        let counts = !outcome.answered || outcome.visit.answered.is_none();
        let failure = outcome.failure.as_ref().filter(|it| scope_of(it.reason) == Some(self.scope) && counts);
        let pause = match record {
            Some(pause) if binds(&pause, self.visitor) => pause,
            None if failure.is_none() => return None,
            open => return self.weigh(open, outcome, failure),
        };
        Some(match failure {
            None if outcome.answered_after(&pause) => self.reopen(pause),
            Some(failure) if pause.until <= Some(outcome.started) => {
                Pause { visits: pause.visits, ..self.pause(outcome, failure, pause.failures, pause.only_for) }
            }
            _ => pause,
        })
    }

    /// Pauses a model that is mostly failing, and forgets the record of one that is well again.
    fn weigh(&self, record: Option<Pause>, outcome: &Outcome, failure: Option<&Failure>) -> Option<Pause> {
        let mut visits = known_visits(record.as_ref(), self.traffic, &outcome.visit, self.now);
        let (paused, steps) = record.as_ref().map_or((None, 0), |it| (it.only_for, it.failures));
        let on_probation = paused.is_none() && steps > 0 && visits.len() <= PROBATION;
        if let Some(failure) = failure.filter(|_| outcome.visit.failed) {
            let has_had_time = |visit: &&Visit| !visit.is_under_way() || visit.started <= outcome.visit.started;
            // Past the first turn that has not had its time, the failures are only the quick ones. The answers still
            // count, since they show that a slow failure is old news.
            let (timely, later) = visits.split_at(visits.iter().take_while(has_had_time).count());
            let later_answers = later.iter().filter(|visit| !visit.failed && visit.answered.is_some());
            let sample: Vec<_> = timely.iter().chain(later_answers).rev().copied().collect();
            let is_relapse = on_probation && 2 * sample.iter().filter(|visit| visit.failed).count() > sample.len();
            let has_gaps = record.as_ref().is_some_and(|it| may_lack_some(&outcome.visit, it, self.traffic));
            if let Some(proof) = proof_of_failing(&sample, has_gaps, on_probation) {
                let (only_for, steps) = match paused {
                    // A second party's trouble widens the pause of the first, at the step that it has reached.
                    Some(first) => (suspect(proof).and_then(|second| first.join(second)), steps.saturating_sub(1)),
                    None => (suspect(proof), if is_relapse { steps } else { 0 }),
                };
                visits.retain(|visit| only_for.is_some_and(|party| !party.includes(visit.by)));
                return Some(Pause { visits: worth_storing(visits), ..self.pause(outcome, failure, steps, only_for) });
            }
        }
        let ended = (0..).zip(visits.iter().rev().filter(|visit| !visit.is_under_way()));
        let mut recent = ended.take_while(|(n, visit)| *n < QUIET_SAMPLE || visit.started + LATELY > self.now);
        // One party's pause ends once it is plain that the others get answers.
        let holds_a_pause = paused.is_some() && record.as_ref().is_some_and(|pause| !outcome.answered_after(pause));
        if !on_probation && !holds_a_pause && recent.all(|(_, visit)| !visit.failed) {
            return None;
        }
        let pause = match record {
            Some(pause) if !is_shared(&outcome.visit, &pause, self.traffic) => return Some(pause),
            Some(pause) => pause,
            None => self.watch(outcome, failure.filter(|_| !self.traffic.is_busy())?),
        };
        Some(Pause { visits: worth_storing(visits), expires: pause.expires.max(self.now + MEMORY), ..pause })
    }
}

fn unclaim(mut pause: Pause, claim: Option<Timestamp>) -> Pause {
    pause.probing_until.take_if(|held| Some(*held) == claim);
    pause
}

fn scope_of(reason: Reason) -> Option<PauseScope> {
    match reason {
        Reason::Auth | Reason::Billing => Some(PauseScope::Key),
        Reason::RateLimit | Reason::ModelNotFound => Some(PauseScope::KeyOnModel),
        _ if reason.category() == Category::Transient => Some(PauseScope::Model),
        _ => None,
    }
}
