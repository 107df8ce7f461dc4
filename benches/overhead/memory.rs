//! Peak memory with many streams open, and in a long session. Each side has a process to itself.

use std::{process::Command, sync::Arc};

use remount::store::{MemoryStore, Store};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc;

use crate::{
    Outcome,
    bare::Bare,
    library::{Streamed, chain},
    meter::Subject,
    provider::{Manner, Provider},
    working::Working,
};

pub(crate) const ROLE: &str = "--hold-streams";
pub(crate) const SESSION_ROLE: &str = "--run-session";
pub(crate) const STREAMS: usize = 10_000;
/// Opened together. More would overflow the provider's backlog.
const WAVE: usize = 100;

/// The processes that are started after this inherit it.
pub(crate) fn allow_many_sockets() -> Outcome<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// The peak resident memory of the bare loop and of the library, in MiB.
pub(crate) fn compare(provider: &Provider) -> Outcome<[f64; 2]> {
    let url = provider.base_url(Manner::Hanging);
    Ok([peak_of(&[ROLE, "bare", &url])?, peak_of(&[ROLE, "remount", &url])?])
}

/// The peak resident memory, in MiB, of a process that runs so many working turns in one session.
pub(crate) fn after_turns(store: &str, turns: usize, base_url: &str) -> Outcome<f64> {
    peak_of(&[SESSION_ROLE, store, &turns.to_string(), base_url])
}

fn peak_of(arguments: &[&str]) -> Outcome<f64> {
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    let kib = String::from_utf8(output.stdout)?.trim().parse::<f64>();
    Ok(kib.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())? / 1024.0)
}

pub(crate) async fn run_session(store: &str, turns: usize, base_url: &str) -> Outcome<()> {
    match store {
        #[cfg(feature = "sqlite-system")]
        "SQLite" => {
            let folder = tempfile::tempdir()?;
            work(remount::store::SqliteStore::open(folder.path().join("session.db")).await?, turns, base_url).await
        }
        #[cfg(feature = "redis")]
        "Redis" => {
            let url = std::env::var("REMOUNT_BENCH_REDIS_URL")?;
            work(remount::store::RedisStore::connect(&url).await?, turns, base_url).await
        }
        _ => work(MemoryStore::new(), turns, base_url).await,
    }
}

async fn work(store: impl Store, turns: usize, base_url: &str) -> Outcome<()> {
    let session = Working::in_window(base_url, store, 0)?;
    session.prepare(turns).await?;
    for number in 0..turns {
        session.turn(number, |_| {}).await?;
    }
    print_peak()
}

pub(crate) async fn hold_streams(side: &str, base_url: &str) -> Outcome<()> {
    let urls = [base_url.to_owned()];
    match side {
        "bare" => open_all(Bare::new(&urls)?).await?,
        _ => open_all(Streamed::new(chain(&urls))?).await?,
    }
    print_peak()
}

fn print_peak() -> Outcome<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{}", peak.ok_or("this system does not report peak memory")?.trim());
    Ok(())
}

/// Returns when every stream has had its first text.
async fn open_all(subject: impl Subject) -> Outcome<()> {
    let subject = Arc::new(subject);
    let (report, mut reports) = mpsc::unbounded_channel::<Outcome<()>>();
    for _ in 0..STREAMS / WAVE {
        for number in 0..WAVE {
            let (subject, report) = (subject.clone(), report.clone());
            tokio::spawn(async move {
                let ended = subject.turn(number, |text| drop((!text.is_empty()).then(|| report.send(Ok(()))))).await;
                let _ = report.send(ended.and(Err("a stream ended".into())));
            });
        }
        for _ in 0..WAVE {
            reports.recv().await.ok_or("no stream is left")??;
        }
    }
    Ok(())
}
