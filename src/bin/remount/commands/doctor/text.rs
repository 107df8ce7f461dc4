//! The report, for people.

use std::collections::{BTreeMap, BTreeSet};

use remount::config::Warning;

use super::{fix::Fixed, report::Report, servers::Server};
use crate::{terminal::Page, wording};

pub(super) fn draw(report: &Report) -> Page {
    let mut page = Page::default();
    page.line(format_args!("Configuration: {}", report.config.as_deref().unwrap_or("none")));
    if let Some(fixed) = &report.fix {
        section(&mut page, "Repairs", fixes(fixed).into_iter().map(bare));
        section(&mut page, "To repair by hand", fixed.left.iter().map(advice));
    }
    section(&mut page, "Warnings", report.warnings.iter().map(advice));
    section(&mut page, "Notes", report.notes.iter().map(advice));
    section(&mut page, "State", report.state_problem.iter().cloned().map(bare));
    for chain in &report.agents {
        let title = match &chain.agent {
            Some(agent) => format!("Chain of the agent {agent}{}", if chain.default { " (the default)" } else { "" }),
            None if report.agents.len() > 1 => "Chain of a turn that names no agent".into(),
            None => "Chain".into(),
        };
        let candidates = chain.candidates.iter().map(|candidate| {
            let problem = wording::problem(candidate).map(|problem| format!("unavailable, {problem}"));
            (wording::selection(candidate), problem.into_iter().chain(wording::tier_one(candidate)).collect())
        });
        section(&mut page, &title, candidates.chain(chain.problem.clone().map(bare)));
    }
    let programs = report.harnesses.iter().map(|program| {
        let state = program.problem.as_deref().or(program.found.as_deref()).unwrap_or("ready");
        bare(format!("{}: {}", program.id, wording::detail(state)))
    });
    section(&mut page, "Harnesses in use", programs);
    section(&mut page, "MCP servers", report.mcp_servers.iter().map(Server::branch));
    section(&mut page, "Probes", report.probes.iter().map(|probe| bare(probe.verdict())));
    section(&mut page, "Keys that remount does not use", by_parent(&report.unused_keys).map(bare));
    page.heading(match (report.ok, report.warnings.is_empty()) {
        (false, _) => "Some of this does not work.",
        (true, false) => "Turns can run, but see the warnings.",
        (true, true) => "No problems found.",
    });
    page
}

pub(super) fn fixes(fixed: &Fixed) -> Vec<String> {
    let backup = fixed.backup.as_ref().map_or("nothing was changed".into(), |path| format!("the old file is {path}"));
    fixed.changes.iter().map(ToString::to_string).chain([backup]).collect()
}

/// One line for each object, with a list's rows taken together: `providers.a.models[]: colour, size`.
fn by_parent(paths: &[String]) -> impl Iterator<Item = String> {
    let mut parents = BTreeMap::<_, BTreeSet<_>>::new();
    for path in paths {
        // A key with a dot in it is written in brackets.
        let start = if path.ends_with("\"]") { path.rfind("[\"") } else { path.rfind('.') };
        let (parent, key) = path.split_at(start.unwrap_or(0));
        let parent = parent.split('[').map(|part| match part.trim_start_matches(|c: char| c.is_ascii_digit()) {
            rest if rest.starts_with(']') => rest,
            _ => part,
        });
        parents.entry(parent.collect::<Vec<_>>().join("[")).or_default().insert(key.trim_start_matches('.'));
    }
    parents.into_iter().map(|(parent, keys)| format!("{parent}: {}", wording::list(&Vec::from_iter(keys))))
}

fn section(page: &mut Page, title: &str, branches: impl Iterator<Item = (String, Vec<String>)>) {
    let mut branches = branches.peekable();
    if branches.peek().is_some() {
        page.heading(title);
        page.tree(branches);
    }
}

fn advice(warning: &Warning) -> (String, Vec<String>) {
    let place = if warning.path().is_empty() { String::new() } else { format!("{}: ", warning.path()) };
    let remedy = (!warning.remedy().is_empty()).then(|| warning.remedy().to_owned());
    (place + warning.message(), remedy.into_iter().collect())
}

fn bare(text: String) -> (String, Vec<String>) {
    (text, Vec::new())
}
