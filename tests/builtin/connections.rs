//! URLs, headers, pooling, and requests that get no usable response.

use remount::{
    Reason, TurnRequest,
    testing::{Reply, ScriptedProvider},
};
use remount::{
    config::Env,
    harness::{AgentHarness, Attempt, RouteFacts, Support},
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

use crate::rig::*;

#[tokio::test]
async fn joins_paths_to_base_urls_as_people_write_them() {
    for (api, base, path) in [
        (MESSAGES, "", "/v1/messages"),
        (MESSAGES, "/v1/", "/v1/messages"),
        (MESSAGES, "/anthropic", "/anthropic/v1/messages"),
        (CHAT, "/api/v4", "/api/v4/chat/completions"),
        (CHAT, "/v1/chat/completions", "/v1/chat/completions"),
        (CHAT, "/chat", "/chat/chat/completions"),
        (CHAT, "/v1/?at=a/b/", "/v1/chat/completions?at=a/b/"),
        (RESPONSES, "/openai/v1?api-version=preview", "/openai/v1/responses?api-version=preview"),
    ] {
        let rig = Rig::new(api, [Reply::text("A")]);
        let url = rig.provider.url() + base;
        let rig = rig.with_entry("baseUrl", json!(url));
        answer(&rig.run().await);
        assert_eq!(rig.provider.requests()[0].path(), path);
    }
}

#[tokio::test]
async fn sends_the_key_one_way() {
    let custom = json!({"auth": {"mode": "header", "headerName": "api-key", "prefix": "Key ", "value": "sk-test-key"}});
    for (api, setting, sent) in [
        (CHAT, ("authHeader", json!(false)), [Some("Bearer sk-test-key"), None, None]),
        (MESSAGES, ("authHeader", json!(false)), [None, Some("sk-test-key"), None]),
        (MESSAGES, ("authHeader", json!(true)), [Some("Bearer sk-test-key"), None, None]),
        (RESPONSES, ("request", custom), [None, None, Some("Key sk-test-key")]),
        (CHAT, ("apiKey", json!(null)), [None, None, None]),
    ] {
        let rig = Rig::new(api, [Reply::text("A")])
            .with_entry("apiKey", json!("sk-test-key"))
            .with_entry(setting.0, setting.1);
        answer(&rig.run().await);
        let request = &rig.provider.requests()[0];
        assert_eq!(["authorization", "x-api-key", "api-key"].map(|name| request.header(name)), sent);
    }
}

#[tokio::test]
async fn the_routes_headers_replace_the_protocols() {
    for (headers, version) in [(json!({}), "2023-06-01"), (json!({"Anthropic-Version": "2030-01-01"}), "2030-01-01")] {
        let rig = Rig::new(MESSAGES, [Reply::text("A")]).with_entry("headers", headers);
        answer(&rig.run().await);
        assert_eq!(rig.provider.requests()[0].header("anthropic-version"), Some(version));
    }
}

#[tokio::test]
async fn a_header_may_hold_any_text() {
    let rig = Rig::new(CHAT, [Reply::text("A")]).with_entry("headers", json!({"X-Title": "Café"}));
    answer(&rig.run().await);
    assert_eq!(rig.provider.requests()[0].header("x-title"), Some("Café"));
}

#[tokio::test]
async fn a_key_in_the_query_is_hidden_in_every_spelling() {
    let rig = Rig::new(CHAT, [Reply::error(400, "No use: Zq81x+LmP42%2Fvv/ or Zq81x+LmP42/vv/")]);
    let url = rig.provider.url() + "/v1?key=Zq81x+LmP42%2Fvv/";
    let result = rig.with_entry("baseUrl", json!(url)).run().await;
    assert!(failed(&result, Reason::BadRequest).contains("No use: [redacted] or [redacted]"), "{result:?}");
}

#[tokio::test]
async fn steps_and_turns_share_connections() {
    for api in APIS {
        let rig = Rig::new(api, [Reply::call("note", json!({})), Reply::text("A")]);
        let runtime = rig.runtime();
        for _ in 0..20 {
            answer(&runtime.run(TurnRequest::new("hi")).await.unwrap());
        }
        // A busy machine can hold up the end of a body until the client has given up on it.
        assert!(rig.provider.connections() <= 10, "{api} opened {}", rig.provider.connections());
    }
}

#[tokio::test]
async fn goes_through_the_routes_proxy() {
    let proxy = ScriptedProvider::start([Reply::text("Proxied.")]).unwrap();
    let url = proxy.url().replace("//", "//user:password@");
    let rig = Rig::new(CHAT, []).with_entry("request", json!({"proxy": {"mode": "explicit-proxy", "url": url}}));
    assert_eq!(answer(&rig.run().await), "Proxied.");
    let request = &proxy.requests()[0];
    assert_eq!(request.path(), rig.provider.url() + "/v1/chat/completions");
    assert_eq!(request.header("proxy-authorization"), Some("Basic dXNlcjpwYXNzd29yZA=="));
}

/// Whether a request to `url` would go to the proxy that the environment names.
async fn is_proxied(url: &str, no_proxy: &str) -> bool {
    struct Reporter;

    #[remount::async_trait]
    impl AgentHarness for Reporter {
        fn id(&self) -> remount::HarnessId {
            "reporter".into()
        }

        fn label(&self) -> &str {
            "Reporter"
        }

        fn supports(&self, _: &RouteFacts<'_>) -> Support {
            Support::Priority(0)
        }

        async fn run_attempt(&self, attempt: Attempt) -> Result<(), remount::Failure> {
            attempt.text(&attempt.plan().route().proxy().is_some().to_string()).await
        }
    }

    let entry = json!({"baseUrl": url, "request": {"proxy": {"mode": "env-proxy"}}});
    let env = Env::from_iter([("ALL_PROXY", "proxy.test:3128"), ("no_proxy", "other.test"), ("NO_PROXY", no_proxy)]);
    let config = remount::Config::from_json(json!({"providers": {"a": entry}}), &env).unwrap();
    let runtime = remount::Runtime::builder(config).builtin(Reporter).build().unwrap();
    answer(&runtime.run(TurnRequest::new("hi").model("a/m")).await.unwrap()) == "true"
}

#[tokio::test]
async fn no_proxy_is_read_in_every_usual_spelling() {
    for (url, exempting, others) in [
        (
            "https://api.corp.test",
            "* *:443 corp.test .corp.test *.CORP.test corp.test. api.corp.test:443 https://api.corp.test/v1 a;corp.test",
            "orp.test corp.test:80 x.api.corp.test . *:80 10.0.0.0/8",
        ),
        (
            "http://10.1.2.3:8080",
            "10.1.2.3 10.1.2.3:8080 10.0.0.0/8 10.1.2.9/24:8080 10.1.* 10.*.*.* ::ffff:10.1.2.3",
            "10.1.2.3:80 10.1.2.30 2.3 10.2.0.0/16 10.11.* 10.1 ::/0",
        ),
        (
            "http://[fd00::1]:81",
            "fd00::1 [fd00::1] [FD00:0::1]:81 fd00::/8 [fd00::]/8",
            "[fd00::1]:80 fd00::1:81 fe00::/8",
        ),
        ("http://bücher.test.", "bücher.test xn--bcher-kva.test", "bucher.test"),
    ] {
        for entry in exempting.split(' ') {
            assert!(!is_proxied(url, &format!("localhost, {entry} ::1")).await, "{url} {entry}");
        }
        assert!(is_proxied(url, others).await, "{url}");
    }
}

#[tokio::test]
async fn a_socks_proxy_carries_the_request_and_resolves_the_name() {
    let rig = Rig::new(CHAT, [Reply::text("Through.")]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = json!({"mode": "explicit-proxy", "url": format!("socks5h://{}", listener.local_addr().unwrap())});
    let provider = rig.provider.url().replace("http://", "");
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        client.read_exact(&mut [0; 3]).await.unwrap();
        client.write_all(&[5, 0]).await.unwrap();
        let mut asked = [0; 17];
        client.read_exact(&mut asked).await.unwrap();
        assert_eq!(&asked, b"\x05\x01\0\x03\x0amodel.test\0\x50");
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
        let mut server = tokio::net::TcpStream::connect(provider).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    });
    let rig = rig.with_entry("baseUrl", json!("http://model.test/v1")).with_entry("request", json!({"proxy": proxy}));
    assert_eq!(answer(&rig.run().await), "Through.");
}

