//! Drives the state by hand, with no runtime, store or clock.

use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{AttemptReport, Candidate, Decision, Fact, SessionChange, TurnSetup, TurnState};
use crate::{
    config::{Config, Env},
    policy::{KeySlot, KeySource, PauseChange, Progress, Selection, SelectionReason},
    vocabulary::{
        Event, Failure, FallbackKind, Fingerprint, HarnessId, Reason, SessionKey, SessionState, Status, Timestamp,
        TurnError, Visitor,
    },
};

/// A turn on the chain `p0/m`, `p1/m` and so on, with this many keys each.
struct Bench {
    state: TurnState,
    candidates: Vec<Candidate>,
    now: Timestamp,
    events: Vec<Event>,
    session: Vec<SessionChange>,
    failures_reported: usize,
}

impl Bench {
    fn new(keys: &[u8]) -> Self {
        let providers = (0..keys.len()).map(|n| (format!("p{n}"), json!({"baseUrl": format!("https://p{n}.invalid")})));
        let document = json!({"providers": serde_json::Map::from_iter(providers)});
        let config = Config::from_json(document, &Env::default()).unwrap();
        let candidate = |(n, keys): (usize, &u8)| {
            let route = config.route(config.agent(None).unwrap(), &format!("p{n}/m"), &[]).unwrap();
            let slot =
                |key: u8| KeySlot::new(&route, Some(key.to_string().into()), Fingerprint::of([[key]]), KeySource::Host);
            let reason = SelectionReason::BuiltinDefault;
            let selection =
                Selection { requested: None, reason, harness: HarnessId::PI, unavailable: None, answers: vec![] };
            Candidate::new(&route, (0..*keys).map(slot).collect(), selection)
        };
        let now = Timestamp::from_millis(1_000_000);
        let setup = TurnSetup {
            turn: "turn".into(),
            session: "s".into(),
            settings: config.failover().clone(),
            chain_length: keys.len(),
            preferred: None,
            arrived: now,
            timeout: Some(Duration::from_secs(600)),
            single_attempt: false,
            accepts_discard: false,
            is_cron: false,
            resumed: None,
        };
        let state = TurnState::new(setup, &SessionState::default(), Visitor::of(&SessionKey::from("s")), now);
        let candidates = keys.iter().enumerate().map(candidate).collect();
        Self { state, candidates, now, events: Vec::new(), session: Vec::new(), failures_reported: 0 }
    }

    fn tell(&mut self, fact: Fact) {
        let effects = self.state.apply(fact, self.now);
        self.events.extend(effects.events);
        self.session.extend(effects.session);
        let change = effects.pauses.map(|update| update.change);
        self.failures_reported += usize::from(matches!(change, Some(PauseChange::Ended(it)) if it.failure.is_some()));
    }

    /// Runs the next attempt to this end, and names it. `None` once the turn is done.
    fn attempt(&mut self, report: AttemptReport) -> Option<String> {
        loop {
            match self.state.next(self.now) {
                Decision::FinishStep => unreachable!("the turn is not a resumed one"),
                Decision::Done => return None,
                Decision::Record(fact) => self.tell(fact),
                Decision::Resolve(index) => self.tell(Fact::Resolved(Box::new(self.candidates[index].clone()))),
                Decision::AwaitProbe { .. } => unreachable!("nothing is paused"),
                Decision::Attempt(attempt) => {
                    self.now = self.now + attempt.choice.wait;
                    let name = format!("{}:{}", attempt.choice.candidate, attempt.choice.key);
                    self.tell(Fact::AttemptStarted(attempt, None));
                    self.tell(Fact::AttemptEnded(Box::new(report)));
                    return Some(name);
                }
            }
        }
    }
}

fn failing(reason: Reason) -> AttemptReport {
    AttemptReport { failure: Some(Failure::new(reason, "told")), ..AttemptReport::default() }
}

#[test]
fn keys_come_first_then_models_then_leftover_keys_then_repeats() {
    let mut bench = Bench::new(&[5, 1]);
    let order: Vec<_> = std::iter::from_fn(|| bench.attempt(failing(Reason::RateLimit))).collect();
    assert_eq!(order, ["0:0", "0:1", "0:2", "1:0", "0:3", "0:4", "0:0"]);
    let result = bench.state.result();
    assert_eq!(
        (result.status, result.stop_reason, bench.failures_reported),
        (Status::Failed, Some(Reason::RateLimit), 7)
    );
}

#[test]
fn an_answer_from_a_fallback_is_reported_and_remembered() {
    let mut bench = Bench::new(&[1, 1]);
    bench.attempt(failing(Reason::Overloaded));
    bench.attempt(AttemptReport { text: "Hello.".into(), ..AttemptReport::default() });
    assert!(matches!(bench.state.next(bench.now), Decision::Done));
    let result = bench.state.result();
    assert_eq!((result.status, &*result.final_response, result.tags.model_fallback), (Status::Success, "Hello.", true));
    assert!(matches!(&bench.events[2], Event::Fallback(it) if it.kind == FallbackKind::Model && it.from == "p0/m"));
    assert!(matches!(&*bench.session, [SessionChange::Prefer(Some(it))] if it.model == "p1/m"));
}

#[test]
fn nothing_follows_an_action_in_doubt_or_text_that_is_out() {
    let in_doubt = AttemptReport { progress: Progress::InDoubt, ..failing(Reason::StreamCut) };
    let shown = AttemptReport { text: "Hal".into(), is_watched: true, ..failing(Reason::StreamCut) };
    for report in [in_doubt, shown] {
        let mut bench = Bench::new(&[2, 2]);
        bench.attempt(report);
        assert_eq!(bench.attempt(AttemptReport::default()), None);
        let result = bench.state.result();
        assert!(result.status == Status::Partial && matches!(result.error, Some(TurnError::CannotContinue(_))));
    }
}

#[test]
fn what_a_request_or_the_host_caused_is_not_reported_against_the_provider() {
    let mut bench = Bench::new(&[1, 1]);
    let failures =
        [Failure::new(Reason::RateLimit, "").caused_by_request(), Failure::new(Reason::Auth, "").caused_by_host()];
    for failure in failures {
        bench.attempt(AttemptReport { failure: Some(failure), ..AttemptReport::default() });
    }
    assert_eq!((bench.attempt(AttemptReport::default()), bench.failures_reported), (None, 0));
}

fn reasons() -> impl Strategy<Value = Reason> {
    use Reason::*;
    prop::sample::select(&[RateLimit, Auth, ServerError, Timeout, ModelNotFound, BadRequest, ContextOverflow, Empty])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_state_that_is_stored_and_read_back_at_every_step_goes_the_same_way(
        keys in prop::collection::vec(1..5u8, 1..4),
        fates in prop::collection::vec((reasons(), any::<bool>()), 0..16),
    ) {
        let (mut kept, mut stored) = (Bench::new(&keys), Bench::new(&keys));
        for (reason, completed_a_step) in fates {
            let report = || AttemptReport { completed_a_step, remedy: (reason == Reason::ContextOverflow).then_some(crate::policy::Remedy::Smaller), ..failing(reason) };
            prop_assert_eq!(kept.attempt(report()), stored.attempt(report()));
            stored.state = serde_json::from_str(&serde_json::to_string(&stored.state).unwrap()).unwrap();
        }
        prop_assert_eq!(kept.state.result(), stored.state.result());
    }
}
