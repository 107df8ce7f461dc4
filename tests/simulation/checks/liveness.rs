//! A turn waits, repeats itself or gives up only when nothing that could answer is untried.

use std::time::Duration;

use remount::{FallbackKind, Reason, Skip, TurnError};

use super::{
    health::{Health, Moment},
    rules::{SoFar, harness_failed, is_about_the_request, is_transient},
    story::{Step, Story},
};
use crate::{
    record::{Shared, Whose},
    request::Manner,
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3);

/// A model, a harness and a key.
type Way<'a> = (usize, &'a str, String);

pub(super) fn check(story: &Story, health: &Health<'_>, shared: &Shared) {
    // Otherwise the store, or a client that is not reading, may be what took the time.
    let delays_are_its_own = !story.ground.slow_store && story.turn.request.manner != Manner::Cancels;
    for done in 1..=story.steps.len() {
        let (so_far, next) = (SoFar::new(story, done), story.steps.get(done));
        let moment = Moment::after(so_far);
        let waited = delays_are_its_own && moment.to > moment.from;
        let kind = next.and_then(|step| step.facts.kind);
        if waited || matches!(kind, Some(FallbackKind::Repeat | FallbackKind::SafeMode)) {
            let mut left = untried(so_far);
            left.retain(|(model, _, key)| !health.may_be_paused(story, *model, key, moment));
            story.require(
                left.is_empty(),
                format_args!("after step {done} it waited or repeated, with {left:?} untried"),
            );
            shared.reach(if waited { "waits" } else { "repeats at once" });
        }
        a_new_token_is_tried(so_far, next);
        an_overflow_is_compacted(so_far, next);
    }
    if matches!(story.result.error, Some(TurnError::ModelsExhausted(_) | TurnError::HarnessUnavailable(_))) {
        it_had_to_give_up(SoFar::new(story, story.steps.len()), health, shared);
    }
}

