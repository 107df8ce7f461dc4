//! `bedrock-converse-stream`: Amazon Bedrock's ConverseStream.

mod event_stream;
mod messages;
mod reply;
mod request;

pub use event_stream::AwsEventStream;

use super::{Decoder, WireProtocol, WireRequest, placement};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message},
};

pub(super) struct Bedrock;

impl WireProtocol for Bedrock {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        let path = format!("/model/{}/converse-stream", placement::segment(plan.route().served_name()));
        Ok(WireRequest::shared(path, request::body(plan, messages)?).binary_frames(AwsEventStream))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::BedrockDecoder>::default()
    }
}
