//! One model step: sends the request and reads its reply to the end.

use std::{pin::Pin, time::Duration};

use tokio::time::{Instant, Sleep};

use super::{
    Decoded, Decoder, Frame, MalformedFrame, Step, WireProtocol,
    binary::BinaryFramer,
    framing::{Framer, Piece},
    http::{self, Clients},
    json, lost,
    protocol::Framing,
    response::{Chunk, Response},
};
use crate::{
    harness::{Attempt, Hold, Shown},
    vocabulary::{Failure, HostError, Reason, ToolCall},
};

/// How long a finished reply is given to send its usage and its end marker.
const AFTER_FINISH: Duration = Duration::from_secs(1);
/// How long it is then given to end its body, which lets the connection serve another request.
const AFTER_MARKER: Duration = Duration::from_millis(100);
/// Chunks that have arrived together are read together, up to this many bytes, before the host gets their output.
const BATCH_BYTES: usize = 16 << 10;
/// A chunk counts as at least this long, since a tiny one is about as much work.
const SMALLEST_CHUNK: usize = 128;

/// Runs one step, and returns its calls; none if it was the answer.
pub(super) async fn run(
    clients: &Clients,
    protocol: &dyn WireProtocol,
    attempt: &Attempt,
    shown: &mut Shown,
) -> Result<Vec<ToolCall>, Failure> {
    // Boxed, so that an open stream does not keep the space that sending took.
    let mut reply = Box::pin(open(clients, protocol, attempt, shown)).await?;
    let calls = match reply.read().await {
        Ok(()) => reply.reader.end().await,
        Err(failure) => Err(failure),
    };
    calls.map_err(|mut failure| {
        failure.request_id = reply.reader.response.with_body("").request_id().map(Into::into);
        failure
    })
}

async fn open<'a>(
    clients: &Clients,
    protocol: &dyn WireProtocol,
    attempt: &'a Attempt,
    shown: &mut Shown,
) -> Result<Reply<'a>, Failure> {
    let mut request = protocol.encode(attempt.plan(), attempt.messages_after(shown))?;
    let limit = attempt.plan().policy().limits().event_bytes;
    let framer = match std::mem::take(&mut request.framing) {
        Framing::Binary(framing) => Splitter::Binary(BinaryFramer::new(limit, framing)),
        text => Splitter::Text(Framer::new(limit, matches!(text, Framing::Lines))),
    };
    let response = clients.send(attempt, request).await?;
    let step = Step::new(attempt.clone());
    Ok(Reply { framer, reader: Reader { attempt, response, decoder: protocol.decoder(), step, has_events: false } })
}

struct Reply<'a> {
    framer: Splitter,
    reader: Reader<'a>,
}

enum Splitter {
    Text(Framer),
    Binary(BinaryFramer),
}

impl Splitter {
    fn push(&mut self, chunk: &[u8], emit: impl FnMut(Piece<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        match self {
            Self::Text(framer) => framer.push(chunk, emit),
            Self::Binary(framer) => framer.push(chunk, emit),
        }
    }

    fn end(&mut self, emit: impl FnMut(Piece<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        match self {
            Self::Text(framer) => framer.end(emit),
            Self::Binary(framer) => framer.end(emit),
        }
    }
}

/// The wait after a reply has finished, during which silence is no longer the model's stall.
struct Tail {
    patience: Pin<Box<Sleep>>,
    _hold: Hold,
}

impl Reply<'_> {
    /// Reads until the step is finished and the stream has ended, broken or gone quiet.
    async fn read(&mut self) -> Result<(), Failure> {
        let Self { framer, reader } = self;
        let mut tail: Option<Tail> = None;
        let broken = loop {
            // A flood of frames that are not output must still give way to the timers.
            tokio::task::coop::consume_budget().await;
            let chunk = match &mut tail {
                None => reader.response.chunk().await,
                Some(tail) if tail.patience.is_elapsed() => break None,
                Some(tail) => tokio::select! {
                    biased;
                    chunk = reader.response.chunk() => chunk,
                    () = &mut tail.patience => break None,
                },
            };
            let was_closed = reader.step.is_closed();
            let (read, is_full) = match reader.batch(framer, chunk) {
                Batch::Drained => (Ok(()), false),
                Batch::Full => (Ok(()), true),
                Batch::Failed(failure) => (Err(failure), false),
                Batch::Ended(broken) => break broken,
            };
            let moved_on = reader.step.has_queued_output() || reader.step.is_closed() != was_closed;
            reader.step.flush().await?;
            if is_full {
                // A server that is faster than this reader would keep the thread from all other turns.
                tokio::task::yield_now().await;
            }
            if !reader.step.is_finished() {
                read?;
            } else if read.is_err() {
                return Ok(());
            } else if moved_on || tail.is_none() {
                let until = Instant::now() + if reader.step.is_closed() { AFTER_MARKER } else { AFTER_FINISH };
                match &mut tail {
                    Some(tail) => tail.patience.as_mut().reset(until),
                    None => {
                        let patience = Box::pin(tokio::time::sleep_until(until));
                        tail = Some(Tail { patience, _hold: reader.attempt.hold() });
                    }
                }
            }
        };
        let read = framer.end(|piece| reader.piece(piece, true));
        reader.step.flush().await?;
        if reader.step.is_finished() {
            return Ok(());
        }
        read?;
        let cut = |detail: &str| Failure::new(Reason::StreamCut, detail).relayed();
        Err(match broken {
            Some(error) => {
                cut(&format!("the connection broke during the reply: {}", lost::cause(&*error))).with_source(error)
            }
            None => cut("the reply ended with neither a finish reason nor an end marker"),
        })
    }
}

/// Why a batch of chunks is over.
enum Batch {
    /// No more have arrived.
    Drained,
    Full,
    Failed(Failure),
    /// The body has ended, or this has broken it.
    Ended(Option<HostError>),
}

struct Reader<'a> {
    attempt: &'a Attempt,
    response: Response,
    decoder: Box<dyn Decoder>,
    step: Step,
    has_events: bool,
}

