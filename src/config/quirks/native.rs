//! The quirks of Gemini's, Bedrock's and Ollama's own apis.

use super::{Caching, Quirks, SchemaFamily, family::Family, vendor::Vendor};
use crate::{
    config::{
        compat::Compat,
        params::{CacheRetention, Params},
    },
    vocabulary::Api,
};

const BEDROCK_FILES: [&str; 5] = ["image/png", "image/jpeg", "image/webp", "image/gif", "application/pdf"];
const OLLAMA_FILES: [&str; 3] = ["image/png", "image/jpeg", "image/webp"];
#[rustfmt::skip]
const GEMINI_FILES: [&str; 18] = [
    "image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", "application/pdf",
    "audio/wav", "audio/mp3", "audio/mpeg", "audio/aiff", "audio/aac", "audio/ogg", "audio/flac",
    "video/mp4", "video/mpeg", "video/quicktime", "video/webm", "video/3gpp",
];

impl Quirks {
    pub(super) fn on_native_api(mut self, api: &Api, vendor: &Vendor<'_>, compat: &Compat, params: &Params) -> Self {
        let own_schemas = |family| if compat.tool_schema_profile.is_some() { self.schemas } else { family };
        if *api == Api::GOOGLE_GENERATIVE_AI || *api == Api::GOOGLE_VERTEX {
            self.schemas = own_schemas(SchemaFamily::GeminiJson);
            self.file_types = Some(GEMINI_FILES.into());
        } else if *api == Api::OLLAMA {
            self.schemas = own_schemas(SchemaFamily::LlamaCpp);
            self.file_types = Some(OLLAMA_FILES.into());
        } else if *api == Api::BEDROCK_CONVERSE_STREAM {
            self.file_types = Some(BEDROCK_FILES.into());
            (self.alternates_roles, self.wants_calls_last, self.calls_need_tools) = (true, true, true);
            // The others refuse a message that holds both results and the user's words.
            let mixes = matches!(self.family, Family::Claude | Family::Nova);
            self.needs_assistant_after_tool = compat.requires_assistant_after_tool_result.unwrap_or(!mixes);
            self.caching = bedrock_caching(self.family, vendor, params.cache_retention);
        }
        self
    }
}

/// A model that cannot cache refuses a cache point, and one before Claude 4.5 refuses its hour.
fn bedrock_caching(family: Family, vendor: &Vendor<'_>, retention: Option<CacheRetention>) -> Caching {
    let is_from = |first| vendor.version("claude").is_none_or(|version| version >= first);
    match retention {
        _ if family != Family::Claude || !is_from((3, 7)) => Caching::None,
        Some(CacheRetention::None) => Caching::None,
        Some(CacheRetention::Long) if is_from((4, 5)) => Caching::Long,
        _ => Caching::Short,
    }
}
