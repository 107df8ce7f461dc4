//! `google-generative-ai` and `google-vertex`: Gemini's `streamGenerateContent`.

mod contents;
mod reply;
mod request;
mod signature;

use super::{Decoder, WireProtocol, WireRequest, placement, vertex};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

const METHOD: &str = "streamGenerateContent?alt=sse";
const KEY_HEADER: &str = "x-goog-api-key";

pub(super) enum Gemini {
    Studio,
    Vertex,
}

impl WireProtocol for Gemini {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        let route = plan.route();
        let path = match self {
            Self::Vertex => vertex::path(route, "google", METHOD),
            Self::Studio => {
                let (version, name) = (placement::unless_versioned(route, "/v1beta"), route.served_name());
                let tuned = name.strip_prefix("tunedModels/").map(|name| ("tunedModels", name));
                let (folder, name) = tuned.unwrap_or(("models", name.strip_prefix("models/").unwrap_or(name)));
                format!("{version}/{folder}/{}:{METHOD}", placement::google_segment(name))
            }
        };
        let request = WireRequest::shared(path, request::body(plan, messages)?);
        let is_token = plan.credential().is_some_and(|key| key.expose().starts_with("ya29.") || key.is_jwt());
        Ok(if is_token { request } else { request.key_header(KEY_HEADER) })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::GeminiDecoder>::default()
    }
}
