//! Writes settings in one api's words. The wires write the thinking level and the output cap themselves, since
//! both depend on the request.

use serde_json::{Map, Value, json};

use super::{Generation, ReplyFormat, ToolChoice};
use crate::config::quirks::{Dialect, Wire};

impl Generation {
    /// Adds these settings to a request's fields. The apis that nest them get chat's names, which their wires place.
    pub(super) fn spell(&self, dialect: &Dialect, body: &mut Map<String, Value>) {
        let wire = dialect.wire;
        let stop = if wire == Wire::Messages { "stop_sequences" } else { "stop" };
        let fields = [
            ("temperature", self.temperature.map(number)),
            ("top_p", self.top_p.map(number)),
            ("top_k", self.top_k.map(Value::from)),
            ("frequency_penalty", self.frequency_penalty.map(number)),
            ("presence_penalty", self.presence_penalty.map(number)),
            (dialect.seed_name, self.seed.map(Value::from)),
            (stop, self.stop.clone().map(Value::from)),
            ("tool_choice", self.tool_choice.as_ref().map(|choice| tool_choice(choice, wire))),
        ];
        body.extend(fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        match (wire, self.parallel_tool_calls) {
            (Wire::Messages, Some(false)) => {
                let choice = body.entry("tool_choice").or_insert_with(|| json!({"type": "auto"}));
                if let Some(choice) = choice.as_object_mut().filter(|choice| choice.get("type") != Some(&json!("none")))
                {
                    choice.insert("disable_parallel_tool_use".into(), true.into());
                }
            }
            (Wire::Messages, _) | (_, None) => {}
            (_, Some(parallel)) => drop(body.insert("parallel_tool_calls".into(), parallel.into())),
        }
        let Some(format) = self.format.as_ref().map(|written| format(written, wire)) else { return };
        let group = match wire {
            Wire::Responses | Wire::ChatGpt => "text",
            Wire::Messages => "output_config",
            _ => return drop(body.insert("response_format".into(), format)),
        };
        match body.get_mut(group).and_then(Value::as_object_mut) {
            Some(fields) => fields.insert("format".into(), format),
            None => body.insert(group.into(), json!({"format": format})),
        };
    }
}

/// A whole number stays one.
fn number(value: f64) -> Value {
    if value.fract() == 0.0 { (value as i64).into() } else { value.into() }
}

fn tool_choice(choice: &ToolChoice, wire: Wire) -> Value {
    match (choice, wire) {
        (ToolChoice::Auto, Wire::Messages) => json!({"type": "auto"}),
        (ToolChoice::None, Wire::Messages) => json!({"type": "none"}),
        (ToolChoice::Any, Wire::Messages) => json!({"type": "any"}),
        (ToolChoice::Named(name), Wire::Messages) => json!({"type": "tool", "name": name}),
        (ToolChoice::Named(name), Wire::Responses | Wire::ChatGpt) => json!({"type": "function", "name": name}),
        (ToolChoice::Named(name), _) => json!({"type": "function", "function": {"name": name}}),
        (ToolChoice::Auto, _) => "auto".into(),
        (ToolChoice::None, _) => "none".into(),
        (ToolChoice::Any, _) => "required".into(),
    }
}

fn format(format: &ReplyFormat, wire: Wire) -> Value {
    let ReplyFormat::Schema { name, schema, strict } = format else { return json!({"type": "json_object"}) };
    let mut described = json!({"name": name, "schema": schema});
    if let Some(strict) = *strict {
        described["strict"] = strict.into();
    }
    match wire {
        Wire::Messages => json!({"type": "json_schema", "schema": schema}),
        Wire::Responses | Wire::ChatGpt => {
            described["type"] = "json_schema".into();
            described
        }
        _ => json!({"type": "json_schema", "json_schema": described}),
    }
}
