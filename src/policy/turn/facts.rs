//! What goes into and comes out of a [`TurnState`](super::TurnState).

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    candidate::Candidate,
    log::{Choice, Entry},
    result::Ending,
    session::SessionChange,
};
use crate::{
    config::Failover,
    policy::{KeySlot, PauseRecords, PauseUpdate, Progress, Remedy},
    vocabulary::{Bill, Event, Failure, Fallback, HarnessId, SessionId, Spend, Tags, Target, Timestamp, TurnId},
};

/// What is fixed when a turn is admitted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TurnSetup {
    pub(crate) turn: TurnId,
    pub(crate) session: SessionId,
    pub(crate) settings: Failover,
    /// How many models of the chain may be used.
    pub(crate) chain_length: usize,
    /// Where in the chain the session's auto override points.
    pub(crate) preferred: Option<usize>,
    pub(crate) arrived: Timestamp,
    pub(crate) timeout: Option<Duration>,
    pub(crate) single_attempt: bool,
    pub(crate) accepts_discard: bool,
    pub(crate) is_cron: bool,
    /// What its earlier runs have spent, if the turn is being resumed.
    pub(crate) resumed: Option<Spend>,
}

impl TurnSetup {
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.timeout.map(|timeout| self.arrived + timeout)
    }
}

/// What the turn is to do next.
#[derive(Debug)]
pub(crate) enum Decision {
    /// Settle the calls that an earlier run of the turn has left without a result.
    FinishStep,
    /// Select the harness of this model of the chain, list its keys and read their pauses.
    Resolve(usize),
    Attempt(Arc<PlannedAttempt>),
    /// Wait a moment for the verdict of another turn's probe, and read the pauses of `key` again.
    AwaitProbe {
        key: KeySlot,
        claim: Timestamp,
        wait: Duration,
    },
    /// There is nothing to do but to tell the state this, such as a skip.
    Record(Fact),
    /// The result is ready.
    Done,
}

/// An attempt that the turn has decided on.
#[derive(Debug)]
pub(crate) struct PlannedAttempt {
    pub(crate) choice: Choice,
    pub(crate) target: Arc<Target>,
    pub(crate) key: KeySlot,
    /// The move that it is, unless it is the turn's first choice.
    pub(crate) fallback: Option<Arc<Fallback>>,
    /// Whether the host's guards may veto that move.
    pub(crate) needs_consent: bool,
    /// The harness whose failed instance is to be disposed of first.
    pub(crate) replaces: Option<HarnessId>,
    /// For how long a probe keeps others away.
    pub(crate) probe_time: Duration,
    pub(crate) keeps_connection: bool,
    /// Whether it may offer read-only tools alone.
    pub(crate) only_reads: bool,
    /// Whether something else is untried, so that its harness need not wait for room.
    pub(crate) has_alternative: bool,
    /// The turn's tags once it has started.
    pub(crate) tags: Tags,
}

/// Something that has happened.
#[derive(Debug)]
pub(crate) enum Fact {
    StepFinished(Box<StepReport>),
    Resolved(Box<Candidate>),
    /// These are all the records that the turn has read or written.
    Pauses(PauseRecords),
    Skipped(Entry),
    /// The host refused this attempt, for this reason.
    Vetoed(Choice, String),
    /// The turn has waited a moment for the probe with this claim.
    AwaitedProbe(Timestamp),
    /// The attempt begins. It has this claim, if it is a probe.
    AttemptStarted(Arc<PlannedAttempt>, Option<Timestamp>),
    AttemptEnded(Box<AttemptReport>),
    /// Nothing is left that the turn may try.
    GaveUp(Ending),
    /// The turn was cancelled or ran out of time, or the host's code or store failed.
    Stopped(Failure),
}

/// How the settling of a resumed turn's calls went.
#[derive(Debug, Default)]
pub(crate) struct StepReport {
    /// What has stopped or suspended the turn.
    pub(crate) failure: Option<Failure>,
    pub(crate) progress: Progress,
    /// The reply with which a tool has ended the turn.
    pub(crate) final_reply: Option<String>,
}

/// How an attempt went.
#[derive(Debug, Default)]
pub(crate) struct AttemptReport {
    /// `None` if it answered in full.
    pub(crate) failure: Option<Failure>,
    /// The reply, also one that the output cap cut. After another failure, the streamed text that is not stored.
    pub(crate) text: String,
    /// Whether the host is showing that text to someone.
    pub(crate) is_watched: bool,
    pub(crate) bill: Option<Bill>,
    /// The bill of the summaries that were written for it.
    pub(crate) summaries: Option<Bill>,
    /// The provider's count of the latest request, if that held just the view.
    pub(crate) last_request_tokens: Option<u64>,
    pub(crate) elapsed: Duration,
    /// What the whole turn has done by now.
    pub(crate) progress: Progress,
    pub(crate) completed_a_step: bool,
    pub(crate) steps_with_calls: usize,
    /// How long the model request that was under way at its end had taken.
    pub(crate) open_request: Duration,
    pub(crate) remedy: Option<Remedy>,
    pub(crate) omitted_tokens: Option<u64>,
    pub(crate) adjustments: Vec<String>,
}

/// What the world is to be told of a fact, in this order.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) pauses: Option<PauseUpdate>,
    pub(crate) session: Vec<SessionChange>,
    pub(crate) events: Vec<Event>,
}
