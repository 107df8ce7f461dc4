use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use remount::{TurnRequest, Usage, harness::Attempt, telemetry::Metrics};

use crate::support::{bound, builder, call, harness, obedient, two_requests};

async fn scrape(work: impl Future) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    work.await;
    recorder.handle().render()
}

#[track_caller]
fn assert_has(page: &str, lines: &[&str]) {
    for line in lines {
        assert!(page.lines().any(|found| found == *line), "{line} is not in\n{page}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_counted_and_timed_once_though_it_is_replayed() {
    let builtin = harness("pi", |attempt: Attempt| async move {
        tokio::time::sleep(Duration::from_secs(2)).await;
        attempt.add_usage(Usage::new(30, 4));
        attempt.text("Done.").await
    });
    let runtime = builder(&[("a", bound("absent", "pi"))]).builtin(builtin).observer(Metrics::new()).build().unwrap();
    let request = TurnRequest::new("Hi").session("s").idempotency_key("k");
    let page = scrape(async { (runtime.run(request.clone()).await, runtime.run(request).await) }).await;
    assert_has(
        &page,
        &[
            r#"harness_fallback_count{harness="absent",reason="harness_missing"} 1"#,
            r#"harness_permanent_fail{harness="absent",reason="harness_missing"} 1"#,
            r#"remount_turns_total{status="success",reason="none"} 1"#,
            r#"remount_turns_total{status="replayed",reason="none"} 1"#,
            r#"remount_attempts_total{model="a/m",harness="absent",outcome="skipped",reason="harness_missing"} 1"#,
            r#"remount_fallbacks_total{kind="harness",reason="harness_missing"} 1"#,
            r#"remount_tokens_total{model="a/m",kind="input"} 30"#,
            r#"remount_turn_duration_seconds_sum{status="success"} 2"#,
            r#"remount_attempt_duration_seconds_sum{model="a/m",harness="pi",outcome="success"} 2"#,
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn every_call_is_counted_however_it_ends() {
    let caller = harness("ext", |attempt: Attempt| async move {
        for tool in ["echo", "invented", "hang"] {
            attempt.call_tools(call(tool)).await?;
        }
        Ok(())
    });
    let runtime = builder(&[("a", bound("ext", "none"))]).harness(caller).observer(Metrics::new()).build().unwrap();
    assert_has(
        &scrape(runtime.run("Go")).await,
        &[
            r#"remount_tool_calls_total{tool="echo",outcome="success"} 1"#,
            r#"remount_tool_calls_total{tool="none",outcome="refused"} 1"#,
            r#"remount_tool_calls_total{tool="hang",outcome="unknown"} 1"#,
            r#"remount_tool_duration_seconds_count{tool="echo"} 1"#,
            r#"remount_turns_total{status="partial",reason="deadline"} 1"#,
        ],
    );
}

#[tokio::test]
async fn requests_cannot_multiply_series() {
    let metrics = Metrics::new().max_label_values(2);
    let runtime = builder(&[("a", bound("ext", "none"))]).harness(obedient("ext")).observer(metrics).build().unwrap();
    let page = scrape(async {
        for model in 0..50 {
            runtime.run(TurnRequest::new("Hi").model(format!("a/{model}"))).await.unwrap();
        }
    })
    .await;
    assert_eq!(page.lines().filter(|line| line.starts_with("remount_attempts_total")).count(), 3);
    assert_has(&page, &[r#"remount_attempts_total{model="other",harness="ext",outcome="success",reason="none"} 48"#]);
}

#[tokio::test]
async fn each_request_whose_price_is_known_adds_its_cost() {
    let page =
        async |is_priced| scrape(two_requests(is_priced).observer(Metrics::new()).build().unwrap().run("Hi")).await;
    let lines =
        [r#"remount_request_cost_usd_sum{model="a/m"} 0.75"#, r#"remount_request_cost_usd_count{model="a/m"} 2"#];
    assert_has(&page(true).await, &lines);
    assert!(!page(false).await.contains("remount_request_cost_usd_count"));
}
