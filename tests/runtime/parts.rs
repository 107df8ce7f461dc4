//! The host's parts behind pointers, named files, and an agent's instructions.

use std::sync::Arc;

use remount::{
    Event, Media, Observer, Runtime, TurnContext, TurnRequest, Verdict,
    harness::AgentHarness,
    store::{MemoryStore, Store},
    testing::Script,
    tool::{Invocation, Tool, ToolGuard, ToolOutput, ToolSpec},
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_builder_takes_shared_and_boxed_parts() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::new().calls([("one", json!({})), ("two", json!({}))]).text("Done.")]);
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    let harness: Box<dyn AgentHarness> = Box::new(rig.pi.clone());
    let tool = || |_: Invocation| async { Ok(ToolOutput::text("ran")) };
    let (one, two): (Arc<dyn Tool>, Box<dyn Tool>) = (Arc::new(tool()), Box::new(tool()));
    let deny = async |call: Invocation| if call.name() == "two" { Verdict::Deny("no".into()) } else { Verdict::Allow };
    let guard: Box<dyn ToolGuard> = Box::new(deny);
    let observer: Arc<dyn Observer> = Arc::new(|_: &TurnContext, _: &Event| {});
    let builder = Runtime::builder(rig.config()).store(store.clone()).builtin(harness).tool_guard(guard);
    let builder =
        builder.observer(observer).tool(ToolSpec::named("one", ""), one).tool(ToolSpec::named("two", ""), two);
    builder.build().unwrap().run(ask("go")).await.unwrap();

    let other = rig.builder().store(store).build().unwrap();
    assert_eq!(stored(&other).await[3..5], ["result: ran", "result: The call to two was refused: no"]);
    assert_eq!(other.tenant("default").sessions(None, 9).await.unwrap().len(), 1, "optional duties are passed on");
}

#[tokio::test(start_paused = true)]
async fn a_file_keeps_its_name_and_the_model_is_told_it() {
    let (rig, file) = (Rig::new(&["a"]), Media::new("text/csv", b"a,b").named("sk-secret-of-a]\n.csv"));
    let runtime = rig.runtime();
    runtime.run(ask("sum").media(file)).await.unwrap();
    assert!(rig.pi.attempts()[0].messages[0].text().contains(r#"text/csv named "[redacted]]\n.csv":]"#));
    let history = runtime.session("s").history().await.unwrap();
    let remount::Part::Media(kept) = &history[0].parts()[1] else { panic!("{history:?}") };
    assert_eq!((kept.name(), kept.bytes()), (Some("[redacted]]\n.csv"), b"a,b".to_vec()));
}

#[tokio::test(start_paused = true)]
async fn an_agents_instructions_lead_on_every_model_and_replace_the_defaults() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.json["agents"]["defaults"]["instructions"] = "Be brief.".into();
    rig.json["agents"]["entries"] =
        json!({"main": {}, "poet": {"instructions": "Rhyme."}, "bare": {"instructions": ""}});
    rig.on("a", [Script::failure(remount::Reason::BadRequest)]);
    for (agent, expected) in
        [("main", "Be brief.\n\nIn French."), ("poet", "Rhyme.\n\nIn French."), ("bare", "In French.")]
    {
        rig.runtime().run(TurnRequest::new("hi").agent(agent).instructions("In French.")).await.unwrap();
        let attempts = rig.pi.attempts();
        assert!(attempts.iter().rev().take(2).all(|seen| seen.system_prompt.as_deref() == Some(expected)));
    }
}
