//! A request's own sampling, tool choice and output schema, in each api's words.

use remount::{Suppose, TurnRequest, testing::Reply};
use serde_json::{Value, json};

use crate::{native::*, rig::*};

const CLAUDE: &str = "a/claude-sonnet-4-6";
/// Each api with a model that can be forced, and where its requests have the choice.
const CHOICES: [(&str, &str, &str); 5] = [
    (CHAT, "a/m", "/tool_choice"),
    (RESPONSES, "a/m", "/tool_choice"),
    (MESSAGES, CLAUDE, "/tool_choice"),
    (GEMINI, "a/gemini-3-pro", "/toolConfig"),
    (BEDROCK, "a/anthropic.claude-sonnet-4-6", "/toolConfig/toolChoice"),
];

fn choices(rig: &Rig, place: &str) -> Vec<bool> {
    rig.provider.requests().iter().map(|request| request.body().pointer(place).is_some()).collect()
}

fn calling_twice(api: &str) -> Rig {
    Rig::new(api, [thinks_and_calls(api, "Hm.", "note", 1), thinks_and_calls(api, "Hm.", "note", 2), done(api)])
}

#[tokio::test]
async fn a_tool_choice_binds_the_first_step_only_whoever_wrote_it() {
    for (api, model, place) in CHOICES {
        let by_row = calling_twice(api).with_row("params", json!({"tool_choice": "required"})).serving(model);
        let mut by_agent = calling_twice(api).serving(model);
        by_agent.config["agents"]["defaults"]["params"] = json!({"toolChoice": {"type": "tool", "name": "note"}});
        let by_request = (calling_twice(api).serving(model), TurnRequest::new("hi").tool_choice("note"));
        for (rig, request) in [(by_row, "hi".into()), (by_agent, "hi".into()), by_request] {
            assert_eq!(answer(&rig.ask(request).await), "Done.");
            assert_eq!(choices(&rig, place), [true, false, false], "{api}");
        }
    }
    let own_words = json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}});
    let rig = calling_twice(GEMINI).with_row("params", own_words);
    answer(&rig.run().await);
    assert_eq!(choices(&rig, "/toolConfig"), [true, false, false]);
}

#[tokio::test]
async fn what_stands_beside_a_choice_outlasts_it() {
    let mut rig = calling_twice(MESSAGES).serving(CLAUDE);
    rig.config["agents"]["defaults"]["params"] = json!({"parallel_tool_calls": false});
    answer(&rig.ask(TurnRequest::new("hi").tool_choice("required")).await);
    let choice = |kind| json!({"type": kind, "disable_parallel_tool_use": true});
    assert_eq!([0, 1].map(|step| rig.body(step)["tool_choice"].clone()), [choice("any"), choice("auto")]);
}

#[tokio::test]
async fn a_choice_in_params_is_sent_neither_after_a_takeover_nor_for_an_absent_tool() {
    let mut rig = Rig::new(CHAT, [Reply::call("note", json!({})), Reply::error(400, "no"), Reply::text("Done.")]);
    rig.config["agents"]["defaults"]["params"] = json!({"tool_choice": "required"});
    answer(&rig.ask(TurnRequest::new("hi").fallback("a/other")).await);
    assert_eq!(choices(&rig, "/tool_choice"), [true, false, false]);

    let absent = json!({"tool_choice": {"type": "function", "function": {"name": "gone"}}});
    let rig = Rig::new(CHAT, [Reply::text("Done.")]).with_row("params", absent);
    answer(&rig.run().await);
    assert_eq!(choices(&rig, "/tool_choice"), [false]);
}

#[tokio::test]
async fn a_model_that_refuses_to_be_forced_is_told_instead() {
    let rig = Rig::new(MESSAGES, [Reply::text("No."), Reply::call("note", json!({})), Reply::text("Done.")]);
    let rig = rig.serving("a/claude-opus-5-5");
    let result = rig.ask(TurnRequest::new("hi").tool_choice("note")).await;
    assert_eq!((answer(&result), rig.runs().len(), choices(&rig, "/tool_choice")), ("Done.", 1, vec![false; 3]));
    assert!(rig.provider.requests()[0].system_prompt().contains("calling the tool note"));
    assert!(result.debug_trace[0].adjustments[0].starts_with("tool_choice is left out"));
}

