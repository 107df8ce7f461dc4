//! Provider entries and model rows, checked and indexed.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use indexmap::IndexMap;

use super::{
    AuthHeader, Compat, ConfigError, HarnessFallback,
    base_url::{self, BaseUrl},
    legacy,
    loading::Loading,
    models::{Entry, Rates, Tier},
    params::Params,
    raw::{self, AuthMode, ProxyMode, SecretInput, Template, TextOr},
    report::{abridged, child},
    secrets::{Available, fits_header},
    settings::seconds,
    well_known::WellKnown,
};
use crate::vocabulary::{Api, HarnessId, ProviderId, Secret};

#[derive(Default)]
pub(super) struct Providers {
    pub(super) entries: IndexMap<ProviderId, Provider>,
    /// For each row's id, the one provider that has it; `None` if several do.
    owners: HashMap<String, Option<ProviderId>>,
    /// The same by the id in lower case, with the row's own spelling.
    folded_owners: HashMap<String, Option<(ProviderId, String)>>,
}

pub(super) struct Provider {
    pub(super) path: String,
    pub(super) transport: Transport,
    pub(super) key: Option<Available<Secret>>,
    /// `key` is the bare name of a local server's usual variable, which is not set.
    pub(super) key_is_placeholder: bool,
    pub(super) auth_header: AuthHeader,
    pub(super) region: Option<String>,
    pub(super) proxy: Option<Proxy>,
    pub(super) request_timeout: Option<Duration>,
    pub(super) compatible_runtimes: Option<Vec<HarnessId>>,
    pub(super) rows: IndexMap<String, Box<Row>>,
}

pub(super) struct Row {
    pub(super) transport: Transport,
    pub(super) compat: Compat,
    pub(super) deployment: Option<String>,
    /// All but the sizes, which are in `transport`.
    pub(super) facts: Entry,
}

/// What both a provider and its rows can say.
pub(super) struct Transport {
    pub(super) api: Option<Api>,
    pub(super) base_url: Option<Available<BaseUrl>>,
    /// The `Authorization` header for the user and password of `base_url`.
    pub(super) login: Option<Secret>,
    pub(super) auth: Option<String>,
    pub(super) headers: BTreeMap<String, Available<Secret>>,
    pub(super) timeouts: raw::Timeouts,
    pub(super) context_window: Option<u32>,
    pub(super) context_tokens: Option<u32>,
    pub(super) max_tokens: Option<u32>,
    pub(super) policy: Policy,
    /// Why it cannot be used, if one of its settings needs a variable that is not set.
    pub(super) unset: Option<String>,
}

/// What a provider, a row and an agent's model entry can all say.
#[derive(Debug, Clone, Default)]
pub(super) struct Policy {
    pub(super) runtime: Option<Runtime>,
    pub(super) fallback: Option<HarnessFallback>,
    pub(super) retry_count: Option<u32>,
    pub(super) locked: Option<bool>,
    pub(super) params: Params,
}

#[derive(Debug, Clone)]
pub(super) enum Runtime {
    Auto,
    Bound(HarnessId),
}

pub(super) enum Proxy {
    FromEnv,
    Explicit(Available<Secret>),
}

impl Transport {
    /// Adds the sizes that are written here.
    pub(super) fn describe(&self, entry: Entry) -> Entry {
        let stated = |tokens: Option<u32>| tokens.filter(|tokens| *tokens > 0);
        Entry { context_window: stated(self.context_window), max_output: stated(self.max_tokens), ..entry }
    }
}

impl Policy {
    pub(super) fn new(runtime: raw::AgentRuntime, embedded: raw::EmbeddedHarness, params: Params) -> Self {
        let id = runtime.and_then(|runtime| match runtime {
            TextOr::Text(id) => Some(id),
            TextOr::Object(object) => object.id,
        });
        let runtime = id.map(|id| harness_id(&id)).and_then(|id| match id.as_str() {
            "" => None,
            "auto" | "default" => Some(Runtime::Auto),
            _ => Some(Runtime::Bound(id)),
        });
        Self { runtime, fallback: embedded.fallback, retry_count: embedded.retry_count, locked: None, params }
    }
}

