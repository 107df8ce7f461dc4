//! Turns whose gateway is struck and whose clients never come back, so that only a recovery task can finish them.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use remount::{PendingCall, Reason, Status};
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    Checks, Outcome,
    errand::{Errand, Wish, result_of},
    fleet::Addresses,
    world::{Caught, Trap, World},
};

const TAKEN_UP_WITHIN: Duration = Duration::from_secs(15);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(60);
/// Just past half of the gateway's default grace, from when it starts no tool.
const LATE_IN_THE_GRACE: Duration = Duration::from_secs(12);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blow {
    Kill,
    Freeze,
    Deploy,
}

/// Where a turn is when its gateway is struck.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Its tool has had an effect that the journal lacks.
    InTool,
    /// Its tool's result is stored, and the answer is half streamed.
    InAnswer,
    /// It waits for an approval, which then goes to another gateway.
    Waiting,
    /// Its model is writing a call. It has no record yet, so it outlives only a deploy.
    InCall,
}

/// Turns that are held on one gateway.
pub(crate) struct Hostages<'a> {
    world: &'a World,
    addresses: Addresses,
    gateway: usize,
    blow: Blow,
    turns: Vec<Hostage>,
}

struct Hostage {
    errand: Errand,
    stage: Stage,
    hold: Hold,
    /// Fires when a model is next asked for the turn's answer.
    answering: oneshot::Receiver<Caught>,
}

enum Hold {
    /// With the client's request, which gives the time that it ended.
    Running(Caught, JoinHandle<Instant>),
    Pending(PendingCall),
}

pub(crate) struct Orphan {
    pub(crate) errand: Errand,
    blow: Blow,
    stage: Stage,
    /// From when it lost its gateway until another asked a model for its answer.
    delay: Option<Duration>,
}

impl<'a> Hostages<'a> {
    pub(crate) async fn take(
        world: &'a World,
        addresses: Addresses,
        gateway: usize,
        blow: Blow,
        count: usize,
    ) -> Outcome<Self> {
        let stages = [Stage::InTool, Stage::InAnswer, Stage::Waiting, Stage::InCall].into_iter();
        let stages = stages.filter(|stage| *stage != Stage::InCall || blow == Blow::Deploy).cycle();
        let this = Self { world, addresses, gateway, blow, turns: Vec::new() };
        let turns = try_join_all((0..count).zip(stages).map(|(number, stage)| this.bring(number, stage))).await?;
        Ok(Self { turns, ..this })
    }

    async fn bring(&self, number: usize, stage: Stage) -> Outcome<Hostage> {
        let name = format!("{:?}-{stage:?}-{number}", self.blow);
        let prompt = if stage == Stage::Waiting { Wish::Refund } else { Wish::Charge }.prompt(&name);
        let errand = Errand::new("orphans", name, prompt.clone());
        // A turn that runs out of fallbacks is not open, and only its client could go on with it.
        self.world.spare(&prompt);
        let request = || errand.request(&self.addresses, self.gateway);
        let trap = match stage {
            Stage::InTool => Some(Trap::Tool(prompt.clone())),
            Stage::InAnswer => Some(Trap::Answer(prompt.clone())),
            Stage::InCall => Some(Trap::Call(prompt.clone())),
            Stage::Waiting => None,
        };
        let hold = if let Some(trap) = trap {
            let (caught, request) = (self.world.set(trap), request());
            let mut ended = tokio::spawn(async move {
                _ = request.send().await;
                Instant::now()
            });
            tokio::select! {
                caught = caught => Hold::Running(caught?, ended),
                _ = &mut ended => return Err(format!("{prompt} ended before it could be held").into()),
            }
        } else {
            Hold::Pending(result_of(request()).await?.pending.pop().ok_or("a refund did not wait for approval")?)
        };
        Ok(Hostage { answering: self.world.set(Trap::Answer(prompt)), errand, stage, hold })
    }

    /// Call it as the gateway is struck. It resolves once other gateways have taken up every turn.
    pub(crate) async fn abandon(mut self) -> Outcome<Vec<Orphan>> {
        let (struck, turns) = (Instant::now(), std::mem::take(&mut self.turns));
        try_join_all(turns.into_iter().map(|turn| self.watch(turn, struck))).await
    }

    async fn watch(&self, Hostage { errand, stage, hold, answering }: Hostage, struck: Instant) -> Outcome<Orphan> {
        let (mut orphaned, mut held) = (struck, None);
        match hold {
            Hold::Pending(call) => errand.decide(&call, self.world, &self.addresses, self.gateway + 1).await?,
            Hold::Running(caught, ended) => {
                held = Some(caught);
                if stage == Stage::InCall {
                    sleep(LATE_IN_THE_GRACE).await;
                    held = None;
                }
                // A gateway that is shutting down still has the turn, until it says otherwise.
                if self.blow == Blow::Deploy {
                    orphaned = ended.await?;
                }
            }
        }
        let answering = timeout(GIVEN_UP_AFTER, answering).await.ok().transpose()?;
        drop(held);
        let delay = answering.map(|caught| caught.at.saturating_duration_since(orphaned));
        Ok(Orphan { errand, blow: self.blow, stage, delay })
    }
}

pub(crate) async fn check(
    orphans: &[Orphan],
    addresses: &Addresses,
    world: &World,
    checks: &mut Checks,
) -> Outcome<()> {
    let late = orphans.iter().filter(|orphan| orphan.delay.is_none_or(|delay| delay > TAKEN_UP_WITHIN));
    let late = late.map(|Orphan { errand, delay, .. }| format!("{}: {delay:.1?}", errand.prompt));
    checks.that("every orphaned turn is taken up within 15 s", late);
    for blow in [Blow::Kill, Blow::Freeze, Blow::Deploy] {
        let delays = Vec::from_iter(orphans.iter().filter(|orphan| orphan.blow == blow).filter_map(|it| it.delay));
        let slowest = delays.iter().max().copied().unwrap_or_default();
        println!("         {blow:?}: {} turns, the slowest after {slowest:.1?}", delays.len());
    }

    let (mut wrong, effects) = (Vec::new(), world.effects());
    for Orphan { errand, stage, .. } in orphans {
        let expected = match stage {
            Stage::InTool => (Status::Partial, Some(Reason::OutcomeUnknown)),
            _ => (Status::Success, None),
        };
        // A turn that no recovery task had finished would be resumed by this, and so have no first result.
        let repeat = result_of(errand.request(addresses, 0)).await?;
        let (prompt, runs) = (&errand.prompt, effects.get(&errand.prompt));
        let is_right = repeat.first_result.as_ref().is_some_and(|first| {
            let is_answered = first.resumed && first.final_response == crate::world::reply(&prompt.to_string(), 0);
            is_answered && (first.status, first.stop_reason) == expected && runs == Some(&1)
        });
        if !is_right {
            wrong.push(format!("{prompt} ran its tool {runs:?} times, and got {}", serde_json::to_string(&repeat)?));
        }
    }
    checks.that("recovery alone answers them, and as outcome_unknown only those struck in a tool", wrong);
    Ok(())
}