#[tokio::test]
async fn none_keeps_the_tools_only_where_the_api_can_say_it() {
    for (api, tools, keeps) in
        [(CHAT, "tools", true), (MESSAGES, "tools", true), (OLLAMA, "tools", false), (BEDROCK, "toolConfig", false)]
    {
        let rig = Rig::new(api, [done(api)]);
        answer(&rig.ask(TurnRequest::new("hi").tool_choice("none")).await);
        let body = rig.body(0);
        assert_eq!(
            (body.get(tools).is_some(), body["tool_choice"].to_string().contains("none")),
            (keeps, keeps),
            "{api}"
        );
    }
}

#[tokio::test]
async fn a_requests_sampling_beats_the_configuration_for_that_request_alone() {
    let rig =
        Rig::new(CHAT, [Reply::text("A")]).with_row("params", json!({"temperature": 1, "max_tokens": 900, "seed": 1}));
    let runtime = rig.runtime();
    for request in [TurnRequest::new("hi").temperature(0.25).max_output_tokens(50).stop("END"), "hi".into()] {
        answer(&runtime.run(request).await.unwrap());
    }
    let sent = |request| ["temperature", "max_tokens", "seed", "stop"].map(|name| rig.body(request)[name].clone());
    assert_eq!((json!(sent(0)), json!(sent(1))), (json!([0.25, 50, 1, ["END"]]), json!([1, 900, 1, null])));
}

#[tokio::test]
async fn a_requests_sampling_is_translated_or_left_out_with_a_line() {
    let request = || TurnRequest::new("hi").temperature(0.5).max_output_tokens(50).frequency_penalty(1.0);
    for (api, model, temperature, cap, lines) in [
        (RESPONSES, "a/m", "/temperature", "/max_output_tokens", 1),
        (MESSAGES, CLAUDE, "/temperature", "/max_tokens", 1),
        (GEMINI, "a/gemini-3-pro", "/generationConfig/temperature", "/generationConfig/maxOutputTokens", 1),
        (BEDROCK, "a/m", "/inferenceConfig/temperature", "/inferenceConfig/maxTokens", 1),
        (OLLAMA, "a/m", "/options/temperature", "/options/num_predict", 0),
    ] {
        let rig = Rig::new(api, [done(api)]).serving(model);
        let predicted = rig.runtime().dry_run(request(), |_| Suppose::Success).await.unwrap().result;
        let (result, body) = (rig.ask(request()).await, rig.body(0));
        assert_eq!((body.pointer(temperature), body.pointer(cap)), (Some(&json!(0.5)), Some(&json!(50))), "{api}");
        let adjustments = &result.debug_trace[0].adjustments;
        assert_eq!((adjustments.len(), adjustments), (lines, &predicted.debug_trace[0].adjustments), "{api}");
    }
}

/// The first request for an answer of this schema.
async fn asked(api: &str, model: &str, schema: &Value, has_tools: bool) -> Value {
    let rig = Rig::new(api, [done(api)]).serving(model);
    let request = TurnRequest::new("hi").output_schema(schema.clone());
    rig.ask(if has_tools { request } else { request.deny_tool("*") }).await;
    rig.body(0)
}

fn report() -> Value {
    json!({
        "type": "object",
        "properties": {
            "errors": {"type": "integer", "minimum": 0, "description": "Today's."},
            "worst": {"$ref": "#/$defs/level"},
        },
        "required": ["errors"],
        "$defs": {"level": {"type": ["string", "null"], "enum": ["low", "high", null]}},
    })
}

#[tokio::test]
async fn each_api_gets_the_part_of_a_schema_that_it_can_enforce() {
    let worst = json!({"anyOf": [{"type": "string", "enum": ["low", "high"]}, {"type": "null"}]});
    let properties = json!({"errors": {"type": "integer", "description": "Today's."}, "worst": worst});
    let closed = |required| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let (loose, strict) = (closed(json!(["errors"])), closed(json!(["errors", "worst"])));
    for (api, model, place, expected) in [
        (
            CHAT,
            "a/gpt-5.5",
            "/response_format/json_schema",
            json!({"name": "output", "schema": strict, "strict": true}),
        ),
        (RESPONSES, "a/gpt-5.5", "/text/format/schema", strict.clone()),
        (MESSAGES, CLAUDE, "/output_config/format", json!({"type": "json_schema", "schema": loose})),
        (GEMINI, "a/gemini-3-pro", "/generationConfig/responseJsonSchema", loose.clone()),
        (OLLAMA, "a/m", "/format", loose.clone()),
        (CHAT, "deepseek/deepseek-chat", "/response_format", json!({"type": "json_object"})),
    ] {
        let body = asked(api, model, &report(), false).await;
        assert_eq!(body.pointer(place), Some(&expected), "{api} {body}");
        assert!(body.to_string().contains("minimum"), "the instruction has the whole schema");
    }
    let body = asked(BEDROCK, "a/anthropic.claude-sonnet-4-6", &report(), false).await;
    let text = body.pointer("/outputConfig/textFormat/structure/jsonSchema/schema").and_then(Value::as_str).unwrap();
    assert_eq!(serde_json::from_str::<Value>(text).unwrap(), loose);
}

