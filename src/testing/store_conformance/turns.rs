//! Listings, due turns and signals.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{
    fixture::{Checked, MONTH, StoreFixture, Stores, in_an_hour, now, write_nothing},
    sessions::write_once,
};
use crate::{
    host::{Listing, SignalWatcher, Store, StoreError, Write},
    vocabulary::{
        Fingerprint, Message, OpenState, Order, Receipt, SessionKey, SessionState, Signal, Timestamp, TurnId,
        TurnRecord,
    },
};

const HOUR: Duration = Duration::from_secs(3600);

fn open_turn(due: Timestamp) -> SessionState {
    let record = TurnRecord::new(TurnId::random(), None, "{}".into(), None);
    let record = TurnRecord { state: Some(OpenState::Interrupted), due, acted: true, ..record };
    SessionState { unfinished: Some(Box::new(record)), ..SessionState::default() }
}

async fn set_state(store: &dyn Store, session: &SessionKey, state: &SessionState) -> Checked {
    write_once(store, session, Write { state: Some(state), ..write_nothing() }).await
}

fn prefix_of(tenant: &str) -> String {
    SessionKey::new(tenant, "").to_string()
}

pub(super) async fn sessions_are_listed_in_order_and_by_page(stores: &Stores) -> Checked {
    const TENANT: &str = "l%_*[é";
    let ids = ["A", "B b", "a", "a/b", "a\u{10ffff}", "é", "🐎"];
    let hello = [Message::user("hello")];
    for id in ids.iter().rev() {
        let write = Write { append: &hello, unnamed: *id == "a", ..write_nothing() };
        write_once(&*stores.a, &SessionKey::new(TENANT, *id), write).await?;
    }
    for other in [SessionKey::new("lxx*[é", "a"), SessionKey::new(TENANT, "a").cron_lane()] {
        write_once(&*stores.a, &other, Write { append: &hello, ..write_nothing() }).await?;
    }
    let (key, turn) = (Fingerprint::of(["key"]), TurnId::random());
    let receipt = Receipt { key, prompt: key, turn, acted: true, result: None, expires: in_an_hour() };
    let (erased, empty) = (SessionKey::new(TENANT, "a erased"), SessionState::default());
    write_once(&*stores.a, &erased, Write { append: &hello, receipt: Some(&receipt), ..write_nothing() }).await?;
    write_once(&*stores.a, &erased, Write { clear: true, erase: true, state: Some(&empty), ..write_nothing() }).await?;

    let (prefix, mut listed) = (prefix_of(TENANT), Vec::<SessionKey>::new());
    for expected in [3, 3, 1, 0] {
        let listing = Listing { prefix: &prefix, after: listed.last(), only_open: false, most: 3 };
        let page = stores.b.list_sessions(listing).await?;
        assert_eq!(page.len(), expected, "a page must be full unless it is the last: {page:?}");
        assert!(page.iter().all(|session| session.idle < HOUR), "`idle` must count from the last write");
        listed.extend(page.into_iter().map(|session| session.key));
    }
    assert_eq!(
        listed,
        ids.map(|id| SessionKey::new(TENANT, id)),
        "a listing must hold its prefix alone, in byte order"
    );
    Ok(())
}

pub(super) async fn a_listing_tells_open_turns_and_locks(stores: &Stores) -> Checked {
    let [closed, locked, waiting] = ["closed", "locked", "waiting"].map(|id| SessionKey::new("open", id));
    let (state, prefix) = (open_turn(in_an_hour()), prefix_of("open"));
    for session in [&closed, &locked, &waiting] {
        set_state(&*stores.a, session, &state).await?;
    }
    set_state(&*stores.a, &closed, &SessionState { model_selection_locked: true, ..SessionState::default() }).await?;
    write_once(&*stores.a, &waiting, Write { append: &[Message::user("no state")], ..write_nothing() }).await?;
    let lock = stores.a.lock(&locked).await?;
    let listed = stores.b.list_sessions(Listing { prefix: &prefix, after: None, only_open: true, most: 2 }).await?;
    lock.release().await;
    let listed: Vec<_> = listed.iter().map(|session| (&session.key, &session.state, session.is_locked)).collect();
    assert_eq!(listed, [(&locked, &state, true), (&waiting, &state, false)], "open turns must be listed as they are");
    Ok(())
}

pub(super) async fn a_due_turn_is_claimed_once_and_comes_due_again(stores: &Stores) -> Checked {
    let (session, moment) = ("due".into(), Duration::from_millis(1500));
    stores.b.claim_due_turns(1, HOUR).await?;
    let mut lock = stores.a.lock(&session).await?;
    lock.write(Write { state: Some(&open_turn(now())), ..write_nothing() }).await?;
    assert_eq!(stores.b.claim_due_turns(9, HOUR).await?, [], "a turn whose holder lives must not be claimed");
    lock.release().await;
    let claimed = Instant::now();
    assert_eq!(next_claim(&*stores.b, moment).await?, session, "a due turn must be claimed once its lock is free");
    assert_eq!(next_claim(&*stores.a, HOUR).await?, session, "a claim must end");
    assert!(claimed.elapsed() >= moment / 2, "a claim must keep others away for its time");
    set_state(&*stores.a, &session, &open_turn(now())).await?;
    assert_eq!(next_claim(&*stores.b, Duration::ZERO).await?, session, "a new state must end a claim");
    set_state(&*stores.a, &session, &SessionState::default()).await?;
    assert_eq!(stores.b.claim_due_turns(9, HOUR).await?, [], "a turn that has finished must not be claimed");
    Ok(())
}

