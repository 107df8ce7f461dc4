//! The schema that a request's answer must fit.

use serde_json::Value;

use super::schema::{closed, nesting, validator::Validator};
use crate::config::ReplySchemas;

/// Checks a value against a Rust type.
pub(crate) type TypeCheck = fn(&Value) -> Result<(), String>;

#[derive(Debug)]
pub(crate) struct OutputSchema {
    pub(super) schema: Value,
    validator: Validator,
    type_check: Option<TypeCheck>,
    /// What providers can hold a model to.
    pub(crate) native: ReplySchemas,
}

impl OutputSchema {
    /// `Err` says what is wrong with the schema.
    pub(crate) fn new(schema: &Value, type_check: Option<TypeCheck>) -> Result<Self, String> {
        if schema["schema"].is_object() && schema.get("type").is_none() {
            return Err("this is OpenAI's wrapper, which any answer would fit: give only its `schema`".into());
        }
        let validator = Validator::new(schema, true)?;
        Ok(Self { schema: schema.clone(), validator, type_check, native: closed::forms(schema) })
    }

    /// The layer of the system prompt. Every model gets it, since a provider's own form of the schema says less.
    pub(crate) fn instructions(&self) -> String {
        format!(
            "Your final answer must be one JSON value that fits this JSON Schema, with no other text and no code \
             fence around it:\n{}",
            self.schema
        )
    }

    /// The value that a reply gives. `Err` says what the model must mend.
    pub(crate) fn read(&self, reply: &str) -> Result<Value, String> {
        let parsed =
            serde_json::from_str(reply).or_else(|error| fenced(reply).map_or(Err(error), serde_json::from_str));
        let value = parsed.map_err(|error| format!("it is not JSON ({error})"))?;
        if nesting::nests_past(&value, nesting::DEEPEST_VALUE) {
            return Err(format!("it is nested deeper than {} levels", nesting::DEEPEST_VALUE));
        }
        self.validator.check(&value, "the answer")?;
        self.type_check.map_or(Ok(()), |check| check(&value))?;
        Ok(value)
    }
}

/// The content of the reply's code fence. Two fences give text that is not JSON.
fn fenced(reply: &str) -> Option<&str> {
    let (inside, _) = reply.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.split_at_checked(4).filter(|(word, _)| word.eq_ignore_ascii_case("json")).map_or(inside, |it| it.1))
}
