//! When a model counts as mostly failing, and whom a failure keeps away.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use remount::{
    AgentRunResult, AttemptOutcome, ErrorResponse, Failure, Reason, Runtime, Suppose, TurnRequest,
    store::MemoryStore,
    testing::{Script, ScriptedHarness},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{support::*, wrapper::Wrapper};

const HOUR: Duration = Duration::from_secs(3600);

/// On the chain `a`, `b`, the primary plays the script of the prompt's last letter: `F` fails, `.` answers.
fn rig_with(other: impl Fn(char) -> Script + Send + 'static) -> Rig {
    let mut rig = Rig::new(&["a", "b"]);
    rig.pi = ScriptedHarness::from_fn("pi", move |seen| {
        match seen.messages.iter().rev().find_map(|message| message.text().chars().last()).unwrap() {
            _ if seen.target.model == "b/m" => Script::answer("from b"),
            'F' => Script::failure(Reason::ServerError),
            '.' => Script::new().wait(SECOND * 4).text("from a"),
            letter => other(letter),
        }
    });
    rig
}

fn rig() -> Rig {
    rig_with(|letter| panic!("no script for {letter}"))
}

/// A turn on a new session.
fn of(tenant: impl ToString, letter: char) -> TurnRequest {
    TurnRequest::new(letter).tenant(tenant.to_string())
}

fn was_kept_away(result: &AgentRunResult) -> bool {
    result.debug_trace[0].outcome == AttemptOutcome::Skipped
}

async fn keeps_away(runtime: &Runtime, request: TurnRequest) -> bool {
    was_kept_away(&runtime.run(request).await.unwrap())
}

/// Runs a turn for each letter, one after another, each of another tenant.
async fn one_by_one(runtime: &Runtime, letters: &str) {
    for (tenant, letter) in letters.chars().enumerate() {
        runtime.run(of(tenant, letter)).await.unwrap();
    }
}

/// Starts 20 turns a second, each of another tenant. Tells which were kept from the primary.
async fn busily(runtime: &Runtime, letters: &str) -> Vec<bool> {
    let turn = async |(n, letter): (u32, char)| {
        sleep(SECOND * n / 20).await;
        keeps_away(runtime, of(n, letter)).await
    };
    join_all((0..).zip(letters.chars()).map(turn)).await
}

