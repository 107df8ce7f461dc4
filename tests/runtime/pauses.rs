use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use futures::future::join_all;
use remount::{
    Event, OverrideSource, Reason, Runtime, SessionKey, Status, Timestamp, async_trait,
    store::{MemoryStore, Pause, PauseKey, Query, SessionLock, Store, StoreError, StoredSession},
    testing::Script,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn answers(runtime: &Runtime, turns: usize) -> Vec<String> {
    join_all((0..turns).map(|_| runtime.run("hi")))
        .await
        .into_iter()
        .map(|result| result.unwrap().final_response)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn one_turn_probes_when_the_pause_ends_and_then_all_return() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(20), Script::new().wait(SECOND).text("back")]);
    let store = MemoryStore::new();
    let [one, other] = [(); 2].map(|()| rig.builder().store(store.clone()).build().unwrap());
    one.run("hi").await.unwrap();
    sleep(SECOND * 19).await;
    let skipping = other.run("hi").await.unwrap();
    assert_eq!(steps(&skipping), ["a pi skipped rate_limit", "b pi success"]);
    assert_eq!(skipping.tags.fallback_reason, Some(Reason::RateLimit));

    sleep(SECOND * 2).await;
    let (here, there) = tokio::join!(answers(&one, 50), answers(&other, 50));
    assert_eq!(here.iter().chain(&there).filter(|answer| *answer == "back").count(), 1);
    assert_eq!(answers(&other, 3).await, ["back"; 3]);
    assert_eq!(one.pauses().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_probe_reopens_the_route_at_its_first_output() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(1), Script::answer("a long").wait(SECOND * 50).text(" answer"), Script::answer("back")]);
    let runtime = rig.runtime();
    runtime.run("hi").await.unwrap();
    sleep(SECOND).await;
    let _probe = runtime.stream("hi").unwrap();
    sleep(SECOND).await;
    assert_eq!(answers(&runtime, 1).await, ["back"]);
}

#[tokio::test(start_paused = true)]
async fn pauses_lengthen_with_failed_probes_but_not_with_turns_in_flight() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::new().wait(SECOND).fail(fail(Reason::Billing))]);
    let runtime = rig.runtime();
    for seconds in [30, 60, 300, 300] {
        answers(&runtime, 10).await;
        let pause = runtime.pauses().await.unwrap().remove(0);
        assert_eq!(pause.until.unwrap().since(pause.since), SECOND * seconds);
        sleep(SECOND * seconds).await;
    }
    assert_eq!(rig.attempts_on("a"), 10 + 3);
}

#[tokio::test(start_paused = true)]
async fn a_transient_failure_pauses_only_after_three_in_a_row() {
    let rig = Rig::new(&["a", "b"]);
    let down = Script::failure(Reason::ServerError);
    rig.on("a", [down.clone(), down.clone(), Script::answer("up"), down]);
    let runtime = rig.runtime();
    for _ in 0..10 {
        runtime.run("hi").await.unwrap();
    }
    assert_eq!(rig.attempts_on("a"), 6);
}

#[tokio::test(start_paused = true)]
async fn a_pause_covers_its_scope_and_no_more() {
    for (reason, sibling) in [
        (Reason::RateLimit, "a pi success"),
        (Reason::ModelNotFound, "a pi success"),
        (Reason::Auth, "a pi skipped auth"),
    ] {
        let rig = Rig::new(&["a", "b"]);
        rig.on("a", [Script::failure(reason), Script::answer("sibling")]);
        let result = rig.runtime().run(ask("hi").fallback("a/other").fallback("b/m")).await.unwrap();
        assert_eq!(steps(&result)[1], sibling, "{reason}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_pause_goes_unprobed_for_longer_than_the_interval() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(86_400), Script::answer("back")]);
    let runtime = rig.runtime();
    runtime.run("hi").await.unwrap();
    sleep(SECOND * 300).await;
    assert_eq!(answers(&runtime, 1).await, ["back"]);
}

#[tokio::test(start_paused = true)]
async fn with_everything_paused_one_turn_probes_and_the_others_await_its_verdict() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(100)]);
    rig.on("b", [Script::failure(Reason::RateLimit)]);
    let runtime = rig.runtime();
    runtime.run("hi").await.unwrap();

    rig.on("b", [Script::new().wait(SECOND).text("early")]);
    let results = join_all([(); 3].map(|()| async { (runtime.run("hi").await.unwrap(), Instant::now()) })).await;
    for (result, _) in &results {
        assert_eq!(steps(result), ["a pi skipped rate_limit", "b pi skipped rate_limit", "b pi success"]);
    }
    assert!(results[1..].iter().all(|(_, ended)| *ended >= results[0].1 + SECOND));
}

