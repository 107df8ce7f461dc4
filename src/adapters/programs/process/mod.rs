//! Child processes for MCP servers, and for the harnesses that drive a program.
//!
//! A harness [locates](Program::locate) its program once, describes a process with a [`Launch`],
//! and [leases](Pool::lease) it from its pool. It writes JSON lines through a [`Process`] and reads
//! them from an [`Output`].

// No harness uses all of it.
#![cfg_attr(
    not(all(feature = "codex", feature = "claude-cli", feature = "acp", feature = "mcp")),
    allow(dead_code, unused_imports)
)]

mod child;
mod folder;
mod group;
mod handshake;
mod output;
mod pool;
mod program;
mod session;
mod stderr;
mod supervisor;

pub(crate) use child::{INTERRUPT_GRACE, Process};
pub(crate) use folder::WatchedFolder;
pub(crate) use handshake::StartupTimeout;
pub(crate) use output::Output;
pub(crate) use pool::{Lease, Pool, Sharing};
pub(crate) use program::{Launch, Program};
pub(crate) use session::{IdleProcess, SessionProcess};
pub(crate) use supervisor::Supervisor;
