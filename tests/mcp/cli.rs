//! `--tools mcp` and `doctor`.

use std::process::Stdio;

use remount::testing::{Reply, ScriptedProvider};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::rig::*;

fn remount(site: &Site, provider: &ScriptedProvider, servers: Value, arguments: &[&str]) -> Command {
    let providers = json!({"p": provider.entry("openai-completions")});
    let agents = json!({"defaults": {"model": "p/m"}});
    site.set("config.json", json!({"providers": providers, "agents": agents, "mcp": {"servers": servers}}));
    let mut command = Command::new(env!("CARGO_BIN_EXE_remount"));
    command.args(arguments).arg("--config").arg(site.path("config.json")).current_dir(site.path(""));
    command.env_clear().env("HOME", site.path("")).stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn output(mut command: Command) -> (i32, String, String) {
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[tokio::test]
async fn run_offers_servers_only_when_asked() {
    let site = Site::new("");
    let provider =
        ScriptedProvider::start([Reply::text("Hi."), Reply::call("s__act", json!({})), Reply::text("Done.")]).unwrap();
    let servers = json!({"s": site.entry(), "gone": {"command": "no-such-server"}});
    assert_eq!(output(remount(&site, &provider, servers.clone(), &["run", "Hi"])).await.0, 0);
    assert_eq!((site.starts(), provider.requests()[0].tool_names().len()), (0, 0));
    let (code, stdout, stderr) = output(remount(&site, &provider, servers, &["run", "--tools", "mcp", "Go"])).await;
    assert_eq!((code, stdout.trim(), site.running()), (0, "Done.", 0));
    assert_eq!(site.heard("tools/call"), ["act"]);
    assert_has(&stderr, "no program \"no-such-server\"");
}

#[tokio::test]
async fn a_call_can_wait_for_approval_in_another_process() {
    let site = Site::new("");
    let provider = ScriptedProvider::start([Reply::call("s__act", json!({})), Reply::text("Done.")]).unwrap();
    let run = async |arguments: &[&str]| output(remount(&site, &provider, json!({"s": site.entry()}), arguments)).await;
    let (code, stdout, _) = run(&["run", "--json", "--session", "a", "--tools", "mcp", "--ask", "mcp", "Go"]).await;
    assert_eq!((code, site.heard("tools/call").len()), (3, 0));
    let waiting: Value = serde_json::from_str(&stdout).unwrap();
    let id = waiting["pending"][0]["id"].as_str().unwrap();
    assert_eq!(run(&["resume", "a", "--tools", "mcp", "--approve", id]).await.0, 0);
    assert_eq!(site.heard("tools/call"), ["act"]);
}

#[tokio::test]
async fn a_killed_host_leaves_no_server_behind() {
    let site = Site::new("endless-text");
    let provider = ScriptedProvider::start([Reply::text("Hi.")]).unwrap();
    let mut host =
        remount(&site, &provider, json!({"s": site.entry()}), &["run", "--tools", "mcp", "Go"]).spawn().unwrap();
    until("the server runs", async || site.running() == 1).await;
    host.kill().await.unwrap();
    until("the server has ended", async || site.running() == 0).await;
}

#[tokio::test]
async fn doctor_lists_servers_and_starts_them_only_to_probe() {
    let site = Site::new("");
    let provider = ScriptedProvider::start([Reply::text("OK")]).unwrap();
    let servers = json!({"s": site.entry(), "gone": {"command": "no-such-server"}});
    let (code, stdout, _) = output(remount(&site, &provider, servers.clone(), &["doctor"])).await;
    assert_eq!((code, site.starts()), (0, 0));
    assert_has(&stdout, "gone: no-such-server");
    let (code, stdout, _) = output(remount(&site, &provider, servers, &["doctor", "--probe", "--json"])).await;
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((code, &report["mcpServers"][1]["tools"], site.starts(), site.running()), (1, &json!(8), 1, 0));
    assert_has(report["mcpServers"][0]["problem"].as_str().unwrap(), "no program");
}
