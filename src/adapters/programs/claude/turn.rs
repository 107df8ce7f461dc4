//! Follows one turn, from the prompt to its result.
//!
//! Claude Code starts a tool as soon as its block is whole, and asks the model again by itself when a
//! reply is cut, empty or truncated. Here no tool starts before its reply has ended properly, and
//! the turn ends where Claude Code would ask again.

use std::{collections::VecDeque, time::Duration};

use super::{
    calls::Calls,
    control::{answer, answer_mcp, decline},
    errors::{self, cut},
    protocol::{Answer, AssistantLine, Block, Control, Delta, Incoming, Opened, StopReason, StreamEvent, TurnResult},
};
use crate::{
    adapters::{
        programs::{
            limits::{ResetTime, with_reset},
            process::SessionProcess,
        },
        wire::{
            anthropic::{REDACTED, Tokens},
            mcp::{self, Served},
        },
    },
    harness::Attempt,
    vocabulary::{Failure, Reason},
};

/// How long Claude Code has to say why a reply stopped short.
const VERDICT_TIMEOUT: Duration = Duration::from_secs(1);
/// Far more calls than any reply makes.
const MAX_CALLS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// The process is idle, and holds what the transcript holds.
    Settled,
    /// The reply is whole, but Claude Code means to go on.
    Abandoned,
}

pub(super) struct Turn<'a, T> {
    attempt: &'a Attempt,
    child: &'a mut SessionProcess<T>,
    phase: Phase,
    /// Whether any reply has been counted by itself, which makes the turn's total needless.
    has_counted: bool,
    /// The latest reply that came whole. Each of its blocks repeats its usage.
    unstreamed_id: Option<String>,
    /// The output cap cut the latest reply, which came whole and so has no end of its own.
    is_unstreamed_cut: bool,
    calls: Calls<'a>,
    /// Requests and results that came while their reply was still streaming.
    deferred: VecDeque<Incoming>,
    limit_resets: Option<ResetTime>,
}

enum Phase {
    /// Before a reply, or while its tools run.
    Between,
    Streaming(Reply),
    /// A reply without calls has ended, so only the result should follow.
    Answered,
}

#[derive(Default)]
struct Reply {
    tokens: Option<Tokens>,
    stop: Option<StopReason>,
    has_text: bool,
    /// The call that is being written.
    call: Option<OpenCall>,
}

struct OpenCall {
    index: usize,
    id: String,
    name: String,
}

impl<'a, T> Turn<'a, T> {
    pub(super) fn new(attempt: &'a Attempt, child: &'a mut SessionProcess<T>) -> Self {
        Self {
            attempt,
            child,
            phase: Phase::Between,
            has_counted: false,
            unstreamed_id: None,
            is_unstreamed_cut: false,
            calls: Calls::new(attempt),
            deferred: VecDeque::new(),
            limit_resets: None,
        }
    }

    pub(super) async fn run(mut self) -> Result<Ending, Failure> {
        loop {
            let deferred = if self.is_streaming() { None } else { self.deferred.pop_front() };
            let line = match deferred {
                Some(line) => line,
                None => self.child.next().await?,
            };
            if let Some(ending) = self.follow(line).await.map_err(|failure| with_reset(failure, self.limit_resets))? {
                return Ok(ending);
            }
            if self.calls.waiting().max(self.deferred.len()) > MAX_CALLS {
                let detail = format!("the reply makes more than {MAX_CALLS} tool calls");
                return Err(Failure::new(Reason::MalformedOutput, detail));
            }
        }
    }

    fn is_streaming(&self) -> bool {
        matches!(self.phase, Phase::Streaming(_))
    }

