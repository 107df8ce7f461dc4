use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::support::{CHAT, MESSAGES, check, planned};

const GEMINI_KEYWORDS: [&str; 8] =
    ["type", "title", "description", "default", "enum", "properties", "required", "items"];

fn normalised(model: &str, row: Value, schema: &Value) -> (Value, Vec<String>) {
    let route = planned(model, CHAT, row, std::slice::from_ref(schema));
    let tools = route.attempt.plan().tools();
    (tools.specs()[0].parameters().clone(), tools.losses().map(|loss| loss.path().to_owned()).collect())
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// Every level of a schema that the generator below can make.
fn levels(schema: &Value) -> Vec<&Map<String, Value>> {
    let Some(level) = schema.as_object() else { return Vec::new() };
    let named = ["properties", "$defs"].into_iter().filter_map(|key| level.get(key)?.as_object()).flat_map(Map::values);
    let listed = ["anyOf", "oneOf", "allOf", "prefixItems"].into_iter().filter_map(|key| level.get(key)?.as_array());
    let single = ["items", "not", "additionalProperties"].into_iter().filter_map(|key| level.get(key));
    named.chain(listed.flatten()).chain(single).flat_map(levels).chain([level]).collect()
}

fn schemas() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![
        json!(true),
        json!({}),
        json!({"type": "null"}),
        json!({"type": ["string", "null"], "pattern": "^a", "format": "uri", "maxLength": 5000}),
        json!({"type": "integer", "enum": [1, 2], "exclusiveMinimum": 0}),
        json!({"const": "a", "default": null}),
        json!({"enum": ["b", null]}),
        json!({"type": "array", "minContains": 1}),
        json!({"$ref": "#/$defs/shared"}),
        json!({"type": "array", "items": {"$ref": "#"}}),
    ]);
    let schema = leaf.prop_recursive(4, 24, 3, |inner| {
        let name = prop::sample::select(vec!["a", "format", "pattern", "anyOf", "properties"]);
        let list = prop::sample::select(vec!["anyOf", "oneOf", "allOf", "prefixItems"]);
        let single = prop::sample::select(vec!["items", "not", "additionalProperties"]);
        prop_oneof![
            prop::collection::btree_map(name, inner.clone(), 0..4)
                .prop_map(|properties| json!({"properties": properties, "required": ["a", "format"]})),
            (list, prop::collection::vec(inner.clone(), 1..4)).prop_map(|(key, variants)| json!({key: variants})),
            (single, inner).prop_map(|(key, schema)| json!({key: schema})),
        ]
    });
    (schema.clone(), schema).prop_map(|(root, shared)| {
        let mut root = if root.is_object() { root } else { json!({}) };
        root["$defs"] = json!({"shared": object(json!({"inner": shared}))});
        root
    })
}

#[test]
fn every_provider_accepts_every_normalised_schema() {
    type Accepts = fn(&Map<String, Value>) -> bool;
    let families: [(&str, &str, Accepts); 8] = [
        ("anthropic/m", MESSAGES, |_| true),
        ("xai/m", CHAT, |level| !level.contains_key("minContains")),
        ("ollama/m", CHAT, |level| !level.contains_key("pattern") && !level.contains_key("maxLength")),
        ("deepseek/m", CHAT, |level| !level.contains_key("anyOf") && !level.contains_key("oneOf")),
        ("moonshot/m", CHAT, |level| {
            level.contains_key("type") && ["anyOf", "$ref", "prefixItems"].iter().all(|key| !level.contains_key(*key))
        }),
        ("openai/m", CHAT, |level| level.get("type") != Some(&json!("array")) || level.contains_key("items")),
        ("relay/gemini-3.5-flash", CHAT, |level| {
            ["oneOf", "allOf", "$ref", "const", "additionalProperties"].iter().all(|key| !level.contains_key(*key))
                && (!level.contains_key("anyOf") || level.len() == 1)
                && level.get("type").is_none_or(|kind| kind.is_string() && kind != "null")
        }),
        ("google/m", CHAT, |level| {
            let all = |key: &str, test: &dyn Fn(&Value) -> bool| {
                level.get(key).is_none_or(|list| list.as_array().unwrap().iter().all(test))
            };
            level.keys().all(|keyword| GEMINI_KEYWORDS.contains(&keyword.as_str()))
                && level.get("type").is_none_or(|kind| kind.is_string() && kind != "null")
                && all("enum", &Value::is_string)
                && all("required", &|name| level["properties"].get(name.as_str().unwrap()).is_some())
        }),
    ];
    check(8, prop::collection::vec(schemas(), 24), |originals| {
        for (model, api, accepts) in families {
            let route = planned(model, api, json!({}), &originals);
            assert_eq!(route.attempt.plan().tools().specs().len(), originals.len());
            for schema in route.attempt.plan().tools().specs().iter().map(|spec| spec.parameters()) {
                assert!(schema["type"] == "object" && schema["properties"].is_object(), "{model}: {schema}");
                assert!(["anyOf", "oneOf", "allOf", "enum", "not"].iter().all(|key| schema.get(key).is_none()));
                for level in levels(schema) {
                    assert!(accepts(level), "{model}: {level:?} in {schema}");
                    let target = level.get("$ref").and_then(Value::as_str).map(|target| &target[1..]);
                    assert!(target.is_none_or(|target| schema.pointer(target).is_some()), "{model}: {schema}");
                }
            }
        }
    });
}

