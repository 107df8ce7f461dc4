//! Selection, and what the real program will not do on demand.

use remount::{Part, Reason, SelectionReason, Status, Suppose, TurnRequest, testing::Reply};
use serde_json::{Value, json};

use super::rig_with;
use crate::rig::{Rig, assert_failed, assert_limited_until_reset, journal, reset_time, scripted};

fn fake(script: &str) -> Rig {
    rig_with(script, scripted([Reply::text("From the built-in.")]))
}

fn greeting(version: &str) -> String {
    let response = json!({"subtype": "success", "response": {"claude_code_version": version}});
    format!("read -r _; echo '{}'", json!({"type": "control_response", "response": response}))
}

/// A program that does `then` once it has the prompt.
fn prompted(then: &str) -> Rig {
    fake(&format!("{}; read -r _; {then}", greeting("2.1.358")))
}

const START: &str = r#"{"type":"stream_event","event":{"type":"message_start","message":{}}}"#;

#[tokio::test]
async fn it_runs_only_where_bound_and_only_routes_that_it_can_carry() {
    use SelectionReason::{BuiltinDefault, ProviderPolicy};
    for (key, value, harness, reason) in [
        ("agentRuntime", json!("claude-cli-harness"), Some("claude-cli"), ProviderPolicy),
        ("agentRuntime", json!("auto"), Some("pi"), BuiltinDefault),
        ("api", json!("openai-responses"), None, ProviderPolicy),
        ("headers", json!({"x-team": "a"}), Some("claude-cli"), ProviderPolicy),
        ("params", json!({"temperature": 0}), Some("claude-cli"), ProviderPolicy),
        ("request", json!({"proxy": {"url": "http://127.0.0.1:9"}}), None, ProviderPolicy),
        ("request", json!({"auth": {"mode": "header", "headerName": "x-key"}}), None, ProviderPolicy),
        ("apiKey", json!("${UNSET_KEY}"), None, ProviderPolicy),
    ] {
        let mut rig = fake("exit 1");
        rig.entry()[key] = value;
        let route = rig.runtime().dry_run("Hello.", |_| Suppose::Success).await.unwrap();
        let first = &route.candidates[0];
        assert_eq!((first.harness.as_ref().map(|id| id.as_str()), first.reason), (harness, reason), "{key}");
        assert!(rig.site.started().is_empty());
    }
}

#[tokio::test]
async fn its_own_refs_mean_anthropic_on_its_own_login() {
    let route = fake("exit 1")
        .runtime()
        .dry_run(TurnRequest::new("Hello.").model("claude-cli/opus"), |_| Suppose::Success)
        .await;
    let first = &route.unwrap().candidates[0];
    assert_eq!((first.model.to_string(), first.harness.clone()), ("anthropic/opus".into(), Some("claude-cli".into())));
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let mut rig = fake("");
    *rig.plugin() = json!({"command": "no-such-claude"});
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessMissing, "no-such-claude");
}

#[tokio::test]
async fn an_old_or_unreadable_version_is_refused() {
    for version in ["2.1.247", "2.1.248", "latest"] {
        let rig = fake(&format!("{}; read -r _", greeting(version)));
        assert_failed(&rig.run_once("Hello.").await, Reason::HarnessUnsupported, "update it");
        let failure = rig.runtime().check_harness("claude-cli").await.unwrap_err();
        assert_eq!(failure.reason(), Reason::HarnessUnsupported);
    }
}

#[tokio::test]
async fn a_death_at_start_quotes_stderr_without_the_key_and_falls_back() {
    let mut rig = fake(r#"echo "cannot use $ANTHROPIC_API_KEY" >&2; exit 3"#);
    rig.entry()["embeddedHarness"] = json!({"fallback": "pi"});
    let result = rig.runtime().run("Hello.").await.unwrap();
    assert_eq!((&*result.final_response, rig.site.started().len()), ("From the built-in.", 2));
    let detail = result.debug_trace[0].detail.as_deref().unwrap();
    assert!(detail.contains("cannot use [redacted]") && detail.contains('3'), "{detail}");
}

#[tokio::test]
async fn a_slow_start_is_a_timeout_and_on_its_own_login_an_auth_timeout() {
    let mut rig = fake("trap '' TERM; while :; do sleep 1; done");
    rig.config["failover"]["timeouts"]["connectMs"] = json!(100);
    assert_failed(&rig.run_once("Hello.").await, Reason::Timeout, "did not start within 100 ms");
    rig.remove_key(true);
    assert_failed(&rig.run_once("Hello.").await, Reason::AuthTimeout, "log in");
}

#[tokio::test]
async fn garbage_is_a_crash() {
    assert_failed(&prompted("echo 'Oh no'; sleep 60").run_once("Hello.").await, Reason::HarnessCrashed, "not JSON");
    let rig = prompted(r#"echo '{"type":"result"}'; sleep 60"#);
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessCrashed, "breaks its protocol");
}

#[tokio::test]
async fn floods_end_at_the_limits() {
    let delta = json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "more ".repeat(40)}});
    let text = json!({"type": "stream_event", "event": delta});
    for (flood, reason, words) in [
        ("cat /dev/zero".to_owned(), Reason::HarnessCrashed, "eventBytes"),
        (format!("echo '{START}'; yes '{text}'"), Reason::MalformedOutput, "replyBytes"),
    ] {
        let mut rig = prompted(&flood);
        rig.config["failover"]["limits"] = json!({"eventBytes": 10_000, "replyBytes": 10_000});
        assert_failed(&rig.run_once("Hello.").await, reason, words);
    }
    let mut rig = prompted(r#"yes '{"type":"keep_alive"}'"#);
    rig.config["failover"]["timeouts"]["firstOutputMs"] = json!(200);
    assert_failed(&rig.run_once("Hello.").await, Reason::Timeout, "no output");
}

