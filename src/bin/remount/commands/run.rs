use std::{
    io::{self, IsTerminal},
    path::Path,
    time::Duration,
};

use remount::{AgentId, AgentRunResult, Config, Reason, Runtime, RuntimeBuilder, SessionKey, Status, TurnRequest};
use serde_json::json;

use super::stream;
use crate::{
    args::Run,
    exit::{Error, Exit, Result},
    host::{Host, warn_before},
    input,
    terminal::{self, note, span},
    tools, wording,
};

/// What the model is told of a denial.
pub(super) const DENIED: &str = "the user said no";

pub(super) async fn run(host: &mut Host, args: Run) -> Result {
    let config = host.load()?;
    let request = host.unless_interrupted(request(&args, &config)).await?.tenant(&host.tenant);
    let runtime = start(host, tools::offer(Runtime::builder(config.clone()), &args.tooling, &config)).await?;
    to_its_end(host, &runtime, request, args.session.is_none()).await
}

/// Gives the runtime its store, and starts it.
pub(super) async fn start(host: &mut Host, builder: RuntimeBuilder) -> Result<Runtime> {
    let builder = host.unless_interrupted(host.state.attach(builder)).await.inspect_err(|error| {
        if host.json && error.exit == Exit::Failed {
            let _ = terminal::write_json(&never_started(error));
        }
    })?;
    host.start(builder)
}

/// Runs the turn and shows it. At a terminal it asks for each approval, and goes on.
pub(super) async fn to_its_end(
    host: &Host,
    runtime: &Runtime,
    mut request: TurnRequest,
    is_new_session: bool,
) -> Result {
    warn_before(runtime, &request);
    let result = loop {
        if host.json {
            let result = runtime.run(request).await?;
            terminal::write_json(&result)?;
            break result;
        }
        let result = stream::show(runtime.stream(request.accept_discard())?, is_new_session).await?;
        match host.unless_interrupted(ask_at_terminal(host, runtime, &result)).await? {
            Some(resumption) => request = resumption,
            None => break result,
        }
    };
    explain(&result);
    Ok(match result.status {
        _ if result.stop_reason == Some(Reason::Cancelled) => Exit::Interrupted,
        Status::Success => Exit::Success,
        Status::Partial => Exit::Partial,
        Status::Failed => Exit::Failed,
    })
}

/// The request that goes on with the turn, if a person has decided all of its pending calls.
async fn ask_at_terminal(host: &Host, runtime: &Runtime, result: &AgentRunResult) -> Result<Option<TurnRequest>> {
    if result.pending.is_empty() || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(None);
    }
    let session = runtime.session(SessionKey::new(&host.tenant, &result.session_id));
    for call in &result.pending {
        note(format_args!("run {}? [y/N]", wording::call(call)));
        match input::consent().await? {
            Some(true) => session.approve(&call.id).await?,
            Some(false) => session.deny(&call.id, DENIED).await?,
            None => return Ok(None),
        }
    }
    Ok(Some(session.resume_request().await?))
}

async fn request(args: &Run, config: &Config) -> Result<TurnRequest> {
    let mut room = config.limits().prompt_bytes;
    let prompt = input::prompt(&args.prompt, room).await?;
    if prompt.trim().is_empty() && args.image.is_empty() {
        return Err(Error::usage("the prompt is empty"));
    }
    let mut request = TurnRequest::new(prompt);
    for path in &args.image {
        let image = input::image(path, room).await?;
        room = room.saturating_sub(image.base64().len());
        request = request.media(image);
    }
    if let Some(path) = &args.schema {
        request = request.output_schema(input::schema(path, room).await?);
    }
    request = args.tool_choice.as_deref().into_iter().fold(request, TurnRequest::tool_choice);
    let (tooling, agent) = (&args.tooling, args.agent.as_deref().map(AgentId::from));
    // The turn keeps its folder, so that it can be resumed from another.
    let needs_a_folder = !tooling.tools.is_empty() && config.workspace(agent.as_ref()).is_none();
    if let Some(folder) = tooling.workspace.as_deref().or(needs_a_folder.then_some(Path::new("."))) {
        request = request.workspace(workspace(folder)?);
    }
    request = tools::confine(request, tooling, config, agent.as_ref());
    request = args.session.as_deref().into_iter().fold(request, TurnRequest::session);
    request = args.agent.as_deref().into_iter().fold(request, TurnRequest::agent);
    request = args.model.iter().fold(request, TurnRequest::model);
    request = args.fallback.iter().fold(request, TurnRequest::fallback);
    request = args.max_cost.into_iter().fold(request, TurnRequest::max_cost);
    Ok(args.idempotency_key.iter().fold(request, TurnRequest::idempotency_key))
}

pub(super) fn workspace(folder: &Path) -> Result<std::path::PathBuf> {
    let refuse = |why: &dyn std::fmt::Display| Error::usage(format!("--workspace {}: {why}", folder.display()));
    let folder = folder.canonicalize().map_err(|error| refuse(&error))?;
    if folder.is_dir() { Ok(folder) } else { Err(refuse(&"not a folder")) }
}

/// Scripts read one shape, also when the store kept the turn from starting.
fn never_started(error: &Error) -> serde_json::Value {
    json!({
        "status": Status::Failed,
        "finalResponse": "",
        "usedModel": null,
        "usedHarness": null,
        "tokenUsage": remount::Usage::default(),
        "costUsd": null,
        "errorSummary": "The conversation's storage is unavailable.",
        "stopReason": Reason::HostError,
        "error": remount::TurnError::Stopped(error.message.clone()),
        "tags": remount::Tags::default(),
        "debugTrace": [],
    })
}

fn explain(result: &AgentRunResult) {
    if let Some(last) = result.debug_trace.last().filter(|_| !result.replayed)
        && let Some(tokens) = last.omitted_tokens
    {
        let model = &last.model;
        note(format_args!(
            "{model} saw a compacted conversation, about {tokens} tokens shorter; the session keeps it all"
        ));
    }
    let Some(reason) = result.stop_reason else { return };
    let status = result.status.as_str();
    match (&result.error, &result.error_summary) {
        _ if reason == Reason::Cancelled => note("interrupted"),
        _ if reason == Reason::AwaitingApproval => {
            for call in &result.pending {
                note(format_args!("{} awaits approval: {}", call.id, wording::call(call)));
            }
        }
        (Some(error), _) => note(format_args!("{status} ({reason}): {}", wording::detail(&error.to_string()))),
        (None, summary) => note(format_args!("{status} ({reason}): {}", summary.as_deref().unwrap_or_default())),
    }
    if result.open.is_some() {
        let decide = if result.pending.is_empty() { "" } else { ", with --approve CALL_ID or --deny CALL_ID" };
        note(format_args!(
            "the turn is open: go on with `remount resume {}` and the same --tools{decide}",
            result.session_id
        ));
    }
    if let Some(first) = result.first_result.as_ref() {
        note(format_args!("the first run answered: {}", first.final_response));
    }
    match result.retry_after_ms {
        Some(0) => note("a retry could work right away"),
        Some(delay) => note(format_args!("a retry could work in {}", span(Duration::from_millis(delay)))),
        None => {}
    }
}
