//! Builds a [`Route`] out of everything that is written about one model.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Agent, AuthHeader, Binding, Compat, Config, Endpoint, ProviderSpec, Quirks, Route, Timeouts,
    auth::Keyring,
    base_url::BaseUrl,
    clouds::{self, Cloud, SignIn, Wanted},
    generation::{self, Asked, Generation, Layer, ToolChoice},
    models::{Entry, FactSource, ModelFacts, Place},
    params::Params,
    provider_spec::ProviderKind,
    providers::{Policy, Provider, Proxy, Row, Runtime, Transport},
    quirks::Dialect,
    raw,
    refs::Parsed,
    report::{abridged, nearest},
    secret_names::looks_secret,
    secrets::{Available, checked_key},
    settings::timer,
    well_known::{CHATGPT_URL, WELL_KNOWN, WellKnown},
};
use crate::vocabulary::{Api, Failure, Fingerprint, HarnessId, ModelRef, ProfileId, ProviderId, Reason, Secret};

impl Config {
    /// Resolves a ref or alias. `Err` says why the text is no ref; an unknown provider is a disabled route.
    pub(crate) fn route(&self, agent: &Agent, reference: &str, plugins: &[ProviderSpec]) -> Result<Route, String> {
        let Parsed { model, profile, .. } = self.parse_ref(agent, reference)?;
        Ok(Sources::gather(self, agent, &model, plugins).route(profile, None))
    }

    /// `route` again, with a request's own settings.
    pub(crate) fn route_asking(
        &self,
        agent: &Agent,
        route: &Route,
        plugins: &[ProviderSpec],
        asked: Asked<'_>,
    ) -> Route {
        let provider = route.provider_alias.as_ref().unwrap_or(route.model.provider());
        let sources = Sources::gather(self, agent, &ModelRef::new(provider.clone(), route.model.id()), plugins);
        Route { disabled: route.disabled.clone(), ..sources.route(route.preferred_profile.clone(), Some(asked)) }
    }

    pub(super) fn is_locked(&self, agent: &Agent, reference: &str) -> bool {
        self.parse_ref(agent, reference).is_ok_and(|parsed| {
            let sources = Sources::gather(self, agent, &parsed.model, &[]);
            let [own, defaults] = sources.model_entries();
            is_locked(&sources.model_policies(&own, &defaults))
        })
    }

    /// Why a key that is written for this model is absent, where another one is at hand.
    pub(super) fn absent_spare_key(&self, agent: &Agent, model: &ModelRef) -> Option<String> {
        let sources = Sources::gather(self, agent, model, &[]);
        let (base_url, api) = sources.endpoint();
        let keyring = sources.keyring(None, base_url.and_then(Result::ok).as_ref(), &api);
        keyring.lack.filter(|_| !keyring.keys.is_empty())
    }
}

fn is_locked(model_policies: &[&Policy]) -> bool {
    model_policies.iter().find_map(|policy| policy.locked).unwrap_or(false)
}

/// The places that speak of one model.
struct Sources<'a> {
    config: &'a Config,
    agent: &'a Agent,
    model: ModelRef,
    /// The plugin's alias that the ref was written with, and the runtime that it implies.
    alias: Option<(&'a ProviderId, &'a HarnessId)>,
    /// Every alias of the provider.
    aliases: Vec<&'a ProviderId>,
    /// The entry under the ref's alias, then the provider's.
    entries: Vec<&'a Provider>,
    row: Option<&'a Row>,
    plugin: Option<PluginProvider<'a>>,
    well_known: Option<&'static WellKnown>,
    /// The cloud that the provider's id stands for, and its usual api.
    cloud: Option<(Cloud, Api)>,
}

#[derive(Clone, Copy)]
struct PluginProvider<'a> {
    endpoints: &'a [Endpoint],
    signed_out: Option<&'a str>,
}

/// Model entries from one of an agent's tables, the spelling of the ref first.
struct Entries<'a> {
    exact: Vec<&'a Policy>,
    wildcard: Vec<&'a Policy>,
    params: &'a Params,
}

impl<'a> Entries<'a> {
    /// Those that have `params`, the weakest first.
    fn layers(&self) -> impl Iterator<Item = Layer<'a>> {
        let wide = [self.params].into_iter().chain(self.wildcard.iter().rev().map(|policy| &policy.params));
        let exact = self.exact.iter().rev().map(|policy| Layer { params: &policy.params, names_model: true });
        wide.map(|params| Layer { params, names_model: false }).chain(exact).filter(|layer| !layer.params.is_empty())
    }
}

