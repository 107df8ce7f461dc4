//! Spans: turn, then attempt, then model request and tool. Every attribute is named in this file.
//!
//! A span starts with empty fields, which are filled only if somebody listens.

mod content;
mod requests;

use std::time::Duration;

use futures::future::BoxFuture;
pub(super) use requests::RequestSpans;
use serde_json::Value;
use tracing::{
    Instrument, Level, Span, dispatcher,
    field::{Empty, display},
    info_span,
    instrument::WithSubscriber,
    level_filters::LevelFilter,
};

use self::content::clip;
use super::turn::SharedTurn;
use crate::{
    host::Invocation,
    plan::{RuntimePlan, Trigger, TurnPolicy},
    vocabulary::{
        AgentRunResult, AttemptOutcome, Bill, Dollars, Failure, FallbackKind, Message, Reason, Scrubber, Status, Tags,
        Target, TenantId, ToolResult, TraceEntry,
    },
};

/// A JSON list, because `tracing` has no arrays. The exporter makes a real one of it.
pub(crate) const TAGS: &str = "langfuse.trace.tags";
/// In seconds. The exporter adds [`COMPLETION_START`] from it.
pub(crate) const TIME_TO_FIRST_CHUNK: &str = "gen_ai.response.time_to_first_chunk";
#[cfg(feature = "otel")]
pub(crate) const COMPLETION_START: &str = "langfuse.observation.completion_start_time";
/// Marks a span that was opened for a model request that never came. The exporter drops it.
pub(crate) const NO_REQUEST: &str = "remount.no_request";

/// A span with the fields that all kinds have, and these. Langfuse filters by each span's own attributes.
macro_rules! observation {
    ($name:literal $(under $parent:expr)?, $($field:expr),* $(,)?) => {
        info_span!(
            target: "remount::spans",
            $(parent: $parent,)?
            $name,
            "otel.name" = Empty,
            "otel.status_description" = Empty,
            "error.type" = Empty,
            "session.id" = Empty,
            "user.id" = Empty,
            "gen_ai.conversation.id" = Empty,
            "langfuse.session.id" = Empty,
            "langfuse.observation.type" = Empty,
            "langfuse.observation.level" = Empty,
            "langfuse.trace.name" = Empty,
            { TAGS } = Empty,
            "langfuse.trace.metadata.tenant" = Empty,
            "langfuse.trace.metadata.turn_id" = Empty,
            "langfuse.trace.metadata.trace_id" = Empty,
            "langfuse.trace.metadata.trigger" = Empty,
            "langfuse.trace.metadata.harness_fallback" = Empty,
            "langfuse.trace.metadata.original_harness_runtime" = Empty,
            "langfuse.trace.metadata.model_fallback" = Empty,
            "langfuse.trace.metadata.fallback_reason" = Empty,
            "langfuse.trace.metadata.safe_mode" = Empty,
            "langfuse.observation.metadata.model" = Empty,
            "langfuse.observation.metadata.harness" = Empty,
            "langfuse.observation.metadata.profile" = Empty,
            $({ $field } = Empty,)*
        )
    };
}

/// Runs `work` in `span` and under that span's subscriber, on whichever task polls it.
pub(crate) fn within<T: 'static>(span: Span, work: BoxFuture<'static, T>) -> BoxFuture<'static, T> {
    let Some(subscriber) = Span::with_subscriber(&span, |(_, subscriber)| subscriber.clone()) else { return work };
    // The block drops the span while its subscriber is still the current one.
    Box::pin(async move { work.instrument(span).await }.with_subscriber(subscriber))
}

/// Calls `make` under the subscriber of `parent`, if it has one. A harness may call from any task.
fn child_of(parent: &Span, make: impl FnOnce() -> Span) -> Span {
    parent.with_subscriber(|(_, subscriber)| dispatcher::with_default(subscriber, make)).unwrap_or_else(Span::none)
}

/// OpenTelemetry ends a span where it was last left, however long something holds on to it.
fn mark_end(span: &Span) {
    span.in_scope(|| ());
}

