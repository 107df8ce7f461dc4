//! Selection, sessions, updates and faults, on agents that follow a script.

use remount::{Event, Media, PlanStep, Reason, Suppose, config::Thinking};
use serde_json::json;

use super::{
    HARNESS,
    fake::{Agent, heard, methods, prompts},
    plugin,
};
use crate::{
    rig::{ask, assert_cut, assert_failed},
    site::until,
};

#[tokio::test]
async fn it_is_unavailable_under_a_restricting_plan_unless_it_is_known_to_ask() {
    let mut rig = Agent::prompted().answer("Fine.").rig();
    rig.config["tools"] = json!({"deny": ["exec"]});
    let remedy = "set plugins.entries.agent.config.asksPermission to true";
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessUnsupported, remedy);
    rig.plugin()["asksPermission"] = json!("yes");
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessUnsupported, "config.asksPermission: invalid type");
    assert!(rig.site.started().is_empty());
    rig.plugin()["asksPermission"] = json!(true);
    rig.assert_answered(&rig.run_once("Hello.").await, "Fine.");
}

#[tokio::test]
async fn it_claims_nothing_and_refuses_only_overrides_that_must_not_be_ignored() {
    for (key, value, harness, warning) in [
        ("agentRuntime", json!("auto"), Some("pi"), None),
        ("headers", json!({"x-team": "a"}), Some("bound"), Some("does not apply headers.x-team")),
        ("params", json!({"seed": 1}), Some("bound"), Some("does not apply params.seed")),
        ("headers", json!({"x-relay-key": "a"}), None, Some("auth header")),
        ("request", json!({"proxy": {"url": "http://127.0.0.1:9"}}), None, Some("proxy")),
    ] {
        let mut rig = Agent::new().rig();
        rig.entry()[key] = value;
        let runtime = rig.runtime();
        let first = runtime.dry_run("Hello.", |_| Suppose::Success).await.unwrap().candidates.remove(0);
        let chosen = first.harness.map(|id| if id == "pi" { "pi" } else { "bound" });
        assert_eq!(chosen, harness, "{key}");
        assert!(warning.is_none_or(|words| runtime.warnings()[0].message().contains(words)), "{key}");
    }
}

#[tokio::test]
async fn the_key_and_endpoint_reach_it_under_the_configured_names() {
    let mut rig = Agent::prompted().answer("Fine.").rig();
    let (key, url) = (rig.provider.key(), rig.provider.url());
    rig.run_once("Hello.").await;
    let env = rig.site.read("env");
    assert!(env.contains(&format!("OPENAI_API_KEY={key}")) && env.contains(&format!("OPENAI_BASE_URL={url}/v1")));
    assert!(!env.contains("not-for-children"));

    rig.plugin()["apiKeyEnv"] = json!("ITS_KEY");
    rig.plugin()["baseUrlEnv"] = json!("ITS_URL");
    rig.run_once("Hello.").await;
    let env = rig.site.read("env");
    assert!(env.contains(&format!("ITS_KEY={key}")) && env.contains("ITS_URL=") && !env.contains("OPENAI_"));
}

#[tokio::test]
async fn an_endpoint_that_is_exempt_from_the_proxy_by_its_port_is_named_plainly() {
    for (exempt, is_named) in [("llm.invalid:8080", true), ("llm.invalid:8081", false)] {
        let mut rig = Agent::prompted().answer("Fine.").rig();
        rig.entry()["baseUrl"] = json!("http://llm.invalid:8080/v1");
        rig.plugin()["env"] = json!({"HTTP_PROXY": rig.provider.url(), "NO_PROXY": exempt});
        rig.assert_answered(&rig.run_once("Hello.").await, "Fine.");
        assert_eq!(rig.site.variable("NO_PROXY").split(',').any(|entry| entry == "llm.invalid"), is_named);
    }
}

#[tokio::test]
async fn it_logs_in_only_by_the_method_that_the_operator_named() {
    let refusal = json!({"code": -32000, "message": "Authentication required"});
    let asks = Agent::greeted(json!({})).hear().reply("error", refusal);
    let mut rig = asks.clone().serve(json!({})).serve(json!({"sessionId": "S"})).hear().answer("Fine.").rig();
    assert_failed(&rig.run_once("Hello.").await, Reason::Auth, "config.authMethod");
    rig.plugin()["authMethod"] = json!("api-key");
    rig.assert_answered(&rig.run_once("Hello.").await, "Fine.");
    assert!(heard(&rig).iter().any(|line| line["params"] == json!({"methodId": "api-key"})));
}

