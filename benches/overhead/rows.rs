//! What is compared with what.

use remount::{
    Message, Runtime,
    store::{MemoryStore, Retention, Store},
};
use serde_json::{Value, json};

use crate::{
    Outcome,
    bare::Bare,
    library::{Streamed, chain, load},
    memory,
    meter::{Cost, Load, Side, Subject, compare},
    provider::{Manner, Provider},
    variants::{Classification, Continued, Idle, OnAgent, Selection, Unstreamed},
    working::{BareWorking, Working},
};

const HEALTHY: Manner = Manner::Chunks(20);
const WORKING: Manner = Manner::Working(200);
/// The rounds add up to more sessions than the memory store keeps, so eviction is counted too.
const ALONE: Load = Load { turns: 1000, concurrent: 1 };
const CROWD: Load = Load { turns: 1024, concurrent: 64 };
const WORK: Load = Load { turns: 8, concurrent: 1 };
const FEW: Load = Load { turns: 20, concurrent: 1 };

pub(crate) struct Table<'a> {
    pub(crate) tokio: tokio::runtime::Runtime,
    pub(crate) provider: Provider,
    pub(crate) words: &'a [&'a str],
}

impl Table<'_> {
    pub(crate) fn print(&self) -> Outcome<()> {
        heading("CPU for a turn, in µs", "bare", "remount");
        self.working("memory", async || Ok(MemoryStore::new()))?;
        let healthy = self.against_bare_loop()?;
        self.on_durable_stores()?;
        heading("CPU for a working turn, in µs", "chat", "this api");
        self.on_other_wires()?;
        heading("CPU for a turn with ten times the...", "once", "ten times");
        self.at_ten_times()?;
        if cfg!(target_os = "linux") {
            self.peak_memory()?;
        }
        healthy.inspect(|cost| println!("\ncpu ratio to bare client: {:.2}", cost.ratio));
        Ok(())
    }

    fn peak_memory(&self) -> Outcome<()> {
        heading("Peak memory, in MiB", "bare", "remount");
        let name = format!("{} open streams", memory::STREAMS);
        if self.wants(&name) {
            let [bare, ours] = memory::compare(&self.provider)?;
            line(&name, bare, ours, ours / bare);
        }
        heading("Peak memory, in MiB, after turns", "200", "2,000");
        let has_redis = cfg!(feature = "redis") && std::env::var_os("REMOUNT_BENCH_REDIS_URL").is_some();
        for (store, is_there) in [("memory", true), ("SQLite", cfg!(feature = "sqlite-system")), ("Redis", has_redis)] {
            let name = format!("one session, {store}");
            if is_there && self.wants(&name) {
                let after = |turns| memory::after_turns(store, turns, &self.provider.base_url(WORKING));
                let (short, long) = (after(200)?, after(2000)?);
                line(&name, short, long, long / short);
            }
        }
        Ok(())
    }

    fn against_bare_loop(&self) -> Outcome<Option<Cost>> {
        let healthy = || Ok([self.bare(&[HEALTHY])?, whole(self.library(&[HEALTHY])?)]);
        let headline = self.row("healthy, 20 chunks", ALONE, async || healthy())?;
        self.row("64 concurrent", CROWD, async || healthy())?;
        let threads = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        self.row_on(&threads, "64 concurrent, on two threads", CROWD, async || healthy())?;
        self.row("a 503, then a fallback", ALONE, async || {
            let mut config = self.config(&[Manner::Busy, HEALTHY]);
            // Or the busy model would be paused, and most turns would be spared its request.
            config["failover"] = json!({"cooldownMs": [0]});
            Ok([self.bare(&[Manner::Busy, HEALTHY])?, whole(Streamed { attempts: 2, ..Streamed::new(config)? })])
        })?;
        self.row("chunks 1 ms apart", Load { turns: 10, concurrent: 1 }, async || {
            Ok([self.bare(&[Manner::Paced(20)])?, whole(self.library(&[Manner::Paced(20)])?)])
        })?;
        let beside_bare = |side| Ok([self.bare(&[HEALTHY])?, side]);
        self.row("only the result wanted", ALONE, async || beside_bare(whole(Unstreamed(self.library(&[HEALTHY])?))))?;
        self.row("a harness that does nothing", ALONE, async || {
            let runtime = Runtime::builder(load(self.config(&[HEALTHY]))?).builtin(Idle).build()?;
            beside_bare(Side::new(Unstreamed(Streamed { runtime, attempts: 1 }), Idle::REPLY.len()))
        })?;
        self.row("selection alone", ALONE, async || {
            beside_bare(Side::new(Selection(self.library(&[HEALTHY])?.runtime), 0))
        })?;
        self.row("classification alone", ALONE, async || beside_bare(Side::new(Classification, 0)))?;
        Ok(headline)
    }

    /// Against the bare loop, and then after 2,000 earlier turns against after 200.
    fn working<S: Store>(&self, store: &str, open: impl AsyncFn() -> Outcome<S>) -> Outcome<()> {
        let turns = async || Working::new(self.config(&[WORKING]), open().await?, 200, true);
        let bare = || Outcome::Ok(at_work(BareWorking::new(Bare::new(&self.urls(&[WORKING]))?, 200)));
        self.row(&format!("working turn, {store}"), WORK, async || Ok([bare()?, at_work(turns().await?)]))?;
        if store != "memory" {
            self.row(&format!("working, unseen history, {store}"), WORK, async || {
                Ok([bare()?, at_work(turns().await?.imported_through(open().await?)?)])
            })?;
        }
        let after =
            async |turns| Working::in_window(&self.provider.base_url(WORKING), open().await?, turns).map(at_work);
        let name = format!("working, 200 | 2,000 turns, {store}");
        self.row(&name, WORK, async || Ok([after(200).await?, after(2000).await?])).map(drop)
    }

    fn on_other_wires(&self) -> Outcome<()> {
        let speaking = |api: &str| {
            let mut config = self.config(&[WORKING]);
            config["models"]["providers"]["p0"]["api"] = api.into();
            if api == "ollama" {
                // Its `/v1` is the chat api.
                let root = self.provider.base_url(WORKING).trim_end_matches("/v1").to_owned();
                config["models"]["providers"]["p0"]["baseUrl"] = root.into();
            }
            Working::new(config, MemoryStore::new(), 200, true).map(at_work)
        };
        for api in
            ["anthropic-messages", "openai-responses", "google-generative-ai", "bedrock-converse-stream", "ollama"]
        {
            self.row(api, WORK, async || Ok([speaking("openai-completions")?, speaking(api)?]))?;
        }
        Ok(())
    }

    fn on_durable_stores(&self) -> Outcome<()> {
        #[cfg(feature = "sqlite-system")]
        {
            let folder = tempfile::tempdir()?;
            self.working("SQLite", async || {
                Ok(remount::store::SqliteStore::open(folder.path().join("working.db")).await?)
            })?;
            self.row("on SQLite", Load { turns: 100, ..ALONE }, async || {
                let store = remount::store::SqliteStore::open(folder.path().join("bench.db")).await?;
                Ok([self.bare(&[HEALTHY])?, whole(self.library_on(store)?)])
            })?;
        }
        #[cfg(feature = "redis")]
        if let Ok(url) = std::env::var("REMOUNT_BENCH_REDIS_URL") {
            self.working("Redis", async || Ok(remount::store::RedisStore::connect(&url).await?))?;
            self.row("on Redis", Load { turns: 100, ..ALONE }, async || {
                let store = remount::store::RedisStore::connect(&url).await?;
                Ok([self.bare(&[HEALTHY])?, whole(self.library_on(store)?)])
            })?;
        }
        Ok(())
    }

    fn at_ten_times(&self) -> Outcome<()> {
        self.growth("history (1,000 messages)", FEW, 1000, async |messages| {
            Ok(whole(Continued::new(self.library(&[HEALTHY])?, messages)))
        })?;
        self.growth("chunks (200)", FEW, 200, async |chunks| {
            Ok(Side::new(self.library(&[Manner::Chunks(chunks)])?, Manner::Chunks(chunks).reply_bytes()))
        })?;
        self.growth("models in the chain (100)", ALONE, 100, async |models| {
            Ok(whole(self.library(&vec![HEALTHY; models])?))
        })?;
        self.growth("agents (100)", ALONE, 100, async |agents| {
            let mut config = self.config(&[HEALTHY]);
            config["agents"]["list"] = (1..=agents).map(|number| json!({"id": format!("a{number}")})).collect();
            Ok(whole(OnAgent(Streamed::new(config)?, format!("a{agents}"))))
        })?;
        self.growth("stored sessions (10,000)", ALONE, 10_000, async |sessions| {
            let store = MemoryStore::new().with_retention(Retention::default().with_max_sessions(sessions));
            let turns = self.library_on(store)?;
            for number in 0..sessions {
                let exchange = [Message::user("Hello"), Message::assistant("Hello")];
                turns.runtime.session(number.to_string().as_str()).import(&exchange).await?;
            }
            Ok(whole(turns))
        })
    }

    fn growth(&self, name: &str, load: Load, size: usize, side: impl AsyncFn(usize) -> Outcome<Side>) -> Outcome<()> {
        self.row(name, load, async || Ok([side(size).await?, side(size * 10).await?])).map(drop)
    }

    fn row(&self, name: &str, load: Load, sides: impl AsyncFnOnce() -> Outcome<[Side; 2]>) -> Outcome<Option<Cost>> {
        self.row_on(&self.tokio, name, load, sides)
    }

    fn row_on(
        &self,
        tokio: &tokio::runtime::Runtime,
        name: &str,
        load: Load,
        sides: impl AsyncFnOnce() -> Outcome<[Side; 2]>,
    ) -> Outcome<Option<Cost>> {
        if !self.wants(name) {
            return Ok(None);
        }
        let [first, second] = tokio.block_on(async { compare(load, sides().await?).await })?;
        line(name, first.micros, second.micros, second.ratio);
        Ok(Some(second))
    }

    fn wants(&self, row: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| row.contains(word))
    }

    fn urls(&self, servers: &[Manner]) -> Vec<String> {
        servers.iter().map(|manner| self.provider.base_url(*manner)).collect()
    }

    fn config(&self, servers: &[Manner]) -> Value {
        chain(&self.urls(servers))
    }

    fn bare(&self, servers: &[Manner]) -> Outcome<Side> {
        Bare::new(&self.urls(servers)).map(whole)
    }

    fn library(&self, servers: &[Manner]) -> Outcome<Streamed> {
        Streamed::new(self.config(servers))
    }

    fn library_on(&self, store: impl Store) -> Outcome<Streamed> {
        Ok(Streamed { runtime: Runtime::builder(load(self.config(&[HEALTHY]))?).store(store).build()?, attempts: 1 })
    }
}

/// A side that must receive the healthy reply.
fn whole(subject: impl Subject) -> Side {
    Side::new(subject, HEALTHY.reply_bytes())
}

/// A side that must receive the working turn's reply.
fn at_work(subject: impl Subject) -> Side {
    Side::new(subject, WORKING.reply_bytes())
}

fn heading(what: &str, first: &str, second: &str) {
    println!("\n{what:<40}{first:>10}{second:>10}{:>8}", "ratio");
}

fn line(name: &str, first: f64, second: f64, ratio: f64) {
    println!("  {name:<38}{first:>10.1}{second:>10.1}{ratio:>8.2}");
}
