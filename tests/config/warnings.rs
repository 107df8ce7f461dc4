use super::*;

#[test]
fn a_whole_openclaw_file_loads_without_a_warning() {
    let config = json5(OPENCLAW).unwrap();
    assert_eq!(warnings(&config), [""; 0]);
    for key in ["models.mode", "agents.defaults.heartbeat", "tools.web"] {
        assert!(config.unused_keys().iter().any(|unused| unused == key), "{key} in {:?}", config.unused_keys());
    }
    assert!(!config.unused_keys().iter().any(|key| key.starts_with("gateway") || key.starts_with("channels")));
    let notes: Vec<_> = config.notes().iter().map(|note| note.path()).collect();
    assert_eq!(notes, ["agents.list[1].model"]);
}

#[test]
fn yaml_loads_as_people_write_it() {
    let config = yaml(GATEWAY).unwrap();
    assert_eq!((warnings(&config), config.unused_keys()), (vec![], &[][..]));
    assert_eq!(config.harness_log_level(), Some(tracing::level_filters::LevelFilter::DEBUG));
    let summary = summary(&config);
    for part in [r#"["lab/qwen3-32b", "ollama/llama3.2"]"#, "max_retries: 5", "safe_mode: false"] {
        assert!(summary.contains(part), "{summary}");
    }
}

#[test]
fn each_doubtful_thing_gives_one_warning() {
    let locked = "{providers: {a: {models: [{id: 'm', modelSelectionLocked: true}]}},
        agents: {defaults: {model: {primary: 'a/m', fallbacks: ['a/n']}}, list: [{id: 'heir'}]}}";
    let spare = "{auth: {profiles: {'groq:1': {apiKey: 'k'}, 'groq:2': {apiKey: '${SPARE}'}}}, agents: {defaults: {model: 'groq/m'}}}";
    for (text, path, words) in [
        ("{providers: {a: {base_url: 'x'}}}", "providers.a.base_url", "`baseUrl`"),
        (
            "{providers: {a: {models: [{id: 'm', agentRuntme: 'x'}]}}}",
            "providers.a.models[0].agentRuntme",
            "`agentRuntime`",
        ),
        ("{providers: {a: {agentRuntime: {ID: 'x'}}}}", "providers.a.agentRuntime.ID", "`id`"),
        ("{providers: {a: {request: {proxy: {url: 'socks://p.test'}}}}}", "providers.a.request.proxy.url", "socks5h"),
        ("{agnets: {}}", "agnets", "`agents`"),
        ("{plugins: {entries: {x: {enable: false}}}}", "plugins.entries.x.enable", "`enabled`"),
        (
            "{plugins: {entries: {x: {config: {protocol: 'acp', command: 'x', arg: []}}}}}",
            "plugins.entries.x.config.arg",
            "`args`",
        ),
        ("{providers: {a: {apiKey: 'MY_RELAY_KEY'}}}", "providers.a.apiKey", "no such variable is set"),
        ("{agents: {defaults: {agentRuntime: {id: 'codex'}}}}", "agents.defaults.agentRuntime", "ignored"),
        ("{agents: {list: [{id: 'x', embeddedHarness: {runtime: 'x'}}]}}", "agents.list[0].embeddedHarness", "ignored"),
        ("{auth: {cooldowns: {billingMaxHours: 1}}}", "auth.cooldowns", "failover.cooldownMs"),
        ("{agents: {defaults: {model: 'openai-codex/m'}}}", "agents.defaults.model", "openai/m"),
        ("{auth: {profiles: {'openai-codex:a': {}}}}", "auth.profiles.openai-codex:a", "openai:a"),
        ("{agents: {defaults: {model: 'qiuck'}}}", "agents.defaults.model", "openai/qiuck"),
        ("{agents: {defaults: {workspace: '${ROOT}/w'}}}", "agents.defaults.workspace", "ROOT"),
        ("{agents: {entries: {a: {}}, list: [{id: 'b'}]}}", "agents.list", "ignored"),
        ("{tools: {deny: ['group:shell']}}", "tools.deny", "group:shell"),
        (locked, "agents.defaults.model", "modelSelectionLocked"),
        (spare, "agents.defaults.model", "SPARE"),
    ] {
        let config = json5(text).unwrap();
        let [warning] = config.warnings() else { panic!("{text} gave {:?}", config.warnings()) };
        assert!(warning.path() == path && warning.to_string().contains(words), "{warning}");
        assert!(!warning.remedy().is_empty() && config.unused_keys().is_empty(), "{text}");
    }
}

