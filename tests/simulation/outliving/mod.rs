//! Turns that outlive their host. Gateways on one store die, freeze and are redeployed, while people repeat, resume,
//! approve, steer and cancel from any of them.

mod checks;
mod fleet;
mod ledger;
mod model;
mod people;
mod store;
mod tools;

use std::{collections::BTreeMap, time::Duration};

use tokio::time::sleep;

use fleet::Fleet;

/// The paths that a run of many seeds must take.
pub(crate) const PATHS: [(&str, &[&str]); 10] = [
    ("died: ", &["before a write", "after a write", "before an effect", "after an effect", "in a model", "idle"]),
    ("lost its lease: ", &["before a write", "after a write", "before an effect", "after an effect", "in a model"]),
    ("left open: ", &["interrupted", "awaiting_approval", "awaiting_retry", "by a shutdown"]),
    ("resumed: ", &["by its key", "by the host", "by recovery", "too late"]),
    ("decision: ", &["approved", "denied", "expired", "repeated", "not pending", "closed by a cancel"]),
    ("look-up: ", &["done", "not started", "unknown", "fenced a frozen host"]),
    ("ran again: ", &["look", "put"]),
    ("end: ", &["answer", "outcome_unknown", "resume_limit", "cancelled", "fragment", "replay", "first result"]),
    (
        "",
        &[
            "steered",
            "nothing to steer",
            "asked again for an action",
            "acted without its lease",
            "ran once approved",
            "sent a signal again",
            "asked what happened",
        ],
    ),
    ("", &["acted natively", "followed unseen actions"]),
];

/// Plays one seed, and counts the paths that it took.
pub(crate) async fn play(seed: u64) -> BTreeMap<String, u64> {
    let fleet = Fleet::new(seed);
    people::arrive(&fleet);
    sleep(Duration::from_secs(fleet.pick(&[10, 25]))).await;
    fleet.ledger().is_calm = true;
    fleet.settle().await;
    people::ask_what_happened(&fleet).await;
    people::ask_once_more(&fleet).await;
    checks::check(&fleet);
    fleet.disband();
    std::mem::take(&mut fleet.ledger().paths)
}
