//! Finds an attempt's model requests in what its harness reports.
//!
//! No harness announces a request. One can only fall between the attempt's start or a tool step's
//! end and the next of either, and a span cannot be backdated. So each such gap gets a span, which
//! becomes a generation only if something shows that a model was asked.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use super::{AttemptSpan, ToolSpan, content::Exchange};
use crate::{
    harness::SharedTurn,
    host::Invocation,
    plan::RuntimePlan,
    policy::View,
    vocabulary::{Bill, Blame, Category, Failure, Message, Reason},
};

/// The spans below one attempt. Empty if nobody listens, and once the attempt has ended: a harness
/// that keeps its handle must not keep the trace open.
#[derive(Debug)]
pub(crate) struct RequestSpans(Option<Box<Traced>>);

#[derive(Debug)]
struct Traced {
    attempt: AttemptSpan,
    /// The present gap; `None` while tools run.
    open: Option<Request>,
    /// The latest generation that has ended. Its usage may still come.
    previous: Option<Request>,
}

#[derive(Debug)]
struct Request {
    span: Span,
    opened: Instant,
    first_chunk: Option<Duration>,
    usage: Option<Bill>,
    content: Option<Exchange>,
}

impl Request {
    fn shows_model(&self) -> bool {
        self.first_chunk.is_some() || self.usage.is_some()
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.usage.inspect(|usage| super::record_usage(&self.span, *usage));
        self.content.as_ref().inspect(|content| super::record_content(&self.span, content));
    }
}

impl RequestSpans {
    pub(crate) fn new(attempt: &AttemptSpan, plan: &RuntimePlan, turn: &SharedTurn, view: &View) -> Self {
        let traced = || Box::new(Traced { attempt: attempt.clone(), open: None, previous: None });
        let mut spans = Self((!attempt.span.is_disabled()).then(traced));
        spans.open(plan, turn, view);
        spans
    }

    pub(crate) fn attempt(&self) -> Span {
        self.0.as_ref().map_or_else(Span::none, |traced| traced.attempt.span.clone())
    }

    pub(in crate::harness) fn tool(&self, invocation: &Invocation, turn: &SharedTurn) -> ToolSpan {
        match &self.0 {
            Some(traced) => traced.attempt.tool(invocation, turn),
            None => ToolSpan { span: Span::none(), content: None },
        }
    }

    /// The harness may ask the model from now on.
    pub(crate) fn open(&mut self, plan: &RuntimePlan, turn: &SharedTurn, view: &View) {
        let Some(traced) = self.0.as_mut().filter(|_| turn.stop.check().is_ok()) else { return };
        traced.open = Some(Request {
            span: traced.attempt.request(plan),
            opened: Instant::now(),
            first_chunk: None,
            usage: None,
            content: traced.attempt.content.then(|| Exchange::asking(plan, turn, view)),
        });
    }

    pub(crate) fn output(&mut self) {
        if let Some(open) = self.0.as_mut().and_then(|traced| traced.open.as_mut()) {
            open.first_chunk.get_or_insert_with(|| open.opened.elapsed());
        }
    }

    pub(crate) fn add_usage(&mut self, bill: Bill) {
        let Some(Traced { open, previous, .. }) = self.0.as_deref_mut() else { return };
        let is_late = previous.as_ref().is_some_and(|previous| previous.usage.is_none())
            && !open.as_ref().is_some_and(Request::shows_model);
        if let Some(request) = open.as_mut().filter(|_| !is_late).or(previous.as_mut()) {
            bill.add_to(&mut request.usage);
        }
    }

    /// Takes note of a message of the model's, without secrets.
    pub(crate) fn said(&mut self, message: &Message) {
        let Some(Traced { open, previous, .. }) = self.0.as_deref_mut() else { return };
        if let Some(content) = open.as_mut().or(previous.as_mut()).and_then(|request| request.content.as_mut()) {
            content.answered(message);
        }
    }

    /// A tool step begins. Calls that follow others with no output between came from the same request.
    pub(crate) fn close(&mut self, plan: &RuntimePlan) {
        if let Some(traced) = &mut self.0 {
            traced.close(plan, traced.previous.is_none(), None);
        }
    }

    pub(crate) fn end(&mut self, plan: &RuntimePlan, failure: Option<&Failure>) {
        if let Some(mut traced) = self.0.take() {
            let asked = failure.is_some_and(|failure| comes_from_a_request(failure, plan));
            traced.close(plan, asked, failure);
        }
    }
}

impl Traced {
    fn close(&mut self, plan: &RuntimePlan, asked: bool, failure: Option<&Failure>) {
        let Some(mut request) = self.open.take() else { return };
        if !asked && !request.shows_model() {
            request.content = None;
            return super::mark_no_request(&request.span);
        }
        super::mark_generation(&request.span, plan, request.first_chunk);
        if let Some(failure) = failure {
            super::fail(&request.span, failure.reason.as_str(), self.attempt.content.then_some(&failure.detail));
        }
        super::mark_end(&request.span);
        self.previous = Some(request);
    }
}

fn comes_from_a_request(failure: &Failure, plan: &RuntimePlan) -> bool {
    let is_relayed = matches!(failure.blame, Some(Blame::Provider | Blame::Request));
    match (failure.reason, failure.reason.category()) {
        (Reason::ToolFailures | Reason::ToolLoop, _) => false,
        (_, Category::Misbehaviour) => true,
        // The built-in does nothing else between tool steps. Another harness may have been starting up.
        (Reason::Cancelled | Reason::Deadline, _) | (_, Category::Transient) => {
            is_relayed || plan.observability().harness.is_builtin()
        }
        _ => is_relayed,
    }
}
