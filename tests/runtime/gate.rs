use std::sync::{Arc, Mutex};

use remount::{
    Event, Failure, HarnessId, Media, Reason, Status, ToolCall, Verdict, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, RouteFacts, Support},
    testing::{Script, ScriptedHarness},
    tool::{DenyPatterns, Invocation, ToolOutput, ToolSpec},
};
use serde_json::json;

use crate::support::*;

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "A tool.", json!({"type": "object"}))
}

#[tokio::test(start_paused = true)]
async fn every_policy_layer_holds_on_every_candidate() {
    let layers = [
        json!({"tools": {"deny": ["group:runtime"]}}),
        json!({"tools": {"allow": ["re*", "exec"], "deny": ["EXEC"]}}),
        json!({"tools": {"byProvider": {"b": {"allow": ["read"]}}}}),
        json!({"agent": {"deny": ["bash"]}}),
    ];
    for layer in layers {
        let mut rig = Rig::new(&["a", "b"]);
        rig.json["tools"] = layer["tools"].clone();
        rig.json["agents"]["entries"]["x"] = json!({"tools": layer["agent"]});
        rig.on("a", [Script::failure(Reason::ServerError)]);
        rig.on("b", [exec().text("I may not.")]);
        let result = rig.runtime().run(ask("hi").agent("x")).await.unwrap();
        assert_eq!((rig.runs().len(), &rig.pi.attempts()[1].tools[..]), (0, &["read".to_owned()][..]), "{layer}");
        assert_eq!(lines(&result.messages)[2], "result: The tool exec is not allowed here.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_is_an_error_for_the_model_and_no_action() {
    let rows = [
        ("nothing", json!({}), "no tool named"),
        #[cfg(feature = "tool-schemas")]
        ("exec", json!({"seconds": "many"}), "/seconds"),
        ("exec", json!([1]), "JSON object"),
        ("exec", json!({"argv": ["rm", "-rf", "/"]}), "forbidden pattern"),
        ("read", json!({}), "Dana said no"),
    ];
    for (tool, arguments, cause) in rows {
        let rig = Rig::new(&["a"]);
        let call = Script::new().text("Let me try.").call(tool, arguments);
        rig.on("a", [call.clone().text("No luck."), call.fail(fail(Reason::Auth))]);
        let approval = |call: Invocation| async move {
            if call.name() == "read" { Verdict::Deny("Dana said no".into()) } else { Verdict::Allow }
        };
        let runtime =
            rig.builder().tool_guard(DenyPatterns::new([r"rm -rf"]).unwrap()).tool_guard(approval).build().unwrap();
        let messages = runtime.run("hi").await.unwrap().messages;
        let refusal = messages[2].results().next().unwrap();
        assert!(refusal.is_error && refusal.text.contains(cause), "{refusal:?}");

        assert_eq!(runtime.run(ask("again")).await.unwrap().status, Status::Failed);
        assert_eq!((stored(&runtime).await, rig.runs().len()), (vec!["user: again".into()], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn tools_get_the_hosts_context_and_ids_of_their_own() {
    struct Caller(&'static str);
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().call("exec", json!({})).text("done")]);
    let runtime = rig.runtime();
    for _ in 0..2 {
        runtime.run(ask("hi").tenant("acme").context(Caller("ada"))).await.unwrap();
    }
    let runs = rig.runs();
    assert_eq!(runs.iter().map(Invocation::id).collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(
        (runs[0].turn().get::<Caller>().unwrap().0, runs[0].turn().policy().session().tenant().as_str()),
        ("ada", "acme")
    );
}

#[tokio::test(start_paused = true)]
async fn middleware_runs_for_the_runtimes_that_it_names() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
    rig.on("a", [Script::new().call("read", json!({})).text("done")]);
    let mark = |mark: &'static str| {
        move |_: Invocation, output: ToolOutput| async move { ToolOutput::text(output.text + mark) }
    };
    let native = ScriptedHarness::new("native", [exec().fail(fail(Reason::HarnessCrashed))]);
    let builder = rig
        .builder()
        .harness(native)
        .result_middleware(&["native"], mark(" native"))
        .result_middleware(&[], mark(" all"));
    let transcript = lines(&builder.build().unwrap().run("hi").await.unwrap().messages);
    assert_eq!([&transcript[2], &transcript[4]], ["result: result-4711 native all", "result: result-4711 all"]);

    let aliased = ScriptedHarness::new("native", [exec().fail(fail(Reason::HarnessCrashed))]);
    let builder = rig.builder().result_middleware(&["old"], mark(" old")).result_middleware(&["openclaw"], mark(" pi"));
    let runtime = builder.build().unwrap();
    runtime.register(aliased.with_manifest(Manifest::default().alias("old"))).unwrap();
    let transcript = lines(&runtime.run("hi").await.unwrap().messages);
    assert_eq!([&transcript[2], &transcript[4]], ["result: result-4711 old", "result: result-4711 pi"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_or_huge_result_reaches_the_model_safely() {
    let mut rig = Rig::new(&["a"]);
    rig.json["failover"]["limits"] = json!({"toolResultBytes": 100});
    rig.on(
        "a",
        [Script::new().call("errs", json!({})).call("panics", json!({})).call("floods", json!({})).text("done")],
    );
    let builder = rig
        .builder()
        .tool(spec("errs"), |_| async { Err("no sk-secret-of-a here".into()) })
        .tool(spec("panics"), |_| async { std::panic::resume_unwind(Box::new(())) })
        .tool(spec("floods"), |_| async { Ok(ToolOutput::text("界".repeat(100))) });
    let transcript = lines(&builder.build().unwrap().run("hi").await.unwrap().messages);
    assert_eq!(transcript[2], "result: no [redacted] here");
    assert!(transcript[4].contains("crashed"));
    assert_eq!(transcript[6], format!("result: {}\n[truncated: 201 more bytes]", "界".repeat(33)));
}

#[tokio::test(start_paused = true)]
async fn three_steps_of_mistakes_move_on_and_the_step_limit_stops_the_turn() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.json["failover"]["limits"] = json!({"steps": 10});
    let bad = |script: Script| script.call("nothing", json!({}));
    rig.on("a", [bad(bad(bad(bad(bad(Script::new())).call("exec", json!({}))))).text("unreached")]);
    rig.on("b", [(0..50).fold(Script::new(), |script, n| script.call("exec", json!({"n": n})))]);
    let result = rig.runtime().run("hi").await.unwrap();
    assert_eq!(steps(&result), ["a pi failed tool_failures", "b pi failed step_limit"]);
    assert_eq!((result.status, rig.runs().len()), (Status::Partial, 1 + 4));
}

#[tokio::test(start_paused = true)]
async fn media_reach_the_host_once_unless_the_reply_is_silent() {
    let chart = Media::new("image/png", b"chart");
    for (reply, delivered) in [("Here.", 1), ("NO_REPLY", 0), ("", 1)] {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [Script::new().call("plot", json!({})).fail(fail(Reason::ServerError))]);
        rig.on("b", [Script::answer(reply)]);
        let output = ToolOutput::text("plotted").with_media(chart.clone()).answering_user();
        let runtime =
            rig.builder().tool(spec("plot"), move |_| std::future::ready(Ok(output.clone()))).build().unwrap();
        let (events, result) = drain(runtime.stream("plot it").unwrap()).await;
        assert_eq!(events.iter().filter(|event| **event == Event::Media(chart.clone())).count(), delivered, "{reply}");
        assert_eq!((result.status, result.media.len()), (Status::Success, delivered));
    }
}

#[tokio::test(start_paused = true)]
async fn native_actions_pass_the_same_gate() {
    let native =
        |tool| Script::new().native(tool, json!({"command": "ls"}), Some(ToolOutput::text("listed"))).text("done");
    for (tools, tool, expected) in [
        (json!({}), "exec", "not allowed"),
        (json!({"native": true}), "exec", "listed"),
        (json!({"native": true, "deny": ["exec"]}), "exec", "not allowed"),
        (json!({"native": true}), "write", "guard says no"),
    ] {
        let mut rig = Rig::new(&["a"]);
        rig.bind("a", "native", json!({}));
        rig.json["tools"] = tools;
        let harness = ScriptedHarness::new("native", [native(tool)])
            .with_manifest(Manifest::default().own_tools(OwnTools::Gated));
        let guard = |call: Invocation| async move {
            if call.is_native() && call.name() == "write" {
                Verdict::Deny("guard says no".into())
            } else {
                Verdict::Allow
            }
        };
        let result = rig.builder().harness(harness).tool_guard(guard).build().unwrap().run("hi").await.unwrap();
        assert!(lines(&result.messages)[2].contains(expected), "{:?}", result.messages);
        assert!(rig.runs().is_empty(), "a host tool of the same name must not run");
    }
}

/// Makes two calls under one id, and keeps its handle afterwards.
#[derive(Clone, Default)]
struct Hoarder(Arc<Mutex<Option<Attempt>>>);

#[async_trait]
impl AgentHarness for Hoarder {
    fn id(&self) -> HarnessId {
        HarnessId::PI
    }

    fn label(&self) -> &str {
        "Hoarder"
    }

    fn supports(&self, _: &RouteFacts<'_>) -> Support {
        Support::Priority(0)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        *self.0.lock().unwrap() = Some(attempt.clone());
        let results = attempt.call_tools(vec![ToolCall::new("same", "exec", json!({"seconds": 5})); 2]).await?;
        attempt.text(&format!("{}", results[0].call_id != results[1].call_id)).await
    }
}

#[tokio::test(start_paused = true)]
async fn calls_get_distinct_ids_and_a_kept_handle_is_dead() {
    let (rig, hoarder) = (Rig::new(&["a"]), Hoarder::default());
    let (_, result) = drain(rig.builder().builtin(hoarder.clone()).build().unwrap().stream("hi").unwrap()).await;
    assert_eq!(result.final_response, "true");

    let attempt = hoarder.0.lock().unwrap().take().unwrap();
    assert!(attempt.call_tools(vec![ToolCall::new("late", "exec", json!({}))]).await.is_err());
    assert!(attempt.text("late").await.is_err());
    assert_eq!(rig.runs().len(), 2);
}
