//! The gateways' resident memory, from the last fault to the last turn.

use std::{fs, time::Duration};

use crate::{Checks, Outcome, clients::Clients, fleet::Fleet, median, process::Process};

const PARTS: usize = 4;
/// From the second part to the last, beside the store's copies of transcripts.
const MOST_GROWTH: f64 = 1.1;
/// In MiB: what a turn's two to four messages add to those copies, and the store's bound on them.
const COPY_OF_A_TURN: f64 = 2.0 / 1024.0;
const ALL_COPIES: f64 = 64.0;

pub(crate) struct Memory {
    /// Each gateway's median in each part of that stretch, in MiB.
    medians: Vec<[f64; PARTS]>,
    turns_in_a_part: usize,
}

pub(crate) async fn watch(fleet: &Fleet, clients: &Clients) -> Outcome<Memory> {
    let mut samples = vec![<[Vec<f64>; PARTS]>::default(); fleet.gateways.len()];
    let first = clients.settled();
    while let Some(settled) = Some(clients.settled()).filter(|settled| *settled < clients.turns) {
        for (process, samples) in fleet.gateways.iter().zip(&mut samples) {
            samples[(settled - first) * PARTS / (clients.turns - first)].push(resident(process)?);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    if samples.iter().flatten().any(Vec::is_empty) {
        return Err("too few turns were left after the faults: raise --turns".into());
    }
    let medians = samples.into_iter().map(|parts| parts.map(median)).collect();
    Ok(Memory { medians, turns_in_a_part: (clients.turns - first) / PARTS })
}

/// The process's heap and stacks, in MiB.
pub(crate) fn resident(process: &Process) -> Outcome<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()?.as_raw_nonzero()))?;
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    Ok(resident.ok_or("a gateway has ended")?.trim().parse::<f64>()? / 1024.0)
}

impl Memory {
    pub(crate) fn print(&self) {
        for (gateway, parts) in self.medians.iter().enumerate() {
            println!("gateway {gateway}: {parts:.1?} MiB");
        }
    }

    pub(crate) fn check(&self, checks: &mut Checks) {
        let copies = ALL_COPIES.min(COPY_OF_A_TURN * (self.turns_in_a_part * (PARTS - 2)) as f64);
        let growing = self.medians.iter().filter(|[_, second, .., last]| *last > second * MOST_GROWTH + copies);
        checks.that("memory grows only by the copies of transcripts", growing.map(|parts| format!("{parts:.1?} MiB")));
    }
}
