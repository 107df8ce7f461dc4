use async_trait::async_trait;

use super::{Attempt, Manifest};
use crate::{
    config::Route,
    host::through_pointers,
    policy::{RouteFacts, Support},
    vocabulary::{Failure, HarnessId, SessionKey},
};

/// A runtime that drives a model through one prepared attempt.
///
/// A harness never retries, switches model or sends to a channel. It reports output and calls
/// tools through the [`Attempt`], and says why it failed; the runtime decides what follows.
///
/// ```
/// use remount::harness::{AgentHarness, Attempt, RouteFacts, Support};
/// use remount::{Failure, HarnessId, async_trait};
///
/// struct Echo;
///
/// #[async_trait]
/// impl AgentHarness for Echo {
///     fn id(&self) -> HarnessId {
///         "echo".into()
///     }
///
///     fn label(&self) -> &str {
///         "Echo"
///     }
///
///     fn supports(&self, route: &RouteFacts<'_>) -> Support {
///         if route.is_explicit() { Support::Priority(0) } else { Support::no("it runs only where bound") }
///     }
///
///     async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
///         let messages = attempt.messages();
///         attempt.text(&messages.last().map(|prompt| prompt.text()).unwrap_or_default()).await
///     }
/// }
/// ```
#[async_trait]
pub trait AgentHarness: Send + Sync + 'static {
    /// The id that `agentRuntime` names, in lower case.
    fn id(&self) -> HarnessId;

    /// A name for people.
    fn label(&self) -> &str;

    /// Whether it can run this route. The answer must be quick and pure: dry runs rely on it.
    fn supports(&self, route: &RouteFacts<'_>) -> Support;

    /// Runs the model until it has answered.
    ///
    /// The future is dropped when the attempt times out or the turn is cancelled, and whatever it
    /// started must then stop. A panic counts as `harness_crashed`.
    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure>;

    /// Its aliases and providers, and what it can promise. This is read once, at registration.
    fn manifest(&self) -> Manifest {
        Manifest::default()
    }

    /// The settings of a route that it runs without, such as `params.temperature`. The runtime
    /// [warns](crate::Runtime::warnings) of them. A route that must not run without one is
    /// [unsupported](Support::Unsupported) instead.
    fn ignores(&self, route: &Route) -> Vec<String> {
        let _ = route;
        Vec::new()
    }

    /// Forgets a session. `thread` is the handle that it [bound](Attempt::bind_thread), if any.
    async fn reset(&self, session: &SessionKey, thread: Option<&str>) {
        let _ = (session, thread);
    }

    /// Lets go of processes and connections. Other sessions' running attempts must not be disturbed,
    /// and a later attempt must still work.
    async fn dispose(&self, scope: Dispose<'_>) {
        let _ = scope;
    }

    /// Checks that its program is installed and new enough, without calling a model. `Ok` holds
    /// what was found, such as the version.
    async fn check(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }
}

// A method that is not passed on would fall back to its default without a word.
#[warn(clippy::missing_trait_methods)]
const _: () = {
    through_pointers!(AgentHarness, any box, {
        fn id() -> HarnessId;
        fn label() -> &str;
        fn supports(route: &RouteFacts<'_>) -> Support;
        fn manifest() -> Manifest;
        fn ignores(route: &Route) -> Vec<String>;
        async fn run_attempt(attempt: Attempt) -> Result<(), Failure>;
        async fn reset(session: &SessionKey, thread: Option<&str>);
        async fn dispose(scope: Dispose<'_>);
        async fn check() -> Result<Option<String>, Failure>;
    });
};

/// What [`AgentHarness::dispose`] is to let go of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dispose<'a> {
    /// The instance that has just failed this session.
    Instance(&'a SessionKey),
    /// Everything: the harness was removed or disabled, or the runtime is shutting down.
    All,
}
