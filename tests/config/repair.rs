use super::*;

/// Also checks the same text as Windows saves it, that nothing legacy remains, and that a second run changes nothing.
#[track_caller]
fn assert_repaired(format: Format, before: &str, after: &str) {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let repair = Config::repair(before, format).unwrap();
    assert_eq!((repair.text(), repair.left()), (after, &[][..]));
    assert_eq!(repair.changes().is_empty(), before == after);
    if before.contains('\n') {
        assert_eq!(Config::repair(&saved(before), format).unwrap().text(), saved(after));
    }
    assert_eq!(warnings(&Config::parse(after, format, &Env::default()).unwrap()), [""; 0]);
    assert_eq!(Config::repair(after, format).unwrap().changes(), []);
}

#[test]
fn clean_files_stay_as_they_are() {
    assert_repaired(Format::Yaml, GATEWAY, GATEWAY);
    assert_eq!(Config::repair(OPENCLAW, Format::Json5).unwrap().text(), OPENCLAW);
    let own =
        "{providers: {'openai-codex': {baseUrl: 'http://own.test'}}, agents: {defaults: {model: 'openai-codex/m'}}}";
    assert_repaired(Format::Json5, own, own);
}

#[test]
fn json5_keeps_comments_layout_and_the_hosts_sections() {
    let before = r#"{
  // was openai-codex/gpt-5 一直
  cron: { model: 'openai-codex/gpt-5', note: "a \" } // b" },
  auth: {
    profiles: { 'openai-codex:me': { provider: 'openai-codex' } },
    cooldowns: { /* hours */ billingMaxHours: 24 },
    order: { 'openai-codex': ['openai-codex:me'] },
  },
  agents: {
    defaults: {
      agentRuntime: { id: 'codex' },
      model: { primary: 'openai-codex/gpt-5@openai-codex:me', fallbacks: ["codex-cli/mini"] }, // ours
      models: {
        'openai-codex/gpt-5': { alias: 'main' }, // the best
      },
      embeddedHarness: { fallback: 'pi' }
    },
    list: [{ agentRuntime: 'x', id: 'a', embeddedHarness: {} }],
  },
}
"#;
    let after = r#"{
  // was openai-codex/gpt-5 一直
  cron: { model: 'openai-codex/gpt-5', note: "a \" } // b" },
  auth: {
    profiles: { 'openai:me': { provider: 'openai' } },
    /* hours */
    order: { 'openai': ['openai:me'] },
  },
  agents: {
    defaults: {
      model: { primary: 'openai/gpt-5@openai:me', fallbacks: ["openai/mini"] }, // ours
      models: {
        "openai/mini": { "agentRuntime": { "id": "codex" } },
        'openai/gpt-5': { "agentRuntime": { "id": "codex" }, alias: 'main' }, // the best
      }
    },
    list: [{ id: 'a' }],
  },
}
"#;
    assert_repaired(Format::Json5, before, after);
}

#[test]
fn plain_json_stays_plain() {
    let before = "{\"agents\": {\n\t\"list\": [{\"id\": \"a\", \"model\": \"openai-codex\\/m\"}]\n}}";
    let binding = r#""defaults": { "models": { "openai/m": { "agentRuntime": { "id": "codex" } } } }"#;
    let after =
        format!("{{\"agents\": {{\n\t{binding},\n\t\"list\": [{{\"id\": \"a\", \"model\": \"openai\\/m\"}}]\n}}}}");
    assert_repaired(Format::Json, before, &after);
    assert!(serde_json::from_str::<serde_json::Value>(&after).is_ok());
}

#[test]
fn yaml_keeps_comments_and_layout() {
    let before = "\
# openai-codex/gpt-5 是默认
providers:
  chat: {api: openai-codex-responses}
agents:
  list:
    - agentRuntime: codex
      id: a
      model: &cheap openai-codex/mini
    - {id: b, model: *cheap, agentRuntime: x}
  defaults:
    embeddedHarness:
      # strict
      fallback: none  # on purpose
    model: \"openai-codex/gpt-5\"  # ours
    models:
      openai-codex/gpt-5:
auth:
  cooldowns:
    billingMaxHours: 24
";
    let after = "\
# openai-codex/gpt-5 是默认
providers:
  chat: {api: openai-chatgpt-responses}
agents:
  list:
    -
      id: a
      model: &cheap openai/mini
    - {id: b, model: *cheap}
  defaults:
    # strict
    # on purpose
    model: \"openai/gpt-5\"  # ours
    models:
      openai/mini:
        agentRuntime:
          id: codex
      openai/gpt-5:
        agentRuntime:
          id: codex
auth:
";
    assert_repaired(Format::Yaml, before, after);
}