fn identify(span: &Span, policy: &TurnPolicy) {
    let (tenant, session) = (policy.session().tenant(), policy.session().id());
    let trigger = match policy.trigger() {
        Trigger::User => "user",
        Trigger::Cron => "cron",
        Trigger::Subagent => "subagent",
    };
    span.record("session.id", session.as_str())
        .record("gen_ai.conversation.id", session.as_str())
        .record("user.id", policy.user_id().map(clip))
        .record("langfuse.trace.name", policy.agent().map_or("turn", |agent| agent.as_str()))
        .record("langfuse.trace.metadata.tenant", tenant.as_str())
        .record("langfuse.trace.metadata.turn_id", policy.turn_id().as_str())
        .record("langfuse.trace.metadata.trace_id", policy.trace_id().map(clip))
        .record("langfuse.trace.metadata.trigger", trigger);
    // Langfuse would merge two tenants' sessions of the same name.
    if *tenant != TenantId::default() {
        span.record("langfuse.session.id", format!("{tenant}/{session}"));
    }
}

fn tag(span: &Span, tags: &Tags) {
    let flag = |set: bool| Some(if set { "true" } else { "false" });
    let mut list = Vec::new();
    for (field, value) in [
        ("langfuse.trace.metadata.harness_fallback", flag(tags.harness_fallback)),
        (
            "langfuse.trace.metadata.original_harness_runtime",
            tags.original_harness_runtime.as_ref().map(|id| id.as_str()),
        ),
        ("langfuse.trace.metadata.model_fallback", flag(tags.model_fallback)),
        ("langfuse.trace.metadata.fallback_reason", tags.fallback_reason.map(Reason::as_str)),
        ("langfuse.trace.metadata.safe_mode", flag(tags.safe_mode)),
    ] {
        span.record(field, value);
        // Langfuse gathers the tags of all spans, so `false` would end up beside a later `true`.
        if let Some(((_, name), value)) = field.rsplit_once('.').zip(value.filter(|value| *value != "false")) {
            list.push(format!("{name}:{value}"));
        }
    }
    if !list.is_empty() {
        span.record(TAGS, Value::from(list).to_string());
    }
}

fn locate(span: &Span, target: &Target) {
    span.record("langfuse.observation.metadata.model", display(&target.model))
        .record("langfuse.observation.metadata.harness", target.harness.as_str())
        .record("langfuse.observation.metadata.profile", target.profile.as_ref().map(|id| id.as_str()));
}

/// A provider's `detail` can quote the prompt, so it counts as content.
fn fail(span: &Span, kind: &str, detail: Option<&str>) {
    span.record("error.type", kind).record("otel.status_description", detail.map_or(kind, clip));
}

