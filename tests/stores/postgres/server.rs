//! A real server of the test's own, on loopback.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use remount::store::{PostgresOptions, PostgresStore};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use tokio::time::sleep;
use tokio_postgres::{NoTls, SimpleQueryMessage};

pub(super) struct Server {
    pub(super) port: u16,
    folder: TempDir,
    /// The user and group to run as, since the server refuses to run as root.
    account: Option<(u32, u32)>,
    process: Option<Child>,
}

impl Server {
    pub(super) async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `initdb` gets these arguments. The user `postgres` needs no password, and others do.
    pub(super) async fn start_with(arguments: &[&str]) -> Self {
        let id = |flag| {
            let output = Command::new("id").args([flag, "postgres"]).output().unwrap();
            String::from_utf8(output.stdout).unwrap().trim().parse().expect("there is a user `postgres`")
        };
        let account = geteuid().is_root().then(|| (id("-u"), id("-g")));
        let mut server = Self { port: 0, folder: tempfile::tempdir().unwrap(), account, process: None };
        chown(&server.folder, account.map(|(user, _)| user), None).unwrap();
        let usual = ["-D", ".", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync"];
        let made = server.program("initdb").args(usual).args(arguments).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        server.put("pg_hba.conf", b"host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n");
        // Another test may take the port before the server does.
        for _ in 0..5 {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if server.try_launch().await {
                return server;
            }
        }
        panic!("the server did not start: {}", server.log());
    }

    fn program(&self, name: &str) -> Command {
        let folder = env::var_os("REMOUNT_TEST_POSTGRES_BIN").map(PathBuf::from).or_else(|| {
            let versions = fs::read_dir("/usr/lib/postgresql").ok()?;
            versions.map(|version| version.unwrap().path().join("bin")).max()
        });
        let folder = folder.expect("Debian's postgresql is installed, or REMOUNT_TEST_POSTGRES_BIN names its programs");
        let mut command = Command::new(folder.join(name));
        command.env_clear().current_dir(&self.folder).stdin(Stdio::null());
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        command
    }

    /// Writes a file in the data folder.
    pub(super) fn put(&self, name: &str, content: &[u8]) {
        let file = self.folder.path().join(name);
        fs::write(&file, content).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&file, self.account.map(|(user, _)| user), None).unwrap();
    }

    async fn try_launch(&mut self) -> bool {
        self.put("log", b"");
        let process = self
            .program("postgres")
            .args(["-D", ".", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()])
            .stderr(fs::File::create(self.folder.path().join("log")).unwrap())
            .spawn();
        self.process = Some(process.unwrap());
        while self.process.as_mut().unwrap().try_wait().unwrap().is_none() {
            if self.log().contains("ready to accept") {
                return true;
            }
            sleep(Duration::from_millis(10)).await;
        }
        self.process = None;
        false
    }

    pub(super) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Stops it at once, so that it loses what it has not written, and must recover as from a crash.
    pub(super) fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            _ = process.wait();
        }
    }

    pub(super) async fn restart(&mut self) {
        self.crash();
        assert!(self.try_launch().await, "the server did not restart: {}", self.log());
    }

    pub(super) fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub(super) async fn store(&self, options: PostgresOptions) -> PostgresStore {
        PostgresStore::connect_with(&self.url(), options).await.unwrap()
    }

    /// Runs statements, and gives the first column of their rows.
    pub(super) async fn sql(&self, sql: &str) -> Vec<String> {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        let first_column = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        client.simple_query(sql).await.unwrap().into_iter().filter_map(first_column).collect()
    }

    pub(super) async fn count(&self, rows: &str) -> usize {
        self.sql(&format!("SELECT count(*) FROM {rows}")).await[0].parse().unwrap()
    }

    pub(super) async fn until_count(&self, rows: &str, count: usize) {
        for _ in 0..1000 {
            if self.count(rows).await == count {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("there are never {count} of {rows}");
    }

    /// Changes a setting while the server runs.
    pub(super) async fn set(&self, setting: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {setting} = '{value}'")).await;
        self.sql("SELECT pg_reload_conf()").await;
        self.until_count(&format!("pg_settings WHERE name = '{setting}' AND setting = '{value}'"), 1).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
