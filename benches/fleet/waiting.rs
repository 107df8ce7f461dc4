//! What turns that wait for approval cost a gateway. Two gateways have a server each, and one of those holds them.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use remount::{OpenState, PendingCall, SessionKey, Status};
use reqwest::Method;
use serde::Deserialize;
use tokio::time::sleep;

use crate::{
    Checks, Outcome, Sizes,
    errand::{Errand, Wish, result_of},
    fleet::{Addresses, Fleet},
    median,
    memory::resident,
    world::World,
};

const TENANT: &str = "waiting";
const AT_ONCE: usize = 8;
const TURNS_IN_A_ROUND: usize = 16;
const MOST_SLOWDOWN: f64 = 1.1;
/// In MiB. It leaves room for the allocator, and is 21 bytes for each of 100,000 turns.
const MOST_GROWTH: f64 = 2.0;
/// The recovery task looks at the store each second.
const SOME_LOOKS: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    session_id: String,
    state: OpenState,
    pending: Vec<PendingCall>,
}

pub(crate) async fn run(sizes: &Sizes, world: &World, checks: &mut Checks) -> Outcome<()> {
    let (run, config) = (sizes.waiting_run.get(), world.config(&["steady"]));
    let copies = sizes.waiting.checked_sub(run).ok_or("--waiting-run is more than --waiting")?;
    println!("\n{} turns that wait for approval, on {:?}", sizes.waiting, sizes.store);
    let empty = Fleet::start(world, sizes.store, 1, &config).await?;
    let full = Fleet::start(world, sizes.store, 1, &config).await?;
    let both = [&empty.addresses, &full.addresses];

    // A gateway's first turns make its connections and buffers.
    let (warming, began) = (run.div_ceil(5), Instant::now());
    time_round(both, 0).await?;
    suspend(&full.addresses, 0..warming).await?;
    let before = resident(&full.gateways[0])?;
    suspend(&full.addresses, warming..run).await?;
    let (ran, name) = (began.elapsed(), |id: &str| SessionKey::new(TENANT, id).to_string());
    full.server.copy_session(&name("0"), &name("copy-"), copies).await;
    println!("{run} were run in {ran:.1?}, and {copies} copied in {:.1?}", began.elapsed() - ran);
    sleep(SOME_LOOKS).await;
    let after = resident(&full.gateways[0])?;
    println!("the gateway: {before:.1} MiB with {warming} of them, and {after:.1} MiB with all");
    println!("the store: {}", full.server.size().await);

    let mut rounds = Vec::new();
    for round in 1..=sizes.rounds.get() {
        rounds.push(time_round(both, round).await?);
    }
    let turns = rounds.len() * TURNS_IN_A_ROUND;
    let [without, with] = [0, 1].map(|side| rounds.iter().map(|times| times[side]).sum::<Duration>() / turns as u32);
    let ratio = median(rounds.iter().map(|[without, with]| with.div_duration_f64(*without)).collect());
    println!("{turns} new turns on each: a mean of {without:.2?} without them, and {with:.2?} with them");
    println!("the median round takes {ratio:.3} times as long with them\n");

    let growth = (after - before > MOST_GROWTH).then(|| format!("it grew by {:.1} MiB", after - before));
    checks.that("waiting turns take none of a gateway's memory", growth);
    checks.that("they slow new turns by a tenth at most", (ratio > MOST_SLOWDOWN).then(|| format!("{ratio:.3} times")));
    checks.that("they all still wait, and one goes on once it is approved", audit(sizes, world, &full).await?);
    checks.that("both gateways shut down cleanly", [empty.stop().await?, full.stop().await?].concat());
    Ok(())
}

async fn suspend(addresses: &Addresses, numbers: Range<usize>) -> Outcome<()> {
    let one = async |number| {
        let result = result_of(waiter(number, number).request_without_key(addresses, 0)).await?;
        if result.pending.len() == 1 { Ok(()) } else { Err(format!("a turn did not wait: {result:?}").into()) }
    };
    stream::iter(numbers).map(one).buffer_unordered(AT_ONCE).try_collect().await
}

fn waiter(session: impl std::fmt::Display, number: usize) -> Errand {
    Errand::new(TENANT, session, Wish::Refund.prompt(format!("waiting-{number}")))
}

/// Sends each turn to one gateway and then to the other, in random order, so that other load slows both alike.
async fn time_round(both: [&Addresses; 2], round: usize) -> Outcome<[Duration; 2]> {
    let mut times = [Duration::ZERO; 2];
    for turn in 0..TURNS_IN_A_ROUND {
        let (name, first) = (format!("new-{round}-{turn}"), fastrand::usize(0..2));
        let errand = Errand::new(TENANT, &name, [Wish::Chat, Wish::Charge][turn % 2].prompt(&name));
        for side in [first, 1 - first] {
            let began = Instant::now();
            let result = result_of(errand.request(both[side], 0)).await?;
            times[side] += began.elapsed();
            if result.status != Status::Success {
                return Err(format!("a new turn failed: {result:?}").into());
            }
        }
    }
    Ok(times)
}

/// Shows that the gateway takes the copies for real turns.
async fn audit(sizes: &Sizes, world: &World, Fleet { addresses, .. }: &Fleet) -> Outcome<Vec<String>> {
    let (mut count, mut last, mut copy) = (0, None::<String>, None);
    loop {
        let after = last.map(|id| format!("&after={id}")).unwrap_or_default();
        let request = addresses.request(0, Method::GET, &format!("/tenants/{TENANT}/turns?limit=1000{after}"));
        let mut page: Vec<Listed> = request.send().await?.error_for_status()?.json().await?;
        count +=
            page.iter().filter(|turn| turn.state == OpenState::AwaitingApproval && turn.pending.len() == 1).count();
        let Some(turn) = page.pop() else { break };
        last = Some(turn.session_id.clone());
        copy = Some(turn);
    }
    let mut faults = Vec::from_iter((count != sizes.waiting).then(|| format!("{count} are listed")));
    faults.extend(world.unapproved().iter().map(|prompt| format!("{prompt} ran without approval")));

    // Copies are listed after the numbered sessions, and have the prompt of the first.
    let Listed { session_id, pending, .. } = copy.ok_or("no turn is listed")?;
    let errand = waiter(&session_id, session_id.parse().unwrap_or(0));
    errand.decide(pending.first().ok_or("no call is pending")?, world, addresses, 0).await?;
    let result = result_of(addresses.request(0, Method::POST, &format!("{}/resume", errand.session))).await?;
    if result.status != Status::Success || world.effects().get(&errand.prompt) != Some(&1) {
        faults.push(format!("{session_id} ended as {result:?}"));
    }
    Ok(faults)
}
