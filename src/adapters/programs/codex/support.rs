//! Which routes Codex takes.

use crate::{
    adapters::programs::process::Program,
    config::{ReplyFormat, Route},
    harness::{AuthOwner, RouteFacts, Support},
    vocabulary::Api,
};

const PRIORITY: i32 = 100;

/// Whether the route leads to OpenAI's own API or ChatGPT backend, or leaves the address to Codex.
pub(super) fn is_official(route: &Route) -> bool {
    route.base_url().is_none_or(|url| official_url(url).is_some())
}

/// Whether Codex's own login may be sent to the route's endpoint.
pub(super) fn takes_login(route: &Route) -> bool {
    is_official(route) || route.allows_harness_login()
}

/// The URL that Codex needs, if `base_url` is one of the usual ways to write an official endpoint.
pub(super) fn official_url(base_url: &str) -> Option<&'static str> {
    match base_url.strip_suffix("/v1").unwrap_or(base_url) {
        "https://api.openai.com" => Some("https://api.openai.com/v1"),
        "https://chatgpt.com/backend-api" | "https://chatgpt.com/backend-api/codex" => {
            Some("https://chatgpt.com/backend-api/codex")
        }
        _ => None,
    }
}

/// The route's output schema, if Codex can ask for it, which it does only in OpenAI's strict mode.
pub(super) fn strict_schema(route: &Route) -> Option<&serde_json::Value> {
    match &route.generation().format {
        Some(ReplyFormat::Schema { schema, strict: Some(true), .. }) => Some(schema),
        _ => None,
    }
}

pub(super) fn answer(facts: &RouteFacts<'_>, program: &Program) -> Support {
    let (api, route) = (facts.api(), facts.route());
    if ![Api::OPENAI_RESPONSES, Api::OPENAI_CHATGPT_RESPONSES].contains(api) {
        return Support::no(format!("it speaks only openai-responses, not {api}"));
    }
    if !facts.is_explicit() {
        if !is_official(route) || facts.base_url().is_none() {
            return Support::no("under auto it claims only OpenAI's official endpoints");
        }
        if facts.has_overrides() {
            return Support::no("under auto it claims no route with request overrides");
        }
    }
    if let Some(refusal) = program.refusal() {
        return refusal;
    }
    if facts.auth() == AuthOwner::Harness && !takes_login(route) {
        let lack = route.missing_key().unwrap_or("there is no key");
        return Support::no(format!("{lack}, and its own login is not sent to other providers"));
    }
    Support::Priority(PRIORITY)
}
