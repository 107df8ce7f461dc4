use std::{error::Error, fmt, panic::AssertUnwindSafe, str::FromStr, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};

/// An error from the host's own code: a tool, a credential source or a summariser.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $category:ident;)*) => {
        /// Why an attempt failed or was skipped. It alone decides what the turn does next.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Reason {
            const NAMES: &[&str] = &[$($name),*];

            /// The name used in traces, tags and JSON, such as `rate_limit`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn category(self) -> Category {
                match self {
                    $(Self::$variant => Category::$category,)*
                }
            }
        }

        impl FromStr for Reason {
            type Err = UnknownReason;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(UnknownReason(name.to_owned())),
                }
            }
        }
    };
}

reasons! {
    /// The key has used up a quota that refills by itself.
    RateLimit = "rate_limit", RateLimited;
    /// The provider has no capacity for anyone.
    Overloaded = "overloaded", Transient;
    /// The provider, or a proxy before it, failed.
    ServerError = "server_error", Transient;
    /// Output did not start, or stopped, for too long.
    Timeout = "timeout", Transient;
    /// No connection could be made.
    ConnectFail = "connect_fail", Transient;
    /// The reply ended before its end marker.
    StreamCut = "stream_cut", Transient;
    /// The key is missing, wrong, revoked or barred.
    Auth = "auth", Permanent;
    /// The account needs money.
    Billing = "billing", Permanent;
    /// The provider or model does not exist, or not for this key.
    ModelNotFound = "model_not_found", Permanent;
    /// The provider rejected this request.
    BadRequest = "bad_request", Permanent;
    /// Nothing in the response tells the cause.
    Unknown = "unknown", Permanent;
    /// The model or its harness is known not to take the turn's files or tools.
    MissingCapability = "missing_capability", Permanent;
    /// The host refused this fallback, or `modelPolicy.allow` the session's choice of model.
    Vetoed = "vetoed", Permanent;
    /// The request does not fit the model's window.
    ContextOverflow = "context_overflow", Overflow;
    /// The model finished without saying anything.
    Empty = "empty", Misbehaviour;
    /// The model reasoned and gave no answer.
    ReasoningOnly = "reasoning_only", Misbehaviour;
    /// The model made a plan and gave no answer.
    PlanningOnly = "planning_only", Misbehaviour;
    /// The reply could not be read, or was past a size limit.
    MalformedOutput = "malformed_output", Misbehaviour;
    /// In three steps running, the model made no call that could be read.
    ToolFailures = "tool_failures", Misbehaviour;
    /// The model kept making the same calls, and getting the same results.
    ToolLoop = "tool_loop", Misbehaviour;
    /// The provider refused the content.
    ContentPolicy = "content_policy", Stop;
    /// The host cancelled the turn.
    Cancelled = "cancelled", Stop;
    /// The turn ran out of time.
    Deadline = "deadline", Stop;
    /// The turn used all of its model steps.
    StepLimit = "step_limit", Stop;
    /// The output cap cut a reply without calls. The turn ends `partial`, with the text so far.
    OutputLimit = "output_limit", Stop;
    /// The turn reached its limit on dollars or tokens, or a step guard stopped it.
    Budget = "budget", Stop;
    /// The idempotency key belongs to a turn that acted, or to another prompt.
    Duplicate = "duplicate", Stop;
    /// A call waits for approval, and the turn is open until then.
    AwaitingApproval = "awaiting_approval", Stop;
    /// A resumed turn could not learn what became of an action. It has answered without taking another.
    OutcomeUnknown = "outcome_unknown", Stop;
    /// The turn was resumed five times in a row without completing a step, and is closed.
    ResumeLimit = "resume_limit", Stop;
    /// The store or other host code failed.
    HostError = "host_error", Stop;
    /// The operator switched the harness off.
    PluginDisabled = "plugin_disabled", Harness;
    /// The harness is not registered, or its program is not installed.
    HarnessMissing = "harness_missing", Harness;
    /// The harness cannot run this route or plan, or is too old.
    HarnessUnsupported = "harness_unsupported", Harness;
    /// The harness died or broke its protocol.
    HarnessCrashed = "harness_crashed", Harness;
    /// The harness's login outlasted `connectMs`.
    AuthTimeout = "auth_timeout", Harness;
    /// The harness refused the turn before any model work.
    Preflight = "preflight", Harness;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Category {
    RateLimited,
    Transient,
    Permanent,
    Overflow,
    Misbehaviour,
    Stop,
    Harness,
}

/// Reads a name that it does not know as [`Reason::Unknown`], since a later release may share the store.
impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.parse().unwrap_or(Self::Unknown))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The text names no [`Reason`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{:?} is not a failure reason: expected one of {}", .0, Reason::NAMES.join(", "))]
pub struct UnknownReason(String);

/// Why an attempt failed: a [`Reason`] for the runtime and a detail for the operator.
///
/// ```
/// use std::time::Duration;
/// use remount::{Failure, Reason};
///
/// let failure = Failure::new(Reason::RateLimit, "60 requests a minute")
///     .with_retry_after(Duration::from_secs(30));
/// assert_eq!(failure.to_string(), "rate_limit: 60 requests a minute");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub(crate) reason: Reason,
    pub(crate) detail: String,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) context_window: Option<u32>,
    /// The tokens of the refused request without its output cap, if an overflow error stated them.
    pub(crate) request_tokens: Option<u32>,
    /// `None` if whoever reported the failure did not say.
    pub(crate) blame: Option<Blame>,
    /// The provider's words are not known ones, so they may be about the request and not the key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unexplained: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request_id: Option<Box<str>>,
    #[serde(skip)]
    pub(crate) source: Source,
}

