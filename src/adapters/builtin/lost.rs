//! Works out why a request got no response: a stale connection, the host's own trouble, or the server's.

use std::{cell::Cell, error::Error, io, net::SocketAddr};

use hyper::{Response, body::Incoming};
use hyper_util::client::legacy::{
    self, ResponseFuture,
    connect::{Connected, HttpInfo},
};

/// The system's errors for no descriptors and no buffers.
#[cfg(unix)]
const SHORTAGES: &[i32] = &[libc::EMFILE, libc::ENFILE, libc::ENOBUFS];
/// Winsock's `WSAEMFILE` and `WSAENOBUFS`.
#[cfg(not(unix))]
const SHORTAGES: &[i32] = &[10024, 10055];

tokio::task_local! {
    /// The local end of the connection that this request has opened. The pool may still give it an older one.
    static OPENED: Cell<Option<SocketAddr>>;
}

/// A request that got no response.
pub(super) struct Lost {
    pub(super) error: legacy::Error,
    opened: Option<SocketAddr>,
}

/// Tells [`watch`] of a connection that has just opened.
pub(super) fn note_opened(connection: &Connected) {
    // One that opens after its request has taken another goes to the pool, from a task of its own.
    let _ = OPENED.try_with(|opened| opened.set(local_end(connection)));
}

fn local_end(connection: &Connected) -> Option<SocketAddr> {
    let mut extras = hyper::http::Extensions::new();
    connection.get_extras(&mut extras);
    extras.get().map(HttpInfo::local_addr)
}

pub(super) async fn watch(request: ResponseFuture) -> Result<Response<Incoming>, Lost> {
    let send = async { request.await.map_err(|error| Lost { error, opened: OPENED.with(Cell::get) }) };
    OPENED.scope(Cell::new(None), send).await
}

impl Lost {
    /// Whether the server had done with the connection, or says that it never took the request up.
    pub(super) fn met_stale_connection(&self) -> bool {
        if let Some(error) = self.cause::<h2::Error>() {
            match error.reason().filter(|_| error.is_remote()) {
                Some(h2::Reason::REFUSED_STREAM) => return true,
                Some(h2::Reason::NO_ERROR) if error.is_go_away() => return true,
                Some(_) if error.is_go_away() => {}
                _ => return false,
            }
        }
        let used = self.error.connect_info();
        let was_pooled = used.is_some_and(|used| self.opened.is_none() || self.opened != local_end(used));
        was_pooled && !self.cause::<hyper::Error>().is_some_and(hyper::Error::is_parse)
    }

    pub(super) fn timed_out(&self) -> bool {
        self.cause::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
    }

    /// Whether this machine is out of descriptors, buffers, memory or ports.
    pub(super) fn is_the_hosts_trouble(&self) -> bool {
        use io::ErrorKind::{AddrInUse, AddrNotAvailable, OutOfMemory};

        causes(&self.error).filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|error| {
            matches!(error.kind(), AddrInUse | AddrNotAvailable | OutOfMemory)
                || error.raw_os_error().is_some_and(|code| SHORTAGES.contains(&code))
        })
    }

    fn cause<E: Error + 'static>(&self) -> Option<&E> {
        causes(&self.error).find_map(|cause| cause.downcast_ref())
    }
}

/// The error and those behind it, outermost first.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause, which is the one that says what happened.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// The harness speaks HTTP/2 only over TLS that the system trusts, so these tests bring a client of their own.
#[cfg(test)]
mod tests {
    use h2::Reason;
    use hyper_util::{
        client::legacy::connect::{Connection, HttpConnector},
        rt::TokioExecutor,
    };
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };
    use tower::ServiceExt;

    use super::*;

    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    const SETTINGS: u8 = 4;
    const GOAWAY: u8 = 7;

    #[derive(Debug, Clone, Copy)]
    enum Ending {
        Reset(Reason),
        GoAway(Reason),
        HangUp,
    }

    fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, flags][..], &stream.to_be_bytes(), payload].concat()
    }

    /// Answers so many requests on one connection, and meets the next with `ending`.
    async fn serve(listener: TcpListener, answered: u32, ending: Ending) -> io::Result<()> {
        let (mut socket, _) = listener.accept().await?;
        socket.read_exact(&mut [0; 24]).await?;
        socket.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
        loop {
            let (length_and_kind, _flags) = (socket.read_u32().await?, socket.read_u8().await?);
            let stream = socket.read_u32().await?;
            socket.read_exact(&mut vec![0; length_and_kind as usize >> 8]).await?;
            let code = |reason| u32::from(reason).to_be_bytes();
            let reply = match ending {
                _ if length_and_kind as u8 != HEADERS => continue,
                // The status 200, which ends the headers and the stream.
                _ if stream / 2 < answered => frame(HEADERS, 5, stream, &[0x88]),
                Ending::Reset(reason) => frame(RST_STREAM, 0, stream, &code(reason)),
                Ending::GoAway(reason) => {
                    frame(GOAWAY, 0, 0, &[stream.saturating_sub(2).to_be_bytes(), code(reason)].concat())
                }
                Ending::HangUp => return Ok(()),
            };
            socket.write_all(&reply).await?;
        }
    }

    #[tokio::test]
    async fn an_http2_request_is_stale_if_it_was_turned_away_or_its_pooled_connection_ended() {
        for (ending, when_fresh, when_pooled) in [
            (Ending::Reset(Reason::REFUSED_STREAM), true, true),
            (Ending::GoAway(Reason::NO_ERROR), true, true),
            (Ending::GoAway(Reason::ENHANCE_YOUR_CALM), false, true),
            (Ending::HangUp, false, true),
            (Ending::Reset(Reason::INTERNAL_ERROR), false, false),
        ] {
            for (answered, expected) in [(0, when_fresh), (1, when_pooled)] {
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                let url = format!("http://{}", listener.local_addr().unwrap());
                tokio::spawn(serve(listener, answered, ending));
                let connector = HttpConnector::new().map_response(|stream| {
                    note_opened(&stream.connected());
                    stream
                });
                let client =
                    legacy::Client::builder(TokioExecutor::new()).http2_only(true).build::<_, String>(connector);
                for _ in 0..answered {
                    assert!(watch(client.get(url.parse().unwrap())).await.is_ok());
                }
                let lost = watch(client.get(url.parse().unwrap())).await.unwrap_err();
                assert_eq!(lost.met_stale_connection(), expected, "{ending:?} after {answered}: {:?}", lost.error);
            }
        }
    }
}
