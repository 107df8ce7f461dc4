use remount::{Message, Part, Role, SessionKey, SessionSummary};
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    host::Host,
    terminal::{self, Page},
};

pub(super) async fn list(host: &mut Host) -> Result {
    let tenant = host.inspect().await?.tenant(&host.tenant);
    let sessions = host.unless_interrupted(tenant.sessions(None, usize::MAX)).await?;
    if host.json {
        let describe = |it: &SessionSummary| json!({"id": it.id, "idleSeconds": it.idle.as_secs(), "open": it.open});
        terminal::write_json(&json!({"sessions": sessions.iter().map(describe).collect::<Vec<_>>()}))?;
    } else if sessions.is_empty() {
        terminal::note("there are no sessions");
    } else {
        let mut page = Page::default();
        for session in &sessions {
            let open = session.open.map(|state| format!(", {}", state.as_str().replace('_', " "))).unwrap_or_default();
            page.line(format_args!("{}  {} ago{open}", session.id, terminal::span(session.idle)));
        }
        page.print()?;
    }
    Ok(Exit::Success)
}

pub(super) async fn show(host: &mut Host, id: &str) -> Result {
    let session = host.inspect().await?.session(SessionKey::new(&host.tenant, id));
    let messages = host.unless_interrupted(session.history()).await?;
    if host.json {
        terminal::write_json(&json!({ "sessionId": id, "messages": messages }))?;
    } else if messages.is_empty() {
        terminal::note(format_args!("the session {id} has no messages"));
    } else {
        draw(&messages).print()?;
    }
    Ok(Exit::Success)
}

pub(super) async fn reset(host: &mut Host, id: &str) -> Result {
    let session = host.inspect().await?.session(SessionKey::new(&host.tenant, id));
    let reset = async {
        // A transcript that cannot be read is one more reason to forget it.
        let was_empty = session.history().await.is_ok_and(|messages| messages.is_empty());
        session.reset().await.map(|()| !was_empty)
    };
    let had_messages = host.unless_interrupted(reset).await?;
    if host.json {
        terminal::write_json(&json!({ "sessionId": id, "reset": true, "hadMessages": had_messages }))?;
    } else if had_messages {
        terminal::write(terminal::printable(&format!("Forgot the session {id}.\n")))?;
    } else {
        terminal::write(terminal::printable(&format!("The session {id} had no messages to forget.\n")))?;
    }
    Ok(Exit::Success)
}

fn draw(messages: &[Message]) -> Page {
    let mut page = Page::default();
    for message in messages {
        let speaker = match message.role() {
            Role::User => "user",
            Role::Assistant => "assistant",
            _ => "tool",
        };
        let remark = match message {
            _ if message.is_interrupted() => " (interrupted)",
            _ if message.is_correction() => " (not shown: the answer was sent back)",
            _ => "",
        };
        page.heading(format_args!("{speaker}{remark}:"));
        for text in message.parts().iter().filter_map(describe) {
            text.lines().for_each(|line| page.line(format_args!("  {line}")));
        }
    }
    page
}

fn describe(part: &Part) -> Option<String> {
    Some(match part {
        Part::Text(text) => text.clone(),
        Part::Media(media) => format!("[file: {}]", media.mime_type()),
        Part::Reasoning(reasoning) if !reasoning.text.is_empty() => format!("[reasoning] {}", reasoning.text),
        Part::Call(call) => format!("[call {}] {} {}", call.id, call.name, call.arguments),
        Part::Result(result) => {
            let files: String = result.media.iter().map(|media| format!("\n[file: {}]", media.mime_type())).collect();
            format!("[{} {}] {}{files}", if result.is_error { "error" } else { "result" }, result.call_id, result.text)
        }
        _ => return None,
    })
}
