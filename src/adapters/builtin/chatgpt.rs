//! `openai-chatgpt-responses`: Responses as it is served to a ChatGPT login, whose token the host supplies.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;

use super::{Decoder, WireProtocol, WireRequest, responses::Responses};
use crate::{
    plan::RuntimePlan,
    vocabulary::{Failure, Message, Secret},
};

pub(super) struct ChatGpt;

impl WireProtocol for ChatGpt {
    fn encode(&self, plan: &RuntimePlan, messages: &[Message]) -> Result<WireRequest, Failure> {
        let mut request = Responses.encode(plan, messages)?.header("originator", "remount");
        if plan.route().base_url().is_some_and(|url| url.ends_with("/backend-api")) {
            request = request.with_path("/codex/responses");
        }
        Ok(match plan.credential().and_then(account) {
            Some(account) => request.header("chatgpt-account-id", account),
            None => request,
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Responses.decoder()
    }
}

/// The account that the token names. It only addresses the request, so the token's signature is not checked.
fn account(token: &Secret) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        #[serde(rename = "https://api.openai.com/auth")]
        auth: Auth,
    }
    #[derive(Deserialize)]
    struct Auth {
        chatgpt_account_id: String,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.expose().split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice(&claims).ok().map(|Claims { auth }| auth.chatgpt_account_id)
}
