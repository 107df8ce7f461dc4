//! A server that notes what it hears in its folder, and behaves as the file `mode` there says. It serves stdio as a
//! copy of the test program, and HTTP on threads of the test itself.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

const TOOLS: [&str; 8] = ["echo", "act", "die", "hang", "report", "env", "change", "refuse"];

#[derive(Clone)]
pub(crate) struct Fake(pub(crate) PathBuf);

/// What is to become of the connection.
#[derive(PartialEq)]
enum Then {
    Stay,
    Hang,
    Die,
}

/// Rust's strings cannot hold half of a surrogate pair.
fn written(message: &Value) -> String {
    message.to_string().replace("HALF", r"\ud83d").replace('😀', r"\ud83d\ude00")
}

impl Fake {
    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }

    fn note(&self, line: &str) {
        if let Ok(mut log) = fs::File::options().append(true).create(true).open(self.0.join("log")) {
            log.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
    }

    fn list(&self, cursor: usize) -> Value {
        let plain = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
        let many = |count| (0..count).map(|n| plain(&format!("t{n}"))).collect::<Vec<_>>();
        match self.read("mode").as_str() {
            "endless-pages" => json!({"tools": [], "nextCursor": (cursor + 1).to_string()}),
            "100000-tools" => json!({"tools": many(100_000)}),
            "600-tools" => json!({"tools": many(600)}),
            _ => {
                let tools = serde_json::from_str(&self.read("tools")).unwrap_or_else(|_| TOOLS.map(plain).to_vec());
                let next = (cursor + 3 < tools.len()).then(|| (cursor + 3).to_string());
                json!({"tools": tools.iter().skip(cursor).take(3).collect::<Vec<_>>(), "nextCursor": next})
            }
        }
    }

    fn answer(&self, message: &Value, send: &dyn Fn(Value)) -> Then {
        let (method, params) = (message["method"].as_str().unwrap_or("reply"), &message["params"]);
        let (name, arguments) = (params["name"].as_str().unwrap_or_default(), &params["arguments"]);
        let (mode, capabilities) = (self.read("mode"), json!({"tools": {"listChanged": true}}));
        self.note(format!("{method} {name}").trim());
        let notify = |method: &str, params: Value| send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
        let fail = |code: i32, text: &str| {
            send(json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": text}}));
            Then::Stay
        };
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let result = match (method, name) {
            _ if message.get("id").is_none() || method == "reply" => return Then::Stay,
            _ if mode == "silent" => return Then::Hang,
            ("initialize", _) if mode == "stateless" => return fail(-32601, "Method not found"),
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "fake", "version": "1"},
            }),
            ("server/discover", _) => json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "private",
            }),
            ("tools/list", _) => self.list(params["cursor"].as_str().map_or(0, |at| at.parse().unwrap())),
            ("tools/call", "echo") => arguments.clone(),
            ("tools/call", "die") => return Then::Die,
            ("tools/call", "hang") => return Then::Hang,
            ("tools/call", "refuse") => return fail(-32602, arguments["why"].as_str().unwrap()),
            ("tools/call", "env") => {
                let mut lines: Vec<_> = std::env::vars().map(|(name, value)| format!("{name}={value}")).collect();
                lines.push(format!("cwd={}", std::env::current_dir().unwrap().display()));
                text(&lines.join("\n"))
            }
            ("tools/call", "change") => {
                notify("notifications/tools/list_changed", json!({}));
                text("changed")
            }
            ("tools/call", "report") => {
                for step in 1..=arguments["steps"].as_u64().unwrap() {
                    let token = &params["_meta"]["progressToken"];
                    let mut report = json!({"progressToken": token, "progress": step, "total": arguments["steps"]});
                    if step == 2 {
                        report["message"] = arguments["say"].clone();
                    }
                    notify("notifications/progress", report);
                }
                text("reported")
            }
            ("tools/call", "mirror") => text(&arguments.to_string()),
            ("tools/call", "cut") => text("Smile 😀, \\ud83d, HALF"),
            ("tools/call", name) => text(&format!("ran {name}")),
            _ => return fail(-32601, "Method not found"),
        };
        send(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
        Then::Stay
    }

    pub(crate) fn serve_stdio(&self) -> ! {
        self.note(&format!("start {}", std::process::id()));
        // The test runner has begun a line, and its banner stands for those that real servers print.
        println!();
        let forever = |bytes: &[u8]| while io::stdout().write_all(bytes).is_ok() {};
        match self.read("mode").as_str() {
            "crash" => {
                eprintln!("no licence for {}", std::env::var("API_TOKEN").unwrap_or_default());
                std::process::exit(3);
            }
            "endless-line" => forever(&[b'x'; 1 << 16]),
            "endless-text" => forever(b"still starting\n"),
            "endless-pings" => forever(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n"),
            "noisy" => io::stderr().write_all(&vec![b'x'; 4 << 20]).unwrap(),
            _ => {}
        }
        for line in io::stdin().lines().map_while(Result::ok) {
            if self.answer(&serde_json::from_str(&line).unwrap(), &|message| println!("{}", written(&message)))
                == Then::Die
            {
                std::process::exit(7);
            }
        }
        std::process::exit(0);
    }

    /// Returns its URL. It serves until its folder is gone.
    pub(crate) fn serve_http(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, fake) = (format!("http://{}/mcp/", listener.local_addr().unwrap()), Arc::new(self.clone()));
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok).take_while(|_| Path::exists(&fake.0)) {
                let fake = fake.clone();
                thread::spawn(move || fake.respond(&stream));
            }
        });
        url
    }

    fn respond(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (mode, session) = (self.read("mode"), format!("session{}", self.read("epoch")));
        let start = |mut stream: &TcpStream, status: u16, kind: &str| {
            let head = format!("connection: close\r\ncontent-type: {kind}\r\nmcp-session-id: {session}");
            write!(stream, "HTTP/1.1 {status} \r\n{head}\r\n\r\n")
        };
        let line = head.first().map_or("", String::as_str);
        self.note(&format!("http {line} {}", header("authorization").unwrap_or_default()));
        let is_call = message["method"] == "tools/call";
        if header("mcp-session-id").is_some_and(|known| known != session) {
            start(stream, if mode == "forgets-with-400" { 400 } else { 404 }, "application/json")?;
            return write!(
                stream,
                "{}",
                json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No session"}})
            );
        } else if line.starts_with("GET") && mode == "listens" {
            start(stream, 200, "text/event-stream")?;
            while self.0.exists() && self.read("tools").is_empty() {
                thread::sleep(Duration::from_millis(10));
            }
            return write!(
                stream,
                "data: {}\n\n",
                json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
            );
        } else if !line.starts_with("POST") {
            return start(stream, 405, "text/plain");
        } else if mode == "unauthorized" {
            start(stream, 401, "text/plain")?;
            return write!(stream, "Who is {} at {line}?", header("authorization").unwrap_or_default());
        } else if let Some(place) = mode.strip_prefix("redirect ") {
            return write!(stream, "HTTP/1.1 307 \r\nlocation: {place}\r\ncontent-length: 0\r\n\r\n");
        } else if let Some(kind) = mode.strip_prefix("endless ") {
            start(stream, 200, kind)?;
            stream.write_all(b"data: ")?;
            loop {
                stream.write_all(&[b'x'; 1 << 16])?;
            }
        } else if message.get("id").is_none() {
            self.answer(&message, &drop);
            return start(stream, 202, "text/plain");
        } else if let Some(status) = mode.strip_prefix("calls end with ").filter(|_| is_call) {
            self.answer(&message, &drop);
            if let Some(status) = status.strip_suffix(" in JSON") {
                start(stream, status.parse().unwrap(), "application/json")?;
                let error = json!({"code": -32603, "message": "Internal error"});
                return write!(stream, "{}", json!({"jsonrpc": "2.0", "id": message["id"], "error": error}));
            }
            return status.parse().map_or(Ok(()), |status| start(stream, status, "text/plain"));
        }
        start(stream, 200, if mode == "json" { "application/json" } else { "text/event-stream" })?;
        if mode == "resumable" && is_call {
            // The client may ask for the rest, and finds that the session is gone.
            stream.write_all(b"id: 1\ndata:\n\n")?;
            fs::write(self.0.join("epoch"), "2")?;
        }
        let send = |message: Value| {
            let text = if mode == "json" { message.to_string() } else { format!("data: {}\n\n", written(&message)) };
            let _ = { stream }.write_all(text.as_bytes());
        };
        if self.answer(&message, &send) == Then::Hang {
            reader.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}
