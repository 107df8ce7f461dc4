//! Has the host's compactor, or else a model, write what stands in for the messages that leave a view.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures::FutureExt;
use tokio::time::Instant;

use super::{
    driver::Driver,
    fitter::{Fitter, Summarizer},
    live::Live,
    pauses::SharedPauses,
    request::ResolvedRequest,
};
use crate::{
    harness::{EventSink, Journal, SharedTurn, Toolbox},
    host::{Compactor, SessionLock, StoreError, Write},
    policy::{Compaction, History, Lead, Opening, Record, Views, summary_prompt},
    runtime::{
        core::Core,
        eviction::reset_harnesses,
        snapshot::{Chain, Link},
    },
    vocabulary::{AgentRunResult, Bill, Event, HostError, Message, Reason, SessionState, StepUsage},
};

/// The time that models get for a summary, beyond their time to a first output.
const WRITING_TIME: Duration = Duration::from_secs(180);
/// The limit in a turn without a deadline.
const LONGEST_TIME: Duration = Duration::from_secs(3600);

pub(super) struct Summaries {
    pub(super) core: Arc<Core>,
    pub(super) request: Arc<ResolvedRequest>,
    pub(super) turn: Arc<SharedTurn>,
    pub(super) span: tracing::Span,
}

#[async_trait]
impl Summarizer for Summaries {
    async fn lead(&self, compaction: &Compaction, history: Vec<Message>, candidate: usize) -> (Lead, Option<Bill>) {
        let chain = self.turn.journal.read_session(|session| self.request.chain_for(session));
        let first_output = |link: &Link| link.route.timeouts().first_output;
        let max_tokens = compaction.for_summary().filter(|tokens| *tokens > 0 && !compaction.to_summarize.is_empty());
        let agent = self.request.snapshot.agent(self.request.policy().agent()).ok();
        let (lead, bill) =
            match (&self.core.compactor, max_tokens.filter(|_| agent.is_some_and(|agent| agent.summarizes))) {
                (Some(compactor), max_tokens) => {
                    let time = self.at_most(chain.get(candidate).map(first_output).unwrap_or_default());
                    (self.ask_host(&**compactor, compaction, &history, max_tokens, time).await, None)
                }
                (None, Some(max_tokens)) => {
                    // The model that the turn is on comes first, since the ones before it have failed.
                    let (failed, rest) = chain.split_at(candidate.min(chain.len()));
                    let chosen =
                        agent.and_then(|agent| self.request.snapshot.link(agent, agent.summary_model.as_ref()?).ok());
                    let room =
                        chosen.as_ref().and_then(|link| link.route.context_window()).map(|window| window as usize / 2);
                    let record = Record::new(&compaction.to_summarize, max_tokens, room.unwrap_or(compaction.room));
                    let chain: Chain =
                        chosen.map_or_else(|| rest.iter().chain(failed).cloned().collect(), |link| [link].into());
                    let time =
                        self.at_most(chain.iter().map(first_output).fold(WRITING_TIME, Duration::saturating_add));
                    self.ask_models(&record, max_tokens, &chain, Instant::now() + time).await
                }
                (None, None) => (None, None),
            };
        (lead.unwrap_or(Lead::Unchanged), bill)
    }
}

impl Summaries {
    /// The turn keeps at least half of its time for the answer.
    fn at_most(&self, time: Duration) -> Duration {
        let left = self.turn.stop.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        time.min(left.map_or(LONGEST_TIME, |left| left / 2))
    }

    /// Rolls a summary over the record's pieces, for as long as a model answers.
    async fn ask_models(
        &self,
        record: &Record,
        max_tokens: usize,
        chain: &Chain,
        end: Instant,
    ) -> (Option<Lead>, Option<Bill>) {
        let (mut summary, mut total) = (None, None);
        for piece in &record.pieces {
            let (prompt, time) =
                (summary_prompt(summary.as_deref(), piece, max_tokens), end.saturating_duration_since(Instant::now()));
            match self.ask_model(prompt, chain.clone(), time, &mut total).await {
                Some(next) => summary = Some(next),
                None => return (summary.map(Lead::PartialSummary), total),
            }
        }
        (summary.map(if record.is_whole { Lead::Summary } else { Lead::PartialSummary }), total)
    }

