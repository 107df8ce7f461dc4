//! The harnesses that drive a program. They use only the crate's public API, which `tests/outside.rs` checks.

#[cfg(feature = "acp")]
pub(crate) mod acp;
#[cfg(feature = "claude-cli")]
pub(crate) mod claude;
#[cfg(feature = "codex")]
pub(crate) mod codex;
#[cfg(any(feature = "codex", feature = "claude-cli"))]
mod limits;
pub(crate) mod process;
#[cfg(any(feature = "codex", feature = "claude-cli"))]
mod slips;

/// The images that the programs pass on. They put a note in the place of any other.
#[cfg(any(feature = "codex", feature = "claude-cli", feature = "acp"))]
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
