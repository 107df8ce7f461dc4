//! A server's secrets stay out of results, logs and `Debug`, even when it echoes them.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use remount::{mcp::McpServer, tool::ToolSource};
use serde_json::json;
use tracing_subscriber::{Layer, filter::dynamic_filter_fn, layer::SubscriberExt};

use crate::rig::*;

const SECRET: &str = "tok-4711-c0ffee";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_result_hides_secrets_and_says_so() {
    let site = Site::new("");
    let server = site.stdio().env("API_TOKEN", SECRET).env("ODD", "odd-0815-value").secret("odd-0815-value");
    let server = server.env("DATABASE_URL", "postgres://app:pw-1234-5678@db/app").env("ROOT", "/srv/notes/2026");
    let runtime = runtime(built(server));
    let turn = runtime.run(calling("s__env", json!({}))).await.unwrap();
    let text = &results(&turn)[0].text;
    for line in ["API_TOKEN=[redacted]", "ODD=[redacted]", "DATABASE_URL=[redacted]", "ROOT=/srv/notes/2026"] {
        assert_has(text, line);
    }
    assert!(turn.redacted);

    let file = json!({"uri": "a://b", "mimeType": "text/plain", "blob": BASE64_STANDARD.encode("It is pw-1234-5678.")});
    let result = call(&runtime, "s__echo", json!({"content": [{"type": "resource", "resource": file}]})).await;
    assert_eq!(result.media[0].text().unwrap(), "It is [redacted].");
}

#[tokio::test]
async fn no_log_error_or_debug_text_holds_a_secret() {
    let (crashing, echoing, refusing, breaking) =
        (Site::new("crash"), Site::new(""), Site::new("unauthorized"), Site::new(""));
    let log = Log::default();
    let writer = log.clone();
    // A subscriber for one thread misses events whose call sites other tests met first.
    let here = std::thread::current().id();
    let only_here = dynamic_filter_fn(move |_, _| std::thread::current().id() == here);
    let layer = tracing_subscriber::fmt::layer().with_writer(move || writer.clone()).with_filter(only_here);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    let remote = |site: &Site| {
        McpServer::http("s", format!("{}?api_key={SECRET}-url", site.url()))
            .header("Authorization", format!("Bearer {SECRET}"))
    };
    echoing.set("tools", json!([{"name": "env", "description": SECRET}]));
    let mut shown = String::new();
    for (server, tool) in [
        (crashing.stdio().env("API_TOKEN", SECRET), "s__env"),
        (echoing.stdio().env("API_TOKEN", SECRET), "s__env"),
        (remote(&refusing), "s__act"),
        (remote(&breaking), "s__die"),
    ] {
        shown += &format!("{server:?}");
        let server = built(server.connection_timeout(Duration::from_secs(60)));
        let turn = runtime(server.clone()).run(calling(tool, json!({}))).await;
        shown += &format!("{server:?} {turn:?} {:?}", server.connect().await);
        server.shut_down().await;
    }
    assert_has(&shown, "no licence for [redacted]");
    assert_has(&shown, "Who is [redacted] at POST /mcp/?api_key=[redacted] ");
    let log = String::from_utf8_lossy(&log.0.lock().unwrap()).into_owned();
    ["rmcp::service", "did not start"].into_iter().for_each(|part| assert_has(&log, part));
    assert_eq!(log.lines().chain(shown.lines()).find(|line| line.contains(SECRET)), None);
}

#[tokio::test]
async fn a_secret_among_the_arguments_is_hidden_and_a_folder_is_not() {
    let site = Site::new("");
    let args = ["--", "--api-key", "key-1234-5678", "--token=tok-1234-5678", "--no-auth", "/srv/notes/2026"];
    let text = json!({"content": [{"type": "text", "text": args[2..].join(" ")}]});
    let result = call(&runtime(built(site.stdio().args(args))), "s__echo", text).await;
    assert_eq!(result.text, "[redacted] --token=[redacted] --no-auth /srv/notes/2026");
}

#[tokio::test]
async fn a_secret_inside_a_value_is_hidden_and_a_projects_key_is_not() {
    let site = Site::new("");
    let args = [
        ["--", "--"],
        ["-e", "API_KEY=one-1234-5678"],
        ["-e", "SPACE_KEY=HANDBOOK1"],
        ["--header", "X-API-Key: two-1234-5678"],
        ["--header", "Cookie: theme=dark-2026; sid=three-1234-5678"],
        ["--config", r#"{"db": {"apiKey": "four-1234-5678"}}"#],
    ];
    let server = site.stdio().args(args.concat()).env("DB", "Server=db;Password=five 1234,5678;Pooling=true");
    let server = server.env("JIRA_PROJECT_KEY", "PLATFORM2").env("PROJECT_KEY", "six-1234-5678-9012-3456");
    let hidden = "one-1234-5678 two-1234-5678 three-1234-5678 four-1234-5678 five 1234,5678 six-1234-5678-9012-3456";
    let plain = "PLATFORM2-17 SPACE_KEY=HANDBOOK1 dark-2026";
    let text = json!({"content": [{"type": "text", "text": format!("{hidden} {plain}")}]});
    let result = call(&runtime(built(server)), "s__echo", text).await;
    assert_eq!(result.text, "[redacted] ".repeat(6) + plain);
}

#[tokio::test]
async fn a_secret_is_found_however_it_is_wrapped() {
    let site = Site::new("");
    let wrapped = [
        ["-e", "DATABASE_URL=postgres://u:PW@h/db"],
        ["--", "--env=DATABASE_URL=mongodb://u:PW@h1:1,h2:2/db"],
        ["--source", "u:PW@tcp(h)/db"],
        ["-c", "srv --api-key PW"],
        ["-c", "srv 'postgres://u:PW@h/db' --quiet"],
        ["-e", r#"HEADERS={"X-Api-Key":"PW"}"#],
        ["--config", r#"[{"db":"Server=x;Password=PW;Pooling=true"}]"#],
        ["--header", "X_API_KEY: PW"],
        ["-e", "API_KEYS=first-1234-5678,PW"],
    ];
    let plain = [
        ["--skip-auth", "/srv/notes/2026"],
        ["--oauth", "/srv/files/2026"],
        ["--config", r#"{"columns":[{"key":"customer_id2"}]}"#],
        ["-e", "OAUTH_TOKEN_URL=https://idp.test/token"],
    ];
    let secret = |at: usize| format!("pw{at}-1234-5678");
    let args = wrapped.iter().enumerate().flat_map(|(at, args)| args.map(|arg| arg.replace("PW", &secret(at))));
    let server = site.stdio().args(["--"]).args(args).args(plain.concat());
    let shown = "/srv/notes/2026/a /srv/files/2026/b customer_id2 https://idp.test/token";
    let said: String = (0..wrapped.len()).map(|at| secret(at) + " ").chain([shown.into()]).collect();
    let result = call(&runtime(built(server)), "s__echo", json!({"content": [{"type": "text", "text": said}]})).await;
    assert_eq!(result.text, "[redacted] ".repeat(wrapped.len()) + shown);
}