    async fn ask_host(
        &self,
        compactor: &dyn Compactor,
        compaction: &Compaction,
        history: &[Message],
        max_tokens: Option<usize>,
        time: Duration,
    ) -> Option<Lead> {
        let (context, scrubber) = (&self.turn.context, self.turn.scrubber.read().clone());
        if !history.is_empty()
            && let Some(rewritten) =
                self.within(time, async { compactor.rewrite(history, compaction.for_history(), context).await }).await
        {
            return Some(Lead::Rewritten(rewritten.into_iter().map(|message| message.scrubbed(&scrubber)).collect()));
        }
        let max_tokens = max_tokens?;
        let summary =
            self.within(time, async { compactor.summarize(&compaction.to_summarize, max_tokens, context).await });
        let summary = summary.await.filter(|summary| !summary.trim().is_empty())?;
        Some(Lead::Summary(scrubber.scrub(&summary).into_owned()))
    }

    async fn within<T>(&self, time: Duration, answer: impl Future<Output = Result<Option<T>, HostError>>) -> Option<T> {
        let answer = tokio::time::timeout(time, AssertUnwindSafe(answer).catch_unwind());
        let Ok(Ok(Ok(Ok(answer)))) = self.turn.stop.guard(answer).await else {
            tracing::warn!("the host's compactor failed or was too slow, so the default rules apply");
            return None;
        };
        answer
    }

    async fn ask_model(
        &self,
        prompt: String,
        chain: Chain,
        time: Duration,
        total: &mut Option<Bill>,
    ) -> Option<String> {
        let result = match self.request.for_summary(prompt, chain, time) {
            Ok(request) => self.run(Arc::new(request)).await,
            Err(error) => {
                tracing::warn!(%error, "no summary could be asked for, so a note stands in for it");
                return None;
            }
        };
        for (entry, usage) in result.debug_trace.iter().filter_map(|entry| Some((entry, entry.usage?))) {
            Bill { usage, cost: entry.cost_usd }.add_to(total);
            let step = StepUsage { model: entry.model.clone(), usage, cost_usd: entry.cost_usd };
            self.turn.events.emit(Event::Usage(Arc::new(step))).await;
        }
        if let Some(error) = result.error.filter(|_| result.stop_reason != Some(Reason::OutputLimit)) {
            tracing::warn!(%error, "no model wrote a summary, so a note stands in for it");
            return None;
        }
        Some(result.final_response).filter(|summary| !summary.trim().is_empty())
    }

    /// Runs the request as a turn of its own, which falls back like any other and is stored nowhere.
    async fn run(&self, request: Arc<ResolvedRequest>) -> AgentRunResult {
        let (core, parent) = (&self.core, &self.turn);
        let session = SessionState { pin: parent.journal.read_session(|it| it.pin.clone()), ..SessionState::default() };
        let stop = Arc::new(parent.stop.child(request.timeout.map(|time| Instant::now() + time)));
        let opening = Opening::new(request.policy().turn_id().clone(), request.prompt.clone());
        let turn = Arc::new(SharedTurn {
            context: request.context.clone(),
            hooks: parent.hooks.clone(),
            toolbox: Toolbox(request.tools.clone()),
            events: EventSink::new(Arc::default(), None, request.context.clone(), stop.clone()),
            stop,
            media: Default::default(),
            meter: parent.meter.clone(),
            journal: Journal::new(Box::new(Unstored), opening, request.clone(), session.clone(), parent.clock),
            scrubber: parent.scrubber.read().clone().into(),
            clock: parent.clock,
            lingering: OnceLock::new(),
        });
        let views = Views::new(History::default(), None, Default::default());
        let fitter = Arc::new(Fitter::new(core, &request, views, Some(turn.clone()), None));
        let pauses = SharedPauses::live(core, request.snapshot.config.failover());
        let live = Live::new(core, &request, &turn, &self.span, fitter, Vec::new());
        let mut driver = Driver::new(core, &request, &session, turn.clock.now(), None, pauses, live);
        driver.drive().await;
        let result = driver.state.result();
        if result.debug_trace.iter().any(|entry| !entry.harness.is_builtin()) {
            let session = turn.journal.read_session(SessionState::clone);
            reset_harnesses(&request.snapshot, request.policy().session(), &session).await;
        }
        result
    }
}

/// The lock on a session that exists only for one summary.
struct Unstored;

#[async_trait]
impl SessionLock for Unstored {
    async fn write(&mut self, _: Write<'_>) -> Result<(), StoreError> {
        Ok(())
    }

    async fn release(self: Box<Self>) {}
}
