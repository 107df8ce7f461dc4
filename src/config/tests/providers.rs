use serde_json::json;

use super::*;

fn keys(route: &Route) -> Vec<&str> {
    route.keys.iter().map(|key| key.secret.expose()).collect()
}

#[test]
fn an_alias_is_its_provider_unless_the_operator_has_one_of_that_name() {
    let config = load(json!({
        "providers": {"z.ai": {"apiKey": "entry"}, "dashscope": {"baseUrl": "https://relay.test/v1"}},
        "auth": {"profiles": {"z-ai:one": {"apiKey": "profile"}}},
        "tools": {"byProvider": {"z-ai": {"deny": ["exec"]}}},
    }));
    for reference in ["zai/m", "z-ai/m", "Z.AI/m"] {
        let route = route(&config, reference);
        assert_eq!((&*route.model().to_string(), keys(&route)), ("zai/m", vec!["profile", "entry"]));
        assert!(!config.agent(None).unwrap().tools.allows(route.model(), "exec"));
    }
    let providers = ["dashscope/m", "modelstudio/m"].map(|model| route(&config, model).model().provider().to_string());
    assert_eq!(providers, ["dashscope", "qwen"]);
}

#[test]
fn lists_of_keys_follow_the_usual_variable_and_go_only_to_its_hosts() {
    let variables = [
        ("STEPFUN_API_KEY", "usual"),
        ("STEPFUN_API_KEYS", "a, b;usual\nc"),
        ("STEPFUN_API_KEY_10", "tenth"),
        ("STEPFUN_API_KEY_2", "second"),
        ("STEPFUN_API_KEY_FILE", "/path"),
    ];
    let all = ["usual", "a", "b", "c", "second", "tenth"];
    for (url, expected) in [
        ("", &all[..]),
        ("https://api.stepfun.com/v1", &all),
        ("http://api.stepfun.com/v1", &[]),
        ("https://api.stepfun.com.relay.test/v1", &[]),
    ] {
        let config = load_with(json!({"providers": {"stepfun": {"baseUrl": url}}}), &variables);
        assert_eq!(keys(&route(&config, "stepfun/m")), expected, "{url}");
        assert!(config.secrets().iter().any(|secret| secret.expose() == "tenth"));
    }
}

#[test]
fn the_api_or_the_endpoint_may_depend_on_the_model_and_region() {
    let config = load_with(json!({}), &[("AWS_REGION", "eu-west-1"), ("AWS_BEARER_TOKEN_BEDROCK", "k")]);
    let mantle = "https://bedrock-mantle.eu-west-1.api.aws";
    for (model, api, url) in [
        ("opencode/claude-opus-5", "anthropic-messages", "https://opencode.ai/zen/v1".into()),
        ("opencode/gpt-5.5", "openai-responses", "https://opencode.ai/zen/v1".into()),
        ("opencode-go/grok-4.5", "openai-responses", "https://opencode.ai/zen/go/v1".into()),
        ("amazon-bedrock-mantle/openai.gpt-5.5", "openai-responses", format!("{mantle}/openai/v1")),
        ("amazon-bedrock-mantle/google.gemma-4-31b", "openai-completions", format!("{mantle}/openai/v1")),
        ("amazon-bedrock-mantle/openai.gpt-oss-120b", "openai-completions", format!("{mantle}/v1")),
        ("amazon-bedrock-mantle/anthropic.claude-opus-5", "anthropic-messages", format!("{mantle}/anthropic")),
    ] {
        let route = route(&config, model);
        assert_eq!((route.api().as_str(), route.base_url()), (api, Some(&*url)));
        assert_eq!(keys(&route).len(), usize::from(url.starts_with(mantle)));
    }
    assert!(route(&config, "cloudflare-ai-gateway/m").disabled.unwrap().detail().contains("needs a `baseUrl`"));
}

#[test]
fn a_local_servers_unset_variable_written_bare_is_no_key() {
    for (id, url, key, is_usable) in [
        ("ollama", "", "OLLAMA_API_KEY", true),
        ("ollama", "https://gpu.example.com", "OLLAMA_API_KEY", true),
        ("attic", "http://10.0.0.2:8000/v1", "VLLM_API_KEY", true),
        ("ollama", "https://ollama.com", "OLLAMA_API_KEY", false),
        ("ollama", "", "${OLLAMA_API_KEY}", false),
        ("attic", "http://10.0.0.2:8000/v1", "OPENAI_API_KEY", false),
    ] {
        let route = route(&load(json!({"providers": {id: {"baseUrl": url, "apiKey": key}}})), &format!("{id}/m"));
        assert_eq!((route.keys.len(), route.missing_key.is_none()), (0, is_usable), "{id} {url} {key}");
    }
}

#[test]
fn an_unset_variable_disables_only_its_row_or_provider() {
    for lacking in [
        json!({"maxTokens": "${UNSET}"}),
        json!({"params": {"maxTokens": "${UNSET}"}}),
        json!({"embeddedHarness": {"fallback": "${UNSET}"}}),
    ] {
        let mut row = lacking.clone();
        row["id"] = "bad".into();
        let config = load(json!({"providers": {"a": {"models": [null, row, {"id": "good"}]}, "a.b": lacking}}));
        let detail = |model| route(&config, model).disabled.map(|failure| failure.detail().to_owned());
        assert!(detail("a/bad").is_some_and(|it| it.starts_with("providers.a.models[1].") && it.contains("UNSET")));
        assert_eq!((detail("a/good"), detail("a.b/m").is_some()), (None, true));
    }
}

#[test]
fn a_number_may_be_written_as_text() {
    let row =
        json!({"id": "m", "contextWindow": " 8000 ", "params": {"temperature": "0.5", "maxTokens": "99", "user": "7"}});
    let route = route(&load(json!({"providers": {"a": {"models": [row]}}})), "a/m");
    assert_eq!((route.context_window(), route.max_tokens()), (Some(8000), Some(99)));
    assert_eq!(json!(route.params()), json!({"temperature": 0.5, "user": "7"}));
}
