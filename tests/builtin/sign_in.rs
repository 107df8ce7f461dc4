//! Signing in with explicit credentials. No test lets a metadata service be asked.
#![cfg(all(feature = "aws", feature = "gcp"))]

use aws_lc_rs::{
    encoding::{AsDer, Pkcs8V1Der},
    hmac, rsa,
    signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use remount::{Config, Reason, Runtime, config::Env, testing::Reply};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    clouds::{Clouds, header},
    native::*,
    rig::*,
};

/// The key of AWS's published test suite.
const SECRET: &str = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY";

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The `Authorization` that AWS expects of a POST. `headers` are the signed ones, in order.
fn expected(path: &str, headers: &[(&str, &str)], body_hash: &str, region: &str, service: &str) -> String {
    let time = headers.iter().find(|(name, _)| *name == "x-amz-date").unwrap().1;
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let request = format!("POST\n{}\n\n{lines}\n{names}\n{body_hash}", path.replace('%', "%25"));
    let scope = [&time[..8], region, service, "aws4_request"];
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), hex(Sha256::digest(request)));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature = hex(mac(scope.into_iter().fold(format!("AWS4{SECRET}").into_bytes(), mac), &text));
    format!("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/{}, SignedHeaders={names}, Signature={signature}", scope.join("/"))
}

#[test]
fn the_checker_agrees_with_aws_vector_post_vanilla() {
    let headers = [("host", "example.amazonaws.com"), ("x-amz-date", "20150830T123600Z")];
    let authorization = expected("/", &headers, &hex(Sha256::digest("")), "us-east-1", "service");
    assert!(authorization.ends_with("=5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"));
}

#[tokio::test]
async fn a_profiles_keys_sign_the_path_and_the_body() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("credentials");
    std::fs::write(&file, format!("[work]\naws_access_key_id = AKIDEXAMPLE\naws_secret_access_key = {SECRET}\n"))
        .unwrap();
    let env = [("AWS_SHARED_CREDENTIALS_FILE", file.to_str().unwrap()), ("AWS_PROFILE", "work")];
    let (result, requests) = Clouds::run("amazon-bedrock/m-v1:0", json!({"region": "eu-west-1"}), &env, 1).await;
    answer(&result);
    let (request, hash) = (&requests[0], hex(Sha256::digest(requests[0].body())));
    let headers = [
        ("content-type", "application/json"),
        ("host", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("x-amz-content-sha256", &hash),
        ("x-amz-date", header(request, "x-amz-date").unwrap()),
    ];
    let authorization = expected("/model/m-v1%3A0/converse-stream", &headers, &hash, "eu-west-1", "bedrock");
    assert_eq!(header(request, "authorization"), Some(&*authorization));
}

#[tokio::test]
async fn mantle_is_signed_for_as_a_service_of_its_own() {
    let env = [("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_REGION", "eu-west-1")];
    let (result, requests) = Clouds::run("amazon-bedrock-mantle/anthropic.claude-opus-5", Value::Null, &env, 1).await;
    answer(&result);
    let (request, hash) = (&requests[0], hex(Sha256::digest(requests[0].body())));
    let headers = [
        ("content-type", "application/json"),
        ("host", "bedrock-mantle.eu-west-1.api.aws"),
        ("x-amz-content-sha256", &hash),
        ("x-amz-date", header(request, "x-amz-date").unwrap()),
    ];
    let authorization = expected("/anthropic/v1/messages", &headers, &hash, "eu-west-1", "bedrock-mantle");
    assert_eq!(header(request, "authorization"), Some(&*authorization));
}

#[cfg(unix)]
#[tokio::test]
async fn a_profiles_program_is_run_once_and_its_failure_is_reported() {
    let home = tempfile::tempdir().unwrap();
    let path = |name| home.path().join(name).to_str().unwrap().to_owned();
    let (config, script, runs) = (path("config"), path("vault.sh"), path("runs"));
    std::fs::write(&config, format!("[profile work]\ncredential_process = /bin/sh \"{script}\"\n")).unwrap();
    let env = [("AWS_CONFIG_FILE", &*config), ("AWS_PROFILE", "work"), ("RUNS", &*runs)];
    let keys = json!({"Version": 1, "AccessKeyId": "AKIDEXAMPLE", "SecretAccessKey": SECRET});

    std::fs::write(&script, format!("echo \"ran$CARGO\" >> \"$RUNS\"; echo '{keys}'")).unwrap();
    let (result, requests) = Clouds::run("amazon-bedrock/m", Value::Null, &env, 3).await;
    answer(&result);
    assert!(header(&requests[2], "authorization").unwrap().contains("Credential=AKIDEXAMPLE/"));
    assert_eq!(std::fs::read_to_string(&runs).unwrap(), "ran\n");

    std::fs::write(&script, "echo the vault is locked >&2; exit 1").unwrap();
    let (result, requests) = Clouds::run("amazon-bedrock/m", Value::Null, &env, 1).await;
    assert!(failed(&result, Reason::Auth).contains("the vault is locked") && requests.is_empty());
}

#[tokio::test]
async fn a_session_token_is_signed_and_never_shown() {
    let token = "FwoGZXIvYXdzEXAMPLE0123456789";
    let refusal = Reply::raw(403, json!({"message": format!("The signature does not match: {token}")}).to_string());
    let rig = Rig::new(BEDROCK, [refusal]).with_entry("auth", json!("aws-sdk"));
    let env = [("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_SESSION_TOKEN", token)];
    let config = Config::from_json(rig.config.clone(), &Env::from_iter(env)).unwrap();
    let result = Runtime::builder(config).build().unwrap().run("hi").await.unwrap();
    assert!(!failed(&result, Reason::Auth).contains(token));

    let request = &rig.provider.requests()[0];
    let names = ["content-type", "host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token"];
    let headers = names.map(|name| (name, request.header(name).unwrap()));
    let authorization = expected(request.path(), &headers, headers[2].1, "us-east-1", "bedrock");
    assert_eq!((request.header("authorization"), headers[4].1), (Some(&*authorization), token));
}

#[tokio::test]
async fn a_service_account_is_exchanged_once_for_a_token() {
    let key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap();
    let der: Pkcs8V1Der<'_> = key.as_der().unwrap();
    let label = "PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der.as_ref()));
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("account.json");
    let account = json!({"type": "service_account", "client_email": "a@p.test", "private_key": pem});
    std::fs::write(&file, account.to_string()).unwrap();
    let env = [("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap()), ("GOOGLE_CLOUD_PROJECT", "p")];

    let (result, requests) = Clouds::run("google-vertex/m", json!({"apiKey": "gcp-vertex-credentials"}), &env, 2).await;
    answer(&result);
    let keys: Vec<_> = requests.iter().map(|request| header(request, "authorization")).collect();
    assert_eq!(keys, [None, Some("Bearer ya29.fetched"), Some("Bearer ya29.fetched")]);
    let assertion = str::from_utf8(requests[0].body()).unwrap().split_once("assertion=").unwrap().1;
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
    public.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();

    std::fs::remove_file(&file).unwrap();
    let (result, _) = Clouds::run("google-vertex/m", Value::Null, &env, 1).await;
    assert!(failed(&result, Reason::Auth).contains("account.json"));
}
