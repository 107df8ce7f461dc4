//! Three gateway processes on one Redis or PostgreSQL, under load and faults. `docs/testing.md` has the method.
//!
//! `cargo bench --features full --bench fleet -- --help`
//!
//! It needs Linux and that server's programs, and exits with 1 unless every check holds.

mod audit;
mod clients;
mod errand;
mod faults;
mod fleet;
#[path = "../../examples/gateway/host/mod.rs"]
mod host;
mod memory;
mod orphans;
mod outage;
#[path = "../../tests/stores/postgres/server.rs"]
#[expect(dead_code, reason = "the store's tests use the rest")]
mod postgres_server;
#[path = "../../tests/gateway/process.rs"]
mod process;
#[path = "../../tests/stores/redis/server.rs"]
#[expect(dead_code, reason = "the store's tests use the rest")]
mod redis_server;
mod server;
mod waiting;
mod world;

use std::{
    num::NonZeroUsize,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use remount::HostError;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::{clients::Clients, fleet::Fleet, world::World};

type Outcome<T> = Result<T, HostError>;

/// Runs three gateways on one store under load and faults, and checks what they promise.
#[derive(Parser)]
struct Sizes {
    /// The store's server.
    #[arg(long, value_enum, default_value = "redis")]
    store: server::Kind,
    /// The parts to run.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "faults,outage,waiting")]
    parts: Vec<Part>,
    /// Sessions that the turns go round.
    #[arg(long, default_value = "1000")]
    sessions: NonZeroUsize,
    /// Turns in all. Half of them call a tool, and one in eight needs approval.
    #[arg(long, default_value_t = 50_000)]
    turns: usize,
    /// Turns under way at once.
    #[arg(long, default_value_t = 120)]
    clients: usize,
    /// Further turns that each struck gateway holds, and whose clients never come back.
    #[arg(long, default_value_t = 100)]
    orphans: usize,
    /// Turns under way at once on the dead primary.
    #[arg(long, default_value_t = 1000)]
    outage_clients: usize,
    /// Pauses that the dead primary is watched for. They last 30 s, 60 s and then 300 s each.
    #[arg(long, default_value_t = 2)]
    outage_pauses: usize,
    /// Turns that wait for approval.
    #[arg(long, default_value_t = 100_000)]
    waiting: usize,
    /// How many of those the gateway runs. The server makes the rest, as copies.
    #[arg(long, default_value = "5000")]
    waiting_run: NonZeroUsize,
    /// Rounds of new turns that are timed with and without the waiting ones.
    #[arg(long, default_value = "100")]
    rounds: NonZeroUsize,
    /// Seeds the providers' failures.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The run fails if it takes longer.
    #[arg(long, default_value_t = 1800)]
    limit_seconds: u64,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Turns under load, while gateways and the server are struck.
    Faults,
    /// A crowd of turns on a dead primary.
    Outage,
    /// New turns beside many that wait for approval.
    Waiting,
}

/// Prints each check, and remembers whether all held.
#[derive(Default)]
struct Checks {
    failed: usize,
}

impl Checks {
    fn that(&mut self, claim: &str, breaches: impl IntoIterator<Item = String>) {
        let breaches = Vec::from_iter(breaches);
        println!("{} {claim}", if breaches.is_empty() { "ok    " } else { "FAILED" });
        breaches.iter().take(5).for_each(|breach| println!("         {breach}"));
        if breaches.len() > 5 {
            println!("         and {} more", breaches.len() - 5);
        }
        self.failed += usize::from(!breaches.is_empty());
    }
}

#[tokio::main]
async fn main() -> Outcome<ExitCode> {
    if let Ok(effects_url) = std::env::var(fleet::EFFECTS_URL) {
        return Ok(host::run(host::Options::parse(), world::equipment(effects_url)?).await);
    }
    let sizes = Sizes::parse();
    if !sizes.bench {
        println!("skipped: run it with `cargo bench`");
        return Ok(ExitCode::SUCCESS);
    }
    let mut checks = Checks::default();
    let run = tokio::time::timeout(Duration::from_secs(sizes.limit_seconds), run(&sizes, &mut checks));
    run.await.map_err(|_| "the run outlasted --limit-seconds")??;
    Ok(if checks.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run(sizes: &Sizes, checks: &mut Checks) -> Outcome<()> {
    // A thousand turns need more sockets than the usual soft limit allows.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let world = World::start(sizes.seed).await?;
    if sizes.parts.iter().any(|part| *part != Part::Waiting) {
        let mut fleet = Fleet::start(&world, sizes.store, 3, &world.config(&["flaky/a", "flaky/b", "flaky/c"])).await?;
        if sizes.parts.contains(&Part::Faults) {
            run_with_faults(sizes, &world, &mut fleet, checks).await?;
        }
        if sizes.parts.contains(&Part::Outage) {
            outage::run(sizes, &world, &fleet, checks).await?;
        }
        checks.that("every gateway shuts down cleanly", fleet.stop().await?);
    }
    if sizes.parts.contains(&Part::Waiting) {
        waiting::run(sizes, &world, checks).await?;
    }
    Ok(())
}

async fn run_with_faults(sizes: &Sizes, world: &World, fleet: &mut Fleet, checks: &mut Checks) -> Outcome<()> {
    let clients = Arc::new(Clients::new(fleet.addresses.clone(), world.clone(), sizes.sessions.get(), sizes.turns));
    println!("{} turns on {} sessions, {} at once, on {:?}", sizes.turns, sizes.sessions, sizes.clients, sizes.store);
    let began = Instant::now();
    let disturb_then_watch = async {
        let orphans = faults::inflict(sizes, fleet, world, &clients).await?;
        Ok((orphans, memory::watch(fleet, &clients).await?))
    };
    let ((), (orphans, memory)) = tokio::try_join!(clients.run(sizes.clients), disturb_then_watch)?;
    let ledger = clients.ledger();
    println!("\nin {:.0?}: {}", began.elapsed(), world.tally());
    ledger.print();
    memory.print();
    println!("the store: {}\n", fleet.server.size().await);

    faults::check_that_they_hit(&ledger, checks);
    orphans::check(&orphans, &fleet.addresses, world, checks).await?;
    audit::check(&clients, &ledger, &orphans, world, checks).await?;
    memory.check(checks);
    Ok(())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn http_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}
