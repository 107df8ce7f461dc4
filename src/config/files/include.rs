//! `$include`: one document out of several files.

use std::{
    mem,
    path::{Path, PathBuf},
};

use super::{
    Format,
    text::{read_text, too_large},
};
use crate::config::{
    ConfigError, Env, Loader,
    node::{Kind, Node},
    raw::SECTIONS,
    report::{Findings, abridged, child},
};

const MAX_NESTED_FILES: usize = 10;
/// What a file costs at least, so that tiny files cannot include each other millions of times.
const LEAST_COST: usize = 1024;

pub(super) fn assemble(
    loader: &Loader,
    file: &Path,
    text: &str,
    folder: &Path,
    env: &Env,
    findings: &mut Findings,
) -> Result<Node, ConfigError> {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let mut roots = vec![folder.to_owned()];
    roots.extend(real.parent().map(Path::to_owned));
    roots.extend(env.get("OPENCLAW_INCLUDE_ROOTS").into_iter().flat_map(std::env::split_paths));
    let roots = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    let mut includes = Includes { loader, roots, open: vec![real], budget: loader.max_bytes, findings };
    includes.document(file, text, 0)
}

struct Includes<'a> {
    loader: &'a Loader,
    roots: Vec<PathBuf>,
    /// The files being read, outermost first.
    open: Vec<PathBuf>,
    budget: usize,
    findings: &'a mut Findings,
}

impl Includes<'_> {
    fn document(&mut self, file: &Path, text: &str, depth: usize) -> Result<Node, ConfigError> {
        let mut node = self.loader.parse_node(text, Format::of(file), Some(file), depth)?;
        let cost = text.len().max(node.weight()).max(if self.open.len() > 1 { LEAST_COST } else { 0 });
        self.budget = self.budget.checked_sub(cost).ok_or_else(|| too_large(self.loader.max_bytes))?;
        self.resolve(&mut node, file, depth)?;
        Ok(node)
    }

    fn resolve(&mut self, node: &mut Node, file: &Path, depth: usize) -> Result<(), ConfigError> {
        let fields = match &mut node.kind {
            Kind::List(items) => return items.iter_mut().try_for_each(|item| self.resolve(item, file, depth + 1)),
            Kind::Object(fields) => fields,
            _ => return Ok(()),
        };
        let directive = fields.shift_remove("$include").filter(|directive| !directive.is_null());
        for (key, field) in fields.iter_mut() {
            if depth > 0 || key.split('.').next().is_some_and(|section| SECTIONS.contains(&section)) {
                self.resolve(field, file, depth + 1)?;
            } else if cfg!(feature = "mcp")
                && key.split('.').next() == Some("mcp")
                && let Err(error) = self.resolve(field, file, depth + 1)
            {
                // No fault in this section stops the load.
                self.findings.warn(key, error.to_string(), "the MCP servers here are left out");
                *field = Node::default();
            }
        }
        let Some(directive) = directive else { return Ok(()) };
        let has_siblings = !fields.is_empty();
        let targets = match directive.kind {
            Kind::List(targets) => targets,
            _ => vec![directive],
        };
        let mut merged = Node::default();
        for target in targets {
            let Kind::Text(target) = target.kind else {
                return Err(ConfigError::new("expected a path or a list of paths").at("$include"));
            };
            let included = self.include(&target, file, depth)?;
            if has_siblings && !matches!(included.kind, Kind::Object(_)) {
                return Err(refusal(&target, "must hold an object, to merge with the keys beside it"));
            }
            merged.merge(included);
        }
        if has_siblings || merged.is_null() {
            merged.merge(mem::take(node));
        }
        *node = merged;
        Ok(())
    }

    fn include(&mut self, target: &str, from: &Path, depth: usize) -> Result<Node, ConfigError> {
        let file = from.with_file_name(target);
        let real = file.canonicalize().map_err(|error| refusal(target, &format!("cannot be read: {error}")))?;
        if !self.roots.iter().any(|root| real.starts_with(root)) {
            return Err(refusal(
                target,
                "is outside the configuration's folder; add its own to OPENCLAW_INCLUDE_ROOTS",
            ));
        } else if !real.is_file() {
            return Err(refusal(target, "is not a file"));
        } else if self.open.contains(&real) {
            return Err(refusal(target, "includes itself: the includes form a cycle"));
        } else if self.open.len() > MAX_NESTED_FILES {
            return Err(refusal(target, &format!("is more than {MAX_NESTED_FILES} includes deep")));
        }
        self.open.push(real);
        let node = read_text(&file, self.loader.max_bytes).and_then(|text| self.document(&file, &text, depth));
        self.open.pop();
        node.map_err(|error| error.in_file(Some(&file)))
    }
}

fn refusal(target: &str, cause: &str) -> ConfigError {
    ConfigError::new(format!("{:?} {cause}", abridged(target))).at("$include")
}

impl Node {
    /// The file that holds the key at `path`, or the nearest key around it. This node is at `own`.
    pub(super) fn file_of(&self, own: &str, path: &str) -> Option<&Path> {
        let leads_there = |(start, _): &(String, &Self)| {
            path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let next = match &self.kind {
            Kind::Object(fields) => fields.iter().map(|(key, node)| (child(own, key), node)).find(leads_there),
            Kind::List(items) => (0..).map(|at| format!("{own}[{at}]")).zip(items).find(leads_there),
            _ => None,
        };
        match next {
            Some((start, node)) => node.file_of(&start, path),
            None => self.origin.as_ref()?.file.as_deref(),
        }
    }

    /// About the size of this node as text, with YAML's aliases written out.
    fn weight(&self) -> usize {
        match &self.kind {
            Kind::Text(text) => text.len().max(1),
            Kind::List(items) => 1 + items.iter().map(Self::weight).sum::<usize>(),
            Kind::Object(fields) => 1 + fields.iter().map(|(key, node)| key.len() + node.weight()).sum::<usize>(),
            _ => 1,
        }
    }
}