/// OpenTelemetry has no unsigned integers, and would export one as text.
fn signed(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// Starts a turn's span under the host's current one. There is a scrubber if the host asked for text.
pub(crate) fn turn(policy: &TurnPolicy, prompt: &Message, content: Option<&Scrubber>) -> Span {
    if Level::INFO > LevelFilter::current() {
        return Span::none();
    }
    let span = observation!(
        "turn",
        "gen_ai.operation.name",
        "gen_ai.provider.name",
        "gen_ai.agent.name",
        "langfuse.observation.input",
        "langfuse.observation.output",
        "langfuse.observation.metadata.status",
        "langfuse.observation.metadata.skipped",
        "remount.turn.attempts",
        "remount.turn.replayed",
        "remount.turn.resumed",
    );
    if span.is_disabled() {
        return Span::none();
    }
    let agent = policy.agent().map(|agent| agent.as_str());
    span.record("otel.name", agent.map_or("invoke_agent".into(), |agent| format!("invoke_agent {agent}")))
        .record("gen_ai.operation.name", "invoke_agent")
        .record("gen_ai.agent.name", agent)
        .record("langfuse.observation.type", "agent");
    identify(&span, policy);
    if let Some(scrubber) = content {
        span.record("langfuse.observation.input", content::text(&prompt.text(), &scrubber.strict()));
    }
    span
}

pub(crate) fn turn_ended(span: &Span, result: &AgentRunResult, content: Option<&Scrubber>) {
    if span.is_disabled() {
        return;
    }
    let output = content.map(|scrubber| content::text(&result.final_response, &scrubber.strict()));
    span.record("langfuse.observation.metadata.status", result.status.as_str())
        .record("langfuse.observation.output", output)
        .record("remount.turn.replayed", result.replayed)
        .record("remount.turn.resumed", result.resumed);
    if result.resumed {
        span.record("langfuse.trace.metadata.turn_id", result.turn_id.as_str());
    }
    // A replay repeats the first turn's answer, not its attempts.
    let (trace, tags) =
        if result.replayed { (&[][..], &Tags::default()) } else { (&*result.debug_trace, &result.tags) };
    tag(span, tags);
    let (skipped, ran): (Vec<_>, Vec<_>) = trace.iter().partition(|entry| entry.outcome == AttemptOutcome::Skipped);
    span.record("remount.turn.attempts", signed(ran.len()));
    if let Some(last) = ran.last().or(skipped.first()) {
        span.record("gen_ai.provider.name", last.model.provider().as_str());
        locate(
            span,
            &Target { model: last.model.clone(), harness: last.harness.clone(), profile: last.profile.clone() },
        );
    }
    if !skipped.is_empty() {
        let line = |entry: &&TraceEntry| {
            format!("{} on {}: {}", entry.model, entry.harness, entry.reason.unwrap_or(Reason::Unknown))
        };
        span.record("langfuse.observation.metadata.skipped", skipped.iter().map(line).collect::<Vec<_>>().join("; "));
    }
    if let Some(error) = result.error.as_ref().filter(|_| result.pending.is_empty()) {
        let detail = content.map(|_| error.to_string());
        fail(span, result.stop_reason.unwrap_or(Reason::Unknown).as_str(), detail.as_deref());
    }
    let level = match result.status {
        Status::Failed => Some("ERROR"),
        Status::Partial => Some("WARNING"),
        Status::Success => tags.fallback_reason.map(|_| "WARNING"),
    };
    span.record("langfuse.observation.level", level);
}

/// An attempt's span, and what its children repeat.
#[derive(Debug, Clone)]
pub(crate) struct AttemptSpan {
    pub(super) span: Span,
    /// The turn's fallbacks up to and with this attempt.
    tags: Tags,
    content: bool,
}

impl AttemptSpan {
    pub(crate) fn start(
        turn: &Span,
        policy: &TurnPolicy,
        target: &Target,
        kind: Option<FallbackKind>,
        tags: Tags,
        content: bool,
    ) -> Self {
        let span = child_of(turn, || {
            observation!(
                "attempt" under turn,
                "langfuse.observation.metadata.fallback",
                "langfuse.observation.metadata.status",
                "http.response.status_code",
            )
        });
        let attempt = Self { span, tags, content };
        if !attempt.span.is_disabled() {
            attempt.describe(&attempt.span, policy, target);
            attempt
                .span
                .record("otel.name", format!("attempt {}", target.model))
                .record("langfuse.observation.type", "span")
                .record("langfuse.observation.metadata.fallback", kind.map(FallbackKind::as_str));
        }
        attempt
    }

    /// Stands for no attempt: its tools' spans are the turn's own children.
    pub(super) fn beneath(turn: &Span, content: bool) -> Self {
        Self { span: turn.clone(), tags: Tags::default(), content }
    }

    pub(crate) fn end(self, failure: Option<&Failure>) {
        if self.span.is_disabled() {
            return;
        }
        let failure = failure.filter(|failure| failure.reason != Reason::AwaitingApproval);
        let outcome = if failure.is_some() { AttemptOutcome::Failed } else { AttemptOutcome::Success };
        self.span
            .record("langfuse.observation.metadata.status", outcome.as_str())
            .record("http.response.status_code", failure.and_then(Failure::status).map(i64::from));
        if let Some(failure) = failure {
            fail(&self.span, failure.reason.as_str(), self.content.then_some(&failure.detail));
        }
        mark_end(&self.span);
    }

    fn describe(&self, span: &Span, policy: &TurnPolicy, target: &Target) {
        identify(span, policy);
        tag(span, &self.tags);
        locate(span, target);
    }

    /// A span for what may turn out to be a model request.
    fn request(&self, plan: &RuntimePlan) -> Span {
        let span = child_of(&self.span, || {
            observation!(
                "chat" under &self.span,
                "otel.kind",
                "gen_ai.operation.name",
                "gen_ai.provider.name",
                "gen_ai.request.model",
                "gen_ai.request.max_tokens",
                "gen_ai.request.stream",
                "gen_ai.usage.input_tokens",
                "gen_ai.usage.output_tokens",
                "gen_ai.usage.cache_read.input_tokens",
                "gen_ai.usage.cache_creation.input_tokens",
                "gen_ai.usage.reasoning.output_tokens",
                "gen_ai.usage.cost",
                "gen_ai.system_instructions",
                "gen_ai.input.messages",
                "gen_ai.output.messages",
                "server.address",
                "server.port",
                TIME_TO_FIRST_CHUNK,
                NO_REQUEST,
            )
        });
        self.describe(&span, plan.policy(), plan.observability());
        span
    }

    pub(super) fn tool(&self, invocation: &Invocation, turn: &SharedTurn) -> ToolSpan {
        let scrubber = turn.scrubber.read().strict();
        let span = child_of(&self.span, || {
            observation!(
                "tool" under &self.span,
                "gen_ai.operation.name",
                "gen_ai.tool.name",
                "gen_ai.tool.type",
                "gen_ai.tool.call.id",
                "gen_ai.tool.call.arguments",
                "gen_ai.tool.call.result",
            )
        });
        // A name that no tool has is the model's own text.
        let known = invocation.is_native() || invocation.spec.is_some();
        let name = scrubber.scrub(if known || self.content { invocation.name() } else { "unknown" });
        self.describe(&span, invocation.turn().policy(), invocation.target());
        span.record("otel.name", format!("execute_tool {}", clip(&name)))
            .record("langfuse.observation.type", "tool")
            .record("gen_ai.operation.name", "execute_tool")
            .record("gen_ai.tool.name", clip(&name))
            .record("gen_ai.tool.type", if invocation.is_native() { "extension" } else { "function" })
            .record("gen_ai.tool.call.id", invocation.id());
        if self.content {
            span.record("gen_ai.tool.call.arguments", content::arguments(invocation.arguments(), &scrubber));
        }
        ToolSpan { span, content: self.content.then(|| Box::new(scrubber)) }
    }
}

fn mark_generation(span: &Span, plan: &RuntimePlan, first_chunk: Option<Duration>) {
    let (route, model) = (plan.route(), plan.route().model());
    let server = route.base_url().filter(|_| !plan.keeps_connection()).and_then(|url| url::Url::parse(url).ok());
    span.record("otel.name", format!("chat {}", model.id()))
        .record("otel.kind", "client")
        .record("langfuse.observation.type", "generation")
        .record("gen_ai.operation.name", "chat")
        .record("gen_ai.provider.name", model.provider().as_str())
        .record("gen_ai.request.model", model.id())
        .record("gen_ai.request.max_tokens", route.max_tokens().map(i64::from))
        .record("gen_ai.request.stream", true)
        .record("server.address", server.as_ref().and_then(|url| url.host_str()))
        .record("server.port", server.as_ref().and_then(|url| url.port_or_known_default()).map(i64::from))
        .record(TIME_TO_FIRST_CHUNK, first_chunk.map(|wait| wait.as_secs_f64()));
}

fn mark_no_request(span: &Span) {
    span.record("otel.name", "harness")
        .record("langfuse.observation.type", "span")
        .record("langfuse.observation.level", "DEBUG")
        .record(NO_REQUEST, true);
}

fn record_usage(span: &Span, Bill { usage, cost }: Bill) {
    span.record("gen_ai.usage.input_tokens", signed(usage.prompt))
        .record("gen_ai.usage.output_tokens", signed(usage.completion))
        .record("gen_ai.usage.cache_read.input_tokens", signed(usage.cached))
        .record("gen_ai.usage.cache_creation.input_tokens", signed(usage.cache_write))
        .record("gen_ai.usage.reasoning.output_tokens", signed(usage.reasoning))
        .record("gen_ai.usage.cost", cost.map(Dollars::as_f64));
}

fn record_content(span: &Span, content: &content::Exchange) {
    span.record("gen_ai.system_instructions", content.instructions.as_deref())
        .record("gen_ai.input.messages", &content.input)
        .record("gen_ai.output.messages", content.output());
}

/// A call's span. If it is dropped before it has ended, the call's outcome is unknown.
#[derive(Debug)]
pub(super) struct ToolSpan {
    pub(super) span: Span,
    /// `None` if the result's text stays out.
    content: Option<Box<Scrubber>>,
}

impl ToolSpan {
    pub(super) fn ended(self, result: &ToolResult) {
        self.close(result, result.is_error.then_some("tool_error"));
    }

    pub(super) fn refused(self, result: &ToolResult) {
        self.close(result, Some("refused"));
    }

    fn close(mut self, result: &ToolResult, error: Option<&str>) {
        let span = std::mem::replace(&mut self.span, Span::none());
        span.record(
            "gen_ai.tool.call.result",
            self.content.as_ref().map(|scrubber| content::text(&result.text, scrubber)),
        );
        error.inspect(|kind| fail(&span, kind, None));
        mark_end(&span);
    }
}

impl Drop for ToolSpan {
    fn drop(&mut self) {
        if !self.span.is_disabled() {
            fail(&self.span, "outcome_unknown", None);
            mark_end(&self.span);
        }
    }
}
