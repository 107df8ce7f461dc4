//! Turns `anyOf`, `oneOf` and `allOf` into one schema that says as much of the same as it can.

use std::collections::{HashMap, HashSet};

use hashlink::{LinkedHashMap, LinkedHashSet};
use serde_json::{Value, json, map::Entry};

use super::walk::{Schema, Trail};

pub(super) const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Removes from this one level each union keyword that is `refused`.
pub(super) fn collapse(schema: &mut Schema, refused: &dyn Fn(&str) -> bool, trail: &mut Trail) {
    for keyword in UNIONS.into_iter().filter(|keyword| refused(keyword)) {
        let Some(Value::Array(listed)) = schema.remove(keyword) else { continue };
        let mut variants: Vec<Schema> = listed.into_iter().filter_map(into_schema).collect();
        for variant in &mut variants {
            trail.descend(variant, |variant, trail| collapse(variant, &|_| true, trail));
        }
        if keyword == "allOf" {
            variants.into_iter().for_each(|variant| absorb(schema, variant));
            continue;
        }
        let written = variants.len();
        variants.retain(|variant| !is_null(variant));
        let exact = variants.len() == written && (written == 1 || variants.iter().all(is_literal));
        if !exact {
            trail.lose(keyword);
        }
        absorb(schema, either(variants));
    }
}

/// Leaves this level either no union, or nothing but an `anyOf` without a null variant. Vertex refuses any other.
pub(super) fn isolate(schema: &mut Schema, trail: &mut Trail) {
    let keyword = if schema.contains_key("anyOf") { "anyOf" } else { "oneOf" };
    let is_alone = schema.keys().all(|key| key == keyword || matches!(&**key, "description" | "title" | "default"));
    let listed = schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
    let mut kept = listed.filter_map(Value::as_object).filter(|variant| !is_null(variant));
    if !is_alone || kept.clone().count() < 2 || kept.all(is_literal) {
        return collapse(schema, &|_| true, trail);
    }
    let Some(Value::Array(mut variants)) = schema.remove(keyword) else { return };
    let written = variants.len();
    variants.retain(|variant| variant.as_object().is_some_and(|variant| !is_null(variant)));
    if variants.len() < written {
        trail.lose(keyword);
    }
    if let (Some(Value::String(own)), Some(Value::Object(first))) = (schema.get("description"), variants.first_mut()) {
        let more = first.get("description").and_then(Value::as_str).unwrap_or_default();
        first.insert("description".into(), format!("{own} {more}").trim_end().into());
    }
    *schema = Schema::from_iter([("anyOf".into(), variants.into())]);
}

/// Adds what `other` says to `schema`, whose own keywords win.
pub(super) fn absorb(schema: &mut Schema, other: Schema) {
    for (keyword, value) in other {
        let mut own = match schema.entry(keyword) {
            Entry::Vacant(vacant) => {
                vacant.insert(value);
                continue;
            }
            Entry::Occupied(own) => own,
        };
        let (is_properties, is_required) = (own.key() == "properties", own.key() == "required");
        match (own.get_mut(), value) {
            (Value::Object(own), Value::Object(properties)) if is_properties => {
                for (name, property) in properties {
                    match (own.get_mut(&name), property) {
                        (Some(Value::Object(own)), Value::Object(property)) => absorb(own, property),
                        (Some(_), _) => {}
                        (None, property) => _ = own.insert(name, property),
                    }
                }
            }
            // `dedupe_required` removes the repeats once, not for each absorbed schema.
            (Value::Array(own), Value::Array(names)) if is_required => own.extend(names),
            _ => {}
        }
    }
}

pub(super) fn dedupe_required(schema: &mut Schema) {
    if let Some(Value::Array(names)) = schema.get_mut("required") {
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
    }
}

/// Objects merge, literals pool, and otherwise the first open-ended variant stands for all.
fn either(mut variants: Vec<Schema>) -> Schema {
    if variants.len() > 1 && variants.iter().all(is_literal) {
        return pool(&variants);
    }
    if variants.iter().any(is_object) {
        variants.retain(is_object);
        if variants.len() > 1 {
            return merge_objects(variants);
        }
    }
    variants.into_iter().min_by_key(is_literal).unwrap_or_default()
}

fn pool(variants: &[Schema]) -> Schema {
    let mut values = LinkedHashSet::new();
    variants.iter().flat_map(literals).for_each(|value| _ = values.replace(value));
    let mut pooled = Schema::new();
    for keyword in ["type", "description"] {
        let first = variants.first().and_then(|variant| variant.get(keyword));
        if let Some(shared) = first.filter(|_| variants.iter().all(|variant| variant.get(keyword) == first)) {
            pooled.insert(keyword.into(), shared.clone());
        }
    }
    if values.iter().all(|value| value.is_string()) {
        pooled.insert("type".into(), "string".into());
    }
    pooled.insert("enum".into(), values.into_iter().cloned().collect());
    pooled
}

/// Every variant's properties, of which only those that all require are required.
fn merge_objects(variants: Vec<Schema>) -> Schema {
    let count = variants.len();
    let mut forms: LinkedHashMap<String, LinkedHashSet<Value>> = LinkedHashMap::new();
    let mut demands: HashMap<String, usize> = HashMap::new();
    for mut variant in variants {
        dedupe_required(&mut variant);
        for name in variant.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str) {
            *demands.entry(name.into()).or_default() += 1;
        }
        for (name, form) in variant.remove("properties").and_then(into_schema).unwrap_or_default() {
            match forms.get_mut(&name) {
                Some(known) => _ = known.replace(form),
                None => _ = forms.insert(name, LinkedHashSet::from_iter([form])),
            }
        }
    }
    let required: Vec<_> = forms.keys().filter(|name| demands.get(*name) == Some(&count)).cloned().collect();
    let properties: Schema = forms.into_iter().map(|(name, forms)| (name, any_of(forms))).collect();
    let mut merged = Schema::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    merged.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    merged
}

/// A new union is collapsed in its turn, where the dialect refuses one below the root.
fn any_of(forms: LinkedHashSet<Value>) -> Value {
    let mut forms: Vec<Schema> = forms.into_iter().filter_map(into_schema).collect();
    match forms.len() {
        0 | 1 => forms.pop().unwrap_or_default().into(),
        _ if forms.iter().all(is_literal) => pool(&forms).into(),
        _ => json!({ "anyOf": forms }),
    }
}

fn into_schema(value: Value) -> Option<Schema> {
    match value {
        Value::Object(schema) => Some(schema),
        Value::Bool(true) => Some(Schema::new()),
        _ => None,
    }
}

fn literals(schema: &Schema) -> &[Value] {
    let listed = || schema.get("enum").and_then(Value::as_array).map(Vec::as_slice);
    schema.get("const").map(std::slice::from_ref).or_else(listed).unwrap_or_default()
}

fn is_literal(schema: &Schema) -> bool {
    !literals(schema).is_empty()
}

fn is_null(schema: &Schema) -> bool {
    schema.get("type").is_some_and(|kind| kind == "null") || literals(schema) == [Value::Null]
}

fn is_object(schema: &Schema) -> bool {
    schema.contains_key("properties") || schema.get("type").is_some_and(|kind| kind == "object")
}