/// Every way to an answer that the turn has not tried, and that no rule or failure has closed.
fn untried(so_far: SoFar<'_>) -> Vec<Way<'_>> {
    let mut ways = Vec::new();
    for model in 0..so_far.chain_length() {
        for harness in harnesses(so_far, model).into_iter().filter(|harness| is_open(so_far, model, harness)) {
            let is_untried = |key: &String| so_far.attempts_on(model, harness).all(|step| step.key() != Some(key));
            ways.extend(so_far.story.keys(model).into_iter().filter(is_untried).map(|key| (model, harness, key)));
        }
    }
    ways
}

/// The harnesses that should run the model, as far as its own policy goes.
fn harnesses(so_far: SoFar<'_>, model: usize) -> Vec<&str> {
    if !so_far.is_bound(model) {
        // The harness that has been asked for is never replaced. Until then, selection stands from one look to the next.
        let was_asked_for = |step: &&Step| step.model == model && matches!(step.entry.skip, None | Some(Skip::Vetoed));
        let asked = so_far.steps.iter().find(was_asked_for).map(Step::harness);
        let look = so_far.steps.iter().rposition(|step| step.model == model);
        let look = look.filter(|at| !matches!(so_far.steps[*at].entry.skip, Some(Skip::Postponed | Skip::Deferred)));
        return vec![asked.unwrap_or_else(|| look.map_or(so_far, |at| SoFar::new(so_far.story, at)).selected(model))];
    }
    let bound = so_far.row(model).runtime;
    let let_down = so_far.attempts_on(model, bound).next_back().is_some_and(|step| so_far.is_tier_one(step));
    let has_stood_in = so_far.attempts_on(model, "pi").next().is_some();
    let is_due = so_far.may_stand_in(model) && (let_down || !so_far.can_run(model, bound));
    let harnesses = [(!(let_down && has_stood_in), bound), (is_due || has_stood_in, "pi")];
    harnesses.into_iter().filter_map(|(should, harness)| should.then_some(harness)).collect()
}

/// Whether an untried key of the model could still answer on the harness.
fn is_open(so_far: SoFar<'_>, model: usize, harness: &str) -> bool {
    let is_final = |step: &Step| match step.entry.skip {
        None | Some(Skip::Paused | Skip::Postponed | Skip::Deferred) => false,
        // A model whose harness has refused the turn is skipped, not handed to the built-in.
        Some(Skip::FallbackLimit | Skip::WindowTooSmall | Skip::HarnessFailed) if !so_far.has_asked(model) => true,
        Some(_) => step.harness() == harness,
    };
    let another_key_may_help = |step: &Step| {
        let is_the_keys = |it| matches!(it, Reason::RateLimit | Reason::Auth | Reason::Billing | Reason::ModelNotFound);
        step.failure().is_some_and(|reason| is_the_keys(reason) || is_transient(reason)) && !harness_failed(step)
    };
    let refused_the_request = so_far.attempts().rfind(|step| step.model == model).and_then(Step::failure);
    so_far.bar(model, harness).is_none()
        && !so_far.steps.iter().any(|step| step.model == model && is_final(step))
        && !refused_the_request.is_some_and(|reason| is_about_the_request(reason) || reason == Reason::Unknown)
        && so_far.attempts_on(model, harness).next_back().is_none_or(another_key_may_help)
}

fn it_had_to_give_up(so_far: SoFar<'_>, health: &Health<'_>, shared: &Shared) {
    let story = so_far.story;
    for model in 0..so_far.chain_length() {
        let has_a_line = story.steps.iter().any(|step| step.model == model);
        story.require(has_a_line, format_args!("it gave up without a word on model {model}"));
    }
    // Safe mode is the last thing that a turn does, so it gave up on the rest before that.
    let safe_mode = story.steps.iter().position(|step| {
        step.facts.kind.or(step.facts.vetoed.as_ref().map(|veto| veto.kind)) == Some(FallbackKind::SafeMode)
    });
    let so_far = SoFar::new(story, safe_mode.unwrap_or(story.steps.len()));
    let moment = Moment::after(so_far);
    if moment.to >= story.deadline() {
        return;
    }
    for way @ (model, _, key) in &untried(so_far) {
        story.require(health.is_hopeless(story, *model, key, moment), format_args!("it gave up with {way:?} untried"));
        shared.reach("gives up with a hopeless key unasked");
    }
    (0..so_far.chain_length()).for_each(|model| tier_one_had_its_retries(so_far, model));
    if let Some(last) = so_far.attempts().next_back() {
        let may_pass = last.failure().is_some_and(|reason| reason == Reason::RateLimit || is_transient(reason))
            && !harness_failed(last)
            && last.whose() != Whose::Request
            && last.entry.retry_after_ms.is_none_or(|delay| delay <= 1000);
        let could_repeat = has_retries_left(so_far) && moment.to + LONGEST_BACKOFF < story.deadline();
        story.require(!(may_pass && could_repeat), "it gave up with a repeat left");
    }
    let may_help = story.setup.safe_mode
        && so_far.attempts().filter_map(Step::failure).any(is_about_the_request)
        && !story.steps[..so_far.steps.len()].iter().any(Step::has_acted);
    story.require(may_help == safe_mode.is_some(), "safe mode is missing, or was not called for");
    shared.reach("gives up");
}

fn tier_one_had_its_retries(so_far: SoFar<'_>, model: usize) {
    let row = so_far.row(model);
    let on_its_harness = || so_far.attempts_on(model, row.runtime);
    let may_pass = |step: &Step| so_far.is_tier_one(step) && step.failure() != Some(Reason::Preflight);
    if on_its_harness().next_back().is_some_and(may_pass) && matches!(row.fallback, Some("pi" | "self")) {
        let retries = on_its_harness().filter(|step| step.facts.kind == Some(FallbackKind::HarnessRetry)).count();
        so_far.story.require(retries == row.retry_count, format_args!("model {model} had {retries} fresh tries"));
    }
}

/// True only if `maxRetries` allows another on the strictest count, in which none is ever earned back.
fn has_retries_left(so_far: SoFar<'_>) -> bool {
    use FallbackKind::{Compaction, Key, Repeat};
    let spent = so_far.attempts().filter(|step| matches!(step.facts.kind, Some(Key | Compaction | Repeat)));
    spent.count() < so_far.story.setup.max_retries
}

/// Whether the turn was free to choose what follows its latest step.
fn went_on(so_far: SoFar<'_>, next: Option<&Step>) -> bool {
    let was_ended = matches!(so_far.story.result.error, Some(TurnError::Stopped(_) | TurnError::CannotContinue(_)));
    so_far.steps.last().unwrap().facts.kind != Some(FallbackKind::SafeMode) && (next.is_some() || !was_ended)
}

fn a_new_token_is_tried(so_far: SoFar<'_>, next: Option<&Step>) {
    let last = so_far.steps.last().unwrap();
    if last.facts.got_new_token && last.failure() == Some(Reason::Auth) && went_on(so_far, next) {
        let is_tried = next.is_some_and(|next| next.facts.announced == last.facts.announced);
        so_far.story.require(is_tried, "the token that replaced a refused one was not tried");
    }
}

fn an_overflow_is_compacted(so_far: SoFar<'_>, next: Option<&Step>) {
    let is_compaction = |step: &Step| step.facts.kind == Some(FallbackKind::Compaction);
    let last = so_far.steps.last().unwrap();
    let is_allowed = so_far.attempts().filter(|step| is_compaction(step)).count() < so_far.story.setup.max_compactions;
    let can_shrink = last.failure() == Some(Reason::ContextOverflow) && last.facts.saw_history;
    if can_shrink && is_allowed && has_retries_left(so_far) && went_on(so_far, next) {
        so_far.story.require(next.is_some_and(is_compaction), "an overflow with history to drop was not compacted");
    }
}
