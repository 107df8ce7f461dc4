//! Reading the JSON of frames, shared by the protocols.

use std::{borrow::Cow, ops::Deref};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Decoded, Frame, MalformedFrame};

/// A string that is borrowed from its frame unless it has escapes. Null reads as empty.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] Option<Borrowed<'a>>);

/// Serde borrows a `Cow` only where it is a field's whole type.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| &text.0)
    }
}

/// The JSON text of a call's arguments, which servers send inside a string or as it is.
pub(super) fn arguments(raw: Option<&RawValue>) -> Result<Cow<'_, str>, MalformedFrame> {
    match raw.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => Ok(serde_json::from_str::<Borrowed<'_>>(quoted)?.0),
        bare => Ok(bare.into()),
    }
}

/// Reads a field that the reply can do without, such as its usage.
#[inline]
pub(super) fn optional<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok())
}

/// The verdict on a frame that did not parse, in a protocol whose events are named by a `type`.
pub(super) fn unreadable(
    frame: Frame<'_>,
    error: serde_json::Error,
    is_known: impl Fn(&str) -> bool,
) -> Result<Decoded, MalformedFrame> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: String,
    }
    let tagged = serde_json::from_str::<Tagged>(frame.data).ok();
    match tagged.as_ref().map_or(frame.event, |tagged| &tagged.r#type) {
        // Relays add the chat protocol's marker to every stream, even to one that was cut.
        _ if frame.data == "[DONE]" => Ok(Decoded::Unfamiliar),
        kind if kind.is_empty() || kind == "message" || is_known(kind) => Err(error.into()),
        _ => Ok(Decoded::Unfamiliar),
    }
}

/// Whether this is an error in any provider's shape. Relays mix them, whatever the protocol.
pub(super) fn is_error(text: &str) -> bool {
    let Ok(value) = serde_json::from_str::<Value>(text) else { return false };
    let value = value.get(0).unwrap_or(&value);
    let set = |pointer| value.pointer(pointer).is_some_and(is_set);
    let is = |field, words: &[&str]| value.get(field).and_then(Value::as_str).is_some_and(|word| words.contains(&word));
    let coded = set("/code") && value.get("code").is_some_and(|code| code != 200 && code != "200");
    ["/error", "/error_message", "/error_msg", "/base_resp/status_code"].into_iter().any(set)
        || is("type", &["error", "response.failed", "response.error"])
        || is("object", &["error"])
        || value.get("success").is_some_and(|success| success == false)
        || coded && value.get("type").is_none() && (set("/message") || set("/msg"))
}

/// Whether a field says anything. Healthy frames of some servers carry an `error` that does not.
pub(super) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_i64() != Some(0),
        Value::String(text) => !text.is_empty() && text != "0",
        Value::Array(items) => items.iter().any(is_set),
        Value::Object(fields) => fields.values().any(is_set),
    }
}
