//! A live turn from its place in the queue to its result.

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;

use super::{
    admission::{Admitted, Admitter, Start},
    driver::Driver,
    fitter::Fitter,
    live::Live,
    pauses::SharedPauses,
    reading::take_session,
    request::ResolvedRequest,
    summaries::Summaries,
};
use crate::{
    harness::{EventSink, Journal, MediaQueue, Meter, SharedTurn, Stop, Toolbox, release, spans},
    policy::{self, Fact, TurnState, Views},
    runtime::{
        Error, TurnRequest,
        core::Core,
        queue::{Purpose, Ticket},
    },
    vocabulary::{AgentRunResult, Clock, Event, Failure, Message, OpenState, Reason, Status, Timestamp},
};

/// How long a session stays locked for a harness that is still stopping its child.
const LINGER_LIMIT: Duration = Duration::from_secs(5);

/// A turn that has its place in the queue and has not started.
pub(crate) struct QueuedTurn {
    core: Arc<Core>,
    request: Arc<ResolvedRequest>,
    stream: Option<mpsc::Sender<Event>>,
    stop: Arc<Stop>,
    clock: Clock,
    arrived: Timestamp,
    span: tracing::Span,
    ticket: Ticket,
}

/// A turn that has been admitted.
struct Running {
    turn: Arc<SharedTurn>,
    fitter: Arc<Fitter>,
    is_resumed: bool,
}

impl QueuedTurn {
    pub(in crate::runtime) fn new(
        core: &Arc<Core>,
        request: TurnRequest,
        stream: Option<mpsc::Sender<Event>>,
    ) -> Result<Self, Error> {
        let request = Arc::new(ResolvedRequest::new(core.snapshot.load_full(), request)?);
        if request.prompt.parts().is_empty() && request.original.resumes.is_none() {
            return Err(Error::InvalidRequest("the prompt is empty".into()));
        }
        let policy = request.policy();
        let stop = Arc::new(Stop::new(request.timeout.map(|timeout| request.context.arrived + timeout)));
        let purpose = if request.original.parent.is_some() { Purpose::Subagent } else { Purpose::Turn };
        let ticket = core.queues.join(policy.session(), &stop, policy.limits.queued_turns, purpose)?;
        let content = core.hooks.captures_content.then_some(&request.snapshot.scrubber);
        let (span, clock) = (spans::turn(policy, &request.prompt, content), core.clock.synchronized());
        Ok(Self { core: core.clone(), request, stream, stop, clock, arrived: clock.now(), span, ticket })
    }

    pub(crate) fn stop(&self) -> Arc<Stop> {
        self.stop.clone()
    }

