//! `anthropic-messages`.

mod reply;
mod request;
mod thinking;

pub(super) use thinking::fields as thinking_fields;

use super::{Decoder, WireProtocol, WireRequest, vertex};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

pub(super) struct Messages;

impl WireProtocol for Messages {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        Ok(vertex::readdress(plan.route(), request::write(plan, messages)?))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::MessagesDecoder>::default()
    }
}
