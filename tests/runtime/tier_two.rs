use remount::{
    Compactor, Failure, Fallback, HostError, Media, Message, Reason, Status, TurnContext, TurnError, Usage, Verdict,
    async_trait, testing::Script,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_reason_tries_as_many_keys_as_its_category_says() {
    use Reason::*;
    let rows: [(&[Reason], usize, bool); 4] = [
        (&[RateLimit, Auth, Billing], 3, true),
        (&[Overloaded, ServerError, Timeout, ConnectFail, StreamCut], 2, true),
        (&[ModelNotFound, BadRequest, Unknown, ContextOverflow, Empty, MalformedOutput, ToolFailures], 1, true),
        (&[ContentPolicy, HostError], 1, false),
    ];
    for (reasons, keys, falls_back) in rows {
        for &reason in reasons {
            let mut rig = Rig::new(&["a", "b"]);
            rig.keys("a", 4);
            rig.on("a", [Script::failure(reason)]);
            let began = Instant::now();
            let result = rig.runtime().run("hi").await.unwrap();
            assert_eq!((rig.attempts_on("a"), result.status == Status::Success), (keys, falls_back), "{reason}");
            assert_eq!((result.tags.fallback_reason, began.elapsed().is_zero()), (Some(reason), true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_without_an_answer_is_named_for_what_it_did() {
    let rows = [
        (Script::new().text(" \n"), Reason::Empty),
        (Script::new().reasoning("Hm."), Reason::ReasoningOnly),
        (Script::new().reasoning("Hm.").plan("Look it up"), Reason::PlanningOnly),
    ];
    for (script, reason) in rows {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [script]);
        assert_eq!(rig.runtime().run("hi").await.unwrap().tags.fallback_reason, Some(reason));
    }
}

#[tokio::test(start_paused = true)]
async fn repeats_come_last_take_turns_and_back_off() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::failure(Reason::ServerError)]);
    rig.on("b", [Script::failure(Reason::Overloaded)]);
    let began = Instant::now();
    let result = rig.runtime().run("hi").await.unwrap();
    let order: String = result.debug_trace.iter().map(|entry| entry.model.provider().as_str()).collect();
    assert_eq!((order.as_str(), began.elapsed()), ("ababa", SECOND * 4));
    assert!(matches!(result.error, Some(TurnError::ModelsExhausted(_))));
    assert!(!result.error_summary.unwrap().contains(char::is_numeric));
}

#[tokio::test(start_paused = true)]
async fn a_short_stated_delay_is_waited_out_and_a_long_one_reported() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [throttled(5), Script::answer("now"), throttled(7200)]);
    let (runtime, began) = (rig.runtime(), Instant::now());
    assert_eq!((runtime.run("hi").await.unwrap().status, began.elapsed()), (Status::Success, SECOND * 5));
    let result = runtime.run("hi").await.unwrap();
    assert_eq!((result.retry_after_ms, result.debug_trace.len(), began.elapsed()), (Some(7_200_000), 1, SECOND * 5));
}

#[tokio::test(start_paused = true)]
async fn the_limits_bound_rotations_and_models() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.keys("a", 3);
    rig.json["failover"] = json!({"maxRetries": 1, "maxModelFallbacks": 1});
    rig.on("a", [Script::failure(Reason::Auth)]);
    rig.on("b", [Script::failure(Reason::ServerError)]);
    let expected =
        ["a pi a:0 failed auth", "a pi a:1 failed auth", "b pi failed server_error", "c pi skipped server_error"];
    let leftover = ["a pi a:2 failed auth"];
    assert_eq!(steps(&rig.runtime().run("hi").await.unwrap()), [&expected[..], &leftover].concat());
}

