//! What one request asks of a route, over everything in the configuration.

use serde_json::{Map, Value, json};

use super::{Generation, ToolChoice};

/// A request's settings, as they bear on one model.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub(crate) generation: &'a Generation,
    pub(crate) output: Option<&'a ReplySchemas>,
    pub(crate) has_tools: bool,
    /// The provider may be asked to enforce the schema and the tool choice. False once it has refused a request.
    pub(crate) may_force: bool,
}

/// An output schema in the forms that providers take. A form is `None` if the schema cannot be put so.
#[derive(Debug)]
pub(crate) struct ReplySchemas {
    /// With closed objects, and without references or bounds.
    pub(crate) closed: Option<Value>,
    /// As `closed`, with every property required.
    pub(crate) strict: Option<Value>,
    /// It has few enough optional properties and unions for Claude.
    pub(crate) is_small: bool,
    pub(crate) is_object: bool,
}

impl Asked<'_> {
    pub(crate) const BY_INSTRUCTION: &'static str = "the output schema is asked for by instruction, and not enforced";
}

impl Generation {
    /// Replaces each setting that the request has.
    pub(crate) fn overlay(&mut self, request: &Self) {
        self.temperature = request.temperature.or(self.temperature);
        self.top_p = request.top_p.or(self.top_p);
        self.top_k = request.top_k.or(self.top_k);
        self.frequency_penalty = request.frequency_penalty.or(self.frequency_penalty);
        self.presence_penalty = request.presence_penalty.or(self.presence_penalty);
        self.seed = request.seed.or(self.seed);
        self.max_tokens = request.max_tokens.or(self.max_tokens);
        self.stop = request.stop.clone().or(self.stop.take());
        self.tool_choice = request.tool_choice.clone().or(self.tool_choice.take());
    }

    /// `Err` names a setting that no provider takes.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_within = |value: Option<f64>, least, most| value.is_none_or(|value| (least..=most).contains(&value));
        let is_penalty = |value| is_within(value, -2.0, 2.0);
        let faults = [
            (is_within(self.temperature, 0.0, f64::MAX), "the temperature must be a number of 0 or more"),
            (is_within(self.top_p, 0.0, 1.0), "top_p must be from 0 to 1"),
            (is_penalty(self.frequency_penalty) && is_penalty(self.presence_penalty), "a penalty must be from -2 to 2"),
            (self.max_tokens != Some(0), "the output cap must be 1 or more"),
            (self.stop.iter().flatten().all(|stop| !stop.is_empty()), "a stop sequence must not be empty"),
        ];
        faults.into_iter().try_for_each(|(is_sound, fault)| if is_sound { Ok(()) } else { Err(fault) })
    }
}

/// Removes the form of the reply from a request's fields, in any api's words.
pub(super) fn remove_format(body: &mut Map<String, Value>) {
    body.retain(|name, value| match (&**name, value) {
        ("response_format" | "format", _) => false,
        ("text" | "output_config", Value::Object(group)) => group.remove("format").is_none() || !group.is_empty(),
        _ => true,
    });
}

/// Leaves the model free to call a tool or not, in any api's words. True if it was not.
pub(in crate::config) fn remove_tool_choice(body: &mut Map<String, Value>) -> bool {
    let mut was_bound = false;
    body.retain(|name, value| match &**name {
        "tool_choice" if !leaves_free(value) => {
            was_bound = true;
            let is_serial = value["disable_parallel_tool_use"] == true;
            *value = json!({"type": "auto", "disable_parallel_tool_use": true});
            is_serial
        }
        "toolConfig" | "tool_config" => value.as_object_mut().is_none_or(|config| {
            let binds = |calling: &Value| ["ANY", "NONE"].iter().any(|mode| is_word(&calling["mode"], mode));
            let before = config.len();
            config.retain(|_, calling| !binds(calling));
            was_bound |= config.len() < before;
            !config.is_empty()
        }),
        _ => true,
    });
    was_bound
}

fn leaves_free(choice: &Value) -> bool {
    // OpenAI's `allowed_tools` narrows the tools, and has a mode of its own.
    let narrows = [&choice["mode"], &choice["allowed_tools"]["mode"]].into_iter().any(|mode| is_word(mode, "auto"));
    choice.is_null() || narrows || ToolChoice::read(choice) == Some(ToolChoice::Auto)
}

fn is_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}
