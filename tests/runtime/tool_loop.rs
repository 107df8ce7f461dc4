use std::sync::{Arc, Mutex};

use remount::{
    Event, Failure, HarnessId, Part, Reason, RuntimeBuilder, Status, ToolCall, Verdict, async_trait,
    harness::{AgentHarness, Attempt, Manifest, OwnTools, Permission, RouteFacts, Support},
    testing::{Script, ScriptedHarness},
    tool::{Invocation, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "A tool.", json!({"type": "object"}))
}

/// Tools that take a second each, and note when each run began.
#[derive(Clone)]
struct Timeline(Instant, Arc<Mutex<Vec<String>>>);

impl Timeline {
    fn on(builder: RuntimeBuilder) -> (RuntimeBuilder, Self) {
        let timeline = Self(Instant::now(), Arc::default());
        let specs = [spec("look").read_only(), spec("put").idempotent(), spec("pay"), spec("mail").parallel(true)];
        let builder = specs.into_iter().fold(builder, |builder, spec| {
            let Self(began, runs) = timeline.clone();
            builder.tool(spec, move |call: Invocation| {
                runs.lock().unwrap().push(format!("{} {}", call.name(), began.elapsed().as_secs()));
                async move {
                    sleep(SECOND).await;
                    Ok(ToolOutput::text(format!("{} done", call.name())))
                }
            })
        });
        (builder, timeline)
    }

    fn runs(&self) -> Vec<String> {
        self.1.lock().unwrap().clone()
    }
}

fn step(tools: &[&'static str]) -> Script {
    Script::new().calls(tools.iter().map(|tool| (*tool, json!({}))))
}

fn results(result: &remount::AgentRunResult) -> Vec<String> {
    result.messages.iter().flat_map(|message| message.results()).map(|result| result.text.clone()).collect()
}

/// A harness whose attempts are this function.
struct Custom<F>(F);

#[async_trait]
impl<F, Run> AgentHarness for Custom<F>
where
    F: Fn(Attempt) -> Run + Send + Sync + 'static,
    Run: Future<Output = Result<(), Failure>> + Send,
{
    fn id(&self) -> HarnessId {
        "native".into()
    }

    fn label(&self) -> &str {
        "Custom"
    }

    fn supports(&self, route: &RouteFacts<'_>) -> Support {
        if route.is_explicit() { Support::Priority(0) } else { Support::no("it is not bound") }
    }

    fn manifest(&self) -> Manifest {
        Manifest::default().own_tools(OwnTools::Gated)
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        self.0(attempt).await
    }
}

fn native_rig() -> Rig {
    let mut rig = Rig::new(&["a", "b"]);
    rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
    rig.json["tools"]["native"] = json!(true);
    rig
}

#[tokio::test(start_paused = true)]
async fn calls_run_in_the_order_written_and_only_declared_ones_side_by_side() {
    const CALLS: [&str; 7] = ["look", "look", "pay", "put", "look", "mail", "pay"];
    let expected = ["look 0", "look 0", "pay 1", "put 2", "look 3", "mail 3", "pay 4"];
    let rig = Rig::new(&["a"]);
    rig.on("a", [step(&CALLS).text("done")]);
    let (builder, timeline) = Timeline::on(rig.builder());
    builder.build().unwrap().run("hi").await.unwrap();
    assert_eq!(timeline.runs(), expected);

    let one_by_one = Custom(|attempt: Attempt| async move {
        let calls = CALLS.map(|tool| attempt.call_tools(vec![ToolCall::new("", tool, json!({}))]));
        futures::future::try_join_all(calls).await?;
        attempt.text("done").await
    });
    let (builder, timeline) = Timeline::on(native_rig().builder().harness(one_by_one));
    builder.build().unwrap().run("hi").await.unwrap();
    assert_eq!(timeline.runs().iter().map(|run| &run[run.len() - 1..]).collect::<String>(), "0012334");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_tells_the_call_that_ran_from_those_that_did_not() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [step(&["pay", "pay", "pay"])]);
    let (builder, timeline) = Timeline::on(rig.builder());
    let result = builder.build().unwrap().run(ask("hi").timeout(SECOND * 3 / 2)).await.unwrap();
    let results = results(&result);
    assert_eq!((timeline.runs().len(), &*results[0]), (2, "pay done"));
    assert!(results[1].contains("outcome unknown") && results[2].contains("did not run"), "{results:?}");
}

