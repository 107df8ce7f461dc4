//! Tools that come from a source or a request, odd tools, and calls whose outcome is unknown.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use remount::{
    Error, Event, HostError, Reason, Status, Suppose, TurnContext, TurnRequest, Verdict, async_trait,
    store::MemoryStore,
    testing::Script,
    tool::{Invocation, Tool, ToolOutput, ToolSet, ToolSource, ToolSpec},
};
use serde_json::json;

use crate::support::*;

fn spec(name: &str) -> ToolSpec {
    ToolSpec::named(name, "")
}

fn says_its_name() -> impl Tool {
    |call: Invocation| async move { Ok(ToolOutput::text(format!("ran {}", call.name()))) }
}

fn set(names: &[&str]) -> ToolSet {
    names.iter().fold(ToolSet::new(), |set, name| set.tool(spec(name), says_its_name()))
}

fn calling(tool: &str) -> Script {
    Script::new().call(tool, json!({}))
}

fn offered(rig: &Rig) -> Vec<String> {
    rig.pi.attempts().pop().unwrap().tools
}

#[tokio::test(start_paused = true)]
async fn each_turn_gets_its_own_tenants_and_its_requests_tools() {
    let rig = Rig::new(&["a"]);
    let of_tenant = |turn: &TurnContext| set(&[turn.policy().session().tenant().as_str()]);
    let runtime = rig.builder().tools(of_tenant).build().unwrap();
    runtime.run(ask("hi").tenant("acme").tool(spec("once"), says_its_name())).await.unwrap();
    assert_eq!(offered(&rig), ["exec", "read", "acme", "once"]);

    rig.on("a", [Script::new().calls(["acme", "once", "other"].map(|name| (name, json!({})))).text("Done.")]);
    let result = runtime.run(ask("hi").tenant("other")).await.unwrap();
    let results: Vec<_> = result.messages.iter().flat_map(|it| it.results()).map(|it| it.is_error).collect();
    assert_eq!((offered(&rig), results), (["exec", "read", "other"].map(String::from).into(), vec![true, true, false]));
}

#[tokio::test(start_paused = true)]
async fn a_requests_tool_passes_the_same_gate_and_runs_once_across_a_fallback() {
    let (rig, runs) = (Rig::new(&["a", "b"]), Arc::new(AtomicUsize::new(0)));
    rig.on("a", [calling("banned").call("guarded", json!({})).call("pay", json!({})).fail(fail(Reason::Overloaded))]);
    rig.on("b", [calling("pay").text("Paid.")]);
    let count = {
        let runs = runs.clone();
        Arc::new(move |_: Invocation| std::future::ready(Ok(ToolOutput::text(runs.fetch_add(1, SeqCst).to_string()))))
    };
    let tools =
        ["banned", "guarded", "pay"].into_iter().fold(ToolSet::new(), |set, it| set.tool(spec(it), count.clone()));
    let guard =
        async |call: Invocation| if call.name() == "guarded" { Verdict::Deny("no".into()) } else { Verdict::Allow };
    let runtime = rig.builder().tool_guard(guard).build().unwrap();
    let result = runtime.run(ask("pay").tools(tools).deny_tool("banned")).await.unwrap();
    assert_eq!((&*result.final_response, runs.load(SeqCst)), ("Paid.", 1));
}

