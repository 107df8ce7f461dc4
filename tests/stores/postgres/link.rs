//! A network link to the server that a test can break.

use std::sync::{Arc, Mutex};

use remount::store::{PostgresOptions, PostgresStore};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::server::Server;

/// The length of the message that ends a request, and with it the request's transaction.
const SYNC_BYTES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mishap {
    /// The connection closes in place of the reply.
    LoseReply,
    /// The link freezes before the request's last bytes.
    FreezeMidway,
    /// The server gets a request that it refuses.
    Garble,
}

pub(super) struct Link {
    port: u16,
    planned: Mutex<Option<(&'static str, Mishap)>>,
    /// Requests are held back while it is set, which to the server is a client that has stopped.
    pub(super) frozen: watch::Sender<bool>,
}

impl Link {
    pub(super) async fn to(server: &Server) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let link = Arc::new(Self { port, planned: Mutex::default(), frozen: watch::Sender::new(false) });
        let (server, relaying) = (server.port, link.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relaying.clone().relay(client, server));
            }
        });
        link
    }

    pub(super) async fn store(&self, options: PostgresOptions) -> PostgresStore {
        PostgresStore::connect_with(&format!("postgres://postgres@127.0.0.1:{}", self.port), options).await.unwrap()
    }

    /// Has this happen to the next request that holds `text`.
    pub(super) fn plan(&self, text: &'static str, mishap: Mishap) {
        assert!(self.planned.lock().unwrap().replace((text, mishap)).is_none(), "the last mishap did not happen");
    }

    pub(super) fn assert_happened(&self) {
        assert!(self.planned.lock().unwrap().is_none(), "the mishap did not happen");
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream, server: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
        let (mut request, mut reply, mut loses_reply) = ([0; 4096], [0; 4096], false);
        loop {
            tokio::select! {
                read = client.read(&mut request) => {
                    let length @ 1.. = read? else { return Ok(()) };
                    let mut sent = 0;
                    let text = String::from_utf8_lossy(&request[..length]).into_owned();
                    let planned = self.planned.lock().unwrap().take_if(|(wanted, _)| text.contains(*wanted));
                    match planned.map(|(_, mishap)| mishap) {
                        Some(Mishap::LoseReply) => loses_reply = true,
                        Some(Mishap::Garble) => request[SYNC_BYTES] = b'X',
                        Some(Mishap::FreezeMidway) => {
                            sent = length - SYNC_BYTES;
                            server.write_all(&request[..sent]).await?;
                            self.frozen.send_replace(true);
                        }
                        None => {}
                    }
                    _ = self.frozen.subscribe().wait_for(|frozen| !frozen).await;
                    server.write_all(&request[sent..length]).await?;
                }
                read = server.read(&mut reply) => {
                    let length = read?;
                    if length == 0 || loses_reply {
                        return Ok(());
                    }
                    client.write_all(&reply[..length]).await?;
                }
            }
        }
    }
}
