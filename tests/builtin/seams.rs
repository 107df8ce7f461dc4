//! What a host's own wire can do beyond text frames: wrap, sign, and frame bytes.

use std::{error::Error, io, sync::Arc};

use remount::{
    Failure, Message, Reason, Secret,
    builtin::{
        BinaryFraming, Builtin, Decoded, Decoder, Finish, Frame, HttpRequest, MalformedFrame, RequestSigner, Step,
        WireProtocol, WireRequest,
    },
    plan::RuntimePlan,
    testing::Reply,
};
use serde_json::json;

use crate::rig::*;

/// Chat completions inside an envelope, at another path, and signed.
struct Enveloped(&'static dyn WireProtocol);

impl WireProtocol for Enveloped {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        let request = self.0.encode(plan, messages)?;
        let (path, body) =
            (format!("/team{}", request.path()), [&b"{\"inner\":"[..], request.body(), &b"}"[..]].concat());
        Ok(request.with_path(path).with_body(body).signed_by(Arc::new(Stamp)))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        self.0.decoder()
    }
}

struct Stamp;

#[remount::async_trait]
impl RequestSigner for Stamp {
    async fn sign(&self, request: &mut HttpRequest, key: Option<&Secret>, _: &RuntimePlan) -> Result<(), Failure> {
        let stamp = format!("{} {} {}", request.url(), request.body().len(), key.unwrap().expose().len());
        request.set_header("X-Stamp", stamp);
        Ok(())
    }
}

#[tokio::test]
async fn a_wrapped_wire_is_signed_as_it_is_sent() {
    let rig = Rig::new(CHAT, [Reply::call("note", json!({"n": 1})), Reply::text("Done.")]);
    let builtin = Builtin::new().with_protocol(CHAT, Enveloped(Builtin::bundled(CHAT).unwrap()));
    assert_eq!(answer(&rig.builder().builtin(builtin).build().unwrap().run("hi").await.unwrap()), "Done.");
    let request = &rig.provider.requests()[1];
    let (length, key) = (request.header("content-length").unwrap(), rig.provider.key());
    let stamp = format!("{}/v1/team/chat/completions {length} {}", rig.provider.url(), key.len());
    assert_eq!((request.header("x-stamp"), request.key()), (Some(&*stamp), None));
    assert_eq!(request.body()["inner"]["messages"][2]["role"], "tool");
}

/// Each frame is its length in one byte, and then text in Latin-1. An empty one ends the reply.
struct Counted;

impl WireProtocol for Counted {
    fn encode(&self, _: &RuntimePlan, _: &[Message]) -> Result<WireRequest, Failure> {
        Ok(WireRequest::new("/talk", "{}").binary_frames(Counted))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Counted)
    }
}

impl BinaryFraming for Counted {
    fn length(&self, start: &[u8]) -> Result<Option<usize>, MalformedFrame> {
        Ok(start.first().map(|length| usize::from(*length)))
    }

    fn open<'a>(&self, whole: &'a [u8]) -> Result<Frame<'a>, MalformedFrame> {
        Ok(Frame::binary("", &whole[1..]))
    }
}

impl Decoder for Counted {
    fn frame(&mut self, frame: Frame<'_>, step: &mut Step) -> Result<Decoded, MalformedFrame> {
        match frame.bytes() {
            [] => step.finish(Finish::Complete),
            bytes => step.text(&bytes.iter().copied().map(char::from).collect::<String>()),
        }
        Ok(Decoded::Understood)
    }
}

#[tokio::test]
async fn binary_frames_need_not_be_text() {
    let rig = Rig::new("counted", [Reply::raw(200, b"\x03ca\x03f\xe9\x01").in_pieces(2), Reply::raw(200, b"\x00")]);
    let runtime = rig.builder().builtin(Builtin::new().with_protocol("counted", Counted)).build().unwrap();
    assert_eq!(answer(&runtime.run("hi").await.unwrap()), "café");
    failed(&runtime.run("hi").await.unwrap(), Reason::MalformedOutput);
}

#[test]
fn a_failure_keeps_its_source() {
    let failure = Failure::new(Reason::ConnectFail, "no").with_source(io::Error::from(io::ErrorKind::TimedOut)).clone();
    assert_eq!(failure.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
}