#[tokio::test(start_paused = true)]
async fn a_read_only_call_is_no_action_and_a_retry_goes_on_from_it() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [step(&["look"]).fail(fail(Reason::Unknown)), Script::answer("between"), Script::answer("seen")]);
    let (builder, timeline) = Timeline::on(rig.builder());
    let runtime = builder.build().unwrap();
    assert_eq!(runtime.run(ask("hi").idempotency_key("k")).await.unwrap().status, Status::Failed);
    runtime.run(ask("other")).await.unwrap();
    assert_eq!(runtime.run(ask("hi").idempotency_key("k")).await.unwrap().final_response, "seen");

    let before = ["user: other", "assistant: between", "user: hi", "call: look", "result: look done"];
    assert_eq!(lines(&rig.pi.attempts()[2].messages), before);
    assert_eq!((stored(&runtime).await, timeline.runs().len()), (lines_of(&before, "assistant: seen"), 1));
    assert!(runtime.run(ask("hi").idempotency_key("k")).await.unwrap().replayed);
}

fn lines_of(start: &[&str], last: &str) -> Vec<String> {
    start.iter().chain([&last]).map(ToString::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn errors_and_denials_are_ordinary_results_however_many_follow_each_other() {
    let rig = Rig::new(&["a"]);
    let call = |script: Script, n: usize| script.call(["grep", "exec"][n / 40], json!({"n": n}));
    rig.on("a", [(0..80).fold(Script::new(), call).text("Nothing found.")]);
    let builder = rig.builder().tool(spec("grep"), |_| async { Ok(ToolOutput::error("exit code 1")) });
    let deny_exec = |call: Invocation| async move {
        if call.name() == "exec" { Verdict::Deny("no".into()) } else { Verdict::Allow }
    };
    assert_eq!(steps(&builder.tool_guard(deny_exec).build().unwrap().run("hi").await.unwrap()), ["a pi success"]);
}

#[cfg(feature = "tool-schemas")]
#[tokio::test(start_paused = true)]
async fn a_slip_with_one_reading_is_taken_as_meant_and_any_other_is_sent_back() {
    let schema = json!({
        "type": "object",
        "properties": {
            "count": {"type": "integer"},
            "label": {"type": "string"},
            "either": {"type": ["string", "number"]},
            "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        },
        "$defs": {"row": {"type": "object", "properties": {"on": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}}},
    });
    let rows: [(&str, Value, Result<Value, &str>); 9] = [
        (" save\n", json!({}), Ok(json!({}))),
        ("functions.save:0", json!({}), Ok(json!({}))),
        ("save", json!(r#"{"count": 2}"#), Ok(json!({"count": 2}))),
        (
            "save",
            json!({"count": "2", "label": "3", "either": "4"}),
            Ok(json!({"count": 2, "label": "3", "either": "4"})),
        ),
        ("save", json!({"rows": r#"[{"on": "true"}]"#}), Ok(json!({"rows": [{"on": true}]}))),
        ("save", json!({"count": "2.5"}), Err("/count")),
        ("save", json!({"label": 7}), Err("/label")),
        ("save", json!(r#"{"count": -}"#), Err("not JSON")),
        ("store", json!({}), Err("These are the tools: exec, read, save.")),
    ];
    for (name, arguments, expected) in rows {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::new().call(name, arguments).text("done")]);
        let echo = |call: Invocation| async move { Ok(ToolOutput::text(call.arguments().to_string())) };
        let runtime = rig.builder().tool(ToolSpec::new("save", "Saves.", schema.clone()), echo).build().unwrap();
        let result = runtime.run("hi").await.unwrap();
        let (call, text) = (result.messages[1].calls().next().unwrap(), results(&result).remove(0));
        match expected {
            Ok(meant) => {
                assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), meant);
                assert_eq!((&*call.name, &call.arguments), ("save", &meant));
            }
            Err(advice) => assert!(text.contains(advice), "{text}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_written_as_text_is_never_shown_and_goes_back_to_the_model() {
    for markup in [
        r#"<tool_call>{"name": "exec", "arguments": {}}</tool_call>"#,
        "<function=exec>\n<parameter=seconds>1</parameter>\n</function>",
        r#"[TOOL_CALLS]exec[ARGS]{}"#,
        r#"<function_calls><invoke name="exec"></invoke></function_calls>"#,
        r#"{"name": "exec", "parameters": {}}"#,
        "[ {\n  \"name\": \"exec\", \"arguments\": {}}]",
        r#"{"type": "function", "name": "exec", "parameters": {}}"#,
        "<|channel|>commentary to=functions.exec<|message|>{}",
    ] {
        let rig = Rig::new(&["a", "b"]);
        let by_char = markup.chars().fold(Script::new(), |script, c| script.text(c));
        rig.on("a", [by_char.clone(), exec().text("done"), by_char]);
        let (events, result) = drain(rig.runtime().stream("hi").unwrap()).await;
        assert_eq!((&*screen(&events), steps(&result), rig.runs().len()), ("done", vec!["a pi success".into()], 1));
        assert!(lines(&rig.pi.attempts()[1].messages)[2].contains("as text"), "{markup}");

        let stubborn = drain(rig.runtime().stream("hi").unwrap()).await.1;
        assert_eq!(steps(&stubborn), ["a pi failed tool_failures", "b pi success"]);
    }
}

#[tokio::test(start_paused = true)]
async fn markup_beside_a_real_call_is_not_shown_either() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::answer("Looking.\n<function=read></function>").call("exec", json!({})).text("done")]);
    let (events, result) = drain(rig.runtime().stream("hi").unwrap()).await;
    assert_eq!(
        (&*screen(&events), &*lines(&result.messages)[1], rig.runs().len()),
        ("Looking.\ndone", "assistant: Looking.\n", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_speaks_of_markup_is_an_answer() {
    for answer in [
        "Write `<tool_call>` around it, as in:\n```\n<tool_call>{\"name\": \"exec\"}</tool_call>\n```",
        "Some models print <tool_call> tags in their replies, which a server then parses.",
        r#"{"name": "Ada", "arguments": 2}"#,
        "Qwen emits <tool_call> tags to read or write files.",
        "[1] is a list",
        "a <tool",
    ] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [answer.chars().fold(Script::new(), |script, c| script.text(c))]);
        let (events, result) = drain(rig.runtime().stream("hi").unwrap()).await;
        assert_eq!((&*screen(&events), &*result.final_response), (answer, answer));
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_draws_a_note_the_third_time_and_ends_the_attempt_the_tenth() {
    for (period, settings, noted_from, runs) in [
        (1, json!({}), Some(2), 10),
        (3, json!({}), Some(6), 28),
        (1, json!({"warnAt": 2, "stopAt": 4}), Some(1), 4),
        (1, json!({"enabled": false}), None, 40),
    ] {
        let mut rig = Rig::new(&["a", "b"]);
        rig.json["tools"]["loopDetection"] = settings;
        rig.on(
            "a",
            [(0..40).fold(Script::new(), |script, n| script.call("exec", json!({"n": n % period}))).text("end")],
        );
        let result = rig.runtime().run("hi").await.unwrap();
        assert_eq!(results(&result).iter().position(|text| text.contains("same result")), noted_from);
        assert_eq!((rig.runs().len(), result.tags.fallback_reason), (runs, noted_from.map(|_| Reason::ToolLoop)));
        assert_eq!(result.status, Status::Success);
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_check_after_each_new_edit_is_no_loop() {
    let rig = Rig::new(&["a"]);
    let round = |script: Script, n| script.call("exec", json!({"edit": n})).call("read", json!({}));
    rig.on("a", [(0..45).fold(Script::new(), round).text("done")]);
    let result = rig.runtime().run("hi").await.unwrap();
    assert_eq!(steps(&result), ["a pi success"]);
    assert!(results(&result).iter().all(|text| text == "result-4711"));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_takes_over_is_held_back_once_from_each_action() {
    let rig = Rig::new(&["a", "b"]);
    let done = [("pay", json!({"to": "x", "sum": 5})), ("mail", json!({})), ("put", json!({})), ("look", json!({}))];
    rig.on("a", [Script::new().calls(done).fail(fail(Reason::ServerError))]);
    let pay = || ("pay", json!({"sum": 5.0, "to": "x"}));
    let again = Script::new().calls([pay(), pay(), ("put", json!({})), ("look", json!({}))]);
    rig.on("b", [again.calls([pay()]).text("done")]);
    let (builder, timeline) = Timeline::on(rig.builder());
    let results = results(&builder.build().unwrap().run("hi").await.unwrap());

    for held in &results[4..6] {
        assert!(
            held.contains("since: mail, put.") && held.contains("once more") && held.ends_with("pay done"),
            "{held}"
        );
    }
    assert_eq!(timeline.runs()[4..], ["put 4", "look 5", "pay 6"]);
}

#[tokio::test(start_paused = true)]
async fn a_native_action_is_held_back_too() {
    let mut rig = native_rig();
    rig.bind("a", "native", json!({"fallback": "self"}));
    let act = |output| Script::new().native("exec", json!({"command": "pay"}), Some(ToolOutput::text(output)));
    let native =
        ScriptedHarness::new("native", [act("paid").fail(fail(Reason::HarnessCrashed)), act("twice").text("ok")]);
    let results = results(&rig.builder().harness(native).build().unwrap().run("hi").await.unwrap());
    assert!(results[1].starts_with("[Not run again") && results[1].ends_with("paid"), "{results:?}");
}

#[tokio::test(start_paused = true)]
async fn a_tool_may_have_a_time_limit_and_may_end_the_turn() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [step(&["slow"]).calls([("close", json!({})), ("exec", json!({}))]).text("never asked")]);
    let builder = rig
        .builder()
        .tool(spec("slow").timeout(SECOND), |_| std::future::pending())
        .tool(spec("close"), |_| async { Ok(ToolOutput::text("closed").ending_turn("Goodbye.")) });
    let runtime = builder.build().unwrap();
    let (events, result) = drain(runtime.stream(ask("hi")).unwrap()).await;
    assert_eq!((result.status, &*result.final_response, &*screen(&events)), (Status::Success, "Goodbye.", "Goodbye."));
    assert!(results(&result)[0].contains("stopped after 1000 ms, and may have done"));
    assert_eq!((stored(&runtime).await.last().unwrap().as_str(), rig.runs().len()), ("assistant: Goodbye.", 1));
}

#[tokio::test(start_paused = true)]
async fn commentary_is_never_the_answer() {
    let rig = Rig::new(&["a", "b"]);
    let working = Script::new().commentary("Reading the logs").call("exec", json!({})).commentary("Counting logs");
    rig.on("a", [working.text("127."), Script::new().commentary("Let me see.")]);
    let runtime = rig.runtime();
    let (events, result) = drain(runtime.stream(ask("hi")).unwrap()).await;
    let said = events.iter().filter_map(|event| if let Event::Commentary(text) = event { Some(&**text) } else { None });
    assert_eq!(said.collect::<String>(), "Reading the logsCounting logs");
    assert_eq!((&*screen(&events), &*result.final_response), ("127.", "127."));
    assert_eq!(stored(&runtime).await[1], "assistant: Reading the logs");
    assert_eq!(steps(&runtime.run("hi").await.unwrap()), ["a pi failed planning_only", "b pi success"]);
}

#[tokio::test(start_paused = true)]
async fn a_steps_parts_are_kept_in_their_order_of_arrival() {
    let harness = Custom(|attempt: Attempt| async move {
        for word in ["one", "two"] {
            attempt.reasoning(word).await?;
            attempt.sign_reasoning(word)?;
            attempt.text(word).await?;
            attempt.mark_call()?;
        }
        attempt.call_tools(vec![ToolCall::new("1", "exec", json!({})), ToolCall::new("2", "read", json!({}))]).await?;
        attempt.text("done").await
    });
    let result = native_rig().builder().harness(harness).build().unwrap().run("hi").await.unwrap();
    let parts = result.messages[1].parts().iter().map(|part| match part {
        Part::Reasoning(block) => format!("thought {}", block.text),
        Part::Text(text) => text.clone(),
        Part::Call(call) => call.name.clone(),
        other => panic!("{other:?}"),
    });
    assert_eq!(parts.collect::<Vec<_>>(), ["thought one", "one", "exec", "thought two", "two", "read"]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_a_harness_groups_are_one_step() {
    let mut rig = native_rig();
    rig.json["failover"]["limits"]["steps"] = json!(2);
    let harness = Custom(|attempt: Attempt| async move {
        let step = attempt.model_step();
        for n in 0..5 {
            attempt.call_tools(vec![ToolCall::new("", "nothing", json!({"n": n}))]).await?;
        }
        drop(step);
        attempt.text("done").await
    });
    assert_eq!(steps(&rig.builder().harness(harness).build().unwrap().run("hi").await.unwrap()), ["a native success"]);
}

#[tokio::test(start_paused = true)]
async fn an_announced_action_is_in_doubt_whatever_ends_its_attempt() {
    for (seconds, reason) in [(600, Reason::Timeout), (5, Reason::Deadline)] {
        let harness = Custom(|attempt: Attempt| async move {
            let _announced = attempt.announce_native(ToolCall::new("c", "exec", json!({}))).await?;
            std::future::pending().await
        });
        let runtime = native_rig().builder().harness(harness).build().unwrap();
        let request = || ask("hi").idempotency_key("k").timeout(SECOND * seconds);
        let result = runtime.run(request()).await.unwrap();
        assert_eq!((result.status, result.stop_reason, result.debug_trace.len()), (Status::Partial, Some(reason), 1));
        assert!(stored(&runtime).await[2].contains("outcome unknown"));
        let repeat = runtime.run(request()).await.unwrap();
        assert_eq!((repeat.status, repeat.resumed), (Status::Partial, true));
    }
}

#[tokio::test(start_paused = true)]
async fn an_announced_action_that_is_refused_is_no_action() {
    let mut rig = native_rig();
    rig.json["tools"]["deny"] = json!(["exec"]);
    rig.bind("a", "native", json!({}));
    let harness = Custom(|attempt: Attempt| async move {
        let call = ToolCall::new("c", "exec", json!({}));
        let permission = attempt.announce_native(call.clone()).await?.ask(call).await?;
        assert!(matches!(permission, Permission::Refused(_)));
        Err(fail(Reason::ServerError))
    });
    let result = rig.builder().harness(harness).build().unwrap().run("hi").await.unwrap();
    let shown = ["user: hi", "call: exec", "result: The tool exec is not allowed here."];
    assert_eq!(lines(&result.messages), lines_of(&shown, "assistant: from b"));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_has_opened_a_thinking_block_may_be_silent() {
    for (seconds, outcome) in [(290, "a native success"), (310, "a native failed timeout")] {
        let harness = Custom(move |attempt: Attempt| async move {
            attempt.begin_thinking()?;
            sleep(SECOND * seconds).await;
            attempt.text("done").await
        });
        assert_eq!(
            steps(&native_rig().builder().harness(harness).build().unwrap().run("hi").await.unwrap())[0],
            outcome
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_turn_earns_its_retries_back_with_each_step() {
    let rig = Rig::new(&["a"]);
    let stumble = |n| Script::new().call("exec", json!({"n": n})).fail(fail(Reason::ServerError));
    rig.on("a", (0..98).map(stumble).chain([Script::answer("done")]));
    let (runtime, began) = (rig.runtime(), Instant::now());
    let result = runtime.run("hi").await.unwrap();
    assert_eq!((result.status, rig.runs().len(), began.elapsed().is_zero()), (Status::Success, 98, true));
    assert_eq!(runtime.pauses().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn text_before_a_refused_call_stays_in_a_partial_result() {
    let rig = Rig::new(&["a", "b"]);
    rig.on(
        "a",
        [Script::answer("Let me try. ").call("nothing", json!({})).text("Sorry").fail(fail(Reason::StreamCut))],
    );
    let runtime = rig.runtime();
    let (events, result) = drain(runtime.stream(ask("hi")).unwrap()).await;
    assert_eq!((result.status, &*result.final_response), (Status::Partial, "Let me try. Sorry"));
    assert_eq!((screen(&events), stored(&runtime).await.len()), (result.final_response, 2));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_output_cap_cuts_is_partial_unless_it_has_no_text() {
    let rig = Rig::new(&["a", "b"]);
    let cut = |script: Script| script.fail(fail(Reason::OutputLimit));
    rig.on("a", [cut(Script::answer("First, open the")), cut(Script::new().reasoning("Hm"))]);
    let runtime = rig.runtime();
    for replayed in [false, true] {
        let (events, result) = drain(runtime.stream(ask("hi").idempotency_key("k").accept_discard()).unwrap()).await;
        assert_eq!((result.status, result.stop_reason), (Status::Partial, Some(Reason::OutputLimit)));
        assert_eq!((&*screen(&events), &*result.final_response), ("First, open the", "First, open the"));
        assert_eq!((result.replayed, result.error_summary.is_some()), (replayed, true));
    }
    assert!(runtime.session("s").history().await.unwrap()[1].is_interrupted());
    assert_eq!(steps(&runtime.run("hi").await.unwrap()), ["a pi failed reasoning_only", "b pi success"]);
}

#[tokio::test(start_paused = true)]
async fn safe_mode_takes_no_markup_for_an_answer() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::answer(r#"<tool_call>{"name": "exec", "arguments": {}}</tool_call>"#)]);
    let result = rig.runtime().run("hi").await.unwrap();
    assert_eq!((result.status, &*result.final_response, result.tags.safe_mode), (remount::Status::Failed, "", true));
}

#[tokio::test(start_paused = true)]
async fn a_takeover_repeats_an_idempotent_call_under_its_id() {
    let (rig, ids) = (Rig::new(&["a", "b"]), Arc::new(std::sync::Mutex::new(Vec::new())));
    rig.on("a", [step(&["put"]).fail(fail(Reason::Auth))]);
    rig.on("b", [step(&["put"]).call("put", json!({})).text("done")]);
    let seen = ids.clone();
    let builder = rig.builder().tool(spec("put").idempotent(), move |call: Invocation| {
        seen.lock().unwrap().push(call.id().to_owned());
        async { Ok(ToolOutput::text("done")) }
    });
    builder.build().unwrap().run("hi").await.unwrap();
    let [first, repeated, meant_again] = &ids.lock().unwrap().clone()[..] else { panic!("it must run three times") };
    assert!(first == repeated && first != meant_again);
}
