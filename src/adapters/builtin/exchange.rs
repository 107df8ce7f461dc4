//! One model step: sends the request and reads its reply to the end.

use std::{pin::Pin, time::Duration};

use reqwest::Response;
use tokio::time::{Instant, Sleep};

use super::{
    Decoded, Decoder, Frame, MalformedFrame, Step, WireProtocol,
    framing::{Framer, Piece},
    http::{self, Clients},
    json,
};
use crate::{
    harness::{Attempt, Hold, Shown},
    vocabulary::{Failure, Reason, ToolCall},
};

/// How long a finished reply is given to send its usage and its end marker.
const AFTER_FINISH: Duration = Duration::from_secs(1);
/// How long it is then given to end its body, which lets the connection serve another request.
const AFTER_MARKER: Duration = Duration::from_millis(100);

/// Runs one step, and returns its calls; none if it was the answer.
pub(super) async fn run(
    clients: &Clients,
    protocol: &dyn WireProtocol,
    attempt: &Attempt,
    shown: &mut Shown,
) -> Result<Vec<ToolCall>, Failure> {
    // Boxed, so that an open stream does not keep the space that sending took.
    let mut reply = Box::pin(open(clients, protocol, attempt, shown)).await?;
    reply.read().await?;
    let Reader { decoder, step, .. } = &mut reply.reader;
    decoder.end(step);
    step.flush().await?;
    step.take_calls()
}

async fn open<'a>(
    clients: &Clients,
    protocol: &dyn WireProtocol,
    attempt: &'a Attempt,
    shown: &mut Shown,
) -> Result<Reply<'a>, Failure> {
    let request = protocol.encode(attempt.plan(), attempt.messages_after(shown))?;
    let framer = Framer::new(attempt.plan().policy().limits().event_bytes, request.line_frames);
    let response = clients.send(attempt, request).await?;
    let step = Step::new(attempt.clone());
    Ok(Reply { framer, reader: Reader { attempt, response, decoder: protocol.decoder(), step, has_events: false } })
}

struct Reply<'a> {
    framer: Framer,
    reader: Reader<'a>,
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
            let read = match chunk {
                Ok(Some(chunk)) => framer.push(&chunk, |piece| reader.piece(piece, false)),
                Ok(None) => break None,
                Err(error) => break Some(http::cause(error)),
            };
            let moved_on = reader.step.has_queued_output() || reader.step.is_closed() != was_closed;
            reader.step.flush().await?;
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
        let detail = match broken {
            Some(cause) => format!("the connection broke during the reply: {cause}"),
            None => "the reply ended with neither a finish reason nor an end marker".into(),
        };
        Err(Failure::new(Reason::StreamCut, detail).relayed())
    }
}

struct Reader<'a> {
    attempt: &'a Attempt,
    response: Response,
    decoder: Box<dyn Decoder>,
    step: Step,
    has_events: bool,
}

impl Reader<'_> {
    /// `last` says that the body ended inside this piece, so that a fault in it is a cut.
    fn piece(&mut self, piece: Piece<'_>, last: bool) -> Result<(), Failure> {
        match piece {
            _ if self.step.is_closed() => Ok(()),
            Piece::Stray(body) if last && !self.has_events => self.whole_body(String::from_utf8_lossy(body).trim()),
            Piece::Stray(lines) => self.check_for_error(&String::from_utf8_lossy(lines)),
            Piece::Event { name: b"error", data } => Err(self.classify(&String::from_utf8_lossy(data))),
            Piece::Event { name, data } => match self.event(name, data.trim_ascii())? {
                Some(fault) if !last => Err(malformed(format!("a stream event could not be read: {fault}"))),
                _ => Ok(()),
            },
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
        match self.decoder.frame(Frame { event, data, whole_body: false }, &mut self.step) {
            Ok(Decoded::Understood) => Ok(None),
            Ok(Decoded::ProviderError) => Err(self.classify(data)),
            other => self.check_for_error(data).map(|()| other.err()),
        }
    }

    /// Reads a successful response that is no stream: a completion, an error, or the wrong server's page.
    fn whole_body(&mut self, body: &str) -> Result<(), Failure> {
        let (status, api) = (self.response.status().as_u16(), self.attempt.plan().route().api());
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
        let decoded = self.decoder.frame(Frame { event: "", data: body, whole_body: true }, &mut self.step);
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

fn malformed(detail: String) -> Failure {
    Failure::new(Reason::MalformedOutput, detail)
}
