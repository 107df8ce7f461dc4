//! `openai-completions`: OpenAI's chat completions, and the servers that imitate it.

mod echo;
mod reply;
mod request;
mod think_tags;

pub(super) use think_tags::ThinkTags;

use super::{Decoder, WireProtocol, WireRequest};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

pub(super) struct Chat;

impl WireProtocol for Chat {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        Ok(WireRequest::shared("/chat/completions", request::body(plan, messages)?))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::ChatDecoder>::default()
    }
}
