//! Gathers a turn's tools: the runtime's own, its sources', and the request's.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};

use super::request::ResolvedRequest;
use crate::host::{ToolSet, ToolSource, TurnContext};

/// How long a turn waits for a source.
const TIME_TO_LIST: Duration = Duration::from_secs(60);

impl ResolvedRequest {
    pub(super) fn has_tool_sources(&self) -> bool {
        !self.snapshot.tool_sources.is_empty() || !self.original.tool_sources.is_empty()
    }

    /// Asks all sources at once. The runtime's tools come first, so that no request can stand in for one.
    pub(super) async fn gather_tools(self: &mut Arc<Self>) {
        let sources = self.snapshot.tool_sources.iter().chain(&self.original.tool_sources);
        let sets = join_all(sources.map(|source| ask(&**source, &self.context))).await;
        let tools = sets.into_iter().fold(self.snapshot.tools.clone(), ToolSet::merge);
        let Self { context, original, tools: own, .. } = Arc::make_mut(self);
        // The choice may name one of these tools. All else about the settings has been checked.
        if let Some(asks) = original.asks.as_ref().filter(|_| context.policy.forces_a_call()) {
            let _ = asks.bind(Arc::make_mut(&mut context.policy), &tools);
        }
        *own = tools;
    }

    /// What the turn's result is to say of its tools. `Runtime::warnings` speaks of the runtime's own.
    pub(super) fn tool_warnings(&self) -> Vec<String> {
        if !self.has_tool_sources() {
            return Vec::new();
        }
        let (snapshot, scrubber) = (&self.snapshot, self.snapshot.scrubber.strict());
        let agent = snapshot.agent(self.policy().agent()).ok();
        let hidden = agent.and_then(|agent| agent.hidden_tools(self.tools.specs()));
        let of_sources = self.tools.warnings().iter().skip(snapshot.tools.warnings().len());
        let warnings = of_sources.cloned().chain(hidden.map(|warning| warning.to_string()));
        warnings.map(|warning| scrubber.scrub(&warning).into_owned()).collect()
    }
}

async fn ask(source: &dyn ToolSource, turn: &TurnContext) -> ToolSet {
    let asked = AssertUnwindSafe(async { source.tools(turn).await }).catch_unwind();
    let why = match tokio::time::timeout(TIME_TO_LIST, asked).await {
        Ok(Ok(Ok(tools))) => return tools,
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(_)) => "their source panicked".into(),
        Err(_) => format!("their source gave no answer in {} seconds", TIME_TO_LIST.as_secs()),
    };
    ToolSet::new().warning(format!("some tools are left out: {why:.1000}"))
}
