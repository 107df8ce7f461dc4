use serde::{Deserialize, Serialize};

use super::{HarnessId, ModelRef, ProfileId};

/// Where an attempt runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// The provider and model.
    pub model: ModelRef,
    /// The harness that drives it.
    pub harness: HarnessId,
    /// The auth profile, if the key has one.
    pub profile: Option<ProfileId>,
}
