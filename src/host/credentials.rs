use async_trait::async_trait;

use super::TurnContext;
use crate::vocabulary::{Fingerprint, HostError, ProfileId, ProviderId, Secret, Timestamp};

/// Supplies keys from the host's own vault or OAuth store, per tenant if it likes.
///
/// ```
/// use std::collections::HashMap;
///
/// use remount::{Credential, CredentialSource, HostError, Profile, ProviderId, Secret, TenantId, TurnContext};
///
/// /// Tenants may bring an OpenAI key. The others use the configured one.
/// struct OwnKeys(HashMap<TenantId, Secret>);
///
/// #[remount::async_trait]
/// impl CredentialSource for OwnKeys {
///     async fn profiles(&self, provider: &ProviderId, turn: &TurnContext) -> Result<Vec<Profile>, HostError> {
///         let key = self.0.get(turn.policy().session().tenant()).filter(|_| *provider == "openai");
///         Ok(vec![key.map_or_else(Profile::configured, |key| Profile::new("own", key.fingerprint()))])
///     }
///
///     async fn fetch(&self, _: &Profile, turn: &TurnContext) -> Result<Credential, HostError> {
///         let key = self.0.get(turn.policy().session().tenant()).ok_or("the key was withdrawn")?;
///         Ok(Credential::new(key.clone()))
///     }
/// }
/// ```
#[async_trait]
pub trait CredentialSource: Send + Sync + 'static {
    /// Lists the profiles that this turn may use with `provider`, best first, without reading a secret.
    ///
    /// The operator's own keys and logins are used only where the list has [`Profile::configured`]. So an empty list
    /// skips the provider's models, unless they need no key. `auth.order` applies to the profiles that the
    /// configuration names. Dry runs call it too. An error ends the turn as `host_error`.
    async fn profiles(&self, provider: &ProviderId, turn: &TurnContext) -> Result<Vec<Profile>, HostError>;

    /// Reads a profile's current secret. An error, or outlasting `connectMs`, fails the attempt as `auth`.
    async fn fetch(&self, profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError>;

    /// Replaces a secret that has expired or was rejected, so that `fetch` gives the new one.
    ///
    /// A runtime has one refresh under way at a time for each fingerprint, and gives it two minutes to
    /// finish, even if the turn is cancelled. By default it fetches again.
    async fn refresh(&self, profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError> {
        self.fetch(profile, turn).await
    }
}

/// Names a credential of a [`CredentialSource`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The name in traces.
    pub id: ProfileId,
    /// Pauses are kept under it. Profiles with the same fingerprint are one key.
    pub fingerprint: Fingerprint,
}

impl Profile {
    /// `fingerprint` must differ between tenants' keys, and change when a key is replaced: use
    /// that of the secret, or of its name and version in the vault.
    pub fn new(id: impl Into<ProfileId>, fingerprint: Fingerprint) -> Self {
        Self { id: id.into(), fingerprint }
    }

    /// Stands for whatever the configuration has for the provider: its keys, a program's login or a cloud's sign-in.
    pub fn configured() -> Self {
        Self::new("", Fingerprint::of(["the configured keys"]))
    }
}

/// A secret from a [`CredentialSource`].
#[derive(Debug, Clone)]
pub struct Credential {
    pub(crate) secret: Secret,
    pub(crate) expires: Option<Timestamp>,
}

impl Credential {
    /// A secret that does not expire.
    pub fn new(secret: impl Into<Secret>) -> Self {
        Self { secret: secret.into(), expires: None }
    }

    /// Has the secret refreshed shortly before this time.
    pub fn expiring_at(mut self, time: impl Into<Timestamp>) -> Self {
        self.expires = Some(time.into());
        self
    }
}