impl Reader<'_> {
    async fn end(&mut self) -> Result<Vec<ToolCall>, Failure> {
        self.decoder.end(&mut self.step);
        self.step.flush().await?;
        self.step.take_calls()
    }

    /// Reads this chunk and those that have arrived behind it.
    fn batch(&mut self, framer: &mut Splitter, first: Chunk) -> Batch {
        let (mut next, mut bytes) = (Some(first), 0);
        while let Some(chunk) = next {
            let Ok(Some(chunk)) = chunk else { return Batch::Ended(chunk.err()) };
            if let Err(failure) = framer.push(&chunk, |piece| self.piece(piece, false)) {
                return Batch::Failed(failure);
            }
            bytes += chunk.len().max(SMALLEST_CHUNK);
            if bytes >= BATCH_BYTES {
                return Batch::Full;
            }
            // While it lives, the connection cannot read into the same buffer again.
            drop(chunk);
            next = self.response.arrived_chunk();
        }
        Batch::Drained
    }

    /// `last` says that the body ended inside this piece, so that a fault in it is a cut.
    fn piece(&mut self, piece: Piece<'_>, last: bool) -> Result<(), Failure> {
        match piece {
            _ if self.step.is_closed() => Ok(()),
            Piece::Stray(body) if last && !self.has_events => self.whole_body(String::from_utf8_lossy(body).trim()),
            Piece::Stray(lines) => self.check_for_error(&String::from_utf8_lossy(lines)),
            Piece::Event { name: b"error", data } => Err(self.classify(&String::from_utf8_lossy(data))),
            Piece::Event { name, data } => match self.event(name, data.trim_ascii())? {
                Some(fault) if !last => Err(unreadable(fault)),
                _ => Ok(()),
            },
            Piece::Binary(frame) if frame.is_error => {
                let body = serde_json::json!({"code": frame.event, "message": String::from_utf8_lossy(frame.bytes())});
                Err(self.classify(&body.to_string()))
            }
            Piece::Binary(frame) => {
                self.has_events = true;
                self.frame(frame)?.map_or(Ok(()), |fault| Err(unreadable(fault)))
            }
        }
    }

    /// Reads an event, and returns what was wrong with it unless that was the provider's own error.
    fn event(&mut self, name: &[u8], data: &[u8]) -> Result<Option<MalformedFrame>, Failure> {
        if data.is_empty() {
            return Ok(None);
        }
        self.has_events = true;
        let (Ok(event), Ok(data)) = (str::from_utf8(name), str::from_utf8(data)) else {
            return Ok(Some(MalformedFrame::new("it is not UTF-8")));
        };
        self.frame(Frame::new(event, data))
    }

    fn frame(&mut self, frame: Frame<'_>) -> Result<Option<MalformedFrame>, Failure> {
        let data = frame.data;
        match self.decoder.frame(frame, &mut self.step) {
            Ok(Decoded::Understood) => Ok(None),
            Ok(Decoded::ProviderError) => Err(self.classify(data)),
            other => self.check_for_error(data).map(|()| other.err()),
        }
    }

    /// Reads a successful response that is no stream: a completion, an error, or the wrong server's page.
    fn whole_body(&mut self, body: &str) -> Result<(), Failure> {
        let (status, api) = (self.response.status(), self.attempt.plan().route().api());
        if body.starts_with('<') {
            let detail = format!("the server answered {status} with a web page, not {api}: check the baseUrl");
            return Err(malformed(detail));
        }
        self.check_for_error(body)?;
        let is_cut = |error: serde_json::Error| error.is_eof();
        let opens_field = ["data", "event", "id", "retry"].iter().any(|field| field.starts_with(body));
        if opens_field || serde_json::from_str::<serde::de::IgnoredAny>(body).is_err_and(is_cut) {
            return Ok(());
        }
        let decoded = self.decoder.frame(Frame::whole_body(body), &mut self.step);
        if decoded == Ok(Decoded::Understood) {
            self.step.close();
            return Ok(());
        }
        let failure = self.classify(body);
        if failure.reason != Reason::Unknown || decoded == Ok(Decoded::ProviderError) {
            return Err(failure);
        }
        Err(malformed(format!("the server's answer is not {api}: {}", failure.detail)))
    }

    fn check_for_error(&self, text: &str) -> Result<(), Failure> {
        if json::is_error(text) { Err(self.classify(text)) } else { Ok(()) }
    }

    fn classify(&self, body: &str) -> Failure {
        http::classify(self.attempt, &self.response, body.as_bytes())
    }
}

fn unreadable(fault: MalformedFrame) -> Failure {
    malformed(format!("a stream event could not be read: {fault}")).with_source(fault)
}

fn malformed(detail: String) -> Failure {
    Failure::new(Reason::MalformedOutput, detail)
}
