use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    attempt::{AttemptState, Hold, ModelStep, Resumed, threads},
    gate::{self, AnnouncedAction, CallOrder, NativeAction, Permission},
};
use crate::{
    plan::RuntimePlan,
    policy::ErrorResponse,
    vocabulary::{Event, Failure, Media, Message, NativePin, PlanStep, Secret, ToolCall, ToolResult, Usage},
};

/// A harness's handle on one attempt: its plan, its conversation, and the only way to the host.
///
/// For each model step a harness does these, in order:
///
/// 1. It reads [`messages`](Self::messages) and the [`credential`](Self::credential), and asks the model.
/// 2. It reports the output as it arrives: [`text`](Self::text), [`reasoning`](Self::reasoning) and so on.
/// 3. It [adds the usage](Self::add_usage), and hands the step's calls to [`call_tools`](Self::call_tools).
///    A step without calls is the answer, and the harness returns.
///
/// Clones are cheap. When the attempt ends the handle is revoked, and its methods fail from then
/// on; a harness passes such a [`Failure`] up with `?`. [`AgentHarness`](super::AgentHarness) has an example.
#[derive(Debug, Clone)]
pub struct Attempt {
    state: Arc<AttemptState>,
    order: Arc<CallOrder>,
}

/// What the attempt is given.
impl Attempt {
    pub(super) fn new(state: Arc<AttemptState>) -> Self {
        Self { state, order: Arc::default() }
    }

    /// The plan.
    pub fn plan(&self) -> &RuntimePlan {
        self.state.plan()
    }

    /// The conversation so far, [projected](crate::plan::Transcript::project) for the provider.
    ///
    /// It ends with the user's message, or with tool results: those of this attempt's last step,
    /// or those of an earlier attempt that this one must continue from. The runtime compacts it between steps,
    /// so read it anew for each.
    pub fn messages(&self) -> Vec<Message> {
        let view = self.state.requests.hand_out_view();
        self.state.turn().journal.read(|own| self.plan().transcript().project(view.of(own)))
    }

    /// As [`messages`](Self::messages), without projecting again what the last request has `shown`.
    #[cfg(feature = "builtin")]
    pub(crate) fn messages_after<'a>(&self, shown: &'a mut super::attempt::Shown) -> &'a [Message] {
        shown.next(&self.state)
    }

    /// The key for the next model request: the plan's, or what the host replaced it with as it neared its end.
    pub async fn credential(&self) -> Result<Option<Secret>, Failure> {
        match &self.state.life.setup.host_key {
            Some(key) if self.state.life.has_had_a_step() => {
                let _hold = self.hold();
                Box::pin(key.secret(self.state.turn())).await.map(Some)
            }
            _ => Ok(self.plan().credential().cloned()),
        }
    }

    /// Whether the turn has something else that it has not tried. If so, a harness that would have to
    /// wait for room returns [`Failure::harness_busy`] instead.
    pub fn has_alternative(&self) -> bool {
        self.state.life.setup.has_alternative
    }

    /// Reads a provider's error by the host's classifiers, then by the built-in rules.
    pub fn classify(&self, response: ErrorResponse<'_>) -> Failure {
        let turn = self.state.turn();
        let response = response.received_at(turn.clock.now());
        let mut classifiers = turn.hooks.classifiers.iter();
        let by_host = classifiers.find_map(|it| catch_unwind(AssertUnwindSafe(|| it.classify(&response))).ok()?);
        let mut failure = by_host.unwrap_or_else(|| response.classify()).relayed();
        failure.status = failure.status.or(response.status());
        failure.request_id = failure.request_id.or_else(|| response.request_id().map(Into::into));
        failure
    }

    /// Keeps a secret that the harness has fetched out of all that the turn shows.
    #[cfg(any(feature = "aws", feature = "gcp"))]
    pub(crate) fn hide(&self, secret: &Secret) {
        self.state.turn().scrubber.write().add(secret);
    }
}

/// The model's output. The journal keeps it in the order in which it is reported.
impl Attempt {
    /// Reports more of the reply. It waits while the host's consumer is behind.
    pub async fn text(&self, delta: &str) -> Result<(), Failure> {
        self.state.output.text(delta).await
    }

    /// Reports more of what the model says about its work, where the provider tells that from the reply.
    pub async fn commentary(&self, delta: &str) -> Result<(), Failure> {
        self.state.output.commentary(delta).await
    }

    /// Says that `text`, which this step has reported as part of the reply, was commentary. It leaves the
    /// answer, though a host that streams has had it as text.
    pub fn recast_as_commentary(&self, text: &str) -> Result<(), Failure> {
        self.state.output.recast_as_commentary(text)
    }

    /// Reports that a block of thinking has opened. Until the model moves on, it may be as silent as a
    /// reasoning model.
    pub fn begin_thinking(&self) -> Result<(), Failure> {
        self.state.output.begin_thinking()
    }

    /// Reports more of the model's reasoning.
    pub async fn reasoning(&self, delta: &str) -> Result<(), Failure> {
        self.state.output.reasoning(delta).await
    }

    /// Ends a block of reasoning, which may be empty, with what the provider needs to take it back.
    pub fn sign_reasoning(&self, signature: impl Into<String>) -> Result<(), Failure> {
        self.state.output.sign_reasoning(signature.into())
    }

    /// Says that all that this step has reported as the reply was reasoning.
    #[cfg(feature = "builtin")]
    pub(crate) fn recast_as_reasoning(&self) {
        self.state.output.recast_as_reasoning();
    }

    /// Reports that the reasoning which ends this step came before the rest, though it is reported after it.
    #[cfg(feature = "builtin")]
    pub(crate) fn note_late_reasoning(&self) {
        self.state.output.note_late_reasoning();
    }

