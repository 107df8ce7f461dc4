//! Which settings an api and a model take.

use serde_json::{Map, Value};

use super::vendor::*;
use crate::{
    config::{
        compat::Compat,
        generation::{Generation, ReplyFormat, ReplySchemas, ToolChoice},
        models::{FactSource, ModelFacts},
        settings::Thinking,
    },
    vocabulary::{Api, ModelRef},
};

/// The form of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::config) enum Wire {
    Chat,
    Responses,
    ChatGpt,
    Messages,
    Gemini,
    Bedrock,
    Ollama,
    /// A host's own.
    Other,
}

/// Whose fields a route takes beside those of its api.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Server {
    OpenAi,
    OpenRouter,
    /// Another maker's model or service, which may refuse a field that it does not know.
    Strict,
    /// vLLM and its like, and the hosts that run them.
    Open,
}

#[derive(Debug)]
pub(in crate::config) struct Dialect {
    pub(in crate::config) wire: Wire,
    pub(super) server: Server,
    pub(super) is_claude: bool,
    /// The operator has said that the server takes no `temperature`.
    pub(super) lacks_temperature: bool,
    pub(super) reasons: bool,
    /// It refuses a thinking budget, and may refuse to be switched off.
    pub(super) only_adapts: bool,
    /// The operator has said that it reasons.
    pub(in crate::config) reasons_by_row: bool,
    pub(in crate::config) seed_name: &'static str,
    takes_sampling: bool,
    highest_temperature: f64,
    /// It refuses `temperature` beside `top_p`.
    takes_one_sampler: bool,
    takes_top_k: bool,
    takes_penalties: bool,
    takes_seed: bool,
    most_stops: usize,
    longest_reply: Option<u32>,
    takes_tool_choice: bool,
    takes_no_tool: bool,
    takes_forced_tool: bool,
    takes_named_tool: bool,
    takes_parallel_switch: bool,
    takes_json: bool,
    takes_schema: bool,
    /// Most servers apply a schema to every token, so that the model can call no tool.
    takes_schema_beside_tools: bool,
}

impl Wire {
    pub(in crate::config) fn of(api: &Api) -> Self {
        match api.as_str() {
            "openai-completions" => Self::Chat,
            "openai-responses" | "azure-openai-responses" => Self::Responses,
            "openai-chatgpt-responses" => Self::ChatGpt,
            "anthropic-messages" => Self::Messages,
            "google-generative-ai" | "google-vertex" => Self::Gemini,
            "bedrock-converse-stream" => Self::Bedrock,
            "ollama" => Self::Ollama,
            _ => Self::Other,
        }
    }
}

impl Server {
    pub(super) fn of(vendor: &Vendor<'_>) -> Self {
        let strict = [ANTHROPIC, CEREBRAS, COHERE, DEEPSEEK, GOOGLE, GROQ, MISTRAL, MOONSHOT, PERPLEXITY, XAI, ZAI];
        match () {
            () if vendor.is_at(OPENROUTER) => Self::OpenRouter,
            () if vendor.is_at_openai() || vendor.has_openai_model() => Self::OpenAi,
            () if vendor.has_closed_model() || strict.into_iter().any(|host| vendor.is_at(host)) => Self::Strict,
            () => Self::Open,
        }
    }
}

