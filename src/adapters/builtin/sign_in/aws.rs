//! Signature Version 4, with the credentials of AWS's usual chain.

use hyper::http::Request;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, PercentEncodingMode, RequestSigner};
use reqsign_core::{Context, Error, ProvideCredential, Result, Signer, hash::hex_sha256};

use super::context::Crypto;
use crate::{adapters::builtin::HttpRequest, vocabulary::Secret};

pub(in crate::adapters::builtin) struct Aws(Signer<Credential>);

/// The usual chain, with an error that says what to do if it finds nothing.
#[derive(Debug)]
struct Chain(DefaultCredentialProvider);

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let remedy = "no credentials were found: set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID and \
                      AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; on EC2, write `auth: \"instance-role\"`";
        self.0.provide_credential(context).await?.map(Some).ok_or_else(|| Error::credential_invalid(remedy))
    }
}

impl Aws {
    pub(super) fn new(context: Context, region: &str, asks_metadata: bool) -> Self {
        let chain = DefaultCredentialProvider::builder();
        let chain = if asks_metadata { chain } else { chain.no_imds() };
        // Every service but S3 encodes the path once more for its signature.
        let signer = RequestSigner::new("bedrock", region).with_percent_encoding_mode(PercentEncodingMode::Double);
        Self(Signer::new(context, Chain(chain.build()), signer))
    }

    pub(super) async fn sign(&self, request: &mut HttpRequest) -> Result<Option<Secret>> {
        let credential = self.0.credential_for(None).await?;
        // The route's other headers stay unsigned, since a gateway may remove those that are meant for it.
        let signed = request.headers().filter(|(name, _)| *name == "content-type" || name.starts_with("x-amz"));
        let head = signed.fold(Request::post(request.url()), |head, (name, value)| head.header(name, value));
        let (mut head, ()) =
            head.header("x-amz-content-sha256", hex_sha256(&Crypto, request.body())?).body(())?.into_parts();
        self.0.sign_with_credential(&mut head, &credential, None).await?;
        for (name, value) in head.headers.iter().filter(|(name, _)| *name != "host") {
            request.set_header(name.as_str(), value.to_str()?);
        }
        Ok(credential.session_token.map(Secret::from))
    }
}
