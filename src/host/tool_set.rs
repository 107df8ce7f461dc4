//! Tools with their specs, and the places that a turn gets them from.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use super::{Tool, TurnContext};
use crate::{
    plan::{CatalogEntry, ToolCatalog},
    vocabulary::{HostError, ToolSpec},
};

/// Gives a turn tools that are known only as it starts, such as a tenant's own or an MCP server's.
///
/// A [`ToolSet`] is one, and so is any `Fn(&TurnContext) -> ToolSet`.
///
/// ```
/// use std::collections::HashMap;
///
/// use remount::{Config, Runtime, TenantId, TurnContext, tool::ToolSet};
///
/// let by_tenant: HashMap<TenantId, ToolSet> = HashMap::new();
/// let builder = Runtime::builder(Config::default())
///     .tools(move |turn: &TurnContext| by_tenant.get(turn.policy().session().tenant()).cloned().unwrap_or_default());
/// ```
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// The tools for this turn, which keeps them until it ends or is suspended.
    ///
    /// After an error, a panic or a minute's wait the turn runs without them, and its result has a warning.
    /// [Dry runs](TurnContext::is_dry_run) ask too: start nothing for those.
    async fn tools(&self, turn: &TurnContext) -> Result<ToolSet, HostError>;

    /// Stops whatever the source has started. A runtime calls it on its own sources as it shuts down.
    async fn shut_down(&self) {}
}

#[async_trait]
impl<F: Fn(&TurnContext) -> ToolSet + Send + Sync + 'static> ToolSource for F {
    async fn tools(&self, turn: &TurnContext) -> Result<ToolSet, HostError> {
        Ok(self(turn))
    }
}

#[async_trait]
impl ToolSource for ToolSet {
    async fn tools(&self, _: &TurnContext) -> Result<ToolSet, HostError> {
        Ok(self.clone())
    }
}

/// Tools that are ready to offer. Adding one compiles its schema, so keep a set between turns: clones are cheap.
///
/// No tool can spoil the set. One whose name providers would refuse is shown to models under another. One with an
/// unusable schema, or with the name of an earlier tool, is left out. Each draws a [warning](Self::warnings).
#[derive(Clone, Default)]
#[must_use]
pub struct ToolSet(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    catalog: Arc<ToolCatalog>,
    /// In the catalog's order.
    tools: Vec<Arc<dyn Tool>>,
    warnings: Vec<String>,
}

impl ToolSet {
    /// A set without tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    pub fn tool(mut self, spec: ToolSpec, tool: impl Tool) -> Self {
        let (contents, name) = (Arc::make_mut(&mut self.0), format!("{:.200}", spec.own_name()));
        let known = contents.warnings.len();
        match CatalogEntry::new(spec.or_parameters(|| tool.parameters())) {
            Ok(entry) => contents.add(Arc::new(entry), Arc::new(tool)),
            Err(problem) => contents.warnings.push(format!("the tool {name:?} is left out: {problem}")),
        }
        contents.warnings.iter().skip(known).for_each(|warning| tracing::warn!("{warning}"));
        self
    }

    /// Adds the tools and warnings of `other`.
    pub fn merge(mut self, other: Self) -> Self {
        if self.is_blank() {
            return other;
        } else if !other.is_blank() {
            let contents = Arc::make_mut(&mut self.0);
            contents.warnings.extend_from_slice(&other.0.warnings);
            let entries = other.0.catalog.entries().zip(&other.0.tools);
            entries.for_each(|(entry, tool)| contents.add(entry.clone(), tool.clone()));
        }
        self
    }

    /// Keeps only the tools that `keep` accepts, and all warnings.
    pub fn filter(self, mut keep: impl FnMut(&ToolSpec) -> bool) -> Self {
        let mut kept = Contents { warnings: self.0.warnings.clone(), ..Contents::default() };
        let entries = self.0.catalog.entries().zip(&self.0.tools).filter(|(entry, _)| keep(entry.spec()));
        entries.for_each(|(entry, tool)| kept.add(entry.clone(), tool.clone()));
        Self(Arc::new(kept))
    }

    /// Adds a warning for the result of each turn that is given this set, such as why a tool is missing.
    pub fn warning(mut self, warning: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).warnings.push(warning.into());
        self
    }

    /// The tools in the order that they were added, under the names that models are shown.
    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.0.catalog.specs()
    }

    /// A line on each tool that was renamed or left out.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    pub(crate) fn catalog(&self) -> &Arc<ToolCatalog> {
        &self.0.catalog
    }

    /// The tool that models know by this name.
    pub(crate) fn get(&self, name: &str) -> Option<(&CatalogEntry, &dyn Tool)> {
        let (place, entry) = self.0.catalog.get(name)?;
        Some((entry, &**self.0.tools.get(place)?))
    }

    fn is_blank(&self) -> bool {
        self.0.tools.is_empty() && self.0.warnings.is_empty()
    }
}

impl Contents {
    fn add(&mut self, entry: Arc<CatalogEntry>, tool: Arc<dyn Tool>) {
        let own = entry.spec().clone();
        let own_name = || format!("{:.200}", own.own_name());
        let Some(added) = Arc::make_mut(&mut self.catalog).add(entry) else {
            return self.warnings.push(format!("the tool {:?} is left out: another tool has that name", own_name()));
        };
        // A set that this one takes in has warned of its own renamings.
        if added.name() != own.name() {
            self.warnings.push(format!("the tool {:?} is shown to models as {}", own_name(), added.name()));
        }
        self.tools.push(tool);
    }
}

impl fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.specs().map(ToolSpec::name)).finish()
    }
}
