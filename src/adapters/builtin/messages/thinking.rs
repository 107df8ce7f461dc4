//! Asks for thinking in the form that the model takes, and leaves room for it in `max_tokens`.

use serde_json::{Map, Value, json};

use crate::{
    adapters::builtin::body::{self, Body},
    config::{Quirks, Thinking, ToolChoice},
    plan::RuntimePlan,
    vocabulary::{Failure, Message, Role},
};

/// The api needs a cap. This one is for a model whose own is unknown, and is within every current model's.
const ANSWER_TOKENS: u64 = 8192;
/// Adaptive models think within the cap, some of them unasked, and all can give this much.
const ADAPTIVE_TOKENS: u64 = 64_000;
const SMALLEST_BUDGET: u64 = 1024;

pub(super) const BETA_HEADER: &str = "anthropic-beta";
pub(super) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// Which thinking blocks go back. From 5.1 on, Claude refuses a block if the instructions, tools or
/// messages before it have changed, as they may between turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replay {
    All,
    /// All, and the server is asked to drop those that it would refuse.
    Sifted,
    SincePrompt,
    Nothing,
}

impl Replay {
    /// The first message whose thinking goes back.
    pub(super) fn first_with_thinking(self, messages: &[Message]) -> usize {
        match self {
            Self::All | Self::Sifted => 0,
            Self::SincePrompt => messages.iter().rposition(|message| message.role() == Role::User).unwrap_or(0),
            Self::Nothing => usize::MAX,
        }
    }
}

/// For another api that serves Claude: what [`write()`] writes, with the params that Claude takes beside it, and
/// the first message whose thinking goes back.
pub(in crate::adapters::builtin) fn fields(
    plan: &RuntimePlan,
    messages: &[Message],
) -> Result<(Map<String, Value>, usize), Failure> {
    let mut body = Body::new(plan);
    let first_with_thinking = write(&mut body, plan, messages).first_with_thinking(messages);
    Ok((serde_json::from_slice(&body.finish()?).unwrap_or_default(), first_with_thinking))
}

/// Writes `thinking` and `max_tokens`.
pub(super) fn write(body: &mut Body<'_>, plan: &RuntimePlan, messages: &[Message]) -> Replay {
    let quirks = &plan.route().quirks;
    let asked_level = body::level(plan);
    body.thinks_at(asked_level);
    let mut replay = if quirks.binds_thinking { Replay::SincePrompt } else { Replay::All };
    let cap = body::output_cap(plan).or(plan.route().facts().max_output.value.map(u64::from));
    let level = asked_level.filter(|&level| level != Thinking::Off);
    let param = plan.route().params().get("thinking");
    let adaptive = quirks.thinks_adaptively;
    let budgeted = param.map_or(level.is_some() && !adaptive, |param| param["type"] == "enabled");
    if budgeted && forces_a_tool(plan) {
        body.withhold(&["tool_choice"]);
    }
    if budgeted && !quirks.takes_unsigned_reasoning && continues_without_thinking(messages) {
        body.withhold(&["thinking"]);
        body.output_cap("max_tokens", Some(body::within_window(plan, cap.unwrap_or(ANSWER_TOKENS))));
        return Replay::Nothing;
    }
    let asked = param.and_then(|param| param.get("budget_tokens")).and_then(Value::as_u64);
    let budget = asked.or(level.map(budget)).unwrap_or(0);
    let whole = cap.unwrap_or(budget.saturating_add(ANSWER_TOKENS).max(if adaptive { ADAPTIVE_TOKENS } else { 0 }));
    let cap = body::within_window(plan, whole);
    body.output_cap("max_tokens", Some(cap));
    // The cap stands, so thinking shrinks to leave a quarter of it for the answer.
    let budget = budget.min(cap - cap / 4);
    // The operator's own budget goes as written while the whole cap is there for it.
    if let Some(param) = param.filter(|_| cap < whole && asked > Some(budget)) {
        if budget < SMALLEST_BUDGET {
            body.withhold(&["thinking"]);
        } else {
            let mut thinking = param.clone();
            thinking["budget_tokens"] = budget.into();
            body.replace("thinking", thinking);
        }
    }
    let is_off = asked_level == Some(Thinking::Off);
    match level {
        None if adaptive && quirks.thinks_unasked && is_off && !quirks.always_thinks => {
            body.field("thinking", json!({"type": "disabled"}));
        }
        _ if adaptive && (level.is_some() || quirks.thinks_unasked) => {
            let mut thinking = json!({"type": "adaptive", "display": "summarized"});
            if replay == Replay::SincePrompt && param.is_none() && takes_beta(plan) {
                thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
                replay = Replay::Sifted;
            }
            body.field("thinking", thinking);
            if let Some(level) = asked_level {
                write_effort(body, plan, effort(level, quirks));
            }
        }
        Some(_) if budget >= SMALLEST_BUDGET => {
            body.field("thinking", json!({"type": "enabled", "budget_tokens": budget}));
        }
        _ => {}
    }
    replay
}

/// The effort shares its object with the reply's format, which a param may give.
fn write_effort(body: &mut Body<'_>, plan: &RuntimePlan, effort: &str) {
    let Some(Value::Object(written)) = plan.route().params().get("output_config") else {
        return body.field("output_config", json!({"effort": effort}));
    };
    let mut config = written.clone();
    config.entry("effort").or_insert_with(|| effort.into());
    body.replace("output_config", config);
}

/// A model with a thinking budget refuses that.
fn forces_a_tool(plan: &RuntimePlan) -> bool {
    plan.route().params().get("tool_choice").and_then(ToolChoice::read).is_some_and(|choice| choice.is_forced())
}

/// The route's own header would replace ours.
fn takes_beta(plan: &RuntimePlan) -> bool {
    plan.route().quirks.takes_betas && !plan.route().headers().any(|(name, _)| name.eq_ignore_ascii_case(BETA_HEADER))
}

fn budget(level: Thinking) -> u64 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => SMALLEST_BUDGET,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        // With the answer, this makes the 32,000 that the smallest thinking models can give.
        Thinking::XHigh => 32_000 - ANSWER_TOKENS,
    }
}

fn effort(level: Thinking, quirks: &Quirks) -> &'static str {
    match level {
        Thinking::Off | Thinking::Minimal | Thinking::Low => "low",
        Thinking::Medium => "medium",
        Thinking::High => "high",
        Thinking::XHigh => quirks.highest_effort,
    }
}

/// With a budget, a turn that is under way must have opened with a thinking block. One that another
/// model or key began did not, or its block cannot be sent.
fn continues_without_thinking(messages: &[Message]) -> bool {
    // A user's message that follows tool results joins them, and so starts no turn.
    let turn = messages.rsplit(|message| message.role() == Role::Assistant && message.calls().next().is_none()).next();
    let opening = turn.into_iter().flatten().find(|message| message.role() == Role::Assistant);
    opening.is_some_and(|opening| body::signed_reasoning(opening).next().is_none())
}
