//! Reads a call that is written wrongly, but has only one meaning.

use serde_json::Value;

/// How many references and unions are followed to learn what one value may be.
const MOST_SCHEMAS: usize = 64;

/// The tool's name without what a chat template leaves around it, as in `functions.exec:0`.
pub(crate) fn bare_name(name: &str) -> &str {
    let name = name.split([':', '<']).next().unwrap_or_default().trim();
    name.strip_prefix("functions.").unwrap_or(name)
}

/// Unwraps arguments that are the text of a JSON object. `Err` says why a text is not JSON.
pub(crate) fn decode(arguments: &mut Value) -> Result<(), serde_json::Error> {
    if let Value::String(text) = arguments {
        *arguments = serde_json::from_str(text)?;
    }
    Ok(())
}

/// Replaces each text that stands where `schema` takes none by the JSON value that it spells.
pub(crate) fn unquote(arguments: &mut Value, schema: &Value) {
    unquote_under(arguments, vec![schema], schema);
}

fn unquote_under<'s>(value: &mut Value, schemas: Vec<&'s Value>, root: &'s Value) {
    let schemas = alternatives(schemas, root);
    if schemas.is_empty() {
        return;
    }
    if let Value::String(text) = value
        && !schemas.iter().any(|schema| takes_text(schema))
        && let Ok(spelled) = serde_json::from_str::<Value>(text)
        && !spelled.is_string()
    {
        *value = spelled;
    }
    let under = |find: &dyn Fn(&'s Value) -> Option<&'s Value>| schemas.iter().copied().filter_map(find).collect();
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let named = |schema: &'s Value| schema.get("properties")?.get(name);
                unquote_under(field, under(&|it| named(it).or_else(|| it.get("additionalProperties"))), root);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                let placed = |schema: &'s Value| schema["prefixItems"].get(at).or(schema["items"].get(at));
                unquote_under(item, under(&|it| placed(it).or_else(|| it.get("items"))), root);
            }
        }
        _ => {}
    }
}

/// These schemas, with those that they refer to or offer as variants.
fn alternatives<'s>(mut schemas: Vec<&'s Value>, root: &'s Value) -> Vec<&'s Value> {
    for at in 0..MOST_SCHEMAS {
        let Some(&schema) = schemas.get(at) else { break };
        schemas.extend(schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)));
        schemas.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
    }
    schemas.retain(|schema| schema.is_object());
    schemas
}

fn takes_text(schema: &Value) -> bool {
    let is_only_a_link = || ["$ref", "anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
    match (&schema["type"], schema["enum"].as_array()) {
        (Value::String(kind), _) => kind == "string",
        (Value::Array(kinds), _) => kinds.iter().any(|kind| kind == "string"),
        (_, Some(choices)) => choices.iter().any(Value::is_string),
        _ => !is_only_a_link(),
    }
}
