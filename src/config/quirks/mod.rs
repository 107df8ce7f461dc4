//! All that is known of a vendor's quirks, resolved once with the route. A row's `compat` overrides it.

mod caching;
mod dialect;
mod effort;
mod family;
mod fields;
mod native;
mod vendor;

pub use caching::Caching;
pub(super) use dialect::{Dialect, Wire};
pub(crate) use family::Family;
use vendor::*;

use super::{
    compat::Compat,
    models::{Effort, ModelFacts},
    params::Params,
    settings::Thinking,
};
use crate::vocabulary::{Api, ModelRef};

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "builtin"), expect(dead_code, reason = "only the built-in writes request bodies"))]
pub(crate) struct Quirks {
    pub(crate) call_ids: CallIds,
    /// Two messages in a row from the user, or from the model, are refused.
    pub(crate) alternates_roles: bool,
    pub(crate) needs_assistant_after_tool: bool,
    /// Text after a call is refused in a reply that another model wrote.
    pub(crate) wants_calls_last: bool,
    pub(crate) takes_unsigned_reasoning: bool,
    pub(crate) schemas: SchemaFamily,
    /// The types of file that the api carries; `None` for a host's own wire protocol, which decides for itself.
    pub(crate) file_types: Option<Vec<&'static str>>,
    pub(crate) refuses_gif: bool,
    /// The most pixels that an image may have on a side.
    pub(crate) longest_image_side: Option<usize>,
    /// The same, in a request that has many images.
    pub(crate) longest_side_among_many: Option<usize>,
    pub(crate) most_image_bytes: Option<usize>,
    pub(super) caching: Caching,
    /// The header that must name the session.
    pub(crate) session_header: Option<&'static str>,
    /// Empty if the model takes no effort.
    efforts: Vec<Effort>,
    /// It refuses `temperature` and `top_p` beside an effort.
    pub(super) effort_rules_out_sampling: bool,
    /// It also does without an effort, since it then reasons all the same.
    reasons_unasked: bool,
    /// Its server may leave the tag that opens its reasoning out of the reply.
    pub(crate) may_think_untagged: bool,

    // Chat completions.
    pub(crate) thinking_format: ThinkingFormat,
    /// Whether the effort is sent beside what `thinking_format` sends.
    pub(crate) sends_effort: bool,
    /// It refuses to reason in a request with tools.
    tools_rule_out_effort: bool,
    /// It refuses to be told not to think.
    pub(crate) always_thinks: bool,
    pub(crate) has_new_cap_name: bool,
    pub(crate) takes_stream_options: bool,
    /// Calls need a thought signature, even those that another model made.
    pub(crate) needs_thought_signatures: bool,
    pub(crate) reasoning_content: ReasoningContent,
    pub(crate) no_text: NoText,

    // Responses.
    /// Without phases, the model takes what it said before a call for a final answer.
    pub(crate) needs_phases: bool,
    /// Without their `status`, the reasoning after the model's items is dropped.
    pub(crate) needs_statuses: bool,
    /// Its `instructions` are put after the input and never cached, so they go as the first message.
    pub(crate) instructs_by_message: bool,

    // Messages.
    /// It takes an effort in place of a thinking budget.
    pub(crate) thinks_adaptively: bool,
    /// It thinks unless it is told not to, and then shows nothing of it.
    pub(crate) thinks_unasked: bool,
    /// Its word for the level above `high`.
    pub(crate) highest_effort: &'static str,
    /// Unless it is asked to stream a call's arguments, a long one is minutes of silence.
    pub(crate) streams_arguments: bool,
    pub(super) refuses_sampling: bool,
    /// It refuses a thinking block if anything before it has changed.
    pub(crate) binds_thinking: bool,
    /// A relay may not pass Anthropic's beta header on.
    pub(crate) takes_betas: bool,

    // Gemini's, Bedrock's and Ollama's own apis.
    pub(crate) family: Family,
    /// It refuses a history with calls in a request without tools.
    pub(crate) calls_need_tools: bool,
}

/// The call ids that a provider takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallIds {
    /// Visible ASCII. Some models, such as Kimi, need their own `functions.name:0` back.
    Visible { longest: usize },
    /// Letters, digits, `_` and `-`.
    Word { longest: usize },
    /// Exactly nine letters and digits.
    Nine,
}