pub(crate) fn harness_id(written: &str) -> HarnessId {
    match written.trim().to_lowercase().as_str() {
        id if HarnessId::PI_ALIASES.contains(&id) => HarnessId::PI,
        id => id.into(),
    }
}

pub(super) fn provider_id(written: &str) -> ProviderId {
    written.trim().to_lowercase().into()
}

impl Providers {
    pub(super) fn add(&mut self, id: &str, provider: Provider) -> Result<(), ConfigError> {
        // With an endpoint of its own, an entry under an alias is the operator's own provider.
        let id = if provider.transport.base_url.is_some() { provider_id(id) } else { self.id(provider_id(id)) };
        if id.as_str().is_empty() || id.as_str().contains('/') {
            return Err(ConfigError::new("a provider's id cannot be empty or hold a `/`").at(&provider.path));
        }
        if let Some(earlier) = self.entries.get(&id) {
            return Err(ConfigError::new(format!("{} already defines this provider", earlier.path)).at(&provider.path));
        }
        for model in provider.rows.keys() {
            self.owners.entry(model.clone()).and_modify(|owner| *owner = None).or_insert(Some(id.clone()));
            let folded = self.folded_owners.entry(model.to_lowercase());
            folded.and_modify(|owner| *owner = None).or_insert(Some((id.clone(), model.clone())));
        }
        self.entries.insert(id, provider);
        Ok(())
    }

    /// The well-known provider that this is an alias of, unless the operator has a provider of that id.
    pub(super) fn id(&self, written: ProviderId) -> ProviderId {
        let known = WellKnown::behind_alias(written.as_str()).filter(|_| !self.entries.contains_key(&written));
        known.map_or(written, |known| known.id.into())
    }

    /// The one provider with a row for this id, and that row's spelling of it.
    pub(super) fn owner<'a>(&'a self, model: &'a str) -> Option<(&'a ProviderId, &'a str)> {
        match self.owners.get(model) {
            Some(owner) => Some((owner.as_ref()?, model)),
            None => self.folded_owners.get(&model.to_lowercase())?.as_ref().map(|(owner, id)| (owner, id.as_str())),
        }
    }

    pub(super) fn has_row(&self, provider: &str, model: &str) -> bool {
        self.entries.get(provider).is_some_and(|entry| entry.rows.contains_key(model))
    }

    /// Whether the operator gave this id an endpoint, which makes it theirs whatever it means to a plugin.
    pub(super) fn has_endpoint(&self, provider: &str) -> bool {
        self.entries.get(provider).is_some_and(|entry| entry.transport.base_url.is_some())
    }
}

impl Loading {
    pub(super) fn provider(&mut self, raw: raw::Provider, path: String) -> Result<Provider, ConfigError> {
        let mut headers = BTreeMap::new();
        let (base_url, login) = self.base_url(raw.base_url, &path)?;
        self.headers(raw.headers, &path, &mut headers)?;
        let request = child(&path, "request");
        self.headers(raw.request.headers, &request, &mut headers)?;
        if raw.request.tls.is_some() {
            let remedy = "add the certificate authority to the system's store, or go through a local proxy";
            self.findings.warn(child(&request, "tls"), "TLS settings are not supported and are ignored", remedy);
        }
        let key_is_placeholder = matches!(&raw.api_key, Some(TextOr::Text(Template(name)))
            if WellKnown::is_local_variable(name.trim()) && self.env.get(name.trim()).is_none());
        let api_key = raw.api_key.map(|key| self.key(&key, &child(&path, "apiKey"))).transpose()?.flatten();
        let (auth_header, request_key) = self.request_auth(raw.request.auth, &child(&request, "auth"))?;
        let params = Params::new(raw.params, &path, &mut self.findings.unused_keys)?;
        let mut transport = Transport {
            api: self.api(raw.api, &path),
            base_url,
            login,
            auth: raw.auth,
            headers,
            timeouts: raw.timeouts,
            context_window: raw.context_window,
            context_tokens: raw.context_tokens,
            max_tokens: raw.max_tokens,
            policy: Policy::new(raw.agent_runtime, raw.embedded_harness, params),
            unset: None,
        };
        let mut rows = IndexMap::new();
        let mut row_paths = (0..).map(|index| format!("{path}.models[{index}]"));
        for row in raw.models {
            let path = row_paths.find(|path| !self.null_items.contains(path)).unwrap_or_default();
            let id = row.id.trim().to_owned();
            if id.is_empty() {
                return Err(ConfigError::new("a model row needs an `id`").at(&path));
            }
            let row = self.row(row, &path)?;
            if rows.contains_key(&id) {
                let message = format!("an earlier row has the id `{}`, so this one is ignored", abridged(&id));
                self.findings.warn(path, message, "merge the two rows");
            } else {
                rows.insert(id, row);
            }
        }
        transport.unset = self.take_unset(&path);
        let usual_header = if raw.auth_header == Some(true) { AuthHeader::Bearer } else { AuthHeader::ApiDefault };
        Ok(Provider {
            transport,
            key_is_placeholder: key_is_placeholder && request_key.is_none(),
            key: request_key.or(api_key),
            region: trimmed(raw.region),
            auth_header: auth_header.unwrap_or(usual_header),
            proxy: self.proxy(raw.request.proxy, &child(&request, "proxy"))?,
            request_timeout: raw.timeout_seconds.and_then(seconds),
            compatible_runtimes: raw.compatible_runtimes.map(|ids| ids.iter().map(|id| harness_id(id)).collect()),
            rows,
            path,
        })
    }

