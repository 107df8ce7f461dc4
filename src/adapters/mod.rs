//! What connects the runtime to the outside: harnesses, stores and telemetry.

#[cfg(feature = "builtin")]
pub(crate) mod builtin;
#[cfg(any(feature = "codex", feature = "claude-cli", feature = "acp"))]
pub(crate) mod bundled;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
#[cfg(any(feature = "codex", feature = "claude-cli", feature = "acp", feature = "mcp"))]
mod programs;
pub(crate) mod store;
pub(crate) mod telemetry;
mod wire;

#[cfg(not(any(feature = "codex", feature = "claude-cli", feature = "acp")))]
pub(crate) mod bundled {
    pub(crate) struct Bundled;

    impl Bundled {
        pub(crate) fn new(_max_children: usize, _home: Option<std::path::PathBuf>) -> Self {
            Self
        }

        pub(crate) fn harnesses(
            &self,
            _: &crate::config::Config,
        ) -> Vec<std::sync::Arc<dyn crate::harness::AgentHarness>> {
            Vec::new()
        }
    }
}