async fn pause_seconds(runtime: &Runtime) -> Vec<u64> {
    runtime.pauses().await.unwrap().iter().map(|pause| pause.until.unwrap().since(pause.since).as_secs()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_quiet_model_is_paused_by_three_in_a_row_or_six_of_ten() {
    for (letters, is_paused) in [("FFF", true), ("FF.FF.FF", true), ("FF.FF.F", false), ("F.F.F.F.F.F.F", false)] {
        let runtime = rig().runtime();
        one_by_one(&runtime, letters).await;
        assert_eq!(keeps_away(&runtime, of("next", '.')).await, is_paused, "{letters}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_under_way_outweighs_three_quick_failures() {
    assert_eq!(busily(&rig().runtime(), ".FFF.").await, [false; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_model_is_paused_only_when_over_half_of_many_turns_fail() {
    let kept_away = async |pattern: &str| busily(&rig().runtime(), &(".".repeat(100) + &pattern.repeat(20))).await;
    assert!(!kept_away("FFFFFF.........").await.contains(&true));
    assert!(!kept_away("F.F.F.F.F.F.F.").await.contains(&true));
    assert_eq!(kept_away("FFF.FF.FF.").await[200..], [true; 100]);
}

#[tokio::test(start_paused = true)]
async fn a_blip_pauses_no_busy_model_but_an_outage_soon_does() {
    let after = async |seconds: usize| {
        let letters = [".".repeat(100), "F".repeat(20 * seconds), ".".repeat(10)].concat();
        busily(&rig().runtime(), &letters).await.pop().unwrap()
    };
    assert_eq!((after(1).await, after(3).await), (false, true));
}

#[tokio::test(start_paused = true)]
async fn answers_on_other_gateways_break_a_gateways_run_of_failures() {
    let (rig, store) = (rig(), MemoryStore::new());
    let [unlucky, other] = [(); 2].map(|()| rig.builder().store(store.clone()).build().unwrap());
    for tenant in ["x", "y", "z"] {
        unlucky.run(of(tenant, 'F')).await.unwrap();
        assert_eq!(unlucky.pauses().await.unwrap(), []);
        one_by_one(&other, "..........").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_fails_again_after_a_good_probe_takes_the_next_step() {
    let runtime = rig().runtime();
    one_by_one(&runtime, "FFF").await;
    sleep(SECOND * 30).await;
    one_by_one(&runtime, ".").await;
    // One tenant has two of the failures, which is no reason to start again from the first step.
    let turn = async |(n, (tenant, letter)): (u32, (char, char))| {
        sleep(SECOND * n / 20).await;
        runtime.run(of(tenant, letter)).await.unwrap();
    };
    join_all((0..).zip("pqqrstu".chars().zip(".FFFFFF".chars())).map(turn)).await;
    assert_eq!(pause_seconds(&runtime).await, [60]);
    assert!(keeps_away(&runtime, of("next", '.')).await);
}

#[tokio::test(start_paused = true)]
async fn a_chance_run_after_a_pause_does_not_renew_it() {
    let runtime = rig().runtime();
    one_by_one(&runtime, "FFF").await;
    sleep(SECOND * 30).await;
    one_by_one(&runtime, ".").await;
    assert!(!busily(&runtime, "..FF.FF.FF...F..").await.contains(&true));
}

#[tokio::test(start_paused = true)]
async fn the_requests_or_the_hosts_own_failure_pauses_nothing() {
    let marks: [fn(Failure) -> Failure; 2] = [Failure::caused_by_request, Failure::caused_by_host];
    for reason in [Reason::RateLimit, Reason::Auth, Reason::Billing, Reason::ServerError, Reason::ConnectFail] {
        for mark in marks {
            let runtime = rig_with(move |_| Script::new().fail(mark(fail(reason)))).runtime();
            one_by_one(&runtime, "xxxxxx").await;
            assert_eq!(runtime.pauses().await.unwrap(), [], "{reason}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_widens_from_a_session_to_its_tenant_to_all() {
    let runtime = rig().runtime();
    let avoids_a = async |request| {
        runtime.dry_run(request, |_| Suppose::Success).await.map(|it| was_kept_away(&it.result)).unwrap()
    };
    let kept_away = async || [avoids_a(of("noisy", '.')).await, avoids_a(of("other", '.')).await];
    for _ in 0..3 {
        // By then the session has returned from its fallback.
        sleep(SECOND * 30).await;
        runtime.run(of("noisy", 'F').session("s")).await.unwrap();
    }
    assert_eq!((pause_seconds(&runtime).await, kept_away().await), (vec![30], [false, false]));
    for (tenant, expected) in [("noisy", [true, false]), ("second", [true, true])] {
        for _ in 0..3 {
            runtime.run(of(tenant, 'F')).await.unwrap();
        }
        assert_eq!(kept_away().await, expected, "{tenant}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenants_pause_ends_when_others_do_well_and_not_while_they_fail_too() {
    for (others, stays) in [(".", false), ("F.", true)] {
        let runtime = rig().runtime();
        for _ in 0..3 {
            runtime.run(of("large", 'F')).await.unwrap();
        }
        one_by_one(&runtime, others).await;
        assert_eq!(keeps_away(&runtime, of("large", '.')).await, stays, "{others}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_402_or_403_pauses_the_key_for_all_once_a_second_tenant_meets_it() {
    for (reason, status, needs_two) in
        [(Reason::Billing, 402, true), (Reason::Auth, 403, true), (Reason::Auth, 401, false)]
    {
        let runtime = rig_with(move |_| Script::new().fail(fail(reason).with_status(status))).runtime();
        runtime.run(of("first", 'x')).await.unwrap();
        assert!(keeps_away(&runtime, of("first", '.')).await);
        assert_eq!(keeps_away(&runtime, of("second", 'x')).await, !needs_two, "{status}");
        assert!(keeps_away(&runtime, of("third", '.')).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_behind_a_harness_pauses_the_model_unless_the_builtin_then_answers() {
    for (fallback, hung, last) in [("none", 3, "from b"), ("pi", 5, "from a")] {
        let (mut rig, native) = (rig(), ScriptedHarness::new("native", [Script::new().stall()]));
        rig.bind("a", "native", json!({"fallback": fallback, "retryCount": 0}));
        let runtime = rig.builder().harness(native.clone()).build().unwrap();
        one_by_one(&runtime, "....").await;
        assert_eq!(runtime.run(of("last", '.')).await.unwrap().final_response, last);
        assert_eq!(native.attempts().len(), hung, "{fallback}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_drip_or_a_break_after_the_first_token_is_failing() {
    let drip = (0..30).fold(Script::new(), |script, _| script.text("drop ").wait(SECOND * 30));
    for script in [drip, Script::answer("half").wait(SECOND).fail(fail(Reason::StreamCut))] {
        let runtime = rig_with(move |_| script.clone()).runtime();
        one_by_one(&runtime, "xxx").await;
        assert_eq!(pause_seconds(&runtime).await, [30]);

        // The probe's first token lets nobody back.
        sleep(SECOND * 30).await;
        assert_eq!(busily(&runtime, "x...").await, [false, true, true, true]);
        assert_eq!(pause_seconds(&runtime).await, [60]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_spends_its_time_in_tools_is_no_drip() {
    let runtime = rig_with(|_| Script::new().call("exec", json!({"seconds": 900}))).runtime();
    one_by_one(&runtime, "xxx").await;
    assert_eq!(runtime.pauses().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn leftover_keys_are_tried_after_the_fallback_and_before_any_wait() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.keys("a", 6);
    rig.on("a", std::iter::repeat_n(throttled(2), 5).chain([Script::answer("the sixth")]));
    rig.on("b", [throttled(2)]);
    let began = Instant::now();
    let result = rig.runtime().run("hi").await.unwrap();
    assert_eq!(steps(&result)[3], "b pi failed rate_limit");
    assert_eq!((&*steps(&result)[6], began.elapsed()), ("a pi a:5 success", Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn spread_shares_sessions_among_keys_and_each_keeps_its_own() {
    let mut rig = Rig::new(&["a"]);
    rig.json["failover"]["keySelection"] = json!("spread");
    let mut keys_of_sessions = async |keys| {
        rig.keys("a", keys);
        let runtime = rig.runtime();
        let key = async |session: u32| {
            let result = runtime.run(TurnRequest::new("hi").session(session.to_string())).await.unwrap();
            result.debug_trace[0].profile.clone().unwrap()
        };
        join_all((0..90).map(key)).await
    };
    let (three, four) = (keys_of_sessions(3).await, keys_of_sessions(4).await);
    for key in ["a:0", "a:1", "a:2"] {
        assert!(three.iter().filter(|used| **used == key).count() >= 15, "{key}");
    }
    assert!(three.iter().zip(&four).all(|(before, after)| after == before || *after == "a:3"));
}

#[tokio::test(start_paused = true)]
async fn a_healthy_turn_writes_nothing_while_no_failure_is_on_record() {
    let link = Wrapper::new(MemoryStore::new());
    let runtime = rig().builder().store(link.clone()).build().unwrap();
    for _ in 0..2 {
        one_by_one(&runtime, ".....").await;
        busily(&runtime, &".".repeat(100)).await;
        assert_eq!(link.take_swaps(), []);
        one_by_one(&runtime, "F..........").await;
        assert_ne!(link.take_swaps(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fleet_with_quick_answers_neither_fights_over_the_record_nor_pauses_by_chance() {
    let (rig, link) = (rig_with(|_| Script::answer("at once")), Wrapper::new(MemoryStore::new()));
    let gateways = [(); 7].map(|()| rig.builder().store(link.clone()).build().unwrap());
    for (n, letter) in ("Fxxx".repeat(5) + &"FFFxxxxxxxxxxxxxxxxx".repeat(19)).chars().enumerate() {
        assert!(!keeps_away(&gateways[n % 7], of(n, letter)).await, "turn {n}");
        sleep(SECOND / 50).await;
    }
    let swaps = link.take_swaps().len();
    assert!(swaps <= 100, "{swaps} swaps for 400 turns");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_clock_stretches_no_pause_and_no_preference() {
    for wrong in [SystemTime::now() + HOUR * 24, SystemTime::now() + HOUR / 2, SystemTime::now() - HOUR / 2] {
        let (rig, store) = (rig(), MemoryStore::new());
        let gateway = |time| rig.builder().store(Wrapper::new(store.clone()).with_clock(time)).build().unwrap();
        let (wrong, right) = (gateway(wrong), gateway(SystemTime::now()));
        one_by_one(&wrong, "FF").await;
        wrong.run(ask("F")).await.unwrap();
        assert_eq!(pause_seconds(&wrong).await, [30]);
        sleep(SECOND * 30).await;
        assert_eq!(right.run(ask(".")).await.unwrap().final_response, "from a");
        assert_eq!(right.pauses().await.unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_is_not_judged_by_the_quick_ones_after_it() {
    let runtime = rig_with(|_| Script::new().wait(SECOND * 2).fail(fail(Reason::ServerError))).runtime();
    assert_eq!(busily(&runtime, "FS.......F").await, [false; 10]);
    assert_eq!(runtime.pauses().await.unwrap(), []);
    let late = async {
        sleep(SECOND * 3).await;
        keeps_away(&runtime, of("late", '.')).await
    };
    assert!(!tokio::join!(busily(&runtime, "FS.......F"), late).1);
}

#[tokio::test(start_paused = true)]
async fn errors_of_one_key_pause_no_model_that_another_key_reaches() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.keys("a", 2);
    rig.pi = ScriptedHarness::from_fn("pi", |seen| match seen.target.profile.as_ref().map(|it| it.as_str()) {
        Some("a:0") => Script::failure(Reason::ServerError),
        _ => Script::answer("ok"),
    });
    let runtime = rig.runtime();
    for tenant in 0..20 {
        assert_eq!(runtime.run(of(tenant, '.')).await.unwrap().used_model.unwrap(), "a/m");
    }
}

#[tokio::test(start_paused = true)]
async fn blips_with_good_turns_between_stay_at_the_first_step() {
    let runtime = rig().runtime();
    for _ in 0..3 {
        one_by_one(&runtime, "FFF").await;
        assert_eq!(pause_seconds(&runtime).await, [30]);
        sleep(SECOND * 30).await;
        one_by_one(&runtime, "..........").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_inside_a_stream_keeps_no_other_tenant_away() {
    let runtime = rig_with(|_| Script::new().fail(fail(Reason::Billing).with_status(200))).runtime();
    runtime.run(of("poor", 'B')).await.unwrap();
    assert!(!keeps_away(&runtime, of("other", '.')).await);
}

#[tokio::test(start_paused = true)]
async fn hangs_that_time_out_late_keep_no_turn_from_a_model_that_goes_on_answering() {
    for letters in ["x....".repeat(320), "x".repeat(100) + &".".repeat(1400)] {
        let runtime = rig_with(|_| Script::new().stall()).runtime();
        assert!(!busily(&runtime, &letters).await.contains(&true));
        assert_eq!(runtime.pauses().await.unwrap(), [], "after the traffic has stopped");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_model_on_which_most_turns_hang_is_paused() {
    let runtime = rig_with(|_| Script::new().stall()).runtime();
    assert_eq!(busily(&runtime, &"xxx.xx.xx.".repeat(160)).await[1500..], [true; 100]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_in_words_that_are_not_known_keeps_others_away_only_once_a_second_tenant_meets_it() {
    for (status, kind, message, needs_two) in [
        (404, "not_found_error", "Nothing goes by that handle.", true),
        (401, "authentication_error", "This option is for partners.", true),
        (429, "rate_limit_error", "Not with so many attachments.", true),
        (429, "rate_limit_error", "last status: 429 Too Many Requests", true),
        (404, "not_found_error", "The model does not exist.", false),
        (401, "authentication_error", "Incorrect API key provided.", false),
        (429, "rate_limit_error", "Rate limit reached.", false),
    ] {
        let body = json!({"error": {"type": kind, "message": message}}).to_string();
        let failure = ErrorResponse::new(&body).with_status(status).with_header("retry-after", "20").classify();
        let runtime = rig_with(move |_| Script::new().fail(failure.clone())).runtime();
        runtime.run(of("first", 'x')).await.unwrap();
        assert!(keeps_away(&runtime, of("first", '.')).await);
        assert_eq!(keeps_away(&runtime, of("second", 'x')).await, !needs_two, "{message}");
        assert!(keeps_away(&runtime, of("third", '.')).await);
    }
}

#[tokio::test(start_paused = true)]
async fn one_tenants_odd_refusal_neither_lengthens_nor_renews_the_pause_of_all() {
    let odd = |status| ErrorResponse::new("No.").with_status(status).with_header("retry-after", "200").classify();
    let runtime = rig_with(move |letter| match letter {
        'x' => Script::new().fail(odd(429)),
        'y' => Script::new().fail(odd(404)),
        _ => Script::failure(Reason::RateLimit),
    })
    .runtime();
    one_by_one(&runtime, "xR").await;
    assert_eq!(pause_seconds(&runtime).await, [30]);
    sleep(SECOND * 30).await;
    runtime.run(of("odd", 'y')).await.unwrap();
    assert!(!keeps_away(&runtime, of("other", '.')).await);
}

/// `B` breaks after its first tool result, `L` after its second, and `T` gets past one.
fn rig_with_tools() -> Rig {
    rig_with(|letter| match letter {
        'B' => exec().fail(fail(Reason::StreamCut)),
        'L' => exec().call("exec", json!({"n": 2})).fail(fail(Reason::StreamCut)),
        _ => exec().text("from a"),
    })
}

#[tokio::test(start_paused = true)]
async fn a_model_that_keeps_breaking_after_a_tool_result_is_paused() {
    for (letters, is_paused) in
        [("BBB", true), ("TTBBB", true), ("BB.BB.BB", true), ("BBTBBTBB", false), ("LLLLLL", false)]
    {
        let runtime = rig_with_tools().runtime();
        one_by_one(&runtime, letters).await;
        assert_eq!(keeps_away(&runtime, of("next", '.')).await, is_paused, "{letters}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_jumps_back_stretches_no_preference_and_no_avoidance_of_a_harness() {
    for jump in [SECOND * 10, SECOND * 200, HOUR] {
        let (mut rig, store, time) = (rig(), MemoryStore::new(), SystemTime::now());
        let native = ScriptedHarness::new("native", [Script::failure(Reason::Auth), Script::answer("native")]);
        rig.bind("a", "native", json!({"fallback": "pi", "retryCount": 0}));
        let gateway = |time| {
            rig.builder().harness(native.clone()).store(Wrapper::new(store.clone()).with_clock(time)).build().unwrap()
        };
        let (before, after) = (gateway(time), gateway(time - jump));
        assert_eq!(before.run(ask("F")).await.unwrap().final_response, "from b");
        let status = before.session("s").status().await.unwrap();
        assert_eq!((status.model_override.as_deref(), status.skipped_harnesses.len()), (Some("b/m"), 1));

        let status = after.session("s").status().await.unwrap();
        assert_eq!((status.model_override, status.skipped_harnesses), (None, vec![]), "{jump:?}");
        assert_eq!(after.run(ask(".")).await.unwrap().final_response, "native");
    }
}
