//! The immutable plan that every attempt receives.

mod delivery;
mod files;
#[cfg(feature = "builtin")]
mod last_body;
mod outcome;
mod output;
mod schema;
mod tools;
mod transcript;
mod turn;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

pub use delivery::Delivery;
pub(crate) use files::FileTypes;
#[cfg(feature = "builtin")]
pub(crate) use last_body::{LastBody, Layout, Seam};
pub use outcome::{Outcome, RunSummary};
pub(crate) use output::{OutputSchema, TypeCheck};
pub(crate) use schema::nesting;
#[cfg(feature = "typed")]
pub(crate) use schema::typed::{check_type, schema_of};
pub(crate) use tools::{CatalogEntry, ToolCatalog};
pub use tools::{SchemaLoss, ToolPlan};
#[cfg(feature = "builtin")]
pub(crate) use transcript::Projection;
pub use transcript::Transcript;
pub use turn::{NativeTools, Trigger, TurnPolicy};

use crate::{
    config::{Route, Thinking, ToolChoice},
    vocabulary::{Fingerprint, Secret, Target, ToolSpec},
};

/// What one attempt may do and how: the turn's shared policy, and this candidate's route.
///
/// It has no setters and cannot be built outside the runtime, so a harness cannot change it:
///
/// ```compile_fail
/// fn widen(attempt: &remount::harness::Attempt) {
///     attempt.plan().route().params().clear();
/// }
/// ```
#[derive(Debug)]
pub struct RuntimePlan {
    pub(crate) policy: Arc<TurnPolicy>,
    pub(crate) route: Arc<Route>,
    pub(crate) target: Arc<Target>,
    pub(crate) credential: Option<Secret>,
    /// Stands for the credential, also while its token is refreshed.
    pub(crate) key: Fingerprint,
    pub(crate) safe_mode: bool,
    /// An action of the turn has an unknown outcome, so no other may follow.
    pub(crate) only_reads: bool,
    pub(crate) keeps_connection: bool,
    /// What the harness passes on.
    pub(crate) files: FileTypes,
    pub(crate) catalog: Arc<ToolCatalog>,
    pub(crate) tools: OnceLock<ToolPlan>,
    /// The turn has had its first step, which alone a tool choice binds.
    pub(crate) has_chosen: AtomicBool,
    /// Zero if the window is not known. The runtime sets it before each model request.
    pub(crate) room_for_reply: AtomicU32,
    #[cfg(feature = "builtin")]
    pub(crate) last_body: parking_lot::Mutex<LastBody>,
}

impl RuntimePlan {
    /// What holds for the whole turn, on every harness and model.
    pub fn policy(&self) -> &TurnPolicy {
        &self.policy
    }

    /// How this candidate is reached. Its `params` have a tool choice only for the turn's first step, so read them
    /// anew for each.
    pub fn route(&self) -> &Route {
        self.route
            .after_first_step
            .as_deref()
            .filter(|_| self.has_chosen.load(Ordering::Relaxed))
            .unwrap_or(&self.route)
    }

    /// The request's tool choice, if it binds the next step. The gate holds every harness to it.
    pub fn tool_choice(&self) -> Option<&ToolChoice> {
        self.policy.tool_choice().filter(|_| !self.safe_mode && !self.has_chosen.load(Ordering::Relaxed))
    }

    /// The key for this attempt; `None` for a keyless server, or a harness's own login.
    pub fn credential(&self) -> Option<&Secret> {
        self.credential.as_ref()
    }

    /// Stands for the credential, and stays the same when its token is refreshed.
    pub fn credential_fingerprint(&self) -> Fingerprint {
        self.key
    }

    /// Whether the session is pinned to a connection that the harness owns, which then decides
    /// model and auth in place of the route.
    pub fn keeps_connection(&self) -> bool {
        self.keeps_connection
    }

    /// The thinking level to ask for; always `None` for a model that does not reason.
    pub fn thinking(&self) -> Option<Thinking> {
        self.route.level(self.policy.thinking)
    }

