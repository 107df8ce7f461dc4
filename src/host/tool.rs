use std::sync::{Arc, Weak};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::TurnContext;
use crate::vocabulary::{
    HarnessId, HostError, Media, ModelRef, SessionId, SessionKey, Target, TenantId, ToolCall, ToolSpec,
};

/// Runs calls of one tool. Any `Fn(Invocation) -> impl Future` of the right output is one.
///
/// The future is dropped if the turn is cancelled or runs out of time, and the call's outcome is
/// then journalled as unknown.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Runs one call. The model is shown an error as the call's result, and may go on.
    async fn call(&self, invocation: Invocation) -> Result<ToolOutput, HostError>;

    /// Says what became of the call with this [id](Invocation::id), which was under way when its turn was cut off.
    ///
    /// A resumed turn asks this of a tool that is neither read-only nor idempotent. An error counts as unknown.
    async fn look_up(&self, invocation: Invocation) -> Result<CallOutcome, HostError> {
        let _ = invocation;
        Ok(CallOutcome::Unknown)
    }

    /// The JSON Schema of its arguments, for a [spec that has none](ToolSpec::named).
    fn parameters(&self) -> Option<Value> {
        None
    }

    /// Checks arguments that have passed the schema. An error goes back to the model as its own mistake, before any
    /// guard is asked or anything is journalled as started.
    fn check(&self, arguments: &Value) -> Result<(), String> {
        let _ = arguments;
        Ok(())
    }
}

/// What became of an interrupted call. See [`Tool::look_up`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallOutcome {
    /// It ran, with this result.
    Done(ToolOutput),
    /// It has had no effect and never will, even if its host was only frozen. The turn runs it now.
    NotStarted,
    /// The tool cannot tell.
    Unknown,
}

#[async_trait]
impl<F, Fut> Tool for F
where
    F: Fn(Invocation) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<ToolOutput, HostError>> + Send,
{
    async fn call(&self, invocation: Invocation) -> Result<ToolOutput, HostError> {
        self(invocation).await
    }
}

/// Rewrites a tool's output before it is journalled and shown to the model.
#[async_trait]
pub trait ResultMiddleware: Send + Sync + 'static {
    /// The output to use in place of `output`.
    async fn process(&self, invocation: Invocation, output: ToolOutput) -> ToolOutput;
}

#[async_trait]
impl<F, Fut> ResultMiddleware for F
where
    F: Fn(Invocation, ToolOutput) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = ToolOutput> + Send,
{
    async fn process(&self, invocation: Invocation, output: ToolOutput) -> ToolOutput {
        self(invocation, output).await
    }
}

/// Takes a running call's word to the host.
pub(crate) trait ProgressSink: Send + Sync {
    fn report(&self, call: &ToolCall, text: &str);
}

/// One call, and the turn that it belongs to. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Invocation {
    pub(crate) id: Arc<str>,
    pub(crate) call: Arc<ToolCall>,
    pub(crate) turn: TurnContext,
    pub(crate) target: Arc<Target>,
    pub(crate) native: bool,
    pub(crate) approved: bool,
    /// `None` unless it calls a tool of the host's.
    pub(crate) spec: Option<Arc<ToolSpec>>,
    pub(crate) progress: Option<Weak<dyn ProgressSink>>,
}

impl Invocation {
    /// A call that no runtime has made, for the unit test of a tool or guard.
    ///
    /// ```
    /// use remount::tool::Invocation;
    /// use remount::{SessionKey, TurnContext};
    ///
    /// struct User(&'static str);
    ///
    /// let turn = TurnContext::new(SessionKey::new("acme", "chat-7")).context(User("admin"));
    /// let call = Invocation::new("refund", serde_json::json!({"order": 7})).in_turn(turn).approved();
    /// assert_eq!(call.turn().get::<User>().unwrap().0, "admin");
    /// ```
    pub fn new(name: &str, arguments: Value) -> Self {
        let turn = TurnContext::new(SessionKey::new(TenantId::default(), SessionId::random()));
        let id = format!("{}-1", turn.policy().turn_id());
        let target = Target { model: ModelRef::new("none".into(), "none"), harness: HarnessId::PI, profile: None };
        let (call, target) = (Arc::new(ToolCall::new(&*id, name, arguments)), Arc::new(target));
        Self { id: id.into(), call, turn, target, native: false, approved: false, spec: None, progress: None }
    }

    /// The same call in this turn.
    #[must_use]
    pub fn in_turn(self, turn: TurnContext) -> Self {
        Self { turn, ..self }
    }

    /// The same call once it has been approved.
    #[must_use]
    pub fn approved(self) -> Self {
        Self { approved: true, ..self }
    }

    /// An id that no other call has, in any turn: fit to pass on as an idempotency key. A model that takes over
    /// and repeats an [idempotent](crate::tool::ToolSpec::idempotent) call repeats it under the same id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name as the host gave it, even if models are shown another.
    pub fn name(&self) -> &str {
        self.spec.as_deref().map_or(&self.call.name, ToolSpec::own_name)
    }

    /// The arguments. For a host tool they have passed its schema.
    pub fn arguments(&self) -> &Value {
        &self.call.arguments
    }

    /// The arguments as the tool's own type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(self.arguments())
    }

    /// The turn, with the host's own context.
    pub fn turn(&self) -> &TurnContext {
        &self.turn
    }

    /// The model and harness that made the call.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether the harness would run this itself, with a tool of its own.
    pub fn is_native(&self) -> bool {
        self.native
    }

    /// Whether a guard [asked](crate::Verdict::Ask) about this call, and it was approved.
    pub fn is_approved(&self) -> bool {
        self.approved
    }

    /// Tells the host how the call is getting on, as an [`Event::ToolProgress`](crate::Event::ToolProgress).
    ///
    /// It never waits: a stream whose reader is behind misses it. It does nothing once the call has ended.
    pub fn progress(&self, text: impl AsRef<str>) {
        if let Some(sink) = self.progress.as_ref().and_then(Weak::upgrade) {
            sink.report(&self.call, text.as_ref());
        }
    }
}

/// What a tool gives back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text for the model.
    pub text: String,
    /// Files for the model and the user.
    pub media: Vec<Media>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Whether the call may or may not have taken effect.
    pub is_unknown: bool,
    /// Whether the tool has answered the user itself, so that the model need say nothing more.
    pub answered_user: bool,
    /// The reply that ends the turn after this step, in place of another model request.
    pub final_reply: Option<String>,
    /// Whether a secret that the turn does not know was hidden in it already.
    pub(crate) is_redacted: bool,
}

impl ToolOutput {
    /// A successful result.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A failed result.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// A result that says why the tool cannot tell whether the call took effect, as when a connection broke.
    ///
    /// Unless the tool is read-only or idempotent, the turn takes no further action, and ends as `outcome_unknown`.
    pub fn unknown(why: impl Into<String>) -> Self {
        Self { is_unknown: true, ..Self::error(why) }
    }

    /// Adds a file.
    pub fn with_media(mut self, media: Media) -> Self {
        self.media.push(media);
        self
    }

    /// Says that the tool has answered the user itself.
    pub fn answering_user(mut self) -> Self {
        self.answered_user = true;
        self
    }

    /// Ends the turn with this reply, which may be empty, once the step's calls have run.
    pub fn ending_turn(mut self, reply: impl Into<String>) -> Self {
        self.final_reply = Some(reply.into());
        self
    }
}
