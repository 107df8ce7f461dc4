use serde::{Deserialize, Serialize};

use crate::{
    config::{Failover, HarnessFallback},
    policy::{
        Progress,
        pauses::{Health, KeyStatus},
        turn::{
            candidate::Candidate,
            facts::TurnSetup,
            log::{Choice, Entry, Log, What},
            result::Ending,
            session::Preferences,
        },
    },
    vocabulary::{Category, Failure, FallbackKind, HarnessId, Reason, Skip, Timestamp},
};

/// Everything that the decision depends on, to read and not to change.
pub(in crate::policy::turn) struct Situation<'a> {
    pub(crate) setup: &'a TurnSetup,
    pub(crate) session: &'a Preferences,
    pub(crate) candidates: &'a [Candidate],
    pub(crate) health: &'a Health,
    pub(crate) probe_wait: Option<ProbeWait>,
    pub(in crate::policy::turn) log: &'a Log,
    pub(crate) progress: &'a Progress,
    /// The host has shown text of a failed attempt, and cannot take it back.
    pub(crate) text_is_out: bool,
    pub(crate) now: Timestamp,
}

/// The other turn's probe that this turn has waited for. It waits for one at most.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ProbeWait {
    pub(crate) claim: Timestamp,
    pub(crate) since: Timestamp,
}

#[derive(Debug)]
pub(crate) enum Next {
    Resolve,
    Skip(Entry),
    Attempt(Choice),
    AwaitProbe { choice: Choice, claim: Timestamp },
    GiveUp(Ending),
}

