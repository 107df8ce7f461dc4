//! A real server of the test's own, on loopback.

use std::{
    env,
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use redis::FromRedisValue;
use remount::store::{RedisOptions, RedisStore};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub(super) struct Server {
    pub(super) port: u16,
    arguments: Vec<String>,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    /// `{port}` in an argument stands for the server's port.
    pub(super) async fn start(arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut server = Self { port: 0, arguments, folder: tempfile::tempdir().unwrap(), process: None };
        // Another test may take the port before the server does.
        for _ in 0..5 {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if server.try_launch().await {
                return server;
            }
        }
        panic!("the server did not start: {}", server.log());
    }

    pub(super) async fn restart(&mut self) {
        self.kill();
        assert!(self.try_launch().await, "the server did not restart: {}", self.log());
    }

    async fn try_launch(&mut self) -> bool {
        let (program, port) = (env::var_os("REMOUNT_TEST_REDIS_SERVER"), self.port.to_string());
        let process = Command::new(program.unwrap_or("redis-server".into()))
            .args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--appendonly", "yes"])
            .args(self.arguments.iter().map(|argument| argument.replace("{port}", &port)))
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(std::fs::File::create(self.folder.path().join("log")).unwrap())
            .spawn();
        self.process = Some(process.expect("redis-server is on PATH, or REMOUNT_TEST_REDIS_SERVER names it"));
        while self.process.as_mut().unwrap().try_wait().unwrap().is_none() {
            if self.log().contains("Ready to accept") && TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                return true;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        false
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Kills the child that the server has forked to rewrite its append-only file.
    pub(super) fn kill_child(&self) {
        let log = self.log();
        let (_, rest) = log.rsplit_once("rewriting started by pid ").unwrap();
        let child = Pid::from_raw(rest.lines().next().unwrap().parse().unwrap()).unwrap();
        kill_process(child, Signal::KILL).unwrap();
    }

    pub(super) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(super) async fn store(&self, options: RedisOptions) -> RedisStore {
        RedisStore::connect_with(&self.url(), options).await.unwrap()
    }

    pub(super) fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    pub(super) fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.command(&["KEYS", "*"]);
        keys.sort();
        keys
    }

    /// Whether the append-only file or the snapshot holds `text`.
    pub(super) fn files_hold(&self, text: &str) -> bool {
        Command::new("grep").args(["-rqsF", text]).arg(self.folder.path()).status().unwrap().code() != Some(1)
    }

    /// How many scripts the server has been asked to run.
    pub(super) fn script_calls(&self) -> u64 {
        let statistics: String = self.command(&["INFO", "commandstats"]);
        let (_, calls) = statistics.split_once("cmdstat_evalsha:calls=").unwrap();
        calls.split(',').next().unwrap().parse().unwrap()
    }

    /// Waits until this many tickets hold or wait for the session `s`.
    pub(super) async fn until_queued(&self, tickets: usize) {
        while self.command::<usize>(&["LLEN", "remount:queue:7:default/s"]) != tickets {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
