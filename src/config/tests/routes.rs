use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    config::{AuthHeader, Endpoint, well_known::WELL_KNOWN},
    vocabulary::Reason,
};

fn with_provider(id: &str, entry: Value) -> Config {
    load(json!({"models": {"providers": {id: entry}}}))
}

#[test]
fn well_known_providers_need_no_entry() {
    for known in WELL_KNOWN.iter().filter(|known| known.id != "cloudflare-ai-gateway") {
        let route = route(&Config::default(), &format!("{}/m", known.id));
        assert!(route.disabled.is_none() && !route.has_overrides, "{}", known.id);
        assert!(route.base_url().unwrap().starts_with(known.base_url), "{}", known.id);
        let signs_in = route.sign_in.is_some() && cfg!(feature = "aws");
        assert_eq!(route.missing_key.is_none(), known.is_local() || signs_in, "{}", known.id);
    }
}

#[test]
fn endpoints_and_apis() {
    let (chat, gemini) = ("openai-completions", "https://generativelanguage.googleapis.com");
    let cases = [
        ("openai", json!({}), "openai-responses", "https://api.openai.com/v1"),
        ("openai", json!({"baseUrl": "https://api.openai.com/v1/"}), "openai-responses", "https://api.openai.com/v1"),
        ("openai", json!({"baseUrl": "https://relay.test/v1"}), chat, "https://relay.test/v1"),
        (
            "openai",
            json!({"api": "openai-codex-responses"}),
            "openai-chatgpt-responses",
            "https://chatgpt.com/backend-api/codex",
        ),
        ("anthropic", json!({"baseUrl": "https://relay.test/"}), "anthropic-messages", "https://relay.test"),
        ("ollama", json!({}), "ollama", "http://127.0.0.1:11434"),
        ("ollama", json!({"baseUrl": "http://gpu:11434/api"}), "ollama", "http://gpu:11434"),
        ("ollama", json!({"baseUrl": "http://gpu:11434/v1"}), chat, "http://gpu:11434/v1"),
        ("box", json!({"baseUrl": "http://gpu:11434/v1/", "api": "ollama"}), chat, "http://gpu:11434/v1"),
        ("g", json!({"baseUrl": gemini, "api": "google-generative-ai"}), "google-generative-ai", gemini),
        ("google", json!({}), "google-generative-ai", &format!("{gemini}/v1beta")),
        ("google", json!({"api": chat}), chat, &format!("{gemini}/v1beta/openai")),
        ("google", json!({"baseUrl": format!("{gemini}/v1beta/openai/")}), chat, &format!("{gemini}/v1beta/openai")),
        (
            "g",
            json!({"baseUrl": "https://relay.test", "api": "google-generative-ai"}),
            "google-generative-ai",
            "https://relay.test",
        ),
    ];
    for (id, entry, api, url) in cases {
        let route = route(&with_provider(id, entry.clone()), &format!("{id}/m"));
        assert_eq!((route.api().as_str(), route.base_url()), (api, Some(url)), "{entry}");
    }
}

#[test]
fn refs_resolve() {
    let config = load(json!({
        "providers": {
            "a": {"baseUrl": "http://a.test", "models": [{"id": "Only"}, {"id": "both"}, {"id": "a/kept"}]},
            "b": {"baseUrl": "http://b.test", "models": [{"id": "both"}]},
        },
        "auth": {"profiles": {"a:me@example.com": {}}},
        "agents": {"defaults": {"model": "b/both", "models": {"A/Only": {"alias": "Quick"}}}},
    }));
    for (written, model, profile) in [
        (" OpenRouter/meta/Llama:free ", "openrouter/meta/Llama:free", None),
        ("openrouter/auto", "openrouter/openrouter/auto", None),
        ("openrouter:auto", "openrouter/openrouter/auto", None),
        ("openrouter/openrouter/auto", "openrouter/openrouter/auto", None),
        ("QUICK", "a/Only", None),
        ("a/quick", "a/Only", None),
        ("b/quick", "b/quick", None),
        ("only", "a/Only", None),
        ("both", "b/both", None),
        ("unlisted", "b/unlisted", None),
        ("a/a/m", "a/m", None),
        ("a/a/kept", "a/a/kept", None),
        ("a/m@20260101", "a/m@20260101", None),
        ("a/m@q8_0@a:me@example.com", "a/m@q8_0", Some("a:me@example.com")),
        ("quick@a:me@example.com", "a/Only", Some("a:me@example.com")),
    ] {
        let route = route(&config, written);
        assert_eq!(route.model(), &model, "{written}");
        assert_eq!(route.preferred_profile.as_ref().map(|id| id.as_str()), profile, "{written}");
    }
    for written in ["", "a/", "/m", "a/m\nx", &"m".repeat(2000)] {
        assert!(config.route(config.agent(None).unwrap(), written, &[]).is_err(), "{written:?}");
    }
    assert_eq!(route(&Config::default(), "gpt-4o").model(), &"openai/gpt-4o");
}

