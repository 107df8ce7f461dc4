//! Users, approvers and operators. Each reaches whichever gateway the load balancer picks.

use std::{sync::Arc, time::Duration};

use remount::{AgentRunResult, ApprovalError, Error, Reason, SessionKey, TurnRequest};
use tokio::time::{Instant, sleep};

use super::{
    checks::is_finished,
    fleet::Fleet,
    ledger::{Decision, Steering, Task},
};

/// A key that has not acted is kept for five minutes, and after that its request is a new one.
const KEYS_LAST: Duration = Duration::from_secs(280);

pub(super) fn sessions() -> [SessionKey; 2] {
    ["acme", "bolt"].map(|tenant| SessionKey::new(tenant, "chat"))
}

/// Draws what everybody is going to do.
pub(super) fn arrive(fleet: &Arc<Fleet>) {
    for (place, session) in sessions().iter().take(fleet.pick(&[1, 1, 2])).enumerate() {
        for n in 0..fleet.pick(&[1, 1, 1, 2]) {
            let (prompt, task) = (format!("task {place}.{n}"), draw_task(fleet, session));
            let repeats = if task.has_key { fleet.pick(&[0, 1, 3]) } else { 0 };
            fleet.ledger().tasks.insert(prompt.clone(), task);
            for copy in 0..=repeats {
                let request = send(fleet.clone(), prompt.clone());
                later(fleet, if n + copy == 0 { 0 } else { 20_000 }, async move { drop(request.await) });
            }
        }
        for _ in 0..fleet.pick(&[0, 0, 1, 3]) {
            later(fleet, 20_000, resume(fleet.clone(), session.clone()));
        }
        for _ in 0..fleet.pick(&[0, 1, 3]) {
            later(fleet, 10_000, steer(fleet.clone(), session.clone()));
        }
        if fleet.chance(20) {
            later(fleet, 10_000, cancel(fleet.clone(), session.clone()));
        }
    }
    for _ in 0..fleet.pick(&[0, 0, 1, 2]) {
        later(fleet, 8000, operate(fleet.clone()));
    }
}

/// Whoever closed a turn may not have lived to say so. Its user then asks the session.
pub(super) async fn ask_what_happened(fleet: &Arc<Fleet>) {
    for session in sessions() {
        let is_unheard = {
            let ledger = fleet.ledger();
            let has_died = |(closed, process): &(_, _)| *closed == session && ledger.dead.contains(process);
            ledger.closed_unheard.contains(&session) || ledger.closed_by.iter().any(has_died)
        };
        if is_unheard {
            fleet.ledger().reach("asked what happened");
            resume(fleet.clone(), session).await;
            fleet.settle().await;
        }
    }
}

/// Once nothing fails, a repeat of any key gets an answer, or is told how its turn ended.
pub(super) async fn ask_once_more(fleet: &Arc<Fleet>) {
    let tasks = fleet.ledger().tasks.clone();
    for (prompt, _) in tasks.into_iter().filter(|(_, task)| task.has_key) {
        if fleet.began.elapsed() < KEYS_LAST
            && let Some(result) = send(fleet.clone(), prompt.clone()).await
        {
            let is_refused = matches!(result.stop_reason, Some(Reason::Duplicate | Reason::ResumeLimit));
            let is_served = is_finished(&result) || result.open.is_some() || is_refused;
            fleet.ledger().require(is_served, &prompt, "a repeat got nowhere, though nothing failed");
        }
        fleet.settle().await;
    }
}

/// Nobody, one person or several decide on the call, in time or not.
pub(super) fn ask_for_approval(fleet: &Arc<Fleet>, session: &SessionKey, id: &str) {
    for _ in 0..fleet.pick(&[0, 1, 1, 1, 2, 3]) {
        later(fleet, fleet.pick(&[0, 3000, 8000]), decide(fleet.clone(), session.clone(), id.to_owned()));
    }
}

fn draw_task(fleet: &Fleet, session: &SessionKey) -> Task {
    Task {
        session: session.clone(),
        calls: fleet.pick(&[0, 1, 2, 3, 4]),
        has_key: fleet.chance(65),
        is_poison: fleet.chance(2),
        first_sent: None,
        last_returned: None,
        reached_a_model: false,
        is_out_of_sight: false,
        results: Vec::new(),
    }
}

/// Runs the errand within this many milliseconds. Some start at the same instant, and race.
fn later(fleet: &Fleet, within: u64, errand: impl Future<Output = ()> + Send + 'static) {
    let grain = fleet.pick(&[1, 2000]);
    let delay = Duration::from_millis(fleet.ledger().rng.u64(0..=within) / grain * grain);
    fleet.errands.spawn(async move {
        sleep(delay).await;
        errand.await;
    });
}

