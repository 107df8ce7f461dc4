//! HTTPS, directly and through each kind of proxy. Only a process of its own can be given an authority to trust.

#![cfg(target_os = "linux")]

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use hyper::{Request, Response, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

use crate::rig::*;

/// A certificate for `localhost` and `model.test`, and what the proxies were told.
#[derive(Clone)]
struct Site {
    certificate: Arc<rcgen::CertifiedKey<rcgen::KeyPair>>,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new() -> Self {
        let certificate = rcgen::generate_simple_self_signed(["localhost".into(), "model.test".into()]).unwrap();
        Self { certificate: certificate.into(), heard: Arc::default() }
    }

    fn acceptor(&self, protocols: &[&str]) -> TlsAcceptor {
        let key = PrivatePkcs8KeyDer::from(self.certificate.signing_key.serialize_der());
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = builder.with_single_cert(vec![self.certificate.cert.der().clone()], key.into()).unwrap();
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
        Arc::new(config).into()
    }

    /// A provider that answers with what it saw of the request.
    async fn provider(&self, protocols: &[&str]) -> SocketAddr {
        let acceptor = self.acceptor(protocols);
        let answer = async |request: Request<Incoming>| {
            let login = request.headers().get("proxy-authorization");
            let seen = format!("{:?} {} {login:?}", request.version(), request.uri().path());
            let chunk = json!({"choices": [{"delta": {"content": seen}, "finish_reason": "stop"}]});
            Ok::<_, Infallible>(Response::new(format!("data: {chunk}\n\ndata: [DONE]\n\n")))
        };
        listen(move |socket| {
            let accept = acceptor.accept(socket);
            async move {
                let (server, socket) = (auto::Builder::new(TokioExecutor::new()), TokioIo::new(accept.await?));
                server.serve_connection(socket, service_fn(answer)).await.map_err(io::Error::other)
            }
        })
        .await
    }

    /// A proxy that leads to `provider`, whatever it is asked for.
    async fn proxy(&self, scheme: &'static str, provider: SocketAddr) -> SocketAddr {
        let site = self.clone();
        listen(move |socket| {
            let site = site.clone();
            async move {
                match scheme {
                    "http" => site.tunnel(socket, provider).await,
                    "https" => site.tunnel(site.acceptor(&["h2", "http/1.1"]).accept(socket).await?, provider).await,
                    _ => site.socks(socket, provider).await,
                }
            }
        })
        .await
    }

    async fn tunnel(&self, client: impl AsyncRead + AsyncWrite + Unpin, provider: SocketAddr) -> io::Result<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > 2 {}
        self.heard.lock().unwrap().push(head.clone());
        // The login is `me:p@ss`.
        if !head.contains("Basic bWU6cEBzcw==") {
            return client.write_all(b"HTTP/1.1 407 \r\n\r\n").await;
        }
        client.write_all(b"HTTP/1.1 200 \r\n\r\n").await?;
        client.flush().await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(provider).await?).await.map(drop)
    }

    async fn socks(&self, mut client: TcpStream, provider: SocketAddr) -> io::Result<()> {
        let mut message = [0; 64];
        let mut replies: &[&[u8]] = &[&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]];
        while let [reply, rest @ ..] = replies {
            let length = client.read(&mut message).await?;
            self.heard.lock().unwrap().push(message[..length].escape_ascii().to_string());
            let is_version_4 = message[0] == 4;
            client.write_all(if is_version_4 { &[0, 90, 0, 0, 0, 0, 0, 0] } else { reply }).await?;
            replies = if is_version_4 { &[] } else { rest };
        }
        copy_bidirectional(&mut client, &mut TcpStream::connect(provider).await?).await.map(drop)
    }

    async fn run(&self, url: &str, proxy: Option<String>) -> Ran {
        let mut rig = Rig::new();
        let mut entry = json!({"baseUrl": url, "api": "openai-completions", "apiKey": "key", "models": [{"id": "m"}]});
        if let Some(proxy) = proxy {
            entry["request"] = json!({"proxy": {"mode": "explicit-proxy", "url": proxy}});
        }
        rig.config = json!({"providers": {"a": entry}, "agents": {"defaults": {"model": "a/m"}}});
        if url.ends_with("/silent") {
            rig.config["failover"] = json!({"timeouts": {"connectMs": 200}});
        }
        std::fs::write(rig.path("authority.pem"), self.certificate.cert.pem()).unwrap();
        let child = rig.command(&["run", "--json", "Hi"]).env("SSL_CERT_FILE", rig.path("authority.pem")).spawn();
        tokio::task::spawn_blocking(|| finish(child.unwrap())).await.unwrap()
    }

    fn take_heard(&self) -> String {
        std::mem::take(&mut *self.heard.lock().unwrap()).join(" ")
    }
}