#[tokio::test]
async fn a_proxy_of_another_kind_is_not_bypassed() {
    let rig = Rig::new(CHAT, [Reply::text("Direct.")]);
    let url = rig.provider.url().replace("http", "socks");
    let rig = rig.with_entry("request", json!({"proxy": {"mode": "explicit-proxy", "url": url}}));
    assert!(failed(&rig.run().await, Reason::ConnectFail).contains("http://"));
    assert_eq!(rig.provider.connections(), 0);
}

#[tokio::test]
async fn follows_redirects_only_within_the_origin() {
    let redirect = |to: &str| Reply::raw(307, "").with_header("location", to);
    let rig = Rig::new(MESSAGES, [redirect("/v2/messages"), Reply::text("Moved.")]);
    assert_eq!(answer(&rig.run().await), "Moved.");

    let elsewhere = ScriptedProvider::start([Reply::text("Stolen.")]).unwrap();
    for target in [elsewhere.url() + "/v1/messages", "/v1/messages".into()] {
        let result = Rig::new(MESSAGES, [redirect(&target)]).run().await;
        assert!(result.debug_trace[0].detail.as_ref().unwrap().contains("was not followed"));
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn an_error_keeps_its_status_and_delay_however_its_body_ends() {
    let limited = || Reply::error(429, "Slow down").with_header("retry-after", "30");
    for reply in [limited(), limited().cut(), limited().stall()] {
        let rig = Rig::new(CHAT, [reply]);
        let result = rig.run().await;
        assert!(failed(&result, Reason::RateLimit).contains("Slow down"));
        let trace = &result.debug_trace[0];
        assert_eq!(
            (trace.http_status, trace.retry_after_ms, rig.provider.requests().len()),
            (Some(429), Some(30_000), 1)
        );
    }
}

#[tokio::test]
async fn an_error_body_is_read_only_to_its_limit() {
    let body = " ".repeat(200) + "maximum context length exceeded";
    let rig = |limit| Rig::new(CHAT, [Reply::raw(400, &body)]).with_limit("errorBodyBytes", limit);
    failed(&rig(1000).run().await, Reason::ContextOverflow);
    failed(&rig(100).run().await, Reason::BadRequest);
}

#[tokio::test]
async fn a_closed_port_is_named_without_the_urls_secrets() {
    // Bound but not listening, so that no other test can be given the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let result =
        Rig::new(CHAT, []).with_entry("baseUrl", json!(format!("http://me:pw@{address}/hush?k=hush"))).run().await;
    let detail = failed(&result, Reason::ConnectFail);
    assert!(
        detail.contains(&format!("http://{address}")) && !detail.contains("pw") && !detail.contains("hush"),
        "{detail}"
    );
}

/// A server that answers each connection's first bytes with `reply` and hangs up, or never answers.
async fn odd_server(scheme: &str, reply: Option<&'static [u8]>) -> Rig {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await.unwrap();
        match reply {
            Some(reply) => socket.write_all(reply).await.unwrap(),
            None => std::future::pending().await,
        }
    });
    Rig::new(CHAT, []).with_entry("baseUrl", json!(url))
}

#[tokio::test]
async fn a_failed_or_endless_handshake_is_a_failed_connection() {
    failed(&odd_server("https", Some(b"HTTP/1.1 400 No\r\n\r\n")).await.run().await, Reason::ConnectFail);
    let silent = odd_server("https", None).await.with_entry("timeouts", json!({"connectMs": 100}));
    failed(&silent.run().await, Reason::ConnectFail);
}

#[tokio::test]
async fn a_hang_up_after_the_request_is_a_cut() {
    failed(&odd_server("http", Some(b"")).await.run().await, Reason::StreamCut);
}
