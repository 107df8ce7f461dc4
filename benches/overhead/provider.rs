//! A stand-in for a provider, in a process of its own so that its work is not counted.
//!
//! The start of a request's path says how to answer, and its end in which protocol.
//! Each event is one write, as from a real server.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use memchr::memmem;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use crate::{
    Outcome,
    events::{WORDS, Wire},
    meter::PROMPT,
    native::Native,
};

pub(crate) const ROLE: &str = "--provider";
pub(crate) const KEY: &str = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz";
const WORKING_STEPS: usize = 8;
const BUSY: &str = r#"{"error":{"message":"The engine is overloaded. Try again later.","type":"server_error"}}"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// Streams this many chunks of text at once.
    Chunks(usize),
    /// Streams them 1 ms apart.
    Paced(usize),
    /// Calls a tool in each of a turn's first steps, and then streams this many.
    Working(usize),
    /// Answers 503.
    Busy,
    /// Sends one chunk, and keeps the stream open.
    Hanging,
}

impl Manner {
    fn parse(path: &str) -> Option<Self> {
        let mut segments = path.split('/').skip(1);
        Some(match segments.next()? {
            "chunks" => Self::Chunks(segments.next()?.parse().ok()?),
            "paced" => Self::Paced(segments.next()?.parse().ok()?),
            "working" => Self::Working(segments.next()?.parse().ok()?),
            "busy" => Self::Busy,
            _ => Self::Hanging,
        })
    }

    /// The length of the whole reply, by which every client's work is checked.
    pub(crate) fn reply_bytes(self) -> usize {
        let (Self::Chunks(chunks) | Self::Paced(chunks) | Self::Working(chunks)) = self else { return 0 };
        WORDS.iter().cycle().take(chunks).map(|word| word.len()).sum()
    }
}

pub(crate) struct Provider {
    process: Child,
    pub(crate) origin: String,
}

impl Provider {
    pub(crate) fn start() -> Outcome<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process = command.arg(ROLE).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let origin = BufReader::new(process.stdout.take().ok_or("no pipe")?).lines().next().ok_or("no address")??;
        Ok(Self { process, origin })
    }

    pub(crate) fn base_url(&self, manner: Manner) -> String {
        base_url(&self.origin, manner)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub(crate) fn base_url(origin: &str, manner: Manner) -> String {
    match manner {
        Manner::Chunks(chunks) => format!("{origin}/chunks/{chunks}/v1"),
        Manner::Paced(chunks) => format!("{origin}/paced/{chunks}/v1"),
        Manner::Working(chunks) => format!("{origin}/working/{chunks}/v1"),
        Manner::Busy => format!("{origin}/busy/v1"),
        Manner::Hanging => format!("{origin}/hanging/v1"),
    }
}

/// Serves until its parent closes its input.
pub(crate) async fn serve() -> Outcome<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(answer_all(connection));
        }
    });
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}

async fn answer_all(connection: TcpStream) -> Outcome<()> {
    connection.set_nodelay(true)?;
    let mut connection = tokio::io::BufReader::new(connection);
    while let Some((manner, path, body)) = read_request(&mut connection).await? {
        if let (Manner::Working(chunks), Some(wire)) = (manner, Native::of(&path)) {
            for write in wire.writes(next_step(wire.result_marker(), &body), chunks) {
                connection.get_mut().write_all(&write).await?;
            }
            continue;
        }
        let wire = Wire::of(&path);
        let (connection, events) = (connection.get_mut(), wire.events());
        let chunks = match manner {
            Manner::Chunks(chunks) | Manner::Paced(chunks) => chunks,
            Manner::Working(chunks) => match next_step(wire.result_marker(), &body) {
                None => chunks,
                Some(step) => {
                    for event in wire.call(step, body.len()) {
                        connection.write_all(event.as_bytes()).await?;
                    }
                    continue;
                }
            },
            Manner::Hanging => 1,
            Manner::Busy => {
                let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\ncontent-length";
                connection.write_all(format!("{head}: {}\r\n\r\n{BUSY}", BUSY.len()).as_bytes()).await?;
                continue;
            }
        };
        connection.write_all(events.opening.as_bytes()).await?;
        for word in events.words.iter().cycle().take(chunks) {
            if let Manner::Paced(_) = manner {
                // Tokio's timers would round this up to two milliseconds.
                std::thread::sleep(Duration::from_millis(1));
            }
            connection.write_all(word.as_bytes()).await?;
        }
        if manner != Manner::Hanging {
            connection.write_all(wire.closing(chunks).as_bytes()).await?;
        }
    }
    Ok(())
}

/// The number of the step that is due, if the request offers tools and its turn has steps left.
fn next_step(result_marker: &str, body: &[u8]) -> Option<usize> {
    memmem::find(body, br#""tools":"#)?;
    let turn = &body[memmem::rfind(body, PROMPT.as_bytes())?..];
    Some(memmem::find_iter(turn, result_marker).count() + 1).filter(|step| *step <= WORKING_STEPS)
}

async fn read_request(connection: &mut tokio::io::BufReader<TcpStream>) -> Outcome<Option<(Manner, String, Vec<u8>)>> {
    let mut line = String::new();
    connection.read_line(&mut line).await?;
    let path = line.split(' ').nth(1).unwrap_or_default().to_owned();
    let Some(manner) = Manner::parse(&path) else { return Ok(None) };
    let mut length = 0;
    while !line.trim().is_empty() {
        line.clear();
        connection.read_line(&mut line).await?;
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    connection.read_exact(&mut body).await?;
    Ok(Some((manner, path, body)))
}
