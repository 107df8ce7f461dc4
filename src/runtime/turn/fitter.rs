//! Makes each request of a turn fit. It does the reading and asking that the pure `Views` call for.

use std::{cell::LazyCell, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{reading::read_history, request::ResolvedRequest};
use crate::{
    config::Route,
    harness::{Fit, Fitted, SharedTurn},
    policy::{AttemptReport, Choice, Compaction, Lead, ModelLimits, Views, estimate_overhead},
    runtime::core::Core,
    vocabulary::{AgentRunResult, Bill, Blame, Failure, FallbackKind, Message},
};

/// Writes what stands in for the messages that leave a view.
#[async_trait]
pub(super) trait Summarizer: Send + Sync {
    /// The lead, and what it cost. `history` is what the model has been shown before the prompt, if the
    /// host has a compactor to rewrite it.
    async fn lead(&self, compaction: &Compaction, history: Vec<Message>, candidate: usize) -> (Lead, Option<Bill>);
}

pub(super) struct Fitter {
    core: Arc<Core>,
    request: Arc<ResolvedRequest>,
    /// `None` in a dry run, which knows only the prompt and keeps nothing.
    turn: Option<Arc<SharedTurn>>,
    summarizer: Option<Box<dyn Summarizer>>,
    state: Mutex<State>,
}

struct State {
    views: Views,
    is_safe_mode: bool,
    /// The size of the messages of the latest request, if it was needed.
    sent: Option<usize>,
    /// What summaries have cost since the last report.
    summaries: Option<Bill>,
    /// What the attempt's requests leave out of the agent's settings.
    adjustments: Vec<String>,
}

impl Fitter {
    pub(super) fn new(
        core: &Arc<Core>,
        request: &Arc<ResolvedRequest>,
        views: Views,
        turn: Option<Arc<SharedTurn>>,
        summarizer: Option<Box<dyn Summarizer>>,
    ) -> Self {
        let state =
            Mutex::new(State { views, is_safe_mode: false, sent: None, summaries: None, adjustments: Vec::new() });
        Self { core: core.clone(), request: request.clone(), turn, summarizer, state }
    }

    /// The view for an attempt's first request.
    pub(super) async fn begin(&self, choice: &Choice, route: &Route) -> Result<Fitted, Failure> {
        let ignored = (!choice.harness.is_builtin()).then(|| self.request.adjustments_on(&choice.harness, route));
        let mut opened = self.with(|state, own| {
            state.is_safe_mode = choice.kind == Some(FallbackKind::SafeMode);
            let has_tools = || !state.is_safe_mode && self.request.tools_for(route.model()).next().is_some();
            state.adjustments = ignored.unwrap_or_else(|| route.adjustments(self.request.policy().thinking, has_tools));
            state.views.select(choice.candidate, choice.kind == Some(FallbackKind::Compaction), || self.limits(route));
            if state.is_safe_mode {
                state.views.open_bare(own);
                return Ok(());
            }
            state.views.open(own)
        });
        // This model needs more of the transcript than the last one did.
        while let Err(places) = opened {
            let history = Box::pin(read_history(&self.core, &self.request, places)).await?;
            opened = self.with(|state, own| {
                state.views.set_history(history);
                state.views.open(own)
            });
        }
        let fitted = self.fit(None).await?;
        if let Some(turn) = self.turn.as_ref().filter(|_| fitted.has_moved) {
            turn.check_budget().await?;
        }
        Ok(fitted)
    }

    /// Adds to an attempt's report what its view left out, and what could make a refused request pass.
    pub(super) fn complete(&self, report: &mut AttemptReport) {
        self.with(|state, own| {
            if let Some((size, tokens)) = state.sent.take().zip(report.last_request_tokens) {
                state.views.counted(size, tokens);
            }
            report.omitted_tokens = state.views.omitted_tokens();
            report.adjustments = std::mem::take(&mut state.adjustments);
            report.summaries = state.summaries.take();
            let refusal = report.failure.as_ref().filter(|it| it.blame != Some(Blame::Host) && !state.is_safe_mode);
            report.remedy = refusal.and_then(|failure| state.views.refused(failure, own));
        });
    }

    /// Has the session remember what the turn has learned.
    pub(super) fn conclude(&self, result: &AgentRunResult) {
        self.state.lock().views.conclude(result);
        self.remember();
    }

    fn limits(&self, route: &Route) -> ModelLimits {
        let policy = self.request.policy();
        let (request, model) = (self.request.clone(), route.model().clone());
        let overhead = move || estimate_overhead(request.policy().prompt_layers(), request.tools_for(&model));
        ModelLimits {
            model: route.model().clone(),
            window: route.context_window(),
            budget: policy.context_budget().into_iter().chain(route.context_tokens).min(),
            output_cap: route.max_tokens(),
            overhead: LazyCell::new(Box::new(overhead)),
            shrinks_for_window: self.request.snapshot.config.failover().max_compactions > 0,
        }
    }

    async fn compact(&self, compaction: Compaction) -> Result<(), Failure> {
        let (lead, bill) = match self.summarizer.as_ref().filter(|_| compaction.for_summary().is_some()) {
            Some(summarizer) => {
                let (history, candidate) = self.with(|State { views, .. }, _| {
                    (if self.core.compactor.is_some() { views.shown_history() } else { Vec::new() }, views.candidate())
                });
                summarizer.lead(&compaction, history, candidate).await
            }
            None => (Lead::Unchanged, None),
        };
        bill.into_iter().for_each(|bill| bill.add_to(&mut self.state.lock().summaries));
        // A summary that was cut off by the turn's end must not leave a gap for good.
        self.turn.iter().try_for_each(|turn| turn.stop.check())?;
        self.with(|state, own| state.views.compact(compaction, lead, own));
        self.remember();
        // The view now stands for the turn's messages so far, so none of them may be rolled back.
        let Some(turn) = &self.turn else { return Ok(()) };
        turn.journal.commit().await
    }

    fn remember(&self) {
        let Some(turn) = self.turn.as_ref().filter(|_| !self.request.is_cron()) else { return };
        let mut state = self.state.lock();
        let memory = state.views.memory();
        if turn.journal.read_session(|session| session.context != *memory) {
            turn.journal.change_session(|session| session.context.clone_from(memory));
        }
    }

    /// Calls `visit` with the state and the turn's own messages.
    fn with<T>(&self, visit: impl FnOnce(&mut State, &[Message]) -> T) -> T {
        let state = &mut *self.state.lock();
        match &self.turn {
            Some(turn) => turn.journal.read(|own| visit(state, own)),
            None => visit(state, std::slice::from_ref(&self.request.prompt)),
        }
    }
}

#[async_trait]
impl Fit for Fitter {
    async fn fit(&self, last_request_tokens: Option<u64>) -> Result<Fitted, Failure> {
        let compaction = self.with(|state, own| {
            if let Some((size, tokens)) = state.sent.zip(last_request_tokens) {
                state.views.counted(size, tokens);
            }
            state.sent = state.views.size(own);
            match state.sent {
                Some(size) if state.is_safe_mode => state.views.may_send(size).map(|()| None),
                Some(size) => state.views.compaction(size, own),
                None => Ok(None),
            }
        })?;
        let has_moved = compaction.is_some();
        if let Some(compaction) = compaction {
            Box::pin(self.compact(compaction)).await?;
            self.with(|state, own| state.sent = state.views.size(own));
        }
        let state = self.state.lock();
        Ok(Fitted {
            has_moved,
            view: state.views.view(),
            room_for_reply: state.sent.and_then(|size| state.views.room_for_reply(size)),
        })
    }
}