    /// Reports that the step's next call stands here among its text and reasoning. Unmarked calls come last.
    pub fn mark_call(&self) -> Result<(), Failure> {
        self.state.output.mark_call()
    }

    /// Reports more of the JSON text of the step's call at `index`, for a host that shows calls as they are written.
    /// It counts as [progress](Self::progress). The whole call still goes to [`call_tools`](Self::call_tools).
    pub async fn arguments(&self, index: usize, id: &str, name: &str, delta: &str) -> Result<(), Failure> {
        self.state.output.arguments(index, id, name, delta).await
    }

    /// Reports the harness's plan, whole.
    pub async fn update_plan(&self, mut steps: Vec<PlanStep>) -> Result<(), Failure> {
        self.state.output.note_plan(steps.iter().map(|step| step.text.len()).sum(), !steps.is_empty())?;
        for step in &mut steps {
            self.state.turn().scrubber.read().scrub_string(&mut step.text);
        }
        let _hold = self.hold();
        self.state.turn().events.emit(Event::Plan(steps)).await;
        Ok(())
    }

    /// Adds a file to the reply.
    pub fn media(&self, media: Media) -> Result<(), Failure> {
        self.state.output.media(media)
    }

    /// Reports `bytes` of output that is neither text nor reasoning, such as part of a tool call.
    ///
    /// Like them it shows that the model is alive, and counts towards the limit on a reply.
    /// Keep-alives are not output.
    pub fn progress(&self, bytes: usize) -> Result<(), Failure> {
        self.state.output.progress(bytes)
    }

    /// Adds to the attempt's token count. Report each model request's tokens once, before its tool calls.
    pub fn add_usage(&self, usage: Usage) {
        self.state.requests.add_usage(usage);
    }
}

/// The gate.
impl Attempt {
    /// Ends a model step with these calls, runs those that the gate admits, and returns a result for each, in order.
    ///
    /// A refused or failed call is an error *result*, for the model. `Err` ends the attempt. Calls that have
    /// started run on and are journalled even if this future is dropped. Pass arguments that are not JSON
    /// as a JSON string, and the model is told so.
    pub async fn call_tools(&self, calls: Vec<ToolCall>) -> Result<Vec<ToolResult>, Failure> {
        gate::call_tools(&self.state, &self.order, calls).await
    }

    /// Counts all calls until the guard drops as one model step, for a harness that gets a reply's calls one by one.
    pub fn model_step(&self) -> ModelStep {
        self.state.model_step()
    }

    /// Asks whether the harness may run a tool of its own. Name the call as
    /// [policy knows it](crate::plan::RuntimePlan::allows_native_tool).
    pub async fn ask_native(&self, call: ToolCall) -> Result<Permission, Failure> {
        gate::ask_native(&self.state, call).await
    }

    /// Journals an action that the harness has spoken of, and may run with or without asking.
    pub async fn announce_native(&self, call: ToolCall) -> Result<AnnouncedAction, Failure> {
        gate::announce_native(&self.state, call).await
    }

    /// Journals an action that the harness has started without being able to ask.
    pub async fn report_native(&self, call: ToolCall) -> Result<NativeAction, Failure> {
        let _hold = self.hold();
        self.announce_native(call).await?.start().await
    }

    /// Must be called before the prompt leaves for an agent whose actions [cannot be seen](super::OwnTools::Opaque).
    /// From then on nothing may follow a failure. For other harnesses it does nothing.
    pub async fn sending_prompt(&self) -> Result<(), Failure> {
        gate::sending_prompt(&self.state).await
    }
}

/// The session's native thread.
impl Attempt {
    /// Takes the thread that this harness bound to the session, if it still mirrors the transcript.
    ///
    /// Taking it unbinds it, durably, so a thread that saw a failed attempt is never resumed. On
    /// `None`, or if the thread turns out to be lost, start a new one from [`messages`](Self::messages).
    pub async fn resume_thread(&self) -> Result<Option<Resumed>, Failure> {
        threads::resume(&self.state).await
    }

    /// Binds a thread to the session if the attempt succeeds. `handle` is stored: keep secrets out.
    pub fn bind_thread(&self, handle: impl Into<String>) {
        self.state.bind_thread(handle.into());
    }

    /// Pins the session to this harness if the attempt succeeds. The pin beats all policy until
    /// the session is reset.
    pub fn pin_session(&self) {
        self.state.pin(NativePin { harness: self.plan().observability().harness.clone(), connection: None });
    }

    /// As [`pin_session`](Self::pin_session), for a session whose verified connection owns model
    /// and auth: later turns on this model [keep it](crate::plan::RuntimePlan::keeps_connection).
    pub fn pin_connection(&self) {
        let target = self.plan().observability();
        self.state.pin(NativePin { harness: target.harness.clone(), connection: Some(target.model.clone()) });
    }
}

/// The timers, and the attempt's end.
impl Attempt {
    /// Stops the output timers until the guard drops, for work that the harness bounds itself,
    /// such as starting its program.
    pub fn hold(&self) -> Hold {
        self.state.life.hold()
    }

    /// Keeps the session locked after the turn, for a few seconds at most, until the guard drops.
    /// Hold it while stopping a child that may still be acting.
    pub fn linger(&self) -> Linger {
        Linger { _token: self.state.turn().lingering.get_or_init(TaskTracker::new).token() }
    }

    /// Resolves when the attempt has ended, for tasks that the harness spawned.
    pub async fn ended(&self) {
        self.state.life.ended().await;
    }
}

/// Keeps a session locked. See [`Attempt::linger`].
#[derive(Debug)]
#[must_use = "the session is freed when this drops"]
pub struct Linger {
    _token: TaskTrackerToken,
}