impl Situation<'_> {
    pub(super) fn settings(&self) -> &Failover {
        &self.setup.settings
    }

    /// Whether `maxRetries` allows another rotation, compaction or repeat.
    pub(super) fn has_retries_left(&self) -> bool {
        self.log.spent().retries < self.settings().max_retries
    }

    pub(super) fn skip(&self, candidate: usize, harness: &HarnessId, what: What, failure: Failure) -> Next {
        self.skip_for(candidate, candidate, harness, what, failure)
    }

    /// A skip whose reason is the failure of the candidate `other`.
    pub(super) fn skip_for(
        &self,
        other: usize,
        candidate: usize,
        harness: &HarnessId,
        what: What,
        failure: Failure,
    ) -> Next {
        let caused_by = Some(other).filter(|other| *other != candidate);
        Next::Skip(Entry { candidate, harness: harness.clone(), what, failure, caused_by, at: self.now })
    }

    /// The first attempt of `harness` on this candidate, or why there can be none now.
    pub(super) fn start(&self, index: usize, harness: &HarnessId) -> Next {
        if !self.journal_allows(harness) {
            let detail = format!("it needs {harness}, and the turn has already acted on another harness");
            let failure = Failure::new(Reason::HarnessUnsupported, detail);
            return self.skip(index, harness, What::Closed(Skip::ActedElsewhere), failure);
        }
        if let Some(barrier) = self.health.barrier(&self.candidates[index].keys, self.now) {
            let left = barrier.until.since(self.now);
            let detail = if left.is_zero() { "another turn is probing it" } else { "it is paused after failing" };
            return self.skip(
                index,
                harness,
                What::Paused,
                Failure::new(barrier.reason, detail).with_retry_after(left),
            );
        }
        self.untried_key(index, harness).map_or_else(
            || {
                self.skip(
                    index,
                    harness,
                    What::Closed(Skip::Unavailable),
                    Failure::new(Reason::Auth, "every key has been tried"),
                )
            },
            Next::Attempt,
        )
    }

    /// An attempt with the first key that is neither tried nor paused.
    pub(super) fn untried_key(&self, index: usize, harness: &HarnessId) -> Option<Choice> {
        self.untried_keys(index, harness).find_map(|(choice, status)| match status {
            KeyStatus::Open => Some(choice),
            KeyStatus::Due => Some(Choice { probe: true, ..choice }),
            KeyStatus::Paused(_) => None,
        })
    }

    /// An attempt for each key that `harness` has not tried on this candidate, and that the host has not refused.
    pub(super) fn untried_keys(&self, index: usize, harness: &HarnessId) -> impl Iterator<Item = (Choice, KeyStatus)> {
        let candidate = &self.candidates[index];
        let kind = if self.log.latest_try_on(index, harness).is_some() {
            Some(FallbackKind::Key)
        } else if candidate.selection.is_bound() && harness.is_builtin() {
            Some(FallbackKind::Harness)
        } else {
            (index > 0 || self.log.attempts().next().is_some()).then_some(FallbackKind::Model)
        };
        let is_left = move |at| !self.log.has_tried(index, harness, at) && !self.log.is_vetoed(index, harness, at);
        let untried = candidate.keys.iter().enumerate().filter(move |(at, _)| is_left(*at));
        untried.map(move |(at, key)| (Choice::new(index, harness, at, kind), self.health.status(key, self.now)))
    }

    /// Each candidate and harness on which an untried key could still answer, in the order of the chain.
    pub(super) fn open_harnesses(&self) -> impl Iterator<Item = (usize, &HarnessId)> {
        let in_play = (0..self.candidates.len()).flat_map(|index| {
            let mut harnesses = self.log.of(index).rev().map(|entry| &entry.harness);
            let latest = harnesses.next();
            // Only a bound model has two: its own, and the built-in that stands in.
            let other =
                harnesses.find(|it| Some(*it) != latest).filter(|_| self.candidates[index].selection.is_bound());
            latest.into_iter().chain(other).map(move |harness| (index, harness))
        });
        in_play.filter(|(index, harness)| self.is_open(*index, harness))
    }

    /// Whether an untried key of this candidate could still answer on `harness`.
    pub(super) fn is_open(&self, index: usize, harness: &HarnessId) -> bool {
        let another_key_may_help = |entry: &Entry| match entry.failure.reason {
            Reason::RateLimit | Reason::Auth | Reason::Billing | Reason::ModelNotFound => true,
            reason => reason.category() == Category::Transient && !entry.blames_harness(),
        };
        let has_been_replaced = || self.log.of(index).any(|it| it.harness.is_builtin() && it.tried().is_some());
        let may_help = match self.log.latest_try_on(index, harness) {
            Some(entry) if entry.tried().is_some_and(|it| it.is_tier_one) && has_been_replaced() => false,
            Some(entry) => another_key_may_help(entry),
            None => {
                let latest = self.log.of(index).rfind(|entry| entry.harness == *harness);
                latest.is_some_and(|it| matches!(it.what, What::Paused | What::Vetoed(..)))
                    && self.obstacle(index, harness).is_none()
            }
        };
        // A request that the model has refused is no better on its other harness.
        let is_refused = self.log.latest_try(index).is_some_and(|it| !another_key_may_help(it) && !it.blames_harness());
        may_help && !is_refused && self.journal_allows(harness)
    }

    /// The harness that a turn must stay on, because it has acted there.
    pub(super) fn tied_to(&self) -> Option<&HarnessId> {
        match self.progress {
            Progress::HostActions(_) if self.settings().continue_on_other_harness => None,
            Progress::HostActions(harness) | Progress::NativeActions(harness) => Some(harness),
            Progress::NoAction | Progress::InDoubt | Progress::OnlyReads => None,
        }
    }

    pub(super) fn journal_allows(&self, harness: &HarnessId) -> bool {
        let Some(acted_on) = self.tied_to() else { return true };
        let failed_model_allows_builtin = || {
            let failed = self.log.attempts().rfind(|entry| entry.harness == *acted_on);
            failed.is_some_and(|entry| self.candidates[entry.candidate].harness_fallback == Some(HarnessFallback::Pi))
        };
        harness == acted_on || (harness.is_builtin() && failed_model_allows_builtin())
    }

    /// The candidate whose failure rules this one out, whatever its keys would do, and how.
    pub(super) fn obstacle(&self, index: usize, harness: &HarnessId) -> Option<(usize, Skip, Failure)> {
        let (most, latest) = (self.settings().max_model_fallbacks, self.log.latest_cause()?);
        if index > 0 && self.log.fallback_models_tried() >= most && self.log.latest_try(index).is_none() {
            let detail = format!("failover.maxModelFallbacks is {most}");
            return Some((latest.candidate, Skip::FallbackLimit, Failure::new(latest.failure.reason, detail)));
        }
        if let Some(refusal) = self.log.failures_of(harness).find(|entry| entry.is_scoped_preflight()) {
            let failure = Failure::new(Reason::Preflight, refusal.failure.detail.clone());
            return Some((refusal.candidate, Skip::HarnessFailed, failure));
        }
        let (too_small, other) = self.log.largest_overflow()?;
        let window = self.candidates[index].context_window.filter(|window| *window <= too_small)?;
        let detail = format!("its window of {window} tokens is no larger than the {too_small} that overflowed");
        Some((other, Skip::WindowTooSmall, Failure::new(Reason::ContextOverflow, detail)))
    }
}