#[tokio::test]
async fn an_error_result_is_never_the_answer() {
    let result = json!({"type": "result", "subtype": "success", "is_error": true, "result": "It broke"});
    let result = prompted(&format!("echo '{result}'; read -r _")).run_once("Hello.").await;
    assert_failed(&result, Reason::HarnessCrashed, "It broke");
    assert_eq!((result.status, &*result.final_response), (Status::Failed, ""));
}

#[tokio::test]
async fn a_call_that_the_model_did_not_make_does_not_run() {
    let call = json!({"id": 1, "method": "tools/call", "params": {"name": "mark", "arguments": {"label": "a"}}});
    let request = json!({"subtype": "mcp_message", "message": call});
    let line = json!({"type": "control_request", "request_id": "r", "request": request});
    let rig = prompted(&format!("echo '{line}'; read -r _"));
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessCrashed, "did not make");
    assert!(rig.marks().is_empty());
}

#[tokio::test]
async fn a_native_tool_that_did_not_ask_is_journalled_and_ends_the_attempt() {
    let call = json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}});
    let call = json!({"type": "assistant", "message": {"content": [call]}});
    let output = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t"}]}});
    let mut rig = prompted(&format!("echo '{call}'; echo '{output}'; read -r _"));
    rig.config["tools"] = json!({"native": true});
    let result = rig.run_once("Hello.").await;
    assert_failed(&result, Reason::HarnessUnsupported, "without asking");
    assert_eq!((result.status, journal(&result)), (Status::Partial, vec![("exec", false)]));
}

#[tokio::test]
async fn a_program_that_ignores_interrupts_and_signals_is_killed() {
    let rig = prompted(r#"trap '' TERM INT; : > "$SITE/asked"; cat > "$SITE/heard"; while :; do sleep 1; done"#);
    let runtime = rig.runtime();
    let turn = runtime.stream("Hello.").unwrap();
    rig.site.until_exists("asked").await;
    turn.cancel();
    assert_eq!(turn.result().await.stop_reason, Some(Reason::Cancelled));
    rig.site.assert_nothing_left().await;
    assert!(rig.site.read("heard").contains(r#""subtype":"interrupt""#));
}

fn echo(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("echo '{line}'; ")).collect()
}

fn event(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

fn text(text: &str) -> Value {
    event(json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}))
}

fn stop(reason: &str) -> [Value; 2] {
    [json!({"type": "message_delta", "delta": {"stop_reason": reason}}), json!({"type": "message_stop"})].map(event)
}

fn answer(words: &str) -> String {
    echo([text(words)].into_iter().chain(stop("end_turn")).chain([json!({"type": "result", "is_error": false})]))
}

#[tokio::test]
async fn only_a_limit_that_turns_requests_away_gives_a_delay() {
    for (status, reset) in [("rejected", reset_time()), ("allowed_warning", reset_time()), ("rejected", 1)] {
        let limit = json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": reset}});
        let error = json!({"type": "assistant", "message": {"content": "Limit"}, "is_api_error_message": true, "api_error_status": 429});
        let result = prompted(&format!("{} read -r _", echo([limit, error]))).run_once("Hello.").await;
        match status == "rejected" && reset > 1 {
            true => assert_limited_until_reset(&result),
            false => assert_eq!(result.debug_trace[0].retry_after_ms, None),
        }
    }
}

#[tokio::test]
async fn silence_in_a_thinking_block_is_no_stall() {
    let opened = echo([event(json!({"type": "content_block_start", "content_block": {"type": "thinking"}}))]);
    let mut rig = prompted(&format!("echo '{START}'; {opened} sleep 3; {} read -r _", answer("Done.")));
    rig.config["failover"]["timeouts"]["firstOutputMs"] = json!(2000);
    rig.assert_answered(&rig.run_once("Hello.").await, "Done.");
}

#[tokio::test]
async fn a_call_keeps_its_place_among_the_text() {
    let call = json!({"type": "tool_use", "id": "t", "name": "nonesuch", "input": {}});
    let call = json!({"type": "assistant", "message": {"content": [call]}});
    let output = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t"}]}});
    let step = echo([text("Before."), call, text("After.")].into_iter().chain(stop("tool_use")).chain([output]));
    let rig = prompted(&format!("echo '{START}'; {step} echo '{START}'; {} read -r _", answer("Done.")));
    let result = rig.run_once("Hello.").await;
    rig.assert_answered(&result, "Done.");
    let step = result.messages.iter().find(|message| message.calls().count() == 1).unwrap();
    assert!(matches!(step.parts(), [Part::Text(_), Part::Call(_), Part::Text(_)]), "{step:?}");
}

#[tokio::test]
async fn an_endpoint_that_is_exempt_from_the_proxy_is_named_plainly() {
    let mut rig = fake("exit 1");
    rig.entry()["baseUrl"] = json!("http://llm.invalid:8080");
    rig.plugin()["env"] = json!({"HTTP_PROXY": rig.provider.url(), "NO_PROXY": "intranet;*.invalid:8080"});
    rig.run_once("Hello.").await;
    assert!(rig.site.variable("NO_PROXY").ends_with(",llm.invalid"));
}
