//! The host's own code may panic. The stream still has its one end, and the session is free afterwards.

use remount::{
    Compactor, Credential, CredentialSource, Fallback, Fingerprint, HostError, Message, Profile, ProviderId, Reason,
    Runtime, TurnContext, Verdict, async_trait, testing::Script,
};

use crate::support::*;

fn explode<T>() -> T {
    std::panic::resume_unwind(Box::new(()))
}

/// Lists a profile for the provider of this name, and panics wherever else it can.
struct Explosive(&'static str);

#[async_trait]
impl CredentialSource for Explosive {
    async fn profiles(&self, provider: &ProviderId, _: &TurnContext) -> Result<Vec<Profile>, HostError> {
        match self.0 {
            "" => explode(),
            own => Ok(vec![if *provider == own {
                Profile::new("own", Fingerprint::default())
            } else {
                Profile::configured()
            }]),
        }
    }

    async fn fetch(&self, _: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        explode()
    }
}

#[async_trait]
impl Compactor for Explosive {
    async fn summarize(&self, _: &[Message], _: usize, _: &TurnContext) -> Result<Option<String>, HostError> {
        explode()
    }
}

async fn twice(runtime: Runtime) -> remount::AgentRunResult {
    let history = vec![Message::user("word ".repeat(2000)), Message::assistant("Noted.")];
    let request = || ask("hi").history(history.clone()).context_budget(500);
    let first = drain(runtime.stream(request()).unwrap()).await.1;
    assert_eq!(runtime.run(request()).await.unwrap().status, first.status);
    first
}

#[tokio::test(start_paused = true)]
async fn a_fallback_guard_that_panics_has_vetoed() {
    let rig = Rig::new(&["a", "b"]);
    rig.on("a", [Script::failure(Reason::Unknown)]);
    let guard = |_: &Fallback, _: &TurnContext| explode::<Verdict>();
    let result = twice(rig.builder().fallback_guard(guard).build().unwrap()).await;
    assert_eq!(steps(&result), ["a pi failed unknown", "b pi skipped vetoed"]);
}

#[tokio::test(start_paused = true)]
async fn a_credential_source_that_panics_has_failed() {
    let with = |source| Rig::new(&["a", "b"]).builder().credentials(source).build().unwrap();
    assert_eq!(twice(with(Explosive(""))).await.stop_reason, Some(Reason::HostError));
    assert_eq!(steps(&twice(with(Explosive("a"))).await), ["a pi own failed auth", "b pi success"]);
}

#[tokio::test(start_paused = true)]
async fn a_compactor_or_a_summary_that_panics_leaves_the_default() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::failure(Reason::ContentPolicy)]);
    let result = twice(rig.builder().compactor(Explosive("")).error_summary(|_, _| explode()).build().unwrap()).await;
    assert!(result.debug_trace[0].omitted_tokens.is_some());
    assert!(result.error_summary.unwrap().contains("cannot help"));
}
