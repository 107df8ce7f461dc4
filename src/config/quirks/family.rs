use super::vendor::Vendor;

/// The models that Gemini's, Bedrock's or Ollama's own api treats in a way of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Claude,
    Nova,
    GptOss,
    /// One of OpenAI's own that reason.
    Gpt,
    /// Before Gemini 3: it thinks by a budget, and takes neither call ids nor files inside a result.
    EarlyGemini,
    /// The same, and it cannot stop thinking.
    EarlyGeminiPro,
    Other,
}

impl Family {
    pub(super) fn of(vendor: &Vendor<'_>) -> Self {
        let is_early_gemini = vendor.version("gemini-").is_some_and(|version| version < (3, 0));
        match () {
            () if vendor.model_has(&["claude"]) => Self::Claude,
            () if vendor.model_has(&["amazon.nova"]) => Self::Nova,
            () if vendor.model_has(&["gpt-oss"]) => Self::GptOss,
            () if vendor.has_openai_reasoner() => Self::Gpt,
            () if is_early_gemini && vendor.model_has(&["-pro"]) => Self::EarlyGeminiPro,
            () if is_early_gemini => Self::EarlyGemini,
            () => Self::Other,
        }
    }
}
