//! Shows a turn as it runs: the reply on stdout, all else on stderr.

use std::io::{self, IsTerminal};

use remount::{AgentRunResult, AttemptOutcome, Event, Reason, Turn};

use super::reply::Reply;
use crate::{
    exit::Result,
    terminal::{abridged, note},
    wording,
};

const LONGEST_ARGUMENTS: usize = 160;

pub(super) async fn show(mut turn: Turn, is_new_session: bool) -> Result<AgentRunResult> {
    let mut reply = Reply::new();
    while let Some(event) = turn.next().await {
        match &event {
            Event::Text(text) => reply.write(text),
            Event::End(result) => match &result.output {
                // A program that reads the output must not meet the model's fence, or its words before a call.
                Some(output) if !reply.has_begun() || reply.take_back(usize::MAX) => reply.write(&output.to_string()),
                _ if !reply.has_begun() => reply.write(&result.final_response),
                _ => {}
            },
            Event::Discard { bytes, chars: chars @ 1.., .. } => {
                let remark = if reply.take_back(*bytes) {
                    format!("removed the last {chars} characters from the output, since their attempt failed")
                } else {
                    format!(
                        "disregard the last {chars} characters of the reply: their attempt failed, and they are not kept"
                    )
                };
                reply.end_line();
                note(remark);
            }
            _ => {}
        }
        for remark in remarks(&event) {
            reply.end_line();
            note(remark);
        }
    }
    reply.finish();
    let result = turn.result().await;
    if is_new_session && result.stop_reason.is_none() && io::stderr().is_terminal() {
        note(format_args!("continue with --session {}", result.session_id));
    }
    reply.failure.map_or(Ok(result), Err)
}

fn remarks(event: &Event) -> Vec<String> {
    let remark = match event {
        Event::AttemptEnded(entry)
            if entry.outcome != AttemptOutcome::Success && entry.reason != Some(Reason::Cancelled) =>
        {
            wording::step(entry)
        }
        Event::Fallback(fallback) => wording::fallback(fallback),
        Event::Recovery(target) => format!("{} is answering again", target.model),
        Event::ToolStarted(call) => {
            format!("running {} {}", call.name, abridged(&call.arguments.to_string(), LONGEST_ARGUMENTS))
        }
        Event::ToolProgress(progress) => format!("{}: {}", progress.name, wording::detail(&progress.text)),
        Event::ToolEnded(result) if result.is_error => {
            format!("{} failed: {}", wording::detail(&result.name), wording::detail(&result.text))
        }
        Event::Media(media) => format!("the reply has a file of type {}; --json includes it", media.mime_type()),
        Event::Plan(steps) => {
            return steps.iter().map(|step| format!("[{}] {}", if step.done { 'x' } else { ' ' }, step.text)).collect();
        }
        Event::End(result) if result.replayed => "this is the stored result of an earlier run".into(),
        Event::End(result) => return result.warnings.clone(),
        _ => return Vec::new(),
    };
    vec![remark]
}
