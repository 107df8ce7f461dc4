use std::time::Duration;

use axum::http::StatusCode;
use remount::{
    Status,
    config::Env,
    telemetry::{Otlp, OtlpError, content_requested},
};
use tokio::net::TcpSocket;

use crate::{
    collector::{Collector, PATIENCE, export},
    support::{bound, builder, obedient},
};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// Each makes three spans.
async fn turns(count: usize) {
    let runtime = builder(&[("a", bound("ext", "none"))]).harness(obedient("ext")).build().unwrap();
    for _ in 0..count {
        assert_eq!(runtime.run("Hi").await.unwrap().status, Status::Success);
    }
}

#[tokio::test]
async fn langfuse_gets_protobuf_at_its_path_with_its_headers() {
    let collector = Collector::start(StatusCode::OK).await;
    let variables = [
        (ENDPOINT, &*format!("{}/api/public/otel/", collector.url)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20cGs6c2s=, x-langfuse-ingestion-version=4"),
        ("OTEL_SERVICE_NAME", "front-desk"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=loser,deployment.environment.name=staging"),
    ];
    export(&variables, PATIENCE, turns(1)).await.unwrap();
    let post = &collector.posts()[0];
    assert_eq!(post.path, "/api/public/otel/v1/traces");
    let headers = ["authorization", "x-langfuse-ingestion-version", "content-type"].map(|name| &post.headers[name]);
    assert_eq!(headers, ["Basic cGs6c2s=", "4", "application/x-protobuf"]);
    let body = String::from_utf8_lossy(&post.body);
    assert_eq!(["front-desk", "staging", "loser"].map(|word| body.contains(word)), [true, true, false]);
}

#[tokio::test]
async fn the_traces_endpoint_is_used_as_it_is_and_the_sampler_applies() {
    for (sampler, paths) in [("always_on", &["/exact"][..]), ("parentbased_traceidratio", &[])] {
        let collector = Collector::start(StatusCode::OK).await;
        let variables = [
            (ENDPOINT, &*collector.url),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/exact", collector.url)),
            ("OTEL_TRACES_SAMPLER", sampler),
            ("OTEL_TRACES_SAMPLER_ARG", "0"),
        ];
        export(&variables, PATIENCE, turns(1)).await.unwrap();
        assert_eq!(collector.posts().iter().map(|post| &*post.path).collect::<Vec<_>>(), paths);
    }
}

#[test]
fn export_is_off_without_an_endpoint_or_when_disabled() {
    let endpoint = (ENDPOINT, "http://127.0.0.1:9");
    for variables in
        [&[][..], &[endpoint, ("OTEL_SDK_DISABLED", "TRUE")], &[endpoint, ("OTEL_TRACES_EXPORTER", "none")]]
    {
        assert!(Otlp::from_env(&Env::from_iter(variables.iter().copied())).unwrap().is_none());
    }
}

#[test]
fn a_bad_variable_is_named_and_not_quoted() {
    for (name, value) in [
        (ENDPOINT, "hunter2:4318"),
        (ENDPOINT, "http://user:hunter2@127.0.0.1:9"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Basic hunter2"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=hunter2%0A"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "hunter2.pem"),
        ("OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "Cargo.toml"),
    ] {
        let env = Env::from_iter([(ENDPOINT, "http://127.0.0.1:9"), (name, value)]);
        let message = Otlp::from_env(&env).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{name} must be")) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn no_timeout_and_a_value_that_is_not_understood_leave_export_on() {
    for (name, value, ignored) in [
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0", 0),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", 1),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999", 1),
        ("OTEL_TRACES_SAMPLER", "sometimes", 1),
    ] {
        let collector = Collector::start(StatusCode::OK).await;
        let variables = [(ENDPOINT, &*collector.url), (name, value)];
        assert_eq!(Otlp::from_env(&Env::from_iter(variables)).unwrap().unwrap().ignored().len(), ignored, "{name}");
        export(&variables, PATIENCE, turns(1)).await.unwrap();
        assert!(!collector.posts().is_empty(), "{name}");
    }
}

#[tokio::test]
async fn a_collector_that_refuses_is_reported_with_the_cause() {
    let unauthorized = Collector::start(StatusCode::UNAUTHORIZED).await;
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("http://{}", closed.local_addr().unwrap());
    for (url, cause) in [(&unauthorized.url, "401"), (&closed_url, "refused")] {
        let variables = [(ENDPOINT, &*format!("{url}/?key=hunter2"))];
        let message = export(&variables, PATIENCE, turns(1)).await.unwrap_err().to_string();
        assert!(message.starts_with(&format!("3 spans did not reach the collector at {url}: ")), "{message}");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn a_stalled_collector_holds_up_neither_turns_nor_shutdown() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let variables = [
        (ENDPOINT, &*format!("http://{}", silent.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
    ];
    let error = export(&variables, Duration::from_millis(50), turns(100)).await.unwrap_err();
    assert!(
        matches!(&error, OtlpError::Undelivered { spans: 300, cause, .. } if cause.contains("within 50ms")),
        "{error}"
    );
}

#[test]
fn content_is_requested_only_for_spans() {
    let requested =
        |value| content_requested(&Env::from_iter([("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", value)]));
    assert_eq!(["True", "SPAN_ONLY", "EVENT_ONLY", "false", ""].map(requested), [true, true, false, false, false]);
}
