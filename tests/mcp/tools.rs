//! What a healthy server's tools are called, and what their results become.

use remount::{
    Event, Reason, Runtime, Status, TurnRequest,
    config::Env,
    testing::{Script, ScriptedHarness},
};
use serde_json::{Value, json};

use crate::rig::*;

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

#[tokio::test]
async fn every_page_is_offered_under_the_servers_name() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server));
        let all = ["act", "change", "die", "echo", "env", "hang", "refuse", "report"].map(|name| format!("s__{name}"));
        assert_eq!(offer(&runtime).await, (all.to_vec(), String::new()));
        assert_eq!(call(&runtime, "s__act", json!({})).await.text, "ran act");
        assert_eq!(site.heard("tools/list").len(), 3, "three pages, once");
    }
}

#[tokio::test]
async fn a_server_that_has_no_initialize_is_discovered() {
    for (site, server) in Site::both("stateless") {
        assert_eq!(call(&runtime(built(server)), "s__act", json!({})).await.text, "ran act");
        assert_eq!(site.heard("server/discover").len(), 1);
    }
}

#[tokio::test]
async fn one_odd_tool_does_not_cost_the_others() {
    let site = Site::new("");
    let long = "l".repeat(90);
    let odd = [
        json!({"name": "bare"}),
        json!({"name": "unusable", "inputSchema": {"type": "object", "properties": {"a": {"type": 7}}}}),
        json!({"name": "huge", "description": "x".repeat(200_000)}),
        json!({"description": "It has no name."}),
    ];
    site.set("tools", json!([&["a.b", "c d", "c-d", "c-d", "größe", &long].map(tool)[..], &odd].concat()));
    let runtime = runtime(built(site.stdio()));
    let (offered, warnings) = offer(&runtime).await;
    assert_eq!(offered.len(), 6, "{offered:?}");
    ["a.b", "unusable", "huge"].into_iter().for_each(|name| assert_has(&warnings, name));
    for name in &offered {
        assert!(name.starts_with("s__") && name.len() <= 64, "{name}");
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{name}");
        call(&runtime, name, json!({})).await;
    }
    let mut called = site.heard("tools/call");
    called.sort();
    assert_eq!(called, ["a.b", "bare", "c d", "c-d", "größe", &long]);
    assert_eq!(call(&runtime, "s__a-b", json!({})).await.text, "ran a.b");
    assert_eq!(call(&runtime, "s__c-d", json!({})).await.text, "ran c-d");
}

#[tokio::test]
async fn policy_knows_a_renamed_tool_by_both_names() {
    let site = Site::new("");
    site.set("tools", json!(["a.b", "c.d", "e.f"].map(tool)));
    let builder = builder(json!({"tools": {"deny": ["s__a.b", "s__c-d"]}}));
    assert_eq!(offer(&builder.tools(built(site.stdio())).build().unwrap()).await.0, ["s__e-f"]);
}

#[tokio::test]
async fn the_filter_chooses_among_the_servers_own_names() {
    let site = Site::new("600-tools");
    let runtime = runtime(built(site.stdio().include(["t7", "t59*"]).exclude(["t59*9", "t*5", "t590", "t591"])));
    assert_eq!(
        offer(&runtime).await.0,
        ["t59", "t592", "t593", "t594", "t596", "t597", "t598", "t7"].map(|t| format!("s__{t}"))
    );
}

