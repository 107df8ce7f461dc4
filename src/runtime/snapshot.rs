use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
    sync::{Arc, OnceLock},
};

use super::Error;
use crate::{
    config::{Agent, Asked, Config, Plugins, ProviderSpec, Route},
    harness::{AgentHarness, Registry, RegistryError},
    host::{ToolSet, ToolSource},
    policy::{KeySlot, KeySource, Roster},
    vocabulary::{AgentId, HarnessId, Scrubber},
};

/// Gives the harnesses that a configuration declares, the same ones while their settings stay the same.
pub(crate) type Declared = Box<dyn Fn(&Config) -> Vec<Arc<dyn AgentHarness>> + Send + Sync>;

/// Gives the tool sources that a configuration declares.
pub(super) type DeclaredTools = Box<dyn Fn(&Config) -> Vec<Arc<dyn ToolSource>> + Send + Sync>;

/// What a snapshot is made from.
pub(super) struct Sources {
    pub(super) config: Config,
    /// The built-in, and what the host registered.
    pub(super) registry: Registry,
    pub(super) tools: ToolSet,
    pub(super) tool_sources: Vec<Arc<dyn ToolSource>>,
    pub(super) declared: Declared,
    pub(super) declared_tools: Option<DeclaredTools>,
    pub(super) switched_off: BTreeSet<HarnessId>,
}

impl Sources {
    pub(super) fn snapshot(&self) -> Snapshot {
        let mut registry = self.registry.clone();
        for harness in (self.declared)(&self.config) {
            // A harness that the host registered under the same id wins.
            if let Err(error @ (RegistryError::Reserved(_) | RegistryError::Invalid(_))) = registry.register(harness) {
                tracing::warn!(%error, "a plugin entry is ignored");
            }
        }
        let declared = self.declared_tools.iter().flat_map(|declared| declared(&self.config));
        Snapshot::new(self, registry, self.tool_sources.iter().cloned().chain(declared).collect())
    }
}

/// A configuration, a registry and tools, with every agent's chain. A turn keeps the one it began with.
pub(super) struct Snapshot {
    pub(super) config: Config,
    pub(super) registry: Registry,
    pub(super) tools: ToolSet,
    pub(super) tool_sources: Vec<Arc<dyn ToolSource>>,
    pub(super) scrubber: Scrubber,
    /// The configuration's plugin policy, with the kill switch added.
    plugins: Plugins,
    providers: Vec<ProviderSpec>,
    /// Each is resolved on first use, since any number of agents may inherit one long chain.
    chains: HashMap<Option<AgentId>, OnceLock<Result<Chain, String>>>,
}

pub(super) type Chain = Arc<[Link]>;

/// One model of a chain.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub(super) route: Arc<Route>,
    /// The configured keys, or one slot that stands for having none.
    pub(super) keys: Arc<[KeySlot]>,
}

impl Link {
    fn new(route: Route) -> Self {
        let slot = |key: &crate::config::Key| {
            KeySlot::new(&route, key.profile.clone(), key.fingerprint, KeySource::Configured)
        };
        let mut keys: Vec<_> = route.keys.iter().map(slot).collect();
        if let Some((place, profile)) = route.login_profile.clone() {
            let source = if keys.is_empty() { KeySource::Absent } else { KeySource::Login };
            keys.insert(place, KeySlot { profile: Some(profile), source, ..KeySlot::absent(&route) });
        } else if keys.is_empty() {
            keys.push(KeySlot::absent(&route));
        }
        Self { route: Arc::new(route), keys: keys.into() }
    }
}

impl Snapshot {
    fn new(sources: &Sources, registry: Registry, tool_sources: Vec<Arc<dyn ToolSource>>) -> Self {
        let (config, tools) = (sources.config.clone(), sources.tools.clone());
        let mut plugins = config.plugins().clone();
        plugins.deny.extend(sources.switched_off.iter().cloned());
        let (scrubber, providers) = (Scrubber::new(config.secrets()), registry.providers());
        let chains = config.agents().map(|agent| (agent.id.clone(), OnceLock::new())).collect();
        Self { config, registry, tools, tool_sources, scrubber, plugins, providers, chains }
    }

    pub(super) fn roster(&self) -> impl Roster {
        self.registry.under(&self.plugins)
    }

    pub(super) fn agent(&self, id: Option<&AgentId>) -> Result<&Agent, Error> {
        self.config.agent(id).ok_or_else(|| Error::UnknownAgent(id.cloned().unwrap_or_else(|| "default".into())))
    }

    pub(super) fn link(&self, agent: &Agent, reference: &str) -> Result<Link, Error> {
        self.config.route(agent, reference, &self.providers).map(Link::new).map_err(Error::InvalidModel)
    }

    pub(super) fn route_asking(&self, agent: &Agent, route: &Route, asked: Asked<'_>) -> Route {
        self.config.route_asking(agent, route, &self.providers, asked)
    }

    pub(super) fn chain(&self, agent: &Agent) -> Result<&Chain, Error> {
        let chain = self.chains.get(&agent.id).ok_or(Error::NoModel)?.get_or_init(|| {
            let links = agent.chain.iter().map(|reference| self.link(agent, reference));
            links.collect::<Result<Vec<_>, _>>().map(chain_of).map_err(|error| error.to_string())
        });
        chain.as_ref().map_err(|why| Error::InvalidModel(why.clone()))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("registry", &self.registry).field("tools", &self.tools).finish_non_exhaustive()
    }
}

/// These links, each model and profile once.
pub(super) fn chain_of(links: impl IntoIterator<Item = Link>) -> Chain {
    let mut seen = HashSet::new();
    links
        .into_iter()
        .filter(|link| seen.insert((link.route.model.clone(), link.route.preferred_profile.clone())))
        .collect()
}
