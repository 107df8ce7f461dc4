use remount::{
    Error, Reason, Status,
    testing::{Script, ScriptedHarness},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_running_turn_keeps_its_plan_through_a_reload() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::new().wait(SECOND * 5).fail(fail(Reason::Unknown))]);
    rig.on("b", [exec().text("done")]);
    let runtime = rig.runtime();
    let running = runtime.stream("hi").unwrap();
    sleep(SECOND).await;
    rig.json["agents"]["defaults"]["model"] = json!("b/m");
    rig.json["tools"]["deny"] = json!(["exec"]);
    runtime.reload(rig.config());
    assert_eq!((steps(&runtime.run("hi").await.unwrap()), rig.runs().len()), (vec!["b pi success".into()], 0));
    assert_eq!((running.result().await.debug_trace.len(), rig.runs().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_turn_follows_a_reload_unless_that_would_refuse_it() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.json["agents"]["list"] = json!([{"id": "main"}, {"id": "leaving"}]);
    rig.on("a", [Script::new().wait(SECOND * 5).text("from a")]);
    rig.on("b", [exec().text("from b")]);
    let runtime = rig.runtime();
    let turns = [ask("runs"), ask("waits"), ask("waits").agent("leaving")].map(|it| runtime.stream(it).unwrap());
    sleep(SECOND).await;
    rig.json["agents"] = json!({"defaults": {"model": "b/m"}});
    rig.json["tools"]["deny"] = json!(["exec"]);
    runtime.reload(rig.config());
    for (turn, answer) in turns.into_iter().zip(["from a", "from b", "from a"]) {
        assert_eq!(turn.result().await.final_response, answer);
    }
    assert_eq!(rig.runs().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_kill_switch_acts_at_once_outlasts_reloads_and_spares_strict_models() {
    let mut rig = Rig::new(&["a", "strict"]);
    rig.bind("a", "native", json!({}));
    rig.bind("strict", "native", json!({"fallback": "self"}));
    let native = ScriptedHarness::new("native", [Script::new().wait(SECOND * 5).text("native")]);
    let runtime = rig.builder().harness(native.clone()).build().unwrap();
    let running = runtime.stream("hi").unwrap();
    sleep(SECOND).await;
    assert!(matches!(runtime.disable_harness("natvie"), Err(Error::UnknownHarness(_))));
    assert!(matches!(runtime.enable_harness("natvie"), Err(Error::UnknownHarness(_))));
    assert!(matches!(runtime.disable_harness("openclaw"), Err(Error::InvalidRequest(_))));
    runtime.disable_harness("native").unwrap();
    runtime.reload(rig.config());
    assert_eq!(steps(&runtime.run("hi").await.unwrap()), ["a native skipped plugin_disabled", "a pi success"]);
    assert_eq!(runtime.run(ask("hi").model("strict/m")).await.unwrap().stop_reason, Some(Reason::PluginDisabled));
    assert_eq!((running.result().await.final_response.as_str(), native.disposals()), ("native", 1));
    runtime.enable_harness("native").unwrap();
    assert_eq!(runtime.run("hi").await.unwrap().final_response, "native");
}

#[tokio::test(start_paused = true)]
async fn shutdown_gives_a_grace_period_then_cancels_and_disposes() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::new().wait(SECOND * 3).text("in time"), Script::new().stall()]);
    let (runtime, began) = (rig.runtime(), Instant::now());
    let [quick, slow] = [(); 2].map(|()| runtime.stream("hi").unwrap());
    runtime.shutdown(SECOND * 5).await;
    assert_eq!((began.elapsed(), rig.pi.disposals()), (SECOND * 5, 1));
    assert_eq!(
        (quick.result().await.status, slow.result().await.stop_reason),
        (Status::Success, Some(Reason::Cancelled))
    );
    assert!(matches!(runtime.run("hi").await, Err(Error::ShuttingDown)));
}

#[tokio::test(start_paused = true)]
async fn warnings_and_the_harness_list_name_what_cannot_run() {
    let mut rig = Rig::new(&["a"]);
    rig.bind("a", "absent", json!({"fallback": "pi"}));
    rig.json["agents"]["defaults"]["model"]["fallbacks"] = json!(["nowhere/m", "groq/llama"]);
    let runtime = rig.runtime();
    let warnings = format!("{:?}", runtime.warnings());
    for cause in ["absent", "nowhere", "GROQ_API_KEY"] {
        assert!(warnings.contains(cause), "{cause} is not in {warnings}");
    }
    let absent = runtime.harnesses().remove(0);
    assert_eq!(
        (absent.id.as_str(), absent.label, absent.models[0].problem),
        ("absent", None, Some(Reason::HarnessMissing))
    );
}
