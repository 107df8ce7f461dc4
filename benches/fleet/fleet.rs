//! The processes: a store's server and its gateways.

use std::{fs, path::PathBuf, sync::Arc};

use parking_lot::RwLock;
use reqwest::{Client, Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Outcome, http_client,
    process::Process,
    server::{Kind, Server},
    world::World,
};

/// Set for the processes that are to be gateways.
pub(crate) const EFFECTS_URL: &str = "FLEET_EFFECTS_URL";

pub(crate) struct Fleet {
    pub(crate) gateways: Vec<Process>,
    pub(crate) server: Server,
    pub(crate) addresses: Addresses,
    effects_url: String,
    folder: TempDir,
}

/// Where the gateways listen. One that is started again has a new port.
#[derive(Clone)]
pub(crate) struct Addresses {
    urls: Arc<RwLock<Vec<String>>>,
    client: Client,
}

impl Addresses {
    /// Any number names a gateway.
    pub(crate) fn request(&self, gateway: usize, method: Method, path: &str) -> RequestBuilder {
        let urls = self.urls.read();
        self.client.request(method, format!("{}{path}", urls[gateway % urls.len()]))
    }
}

impl Fleet {
    pub(crate) async fn start(world: &World, store: Kind, gateways: usize, config: &Value) -> Outcome<Self> {
        let urls = Arc::new(RwLock::new(vec![String::new(); gateways]));
        let mut fleet = Self {
            gateways: Vec::new(),
            server: Server::start(store).await,
            addresses: Addresses { urls, client: http_client()? },
            effects_url: format!("{}/effects", world.url),
            folder: tempfile::tempdir()?,
        };
        fs::write(fleet.config_file(), config.to_string())?;
        for gateway in 0..gateways {
            let process = fleet.launch(gateway).await?;
            fleet.gateways.push(process);
        }
        Ok(fleet)
    }

    fn config_file(&self) -> PathBuf {
        self.folder.path().join("config.json")
    }

    async fn launch(&self, gateway: usize) -> Outcome<Process> {
        let env = [("GATEWAY_STORE", &*self.server.url()), (EFFECTS_URL, &format!("{}/{gateway}", self.effects_url))];
        let log = self.folder.path().join(format!("{gateway}.log"));
        let process = Process::start(&[], &env, &self.config_file(), &log).await?;
        self.addresses.urls.write()[gateway].clone_from(&process.url);
        Ok(process)
    }

    /// Starts a new process as this gateway, and gives the old one.
    pub(crate) async fn replace(&mut self, gateway: usize) -> Outcome<Process> {
        let new = self.launch(gateway).await?;
        Ok(std::mem::replace(&mut self.gateways[gateway], new))
    }

    pub(crate) async fn reload(&self, config: &Value) -> Outcome<()> {
        fs::write(self.config_file(), config.to_string())?;
        for gateway in 0..self.gateways.len() {
            self.addresses.request(gateway, Method::POST, "/reload").send().await?.error_for_status()?;
        }
        Ok(())
    }

    /// Names the gateways that did not end well.
    pub(crate) async fn stop(mut self) -> Outcome<Vec<String>> {
        let mut faults = Vec::new();
        for (gateway, process) in self.gateways.iter_mut().enumerate() {
            process.signal(Signal::TERM)?;
            let status = process.exit().await?;
            faults.extend((!status.success()).then(|| format!("gateway {gateway}: {status}")));
        }
        Ok(faults)
    }
}
