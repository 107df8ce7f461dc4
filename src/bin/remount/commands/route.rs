use std::time::Duration;

use remount::{
    AgentId, CandidateReport, DryRun, Failure, HarnessAnswer, HarnessId, ModelRef, Reason, Runtime, Suppose, Target,
    TurnRequest, harness::Support,
};

use crate::{
    args::RouteTest,
    exit::{Exit, Result},
    host::{Host, warn_about},
    terminal::{self, Page, note, span},
    wording,
};

pub(super) async fn test(host: &mut Host, args: RouteTest) -> Result {
    let runtime = host.inspect().await?;
    warn_about(&runtime);
    let agent = args.agent.as_deref().map(AgentId::from);
    let mut suppositions = Vec::new();
    for (name, reason) in &args.fail {
        suppositions.push(Supposition {
            of: Subject::named(name, agent.as_ref(), &runtime)?,
            reason: *reason,
            met: false,
        });
    }
    let mut request = agent.iter().fold(TurnRequest::new("").tenant(&host.tenant), TurnRequest::agent);
    request = args.session.into_iter().fold(request, TurnRequest::session);
    if let Some(model) = args.model
        && !host.unless_interrupted(leads_chain(&model, agent.as_ref(), &request, &runtime)).await?
    {
        request = request.model(model);
    }
    let suppose = |target: &Target| match suppositions.iter_mut().find(|supposed| supposed.covers(target)) {
        Some(supposed) => {
            supposed.met = true;
            Suppose::Failure(Failure::new(supposed.reason, "supposed"))
        }
        None => Suppose::Success,
    };
    let prediction = host.unless_interrupted(runtime.dry_run(request, suppose)).await?;

    for ((name, reason), _) in args.fail.iter().zip(&suppositions).filter(|(_, supposed)| !supposed.met) {
        note(format_args!("warning: --fail {name}={reason} applies to no attempt of this turn"));
    }
    if host.json { terminal::write_json(&prediction) } else { draw(&prediction, args.detail).print() }?;
    Ok(Exit::Success)
}

/// Whether `model` is the primary anyway. Naming it in the request would then only hide its fallbacks.
async fn leads_chain(model: &str, agent: Option<&AgentId>, request: &TurnRequest, runtime: &Runtime) -> Result<bool> {
    let Ok(usual) = runtime.dry_run(request.clone(), |_| Suppose::Success).await else { return Ok(false) };
    let named = runtime.resolve_model(agent, model)?;
    let Some(primary) = usual.candidates.first().filter(|primary| primary.model == named) else { return Ok(false) };
    // A ref that asks for another profile or runtime is a chain of its own.
    let own = runtime.dry_run(request.clone().model(model).single_attempt(), |_| Suppose::Success).await?;
    Ok(own
        .candidates
        .first()
        .is_some_and(|own| own.reference == primary.reference || own.reference == named.to_string()))
}

struct Supposition {
    of: Subject,
    reason: Reason,
    met: bool,
}

enum Subject {
    Model(ModelRef),
    Harness(HarnessId),
}

impl Subject {
    fn named(name: &str, agent: Option<&AgentId>, runtime: &Runtime) -> Result<Self> {
        match runtime.harnesses().into_iter().find(|it| it.id == name || it.aliases.iter().any(|alias| *alias == name))
        {
            Some(harness) => Ok(Self::Harness(harness.id)),
            None => Ok(Self::Model(runtime.resolve_model(agent, name)?)),
        }
    }
}

impl Supposition {
    fn covers(&self, target: &Target) -> bool {
        use Reason::{AuthTimeout, HarnessCrashed, HarnessMissing, HarnessUnsupported, PluginDisabled, Preflight};
        // The built-in that stands in for a plugin does not share that plugin's faults.
        let is_plugins = matches!(
            self.reason,
            PluginDisabled | HarnessMissing | HarnessUnsupported | HarnessCrashed | AuthTimeout | Preflight
        );
        match &self.of {
            Subject::Model(model) => target.model == *model && !(is_plugins && target.harness == HarnessId::PI),
            Subject::Harness(harness) => target.harness == *harness,
        }
    }
}

fn draw(prediction: &DryRun, detail: bool) -> Page {
    let mut page = Page::default();
    page.heading("Chain");
    page.tree(prediction.candidates.iter().map(|candidate| (wording::selection(candidate), facts(candidate, detail))));

    let result = &prediction.result;
    page.heading("The next turn");
    page.tree(result.debug_trace.iter().map(|entry| (wording::step(entry), entry.adjustments.clone())));
    let mut end = format!("Result: {}", result.status.as_str());
    end.extend(result.stop_reason.map(|reason| format!(" ({reason})")));
    end.extend(result.tags.safe_mode.then_some(", in safe mode"));
    if prediction.wait_ms > 0 {
        end += &format!(", after waiting {}", span(Duration::from_millis(prediction.wait_ms)));
    }
    page.heading(end);
    page
}

pub(super) fn facts(candidate: &CandidateReport, detail: bool) -> Vec<String> {
    let shown = candidate.answers.iter().filter(|answer| detail || answer.harness == candidate.requested_runtime);
    let answers = shown.filter_map(|HarnessAnswer { harness, support, .. }| match support {
        Support::Priority(priority) => Some(format!("{harness} claims it with priority {priority}")),
        Support::Unsupported(why) | Support::Builtin(why) | Support::Missing(why) => {
            Some(format!("{harness} declines: {why}"))
        }
        _ => None,
    });
    let problem = wording::problem(candidate).map(|problem| format!("unavailable, {problem}"));
    let keys = (!candidate.profiles.is_empty()).then(|| format!("keys: {}", wording::list(&candidate.profiles)));
    problem.into_iter().chain(wording::tier_one(candidate)).chain(keys).chain(answers).collect()
}
