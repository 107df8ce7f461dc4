//! Repairs the blocks of one message. A message that needs nothing is shared, not copied.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::rules::{Rules, is_word};
use crate::vocabulary::{CallId, Media, Message, Part, Role, ToolCall, ToolResult};

const EMPTY_PROMPT: &str = "(empty message)";
const EMPTY_RESULT: &str = "(no output)";
const LONGEST_NAME: usize = 64;
const THINKING_LEVELS: [&str; 8] = ["off", "minimal", "low", "medium", "high", "xhigh", "adaptive", "max"];

enum Edit {
    Keep,
    Drop,
    Replace(Part),
}

/// `None` if every part stays as it is.
fn edited(parts: &[Part], mut edit: impl FnMut(&Part) -> Edit) -> Option<Vec<Part>> {
    let mut copy: Option<Vec<Part>> = None;
    for (at, part) in parts.iter().enumerate() {
        let before = || parts.iter().take(at).cloned().collect();
        match edit(part) {
            Edit::Keep => copy.iter_mut().for_each(|copy| copy.push(part.clone())),
            Edit::Drop => _ = copy.get_or_insert_with(before),
            Edit::Replace(part) => copy.get_or_insert_with(before).push(part),
        }
    }
    copy
}

/// `None` for a message that only carried results, as histories imported from some apis have.
pub(super) fn user(message: &Message, rules: &Rules<'_>) -> Option<Message> {
    let mut may_hold_directive = !rules.reasons();
    let parts = edited(message.parts(), |part| match part {
        Part::Text(text) if is_blank(text) => Edit::Drop,
        Part::Text(text) if may_hold_directive => {
            let rest = std::iter::successors(after_directive(text), |rest| after_directive(rest)).last();
            may_hold_directive = rest == Some("");
            match rest {
                None => Edit::Keep,
                Some("") => Edit::Drop,
                Some(rest) => Edit::Replace(Part::Text(rest.into())),
            }
        }
        Part::Text(_) => Edit::Keep,
        Part::Media(media) => Edit::Replace(match as_file(media, rules) {
            Some(file) => Part::Media(file),
            None => Part::Text(as_text(media, usize::MAX)),
        }),
        Part::Reasoning(_) | Part::Call(_) | Part::Result(_) => Edit::Drop,
    });
    if parts.as_deref().unwrap_or(message.parts()).is_empty() {
        return message.results().next().is_none().then(|| message.with_parts([Part::Text(EMPTY_PROMPT.into())]));
    }
    Some(parts.map_or_else(|| message.clone(), |parts| message.with_parts(parts)))
}

/// `None` if it says and does nothing. `id_for` is asked once for each call, in order.
pub(super) fn assistant(
    message: &Message,
    rules: &Rules<'_>,
    mut id_for: impl FnMut(&CallId) -> CallId,
) -> Option<Message> {
    let parts = edited(message.parts(), |part| match part {
        Part::Text(text) if !is_blank(text) => Edit::Keep,
        Part::Reasoning(reasoning) if rules.takes_reasoning(reasoning) => Edit::Keep,
        Part::Media(media) => Edit::Replace(Part::Text(as_text(media, usize::MAX))),
        Part::Call(call) => repair_call(call, id_for(&call.id)),
        Part::Text(_) | Part::Reasoning(_) | Part::Result(_) => Edit::Drop,
    });
    if parts.is_none() && !matches!(message.parts().last(), None | Some(Part::Reasoning(_))) {
        return Some(message.clone());
    }
    let mut parts = parts.unwrap_or_else(|| message.parts().to_vec());
    // Providers refuse a reply that ends in reasoning, unless it goes back with its calls as it came.
    while message.calls().next().is_none() && parts.pop_if(|last| matches!(last, Part::Reasoning(_))).is_some() {}
    let is_foreign = |part: &Part| matches!(part, Part::Reasoning(reasoning) if !rules.takes_reasoning(reasoning));
    if rules.quirks.wants_calls_last && message.parts().iter().any(is_foreign) {
        parts.sort_by_key(|part| matches!(part, Part::Call(_)));
    }
    (!parts.is_empty()).then(|| message.with_parts(parts))
}

