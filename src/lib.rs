//! Runtime selection and two-tier failover for agent gateways.
//!
//! For each turn, a [`Runtime`] selects the [harness] that drives the model and hands it an
//! immutable [plan]. When the harness, the key or the model fails, the turn is finished somewhere
//! else, without running any [tool] twice.
//!
//! ```no_run
//! use remount::{Config, Runtime, TurnRequest, config::Env};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::builder()
//!     .primary("anthropic/claude-opus-4-7")
//!     .fallback("openai/gpt-5.5")
//!     .build(&Env::process())?;
//! let runtime = Runtime::builder(config).build()?;
//!
//! let result = runtime.run(TurnRequest::new("Hello").session("chat-7")).await?;
//! println!("{} (from {:?})", result.final_response, result.used_model);
//! # Ok(())
//! # }
//! ```
//!
//! Start with [`RuntimeBuilder`] for what a host can plug in, [`TurnRequest`] for what a turn can
//! ask for, and [`AgentRunResult`] and [`Event`] for what comes back. A runtime needs tokio, with
//! its timers on.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `builtin` (default) | the harness `pi`: the APIs of OpenAI, Anthropic, Gemini, Bedrock and Ollama |
//! | `aws`, `gcp` | signing in to Bedrock and Vertex with the cloud's own credentials, in place of a key |
//! | `config-files` (default) | JSON5 and YAML files |
//! | `codex`, `claude-cli`, `acp` | harnesses that drive those programs |
//! | `mcp` | tools from MCP servers, over stdio and streamable HTTP |
//! | `sqlite`, `postgres`, `redis` | durable [stores](store); `sqlite-system` links the system's SQLite in place of a bundled one |
//! | `otel`, `metrics` | OTLP export; counters and histograms |
//! | `typed` | [tools](tool) and answers from Rust types, with `schemars`. It turns on `serde_json`'s `preserve_order` |
//! | `tool-schemas` | output schemas, and full JSON Schema checks of tool arguments; every bundled harness turns it on |
//! | `charsets` | text files that are not UTF-8; every bundled harness turns it on |
//! | `testing` | a scripted harness and provider, and conformance suites |
//! | `cli` | the `remount` command |
//! | `full` | all of them |
//!
//! With no features the crate has no HTTP, TLS or database code, and the host supplies
//! [the harness that stands in for `pi`](RuntimeBuilder::builtin).

#![cfg_attr(docsrs, feature(doc_cfg))]

mod adapters;
mod builder;
pub mod config;
pub mod harness;
mod host;
pub mod plan;
mod policy;
mod runtime;
#[cfg(feature = "testing")]
pub mod testing;
mod vocabulary;

pub use async_trait::async_trait;
pub use builder::RuntimeBuilder;
pub use config::Config;
pub use host::{
    Classifier, Compactor, Credential, CredentialSource, FallbackGuard, Observer, Profile, StepGuard, TurnContext,
    Verdict,
};
pub use policy::{ErrorResponse, SelectionReason};
pub use runtime::{
    CandidateReport, DryRun, Error, HarnessAnswer, HarnessReport, HistoryPage, ModelReport, OverrideSource, Resuming,
    Runtime, Session, SessionStatus, SessionSummary, Suppose, Tenant, Turn, TurnRequest,
};
pub use vocabulary::{
    AgentId, AgentRunResult, Api, ApprovalError, ArgumentsDelta, AttemptOutcome, CallId, Dollars, Event, Failure,
    Fallback, FallbackKind, Fingerprint, HarnessId, HostError, InvalidModelRef, Media, Message, ModelRef, OpenState,
    OpenTurn, Part, PendingCall, PlanStep, ProfileId, ProviderId, Reason, Reasoning, Role, Secret, SessionId,
    SessionKey, Signature, Skip, Spend, Status, StepUsage, Tags, Target, TenantId, Timestamp, ToolCall, ToolProgress,
    ToolResult, TraceEntry, TurnError, TurnId, UnknownReason, Usage,
};

/// The built-in harness, and the way to teach it another model API.
#[cfg(feature = "builtin")]
pub mod builtin {
    pub use crate::adapters::builtin::{
        AwsEventStream, BinaryFraming, Builtin, CallFragment, Decoded, Decoder, Finish, Frame, HttpClient, HttpRequest,
        HttpResponse, MalformedFrame, RequestSigner, ResponseBody, Step, WireProtocol, WireRequest,
    };
}

/// Tools from MCP servers.
#[cfg(feature = "mcp")]
pub mod mcp {
    pub use crate::adapters::mcp::{McpServer, McpServerBuilder};
}

/// Where sessions and pauses are kept.
pub mod store {
    #[cfg(feature = "sqlite-system")]
    pub use crate::adapters::store::SqliteStore;
    #[cfg(feature = "postgres")]
    pub use crate::adapters::store::{PostgresOptions, PostgresStore};
    #[cfg(feature = "redis")]
    pub use crate::adapters::store::{RedisOptions, RedisStore};
    pub use crate::{
        adapters::store::MemoryStore,
        host::{
            Eviction, EvictionWatcher, ListedSession, Listing, Page, Query, ReadFrom, Retention, SessionLock,
            SignalWatcher, Store, StoreError, StoredSession, Write,
        },
        vocabulary::{Pause, PauseKey, PauseScope, Receipt, SessionState, Signal},
    };
}

/// Alerts, metrics and the export of spans. Spans themselves need only a `tracing` subscriber.
pub mod telemetry {
    #[cfg(feature = "metrics")]
    pub use crate::adapters::telemetry::Metrics;
    pub use crate::adapters::telemetry::{Alert, Alerts, content_requested};
    #[cfg(feature = "otel")]
    pub use crate::adapters::telemetry::{Otlp, OtlpError};
}

/// The host's tools, and the guards and middleware around them.
pub mod tool {
    #[cfg(feature = "typed")]
    pub use crate::host::{IntoToolOutput, typed};
    pub use crate::{
        host::{
            CallOutcome, DenyPatterns, InvalidPattern, Invocation, ResultMiddleware, Tool, ToolGuard, ToolOutput,
            ToolSet, ToolSource,
        },
        vocabulary::ToolSpec,
    };
}

/// Compiles the Rust examples of the manual. Those of the guide are pieces of two programs in `examples`.
#[cfg(all(doctest, feature = "full"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/builtin.md")]
    struct Builtin;
    #[doc = include_str!("../docs/configuration.md")]
    struct Configuration;
    #[doc = include_str!("../docs/errors.md")]
    struct Errors;
    #[doc = include_str!("../docs/harnesses.md")]
    struct Harnesses;
    #[doc = include_str!("../docs/mcp.md")]
    struct Mcp;
    #[doc = include_str!("../docs/operations.md")]
    struct Operations;
    #[doc = include_str!("../docs/output.md")]
    struct Output;
    #[doc = include_str!("../docs/resuming.md")]
    struct Resuming;
    #[doc = include_str!("../docs/stores.md")]
    struct Stores;
    #[doc = include_str!("../docs/tools.md")]
    struct Tools;
}
