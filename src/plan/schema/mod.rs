//! JSON Schemas: checks values against them, and rewrites them into the subset that a provider takes.

pub(super) mod closed;
mod family;
mod keys;
pub(crate) mod nesting;
mod refs;
#[cfg(feature = "typed")]
pub(super) mod typed;
mod unions;
pub(super) mod validator;
mod walk;

pub(super) use keys::Renamed;
use serde_json::{Value, json};
use unions::UNIONS;
use walk::{Schema, Trail};

use crate::config::{Route, SchemaFamily};

/// A provider family's limits, and the keywords that the operator ruled out besides.
#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect<'a> {
    pub(super) family: SchemaFamily,
    pub(super) unsupported: &'a [String],
}

impl<'a> Dialect<'a> {
    pub(super) fn of(route: &'a Route) -> Self {
        Self { family: route.quirks.schemas, unsupported: &route.compat.unsupported_tool_schema_keywords }
    }

    /// The schema to send, and the paths of the keywords that were lost.
    pub(super) fn normalise(self, original: &Value) -> (Value, Vec<String>) {
        let (mut root, mut trail) = self.root(original, false);
        if self.family == SchemaFamily::Anthropic && !Renamed::among(&root).is_empty() {
            (root, trail) = self.root(original, true);
            Renamed::among(&root).apply(&mut root);
        }
        self.rewrite(&mut root, &mut trail);
        root.insert("type".into(), "object".into());
        root.entry("properties").or_insert_with(|| json!({}));
        (root.into(), trail.into_losses())
    }

    /// The arguments that Anthropic's models know by other names.
    pub(super) fn renamed(original: &Value) -> Renamed {
        Renamed::among(&Self { family: SchemaFamily::Anthropic, unsupported: &[] }.root(original, false).0)
    }

    fn root(self, original: &Value, must_inline: bool) -> (Schema, Trail) {
        let mut root = original.as_object().cloned().unwrap_or_default();
        let mut trail = Trail::default();
        // Merging, moving and removing subschemas would leave references into them dangling.
        let reshapes = |keyword: &&str| root.contains_key(*keyword) || self.refuses(keyword);
        let is_reshaped = UNIONS.iter().chain(&["$ref"]).any(reshapes) || refers_into_tuple(original);
        if must_inline || is_reshaped || self.refuses("$defs") || self.refuses("definitions") {
            (root, trail) = refs::inline(original, root);
        }
        shape_root(&mut root, &mut trail);
        (root, trail)
    }

    fn refuses(self, keyword: &str) -> bool {
        self.family.refuses(keyword) || self.unsupported.iter().any(|unsupported| unsupported == keyword)
    }

    fn rewrite(self, schema: &mut Schema, trail: &mut Trail) {
        if self.family == SchemaFamily::Gemini3 {
            unions::isolate(schema, trail);
        }
        unions::collapse(schema, &|keyword| self.refuses(keyword), trail);
        respell_tuple(schema);
        if self.refuses("const")
            && let Some(only) = schema.remove("const")
        {
            schema.insert("enum".into(), json!([only]));
        }
        unions::dedupe_required(schema);
        self.family.adjust(schema, trail);
        schema.retain(|keyword, _| {
            let refused = self.refuses(keyword);
            if refused && !matches!(keyword.as_str(), "$schema" | "$id" | "$comment") {
                trail.lose(keyword);
            }
            !refused
        });
        walk::children(schema, trail, &mut |child, trail| self.rewrite(child, trail));
    }
}

/// Arguments are one object. Anthropic and OpenAI both refuse a root that says anything else.
fn shape_root(root: &mut Schema, trail: &mut Trail) {
    unions::collapse(root, &|_| true, trail);
    for keyword in ["enum", "const", "not"] {
        if root.remove(keyword).is_some() {
            trail.lose(keyword);
        }
    }
    root.insert("type".into(), "object".into());
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".into(), json!({}));
    }
}

/// Before 2020 a tuple was a list under `items`, as Zod still writes it. OpenAI, Anthropic and Codex refuse that.
fn respell_tuple(schema: &mut Schema) {
    if schema.get("items").is_some_and(Value::is_array) {
        let (places, rest) = (schema.remove("items"), schema.remove("additionalItems").filter(Value::is_object));
        schema.extend(places.map(|places| ("prefixItems".into(), places)));
        schema.extend(rest.map(|rest| ("items".into(), rest)));
    }
}

fn refers_into_tuple(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let target = fields.get("$ref").and_then(Value::as_str).unwrap_or_default();
            let is_place = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
            target.split("/items/").skip(1).any(is_place)
                || target.contains("/additionalItems")
                || fields.values().any(refers_into_tuple)
        }
        Value::Array(items) => items.iter().any(refers_into_tuple),
        _ => false,
    }
}
