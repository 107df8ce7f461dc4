//! Turns that wait to go on.

use remount::{OpenTurn, Runtime, SessionKey};
use serde_json::json;

use super::run;
use crate::{
    args::Resume,
    exit::{Exit, Result},
    host::Host,
    terminal::{self, Page},
    tools, wording,
};

pub(super) async fn list(host: &mut Host) -> Result {
    let tenant = host.inspect().await?.tenant(&host.tenant);
    let turns = host.unless_interrupted(tenant.open_turns(None, usize::MAX)).await?;
    if host.json {
        let describe = |turn: &OpenTurn| {
            let OpenTurn { session, id, state, pending, due, .. } = turn;
            json!({"sessionId": session.id(), "turnId": id, "state": state, "pending": pending, "due": due})
        };
        terminal::write_json(&json!({"turns": turns.iter().map(describe).collect::<Vec<_>>()}))?;
    } else if turns.is_empty() {
        terminal::note("no turn is open");
    } else {
        let mut page = Page::default();
        for turn in &turns {
            page.line(format_args!("{}: {}", turn.session.id(), turn.state.as_str().replace('_', " ")));
            page.tree(turn.pending.iter().map(|call| (format!("{}  {}", call.id, wording::call(call)), Vec::new())));
        }
        page.print()?;
    }
    Ok(Exit::Success)
}

pub(super) async fn resume(host: &mut Host, args: Resume) -> Result {
    let config = host.load()?;
    let workspace = args.tooling.workspace.as_deref().map(run::workspace).transpose()?;
    let builder = tools::offer(Runtime::builder(config.clone()), &args.tooling, &config);
    let builder = builder.on_resume(move |turn, request| {
        let request = tools::confine(request, &args.tooling, &config, turn.agent.as_ref());
        let request = workspace.iter().fold(request, |request, folder| request.workspace(folder));
        async { Ok(request) }
    });
    let runtime = run::start(host, builder).await?;
    let session = runtime.session(SessionKey::new(&host.tenant, args.session));
    let decide = async {
        for call in &args.approve {
            session.approve(call).await?;
        }
        for call in &args.deny {
            session.deny(call, run::DENIED).await?;
        }
        session.resume_request().await
    };
    let request = host.unless_interrupted(decide).await?;
    run::to_its_end(host, &runtime, request, false).await
}
