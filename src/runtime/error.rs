use crate::{
    harness::{InvalidTool, RegistryError},
    host::StoreError,
    vocabulary::{AgentId, ApprovalError, HarnessId, HostError},
};

/// Why the runtime refused a request. A turn that was admitted ends in a result instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration has no such agent.
    #[error("no agent is named {0:?}")]
    UnknownAgent(AgentId),
    /// No harness has this id or alias, and no model is bound to it.
    #[error("no harness is named {0:?}")]
    UnknownHarness(HarnessId),
    /// Neither the request nor the configuration names a model.
    #[error("no model is configured: set agents.defaults.model, or name one in the request")]
    NoModel,
    /// A model ref cannot be read, or a user may not pick it.
    #[error("{0}")]
    InvalidModel(String),
    /// The request cannot be run as it is.
    #[error("invalid request: {0}")]
    InvalidRequest(String),
    /// The prompt is past `failover.limits.promptBytes`.
    #[error("the prompt is {bytes} bytes, and the limit is {limit} (failover.limits.promptBytes)")]
    #[non_exhaustive]
    PromptTooLarge {
        /// The prompt's size, with its media.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// Too many turns are waiting, on this session or for the runtime's cap.
    #[error("{limit} turns are already waiting (failover.limits.queuedTurns)")]
    #[non_exhaustive]
    QueueFull {
        /// The limit.
        limit: usize,
    },
    /// A subagent would be nested too deeply.
    #[error("subagents may nest only {0} deep (agents.defaults.subagents.maxSpawnDepth)")]
    SubagentDepth(u32),
    /// [`Runtime::shutdown`](crate::Runtime::shutdown) has been called.
    #[error("the runtime is shutting down")]
    ShuttingDown,
    /// The session's last turn has finished, or has been closed.
    #[error("the session has no unfinished turn")]
    NothingToResume,
    /// The hook of [`on_resume`](crate::RuntimeBuilder::on_resume) failed. The turn is as it was.
    #[error("the host could not prepare the turn to be resumed: {0}")]
    ResumeHook(HostError),
    /// A decision on a call was not taken.
    #[error(transparent)]
    Approval(#[from] ApprovalError),
    /// A harness cannot be registered.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// A tool cannot be registered.
    #[error(transparent)]
    Tool(#[from] InvalidTool),
    /// The store failed outside a turn.
    #[error(transparent)]
    Store(#[from] StoreError),
}