/// The Tool message for one `result` of `message`, as the answer to the call `id`.
pub(super) fn answer(message: &Message, result: &ToolResult, id: &CallId, rules: &Rules<'_>) -> Message {
    let alone = message.role() == Role::Tool && message.parts().len() == 1;
    if alone && result.call_id == *id && !is_blank(&result.text) && result.media.is_empty() {
        return message.clone();
    }
    let mut result = with_files_shown(ToolResult { call_id: id.clone(), ..result.clone() }, rules);
    if is_blank(&result.text) {
        result.text = if result.media.is_empty() { EMPTY_RESULT } else { "(see the attached file)" }.into();
    }
    Message::new(Role::Tool, [Part::Result(result)])
}

/// Moves into the result's text each of its files that does not go as a file.
pub(super) fn with_files_shown(mut result: ToolResult, rules: &Rules<'_>) -> ToolResult {
    for media in std::mem::take(&mut result.media) {
        match as_file(&media, rules).filter(|_| rules.takes_calls()) {
            Some(file) => result.media.push(file),
            None => {
                let text = as_text(&media, rules.longest_result().saturating_sub(result.text.len()));
                result.text = if is_blank(&result.text) { text } else { result.text + "\n" + &text };
            }
        }
    }
    result
}

fn repair_call(call: &ToolCall, id: CallId) -> Edit {
    let name = valid_name(&call.name);
    if id == call.id && name == call.name && call.arguments.is_object() {
        return Edit::Keep;
    }
    let arguments = match &call.arguments {
        Value::Object(_) => call.arguments.clone(),
        Value::Null => json!({}),
        Value::String(text) => serde_json::from_str(text).map_or_else(|_| json!({ "input": text }), Value::Object),
        other => json!({ "input": other }),
    };
    Edit::Replace(Part::Call(ToolCall::new(id, name, arguments)))
}

fn valid_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        _ if name.len() <= LONGEST_NAME && name.chars().all(is_word) => name.into(),
        _ => name.chars().take(LONGEST_NAME).map(|c| if is_word(c) { c } else { '_' }).collect(),
    }
}

/// What follows a leading `/think`, `/think high` or `/think:high`.
fn after_directive(text: &str) -> Option<&str> {
    let (word, rest) = text.trim_start().split_at_checked("/think".len())?;
    if !word.eq_ignore_ascii_case("/think") || rest.starts_with(|c: char| c != ':' && !c.is_whitespace()) {
        return None;
    }
    // A level stands on the directive's own line.
    let line = rest.strip_prefix(':').unwrap_or(rest).trim_start_matches([' ', '\t']);
    let (first, after) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_level = THINKING_LEVELS.iter().any(|level| first.eq_ignore_ascii_case(level));
    Some(if is_level { after } else { line }.trim_start())
}

/// The file under the plain spelling of its type, if it goes as a file.
fn as_file(media: &Media, rules: &Rules<'_>) -> Option<Media> {
    (rules.takes_file(media) && media.text().is_none()).then(|| media.with_type(&media.essence()))
}

/// At most `limit` bytes of a text file, or a note in place of any other file.
fn as_text(media: &Media, limit: usize) -> String {
    let essence = media.essence();
    let named = media.name().map(|name| format!(" named {:?}", format!("{name:.200}"))).unwrap_or_default();
    let Some(text) = media.text() else { return format!("[A file of type {essence:.100}{named} is not shown.]") };
    let (kept, rest) = (0..=limit.min(text.len())).rev().find_map(|at| text.split_at_checked(at)).unwrap_or_default();
    let end = if rest.is_empty() { "End of the file.".into() } else { format!("truncated: {} more bytes", rest.len()) };
    format!("[A file of type {essence:.100}{named}:]\n{kept}\n[{end}]")
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}