pub(super) async fn a_wrong_clock_moves_no_due_time(stores: &Stores) -> Checked {
    let (ahead, behind) = (now() + MONTH, Timestamp::from_millis(1));
    for (id, now, due) in [("waits", behind, behind + HOUR), ("is due", ahead, ahead)] {
        write_once(&*stores.a, &id.into(), Write { state: Some(&open_turn(due)), now, ..Write::default() }).await?;
    }
    let claimed = stores.b.claim_due_turns(9, HOUR).await?;
    assert_eq!(claimed, ["is due".into()], "a due time must count from the writer's `now`");
    Ok(())
}

pub(super) async fn concurrent_claims_share_the_turns(stores: &Stores) -> Checked {
    stores.b.claim_due_turns(1, HOUR).await?;
    let sessions: Vec<_> = (10..30).map(|number| SessionKey::new("claims", number.to_string())).collect();
    for session in &sessions {
        set_state(&*stores.a, session, &open_turn(now())).await?;
    }
    let claims = try_join_all((0..6).map(|n| stores.nth(n).claim_due_turns(3, HOUR))).await?;
    assert!(claims.iter().all(|claim| claim.len() <= 3), "a claim must keep to its limit");
    let mut claimed = [claims.concat(), stores.a.claim_due_turns(99, HOUR).await?].concat();
    claimed.sort_by_key(SessionKey::to_string);
    assert_eq!(claimed, sessions, "each due turn must be claimed exactly once");
    Ok(())
}

pub(super) async fn a_dead_holders_turn_comes_due(stores: &Stores, fixture: &impl StoreFixture) -> Checked {
    let (session, prefix) = (SessionKey::new("orphans", "one"), prefix_of("orphans"));
    stores.b.claim_due_turns(1, HOUR).await?;
    let dying = fixture.open().await;
    let mut lock = dying.lock(&session).await?;
    lock.write(Write { state: Some(&open_turn(now())), ..write_nothing() }).await?;
    if !fixture.kill_holders().await {
        return lock.write(Write { state: Some(&SessionState::default()), ..write_nothing() }).await;
    }
    let survivor = fixture.open().await;
    assert_eq!(next_claim(&survivor, HOUR).await?, session, "a dead holder's turn must come due");
    let listed = survivor.list_sessions(Listing { prefix: &prefix, after: None, only_open: true, most: 1 }).await?;
    assert!(matches!(&*listed, [orphan] if !orphan.is_locked), "a dead holder must not count as one: {listed:?}");
    assert!(!survivor.signal(&session, &Signal(Order::Cancel)).await?, "a dead holder must not count as reached");
    Ok(())
}

async fn next_claim(store: &dyn Store, time: Duration) -> Result<SessionKey, StoreError> {
    for _ in 0..120 {
        if let Some(session) = store.claim_due_turns(1, time).await?.pop() {
            return Ok(session);
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(StoreError::Unavailable("no turn came due".into()))
}

struct Listener(mpsc::UnboundedSender<(SessionKey, Signal)>);

impl SignalWatcher for Listener {
    fn signalled(&self, session: &SessionKey, signal: &Signal) {
        let _ = self.0.send((session.clone(), signal.clone()));
    }
}

pub(super) async fn signals_reach_the_holder_in_order(stores: &Stores) -> Checked {
    let (session, (sender, mut heard)) = (SessionKey::new("sig/nals", "é").cron_lane(), mpsc::unbounded_channel());
    let listener: Arc<dyn SignalWatcher> = Arc::new(Listener(sender));
    stores.a.watch_signals(Arc::downgrade(&listener));
    let steer = |text: String| Signal(Order::Steer { id: Fingerprint::of([&text]), text, redacted: true });
    assert!(!stores.b.signal(&session, &steer("to nobody".into())).await?, "a free session has no holder");
    let lock = stores.a.lock(&session).await?;
    let signals = [steer("nul \0 🐎".into()), steer("long ".repeat(20_000)), Signal(Order::Cancel)];
    for (n, signal) in signals.iter().enumerate() {
        assert!(stores.nth(n + 1).signal(&session, signal).await?, "a held session has a holder");
    }
    for signal in signals {
        let arrived = timeout(Duration::from_secs(5), heard.recv()).await.ok().flatten();
        assert!(arrived == Some((session.clone(), signal)), "each signal must arrive whole, once and in order");
    }
    lock.release().await;
    Ok(())
}
