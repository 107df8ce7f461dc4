use remount::config::Warning;
use serde::Serialize;

use super::{
    fix::Fixed,
    probe::Probe,
    servers::Server,
    survey::{Chain, Program},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    /// Whether every agent can run a turn, and every check and probe passed. Warnings do not count.
    pub(super) ok: bool,
    pub(super) config: Option<String>,
    pub(super) fix: Option<Fixed>,
    pub(super) warnings: Vec<Warning>,
    pub(super) notes: Vec<Warning>,
    pub(super) unused_keys: Vec<String>,
    pub(super) state_problem: Option<String>,
    pub(super) agents: Vec<Chain>,
    pub(super) harnesses: Vec<Program>,
    pub(super) mcp_servers: Vec<Server>,
    pub(super) probes: Vec<Probe>,
}
