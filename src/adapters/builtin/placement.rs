//! A route's params, for the apis that keep them in objects of their own and under names of their own.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use super::body::{self, Body};
use crate::{
    config::{OUTPUT_CAPS, Route, Thinking, ToolChoice},
    plan::RuntimePlan,
};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Google's paths keep the `@` before a model's version.
const GOOGLE_SEGMENT: &AsciiSet = &SEGMENT.remove(b'@');

/// The params that have not been given a place yet.
pub(super) struct Unplaced(Map<String, Value>);

/// A reply in JSON, with its schema if it has one.
pub(super) struct JsonReply(pub(super) Option<Value>);

impl Unplaced {
    /// The route's params, without the output cap and those that the model refuses.
    pub(super) fn of(plan: &RuntimePlan) -> Self {
        let route = plan.route();
        let mut params = Self::new(route.params().clone());
        params.discard(&OUTPUT_CAPS);
        params.discard(&Vec::from_iter(route.withheld_samplers(body::level(plan))));
        if body::offered_tools(plan).is_empty() {
            params.discard(&["tool_choice"]);
        }
        params
    }

    pub(super) fn new(mut params: Map<String, Value>) -> Self {
        params.retain(|_, value| !value.is_null());
        Self(params)
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }

    pub(super) fn discard(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Moves each param that has one of these pairs' names into `object`, under the second.
    pub(super) fn place(&mut self, object: &mut Map<String, Value>, names: &[(&str, &str)]) {
        for (usual, own) in names {
            let written = self.take(usual);
            object.extend(self.take(own).or(written).map(|value| ((*own).into(), value)));
        }
    }

    /// Adds the fields of the operator's own object of this name, which replace ours.
    pub(super) fn overlay(&mut self, object: &mut Map<String, Value>, name: &str) {
        if let Some(Value::Object(fields)) = self.take(name) {
            object.extend(fields);
            object.retain(|_, value| !value.is_null());
        }
    }

    /// The stop sequences, as a list.
    pub(super) fn stops(&mut self) -> Option<Value> {
        let stops = ["stop", "stop_sequences", "stopSequences"].map(|name| self.take(name)).into_iter().flatten();
        stops.last().map(|stops| if stops.is_array() { stops } else { Value::Array(vec![stops]) })
    }

    /// `tool_choice`, in OpenAI's or Anthropic's words.
    pub(super) fn tool_choice(&mut self) -> Option<ToolChoice> {
        ToolChoice::read(&self.take("tool_choice")?)
    }

    pub(super) fn response_format(&mut self) -> Option<JsonReply> {
        let mut format = self.take("response_format")?;
        let schema = format.pointer_mut("/json_schema/schema").map(Value::take);
        matches!(format["type"].as_str()?, "json_object" | "json_schema").then_some(JsonReply(schema))
    }

    /// The level that `reasoning_effort` names, else the turn's.
    pub(super) fn thinking(&mut self, plan: &RuntimePlan) -> Option<Thinking> {
        match self.take("reasoning_effort").as_ref().and_then(Value::as_str) {
            Some("none") => Some(Thinking::Off),
            Some("minimal") => Some(Thinking::Minimal),
            Some("low") => Some(Thinking::Low),
            Some("medium") => Some(Thinking::Medium),
            Some("high") => Some(Thinking::High),
            Some("xhigh" | "max") => Some(Thinking::XHigh),
            _ => body::level(plan),
        }
    }

    /// What is left, which goes as it is written. The route has none that belongs to another api.
    pub(super) fn rest(self) -> Map<String, Value> {
        self.0
    }
}

/// Writes an object, unless it is empty.
pub(super) fn write_object(body: &mut Body<'_>, name: &str, object: &Map<String, Value>) {
    if !object.is_empty() {
        body.write(name, object);
    }
}

/// The operator's cap on output tokens, within the window.
pub(super) fn output_cap(plan: &RuntimePlan) -> Option<u64> {
    body::output_cap(plan).map(|cap| body::within_window(plan, cap))
}

/// A model's name as one segment of a path.
pub(super) fn segment(name: &str) -> Cow<'_, str> {
    utf8_percent_encode(name, SEGMENT).into()
}

pub(super) fn google_segment(name: &str) -> Cow<'_, str> {
    utf8_percent_encode(name, GOOGLE_SEGMENT).into()
}

/// `version`, unless the route's base URL names one.
pub(super) fn unless_versioned(route: &Route, version: &'static str) -> &'static str {
    let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
    if route.base_url().unwrap_or_default().split('/').skip(3).any(is_version) { "" } else { version }
}