#[test]
fn another_use_of_the_model_keeps_its_runtime_and_its_profile() {
    assert_repaired(
        Format::Json5,
        "{agents: {defaults: {model: {primary: 'openai-codex/m', fallbacks: ['openai/m']}}},
          auth: {profiles: {'openai:default': {}, 'openai-codex:default': {}}}}",
        "{agents: {defaults: {model: {primary: 'codex/m', fallbacks: ['openai/m']}}},
          auth: {profiles: {'openai:default': {}, 'openai:codex-default': {}}}}",
    );
    assert_repaired(
        Format::Json5,
        "{agents: {defaults: {model: 'openai-codex/m', models: {'openai/*': {agentRuntime: 'pi'}}}}}",
        "{agents: {defaults: {model: 'openai/m', models: {'openai/*': {agentRuntime: 'pi'}}}}}",
    );
}

#[test]
fn a_ref_that_does_not_spell_out_its_model_keeps_its_runtime() {
    for (fallback, entries, primary) in [
        ("mini", "{}", "codex/m"),
        ("quick", "{mini: {alias: 'quick'}}", "codex/m"),
        ("${MODEL}", "{}", "codex/m"),
        ("openai/${ID}", "{}", "codex/m"),
        ("quick", "{'openai/mini': {alias: 'Quick'}}", "openai/m"),
    ] {
        let model = format!("{{primary: 'openai-codex/m', fallbacks: ['{fallback}']}}");
        let text = format!("{{agents: {{defaults: {{model: {model}, models: {entries}}}}}}}");
        let repair = Config::repair(&text, Format::Json5).unwrap();
        assert!(repair.text().contains(&format!("primary: '{primary}'")), "{}", repair.text());
    }
}

#[test]
fn a_profile_that_is_defined_elsewhere_keeps_its_id() {
    let text = "{auth: {profiles: {$include: 'keys.json'}, order: {openai: ['openai-codex:me']}},
                 agents: {defaults: {model: 'openai/m@openai-codex:me'}}}";
    assert_eq!(Config::repair(text, Format::Json5).unwrap().text(), text);
}

#[test]
fn a_renamed_profile_captures_no_other_ref() {
    let text = "{auth: {profiles: {'openai-codex:me': {}}}, agents: {defaults: {model: 'openai/m@openai:me'}}}";
    let repair = Config::repair(text, Format::Json5).unwrap();
    assert_eq!(repair.text(), text.replace("openai-codex:me", "openai:codex-me"));
}

#[test]
fn what_the_host_shares_through_an_anchor_is_left() {
    let text = "agents:\n  defaults:\n    model: &m openai-codex/m\n    agentRuntime: x\ncron: {model: *m}\n";
    let repair = Config::repair(text, Format::Yaml).unwrap();
    assert_eq!(repair.text(), text.replace("    agentRuntime: x\n", ""));
    let left: Vec<_> = repair.left().iter().map(|warning| warning.path()).collect();
    assert_eq!(left, ["agents.defaults.model", "agents.defaults"]);
    let binding = r#""models": { "openai/m": { "agentRuntime": { "id": "codex" } } }"#;
    assert!(repair.left()[1].to_string().contains(binding), "{}", repair.left()[1]);
}

#[test]
fn a_binding_is_added_however_its_place_is_written() {
    let binding = r#""agentRuntime": { "id": "codex" }"#;
    for (before, after) in [
        ("{}", format!("{{ {binding} }}")),
        ("{alias: a} # a", format!("{{{binding}, alias: a}} # a")),
        ("~", format!("{{ {binding} }}")),
        ("# a\n          alias: a", "# a\n          agentRuntime:\n            id: codex\n          alias: a".into()),
        ("# a", "# a\n        agentRuntime:\n          id: codex".into()),
    ] {
        let file =
            |model, entry| format!("agents:\n  defaults:\n    model: {model}\n    models:\n      {model}: {entry}");
        assert_repaired(Format::Yaml, &file("openai-codex/m", before), &file("openai/m", &after));
    }
}

#[test]
fn a_removal_loses_no_comment_and_leaves_no_stray_comma() {
    for (format, before, after) in [
        (Format::Json, r#"{"auth": {"order": {}, "cooldowns": {"a": "//b"}}}"#, r#"{"auth": {"order": {}}}"#),
        (Format::Json5, "{auth: {order: {} // a,\n, cooldowns: .5}}", "{auth: {order: {} // a,\n,}}"),
        (Format::Json5, "{auth: {cooldowns: { // 时\n}, order: {}}}", "{auth: {// 时\norder: {}}}"),
        (Format::Json5, "{auth: {\n  cooldowns: {}, // a\n}}", "{auth: {\n  // a\n}}"),
        (Format::Yaml, "auth:\n  cooldowns: # a\n  order: {}\n", "auth:\n  # a\n  order: {}\n"),
        (Format::Yaml, "auth:\n  cooldowns:\n  - [a, 'b']\n\n  # c\n  order: {}\n", "auth:\n\n  # c\n  order: {}\n"),
    ] {
        assert_repaired(format, before, after);
    }
}