impl Dialect {
    pub(in crate::config) fn of(
        model: &ModelRef,
        api: &Api,
        base_url: Option<&str>,
        compat: &Compat,
        facts: &ModelFacts,
    ) -> Self {
        use Wire::{Bedrock, Chat, ChatGpt, Gemini, Messages, Ollama, Other, Responses};

        let vendor = Vendor::of(model, base_url);
        let (wire, server) = (Wire::of(api), Server::of(&vendor));
        let reasons = facts.reasoning.value == Some(true);
        let (is_claude, claude) = (vendor.model_has(&["claude"]), vendor.version("claude"));
        let is_gemini = vendor.is_at(GOOGLE) || vendor.model_has(&["gemini"]);
        let is_kimi = vendor.model_has(&["kimi"]);
        // OpenAI's reasoning models and the later Groks take no penalty and no stop, and Kimi only its own values.
        let is_late_grok = vendor.model_has(&["grok"]) && (reasons || vendor.version("grok") >= Some((4, 0)));
        let is_austere = vendor.has_openai_reasoner() || is_late_grok;
        let has_fixed_sampling = vendor.has_kimi_from((2, 5));
        let usually_samples = facts.temperature.value.unwrap_or(claude < Some((4, 7)) && !has_fixed_sampling);
        let takes_sampling = wire != ChatGpt && compat.supports_temperature.unwrap_or(usually_samples);
        let is_googles_gemma = vendor.model_has(&["gemma"]) && (wire == Gemini || vendor.is_at(GOOGLE));
        let is_at_any = |hosts: &[Host]| hosts.iter().any(|host| vendor.is_at(*host));
        Self {
            wire,
            server,
            is_claude,
            lacks_temperature: compat.supports_temperature == Some(false),
            reasons,
            only_adapts: claude >= Some((4, 7)),
            reasons_by_row: reasons && facts.reasoning.source == FactSource::Row,
            seed_name: if vendor.is_at(MISTRAL) { "random_seed" } else { "seed" },
            takes_sampling,
            highest_temperature: match wire {
                Messages | Bedrock => 1.0,
                _ if is_claude || is_at_any(&[COHERE, MOONSHOT, ZAI]) => 1.0,
                _ if vendor.is_at(MISTRAL) => 1.5,
                _ if server == Server::Open => f64::INFINITY,
                _ => 2.0,
            },
            takes_one_sampler: claude >= Some((4, 1)),
            takes_top_k: takes_sampling
                && match wire {
                    Chat => matches!(server, Server::Open | Server::OpenRouter) || vendor.is_at(MISTRAL),
                    Messages | Gemini | Ollama | Other => true,
                    Bedrock => is_claude,
                    Responses | ChatGpt => false,
                },
            takes_penalties: matches!(wire, Chat | Ollama | Other)
                && !(is_austere || is_claude || is_gemini || has_fixed_sampling || is_at_any(&[GROQ, ZAI])),
            takes_seed: matches!(wire, Gemini | Ollama | Other) || wire == Chat && !is_claude && !is_gemini,
            most_stops: match wire {
                Responses | ChatGpt => 0,
                Chat if is_austere => 0,
                Chat if vendor.is_at(ZAI) => 1,
                Chat if vendor.is_at(DEEPSEEK) => 16,
                Chat if server != Server::Open && !vendor.is_at(MISTRAL) => 4,
                Gemini => 5,
                _ => usize::MAX,
            },
            longest_reply: facts.max_output.value,
            takes_tool_choice: wire != Ollama,
            takes_no_tool: wire != Bedrock && !vendor.is_at(ZAI),
            takes_named_tool: !vendor.is_at(LM_STUDIO),
            takes_forced_tool: !(claude >= Some((5, 5))
                || claude >= Some((5, 1)) && vendor.model_has(&["fable", "mythos"])
                || is_kimi
                || vendor.has_deepseek_reasoner(reasons)
                || is_at_any(&[ALIBABA, ZAI])),
            takes_parallel_switch: match wire {
                Chat => !is_gemini && !vendor.has_o_series() && !vendor.is_at(COHERE),
                Responses | ChatGpt | Messages | Other => true,
                Gemini | Bedrock | Ollama => false,
            },
            // Groq refuses either beside tools.
            takes_json: !matches!(wire, Messages | Bedrock)
                && !vendor.has_first_gpt4()
                && !is_googles_gemma
                && !is_claude
                && !is_at_any(&[GROQ, PERPLEXITY]),
            takes_schema_beside_tools: match wire {
                Gemini => vendor.version("gemini") >= Some((3, 0)),
                Chat | Responses => server == Server::OpenAi,
                ChatGpt | Messages | Bedrock | Other => true,
                Ollama => false,
            },
            takes_schema: match wire {
                _ if claude >= Some((4, 7)) && (wire == Bedrock || vendor.is_at(BEDROCK)) => false,
                Messages | Bedrock => claude >= Some((4, 5)),
                // Claude before 4.5 and OpenAI's models before GPT-4o refuse a schema on any host.
                _ if is_claude => claude >= Some((4, 5)),
                _ if vendor.has_early_gpt() || is_googles_gemma => false,
                _ => !is_at_any(&[ALIBABA, DEEPSEEK, GROQ, MOONSHOT, ZAI]),
            },
        }
    }

