//! The providers that need no entry.

use std::borrow::Cow;

use super::{
    Env,
    base_url::{BaseUrl, GEMINI_URL},
    clouds::{Cloud, Wanted},
    secrets::Available,
};
use crate::vocabulary::Api;

pub(super) struct WellKnown {
    pub(super) id: &'static str,
    aliases: &'static [&'static str],
    pub(super) base_url: &'static str,
    /// Its hosts for other regions and plans. A `*` stands for a part of one label.
    other_hosts: &'static [&'static str],
    pub(super) api: Api,
    /// Where its key is usually found.
    pub(super) variables: &'static [&'static str],
}

pub(super) const CHATGPT_URL: &str = "https://chatgpt.com/backend-api/codex";

const CHAT: Api = Api::OPENAI_COMPLETIONS;
const MESSAGES: Api = Api::ANTHROPIC_MESSAGES;

const fn provider(id: &'static str, base_url: &'static str, api: Api, variables: &'static [&'static str]) -> WellKnown {
    WellKnown { id, aliases: &[], base_url, other_hosts: &[], api, variables }
}

pub(super) static WELL_KNOWN: [WellKnown; 56] = [
    provider(
        "amazon-bedrock-mantle",
        "https://bedrock-mantle.us-east-1.api.aws/v1",
        CHAT,
        &["AWS_BEARER_TOKEN_BEDROCK"],
    )
    .or_at(&["bedrock-mantle.*.api.aws"]),
    provider("anthropic", "https://api.anthropic.com", MESSAGES, &["ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN"]),
    provider("arcee", "https://api.arcee.ai/api/v1", CHAT, &["ARCEEAI_API_KEY"]),
    provider("baseten", "https://inference.baseten.co/v1", CHAT, &["BASETEN_API_KEY"]),
    provider("byteplus", "https://ark.ap-southeast.bytepluses.com/api/v3", CHAT, &["BYTEPLUS_API_KEY"]),
    provider("byteplus-plan", "https://ark.ap-southeast.bytepluses.com/api/coding/v3", CHAT, &["BYTEPLUS_API_KEY"]),
    provider("cerebras", "https://api.cerebras.ai/v1", CHAT, &["CEREBRAS_API_KEY"]),
    provider("chutes", "https://llm.chutes.ai/v1", CHAT, &["CHUTES_API_KEY", "CHUTES_OAUTH_TOKEN"]),
    provider("clawrouter", "https://clawrouter.openclaw.ai/v1", CHAT, &["CLAWROUTER_API_KEY"]),
    provider(
        "cloudflare-ai-gateway",
        "https://gateway.ai.cloudflare.com/v1/ACCOUNT/GATEWAY/anthropic",
        MESSAGES,
        &["CLOUDFLARE_AI_GATEWAY_API_KEY"],
    ),
    provider("cohere", "https://api.cohere.ai/compatibility/v1", CHAT, &["COHERE_API_KEY"]),
    provider("copilot-proxy", "http://localhost:3000/v1", CHAT, &[]),
    provider("deepinfra", "https://api.deepinfra.com/v1/openai", CHAT, &["DEEPINFRA_API_KEY"]),
    provider("deepseek", "https://api.deepseek.com/v1", CHAT, &["DEEPSEEK_API_KEY"]),
    provider("featherless", "https://api.featherless.ai/v1", CHAT, &["FEATHERLESS_API_KEY"]),
    provider("fireworks", "https://api.fireworks.ai/inference/v1", CHAT, &["FIREWORKS_API_KEY"])
        .or_named(&["fireworks-ai"]),
    provider("gmi", "https://api.gmi-serving.com/v1", CHAT, &["GMI_API_KEY"]).or_named(&["gmi-cloud", "gmicloud"]),
    provider("google", GEMINI_URL, Api::GOOGLE_GENERATIVE_AI, &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    provider("groq", "https://api.groq.com/openai/v1", CHAT, &["GROQ_API_KEY"]),
    provider("huggingface", "https://router.huggingface.co/v1", CHAT, &["HF_TOKEN", "HUGGINGFACE_HUB_TOKEN"]),
    provider("kilocode", "https://api.kilo.ai/api/gateway", CHAT, &["KILOCODE_API_KEY"]),
    provider("kimi", "https://api.kimi.com/coding", MESSAGES, &["KIMI_API_KEY", "KIMICODE_API_KEY"])
        .or_named(&["kimi-coding"]),
    provider("litellm", "http://localhost:4000", CHAT, &["LITELLM_API_KEY"]),
    provider("lmstudio", "http://127.0.0.1:1234/v1", CHAT, &["LM_API_TOKEN"]),
    provider("longcat", "https://api.longcat.chat/openai", CHAT, &["LONGCAT_API_KEY"]).or_named(&["meituan-longcat"]),
    provider("meta", "https://api.meta.ai/v1", Api::OPENAI_RESPONSES, &["MODEL_API_KEY"]),
    provider(
        "minimax",
        "https://api.minimax.io/anthropic",
        MESSAGES,
        &["MINIMAX_API_KEY", "MINIMAX_CODE_PLAN_KEY", "MINIMAX_CODING_API_KEY"],
    ),
    provider("mistral", "https://api.mistral.ai/v1", CHAT, &["MISTRAL_API_KEY"]),
    provider("moonshot", "https://api.moonshot.ai/v1", CHAT, &["MOONSHOT_API_KEY", "KIMI_API_KEY"])
        .or_named(&["moonshotai", "moonshot-ai"]),
    provider("novita", "https://api.novita.ai/openai/v1", CHAT, &["NOVITA_API_KEY"])
        .or_named(&["novita-ai", "novitaai"]),
    provider("nvidia", "https://integrate.api.nvidia.com/v1", CHAT, &["NVIDIA_API_KEY"]),
    provider("ollama", "http://127.0.0.1:11434", Api::OLLAMA, &["OLLAMA_API_KEY"]),
    provider("ollama-cloud", "https://ollama.com", Api::OLLAMA, &["OLLAMA_API_KEY"]),
    provider("openai", "https://api.openai.com/v1", Api::OPENAI_RESPONSES, &["OPENAI_API_KEY"]),
    provider("opencode", "https://opencode.ai/zen/v1", CHAT, &["OPENCODE_API_KEY", "OPENCODE_ZEN_API_KEY"]),
    provider("opencode-go", "https://opencode.ai/zen/go/v1", CHAT, &["OPENCODE_API_KEY", "OPENCODE_ZEN_API_KEY"]),
    provider("openrouter", "https://openrouter.ai/api/v1", CHAT, &["OPENROUTER_API_KEY"]),
    provider("qianfan", "https://qianfan.baidubce.com/v2", CHAT, &["QIANFAN_API_KEY"]),
    provider(
        "qwen",
        "https://coding-intl.dashscope.aliyuncs.com/v1",
        CHAT,
        &["QWEN_API_KEY", "MODELSTUDIO_API_KEY", "DASHSCOPE_API_KEY"],
    )
    .or_named(&["qwencloud", "modelstudio", "dashscope"])
    .or_at(&["coding.dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope.aliyuncs.com"]),
    provider(
        "qwen-token-plan",
        "https://token-plan.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1",
        CHAT,
        &["QWEN_TOKEN_PLAN_API_KEY"],
    )
    .or_at(&["token-plan.cn-beijing.maas.aliyuncs.com"]),
    provider("sglang", "http://127.0.0.1:30000/v1", CHAT, &["SGLANG_API_KEY"]),
    provider("stepfun", "https://api.stepfun.ai/v1", CHAT, &["STEPFUN_API_KEY"]).or_at(&["api.stepfun.com"]),
    provider("stepfun-plan", "https://api.stepfun.ai/step_plan/v1", CHAT, &["STEPFUN_API_KEY"])
        .or_at(&["api.stepfun.com"]),
    provider("synthetic", "https://api.synthetic.new/anthropic", MESSAGES, &["SYNTHETIC_API_KEY"]),
    provider("tencent-tokenhub", "https://tokenhub.tencentmaas.com/v1", CHAT, &["TOKENHUB_API_KEY"])
        .or_at(&["tokenhub-intl.tencentmaas.com"]),
    provider("tencent-tokenplan", "https://api.lkeap.cloud.tencent.com/plan/v3", CHAT, &["TOKENPLAN_API_KEY"]),
    provider("together", "https://api.together.xyz/v1", CHAT, &["TOGETHER_API_KEY"]),
    provider("venice", "https://api.venice.ai/api/v1", CHAT, &["VENICE_API_KEY"]),
    provider("vercel-ai-gateway", "https://ai-gateway.vercel.sh", MESSAGES, &["AI_GATEWAY_API_KEY"]),
    provider("vllm", "http://127.0.0.1:8000/v1", CHAT, &["VLLM_API_KEY"]),
    provider("volcengine", "https://ark.cn-beijing.volces.com/api/v3", CHAT, &["VOLCANO_ENGINE_API_KEY"]),
    provider("volcengine-plan", "https://ark.cn-beijing.volces.com/api/coding/v3", CHAT, &["VOLCANO_ENGINE_API_KEY"]),
    provider("xai", "https://api.x.ai/v1", CHAT, &["XAI_API_KEY"]),
    provider("xiaomi", "https://api.xiaomimimo.com/v1", CHAT, &["XIAOMI_API_KEY"]),
    provider("xiaomi-token-plan", "https://token-plan-sgp.xiaomimimo.com/v1", CHAT, &["XIAOMI_TOKEN_PLAN_API_KEY"])
        .or_at(&["token-plan-*.xiaomimimo.com"]),
    provider("zai", "https://api.z.ai/api/paas/v4", CHAT, &["ZAI_API_KEY", "Z_AI_API_KEY"]).or_named(&["z-ai", "z.ai"]),
];

impl WellKnown {
    const fn or_named(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    const fn or_at(mut self, hosts: &'static [&'static str]) -> Self {
        self.other_hosts = hosts;
        self
    }

    pub(super) fn find(id: &str) -> Option<&'static Self> {
        WELL_KNOWN.iter().find(|known| known.id == id)
    }

    pub(super) fn behind_alias(alias: &str) -> Option<&'static Self> {
        WELL_KNOWN.iter().find(|known| known.aliases.contains(&alias))
    }

    /// Whether this is the usual key variable of a server that one runs oneself, which mostly has no key.
    pub(super) fn is_local_variable(name: &str) -> bool {
        let is_named_after = |id: &str| name.strip_suffix("_API_KEY").is_some_and(|stem| stem.eq_ignore_ascii_case(id));
        WELL_KNOWN.iter().any(|known| known.is_local() && (known.variables.contains(&name) || is_named_after(known.id)))
    }

    pub(super) fn is_local(&self) -> bool {
        self.base_url.starts_with("http:")
    }

    /// Whether the endpoint is on one of the provider's own hosts.
    pub(super) fn serves(&self, url: &BaseUrl) -> bool {
        let matches = |pattern: &&str| match pattern.split_once('*') {
            Some((start, end)) => {
                let label = url.host().strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
                label.is_some_and(|label| !label.contains('.'))
            }
            None => url.host() == *pattern,
        };
        // The first test spares a route the parsing of every well-known URL.
        self.base_url.contains(url.host()) && url.shares_origin(self.base_url)
            || self.other_hosts.iter().any(matches) && url.url().scheme() == "https" && url.url().port().is_none()
    }

    /// The endpoint of a provider that has no `baseUrl`.
    pub(super) fn usual_url(&self, api: &Api, wanted: &Wanted<'_>) -> Available<Cow<'static, str>> {
        match self.id {
            "openai" if *api == Api::OPENAI_CHATGPT_RESPONSES => Ok(CHATGPT_URL.into()),
            "amazon-bedrock-mantle" => {
                Ok(Cloud::Mantle.usual_url(wanted.region, wanted.env)?.as_str().to_owned().into())
            }
            "cloudflare-ai-gateway" => Err(format!("{} needs a `baseUrl`, such as {}", self.id, self.base_url)),
            _ => Ok(self.base_url.into()),
        }
    }

    /// The api at the usual endpoint. A few gateways pass each maker's own on.
    pub(super) fn usual_api(&self, model: &str) -> Api {
        let is = |family| model.contains(family) && !model.contains("gpt-oss");
        match self.id {
            "opencode" | "opencode-go" | "amazon-bedrock-mantle" if is("claude") => MESSAGES,
            "opencode" | "opencode-go" if is("qwen") => MESSAGES,
            "opencode-go" if is("minimax") => MESSAGES,
            "opencode" | "opencode-go" | "amazon-bedrock-mantle" if is("gpt-") => Api::OPENAI_RESPONSES,
            "opencode" | "opencode-go" if is("grok-4") || is("muse-") => Api::OPENAI_RESPONSES,
            "opencode" if is("gemini") => Api::GOOGLE_GENERATIVE_AI,
            _ => self.api.clone(),
        }
    }

    /// The api to assume at a base URL that the operator wrote. Most servers speak only chat completions.
    pub(super) fn api_at(&self, url: &BaseUrl, model: &str) -> Api {
        let is_usual = url.as_str().trim_end_matches("/v1") == self.base_url.trim_end_matches("/v1");
        match self.id {
            "amazon-bedrock-mantle" if url.as_str().contains("/anthropic") => MESSAGES,
            "amazon-bedrock-mantle" if self.serves(url) => self.usual_api(model),
            "openai" if url.host().ends_with(".api.openai.com") => self.api.clone(),
            "anthropic" | "cloudflare-ai-gateway" | "ollama" => self.api.clone(),
            _ if is_usual => self.usual_api(model),
            _ => CHAT,
        }
    }

    /// The endpoint for a base URL that the operator wrote. ClawRouter's is written as its origin.
    pub(super) fn completed(&self, url: BaseUrl, api: &Api) -> BaseUrl {
        let is_origin = self.id == "clawrouter" && api.as_str().starts_with("openai-") && url.url().path() == "/";
        if is_origin { url.with_path("/v1") } else { url }
    }

    /// Each key, after its variable's name, of `NAME_API_KEYS`, and then `NAME_API_KEY_1`, `_2` and so on.
    pub(super) fn listed_keys<'a>(&self, env: &'a Env) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.variables.iter().filter(|name| name.ends_with("_API_KEY")).flat_map(move |usual| {
            let place = |name: &str| match name.get(usual.len()..)? {
                "S" => Some(None),
                rest => rest.strip_prefix('_')?.parse::<u32>().ok().map(Some),
            };
            let mut found: Vec<_> =
                env.starting_with(usual).filter_map(|(name, keys)| Some((place(name)?, name, keys))).collect();
            found.sort_unstable();
            found.into_iter().flat_map(|(_, name, keys)| {
                let keys = keys.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
                keys.filter(|key| !key.is_empty()).map(move |key| (name, key))
            })
        })
    }
}

/// Whether this provider has model ids that begin with its own name, such as `openrouter/auto`.
pub(super) fn names_itself_in_ids(provider: &str) -> bool {
    matches!(provider, "openrouter" | "nvidia" | "groq")
}
