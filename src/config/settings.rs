use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Warning;
use crate::vocabulary::{HarnessId, Secret};

/// Longer durations are cut to this, so that adding one to a clock cannot overflow.
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) fn millis(count: u64) -> Duration {
    Duration::from_millis(count).min(YEAR)
}

/// A timer, for which 0 is no limit.
pub(super) fn timer(count_ms: u64) -> Duration {
    if count_ms == 0 { YEAR } else { millis(count_ms) }
}

/// A `timeoutSeconds`, for which 0 is no limit.
pub(super) fn seconds(count: f64) -> Option<Duration> {
    (count > 0.0).then(|| Duration::try_from_secs_f64(count).unwrap_or(YEAR).min(YEAR))
}

/// The `failover` section, with its defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failover {
    pub(crate) max_retries: usize,
    pub(crate) max_profile_rotations: usize,
    pub(crate) max_model_fallbacks: usize,
    pub(crate) max_compactions: usize,
    pub(crate) backoff: Schedule,
    pub(crate) max_wait: Duration,
    pub(crate) cooldown: Schedule,
    pub(crate) probe_interval: Duration,
    pub(crate) skip_ttl: Duration,
    pub(crate) safe_mode: bool,
    pub(crate) key_selection: KeySelection,
    pub(crate) continue_on_other_harness: bool,
    pub(crate) resume_after_limit: Duration,
}

/// The order in which a turn tries a provider's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeySelection {
    /// The order in which they are written.
    Ordered,
    /// An order of each session's own, so that sessions share the keys and each keeps its prompt cache.
    Spread,
}

/// `tools.loopDetection`: how often a call may give the same result while nothing new happens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoopDetection {
    pub(crate) enabled: bool,
    pub(crate) warn_at: usize,
    pub(crate) stop_at: usize,
}

impl Default for LoopDetection {
    fn default() -> Self {
        Self { enabled: true, warn_at: 3, stop_at: 10 }
    }
}

impl Default for Failover {
    fn default() -> Self {
        Self {
            max_retries: 3,
            max_profile_rotations: 2,
            max_model_fallbacks: usize::MAX,
            max_compactions: 1,
            backoff: Schedule::from_millis(&[0, 1000, 3000]),
            max_wait: Duration::from_secs(5),
            cooldown: Schedule::from_millis(&[30_000, 60_000, 300_000]),
            probe_interval: Duration::from_secs(300),
            skip_ttl: Duration::from_secs(60),
            safe_mode: true,
            key_selection: KeySelection::Ordered,
            continue_on_other_harness: true,
            resume_after_limit: Duration::ZERO,
        }
    }
}

/// Successive delays, of which the last repeats.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Schedule(Arc<[Duration]>);

impl Schedule {
    pub(crate) fn from_millis(steps: &[u64]) -> Self {
        Self(steps.iter().copied().map(millis).collect())
    }

    pub(crate) fn step(&self, index: usize) -> Duration {
        self.0.get(index).or(self.0.last()).copied().unwrap_or_default()
    }
}

/// Sizes past which a turn is refused or an attempt fails: `failover.limits`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// One prompt, with its media in base64.
    pub prompt_bytes: usize,
    /// One stream event, or one line from a child process.
    pub event_bytes: usize,
    /// The text, reasoning and call content of one reply.
    pub reply_bytes: usize,
    /// How much of an error body is read.
    pub error_body_bytes: usize,
    /// How much of a tool's text is kept.
    pub tool_result_bytes: usize,
    /// Model steps in one turn.
    pub steps: usize,
    /// Turns waiting on one session, or for the runtime's cap on turns.
    pub queued_turns: usize,
}

impl Default for Limits {
    fn default() -> Self {
        const MIB: usize = 1 << 20;
        Self {
            prompt_bytes: 16 * MIB,
            event_bytes: 16 * MIB,
            reply_bytes: 64 * MIB,
            error_body_bytes: MIB,
            tool_result_bytes: MIB,
            steps: 100,
            queued_turns: 1000,
        }
    }
}

/// How hard a reasoning model is asked to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Thinking {
    /// Not at all, where the model allows that.
    Off,
    /// As little as it can.
    Minimal,
    /// A little.
    Low,
    /// The usual amount.
    #[serde(alias = "adaptive")]
    Medium,
    /// A lot.
    High,
    /// As much as it can.
    #[serde(alias = "max")]
    XHigh,
}

/// What a harness's own tools may touch. Host tools are the host's to confine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sandbox {
    /// They may write nowhere.
    ReadOnly,
    /// They may write only inside the workspace.
    WorkspaceWrite,
}

/// What tools may do in the workspace under a sandbox: `sandbox.workspaceAccess`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum WorkspaceAccess {
    /// Nothing.
    #[default]
    #[serde(rename = "none")]
    None,
    /// Read it. Written `ro`.
    #[serde(rename = "ro")]
    ReadOnly,
    /// Read and write it. Written `rw`.
    #[serde(rename = "rw")]
    ReadWrite,
}

/// `plugins.entries.<id>.config`, for a harness that drives a program.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginSettings {
    /// The program to run.
    pub command: Option<PathBuf>,
    /// Its arguments.
    pub args: Option<Vec<String>>,
    /// Its extra variables.
    pub env: BTreeMap<String, Secret>,
    /// `protocol: "acp"`.
    pub(crate) is_acp: bool,
    /// The keys that only the plugin understands.
    pub extra: Map<String, Value>,
    /// Why the entry cannot be read.
    pub fault: Option<String>,
    /// What else is wrong with it, for the harness to [pass on](crate::harness::Manifest::warning).
    pub warnings: Vec<Warning>,
}

/// The `plugins` section.
#[derive(Debug, Clone, Default)]
pub(crate) struct Plugins {
    pub(crate) all_disabled: bool,
    pub(crate) allow: Vec<HarnessId>,
    /// `plugins.deny`, and the entries that are switched off.
    pub(crate) deny: Vec<HarnessId>,
    pub(crate) settings: BTreeMap<HarnessId, PluginSettings>,
}

impl Plugins {
    /// Whether the plugin known by these names, its id and its aliases, may run.
    pub(crate) fn enables<'a>(&self, mut names: impl Iterator<Item = &'a HarnessId> + Clone) -> bool {
        let allowed = self.allow.is_empty() || names.clone().any(|name| self.allow.contains(name));
        !self.all_disabled && allowed && !names.any(|name| self.deny.contains(name))
    }
}
