//! Really asks each candidate, on the harness that a turn would begin with, for all that a fallback must do.

use std::{collections::BTreeSet, time::Duration};

use remount::{
    AgentId, CandidateReport, Config, HarnessId, ModelRef, Reason, Runtime, Status, TurnRequest,
    tool::{ToolOutput, ToolSpec},
};
use serde::Serialize;
use serde_json::json;

use super::{
    survey::Chain,
    takeover::{self, TOOL, TOOL_RESULT},
};
use crate::{
    exit::{Error, Result},
    host::Host,
    terminal::{note, span},
    wording,
};

const PROMPT: &str = "This is a connection test. Answer with the one word OK.";
const TOOL_PROMPT: &str = "Call the tool session_status once, if you have it. Then answer with the one word OK.";
const LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Check {
    Answer,
    ToolRound,
    Takeover,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Probe {
    model: ModelRef,
    harness: HarnessId,
    pub(super) ok: bool,
    passed: Vec<Check>,
    failed: Option<Check>,
    reason: Option<Reason>,
    detail: Option<String>,
    /// How long the first answer took.
    elapsed_ms: u64,
}

impl Probe {
    pub(super) fn verdict(&self) -> String {
        let Self { model, harness, .. } = self;
        if let Some(reason) = self.reason {
            let during = match self.failed {
                Some(Check::ToolRound) => " in a tool round",
                Some(Check::Takeover) => " to take over another model's call",
                _ => "",
            };
            let detail = wording::detail(self.detail.as_deref().unwrap_or_default());
            return format!("{model} on {harness} failed{during}: {reason} ({detail})");
        }
        let tools = if self.passed.contains(&Check::ToolRound) { "used a tool" } else { "called no tool" };
        let takeover = if self.passed.contains(&Check::Takeover) { ", took over another model's call" } else { "" };
        let time = span(Duration::from_millis(self.elapsed_ms));
        format!("{model} on {harness} answered in {time}, {tools}{takeover}")
    }
}

pub(super) async fn all(host: &mut Host, config: &Config, plain: &Runtime, chains: &[Chain]) -> Result<Vec<Probe>> {
    let mut seen = BTreeSet::new();
    let candidates = chains.iter().flat_map(|chain| chain.candidates.iter().map(|candidate| (&chain.agent, candidate)));
    let distinct: Vec<_> = candidates.filter(|(_, it)| seen.insert((&it.reference, &it.requested_runtime))).collect();
    let with_tool = || {
        let spec = ToolSpec::new(TOOL, "Says whether the session works.", json!({"type": "object"})).read_only();
        Runtime::builder(config.clone())
            .configured_mcp_servers(false)
            .tool(spec, |_| async { Ok(ToolOutput::text(TOOL_RESULT)) })
    };
    let taking_over = takeover::builtin(distinct.iter().map(|(_, candidate)| &candidate.api));
    let checks = [
        (Check::Answer, plain.clone()),
        (Check::ToolRound, host.start(with_tool())?),
        (Check::Takeover, host.start(with_tool().builtin(taking_over))?),
    ];
    let mut probes = Vec::new();
    for (at, (agent, candidate)) in distinct.iter().enumerate() {
        note(format_args!("[{}/{}] asking {}", at + 1, distinct.len(), candidate.reference));
        let probe = one(host, &checks, agent.as_ref(), candidate).await?;
        note(format_args!("      {}", probe.verdict()));
        probes.push(probe);
    }
    Ok(probes)
}

/// Stops at the first check that fails.
async fn one(
    host: &Host,
    checks: &[(Check, Runtime)],
    agent: Option<&AgentId>,
    candidate: &CandidateReport,
) -> Result<Probe> {
    let mut probe = Probe {
        model: candidate.model.clone(),
        harness: candidate.requested_runtime.clone(),
        ok: true,
        passed: Vec::new(),
        failed: None,
        reason: None,
        detail: None,
        elapsed_ms: 0,
    };
    for &(check, ref runtime) in checks {
        // A program writes its own requests.
        if check == Check::Takeover && probe.harness != HarnessId::PI {
            break;
        }
        let request = TurnRequest::new(if check == Check::Answer { PROMPT } else { TOOL_PROMPT });
        let request = agent.into_iter().fold(request.model(&candidate.reference).single_attempt(), TurnRequest::agent);
        let result = runtime.run(request.timeout(LIMIT)).await?;
        if host.interrupt.is_cancelled() {
            return Err(Error::interrupted());
        }
        let last = result.debug_trace.last();
        if let Some(entry) = last.filter(|_| check == Check::Answer) {
            (probe.harness, probe.elapsed_ms) = (entry.harness.clone(), entry.elapsed_ms);
        }
        // A model that is known to have no tools is never given a turn that has them.
        if check != Check::Answer && last.is_some_and(|entry| entry.reason == Some(Reason::MissingCapability)) {
            break;
        }
        if result.status != Status::Success {
            let detail = last.and_then(|entry| entry.detail.clone());
            return Ok(Probe { ok: false, failed: Some(check), reason: result.stop_reason, detail, ..probe });
        }
        if check != Check::ToolRound || result.messages.iter().any(|message| message.results().next().is_some()) {
            probe.passed.push(check);
        }
    }
    Ok(probe)
}
