//! Who is behind a route. Relays pass a vendor's rules on, so the model's name counts as well as the endpoint.

use crate::{config::models, vocabulary::ModelRef};

/// A provider's usual id, and its domains.
#[derive(Clone, Copy)]
pub(super) struct Host(&'static str, &'static [&'static str]);

pub(super) const ALIBABA: Host = Host("qwen", &["aliyuncs.com"]);
pub(super) const ANTHROPIC: Host = Host("anthropic", &["anthropic.com"]);
pub(super) const BEDROCK: Host = Host("amazon-bedrock", &["api.aws"]);
pub(super) const CEREBRAS: Host = Host("cerebras", &["cerebras.ai"]);
pub(super) const COHERE: Host = Host("cohere", &["cohere.ai", "cohere.com"]);
pub(super) const DEEPSEEK: Host = Host("deepseek", &["deepseek.com"]);
pub(super) const GOOGLE: Host = Host("google", &["generativelanguage.googleapis.com"]);
pub(super) const GROQ: Host = Host("groq", &["groq.com"]);
pub(super) const KIMI: Host = Host("kimi", &["kimi.com"]);
pub(super) const LM_STUDIO: Host = Host("lmstudio", &[]);
pub(super) const MISTRAL: Host = Host("mistral", &["mistral.ai"]);
pub(super) const MOONSHOT: Host = Host("moonshot", &["moonshot.ai", "moonshot.cn", "kimi.com"]);
pub(super) const OPENCODE: Host = Host("opencode", &["opencode.ai"]);
pub(super) const OPENCODE_GO: Host = Host("opencode-go", &[]);
pub(super) const OPENROUTER: Host = Host("openrouter", &["openrouter.ai"]);
pub(super) const PERPLEXITY: Host = Host("perplexity", &["perplexity.ai"]);
pub(super) const TOGETHER: Host = Host("together", &["together.xyz", "together.ai"]);
pub(super) const VERTEX: Host = Host("anthropic-vertex", &["googleapis.com"]);
pub(super) const XAI: Host = Host("xai", &["x.ai"]);
pub(super) const ZAI: Host = Host("zai", &["z.ai", "bigmodel.cn"]);

pub(super) struct Vendor<'a> {
    provider: &'a str,
    host: &'a str,
    model: String,
}

impl<'a> Vendor<'a> {
    pub(super) fn of(model: &'a ModelRef, base_url: Option<&'a str>) -> Self {
        let address = base_url.and_then(|url| url.split_once("//")).map_or("", |(_, address)| address);
        let host = address.split(['/', ':']).next().unwrap_or_default();
        Self { provider: model.provider().as_str(), host, model: model.id().to_ascii_lowercase() }
    }

    pub(super) fn is_at(&self, Host(provider, domains): Host) -> bool {
        self.provider == provider || self.has_domain(domains)
    }

    /// Only the domain counts, since `openai` is also the id that people give to any compatible server.
    pub(super) fn is_at_openai(&self) -> bool {
        // Azure's other hosts serve other makers' models too.
        let is_at_foundry =
            self.has_domain(&["cognitiveservices.azure.com", "ai.azure.com"]) && self.has_openai_model();
        self.is_at_openai_itself() || self.has_domain(&["openai.azure.com"]) || is_at_foundry
    }

    pub(super) fn is_at_openai_itself(&self) -> bool {
        self.has_domain(&["openai.com", "chatgpt.com"])
    }

    /// One that only OpenAI serves, which GPT-OSS is not.
    pub(super) fn has_openai_model(&self) -> bool {
        let name = self.model.rsplit('/').next().unwrap_or_default();
        // Bedrock and some relays put a name of their own in front, and OpenAI a mark for a tuned model.
        let after = |prefix| Some(name.split_once(prefix)?.1);
        let name = ["openai.", "openai-", "databricks-", "ft:"].into_iter().find_map(after).unwrap_or(name);
        let version = name.strip_prefix("gpt-").or(name.strip_prefix('o'));
        version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// GPT-3.5 or GPT-4, with or without Turbo, or the first GPT-4o.
    pub(super) fn has_early_gpt(&self) -> bool {
        self.has_first_gpt4() || self.model_has(&["gpt-3", "gpt-4-", "gpt-4o-2024-05-13"])
    }

    pub(super) fn has_first_gpt4(&self) -> bool {
        ["gpt-4", "gpt-4-0613", "gpt-4-32k"].iter().any(|name| self.model.ends_with(name))
    }

    pub(super) fn has_o_series(&self) -> bool {
        self.has_openai_model() && !self.model_has(&["gpt-"])
    }

    /// One of OpenAI's models that reason, whatever its row says.
    pub(super) fn has_openai_reasoner(&self) -> bool {
        // Azure spells GPT-3.5 `gpt-35`.
        let is_recent = self.version("gpt-") >= Some((5, 0)) && !self.model_has(&["gpt-35", "gpt-5-chat"]);
        self.has_o_series() || self.has_openai_model() && is_recent
    }

    /// One that a relay can only pass on to its maker.
    pub(super) fn has_closed_model(&self) -> bool {
        self.has_openai_model() || self.model_has(&["claude", "gemini", "grok"])
    }

    /// One that thinks unless it is told not to. The name counts where a relay on this machine hides its facts.
    pub(super) fn has_deepseek_reasoner(&self, reasons: bool) -> bool {
        self.version("deepseek-v") >= Some((4, 0)) || reasons && (self.is_at(DEEPSEEK) || self.model_has(&["deepseek"]))
    }

    pub(super) fn has_kimi_from(&self, first: (u8, u8)) -> bool {
        // Kimi's own plan calls them `k3` and so on.
        self.version("kimi-k").or_else(|| self.version("k").filter(|_| self.is_at(KIMI))) >= Some(first)
    }

    /// Whether the server compiles a schema into a llama.cpp grammar.
    pub(super) fn is_llama_cpp(&self) -> bool {
        ["ollama", "lmstudio", "lm-studio", "llamacpp", "llama-cpp", "llama.cpp", "llama-server"]
            .iter()
            .any(|name| self.provider.starts_with(name))
    }

    pub(super) fn model_has(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.model.contains(word))
    }

    /// The major and minor version that follow `family` in the model's name.
    pub(super) fn version(&self, family: &str) -> Option<(u8, u8)> {
        models::version(&self.model, family)
    }

    fn has_domain(&self, domains: &[&str]) -> bool {
        let mut subdomains = domains.iter().filter_map(|domain| self.host.strip_suffix(domain));
        subdomains.any(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
    }
}