#[tokio::test]
async fn a_hung_start_and_another_protocol_version_are_named() {
    let mut rig = Agent::new().sh("while :; do sleep 1; done").rig();
    rig.config["failover"]["timeouts"]["connectMs"] = json!(100);
    assert_failed(&rig.run_once("Hello.").await, Reason::Timeout, "did not answer initialize within 100 ms");
    let rig = Agent::new().serve(json!({"protocolVersion": 2})).rig();
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessUnsupported, "version 2");
    let found = Agent::greeted(json!({})).rig();
    assert_eq!(found.runtime().check_harness(HARNESS).await, Ok(Some("fake 1.2".into())));
}

#[tokio::test]
async fn the_model_and_its_thinking_are_set_where_it_offers_them() {
    let select = |id, category, values: &[&str]| {
        let options: Vec<_> = values.iter().map(|value| json!({"value": value, "name": value})).collect();
        json!({"id": id, "name": id, "category": category, "type": "select", "currentValue": values[0], "options": options})
    };
    let options = [select("llm", "model", &["x", "mock/m"]), select("effort", "thought_level", &["low", "high"])];
    let opened = Agent::greeted(json!({})).serve(json!({"sessionId": "S", "configOptions": options}));
    let mut rig = opened.clone().serve(json!({})).serve(json!({})).hear().answer("Fine.").rig();
    rig.entry()["models"][0]["reasoning"] = json!(true);
    rig.assert_answered(&rig.run_once(ask("Hello.").thinking(Thinking::XHigh)).await, "Fine.");
    let set = |at: usize| ["configId", "value"].map(|field| heard(&rig)[at]["params"][field].clone());
    assert_eq!([set(2), set(3)], [["llm", "mock/m"], ["effort", "high"]]);

    let rig = opened.hear().reply("error", json!({"code": -32602, "message": "No such model"})).rig();
    assert_failed(&rig.run_once("Hello.").await, Reason::ModelNotFound, "No such model");

    let older = Agent::greeted(json!({})).serve(json!({"sessionId": "S", "models": {}}));
    let rig = older.serve(json!(null)).hear().answer("Fine.").rig();
    rig.assert_answered(&rig.run_once("Hello.").await, "Fine.");
    assert_eq!(heard(&rig)[2]["params"], json!({"sessionId": "S", "modelId": "m"}));
}

#[tokio::test]
async fn instructions_go_in_the_system_prompt_where_there_is_one() {
    let can = json!({"sessionCapabilities": {"systemPrompt": {}}});
    let rig = Agent::greeted(can).serve(json!({"sessionId": "S"})).hear().answer("Fine.").rig();
    rig.run_once(ask("Hello.").instructions("Be brief.")).await;
    assert_eq!(heard(&rig)[1]["params"]["systemPrompt"]["content"][0]["text"], "Be brief.");
    assert_eq!(prompts(&rig), ["Hello."]);
}

#[tokio::test]
async fn a_session_stays_warm_then_is_loaded_and_then_rebuilt() {
    let greeted = || Agent::greeted(json!({"loadSession": true}));
    let lives = [
        greeted().serve(json!({"sessionId": "S"})).hear().answer("a1").hear().answer("a2"),
        greeted().hear().say("a replay").reply("result", json!(null)).hear().answer("a3"),
        (greeted().hear().reply("error", json!({"code": -32002, "message": "Not found"})))
            .serve(json!({"sessionId": "S"}))
            .hear()
            .answer("a4"),
    ];
    let cases = lives.into_iter().zip(1..).map(|(life, start)| format!("{start}) {};;\n", life.script()));
    let mut rig = Agent::new().rig();
    let script = format!("case $(($(wc -l < \"$SITE/pids\"))) in\n{}esac", cases.collect::<String>());
    *rig.plugin() = plugin(&rig.site, &script);
    let runtime = rig.runtime();
    for turn in 1..=4 {
        rig.assert_answered(&runtime.run(ask(&format!("q{turn}"))).await.unwrap(), &format!("a{turn}"));
        if turn > 1 {
            rig.site.kill_latest();
            rig.site.assert_nothing_left().await;
        }
    }
    let prompts = prompts(&rig);
    assert_eq!(prompts[..3], ["q1", "q2", "q3"]);
    assert_eq!(["q1", "a1", "q2", "a2", "q3", "a3", "q4"].map(|words| prompts[3].matches(words).count()), [1; 7]);
    assert_eq!(methods(&rig).iter().filter(|method| *method == "session/load").count(), 2);
}

