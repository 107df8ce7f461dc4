//! The built-in harness, `pi`: a streaming tool loop over HTTP, and the wire protocols that it speaks.

mod arguments;
mod bedrock;
mod binary;
mod body;
mod caching;
mod calls;
mod chat;
mod chatgpt;
mod client;
mod connection_task;
mod connector;
mod exchange;
mod finish;
mod framing;
mod gemini;
mod http;
mod json;
mod lost;
mod messages;
mod ollama;
mod placement;
mod protocol;
mod response;
mod responses;
#[cfg(any(feature = "aws", feature = "gcp"))]
mod sign_in;
mod step;
mod transport;
mod vertex;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
pub use bedrock::AwsEventStream;
pub use calls::CallFragment;
pub use finish::Finish;
pub use protocol::{BinaryFraming, Decoded, Decoder, Frame, MalformedFrame, WireProtocol, WireRequest};
pub use step::Step;
pub use transport::{HttpClient, HttpRequest, HttpResponse, RequestSigner, ResponseBody};

use crate::{
    harness::{AgentHarness, Attempt, Dispose, RouteFacts, Shown, Support},
    vocabulary::{Api, Failure, HarnessId, Reason},
};

/// The harness that calls a model's API directly.
///
/// It speaks the APIs of OpenAI, Anthropic, Gemini, Bedrock and Ollama. A runtime has one by default;
/// build your own to add a [`WireProtocol`] or an [`HttpClient`].
#[derive(Default)]
pub struct Builtin {
    registered: Vec<(Api, Box<dyn WireProtocol>)>,
    clients: http::Clients,
}

impl Builtin {
    /// The harness with its bundled protocols. It opens nothing until a turn needs it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Speaks `protocol` on the routes whose `api` is this one, in place of any earlier protocol for it.
    pub fn with_protocol(mut self, api: impl Into<Api>, protocol: impl WireProtocol) -> Self {
        self.registered.push((api.into(), Box::new(protocol)));
        self
    }

    /// Sends every request with `client`, those of a cloud's sign-in too. It replaces a route's proxy.
    pub fn with_http_client(mut self, client: impl HttpClient) -> Self {
        self.clients.hosts = Some(Arc::new(client));
        self
    }

    /// The protocol that comes with the crate for `api`, for one of your own to wrap.
    pub fn bundled(api: impl Into<Api>) -> Option<&'static dyn WireProtocol> {
        bundled(api.into().as_str())
    }

    fn protocol(&self, api: &Api) -> Result<&dyn WireProtocol, String> {
        match self.registered.iter().rfind(|(known, _)| known == api) {
            Some((_, protocol)) => Ok(&**protocol),
            None => bundled(api.as_str()).ok_or_else(|| format!("the built-in harness does not speak the api {api:?}")),
        }
    }
}

fn bundled(api: &str) -> Option<&'static dyn WireProtocol> {
    Some(match api {
        "openai-completions" => &chat::Chat,
        "openai-responses" | "azure-openai-responses" => &responses::Responses,
        "openai-chatgpt-responses" => &chatgpt::ChatGpt,
        "anthropic-messages" => &messages::Messages,
        "google-generative-ai" => &gemini::Gemini::Studio,
        "google-vertex" => &gemini::Gemini::Vertex,
        "bedrock-converse-stream" => &bedrock::Bedrock,
        "ollama" => &ollama::Ollama,
        _ => return None,
    })
}

#[async_trait]
impl AgentHarness for Builtin {
    fn id(&self) -> HarnessId {
        HarnessId::PI
    }

    fn label(&self) -> &str {
        "Built-in"
    }

    fn supports(&self, route: &RouteFacts<'_>) -> Support {
        match self.protocol(route.api()) {
            Err(reason) => Support::no(reason),
            Ok(_) if route.base_url().is_none() => Support::no(http::no_base_url(route.api())),
            Ok(_) => Support::Priority(0),
        }
    }

    async fn run_attempt(&self, attempt: Attempt) -> Result<(), Failure> {
        let protocol = self.protocol(attempt.plan().route().api());
        let protocol = protocol.map_err(|reason| Failure::new(Reason::HarnessUnsupported, reason))?;
        let mut shown = Shown::default();
        loop {
            let calls = exchange::run(&self.clients, protocol, &attempt, &mut shown).await?;
            if calls.is_empty() {
                return Ok(());
            }
            Box::pin(attempt.call_tools(calls)).await?;
        }
    }

    async fn dispose(&self, scope: Dispose<'_>) {
        if scope == Dispose::All {
            self.clients.pools.clear();
        }
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registered: Vec<_> = self.registered.iter().map(|(api, _)| api).collect();
        f.debug_struct("Builtin").field("registered", &registered).finish_non_exhaustive()
    }
}
