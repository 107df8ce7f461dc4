use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{AgentHarness, Manifest, OwnTools};
use crate::{
    config::{Plugins, ProviderSpec},
    plan::{FileTypes, NativeTools},
    policy::{Roster, RouteFacts, Support},
    vocabulary::HarnessId,
};

const RESERVED: [&str; 5] = ["pi", "auto", "default", "self", "none"];

/// Why a harness was not registered.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// Another harness has this id or alias.
    #[error("a harness named {0} is already registered")]
    Duplicate(HarnessId),
    /// The configuration gives this word a meaning of its own.
    #[error("{0} is reserved and cannot name a harness")]
    Reserved(HarnessId),
    /// A configuration could never name it.
    #[error("{0:?} cannot name a harness: use lower case, without spaces around it")]
    Invalid(HarnessId),
}

#[derive(Clone)]
pub(crate) struct Registered {
    pub(crate) harness: Arc<dyn AgentHarness>,
    pub(crate) manifest: Arc<Manifest>,
    may_keep_sessions: bool,
}

impl Registered {
    fn new(harness: Arc<dyn AgentHarness>) -> Self {
        Self { manifest: Arc::new(harness.manifest()), harness, may_keep_sessions: true }
    }

    /// The harness's answer, unless it cannot enforce the plan.
    fn supports(&self, facts: &RouteFacts<'_>) -> Support {
        let Manifest { own_tools, sandboxed, .. } = *self.manifest;
        let ungated = matches!(own_tools, OwnTools::Reported | OwnTools::Opaque);
        let may_use_own_tools =
            ungated || (own_tools == OwnTools::Gated && facts.native_tools() != NativeTools::Unmentioned);
        match self.harness.supports(facts) {
            Support::Priority(_) if ungated && facts.native_tools() == NativeTools::Restricted => {
                Support::no("the plan restricts tools, and its own tools cannot be restricted")
            }
            Support::Priority(_) if may_use_own_tools && facts.sandbox().is_some() && !sandboxed => {
                Support::no("the plan asks for a sandbox, and it cannot confine its own tools")
            }
            support => support,
        }
    }
}

/// The harnesses of a runtime. It is a value: a change makes a new one, and running turns keep theirs.
#[derive(Clone, Default)]
pub(crate) struct Registry {
    harnesses: BTreeMap<HarnessId, Registered>,
    aliases: BTreeMap<HarnessId, HarnessId>,
}

impl Registry {
    pub(crate) fn set_builtin(&mut self, harness: Arc<dyn AgentHarness>) {
        self.harnesses.insert(HarnessId::PI, Registered::new(harness));
    }

    /// As [`set_builtin`](Self::set_builtin), for a harness that is known to have nothing to reset.
    #[cfg(feature = "builtin")]
    pub(crate) fn set_stateless_builtin(&mut self, harness: Arc<dyn AgentHarness>) {
        self.harnesses.insert(HarnessId::PI, Registered { may_keep_sessions: false, ..Registered::new(harness) });
    }

    /// Whether any harness may have something to forget when a session goes.
    pub(crate) fn may_keep_sessions(&self) -> bool {
        self.harnesses.values().any(|entry| entry.may_keep_sessions)
    }

    pub(crate) fn register(&mut self, harness: Arc<dyn AgentHarness>) -> Result<(), RegistryError> {
        let (id, entry) = (harness.id(), Registered::new(harness));
        for name in std::iter::once(&id).chain(&entry.manifest.aliases) {
            let text = name.as_str();
            if text.is_empty() || text != text.trim().to_lowercase() {
                return Err(RegistryError::Invalid(name.clone()));
            } else if RESERVED.contains(&text) || HarnessId::PI_ALIASES.contains(&text) {
                return Err(RegistryError::Reserved(name.clone()));
            } else if self.harnesses.contains_key(name) || self.aliases.contains_key(name) {
                return Err(RegistryError::Duplicate(name.clone()));
            }
        }
        self.aliases.extend(entry.manifest.aliases.iter().map(|alias| (alias.clone(), id.clone())));
        self.harnesses.insert(id, entry);
        Ok(())
    }

    pub(crate) fn unregister(&mut self, id: &HarnessId) -> bool {
        self.aliases.retain(|_, owner| owner != id);
        !id.is_builtin() && self.harnesses.remove(id).is_some()
    }

    pub(crate) fn get(&self, id: &HarnessId) -> Option<&Registered> {
        self.harnesses.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&HarnessId, &Registered)> {
        self.harnesses.iter()
    }

    pub(crate) fn canonical<'a>(&'a self, name: &'a HarnessId) -> &'a HarnessId {
        static PI: HarnessId = HarnessId::PI;
        if HarnessId::PI_ALIASES.contains(&name.as_str()) { &PI } else { self.aliases.get(name).unwrap_or(name) }
    }

    /// Disabled plugins keep their providers, so that the kill switch can send their refs elsewhere.
    pub(crate) fn providers(&self) -> Vec<ProviderSpec> {
        self.harnesses.values().flat_map(|entry| entry.manifest.providers.iter().cloned()).collect()
    }

    pub(crate) fn under<'a>(&'a self, plugins: &'a Plugins) -> Allowed<'a> {
        Allowed { registry: self, plugins }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.harnesses.keys()).finish()
    }
}

/// A registry under the operator's plugin policy.
pub(crate) struct Allowed<'a> {
    registry: &'a Registry,
    plugins: &'a Plugins,
}

impl Roster for Allowed<'_> {
    fn canonical<'a>(&'a self, name: &'a HarnessId) -> &'a HarnessId {
        self.registry.canonical(name)
    }

    fn is_enabled(&self, id: &HarnessId) -> bool {
        let aliases = self.registry.get(id).map_or(&[][..], |entry| &entry.manifest.aliases);
        id.is_builtin() || self.plugins.enables(std::iter::once(id).chain(aliases))
    }

    fn plugins(&self) -> impl Iterator<Item = &HarnessId> {
        self.registry.harnesses.keys().filter(|id| !id.is_builtin())
    }

    fn file_types(&self, id: &HarnessId) -> Option<&FileTypes> {
        Some(&self.registry.get(id)?.manifest.files)
    }

    fn ask(&self, id: &HarnessId, facts: &RouteFacts<'_>) -> Option<Support> {
        Some(self.registry.get(id)?.supports(facts))
    }
}
