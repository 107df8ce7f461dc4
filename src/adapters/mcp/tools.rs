//! A server's tools, as the runtime calls them.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
};

use async_trait::async_trait;
use rmcp::model::{CallToolRequestParams, ProgressNotificationParam, ServerResult};
use tokio::{sync::mpsc, time::timeout};

use super::{
    connection::{Connection, Miss},
    keeper::Keeper,
    listing::Listing,
    output,
    transport::Progress,
};
use crate::{
    config::{MCP_GROUP, safe_tool_name},
    host::{Invocation, Tool, ToolOutput, ToolSet},
    vocabulary::{HostError, Scrubber, ToolSpec},
};

const LONGEST_NAME: usize = 64;
const PROGRESS_BUFFER: usize = 64;

/// Compiles every schema, so it may take a while.
pub(super) fn of(listing: &Listing, keeper: &Arc<Keeper>) -> ToolSet {
    let settings = &keeper.recipe().settings;
    let safe_names: Vec<_> = listing.tools.iter().map(|tool| safe_tool_name(&tool.name)).collect();
    let mut set = ToolSet::new();
    if listing.is_filtered_away() {
        set = set.warning(format!("the filter of the MCP server {:?} passes none of its tools", settings.name));
    }
    for name in settings.exclude.iter().filter(|name| listing.misses(name)) {
        set = set.warning(format!("the MCP server {:?} has no tool {name:?} to exclude", settings.name));
    }
    for fault in &listing.faults {
        set = set.warning(format!("a tool of the MCP server {:?} is left out: {fault}", settings.name));
    }
    for (tool, safe) in listing.tools.iter().zip(&safe_names) {
        let description = tool.description.as_ref().or(tool.title.as_ref()).unwrap_or(&tool.name);
        let hints = tool.annotations.filter(|_| settings.is_trusted).unwrap_or_default();
        let mut spec = ToolSpec::new(&format!("{}{}", settings.prefix, tool.name), description, tool.schema());
        // Patterns in OpenClaw's files have this spelling.
        let shown = format!("{}{safe}", settings.prefix);
        if *safe != tool.name {
            // A shared name must not go by the list's order, or an approved call could reach another tool.
            let is_usable = shown.len() <= LONGEST_NAME && safe_names.iter().filter(|it| *it == safe).count() == 1;
            let renamed = if is_usable { Some(spec.clone().shown_as(&shown)) } else { spec.renamed(true) };
            spec = renamed.unwrap_or(spec);
            set = set.warning(format!("the tool {:?} is shown to models as {}", spec.own_name(), spec.name()));
        }
        let spec = match (hints.read_only_hint, hints.idempotent_hint) {
            (Some(true), _) => spec.read_only(),
            (_, Some(true)) => spec.idempotent(),
            _ => spec,
        };
        let spec = settings.parallel.into_iter().fold(spec, ToolSpec::parallel);
        set = set.tool(spec.group(MCP_GROUP), Remote { keeper: keeper.clone(), name: tool.name.clone() });
    }
    set
}

struct Remote {
    keeper: Arc<Keeper>,
    /// The server's own name for it.
    name: String,
}

#[async_trait]
impl Tool for Remote {
    async fn call(&self, invocation: Invocation) -> Result<ToolOutput, HostError> {
        let recipe = self.keeper.recipe();
        let answer = match self.keeper.connection(invocation.turn().policy().limits()).await {
            Ok(connection) => self.send(&connection, &invocation).await,
            Err(cause) => Err(Miss::NotRun(cause)),
        };
        self.keeper.touch();
        let server = &recipe.settings.name;
        let lost = |cause: &str| ToolOutput::unknown(format!("The MCP server {server:?} failed in the call: {cause}."));
        let mut output = match answer {
            Ok(result) => output::of(result).unwrap_or_else(|| lost("its answer is no result")),
            Err(Miss::Error(code, message)) => ToolOutput::error(format!("Error {}: {message}", code.0)),
            Err(Miss::NotRun(cause)) => {
                ToolOutput::error(format!("The call did not run. The MCP server {server:?} did not take it: {cause}."))
            }
            Err(Miss::Lost(cause)) => lost(&cause),
        };
        output.is_redacted = !recipe.settings.secrets.is_empty() && output.text.contains(Scrubber::MARK);
        // The transport saw these only in base64.
        for file in &mut output.media {
            output.is_redacted |= file.scrub(&recipe.scrubber);
        }
        Ok(output)
    }
}

impl Remote {
    async fn send(&self, connection: &Connection, invocation: &Invocation) -> Result<ServerResult, Miss> {
        let arguments = invocation.arguments().as_object().cloned().unwrap_or_default();
        let params = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        let (sender, mut reports) = mpsc::channel(PROGRESS_BUFFER);
        let limit = self.keeper.recipe().settings.request_timeout;
        let mut call = pin!(timeout(limit, connection.call(params, Progress(sender))));
        let answer = loop {
            tokio::select! {
                biased;
                answer = &mut call => break answer,
                Some(report) = reports.recv() => invocation.progress(wording(report)),
            }
        };
        reports.close();
        while let Ok(report) = reports.try_recv() {
            invocation.progress(wording(report));
        }
        answer.unwrap_or_else(|_| {
            connection.signals.doubt();
            let has_garbled = connection.signals.has_garbled.swap(false, Ordering::Relaxed);
            let hint = if has_garbled { ", but sent a message that is not valid JSON-RPC" } else { "" };
            Err(Miss::Lost(format!("it did not answer within {} ms (requestTimeoutMs){hint}", limit.as_millis())))
        })
    }
}

fn wording(report: ProgressNotificationParam) -> String {
    match (report.message, report.total) {
        (Some(message), _) => message,
        (None, Some(total)) => format!("{} of {total}", report.progress),
        (None, None) => report.progress.to_string(),
    }
}
