//! An access token from Google's application default credentials.

use reqsign_core::{Context, Error, ProvideCredential, Result, Signer};
use reqsign_google::{
    Credential, EnvCredentialProvider, RequestSigner, ServiceAccountTokenCredentialProvider,
    VmMetadataCredentialProvider, WellKnownCredentialProvider,
};

use crate::{adapters::builtin::HttpRequest, config::SignIn, vocabulary::Secret};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub(in crate::adapters::builtin) struct Google {
    tokens: Signer<Credential>,
    quota_project: Option<String>,
}

/// Google's order of sources. Unlike the crate's own chain, it reports a named file that does not work.
#[derive(Debug)]
struct Tokens {
    asks_metadata: bool,
}

impl ProvideCredential for Tokens {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let mut found = EnvCredentialProvider::new().with_scope(SCOPE).provide_credential(context).await?;
        if found.is_none() {
            found = WellKnownCredentialProvider::new().with_scope(SCOPE).provide_credential(context).await?;
        }
        if found.is_none() && self.asks_metadata {
            found = VmMetadataCredentialProvider::new().with_scope(SCOPE).provide_credential(context).await?;
        }
        match found {
            Some(Credential { service_account: Some(account), .. }) => {
                ServiceAccountTokenCredentialProvider::new(account).with_scope(SCOPE).provide_credential(context).await
            }
            Some(token) => Ok(Some(token)),
            None => Err(Error::credential_invalid(
                "no credentials were found: set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth \
                 application-default login`; on Google Cloud, write `auth: \"instance-role\"`",
            )),
        }
    }
}

impl Google {
    pub(super) fn new(context: Context, sign_in: &SignIn) -> Self {
        let source = Tokens { asks_metadata: sign_in.asks_metadata };
        Self {
            tokens: Signer::new(context, source, RequestSigner::new("aiplatform")),
            quota_project: sign_in.env.get("GOOGLE_CLOUD_QUOTA_PROJECT").map(str::to_owned),
        }
    }

    pub(super) async fn sign(&self, request: &mut HttpRequest) -> Result<Secret> {
        let token = self.tokens.credential_for(None).await?.token;
        let token = token.ok_or_else(|| Error::credential_invalid("the credentials gave no token"))?.access_token;
        request.set_header("authorization", format!("Bearer {token}"));
        self.quota_project.iter().for_each(|project| request.set_header("x-goog-user-project", project));
        Ok(token.into())
    }
}
