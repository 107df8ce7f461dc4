//! A turn's failures and skips, indexed so that a step down the chain costs the same however long that is.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::candidate::Candidate;
use crate::{
    policy::Remedy,
    vocabulary::{Blame, Category, Failure, FallbackKind, HarnessId, Reason, Skip, Timestamp},
};

/// Where an attempt runs, and why there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub(crate) candidate: usize,
    pub(crate) harness: HarnessId,
    pub(crate) key: usize,
    /// `None` for the turn's first choice.
    pub(crate) kind: Option<FallbackKind>,
    pub(crate) wait: Duration,
    /// The key is paused, and the attempt runs only if it gets the single probe.
    pub(crate) probe: bool,
    /// Whether it uses up one of `maxRetries`.
    pub(super) is_retry: bool,
    /// It tries the token that has just replaced a refused one.
    pub(crate) has_new_token: bool,
}

impl Choice {
    pub(super) fn new(candidate: usize, harness: &HarnessId, key: usize, kind: Option<FallbackKind>) -> Self {
        let (harness, wait) = (harness.clone(), Duration::ZERO);
        Self { candidate, harness, key, kind, wait, probe: false, is_retry: false, has_new_token: false }
    }
}

/// An attempt that failed, or a skip.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) candidate: usize,
    pub(super) harness: HarnessId,
    pub(super) what: What,
    pub(super) failure: Failure,
    /// The candidate whose failure is behind a skip, if it is another.
    pub(super) caused_by: Option<usize>,
    pub(super) at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum What {
    Tried(Try),
    /// The bound harness cannot run; tier one may go on.
    Unavailable,
    /// The harness is full, or has just failed this session's login. The turn comes back to it if it must.
    Deferred,
    /// Every key is paused.
    Paused,
    /// The session prefers a later model. The turn comes back to this one if it must.
    Postponed,
    /// The host refused this move with this key.
    Vetoed(FallbackKind, usize),
    /// The candidate is out for this turn, on this harness.
    Closed(Skip),
}