    /// That level as OpenAI's reasoning effort, in the nearest word that this model has, such as `low`.
    /// `None` if the model takes no effort, or has no word for not thinking.
    pub fn reasoning_effort(&self) -> Option<&'static str> {
        self.route.quirks.effort(self.thinking()?)
    }

    /// The most output tokens that the model's window leaves for the next request, if the window is known.
    /// Send no higher cap.
    pub fn room_for_reply(&self) -> Option<u32> {
        Some(self.room_for_reply.load(Ordering::Relaxed)).filter(|tokens| *tokens > 0)
    }

    /// The host tools to offer, with schemas that this provider accepts.
    pub fn tools(&self) -> &ToolPlan {
        self.tools.get_or_init(|| {
            // Where the api can say "none", the tools stay, and the provider's cache with them.
            let says_none =
                self.target.harness.is_builtin() && self.route.generation.tool_choice == Some(ToolChoice::None);
            let is_hidden = self.policy.forbids_calls() && !says_none;
            self.catalog.plan(&self.route, |spec| !is_hidden && self.allows_tool(spec))
        })
    }

    /// What the plan says about the harness's own tools.
    pub fn native_tools(&self) -> NativeTools {
        if self.safe_mode || self.only_reads {
            NativeTools::Restricted
        } else {
            self.policy.native_tools(self.route.model())
        }
    }

    /// Whether to switch on the harness's own tool that policy knows as `name`, such as `exec`,
    /// `read`, `write`, `edit`, `apply_patch` or `web_search`.
    pub fn allows_native_tool(&self, name: &str) -> bool {
        let may_act = !self.safe_mode && !self.only_reads && !self.policy.forbids_calls();
        may_act && self.policy.native_tools == Some(true) && self.policy.tools.allows(self.route.model(), name)
    }

    /// The rules for silent replies.
    pub fn delivery(&self) -> Delivery {
        Delivery
    }

    /// The rules for a run that finished without an answer.
    pub fn outcome(&self) -> Outcome {
        Outcome
    }

    /// The provider, model, harness and profile, for logs and spans.
    pub fn observability(&self) -> &Target {
        &self.target
    }

    /// Whether the next answer may yet be sent back to the model.
    pub(crate) fn checks_answer(&self) -> bool {
        self.policy.output.is_some() || self.tool_choice().is_some_and(ToolChoice::is_forced)
    }

    /// Takes a sound call as the turn's first step. `Err` tells the model that the tool choice rules it out.
    pub(crate) fn choose(&self, tool: &str) -> Result<(), String> {
        match self.tool_choice() {
            Some(ToolChoice::None) => return Err("No tool may be called for this request. Answer without one.".into()),
            Some(ToolChoice::Named(name)) if name != tool => {
                return Err(format!("Nothing ran: you must call {name} first."));
            }
            _ => self.has_chosen.store(true, Ordering::Relaxed),
        }
        Ok(())
    }

    /// Frees the model from a tool choice that an earlier attempt has met, or that names a tool which it lacks.
    pub(crate) fn drop_idle_choice(&self, has_called: impl FnOnce() -> bool) {
        if self.policy.tool_choice.is_none() && self.route.after_first_step.is_none() {
            return;
        }
        let lacks = |name: &str| self.tools().specs().iter().all(|spec| spec.name() != name);
        let written = self.route.params.get("tool_choice").and_then(ToolChoice::read);
        let is_idle = matches!(written, Some(ToolChoice::Named(name)) if lacks(&name));
        self.has_chosen.store(is_idle || !self.policy.forbids_calls() && has_called(), Ordering::Relaxed);
    }

    pub(crate) fn allows_tool(&self, spec: &ToolSpec) -> bool {
        let is_safe = !self.only_reads || spec.is_read_only();
        !self.safe_mode && is_safe && self.policy.tools.allows_spec(self.route.model(), spec)
    }
}