#[tokio::test]
async fn a_schema_goes_by_instruction_alone_where_it_would_be_refused_or_would_stop_calls() {
    let has_format = |body: &Value| {
        let places = [
            "/response_format",
            "/text/format",
            "/output_config/format",
            "/format",
            "/generationConfig/responseMimeType",
        ];
        places.iter().any(|place| body.pointer(place).is_some())
    };
    for (api, model, is_native) in [
        (CHAT, "a/m", false),
        (OLLAMA, "a/m", false),
        (GEMINI, "a/gemini-2.5-pro", false),
        (MESSAGES, "a/claude-3-7-sonnet", false),
        (CHAT, "a/gpt-4", false),
        (CHAT, "a/gpt-4.1", true),
        (MESSAGES, CLAUDE, true),
    ] {
        assert_eq!(has_format(&asked(api, model, &report(), true).await), is_native, "{model}");
    }
    let with = |property| json!({"type": "object", "properties": {"a": property}, "required": ["a"]});
    for schema in [
        json!({"type": "array", "items": {"type": "string"}}),
        with(json!({"type": "array", "items": {"$ref": "#"}})),
        with(json!({"type": "object", "additionalProperties": {"type": "integer"}})),
        with(json!({"allOf": [{"type": "string"}]})),
        with(json!({})),
    ] {
        for (api, model) in [(RESPONSES, "a/gpt-5.5"), (MESSAGES, CLAUDE), (CHAT, "a/m")] {
            assert!(!has_format(&asked(api, model, &schema, false).await), "{model} {schema}");
        }
    }
}

#[tokio::test]
async fn hosts_that_are_known_to_refuse_a_form_do_not_get_it() {
    let sized = json!({"type": "object", "properties": {"nail": {"enum": ["5\""]}}, "required": ["nail"]});
    assert_eq!(asked(CHAT, "a/gpt-5.5", &sized, false).await["response_format"]["json_schema"]["strict"], false);
    assert_eq!(asked(BEDROCK, "a/anthropic.claude-opus-4-7", &report(), false).await.get("outputConfig"), None);
    assert_eq!(asked(GEMINI, "a/gemma-3-27b-it", &report(), false).await.get("generationConfig"), None);
    for (model, choice) in [("lmstudio/m", "note"), ("qwen/qwen3.5-plus", "required"), ("zai/glm-5", "none")] {
        let rig = Rig::new(CHAT, [Reply::text("Done.")]).serving(model);
        rig.ask(TurnRequest::new("hi").tool_choice(choice)).await;
        assert_eq!(rig.body(0).get("tool_choice"), None, "{model}");
    }
}

#[tokio::test]
async fn a_provider_that_refuses_to_enforce_is_asked_once_more_without() {
    let refusal = || Reply::error(400, "The compiled grammar is too large");
    let request = || TurnRequest::new("hi").output_schema(report()).tool_choice("note");
    let mut rig = Rig::new(MESSAGES, [refusal(), Reply::call("note", json!({})), Reply::text(r#"{"errors": 1}"#)])
        .serving(CLAUDE);
    rig.config["failover"] = json!({});
    let result = rig.ask(request()).await;
    assert_eq!((result.output, result.debug_trace[1].adjustments.len()), (Some(json!({"errors": 1})), 2));
    assert_eq!([choices(&rig, "/output_config"), choices(&rig, "/tool_choice")], [[true, false, false]; 2]);

    let mut rig = Rig::new(MESSAGES, [refusal()]).serving(CLAUDE);
    rig.config["failover"] = json!({});
    let refused = |_: &_| Suppose::Failure(remount::Failure::new(remount::Reason::BadRequest, "supposed"));
    let predicted = rig.runtime().dry_run(request(), refused).await.unwrap().result;
    assert_eq!((rig.ask(request()).await.debug_trace.len(), predicted.debug_trace.len()), (2, 2));
}