/// Whose limits on tool schemas apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SchemaFamily {
    /// Takes any schema whose root is a plain object.
    Plain,
    /// The same, but for the names of arguments.
    Anthropic,
    OpenAi,
    Gemini,
    /// From Gemini 3 on: it also takes `anyOf`, bounds, `pattern` and `format`.
    Gemini3,
    /// Gemini's own api, which takes ordinary JSON Schema.
    GeminiJson,
    DeepSeek,
    Moonshot,
    LlamaCpp,
    Xai,
}

/// How a chat server is asked to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThinkingFormat {
    OpenAi,
    OpenRouter,
    DeepSeek,
    Zai,
    Qwen,
    QwenChatTemplate,
    Together,
}

/// Which replies need `reasoning_content`, even where another model wrote them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReasoningContent {
    Never,
    WithCalls,
    Always,
}

/// The `content` of a chat reply that has only calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoText {
    Null,
    Omitted,
    Empty,
}

impl Quirks {
    pub(super) fn of(
        model: &ModelRef,
        api: &Api,
        base_url: Option<&str>,
        compat: &Compat,
        facts: &ModelFacts,
        params: &Params,
    ) -> Self {
        let vendor = Vendor::of(model, base_url);
        let (chat, messages) = (*api == Api::OPENAI_COMPLETIONS, *api == Api::ANTHROPIC_MESSAGES);
        let openai = vendor.is_at_openai();
        let anthropic = messages || vendor.is_at(ANTHROPIC) || vendor.model_has(&["claude"]);
        // Other makers' models are served over Messages too, and these may sign no thinking.
        let imitates_claude = messages
            && !vendor.model_has(&["claude"])
            && (vendor.is_at(KIMI) || vendor.model_has(&["deepseek", "glm-", "kimi", "mimo-", "qwen"]));
        let gemini = api.as_str().starts_with("google-") || vendor.is_at(GOOGLE) || vendor.model_has(&["gemini"]);
        let mistral = vendor.is_at(MISTRAL)
            || vendor.model_has(&["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral", "pixtral"]);
        let moonshot = vendor.is_at(MOONSHOT) || vendor.is_at(KIMI) || vendor.model_has(&["kimi"]);
        let xai = vendor.is_at(XAI) || vendor.model_has(&["grok"]);
        let (is_claude, claude) = (vendor.model_has(&["claude"]), vendor.version("claude"));
        let (gpt, reasons) = (vendor.version("gpt-"), facts.reasoning.value == Some(true));
        let is_deepseek = vendor.is_at(DEEPSEEK) || vendor.model_has(&["deepseek"]);
        // These have no field for reasoning in a request, or want a signature with it.
        let refuses_reasoning = openai
            || anthropic && !imitates_claude
            || gemini
            || [MISTRAL, GROQ, CEREBRAS].into_iter().any(|host| vendor.is_at(host));
        let (thinking_format, has_usual_effort) = thinking_format(&vendor, compat);
        let levels = facts.thinking_levels.value.as_ref();
        let has_usual_effort = has_usual_effort || (thinking_format == ThinkingFormat::Zai && levels.is_some());
        // Claude's levels are words of its own api, which a relay that speaks OpenAI's may not know.
        let efforts = levels.filter(|_| !anthropic).cloned().unwrap_or_else(|| effort::guess(&vendor));
        let takes_effort = compat.supports_reasoning_effort.unwrap_or_else(|| effort::is_taken(&vendor));
        let file_types = [
            (&["image/png", "image/jpeg", "image/webp", "image/gif"][..], true),
            (&["image/heic", "image/heif"], gemini),
            (&["application/pdf"], !chat || openai || vendor.is_at(OPENROUTER)),
        ];
        let takes_files = !chat || compat.requires_string_content != Some(true);
        let file_types = file_types.into_iter().filter(|(_, taken)| takes_files && *taken).flat_map(|(types, _)| types);
        Self {
            call_ids: match () {
                () if mistral => CallIds::Nine,
                () if !chat => CallIds::Word { longest: 64 },
                () if anthropic || gemini => CallIds::Word { longest: 40 },
                () => CallIds::Visible { longest: 40 },
            },
            alternates_roles: anthropic
                || gemini
                || mistral
                || vendor.is_at(PERPLEXITY)
                || vendor.model_has(&["gemma", "llama-2", "llama2", "deepseek-reasoner", "deepseek-r1"]),
            needs_assistant_after_tool: compat.requires_assistant_after_tool_result.unwrap_or(mistral),
            wants_calls_last: anthropic,
            takes_unsigned_reasoning: (chat || imitates_claude) && !refuses_reasoning,
            schemas: match compat.tool_schema_profile.as_deref() {
                Some("gemini") => SchemaFamily::Gemini,
                Some("llamacpp") => SchemaFamily::LlamaCpp,
                Some("deepseek") => SchemaFamily::DeepSeek,
                Some("moonshot") => SchemaFamily::Moonshot,
                Some("xai") => SchemaFamily::Xai,
                Some("openai") => SchemaFamily::OpenAi,
                _ if vendor.version("gemini-") >= Some((3, 0)) => SchemaFamily::Gemini3,
                _ if gemini => SchemaFamily::Gemini,
                _ if vendor.is_llama_cpp() => SchemaFamily::LlamaCpp,
                _ if is_deepseek => SchemaFamily::DeepSeek,
                _ if moonshot => SchemaFamily::Moonshot,
                _ if xai => SchemaFamily::Xai,
                _ if openai => SchemaFamily::OpenAi,
                _ if anthropic => SchemaFamily::Anthropic,
                _ => SchemaFamily::Plain,
            },
            file_types: (chat || messages || api.as_str().ends_with("-responses"))
                .then(|| file_types.copied().collect()),
            refuses_gif: xai || gemini,
            longest_image_side: is_claude.then_some(8000),
            longest_side_among_many: is_claude.then_some(2000),
            most_image_bytes: (is_claude && *api == Api::BEDROCK_CONVERSE_STREAM).then_some(3840 * 1024),
            caching: Caching::of(&vendor, api, compat, params),
            session_header: (vendor.is_at(OPENCODE) || vendor.is_at(OPENCODE_GO)).then_some("x-opencode-session"),
            efforts: if takes_effort { efforts } else { Vec::new() },
            effort_rules_out_sampling: (vendor.has_openai_model() || is_claude)
                && compat.supports_temperature != Some(true),
            // From GPT-5.1 to 5.4, the usual effort is none.
            reasons_unasked: vendor.has_openai_reasoner()
                && !(gpt.is_some_and(|version| ((5, 1)..=(5, 4)).contains(&version))
                    && levels.is_none_or(|levels| levels.contains(&Effort::None))),
            may_think_untagged: reasons && dialect::Server::of(&vendor) == dialect::Server::Open,
            thinking_format,
            sends_effort: compat.supports_reasoning_effort.unwrap_or(has_usual_effort),
            // Some relays get around it, which the operator says in `compat`.
            tools_rule_out_effort: chat
                && thinking_format == ThinkingFormat::OpenAi
                && vendor.has_openai_reasoner()
                && gpt >= Some((5, 4))
                && compat.supports_reasoning_effort != Some(true),
            always_thinks: levels
                .map_or_else(|| effort::may_have_to_think(&vendor), |levels| !levels.contains(&Effort::None)),
            has_new_cap_name: openai || vendor.has_openai_reasoner() && !vendor.is_at(OPENROUTER),
            // Mistral sends usage unasked, and refuses fields that it does not know.
            takes_stream_options: compat.supports_usage_in_streaming.unwrap_or(!vendor.is_at(MISTRAL)),
            needs_thought_signatures: vendor.is_at(GOOGLE)
                || vendor.model_has(&["gemini"]) && vendor.version("gemini-").is_none_or(|version| version >= (3, 0)),
            reasoning_content: match thinking_format {
                ThinkingFormat::DeepSeek => ReasoningContent::Always,
                _ if refuses_reasoning => ReasoningContent::Never,
                _ if vendor.has_deepseek_reasoner(reasons) => ReasoningContent::Always,
                _ if moonshot || vendor.model_has(&["mimo-"]) => ReasoningContent::WithCalls,
                _ => ReasoningContent::Never,
            },
            no_text: match () {
                () if compat.requires_string_content == Some(true) || mistral || vendor.is_llama_cpp() => NoText::Empty,
                () if gemini || vendor.is_at(GROQ) => NoText::Omitted,
                () => NoText::Null,
            },
            needs_phases: gpt >= Some((5, 3)),
            needs_statuses: vendor.has_openai_reasoner() && gpt >= Some((6, 2)),
            instructs_by_message: vendor.has_openai_reasoner()
                && gpt >= Some((6, 2))
                && *api != Api::OPENAI_CHATGPT_RESPONSES
                && !params.body.contains_key("instructions"),
            thinks_adaptively: match compat.thinking_format.as_deref() {
                Some("adaptive") => true,
                Some("budget") => false,
                _ => is_claude && claude.is_none_or(|version| version >= (4, 6)),
            },
            thinks_unasked: reasons && claude >= Some((5, 0)),
            highest_effort: if claude >= Some((4, 7)) { "xhigh" } else { "max" },
            streams_arguments: is_claude && [ANTHROPIC, BEDROCK, VERTEX].into_iter().any(|host| vendor.is_at(host)),
            refuses_sampling: !facts.temperature.value.unwrap_or(claude < Some((4, 7)))
                && compat.supports_temperature != Some(true),
            binds_thinking: claude >= Some((5, 1)),
            takes_betas: vendor.is_at(ANTHROPIC),
            family: Family::of(&vendor),
            calls_need_tools: false,
        }
        .on_native_api(api, &vendor, compat, params)
    }

