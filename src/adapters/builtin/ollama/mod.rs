//! `ollama`: Ollama's own `/api/chat`. Unlike its OpenAI-compatible route, it can be told the window.

mod reply;
mod request;

use super::{Decoder, WireProtocol, WireRequest};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

pub(super) struct Ollama;

impl WireProtocol for Ollama {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        Ok(WireRequest::shared("/api/chat", request::body(plan, messages)?).line_frames())
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::OllamaDecoder>::default()
    }
}
