//! `mcp.servers`.

use std::fs;

use remount::{Config, Runtime, TurnRequest, config::Env, mcp::McpServer};
use serde_json::{Value, json};

use crate::rig::*;

fn one_tool() -> Site {
    let site = Site::new("");
    site.set("tools", json!([{"name": "act"}]));
    site
}

fn warnings(config: &Config) -> Vec<String> {
    config.warnings().iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn configured_servers_are_offered_with_their_variables_filled_in() {
    let (local, remote) = (Site::new(""), one_tool());
    let mut entry = local.entry();
    entry["env"]["PORT"] = json!(8080);
    entry["env"]["PLAIN"] = json!({"source": "env", "id": "NOTES_TOKEN"});
    entry["workingDirectory"] = json!("${FOLDER}");
    entry["toolFilter"] = json!({"include": ["e*"], "exclude": ["echo"]});
    let servers = json!({
        "My Notes": entry,
        "1crm": {"type": "http", "url": remote.url(), "headers": {"Authorization": "Bearer ${NOTES_TOKEN}"}},
        "off": {"enabled": false, "command": "${UNSET}"},
    });
    let env = Env::from_iter([("NOTES_TOKEN", "tok-4711-c0ffee"), ("FOLDER", local.path("").to_str().unwrap())]);
    let config = config(json!({"mcp": {"servers": servers}}), &env);
    assert_eq!(warnings(&config), [""; 0]);
    let runtime = Runtime::builder(config).builtin(obedient()).build().unwrap();
    assert_eq!(offer(&runtime).await.0, ["My-Notes__env", "mcp-1crm__act"]);
    let seen = call(&runtime, "My-Notes__env", json!({})).await.text;
    let cwd = format!("cwd={}", local.path("").canonicalize().unwrap().display());
    ["PORT=8080", "PLAIN=[redacted]", &cwd].into_iter().for_each(|line| assert_has(&seen, line));
    assert_has(&remote.heard("http POST")[0], "Bearer tok-4711-c0ffee");
}

#[test]
fn a_server_that_cannot_run_is_left_out_with_its_cause() {
    let url = "https://mcp.invalid";
    for (entry, warning) in [
        (json!({"url": url, "transport": "sse"}), ".transport: the old HTTP+SSE transport is not supported"),
        (json!({"url": url, "type": "sse"}), ".type: the old HTTP+SSE"),
        (json!({"url": url, "transport": "websocket"}), ".transport: expected `stdio` or `streamable-http`"),
        (json!({"url": url, "auth": "oauth", "oauth": {"scope": "${X}"}}), ".auth: signing in with OAuth"),
        (json!({"url": url, "client_cert": "a.pem"}), ".clientCert: client certificates"),
        (json!({"url": url, "headers": {"X-Key": "${UNSET}"}}), ".headers.X-Key: needs the variable UNSET"),
        (json!({"url": "mcp.invalid"}), ".url: expected a URL"),
        (json!({"command": "a", "args": ["${UNSET}"]}), ".args[0]: needs the variable UNSET"),
        (json!({"command": "a", "args": "-y"}), ".args: expected a list, found text"),
        (json!({"command": "a", "env": {"K": {"source": "exec", "id": "k"}}}), ".env.K: is an `exec` or `store`"),
        (json!({"command": "a", "requestTimeoutMs": -1}), ".requestTimeoutMs: expected a whole number"),
        (json!({}), ": a server needs a `command` or a `url`"),
        (json!("npx server"), ": expected an object"),
    ] {
        let config = config(json!({"mcp": {"servers": {"bad": entry, "good": {"command": "b"}}}}), &Env::default());
        let [found] = &warnings(&config)[..] else { panic!("{:?}", config.warnings()) };
        assert!(found.starts_with(&format!("mcp.servers.bad{warning}")) && found.ends_with("is left out"), "{found}");
        assert_eq!(McpServer::configured(&config).iter().map(McpServer::name).collect::<Vec<_>>(), ["good"]);
    }
    for section in [json!(true), json!({"servers": []})] {
        assert_has(&warnings(&config(json!({"mcp": section}), &Env::default()))[0], "no MCP server is used");
    }
}

#[test]
fn slips_are_warned_about_and_the_schema_knows_the_keys() {
    let entry =
        json!({"command": "a", "arg": [], "toolFilter": {"exlude": []}, "codex": {}, "env": {"N": 1}, "timeout": 1.5});
    let document = json!({"mcp": {"servers": {"a.b": entry, "a b": {"command": "c"}}}});
    let config = config(document.clone(), &Env::default());
    let found = warnings(&config).join("\n");
    ["did you mean `args`?", "did you mean `exclude`?", "`a-b-2__*`"].iter().for_each(|part| assert_has(&found, part));
    assert_eq!(config.unused_keys(), [r#"mcp.servers["a.b"].codex"#]);
    let schema = jsonschema::validator_for(&Config::json_schema()).unwrap();
    assert!(schema.is_valid(&document));
    assert!(!schema.is_valid(&json!({"mcp": {"servers": {"a": {"args": "-y"}}}})));
}

#[test]
fn another_clients_section_is_pointed_out() {
    let config = config(json!({"mcpServers": {"a": {"command": "a"}}}), &Env::default());
    assert_has(&warnings(&config).join("\n"), "write them under `mcp.servers`");
}

#[test]
fn an_include_is_followed_and_a_broken_one_does_not_stop_the_load() {
    let site = Site::new("");
    site.set("config.json", json!({"mcp": {"$include": "servers.json"}}));
    site.set("servers.json", json!({"servers": {"a": {"command": "bin/a"}}}));
    let load = || Config::load(site.path("config.json"), &Env::default()).unwrap();
    assert_eq!(McpServer::configured(&load())[0].address(), site.path("bin/a").display().to_string());
    fs::remove_file(site.path("servers.json")).unwrap();
    assert_has(&warnings(&load())[0], "\"servers.json\" cannot be read");
}

#[tokio::test]
async fn a_reload_keeps_what_is_unchanged_and_ends_the_rest() {
    let [kept, changed, removed, added] = [(); 4].map(|()| one_tool());
    let servers = json!({"kept": kept.entry(), "changed": changed.entry(), "removed": removed.entry()});
    let runtime = builder(json!({"mcp": {"servers": servers}})).build().unwrap();
    assert_eq!(offer(&runtime).await.0.len(), 3);
    let mut servers = json!({"kept": kept.entry(), "changed": changed.entry(), "added": added.entry()});
    servers["changed"]["env"]["NEW"] = json!("1");
    runtime.reload(config(json!({"mcp": {"servers": servers}, "env": {"UNRELATED": "1"}}), &Env::default()));
    assert_eq!(offer(&runtime).await.0, ["added__act", "changed__act", "kept__act"]);
    let counts = || [&kept, &changed, &removed, &added].map(|site| (site.starts(), site.running()));
    until("the old ones have ended", async || counts() == [(1, 1), (2, 1), (1, 0), (1, 1)]).await;
    runtime.shutdown(std::time::Duration::ZERO).await;
    assert_eq!(counts(), [(1, 0), (2, 0), (1, 0), (1, 0)]);
}

#[tokio::test]
async fn a_host_can_run_the_servers_itself() {
    let site = one_tool();
    let builder = builder(json!({"mcp": {"servers": {"a": site.entry()}}}));
    let runtime = builder.configured_mcp_servers(false).build().unwrap();
    assert_eq!((offer(&runtime).await.0.len(), site.starts()), (0, 0));
    let request = McpServer::configured(&runtime.config()).into_iter().fold(TurnRequest::new("[]"), TurnRequest::tools);
    assert_eq!(offer_to(&runtime, request).await.0, ["a__act"]);
}

#[tokio::test]
async fn tool_policy_names_servers_as_openclaw_does() {
    let site = one_tool();
    let offered = async |mut sections: Value| {
        sections["mcp"] = json!({"servers": {"Outlook Graph": site.entry(), "b": site.entry()}});
        let spec = remount::tool::ToolSpec::new("own__tool", "The host's.", json!({"type": "object"}));
        let builder = builder(sections).tool(spec, |_| async { Ok(remount::tool::ToolOutput::text("")) });
        offer(&builder.build().unwrap()).await.0
    };
    let (outlook, b, own) = ("Outlook-Graph__act", "b__act", "own__tool");
    assert_eq!(offered(json!({"tools": {"deny": ["outlook-graph__*"]}})).await, [b, own]);
    assert_eq!(offered(json!({"tools": {"allow": ["b__act"]}})).await, [b]);
    assert_eq!(offered(json!({"tools": {"profile": "coding"}})).await, [outlook, b]);
    assert_eq!(offered(json!({"tools": {"profile": "minimal"}})).await, [""; 0]);
    assert_eq!(offered(json!({"tools": {"profile": "coding", "deny": ["bundle-mcp"]}})).await, [""; 0]);
    assert_eq!(offered(json!({"tools": {"deny": ["group:plugins"]}})).await, [own]);
}

#[tokio::test]
async fn an_agent_with_a_sandbox_gets_only_the_tools_named_for_it() {
    let site = Site::new("");
    let offered = async |rules: Value| {
        let (agents, tools) = (json!({"defaults": {"sandbox": {"mode": "all"}}}), json!({"sandbox": {"tools": rules}}));
        let sections = json!({"agents": agents, "tools": tools, "mcp": {"servers": {"s": site.entry()}}});
        offer(&builder(sections).build().unwrap()).await
    };
    let (tools, warnings) = offered(json!({})).await;
    assert_eq!((tools.len(), site.starts()), (0, 0));
    assert_has(&warnings, "tools.sandbox.tools.alsoAllow");
    assert_eq!(offered(json!({"allow": ["exec", "s__e*"], "deny": ["s__env"]})).await.0, ["s__echo"]);
    assert_eq!(offered(json!({"alsoAllow": ["bundle-mcp"]})).await.0.len(), 8);
}
