//! `openai-responses`, used without server-side state: every request carries the whole conversation.

mod phases;
mod reply;
mod request;

use super::{Decoder, WireProtocol, WireRequest};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

pub(super) struct Responses;

impl WireProtocol for Responses {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        Ok(WireRequest::shared("/responses", request::body(plan, messages)?))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::ResponsesDecoder>::default()
    }
}