#[tokio::test(start_paused = true)]
async fn a_request_cannot_stand_in_for_a_tool_of_the_runtime() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec().text("Done.")]);
    let result = rig.runtime().run(ask("hi").tools(set(&["exec"]))).await.unwrap();
    assert_eq!(rig.runs().len(), 1);
    assert_eq!(result.warnings, [r#"the tool "exec" is left out: another tool has that name"#]);
    assert!(matches!(rig.builder().tool(spec("exec"), says_its_name()).build(), Err(Error::Tool(_))));
}

#[tokio::test(start_paused = true)]
async fn odd_names_are_renamed_and_unusable_schemas_left_out() {
    let (rig, long) = (Rig::new(&["a"]), "x".repeat(70));
    let names = ["a.b", "a/b", "查询", "删除", &long, &format!("{long}y"), ""];
    let builder = names.into_iter().fold(rig.builder(), |builder, name| builder.tool(spec(name), says_its_name()));
    let broken = json!({"type": "object", "properties": {"n": {"minimum": "one"}}});
    let builder = builder.tool(ToolSpec::new("broken", "", broken), says_its_name());
    let runtime = builder.tool(ToolSpec::new("text", "", json!({"type": "string"})), says_its_name()).build().unwrap();
    runtime.run("hi").await.unwrap();
    let shown = offered(&rig).split_off(2);
    let is_plain = |name: &String| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    assert!(shown.len() == names.len() && shown[0] == "a_b" && shown.iter().all(is_plain), "{shown:?}");

    rig.on("a", [Script::new().calls(shown.iter().map(|name| (&**name, json!({})))).text("Done.")]);
    let result = runtime.run("hi").await.unwrap();
    let ran: Vec<_> = result.messages.iter().flat_map(|it| it.results()).map(|it| it.text.clone()).collect();
    assert_eq!(ran, names.map(|name| format!("ran {name}")), "a tool knows itself by the host's name");
    let warnings: Vec<_> = runtime.warnings().iter().map(ToString::to_string).collect();
    assert!(warnings.len() == names.len() + 2 && warnings[7].contains("at /properties/n/minimum"), "{warnings:#?}");
}

#[tokio::test(start_paused = true)]
async fn policy_knows_a_tool_by_either_name_and_by_its_group() {
    let rig = Rig::new(&["a"]);
    let tools = set(&["files.delete", "files.read"]).tool(spec("pay").group("billing"), says_its_name());
    let runtime = rig.builder().tools(tools).build().unwrap();
    for (request, expected) in [
        (ask("hi").deny_tool("files.delete").deny_tool("billing"), &["exec", "read", "files_read"][..]),
        (ask("hi").deny_tool("files_delete").allow_tool("files.*"), &["files_read"]),
        (ask("hi").allow_tool("billing"), &["pay"]),
        (ask("hi").allow_tool("b*"), &[]),
    ] {
        runtime.run(request).await.unwrap();
        assert_eq!(offered(&rig), expected);
    }
    rig.on("a", [calling("files_delete")]);
    assert_eq!(runtime.run(ask("hi").require_approval("files.delete")).await.unwrap().pending.len(), 1);
}

#[derive(Default)]
struct Source {
    fault: &'static str,
    dry_runs: AtomicUsize,
    shutdowns: AtomicUsize,
}

#[async_trait]
impl ToolSource for Source {
    async fn tools(&self, turn: &TurnContext) -> Result<ToolSet, HostError> {
        self.dry_runs.fetch_add(turn.is_dry_run().into(), SeqCst);
        match self.fault {
            "error" => Err("refused sk-secret-of-a".into()),
            "panic" => panic!("scripted"),
            "hang" => std::future::pending().await,
            _ => Ok(set(&["sound"])),
        }
    }

    async fn shut_down(&self) {
        self.shutdowns.fetch_add(1, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_costs_only_its_own_tools() {
    let (rig, sound) = (Rig::new(&["a"]), Arc::new(Source::default()));
    let faulty = ["error", "panic", "hang"].map(|fault| Source { fault, ..Source::default() });
    let runtime = faulty.into_iter().fold(rig.builder(), |it, source| it.tools(source)).tools(sound.clone());
    let runtime = runtime.build().unwrap();
    let result = runtime.run("hi").await.unwrap();
    assert_eq!((result.status, offered(&rig).len(), result.warnings.len()), (Status::Success, 3, 3));
    assert_eq!(result.warnings[0], "some tools are left out: refused [redacted]");

    let late = runtime.run(ask("hi").timeout(SECOND)).await.unwrap();
    assert_eq!((late.stop_reason, stored(&runtime).await.len()), (Some(Reason::Deadline), 0));
    assert_eq!(runtime.dry_run("hi", |_| Suppose::Success).await.unwrap().result.warnings, result.warnings);
    runtime.shutdown(SECOND).await;
    assert_eq!((sound.dry_runs.load(SeqCst), sound.shutdowns.load(SeqCst)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_turn_with_tools_of_its_own_resumes_only_with_them() {
    let (rig, store) = (Rig::new(&["a"]), MemoryStore::new());
    rig.on("a", [exec(), calling("own").text("Done.")]);
    let first = rig.builder().store(store.clone()).build().unwrap();
    let pending = first.run(ask("go").tools(set(&["own"])).require_approval("exec")).await.unwrap().pending;
    first.session("s").approve(&pending[0].id).await.unwrap();
    let refused = first.session("s").resume().await.unwrap();
    assert!(refused.error.unwrap().to_string().contains("tools of its own") && rig.runs().is_empty());

    let second = rig.builder().store(store).on_resume(|_, request| async { Ok(request.tools(set(&["own"]))) });
    let result = second.build().unwrap().session("s").resume().await.unwrap();
    assert_eq!(lines(&result.messages)[3..], ["call: own", "result: ran own", "assistant: Done."]);
}

#[tokio::test(start_paused = true)]
async fn a_subagent_has_its_parents_own_tools_and_contexts() {
    let (rig, parent) = (Rig::new(&["a"]), Arc::new(Mutex::new(None)));
    rig.on("a", [calling("own").text("Done.")]);
    let (runtime, seen) = (rig.runtime(), parent.clone());
    let own = move |call: Invocation| {
        *seen.lock().unwrap() = Some(call.turn().clone());
        std::future::ready(Ok(ToolOutput::default()))
    };
    let values = || {
        let turn = parent.lock().unwrap().clone().unwrap();
        (turn.get::<u8>().copied(), turn.get::<&str>().copied(), turn)
    };
    runtime.run(ask("go").tool(spec("own"), own).context(1_u8).context("first").context("second")).await.unwrap();
    let (number, word, turn) = values();
    assert_eq!((number, word), (Some(1), Some("second")));

    runtime.run(TurnRequest::new("go").context(2_u8).subagent_of(&turn)).await.unwrap();
    let (number, word, _) = values();
    assert_eq!((number, word), (Some(2), Some("second")));
}

#[tokio::test(start_paused = true)]
async fn a_profile_that_hides_every_tool_draws_a_warning() {
    let mut rig = Rig::new(&["a"]);
    rig.json["tools"] = json!({"profile": "messaging"});
    assert!(rig.runtime().warnings()[0].message().contains("hides every tool"));
    assert!(rig.runtime().run(ask("hi").tools(set(&["own"]))).await.unwrap().warnings[0].contains("alsoAllow"));
    rig.json["tools"]["alsoAllow"] = json!(["read"]);
    assert_eq!(rig.runtime().warnings(), []);
}

fn loses_its_connection() -> impl Tool {
    |_| async { Ok(ToolOutput::unknown("The connection broke.")) }
}

#[tokio::test(start_paused = true)]
async fn no_action_follows_a_call_whose_outcome_is_unknown() {
    let rig = Rig::new(&["a", "b"]);
    let step = Script::new().calls([("pay", json!({})), ("exec", json!({}))]);
    rig.on("a", [step.call("pay", json!({})).call("look", json!({})).fail(fail(Reason::Overloaded))]);
    let tools =
        ToolSet::new().tool(spec("pay"), loses_its_connection()).tool(spec("look").read_only(), says_its_name());
    let hides_it = async |_: Invocation, output: ToolOutput| ToolOutput::text(output.text);
    let runtime = rig.builder().tools(tools).result_middleware(&[], hides_it).build().unwrap();
    let result = runtime.run(ask("pay").idempotency_key("k")).await.unwrap();
    assert_eq!((result.status, result.stop_reason), (Status::Partial, Some(Reason::OutcomeUnknown)));
    assert_eq!((&*result.final_response, offered(&rig), rig.runs().len()), ("from b", vec!["look".into()], 0));
    let told: Vec<_> = result.messages.iter().flat_map(|it| it.results()).map(|it| &it.text[..8]).collect();
    assert_eq!(told, ["outcome ", "The call", "The call", "ran look"]);
    assert_eq!(runtime.run(ask("pay").idempotency_key("k")).await.unwrap().stop_reason, Some(Reason::Duplicate));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_of_a_harmless_call_bars_nothing() {
    for spec in [spec("lost").read_only(), spec("lost").idempotent()] {
        let rig = Rig::new(&["a"]);
        rig.on("a", [calling("lost").call("exec", json!({})).text("Done.")]);
        let result = rig.runtime().run(ask("go").tool(spec, loses_its_connection())).await.unwrap();
        assert_eq!((result.status, rig.runs().len()), (Status::Success, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn progress_comes_between_a_calls_start_and_end_and_events_read_back() {
    let (rig, kept) = (Rig::new(&["a", "b"]), Arc::new(Mutex::new(None::<Invocation>)));
    rig.on("a", [calling("slow").call("slow", json!({"again": true})).text("Lost").fail(fail(Reason::Overloaded))]);
    let slow = move |call: Invocation| {
        kept.lock().unwrap().replace(call.clone()).inspect(|earlier| earlier.progress("too late"));
        call.progress("half of sk-secret-of-a");
        std::future::ready(Ok(ToolOutput::text("done")))
    };
    let (mut events, result) =
        drain(rig.runtime().stream(ask("go").tool(spec("slow"), slow).accept_discard()).unwrap()).await;
    let of_tools = events.iter().filter_map(|event| match event {
        Event::ToolStarted(call) => Some(format!("{} starts", call.name)),
        Event::ToolProgress(progress) => Some(format!("{}: {}", progress.name, progress.text)),
        Event::ToolEnded(result) => Some(format!("{} ends", result.name)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(of_tools), ["slow starts", "slow: half of [redacted]", "slow ends"].repeat(2));

    events.push(Event::End(result.into()));
    assert_eq!(serde_json::from_str::<Vec<Event>>(&serde_json::to_string(&events).unwrap()).unwrap(), events);
}