    async fn follow(&mut self, line: Incoming) -> Result<Option<Ending>, Failure> {
        match line {
            Incoming::StreamEvent { .. } | Incoming::User { .. } | Incoming::Result(_) if self.is_unstreamed_cut => {
                return Err(errors::output_limit());
            }
            Incoming::StreamEvent { event } => return self.stream_event(event).await,
            Incoming::Result(result) => return self.result(result).map(Some),
            Incoming::Assistant(line) => self.assistant(line).await?,
            Incoming::User { .. } | Incoming::ControlRequest { .. } if self.is_streaming() => {
                self.deferred.push_back(line);
            }
            Incoming::User { .. } if matches!(self.phase, Phase::Answered) => return Ok(Some(Ending::Abandoned)),
            Incoming::User { message } => self.calls.note_results(message.content).await?,
            Incoming::ControlRequest { request_id, request } => self.control(&request_id, request).await?,
            Incoming::RateLimitEvent { rate_limit_info } => self.limit_resets = rate_limit_info.spent_until(),
            Incoming::ControlResponse { .. } | Incoming::Other => {}
        }
        Ok(None)
    }

    async fn stream_event(&mut self, event: StreamEvent) -> Result<Option<Ending>, Failure> {
        match (event, &mut self.phase) {
            (StreamEvent::MessageStart { .. }, Phase::Answered) => return Ok(Some(Ending::Abandoned)),
            (StreamEvent::MessageStart { .. }, Phase::Streaming(_)) => return Err(cut()),
            (StreamEvent::MessageStart { message }, Phase::Between) => {
                self.has_counted = true;
                self.calls.begin_reply();
                self.phase = Phase::Streaming(Reply { tokens: message.usage, ..Reply::default() });
            }
            (StreamEvent::ContentBlockStart { content_block: Opened::Thinking }, Phase::Streaming(_)) => {
                self.attempt.begin_thinking()?;
            }
            (
                StreamEvent::ContentBlockStart { content_block: Opened::ToolUse { id, name } },
                Phase::Streaming(reply),
            ) => {
                let index = reply.call.as_ref().map_or(0, |last| last.index + 1);
                reply.call = Some(OpenCall { index, id, name: self.calls.host_name(&name) });
            }
            (StreamEvent::ContentBlockDelta { delta }, Phase::Streaming(reply)) => match delta {
                Delta::Text { text } => {
                    reply.has_text = reply.has_text || !text.trim().is_empty();
                    self.attempt.text(&text).await?;
                }
                Delta::Thinking { thinking } => self.attempt.reasoning(&thinking).await?,
                Delta::Arguments { partial_json } => match &reply.call {
                    Some(OpenCall { index, id, name }) => {
                        self.attempt.arguments(*index, id, name, &partial_json).await?
                    }
                    None => self.attempt.progress(partial_json.len())?,
                },
                Delta::Other => {}
            },
            (StreamEvent::MessageDelta { delta, usage }, Phase::Streaming(reply)) => {
                reply.stop = delta.stop_reason.or(reply.stop);
                reply.tokens = usage.map(|later| reply.tokens.unwrap_or_default().updated(later)).or(reply.tokens);
            }
            (StreamEvent::MessageStop, Phase::Streaming(reply)) => {
                let reply = std::mem::take(reply);
                return self.end_reply(reply).await;
            }
            _ => {}
        }
        Ok(None)
    }

    async fn end_reply(&mut self, reply: Reply) -> Result<Option<Ending>, Failure> {
        if let Some(tokens) = reply.tokens {
            self.attempt.add_usage(tokens.into());
        }
        match (reply.stop, self.calls.cut_off(reply.stop == Some(StopReason::MaxTokens))) {
            (None, _) => Err(tokio::time::timeout(VERDICT_TIMEOUT, self.verdict()).await.unwrap_or_else(|_| cut())),
            (Some(StopReason::Refusal), _) => Err(errors::refusal()),
            (_, Some(tool)) => {
                let detail = format!("the arguments of a call to {tool} are cut off");
                Err(Failure::new(Reason::MalformedOutput, detail))
            }
            _ if self.calls.waiting() > 0 => {
                self.phase = Phase::Between;
                Ok(None)
            }
            (Some(StopReason::MaxTokens), _) => Err(errors::output_limit()),
            (Some(StopReason::PauseTurn), _) => {
                Err(Failure::new(Reason::StreamCut, "the model paused its turn").relayed())
            }
            _ if !reply.has_text => Ok(Some(Ending::Abandoned)),
            _ => {
                self.phase = Phase::Answered;
                Ok(None)
            }
        }
    }