#[test]
fn one_row_gives_transport_and_overrides() {
    let prefixed = json!({"id": "a/m", "baseUrl": "http://prefixed.test", "headers": {"x-row": "prefixed"}});
    let config = with_provider("a", json!({"baseUrl": "http://a.test", "models": [prefixed, {"id": "m"}]}));
    let exact = route(&config, "a/m");
    assert_eq!((exact.base_url(), exact.has_overrides), (Some("http://a.test"), false));

    let only = route(&with_provider("a", json!({"baseUrl": "http://a.test", "models": [prefixed]})), "a/m");
    assert_eq!((only.base_url(), only.has_overrides), (Some("http://prefixed.test"), true));
}

#[test]
fn written_overrides_are_noticed() {
    for (entry, expected) in [
        (json!({"headers": {}, "params": {"transport": "auto"}, "timeouts": {"idleMs": 5}, "apiKey": "k"}), false),
        (json!({"models": [{"id": "m", "compat": {}, "maxTokens": 9, "reasoning": true}]}), false),
        (json!({"headers": {"x-team": "a"}}), true),
        (json!({"params": {"maxTokens": 9}}), true),
        (json!({"timeoutSeconds": 9}), true),
        (json!({"authHeader": true}), true),
        (json!({"request": {"proxy": {"mode": "env-proxy"}}}), true),
        (json!({"models": [{"id": "m", "compat": {"supportsStore": false}}]}), true),
    ] {
        assert_eq!(route(&with_provider("openai", entry.clone()), "openai/m").has_overrides, expected, "{entry}");
    }
}

#[test]
fn params_merge_under_their_wire_names() {
    let config = load(json!({
        "providers": {"a": {"params": {"p": 1, "r": 1, "d": 1, "o": 1, "topP": 0.5}, "maxTokens": 1, "models": [
            {"id": "m", "maxTokens": 5, "params": {"r": 2, "d": 2, "o": 2, "extra_body": {"seed": -7}}},
        ]}},
        "agents": {
            "defaults": {"models": {"a/m": {"params": {"d": 3, "o": 3, "cacheRetention": "long", "thinking": "high"}}}},
            "entries": {"x": {"models": {"a/*": {"params": {"o": 4, "maxTokens": 4}}}}, "y": {}},
        },
    }));
    let own = config.route(agent(&config, "x"), "a/m", &[]).unwrap();
    assert_eq!(json!(own.params()), json!({"p": 1, "r": 2, "d": 3, "o": 4, "top_p": 0.5, "seed": -7}));
    assert_eq!((own.max_tokens(), route(&config, "a/m").max_tokens()), (Some(4), Some(5)));
}

#[test]
fn only_a_reasoning_model_inherits_thinking_params() {
    let kwargs = json!({"enable_thinking": true, "style": 1});
    let config = load(json!({
        "providers": {"a": {"models": [{"id": "deep", "reasoning": true}, {"id": "own", "params": {"reasoningEffort": "low"}}]}},
        "agents": {"defaults": {
            "params": {"reasoningEffort": "high", "chatTemplateKwargs": kwargs},
            "models": {"a/*": {"params": {"thinking": {"type": "enabled"}}}},
        }},
    }));
    let params = |model| json!(route(&config, model).params());
    assert_eq!(params("a/plain"), json!({"chat_template_kwargs": {"style": 1}}));
    assert_eq!(params("a/own"), json!({"chat_template_kwargs": {"style": 1}, "reasoning_effort": "low"}));
    assert_eq!(params("a/deep"), json!({"chat_template_kwargs": kwargs}));
    let level = |model| route(&config, model).generation().thinking;
    assert_eq!([level("a/deep"), level("a/plain")], [Some(crate::config::Thinking::High), None]);
}

#[test]
fn a_plain_model_inherits_from_its_provider_only_what_turns_thinking_off() {
    let params = json!({"reasoningEffort": "high", "chatTemplateKwargs": {"enable_thinking": false}});
    let config = with_provider("a", json!({"params": params}));
    assert_eq!(json!(route(&config, "a/m").params()), json!({"chat_template_kwargs": {"enable_thinking": false}}));
}

#[test]
fn a_urls_login_goes_to_its_own_host_alone() {
    let rows =
        json!([{"id": "near", "baseUrl": "https://a.invalid/v2"}, {"id": "far", "baseUrl": "https://b.invalid"}]);
    let config = with_provider("a", json!({"baseUrl": "https://me:password@a.invalid/v1", "models": rows}));
    assert_eq!(["a/m", "a/near", "a/far"].map(|model| route(&config, model).headers().count()), [1, 1, 0]);
}

