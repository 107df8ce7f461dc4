//! `params`, without OpenClaw's own spellings.

use serde_json::{Map, Value};

use super::{ConfigError, report::child};

/// Switches for OpenClaw's own client, which no provider accepts.
const NOT_FOR_THE_WIRE: &[&str] = &[
    "anthropicBeta",
    "cacheControlTtl",
    "cachedContent",
    "context1m",
    "fastMode",
    "fast_mode",
    "openaiWsWarmup",
    "preserveThinking",
    "responsesCompactThreshold",
    "responsesServerCompaction",
    "streaming",
    "textVerbosity",
    "transport",
];

const WIRE_NAMES: &[(&str, &str)] = &[
    ("chatTemplateKwargs", "chat_template_kwargs"),
    ("frequencyPenalty", "frequency_penalty"),
    ("parallelToolCalls", "parallel_tool_calls"),
    ("presencePenalty", "presence_penalty"),
    ("reasoningEffort", "reasoning_effort"),
    ("responseFormat", "response_format"),
    ("serviceTier", "service_tier"),
    ("toolChoice", "tool_choice"),
    ("topK", "top_k"),
    ("topP", "top_p"),
];

/// The params that are numbers, though a variable or a pair of quotes makes them text.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "frequencyPenalty", "frequency_penalty", "maxOutputTokens", "maxTokens", "max_completion_tokens", "max_output_tokens",
    "max_tokens", "min_p", "num_ctx", "num_predict", "presencePenalty", "presence_penalty", "repeat_penalty",
    "repetition_penalty", "seed", "temperature", "topK", "topP", "top_k", "top_p",
];

/// The fields by which the apis ask a model to think.
const THINKING: &[&str] = &[
    "enable_thinking",
    "include_reasoning",
    "reasoning",
    "reasoning_effort",
    "reasoning_format",
    "think",
    "thinking",
    "thinking_budget",
    "thinking_config",
];

/// The apis' names for the cap on output tokens.
pub(crate) const OUTPUT_CAPS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// The cap under any of those names. A null, which asks for no cap, yields to a number under another.
pub(crate) fn written_cap(body: &Map<String, Value>) -> Option<&Value> {
    OUTPUT_CAPS.into_iter().filter_map(|name| body.get(name)).min_by_key(|cap| cap.is_null())
}

/// `params.cacheRetention`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheRetention {
    None,
    Short,
    Long,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Params {
    pub(super) body: Map<String, Value>,
    /// Kept apart, because each api has its own name for it.
    pub(super) max_tokens: Option<u32>,
    pub(super) cache_retention: Option<CacheRetention>,
    /// Whether the operator wrote any for the request body, even if none is left to send.
    pub(super) is_written: bool,
}

impl Params {
    /// Reads the `params` of the object at `parent`, and lists the keys that it drops.
    pub(super) fn new(
        written: Map<String, Value>,
        parent: &str,
        unused: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let path = |key: &str| child(&child(parent, "params"), key);
        let mut params = Self::default();
        let mut extra_body = Map::new();
        for (key, value) in written {
            let number = value.as_str().filter(|_| NUMBERS.contains(&&*key)).and_then(|text| text.trim().parse().ok());
            match (key.as_str(), number.map_or(value, Value::Number)) {
                // The reader has reported the variable that is not set.
                ("maxTokens" | "cacheRetention", Value::String(text)) if text.contains("${") => {}
                ("maxTokens", value) => {
                    let tokens = value.as_f64().filter(|tokens| *tokens >= 1.0);
                    let wrong = || ConfigError::new("expected a number of 1 or more").at(&path(&key));
                    params.max_tokens = Some(tokens.ok_or_else(wrong)? as u32);
                }
                ("cacheRetention", value) => {
                    params.cache_retention = match value.as_str().map(|word| word.trim().to_lowercase()).as_deref() {
                        Some("none") => Some(CacheRetention::None),
                        Some("short") => Some(CacheRetention::Short),
                        Some("long") => Some(CacheRetention::Long),
                        None if value.is_null() => None,
                        _ => return Err(ConfigError::new("expected `none`, `short` or `long`").at(&path(&key))),
                    };
                }
                ("extra_body" | "extraBody", Value::Object(fields)) => extra_body.extend(fields),
                // As text it is OpenClaw's thinking level; as an object it is a field of several apis.
                ("thinking", Value::String(_)) => unused.push(path(&key)),
                (name, _) if NOT_FOR_THE_WIRE.contains(&name) => unused.push(path(name)),
                (name, value) => {
                    let wire_name = WIRE_NAMES.iter().find(|(ours, _)| *ours == name).map_or(name, |(_, wire)| wire);
                    params.body.insert(wire_name.to_owned(), value);
                }
            }
        }
        params.body.extend(extra_body);
        params.is_written = !params.body.is_empty() || params.max_tokens.is_some();
        Ok(params)
    }

    pub(super) fn overlay(mut self, upper: &Self) -> Self {
        // The upper cap wins under whichever name the lower one has, since that name may be the server's.
        if let Some(cap) = written_cap(&upper.body).cloned().or(upper.max_tokens.map(Value::from)) {
            let lower = self.body.iter_mut().filter(|(name, _)| OUTPUT_CAPS.contains(&name.as_str()));
            lower.for_each(|(_, value)| value.clone_from(&cap));
        }
        self.body.extend(upper.body.clone());
        self.max_tokens = upper.max_tokens.or(self.max_tokens);
        self.cache_retention = upper.cache_retention.or(self.cache_retention);
        self.is_written |= upper.is_written;
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_written && self.cache_retention.is_none()
    }

    pub(super) fn without_thinking(self) -> Self {
        self.keep_thinking_if(|_| false)
    }

    /// Keeps the fields that turn thinking off, for a server that would think unless told not to.
    pub(super) fn without_asking_to_think(self) -> Self {
        self.keep_thinking_if(|value| *value == false || value["enabled"] == false || value["type"] == "disabled")
    }

    fn keep_thinking_if(mut self, keeps: fn(&Value) -> bool) -> Self {
        self.body.retain(|name, value| {
            let inner = match name.as_str() {
                "chat_template_kwargs" => THINKING,
                "output_config" => &["effort"],
                name => return !THINKING.contains(&name) || keeps(value),
            };
            value.as_object_mut().is_none_or(|fields| {
                fields.retain(|name, value| !inner.contains(&name.as_str()) || keeps(value));
                !fields.is_empty()
            })
        });
        self
    }
}
