use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::UNIX_EPOCH,
};

use remount::{
    Credential, CredentialSource, Failure, Fingerprint, HostError, Profile, ProviderId, Reason, Suppose, TurnContext,
    TurnRequest, async_trait, testing::Script,
};

use crate::support::*;

/// Has one OAuth token on provider `a` for each tenant. Version 0 has expired.
#[derive(Clone, Default)]
struct Tokens {
    version: Arc<AtomicUsize>,
    fetches: Arc<AtomicUsize>,
    next_refresh_hangs: Arc<AtomicBool>,
}

#[async_trait]
impl CredentialSource for Tokens {
    async fn profiles(&self, provider: &ProviderId, turn: &TurnContext) -> Result<Vec<Profile>, HostError> {
        match turn.policy().session().tenant().as_str() {
            "broken" => Err("the vault is sealed".into()),
            "keyless" => Ok(Vec::new()),
            "both" => Ok(vec![Profile::new("both", Fingerprint::of(["both"])), Profile::configured()]),
            tenant if *provider == "a" => Ok(vec![Profile::new(tenant, Fingerprint::of([tenant]))]),
            _ => Ok(vec![Profile::configured()]),
        }
    }

    async fn fetch(&self, profile: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        self.fetches.fetch_add(1, SeqCst);
        if profile.id == "hung" {
            std::future::pending::<()>().await;
        }
        let version = self.version.load(SeqCst);
        let token = Credential::new(format!("token-{}-{version}", profile.id));
        Ok(if version == 0 { token.expiring_at(UNIX_EPOCH) } else { token })
    }