async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}

#[tokio::test]
async fn speaks_the_newest_http_that_the_server_offers() {
    let site = Site::new();
    for (protocols, version) in [(&["h2", "http/1.1"][..], "HTTP/2.0"), (&["http/1.1"], "HTTP/1.1"), (&[], "HTTP/1.1")]
    {
        let url = format!("https://localhost:{}/v1", site.provider(protocols).await.port());
        site.run(&url, None).await.exits(0).prints(&format!("{version} /v1/chat/completions"));
    }
}

#[tokio::test]
async fn refuses_a_certificate_of_another_authority_or_name() {
    let site = Site::new();
    let (own, other) = (site.provider(&[]).await, Site::new().provider(&[]).await);
    for url in [format!("https://localhost:{}", other.port()), format!("https://{own}")] {
        site.run(&url, None).await.exits(1).prints("connect_fail").prints("invalid peer certificate");
    }
}

#[tokio::test]
async fn the_limit_on_connecting_covers_the_handshakes() {
    let site = Site::new();
    let silent = listen(async |mut socket: TcpStream| socket.read_to_end(&mut Vec::new()).await.map(drop)).await;
    for proxy in [None, Some(format!("http://{silent}")), Some(format!("socks5h://{silent}"))] {
        site.run(&format!("https://{silent}/silent"), proxy).await.exits(1).prints("within 200 ms");
    }
}

#[tokio::test]
async fn every_kind_of_proxy_carries_https_and_keeps_its_login() {
    let site = Site::new();
    let provider = site.provider(&["h2", "http/1.1"]).await;
    for (scheme, host, asked) in [
        ("http", "model.test", "CONNECT model.test:443 HTTP/1.1"),
        ("https", "model.test", "user-agent: remount/"),
        ("socks5h", "model.test", r"\x01\x02me\x04p@ss \x05\x01\x00\x03\nmodel.test\x01\xbb"),
        ("socks5", "localhost", r"\x01\x02me\x04p@ss \x05\x01\x00\x01\x7f\x00\x00\x01\x01\xbb"),
        ("socks4a", "model.test", r"model.test\x00"),
        ("socks4", "localhost", r"\x04\x01\x01\xbb\x7f\x00\x00\x01"),
    ] {
        let proxy = format!("{scheme}://me:p%40ss@localhost:{}", site.proxy(scheme, provider).await.port());
        let ran = site.run(&format!("https://{host}/v1"), Some(proxy)).await;
        ran.exits(0).prints("HTTP/2.0 /v1/chat/completions None");
        let heard = site.take_heard();
        assert!(heard.contains(asked), "{scheme}: {heard}");
    }
}

#[tokio::test]
async fn a_proxy_that_wants_a_login_says_so() {
    let site = Site::new();
    let proxy = site.proxy("http", site.provider(&[]).await).await;
    let ran = site.run("https://model.test/v1", Some(format!("http://{proxy}"))).await;
    ran.exits(1).prints("https://model.test through the proxy").prints("proxy authorization required");
}
