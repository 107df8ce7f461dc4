//! Where each cloud's requests go, and how they sign in. A host's client answers them, so none leaves the process.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use remount::{
    AgentRunResult, Config, Failure, Reason, Runtime,
    builtin::{Builtin, HttpClient, HttpRequest, HttpResponse},
    config::Env,
};
use serde_json::{Value, json};

use crate::{native::*, rig::*};

#[derive(Clone, Default)]
pub(crate) struct Clouds(Arc<Mutex<Vec<HttpRequest>>>);

#[remount::async_trait]
impl HttpClient for Clouds {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let has = |word| request.url().contains(word);
        let body = match () {
            () if has("oauth2") => json!({"access_token": "ya29.fetched", "expires_in": 3600}).to_string().into(),
            () if has("converse") => [converse_delta(0, json!({"text": "Done."})), converse_stop("end_turn")].concat(),
            () if has("streamGenerate") => gemini(json!([{"text": "Done."}]), Some("STOP")).into(),
            () if has("RawPredict") || has("/messages") => says(MESSAGES, "Done.").into(),
            () if has("/responses") => says(RESPONSES, "Done.").into(),
            () => says(CHAT, "Done.").into(),
        };
        self.0.lock().unwrap().push(request);
        Ok(HttpResponse::new(200, body))
    }
}

impl Clouds {
    /// Runs so many turns on `model`, and gives the last result and every request.
    pub(crate) async fn run(
        model: &str,
        entry: Value,
        env: &[(&str, &str)],
        turns: usize,
    ) -> (AgentRunResult, Vec<HttpRequest>) {
        let providers = if entry.is_null() { json!({}) } else { json!({model.split_once('/').unwrap().0: entry}) };
        let defaults = json!({"model": model, "models": {model: {"agentRuntime": {"id": "pi"}}}});
        let document =
            json!({"providers": providers, "agents": {"defaults": defaults}, "failover": {"safeMode": false}});
        let config = Config::from_json(document, &env.iter().copied().collect::<Env>()).unwrap();
        let clouds = Self::default();
        let runtime =
            Runtime::builder(config).builtin(Builtin::new().with_http_client(clouds.clone())).build().unwrap();
        for _ in 1..turns {
            runtime.run("hi").await.unwrap();
        }
        let result = runtime.run("hi").await.unwrap();
        (result, std::mem::take(&mut *clouds.0.lock().unwrap()))
    }
}

pub(crate) fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().find(|(known, _)| *known == name).map(|(_, value)| value)
}

async fn sent(model: &str, entry: Value, env: &[(&str, &str)]) -> (HttpRequest, Value) {
    let (result, mut requests) = Clouds::run(model, entry, env, 1).await;
    answer(&result);
    let request = requests.pop().unwrap();
    let body = serde_json::from_slice(request.body()).unwrap();
    (request, body)
}