/// The error behind a failure. It is not stored, and takes no part in comparisons.
#[derive(Debug, Default)]
pub(crate) struct Source(AssertUnwindSafe<Option<Arc<HostError>>>);

impl Clone for Source {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.0.clone()))
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&***self.source.0.0.as_ref()?)
    }
}

/// Whose fault a failure is. This decides which tier follows, and what may be paused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Blame {
    /// The endpoint, the model or the key.
    Provider,
    Harness,
    /// A timer ran out, and the silence may be the harness's or the provider's behind it.
    HarnessOrProvider,
    /// This one request, so other requests would have been served.
    Request,
    /// The gateway's own machine.
    Host,
    /// The gateway is shutting down, and leaves the turn open.
    Shutdown,
    /// The harness has no process free, and would have had to wait for one.
    FullPool,
    /// The provider refused a token, and the host has since replaced it.
    OldToken,
}

impl Failure {
    /// A failure for this reason. Secrets are removed from `detail` before anyone sees it.
    #[cold]
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self {
            reason,
            detail: detail.into(),
            status: None,
            retry_after: None,
            context_window: None,
            request_tokens: None,
            blame: None,
            is_unexplained: false,
            request_id: None,
            source: Source::default(),
        }
    }

    /// A preflight error that skips only the candidates on this harness.
    ///
    /// A plain [`Reason::Preflight`] ends the whole chain.
    pub fn harness_preflight(detail: impl Into<String>) -> Self {
        Self::new(Reason::Preflight, detail).blaming(Blame::Harness)
    }

    /// Says that the harness would have to wait for room, such as a free process.
    ///
    /// Return it only if the attempt [has an alternative](crate::harness::Attempt::has_alternative).
    /// The turn tries that first, and comes back if it must.
    pub fn harness_busy(detail: impl Into<String>) -> Self {
        Self::new(Reason::Overloaded, detail).blaming(Blame::FullPool)
    }

    /// Marks a timeout or failed connection as the provider's, merely relayed by the harness.
    ///
    /// It then goes to tier two. Without the mark, it counts against the harness.
    pub fn relayed(mut self) -> Self {
        self.blame.get_or_insert(Blame::Provider);
        self
    }

    /// Says that this one request brought the failure on, as by its size. It then pauses nothing.
    pub fn caused_by_request(self) -> Self {
        self.blaming(Blame::Request)
    }

    /// Says that the gateway's own machine is at fault, as when it has no descriptors left. It then pauses nothing.
    pub fn caused_by_host(self) -> Self {
        self.blaming(Blame::Host)
    }

    /// Says that a refusal may be this request's own. It then pauses the key for other tenants only once one meets it too.
    pub fn unexplained(mut self) -> Self {
        self.is_unexplained = true;
        self
    }

    /// Stops a turn so that another gateway can go on with it.
    pub(crate) fn handover() -> Self {
        Self::new(Reason::Cancelled, "the gateway is shutting down").blaming(Blame::Shutdown)
    }

    pub(crate) fn blaming(mut self, blame: Blame) -> Self {
        self.blame = Some(blame);
        self
    }

    /// Adds the provider's HTTP status, which implies [`relayed`](Self::relayed).
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self.relayed()
    }

    /// Adds the delay that the provider asked for.
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// Adds the window, in tokens, that an overflow error stated. Compaction aims below it.
    pub fn with_context_window(mut self, tokens: u32) -> Self {
        self.context_window = Some(tokens);
        self
    }

    /// Adds the id that the provider gave the request, which its support will ask for.
    pub fn with_request_id(mut self, id: impl Into<String>) -> Self {
        self.request_id = Some(id.into().into());
        self
    }

    /// Adds the error behind it, as its [`source`](Error::source). The runtime drops one that shows a secret.
    pub fn with_source(mut self, source: impl Into<HostError>) -> Self {
        self.source = Source(AssertUnwindSafe(Some(Arc::new(source.into()))));
        self
    }

    /// Removes the source and the request's id if either shows what `is_secret` finds.
    pub(crate) fn drop_what_shows(&mut self, is_secret: impl Fn(&str) -> bool) {
        let mut causes = std::iter::successors(Error::source(self), |&error| error.source());
        if causes.any(|error| is_secret(&format!("{error} {error:?}"))) {
            self.source = Source::default();
        }
        self.request_id.take_if(|id| is_secret(id));
    }

    /// What kind of failure this is.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// What happened, for the operator.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// Whether it is marked as [this one request's](Self::caused_by_request).
    pub fn is_caused_by_request(&self) -> bool {
        self.blame == Some(Blame::Request)
    }

    /// The provider's HTTP status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// The id that the provider gave the request, if its response had one.
    pub fn request_id(&self) -> Option<&str> {
        self.request_id.as_deref()
    }

    /// The delay that the provider asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The window, in tokens, that an overflow error stated.
    pub fn context_window(&self) -> Option<u32> {
        self.context_window
    }
}