impl<'a> Sources<'a> {
    fn gather(config: &'a Config, agent: &'a Agent, written: &ModelRef, plugins: &'a [ProviderSpec]) -> Self {
        let providers = &config.0.providers;
        let aliases = plugins.iter().filter_map(|spec| match &spec.kind {
            ProviderKind::Alias { target, runtime } if !providers.has_endpoint(spec.id.as_str()) => {
                Some((&spec.id, target, runtime))
            }
            _ => None,
        });
        let alias = aliases.clone().find(|(id, ..)| *id == written.provider());
        let provider = alias.map_or(written.provider(), |(_, target, _)| target);
        let spellings = || alias.map(|(id, ..)| id).into_iter().chain([provider]);
        let entries: Vec<_> = spellings().filter_map(|id| providers.entries.get(id)).collect();
        let row_ids =
            [written.id().to_owned()].into_iter().chain(spellings().map(|id| format!("{id}/{}", written.id())));
        let mut rows = row_ids.filter_map(|id| entries.iter().find_map(|entry| entry.rows.get(&id).map(Box::as_ref)));
        let plugin = plugins.iter().filter(|spec| spec.id == *provider).find_map(|spec| match &spec.kind {
            ProviderKind::Own { endpoints, signed_out, .. } => {
                Some(PluginProvider { endpoints, signed_out: signed_out.as_deref() })
            }
            ProviderKind::Alias { .. } => None,
        });
        Self {
            config,
            agent,
            model: ModelRef::new(provider.clone(), written.id()),
            alias: alias.map(|(id, _, runtime)| (id, runtime)),
            aliases: aliases.filter(|(_, target, _)| *target == provider).map(|(id, ..)| id).collect(),
            row: rows.next(),
            entries,
            plugin,
            well_known: WellKnown::find(provider.as_str()).filter(|_| plugin.is_none()),
            cloud: Cloud::named(provider.as_str()).filter(|_| plugin.is_none()),
        }
    }

    fn route(&self, profile: Option<ProfileId>, asked: Option<Asked<'_>>) -> Route {
        let mut route = self.first_step(profile.clone(), asked);
        if generation::remove_tool_choice(&mut route.params.clone()) {
            let mut later = match asked {
                Some(asked) => {
                    let generation = &Generation { tool_choice: Some(ToolChoice::Auto), ..asked.generation.clone() };
                    self.first_step(profile, Some(Asked { generation, ..asked }))
                }
                None => route.clone(),
            };
            generation::remove_tool_choice(&mut later.params);
            later.generation.tool_choice = None;
            route.after_first_step = Some(Arc::new(later));
        }
        route
    }