    /// Why the reply ended without a stop reason.
    async fn verdict(&mut self) -> Failure {
        loop {
            match self.child.next().await {
                Ok(Incoming::Assistant(line)) if line.is_api_error_message => {
                    return errors::of_message(self.attempt, line, true);
                }
                Ok(Incoming::RateLimitEvent { rate_limit_info }) => self.limit_resets = rate_limit_info.spent_until(),
                Ok(Incoming::Assistant(_) | Incoming::Other) => {}
                Ok(_) => return cut(),
                Err(failure) => return failure,
            }
        }
    }

    async fn assistant(&mut self, line: AssistantLine) -> Result<(), Failure> {
        let streaming = self.is_streaming();
        if line.is_api_error_message {
            return Err(errors::of_message(self.attempt, line, streaming));
        }
        // After a 404 it asks again without streaming, and then the blocks are all there is.
        let unstreamed = matches!(self.phase, Phase::Between) && self.calls.waiting() == 0;
        let is_cut = unstreamed && line.message.stop_reason == Some(StopReason::MaxTokens);
        if let Some(tokens) = line.message.usage.filter(|_| unstreamed && line.message.id != self.unstreamed_id) {
            (self.has_counted, self.unstreamed_id) = (true, line.message.id);
            self.attempt.add_usage(tokens.into());
        }
        for block in line.message.content.into_blocks() {
            match block {
                Block::Text { text } if unstreamed => self.attempt.text(&text).await?,
                Block::Thinking { thinking, signature } => {
                    if unstreamed {
                        self.attempt.reasoning(&thinking).await?;
                    }
                    if !signature.is_empty() {
                        self.attempt.sign_reasoning(signature)?;
                    }
                }
                Block::RedactedThinking { data } => self.attempt.sign_reasoning(format!("{REDACTED}{data}"))?,
                Block::ToolUse { id, name, input } => self.calls.add(id, name, input)?,
                _ => {}
            }
        }
        self.is_unstreamed_cut = is_cut && self.calls.waiting() == 0;
        Ok(())
    }

    async fn control(&mut self, request_id: &str, request: Control) -> Result<(), Failure> {
        match request {
            Control::McpMessage { message } => {
                let reply = match mcp::serve(message, self.attempt.plan().tools().specs()) {
                    Served::Noted => None,
                    Served::Reply(reply) => Some(reply),
                    Served::Call(call) => {
                        let result = self.calls.result_of(&call.id.unwrap_or_default()).await?;
                        let unknown = || self.child.broke_protocol("asked for a tool call that the model did not make");
                        Some(call.request.answer(mcp::shortened(result.ok_or_else(unknown)?)))
                    }
                };
                answer_mcp(self.child.process(), request_id, reply).await
            }
            Control::CanUseTool { tool_name, input, tool_use_id } => {
                let decision = self.calls.permit(tool_use_id, tool_name, input).await?;
                answer(self.child.process(), request_id, Answer::Permission(decision)).await
            }
            Control::Other => decline(self.child.process(), request_id).await,
        }
    }

    fn result(&mut self, result: TurnResult) -> Result<Ending, Failure> {
        if result.is_error {
            return Err(errors::of_turn(self.attempt, result));
        }
        if let Some(tokens) = result.usage.filter(|_| !self.has_counted) {
            self.attempt.add_usage(tokens.into());
        }
        match &self.phase {
            Phase::Streaming(Reply { stop: None, .. }) => Err(cut()),
            _ if !self.calls.are_done() => Err(self.child.broke_protocol("ended the turn before its tool calls")),
            _ => Ok(Ending::Settled),
        }
    }
}