    fn row(&mut self, raw: raw::ModelRow, path: &str) -> Result<Box<Row>, ConfigError> {
        let mut headers = BTreeMap::new();
        let (base_url, login) = self.base_url(raw.base_url, path)?;
        self.headers(raw.headers, path, &mut headers)?;
        let params = Params::new(raw.params, path, &mut self.findings.unused_keys)?;
        let policy = Policy::new(raw.agent_runtime, raw.embedded_harness, params);
        Ok(Box::new(Row {
            transport: Transport {
                api: self.api(raw.api, path),
                base_url,
                login,
                auth: raw.auth,
                headers,
                timeouts: raw.timeouts,
                context_window: raw.context_window,
                context_tokens: raw.context_tokens,
                max_tokens: raw.max_tokens,
                policy: Policy { locked: raw.model_selection_locked, ..policy },
                unset: self.take_unset(path),
            },
            compat: raw.compat,
            deployment: trimmed(raw.deployment),
            facts: Entry {
                reasoning: raw.reasoning,
                input: raw.input.map(|kinds| kinds.iter().map(|kind| kind.trim().to_ascii_lowercase()).collect()),
                tiers: tiers(raw.cost.as_deref().unwrap_or(&raw::Cost::default())),
                ..Entry::default()
            },
        }))
    }

    fn api(&mut self, written: Option<String>, parent: &str) -> Option<Api> {
        match written?.trim() {
            "" => None,
            legacy::CODEX_API => {
                self.findings.legacy(&child(parent, "api"), legacy::CODEX_API, "`openai-chatgpt-responses`");
                Some(Api::OPENAI_CHATGPT_RESPONSES)
            }
            api => Some(api.into()),
        }
    }

    fn base_url(
        &mut self,
        written: Option<Template>,
        parent: &str,
    ) -> Result<(Option<Available<BaseUrl>>, Option<Secret>), ConfigError> {
        let Some(template) = written.filter(|template| !template.0.trim().is_empty()) else { return Ok((None, None)) };
        let path = child(parent, "baseUrl");
        let text = match self.fill_in(&template, &path)? {
            Ok(resolved) => resolved.text,
            Err(lack) => return Ok((Some(Err(lack)), None)),
        };
        let checked = BaseUrl::from_config(&text, &mut self.secrets);
        let (url, login) = checked.map_err(|cause| ConfigError::new(cause).at(&path))?;
        Ok((Some(Ok(url)), login))
    }