    fn first_step(&self, profile: Option<ProfileId>, asked: Option<Asked<'_>>) -> Route {
        let mut disabled = self.unknown();
        let mut disable = |reason, lack: &String| {
            disabled.get_or_insert_with(|| Failure::new(reason, lack));
        };

        if let Some(lack) = self.transports().find_map(|layer| layer.unset.as_ref()) {
            disable(Reason::ModelNotFound, lack);
        }
        let (base_url, api) = self.endpoint();
        let base_url = base_url.and_then(|url| url.inspect_err(|lack| disable(Reason::ModelNotFound, lack)).ok());
        let headers = self
            .headers(base_url.as_ref())
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.inspect_err(|lack| disable(Reason::Auth, lack)).ok()?)));
        let headers: Vec<_> = headers.collect();
        let written_proxy = self.entries.iter().find_map(|entry| entry.proxy.as_ref());
        let proxy = written_proxy.and_then(|proxy| match proxy {
            Proxy::FromEnv => base_url.as_ref()?.proxy_from(self.config.env()),
            Proxy::Explicit(url) => url.as_ref().inspect_err(|lack| disable(Reason::ConnectFail, lack)).ok().cloned(),
        });
        if let Some(profile) = &profile
            && let Some(owner) = self.config.0.auth.provider_of(profile.as_str())
            && !self.provider_names().contains(&owner)
        {
            disable(Reason::Auth, &format!("profile {profile} belongs to {owner}, not to {}", self.model.provider()));
        }

        let has_login_header = headers.iter().any(|(name, _)| matches!(&**name, "authorization" | "x-api-key"));
        let keyring = self.keyring(profile.as_ref(), base_url.as_ref(), &api);
        let cloud = base_url.as_ref().and_then(|url| Cloud::spoken(url, &api));
        let has_own_login = has_login_header || headers.iter().any(|(name, _)| name.ends_with("api-key"));
        let sign_in = base_url.as_ref().zip(cloud).filter(|_| !has_own_login).and_then(|at| self.sign_in(at));
        let cloud_lack = || self.cloud_lack(base_url.as_ref()?, cloud?, &api, sign_in.is_some());
        let lack = keyring.lack.or_else(|| cloud_lack().filter(|_| !has_own_login));
        let missing_key = self.missing_key(lack, base_url.as_ref(), has_login_header || sign_in.is_some());
        let [own, defaults] = self.model_entries();
        let facts = self.facts(base_url.as_ref());
        let reasoning = facts.reasoning.value == Some(true);
        let model_policies = self.model_policies(&own, &defaults);
        let auth_header =
            self.entries.iter().map(|entry| &entry.auth_header).find(|how| **how != AuthHeader::ApiDefault);
        let compat = self.row.map(|row| row.compat.clone()).unwrap_or_default();
        let url = base_url.as_ref().map(BaseUrl::as_str);
        let mut params = self.written_params(reasoning && facts.reasoning.source == FactSource::Row);
        let (generation, adjustments) = match &*Vec::from_iter(defaults.layers().chain(own.layers())) {
            [] if params.body.is_empty() && asked.is_none() => Default::default(),
            layers => {
                generation::merge(&mut params, layers, asked, &Dialect::of(&self.model, &api, url, &compat, &facts))
            }
        };
        let timeouts = self.timeouts(reasoning || base_url.as_ref().is_some_and(BaseUrl::is_local));
        let tokens =
            |field: fn(&Transport) -> Option<u32>| self.transports().filter_map(field).find(|count| *count > 0);
        // Ollama's window is whatever it is told.
        let num_ctx =
            params.body.get("options").and_then(|options| options.get("num_ctx")).or(params.body.get("num_ctx"));
        let num_ctx = num_ctx.and_then(|tokens| u32::try_from(tokens.as_u64()?).ok()).filter(|tokens| *tokens > 0);
        let context_window = match api == Api::OLLAMA {
            true => num_ctx.or(facts.context_window.value).or(tokens(|layer| layer.context_tokens)),
            false => facts.context_window.value,
        };
        Route {
            has_overrides: !headers.is_empty()
                || params.is_written
                || written_proxy.is_some()
                || auth_header.is_some()
                || compat != Compat::default()
                || timeouts.request.is_some()
                || self.plugin_endpoints().iter().any(|endpoint| endpoint.has_overrides),
            quirks: Quirks::of(&self.model, &api, url, &compat, &facts, &params),
            model: self.model.clone(),
            provider_alias: self.alias.map(|(id, _)| id.clone()),
            api,
            is_official: base_url.as_ref().is_some_and(|url| {
                url.shares_origin(CHATGPT_URL) || (self.official(Some(url)).is_some() && !url.is_local())
            }),
            is_remote: base_url.as_ref().is_some_and(|url| !url.is_local()),
            base_url: base_url.map(|url| url.as_str().to_owned()),
            deployment: self.row.and_then(|row| row.deployment.clone()),
            cloud,
            sign_in,
            auth_header: auth_header.cloned().unwrap_or_default(),
            login: self.login(&headers),
            headers,
            proxy,
            compat,
            timeouts,
            reasoning,
            input: facts.input.value.clone(),
            context_window,
            context_tokens: tokens(|layer| layer.context_tokens).into_iter().chain(facts.max_input.value).min(),
            facts,
            cache_retention: params.cache_retention,
            max_tokens: params.max_tokens.or(tokens(|layer| layer.max_tokens)),
            caps_by_params: params.max_tokens.is_some(),
            params: params.body,
            generation,
            adjustments,
            after_first_step: None,
            keys: keyring.keys,
            login_profile: keyring.login_profile,
            allows_harness_login: self.auth() == Some("harness-login"),
            preferred_profile: profile,
            profile_order: self.config.0.auth.order(&self.provider_names()).cloned().collect(),
            missing_key,
            disabled,
            binding: self.binding(&model_policies),
            locked: is_locked(&model_policies),
            compatible_runtimes: self.compatible_runtimes(),
        }
    }

    fn facts(&self, base_url: Option<&BaseUrl>) -> ModelFacts {
        let of_row = self.row.map(|row| (FactSource::Row, row.transport.describe(row.facts.clone())));
        let of_provider =
            self.entries.iter().map(|entry| (FactSource::Provider, entry.transport.describe(Entry::default())));
        let remote = base_url.filter(|url| !url.is_local());
        let serves = |known: &&WellKnown| remote.is_some_and(|url| known.serves(url));
        let place = Place {
            provider: self.model.provider().as_str(),
            service: WELL_KNOWN.iter().find(serves).map(|known| known.id),
            model: self.model.id(),
            is_local: base_url.is_some_and(BaseUrl::is_local),
        };
        ModelFacts::of(of_row.into_iter().chain(of_provider).collect(), &place, self.config.model_table())
    }

    /// The written headers. A URL's login is among them only on the way to that URL's own host.
    fn headers(&self, base_url: Option<&BaseUrl>) -> BTreeMap<String, Available<Secret>> {
        let mut headers = BTreeMap::new();
        for layer in self.transports().rev() {
            if let (Some(login), Some(Ok(own))) = (&layer.login, &layer.base_url)
                && base_url.is_some_and(|url| url.shares_origin(own.as_str()))
            {
                headers.insert("authorization".to_owned(), Ok(login.clone()));
            }
            headers.extend(layer.headers.clone());
        }
        headers
    }

    /// A provider's consent does not cover a row that has an endpoint of its own.
    fn auth(&self) -> Option<&'a str> {
        self.transports().find(|layer| layer.auth.is_some() || layer.base_url.is_some())?.auth.as_deref()
    }

    fn wanted(&self) -> Wanted<'_> {
        Wanted {
            model: self.row.and_then(|row| row.deployment.as_deref()).unwrap_or(self.model.id()),
            region: self.entries.iter().find_map(|entry| entry.region.as_deref()),
            env: self.config.env(),
        }
    }

    fn sign_in(&self, (url, cloud): (&BaseUrl, Cloud)) -> Option<SignIn> {
        clouds::sign_in(url, cloud, self.auth(), &self.wanted())
    }

    /// Why a cloud cannot be reached without a key, if it cannot.
    fn cloud_lack(&self, url: &BaseUrl, cloud: Cloud, api: &Api, signs_in: bool) -> Option<String> {
        let variable = self.cloud_variable(url, api).map(|name| format!("{name} or ")).unwrap_or_default();
        let set = || format!("set {variable}`models.providers.{}.apiKey`", self.model.provider());
        match cloud.missing_feature() {
            _ if !signs_in => self.cloud_variable(url, api).map(|_| set()),
            Some(feature) => Some(format!("{}, or build with the feature `{feature}` to sign in", set())),
            None => clouds::missing_project(url).map(Into::into),
        }
    }

    /// The variable with the cloud's key, which goes only to its own hosts.
    fn cloud_variable(&self, url: &BaseUrl, api: &Api) -> Option<&'static str> {
        let is_meant = |cloud: &Cloud| *cloud != Cloud::Azure || self.cloud.is_some();
        Cloud::hosting(url).filter(is_meant)?.key_variable(api)
    }

    fn login(&self, headers: &[(String, Secret)]) -> Option<Fingerprint> {
        let is_listed =
            |value: &Secret| self.config.secrets().binary_search_by_key(&value.expose(), Secret::expose).is_ok();
        let credentials = headers.iter().filter(|(name, value)| looks_secret(name) || is_listed(value));
        let fields: Vec<_> = credentials.flat_map(|(name, value)| [name, value.expose()]).collect();
        (!fields.is_empty()).then(|| Fingerprint::of(fields))
    }

    /// The row, then the provider's entries.
    fn transports(&self) -> impl DoubleEndedIterator<Item = &'a Transport> {
        self.row.map(|row| &row.transport).into_iter().chain(self.entries.iter().map(|entry| &entry.transport))
    }

    fn plugin_endpoints(&self) -> &'a [Endpoint] {
        self.plugin.map_or(&[], |plugin| plugin.endpoints)
    }

    fn provider_names(&self) -> Vec<&ProviderId> {
        [self.model.provider()].into_iter().chain(self.aliases.iter().copied()).collect()
    }

    fn unknown(&self) -> Option<Failure> {
        let provider = self.model.provider().as_str();
        let detail = if provider.contains("${") || self.model.id().contains("${") {
            format!("`{}` holds a variable that is not set", abridged(&self.model.to_string()))
        } else if self.entries.is_empty() && self.plugin.is_none() && self.well_known.is_none() && self.cloud.is_none()
        {
            // Only a hint, so it need not look through a huge configuration.
            let configured = self.config.0.providers.entries.keys().take(64).map(ProviderId::as_str);
            let meant = nearest(provider, configured.chain(WELL_KNOWN.iter().map(|known| known.id)));
            let hint = meant.map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default();
            format!("unknown provider `{}`{hint}: it has no entry in `models.providers`", abridged(provider))
        } else {
            return None;
        };
        Some(Failure::new(Reason::ModelNotFound, detail))
    }

    fn endpoint(&self) -> (Option<Available<BaseUrl>>, Api) {
        let plugin = self.plugin_endpoints().first();
        let written_url = self.transports().find_map(|layer| layer.base_url.clone());
        let api = self.transports().find_map(|layer| layer.api.clone()).or(plugin.map(|plugin| plugin.api.clone()));
        let api = api.unwrap_or_else(|| match (self.well_known, &written_url) {
            (Some(known), Some(Ok(url))) => known.api_at(url, self.model.id()),
            (Some(known), _) => known.usual_api(self.model.id()),
            (None, Some(Ok(url))) if !clouds::is_native(url) => Api::OPENAI_COMPLETIONS,
            (None, _) => match &self.cloud {
                Some((Cloud::Azure, _)) if self.model.id().starts_with("claude") => Api::ANTHROPIC_MESSAGES,
                Some((_, api)) => api.clone(),
                None => Api::OPENAI_COMPLETIONS,
            },
        });
        let wanted = self.wanted();
        let usual_url = match self.well_known {
            Some(known) => Some(known.usual_url(&api, &wanted)),
            None => plugin.and_then(|plugin| Some(Ok(plugin.base_url.as_deref()?.into()))),
        };
        let invalid = || format!("the plugin of provider {} gives a base URL that is not HTTP", self.model.provider());
        let of_cloud = || self.cloud.as_ref().map(|(cloud, _)| cloud.usual_url(wanted.region, wanted.env));
        match written_url.or_else(|| usual_url.map(|url| BaseUrl::parse(&url?).ok_or_else(invalid))).or_else(of_cloud) {
            Some(Ok(url)) => {
                let url = self.well_known.into_iter().fold(url, |url, known| known.completed(url, &api));
                let (url, api) = url.compatible_route(api);
                let (url, api) = clouds::complete(url, api, &wanted);
                (Some(url), api)
            }
            other => (other, api),
        }
    }

    /// The well-known provider, if the route leads to its own host. No other may be sent its usual variable.
    fn official(&self, base_url: Option<&BaseUrl>) -> Option<&'static WellKnown> {
        self.well_known.filter(|known| base_url.is_some_and(|url| known.serves(url)))
    }

    fn keyring(&self, profile: Option<&ProfileId>, base_url: Option<&BaseUrl>, api: &Api) -> Keyring {
        let mut keyring = self.config.0.auth.keyring(&self.provider_names(), profile);
        // Beside a cloud's own credentials, OpenClaw writes a marker as the key.
        let signs_in = *api == Api::BEDROCK_CONVERSE_STREAM && self.auth() == Some("aws-sdk");
        let is_marker = |key: &Available<Secret>| key.as_ref().is_ok_and(|key| key.expose() == clouds::GOOGLE_MARKER);
        // Beside a server of one's own, it writes the name of a variable that nobody sets.
        let is_own_server = base_url.is_some_and(BaseUrl::is_local)
            || self.well_known.is_some_and(WellKnown::is_local)
                && base_url.is_some_and(|url| !WELL_KNOWN.iter().any(|known| known.serves(url)));
        let entries = self.entries.iter().filter(|entry| !(entry.key_is_placeholder && is_own_server));
        let written = entries.filter_map(|entry| entry.key.as_ref());
        written.filter(|key| !signs_in && !is_marker(key)).for_each(|key| keyring.add(None, key));
        let variables = self.official(base_url).into_iter().flat_map(|known| known.variables).copied();
        let mut variables = variables.chain(base_url.and_then(|url| self.cloud_variable(url, api)));
        if let Some(key) = variables.find_map(|name| Some(checked_key(self.config.env().get(name)?, name))) {
            keyring.add(None, &key);
        }
        let listed = self.official(base_url).into_iter().flat_map(|known| known.listed_keys(self.config.env()));
        listed.for_each(|(name, key)| keyring.add(None, &checked_key(key, name)));
        keyring
    }

    fn missing_key(&self, lack: Option<String>, base_url: Option<&BaseUrl>, has_login: bool) -> Option<Failure> {
        let provider = self.model.provider();
        let usual = self.official(base_url).filter(|_| !has_login && !base_url.is_some_and(BaseUrl::is_local));
        let cause = lack
            .or_else(|| Some(format!("set {}, or `models.providers.{provider}.apiKey`", usual?.variables.first()?)))
            .or_else(|| Some(self.plugin?.signed_out?.to_owned()))
            .or_else(|| base_url?.shares_origin(CHATGPT_URL).then(|| "this route needs a ChatGPT login".into()))?;
        Some(Failure::new(Reason::Auth, format!("no key for {provider}: {cause}")))
    }

    /// The agent's own, and the defaults'.
    fn model_entries(&self) -> [Entries<'a>; 2] {
        [self.agent, &self.config.0.agents.defaults].map(|agent| self.entries_of(agent))
    }

    fn entries_of(&self, agent: &'a Agent) -> Entries<'a> {
        let table = &agent.models;
        let under = |id: &str| -> Vec<_> {
            let spellings = self.alias.map(|(alias, _)| alias).into_iter().chain([self.model.provider()]);
            spellings.filter_map(|provider| table.entries.get(&format!("{provider}/{id}"))).collect()
        };
        let mut exact = under(self.model.id());
        // The id `vendor/model` at an aggregator is not the ref `vendor/model`.
        exact.extend(table.entries.get(self.model.id()).filter(|_| !self.model.id().contains('/')));
        Entries { exact, wildcard: under("*"), params: &table.params }
    }

    /// The model's own policies, the strongest first.
    fn model_policies(&self, own: &Entries<'a>, defaults: &Entries<'a>) -> Vec<&'a Policy> {
        let row = self.row.map(|row| &row.transport.policy);
        [&own.exact, &defaults.exact, row.as_slice(), &own.wildcard, &defaults.wildcard].concat()
    }

    fn binding(&self, model_policies: &[&Policy]) -> Binding {
        let provider_policies = || self.entries.iter().map(|entry| &entry.transport.policy);
        let policies = || model_policies.iter().copied().chain(provider_policies());
        let of_model = model_policies.iter().find_map(|policy| policy.runtime.clone());
        let from_provider = of_model.is_none();
        let runtime = of_model
            .or_else(|| self.alias.map(|(_, runtime)| Runtime::Bound(runtime.clone())))
            .or_else(|| provider_policies().find_map(|policy| policy.runtime.clone()));
        let runtime = match runtime {
            Some(Runtime::Bound(id)) => Some(id),
            Some(Runtime::Auto) | None => None,
        };
        Binding {
            from_provider: from_provider && runtime.is_some(),
            runtime,
            fallback: policies().find_map(|policy| policy.fallback),
            retry_count: policies().find_map(|policy| policy.retry_count).unwrap_or(1),
        }
    }

    /// The provider's and the row's, which go as they are written.
    fn written_params(&self, reasoning: bool) -> Params {
        let of_provider = self.entries.iter().rev().map(|entry| &entry.transport.policy.params);
        let mut params = of_provider.fold(Params::default(), Params::overlay);
        if !reasoning {
            params = params.without_asking_to_think();
        }
        self.row.iter().map(|row| &row.transport.policy.params).fold(params, Params::overlay)
    }

    fn timeouts(&self, is_slow: bool) -> Timeouts {
        let pick = |field: fn(&raw::Timeouts) -> Option<u64>, default_ms| {
            let mut layers = self.transports().map(|layer| &layer.timeouts).chain([&self.config.0.timeouts]);
            timer(layers.find_map(field).unwrap_or(default_ms))
        };
        Timeouts {
            connect: pick(|timeouts| timeouts.connect_ms, 10_000),
            first_output: pick(|timeouts| timeouts.first_output_ms, if is_slow { 300_000 } else { 60_000 }),
            idle: pick(|timeouts| timeouts.idle_ms, if is_slow { 300_000 } else { 120_000 }),
            thinking_idle: pick(|timeouts| timeouts.idle_ms, 300_000),
            request: self.entries.iter().find_map(|entry| entry.request_timeout),
        }
    }

    fn compatible_runtimes(&self) -> Option<Vec<HarnessId>> {
        self.entries.iter().find_map(|entry| entry.compatible_runtimes.clone()).or_else(|| {
            let (first, others) = self.plugin_endpoints().split_first()?;
            others.iter().try_fold(first.compatible_runtimes.clone()?, |mut shared, endpoint| {
                let declared = endpoint.compatible_runtimes.as_ref()?;
                shared.retain(|runtime| declared.contains(runtime));
                Some(shared)
            })
        })
    }
}
