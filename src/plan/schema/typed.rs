//! The schemas of Rust types.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, RestrictFormats},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The schema in the form that most providers take: no references but for recursion, and no `uint32` or its like.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let settings = settings.with_transform(RecursiveTransform(bound_by_format));
    let mut schema = settings.with_transform(RestrictFormats::default()).into_generator().into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    schema.into()
}

/// Schemars leaves the range of a 32-bit number to its format, which no validator knows.
fn bound_by_format(schema: &mut Schema) {
    let (least, most): (i64, i64) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint32") => (0, u32::MAX.into()),
        _ => return,
    };
    let fields = schema.ensure_object();
    fields.entry("minimum").or_insert_with(|| least.into());
    fields.entry("maximum").or_insert_with(|| most.into());
}

/// A type can ask more than its schema says. `Err` names the fault and its place.
pub(crate) fn check_type<T: DeserializeOwned>(value: &Value) -> Result<(), String> {
    serde_path_to_error::deserialize::<_, T>(value).map(drop).map_err(|error| format!("{:.500}", error.to_string()))
}