#[test]
fn timers_have_defaults_and_overrides() {
    let seconds = |config: &Config, reference| {
        let timeouts = route(config, reference).timeouts();
        [timeouts.connect, timeouts.first_output, timeouts.idle].map(|timer| timer.as_secs())
    };
    let config = with_provider("openai", json!({"models": [{"id": "deep", "reasoning": true}]}));
    assert_eq!(seconds(&config, "openai/m"), [10, 60, 120]);
    assert_eq!(seconds(&config, "openai/deep"), [10, 300, 300]);
    assert_eq!(seconds(&config, "ollama/m"), [10, 300, 300]);

    let config = load(json!({
        "failover": {"timeouts": {"connectMs": 1000, "firstOutputMs": 1000, "idleMs": 1000}},
        "providers": {"ollama": {"timeoutSeconds": 1.5, "timeouts": {"firstOutputMs": 2000, "idleMs": 2000},
            "models": [{"id": "m", "timeouts": {"idleMs": 1e300}}]}},
    }));
    assert_eq!(seconds(&config, "ollama/m"), [1, 2, 365 * 86_400]);
    assert_eq!(route(&config, "ollama/m").timeouts().request, Some(Duration::from_millis(1500)));
}

#[test]
fn what_is_lacking_disables_one_route_and_is_named() {
    let config = load(json!({"providers": {
        "url": {"baseUrl": "${LAB_URL}"},
        "header": {"baseUrl": "http://a.test", "headers": {"x-team": "${TEAM}"}},
        "broken": {"baseUrl": "http://a.test", "headers": {"x-team": "a\r\nx-evil: b"}},
    }}));
    for (reference, reason, words) in [
        ("antropic/m", Reason::ModelNotFound, "did you mean `anthropic`"),
        ("url/m", Reason::ModelNotFound, "LAB_URL"),
        ("header/m", Reason::Auth, "TEAM"),
        ("broken/m", Reason::Auth, "line break"),
        ("openai/${MODEL}", Reason::ModelNotFound, "MODEL"),
    ] {
        let failure = route(&config, reference).disabled.unwrap();
        assert!(failure.reason() == reason && failure.detail().contains(words), "{failure}");
    }
}

#[test]
fn request_settings_reach_the_route() {
    let auth = json!({"mode": "header", "headerName": "Api-Key", "prefix": "k ", "value": "from-request"});
    let config = load_with(
        json!({"providers": {
            "a": {"baseUrl": "https://me:p%40ssword1@a.test/v1", "apiKey": "unused", "headers": {"X-A": "1", "X-B": "1"},
                "request": {"auth": auth, "headers": {"x-b": "2"}, "proxy": {"mode": "env-proxy"}}},
            "b": {"baseUrl": "https://in.corp.test", "request": {"proxy": {"mode": "env-proxy"}}},
        }}),
        &[("HTTPS_PROXY", "proxy.test:3128"), ("NO_PROXY", "localhost, .corp.test")],
    );
    let a = route(&config, "a/m");
    assert_eq!((a.base_url(), a.proxy().unwrap().expose()), (Some("https://a.test/v1"), "http://proxy.test:3128"));
    assert_eq!(a.auth_header(), &AuthHeader::Custom { name: "api-key".into(), prefix: "k ".into() });
    assert_eq!(a.keys[0].secret.expose(), "from-request");
    let headers: Vec<_> = a.headers().map(|(name, value)| (name, value.expose())).collect();
    assert_eq!(headers, [("authorization", "Basic bWU6cEBzc3dvcmQx"), ("x-a", "1"), ("x-b", "2")]);
    assert!(route(&config, "b/m").proxy().is_none());
}

#[test]
fn a_plugins_endpoints_are_intersected() {
    let first = Endpoint::new("rpc").base_url("https://one.test/").compatible_runtimes(["x", "openclaw"]);
    let spec = ProviderSpec::new("Acme", first);
    let resolve = |spec: ProviderSpec| route_with(&Config::default(), "acme/m", &[spec]);

    let both = resolve(spec.clone().endpoint(Endpoint::new("other").compatible_runtimes(["pi", "y"]).with_overrides()));
    assert_eq!((both.api().as_str(), both.base_url(), both.has_overrides), ("rpc", Some("https://one.test"), true));
    assert_eq!(both.compatible_runtimes, Some(vec!["pi".into()]));
    assert!(both.disabled.is_none() && both.missing_key.is_none());
    assert_eq!(resolve(spec.clone().endpoint(Endpoint::new("other"))).compatible_runtimes, None);
    assert!(resolve(spec.clone().signed_out("run acme login")).missing_key.unwrap().detail().contains("acme login"));

    let laid_over = route_with(&with_provider("acme", json!({"baseUrl": "https://own.test"})), "acme/m", &[spec]);
    assert_eq!((laid_over.api().as_str(), laid_over.base_url()), ("rpc", Some("https://own.test")));
}
