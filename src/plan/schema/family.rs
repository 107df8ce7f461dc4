//! What each provider family refuses in a schema, and what it insists on.

use serde_json::{Value, json};

use super::walk::{Schema, Trail};
use crate::config::SchemaFamily;

/// llama.cpp unrolls a bounded repetition, and refuses a grammar with this many.
const GRAMMAR_REPEATS: u64 = 2000;
#[rustfmt::skip]
const FROM_GEMINI_3: [&str; 11] = [
    "anyOf", "format", "maxItems", "maxLength", "maxProperties", "maximum", "minItems", "minLength", "minProperties",
    "minimum", "pattern",
];

impl SchemaFamily {
    pub(super) fn refuses(self, keyword: &str) -> bool {
        match self {
            Self::Plain | Self::Anthropic | Self::OpenAi => false,
            // Gemini refuses every field that it does not know.
            Self::Gemini => !matches!(
                keyword,
                "type" | "title" | "description" | "default" | "enum" | "properties" | "required" | "items"
            ),
            Self::Gemini3 => Self::Gemini.refuses(keyword) && !FROM_GEMINI_3.contains(&keyword),
            // It passes over `const`, which becomes an `enum` of one.
            Self::GeminiJson => keyword == "const",
            Self::DeepSeek => matches!(keyword, "anyOf" | "oneOf"),
            // Moonshot wants a type at every level, which a union or a condition does not have.
            Self::Moonshot => {
                matches!(
                    keyword,
                    "anyOf" | "oneOf" | "allOf" | "not" | "if" | "then" | "else" | "const" | "prefixItems"
                )
            }
            Self::LlamaCpp => keyword == "pattern",
            Self::Xai => matches!(keyword, "minContains" | "maxContains"),
        }
    }

    /// The changes to one level that are more than removing a keyword.
    pub(super) fn adjust(self, schema: &mut Schema, trail: &mut Trail) {
        match self {
            Self::OpenAi => {
                schema.retain(|keyword, value| !value.is_null() || keyword == "const");
                complete(schema);
            }
            Self::Gemini | Self::Gemini3 => adjust_for_gemini(schema, trail),
            Self::Moonshot => {
                flatten_tuple(schema);
                complete(schema);
                if !schema.contains_key("type") {
                    schema.insert("type".into(), "string".into());
                    trail.lose("type");
                }
            }
            Self::LlamaCpp => {
                for keyword in ["minLength", "maxLength", "minItems", "maxItems"] {
                    if schema.get(keyword).and_then(Value::as_u64).is_some_and(|bound| bound >= GRAMMAR_REPEATS) {
                        schema.remove(keyword);
                        trail.lose(keyword);
                    }
                }
            }
            Self::Plain | Self::Anthropic | Self::GeminiJson | Self::DeepSeek | Self::Xai => {}
        }
    }
}

/// Writes out the type, and the `properties` or `items` that go with it.
fn complete(schema: &mut Schema) {
    if let Some(kind) = implied_type(schema) {
        schema.entry("type").or_insert_with(|| kind.into());
    }
    for (kind, keyword) in [("object", "properties"), ("array", "items")] {
        let is_kind =
            |written: &Value| written == kind || written.as_array().is_some_and(|any| any.contains(&kind.into()));
        if schema.get("type").is_some_and(is_kind) {
            schema.entry(keyword).or_insert_with(|| json!({}));
        }
    }
}

/// Gives all of a tuple's places one schema.
fn flatten_tuple(schema: &mut Schema) {
    if let Some(tuple) = schema.get("prefixItems").filter(|items| items.is_array()).cloned() {
        schema.insert("items".into(), json!({ "anyOf": tuple }));
    }
}

fn implied_type(schema: &Schema) -> Option<&'static str> {
    let values = schema.get("enum").and_then(Value::as_array).filter(|values| !values.is_empty());
    let all = |test: fn(&Value) -> bool| values.is_some_and(|values| values.iter().all(test));
    [
        ("object", schema.contains_key("properties")),
        ("array", schema.contains_key("items") || schema.contains_key("prefixItems")),
        ("string", all(Value::is_string)),
        ("integer", all(Value::is_i64)),
        ("number", all(Value::is_number)),
        ("boolean", all(Value::is_boolean)),
    ]
    .into_iter()
    .find_map(|(kind, implied)| implied.then_some(kind))
}

fn adjust_for_gemini(schema: &mut Schema, trail: &mut Trail) {
    schema.retain(|_, value| !value.is_null());
    if let Some(written) = schema.get("type").filter(|kind| kind.is_array() || *kind == "null") {
        let mut kinds = written.as_array().into_iter().flatten().filter(|kind| *kind != "null");
        let kind = kinds.clone().find(|kind| *kind == "object").or(kinds.next()).cloned();
        schema.remove("type");
        schema.extend(kind.map(|kind| ("type".into(), kind)));
        trail.lose("type");
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    flatten_tuple(schema);
    complete(schema);
    describe_other_enums(schema, trail);
    if let Some(items) = schema.get_mut("items").filter(|items| !items.is_object()) {
        *items = json!({});
    }
    let mut required = schema.remove("required");
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|_, property| *property != false);
        properties.values_mut().filter(|property| !property.is_object()).for_each(|property| *property = json!({}));
        if let Some(Value::Array(names)) = &mut required {
            names.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
            schema.extend((!names.is_empty()).then(|| ("required".into(), std::mem::take(names).into())));
        }
    }
}

/// Gemini's enums hold only strings. Quoting other values would make the model send arguments that
/// the tool's own schema refuses, so they move to the description.
fn describe_other_enums(schema: &mut Schema, trail: &mut Trail) {
    let Some(Value::Array(values)) = schema.get("enum") else { return };
    if !values.is_empty() && values.iter().all(Value::is_string) {
        schema.insert("type".into(), "string".into());
        return;
    }
    if !values.is_empty() {
        let listed: Vec<_> = values.iter().map(Value::to_string).collect();
        let written = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{written} One of: {}.", listed.join(", "));
        schema.insert("description".into(), description.trim_start().into());
    }
    schema.remove("enum");
    trail.lose("enum");
}
