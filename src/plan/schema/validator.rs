//! Checks a value against the schema that the host wrote.

#[cfg(feature = "tool-schemas")]
use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;

use super::nesting;

#[cfg(feature = "tool-schemas")]
#[derive(Debug)]
pub(crate) struct Validator(jsonschema::Validator);

#[cfg(feature = "tool-schemas")]
impl Validator {
    /// Unless it `checks_formats`, the schema's draft decides whether `format` is more than a remark.
    pub(crate) fn new(schema: &Value, checks_formats: bool) -> Result<Self, String> {
        nesting::check_schema(schema)?;
        let invalid = |error: ValidationError<'_>| format!("its schema is invalid: {}", located(&error, "it"));
        let options = jsonschema::options();
        let options = if checks_formats { options.should_validate_formats(true) } else { options };
        // Many generators write draft 7 without saying so, and its tuples are invalid in later drafts.
        let as_draft_7 = |error| match schema.get("$schema") {
            None => options.clone().with_draft(jsonschema::Draft::Draft7).build(schema).map_err(|_| error),
            Some(_) => Err(error),
        };
        options.build(schema).or_else(as_draft_7).map(Self).map_err(invalid)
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
fn located(error: &ValidationError<'_>, whole: &str) -> String {
    if let ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } = error.kind() {
        // If the value has the type of just one variant, as with an optional field, that is the one that it meant.
        let is_of_another_type = |fault: &ValidationError<'_>| {
            matches!(fault.kind(), ValidationErrorKind::Type { .. })
                && fault.instance_path().as_str() == error.instance_path().as_str()
        };
        let mut meant = context.iter().filter(|faults| !faults.iter().any(is_of_another_type));
        if let (Some([fault, ..]), None) = (meant.next().map(Vec::as_slice), meant.next()) {
            return located(fault, whole);
        }
    }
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
    pub(crate) fn new(schema: &Value, _: bool) -> Result<Self, String> {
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
