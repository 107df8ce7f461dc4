//! JSON Schemas: checks values against them, and rewrites them into the subset that a provider takes.

pub(super) mod closed;
mod family;
pub(crate) mod nesting;
mod refs;
#[cfg(feature = "typed")]
pub(super) mod typed;
mod unions;
pub(super) mod validator;
mod walk;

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
        let mut root = original.as_object().cloned().unwrap_or_default();
        let mut trail = Trail::default();
        // Merging and removing subschemas would leave references into them dangling.
        let reshapes = |keyword: &&str| root.contains_key(*keyword) || self.refuses(keyword);
        if UNIONS.iter().chain(&["$ref"]).any(reshapes) || self.refuses("$defs") || self.refuses("definitions") {
            (root, trail) = refs::inline(original, root);
        }
        shape_root(&mut root, &mut trail);
        self.rewrite(&mut root, &mut trail);
        root.insert("type".into(), "object".into());
        root.entry("properties").or_insert_with(|| json!({}));
        (root.into(), trail.into_losses())
    }

    fn refuses(self, keyword: &str) -> bool {
        self.family.refuses(keyword) || self.unsupported.iter().any(|unsupported| unsupported == keyword)
    }

    fn rewrite(self, schema: &mut Schema, trail: &mut Trail) {
        if self.family == SchemaFamily::Gemini3 {
            unions::isolate(schema, trail);
        }
        unions::collapse(schema, &|keyword| self.refuses(keyword), trail);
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
