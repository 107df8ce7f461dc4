//! The harnesses that drive a program, and the supervision of its processes.
//!
//! The ignored tests run the real programs, whose paths are in `REMOUNT_TEST_CODEX`, `REMOUNT_TEST_CLAUDE`
//! and `REMOUNT_TEST_CODEX_ACP`.
#![cfg(all(target_os = "linux", feature = "builtin", feature = "testing"))]
#![cfg(all(feature = "codex", feature = "claude-cli", feature = "acp"))]
#![allow(unreachable_pub)]

mod acp;
mod asks;
mod claude;
mod codex;
mod files;
mod kills;
mod logins;
mod open_turns;
mod rig;
mod site;
mod tokens;
