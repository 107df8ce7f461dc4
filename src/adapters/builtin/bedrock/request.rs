use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::messages::{self, Block, CachePoint, Style};
use crate::{
    adapters::builtin::{
        body::{self, Body},
        messages::thinking_fields,
        placement::{self, JsonReply, Unplaced},
    },
    config::{Caching, Family, Quirks, Thinking, ToolChoice},
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

/// The params that are fields of the request itself. Those that Converse does not know go to the model.
const TOP_LEVEL: [&str; 7] = [
    "additionalModelResponseFieldPaths",
    "guardrailConfig",
    "outputConfig",
    "performanceConfig",
    "promptVariables",
    "requestMetadata",
    "serviceTier",
];

/// At the effort `high`, Nova refuses these and an output cap.
const NOT_AT_NOVAS_HIGH: [&str; 3] = ["temperature", "top_p", "inferenceConfig"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolConfig<'a> {
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Tool<'a> {
    ToolSpec { name: &'a str, description: &'a str, input_schema: Schema<'a> },
    CachePoint(CachePoint),
}

#[derive(Serialize)]
struct Schema<'a> {
    json: &'a Value,
}

pub(super) fn body(plan: &RuntimePlan, history: &[Message]) -> Result<Bytes, Failure> {
    let family = plan.route().quirks.family;
    let (mut params, mut for_model) = (Unplaced::of(plan), Map::new());
    let (mut cap, mut first_with_thinking) = (placement::output_cap(plan).map(Value::from), 0);
    if family == Family::Claude {
        let fields;
        (fields, first_with_thinking) = thinking_fields(plan, history)?;
        params = Unplaced::new(fields);
        cap = params.take("max_tokens");
        params.place(&mut for_model, &["thinking", "output_config"].map(|name| (name, name)));
    } else if family != Family::Other
        && let Some(level) = params.thinking(plan)
    {
        let is_bare = cap.is_none() && NOT_AT_NOVAS_HIGH.iter().all(|name| !plan.route().params().contains_key(*name));
        for_model.extend(ask_to_think(&plan.route().quirks, level, is_bare));
    }
    let choice =
        params.tool_choice().and_then(|choice| tool_choice(choice, family, for_model.contains_key("thinking")));
    let cache_point = match plan.route().caching() {
        Caching::Short => Some(CachePoint { ttl: None }),
        Caching::Long => Some(CachePoint { ttl: Some("1h") }),
        Caching::None | Caching::SessionKey => None,
    };

    let mut body = Body::new(plan);
    let style = Style { family, first_with_thinking, cache_point };
    // Whether Claude thinks decides both which blocks go back and whether a tool may be forced.
    let variant = first_with_thinking.wrapping_mul(2) + usize::from(choice.is_some());
    let fixed = |body: &mut Body<'_>| write_fixed(body, plan, cache_point, choice);
    body.conversation(("messages", history), variant, fixed, |exchange| messages::entries(exchange, &style));

    let mut inference = Map::from_iter(cap.map(|cap| ("maxTokens".into(), cap)));
    inference.extend(params.stops().map(|stops| ("stopSequences".into(), stops)));
    params.place(&mut inference, &[("temperature", "temperature"), ("top_p", "topP")]);
    params.overlay(&mut inference, "inferenceConfig");
    placement::write_object(&mut body, "inferenceConfig", &inference);
    top_level(&mut params).iter().for_each(|(name, value)| body.write(name, value));
    params.place(&mut for_model, &["reasoning", "reasoningConfig"].map(|name| (name, name)));
    params.overlay(&mut for_model, "additionalModelRequestFields");
    let for_model = params.rest().into_iter().chain(for_model).collect();
    placement::write_object(&mut body, "additionalModelRequestFields", &for_model);
    body.end()
}

/// One cache point follows the first layer of instructions, or without instructions the tools.
fn write_fixed(body: &mut Body<'_>, plan: &RuntimePlan, mut point: Option<CachePoint>, tool_choice: Option<Value>) {
    let mut system = Vec::new();
    for layer in plan.policy().prompt_layers().filter(|layer| !layer.trim().is_empty()) {
        system.push(Block::Text(layer));
        system.extend(point.take().map(Block::CachePoint));
    }
    if !system.is_empty() {
        body.write("system", system);
    }
    let specs = body::offered_tools(plan).iter().map(|tool| Tool::ToolSpec {
        name: tool.name(),
        // An empty description is refused.
        description: Some(tool.description()).filter(|text| !text.is_empty()).unwrap_or(tool.name()),
        input_schema: Schema { json: tool.parameters() },
    });
    if specs.len() > 0 {
        let tools = specs.chain(point.map(Tool::CachePoint)).collect();
        body.write("toolConfig", ToolConfig { tools, tool_choice });
    }
}

fn top_level(params: &mut Unplaced) -> Map<String, Value> {
    let mut fields = Map::new();
    if let Some(JsonReply(Some(schema))) = params.response_format() {
        let structure = json!({"jsonSchema": {"name": "reply", "schema": schema.to_string()}});
        fields.insert("outputConfig".into(), json!({"textFormat": {"type": "json_schema", "structure": structure}}));
    }
    match params.take("service_tier") {
        Some(tier) if tier.is_object() => drop(fields.insert("serviceTier".into(), tier)),
        Some(tier) if tier != "auto" => drop(fields.insert("serviceTier".into(), json!({"type": tier}))),
        _ => {}
    }
    params.place(&mut fields, &TOP_LEVEL.map(|name| (name, name)));
    fields
}

/// Converse has no word for "none", only Claude and Nova take a tool's name, and Claude takes neither while it thinks.
fn tool_choice(choice: ToolChoice, family: Family, thinks: bool) -> Option<Value> {
    match choice {
        ToolChoice::Auto | ToolChoice::None => None,
        _ if thinks => None,
        ToolChoice::Named(name) if matches!(family, Family::Claude | Family::Nova) => {
            Some(json!({"tool": {"name": name}}))
        }
        ToolChoice::Any | ToolChoice::Named(_) => Some(json!({"any": {}})),
    }
}

/// Other makers' models think as they will. `is_bare` says that the request has neither a cap nor sampling.
fn ask_to_think(quirks: &Quirks, level: Thinking, is_bare: bool) -> Option<(String, Value)> {
    let effort = match level {
        Thinking::Off | Thinking::Minimal | Thinking::Low => "low",
        Thinking::Medium => "medium",
        Thinking::High | Thinking::XHigh => "high",
    };
    match quirks.family {
        Family::Gpt => Some(("reasoning".into(), json!({"effort": quirks.effort(level)?}))),
        Family::GptOss => Some(("reasoning_effort".into(), effort.into())),
        Family::Nova if level != Thinking::Off => {
            let effort = if effort == "high" && !is_bare { "medium" } else { effort };
            Some(("reasoningConfig".into(), json!({"type": "enabled", "maxReasoningEffort": effort})))
        }
        _ => None,
    }
}
