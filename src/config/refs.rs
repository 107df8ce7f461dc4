//! From the text of a ref or alias to a provider, a model and a profile.

use super::{
    Agent, Config, Route,
    providers::provider_id,
    ref_syntax::{LONGEST_REF, canonical, checked, not_a_ref, profile_splits, split, unprefixed},
};
use crate::vocabulary::{ModelRef, ProfileId, ProviderId};

pub(super) struct Parsed {
    /// Its provider may still be a plugin's alias.
    pub(super) model: ModelRef,
    pub(super) profile: Option<ProfileId>,
    /// Nothing knew this bare id, so it went to the default provider.
    pub(super) is_guess: bool,
}

impl Config {
    pub(super) fn parse_ref(&self, agent: &Agent, text: &str) -> Result<Parsed, String> {
        let text = checked(text)?;
        let (name, profile) = self.split_profile(text);
        if name.is_empty() {
            return Err(not_a_ref(text));
        }
        let name = self.alias(agent, name).unwrap_or(name);
        let name = if name.eq_ignore_ascii_case("openrouter:auto") { "openrouter/auto" } else { name };
        let providers = &self.0.providers;
        let (model, is_guess) = match split(name)? {
            Some((provider, id)) => (self.qualified(agent, provider, id), false),
            None => match providers.owner(name) {
                Some((provider, id)) => (ModelRef::new(provider.clone(), id), false),
                None => (ModelRef::new(self.default_provider(agent), name), true),
            },
        };
        // Written out in full it must still be a ref, since a reported or stored one is resolved again.
        let suffix = profile.as_ref().map_or(0, |profile| "@".len() + profile.as_str().len());
        if model.provider().as_str().len() + "/".len() + model.id().len() + suffix > LONGEST_REF {
            return Err(not_a_ref(text));
        }
        Ok(Parsed { model, profile, is_guess })
    }

    fn split_profile<'a>(&self, text: &'a str) -> (&'a str, Option<ProfileId>) {
        let found = profile_splits(text).find(|(_, profile)| self.0.auth.provider_of(profile).is_some());
        found.map_or((text, None), |(name, profile)| (name.trim_end(), Some(profile.into())))
    }

    fn alias<'a>(&'a self, agent: &'a Agent, name: &str) -> Option<&'a str> {
        let name = name.to_lowercase();
        [agent, &self.0.agents.defaults].iter().find_map(|agent| agent.models.aliases.get(&name)).map(String::as_str)
    }

    fn qualified(&self, agent: &Agent, provider: ProviderId, id: &str) -> ModelRef {
        let providers = &self.0.providers;
        let provider = providers.id(provider);
        let id = unprefixed(provider.as_str(), id, providers);
        // An alias leads to an entry, whose id may be another's alias.
        let has_entry = |agent: &&Agent| agent.models.entries.contains_key(&format!("{provider}/{id}"));
        let is_model =
            || providers.has_row(provider.as_str(), id) || [agent, &self.0.agents.defaults].iter().any(has_entry);
        let aliased = self.alias(agent, id).filter(|_| !is_model());
        let id = aliased.and_then(|key| key.strip_prefix(provider.as_str())?.strip_prefix('/')).unwrap_or(id);
        canonical(provider, id, providers)
    }

    /// That of the primary model, else the first that is configured, else OpenAI.
    pub(crate) fn default_provider(&self, agent: &Agent) -> ProviderId {
        let mut primaries = [agent, &self.0.agents.defaults].into_iter().filter_map(|agent| agent.chain.first());
        let of_primary = primaries.find_map(|primary| {
            let name = self.split_profile(primary).0;
            let name = self.alias(agent, name).unwrap_or(name);
            let written = name.split_once('/').map(|(provider, _)| self.0.providers.id(provider_id(provider)));
            written.or_else(|| Some(self.0.providers.owner(name)?.0.clone()))
        });
        of_primary.or_else(|| self.0.providers.entries.keys().next().cloned()).unwrap_or_else(|| "openai".into())
    }

    /// Every model that has a row or an entry of its own, as refs.
    pub(crate) fn known_models(&self, agent: &Agent) -> Vec<String> {
        let providers = self.0.providers.entries.iter();
        let rows = providers.flat_map(|(provider, entry)| entry.rows.keys().map(move |id| format!("{provider}/{id}")));
        let entries = [&self.0.agents.defaults, agent].into_iter().flat_map(|agent| agent.models.entries.keys());
        let entries = entries.filter(|key| !key.ends_with("/*"));
        let entries = entries.filter_map(|key| Some(self.parse_ref(agent, key).ok()?.model.to_string()));
        rows.chain(entries).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Refuses a model that a request or session names, unless `modelPolicy.allow` admits it.
    pub(crate) fn check_choice(&self, agent: &Agent, route: &Route) -> Result<(), String> {
        let providers = || [route.model.provider()].into_iter().chain(&route.provider_alias);
        let admits = |entry: &String| match entry.trim().strip_suffix('*') {
            Some(prefix) => match prefix.split_once('/') {
                Some((provider, id)) => {
                    let provider = self.0.providers.id(provider_id(provider));
                    providers().any(|name| *name == provider) && route.model.id().starts_with(id)
                }
                None => providers().any(|name| name.as_str().starts_with(&prefix.to_lowercase())),
            },
            None => self.parse_ref(agent, entry).is_ok_and(|Parsed { model, .. }| {
                providers().any(|name| name == model.provider()) && model.id() == route.model.id()
            }),
        };
        if agent.pickable.is_empty() || agent.pickable.iter().any(admits) {
            return Ok(());
        }
        Err(format!("{} is not in modelPolicy.allow", route.model))
    }
}
