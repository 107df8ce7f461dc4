use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    candidate::Candidate,
    decide::{Next, ProbeWait, Situation},
    facts::{AttemptReport, Decision, Effects, Fact, PlannedAttempt, StepReport, TurnSetup},
    log::{Choice, Entry, Log, Try, What},
    result::{self, Ending},
    session::{Preferences, SessionChange, StandIn},
};
use crate::{
    policy::{
        PauseChange, PauseUpdate, Progress, Remedy,
        pauses::{Health, Outcome, longest_probe},
    },
    vocabulary::{
        AgentRunResult, AttemptOutcome, Blame, Category, Event, Failure, Fallback, FallbackKind, HarnessSkip, PauseKey,
        Reason, SessionState, Skip, Status, Tags, Target, Timestamp, TraceEntry, Visit, Visitor, millis,
    },
};

/// Everything that a turn knows about where it has been and where it may go.
///
/// Ask it with [`next`](Self::next), do what it says, and tell it what happened with [`apply`](Self::apply),
/// until it says [`Decision::Done`]. Then take the [`result`](Self::result). Nothing else changes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TurnState {
    setup: TurnSetup,
    /// The session's, as the turn found them.
    session: Preferences,
    /// The start of the chain, as far as it has been resolved.
    candidates: Vec<Candidate>,
    health: Health,
    /// The turn's part in the health of each model that it has asked.
    visits: Vec<(PauseKey, Visit)>,
    probe_wait: Option<ProbeWait>,
    /// The turn has been resumed, and has yet to settle the calls that it was left with.
    has_open_step: bool,
    running: Option<Running>,
    log: Log,
    progress: Progress,
    trace: Vec<TraceEntry>,
    tags: Tags,
    reply: Option<Reply>,
    ending: Option<Ending>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Running {
    choice: Choice,
    started: Timestamp,
    claim: Option<Timestamp>,
    has_alternative: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Reply {
    /// The model's answer, which is in the journal.
    Answer(String),
    /// Text of a failed attempt that the host has shown and cannot take back.
    Fragment(String),
}

/// Asking.
impl TurnState {
    pub(crate) fn new(setup: TurnSetup, session: &SessionState, visitor: Visitor, now: Timestamp) -> Self {
        Self {
            session: Preferences::of(session, &setup.settings, now),
            has_open_step: setup.resumed.is_some(),
            setup,
            candidates: Vec::with_capacity(1),
            health: Health::new(visitor),
            visits: Vec::with_capacity(1),
            probe_wait: None,
            running: None,
            log: Log::default(),
            progress: Progress::NoAction,
            trace: Vec::with_capacity(1),
            tags: Tags::default(),
            reply: None,
            ending: None,
        }
    }

    pub(crate) fn next(&self, now: Timestamp) -> Decision {
        if self.ending.is_some() || matches!(self.reply, Some(Reply::Answer(_))) {
            return Decision::Done;
        } else if self.has_open_step {
            return Decision::FinishStep;
        }
        let situation = Situation {
            setup: &self.setup,
            session: &self.session,
            candidates: &self.candidates,
            health: &self.health,
            probe_wait: self.probe_wait,
            log: &self.log,
            progress: &self.progress,
            text_is_out: self.reply.is_some(),
            now,
        };
        match situation.decide() {
            Next::Resolve => Decision::Resolve(self.candidates.len()),
            Next::Skip(entry) => Decision::Record(Fact::Skipped(entry)),
            Next::Attempt(choice) => Decision::Attempt(Arc::new(self.plan(choice))),
            Next::AwaitProbe { choice, claim } => {
                let key = self.candidates[choice.candidate].keys[choice.key].clone();
                Decision::AwaitProbe { key, claim, wait: choice.wait }
            }
            Next::GiveUp(ending) => Decision::Record(Fact::GaveUp(ending)),
        }
    }

    /// The result so far, without what only the journal knows: the messages and files.
    pub(crate) fn result(&self) -> AgentRunResult {
        let (session, turn) = (self.setup.session.clone(), self.setup.turn.clone());
        let mut result = result::success(session, turn, self.trace.clone(), self.tags.clone());
        if let Some(Reply::Answer(text) | Reply::Fragment(text)) = &self.reply {
            result.final_response.clone_from(text);
        }
        if let Some(earlier) = self.setup.resumed {
            result::add_earlier_runs(&mut result, earlier);
        }
        let in_doubt = || Ending::stopped(Failure::new(Reason::OutcomeUnknown, "an interrupted action may have run"));
        if let Some(ending) = self.ending.clone().or_else(|| self.only_reads().then(in_doubt)) {
            ending.apply_to(&mut result, self.reply.is_some() || self.has_acted());
        } else if self.tags.safe_mode {
            let cause = self
                .log
                .attempts()
                .rfind(|it| Some(&self.candidates[it.candidate].model) == result.used_model.as_ref());
            (result.status, result.stop_reason) = (Status::Partial, cause.map(|entry| entry.failure.reason));
        }
        result
    }

    pub(crate) fn has_acted(&self) -> bool {
        self.progress != Progress::NoAction
    }

    /// Whether an action has an unknown outcome, and the turn goes on without taking another.
    pub(crate) fn only_reads(&self) -> bool {
        self.progress == Progress::OnlyReads
    }

    /// Text that the user has seen and the journal lacks.
    pub(crate) fn fragment(&self) -> Option<&str> {
        match &self.reply {
            Some(Reply::Fragment(text)) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    fn plan(&self, choice: Choice) -> PlannedAttempt {
        let candidate = &self.candidates[choice.candidate];
        let (target, settings) = (self.target(&choice), &self.setup.settings);
        let latest = self.log.latest_try(choice.candidate);
        let is_stand_in = choice.kind == Some(FallbackKind::Harness);
        let is_untried_further = self.log.entered().max(choice.candidate + 1) < self.setup.chain_length
            || (candidate.has_stand_in() && !choice.harness.is_builtin());
        PlannedAttempt {
            fallback: self.fallback(&choice, &target),
            needs_consent: !choice.has_new_token
                && matches!(
                    choice.kind,
                    Some(FallbackKind::Harness | FallbackKind::Key | FallbackKind::Model | FallbackKind::SafeMode)
                ),
            replaces: latest.filter(|_| is_stand_in).map(|entry| entry.harness.clone()),
            target: Arc::new(target),
            key: candidate.keys[choice.key].clone(),
            probe_time: candidate.time_to_output.min(longest_probe(settings)),
            keeps_connection: candidate.keeps_connection,
            only_reads: self.only_reads(),
            has_alternative: is_untried_further
                && !self.setup.single_attempt
                && self.log.of(choice.candidate).all(|entry| entry.what != What::Deferred && entry.tried().is_none()),
            tags: self.tags_after(&choice),
            choice,
        }
    }

    fn target(&self, choice: &Choice) -> Target {
        let Candidate { model, keys, .. } = &self.candidates[choice.candidate];
        Target { model: model.clone(), harness: choice.harness.clone(), profile: keys[choice.key].profile.clone() }
    }

    fn fallback(&self, choice: &Choice, to: &Target) -> Option<Arc<Fallback>> {
        let kind = choice.kind?;
        let cause = match kind {
            FallbackKind::Model => self.log.attempts().next_back().or(self.log.entries().first()),
            FallbackKind::Harness => {
                self.log.of(choice.candidate).rfind(|entry| !matches!(entry.what, What::Paused | What::Vetoed(..)))
            }
            _ => self.log.latest_try(choice.candidate),
        }?;
        let from = self.candidates[cause.candidate].model.clone();
        Some(Arc::new(Fallback { kind, from, reason: cause.failure.reason, to: to.clone() }))
    }

    fn tags_after(&self, choice: &Choice) -> Tags {
        let mut tags = self.tags.clone();
        if choice.kind == Some(FallbackKind::Harness) && !tags.harness_fallback {
            tags.harness_fallback = true;
            tags.original_harness_runtime = Some(self.candidates[choice.candidate].selection.harness.clone());
        }
        tags.model_fallback |= choice.candidate > 0;
        tags.safe_mode |= choice.kind == Some(FallbackKind::SafeMode);
        tags
    }
}

/// Telling.
impl TurnState {
    pub(crate) fn apply(&mut self, fact: Fact, now: Timestamp) -> Effects {
        let mut effects = Effects::default();
        match fact {
            Fact::StepFinished(report) => {
                let StepReport { failure, progress, final_reply } = *report;
                (self.has_open_step, self.progress) = (false, progress);
                (self.ending, self.reply) = (failure.map(Ending::stopped), final_reply.map(Reply::Answer));
            }
            Fact::Resolved(candidate) => self.candidates.push(*candidate),
            // A health check tries its model whatever is paused.
            Fact::Pauses(_) if self.setup.single_attempt => {}
            Fact::Pauses(records) => self.health.learn(records, &self.setup.settings, now),
            Fact::Skipped(entry) => self.skip(entry, &mut effects),
            Fact::Vetoed(Choice { candidate, harness, key, kind, .. }, why) => {
                let what = kind.map_or(What::Closed(Skip::Vetoed), |kind| What::Vetoed(kind, key));
                let failure = Failure::new(Reason::Vetoed, why);
                self.skip(Entry { candidate, harness, what, failure, caused_by: None, at: now }, &mut effects);
            }
            Fact::AwaitedProbe(claim) => drop(self.probe_wait.get_or_insert(ProbeWait { claim, since: now })),
            Fact::AttemptStarted(attempt, claim) => self.start(&attempt, claim, now, &mut effects),
            Fact::AttemptEnded(report) => self.end(*report, now, &mut effects),
            Fact::GaveUp(ending) => self.ending = Some(ending),
            Fact::Stopped(failure) => self.ending = Some(Ending::stopped(failure)),
        }
        effects
    }

    fn skip(&mut self, entry: Entry, effects: &mut Effects) {
        let model = self.candidates[entry.candidate].model.clone();
        let profile = match entry.what {
            What::Vetoed(_, key) => self.candidates[entry.candidate].keys[key].profile.clone(),
            _ => None,
        };
        let target = Target { model, harness: entry.harness.clone(), profile };
        let caused_by = entry.caused_by.map(|other| self.candidates[other].model.clone());
        let skipped = trace_entry(target, AttemptOutcome::Skipped, Some(&entry.failure));
        self.add_to_trace(TraceEntry { skip: entry.what.skip(), caused_by, ..skipped }, effects);
        let candidate = &self.candidates[entry.candidate];
        self.log.push(entry, candidate);
    }

    fn add_to_trace(&mut self, entry: TraceEntry, effects: &mut Effects) {
        self.tags.fallback_reason = self.tags.fallback_reason.or(entry.reason);
        effects.events.push(Event::AttemptEnded(Arc::new(entry.clone())));
        self.trace.push(entry);
    }

    fn start(&mut self, attempt: &PlannedAttempt, claim: Option<Timestamp>, now: Timestamp, effects: &mut Effects) {
        let PlannedAttempt { choice, target, key, fallback, has_alternative, .. } = attempt;
        if self.visits.iter().all(|(model, _)| *model != key.pauses.model) {
            let visit = Visit::new(&self.setup.turn, self.health.visitor(), now);
            self.visits.push((key.pauses.model, visit));
            effects.pauses =
                Some(PauseUpdate { names: key.pauses, visitor: visit.by, change: PauseChange::Started(visit) });
        }
        if let Some(fallback) = fallback {
            effects.events.push(Event::Fallback(fallback.clone()));
        }
        effects.events.push(Event::AttemptStarted(target.clone()));
        self.running = Some(Running { choice: choice.clone(), started: now, claim, has_alternative: *has_alternative });
    }

    fn end(&mut self, mut report: AttemptReport, now: Timestamp, effects: &mut Effects) {
        let Some(running) = self.running.take() else { return };
        let choice = &running.choice;
        // The model has done its part in an attempt that ends to wait for a person.
        let suspension = report.failure.take_if(|failure| failure.reason == Reason::AwaitingApproval);
        let tried = report.failure.as_ref().map(|failure| self.read_failure(failure, choice, report.remedy));
        self.progress = std::mem::take(&mut report.progress);
        effects.pauses = self.pause_update(&running, &report, tried, now);

        let entry = |what, failure| Entry {
            candidate: choice.candidate,
            harness: choice.harness.clone(),
            what,
            failure,
            caused_by: None,
            at: now,
        };
        if running.has_alternative
            && let Some(full) = report.failure.take_if(|failure| failure.blame == Some(Blame::FullPool))
        {
            return self.skip(entry(What::Deferred, full), effects);
        }
        self.tags = self.tags_after(choice);
        let outcome = if report.failure.is_some() { AttemptOutcome::Failed } else { AttemptOutcome::Success };
        let mut total = report.summaries;
        report.bill.into_iter().for_each(|bill| bill.add_to(&mut total));
        let ran = TraceEntry {
            usage: report.bill.map(|bill| bill.usage),
            summary_usage: report.summaries.map(|bill| bill.usage),
            cost_usd: total.and_then(|total| total.cost),
            omitted_tokens: report.omitted_tokens,
            adjustments: std::mem::take(&mut report.adjustments),
            elapsed_ms: millis(report.elapsed),
            ..trace_entry(self.target(choice), outcome, report.failure.as_ref())
        };
        self.add_to_trace(ran, effects);

        match report.failure.zip(tried) {
            Some((failure, tried)) if failure.reason != Reason::OutputLimit => {
                self.take_back(report.text, report.is_watched, effects);
                effects.session.extend(self.avoid_harness(choice, &failure, tried, now));
                self.log.charge(choice, report.completed_a_step);
                self.log.push(entry(What::Tried(tried), failure), &self.candidates[choice.candidate]);
            }
            cut_short => {
                self.reply = suspension.is_none().then_some(Reply::Answer(report.text));
                self.ending = cut_short.map(|(failure, _)| failure).or(suspension).map(Ending::stopped);
                self.remember_answer(choice, now, effects);
            }
        }
    }

    /// Settles once whose fault a failure is.
    fn read_failure(&self, failure: &Failure, choice: &Choice, remedy: Option<Remedy>) -> Try {
        let is_plugin = !choice.harness.is_builtin();
        let blame = match (failure.blame, failure.reason) {
            (_, reason) if reason.category() == Category::Harness => Blame::Harness,
            (None, Reason::ConnectFail | Reason::Timeout) if is_plugin => Blame::Harness,
            (Some(Blame::HarnessOrProvider), _) if !is_plugin => Blame::Provider,
            (blame, _) => blame.unwrap_or(Blame::Provider),
        };
        let selection = &self.candidates[choice.candidate].selection;
        let is_own_fault = match blame {
            Blame::Harness | Blame::HarnessOrProvider => true,
            Blame::Provider => matches!(failure.reason, Reason::Auth | Reason::Billing),
            Blame::Request | Blame::Host | Blame::Shutdown | Blame::FullPool | Blame::OldToken => false,
        };
        let is_tier_one = is_own_fault && selection.is_bound() && choice.harness == selection.harness;
        Try { key: choice.key, kind: choice.kind, blame, is_tier_one, remedy }
    }

    /// What the attempt has shown about its key and its model.
    fn pause_update(
        &mut self,
        running: &Running,
        report: &AttemptReport,
        tried: Option<Try>,
        now: Timestamp,
    ) -> Option<PauseUpdate> {
        let Running { choice, started, claim, .. } = running;
        let Candidate { model, keys, .. } = &self.candidates[choice.candidate];
        let key = &keys[choice.key];
        let answered =
            report.completed_a_step || report.failure.as_ref().is_none_or(|it| it.reason == Reason::OutputLimit);
        let failure =
            report.failure.as_ref().zip(tried).and_then(|(failure, tried)| match (failure.reason, tried.blame) {
                // A model that drips until the deadline trips no timer, and is failing all the same.
                (Reason::Deadline, _) => self
                    .setup
                    .timeout
                    .filter(|limit| report.open_request > *limit / 2)
                    .map(|_| Failure::new(Reason::Timeout, "one request took most of the turn's time")),
                (_, Blame::HarnessOrProvider) => Some(failure.clone()),
                (_, Blame::Provider) if !tried.is_tier_one => Some(failure.clone()),
                _ => None,
            });
        let at = self.visits.iter().position(|(name, _)| *name == key.pauses.model)?;
        let visit = &mut self.visits[at].1;
        let is_transient = failure.as_ref().is_some_and(|failure| failure.reason.category() == Category::Transient);
        let got_past_a_result = report.steps_with_calls > 1 || (report.completed_a_step && report.failure.is_none());
        if report.completed_a_step && !got_past_a_result && is_transient && visit.is_under_way() {
            (visit.failed, visit.after_a_result) = (true, true);
        } else if answered {
            // If another harness or key gets an answer, the first one's failure was its own.
            let earlier = self.log.latest_try(choice.candidate);
            visit.failed &= !earlier.is_some_and(|it| {
                (it.blames_harness() && it.harness != choice.harness)
                    || it.tried().is_some_and(|it| it.key != choice.key)
            });
            visit.answered = Some(now);
            visit.after_a_result |= got_past_a_result && !visit.failed;
        } else if visit.answered.is_none() {
            visit.failed |= is_transient;
        }
        let visit = *visit;
        if visit.is_under_way() {
            self.visits.swap_remove(at);
        }
        let (model, profile) = (model.clone(), key.profile.clone());
        let outcome = Outcome { model, profile, started: *started, claim: *claim, answered, failure, visit };
        Some(PauseUpdate { names: key.pauses, visitor: visit.by, change: PauseChange::Ended(outcome) })
    }

    /// Has the host discard a failed attempt's text. If it cannot, the turn must end with that text.
    fn take_back(&mut self, text: String, is_watched: bool, effects: &mut Effects) {
        if !text.is_empty() && self.setup.accepts_discard {
            effects.events.push(Event::Discard { bytes: text.len(), chars: text.chars().count() });
        } else if !text.is_empty() && is_watched {
            self.reply = Some(Reply::Fragment(text));
        }
    }

    fn avoid_harness(&self, choice: &Choice, failure: &Failure, tried: Try, now: Timestamp) -> Option<SessionChange> {
        let (reason, time) = (failure.reason, self.setup.settings.skip_ttl);
        (tried.is_tier_one && matches!(reason, Reason::Auth | Reason::AuthTimeout) && !time.is_zero())
            .then(|| SessionChange::Avoid(choice.harness.clone(), HarnessSkip { reason, until: now + time }))
    }

    /// Has the session keep to a fallback that answered, or return from one.
    fn remember_answer(&self, choice: &Choice, now: Timestamp, effects: &mut Effects) {
        if self.session.harness_skips.contains_key(&choice.harness) {
            effects.session.push(SessionChange::StopAvoiding(choice.harness.clone()));
        }
        let primary = &self.candidates[0];
        let earlier = self.session.auto_override.as_deref().filter(|earlier| earlier.primary == primary.model);
        let primary_failed =
            self.log.of(0).any(|it| matches!(it.what, What::Tried(_) | What::Paused | What::Postponed));
        let preference = if self.tags.safe_mode {
            earlier.cloned()
        } else if choice.candidate == 0 || self.setup.is_cron {
            None
        } else if primary_failed {
            let stand_in = StandIn {
                model: &self.candidates[choice.candidate].model,
                primary: &primary.model,
                reason: self.tags.fallback_reason.unwrap_or(Reason::Unknown),
                primary_paused_until: self.health.barrier(&primary.keys, now).map(|barrier| barrier.until),
            };
            Some(stand_in.preference(earlier, &self.setup.settings, now))
        } else {
            earlier.cloned()
        };
        if choice.probe || (earlier.is_some() && preference.is_none()) {
            effects.events.push(Event::Recovery(Arc::new(self.target(choice))));
        }
        if preference.as_ref() != earlier {
            effects.session.push(SessionChange::Prefer(preference));
        }
    }
}

fn trace_entry(target: Target, outcome: AttemptOutcome, failure: Option<&Failure>) -> TraceEntry {
    TraceEntry {
        model: target.model,
        harness: target.harness,
        profile: target.profile,
        outcome,
        reason: failure.map(Failure::reason),
        skip: None,
        caused_by: None,
        detail: failure.map(|failure| failure.detail.clone()),
        http_status: failure.and_then(Failure::status),
        request_id: failure
            .and_then(Failure::request_id)
            .filter(|_| outcome != AttemptOutcome::Skipped)
            .map(Into::into),
        retry_after_ms: failure.and_then(Failure::retry_after).map(millis),
        elapsed_ms: 0,
        usage: None,
        summary_usage: None,
        cost_usd: None,
        omitted_tokens: None,
        adjustments: Vec::new(),
    }
}
