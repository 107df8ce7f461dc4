//! Checks a value against the schema that the host wrote.

use serde_json::Value;

use super::nesting;

#[cfg(feature = "tool-schemas")]
#[derive(Debug)]
pub(crate) struct Validator(jsonschema::Validator);

#[cfg(feature = "tool-schemas")]
impl Validator {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        nesting::check_schema(schema)?;
        let invalid =
            |error: jsonschema::ValidationError<'_>| format!("its schema is invalid: {}", located(&error, "it"));
        jsonschema::validator_for(schema).map(Self).map_err(invalid)
    }

    /// `Err` names the first few faults and their places, without quoting the value. `whole` is what to call it.
    pub(crate) fn check(&self, value: &Value, whole: &str) -> Result<(), String> {
        const MOST_FAULTS: usize = 5;
        if self.0.is_valid(value) {
            return Ok(());
        }
        Err(Vec::from_iter(self.0.iter_errors(value).take(MOST_FAULTS).map(|error| located(&error, whole))).join("; "))
    }
}

#[cfg(feature = "tool-schemas")]
fn located(error: &jsonschema::ValidationError<'_>, whole: &str) -> String {
    match error.instance_path().as_str() {
        "" => format!("{:.300}", error.masked_with(whole).to_string()),
        path => format!("at {path:.200}, {:.300}", error.masked_with("the value").to_string()),
    }
}

/// Without the `tool-schemas` feature only the required top-level properties are checked.
#[cfg(not(feature = "tool-schemas"))]
#[derive(Debug)]
pub(crate) struct Validator(Vec<String>);

#[cfg(not(feature = "tool-schemas"))]
impl Validator {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        nesting::check_schema(schema)?;
        let required = schema.get("required").map(serde::Deserialize::deserialize).transpose();
        let invalid = |error| format!("its schema is invalid: at /required, {error}");
        required.map(|names| Self(names.unwrap_or_default())).map_err(invalid)
    }

    pub(crate) fn check(&self, value: &Value, _: &str) -> Result<(), String> {
        let missing = self.0.iter().find(|name| value.get(name).is_none());
        missing.map_or(Ok(()), |name| Err(format!("{name:?} is a required property")))
    }
}
