//! A crowd of turns on a dead primary.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use remount::{AgentRunResult, Status};
use reqwest::Method;
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Checks, Outcome, Sizes,
    fleet::{Addresses, Fleet},
    world::World,
};

/// The default `cooldownMs`. The last step repeats.
const PAUSES: [Duration; 3] = [Duration::from_secs(30), Duration::from_secs(60), Duration::from_secs(300)];

pub(crate) async fn run(sizes: &Sizes, world: &World, fleet: &Fleet, checks: &mut Checks) -> Outcome<()> {
    println!("\n{} turns at once on a dead primary", sizes.outage_clients);
    fleet.reload(&world.config(&["dead", "spare"])).await?;

    let over = Arc::new(AtomicBool::new(false));
    let (mut first_turns, mut later_turns) = (JoinSet::new(), JoinSet::new());
    for client in 0..sizes.outage_clients {
        let addresses = fleet.addresses.clone();
        first_turns.spawn(async move { turn(&addresses, client, 0).await.map(|()| (addresses, client)) });
    }
    while let Some(ended) = first_turns.join_next().await {
        let ((addresses, client), over) = (ended??, over.clone());
        later_turns.spawn(async move {
            let mut turns = 1;
            while !over.load(Relaxed) {
                turn(&addresses, client, turns).await?;
                turns += 1;
            }
            Outcome::Ok(turns)
        });
    }
    // Every turn that began before the primary was known to be dead has now ended.
    let (before, began) = (world.dead_requests().len(), Instant::now());
    let pauses: Vec<_> = (0..sizes.outage_pauses).map(|step| PAUSES[step.min(PAUSES.len() - 1)]).collect();
    let limit = pauses.iter().sum::<Duration>() + PAUSES[0] / 2;
    while world.dead_requests().len() < before + pauses.len() && began.elapsed() < limit {
        sleep(Duration::from_millis(20)).await;
    }
    over.store(true, Relaxed);
    let turns: usize = later_turns.join_all().await.into_iter().sum::<Outcome<_>>()?;

    // The first pause cannot have begun before the first request.
    let mut requests = world.dead_requests();
    requests.drain(1..before);
    let gaps: Vec<_> = requests.windows(2).map(|pair| pair[1] - pair[0]).collect();
    println!("{turns} turns, all answered by the fallback; the first wave sent the primary {before} requests");
    println!("then came {} probes, after {gaps:.1?}\n", gaps.len());
    let early = gaps.iter().zip(&pauses).filter(|(gap, pause)| gap < pause);
    let early = early.map(|(gap, pause)| format!("a probe came {gap:.1?} into a pause of {pause:?}"));
    let miscount = (gaps.len() != pauses.len()).then(|| format!("{} probes for {} pauses", gaps.len(), pauses.len()));
    checks.that("the primary gets one probe per pause", early.chain(miscount));
    Ok(())
}

/// Each turn has a new session, so only the shared pause keeps it from the primary.
async fn turn(addresses: &Addresses, client: usize, serial: usize) -> Outcome<()> {
    let path = format!("/tenants/outage-{}/sessions/{client}-{serial}/turns", client % 10);
    let request = addresses.request(client, Method::POST, &path);
    let result: AgentRunResult = request.json(&json!({"prompt": "Anyone?"})).send().await?.json().await?;
    if result.status == Status::Success { Ok(()) } else { Err(format!("a turn failed: {:?}", result.error).into()) }
}