#[test]
fn a_tuple_of_an_older_draft_is_spelled_as_providers_take_it() {
    let (number, text) = (json!({"type": "number"}), json!({"type": "string"}));
    let places = json!([number, {"$ref": "#/properties/at/items/0"}]);
    let schema = object(json!({"at": {"type": "array", "items": places, "additionalItems": text}}));
    for model in ["openai/m", "anthropic/m", "other/m"] {
        let expected = json!({"type": "array", "prefixItems": [number, number], "items": text});
        assert_eq!(normalised(model, json!({}), &schema).0["properties"]["at"], expected, "{model}");
    }
}

#[test]
fn only_claude_is_shown_other_names_for_odd_arguments() {
    let text = json!({"type": "string"});
    let mut schema = object(json!({"$top": text, "ids[]": {"$ref": "#/properties/$top"}, "ids__": text, "a.b": text}));
    schema["required"] = json!(["$top", "a.b"]);
    assert_eq!(normalised("openai/m", json!({}), &schema).0, schema);
    let shown = normalised("relay/claude-opus-5", json!({}), &schema).0;
    let properties = shown["properties"].as_object().unwrap();
    assert_eq!((properties.len(), &shown["required"]), (4, &json!(["_top", "a.b"])));
    for (name, property) in properties {
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) && *property == text, "{name}");
    }
}

#[test]
fn data_is_never_read_as_a_keyword() {
    let settings = json!({"type": "object", "properties": {}, "default": {"pattern": "*", "$ref": "#"}});
    let schema = object(json!({"format": {"type": "string", "format": "uri"}, "pattern": settings}));
    let expected = object(json!({"format": {"type": "string"}, "pattern": settings}));
    assert_eq!(normalised("google/m", json!({}), &schema), (expected, vec!["/properties/format/format".into()]));
    assert_eq!(normalised("ollama/m", json!({}), &schema), (schema, vec![]));
}

#[test]
fn a_union_of_objects_keeps_its_properties() {
    let variant = |action: &str, field: &str| json!({"properties": {"action": {"const": action}, field: {"type": "string"}}, "required": ["action", field]});
    let union = json!({"oneOf": [variant("open", "url"), variant("type", "text"), {"type": "null"}]});
    let mut merged = object(json!({
        "action": {"type": "string", "enum": ["open", "type"]}, "url": {"type": "string"}, "text": {"type": "string"},
    }));
    merged["required"] = json!(["action"]);
    assert_eq!(normalised("anthropic/m", json!({}), &union), (merged.clone(), vec!["/oneOf".into()]));

    let nested = object(json!({"step": union}));
    assert_eq!(normalised("anthropic/m", json!({}), &nested).0, nested);
    for model in ["google/m", "deepseek/m", "relay/google/gemini-2.5-pro"] {
        assert_eq!(normalised(model, json!({}), &nested).0, object(json!({"step": merged})));
    }
}

#[test]
fn gemini_is_never_asked_for_a_quoted_number() {
    let (schema, _) = normalised("google/m", json!({}), &object(json!({"level": {"enum": [1, 2]}})));
    assert_eq!(schema, object(json!({"level": {"type": "integer", "description": "One of: 1, 2."}})));
}

#[test]
fn gemini_3_keeps_unions_and_bounds_over_chat() {
    let text = json!({"type": "string", "format": "uri", "pattern": "^h", "maxLength": 90});
    let number = json!({"type": "integer", "minimum": 1});
    let schema = object(json!({
        "to": {"description": "Where.", "oneOf": [number, text]}, "maybe": {"anyOf": [text, {"type": "null"}]},
    }));
    let described = json!({"type": "integer", "minimum": 1, "description": "Where."});
    let expected = object(json!({"to": {"anyOf": [described, text]}, "maybe": text}));
    assert_eq!(
        normalised("relay/gemini-3.5-flash", json!({}), &schema),
        (expected, vec!["/properties/maybe/anyOf".into()])
    );
}

#[test]
fn an_operator_picks_a_profile_and_rules_out_keywords() {
    let schema = object(json!({"name": {"type": "string", "pattern": "^a", "minLength": 1, "maxLength": 9}}));
    let row = json!({"compat": {"toolSchemaProfile": "llamacpp", "unsupportedToolSchemaKeywords": ["minLength"]}});
    assert_eq!(normalised("local/m", row, &schema).0, object(json!({"name": {"type": "string", "maxLength": 9}})));
}

#[test]
fn cyclic_and_exponential_references_stay_small() {
    let mut tree = object(json!({"children": {"type": "array", "items": {"$ref": "#"}}}));
    let (schema, lost) = normalised("google/m", json!({}), &tree);
    assert_eq!(schema["properties"]["children"]["items"]["type"], "object");
    assert_eq!(lost, ["/properties/children/items/$ref"]);

    let step =
        |to: usize| object(json!({"l": {"$ref": format!("#/$defs/{to}")}, "r": {"$ref": format!("#/$defs/{to}")}}));
    tree = step(0);
    tree["$defs"] = (0..40).map(|at| (at.to_string(), if at < 39 { step(at + 1) } else { json!({}) })).collect();
    let (schema, lost) = normalised("google/m", json!({}), &tree);
    assert!(schema.to_string().len() < 100_000 && !lost.is_empty());
    assert!(schema.pointer("/properties/r/properties/r/properties/r").is_some(), "the last property keeps its shape");
}
