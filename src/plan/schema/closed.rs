//! Rewrites an output schema into the small subset to which providers can hold a model.
//!
//! The subset has no bounds, patterns or formats, so an answer is always checked against the original too.

use serde_json::{Map, Value, json};

use super::refs;
use crate::config::ReplySchemas;

/// A schema with one of these has a shape that the subset cannot say.
#[rustfmt::skip]
const RESHAPING: [&str; 11] = [
    "$dynamicRef", "additionalItems", "allOf", "contains", "dependencies", "dependentRequired", "dependentSchemas", "if",
    "not", "patternProperties", "prefixItems",
];
/// OpenAI's limits, which are the lowest.
const DEEPEST: usize = 10;
const MOST_ENUM_VALUES: usize = 250;
const MOST_PROPERTIES: usize = 5000;
/// Claude compiles no schema with more of either.
const MOST_OPTIONALS: usize = 24;
const MOST_UNIONS: usize = 16;

#[derive(Default)]
struct Closer {
    /// For OpenAI's strict mode, where an optional property must be given, if it may be null.
    is_strict: bool,
    properties: usize,
    enum_values: usize,
    optionals: usize,
    unions: usize,
}

pub(in crate::plan) fn forms(schema: &Value) -> ReplySchemas {
    let is_object = schema["type"] == "object";
    let (root, trail) = refs::inline(schema, schema.as_object().cloned().unwrap_or_default());
    let root = Some(Value::from(root)).filter(|root| root["type"] == "object" && trail.into_losses().is_empty());
    let mut closer = Closer::default();
    let closed = root.as_ref().and_then(|root| closer.close(root, DEEPEST)).filter(|root| root["type"] == "object");
    let strict =
        closed.as_ref().and_then(|closed| Closer { is_strict: true, ..Closer::default() }.close(closed, DEEPEST));
    ReplySchemas {
        is_object,
        is_small: closer.optionals <= MOST_OPTIONALS && closer.unions <= MOST_UNIONS,
        closed,
        strict,
    }
}

impl Closer {
    /// `None` if the subset cannot say what `schema` allows.
    fn close(&mut self, schema: &Value, levels: usize) -> Option<Value> {
        let fields =
            schema.as_object().filter(|fields| !RESHAPING.iter().any(|keyword| fields.contains_key(*keyword)))?;
        let mut closed = match (fields.get("anyOf").or(fields.get("oneOf")), fields.get("type")) {
            (Some(_), _) if fields.contains_key("properties") || fields.contains_key("items") => return None,
            (Some(variants), _) => self.union(variants.as_array()?.iter().cloned(), levels)?,
            // A union of plain variants is the one form of a nullable type that every provider takes.
            (None, Some(Value::Array(kinds))) => {
                self.union(kinds.iter().filter_map(|kind| of_kind(fields, kind)), levels)?
            }
            (None, Some(Value::String(kind))) => self.plain(fields, kind, levels)?,
            (None, None) if choices(fields)?.iter().all(Value::is_string) => self.plain(fields, "string", levels)?,
            (None, _) => return None,
        };
        closed.extend(fields.get_key_value("description").map(|(key, text)| (key.clone(), text.clone())));
        Some(closed.into())
    }

    fn union(&mut self, variants: impl Iterator<Item = Value>, levels: usize) -> Option<Map<String, Value>> {
        self.unions += 1;
        let variants: Vec<_> = variants.map(|variant| self.close(&variant, levels)).collect::<Option<_>>()?;
        (!variants.is_empty()).then(|| Map::from_iter([("anyOf".into(), variants.into())]))
    }

    fn plain(&mut self, fields: &Map<String, Value>, kind: &str, levels: usize) -> Option<Map<String, Value>> {
        let mut closed = Map::from_iter([("type".into(), kind.into())]);
        match (kind, choices(fields)) {
            ("object" | "array", Some(_)) => return None,
            ("object", None) => closed.extend(self.object(fields, levels.checked_sub(1)?)?),
            ("array", None) => {
                drop(closed.insert("items".into(), self.close(fields.get("items")?, levels.checked_sub(1)?)?))
            }
            ("null", _) | (_, None) => {}
            (_, Some(choices)) if self.is_strict && choices.iter().filter_map(Value::as_str).any(needs_escape) => {
                return None;
            }
            (_, Some(choices)) => {
                self.enum_values += choices.len();
                closed.insert("enum".into(), choices.into());
            }
        }
        (self.enum_values <= MOST_ENUM_VALUES && self.properties <= MOST_PROPERTIES).then_some(closed)
    }

    fn object(&mut self, fields: &Map<String, Value>, levels: usize) -> Option<[(String, Value); 3]> {
        // An object that is meant to have other properties than those listed would come back without them.
        let listed = fields.get("properties")?.as_object().filter(|listed| !listed.is_empty())?;
        fields.get("additionalProperties").is_none_or(|others| *others == false).then_some(())?;
        let mut required = fields.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        required.iter().all(|name| name.as_str().is_some_and(|name| listed.contains_key(name))).then_some(())?;
        self.properties += listed.len();
        (self.properties <= MOST_PROPERTIES).then_some(())?;
        let mut properties = Map::new();
        for (name, property) in listed {
            let property = self.close(property, levels).filter(|_| !(self.is_strict && needs_escape(name)))?;
            if !required.iter().any(|it| it == name) {
                self.optionals += 1;
                if self.is_strict {
                    property["anyOf"].as_array()?.iter().find(|variant| variant["type"] == "null")?;
                    required.push(name.clone().into());
                }
            }
            properties.insert(name.clone(), property);
        }
        let fields =
            [("properties", properties.into()), ("required", required.into()), ("additionalProperties", json!(false))];
        Some(fields.map(|(keyword, value)| (keyword.into(), value)))
    }
}

/// The strict mode refuses such a name or choice.
fn needs_escape(text: &str) -> bool {
    text.contains(|c: char| c == '"' || c == '\\' || c.is_control())
}

fn choices(fields: &Map<String, Value>) -> Option<Vec<Value>> {
    fields.get("const").map(|only| vec![only.clone()]).or_else(|| fields.get("enum")?.as_array().cloned())
}

/// The part of a schema with several types that has this one; `None` if its choices have no such value.
fn of_kind(fields: &Map<String, Value>, kind: &Value) -> Option<Value> {
    let mut variant = fields.clone();
    variant.retain(|keyword, _| !matches!(&**keyword, "description" | "const" | "enum"));
    variant.insert("type".into(), kind.clone());
    if let Some(mut choices) = choices(fields) {
        choices.retain(|choice| match choice {
            Value::Null => kind == "null",
            Value::Bool(_) => kind == "boolean",
            Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
            Value::String(_) => kind == "string",
            Value::Array(_) => kind == "array",
            Value::Object(_) => kind == "object",
        });
        variant.insert("enum".into(), Some(choices).filter(|choices| !choices.is_empty())?.into());
    }
    Some(variant.into())
}
