//! A turn's tools, and the host's guards and middleware around them. Only the gate calls them.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures::FutureExt;

use crate::{
    host::{CallOutcome, Invocation, ResultMiddleware, ToolGuard, ToolOutput, ToolSet, Verdict},
    plan::nesting,
    policy::readings,
    vocabulary::{HarnessId, ToolCall, ToolSpec, millis},
};

/// How long a call waits for approval, unless its guard says.
const TIME_TO_DECIDE: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a tool without a limit of its own has to say what became of a call.
const TIME_TO_LOOK_UP: Duration = Duration::from_secs(60);

/// What every call of every turn passes.
#[derive(Default)]
pub(crate) struct ToolHooks {
    pub(crate) guards: Vec<Box<dyn ToolGuard>>,
    /// Each with the runtimes that it is for; none named is all.
    pub(crate) middleware: Vec<(Vec<HarnessId>, Box<dyn ResultMiddleware>)>,
}

/// The tools of one turn.
pub(crate) struct Toolbox(pub(crate) ToolSet);

/// A tool cannot be registered, since another of the runtime's has its name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the tool {name:?} cannot be registered: another tool has that name")]
pub struct InvalidTool {
    pub(crate) name: String,
}

impl Toolbox {
    /// The tool that a call means. Its name is mended if it has only one reading.
    pub(super) fn find(&self, call: &mut ToolCall) -> Option<&ToolSpec> {
        let spec = self.0.get(readings::bare_name(&call.name))?.0.spec();
        spec.name().clone_into(&mut call.name);
        Some(spec)
    }

    /// Checks a call against its tool's schema, and mends arguments that have only one reading.
    /// `Err` tells the model what to mend.
    pub(super) fn check_arguments(&self, call: &mut ToolCall) -> Result<(), String> {
        let Some((entry, tool)) = self.0.get(&call.name) else {
            return Err(format!("There is no tool named {}.", call.name));
        };
        let check = |call: &ToolCall| {
            entry.check(&call.arguments)?;
            let checked = catch_unwind(AssertUnwindSafe(|| tool.check(&call.arguments)));
            checked.unwrap_or_else(|_| Err("the tool could not read them".into()))
        };
        entry.restore_names(&mut call.arguments);
        if check(call).is_ok() {
            return Ok(());
        }
        let mut mended = call.clone();
        readings::decode(&mut mended.arguments)
            .map_err(|why| format!("The arguments for {} are not JSON: {why}", call.name))?;
        entry.restore_names(&mut mended.arguments);
        readings::unquote(&mut mended.arguments, entry.spec().parameters());
        let checked = nesting::check_call(&mended).map_err(|failure| failure.detail);
        checked
            .and_then(|()| check(&mended))
            .map_err(|why| format!("The arguments for {} are invalid: {why}", call.name))?;
        *call = mended;
        Ok(())
    }

    pub(super) async fn look_up(&self, invocation: &Invocation) -> CallOutcome {
        let Some((entry, tool)) = self.0.get(&invocation.call.name) else { return CallOutcome::Unknown };
        let spec = entry.spec();
        let asked = AssertUnwindSafe(async { tool.look_up(invocation.clone()).await }).catch_unwind();
        let Ok(Ok(Ok(outcome))) = tokio::time::timeout(spec.time_limit().unwrap_or(TIME_TO_LOOK_UP), asked).await
        else {
            tracing::warn!(tool = spec.name(), "the tool failed to say what became of an interrupted call");
            return CallOutcome::Unknown;
        };
        outcome
    }

    pub(super) async fn run(&self, invocation: &Invocation) -> ToolOutput {
        let Some((entry, tool)) = self.0.get(&invocation.call.name) else {
            return ToolOutput::error(format!("There is no tool named {}.", invocation.name()));
        };
        let spec = entry.spec();
        let run = AssertUnwindSafe(async { tool.call(invocation.clone()).await }).catch_unwind();
        let ended = match spec.time_limit() {
            Some(limit) => tokio::time::timeout(limit, run).await.map_err(|_| limit),
            None => Ok(run.await),
        };
        let caution = if spec.is_read_only() { "" } else { ", and may have done part or all of its work" };
        match ended {
            Ok(Ok(Ok(output))) => output,
            Ok(Ok(Err(error))) => ToolOutput::error(error.to_string()),
            Ok(Err(_)) => ToolOutput::error(format!("The tool crashed{caution}.")),
            Err(limit) => ToolOutput::error(format!("The tool was stopped after {} ms{caution}.", millis(limit))),
        }
    }
}

impl ToolHooks {
    /// Asks the guards in order. `Ok` has the time to decide if one wants approval, and `Err` what the model is told.
    pub(super) async fn ask_guards(&self, invocation: &Invocation) -> Result<Option<Duration>, String> {
        let refuse = |why: &str| Err(format!("The call to {} was refused: {why}", invocation.call.name));
        let (policy, model) = (invocation.turn().policy(), &invocation.target().model);
        let needs_approval = policy.needs_approval(model, invocation.name(), invocation.spec.as_deref());
        let mut to_decide = needs_approval.then_some(TIME_TO_DECIDE);
        for guard in &self.guards {
            let time = match AssertUnwindSafe(guard.check(invocation.clone())).catch_unwind().await {
                Ok(Verdict::Allow) => continue,
                Ok(Verdict::Deny(why)) => return refuse(&why),
                Ok(Verdict::Ask) => TIME_TO_DECIDE,
                Ok(Verdict::AskWithin(time)) => time,
                Err(_) => return refuse("a guard failed"),
            };
            to_decide = Some(time.min(to_decide.unwrap_or(time)));
        }
        if to_decide.is_some() && invocation.is_native() {
            return refuse("it needs approval, which a harness's own tool cannot wait for");
        }
        Ok(to_decide.filter(|_| !invocation.is_approved()))
    }

    pub(super) async fn post_process(
        &self,
        invocation: &Invocation,
        aliases: &[HarnessId],
        mut output: ToolOutput,
    ) -> ToolOutput {
        let is_running = |name: &HarnessId| *name == invocation.target().harness || aliases.contains(name);
        for (_, middleware) in
            self.middleware.iter().filter(|(runtimes, _)| runtimes.is_empty() || runtimes.iter().any(is_running))
        {
            // Middleware may be there to redact, so its input must not pass when it fails.
            let processed = AssertUnwindSafe(middleware.process(invocation.clone(), output)).catch_unwind().await;
            output =
                processed.unwrap_or_else(|_| ToolOutput::error("The tool ran, but its result could not be processed."));
        }
        output
    }
}
