//! What only the runtime can see of a configuration: routes, agents and tool policy.

mod agents;
mod binding;
mod keys;
mod providers;
mod routes;
mod tools;

use serde_json::Value;

use super::{Agent, Config, Env, ProviderSpec, Route};

fn load(document: Value) -> Config {
    load_with(document, &[])
}

fn load_with(document: Value, variables: &[(&str, &str)]) -> Config {
    Config::from_json(document, &Env::from_iter(variables.iter().copied())).unwrap()
}

fn agent<'a>(config: &'a Config, id: &str) -> &'a Agent {
    config.agent(Some(&id.into())).unwrap()
}

fn route(config: &Config, reference: &str) -> Route {
    route_with(config, reference, &[])
}

fn route_with(config: &Config, reference: &str, plugins: &[ProviderSpec]) -> Route {
    config.route(config.agent(None).unwrap(), reference, plugins).unwrap()
}

fn aliases() -> [ProviderSpec; 2] {
    [ProviderSpec::alias("codex", "openai", "codex"), ProviderSpec::alias("openai-codex", "openai", "codex")]
}
