//! Lays a request's settings and an agent's `params` over those of a model's row and provider, in the words of that model's api.

use serde_json::Value;

use super::{
    Asked, Generation, ReplyFormat, ToolChoice,
    read::Read,
    request::{remove_format, remove_tool_choice},
};
use crate::config::{
    params::{OUTPUT_CAPS, Params, written_cap},
    quirks::{Dialect, Wire},
    report::abridged,
};

/// The `params` of an agent or of the defaults.
pub(in crate::config) struct Layer<'a> {
    pub(in crate::config) params: &'a Params,
    /// They are in the entry for this very model.
    pub(in crate::config) names_model: bool,
}

/// Returns the settings that the route takes, and a line on each one that it does not take as it was asked.
pub(in crate::config) fn merge(
    params: &mut Params,
    layers: &[Layer<'_>],
    request: Option<Asked<'_>>,
    dialect: &Dialect,
) -> (Generation, Vec<String>) {
    let (mut asked, mut lines) = (Generation::default(), Vec::new());
    for layer in layers {
        let mut passed = Params { body: Default::default(), ..layer.params.clone() };
        // A cap for this very model needs no fitting, and its name may be the one that the server wants.
        let cap = passed.max_tokens.take_if(|_| !layer.names_model);
        asked.max_tokens = cap.or(asked.max_tokens.filter(|_| passed.max_tokens.is_none()));
        for (name, value) in &layer.params.body {
            if layer.names_model && (OUTPUT_CAPS.contains(&&**name) || dialect.has_thinking_field(name, value)) {
                asked.read(name, &Value::Null);
                passed.body.insert(name.clone(), value.clone());
                continue;
            }
            let mut leave_out = |why| lines.push(format!("{} is left out: {why}", abridged(name)));
            let rest = match asked.read(name, value) {
                // Nothing is known of a host's own api, so it gets these as they were written too.
                Read::Taken if dialect.wire == Wire::Other && !OUTPUT_CAPS.contains(&&**name) => value.clone(),
                Read::Taken => continue,
                Read::Unreadable => {
                    leave_out("its value cannot be read");
                    continue;
                }
                Read::Other(rest) => rest,
            };
            if rest.is_null() || dialect.has_field(name, &rest, layer.names_model) {
                passed.body.insert(name.clone(), rest);
            } else {
                leave_out("it belongs to another api or server");
            }
        }
        // A server's own switch must not make a model think that cannot, and only the operator knows which can.
        if !layer.names_model && !dialect.reasons_by_row {
            let with_thinking = passed.body.clone();
            passed = passed.without_thinking();
            let cut = with_thinking.iter().filter(|(name, value)| passed.body.get(*name) != Some(value));
            lines.extend(cut.filter(|(_, value)| !value.is_null()).map(|(name, _)| {
                format!("{name} is left out as far as it asks for thinking: the row does not say `reasoning: true`")
            }));
        }
        *params = std::mem::take(params).overlay(&passed);
    }
    if let Some(request) = request {
        lay_over(request, &mut asked, params, dialect, &mut lines);
    }
    let fitted = dialect.fit(asked, &params.body, &mut lines);
    if dialect.wire != Wire::Other {
        fitted.spell(dialect, &mut params.body);
        if fitted.thinking.is_some() {
            params.body.remove("reasoning_effort");
        }
    }
    dialect.remove_misplaced(&mut params.body, &mut lines);
    *params = std::mem::take(params).overlay(&Params { max_tokens: fitted.max_tokens, ..Params::default() });
    if dialect.wire == Wire::ChatGpt && (params.max_tokens.is_some() || written_cap(&params.body).is_some()) {
        lines.push("the output cap is left out: this api has no such field".into());
    }
    (fitted, lines)
}

/// Puts a request's settings in place of those that the configuration has `asked` for, or has written in `params`.
fn lay_over(
    request: Asked<'_>,
    asked: &mut Generation,
    params: &mut Params,
    dialect: &Dialect,
    lines: &mut Vec<String>,
) {
    let mut own = request.generation.clone();
    if let Some(choice) = own.tool_choice.take() {
        remove_tool_choice(&mut params.body);
        asked.tool_choice = None;
        match choice {
            // Every api leaves the model free unless told otherwise.
            ToolChoice::Auto => {}
            choice if request.may_force => own.tool_choice = Some(choice),
            _ => lines.push("tool_choice is left out: the provider refused a request that had it".into()),
        }
    }
    asked.overlay(&own);
    if let Some(schemas) = request.output {
        remove_format(&mut params.body);
        own.format = dialect.reply_format(schemas, request.has_tools, asked).filter(|_| request.may_force);
        asked.format.clone_from(&own.format);
        if !matches!(own.format, Some(ReplyFormat::Schema { strict: None | Some(true), .. })) {
            lines.push(Asked::BY_INSTRUCTION.into());
        }
    }
    if dialect.wire == Wire::Other {
        own.spell(dialect, &mut params.body);
    }
}
