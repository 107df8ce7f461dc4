//! Signature Version 4, with the credentials of AWS's usual chain.

use std::{process::Stdio, time::Duration};

use hyper::http::Request;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PercentEncodingMode, ProcessCredentialProvider, RequestSigner,
};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, ProvideCredential, Result, Signer, hash::hex_sha256,
};

use super::context::Crypto;
use crate::{adapters::builtin::HttpRequest, config::Env, vocabulary::Secret};

/// How much of a failed program's complaint is reported.
const LONGEST_COMPLAINT: usize = 500;

pub(in crate::adapters::builtin) struct Aws(Signer<Credential>);

/// The usual chain. Unlike the crate's own, it does not go on to the machine's identity when a profile's
/// `credential_process` fails, and it says what to do if it finds nothing.
#[derive(Debug)]
struct Chain {
    named: DefaultCredentialProvider,
    of_machine: DefaultCredentialProvider,
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let mut found = self.named.provide_credential(context).await?;
        if found.is_none() {
            found = ProcessCredentialProvider::new().provide_credential(context).await?;
        }
        if found.is_none() {
            found = self.of_machine.provide_credential(context).await?;
        }
        let remedy = "no credentials were found: set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID and \
                      AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; on EC2, write `auth: \"instance-role\"`";
        found.map(Some).ok_or_else(|| Error::credential_invalid(remedy))
    }
}

/// Runs a profile's `credential_process`, with the configuration's variables and no others.
#[derive(Debug)]
pub(super) struct Programs {
    pub(super) env: Env,
    pub(super) time_limit: Duration,
}

impl CommandExecute for Programs {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).env_clear().envs(self.env.pairs()).stdin(Stdio::null()).kill_on_drop(true);
        let late = |_| Error::unexpected(format!("{program} gave no credentials in time")).set_retryable(true);
        let output = tokio::time::timeout(self.time_limit, command.output()).await.map_err(late)?;
        let mut output = output.map_err(|error| Error::config_invalid(format!("{program} cannot be run: {error}")))?;
        output.stderr.truncate(LONGEST_COMPLAINT);
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl Aws {
    pub(super) fn new(context: Context, service: &str, region: &str, asks_metadata: bool) -> Self {
        let sources = || DefaultCredentialProvider::builder().no_process();
        let of_machine = sources().no_env().no_profile().no_sso().no_web_identity();
        let chain = Chain {
            named: sources().no_ecs().no_imds().build(),
            of_machine: if asks_metadata { of_machine } else { of_machine.no_imds() }.build(),
        };
        // Every service but S3 encodes the path once more for its signature.
        let signer = RequestSigner::new(service, region).with_percent_encoding_mode(PercentEncodingMode::Double);
        Self(Signer::new(context, chain, signer))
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
