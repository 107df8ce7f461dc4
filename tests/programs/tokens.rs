//! A host's token that runs out while a program is in mid-turn. A program keeps the token that it started with.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use remount::{
    Credential, CredentialSource, Fingerprint, HostError, Profile, ProviderId, TurnContext, async_trait,
    testing::{Reply, ScriptedProvider},
};
use serde_json::json;

use crate::{rig::Rig, site::exec};

#[derive(Default)]
struct Tokens(AtomicUsize);

#[async_trait]
impl CredentialSource for Tokens {
    async fn profiles(&self, _: &ProviderId, _: &TurnContext) -> Result<Vec<Profile>, HostError> {
        Ok(vec![Profile::new("own", Fingerprint::of(["own"]))])
    }

    async fn fetch(&self, _: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        Ok(Credential::new(format!("brief-token-{}", self.0.load(SeqCst))))
    }

    async fn refresh(&self, profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError> {
        self.0.fetch_add(1, SeqCst);
        self.fetch(profile, turn).await
    }
}

/// The model calls `tool` twice, and each token is good for one of its steps.
fn rig(harness: &'static str, api: &str, tool: &'static str, program: &str) -> Rig {
    let provider = ScriptedProvider::answering(move |request| match request.tool_results().len() {
        step if request.key() != Some(&format!("brief-token-{step}")) => Reply::error(401, "The token has expired."),
        2 => Reply::text("done"),
        step => Reply::call(tool, json!({"label": step.to_string()})),
    });
    let mut rig = Rig::new(harness, api, provider.unwrap());
    *rig.plugin() = rig.site.plugin(&exec(program));
    rig.config["failover"]["maxRetries"] = 0.into();
    rig
}

async fn goes_on_with_new_tokens(rig: Rig) {
    let runtime = rig.builder().credentials(Tokens::default()).build().unwrap();
    let result = runtime.run("hi").await.unwrap();
    rig.assert_answered(&result, "done");
    assert_eq!((rig.marks(), result.debug_trace.len()), (vec!["0".into(), "1".into()], 3));
    assert_eq!(runtime.pauses().await.unwrap(), []);
    rig.end(runtime).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn codex_goes_on_with_a_new_token() {
    let mut rig = rig("codex", "openai-responses", "mark", "REMOUNT_TEST_CODEX");
    rig.plugin()["args"].as_array_mut().unwrap().push("app-server".into());
    goes_on_with_new_tokens(rig).await;
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn claude_code_goes_on_with_a_new_token() {
    goes_on_with_new_tokens(rig("claude-cli", "anthropic-messages", "mcp__host__mark", "REMOUNT_TEST_CLAUDE")).await;
}
