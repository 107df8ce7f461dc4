//! Runs the real executor on paused time, under random configurations, concurrent sessions and
//! faults at every step. It checks that nothing forbidden happens, and that no turn gives up too soon.
//! A second kind of seed has turns [outlive their host](outliving).
//!
//! `REMOUNT_SIM_SEEDS` sets how many seeds run, and `REMOUNT_SIM_FIRST` the first of them.

mod agent;
mod checks;
mod client;
mod dry_runs;
mod faults;
mod inspection;
mod model;
mod outliving;
mod record;
mod request;
mod setup;
mod store;
mod tools;
mod vault;
mod world;

use std::{
    collections::BTreeMap,
    env,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use checks::Coverage;
use world::World;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

async fn fail_over(seed: u64) -> BTreeMap<String, u64> {
    let world = World::new(seed);
    client::run_concurrent_turns(&world).await;
    checks::check(&world).await;
    dry_runs::compare(&world).await;
    std::mem::take(&mut world.shared.get().paths)
}

fn on_paused_time(story: impl Future<Output = BTreeMap<String, u64>>) -> Coverage {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let story = async { tokio::time::timeout(Duration::from_secs(86_400), story).await };
    runtime.block_on(story).expect("a turn never ended").into()
}

/// Runs the seeds on every core. A thousand or more must take each of `paths`.
fn run_seeds(simulate: fn(u64) -> Coverage, paths: &[(&str, &[&str])]) {
    let (first, count) = (setting("REMOUNT_SIM_FIRST", 0), setting("REMOUNT_SIM_SEEDS", 1000));
    let (next, passed, began) = (AtomicU64::new(first), AtomicU64::new(0), Instant::now());
    let worker = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < first + count);
        seeds.fold(Coverage::default(), |sum, seed| {
            let Ok(coverage) = catch_unwind(|| simulate(seed)) else {
                next.store(first + count, Relaxed);
                panic!("to repeat this: REMOUNT_SIM_FIRST={seed} REMOUNT_SIM_SEEDS=1")
            };
            let passed = passed.fetch_add(1, Relaxed) + 1;
            if passed.is_multiple_of(10_000) {
                println!("{passed} seeds have passed in {:.0?}", began.elapsed());
            }
            sum.and(coverage)
        })
    };
    let coverage = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().fold(Coverage::default(), |sum, worker| sum.and(worker.join().unwrap()))
    });
    println!("{count} seeds: {coverage:#?}");
    if count >= 1000 {
        coverage.assert_taken(paths);
    }
}

#[test]
fn the_promises_hold_under_faults() {
    run_seeds(|seed| on_paused_time(fail_over(seed)), &checks::PATHS);
}

#[test]
fn turns_outlive_their_hosts() {
    run_seeds(|seed| on_paused_time(outliving::play(seed)), &outliving::PATHS);
}
