//! How often each path was taken, to show that each check had something to check.

use std::collections::BTreeMap;

use remount::{Event, Reason, Status, TurnError};

use super::{rules::SoFar, story::Story};
use crate::record::{Note, Shared, Whose};

pub(crate) const PATHS: [(&str, &[&str]); 9] = [
    ("move: ", &["HarnessRetry", "Harness", "Key", "Model", "Compaction", "Repeat", "SafeMode"]),
    (
        "skip: ",
        &[
            "Paused",
            "Postponed",
            "Deferred",
            "Unavailable",
            "Vetoed",
            "ActedElsewhere",
            "HarnessFailed",
            "WindowTooSmall",
            "FallbackLimit",
            "the built-in, Unavailable",
            "the built-in, Vetoed",
            "busy",
        ],
    ),
    (
        "end: ",
        &[
            "success",
            "partial",
            "failed",
            "cancelled",
            "deadline",
            "duplicate",
            "host_error",
            "output_limit",
            "step_limit",
            "cannot continue",
        ],
    ),
    ("repeat: ", &["held back", "meant", "safe", "loop"]),
    ("native: ", &["asks", "announces", "announces and asks", "withdraws"]),
    ("token: ", &["replaced", "refreshed to the same", "not to be had"]),
    ("subagent: ", &["ended", "too deep"]),
    ("dry run: ", &["after an action", "after a native action", "compaction"]),
    (
        "",
        &[
            "waits",
            "repeats at once",
            "gives up",
            "gives up with a hopeless key unasked",
            "replays",
            "resumes",
            "recoveries",
            "finished on another harness after an action",
            "followed a reload while it waited",
            "kill switch",
            "overflow by size",
            "compacted unasked",
            "spreads keys",
        ],
    ),
];

#[derive(Debug, Default)]
pub(crate) struct Coverage(BTreeMap<String, u64>);

impl From<BTreeMap<String, u64>> for Coverage {
    fn from(paths: BTreeMap<String, u64>) -> Self {
        Self(paths)
    }
}

impl Coverage {
    pub(crate) fn and(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(path, count)| *self.0.entry(path).or_default() += count);
        self
    }

    pub(crate) fn assert_taken(&self, paths: &[(&str, &[&str])]) {
        for path in paths.iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind}{name}"))) {
            assert!(self.0.contains_key(&path), "no seed reached {path:?}");
        }
    }
}

pub(super) fn count(story: &Story, shared: &Shared) {
    let (turn, result) = (&story.turn, &story.result);
    let reach_if = |is_reached: bool, path: &str| is_reached.then(|| shared.reach(path));
    shared.reach("turns");
    shared.reach(format!("end: {}", result.status.as_str()));
    match (&result.error, result.stop_reason) {
        (Some(TurnError::Stopped(_)), Some(reason)) => shared.reach(format!("end: {reason}")),
        (Some(TurnError::CannotContinue(_)), _) => shared.reach("end: cannot continue"),
        _ => {}
    }
    reach_if(result.replayed, "replays");
    reach_if(result.resumed, "resumes");
    reach_if(turn.ran_under > turn.arrived_under, "followed a reload while it waited");
    reach_if(turn.notes.iter().any(|(_, note)| matches!(note, Note::Event(Event::Recovery(_)))), "recoveries");
    let moved = story.steps.iter().any(|it| it.has_acted() && Some(&it.entry.harness) != result.used_harness.as_ref());
    reach_if(moved && result.status == Status::Success, "finished on another harness after an action");
    for step in &story.steps {
        step.facts.kind.inspect(|kind| shared.reach(format!("move: {kind:?}")));
        if let Some(rule) = step.entry.skip {
            shared.reach(format!("skip: {rule:?}"));
            let is_stand_in = SoFar::new(story, 0).is_bound(step.model) && step.harness() == "pi";
            reach_if(is_stand_in, &format!("skip: the built-in, {rule:?}"));
            reach_if(step.whose() == Whose::FullPool, "skip: busy");
            reach_if(story.setup.switched_off == Some(step.harness()), "kill switch");
        }
        reach_if(step.failure() == Some(Reason::ToolLoop), "repeat: loop");
        reach_if(step.facts.got_new_token, "token: replaced");
        reach_if(step.failure() == Some(Reason::Auth) && step.whose() == Whose::Host, "token: not to be had");
        reach_if(step.facts.kind.is_none() && step.entry.omitted_tokens.is_some(), "compacted unasked");
    }
}
