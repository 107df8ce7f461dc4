//! What a client asks for, and how it asks.

use std::{fmt, str::FromStr};

use remount::{AgentRunResult, Message, PendingCall};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::{Outcome, fleet::Addresses, world::World};

/// What a prompt makes the model do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Wish {
    Chat,
    /// Call a tool.
    Charge,
    /// Call a tool that needs approval.
    Refund,
}

/// One word, which no other turn has. It is also the turn's idempotency key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Prompt {
    pub(crate) wish: Wish,
    name: String,
}

impl Wish {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Charge => "charge",
            Self::Refund => "refund",
        }
    }

    pub(crate) fn prompt(self, name: impl ToString) -> Prompt {
        Prompt { wish: self, name: name.to_string() }
    }
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.wish.word(), self.name)
    }
}

impl FromStr for Prompt {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (word, name) = text.split_once('#').ok_or(())?;
        let wish = [Wish::Chat, Wish::Charge, Wish::Refund].into_iter().find(|wish| wish.word() == word);
        Ok(wish.ok_or(())?.prompt(name))
    }
}

/// One turn.
#[derive(Debug, Clone)]
pub(crate) struct Errand {
    /// The session's path on a gateway.
    pub(crate) session: String,
    pub(crate) prompt: Prompt,
    /// What its user says, if asked to approve a call.
    pub(crate) approves: bool,
}

impl Errand {
    pub(crate) fn new(tenant: &str, session: impl fmt::Display, prompt: Prompt) -> Self {
        Self { session: format!("/tenants/{tenant}/sessions/{session}"), prompt, approves: true }
    }

    pub(crate) fn has_effect(&self) -> bool {
        self.prompt.wish != Wish::Chat && self.approves
    }

    pub(crate) fn request_without_key(&self, addresses: &Addresses, gateway: usize) -> RequestBuilder {
        let body = json!({"prompt": self.prompt.to_string(), "acceptDiscard": true});
        addresses.request(gateway, Method::POST, &format!("{}/turns", self.session)).json(&body)
    }

    pub(crate) fn request(&self, addresses: &Addresses, gateway: usize) -> RequestBuilder {
        self.request_without_key(addresses, gateway).header("idempotency-key", self.prompt.to_string())
    }

    pub(crate) async fn decide(
        &self,
        call: &PendingCall,
        world: &World,
        addresses: &Addresses,
        gateway: usize,
    ) -> Outcome<()> {
        if self.approves {
            world.note_approval(&self.prompt);
        }
        let request = addresses.request(gateway, Method::PUT, &format!("{}/calls/{}", self.session, call.id));
        request.json(&json!({"approve": self.approves})).send().await?.error_for_status()?;
        Ok(())
    }

    pub(crate) async fn transcript(&self, addresses: &Addresses) -> Outcome<Vec<Message>> {
        let request = addresses.request(0, Method::GET, &format!("{}/messages", self.session));
        Ok(request.send().await?.error_for_status()?.json().await?)
    }
}

pub(crate) async fn result_of(request: RequestBuilder) -> Outcome<AgentRunResult> {
    let body = request.send().await?.text().await?;
    serde_json::from_str(&body).map_err(|_| format!("a request got {body}").into())
}
