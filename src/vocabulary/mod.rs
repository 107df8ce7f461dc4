//! The words that every other layer shares.

mod context;
mod event;
mod failure;
mod ids;
mod media;
mod message;
mod model_ref;
mod pause;
mod result;
mod scrubber;
mod secret;
mod session;
mod time;
mod tool_spec;
mod unfinished;
mod usage;

pub(crate) use context::{Checkpoint, Content, ContextMemory, ModelNotes, TokenCount, Withheld};
pub use event::{Event, Fallback, FallbackKind, PlanStep, Target};
pub(crate) use failure::{Blame, Category};
pub use failure::{Failure, HostError, Reason, UnknownReason};
pub use ids::{AgentId, Api, CallId, HarnessId, ProfileId, ProviderId, SessionId, TenantId, TurnId};
pub use media::Media;
pub use message::{Message, Part, Reasoning, Role, Signature, ToolCall, ToolResult};
pub use model_ref::{InvalidModelRef, ModelRef};
pub(crate) use pause::{Party, Visit, Visitor};
pub use pause::{Pause, PauseKey, PauseScope};
pub use result::{AgentRunResult, AttemptOutcome, Skip, Status, Tags, TraceEntry, TurnError};
pub(crate) use scrubber::Scrubber;
pub use secret::{Fingerprint, Secret};
pub(crate) use session::{AutoOverride, HarnessSkip, NativePin, NativeThread};
pub use session::{Receipt, SessionKey, SessionState};
pub use time::Timestamp;
pub(crate) use time::{Clock, millis};
pub(crate) use tool_spec::Effect;
pub use tool_spec::ToolSpec;
pub(crate) use unfinished::{
    Answer, Approval, CallNote, JournalNote, Order, Reported, RequestKey, StepNote, TurnRecord,
};
pub use unfinished::{ApprovalError, OpenState, OpenTurn, PendingCall, Signal};
pub(crate) use usage::Bill;
pub use usage::{Dollars, Spend, StepUsage, Usage};
