use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::RwLock;
use serde_json::Value;

use super::schema::{Dialect, Renamed, validator::Validator};
use crate::{
    config::{Route, SchemaFamily},
    vocabulary::ToolSpec,
};

/// Reloads can bring new dialects without end; past this many, the oldest is forgotten.
const MOST_DIALECTS: usize = 64;

/// The host's tools, by the names that models are shown.
#[derive(Debug, Clone, Default)]
pub(crate) struct ToolCatalog(IndexMap<Arc<str>, Arc<CatalogEntry>>);

/// A tool's spec as the host wrote it, and as each dialect seen so far needs it. Catalogs share it.
#[derive(Debug)]
pub(crate) struct CatalogEntry {
    spec: ToolSpec,
    validator: Arc<Validator>,
    normalised: RwLock<Vec<Normalised>>,
    renamed: OnceLock<Renamed>,
}

#[derive(Debug)]
struct Normalised {
    family: SchemaFamily,
    unsupported: Vec<String>,
    tool: (ToolSpec, Arc<[SchemaLoss]>),
}

impl ToolCatalog {
    /// Adds a tool under a name that providers take, and returns it so. `None` if another has the host's name for it.
    pub(crate) fn add(&mut self, entry: Arc<CatalogEntry>) -> Option<&ToolSpec> {
        let spec = entry.spec.renamed(false).unwrap_or_else(|| entry.spec.clone());
        let spec = match self.0.get(spec.name()) {
            Some(earlier) if earlier.spec.own_name() == spec.own_name() => return None,
            Some(_) => spec.renamed(true).filter(|spec| !self.0.contains_key(spec.name()))?,
            None => spec,
        };
        let name = Arc::from(spec.name());
        let entry = match spec.name() == entry.spec.name() {
            true => entry,
            false => Arc::new(CatalogEntry::with(spec, entry.validator.clone())),
        };
        Some(&self.0.entry(name).or_insert(entry).spec)
    }

    /// The tool with this name, and its place.
    pub(crate) fn get(&self, name: &str) -> Option<(usize, &CatalogEntry)> {
        self.0.get_full(name).map(|(place, _, entry)| (place, &**entry))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        self.0.values()
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.0.values().map(|entry| &entry.spec)
    }

    pub(crate) fn plan(&self, route: &Route, allowed: impl Fn(&ToolSpec) -> bool) -> ToolPlan {
        let mut plan = ToolPlan { specs: Vec::new(), losses: Vec::new() };
        for entry in self.entries().filter(|entry| allowed(&entry.spec)) {
            let (spec, losses) = entry.in_dialect(Dialect::of(route));
            plan.specs.push(spec);
            plan.losses.extend((!losses.is_empty()).then_some(losses));
        }
        plan
    }
}

impl CatalogEntry {
    /// `Err` says why no model could call the tool.
    pub(crate) fn new(spec: ToolSpec) -> Result<Self, String> {
        let validator = Arc::new(Validator::new(spec.parameters(), false)?);
        if spec.parameters()["type"].as_str().is_some_and(|kind| kind != "object") {
            return Err("its schema is not that of an object, as arguments must be".into());
        }
        Ok(Self::with(spec, validator))
    }

    fn with(spec: ToolSpec, validator: Arc<Validator>) -> Self {
        Self { spec, validator, normalised: RwLock::default(), renamed: OnceLock::new() }
    }

    /// Undoes the renaming of arguments that a dialect needed.
    pub(crate) fn restore_names(&self, arguments: &mut Value) {
        self.renamed.get_or_init(|| Dialect::renamed(self.spec.parameters())).restore(arguments);
    }

    pub(crate) fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// `Err` says what is wrong with the arguments.
    pub(crate) fn check(&self, arguments: &Value) -> Result<(), String> {
        if !arguments.is_object() {
            return Err("they must be a JSON object".into());
        }
        self.validator.check(arguments, "the arguments")
    }

    fn in_dialect(&self, dialect: Dialect<'_>) -> (ToolSpec, Arc<[SchemaLoss]>) {
        let find = |known: &[Normalised]| {
            let found = known.iter().find(|it| it.family == dialect.family && it.unsupported == dialect.unsupported);
            found.map(|it| it.tool.clone())
        };
        if let Some(found) = find(&self.normalised.read()) {
            return found;
        }
        let mut known = self.normalised.write();
        find(&known).unwrap_or_else(|| {
            let tool = normalise(&self.spec, dialect);
            if known.len() >= MOST_DIALECTS {
                known.remove(0);
            }
            known.push(Normalised {
                family: dialect.family,
                unsupported: dialect.unsupported.to_vec(),
                tool: tool.clone(),
            });
            tool
        })
    }
}

fn normalise(spec: &ToolSpec, dialect: Dialect<'_>) -> (ToolSpec, Arc<[SchemaLoss]>) {
    let (schema, lost) = dialect.normalise(spec.parameters());
    let tool: Arc<str> = spec.name().into();
    if !lost.is_empty() {
        tracing::debug!(target: "agents/harness", %tool, family = ?dialect.family, ?lost, "tool schema simplified");
    }
    let losses = lost.into_iter().map(|path| SchemaLoss { tool: tool.clone(), path }).collect();
    let unchanged = schema == *spec.parameters();
    (if unchanged { spec.clone() } else { spec.with_parameters(schema) }, losses)
}

/// The tools that one attempt offers.
#[derive(Debug)]
pub struct ToolPlan {
    specs: Vec<ToolSpec>,
    losses: Vec<Arc<[SchemaLoss]>>,
}

impl ToolPlan {
    /// The allowed tools, in the order of registration, normalised for the provider.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// What these specs no longer tell the model, up to 256 entries a tool. Arguments are still
    /// checked against the schema that the host wrote.
    pub fn losses(&self) -> impl Iterator<Item = &SchemaLoss> {
        self.losses.iter().flat_map(|losses| losses.iter())
    }
}

/// A keyword of a tool's schema that was removed or weakened, because the provider refuses it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaLoss {
    tool: Arc<str>,
    path: String,
}

impl SchemaLoss {
    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Where the keyword stood, as a JSON pointer such as `/properties/url/format`.
    pub fn path(&self) -> &str {
        &self.path
    }
}
