//! A cancel at each moment of a turn that is being suspended or resumed.

use std::{collections::BTreeSet, time::Duration};

use remount::{AgentRunResult, Reason, Runtime, TurnRequest, store::MemoryStore, testing::Script};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    slow_store::{ONE_WAY, SlowStore},
    support::*,
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cancel {
    Here,
    Everywhere,
    FromAnotherProcess,
}

/// Each way to cancel, at each moment until well after a run has made its last call to the store.
fn races() -> impl Iterator<Item = (Cancel, Duration)> {
    let ways = [Cancel::Here, Cancel::Everywhere, Cancel::FromAnotherProcess];
    ways.into_iter().flat_map(|way| (0..50).map(move |n| (way, ONE_WAY / 2 * n)))
}

struct Scene {
    rig: Rig,
    store: MemoryStore,
    /// It has a slow way to the store.
    gateway: Runtime,
    other: Runtime,
}

impl Scene {
    fn new(scripts: impl IntoIterator<Item = Script>) -> Self {
        let (mut rig, store) = (Rig::new(&["a"]), MemoryStore::new());
        rig.json["failover"] = json!({"resumeAfterLimitMs": 60_000});
        rig.on("a", scripts);
        let gateway = rig.builder().store(SlowStore::new(&store)).build().unwrap();
        let other = rig.builder().store(store.clone()).build().unwrap();
        Self { rig, store, gateway, other }
    }

    async fn race(&self, request: TurnRequest, way: Cancel, moment: Duration) -> AgentRunResult {
        let turn = self.gateway.stream(request).unwrap();
        let cancel = async {
            sleep(moment).await;
            match way {
                Cancel::Here => drop(self.gateway.session("s").cancel()),
                Cancel::Everywhere => drop(self.gateway.session("s").cancel_everywhere().await.unwrap()),
                Cancel::FromAnotherProcess => drop(self.other.session("s").cancel_everywhere().await.unwrap()),
            }
        };
        tokio::join!(turn.result(), cancel).0
    }

    async fn is_open(&self) -> bool {
        !self.other.open_turns(None, 9).await.unwrap().is_empty()
    }

    async fn assert_nothing_goes_on(&self) {
        let runtime = self.rig.builder().store(self.store.clone()).build().unwrap();
        assert!(timeout(SECOND * 60, recovered(&runtime)).await.is_err());
        assert_eq!(runtime.session("s").pending().await.unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_cancelled_while_it_is_suspended_is_closed_or_says_that_it_is_open() {
    for script in [exec(), throttled(30)] {
        let mut endings = BTreeSet::new();
        // Another process reaches only a turn that has taken its session.
        for (way, moment) in races().filter(|(way, moment)| *way != Cancel::FromAnotherProcess || *moment > ONE_WAY) {
            let scene = Scene::new([script.clone(), Script::answer("Done.")]);
            let result = scene.race(ask("pay").require_approval("exec"), way, moment).await;
            let is_open = scene.is_open().await;
            assert_eq!(is_open, way == Cancel::Here && result.open.is_some(), "{way:?} at {moment:?}");
            if result.open.is_none() {
                assert_eq!((result.stop_reason, &*result.pending), (Some(Reason::Cancelled), &[][..]));
            }
            if !is_open {
                for call in &result.pending {
                    assert!(scene.other.session("s").approve(&call.id).await.is_err());
                }
                scene.assert_nothing_goes_on().await;
            }
            assert_eq!(scene.rig.runs().len(), 0);
            endings.insert((result.open.is_some(), is_open));
        }
        assert_eq!(endings.len(), 3, "{endings:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_that_is_cancelled_closes_its_turn_or_leaves_it_untouched() {
    let mut endings = BTreeSet::new();
    for (way, moment) in races() {
        let scene = Scene::new([Script::new().call("exec", json!({"seconds": 1})), Script::answer("Paid.")]);
        let pending = scene.other.run(ask("pay").require_approval("exec")).await.unwrap().pending;
        let session = scene.other.session("s");
        session.approve(&pending[0].id).await.unwrap();
        let result = scene.race(session.resume_request().await.unwrap(), way, moment).await;
        let (is_open, runs) = (scene.is_open().await, scene.rig.runs().len());
        assert_eq!(is_open, way == Cancel::Here && !result.resumed, "{way:?} at {moment:?}");
        if is_open {
            assert_eq!((runs, &*recovered(&scene.other).await.final_response), (0, "Paid."));
            assert_eq!(scene.rig.runs().len(), 1);
        } else {
            // A host's resume goes on with a turn that was cancelled before it got there.
            let came_first = way == Cancel::FromAnotherProcess && moment <= ONE_WAY;
            assert!(came_first || result.stop_reason == Some(Reason::Cancelled), "{way:?} at {moment:?}: {result:?}");
            scene.assert_nothing_goes_on().await;
            assert!(runs <= 1 && scene.rig.runs().len() == runs);
        }
        endings.insert((is_open, runs));
    }
    assert_eq!(endings.len(), 3, "{endings:?}");
}
