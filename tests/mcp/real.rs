//! The reference servers. `REMOUNT_TEST_MCP_MODULES` names the `node_modules` folder that holds them.

use std::{fs, process::Stdio, time::Duration};

use remount::{
    Event, Runtime,
    config::Env,
    mcp::{McpServer, McpServerBuilder},
};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::rig::*;

/// The server would listen on every interface.
const ON_LOOPBACK: &str = "const { Server } = require('net'), listen = Server.prototype.listen;
    Server.prototype.listen = function (port, done) { return listen.call(this, Number(port), '127.0.0.1', done) }";

fn script(server: &str) -> String {
    let modules = std::env::var("REMOUNT_TEST_MCP_MODULES").expect("REMOUNT_TEST_MCP_MODULES should be set");
    format!("{modules}/@modelcontextprotocol/server-{server}/dist/index.js")
}

fn env(site: &Site) -> [(&'static str, String); 2] {
    [("PATH", std::env::var("PATH").unwrap()), ("HOME", site.path("").display().to_string())]
}

fn start(site: &Site, server: McpServerBuilder) -> Runtime {
    runtime(server.build(&Env::from_iter(env(site))).unwrap())
}

#[tokio::test]
#[ignore = "needs the reference servers"]
async fn the_filesystem_server_reads_and_writes() {
    let site = Site::new("");
    let server = McpServer::stdio("fs", "node").args([script("filesystem"), site.path("").display().to_string()]);
    let server = server.trusted(true).build(&Env::from_iter(env(&site))).unwrap();
    let tools = server.connect().await.unwrap();
    let is_read_only = |name| tools.specs().find(|spec| spec.name() == name).unwrap().is_read_only();
    assert_eq!((is_read_only("fs__read_text_file"), is_read_only("fs__write_file")), (true, false));
    let runtime = runtime(server);
    assert_eq!(offer(&runtime).await.1, "");

    let (path, content) = (site.path("note.txt"), "größe\n".repeat(50_000));
    assert!(!call(&runtime, "fs__write_file", json!({"path": path, "content": content})).await.is_error);
    assert_eq!(fs::read_to_string(&path).unwrap(), content);
    assert_eq!(call(&runtime, "fs__read_text_file", json!({"path": path})).await.text, content);
    fs::write(site.path("dot.png"), b"\x89PNG").unwrap();
    let image = call(&runtime, "fs__read_media_file", json!({"path": site.path("dot.png")})).await;
    assert_eq!((image.text.as_str(), image.media[0].base64()), ("", "iVBORw=="));
    let missing = call(&runtime, "fs__read_text_file", json!({"path": site.path("missing")})).await;
    assert!(missing.is_error && missing.text.contains("ENOENT"), "{missing:?}");
    runtime.shutdown(Duration::ZERO).await;
}

async fn try_everything(runtime: &Runtime) {
    let (tools, warnings) = offer(runtime).await;
    assert!(tools.len() >= 10 && warnings.is_empty(), "{tools:?} {warnings}");
    assert_eq!(call(runtime, "e__echo", json!({"message": "hi"})).await.text, "Echo: hi");
    assert_eq!(call(runtime, "e__get-tiny-image", json!({})).await.media[0].mime_type(), "image/png");
    let weather = call(runtime, "e__get-structured-content", json!({"location": "Chicago"})).await;
    assert_eq!(weather.text.matches("humidity").count(), 1, "{weather:?}");
    assert_has(&call(runtime, "e__get-resource-links", json!({"count": 2})).await.text, "[Resource ");
    let blob = call(runtime, "e__get-resource-reference", json!({"resourceType": "Blob", "resourceId": 2})).await;
    assert_eq!(blob.media.len(), 1, "{blob:?}");

    let long = calling("e__trigger-long-running-operation", json!({"duration": 1, "steps": 4}));
    let (mut turn, mut seen) = (runtime.stream(long).unwrap(), Vec::new());
    while let Some(event) = turn.next().await {
        if let Event::ToolProgress(progress) = event {
            seen.push(progress.text.clone());
        }
    }
    assert_eq!(seen, ["1 of 4", "2 of 4", "3 of 4", "4 of 4"]);
}

#[tokio::test]
#[ignore = "needs the reference servers"]
async fn the_everything_server_works_on_stdio() {
    let site = Site::new("");
    let server = McpServer::stdio("e", "node").args([script("everything")]).env("API_TOKEN", "tok-4711-c0ffee");
    let runtime = start(&site, server);
    try_everything(&runtime).await;
    assert_has(&call(&runtime, "e__get-env", json!({})).await.text, r#""API_TOKEN": "[redacted]""#);
    runtime.shutdown(Duration::ZERO).await;
}

async fn listen(site: &Site, port: u16) -> Child {
    site.set("loopback.cjs", ON_LOOPBACK);
    let mut node = Command::new("node");
    node.arg("--require").arg(site.path("loopback.cjs")).args([&script("everything"), "streamableHttp"]);
    node.env_clear().envs(env(site)).env("PORT", port.to_string());
    let child = node.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until("it listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
    child
}

#[tokio::test]
#[ignore = "needs the reference servers"]
async fn the_everything_server_works_over_http_and_after_it_is_killed_in_a_call() {
    let site = Site::new("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = listen(&site, port).await;
    let runtime = start(&site, McpServer::http("e", format!("http://127.0.0.1:{port}/mcp")));
    try_everything(&runtime).await;

    let long = calling("e__trigger-long-running-operation", json!({"duration": 50, "steps": 250}));
    let mut turn = runtime.stream(long).unwrap();
    while !matches!(turn.next().await.unwrap(), Event::ToolProgress(_)) {}
    server.kill().await.unwrap();
    let _server = listen(&site, port).await;
    assert_has(&results(&turn.result().await)[0].text, "its connection ended before it answered");
    until("its tools are back", async || !offer(&runtime).await.0.is_empty()).await;
    until("it answers", async || call(&runtime, "e__echo", json!({"message": "hi"})).await.text == "Echo: hi").await;
    runtime.shutdown(Duration::ZERO).await;
}
