//! The providers that need no entry.

use crate::vocabulary::Api;

pub(super) struct WellKnown {
    pub(super) id: &'static str,
    pub(super) base_url: &'static str,
    pub(super) api: Api,
    /// Where its key is usually found.
    pub(super) variables: &'static [&'static str],
}

pub(super) const GEMINI_URL: &str = "https://generativelanguage.googleapis.com/v1beta";
pub(super) const CHATGPT_URL: &str = "https://chatgpt.com/backend-api/codex";

const CHAT: Api = Api::OPENAI_COMPLETIONS;

const fn provider(id: &'static str, base_url: &'static str, api: Api, variables: &'static [&'static str]) -> WellKnown {
    WellKnown { id, base_url, api, variables }
}

pub(super) static WELL_KNOWN: [WellKnown; 21] = [
    provider("anthropic", "https://api.anthropic.com", Api::ANTHROPIC_MESSAGES, &["ANTHROPIC_API_KEY"]),
    provider("cerebras", "https://api.cerebras.ai/v1", CHAT, &["CEREBRAS_API_KEY"]),
    provider("deepinfra", "https://api.deepinfra.com/v1/openai", CHAT, &["DEEPINFRA_API_KEY"]),
    provider("deepseek", "https://api.deepseek.com/v1", CHAT, &["DEEPSEEK_API_KEY"]),
    provider("fireworks", "https://api.fireworks.ai/inference/v1", CHAT, &["FIREWORKS_API_KEY"]),
    provider("google", GEMINI_URL, Api::GOOGLE_GENERATIVE_AI, &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    provider("groq", "https://api.groq.com/openai/v1", CHAT, &["GROQ_API_KEY"]),
    provider("huggingface", "https://router.huggingface.co/v1", CHAT, &["HF_TOKEN", "HUGGINGFACE_HUB_TOKEN"]),
    provider("lmstudio", "http://127.0.0.1:1234/v1", CHAT, &["LM_API_TOKEN"]),
    provider("minimax", "https://api.minimax.io/anthropic", Api::ANTHROPIC_MESSAGES, &["MINIMAX_API_KEY"]),
    provider("mistral", "https://api.mistral.ai/v1", CHAT, &["MISTRAL_API_KEY"]),
    provider("moonshot", "https://api.moonshot.ai/v1", CHAT, &["MOONSHOT_API_KEY"]),
    provider("nvidia", "https://integrate.api.nvidia.com/v1", CHAT, &["NVIDIA_API_KEY"]),
    provider("ollama", "http://127.0.0.1:11434", Api::OLLAMA, &["OLLAMA_API_KEY"]),
    provider("openai", "https://api.openai.com/v1", Api::OPENAI_RESPONSES, &["OPENAI_API_KEY"]),
    provider("openrouter", "https://openrouter.ai/api/v1", CHAT, &["OPENROUTER_API_KEY"]),
    provider("sglang", "http://127.0.0.1:30000/v1", CHAT, &["SGLANG_API_KEY"]),
    provider("together", "https://api.together.xyz/v1", CHAT, &["TOGETHER_API_KEY"]),
    provider("vllm", "http://127.0.0.1:8000/v1", CHAT, &["VLLM_API_KEY"]),
    provider("xai", "https://api.x.ai/v1", CHAT, &["XAI_API_KEY"]),
    provider("zai", "https://api.z.ai/api/paas/v4", CHAT, &["ZAI_API_KEY", "Z_AI_API_KEY"]),
];

impl WellKnown {
    pub(super) fn find(id: &str) -> Option<&'static Self> {
        WELL_KNOWN.iter().find(|known| known.id == id)
    }

    /// The api to assume at a base URL that the operator wrote. Most servers speak only chat completions.
    pub(super) fn api_at(&self, base_url: &str) -> Api {
        let is_usual = base_url.trim_end_matches("/v1") == self.base_url.trim_end_matches("/v1");
        if is_usual || matches!(self.id, "anthropic" | "ollama") { self.api.clone() } else { CHAT }
    }
}

/// Whether this provider has model ids that begin with its own name, such as `openrouter/auto`.
pub(super) fn names_itself_in_ids(provider: &str) -> bool {
    matches!(provider, "openrouter" | "nvidia" | "groq")
}
