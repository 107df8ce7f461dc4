//! Tools from MCP servers, through the official client, `rmcp`.
//!
//! An [`McpServer`] hands out tools. Its `keeper` keeps one `connection` open while they are wanted, and knows the
//! server's `listing`. Each connection runs over `stdio` or `http`, behind the checks of `transport`.

mod builder;
mod configured;
mod connection;
mod http;
mod keeper;
mod listing;
mod output;
mod server;
mod signals;
mod stdio;
mod surrogates;
mod tools;
mod transport;

pub use builder::McpServerBuilder;
pub(crate) use configured::ConfiguredServers;
pub use server::McpServer;