    /// This future must run to its end, so that the journal is closed. Cancel it through its `Stop`.
    pub(crate) fn run(mut self) -> BoxFuture<'static, Arc<AgentRunResult>> {
        spans::within(self.span.clone(), Box::pin(async move { self.conclude().await }))
    }

    async fn conclude(&mut self) -> Arc<AgentRunResult> {
        // Host code that panics must not leave a stream without its end.
        let result = AssertUnwindSafe(self.admit_and_run()).catch_unwind().await;
        let result = result.unwrap_or_else(|_| Err(Failure::new(Reason::HostError, "the host's code panicked")));
        let result = result.unwrap_or_else(|failure| Arc::new(self.summarized(self.request.refusal(failure), false)));
        let content = self.core.hooks.captures_content.then_some(&self.request.snapshot.scrubber);
        spans::turn_ended(&self.span, &result, content);
        if !self.core.observers.is_empty() {
            self.events().observe(&Event::End(result.clone()));
        }
        result
    }

    /// `Err` if the turn was not admitted.
    async fn admit_and_run(&mut self) -> Result<Arc<AgentRunResult>, Failure> {
        // Boxed, so that a running turn does not keep the space that its admission took.
        Ok(match Box::pin(self.admit()).await? {
            ControlFlow::Continue(running) => self.execute(running).await,
            ControlFlow::Break(result) => result,
        })
    }

    /// Takes the session, and readies the turn or gives the result of a request that runs nothing.
    async fn admit(&mut self) -> Result<ControlFlow<Arc<AgentRunResult>, Running>, Failure> {
        self.stop.check()?;
        let (mut lock, seen) = self.stop.guard(take_session(&self.core, &self.request, &mut self.ticket)).await??;
        // A turn that the new configuration would refuse runs as it was accepted.
        let _ = self.request.follow(&self.core.snapshot.load());
        if self.request.has_tool_sources() {
            // The admission sees a stop too, and frees the lock.
            let _ = self.stop.guard(Box::pin(self.request.gather_tools())).await;
        }
        let (core, stop, clock, arrived) = (&*self.core, &*self.stop, self.clock, self.arrived);
        let admitted = Admitter { core, stop, lock: &mut *lock, clock, arrived }.admit(&mut self.request, seen).await;
        let Start { opening, history, session, earlier } = match admitted {
            Ok(Admitted::Run(start)) => *start,
            Ok(Admitted::Replay(result)) => {
                release(lock).await;
                return Ok(ControlFlow::Break(Arc::new(Box::pin(self.replay(*result)).await)));
            }
            Ok(Admitted::Told { result, has_acted }) => {
                release(lock).await;
                return Ok(ControlFlow::Break(Arc::new(self.summarized(*result, has_acted))));
            }
            Err(failure) => {
                release(lock).await;
                return Err(failure);
            }
        };
        let memory = if self.request.is_cron() { Default::default() } else { session.context.clone() };
        let views = Views::new(history, opening.retried.clone(), memory);
        let spend = earlier.as_ref().map(|earlier| earlier.spend);
        let turn = Arc::new(SharedTurn {
            context: self.request.context.clone(),
            hooks: self.core.hooks.clone(),
            toolbox: Toolbox(self.request.tools.clone()),
            stop: self.stop.clone(),
            events: self.events(),
            media: MediaQueue::default(),
            meter: Arc::new(Meter::starting_at(spend.unwrap_or_default())),
            journal: Journal::new(lock, opening, self.request.clone(), session, self.clock),
            scrubber: self.request.snapshot.scrubber.clone().into(),
            clock: self.clock,
            lingering: OnceLock::new(),
        });
        earlier.into_iter().for_each(|earlier| turn.media.hold(earlier.undelivered));
        let (core, request) = (&self.core, &self.request);
        let summaries =
            Summaries { core: core.clone(), request: request.clone(), turn: turn.clone(), span: self.span.clone() };
        let fitter = Arc::new(Fitter::new(core, request, views, Some(turn.clone()), Some(Box::new(summaries))));
        Ok(ControlFlow::Continue(Running { turn, fitter, is_resumed: spend.is_some() }))
    }

    async fn execute(&self, Running { ref turn, fitter, is_resumed }: Running) -> Arc<AgentRunResult> {
        let (core, request, journal) = (&self.core, &self.request, &turn.journal);
        let mut driver = {
            let resumed = is_resumed.then(|| turn.meter.spend());
            let unsettled = if is_resumed { journal.resume() } else { Vec::new() };
            let pauses = SharedPauses::live(core, request.snapshot.config.failover());
            let live = Live::new(core, request, turn, &self.span, fitter.clone(), unsettled);
            journal.read_session(|session| Driver::new(core, request, session, self.arrived, resumed, pauses, live))
        };
        self.ticket.attach(turn);
        match journal.commit().await {
            Ok(()) => driver.drive().await,
            Err(failure) => drop(driver.state.apply(Fact::Stopped(failure), self.clock.now())),
        }
        let state = &mut driver.state;
        let mut result = self.close(state, turn, &fitter);
        if let Err(failure) = journal.commit().await {
            state.apply(Fact::Stopped(failure), self.clock.now());
            // What the store did take stands, and any gateway can go on from there.
            let open = journal.is_left_open().then_some(OpenState::Interrupted);
            let status = if open.is_some() { Status::Partial } else { state.result().status };
            let stopped = AgentRunResult { open, status, ..with_journal(state.result(), turn) };
            result = Arc::new(self.summarized(stopped, state.has_acted()));
        }
        if let Some(lingering) = turn.lingering.get() {
            lingering.close();
            let _ = Box::pin(tokio::time::timeout(LINGER_LIMIT, lingering.wait())).await;
        }
        journal.release().await;
        if !result.media.is_empty() {
            Box::pin(turn.media.deliver(&turn.events)).await;
        }
        for call in &result.pending {
            Box::pin(turn.events.emit(Event::ApprovalNeeded(Arc::new(call.clone())))).await;
        }
        result
    }

    /// Leaves in the journal what the turn's last write is to store, and gives the result that it stands for.
    fn close(&self, state: &TurnState, turn: &SharedTurn, fitter: &Fitter) -> Arc<AgentRunResult> {
        let (result, journal) = (state.result(), &turn.journal);
        if let Some(fragment) = state.fragment() {
            journal.add_reply(Message::assistant(fragment).interrupted());
        }
        journal.wind_up(result.open.is_some());
        let mut result = with_journal(result, turn);
        result.output = self.request.policy().output.as_ref().and_then(|it| it.read(&result.final_response).ok());
        result.warnings = self.request.tool_warnings();
        fitter.conclude(&result);
        journal.conclude(&mut result, turn.meter.spend());
        let result = Arc::new(self.summarized(result, state.has_acted()));
        journal.close_reservation(&result);
        result
    }

    /// A host that renders only events still gets the first answer.
    async fn replay(&self, result: AgentRunResult) -> AgentRunResult {
        let text = (!result.final_response.is_empty()).then(|| Event::Text(result.final_response.clone()));
        let events = self.events();
        for event in text.into_iter().chain(result.media.iter().cloned().map(Event::Media)) {
            events.send(event).await;
        }
        AgentRunResult { replayed: true, ..result }
    }

    fn summarized(&self, mut result: AgentRunResult, has_acted: bool) -> AgentRunResult {
        if result.status != Status::Success {
            result.error_summary = Some(policy::summary(&result, has_acted));
            if let Some(reword) = &self.core.error_summary {
                match catch_unwind(AssertUnwindSafe(|| reword(&result, &self.request.context))) {
                    Ok(summary) => result.error_summary = Some(summary),
                    Err(_) => tracing::error!("the host's error summary panicked, so the default wording stands"),
                }
            }
        }
        result
    }

    fn events(&self) -> EventSink {
        EventSink::new(
            self.core.observers.clone(),
            self.stream.clone(),
            self.request.context.clone(),
            self.stop.clone(),
        )
    }
}

/// The state's result, completed from the journal.
fn with_journal(result: AgentRunResult, turn: &SharedTurn) -> AgentRunResult {
    let said = |message: &&Message| !message.parts().is_empty();
    let messages: Vec<_> = turn.journal.read(|messages| messages.iter().filter(said).cloned().collect());
    let redacted = messages.iter().any(|message| message.redacted);
    AgentRunResult { messages, redacted, media: turn.media.all(), ..result }
}
