//! A tool that needs approval: it leaves a letter in a folder, for a mailer to send.

use std::{io::Write, path::PathBuf};

use remount::{
    HostError, RuntimeBuilder, Verdict, async_trait,
    tool::{Invocation, Tool, ToolOutput, ToolSpec},
};
use serde_json::json;

const NAME: &str = "send_letter";

pub(super) fn offer(builder: RuntimeBuilder, folder: PathBuf) -> RuntimeBuilder {
    let schema = json!({
        "type": "object",
        "properties": {"to": {"type": "string"}, "text": {"type": "string"}},
        "required": ["to", "text"],
    });
    // The file is named by the call's id, so a call that runs again after a crash leaves no second letter.
    let spec = ToolSpec::new(NAME, "Sends a letter, once a person has approved it.", schema).idempotent();
    let ask = async |call: Invocation| if call.name() == NAME { Verdict::Ask } else { Verdict::Allow };
    builder.tool(spec, Outbox(folder)).tool_guard(ask)
}

struct Outbox(PathBuf);

#[async_trait]
impl Tool for Outbox {
    async fn call(&self, call: Invocation) -> Result<ToolOutput, HostError> {
        let letter = json!({"tenant": call.turn().policy().session().tenant(), "letter": call.arguments()});
        let (folder, name) = (self.0.clone(), format!("{}.json", call.id()));
        tokio::task::spawn_blocking(move || {
            // A mailer never sees half a letter.
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(letter.to_string().as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(folder.join(name))?;
            Ok(ToolOutput::text("The letter is in the outbox."))
        })
        .await?
    }
}
