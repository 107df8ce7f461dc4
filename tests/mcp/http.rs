//! What only a server over HTTP can do.

use std::time::Duration;

use remount::{config::Env, mcp::McpServer, tool::ToolSource};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn headers_and_the_path_go_as_written_and_the_session_is_ended() {
    let site = Site::new("json");
    let server = site.http().header("Authorization", "Bearer abc").header("Accept", "application/json");
    let server = server.build(&Env::from_iter([("HTTP_PROXY", Site::new("").url())])).unwrap();
    assert_eq!(call(&runtime(server.clone()), "s__act", json!({})).await.text, "ran act");
    server.shut_down().await;
    assert!(site.heard("http").iter().all(|line| line.ends_with(" /mcp/ HTTP/1.1 Bearer abc")));
    assert_eq!(site.heard("http DELETE").len(), 1);
}

#[tokio::test]
async fn a_remote_server_is_reached_through_the_proxy() {
    let proxy = Site::new("");
    let through =
        |proxy: &str| McpServer::http("s", "http://mcp.invalid/mcp").build(&Env::from_iter([("HTTP_PROXY", proxy)]));
    assert_eq!(through(&proxy.url()).unwrap().connect().await.unwrap().specs().count(), 8);
    assert_has(&proxy.heard("http POST")[0], "http://mcp.invalid/mcp");
    assert_has(&through("socks5://proxy.invalid").unwrap_err().to_string(), "an http:// or https:// proxy");
}

#[tokio::test]
async fn no_failure_sends_a_call_again() {
    for (mode, tool, outcome) in [
        ("calls end with nothing", "act", "unknown"),
        ("calls end with 502", "act", "unknown"),
        ("calls end with 500 in JSON", "act", "unknown"),
        ("calls end with 408 in JSON", "act", "unknown"),
        ("calls end with 400 in JSON", "act", "Error -32603: Internal error"),
        ("calls end with 200", "act", "unknown"),
        ("resumable", "die", "unknown"),
        ("calls end with 404", "act", "did not run"),
        ("calls end with 429", "act", "did not run"),
    ] {
        let site = Site::new(mode);
        let runtime = runtime(built(site.http()));
        assert_has(&call(&runtime, &format!("s__{tool}"), json!({})).await.text, outcome);
        site.set("mode", "");
        assert_eq!(call(&runtime, "s__report", json!({"steps": 0})).await.text, "reported", "{mode}");
        assert_eq!(site.heard("tools/call"), [tool, "report"], "{mode}");
    }
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again() {
    for mode in ["", "forgets-with-400"] {
        let site = Site::new(mode);
        let runtime = runtime(built(site.http()));
        offer(&runtime).await;
        site.set("epoch", 2);
        let refused = call(&runtime, "s__act", json!({})).await;
        assert!(refused.is_error && !refused.text.contains("unknown"), "{refused:?}");
        assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
        assert_eq!((site.heard("initialize").len(), site.heard("tools/call").len()), (2, 1));
    }
}

#[tokio::test]
async fn the_servers_own_stream_tells_of_a_new_list_and_of_a_restart() {
    let site = Site::new("listens");
    let runtime = runtime(built(site.http()));
    offer(&runtime).await;
    site.set("tools", json!([{"name": "new"}]));
    until("the new list is offered", async || offer(&runtime).await.0 == ["s__new"]).await;
    site.set("epoch", 2);
    until("a new session is opened", async || {
        offer(&runtime).await.1.is_empty() && site.heard("initialize").len() == 2
    })
    .await;
    assert_eq!(call(&runtime, "s__new", json!({})).await.text, "ran new");
}

#[tokio::test]
async fn a_server_that_cannot_be_used_says_why() {
    let elsewhere = Site::new("");
    for (mode, seconds, cause) in [
        ("silent", 1, "connectionTimeoutMs"),
        ("unauthorized", 60, "HTTP 401"),
        ("endless application/json", 60, "longer than 16777216 bytes"),
        ("endless text/event-stream", 60, "ended before it answered"),
        ("endless text/html", 60, "text/html"),
        (&format!("redirect {}", elsewhere.url()), 60, "HTTP 307"),
    ] {
        let site = Site::new(mode);
        let server = built(site.http().connection_timeout(Duration::from_secs(seconds)));
        assert_has(&server.connect().await.unwrap_err().to_string(), cause);
    }
    assert!(elsewhere.heard("http").is_empty(), "headers must not follow a redirect to another origin");
    // The port is held, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let server = built(McpServer::http("s", format!("http://{}", socket.local_addr().unwrap())));
    assert_has(&server.connect().await.unwrap_err().to_string(), "cannot be reached: Connection refused");
}

#[test]
fn wrong_settings_are_refused_when_it_is_built() {
    let fault = |server: remount::mcp::McpServerBuilder| server.build(&Env::default()).unwrap_err().to_string();
    assert_has(&fault(McpServer::http("s", "ftp://mcp.invalid")), "mcp.servers.s.url: expected a URL");
    assert_has(&fault(McpServer::http("s", "https://mcp.invalid").header("a", "b\r\nc: d")), "line break");
    assert_has(&fault(McpServer::stdio("s", "server").env("A=B", "c")), "cannot be empty or hold `=`");
}