#[test]
fn a_proxy_variable_that_cannot_be_used_is_named_but_not_quoted() {
    for (proxy, count) in [("me:pa#ss@p.test:3128", 1), ("ftp://p.test", 1), ("p.test:3128", 0), ("SOCKS5://p.test", 0)]
    {
        let text = "{providers: {a: {request: {proxy: {mode: 'env-proxy'}}}}}";
        let warnings =
            warnings(&Config::parse(text, Format::Json5, &Env::from_iter([("HTTPS_PROXY", proxy)])).unwrap());
        assert_eq!(warnings.len(), count, "{proxy}");
        assert!(warnings.iter().all(|it| it.contains("HTTPS_PROXY") && !it.contains("p.test")), "{warnings:?}");
    }
}

#[test]
fn what_the_runtime_may_still_supply_is_no_warning() {
    let config = json5("{agents: {defaults: {model: {primary: 'nowhere/m', fallbacks: ['openai/m', 'codex/m']}}}}");
    assert_eq!(warnings(&config.unwrap()), [""; 0]);
}

#[test]
fn the_hosts_sections_pass_whatever_they_hold() {
    let config =
        json5("{env: 'production', gateway: [NaN, -Infinity, 0xFF, '${X}', {models: 3}], 'a.b': null}").unwrap();
    assert_eq!(summary(&config), summary(&Config::default()));
    let config = yaml("gateway:\n  1: .nan\n  on: !secret name\n  when: 2026-01-02\n  tagged: !Ref {a: 1}\n").unwrap();
    assert_eq!(summary(&config), summary(&Config::default()));
}

#[test]
fn another_plugins_settings_pass_whatever_they_hold() {
    for settings in [
        "{env: 'production'}",
        "{command: ['npx', 'x']}",
        "{protocol: {v: 1}}",
        "{comand: 'x', command: '${UNSET}', env: {K: '${UNSET}'}}",
        "{env: {K: {sorce: 1, other: 2}}}",
        "[1]",
    ] {
        let config = json5(&format!("{{plugins: {{entries: {{voice: {{config: {settings}}}}}}}}}")).unwrap();
        assert_eq!(summary(&config), summary(&Config::default()), "{settings}");
    }
}

#[test]
fn a_yaml_tag_in_our_sections_is_refused() {
    for (text, path) in [
        ("providers: {a: {apiKey: !secret foo}}", "providers.a.apiKey"),
        ("providers: !include providers.yaml", "providers"),
        ("providers: {a: {params: {stop: [!env X]}}}", "providers.a.params.stop[0]"),
        ("agents: {defaults: !merge {model: a/m}}", "agents.defaults"),
        ("env: {KEY: !secret foo}", "env.KEY"),
    ] {
        let error = yaml(text).unwrap_err();
        assert!(error.path() == Some(path) && error.cause().contains("YAML tag"), "{error}");
    }
    assert!(yaml("providers: {a: {apiKey: !!str 12, headers: {x: 'hi !there'}}}").is_ok());
}

#[test]
fn the_manuals_examples_load() {
    let manual = include_str!("../../docs/configuration.md");
    let examples: Vec<_> = manual.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    for config in examples.into_iter().map(|example| yaml(example).unwrap()) {
        assert_eq!((warnings(&config), config.unused_keys()), (vec![], &[][..]));
    }
}
