//! What the sign-in crates may reach: the configuration's variables, files, our HTTP client and our cryptography.

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use aws_lc_rs::{digest, hmac, rand::SystemRandom, signature};
use bytes::Bytes;
use hyper::http;
use reqsign_core::{Context, Error, FileRead, HttpSend, Result, crypto::CryptoProvider};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};

use crate::{
    adapters::builtin::{HttpClient, HttpRequest, client::Client, lost, response::Response},
    config::Env,
    vocabulary::HostError,
};

/// No token or set of credentials comes near this.
const LONGEST_ANSWER: usize = 1 << 20;

pub(super) fn new(env: &Env, sender: Sender, time_limit: Duration) -> Context {
    let sender = Timed(sender, time_limit);
    Context::new().with_env(Variables(env.clone())).with_file_read(Files).with_http_send(sender).with_crypto(Crypto)
}

#[derive(Debug)]
struct Variables(Env);

impl reqsign_core::Env for Variables {
    fn var(&self, name: &str) -> Option<String> {
        self.0.get(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.0.pairs().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.0.get("HOME").or(self.0.get("USERPROFILE")).map(PathBuf::from)
    }
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let owned = path.to_owned();
        let read = tokio::task::spawn_blocking(move || std::fs::read(owned)).await.map_err(std::io::Error::other)?;
        read.map_err(|error| {
            // People put a key itself into the variable that should name its file.
            let name = if path.contains(['{', '\n']) { "the credentials file" } else { path };
            Error::config_invalid(format!("{name} cannot be read: {error}")).with_source(error)
        })
    }
}

/// Sends the requests that fetch credentials.
pub(in crate::adapters::builtin) enum Sender {
    Hosts(Arc<dyn HttpClient>),
    Own {
        secure: Arc<Client>,
        /// For the machine's own services, which no proxy can reach.
        plain: Arc<Client>,
    },
}

#[derive(Debug)]
struct Timed(Sender, Duration);

impl Sender {
    async fn exchange(&self, request: http::Request<Bytes>) -> std::result::Result<http::Response<Bytes>, HostError> {
        let mut response = match self {
            Self::Hosts(client) => {
                let (head, body) = request.into_parts();
                let request = HttpRequest::from_parts(head.method.as_str(), &head.uri.to_string(), &head.headers, body);
                Response::Hosts(client.send(request).await?)
            }
            Self::Own { secure, plain } => {
                let client = if request.uri().scheme_str() == Some("http") { plain } else { secure };
                Response::own(client.send(request).await.map_err(|it| lost::cause(&it.error))?)
            }
        };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > LONGEST_ANSWER {
                return Err("the answer is too long".into());
            }
        }
        Ok(http::Response::builder().status(response.status()).body(body.into())?)
    }
}

impl HttpSend for Timed {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let answer = tokio::time::timeout(self.1, self.0.exchange(request)).await;
        let answer = answer.unwrap_or_else(|late| Err(late.into()));
        answer.map_err(|error| Error::unexpected(format!("no answer from {host}: {error}")).set_retryable(true))
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

/// The library that TLS already brings.
#[derive(Debug)]
pub(super) struct Crypto;

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Crypto {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let unusable = || Error::credential_invalid("the service account's private key is not an RSA key in PEM");
        let key = match PrivateKeyDer::from_pem_slice(pem).map_err(|_| unusable())? {
            PrivateKeyDer::Pkcs1(key) => signature::RsaKeyPair::from_der(key.secret_pkcs1_der()),
            key => signature::RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        let key = key.map_err(|_| unusable())?;
        let mut signed = vec![0; key.public_modulus_len()];
        key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed).map_err(|_| unusable())?;
        Ok(signed)
    }
}
