//! When a server's process starts, who shares it, and when it ends.

use std::{fs, time::Duration};

use futures::future::join_all;
use remount::{Suppose, TurnRequest, config::Env, mcp::McpServer};
use serde_json::json;

use crate::rig::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_turns_share_one_connection_and_one_list() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server));
        offer(&runtime).await;
        // The fake gives each HTTP request a thread and a socket.
        for wave in (0..1000).collect::<Vec<_>>().chunks(if site.starts() > 0 { 1000 } else { 100 }) {
            let echo = |n: &i32| call(&runtime, "s__echo", json!({"structuredContent": {"n": n}}));
            for (n, result) in wave.iter().zip(join_all(wave.iter().map(echo)).await) {
                assert_eq!(result.text, json!({"n": n}).to_string());
            }
        }
        assert_eq!((site.heard("initialize").len(), site.heard("tools/list").len()), (1, 3));
    }
}

#[tokio::test]
async fn the_first_turns_wait_for_one_start() {
    let site = Site::new("");
    let runtime = runtime(built(site.stdio()));
    assert!(join_all((0..1000).map(|_| offer(&runtime))).await.iter().all(|(tools, _)| tools.len() == 8));
    assert_eq!(site.starts(), 1);
}

#[tokio::test]
async fn building_and_dry_runs_start_nothing() {
    let site = Site::new("");
    let runtime = runtime(built(site.stdio()));
    runtime.dry_run(TurnRequest::new("[]"), |_| Suppose::Success).await.unwrap();
    runtime.shutdown(Duration::ZERO).await;
    assert_eq!(site.starts(), 0);
}

#[tokio::test]
async fn tenants_servers_are_their_own_and_end_with_their_last_use() {
    let sites: Vec<_> = (0..20).map(|_| Site::new("")).collect();
    let runtime = builder(json!({})).build().unwrap();
    let turn = |(n, site): (usize, &Site)| {
        runtime.run(calling("s__act", json!({})).tenant(format!("t{n}")).tools(built(site.stdio())))
    };
    join_all(sites.iter().enumerate().map(turn)).await;
    assert!(sites.iter().all(|site| site.heard("tools/call") == ["act"]));
    assert!(offer(&runtime).await.0.is_empty());
    until("all have ended", async || sites.iter().all(|site| site.running() == 0)).await;
}

#[tokio::test]
async fn an_idle_server_ends_but_not_in_a_call() {
    let site = Site::new("");
    let server = site.stdio().idle_timeout(Duration::from_millis(500)).request_timeout(Duration::from_secs(2));
    let runtime = runtime(built(server));
    assert_has(&call(&runtime, "s__hang", json!({})).await.text, "requestTimeoutMs");
    until("it has ended", async || site.running() == 0).await;
    let starts = site.starts();
    assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
    assert!(site.starts() > starts);
}

#[tokio::test]
async fn shutting_down_ends_the_whole_group_and_spares_other_users() {
    let site = Site::new("");
    let script = r#"trap '' TERM; sleep 600 & echo $! > helper; "$@"; sleep 600"#;
    let entry = site.entry();
    let rest =
        [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap()).map(|arg| arg.as_str().unwrap());
    let server = McpServer::stdio("s", "sh").args(["-c", script, "sh"]).args(rest).cwd(site.path(""));
    let server = server.env("FAKE_SITE", site.path("").display().to_string());
    let server = server.build(&Env::from_iter([("PATH", "/usr/bin:/bin")])).unwrap();
    let (first, second) = (runtime(server.clone()), runtime(server));
    assert_eq!(offer(&first).await.0.len(), 8);
    let helper = fs::read_to_string(site.path("helper")).unwrap();
    assert!(is_running(&helper));
    first.shutdown(Duration::ZERO).await;
    assert_eq!((site.running(), is_running(&helper)), (0, false));
    assert_eq!(call(&second, "s__act", json!({})).await.text, "ran act");
}

#[test]
fn a_server_outlives_the_async_runtime_that_started_it() {
    let site = Site::new("");
    let server = built(site.stdio());
    for _ in 0..2 {
        let act = async { call(&runtime(server.clone()), "s__act", json!({})).await };
        assert_eq!(tokio::runtime::Runtime::new().unwrap().block_on(act).text, "ran act");
    }
}

#[tokio::test]
async fn a_server_inherits_only_what_describes_the_machine() {
    let site = Site::new("");
    let env = Env::from_iter([("HOME", "/home/host"), ("OPENAI_API_KEY", "sk-host-1234"), ("OTHER", "x")]);
    let server = site.stdio().env("OWN", "${OPENAI_API_KEY}").cwd(site.path("")).build(&env).unwrap();
    let seen = call(&runtime(server), "s__env", json!({})).await.text;
    let seen: Vec<_> = seen.lines().filter(|line| !line.starts_with("FAKE_SITE")).collect();
    let cwd = format!("cwd={}", site.path("").canonicalize().unwrap().display());
    assert_eq!(seen, ["HOME=/home/host", "OWN=${OPENAI_API_KEY}", &cwd]);
}