#[tokio::test(start_paused = true)]
async fn only_a_long_stated_delay_or_a_key_just_found_dead_ends_a_turn_unasked() {
    // The first failure, the seconds until the next turn, and how long that turn takes if it is let through.
    let rows = [
        (throttled(50), 10, None),
        (throttled(50), 47, Some(3)),
        (Script::failure(Reason::Auth), 1, None),
        (Script::failure(Reason::Auth), 6, Some(0)),
        (Script::failure(Reason::RateLimit), 0, Some(0)),
    ];
    for (failure, later, takes) in rows {
        let mut rig = Rig::new(&["a"]);
        rig.json["failover"]["maxRetries"] = json!(0);
        rig.on("a", [failure, Script::answer("back")]);
        let runtime = rig.runtime();
        runtime.run("hi").await.unwrap();
        sleep(SECOND * later).await;
        let began = Instant::now();
        let status = runtime.run("hi").await.unwrap().status;
        assert_eq!((status == Status::Success).then(|| began.elapsed().as_secs()), takes);
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_probe_finds_a_key_dead_only_if_it_is_refused_as_dead() {
    let (gone, busy) = (Reason::ModelNotFound, Reason::RateLimit);
    for (first, probe, next_turn) in
        [(gone, busy, Status::Success), (gone, gone, Status::Failed), (busy, gone, Status::Failed)]
    {
        let mut rig = Rig::new(&["a"]);
        rig.json["failover"]["maxRetries"] = json!(0);
        rig.on("a", [Script::failure(first), Script::failure(probe), Script::answer("back")]);
        let runtime = rig.runtime();
        runtime.run("hi").await.unwrap();
        sleep(SECOND * 10).await;
        runtime.run("hi").await.unwrap();
        assert_eq!(runtime.pauses().await.unwrap()[0].reason, probe);
        assert_eq!(runtime.run("hi").await.unwrap().status, next_turn, "{first}, then {probe}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_success_leaves_a_pause_but_a_new_key_or_a_clearing_ends_it() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::new().wait(SECOND * 5).text("slow"), Script::new().wait(SECOND).fail(fail(Reason::Auth))]);
    let runtime = rig.runtime();
    answers(&runtime, 2).await;
    rig.on("a", [Script::answer("back")]);
    assert_eq!(answers(&runtime, 1).await, ["from b"]);

    let old_key = rig.config();
    rig.provider("a")["apiKey"] = json!("sk-a-fresh-key");
    runtime.reload(rig.config());
    assert_eq!(answers(&runtime, 1).await, ["back"]);

    runtime.reload(old_key);
    assert_eq!(answers(&runtime, 1).await, ["from b"]);
    runtime.clear_pauses().await.unwrap();
    assert_eq!(answers(&runtime, 1).await, ["back"]);
}

#[tokio::test(start_paused = true)]
async fn a_session_keeps_to_its_fallback_then_returns_by_itself() {
    let rig = Rig::new(&["a", "b", "c"]);
    rig.on("a", [Script::failure(Reason::ServerError), Script::answer("back")]);
    rig.on("b", [Script::failure(Reason::Unknown)]);
    let runtime = rig.runtime();
    runtime.run(ask("one")).await.unwrap();
    sleep(SECOND * 20).await;
    let status = runtime.session("s").status().await.unwrap();
    assert_eq!(
        (status.model_override.as_deref(), status.model_override_source),
        (Some("c/m"), Some(OverrideSource::Auto))
    );
    assert_eq!(
        steps(&runtime.run(ask("two")).await.unwrap()),
        ["a pi skipped server_error", "b pi skipped server_error", "c pi success"]
    );

    sleep(SECOND * 10).await;
    let (events, result) = drain(runtime.stream(ask("three")).unwrap()).await;
    assert_eq!(steps(&result), ["a pi success"]);
    assert!(matches!(events.last(), Some(Event::Recovery(target)) if target.model == "a/m"));
    assert_eq!(runtime.session("s").status().await.unwrap().model_override, None);
}

#[tokio::test(start_paused = true)]
async fn an_override_is_only_a_preference() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::failure(Reason::ServerError), Script::answer("back")]);
    rig.on("b", [Script::answer("once"), Script::failure(Reason::ServerError)]);
    let runtime = rig.runtime();
    runtime.run(ask("one")).await.unwrap();
    assert_eq!(
        steps(&runtime.run(ask("two")).await.unwrap()),
        ["a pi skipped server_error", "b pi failed server_error", "a pi success"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_override_ends_with_the_pause_behind_it() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(200), Script::answer("back")]);
    let runtime = rig.runtime();
    runtime.run(ask("one")).await.unwrap();
    runtime.clear_pauses().await.unwrap();
    assert_eq!(runtime.run(ask("two")).await.unwrap().final_response, "back");
}

#[tokio::test(start_paused = true)]
async fn a_fallback_never_overwrites_the_users_choice() {
    let rig = Rig::new(&["a", "b", "c"]);
    rig.on("c", [throttled(10), Script::answer("chosen")]);
    let runtime = rig.runtime();
    let session = runtime.session("s");
    assert!(session.choose_model(Some("nowhere/m")).await.is_err());
    session.choose_model(Some("c/m")).await.unwrap();
    assert_eq!(runtime.run(ask("one")).await.unwrap().final_response, "from b");
    assert_eq!(session.status().await.unwrap().user_model.as_deref(), Some("c/m"));
    sleep(SECOND * 10).await;
    assert_eq!(runtime.run(ask("two")).await.unwrap().final_response, "chosen");

    session.lock_model(true).await.unwrap();
    rig.on("c", [Script::failure(Reason::Auth)]);
    assert_eq!(steps(&runtime.run(ask("three")).await.unwrap()), ["c pi failed auth"]);
}

#[tokio::test(start_paused = true)]
async fn a_credential_in_a_header_or_the_url_has_its_own_pauses() {
    type Entry = fn(&str) -> serde_json::Value;
    let entries: [Entry; 4] = [
        |key| json!({"baseUrl": "https://a.invalid", "headers": {"Authorization": format!("Bearer {key}")}}),
        |key| json!({"baseUrl": "https://a.invalid", "apiKey": "sk-the-same", "headers": {"x-relay-token": key}}),
        |key| json!({"baseUrl": format!("https://me:{key}@a.invalid")}),
        |key| json!({"baseUrl": format!("https://a.invalid/v1?key={key}")}),
    ];
    for entry in entries {
        let mut rig = Rig::new(&["a", "b"]);
        rig.on("a", [Script::failure(Reason::Auth), Script::answer("back")]);
        *rig.provider("a") = entry("old");
        let runtime = rig.runtime();
        runtime.run("hi").await.unwrap();
        rig.provider("a")["headers"]["x-title"] = json!("no credential");
        runtime.reload(rig.config());
        assert_eq!(answers(&runtime, 1).await, ["from b"]);

        *rig.provider("a") = entry("new");
        runtime.reload(rig.config());
        assert_eq!(answers(&runtime, 1).await, ["back"], "{}", entry("new"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_counts_once_and_the_steps_rise_only_with_time() {
    for failing in [Script::failure(Reason::ServerError), Script::answer("half").fail(fail(Reason::StreamCut))] {
        let mut rig = Rig::new(&["a"]);
        rig.json["failover"]["backoffMs"] = json!([0]);
        rig.on("a", [failing]);
        let runtime = rig.runtime();
        for _ in 0..2 {
            runtime.run("hi").await.unwrap();
        }
        assert_eq!((rig.attempts_on("a"), runtime.pauses().await.unwrap()), (2 * 4, vec![]));
        for seconds in [30, 60, 300] {
            for _ in 0..5 {
                runtime.run("hi").await.unwrap();
            }
            let pause = runtime.pauses().await.unwrap().remove(0);
            assert_eq!(pause.until.unwrap().since(pause.since), SECOND * seconds);
            sleep(SECOND * seconds).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_skip_in_which_nothing_failed_sets_no_override() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.row("a")["input"] = json!(["text"]);
    let runtime = rig.runtime();
    let with_image = ask("look").media(remount::Media::new("image/png", b"png"));
    assert_eq!(runtime.run(with_image).await.unwrap().final_response, "from b");
    assert_eq!(runtime.run(ask("and?")).await.unwrap().final_response, "from a");

    let with_key = rig.config();
    rig.provider("a")["apiKey"] = json!("${UNSET}");
    runtime.reload(rig.config());
    assert_eq!(runtime.run(ask("now?")).await.unwrap().final_response, "from b");
    runtime.reload(with_key);
    assert_eq!(runtime.run(ask("and now?")).await.unwrap().final_response, "from a");
}

#[tokio::test(start_paused = true)]
async fn a_skip_for_another_models_failure_names_that_model() {
    let causes = |result: remount::AgentRunResult| -> Vec<_> {
        result.debug_trace.iter().map(|entry| entry.caused_by.as_ref().map(ToString::to_string)).collect()
    };
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.on("a", [Script::failure(Reason::ServerError)]);
    rig.on("b", [Script::failure(Reason::Unknown)]);
    let runtime = rig.runtime();
    runtime.run(ask("one")).await.unwrap();
    assert_eq!(causes(runtime.run(ask("two")).await.unwrap()), [None, Some("a/m".into()), None]);

    rig.json["failover"] = json!({"maxModelFallbacks": 0, "maxRetries": 0});
    assert_eq!(causes(rig.runtime().run("hi").await.unwrap()), [None, Some("a/m".into()), Some("a/m".into())]);
}

#[tokio::test(start_paused = true)]
async fn status_does_not_claim_to_avoid_the_harness_of_the_next_turn() {
    let mut rig = Rig::new(&["a"]);
    let native = remount::testing::ScriptedHarness::new("native", [Script::failure(Reason::Auth)]);
    for (fallback, next, avoided) in [("none", "native", 0), ("pi", "pi", 1)] {
        rig.bind("a", "native", json!({"fallback": fallback}));
        let runtime = rig.builder().harness(native.clone()).build().unwrap();
        runtime.run(ask("hi")).await.unwrap();
        let status = runtime.session("s").status().await.unwrap();
        assert_eq!((status.harness, status.skipped_harnesses.len()), (Some(next.into()), avoided));
    }
}

/// Another gateway changes the record just before each swap whose bit is set, the lowest first.
#[derive(Debug)]
struct Contended(MemoryStore, AtomicU8);

#[async_trait]
impl Store for Contended {
    async fn lock(&self, session: &SessionKey) -> Result<Box<dyn SessionLock>, StoreError> {
        self.0.lock(session).await
    }

    async fn read(&self, session: &SessionKey, query: Query) -> Result<StoredSession, StoreError> {
        self.0.read(session, query).await
    }

    async fn pauses(&self, keys: &[PauseKey]) -> Result<Vec<Option<Pause>>, StoreError> {
        self.0.pauses(keys).await
    }

    async fn swap_pause(
        &self,
        key: PauseKey,
        expected: Option<&Pause>,
        new: Option<&Pause>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let bits = self.1.swap(self.1.load(Relaxed) >> 1, Relaxed);
        if let Some(mut changed) = expected.filter(|_| bits & 1 == 1).cloned() {
            changed.failures += 1;
            self.0.swap_pause(key, expected, Some(&changed), now).await?;
        }
        self.0.swap_pause(key, expected, new, now).await
    }

    async fn all_pauses(&self) -> Result<Vec<Pause>, StoreError> {
        self.0.all_pauses().await
    }

    async fn clear_pauses(&self) -> Result<(), StoreError> {
        self.0.clear_pauses().await
    }
}

#[tokio::test(start_paused = true)]
async fn no_lost_race_leaves_a_probe_claimed_and_not_made() {
    for lost_races in 0..64 {
        let (rig, store) = (Rig::new(&["a", "b"]), MemoryStore::new());
        // Both the key and the model get a pause, so a probe must claim two records.
        let reasons = [Reason::RateLimit, Reason::ServerError, Reason::ServerError, Reason::ServerError];
        let failures = reasons.map(|reason| Script::new().wait(SECOND).fail(fail(reason)));
        rig.on("a", failures.into_iter().chain([Script::answer("back")]));
        answers(&rig.builder().store(store.clone()).build().unwrap(), 4).await;
        sleep(SECOND * 31).await;

        let runtime = rig.builder().store(Contended(store, lost_races.into())).build().unwrap();
        assert_eq!(runtime.pauses().await.unwrap().len(), 2);
        assert_eq!(answers(&runtime, 1).await, ["back"], "{lost_races:#b}");
        assert_eq!(runtime.pauses().await.unwrap(), [], "{lost_races:#b}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_health_check_that_succeeds_ends_the_pause() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [throttled(20), Script::answer("back")]);
    let runtime = rig.runtime();
    runtime.run("hi").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(runtime.run(ask("hi").single_attempt()).await.unwrap().final_response, "back");
    assert_eq!(runtime.pauses().await.unwrap(), []);
}
