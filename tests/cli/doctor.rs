use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use remount::testing::Reply;
use serde_json::json;

use crate::rig::Rig;

#[test]
fn the_report_has_remedies_unused_keys_and_each_chain() {
    let mut rig = Rig::new();
    let _providers = ["a", "b"].map(|name| rig.provider(name, []));
    rig.config["tools"] = json!({"denny": ["exec"]});
    rig.config["providers"]["a"]["colourOfTheLogo"] = "red".into();
    rig.config["agents"]["list"] = json!([{"id": "main"}, {"id": "solo", "model": "b/m"}]);
    let ran = rig.run(&["doctor"]).exits(0).prints("did you mean `deny`?").prints("colourOfTheLogo");
    ran.prints("Chain of the agent main (the default)\n├─ a/m on pi").prints("Chain of the agent solo\n└─ b/m on pi");

    rig.config["providers"]["b"]["models"] = json!([{"id": "m", "size": 1}, {"id": "n", "size": 2, "colour": 3}]);
    rig.config["agents"]["list"][0]["id"] = "first".into();
    let ran = rig.run(&["doctor"]).exits(0).prints("Chain of a turn that names no agent\n├─ a/m on pi");
    ran.prints("└─ providers.b.models[]: colour, size\n\nTurns can run");

    rig.config["providers"]["a"]["agentRuntime"] = "absent".into();
    rig.run(&["doctor"]).exits(1).prints("Harnesses in use\n└─ absent: ");
}

#[test]
fn a_probe_asks_each_candidate_and_pauses_nothing() {
    let mut rig = Rig::new();
    let providers = [rig.provider("a", [Reply::error(401, "Bad key")]), rig.provider("b", [Reply::text("OK")])];
    let report = rig.run(&["doctor", "--probe", "--json"]).exits(1).notes("[2/2] asking b/m").json();
    assert_eq!((&report["probes"][0]["reason"], &report["probes"][1]["ok"]), (&json!("auth"), &json!(true)));
    assert_eq!(providers.map(|provider| provider.requests().len()), [1, 3]);
    rig.run(&["status"]).prints("Nothing is paused.");
}

#[test]
fn a_probe_finds_a_model_that_answers_but_cannot_take_over() {
    let mut rig = Rig::new();
    let script = |last| [Reply::text("OK"), Reply::call("session_status", json!({})), Reply::text("OK"), last];
    let refusal = Reply::error(400, "Function call is missing a thought_signature.");
    let providers = [rig.provider("a", script(Reply::text("OK"))), rig.provider("b", script(refusal))];
    let ran = rig.run(&["doctor", "--probe"]).exits(1).prints("used a tool, took over another model's call");
    ran.prints("b/m on pi failed to take over another model's call: bad_request");
    let takeover = &providers[0].requests()[3];
    let roles: Vec<_> = takeover.body()["messages"].as_array().unwrap().iter().map(|it| &it["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool"]);
}

#[test]
fn a_remote_provider_without_a_key_is_noticed() {
    let mut rig = Rig::new();
    let _provider = rig.provider("a", []);
    rig.config["providers"]["a"]["apiKey"] = json!(null);
    rig.run(&["doctor"]).exits(0).prints("No problems found.");
    rig.config["providers"]["a"]["baseUrl"] = "https://models.example/v1".into();
    rig.run(&["doctor"]).exits(0).prints("a is not a local server, and has no key");
    rig.config["providers"]["a"]["headers"] = json!({"x-api-key": "secret"});
    rig.run(&["doctor"]).exits(0).prints("No problems found.");
}

#[test]
fn a_probe_asks_the_built_in_where_it_stands_in() {
    let mut rig = Rig::new();
    let provider = rig.provider("a", [Reply::text("OK")]);
    rig.config["providers"]["a"]["agentRuntime"] = "absent".into();
    assert_eq!(rig.run(&["doctor", "--probe", "--json"]).json()["probes"][0]["reason"], "harness_missing");
    rig.config["plugins"]["deny"] = json!(["absent"]);
    let probe = &rig.run(&["doctor", "--probe", "--json"]).json()["probes"][0];
    assert_eq!((&probe["harness"], &probe["ok"], provider.requests().len()), (&json!("pi"), &json!(true), 3));
}

#[test]
fn a_fix_follows_a_symlink_and_keeps_comments_permissions_and_backups() {
    let rig = Rig::new();
    let (file, link) = (rig.path("real.json5"), rig.path("workspace/link.json5"));
    let legacy = "{\n  // ours\n  agents: { defaults: { model: 'openai-codex/gpt-5.5' } },\n}\n";
    fs::write(&file, legacy).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    fs::write(rig.path("real.json5.bak"), "older").unwrap();
    symlink(&file, &link).unwrap();

    rig.run(&["doctor", "--fix", "--config", "link.json5"]).prints("real.json5.bak.1");
    rig.run(&["doctor", "--fix", "--config", "link.json5"]).prints("nothing was changed");
    let read = |name| fs::read_to_string(rig.path(name)).unwrap();
    assert!(
        link.is_symlink() && read("real.json5").contains("// ours") && !read("real.json5").contains("openai-codex")
    );
    assert_eq!([read("real.json5.bak"), read("real.json5.bak.1")], ["older", legacy]);
    for name in ["real.json5", "real.json5.bak.1"] {
        assert_eq!(fs::metadata(rig.path(name)).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