    /// What the route takes of these settings, beside the fields that are `written` for it. Each change adds a line.
    pub(in crate::config) fn fit(
        &self,
        mut asked: Generation,
        written: &Map<String, Value>,
        lines: &mut Vec<String>,
    ) -> Generation {
        fn keep<T>(name: &str, setting: &mut Option<T>, takes: impl FnOnce(&T) -> bool, lines: &mut Vec<String>) {
            if setting.take_if(|value| !takes(value)).is_some() {
                lines.push(format!("{name} is left out: this model or its api refuses it"));
            }
        }
        let has = |name| written.get(name).is_some_and(|value| !value.is_null());
        let is_crowded_by = |other: bool| self.takes_one_sampler && other;
        keep("temperature", &mut asked.temperature, |_| self.takes_sampling && !is_crowded_by(has("top_p")), lines);
        let has_temperature = asked.temperature.is_some() || has("temperature");
        keep("top_p", &mut asked.top_p, |_| self.takes_sampling && !is_crowded_by(has_temperature), lines);
        keep("top_k", &mut asked.top_k, |k| self.takes_top_k && (*k > 0 || self.server == Server::Open), lines);
        keep("frequency_penalty", &mut asked.frequency_penalty, |_| self.takes_penalties, lines);
        keep("presence_penalty", &mut asked.presence_penalty, |_| self.takes_penalties, lines);
        keep("seed", &mut asked.seed, |_| self.takes_seed, lines);
        asked.stop.take_if(|stops| stops.is_empty());
        keep("stop", &mut asked.stop, |stops| stops.len() <= self.most_stops, lines);
        let takes_choice = |choice: &ToolChoice| match choice {
            _ if !self.takes_tool_choice => false,
            ToolChoice::None => self.takes_no_tool,
            ToolChoice::Named(_) => self.takes_forced_tool && self.takes_named_tool,
            choice => self.takes_forced_tool || !choice.is_forced(),
        };
        keep("tool_choice", &mut asked.tool_choice, takes_choice, lines);
        keep("parallel_tool_calls", &mut asked.parallel_tool_calls, |_| self.takes_parallel_switch, lines);
        keep("response_format", &mut asked.format, |format| self.takes_format(format), lines);
        if !self.reasons && (std::mem::take(&mut asked.thinks) | (asked.thinking.take() > Some(Thinking::Off))) {
            lines.push("the thinking level is left out: this model is not known to reason".into());
        }
        if let Some(temperature) = asked.temperature.as_mut().filter(|it| **it > self.highest_temperature) {
            *temperature = self.highest_temperature;
            lines.push(format!("temperature is lowered to {temperature}, the highest that this model takes"));
        }
        if let Some(longest) = self.longest_reply.filter(|longest| asked.max_tokens > Some(*longest)) {
            asked.max_tokens = Some(longest);
            lines.push(format!("the output cap is lowered to {longest}, this model's own"));
        }
        asked
    }

    /// The most that this model can be held to of a request's output schema, beside the settings that are `asked`.
    pub(in crate::config) fn reply_format(
        &self,
        schemas: &ReplySchemas,
        has_tools: bool,
        asked: &Generation,
    ) -> Option<ReplyFormat> {
        let is_forced = asked.tool_choice.as_ref().is_some_and(ToolChoice::is_forced);
        if has_tools && (!self.takes_schema_beside_tools || is_forced && self.wire == Wire::Gemini) {
            return None;
        }
        let has_strict_mode = !self.is_claude && matches!(self.wire, Wire::Chat | Wire::Responses | Wire::ChatGpt);
        let (schema, strict) = match schemas.strict.as_ref().filter(|_| has_strict_mode) {
            Some(strict) => (Some(strict), Some(true)),
            None => (
                schemas.closed.as_ref().filter(|_| schemas.is_small || !self.is_claude),
                has_strict_mode.then_some(false),
            ),
        };
        let held = schema.map(|schema| ReplyFormat::Schema { name: "output".into(), schema: schema.clone(), strict });
        // Local servers differ on the form without a schema, and the Responses api wants the word "JSON" in the input.
        let has_json_mode =
            self.wire == Wire::Chat && self.server != Server::Open || matches!(self.wire, Wire::Gemini | Wire::Ollama);
        let any_object = (schemas.is_object && has_json_mode).then_some(ReplyFormat::Json);
        held.into_iter().chain(any_object).find(|format| self.takes_format(format))
    }

    fn takes_format(&self, format: &ReplyFormat) -> bool {
        match format {
            ReplyFormat::Json => self.takes_json,
            ReplyFormat::Schema { schema, .. } => self.takes_schema && (!self.is_claude || suits_claude(schema)),
        }
    }
}

/// Claude holds a reply only to a schema of closed objects, without bounds or recursion.
fn suits_claude(schema: &Value) -> bool {
    #[rustfmt::skip]
    const REFUSED: [&str; 10] = [
        "$ref", "exclusiveMaximum", "exclusiveMinimum", "maxItems", "maxLength", "maximum", "minLength", "minimum",
        "multipleOf", "oneOf",
    ];
    let named = schema["properties"].as_object().into_iter().flat_map(Map::values);
    let listed = ["anyOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    !REFUSED.iter().any(|keyword| schema.get(keyword).is_some())
        && schema["minItems"].as_u64() <= Some(1)
        && (schema["type"] != "object" || schema["additionalProperties"] == false)
        && named.chain(listed).chain(schema.get("items")).all(suits_claude)
}
