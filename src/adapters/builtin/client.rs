//! Pools of connections, one for each way of connecting.
//!
//! They are hyper's own. reqwest's layers above them cost a short turn a tenth of its CPU, and failover needs none.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Response, Uri,
    body::Incoming,
    header::{ACCEPT, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT},
};
use hyper_util::{client::legacy, rt::TokioTimer};
use parking_lot::RwLock;

use super::{
    connection_task::Spawner,
    connector::{Connector, agent},
    lost::{self, Lost},
};
use crate::{
    config::Route,
    vocabulary::{Failure, HostError, Reason, Secret},
};

/// Hosts can bring routes with each request, so the pools start again at this many.
const MOST_POOLS: usize = 256;

/// The settings that a client fixes when it is built.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Transport {
    pub(super) tls: bool,
    pub(super) pooled: bool,
    pub(super) proxy: Option<Secret>,
    pub(super) connect: Duration,
}

impl Transport {
    pub(super) fn of(route: &Route, url: &Uri) -> Self {
        let proxy = route.proxy().cloned();
        let is_plain = |proxy: &Secret| proxy.expose().starts_with("http:");
        let tls = url.scheme_str() == Some("https") || !proxy.as_ref().is_none_or(is_plain);
        Self { tls, pooled: true, proxy, connect: route.timeouts().connect }
    }
}

/// It neither retries nor follows redirects.
pub(super) struct Client {
    transport: Transport,
    connector: Connector,
    pool: legacy::Client<Connector, Full<Bytes>>,
}

impl Client {
    fn new(transport: Transport) -> Result<Self, HostError> {
        let connector = Connector::new(transport.tls, transport.proxy.as_ref(), transport.connect)?;
        let pool = legacy::Client::builder(Spawner)
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(if transport.pooled { usize::MAX } else { 0 })
            .build(connector.clone());
        Ok(Self { transport, connector, pool })
    }

    pub(super) fn send(&self, mut request: Request<Bytes>) -> impl Future<Output = Result<Response<Incoming>, Lost>> {
        let login = self.connector.proxy_login(request.uri()).cloned();
        let mut add_if_absent = |name, value| {
            if !request.headers().contains_key(&name) {
                // A map with no room for it is far beyond what a server takes.
                let _ = request.headers_mut().try_insert(name, value);
            }
        };
        add_if_absent(USER_AGENT, agent());
        add_if_absent(ACCEPT, HeaderValue::from_static("*/*"));
        login.into_iter().for_each(|login| add_if_absent(PROXY_AUTHORIZATION, login));
        lost::watch(self.pool.request(request.map(Full::new)))
    }
}

/// Clients, made when first needed.
#[derive(Default)]
pub(super) struct Pools {
    clients: RwLock<Vec<Arc<Client>>>,
    /// Turns that start together wait for one client instead of each building its own.
    building: tokio::sync::Mutex<()>,
}

impl Pools {
    pub(super) async fn client(&self, transport: Transport) -> Result<Arc<Client>, Failure> {
        let known = || self.clients.read().iter().find(|client| client.transport == transport).cloned();
        if let Some(client) = known() {
            return Ok(client);
        }
        let _building = self.building.lock().await;
        if let Some(client) = known() {
            return Ok(client);
        }
        let built = match transport.tls {
            true => tokio::task::spawn_blocking(|| Client::new(transport)).await.unwrap_or_else(|it| Err(it.into())),
            false => Client::new(transport),
        };
        let client = Arc::new(built.map_err(|error| {
            let detail = format!("no HTTP client could be set up: {}", lost::cause(&*error));
            Failure::new(Reason::ConnectFail, detail).relayed().caused_by_host()
        })?);
        let mut clients = self.clients.write();
        if clients.len() >= MOST_POOLS {
            clients.clear();
        }
        clients.push(client.clone());
        Ok(client)
    }

    pub(super) fn clear(&self) {
        self.clients.write().clear();
    }
}
