use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::contents;
use crate::{
    adapters::builtin::{
        body::{self, Body},
        placement::{self, JsonReply, Unplaced},
    },
    config::{Family, Route, Thinking, ToolChoice},
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

/// The params that belong in `generationConfig`, by their usual names and Gemini's.
const GENERATION: [(&str, &str); 12] = [
    ("temperature", "temperature"),
    ("top_p", "topP"),
    ("top_k", "topK"),
    ("seed", "seed"),
    ("presence_penalty", "presencePenalty"),
    ("frequency_penalty", "frequencyPenalty"),
    ("maxOutputTokens", "maxOutputTokens"),
    ("thinking_config", "thinkingConfig"),
    ("media_resolution", "mediaResolution"),
    ("response_mime_type", "responseMimeType"),
    ("response_json_schema", "responseJsonSchema"),
    ("response_modalities", "responseModalities"),
];

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [Text<'a>; 1],
}

#[derive(Serialize)]
struct Text<'a> {
    text: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: &'a Value,
}

pub(super) fn body(plan: &RuntimePlan, messages: &[Message]) -> Result<Bytes, Failure> {
    let is_early = matches!(plan.route().quirks.family, Family::EarlyGemini | Family::EarlyGeminiPro);
    let tools = body::offered_tools(plan);
    let fixed = |body: &mut Body<'_>| {
        if let Some(system) = plan.policy().system_prompt().filter(|system| !system.trim().is_empty()) {
            body.write("systemInstruction", Instruction { parts: [Text { text: &system }] });
        }
        if !tools.is_empty() {
            let declarations = tools.iter().map(|tool| Declaration {
                name: tool.name(),
                description: tool.description(),
                parameters_json_schema: tool.parameters(),
            });
            body.write("tools", [Tools { function_declarations: declarations.collect() }]);
        }
    };
    let mut body = Body::new(plan);
    body.conversation(("contents", messages), 0, fixed, |exchange| contents::of(exchange.messages, is_early));

    let mut params = Unplaced::of(plan);
    // Before Gemini 3, a schema and tools rule each other out.
    let generation = generation_config(plan, &mut params, !is_early || tools.is_empty());
    placement::write_object(&mut body, "generationConfig", &generation);
    let choice = params.tool_choice().map(tool_config);
    if let Some(config) = params.take("toolConfig").or(choice).filter(|_| !tools.is_empty()) {
        body.write("toolConfig", config);
    }
    params.rest().iter().for_each(|(name, value)| body.write(name, value));
    body.end()
}

fn generation_config(plan: &RuntimePlan, params: &mut Unplaced, takes_schema: bool) -> Map<String, Value> {
    let mut config = Map::new();
    let mut set = |name: &str, value: Option<Value>| config.extend(value.map(|value| (name.to_owned(), value)));
    set("maxOutputTokens", placement::output_cap(plan).map(Value::from));
    set("stopSequences", params.stops());
    set("thinkingConfig", params.thinking(plan).map(|level| thinking_config(plan.route(), level)));
    // Google's OpenAI-compatible route takes its own settings in this object.
    let nested = params.take("extra_body").and_then(|mut extra| extra.get_mut("google").map(Value::take));
    set("thinkingConfig", params.take("google").or(nested).and_then(|own| own.get("thinking_config").cloned()));
    if let Some(JsonReply(schema)) = params.response_format().filter(|_| takes_schema) {
        set("responseMimeType", Some("application/json".into()));
        set("responseJsonSchema", schema);
    }
    params.place(&mut config, &GENERATION);
    params.overlay(&mut config, "generation_config");
    params.overlay(&mut config, "generationConfig");
    config
}

/// A model that cannot stop thinking is asked for the least that it can do.
fn thinking_config(route: &Route, level: Thinking) -> Value {
    let budget = match (route.quirks.family, level) {
        (Family::EarlyGemini, Thinking::Off) => 0,
        (Family::EarlyGeminiPro, Thinking::Off) => 128,
        (Family::EarlyGemini | Family::EarlyGeminiPro, level) => match level {
            Thinking::Off | Thinking::Minimal => 512,
            Thinking::Low => 2048,
            Thinking::Medium => 8192,
            Thinking::High | Thinking::XHigh => 24_576,
        },
        _ => {
            let mut config = json!({"includeThoughts": level != Thinking::Off});
            if let Some(effort) = route.quirks.effort(level.max(Thinking::Minimal)) {
                config["thinkingLevel"] = effort.to_ascii_uppercase().into();
            }
            return config;
        }
    };
    json!({"includeThoughts": level != Thinking::Off, "thinkingBudget": budget})
}

fn tool_config(choice: ToolChoice) -> Value {
    let config = match choice {
        ToolChoice::Auto => json!({"mode": "AUTO"}),
        ToolChoice::None => json!({"mode": "NONE"}),
        ToolChoice::Any => json!({"mode": "ANY"}),
        ToolChoice::Named(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
    };
    json!({"functionCallingConfig": config})
}
