//! The fields that only some apis or servers have, and that no other can be given in their place.

use serde_json::{Map, Value};

use super::dialect::{Dialect, Server, Wire};

/// Fields of OpenAI's and Anthropic's apis that Gemini's, Bedrock's and Ollama's own lack, unless a wire places them.
#[rustfmt::skip]
const FOREIGN: &[&str] = &[
    "cache_control", "chat_template_kwargs", "enable_thinking", "include", "include_reasoning", "logit_bias", "logprobs",
    "metadata", "n", "output_config", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_retention", "reasoning",
    "reasoning_format", "safety_identifier", "service_tier", "store", "stream_options", "system", "text", "thinking",
    "top_logprobs", "user", "verbosity",
];

impl Dialect {
    /// Removes the params that the api has no place for, whoever wrote them. Each adds a line.
    pub(in crate::config) fn remove_misplaced(&self, params: &mut Map<String, Value>, lines: &mut Vec<String>) {
        params.retain(|name, value| {
            let why = self.why_misplaced(name).filter(|_| !value.is_null());
            lines.extend(why.map(|why| format!("{name} is left out: {why}")));
            why.is_none()
        });
    }

    fn why_misplaced(&self, name: &str) -> Option<&'static str> {
        let is_lacking = match (self.wire, name) {
            (Wire::Other, _) => false,
            (_, "model" | "messages" | "input" | "tools" | "stream")
            | (Wire::Gemini, "contents" | "systemInstruction")
            | (Wire::Bedrock, "toolConfig") => return Some("the turn itself fills this field"),
            (_, "temperature") if self.lacks_temperature => return Some("the row's `compat` rules it out"),
            (Wire::Chat | Wire::Responses | Wire::Messages, _) => false,
            (Wire::ChatGpt, name) => {
                matches!(name, "temperature" | "top_p" | "prompt_cache_options" | "prompt_cache_retention" | "metadata")
            }
            // Converse hands what it does not know to the model, and each maker has fields of its own.
            (Wire::Bedrock, "service_tier" | "thinking") => false,
            (Wire::Bedrock, "output_config") => !self.is_claude,
            (Wire::Bedrock, "frequency_penalty" | "presence_penalty" | "reasoning" | "reasoning_effort" | "seed") => {
                self.is_claude
            }
            (Wire::Gemini | Wire::Bedrock, "num_ctx") | (Wire::Ollama, "tool_choice") => true,
            (Wire::Gemini | Wire::Bedrock | Wire::Ollama, name) => FOREIGN.contains(&name),
        };
        is_lacking.then_some("this api has no such field")
    }

    /// Whether an agent's param may go to this route. One that remount does not know goes everywhere.
    ///
    /// An entry that `names_model` speaks for the server too, so that only the api is checked.
    pub(in crate::config) fn has_field(&self, name: &str, value: &Value, names_model: bool) -> bool {
        let wire = self.wire;
        let (chat, responses, messages) = (wire == Wire::Chat, wire == Wire::Responses, wire == Wire::Messages);
        let is_lenient = names_model || matches!(self.server, Server::Open | Server::OpenRouter);
        let like_openai = is_lenient || self.server == Server::OpenAi;
        let is_claude = messages || wire == Wire::Bedrock && self.is_claude;
        match name {
            _ if wire == Wire::Other => true,
            "logit_bias" | "logprobs" | "top_logprobs" | "n" | "prediction" => {
                chat && (is_lenient || like_openai && !self.reasons)
            }
            "stream_options" | "modalities" | "web_search_options" => chat && like_openai,
            "verbosity" => chat && (is_lenient || like_openai && self.reasons),
            "user" | "store" | "safety_identifier" | "prompt_cache_key" | "prompt_cache_retention" => {
                (chat || responses) && like_openai
            }
            "service_tier" if value == "standard_only" => messages,
            "service_tier" => {
                (chat || responses) && like_openai || messages && value == "auto" || names_model && !messages
            }
            "metadata" if messages => value.as_object().is_some_and(|fields| fields.keys().all(|key| key == "user_id")),
            "metadata" => responses || chat && is_lenient,
            "include" | "text" => responses || wire == Wire::ChatGpt,
            "truncation" | "max_tool_calls" => responses,
            "cache_control" => messages || chat && self.is_claude,
            "output_config" | "anthropic_beta" => is_claude,
            "system" | "inference_geo" => messages,
            "context_management" => {
                if value.is_array() {
                    responses
                } else {
                    messages
                }
            }
            "generationConfig" | "generation_config" | "safetySettings" | "safety_settings" => wire == Wire::Gemini,
            "inferenceConfig" | "additionalModelRequestFields" | "guardrailConfig" | "performanceConfig" => {
                wire == Wire::Bedrock
            }
            "num_ctx" | "keep_alive" | "keepAlive" | "options" => wire == Wire::Ollama || chat && is_lenient,
            "min_p" | "top_a" | "typical_p" | "repeat_penalty" | "repetition_penalty" => {
                wire == Wire::Ollama || chat && is_lenient
            }
            "chat_template_kwargs"
            | "enable_thinking"
            | "thinking_budget"
            | "include_reasoning"
            | "reasoning_format" => (chat || responses) && is_lenient,
            "provider" | "transforms" | "route" | "plugins" => {
                self.server == Server::OpenRouter || names_model || chat && is_lenient
            }
            _ => true,
        }
    }

    /// Whether this api has this field for thinking, so that what a model's own entry says there can go as it is.
    pub(in crate::config) fn has_thinking_field(&self, name: &str, value: &Value) -> bool {
        match (name, self.wire) {
            // For a model that is known to reason, the level is fitted to those that it has.
            ("reasoning_effort", Wire::Chat | Wire::Gemini | Wire::Ollama) => !self.reasons,
            ("thinking", _) if self.only_adapts && value["type"] != "adaptive" => false,
            ("thinking", Wire::Chat) => self.server != Server::OpenAi,
            ("reasoning", Wire::Chat) => matches!(self.server, Server::Open | Server::OpenRouter),
            ("thinking", Wire::Bedrock) => self.is_claude,
            ("reasoning", Wire::Responses | Wire::ChatGpt)
            | ("thinking" | "output_config", Wire::Messages)
            | ("thinking_config" | "thinkingConfig", Wire::Gemini)
            | ("think", Wire::Ollama) => true,
            _ => false,
        }
    }
}
