//! The contract between the runtime and a harness: the trait, the registry, and the attempt
//! handle with its gate and journal.

mod attempt;
mod contract;
mod credentials;
mod events;
mod fit;
mod gate;
mod handle;
mod journal;
mod manifest;
mod meter;
mod race;
mod registry;
pub(crate) mod spans;
mod stop;
mod store_calls;
mod supervise;
mod toolbox;
mod turn;

#[cfg(feature = "builtin")]
pub(crate) use attempt::Shown;
pub(crate) use attempt::{AttemptSetup, Milestone};
pub use attempt::{Hold, ModelStep, Resumed};
pub use contract::{AgentHarness, Dispose};
pub(crate) use credentials::{CredentialRefresher, HostKey};
pub(crate) use events::{EventSink, MediaQueue};
pub(crate) use fit::{Fit, Fitted};
pub(crate) use gate::finish_step;
pub use gate::{AnnouncedAction, NativeAction, Permission};
pub use handle::{Attempt, Linger};
pub(crate) use journal::{Journal, RecordSource};
pub use manifest::{Manifest, OwnTools};
pub(crate) use meter::Meter;
pub(crate) use registry::Registry;
pub use registry::RegistryError;
pub(crate) use stop::Stop;
pub(crate) use store_calls::{STORE_TIMEOUT, release, within};
pub(crate) use supervise::Supervisor;
pub use toolbox::InvalidTool;
pub(crate) use toolbox::Toolbox;
pub(crate) use turn::{Hooks, SharedTurn};

pub use crate::policy::{AuthOwner, RouteFacts, Support};