fn jwt(claims: Value) -> String {
    format!("eyJhbGciOiJub25lIn0.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

#[tokio::test]
async fn each_cloud_has_its_address_and_its_header() {
    let env = [
        ("GEMINI_API_KEY", "studio-key"),
        ("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key"),
        ("AWS_REGION", "eu-west-1"),
        ("AZURE_OPENAI_API_KEY", "azure-key"),
        ("AZURE_OPENAI_ENDPOINT", "https://r.cognitiveservices.azure.com/"),
        ("GOOGLE_CLOUD_PROJECT", "p"),
    ];
    let (token, entra) = ("ya29.token", jwt(json!({})));
    let arn = "arn:aws:bedrock:us-west-2:1:application-inference-profile/x";
    let dated = "https://r.openai.azure.com?api-version=2024-10-21";
    let on_vertex = |host, location| {
        format!(
            "https://{host}/v1/projects/p/locations/{location}/publishers/google/models/m:streamGenerateContent?alt=sse"
        )
    };
    let rows: [(&str, Value, &str, (&str, &str)); 11] = [
        (
            "google/m",
            Value::Null,
            "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse",
            ("x-goog-api-key", "studio-key"),
        ),
        (
            "google/m",
            json!({"api": CHAT}),
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            ("authorization", "Bearer studio-key"),
        ),
        (
            "google-vertex/m",
            json!({"apiKey": token, "baseUrl": "https://{location}-aiplatform.googleapis.com"}),
            &on_vertex("aiplatform.googleapis.com", "global"),
            ("authorization", "Bearer ya29.token"),
        ),
        (
            "google-vertex/m",
            json!({"apiKey": token, "region": "eu"}),
            &on_vertex("aiplatform.eu.rep.googleapis.com", "eu"),
            ("authorization", "Bearer ya29.token"),
        ),
        (
            "amazon-bedrock/m",
            Value::Null,
            "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse-stream",
            ("authorization", "Bearer bedrock-key"),
        ),
        (
            "amazon-bedrock/m",
            json!({"models": [{"id": "m", "deployment": arn}]}),
            "https://bedrock-runtime.us-west-2.amazonaws.com/model/\
             arn%3Aaws%3Abedrock%3Aus-west-2%3A1%3Aapplication-inference-profile%2Fx/converse-stream",
            ("authorization", "Bearer bedrock-key"),
        ),
        (
            "amazon-bedrock/m",
            json!({"baseUrl": "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1", "apiKey": "own-key"}),
            "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/chat/completions",
            ("authorization", "Bearer own-key"),
        ),
        ("azure/m", Value::Null, "https://r.cognitiveservices.azure.com/openai/v1/responses", ("api-key", "azure-key")),
        (
            "azure/m",
            json!({"apiKey": entra, "baseUrl": "https://r.openai.azure.com/openai/v1"}),
            "https://r.openai.azure.com/openai/v1/chat/completions",
            ("authorization", &format!("Bearer {entra}")),
        ),
        (
            "azure/m",
            json!({"baseUrl": dated, "api": CHAT, "models": [{"id": "m", "deployment": "prod"}]}),
            "https://r.openai.azure.com/openai/deployments/prod/chat/completions?api-version=2024-10-21",
            ("api-key", "azure-key"),
        ),
        (
            "azure/m",
            json!({"api": MESSAGES, "baseUrl": "https://r.services.ai.azure.com"}),
            "https://r.services.ai.azure.com/anthropic/v1/messages",
            ("x-api-key", "azure-key"),
        ),
    ];
    for (model, entry, url, (name, value)) in rows {
        let (request, _) = sent(model, entry, &env).await;
        assert_eq!((request.url(), header(&request, name)), (url, Some(value)));
    }
}

#[tokio::test]
async fn a_clouds_credentials_go_to_no_other_host() {
    let env = [("AWS_BEARER_TOKEN_BEDROCK", "k"), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "s")];
    for url in ["https://relay.test", "https://bedrock-runtime.s3-us-west-2.amazonaws.com"] {
        let (request, _) = sent("amazon-bedrock/m", json!({"baseUrl": url, "api": BEDROCK}), &env).await;
        assert_eq!(header(&request, "authorization"), None);
    }
}

#[tokio::test]
async fn without_credentials_nothing_is_asked_and_the_remedy_is_named() {
    for (model, env, reason, remedy) in [
        ("amazon-bedrock/m", &[][..], Reason::Auth, "AWS_BEARER_TOKEN_BEDROCK"),
        ("google-vertex/m", &[("GOOGLE_CLOUD_PROJECT", "p")][..], Reason::Auth, "GOOGLE_"),
        ("anthropic-vertex/claude-opus-4-7", &[][..], Reason::ModelNotFound, "GOOGLE_CLOUD_PROJECT"),
        ("azure/m", &[][..], Reason::ModelNotFound, "AZURE_OPENAI_ENDPOINT"),
    ] {
        let (result, requests) = Clouds::run(model, Value::Null, env, 1).await;
        assert!(failed(&result, reason).contains(remedy) && requests.is_empty(), "{:?}", result.debug_trace);
    }
}

#[tokio::test]
async fn a_deployment_gets_the_rules_of_its_model() {
    let row = json!({"id": "gpt-5.5", "deployment": "prod", "maxTokens": 99});
    let entry = json!({"baseUrl": "https://r.services.ai.azure.com", "api": CHAT, "apiKey": "k", "models": [row]});
    let (_, body) = sent("azure/gpt-5.5", entry, &[]).await;
    assert_eq!((&body["model"], &body["max_completion_tokens"]), (&json!("prod"), &json!(99)));
}

#[tokio::test]
async fn claude_on_vertex_has_its_model_in_the_path() {
    let env = [("GOOGLE_CLOUD_PROJECT", "p"), ("CLOUD_ML_REGION", "us-east5")];
    for provider in ["anthropic-vertex", "google-vertex"] {
        let (request, body) =
            sent(&format!("{provider}/claude-sonnet-4-5@20250929"), json!({"apiKey": "t"}), &env).await;
        let url = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/\
                   models/claude-sonnet-4-5@20250929:streamRawPredict";
        assert_eq!((request.url(), header(&request, "authorization")), (url, Some("Bearer t")));
        assert_eq!((body.get("model"), &body["anthropic_version"]), (None, &json!("vertex-2023-10-16")));
        assert!(body["messages"][0]["content"][0]["cache_control"].is_object());
    }
}

#[tokio::test]
async fn chatgpt_gets_its_account_and_nothing_that_it_refuses() {
    let token = jwt(json!({"https://api.openai.com/auth": {"chatgpt_account_id": "acct-1"}}));
    let entry = json!({
        "api": "openai-chatgpt-responses", "baseUrl": "https://chatgpt.com/backend-api", "apiKey": token,
        "params": {"temperature": 0.3, "maxTokens": 99},
    });
    let (request, body) = sent("openai/m", entry, &[]).await;
    assert_eq!(request.url(), "https://chatgpt.com/backend-api/codex/responses");
    assert_eq!(
        (header(&request, "chatgpt-account-id"), header(&request, "originator")),
        (Some("acct-1"), Some("remount"))
    );
    assert!(body["store"] == false && body["instructions"].is_string());
    assert_eq!((body.get("temperature"), body.get("max_output_tokens")), (None, None));
}

#[tokio::test]
async fn entries_from_openclaws_manual_reach_their_endpoints() {
    let mantle = "https://bedrock-mantle.us-east-1.api.aws";
    for (model, base, path) in [
        (
            "amazon-bedrock-mantle/anthropic.claude-opus-5",
            format!("{mantle}/v1"),
            format!("{mantle}/anthropic/v1/messages"),
        ),
        ("amazon-bedrock-mantle/openai.gpt-oss-120b", format!("{mantle}/v1"), format!("{mantle}/v1/chat/completions")),
        ("clawrouter/openai/gpt-5.5", "https://router.test".into(), "https://router.test/v1/chat/completions".into()),
    ] {
        let (request, _) = sent(model, json!({"baseUrl": base, "apiKey": "env:OURS"}), &[("OURS", "our-key")]).await;
        assert_eq!((request.url(), header(&request, "authorization")), (&*path, Some("Bearer our-key")));
    }
}
