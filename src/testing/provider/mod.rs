//! A model provider on loopback that says what a test tells it to.

mod reply;
mod request;
mod server;
mod streams;

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use parking_lot::Mutex;
pub use reply::Reply;
pub use request::ProviderRequest;
use serde_json::{Value, json};
use server::Shared;
use tokio::{
    net::TcpSocket,
    sync::{oneshot, watch},
};

use crate::vocabulary::Api;

/// A provider on loopback that follows a script and records what it was asked.
///
/// It speaks `openai-completions`, `openai-responses` and `anthropic-messages`, by the path of each
/// request. It runs on a thread of its own, in real time, and stops when it is dropped.
///
/// ```
/// use remount::testing::{Reply, ScriptedProvider};
/// use serde_json::json;
///
/// let provider = ScriptedProvider::start([
///     Reply::error(429, "Rate limit reached").with_header("retry-after", "30"),
///     Reply::call("search", json!({"query": "horses"})),
///     Reply::text("I found three."),
/// ])?;
/// let config = json!({
///     "providers": {"mock": provider.entry("openai-completions")},
///     "agents": {"defaults": {"model": "mock/m"}},
/// });
/// assert!(provider.requests().is_empty());
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct ScriptedProvider {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl ScriptedProvider {
    /// Gives these replies in order, and the last one from then on.
    pub fn start(script: impl IntoIterator<Item = Reply>) -> io::Result<Self> {
        let mut script = script.into_iter().collect::<Vec<_>>().into_iter();
        let mut last = Reply::empty();
        Self::answering(move |_| {
            if let Some(next) = script.next() {
                last = next;
            }
            last.clone()
        })
    }

    /// Gives each request the reply that `script` makes for it.
    pub fn answering(script: impl FnMut(&ProviderRequest) -> Reply + Send + 'static) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        let shared = Arc::new(Shared {
            script: Mutex::new(Box::new(script)),
            requests: watch::Sender::default(),
            connections: AtomicUsize::new(0),
        });
        runtime.spawn(server::accept(listener, shared.clone()));
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().name("scripted-provider".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, shared, _stop: stop })
    }

    /// The origin, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL as clients of this api expect it: with `/v1`, except for Anthropic's and Ollama's.
    pub fn base_url(&self, api: impl Into<Api>) -> String {
        self.url() + if [Api::ANTHROPIC_MESSAGES, Api::OLLAMA].contains(&api.into()) { "" } else { "/v1" }
    }

    /// The key that [`entry`](Self::entry) holds. Each provider has its own, and accepts any.
    pub fn key(&self) -> String {
        format!("sk-scripted-provider-{:05}", self.address.port())
    }

    /// An entry for a configuration's `providers`, with one model, `m`.
    pub fn entry(&self, api: impl Into<Api>) -> Value {
        let api = api.into();
        json!({"baseUrl": self.base_url(&api), "api": api, "apiKey": self.key(), "models": [{"id": "m"}]})
    }

    /// The model requests so far, in the order of their arrival.
    pub fn requests(&self) -> Vec<ProviderRequest> {
        self.shared.requests.borrow().clone()
    }

    /// Resolves once there have been `count` requests.
    pub async fn received(&self, count: usize) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.shared.requests.subscribe().wait_for(|requests| requests.len() >= count).await;
    }

    /// How many connections have been opened to it.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }
}

impl fmt::Debug for ScriptedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScriptedProvider").field(&self.address).finish()
    }
}