#[tokio::test(start_paused = true)]
async fn each_candidate_gets_its_own_key_and_usage_adds_up() {
    let rig = Rig::new(&["a", "b", "c"]);
    rig.on("a", [Script::new().usage(Usage::new(100, 1)).fail(fail(Reason::StreamCut))]);
    rig.on("b", [Script::failure(Reason::Unknown)]);
    rig.on("c", [Script::answer("done").usage(Usage::new(50, 9))]);
    let result = rig.runtime().run(ask("hi").instructions("one").instructions("two")).await.unwrap();
    assert_eq!(
        result.debug_trace.iter().map(|entry| entry.usage).collect::<Vec<_>>(),
        [Some(Usage::new(100, 1)), None, Some(Usage::new(50, 9))]
    );
    assert_eq!(result.token_usage, Usage::new(150, 10));
    for (seen, name) in rig.pi.attempts().into_iter().zip(["a", "b", "c"]) {
        assert_eq!(seen.credential.unwrap().expose(), format!("sk-secret-of-{name}"));
        assert_eq!(seen.system_prompt.as_deref(), Some("one\n\ntwo"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_host_can_veto_a_fallback_and_word_the_summary() {
    let rig = Rig::new(&["a", "abroad", "c"]);
    rig.on("a", [Script::failure(Reason::Auth)]);
    rig.on("c", [Script::failure(Reason::Billing)]);
    let residency = |fallback: &Fallback, _: &TurnContext| match fallback.to.model == "abroad/m" {
        true => Verdict::Deny("data must stay here".into()),
        false => Verdict::Allow,
    };
    let builder = rig
        .builder()
        .fallback_guard(residency)
        .error_summary(|result, _| format!("抱歉 {}", result.stop_reason.unwrap()));
    let result = builder.build().unwrap().run("hi").await.unwrap();
    assert_eq!(steps(&result), ["a pi failed auth", "abroad pi skipped vetoed", "c pi failed billing"]);
    assert_eq!(result.error_summary.unwrap(), "抱歉 billing");
}

#[tokio::test(start_paused = true)]
async fn a_veto_of_one_profile_leaves_the_others_to_be_tried() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.keys("a", 3);
    rig.keys("b", 2);
    rig.on("a", [Script::failure(Reason::Auth)]);
    let guard = |fallback: &Fallback, _: &TurnContext| match fallback.to.profile.as_ref().map(|id| id.as_str()) {
        Some("a:1" | "b:0") => Verdict::Deny("too dear".into()),
        _ => Verdict::Allow,
    };
    let result = rig.builder().fallback_guard(guard).build().unwrap().run("hi").await.unwrap();
    let on_a = ["a pi a:0 failed auth", "a pi a:1 skipped vetoed", "a pi a:2 failed auth"];
    assert_eq!(steps(&result), [&on_a[..], &["b pi b:0 skipped vetoed", "b pi b:1 success"]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_model_that_lacks_images_or_tools_is_skipped() {
    let mut rig = Rig::new(&["blind", "toolless", "c"]);
    rig.row("blind")["input"] = json!(["text"]);
    rig.row("toolless")["compat"] = json!({"supportsTools": false});
    let with_image = || remount::TurnRequest::new("look").media(Media::new("image/png", b"png"));
    let expected = ["blind pi skipped missing_capability", "toolless pi skipped missing_capability", "c pi success"];
    assert_eq!(steps(&rig.runtime().run(with_image()).await.unwrap()), expected);
    assert_eq!(rig.runtime().run(with_image().deny_tool("*")).await.unwrap().final_response, "from toolless");
}

fn long_history() -> Vec<Message> {
    (0..8)
        .flat_map(|n| [Message::user(format!("fact-{n} {}", "word ".repeat(400))), Message::assistant("Noted.")])
        .collect()
}

fn size(messages: &[Message]) -> usize {
    messages.iter().map(|message| message.text().len()).sum()
}

struct Counting;

#[async_trait]
impl Compactor for Counting {
    async fn summarize(&self, dropped: &[Message], _: usize, _: &TurnContext) -> Result<Option<String>, HostError> {
        Ok(Some(format!("{} messages went before", dropped.len())))
    }
}

/// Keeps the oldest turns, where the default keeps the newest.
struct KeepFirst(usize);

#[async_trait]
impl Compactor for KeepFirst {
    async fn rewrite(&self, history: &[Message], _: usize, _: &TurnContext) -> Result<Option<Vec<Message>>, HostError> {
        Ok(Some(history.get(..self.0).ok_or("too few messages")?.to_vec()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_may_rewrite_the_history_but_not_overrun_the_budget() {
    for (kept, first_fact) in [(2, "fact-0"), (10, "fact-4"), (99, "fact-7")] {
        let rig = Rig::new(&["a"]);
        let runtime = rig.builder().compactor(KeepFirst(kept)).build().unwrap();
        runtime.run(ask("Sum up.").history(long_history()).context_budget(1400)).await.unwrap();
        let view = rig.pi.attempts().remove(0).messages;
        assert!(view[0].text().contains(first_fact) && view.last().unwrap().text().ends_with("Sum up."), "{kept}");
        assert!(size(&view) <= 1400 * 4);
    }
}

#[tokio::test(start_paused = true)]
async fn an_overflow_halves_one_view_then_looks_for_a_larger_window() {
    let mut rig = Rig::new(&["a", "small", "large"]);
    for (name, window) in [("a", 8000), ("small", 8000), ("large", 9000)] {
        rig.row(name)["contextWindow"] = json!(window);
    }
    rig.on("a", [Script::failure(Reason::ContextOverflow)]);
    let runtime = rig.builder().compactor(Counting).build().unwrap();
    runtime.session("s").import(&long_history()).await.unwrap();
    let result = runtime.run(ask("Sum up.")).await.unwrap();
    let overflow = "a pi failed context_overflow";
    assert_eq!(steps(&result), [overflow, overflow, "small pi skipped context_overflow", "large pi success"]);
    let [whole, compacted, larger] = &rig.pi.attempts()[..] else { panic!() };
    assert!(size(&compacted.messages) * 2 <= size(&whole.messages));
    assert!(compacted.messages[0].text().contains("messages went before"));
    assert_eq!(compacted.messages.last(), whole.messages.last());
    assert_eq!(larger.messages, whole.messages);
    assert_eq!(runtime.session("s").history().await.unwrap()[..16], long_history());
}

#[tokio::test(start_paused = true)]
async fn the_window_that_a_server_states_is_the_one_to_beat() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.row("a")["contextWindow"] = json!(131_072);
    rig.row("b")["contextWindow"] = json!(128_000);
    rig.on("a", [Script::new().fail(fail(Reason::ContextOverflow).with_context_window(8192))]);
    assert_eq!(steps(&rig.runtime().run("hi").await.unwrap()), ["a pi failed context_overflow", "b pi success"]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_or_a_stated_window_bounds_the_view() {
    let mut rig = Rig::new(&["a"]);
    rig.json["agents"]["defaults"]["compaction"]["summarize"] = json!(false);
    rig.on(
        "a",
        [
            Script::answer("ok"),
            Script::new().fail(fail(Reason::ContextOverflow).with_context_window(2400)),
            Script::answer("ok"),
        ],
    );
    let runtime = rig.runtime();
    runtime.run(ask("one").history(long_history()).context_budget(3000)).await.unwrap();
    runtime.run(ask("two").session("other").history(long_history())).await.unwrap();
    let facts: Vec<_> = rig
        .pi
        .attempts()
        .iter()
        .map(|seen| seen.messages.iter().filter(|m| m.text().contains("fact-")).count())
        .collect();
    assert_eq!(facts, [2, 8, 1]);
}

#[tokio::test(start_paused = true)]
async fn compaction_ahead_of_an_overflow_is_reported_and_can_be_turned_off() {
    for (compactions, budget, shrinks) in [(1, None, true), (0, None, false), (0, Some(1200), true)] {
        let mut rig = Rig::new(&["a"]);
        rig.row("a")["contextWindow"] = json!(2000);
        rig.json["failover"]["maxCompactions"] = json!(compactions);
        rig.json["agents"]["defaults"]["compaction"]["summarize"] = json!(false);
        let request = budget.into_iter().fold(ask("hi").history(long_history()), remount::TurnRequest::context_budget);
        let predicted = rig.runtime().dry_run(request.clone(), |_| remount::Suppose::Success).await.unwrap().result;
        let omitted = rig.runtime().run(request).await.unwrap().debug_trace[0].omitted_tokens;
        assert_eq!(predicted.debug_trace[0].omitted_tokens, omitted);
        let left_out = size(&long_history()) + "hi".len() - size(&rig.pi.attempts()[0].messages);
        assert_eq!((left_out > 0, omitted.is_some()), (shrinks, shrinks));
        assert!(omitted.unwrap_or(0).abs_diff(left_out as u64 / 4) < 100, "{omitted:?} for {left_out} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn safe_mode_is_one_last_attempt_without_tools_or_history() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::failure(Reason::Auth)]);
    rig.on(
        "b",
        [Script::failure(Reason::BadRequest), exec().text("I can only talk."), Script::failure(Reason::BadRequest)],
    );
    let result = rig.runtime().run(ask("hi").history(long_history()).instructions("Be kind.")).await.unwrap();
    assert_eq!(
        (result.status, result.tags.safe_mode, result.stop_reason),
        (Status::Partial, true, Some(Reason::BadRequest))
    );
    assert_eq!(
        (result.final_response.as_str(), result.error_summary.is_some(), rig.runs().len()),
        ("I can only talk.", true, 0)
    );
    let last = rig.pi.attempts().pop().unwrap();
    assert_eq!(
        (lines(&last.messages), last.tools.len(), last.system_prompt.as_deref()),
        (vec!["user: hi".into()], 0, Some("Be kind."))
    );

    assert_eq!(rig.runtime().run("hi").await.unwrap().debug_trace.len(), 3, "it is not tried twice");
    rig.json["failover"]["safeMode"] = json!(false);
    assert_eq!(rig.runtime().run("hi").await.unwrap().debug_trace.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_secret_reaches_a_result_or_the_store() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::new().fail(Failure::new(Reason::Auth, "bad key sk-secret-of-a"))]);
    rig.on(
        "b",
        [Script::new().call("exec", json!({"key": "sk-secret-of-b"})).text("yours is sk-sec").text("ret-of-b, sk-")],
    );
    let runtime = rig.runtime();
    let (events, result) = drain(runtime.stream(ask("is sk-secret-of-a mine?")).unwrap()).await;
    assert_eq!(
        (screen(&events).as_str(), result.final_response.as_str()),
        ("yours is [redacted], sk-", "yours is [redacted], sk-")
    );
    let everything = format!("{events:?} {result:?} {:?} {runtime:?}", runtime.session("s").history().await);
    assert!(!everything.contains("sk-secret"), "{everything}");
    assert_eq!(rig.runs()[0].arguments()["key"], "sk-secret-of-b", "the tool gets what the model sent");
}