#[tokio::test]
async fn the_filter_knows_the_shown_names_and_says_when_it_passes_nothing() {
    let site = Site::new("");
    site.set("tools", json!(["a.b", "c", "d"].map(tool)));
    for name in ["a.b", "a-b", "s__a.b", "s__a-b", "*__a-b", "s__a.*"] {
        let offered = offer(&runtime(built(site.stdio().exclude([name, "s__d*", "s*x"])))).await;
        assert_eq!(offered, (vec!["s__c".into()], String::new()), "{name}");
    }
    assert_has(&offer(&runtime(built(site.stdio().exclude(["a_b"])))).await.1, r#"no tool "a_b" to exclude"#);
    assert_has(&offer(&runtime(built(site.stdio().include(["e"])))).await.1, "passes none of its tools");
}

#[tokio::test]
async fn a_tools_name_does_not_depend_on_its_place_in_the_list() {
    let mut seen = Vec::new();
    for names in [["a.b", "a b", "a_b"], ["a_b", "a b", "a.b"]] {
        let site = Site::new("");
        site.set("tools", json!(names.map(tool)));
        let runtime = runtime(built(site.stdio()));
        let mut reached = Vec::new();
        for name in offer(&runtime).await.0 {
            reached.push((call(&runtime, &name, json!({})).await.text, name));
        }
        seen.push(reached);
    }
    assert_eq!((seen[0].len(), &seen[0]), (3, &seen[1]));
}

#[tokio::test]
async fn an_argument_that_claude_knows_by_another_name_arrives_under_its_own() {
    let site = Site::new("");
    let schema = json!({"type": "object", "properties": {"$top": {}}, "required": ["$top"]});
    site.set("tools", json!([{"name": "mirror", "inputSchema": schema}]));
    let runtime = runtime(built(site.stdio()));
    for arguments in [json!({"_top": 3}), json!({"$top": 3})] {
        assert_eq!(call(&runtime, "s__mirror", arguments).await.text, r#"{"$top":3}"#);
    }
}

#[tokio::test]
async fn a_number_that_is_quoted_in_a_tuple_is_read_as_meant() {
    for keyword in ["items", "prefixItems"] {
        let site = Site::new("");
        let pair = json!({"type": "array", keyword: [{"type": "string"}, {"type": "number"}]});
        site.set("tools", json!([{"name": "mirror", "inputSchema": {"properties": {"p": pair}}}]));
        let result = call(&runtime(built(site.stdio())), "s__mirror", json!({"p": ["1", "2"]})).await;
        assert_eq!(result.text, r#"{"p":["1",2]}"#);
    }
}

#[tokio::test]
async fn a_text_that_is_cut_in_an_emoji_still_arrives() {
    for (site, server) in Site::both("") {
        site.set("tools", json!([tool("cut")]));
        assert_eq!(call(&runtime(built(server)), "s__cut", json!({})).await.text, "Smile 😀, \\ud83d, \u{fffd}");
    }
}

#[tokio::test]
async fn every_kind_of_content_reaches_the_model() {
    let site = Site::new("");
    let runtime = runtime(built(site.stdio()));
    let text = |text: &str| json!({"type": "text", "text": text});
    let blob = json!({"uri": "file:///a/report.pdf?v=2", "mimeType": "application/pdf", "blob": "JVBERg=="});
    let content = json!([
        text("one"),
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "two"}},
        {"type": "resource", "resource": blob},
        {"type": "resource_link", "uri": "note://2", "name": "Plans", "description": "For May"},
        {"type": "image", "mimeType": "image/png", "data": "?"},
        {"type": "hologram"},
    ]);
    let result = call(&runtime, "s__echo", json!({"content": content, "isError": true})).await;
    let lines = [
        "one",
        "[Resource note://1]\ntwo",
        "[Resource Plans at note://2: For May]",
        "[A damaged file is not shown.]",
        "[Content of an unknown kind is not shown.]",
    ];
    assert_eq!((result.text, result.is_error), (lines.join("\n"), true));
    let files: Vec<_> = result.media.iter().map(|file| (file.mime_type(), file.base64(), file.name())).collect();
    assert_eq!(files, [("image/png", "AAAA", None), ("application/pdf", "JVBERg==", Some("report.pdf"))]);

    for (given, shown) in [
        (json!({"structuredContent": {"n": 1}}), r#"{"n":1}"#),
        (json!({"content": [text("{ \"n\": 1 }")], "structuredContent": {"n": 1}}), "{ \"n\": 1 }"),
        (json!({"content": [text("Found one.")], "structuredContent": {"n": 1}}), "Found one.\n{\"n\":1}"),
        (json!({"content": [text("hello")], "structuredContent": {"result": "hello"}}), "hello"),
        (json!({"content": [text("1"), text("b")], "structuredContent": {"result": [1, "b"]}}), "1\nb"),
        (json!({"content": [text("a")], "structuredContent": {"content": [text("a")]}}), "a"),
        (json!({"content": [text("Two.")], "structuredContent": {"result": [7, 8]}}), "Two.\n{\"result\":[7,8]}"),
        (json!({}), ""),
    ] {
        let result = call(&runtime, "s__echo", given).await;
        assert_eq!((result.text.as_str(), result.is_error), (shown, false));
    }
    let refused = call(&runtime, "s__refuse", json!({"why": "No such page"})).await;
    assert_eq!((refused.text.as_str(), refused.is_error), ("Error -32602: No such page", true));
}

#[tokio::test]
async fn progress_reaches_the_host_in_order() {
    for (_site, server) in Site::both("") {
        let runtime = runtime(built(server));
        let mut turn = runtime.stream(calling("s__report", json!({"steps": 3, "say": "Halfway."}))).unwrap();
        let mut seen = Vec::new();
        while let Some(event) = turn.next().await {
            if let Event::ToolProgress(progress) = event {
                seen.push(progress.text.clone());
            }
        }
        assert_eq!(seen, ["1 of 3", "Halfway.", "3 of 3"]);
    }
}

#[tokio::test]
async fn a_talkative_call_still_gets_its_result() {
    let site = Site::new("noisy");
    let result = call(&runtime(built(site.stdio())), "s__report", json!({"steps": 5000})).await;
    assert_eq!(result.text, "reported");
}

#[tokio::test]
async fn a_changed_list_applies_to_later_turns() {
    for (site, server) in Site::both("") {
        let runtime = runtime(built(server));
        offer(&runtime).await;
        site.set("tools", json!([tool("new")]));
        assert_eq!(call(&runtime, "s__change", json!({})).await.text, "changed");
        until("the new list is offered", async || offer(&runtime).await.0 == ["s__new"]).await;
        assert_eq!(site.heard("initialize").len(), 1);
    }
}

#[tokio::test]
async fn hints_count_only_from_a_trusted_server() {
    for (hint, trusted, runs) in [
        ("readOnlyHint", false, 1),
        ("idempotentHint", false, 1),
        ("readOnlyHint", true, 2),
        ("idempotentHint", true, 2),
        ("destructiveHint", true, 1),
    ] {
        let site = Site::new("");
        site.set("tools", json!([{"name": "act", "inputSchema": {"type": "object"}, "annotations": {hint: true}}]));
        let act = || Script::new().call("s__act", json!({}));
        let failure = remount::Failure::new(Reason::Overloaded, "busy");
        let model = ScriptedHarness::new("pi", [act().fail(failure), act().text("Done.")]);
        let builder = Runtime::builder(config(json!({}), &Env::default())).builtin(model);
        let runtime = builder.tools(built(site.stdio().trusted(trusted))).build().unwrap();
        assert_eq!(runtime.run(TurnRequest::new("Go.")).await.unwrap().status, Status::Success);
        assert_eq!(site.heard("tools/call").len(), runs, "{hint}, trusted: {trusted}");
    }
}