    /// The level in OpenAI's words; `None` if the model takes no effort, or has no word for not thinking.
    pub(crate) fn effort(&self, level: Thinking) -> Option<&'static str> {
        effort::nearest(&self.efforts, level).map(Effort::as_str)
    }

    /// The level for a request, which may not be the turn's if the request offers tools.
    pub(super) fn level(&self, of_turn: Option<Thinking>, has_tools: bool) -> Option<Thinking> {
        let must_stop = has_tools && self.tools_rule_out_effort && (of_turn.is_some() || self.reasons_unasked);
        if must_stop { Some(Thinking::Off) } else { of_turn }
    }

    /// Whether it refuses to reason beside tools, and cannot stop either.
    pub(super) fn refuses_tools(&self) -> bool {
        self.tools_rule_out_effort && self.reasons_unasked && self.effort(Thinking::Off).is_none()
    }

    /// Whether `temperature` and `top_p` are taken beside this effort, or beside none.
    pub(super) fn samples_at(&self, effort: Option<&str>) -> bool {
        !self.effort_rules_out_sampling || effort.map_or(!self.reasons_unasked, |effort| effort == "none")
    }
}

/// The format, and whether an effort usually goes with it.
fn thinking_format(vendor: &Vendor<'_>, compat: &Compat) -> (ThinkingFormat, bool) {
    let usual = [
        (OPENROUTER, "openrouter"),
        (DEEPSEEK, "deepseek"),
        (MOONSHOT, "zai"),
        (ZAI, "zai"),
        (ALIBABA, "qwen"),
        (TOGETHER, "together"),
    ];
    // From K2.7, Kimi refuses the switch. From K3 it takes an effort.
    if compat.thinking_format.is_none() && vendor.is_at(MOONSHOT) && vendor.has_kimi_from((2, 7)) {
        return (ThinkingFormat::OpenAi, vendor.has_kimi_from((3, 0)));
    }
    let usual = usual.into_iter().find_map(|(host, name)| vendor.is_at(host).then_some(name));
    match compat.thinking_format.as_deref().or(usual) {
        Some("openrouter") => (ThinkingFormat::OpenRouter, false),
        Some("deepseek") => (ThinkingFormat::DeepSeek, true),
        Some("zai") => (ThinkingFormat::Zai, false),
        Some("qwen") => (ThinkingFormat::Qwen, false),
        Some("qwen-chat-template") => (ThinkingFormat::QwenChatTemplate, false),
        Some("together") => (ThinkingFormat::Together, false),
        other => (ThinkingFormat::OpenAi, matches!(other, None | Some("openai"))),
    }
}
