//! A request that meets a stale connection is sent once more, and no other is.

use std::{
    io,
    sync::{Arc, Mutex},
};

use futures::future::join_all;
use remount::{Reason, Runtime};
use serde_json::json;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Barrier,
};

use crate::rig::*;

#[derive(Clone, Copy)]
enum Act {
    Answer,
    /// Answers, and closes the connection that it has promised to keep.
    AnswerAndClose,
    /// Answers once as many requests wait as the barrier asks for.
    AnswerTogether,
    /// Sends these bytes and hangs up.
    Break(&'static str),
}

struct Server {
    /// Chooses by how many connections came before this one, and how many requests before on it.
    act: fn(usize, usize) -> Act,
    /// The connection of each request.
    requests: Mutex<Vec<usize>>,
    together: Barrier,
}

impl Server {
    async fn start(act: fn(usize, usize) -> Act) -> (Arc<Self>, Runtime) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Arc::new(Self { act, requests: Mutex::default(), together: Barrier::new(4) });
        let serving = server.clone();
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                tokio::spawn(serving.clone().serve(BufReader::new(socket), connection));
            }
        });
        (server, Rig::new(CHAT, []).with_entry("baseUrl", json!(url)).runtime())
    }

    async fn serve(self: Arc<Self>, mut socket: BufReader<TcpStream>, connection: usize) -> io::Result<()> {
        let body = says(CHAT, "A");
        let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        for request in 0.. {
            read_request(&mut socket).await?;
            self.requests.lock().unwrap().push(connection);
            match (self.act)(connection, request) {
                Act::Answer => {}
                Act::AnswerTogether => _ = self.together.wait().await,
                Act::AnswerAndClose => return socket.write_all(answer.as_bytes()).await,
                Act::Break(bytes) => return socket.write_all(bytes.as_bytes()).await,
            }
            socket.write_all(answer.as_bytes()).await?;
        }
        Ok(())
    }

    fn requests(&self) -> Vec<usize> {
        self.requests.lock().unwrap().clone()
    }
}

async fn answers_at_once(runtime: &Runtime) {
    let result = runtime.run("hi").await.unwrap();
    assert_eq!((answer(&result), result.debug_trace.len()), ("A", 1));
    // The connection goes back to the pool from a task of its own.
    tokio::task::yield_now().await;
}

#[tokio::test]
async fn a_pool_that_has_gone_stale_at_once_costs_no_turn() {
    let (server, runtime) = Server::start(|connection, request| match (connection, request) {
        (0..4, 0) => Act::AnswerTogether,
        (0..4, _) => Act::Break(""),
        _ => Act::Answer,
    })
    .await;
    join_all((0..4).map(|_| answers_at_once(&runtime))).await;
    for fresh in 4..8 {
        answers_at_once(&runtime).await;
        assert!(matches!(server.requests()[..], [.., 0..4, last] if last == fresh), "{:?}", server.requests());
    }
    assert_eq!(server.requests().len(), 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_keeps_no_connection_serves_every_turn() {
    let acts: [fn(usize, usize) -> Act; 2] =
        [|_, _| Act::AnswerAndClose, |_, request| if request == 0 { Act::Answer } else { Act::Break("") }];
    for act in acts {
        let (_server, runtime) = Server::start(act).await;
        let session = |runtime: Runtime| async move {
            for _ in 0..30 {
                answers_at_once(&runtime).await;
            }
        };
        for ended in join_all((0..8).map(|_| tokio::spawn(session(runtime.clone())))).await {
            ended.unwrap();
        }
    }
}

#[tokio::test]
async fn a_request_that_a_fresh_connection_loses_is_not_sent_again() {
    let (server, runtime) = Server::start(|_, _| Act::Break("")).await;
    failed(&runtime.run("hi").await.unwrap(), Reason::StreamCut);
    assert_eq!(server.requests(), [0]);

    let (server, runtime) =
        Server::start(|connection, request| if connection + request == 0 { Act::Answer } else { Act::Break("") }).await;
    answers_at_once(&runtime).await;
    failed(&runtime.run("hi").await.unwrap(), Reason::StreamCut);
    assert_eq!(server.requests(), [0, 0, 1]);
}

#[tokio::test]
async fn a_request_that_has_had_a_response_is_not_sent_again() {
    let acts: [fn(usize, usize) -> Act; 2] = [
        |_, request| {
            if request == 0 { Act::Answer } else { Act::Break("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n") }
        },
        |_, request| if request == 0 { Act::Answer } else { Act::Break("This is not HTTP.\r\n\r\n") },
    ];
    for act in acts {
        let (server, runtime) = Server::start(act).await;
        answers_at_once(&runtime).await;
        failed(&runtime.run("hi").await.unwrap(), Reason::StreamCut);
        assert_eq!(server.requests(), [0, 0]);
    }
}
