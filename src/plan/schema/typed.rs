//! The schemas of Rust types.

use schemars::{JsonSchema, generate::SchemaSettings, transform::RestrictFormats};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The schema in the form that most providers take: no references but for recursion, and no `uint32` or its like.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.with_transform(RestrictFormats::default()).into_generator().into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    schema.into()
}

/// A type can ask more than its schema says. `Err` names the fault and its place.
pub(crate) fn check_type<T: DeserializeOwned>(value: &Value) -> Result<(), String> {
    serde_path_to_error::deserialize::<_, T>(value).map(drop).map_err(|error| format!("{:.500}", error.to_string()))
}
