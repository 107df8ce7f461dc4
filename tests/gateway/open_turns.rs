use remount::testing::Reply;
use reqwest::Method;
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_letter_waits_for_approval_and_the_recovery_task_sends_it() {
    let outbox = tempfile::tempdir().unwrap();
    let script = [Reply::call("send_letter", json!({"to": "billing", "text": "Paid."})), Reply::text("Sent.")];
    let gateway = Rig::new(script).start_with(&[("GATEWAY_OUTBOX", outbox.path().to_str().unwrap())]).await.unwrap();
    let status =
        async |method, path: &str, body| gateway.request(method, path).json(&body).send().await.unwrap().status();
    let request = || gateway.turn("write").header("idempotency-key", "k");
    assert_eq!(answer(request()).await.1["open"], "awaiting_approval");

    let turns = answer(gateway.get("/tenants/acme/turns")).await.1;
    let call = format!("calls/{}", turns[0]["pending"][0]["id"].as_str().unwrap());
    assert_eq!(status(Method::POST, &format!("{SESSION}/steer"), json!({"message": "be brief"})).await, 204);
    assert_eq!(status(Method::PUT, &format!("/tenants/other/sessions/s/{call}"), json!({"approve": true})).await, 404);
    assert_eq!(status(Method::PUT, &format!("{SESSION}/{call}"), json!({"approve": true})).await, 204);
    until(async || gateway.roles().await.len() == 5).await;
    assert_eq!(answer(request()).await.1["firstResult"]["finalResponse"], "Sent.");
    assert_eq!(
        (outbox.path().read_dir().unwrap().count(), gateway.provider.requests()[1].user_texts()),
        (1, vec!["write", "be brief"])
    );

    assert_eq!(
        refusal(gateway.request(Method::POST, &format!("{SESSION}/resume")), "unfinished").await,
        "404 not_found"
    );
    assert_eq!(answer(gateway.get(&format!("{SESSION}/messages?limit=2"))).await.1["start"], 3);
    assert_eq!(answer(gateway.get("/tenants/acme/sessions")).await.1[0]["id"], "s");
    assert_eq!(status(Method::DELETE, "/tenants/acme", json!(null)).await, 204);
    assert_eq!(answer(gateway.get("/tenants/acme/sessions")).await.1, json!([]));
}
