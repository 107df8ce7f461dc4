//! Opens a connection to a server: directly or through a proxy, with TLS where the URL asks for it.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use hyper::{
    HeaderMap, Uri,
    header::{HeaderValue, USER_AGENT},
    rt::{Read, ReadBufCursor, Write},
};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            Connected, Connection, HttpConnector,
            proxy::{SocksV4, SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, aws_lc_rs},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::{TcpStream, lookup_host};
use tower::{Service, ServiceExt, service_fn};
use url::Url;

use super::{connection_task::ConnectionTask, lost};
use crate::vocabulary::{HostError, Secret};

/// A silent connection is probed this often, so that a dead one leaves the pool and a router keeps a live one.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const SOCKS_PORT: u16 = 1080;

#[derive(Clone)]
pub(super) struct Connector(Arc<Settings>);

struct Settings {
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    proxy: Option<Intercept>,
    time_limit: Duration,
}

impl Connector {
    /// With `has_tls` this reads the system's root certificates from disk. Without, it trusts nobody.
    pub(super) fn new(has_tls: bool, proxy: Option<&Secret>, time_limit: Duration) -> Result<Self, HostError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is shared among the host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(time_limit));
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEP_ALIVE));
        let proxy = proxy.map(read_proxy).transpose()?;
        Ok(Self(Arc::new(Settings { tcp, tls: Arc::new(tls(has_tls)?), proxy, time_limit })))
    }

    /// The login that a request must carry itself, because a proxy reads and forwards it.
    pub(super) fn proxy_login(&self, server: &Uri) -> Option<&HeaderValue> {
        self.forwarding_proxy(server)?.basic_auth()
    }

    fn forwarding_proxy(&self, server: &Uri) -> Option<&Intercept> {
        self.0.proxy.as_ref().filter(|proxy| !is_socks(proxy) && server.scheme_str() == Some("http"))
    }

    async fn open(self, server: Uri) -> Result<Link, HostError> {
        let (tls, time_limit) = (self.0.tls.clone(), self.0.time_limit);
        let opening = HttpsConnector::from((service_fn(move |server| self.clone().pipe(server)), tls)).oneshot(server);
        let link = match tokio::time::timeout(time_limit, opening).await.map_err(io::Error::from)?? {
            MaybeHttpsStream::Http(link) => link,
            secure => Link::over(secure),
        };
        lost::note_opened(&link.connected());
        Ok(link)
    }

    /// What carries the server's own bytes. It has TLS only to an HTTPS proxy.
    async fn pipe(self, server: Uri) -> Result<Link, HostError> {
        let tcp = self.0.tcp.clone();
        let proxy = match &self.0.proxy {
            None => return Ok(Link::over(tcp.oneshot(server).await?)),
            Some(proxy) if is_socks(proxy) => return Ok(Link::over(through_socks(tcp, proxy, server).await?)),
            Some(proxy) => proxy,
        };
        // A tunnel is asked for in HTTP/1.
        let mut tls = ClientConfig::clone(&self.0.tls);
        tls.alpn_protocols.clear();
        let to_proxy = HttpsConnector::from((tcp, tls));
        if self.forwarding_proxy(&server).is_some() {
            return Ok(Link { is_forwarded: true, ..Link::over(to_proxy.oneshot(proxy.uri().clone()).await?) });
        }
        let tunnel =
            Tunnel::new(proxy.uri().clone(), to_proxy).with_headers(HeaderMap::from_iter([(USER_AGENT, agent())]));
        Ok(Link::over(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth).oneshot(server).await?))
    }
}

impl Service<Uri> for Connector {
    type Response = Link;
    type Error = HostError;
    type Future = BoxFuture<'static, Result<Link, HostError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HostError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Box::pin(self.clone().open(server))
    }
}

pub(super) fn agent() -> HeaderValue {
    HeaderValue::from_static(concat!("remount/", env!("CARGO_PKG_VERSION")))
}

fn tls(trusts_the_system: bool) -> Result<ClientConfig, rustls::Error> {
    let crypto = CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()));
    let builder = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    let builder = match trusts_the_system {
        true => builder.with_platform_verifier()?,
        false => builder.with_root_certificates(RootCertStore::empty()),
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

fn read_proxy(url: &Secret) -> Result<Intercept, &'static str> {
    let unreadable = "the proxy is not a URL: write `#`, `/` and `?` in its password as %23, %2F and %3F";
    let mut url = Url::parse(url.expose()).map_err(|_| unreadable)?;
    if url.port_or_known_default().is_none() {
        // This fails only without a host, which the matcher refuses too.
        let _ = url.set_port(Some(SOCKS_PORT));
    }
    // The route has already decided that its server is reached through this proxy.
    let proxy = Matcher::builder().all(url.as_str()).build_lossy().intercept(&Uri::from_static("http://any"));
    proxy.ok_or("the proxy's URL must start with http://, https://, socks5:// or socks5h://")
}

fn is_socks(proxy: &Intercept) -> bool {
    !matches!(proxy.uri().scheme_str(), Some("http" | "https"))
}

async fn through_socks(tcp: HttpConnector, proxy: &Intercept, server: Uri) -> Result<TokioIo<TcpStream>, HostError> {
    let (address, scheme) = (proxy.uri().clone(), proxy.uri().scheme_str().unwrap_or_default());
    // Under these schemes the client looks the name up. The crate would block the thread for that.
    let server = if matches!(scheme, "socks4" | "socks5") {
        let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("https") { 443 } else { 80 });
        let found = lookup_host(format!("{}:{port}", server.host().unwrap_or_default())).await?;
        let first = found.min_by_key(|address| address.is_ipv6()).ok_or("the server's name has no address")?;
        format!("http://{first}").parse()?
    } else {
        server
    };
    if scheme.starts_with("socks4") {
        return Ok(SocksV4::new(address, tcp).oneshot(server).await?);
    }
    let mut socks = SocksV5::new(address, tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    Ok(socks.oneshot(server).await?)
}

/// An open connection, which knows whether its requests must name their server to a proxy.
pub(super) struct Link {
    stream: Box<dyn Stream>,
    is_forwarded: bool,
    task: ConnectionTask,
}

trait Stream: Connection + Read + Write + Send + Unpin + 'static {}

impl<T: Connection + Read + Write + Send + Unpin + 'static> Stream for T {}

impl Link {
    fn over(stream: impl Stream) -> Self {
        Self { stream: Box::new(stream), is_forwarded: false, task: ConnectionTask::default() }
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.is_forwarded).extra(self.task.clone())
    }
}

impl Read for Link {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        self.task.note_current();
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Link {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