#[tokio::test]
async fn thoughts_plans_images_and_usage_are_passed_on_and_the_unknown_is_skipped() {
    let usage = json!({"inputTokens": 60, "cachedReadTokens": 40, "outputTokens": 10, "totalTokens": 110});
    let rig = Agent::prompted()
        .update("agent_thought_chunk", json!({"content": {"type": "text", "text": "Hm."}}))
        .update("plan", json!({"entries": [{"content": "Draw", "priority": "high", "status": "completed"}]}))
        .update("something_new", json!({}))
        .write(json!({"id": "r", "method": "fs/read_text_file", "params": {}}))
        .hear()
        .update("agent_message_chunk", json!({"content": {"type": "image", "mimeType": "image/png", "data": "AAAA"}}))
        .say("Drawn.")
        .reply("result", json!({"stopReason": "end_turn", "usage": usage}))
        .rig();
    let mut turn = rig.runtime().stream("Draw.").unwrap();
    let mut events = Vec::new();
    while let Some(event) = turn.next().await {
        events.push(event);
    }
    let Some(Event::End(result)) = events.last() else { panic!("{events:?}") };
    rig.assert_answered(result, "Drawn.");
    assert_eq!((result.token_usage.prompt, result.token_usage.cached, result.media.len()), (100, 40, 1));
    assert!(events.contains(&Event::Reasoning("Hm.".into())));
    assert!(events.contains(&Event::Plan(vec![PlanStep::new("Draw", true)])));
    assert_eq!(heard(&rig)[3]["error"]["code"], -32601);
}

#[tokio::test]
async fn an_image_is_never_dropped_from_a_prompt() {
    let request = ask("What is this?").media(Media::new("image/png", b"png"));
    assert_failed(&Agent::prompted().rig().run_once(request).await, Reason::MissingCapability, "image/png");
}

#[tokio::test]
async fn a_reply_that_the_output_cap_cuts_says_so() {
    assert_cut(&Agent::prompted().say("Begun").stop("max_tokens").rig().run_once("Hello.").await);
}

#[tokio::test]
async fn a_provider_whose_key_is_missing_is_not_served_by_its_login() {
    let mut rig = Agent::prompted().answer("Fine.").rig();
    rig.entry()["apiKey"] = "${UNSET_KEY}".into();
    assert_failed(&rig.run_once("Hello.").await, Reason::HarnessUnsupported, "own login");
}

#[tokio::test]
async fn stop_reasons_errors_and_garbage_get_their_reasons() {
    let error = |code: i32, message: &str| Agent::prompted().reply("error", json!({"code": code, "message": message}));
    for (agent, reason, words) in [
        (Agent::prompted().stop("refusal"), Reason::ContentPolicy, "refused"),
        (Agent::prompted().stop("max_turn_requests"), Reason::StepLimit, "its own limit"),
        (Agent::prompted().stop("cancelled"), Reason::HarnessCrashed, "by itself"),
        (Agent::prompted().stop("end_turn"), Reason::Empty, ""),
        (error(429, "Slow down"), Reason::RateLimit, "Slow down"),
        (error(-32603, "API Error: 529 Overloaded"), Reason::Overloaded, ""),
        (error(-32602, "Invalid params"), Reason::HarnessCrashed, "could not take the prompt"),
        (Agent::prompted().sh("echo 'Oh no'"), Reason::HarnessCrashed, "not JSON"),
        (Agent::prompted().update("agent_message_chunk", json!({})), Reason::HarnessCrashed, "in an update"),
        (Agent::prompted().sh("echo dying >&2; exit 7"), Reason::HarnessCrashed, "dying"),
        (Agent::prompted().sh("cat /dev/zero"), Reason::HarnessCrashed, "eventBytes"),
    ] {
        assert_failed(&agent.rig().run_once("Hello.").await, reason, words);
    }
}

#[tokio::test]
async fn a_flood_of_nothing_is_a_stall() {
    let mut rig = Agent::prompted().sh(r#"yes '{"method":"_noise"}'"#).rig();
    rig.config["failover"]["timeouts"]["firstOutputMs"] = json!(200);
    assert_failed(&rig.run_once("Hello.").await, Reason::Timeout, "no output");
}

#[tokio::test]
async fn an_agent_that_ignores_cancel_and_signals_is_killed() {
    let rig = Agent::prompted().hear().sh("while :; do sleep 1; done").rig();
    let turn = rig.runtime().stream("Hello.").unwrap();
    until("it has the prompt", || rig.site.read("heard").contains("session/prompt")).await;
    turn.cancel();
    assert_eq!(turn.result().await.stop_reason, Some(Reason::Cancelled));
    rig.site.assert_nothing_left().await;
    assert_eq!(methods(&rig).last().unwrap(), "session/cancel");
}
