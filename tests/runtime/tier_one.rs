use remount::{
    Failure, Reason, Runtime, Status, TurnError,
    testing::{Script, ScriptedHarness},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

fn bound(
    chain: &[&str],
    embedded: Value,
    scripts: impl IntoIterator<Item = Script>,
) -> (Rig, ScriptedHarness, Runtime) {
    let mut rig = Rig::new(chain);
    rig.bind("a", "native", embedded);
    let native = ScriptedHarness::new("native", scripts);
    let runtime = rig.builder().harness(native.clone()).build().unwrap();
    (rig, native, runtime)
}

#[tokio::test(start_paused = true)]
async fn each_mode_allows_what_its_table_row_says() {
    const CRASH: &str = "a native failed harness_crashed";
    let rows: [(Value, &[&str]); 5] = [
        (json!({"fallback": "pi", "retryCount": 2}), &[CRASH, CRASH, CRASH, "a pi success"]),
        (json!({"fallback": "pi", "retryCount": 0}), &[CRASH, "a pi success"]),
        (json!({"fallback": "self"}), &[CRASH, CRASH, "b pi success"]),
        (json!({"fallback": "none", "retryCount": 5}), &[CRASH, "b pi success"]),
        (json!({}), &[CRASH, "b pi success"]),
    ];
    for (embedded, expected) in rows {
        let (_, _, runtime) = bound(&["a", "b"], embedded, [Script::failure(Reason::HarnessCrashed)]);
        let began = Instant::now();
        assert_eq!(steps(&runtime.run("hi").await.unwrap()), expected);
        assert!(began.elapsed().is_zero(), "a retry waited while something was untried");
    }
}

#[tokio::test(start_paused = true)]
async fn the_builtin_stands_in_for_one_turn_after_a_disposal() {
    let scripts = [Script::new().stall(), Script::answer("native again")];
    let (_, native, runtime) = bound(&["a"], json!({"fallback": "pi", "retryCount": 0}), scripts);
    let tags = runtime.run(ask("one")).await.unwrap().tags;
    assert_eq!(
        (tags.harness_fallback, tags.model_fallback, tags.fallback_reason),
        (true, false, Some(Reason::Timeout))
    );
    assert_eq!((tags.original_harness_runtime.unwrap().as_str(), native.disposals()), ("native", 1));
    assert_eq!(runtime.run(ask("two")).await.unwrap().final_response, "native again");
}

#[tokio::test(start_paused = true)]
async fn what_cannot_get_better_is_not_retried() {
    for reason in [Reason::HarnessMissing, Reason::HarnessUnsupported] {
        let (_, native, runtime) = bound(&["a"], json!({"fallback": "pi", "retryCount": 3}), [Script::failure(reason)]);
        assert_eq!(runtime.run("hi").await.unwrap().final_response, "from a");
        assert_eq!(native.attempts().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn with_nothing_left_retries_back_off_and_the_harness_is_unavailable() {
    let (_, native, runtime) =
        bound(&["a"], json!({"fallback": "self", "retryCount": 3}), [Script::failure(Reason::ConnectFail)]);
    let began = Instant::now();
    let result = runtime.run("hi").await.unwrap();
    assert!(matches!(result.error, Some(TurnError::HarnessUnavailable(_))), "{result:?}");
    assert_eq!((native.attempts().len(), began.elapsed()), (4, SECOND * 4), "tier two must not add repeats");
    assert_eq!(runtime.pauses().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_relayed_provider_error_goes_to_tier_two() {
    for failure in
        [fail(Reason::RateLimit), fail(Reason::ConnectFail).relayed(), fail(Reason::Timeout).with_status(504)]
    {
        let (rig, native, runtime) = bound(&["a", "b"], json!({"fallback": "pi"}), [Script::new().fail(failure)]);
        assert_eq!(runtime.run("hi").await.unwrap().final_response, "from b");
        assert_eq!((native.attempts().len(), rig.attempts_on("a")), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_harness_that_claimed_the_turn_is_not_replaced() {
    let mut rig = Rig::new(&["a"]);
    rig.row("a")["embeddedHarness"] = json!({"fallback": "pi"});
    let eager = ScriptedHarness::new("eager", [Script::failure(Reason::HarnessCrashed)])
        .supporting(|_| remount::harness::Support::Priority(0));
    let result = rig.builder().harness(eager).build().unwrap().run("hi").await.unwrap();
    assert_eq!(steps(&result), ["a eager failed harness_crashed"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_a_crash() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.bind("a", "native", json!({}));
    let runtime = rig
        .builder()
        .harness(ScriptedHarness::from_fn("native", |_| std::panic::resume_unwind(Box::new(()))))
        .build()
        .unwrap();
    assert_eq!(steps(&runtime.run("hi").await.unwrap()), ["a native failed harness_crashed", "b pi success"]);
}

#[tokio::test(start_paused = true)]
async fn an_auth_failure_makes_one_session_skip_the_harness_for_a_while() {
    let (_, native, runtime) =
        bound(&["a"], json!({"fallback": "pi", "retryCount": 0}), [Script::failure(Reason::Auth)]);
    runtime.run(ask("one")).await.unwrap();
    assert_eq!(runtime.pauses().await.unwrap(), []);
    assert_eq!(steps(&runtime.run(ask("two")).await.unwrap()), ["a native skipped auth", "a pi success"]);
    runtime.run("another session").await.unwrap();
    assert_eq!(native.attempts().len(), 2);
    tokio::time::sleep(SECOND * 60).await;
    assert_eq!(steps(&runtime.run(ask("three")).await.unwrap())[0], "a native failed auth");
}

#[tokio::test(start_paused = true)]
async fn the_primary_model_is_never_skip_marked() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.bind("a", "native", json!({}));
    rig.bind("b", "native", json!({}));
    rig.json["failover"]["cooldownMs"] = json!([0]);
    let runtime =
        rig.builder().harness(ScriptedHarness::new("native", [Script::failure(Reason::Auth)])).build().unwrap();
    runtime.run(ask("one")).await.unwrap();
    assert_eq!(
        steps(&runtime.run(ask("two")).await.unwrap()),
        ["a native failed auth", "b native skipped auth", "c pi success"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_preflight_error_ends_the_chain_unless_it_is_scoped() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.bind("a", "native", json!({}));
    rig.bind("b", "native", json!({}));
    let scripts = [Script::failure(Reason::Preflight), Script::new().fail(Failure::harness_preflight("no workspace"))];
    let runtime = rig.builder().harness(ScriptedHarness::new("native", scripts)).build().unwrap();
    let ended = runtime.run("hi").await.unwrap();
    assert_eq!((ended.status, steps(&ended)), (Status::Failed, vec!["a native failed preflight".into()]));
    assert_eq!(
        steps(&runtime.run("hi").await.unwrap()),
        ["a native failed preflight", "b native skipped preflight", "c pi success"]
    );
}

#[tokio::test(start_paused = true)]
async fn tier_one_works_on_a_locked_model_and_before_tier_two() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.bind("a", "absent", json!({"fallback": "pi"}));
    rig.on("a", [Script::failure(Reason::ModelNotFound)]);
    let tier_one = ["a absent skipped harness_missing", "a pi failed model_not_found"];
    assert_eq!(steps(&rig.runtime().run("hi").await.unwrap()), [&tier_one[..], &["b pi success"]].concat());
    rig.row("a")["modelSelectionLocked"] = json!(true);
    assert_eq!(steps(&rig.runtime().run("hi").await.unwrap()), tier_one);
}

#[tokio::test(start_paused = true)]
async fn key_rotation_goes_on_when_the_builtin_cannot_stand_in() {
    for is_vetoed in [true, false] {
        let mut rig = Rig::new(&["a", "b"]);
        rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
        rig.keys("a", 2);
        let native = ScriptedHarness::new("native", [Script::failure(Reason::Auth), Script::answer("second key")]);
        let veto = |fallback: &remount::Fallback, _: &remount::TurnContext| match fallback.to.harness == "pi" {
            true => remount::Verdict::Deny("no".into()),
            false => remount::Verdict::Allow,
        };
        let unable = rig.pi.clone().supporting(|_| remount::harness::Support::no("not this api"));
        let builder = if is_vetoed { rig.builder().fallback_guard(veto) } else { rig.builder().builtin(unable) };
        let result = builder.harness(native).build().unwrap().run("hi").await.unwrap();
        let skips: &[_] = match is_vetoed {
            true => &["a pi a:0 skipped vetoed", "a pi a:1 skipped vetoed"],
            false => &["a pi skipped harness_unsupported"],
        };
        assert_eq!(steps(&result), [&["a native a:0 failed auth"], skips, &["a native a:1 success"]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn a_harness_that_has_itself_failed_claims_no_later_model() {
    for (reason, next) in [(Reason::HarnessCrashed, "b pi success"), (Reason::ServerError, "b eager success")] {
        let eager = ScriptedHarness::new("eager", [Script::failure(reason), Script::answer("still here")])
            .supporting(|_| remount::harness::Support::Priority(0));
        let result = Rig::new(&["a", "b"]).builder().harness(eager).build().unwrap().run("hi").await.unwrap();
        assert_eq!(steps(&result)[1], next);
    }
}

#[tokio::test(start_paused = true)]
async fn a_harness_without_room_is_passed_over_until_nothing_else_is_left() {
    let busy = || Script::new().fail(Failure::harness_busy("every process is in use"));
    let (rig, _, runtime) = bound(&["a", "b"], json!({}), [busy(), busy(), Script::answer("waited")]);
    assert_eq!(steps(&runtime.run(ask("one")).await.unwrap()), ["a native skipped overloaded", "b pi success"]);
    rig.on("b", [Script::failure(Reason::ServerError)]);
    assert_eq!(
        steps(&runtime.run(ask("two")).await.unwrap()),
        ["a native skipped overloaded", "b pi failed server_error", "a native success"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_builtins_other_keys_are_tried_after_a_busy_harness_has_crashed() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
    rig.keys("a", 2);
    rig.json["failover"]["maxProfileRotations"] = 0.into();
    rig.on("a", [throttled(60), Script::answer("from the second key")]);
    let busy = Script::new().fail(Failure::harness_busy("every process is in use"));
    let native = ScriptedHarness::new("native", [busy, Script::failure(Reason::HarnessCrashed)]);
    let result = rig.builder().harness(native).build().unwrap().run("hi").await.unwrap();
    assert_eq!(
        steps(&result),
        [
            "a native skipped overloaded",
            "a pi a:0 failed rate_limit",
            "a native a:1 failed harness_crashed",
            "a pi a:1 success"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_harness_that_has_crashed_and_been_replaced_gets_no_repeat_with_its_earlier_key() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
    rig.keys("a", 2);
    rig.on("a", [Script::failure(Reason::Auth), Script::answer("from the first key")]);
    let native = ScriptedHarness::new("native", [throttled(1), Script::failure(Reason::HarnessCrashed)]);
    let result = rig.builder().harness(native).build().unwrap().run("hi").await.unwrap();
    assert_eq!(
        steps(&result),
        [
            "a native a:0 failed rate_limit",
            "a native a:1 failed harness_crashed",
            "a pi a:1 failed auth",
            "a pi a:0 success"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_auto_model_whose_harness_was_busy_continues_where_the_turn_has_acted() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.bind("b", "pi", json!({}));
    rig.json["failover"]["continueOnOtherHarness"] = false.into();
    rig.on("b", [exec().fail(fail(Reason::BadRequest))]);
    let eager = ScriptedHarness::new("eager", [Script::new().fail(Failure::harness_busy("every process is in use"))])
        .supporting(|_| remount::harness::Support::Priority(1));
    let result = rig.builder().harness(eager).build().unwrap().run("hi").await.unwrap();
    assert_eq!(steps(&result), ["a eager skipped overloaded", "b pi failed bad_request", "a pi success"]);
}
