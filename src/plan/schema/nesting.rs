//! Refuses JSON that nests too deeply to be read back, or to be checked within a thread's stack.

use std::collections::HashMap;

use serde_json::Value;

use crate::vocabulary::{Failure, Reason, ToolCall};

/// JSON parsers stop at 128 levels, and stores, results and requests put several around arguments or an output.
pub(in crate::plan) const DEEPEST_VALUE: usize = 100;
/// Any schema that was parsed from text fits.
const DEEPEST_SCHEMA: usize = 128;
/// References, unions and conditions, each of which hands the same value on to the next.
const LONGEST_CHAIN: usize = 64;

pub(crate) fn check_call(call: &ToolCall) -> Result<(), Failure> {
    if nests_past(&call.arguments, DEEPEST_VALUE) {
        let detail = format!("the arguments of a tool call are nested deeper than {DEEPEST_VALUE} levels");
        return Err(Failure::new(Reason::MalformedOutput, detail));
    }
    Ok(())
}

pub(super) fn check_schema(schema: &Value) -> Result<(), String> {
    if nests_past(schema, DEEPEST_SCHEMA) {
        return Err(format!("its schema is nested deeper than {DEEPEST_SCHEMA} levels"));
    }
    let mut objects = Vec::new();
    collect_objects(schema, &mut objects);
    let named = objects.iter().flat_map(|&object| {
        let names = ["$id", "$anchor", "$dynamicAnchor"].into_iter().filter_map(|key| object.get(key)?.as_str());
        names.map(move |name| (name.trim_matches('#'), object))
    });
    let mut chains = Chains { root: schema, named: named.collect(), lengths: HashMap::new() };
    if objects.iter().any(|object| chains.length(object, LONGEST_CHAIN).is_none()) {
        return Err(format!("its schema chains more than {LONGEST_CHAIN} references, unions and conditions"));
    }
    Ok(())
}

pub(in crate::plan) fn nests_past(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_past(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| nests_past(field, levels - 1)),
        _ => false,
    }
}

fn collect_objects<'a>(value: &'a Value, objects: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_objects(item, objects)),
        Value::Object(fields) => {
            objects.push(value);
            fields.values().for_each(|field| collect_objects(field, objects));
        }
        _ => {}
    }
}

struct Chains<'a> {
    root: &'a Value,
    named: HashMap<&'a str, &'a Value>,
    lengths: HashMap<*const Value, usize>,
}

impl<'a> Chains<'a> {
    /// The longest chain that starts at `schema`; `None` if it is longer than `room`.
    fn length(&mut self, schema: &'a Value, room: usize) -> Option<usize> {
        if let Some(&length) = self.lengths.get(&std::ptr::from_ref(schema)) {
            return (length <= room).then_some(length);
        }
        // The validator stops where a chain meets itself.
        self.lengths.insert(schema, 0);
        let mut longest = 0;
        for next in self.links(schema) {
            longest = longest.max(1 + self.length(next, room.checked_sub(1)?)?);
        }
        self.lengths.insert(schema, longest);
        Some(longest)
    }

    fn links(&self, schema: &'a Value) -> Vec<&'a Value> {
        let mut links = Vec::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref" | "$dynamicRef", Value::String(reference)) => links.extend(self.resolve(reference)),
                ("allOf" | "anyOf" | "oneOf", Value::Array(variants)) => links.extend(variants),
                ("dependentSchemas" | "dependencies", Value::Object(cases)) => links.extend(cases.values()),
                ("not" | "if" | "then" | "else", inner) => links.push(inner),
                _ => {}
            }
        }
        links
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let document = self.named.get(id).copied().filter(|_| !id.is_empty()).unwrap_or(self.root);
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?;
        document.pointer(&fragment).or_else(|| self.named.get(&*fragment).copied())
    }
}
