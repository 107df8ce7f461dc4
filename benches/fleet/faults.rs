//! The faults, one after another. Each has its own share of the first half of the turns.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::{time::sleep, try_join};

use crate::{
    Checks, Outcome, Sizes,
    clients::{Answer, Clients, Ledger},
    fleet::Fleet,
    orphans::{Blow, Hostages, Orphan},
    world::{Caught, Trap, World},
};

/// The stores' lease is 8 seconds.
const FREEZE: Duration = Duration::from_secs(12);
/// The stores' calls wait 5 seconds for a server that is away.
const LONG_ABSENCE: Duration = Duration::from_secs(6);
const RESTART_DELAY: Duration = Duration::from_secs(1);
/// One to warm up, and one for each fault.
const SHARES: usize = 6;

pub(crate) async fn inflict(
    sizes: &Sizes,
    fleet: &mut Fleet,
    world: &World,
    clients: &Clients,
) -> Outcome<Vec<Orphan>> {
    let (began, share) = (Instant::now(), clients.turns / 2 / SHARES);
    let shares_done = async |shares: usize| until_settled(clients, shares * share).await;
    let hostages =
        async |gateway, blow| Hostages::take(world, clients.addresses.clone(), gateway, blow, sizes.orphans).await;
    // Starts the next share, and waits for the worst moment: the fleet is at work, and a tool on this gateway has had
    // an effect that the journal lacks.
    let aim = async |gateway, what: &str| -> Outcome<Caught> {
        let first = clients.settled();
        clients.allow(share);
        until_settled(clients, first + sizes.clients.min(share / 4)).await;
        let caught = tokio::select! {
            caught = world.set(Trap::ToolOn(gateway)) => caught?,
            () = until_settled(clients, first + share) => return Err("a fault found no turn: raise --turns".into()),
        };
        println!("{:>4} s, turn {:>6}: {what}", began.elapsed().as_secs(), clients.settled());
        Ok(caught)
    };
    let mut orphans = Vec::new();
    clients.allow(share);
    shares_done(1).await;

    let held = hostages(0, Blow::Kill).await?;
    let call = aim(0, "SIGKILL to gateway 0, which is then started again").await?;
    fleet.gateways[0].signal(Signal::KILL)?;
    let restart = async {
        fleet.gateways[0].exit().await?;
        drop(call);
        sleep(RESTART_DELAY).await;
        fleet.replace(0).await
    };
    orphans.extend(try_join!(held.abandon(), restart)?.0);
    shares_done(2).await;

    let held = hostages(1, Blow::Freeze).await?;
    let call = aim(1, "SIGSTOP to gateway 1, and SIGCONT after its lease").await?;
    fleet.gateways[1].signal(Signal::STOP)?;
    orphans.extend(tokio::join!(held.abandon(), sleep(FREEZE)).0?);
    drop(call);
    fleet.gateways[1].signal(Signal::CONT)?;
    shares_done(3).await;

    let held = hostages(2, Blow::Deploy).await?;
    let call = aim(2, "SIGTERM to gateway 2, while a new one takes its place").await?;
    fleet.gateways[2].signal(Signal::TERM)?;
    let deploy = async {
        let mut old = fleet.replace(2).await?;
        drop(call);
        let status = old.exit().await?;
        if status.success() { Outcome::Ok(()) } else { Err(format!("the old gateway ended with {status}").into()) }
    };
    orphans.extend(try_join!(held.abandon(), deploy)?.0);
    shares_done(4).await;

    let call = aim(0, "the server crashes, and is started again at once").await?;
    fleet.server.crash();
    drop(call);
    fleet.server.restart().await;
    shares_done(5).await;

    let call = aim(1, "the server crashes, and stays away past the store's timeout").await?;
    fleet.server.crash();
    drop(call);
    sleep(LONG_ABSENCE).await;
    fleet.server.restart().await;
    shares_done(SHARES).await;

    println!("{:>4} s, turn {:>6}: no more faults", began.elapsed().as_secs(), clients.settled());
    clients.allow(clients.turns - SHARES * share);
    Ok(orphans)
}

async fn until_settled(clients: &Clients, turns: usize) {
    while clients.settled() < turns {
        sleep(Duration::from_millis(5)).await;
    }
}

/// A run in which a fault met no turn proves nothing.
pub(crate) fn check_that_they_hit(ledger: &Ledger, checks: &mut Checks) {
    let signs = [Answer::ConnectionLost, Answer::LockLost, Answer::StoreAway];
    let unseen = signs.into_iter().filter(|sign| !ledger.answers.contains_key(sign));
    checks.that("the faults hit running turns", unseen.map(|sign| format!("no request ended in {sign:?}")));
    let unexpected = ledger.answers.get(&Answer::Unexpected);
    checks.that("every answer is one that the faults explain", unexpected.map(|count| format!("{count} are not")));
}
