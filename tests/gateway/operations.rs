use std::time::Duration;

use axum::{Router, http::StatusCode};
use remount::testing::Reply;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};

use crate::rig::*;

async fn used(gateway: &Gateway) -> String {
    let (_, result) = answer(gateway.turn("hi")).await;
    format!("{} on {}", result["usedModel"].as_str().unwrap(), result["usedHarness"].as_str().unwrap())
}

#[tokio::test]
async fn a_reload_applies_at_once_and_a_bad_one_changes_nothing() {
    let mut gateway = Rig::new([Reply::text("Hello.")]).start().await;
    gateway.config["agents"]["defaults"]["model"] = json!({"primary": "mock/second", "fallbacks": ["nowhere/m"]});
    gateway.save_config();
    let (status, body) = answer(gateway.request(Method::POST, "/reload")).await;
    assert!(status == 200 && body["warnings"].to_string().contains("nowhere"), "{body}");
    assert_eq!(used(&gateway).await, "mock/second on pi");

    gateway.config["agents"]["defaults"]["model"] = json!("mock/third");
    gateway.config["failover"]["maxRetries"] = json!("many");
    gateway.save_config();
    gateway.process.signal(Signal::HUP).unwrap();
    until(async || gateway.log().contains("nothing was reloaded")).await;
    let reload = gateway.request(Method::POST, "/reload");
    assert_eq!(refusal(reload, "failover.maxRetries").await, "422 invalid_configuration");
    assert_eq!(used(&gateway).await, "mock/second on pi");

    gateway.config["failover"]["maxRetries"] = json!(1);
    gateway.save_config();
    gateway.process.signal(Signal::HUP).unwrap();
    until(async || used(&gateway).await == "mock/third on pi").await;
}

#[tokio::test]
async fn the_kill_switch_moves_turns_to_the_built_in_and_back() {
    let gateway = Rig::new([Reply::text("Hello.")]).bound_to("native").start().await;
    let switch = |method, id| gateway.request(method, &format!("/harnesses/{id}/disabled"));
    assert_eq!(refusal(switch(Method::PUT, "nativ"), "nativ").await, "404 not_found");
    assert_eq!(refusal(switch(Method::PUT, "pi"), "built-in").await, "400 invalid_request");
    assert_eq!(used(&gateway).await, "mock/m on native");

    assert_eq!(answer(switch(Method::PUT, "native")).await.1["enabled"], false);
    assert_eq!(used(&gateway).await, "mock/m on pi");
    let metrics = gateway.metrics().await;
    assert!(metrics.contains(r#"harness_fallback_count{harness="native",reason="plugin_disabled"} 1"#), "{metrics}");
    assert!(metrics.contains(r#"remount_turn_duration_seconds_bucket{status="success",le="+Inf"} 2"#), "{metrics}");

    assert_eq!(answer(switch(Method::DELETE, "native")).await.1["enabled"], true);
    assert_eq!(used(&gateway).await, "mock/m on native");
}

#[tokio::test]
async fn a_harness_that_keeps_failing_raises_an_alert() {
    let gateway = Rig::new([]).bound_to("broken").start().await;
    for _ in 0..3 {
        assert_eq!(refusal(gateway.turn("hi"), "").await, "502 harness_unavailable");
    }
    assert!(gateway.log().contains("alert: broken has failed 3 turns in a row"), "{}", gateway.log());
}

#[tokio::test]
async fn shutdown_lets_a_turn_finish_and_ends_the_rest_with_a_result() {
    for (reply, grace, status, reason) in [
        (Reply::text("In time.").after(Duration::from_millis(500)), "60", "success", json!(null)),
        (Reply::empty().stall(), "0", "failed", json!("cancelled")),
    ] {
        let mut gateway = Rig::new([reply]).start_with(&[("GATEWAY_GRACE_SECONDS", grace)]).await.unwrap();
        let stream = streamed(gateway.turn("hi")).send().await.unwrap();
        gateway.process.signal(Signal::TERM).unwrap();
        let end = events(stream).await.pop().unwrap();
        assert_eq!((&end["data"]["status"], &end["data"]["stopReason"]), (&json!(status), &reason));
        assert!(gateway.process.exit().await.unwrap().success());
    }
}

#[tokio::test]
async fn spans_reach_the_collector_by_shutdown_with_text_only_if_asked() {
    let (listener, (sender, mut posts)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let receive = move |body: String| async move { sender.send(body).map_or(StatusCode::GONE, |()| StatusCode::OK) };
    tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());

    for capture in [false, true] {
        let env = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &capture.to_string()),
        ];
        let mut gateway = Rig::new([Reply::text("Hello.")]).start_with(&env).await.unwrap();
        answer(gateway.post_turn().json(&json!({"prompt": "a private matter", "user": "user-7"}))).await;
        gateway.process.signal(Signal::TERM).unwrap();
        gateway.process.exit().await.unwrap();
        let spans: String = std::iter::from_fn(|| posts.try_recv().ok()).collect();
        assert!(["invoke_agent", "chat m", "acme/s", "user-7"].iter().all(|part| spans.contains(part)), "{spans}");
        assert_eq!(spans.contains("a private matter"), capture);
    }
}