/// `None` if the gateway has gone away.
async fn send(fleet: Arc<Fleet>, prompt: String) -> Option<AgentRunResult> {
    let (host, gateway) = fleet.gateway();
    let task = fleet.ledger().task(&prompt).clone();
    fleet.ledger().task(&prompt).first_sent.get_or_insert(Instant::now());
    fleet.ledger().note(format!("{prompt} is sent to process {}", host.process));
    let request = TurnRequest::new(&*prompt).tenant(task.session.tenant()).session(task.session.id());
    let request = if task.has_key { request.idempotency_key(&*prompt) } else { request }.trace_id(&*prompt);
    // A client that streams and takes nothing back can be left with a fragment.
    let result = if fleet.chance(30) {
        let mut turn = gateway.stream(request).ok()?;
        while turn.next().await.is_some() {}
        turn.result().await
    } else {
        gateway.run(request).await.ok()?
    };
    fleet.ledger().task(&prompt).last_returned = Some(Instant::now());
    if result.resumed {
        fleet.ledger().reach("resumed: by its key");
    }
    host.alive().ok().map(|()| result)
}

async fn resume(fleet: Arc<Fleet>, session: SessionKey) {
    let (_, gateway) = fleet.gateway();
    match gateway.session(&session).resume().await {
        Ok(result) if result.resumed => fleet.ledger().reach("resumed: by the host"),
        Ok(result) if result.stop_reason == Some(Reason::Duplicate) => fleet.ledger().reach("resumed: too late"),
        _ => {}
    }
}

async fn decide(fleet: Arc<Fleet>, key: SessionKey, id: String) {
    let (approves, session) = (fleet.chance(70), fleet.gateway().1.session(&key));
    let place = {
        let mut ledger = fleet.ledger();
        let decisions = &mut ledger.approvals.get_mut(&id).unwrap().decisions;
        decisions.push(Decision { approves, sent: Instant::now(), was_taken: None });
        decisions.len() - 1
    };
    let outcome = if approves { session.approve(&id).await } else { session.deny(&id, "no").await };
    let (was_taken, path) = match outcome {
        Ok(()) => (true, if approves { "approved" } else { "denied" }),
        Err(Error::Approval(ApprovalError::Expired)) => (false, "expired"),
        Err(Error::Approval(ApprovalError::AlreadyDecided { .. })) => (false, "repeated"),
        Err(Error::Approval(_)) => (false, "not pending"),
        Err(_) => return,
    };
    fleet.ledger().approvals.get_mut(&id).unwrap().decisions[place].was_taken = Some(was_taken);
    fleet.ledger().note(format!("decision on {id}: {path}"));
    fleet.ledger().reach(format!("decision: {path}"));
    if fleet.chance(50) {
        later(&fleet, fleet.pick(&[0, 3000]), resume(fleet.clone(), key));
    }
}

async fn steer(fleet: Arc<Fleet>, session: SessionKey) {
    let place = fleet.ledger().steering.len();
    let text = format!("<steering {place}>");
    fleet.ledger().steering.push(Steering { session: session.clone(), text: text.clone(), was_taken: None });
    fleet.ledger().note(format!("{text} is sent to {session}"));
    let (_, gateway) = fleet.gateway();
    if let Ok(was_taken) = gateway.session(&session).steer(&*text).await {
        let mut ledger = fleet.ledger();
        ledger.steering[place].was_taken = Some(was_taken);
        ledger.note(format!("{text} was taken: {was_taken}"));
        ledger.reach(if was_taken { "steered" } else { "nothing to steer" });
    }
}

async fn cancel(fleet: Arc<Fleet>, key: SessionKey) {
    let session = fleet.gateway().1.session(&key);
    let pending = session.pending().await.unwrap_or_default();
    fleet.ledger().note(format!("{key} is cancelled"));
    fleet.ledger().cancelled.insert(key);
    if session.cancel_everywhere().await.is_ok() {
        let mut ledger = fleet.ledger();
        for call in pending {
            let approval = ledger.approvals.get_mut(&call.id).unwrap();
            approval.is_closed = approval.decisions.iter().all(|decision| !decision.approves);
            ledger.reach("decision: closed by a cancel");
        }
    }
}

async fn operate(fleet: Arc<Fleet>) {
    let (host, _) = fleet.gateway();
    if fleet.chance(30) {
        host.kill("idle");
    } else {
        host.redeploy(Duration::from_millis(fleet.pick(&[0, 600, 6000]))).await;
    }
}