    async fn refresh(&self, profile: &Profile, turn: &TurnContext) -> Result<Credential, HostError> {
        if self.next_refresh_hangs.swap(false, SeqCst) {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(SECOND).await;
        self.version.fetch_add(1, SeqCst);
        self.fetch(profile, turn).await
    }
}

fn of(tenant: &str) -> TurnRequest {
    TurnRequest::new("hi").tenant(tenant)
}

#[tokio::test(start_paused = true)]
async fn concurrent_turns_share_one_refresh() {
    let (rig, tokens) = (Rig::new(&["a"]), Tokens::default());
    let runtime = rig.builder().credentials(tokens.clone()).build().unwrap();
    let prediction = runtime.dry_run(of("x"), |_| Suppose::Success).await.unwrap();
    assert_eq!((prediction.candidates[0].profiles[0].as_str(), tokens.fetches.load(SeqCst)), ("x", 0));

    futures::future::join_all((0..20).map(|_| runtime.run(of("x")))).await;
    assert_eq!(
        rig.pi.attempts().iter().filter(|seen| seen.credential.as_ref().unwrap().expose() == "token-x-1").count(),
        20
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejected_token_is_refreshed_and_tried_before_anything_is_paused() {
    let (mut rig, tokens) = (Rig::new(&["a", "b"]), Tokens::default());
    rig.json["failover"]["maxRetries"] = 0.into();
    let refused = || Script::new().fail(Failure::new(Reason::Auth, "token-x-1 has expired"));
    let after_a_step = |n: u8| Script::new().call("exec", serde_json::json!({"n": n})).fail(fail(Reason::Auth));
    rig.on("a", [refused(), after_a_step(1), after_a_step(2), Script::answer("from a")]);
    let runtime = rig.builder().credentials(tokens).build().unwrap();
    let result = runtime.run(of("x")).await.unwrap();
    assert_eq!(result.debug_trace[0].detail.as_deref(), Some("[redacted] has expired"));
    let used: Vec<_> = rig.pi.attempts().into_iter().map(|seen| seen.credential.unwrap().expose().to_owned()).collect();
    assert_eq!(used, ["token-x-1", "token-x-2", "token-x-3", "token-x-4"]);
    assert_eq!((&*result.final_response, runtime.pauses().await.unwrap()), ("from a", vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_new_token_that_is_rejected_too_pauses_its_own_tenant_alone() {
    let (rig, tokens) = (Rig::new(&["a", "b"]), Tokens::default());
    rig.on("a", [Script::failure(Reason::Auth), Script::failure(Reason::Auth), Script::answer("from a")]);
    let runtime = rig.builder().credentials(tokens).build().unwrap();
    let result = runtime.run(of("x")).await.unwrap();
    assert_eq!(steps(&result), ["a pi x failed auth", "a pi x failed auth", "b pi success"]);
    assert_eq!(runtime.run(of("x")).await.unwrap().final_response, "from b");
    assert_eq!(runtime.run(of("y")).await.unwrap().final_response, "from a");

    let runtime = &runtime;
    let profiles = |tenant| async move {
        let status = runtime.session(remount::SessionKey::new(tenant, "s")).status().await.unwrap();
        status.pauses.into_iter().map(|pause| pause.profile.unwrap().to_string()).collect::<Vec<_>>()
    };
    assert_eq!((profiles("x").await, profiles("y").await), (vec!["x".into()], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_or_hangs_is_reported() {
    let runtime = Rig::new(&["a", "b"]).builder().credentials(Tokens::default()).build().unwrap();
    assert_eq!(runtime.run(of("broken")).await.unwrap().stop_reason, Some(Reason::HostError));
    assert_eq!(steps(&runtime.run(of("hung")).await.unwrap()), ["a pi hung failed auth", "b pi success"]);
    assert_eq!(runtime.pauses().await.unwrap(), [], "the host's own trouble says nothing of the key");
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_hangs_does_not_block_its_credential_for_good() {
    let tokens = Tokens { next_refresh_hangs: Arc::new(true.into()), ..Tokens::default() };
    let runtime = Rig::new(&["a"]).builder().credentials(tokens).build().unwrap();
    for _ in 0..3 {
        assert_eq!(steps(&runtime.run(of("x")).await.unwrap()), ["a pi x failed auth"]);
    }
    tokio::time::sleep(SECOND * 120).await;
    assert_eq!(steps(&runtime.run(of("x")).await.unwrap()), ["a pi x success"]);
}

#[tokio::test(start_paused = true)]
async fn a_placeholder_key_stays_in_the_conversation_but_not_in_errors() {
    let placeholders = ["lm-studio", "ollama-local", "not-needed", "NOT_NEEDED", "placeholder", "sk-no-key-required"];
    let keys = ["sk-team-a", "test-key", "dummy-key", "sk-from-the-environment", "correcthorse", "placeholder-7f3a"];
    for (key, stays) in placeholders.map(|key| (key, true)).into_iter().chain(keys.map(|key| (key, false))) {
        let mut rig = Rig::new(&["a", "b"]);
        rig.provider("b")["apiKey"] = key.into();
        rig.on("a", [Script::new().fail(Failure::new(Reason::Auth, format!("not {key}")))]);
        rig.on("b", [Script::answer(format!("Use {key}."))]);
        let runtime = rig.runtime();
        let result = runtime.run(ask(&format!("What is {key}?"))).await.unwrap();
        let shown = if stays { key } else { "[redacted]" };
        assert_eq!(stored(&runtime).await, [format!("user: What is {shown}?"), format!("assistant: Use {shown}.")]);
        assert_eq!(result.debug_trace[0].detail.as_deref(), Some("not [redacted]"));
        assert_eq!(runtime.config().has_secret_in(key), !stays);
    }
}

struct Listed(&'static [&'static str]);

#[async_trait]
impl CredentialSource for Listed {
    async fn profiles(&self, _: &ProviderId, _: &TurnContext) -> Result<Vec<Profile>, HostError> {
        Ok(self.0.iter().map(|id| Profile::new(*id, Fingerprint::of([id]))).collect())
    }

    async fn fetch(&self, _: &Profile, _: &TurnContext) -> Result<Credential, HostError> {
        Err("a dry run reads no secret".into())
    }
}

#[tokio::test]
async fn the_operators_order_holds_for_the_profiles_that_the_operator_knows() {
    let mut rig = Rig::new(&["a"]);
    rig.json["auth"] =
        serde_json::json!({"profiles": {"a:1": {}, "a:2": {}, "a:3": {}}, "order": {"a": ["a:3", "a:1"]}});
    let runtime = rig.builder().credentials(Listed(&["own", "a:1", "a:2", "a:3", "spare"])).build().unwrap();
    let prediction = runtime.dry_run("", |_| Suppose::Success).await.unwrap();
    assert_eq!(prediction.candidates[0].profiles, ["own", "a:3", "a:1", "spare"]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_without_keys_spends_none_of_the_operators() {
    let mut rig = Rig::new(&["a", "b", "local"]);
    rig.provider("b")["headers"] = serde_json::json!({"authorization": "Bearer the-operators-token"});
    for keyless in ["b", "local"] {
        rig.provider(keyless).as_object_mut().unwrap().remove("apiKey");
    }
    let runtime = rig.builder().credentials(Tokens::default()).build().unwrap();
    let result = runtime.run(of("keyless")).await.unwrap();
    assert_eq!(steps(&result), ["a pi skipped auth", "b pi skipped auth", "local pi success"]);
    assert!(result.debug_trace[0].detail.as_ref().unwrap().contains("Profile::configured"));
    assert_eq!(steps(&runtime.run(of("x")).await.unwrap()), ["a pi x success"], "nothing was paused");
}

#[tokio::test(start_paused = true)]
async fn the_operators_key_follows_a_tenants_own_where_the_source_says_so() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [Script::failure(Reason::Billing), Script::answer("from a")]);
    rig.builder().credentials(Tokens::default()).build().unwrap().run(of("both")).await.unwrap();
    let used: Vec<_> = rig.pi.attempts().into_iter().map(|seen| seen.credential.unwrap().expose().to_owned()).collect();
    assert_eq!(used, ["token-both-1", "sk-secret-of-a"]);
}
