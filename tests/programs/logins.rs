//! Which harness gets an OAuth profile or a subscription's token, and what follows when it cannot have it.

use remount::{
    AgentRunResult, Credential, CredentialSource, Failure, Fingerprint, HostError, Profile, ProviderId, Reason, Status,
    Suppose, TurnContext, TurnRequest, async_trait, testing::Reply,
};
use serde_json::json;

use crate::rig::{Rig, assert_failed, scripted};

const TOKEN: &str = "sk-ant-oat01-made-up-0123456789";
const METERED: &str = "sk-dummy-metered";

/// A route with an OAuth profile and then a key. The harness's program exits at once.
fn plan_then_key(harness: &'static str, api: &str) -> Rig {
    let mut rig = Rig::new(harness, api, scripted([Reply::text("done")]));
    if harness != "pi" {
        *rig.plugin() = rig.site.plugin("exit 1");
    }
    rig.entry().as_object_mut().unwrap().remove("apiKey");
    rig.config["auth"] = json!({
        "profiles": {"mock:plan": {"mode": "oauth"}, "mock:metered": {"apiKey": METERED}},
        "order": {"mock": ["mock:plan", "mock:metered"]},
    });
    rig
}

fn profiles(result: &AgentRunResult) -> Vec<&str> {
    result.debug_trace.iter().map(|entry| entry.profile.as_ref().map_or("", |id| id.as_str())).collect()
}

fn keys_sent(rig: &Rig) -> Vec<String> {
    rig.provider.requests().iter().filter_map(|request| request.key().map(str::to_owned)).collect()
}

fn warnings(rig: &Rig) -> String {
    rig.runtime().warnings().iter().map(|warning| warning.message()).collect()
}

#[tokio::test]
async fn a_login_that_comes_first_is_used_before_the_key_where_it_may_go() {
    for (harness, api) in [("codex", "openai-responses"), ("claude-cli", "anthropic-messages")] {
        for (auth, expected) in [("harness-login", &["mock:plan", "mock:metered"][..]), ("oauth", &["mock:metered"])] {
            let mut rig = plan_then_key(harness, api);
            rig.entry()["auth"] = auth.into();
            rig.config["failover"]["maxRetries"] = 1.into();
            let rejected = |_: &_| Suppose::Failure(Failure::new(Reason::Auth, "rejected"));
            let prediction = rig.runtime().dry_run(TurnRequest::new("hi"), rejected).await.unwrap();
            assert_eq!(profiles(&prediction.result), expected, "{harness} with {auth}");
            assert_eq!(warnings(&rig).contains("passes over mock:plan"), expected.len() == 1, "{harness} with {auth}");
        }
    }
}

#[tokio::test]
async fn the_built_in_says_that_it_passes_over_a_login() {
    let rig = plan_then_key("pi", "openai-responses");
    assert_eq!(profiles(&rig.runtime().run("hi").await.unwrap()), ["mock:metered"]);
    assert!(warnings(&rig).contains("passes over mock:plan"));
}

#[tokio::test]
async fn the_built_in_takes_over_from_a_login_with_the_key() {
    let mut rig = plan_then_key("codex", "openai-responses");
    rig.entry()["auth"] = "harness-login".into();
    rig.entry()["embeddedHarness"] = json!({"fallback": "pi", "retryCount": 0});
    let runtime = rig.runtime();
    assert_eq!(runtime.run("hi").await.unwrap().status, Status::Success);
    assert_eq!((rig.provider.requests().len(), keys_sent(&rig)), (1, vec![METERED.to_owned()]));
    assert!(runtime.pauses().await.unwrap().is_empty());
}

#[tokio::test]
async fn the_built_in_skips_a_configured_subscription_token() {
    let mut rig = plan_then_key("pi", "anthropic-messages");
    rig.config["auth"]["profiles"]["mock:plan"]["apiKey"] = TOKEN.into();
    assert_eq!(profiles(&rig.runtime().run("hi").await.unwrap()), ["mock:metered"]);
    assert!(warnings(&rig).contains("Claude Code only"));

    rig.config["auth"]["order"]["mock"] = json!(["mock:plan"]);
    let runtime = rig.runtime();
    assert_failed(&runtime.run("hi").await.unwrap(), Reason::Auth, "Claude Code only");
    assert!(keys_sent(&rig) == [METERED] && runtime.pauses().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_subscription_token_that_is_written_in_a_header_is_not_sent() {
    for (name, value) in [("x-api-key", TOKEN.to_owned()), ("Authorization", format!("Bearer {TOKEN}"))] {
        let mut rig = Rig::new("pi", "anthropic-messages", scripted([Reply::text("done")]));
        rig.remove_key(false);
        rig.entry()["headers"] = json!({name: value});
        let runtime = rig.runtime();
        assert_failed(&runtime.run("hi").await.unwrap(), Reason::Auth, "write it as `apiKey`");
        assert!(rig.provider.requests().is_empty() && runtime.pauses().await.unwrap().is_empty());
    }
}

/// Has a subscription's token, and then a key.
struct Vault;

#[async_trait]
impl CredentialSource for Vault {
    async fn profiles(&self, _: &ProviderId, _: &TurnContext) -> Result<Vec<Profile>, HostError> {
        Ok(["token", "key"].map(|id| Profile::new(id, Fingerprint::of([id]))).into())
    }

    async fn fetch(&self, profile: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        Ok(Credential::new(if profile.id == "token" { TOKEN } else { METERED }))
    }
}

#[tokio::test]
async fn a_fetched_subscription_token_reaches_claude_code_only() {
    let rig = plan_then_key("pi", "anthropic-messages");
    let runtime = rig.builder().credentials(Vault).build().unwrap();
    assert_eq!(runtime.run("hi").await.unwrap().status, Status::Success);
    assert!(keys_sent(&rig) == [METERED] && runtime.pauses().await.unwrap().is_empty());

    let rig = plan_then_key("claude-cli", "anthropic-messages");
    let runtime = rig.builder().credentials(Vault).build().unwrap();
    runtime.run(TurnRequest::new("hi").single_attempt()).await.unwrap();
    assert_eq!(["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"].map(|name| rig.site.variable(name)), [TOKEN, ""]);
}
