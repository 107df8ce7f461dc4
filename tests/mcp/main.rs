//! Tools from MCP servers, on real child processes and sockets.

#![cfg(all(unix, feature = "mcp", feature = "cli", feature = "testing"))]

mod cli;
mod configured;
mod fake;
mod faults;
mod http;
mod lifetime;
mod real;
mod rig;
mod secrets;
mod tools;