    fn headers(
        &mut self,
        written: BTreeMap<String, SecretInput>,
        parent: &str,
        headers: &mut BTreeMap<String, Available<Secret>>,
    ) -> Result<(), ConfigError> {
        let parent = child(parent, "headers");
        for (name, input) in written {
            let path = child(&parent, name.split(':').next().unwrap_or_default());
            let name = header_name(&name, &path)?;
            let value = self.resolve(&input, &path)?.and_then(|value| {
                if value.is_secret_as(&name) {
                    self.secrets.remember(&value.text);
                }
                if value.text.split_whitespace().any(|word| Secret::from(word).is_claude_subscription()) {
                    return Err(format!("{path} holds a Claude subscription's token: write it as `apiKey`"));
                }
                let text = Some(value.text.trim()).filter(|text| fits_header(text));
                let unfit = || format!("{path} holds a line break or a control character, which HTTP cannot carry");
                text.map(Secret::from).ok_or_else(unfit)
            });
            headers.insert(name, value);
        }
        Ok(())
    }

    fn request_auth(
        &mut self,
        raw: raw::RequestAuth,
        path: &str,
    ) -> Result<(Option<AuthHeader>, Option<Available<Secret>>), ConfigError> {
        let (header, key, name) = match raw.mode {
            None | Some(AuthMode::ProviderDefault) => return Ok((None, None)),
            Some(AuthMode::AuthorizationBearer) => (AuthHeader::Bearer, raw.token, "token"),
            Some(AuthMode::Header) => {
                let name = header_name(&raw.header_name.unwrap_or_default(), &child(path, "headerName"))?;
                let prefix = raw.prefix.unwrap_or_default();
                if !fits_header(&prefix) {
                    return Err(ConfigError::new("a header cannot hold a control character").at(&child(path, "prefix")));
                }
                (AuthHeader::Custom { name, prefix }, raw.value, "value")
            }
        };
        Ok((Some(header), key.map(|key| self.key(&key, &child(path, name))).transpose()?.flatten()))
    }

    fn proxy(&mut self, raw: raw::RequestProxy, path: &str) -> Result<Option<Proxy>, ConfigError> {
        const REMEDY: &str =
            "write an http, https or socks5h URL, with `#`, `/` and `?` in its password as %23, %2F and %3F";
        let url_path = child(path, "url");
        let wrong = || ConfigError::new("expected the proxy's URL, such as http://proxy:3128").at(&url_path);
        Ok(match (raw.mode, raw.url) {
            (None, None) => None,
            (Some(ProxyMode::EnvProxy), _) => {
                for name in base_url::check_proxy_variables(&self.env, &mut self.secrets) {
                    self.findings.warn(path, format!("{name} holds no proxy that the built-in can use"), REMEDY);
                }
                Some(Proxy::FromEnv)
            }
            (Some(ProxyMode::ExplicitProxy), None) => return Err(wrong()),
            (_, Some(url)) => Some(Proxy::Explicit(match self.resolve(&url, &url_path)? {
                Ok(url) => {
                    let url = base_url::proxy_url(&url.text, &mut self.secrets).ok_or_else(wrong)?;
                    if !base_url::is_known_kind_of_proxy(&url) {
                        self.findings.warn(&url_path, "the built-in cannot use this kind of proxy", REMEDY);
                    }
                    Ok(url)
                }
                Err(lack) => Err(lack),
            })),
        })
    }
}

fn trimmed(written: Option<String>) -> Option<String> {
    written.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn tiers(cost: &raw::Cost) -> Vec<Tier> {
    let rates = |written: [raw::Price; 4]| {
        let [input, output, cache_read, cache_write] = written.map(|raw::Price(rate)| rate);
        Rates { input, output, cache_read, cache_write }
    };
    let tiers = cost.tiered_pricing.iter().filter_map(|tier| {
        let rates = rates([tier.input, tier.output, tier.cache_read, tier.cache_write]);
        Some(Tier { from_tokens: *tier.range.first()? as u64, rates })
    });
    Tier::list(rates([cost.input, cost.output, cost.cache_read, cost.cache_write]), tiers)
}

pub(super) fn header_name(written: &str, path: &str) -> Result<String, ConfigError> {
    let name = written.trim().to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)) {
        return Err(
            ConfigError::new("expected a header's name: letters, digits and `-`, with no space or colon").at(path)
        );
    }
    Ok(name)
}
