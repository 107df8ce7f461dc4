//! Reads each api's spelling of a setting.

use serde_json::Value;

use super::{Generation, ReplyFormat, ToolChoice};
use crate::config::settings::Thinking;

/// What became of one param.
pub(super) enum Read {
    Taken,
    /// It names a setting, but has no value that the setting can have.
    Unreadable,
    /// This much of it is no setting.
    Other(Value),
}

impl Generation {
    /// Takes in one param. A null clears its setting, and is passed on to remove the field from the request.
    pub(super) fn read(&mut self, name: &str, value: &Value) -> Read {
        fn set<T>(setting: &mut Option<T>, read: Option<T>) -> bool {
            *setting = read;
            setting.is_some()
        }
        let is_read = match name {
            "temperature" => set(&mut self.temperature, value.as_f64()),
            "top_p" => set(&mut self.top_p, value.as_f64()),
            "top_k" => set(&mut self.top_k, value.as_i64()),
            "frequency_penalty" => set(&mut self.frequency_penalty, value.as_f64()),
            "presence_penalty" => set(&mut self.presence_penalty, value.as_f64()),
            "seed" | "random_seed" => set(&mut self.seed, value.as_i64()),
            "stop" | "stop_sequences" | "stopSequences" => set(&mut self.stop, texts(value)),
            "max_tokens" | "max_completion_tokens" | "max_output_tokens" | "maxOutputTokens" | "num_predict" => {
                set(&mut self.max_tokens, value.as_f64().filter(|cap| *cap >= 1.0).map(|cap| cap as u32))
            }
            "parallel_tool_calls" => set(&mut self.parallel_tool_calls, value.as_bool()),
            "tool_choice" => {
                let serial = value["disable_parallel_tool_use"].as_bool();
                self.parallel_tool_calls = serial.map(|serial| !serial).or(self.parallel_tool_calls);
                set(&mut self.tool_choice, ToolChoice::read(value))
            }
            "response_format" => set(&mut self.format, format(value)) || value["type"] == "text",
            "output_config" | "text" if value.is_object() => return self.read_group(value),
            _ if Self::asks_to_think(name) => self.read_thinking(value),
            _ => return Read::Other(value.clone()),
        };
        match is_read {
            true => Read::Taken,
            false if value.is_null() => Read::Other(Value::Null),
            false => Read::Unreadable,
        }
    }

    /// Whether this is some api's own field for the thinking level.
    pub(super) fn asks_to_think(name: &str) -> bool {
        matches!(name, "reasoning_effort" | "reasoning" | "thinking" | "think" | "thinking_config" | "thinkingConfig")
    }

    /// Claude's `output_config` and the Responses api's `text` hold settings beside other things.
    fn read_group(&mut self, group: &Value) -> Read {
        let mut rest = group.as_object().cloned().unwrap_or_default();
        if let Some(effort) = rest.remove("effort") {
            self.read_thinking(&effort);
        }
        if let Some(written) = rest.remove("format") {
            self.format = format(&written);
        }
        if rest.is_empty() { Read::Taken } else { Read::Other(rest.into()) }
    }

    fn read_thinking(&mut self, value: &Value) -> bool {
        let field = |names: &[&str]| names.iter().find_map(|name| value.get(name));
        let word = field(&["effort", "thinkingLevel", "thinking_level"]).unwrap_or(value).as_str();
        let budget = field(&["budget_tokens", "max_tokens", "thinkingBudget", "thinking_budget"]);
        let is_off = *value == false || value["enabled"] == false || value["type"] == "disabled";
        let level = match word {
            _ if is_off => Some(Thinking::Off),
            Some(word) => level_of_word(word),
            None => budget.and_then(Value::as_u64).map(level_of_budget),
        };
        if level.is_none() && word.is_none() && (*value == true || value.is_object()) {
            self.thinks = true;
            self.thinking.take_if(|level| *level == Thinking::Off);
            return true;
        }
        self.thinking = level;
        level.is_some()
    }
}

impl ToolChoice {
    /// From OpenAI's or Anthropic's words.
    pub(crate) fn read(choice: &Value) -> Option<Self> {
        if let Some(name) = choice["function"]["name"].as_str().or(choice["name"].as_str()) {
            return Some(Self::Named(name.into()));
        }
        match choice.as_str().or(choice["type"].as_str())? {
            "auto" => Some(Self::Auto),
            "none" => Some(Self::None),
            "required" | "any" => Some(Self::Any),
            _ => None,
        }
    }
}

fn level_of_word(word: &str) -> Option<Thinking> {
    match word.trim().to_ascii_lowercase().as_str() {
        "none" => Some(Thinking::Off),
        word => serde_json::from_value(word.into()).ok(),
    }
}

fn level_of_budget(tokens: u64) -> Thinking {
    match tokens {
        0 => Thinking::Off,
        1..=1024 => Thinking::Minimal,
        1025..=4096 => Thinking::Low,
        4097..=12_288 => Thinking::Medium,
        12_289..=20_000 => Thinking::High,
        _ => Thinking::XHigh,
    }
}

fn texts(value: &Value) -> Option<Vec<String>> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().map(|text| text.as_str().map(str::to_owned)).collect()
}

fn format(value: &Value) -> Option<ReplyFormat> {
    let described = value.get("json_schema").unwrap_or(value);
    match value["type"].as_str()? {
        "json_object" => Some(ReplyFormat::Json),
        "json_schema" => Some(ReplyFormat::Schema {
            name: described["name"].as_str().unwrap_or("reply").into(),
            schema: described.get("schema")?.clone(),
            strict: described["strict"].as_bool(),
        }),
        _ => None,
    }
}
