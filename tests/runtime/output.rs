//! Output schemas and tool choice, which the runtime holds every harness to.

use remount::{
    Error, Message, Reason, Status, TurnRequest, Verdict,
    harness::{Manifest, OwnTools},
    store::MemoryStore,
    testing::{Script, ScriptedHarness},
    tool::{Invocation, ToolOutput, ToolSet, ToolSpec},
};
use serde_json::json;

use crate::support::*;

const GOOD: &str = r#"{"errors": 127}"#;
const BAD: &str = r#"{"errors": "many"}"#;

fn counting() -> TurnRequest {
    let schema = json!({"type": "object", "properties": {"errors": {"type": "integer"}}, "required": ["errors"]});
    ask("count").output_schema(schema)
}

fn last_told(rig: &Rig) -> String {
    rig.pi.attempts().pop().unwrap().messages.last().unwrap().text().into()
}

#[tokio::test(start_paused = true)]
async fn a_miss_goes_back_once_and_leaves_no_trace_in_the_history_or_on_the_screen() {
    for request in [counting(), counting().accept_discard()] {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [Script::answer("Counting.").call("read", json!({})).text(BAD), Script::answer(GOOD)]);
        let runtime = rig.runtime();
        let (events, result) = drain(runtime.stream(request).unwrap()).await;
        assert_eq!((steps(&result), result.output), (vec!["a pi success".into()], Some(json!({"errors": 127}))));
        assert!(last_told(&rig).contains(r#"at /errors, the value is not of type "integer""#), "{}", last_told(&rig));
        assert!(rig.pi.attempts()[0].system_prompt.as_ref().unwrap().contains(r#""integer""#));
        assert_eq!(screen(&events), format!("Counting.{GOOD}"));
        assert_eq!(stored(&runtime).await[3..], ["result: result-4711".into(), format!("assistant: {GOOD}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_miss_moves_to_the_next_model_which_sees_neither() {
    for request in [counting(), counting().accept_discard()] {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [Script::answer("Many."), Script::answer(BAD)]);
        rig.on("b", [Script::answer(GOOD)]);
        let (events, result) = drain(rig.runtime().stream(request).unwrap()).await;
        assert_eq!(steps(&result), ["a pi failed malformed_output", "b pi success"]);
        assert_eq!((&*screen(&events), &*last_told(&rig), result.messages.len()), (GOOD, "count", 2));
    }
}

#[tokio::test(start_paused = true)]
async fn no_turn_succeeds_without_output() {
    for answer in [BAD, "NO_REPLY", "{\"errors\": 1", "```json\n{\"errors\": 1}\n```\n```json\n{\"errors\": 2}\n```"] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::answer(answer)]);
        let result = rig.runtime().run(counting()).await.unwrap();
        assert_eq!((result.status, result.stop_reason), (Status::Failed, Some(Reason::MalformedOutput)), "{answer}");
        assert!(result.parse::<u8>().unwrap_err().to_string().contains("twice missed the output schema"));
    }
}

#[tokio::test(start_paused = true)]
async fn json_in_a_fence_is_taken_as_meant() {
    for answer in [format!("```json\n{GOOD}\n```"), format!("Here it is:\n```\n{GOOD}\n```\n"), format!("\n {GOOD}\n")]
    {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::answer(answer)]);
        let result = rig.runtime().run(counting()).await.unwrap();
        assert_eq!((result.output, rig.attempts_on("a")), (Some(json!({"errors": 127})), 1));
    }
}

#[cfg(feature = "typed")]
#[tokio::test(start_paused = true)]
async fn an_answer_that_the_type_refuses_is_a_miss() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Found {
        host: std::net::SocketAddr,
    }
    let rig = Rig::new(&["a"]);
    rig.on("a", [r#"{"host": "nowhere"}"#, r#"{"host": "10.0.0.1:80"}"#].map(Script::answer));
    let result = rig.runtime().run(ask("find").output::<Found>()).await.unwrap();
    assert_eq!(result.parse::<Found>().unwrap(), Found { host: ([10, 0, 0, 1], 80).into() });
    assert!(last_told(&rig).contains("host: invalid socket address"));
}

#[tokio::test(start_paused = true)]
async fn a_schema_holds_after_a_resume_by_hand_or_by_key_and_in_a_replay() {
    for by_key in [false, true] {
        let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
        rig.on("a", [exec(), Script::answer(BAD), Script::answer(GOOD)]);
        let gateway = || rig.builder().store(store.clone()).build().unwrap();
        let first =
            gateway().run(counting().tool_choice("exec").require_approval("*").idempotency_key("k")).await.unwrap();
        gateway().session("s").approve(&first.pending[0].id).await.unwrap();
        let repeat = || async { gateway().run(ask("count").temperature(0.5).idempotency_key("k")).await.unwrap() };
        let result = if by_key { repeat().await } else { gateway().session("s").resume().await.unwrap() };
        assert_eq!((result.output, rig.runs().len()), (Some(json!({"errors": 127})), 1));
        assert_eq!(repeat().await.first_result.unwrap().output, Some(json!({"errors": 127})));
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_nothing_could_honour_is_refused_at_once() {
    let runtime = Rig::new(&["a"]).runtime();
    for (request, cause) in [
        (ask("hi").output_schema(json!({"properties": {"n": {"type": "whole"}}})), "at /properties/n/type"),
        (ask("hi").output_schema(json!({"$ref": "https://schemas.invalid/a.json"})), "its schema is invalid"),
        (ask("hi").output_schema((0..200).fold(json!({}), |inner, _| json!({"items": inner}))), "recursion limit"),
        (ask("hi").temperature(f64::NAN), "temperature"),
        (ask("hi").output_schema(json!({"name": "x", "schema": {"type": "object"}})), "wrapper"),
        (ask("hi").top_p(1.5), "top_p"),
        (ask("hi").max_output_tokens(0), "output cap"),
        (ask("hi").stop(""), "stop sequence"),
    ] {
        let error = runtime.run(request).await.unwrap_err();
        assert!(matches!(&error, Error::InvalidRequest(why) if why.contains(cause)), "{error}");
    }
    assert!(stored(&runtime).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_forced_tool_comes_first_and_a_model_that_takes_over_is_free() {
    let rig = Rig::new(&["a", "b"]);
    let stubborn = Script::new().call("read", json!({})).call("exec", json!({})).call("read", json!({}));
    rig.on("a", [Script::answer("No need."), stubborn.fail(fail(Reason::Overloaded))]);
    let (events, result) = drain(rig.runtime().stream(ask("pay").tool_choice("exec")).unwrap()).await;
    assert_eq!(
        (steps(&result), screen(&events)),
        (vec!["a pi failed overloaded".into(), "b pi success".into()], "from b".into())
    );
    assert_eq!(Vec::from_iter(rig.runs().iter().map(Invocation::name)), ["exec", "read"]);
    assert_eq!(Vec::from_iter(result.messages.iter().take(4).map(Message::is_correction)), [false, true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_will_not_call_gives_way_to_one_that_will() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("b", [exec().text("Paid.")]);
    let result = rig.runtime().run(ask("pay").tool_choice("required")).await.unwrap();
    assert_eq!(steps(&result), ["a pi failed tool_failures", "b pi success"]);
    assert_eq!(lines(&result.messages), ["user: pay", "call: exec", "result: result-4711", "assistant: Paid."]);
}

#[tokio::test(start_paused = true)]
async fn a_denied_call_meets_the_choice() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().text("I may not.")]);
    let runtime = rig.builder().tool_guard(async |_| Verdict::Deny("no".into())).build().unwrap();
    assert_eq!(runtime.run(ask("pay").tool_choice("exec")).await.unwrap().final_response, "I may not.");
}

#[tokio::test(start_paused = true)]
async fn under_none_no_tool_runs_of_the_hosts_or_a_harnesss() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "native", json!({}));
    rig.json["tools"] = json!({"native": true});
    let script = exec().native("exec", json!({}), Some(ToolOutput::text("ran"))).text("Done.");
    let harness =
        ScriptedHarness::new("native", [script]).with_manifest(Manifest::default().own_tools(OwnTools::Gated));
    let result =
        rig.builder().harness(harness.clone()).build().unwrap().run(ask("hi").tool_choice("none")).await.unwrap();
    assert!(result.messages.iter().flat_map(Message::results).all(|result| result.is_error));
    assert_eq!((&*result.final_response, harness.attempts()[0].tools.len(), rig.runs().len()), ("Done.", 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_candidate_that_cannot_keep_the_choice_is_skipped_with_the_reason() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.bind("a", "opaque", json!({}));
    rig.json["tools"] = json!({"byProvider": {"b": {"deny": ["exec"]}}});
    rig.on("c", [exec().text("Paid.")]);
    let harness =
        ScriptedHarness::new("opaque", [exec()]).with_manifest(Manifest::default().own_tools(OwnTools::Opaque));
    let result = rig.builder().harness(harness).build().unwrap().run(ask("pay").tool_choice("exec")).await.unwrap();
    assert_eq!(
        steps(&result),
        ["a opaque skipped missing_capability", "b pi skipped missing_capability", "c pi success"]
    );
    assert!(result.debug_trace[1].detail.as_ref().unwrap().contains("not offered exec"));
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_held_to_none_of_it() {
    let mut rig = Rig::new(&["a"]);
    rig.row("a")["contextWindow"] = 4000.into();
    rig.json["agents"]["defaults"]["instructions"] = "Rhyme.".into();
    let runtime = rig.runtime();
    let past = (0..40).flat_map(|_| [Message::user("word ".repeat(100)), Message::assistant("Yes.")]);
    runtime.session("s").append(&Vec::from_iter(past)).await.unwrap();
    rig.on("a", [Script::answer("They talked."), Script::answer(GOOD)]);
    assert!(runtime.run(counting()).await.unwrap().output.is_some());
    let attempts = rig.pi.attempts();
    let instructions = attempts[0].system_prompt.as_deref().unwrap();
    assert!(!instructions.contains("Rhyme") && !instructions.contains("JSON"), "{instructions}");
    assert!(attempts[1].messages[0].text().contains("They talked."));
}

#[tokio::test(start_paused = true)]
async fn formats_are_checked_and_an_optional_fields_fault_is_named() {
    let level = json!({"anyOf": [{"type": "string", "enum": ["low", "high"]}, {"type": "null"}]});
    let schema = json!({"properties": {"day": {"type": "string", "format": "date"}, "level": level}});
    let rig = Rig::new(&["a"]);
    rig.on("a", [r#"{"day": "next Tuesday", "level": "mid"}"#, r#"{"day": "2026-01-06"}"#].map(Script::answer));
    rig.runtime().run(ask("when").output_schema(schema)).await.unwrap();
    let told = last_told(&rig);
    assert!(told.contains(r#"at /day, the value is not a "date""#) && told.contains(r#""low" or "high""#), "{told}");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_fits_is_the_answer_whatever_it_looks_like() {
    for answer in [
        r#"{"name": "read", "parameters": {}}"#,
        r#"{"example": "<tool_call>{\"name\": \"exec\"}</tool_call>"}"#,
        "null",
    ] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [Script::answer(answer)]);
        let (runtime, request) = (rig.runtime(), ask("plan").output_schema(json!({"type": ["object", "null"]})));
        let (events, result) = drain(runtime.stream(request.idempotency_key("k")).unwrap()).await;
        assert_eq!((&*screen(&events), &result.output), (answer, &Some(serde_json::from_str(answer).unwrap())));
        assert_eq!(serde_json::from_value::<remount::AgentRunResult>(json!(result)).unwrap(), result);
    }
}

#[tokio::test(start_paused = true)]
async fn safe_mode_does_not_stand_in_for_a_required_call() {
    let result = Rig::new(&["a"]).runtime().run(ask("pay").tool_choice("exec")).await.unwrap();
    assert_eq!((result.status, steps(&result)), (Status::Failed, vec!["a pi failed tool_failures".into()]));
}

#[tokio::test(start_paused = true)]
async fn once_a_read_has_met_the_choice_a_model_without_that_tool_may_take_over() {
    let (mut rig, look) = (Rig::new(&["a", "b"]), |name| ToolSpec::named(name, "").read_only());
    rig.json["tools"] = json!({"byProvider": {"b": {"deny": ["*"]}}});
    let says_its_name = |call: Invocation| async move { Ok(ToolOutput::text(call.name())) };
    let tools = ToolSet::new().tool(look("a_b"), says_its_name).tool(look("a.b"), says_its_name);
    let shown = tools.specs().last().unwrap().name().to_owned();
    rig.on("a", [Script::new().call(&shown, json!({})).fail(fail(Reason::Overloaded))]);
    let result = rig.runtime().run(ask("look").tools(tools).tool_choice("a.b")).await.unwrap();
    assert_eq!(lines(&result.messages)[2..], ["result: a.b", "assistant: from b"]);
}
