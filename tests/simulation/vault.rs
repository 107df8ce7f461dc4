//! The host's credentials: tokens for each tenant that expire, and refreshes that fail, hang or change nothing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use remount::{Credential, CredentialSource, Fingerprint, HostError, Profile, ProviderId, TurnContext, async_trait};
use tokio::time::sleep;

use crate::{
    record::{Note, Shared},
    setup::{CONNECT_TIME, SECRET},
};

#[derive(Clone)]
pub(crate) struct Vault {
    shared: Shared,
    /// How often each token has been replaced.
    versions: Arc<Mutex<HashMap<Fingerprint, usize>>>,
}

impl Vault {
    pub(crate) fn new(shared: &Shared) -> Self {
        Self { shared: shared.clone(), versions: Arc::default() }
    }

    fn is_faulty(&self) -> bool {
        let is_calm = self.shared.get().is_calm;
        !is_calm && self.shared.chance(self.shared.ground.vault_faults)
    }

    async fn hazard(&self) -> Result<(), HostError> {
        if !self.is_faulty() {
            return Ok(());
        } else if self.shared.chance(40) {
            std::future::pending::<()>().await;
        }
        Err("the vault is down".into())
    }

    /// The profile's token as it stands, with a new lease of life if `renewed`.
    fn token(&self, profile: &Profile, renewed: bool) -> Credential {
        let (provider, key) = profile.id.as_str().split_once(':').unwrap();
        let account = self.shared.ground.providers[provider[1..].parse::<usize>().unwrap()].account;
        let version = *self.versions.lock().unwrap().entry(profile.fingerprint).or_default();
        let secret = format!("{SECRET}-account{account}-{key}-v{version}");
        let fresh = self.shared.now() + Duration::from_secs(self.shared.pick(&[2, 32, 3600]));
        let record = &mut *self.shared.get();
        let expires = record.expiries.entry(secret.clone()).or_insert(fresh);
        if renewed {
            *expires = fresh.max(*expires);
        }
        if record.is_calm { Credential::new(secret) } else { Credential::new(secret).expiring_at(*expires) }
    }

    /// How many notes the turn has, if the last is of a failure and the turn is still waiting for a token.
    fn just_failed(&self, turn: &TurnContext) -> Option<usize> {
        let (now, record) = (self.shared.now(), self.shared.get());
        let notes = &record.turns.get(turn.policy().trace_id().unwrap())?.notes;
        matches!(notes.last(), Some((at, Note::Failed { .. })) if now < *at + CONNECT_TIME).then_some(notes.len())
    }
}

#[async_trait]
impl CredentialSource for Vault {
    async fn profiles(&self, provider: &ProviderId, turn: &TurnContext) -> Result<Vec<Profile>, HostError> {
        if self.is_faulty() && self.shared.chance(10) {
            self.shared.note(turn.policy(), Note::VaultWasSealed);
            return Err("the vault is sealed".into());
        }
        let found = &self.shared.ground.providers[provider.as_str()[1..].parse::<usize>().unwrap()];
        let profile = |index| {
            let key = format!("{}{index}", turn.policy().session().tenant());
            Profile::new(format!("{provider}:{key}"), Fingerprint::of([key, found.account.to_string()]))
        };
        Ok((0..found.host_keys).map(profile).chain((found.host_keys == 0).then(Profile::configured)).collect())
    }

    async fn fetch(&self, profile: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        self.hazard().await?;
        Ok(self.token(profile, false))
    }

    async fn refresh(&self, profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError> {
        if self.shared.get().is_calm {
            return Ok(self.token(profile, false));
        }
        let refusal = self.just_failed(turn);
        self.hazard().await?;
        sleep(self.shared.pause()).await;
        if self.shared.chance(30) {
            self.shared.reach("token: refreshed to the same");
            return Ok(self.token(profile, true));
        }
        *self.versions.lock().unwrap().entry(profile.fingerprint).or_default() += 1;
        if refusal.is_some() && refusal == self.just_failed(turn) {
            self.shared.note(turn.policy(), Note::NewToken);
        }
        Ok(self.token(profile, true))
    }
}
