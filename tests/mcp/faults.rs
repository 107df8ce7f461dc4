//! Servers that die, hang, flood or will not start.

use std::time::Duration;

use remount::{
    Failure, Reason, Runtime, TurnRequest,
    config::Env,
    mcp::McpServer,
    testing::{Script, ScriptedHarness},
};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_call_that_loses_its_server_is_unknown_and_later_calls_work() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server));
        let turn = runtime.run(calling("s__die", json!({}))).await.unwrap();
        assert_eq!(turn.stop_reason, Some(Reason::OutcomeUnknown));
        assert_has(&results(&turn)[0].text, "outcome unknown");
        assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
        assert_eq!(site.heard("tools/call"), ["die", "act"]);
    }
}

#[tokio::test]
async fn a_model_that_takes_over_does_not_repeat_a_lost_call() {
    for (site, server) in Site::both("") {
        let die = || Script::new().call("s__die", json!({}));
        let model =
            ScriptedHarness::new("pi", [die().fail(Failure::new(Reason::Overloaded, "busy")), die().text("Hm.")]);
        let builder = Runtime::builder(config(json!({}), &Env::default())).builtin(model);
        builder.tools(built(server)).build().unwrap().run("Go.").await.unwrap();
        assert_eq!(site.heard("tools/call"), ["die"]);
    }
}

#[tokio::test]
async fn a_call_past_its_time_is_cancelled_and_the_server_is_kept() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server.request_timeout(Duration::from_secs(1))));
        let late = call(&runtime, "s__hang", json!({})).await;
        assert_has(&late.text, "unknown");
        assert_has(&late.text, "1000 ms (requestTimeoutMs)");
        until("the server hears of it", async || site.heard("notifications/cancelled").len() == 1).await;
        assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
        assert_eq!(site.heard("initialize").len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_stops_answering_is_replaced() {
    let site = Site::new("");
    let limit = Duration::from_secs(6);
    let runtime = runtime(built(site.stdio().request_timeout(limit / 3).connection_timeout(limit)));
    offer(&runtime).await;
    site.set("mode", "silent");
    assert_has(&call(&runtime, "s__act", json!({})).await.text, "unknown");
    until("it is checked", async || site.heard("tools/list").len() > 3).await;
    site.set("mode", "");
    assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
    until("the first process has ended", async || (site.starts(), site.running()) == (2, 1)).await;
}

#[tokio::test]
async fn a_cancelled_turn_cancels_its_call() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server));
        let turn = runtime.stream(calling("s__hang", json!({}))).unwrap();
        until("the call arrives", async || !site.heard("tools/call").is_empty()).await;
        turn.cancel();
        assert_eq!(turn.result().await.stop_reason, Some(Reason::Cancelled));
        until("the server hears of it", async || site.heard("notifications/cancelled").len() == 1).await;
    }
}

#[tokio::test]
async fn a_bad_server_costs_only_its_own_tools() {
    let good = Site::new("");
    good.set("tools", json!([{"name": "act"}]));
    let good = built(good.stdio());
    let cases = [
        ("crash", 60, "exit status: 3); its stderr ends: no licence"),
        ("silent", 1, "did not answer within 1000 ms (connectionTimeoutMs)"),
        ("endless-text", 1, "connectionTimeoutMs"),
        ("endless-pings", 1, "connectionTimeoutMs"),
        ("endless-line", 60, "a line longer than 16777216 bytes"),
        ("endless-pages", 60, "does not end"),
        ("100000-tools", 60, "does not end"),
        ("600-tools", 60, "toolFilter"),
    ];
    for (mode, seconds, cause) in cases {
        let site = Site::new(mode);
        let bad = built(site.stdio().connection_timeout(Duration::from_secs(seconds)));
        let runtime = builder(json!({})).tools(bad).build().unwrap();
        let (tools, warnings) = offer_to(&runtime, TurnRequest::new("[]").tools(good.clone())).await;
        assert_eq!(tools, ["s__act"], "{mode}");
        assert_has(&warnings, cause);
        runtime.shutdown(Duration::ZERO).await;
        assert_eq!(site.running(), 0, "{mode}");
    }
}

#[tokio::test]
async fn a_missing_program_or_folder_is_named() {
    let site = Site::new("");
    let missing = built(McpServer::stdio("s", "no-such-server")).connect().await.unwrap_err();
    assert_has(
        &missing.to_string(),
        r#"the MCP server "s" is unavailable: there is no program "no-such-server" on PATH"#,
    );
    let nowhere = built(site.stdio().cwd(site.path("nowhere"))).connect().await.unwrap_err();
    assert_has(&nowhere.to_string(), "nowhere\", which is not a folder");
}

#[tokio::test]
async fn later_turns_do_not_wait_while_a_server_is_retried() {
    let site = Site::new("crash");
    let runtime = runtime(built(site.stdio().connection_timeout(Duration::from_secs(3600))));
    assert_has(&offer(&runtime).await.1, "no licence");
    site.set("mode", "silent");
    until("it is started again unasked, and hangs", async || !site.heard("initialize").is_empty()).await;
    let starts = site.starts();
    for _ in 0..50 {
        assert_has(&offer(&runtime).await.1, "no licence");
    }
    assert_eq!(site.starts(), starts);
}

#[tokio::test]
async fn a_server_that_comes_back_is_offered_again() {
    let site = Site::new("crash");
    let runtime = runtime(built(site.stdio()));
    assert!(offer(&runtime).await.0.is_empty());
    site.set("mode", "");
    until("its tools are back", async || offer(&runtime).await.0.len() == 8).await;
    assert_eq!(offer(&runtime).await.1, "");
}
