//! Auth profiles, and the order of a route's keys.

use std::collections::{HashMap, HashSet};

use super::{
    ConfigError, Key,
    legacy::FormerProvider,
    loading::Loading,
    providers::{Providers, provider_id},
    raw,
    report::{abridged, child},
    secrets::Available,
};
use crate::vocabulary::{Fingerprint, ProfileId, ProviderId, Secret};

#[derive(Default)]
pub(super) struct Auth {
    profiles: HashMap<ProfileId, Profile>,
    /// Each provider's profiles, as written.
    by_provider: HashMap<ProviderId, Vec<ProfileId>>,
    order: HashMap<ProviderId, Vec<ProfileId>>,
}

struct Profile {
    provider: ProviderId,
    /// `None` leaves it to the host.
    key: Option<Available<Secret>>,
    is_oauth: bool,
}

/// The distinct keys found so far, and why the first one that is written but absent is so.
#[derive(Default)]
pub(super) struct Keyring {
    pub(super) keys: Vec<Key>,
    pub(super) login_profile: Option<(usize, ProfileId)>,
    pub(super) lack: Option<String>,
    seen: HashSet<Fingerprint>,
}

impl Keyring {
    pub(super) fn add(&mut self, profile: Option<&ProfileId>, key: &Available<Secret>) {
        match key {
            Ok(secret) => {
                let fingerprint = secret.fingerprint();
                if self.seen.insert(fingerprint) {
                    self.keys.push(Key { profile: profile.cloned(), secret: secret.clone(), fingerprint });
                }
            }
            Err(lack) => {
                self.lack.get_or_insert_with(|| lack.clone());
            }
        }
    }
}

impl Auth {
    pub(super) fn new(raw: raw::Auth, providers: &Providers, loading: &mut Loading) -> Result<Self, ConfigError> {
        let mut auth = Self::default();
        if raw.cooldowns.is_some() {
            loading.findings.ignored("auth.cooldowns", "set `failover.cooldownMs` instead");
        }
        for (id, profile) in raw.profiles.0 {
            let path = child("auth.profiles", &id);
            let Some(provider) = profile.provider.as_deref().or(id.split_once(':').map(|(provider, _)| provider))
            else {
                return Err(ConfigError::new("a profile needs a `provider`, or an id such as `openai:work`").at(&path));
            };
            let provider = providers.id(provider_id(provider));
            if let Some((former, name)) = FormerProvider::retired_in(&id, ':')
                && !providers.has_endpoint(former.id)
            {
                loading.findings.legacy(&path, &id, &format!("`{}:{name}`", former.current));
            }
            let key = profile.api_key.map(|key| loading.key(&key, &child(&path, "apiKey"))).transpose()?.flatten();
            auth.by_provider.entry(provider.clone()).or_default().push(id.as_str().into());
            let is_oauth = matches!(profile.mode.as_deref(), Some("oauth" | "token"));
            auth.profiles.insert(id.into(), Profile { provider, key, is_oauth });
        }
        for (provider, ids) in raw.order.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            for id in ids.iter().filter(|id| !auth.profiles.contains_key(id.as_str())) {
                let message = format!("`{}` is not in `auth.profiles`, so only the host can supply it", abridged(id));
                loading.findings.note(child("auth.order", &provider), message, "add the profile, or correct its id");
            }
            auth.order.insert(providers.id(provider_id(&provider)), ids.into_iter().map(ProfileId::from).collect());
        }
        Ok(auth)
    }

    /// The provider of a configured profile.
    pub(super) fn provider_of(&self, profile: &str) -> Option<&ProviderId> {
        self.profiles.get(profile).map(|profile| &profile.provider)
    }

    pub(super) fn order(&self, names: &[&ProviderId]) -> impl Iterator<Item = &ProfileId> {
        names.iter().filter_map(|name| self.order.get(*name)).flatten()
    }

    /// The keys of the profiles of the provider that is known by `names`.
    pub(super) fn keyring(&self, names: &[&ProviderId], preferred: Option<&ProfileId>) -> Keyring {
        let is_ordered = names.iter().any(|name| self.order.contains_key(*name));
        let lists = if is_ordered { &self.order } else { &self.by_provider };
        let mut keyring = Keyring::default();
        for id in preferred.into_iter().chain(names.iter().filter_map(|name| lists.get(*name)).flatten()) {
            // A slip in `auth.order` must not send one provider's key to another.
            match self.profiles.get(id).filter(|profile| names.contains(&&profile.provider)) {
                Some(Profile { key: Some(key), .. }) => keyring.add(Some(id), key),
                Some(Profile { is_oauth: true, .. }) if keyring.login_profile.is_none() => {
                    keyring.login_profile = Some((keyring.keys.len(), id.clone()));
                }
                _ => {}
            }
        }
        keyring
    }
}