impl What {
    /// The rule that the trace names; `None` for an attempt.
    pub(super) fn skip(self) -> Option<Skip> {
        Some(match self {
            Self::Tried(_) => return None,
            Self::Unavailable => Skip::Unavailable,
            Self::Deferred => Skip::Deferred,
            Self::Paused => Skip::Paused,
            Self::Postponed => Skip::Postponed,
            Self::Vetoed(..) => Skip::Vetoed,
            Self::Closed(skip) => skip,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Try {
    pub(super) key: usize,
    pub(super) kind: Option<FallbackKind>,
    pub(super) blame: Blame,
    /// Whether it was a bound harness's own failure, or its login's.
    pub(super) is_tier_one: bool,
    pub(super) remedy: Option<Remedy>,
}

impl Entry {
    /// `None` for a skip.
    pub(super) fn tried(&self) -> Option<Try> {
        match self.what {
            What::Tried(tried) => Some(tried),
            _ => None,
        }
    }

    pub(super) fn kind(&self) -> Option<FallbackKind> {
        self.tried()?.kind
    }

    pub(super) fn blames_harness(&self) -> bool {
        match self.tried() {
            Some(tried) => matches!(tried.blame, Blame::Harness | Blame::HarnessOrProvider),
            None => self.failure.reason.category() == Category::Harness,
        }
    }

    /// Whether it is a preflight error that rules out only its own harness.
    pub(super) fn is_scoped_preflight(&self) -> bool {
        self.failure.reason == Reason::Preflight && self.failure.blame == Some(Blame::Harness)
    }

    /// The same harness and key again.
    pub(super) fn again(&self, kind: FallbackKind) -> Option<Choice> {
        Some(Choice::new(self.candidate, &self.harness, self.tried()?.key, Some(kind)))
    }
}

/// What the turn has used up since it last completed a model step.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Spent {
    pub(super) retries: usize,
    pub(super) repeats: usize,
    pub(super) compactions: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Log {
    entries: Vec<Entry>,
    /// The places in `entries` of each candidate's own.
    by_candidate: Vec<Vec<usize>>,
    attempts: Vec<usize>,
    /// The attempts in which a harness itself failed.
    harness_failures: Vec<usize>,
    latest_cause: Option<usize>,
    /// The candidates whose latest entry is a pause or a postponement.
    waiting: BTreeSet<usize>,
    /// The places of the deferrals that the turn has not come back to.
    deferrals: Vec<usize>,
    spent: Spent,
    fallback_models_tried: usize,
    largest_overflow: Option<(u32, usize)>,
}

impl Log {
    pub(super) fn push(&mut self, entry: Entry, of: &Candidate) {
        let (place, candidate) = (self.entries.len(), entry.candidate);
        if entry.tried().is_some() {
            self.note_attempt(&entry, place, of);
        }
        if entry.caused_by.is_none() {
            self.latest_cause = Some(place);
        }
        if matches!(entry.what, What::Paused | What::Postponed) {
            self.waiting.insert(candidate);
        } else {
            self.waiting.remove(&candidate);
        }
        let entries = &self.entries;
        // A bound model's deferral outlasts the built-in's turn. An `auto` model may have come back on any harness.
        let settles =
            |it: &Entry| it.candidate == candidate && (it.harness == entry.harness || !of.selection.is_bound());
        self.deferrals.retain(|at| !settles(&entries[*at]));
        self.deferrals.extend((entry.what == What::Deferred).then_some(place));
        self.by_candidate.resize_with(self.entered().max(candidate + 1), Vec::new);
        self.by_candidate[candidate].push(place);
        self.entries.push(entry);
    }

    fn note_attempt(&mut self, entry: &Entry, place: usize, of: &Candidate) {
        self.attempts.push(place);
        self.harness_failures.extend(entry.blames_harness().then_some(place));
        self.fallback_models_tried += usize::from(entry.candidate > 0 && self.latest_try(entry.candidate).is_none());
        if entry.failure.reason == Reason::ContextOverflow {
            // A server may have been started with less than its model's row says.
            let window = of.context_window.into_iter().chain(entry.failure.context_window).min();
            self.largest_overflow = self.largest_overflow.max(window.map(|window| (window, entry.candidate)));
        }
    }

    /// Charges an attempt to the limits. One that completed a step has earned them back.
    pub(super) fn charge(&mut self, choice: &Choice, completed_a_step: bool) {
        self.spent.retries += usize::from(choice.is_retry);
        self.spent.repeats += usize::from(choice.kind == Some(FallbackKind::Repeat));
        self.spent.compactions += usize::from(choice.kind == Some(FallbackKind::Compaction));
        if completed_a_step {
            self.spent = Spent::default();
        }
    }

    pub(super) fn spent(&self) -> Spent {
        self.spent
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn of(&self, candidate: usize) -> impl DoubleEndedIterator<Item = &Entry> {
        self.at(self.by_candidate.get(candidate).map_or(&[], Vec::as_slice))
    }

    pub(super) fn attempts(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.at(&self.attempts)
    }

    pub(super) fn latest_try(&self, candidate: usize) -> Option<&Entry> {
        self.of(candidate).rfind(|entry| entry.tried().is_some())
    }

    pub(super) fn latest_try_on(&self, candidate: usize, harness: &HarnessId) -> Option<&Entry> {
        self.of(candidate).rfind(|entry| entry.harness == *harness && entry.tried().is_some())
    }

    pub(super) fn has_tried(&self, candidate: usize, harness: &HarnessId, key: usize) -> bool {
        self.of(candidate).any(|entry| entry.harness == *harness && entry.tried().is_some_and(|it| it.key == key))
    }

    pub(super) fn is_vetoed(&self, candidate: usize, harness: &HarnessId, key: usize) -> bool {
        self.of(candidate)
            .any(|it| it.harness == *harness && matches!(it.what, What::Vetoed(_, vetoed) if vetoed == key))
    }

    /// How far down the chain the turn has come.
    pub(super) fn entered(&self) -> usize {
        self.by_candidate.len()
    }

    /// The latest entry of each candidate that is paused or postponed, in the order of the chain.
    pub(super) fn waiting(&self) -> impl Iterator<Item = &Entry> {
        self.waiting.iter().filter_map(|candidate| self.of(*candidate).next_back())
    }

    pub(super) fn first_deferral(&self) -> Option<&Entry> {
        self.at(&self.deferrals).next()
    }

    /// The latest entry that no other candidate's failure is behind.
    pub(super) fn latest_cause(&self) -> Option<&Entry> {
        self.entries.get(self.latest_cause?)
    }

    /// The attempts in which this harness itself failed.
    pub(super) fn failures_of(&self, harness: &HarnessId) -> impl Iterator<Item = &Entry> {
        self.at(&self.harness_failures).filter(move |entry| entry.harness == *harness)
    }

    pub(super) fn fallback_models_tried(&self) -> usize {
        self.fallback_models_tried
    }

    /// The largest window that is known to have overflowed, and its candidate.
    pub(super) fn largest_overflow(&self) -> Option<(u32, usize)> {
        self.largest_overflow
    }

    fn at<'a>(&'a self, places: &'a [usize]) -> impl DoubleEndedIterator<Item = &'a Entry> {
        places.iter().map(|place| &self.entries[*place])
    }
}
