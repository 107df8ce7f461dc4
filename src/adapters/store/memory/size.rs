//! Estimates of the memory that records take, from the lengths of their texts.

use serde_json::Value;

use crate::vocabulary::{AgentRunResult, Media, Message, NativeThread, Part, SessionState, TraceEntry, TurnRecord};

/// What the allocator and a reference count add to a block.
const ALLOCATION: usize = 32;
/// A `BTreeMap` allocates room for this many entries at once.
const MAP_NODE: usize = 11;

pub(in crate::adapters::store) fn of_messages(messages: &[Message]) -> usize {
    let of_message = |message: &Message| ALLOCATION + message.parts().iter().map(of_part).sum::<usize>();
    size_of_val(messages) + messages.iter().map(of_message).sum::<usize>()
}

pub(super) fn of_state(state: &SessionState) -> usize {
    let threads = state.threads.values().map(|thread| MAP_NODE * size_of::<NativeThread>() + of_text(&thread.handle));
    let unfinished = state.unfinished.as_deref().map_or(0, of_record);
    let choices = state.user_model.as_deref().map_or(0, of_text)
        + state.auto_override.as_deref().map_or(0, of_box)
        + state.pin.as_deref().map_or(0, of_box);
    size_of_val(state) + choices + threads.sum::<usize>() + unfinished
}

fn of_box<T>(_: &T) -> usize {
    ALLOCATION + size_of::<T>()
}

fn of_record(record: &TurnRecord) -> usize {
    let approvals =
        record.approvals.iter().map(|approval| size_of_val(approval) + of_json(&approval.pending.arguments));
    size_of_val(record) + of_text(&record.request) + of_messages(&record.steering) + approvals.sum::<usize>()
}

/// The messages count in full, since a result may outlive the transcript that shares them.
pub(super) fn of_result(result: &AgentRunResult) -> usize {
    let of_entry = |entry: &TraceEntry| {
        size_of::<TraceEntry>() + entry.detail.iter().chain(&entry.adjustments).map(|text| of_text(text)).sum::<usize>()
    };
    size_of::<AgentRunResult>()
        + of_text(&result.final_response)
        + result.debug_trace.iter().map(of_entry).sum::<usize>()
        + result.media.iter().map(of_media).sum::<usize>()
        + of_messages(&result.messages)
}

fn of_part(part: &Part) -> usize {
    let content = match part {
        Part::Text(text) => of_text(text),
        Part::Media(media) => of_media(media),
        Part::Reasoning(reasoning) => {
            of_text(&reasoning.text) + reasoning.signature.as_ref().map_or(0, |signature| of_text(signature.as_str()))
        }
        Part::Call(call) => of_text(&call.name) + of_json(&call.arguments),
        Part::Result(result) => of_text(&result.text) + result.media.iter().map(of_media).sum::<usize>(),
    };
    size_of::<Part>() + content
}

fn of_json(value: &Value) -> usize {
    let content = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => of_text(text),
        Value::Array(items) => ALLOCATION + items.iter().map(of_json).sum::<usize>(),
        Value::Object(fields) => {
            MAP_NODE * size_of::<Value>()
                + fields.iter().map(|(name, value)| of_text(name) + of_json(value)).sum::<usize>()
        }
    };
    size_of::<Value>() + content
}

fn of_media(media: &Media) -> usize {
    of_text(media.mime_type()) + of_text(media.base64())
}

fn of_text(text: &str) -> usize {
    ALLOCATION + text.len()
}
