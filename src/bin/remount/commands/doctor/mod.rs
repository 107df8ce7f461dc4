//! `doctor`: gathers one report, and prints it as text or JSON.

mod fix;
mod probe;
mod report;
mod servers;
mod survey;
mod takeover;
mod text;

use remount::Runtime;

use self::report::Report;
use crate::{
    args::Doctor,
    exit::{Error, Exit, Result},
    host::Host,
    terminal,
};

pub(super) async fn examine(host: &mut Host, args: Doctor) -> Result {
    let fix = match &host.config_file {
        Some(file) if args.fix => Some(fix::repair(file)?),
        None if args.fix => return Err(Error::usage("there is no configuration file to fix: pass --config")),
        _ => None,
    };
    // What was rewritten must be told even if the file has other faults.
    let config = host.load().inspect_err(|_| fix.iter().flat_map(text::fixes).for_each(terminal::note))?;
    // On the memory store, pauses neither hide a candidate nor come of a probe.
    let runtime = host.start(Runtime::builder(config.clone()).configured_mcp_servers(false))?;

    let (state_problem, agents, harnesses) = host
        .unless_interrupted(async {
            let state = host.state.attach_existing(Runtime::builder(config.clone())).await;
            let agents = survey::chains(&runtime).await;
            let harnesses = survey::programs(&runtime, &agents).await;
            Ok::<_, Error>((state.err().map(|error| error.message), agents, harnesses))
        })
        .await?;
    let mcp_servers =
        host.unless_interrupted(async { Ok::<_, Error>(servers::survey(&config, args.probe).await) }).await?;
    let probes = if args.probe { probe::all(host, &config, &runtime, &agents).await? } else { Vec::new() };

    let report = Report {
        ok: state_problem.is_none()
            && agents.iter().all(|chain| chain.problem.is_none())
            && harnesses.iter().all(|program| program.problem.is_none())
            && mcp_servers.iter().all(|server| server.problem.is_none())
            && probes.iter().all(|probe| probe.ok),
        config: host.config_file.as_ref().map(|file| file.display().to_string()),
        fix,
        warnings: runtime.warnings().into_iter().chain(survey::keyless(&agents)).collect(),
        notes: config.notes().to_vec(),
        unused_keys: config.unused_keys().to_vec(),
        state_problem,
        agents,
        harnesses,
        mcp_servers,
        probes,
    };
    if host.json { terminal::write_json(&report) } else { text::draw(&report).print() }?;
    Ok(if report.ok { Exit::Success } else { Exit::Failed })
}
