use remount::config::{ModelConfig, ProviderConfig};

use super::*;

#[test]
fn an_error_gives_the_path_and_the_cause() {
    for (text, expected) in [
        ("[]", "expected an object, found a list"),
        (
            "{agents: {defaults: {model: {fallback: []}}}}",
            "agents.defaults.model.fallback: unknown key; did you mean `fallbacks`?",
        ),
        (
            "{agents: {defaults: {model: {fallbacks: 3}}}}",
            "agents.defaults.model.fallbacks: expected a list, found a number",
        ),
        ("{agents: {defaults: {model: ['a/m']}}}", "agents.defaults.model: expected text or an object"),
        (
            "{agents: {defaults: {model: {primary: 'a/m', fallbacks: ['a/']}}}}",
            "model.fallbacks[0]: \"a/\" is not a model ref",
        ),
        (
            "{agents: {defaults: {timeoutSeconds: -1}}}",
            "timeoutSeconds: expected a number of 0 or more, found a negative",
        ),
        (
            "{agents: {defaults: {models: {'a/m.1': {alias: []}}}}}",
            "agents.defaults.models[\"a/m.1\"].alias: expected text",
        ),
        ("{agents: {list: [{id: 'a'}, {id: 'A'}]}}", "agents.list[1]: another agent has the id"),
        ("{agents: {list: [{}]}}", "agents.list[0]: an agent needs an `id`"),
        ("{failover: {retries: 1}}", "failover.retries: unknown key; expected one of maxRetries"),
        ("{failover: {maxRetries: 'three'}}", "failover.maxRetries: expected a whole number"),
        ("{failover: {maxRetries: '${N}'}}", "failover.maxRetries: N is not set"),
        (
            "{failover: {backoffMs: [0, 1.5]}}",
            "failover.backoffMs[1]: expected a whole number of 0 or more, found a fraction",
        ),
        ("{failover: {safeMode: 'yes'}}", "failover.safeMode: expected true or false"),
        ("{failover: {timeouts: {idle: 1}}}", "failover.timeouts.idle: unknown key"),
        ("{failover: {limits: {steps: 0}}}", "failover.limits.steps: expected 1 or more"),
        (
            "{providers: {a: {embeddedHarness: {fallback: 'retry'}}}}",
            "providers.a.embeddedHarness.fallback: expected one of",
        ),
        ("{providers: {a: {embeddedHarness: {retrycount: 1}}}}", "did you mean `retryCount`?"),
        ("{providers: {a: {baseUrl: 'localhost:8080'}}}", "providers.a.baseUrl: expected a URL"),
        ("{providers: {openai: {baseUrl: 'http://API.openai.com/v1'}}}", "must be reached over HTTPS"),
        ("{providers: {a: {headers: {'x y': '1'}}}}", "expected a header's name"),
        ("{providers: {a: {models: [{name: 'M'}]}}}", "providers.a.models[0]: a model row needs an `id`"),
        ("{providers: {a: {}}, models: {providers: {A: {}}}}", "providers.a: models.providers.A already defines"),
        ("{auth: {profiles: {work: {}}}}", "auth.profiles.work: a profile needs a `provider`"),
        ("{tools: {allow: ['a'], alsoAllow: ['b']}}", "tools.alsoAllow: `allow` and `alsoAllow`"),
        (
            "{plugins: {entries: {x: {config: {protocol: 'acp', args: '-v'}}}}}",
            "plugins.entries.x.config.args: expected a list",
        ),
        ("{plugins: {entries: {x: {config: {protocol: 'acp'}}}}}", "needs a `command`"),
        ("{agents: {$include: 'agents.json'}}", "loaded from a file"),
    ] {
        assert_refused(json5(text), expected);
    }
    assert_refused(yaml("providers: {a: {models: [{id: 4.10}]}}"), "providers.a.models[0].id: expected text in quotes");
}

#[test]
fn a_syntax_error_gives_its_line_and_column() {
    for (result, position) in
        [(json5("{\r\n  名: 1\r\n  b: 2}"), (3, 3)), (json5("{} {}"), (1, 4)), (yaml("a: 1\nb: 2\nb: 3\n"), (3, 1))]
    {
        let error = result.unwrap_err();
        assert_eq!(error.position(), Some(position), "{error}");
    }
    assert_refused(yaml("a:\n\tb: 1\n"), "tab");
    assert_refused(yaml("a: 1\n---\nb: 2\n"), "single");
    assert_refused(yaml("# nothing yet\n"), "empty");
    assert_refused(json5(" \n"), "empty");
    assert_refused(json5("agents:\n  defaults: {}"), "must end in .yaml");
    assert_refused(json5("{\n“agents”: {}}"), "line 2 has a curly quote");
    assert_refused(yaml("a:\n  b:\u{a0}1\n  c: 2\n"), "line 2 has a no-break");
}

#[test]
fn nothing_quotes_a_secret() {
    const KEY: &str = "sk0123456789abcdefsecret";
    let in_provider = [
        "apiKey: [KEY]",
        "apiKey: 'KEY",
        "apiKey: \"KEY\\q\"",
        "apiKey: *KEY",
        "apiKey: !KEY",
        "apiKey: !!int KEY",
        "apiKey: {source: KEY, id: x}",
        "apiKey: {source: env, id: x-KEY}",
        "apiKey=KEY: x",
        "timeoutSeconds: KEY",
        "models: KEY",
        "headers: KEY",
        "headers: {'Authorization: Bearer KEY': x}",
        "baseUrl: 'ftp://me:KEY@a.test'",
        "baseUrl: 'https://me:KEY@a.test?key=KEY'",
        "request: {proxy: {url: 'http://me:KEY@'}}",
        "params: {token: KEY}",
    ];
    for line in in_provider {
        let shown = match yaml(&format!("providers:\n  a:\n    {}\n", line.replace("KEY", KEY))) {
            Ok(config) => summary(&config),
            Err(error) => format!("{error} {error:?}"),
        };
        assert!(!shown.contains(KEY), "{shown}");
    }
    let builder = Config::builder().profile("a:1", KEY).provider(ProviderConfig::new("a").api_key(KEY));
    assert!(!format!("{builder:?}").contains(KEY));
}

#[test]
fn the_builder_writes_what_a_file_would() {
    let lab =
        ProviderConfig::new("lab").base_url("http://lab.test").model(ModelConfig::new("m").set("reasonning", true));
    let built = Config::builder().primary("lab/m").fallback("a/1").fallback("a/2").provider(lab).max_retries(5);
    let written = "{
        models: {providers: {lab: {baseUrl: 'http://lab.test', models: [{id: 'm', reasonning: true}]}}},
        agents: {defaults: {model: {primary: 'lab/m', fallbacks: ['a/1', 'a/2']}}}, failover: {maxRetries: 5}}";
    assert_eq!(summary(&built.clone().build(&Env::default()).unwrap()), summary(&json5(written).unwrap()));
    assert_refused(built.set("failover.maxWait", 1).build(&Env::default()), "failover.maxWait: unknown key");
}
