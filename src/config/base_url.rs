//! Endpoints and proxies.

use base64::{Engine, engine::general_purpose::STANDARD};
use url::{Host, Url};

use super::{Env, known_secrets::KnownSecrets, no_proxy, secret_names::looks_secret};
use crate::vocabulary::{Api, Secret};

pub(super) const GEMINI_URL: &str = "https://generativelanguage.googleapis.com/v1beta";

/// An HTTP endpoint without credentials.
#[derive(Clone)]
pub(super) struct BaseUrl(Url);

impl BaseUrl {
    /// Checks what the operator wrote. A user and password come back as the value of an `Authorization` header.
    pub(super) fn from_config(text: &str, secrets: &mut KnownSecrets) -> Result<(Self, Option<Secret>), &'static str> {
        let Self(mut url) = Self::parse(text).ok_or("expected a URL that starts with http:// or https://")?;
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        if url.scheme() == "http" && matches!(host, "api.openai.com" | "chatgpt.com") {
            return Err("OpenAI's official host must be reached over HTTPS, not plain HTTP; write https://");
        }
        // A server may echo a key as it was sent, or decoded.
        let sent = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        for (_, value) in sent.filter(|(name, _)| looks_secret(name)) {
            secrets.remember(value);
            secrets.remember(&percent_encoding::percent_decode_str(value).decode_utf8_lossy());
        }
        url.query_pairs().filter(|(name, _)| looks_secret(name)).for_each(|(_, value)| secrets.remember(&value));
        let login = remember_login(&url, secrets).map(|login| format!("Basic {login}").into());
        // These fail only for a URL without a host.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        Ok((Self(url), login))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Some(Self(url))
    }

    /// Without a trailing `/`, unless that is part of its query.
    pub(super) fn as_str(&self) -> &str {
        if self.0.query().is_some() { self.0.as_str() } else { self.0.as_str().trim_end_matches('/') }
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    pub(super) fn with_path(mut self, path: &str) -> Self {
        self.0.set_path(path);
        self
    }

    pub(super) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(super) fn shares_origin(&self, other: &str) -> bool {
        Url::parse(other).is_ok_and(|other| other.origin() == self.0.origin())
    }

    /// Whether the server is on this machine or a private network, where loading a model can take minutes.
    pub(super) fn is_local(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => {
                let is_shared_space = matches!(address.octets(), [100, 64..=127, ..]);
                address.is_loopback() || address.is_private() || address.is_unspecified() || is_shared_space
            }
            Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unique_local(),
            Some(Host::Domain(name)) => {
                name.rsplit_once('.').is_none_or(|(_, top)| matches!(top, "localhost" | "local" | "internal" | "lan"))
            }
            None => false,
        }
    }

    /// Keeps to a server's OpenAI-compatible route where the URL or the api names it, and the other its own api.
    pub(super) fn compatible_route(mut self, api: Api) -> (Self, Api) {
        let path = self.0.path().trim_end_matches('/').to_owned();
        let is_googles = self.shares_origin(GEMINI_URL);
        if api == Api::OLLAMA && path.ends_with("/v1") {
            return (self, Api::OPENAI_COMPLETIONS);
        } else if api == Api::OLLAMA {
            self.0.set_path(path.strip_suffix("/api").unwrap_or(&path));
        } else if api == Api::GOOGLE_GENERATIVE_AI && is_googles && path.ends_with("/openai") {
            return (self, Api::OPENAI_COMPLETIONS);
        } else if api.as_str().starts_with("openai-") && is_googles && path == "/v1beta" {
            self.0.set_path("/v1beta/openai");
        }
        (self, api)
    }

    /// The proxy that the usual variables choose for this endpoint.
    pub(super) fn proxy_from(&self, env: &Env) -> Option<Secret> {
        let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_ascii_uppercase()));
        let is_exempt = ["no_proxy", "NO_PROXY"]
            .iter()
            .filter_map(|name| env.get(name))
            .any(|list| no_proxy::exempts(list, &self.0));
        let proxy = either_case(&format!("{}_proxy", self.0.scheme())).or_else(|| either_case("all_proxy"));
        proxy.filter(|_| !is_exempt).map(|proxy| with_scheme(proxy).into())
    }
}

/// Checks a proxy's URL and remembers its password.
pub(super) fn proxy_url(text: &str, secrets: &mut KnownSecrets) -> Option<Secret> {
    let text = with_scheme(text);
    remember_login(&Url::parse(&text).ok().filter(Url::has_host)?, secrets);
    Some(text.into())
}

pub(super) fn is_known_kind_of_proxy(url: &Secret) -> bool {
    let is_known = |url: Url| matches!(url.scheme(), "http" | "https" | "socks4" | "socks4a" | "socks5" | "socks5h");
    Url::parse(url.expose()).is_ok_and(is_known)
}

/// Remembers the passwords in the usual variables, and names those that hold no usable proxy.
pub(super) fn check_proxy_variables(env: &Env, secrets: &mut KnownSecrets) -> Vec<&'static str> {
    let names = ["https_proxy", "http_proxy", "all_proxy", "HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];
    let mut is_usable = |text| proxy_url(text, secrets).as_ref().is_some_and(is_known_kind_of_proxy);
    names.into_iter().filter(|name| env.get(name).is_some_and(|text| !is_usable(text))).collect()
}

fn with_scheme(proxy: &str) -> String {
    let proxy = proxy.trim();
    if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") }
}

/// Remembers each spelling of a URL's password, and returns its login as basic authentication sends it.
pub(super) fn remember_login(url: &Url, secrets: &mut KnownSecrets) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let password = url.password().unwrap_or_default();
    let login = STANDARD.encode(format!("{}:{}", decode(url.username()), decode(password)));
    [password, &decode(password), &login].into_iter().for_each(|secret| secrets.remember(secret));
    Some(login)
}
