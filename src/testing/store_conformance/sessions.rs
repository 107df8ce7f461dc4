use std::{cell::Cell, time::Duration};

use serde_json::json;

use super::fixture::{Checked, MONTH, StoreFixture, Stores, abandon_after, in_an_hour, now, say, texts, write_nothing};
use crate::{
    host::{Page, Query, ReadFrom, Store, StoreError, StoredSession, Write},
    vocabulary::{
        Fingerprint, HarnessId, Media, Message, NativeThread, Part, Reasoning, Receipt, Role, SessionKey, SessionState,
        Signature, Timestamp, ToolCall, ToolResult, TurnId, Usage, millis,
    },
};

const AWKWARD_TEXT: &str = "nul \0 quote \" ' backslash \\ line\r\n %s {} 日本語 🐎";

fn state(model: &str) -> SessionState {
    SessionState { user_model: Some(model.into()), ..SessionState::default() }
}

fn receipt(key: &str, prompt: &str) -> Receipt {
    Receipt {
        key: Fingerprint::of([key]),
        prompt: Fingerprint::of([prompt]),
        turn: TurnId::random(),
        acted: false,
        result: None,
        expires: in_an_hour(),
    }
}

fn everything(receipt: &Receipt) -> Query {
    Query { messages: true, receipt: Some(receipt.key), ..Query::default() }
}

pub(super) async fn write_once(store: &dyn Store, session: &SessionKey, write: Write<'_>) -> Checked {
    let mut lock = store.lock(session).await?;
    lock.write(write).await?;
    lock.release().await;
    Ok(())
}

pub(super) async fn an_unknown_session_is_empty(stores: &Stores) -> Checked {
    let found = stores.a.read(&"unknown".into(), everything(&receipt("key", ""))).await?;
    assert_eq!(found, StoredSession::default(), "an unknown session must read as an empty one");
    Ok(())
}

pub(super) async fn a_read_leaves_out_no_more_than_it_may(stores: &Stores) -> Checked {
    let (session, mut state) = ("checkpoint".into(), SessionState::default());
    let append: Vec<_> = (0..6).map(|place| Message::user(place.to_string())).collect();
    state.context.read_from = 4;
    write_once(&*stores.a, &session, Write { append: &append, state: Some(&state), now: now(), ..Write::default() })
        .await?;
    for from in
        [ReadFrom::Start, ReadFrom::Checkpoint, ReadFrom::Place(1), ReadFrom::Place(6), ReadFrom::Place(usize::MAX)]
    {
        let found = stores.b.read(&session, Query { messages: true, from, ..Query::default() }).await?;
        assert!(found.skipped <= from.place(&state), "{from:?} must not skip {} messages", found.skipped);
        assert_eq!(Some(&found.messages[..]), append.get(found.skipped..), "`skipped` must count what is left out");
    }
    Ok(())
}

pub(super) async fn a_page_holds_the_messages_that_it_names(stores: &Stores) -> Checked {
    let session = "paged".into();
    let append: Vec<_> = (0..6).map(|place| Message::user(place.to_string())).collect();
    write_once(&*stores.a, &session, Write { append: &append, ..write_nothing() }).await?;
    for (before, most) in [(usize::MAX, 2), (4, 3), (2, 9), (0, 1), (3, 0), (usize::MAX, usize::MAX)] {
        let page = Page { before, most };
        let found = stores.b.read(&session, Query { messages: true, page: Some(page), ..Query::default() }).await?;
        let (given, wanted) = (found.skipped..found.skipped + found.messages.len(), page.places(append.len()));
        assert!(given.start <= wanted.start && wanted.end <= given.end, "{page:?} must not give only {given:?}");
        assert_eq!(Some(&found.messages[..]), append.get(given), "`skipped` must count what is left out");
    }
    Ok(())
}

/// Each handle reads before and after the other writes, as a store that keeps copies would notice least.
pub(super) async fn a_read_is_never_stale(stores: &Stores) -> Checked {
    let (session, mut expected) = ("stale".into(), Vec::new());
    let mut luck = fastrand::Rng::with_seed(1);
    for round in 0..80 {
        let clear = luck.usize(..4) == 0;
        // A replacement of the same length is the hardest to tell.
        let count = if clear && luck.bool() { expected.len() } else { luck.usize(..3) };
        let append: Vec<_> = (0..count).map(|at| Message::user(format!("{round} {at}"))).collect();
        write_once(stores.nth(luck.usize(..)), &session, Write { clear, append: &append, ..write_nothing() }).await?;
        expected.retain(|_| !clear);
        expected.extend(append);
        for _ in 0..luck.usize(..3) {
            let from = ReadFrom::Place(luck.usize(..=expected.len()));
            let found =
                stores.nth(luck.usize(..)).read(&session, Query { messages: true, from, ..Query::default() }).await?;
            assert!(found.skipped <= from.place(&found.state), "{from:?} must not skip {} messages", found.skipped);
            assert_eq!(Some(&found.messages[..]), expected.get(found.skipped..), "a read must see the last write");
        }
    }
    Ok(())
}

pub(super) async fn records_come_back_unchanged(stores: &Stores) -> Checked {
    let session = "records".into();
    let media = Media::new("image/png", &[0, 159, 146, 150]);
    let signature = Some(Signature { issuer: Fingerprint::of(["issuer"]), value: AWKWARD_TEXT.into() });
    // A store that parses records and writes them out again tends to lose one of these.
    let arguments = json!({"big": u64::MAX, "half": 0.5, "list": [], "map": {}, "none": null, "": AWKWARD_TEXT});
    let messages = [
        Message::new(Role::User, [Part::Text(AWKWARD_TEXT.into()), Part::Media(media.clone())]),
        Message::new(
            Role::Assistant,
            [
                Part::Reasoning(Reasoning { text: String::new(), signature }),
                Part::Call(ToolCall::new("call", "tool", arguments)),
            ],
        )
        .in_turn(&TurnId::random()),
        Message::new(Role::Tool, [Part::Result(ToolResult { media: vec![media], ..ToolResult::error("call", "no") })]),
        Message::new(Role::Assistant, []).interrupted(),
        Message::assistant("long ".repeat(200_000)),
    ];
    let mut state = state(AWKWARD_TEXT);
    state
        .threads
        .insert(HarnessId::PI, NativeThread { handle: "thread".into(), seen: 2, digest: Fingerprint::of([""]) });
    let receipt = receipt("key", "prompt");

    // Read before release: an acknowledged write is visible at once, and reading needs no lock.
    let mut lock = stores.a.lock(&session).await?;
    lock.write(Write { append: &messages, state: Some(&state), receipt: Some(&receipt), ..write_nothing() }).await?;
    let found = stores.b.read(&session, everything(&receipt)).await?;
    assert!(*found.messages == messages, "messages must come back unchanged");
    assert_eq!((&found.state, found.receipt), (&state, Some(receipt)), "state and receipt must come back unchanged");

    let only_state = StoredSession { state, ..StoredSession::default() };
    assert!(stores.b.read(&session, Query::default()).await? == only_state, "a read must give only what was asked for");
    say(&mut lock, "later").await?;
    assert_eq!(found.messages.len(), messages.len(), "a later write must not change what was read");
    lock.release().await;
    Ok(())
}

pub(super) async fn a_write_changes_only_what_it_names(stores: &Stores) -> Checked {
    let (session, receipt, hello) = ("partial".into(), receipt("key", ""), [Message::user("hello")]);
    let writes = [
        Write { state: Some(&state("first")), ..write_nothing() },
        Write { receipt: Some(&receipt), ..write_nothing() },
        Write { append: &hello, ..write_nothing() },
        Write { state: Some(&state("second")), ..write_nothing() },
        Write { append: &hello, ..write_nothing() },
        write_nothing(),
    ];
    for (n, write) in writes.into_iter().enumerate() {
        write_once(stores.nth(n), &session, write).await?;
    }
    let found = stores.a.read(&session, everything(&receipt)).await?;
    assert_eq!(
        (found.state, found.receipt),
        (state("second"), Some(receipt)),
        "a write must keep what it does not name"
    );
    assert_eq!(found.messages.len(), 2, "equal messages of different writes must both be kept");

    write_once(&*stores.a, &session, Write { state: Some(&SessionState::default()), ..write_nothing() }).await?;
    let found = stores.b.read(&session, Query::default()).await?;
    assert_eq!(found.state, SessionState::default(), "a new state must replace the old one whole");
    Ok(())
}

pub(super) async fn clearing_comes_first_and_keeps_receipts(stores: &Stores) -> Checked {
    let (session, receipt, state) = ("cleared".into(), receipt("key", ""), state("kept"));
    let mut lock = stores.a.lock(&session).await?;
    let old = [Message::user("old")];
    lock.write(Write { append: &old, state: Some(&state), receipt: Some(&receipt), ..write_nothing() }).await?;
    lock.write(Write { clear: true, append: &[Message::user("new")], ..write_nothing() }).await?;
    assert_eq!(texts(&*stores.b, &session).await?, ["new"], "a write must clear before it appends");
    assert_eq!(stores.b.read(&session, Query::default()).await?.state, state, "clearing must keep the state");

    lock.write(Write { clear: true, state: Some(&SessionState::default()), ..write_nothing() }).await?;
    let found = stores.b.read(&session, everything(&receipt)).await?;
    assert_eq!(found, StoredSession { receipt: Some(receipt), ..StoredSession::default() }, "receipts must stay");
    lock.release().await;
    Ok(())
}

pub(super) async fn a_receipt_replaces_only_its_own_key(stores: &Stores) -> Checked {
    let session = "receipts".into();
    let (first, other, second) = (receipt("key", "first"), receipt("other", ""), receipt("key", "second"));
    for receipt in [&first, &other, &second] {
        write_once(&*stores.a, &session, Write { receipt: Some(receipt), ..write_nothing() }).await?;
    }
    for kept in [second, other] {
        let found = stores.b.read(&session, everything(&kept)).await?.receipt;
        assert_eq!(found, Some(kept), "each key must have its latest receipt");
    }
    let found = stores.b.read(&session, everything(&receipt("never written", ""))).await?.receipt;
    assert_eq!(found, None, "an unknown key must have no receipt");
    Ok(())
}

pub(super) async fn erasing_takes_the_text_out_of_every_receipt(stores: &Stores) -> Checked {
    let (session, beside) = ("erased".into(), "not erased".into());
    let result = json!({
        "status": "success", "finalResponse": "reply", "tokenUsage": Usage::default(), "tags": {}, "debugTrace": [],
        "sessionId": "erased", "turnId": "turn", "replayed": false, "media": [], "messages": [Message::user("prompt")],
    });
    let result = serde_json::from_value(result).map_err(|error| StoreError::Damaged(error.to_string()))?;
    let answered = Receipt { acted: true, result: Some(result), ..receipt("", "prompt") };
    let receipts: Vec<_> =
        (0..120).map(|n| Receipt { key: Fingerprint::of([n.to_string()]), ..answered.clone() }).collect();
    write_once(&*stores.a, &beside, Write { receipt: Some(&answered), ..write_nothing() }).await?;
    let mut lock = stores.a.lock(&session).await?;
    for receipt in &receipts {
        lock.write(Write { receipt: Some(receipt), ..write_nothing() }).await?;
    }
    lock.write(Write { clear: true, ..write_nothing() }).await?;
    let found = stores.b.read(&session, everything(&receipts[0])).await?.receipt;
    assert_eq!(found.as_ref(), receipts.first(), "clearing alone must leave receipts whole");

    lock.write(Write { clear: true, erase: true, ..write_nothing() }).await?;
    lock.release().await;
    for receipt in &receipts {
        let found = stores.b.read(&session, everything(receipt)).await?.receipt;
        assert_eq!(found, Some(receipt.without_text()), "erasing must keep each receipt, without its text");
    }
    let found = stores.b.read(&beside, everything(&answered)).await?.receipt;
    assert_eq!(found, Some(answered), "erasing must not touch other sessions");
    Ok(())
}

pub(super) async fn a_wrong_clock_expires_no_receipt(stores: &Stores) -> Checked {
    let (right, behind, live) = ("right clock".into(), "clock behind".into(), receipt("key", ""));
    write_once(&*stores.a, &right, Write { receipt: Some(&live), ..write_nothing() }).await?;
    let past = Timestamp::from_millis(now().as_millis().saturating_sub(millis(MONTH)));
    let dated_back = Receipt { expires: past + Duration::from_secs(3600), ..live.clone() };
    write_once(&*stores.a, &behind, Write { receipt: Some(&dated_back), now: past, ..write_nothing() }).await?;
    for _ in 0..50 {
        write_once(&*stores.b, &"clock ahead".into(), Write { now: now() + MONTH, ..write_nothing() }).await?;
    }
    let found = stores.a.read(&right, everything(&live)).await?.receipt;
    assert_eq!(found.as_ref(), Some(&live), "a clock that is ahead must expire no receipt");
    let found = stores.a.read(&behind, everything(&live)).await?.receipt;
    let is_live = found.is_some_and(|receipt| receipt.expires > now());
    assert!(is_live, "a receipt must be live for its lifetime, also if its writer's clock is behind");
    Ok(())
}

pub(super) async fn an_unnamed_session_can_be_continued(stores: &Stores) -> Checked {
    let session = "unnamed".into();
    for (n, unnamed) in [true, true, false].into_iter().enumerate() {
        write_once(stores.nth(n), &session, Write { append: &[Message::user("hi")], unnamed, ..write_nothing() })
            .await?;
    }
    assert_eq!(texts(&*stores.b, &session).await?, ["hi"; 3], "naming a session must keep what it holds");
    Ok(())
}

pub(super) async fn sessions_are_apart(stores: &Stores) -> Checked {
    let long = "x".repeat(2000);
    let names = [("t", "s"), ("u", "s"), ("t", "S"), ("t", "s "), ("t/s", "x"), ("t", "s/x"), ("", ""), ("t", "*")];
    let more = [("t", "s\0a"), ("t", "s\0b"), ("t", "../s"), ("t", AWKWARD_TEXT), ("t", &long), (&long, "s")];
    let mut sessions: Vec<_> = names.into_iter().chain(more).map(|(tenant, id)| SessionKey::new(tenant, id)).collect();
    sessions.push(SessionKey::new("t", "s").cron_lane());

    let mut held = Vec::new();
    for session in &sessions {
        let name = session.to_string();
        let (append, state, receipt) = ([Message::user(&name)], state(&name), receipt("same key", &name));
        let mut lock = stores.a.lock(session).await?;
        lock.write(Write { append: &append, state: Some(&state), receipt: Some(&receipt), ..write_nothing() }).await?;
        held.push((
            lock,
            StoredSession { skipped: 0, state, messages: append.to_vec().into(), receipt: Some(receipt) },
        ));
    }
    for (session, (lock, written)) in sessions.iter().zip(held) {
        let found = stores.b.read(session, everything(&receipt("same key", ""))).await?;
        assert_eq!(found, written, "sessions with different keys must share nothing");
        lock.release().await;
    }
    Ok(())
}

pub(super) async fn long_transcripts_stay_in_order(stores: &Stores) -> Checked {
    let session = "long".into();
    let numbers: Vec<_> = (0..10_010).map(|n| n.to_string()).collect();
    for chunk in numbers.chunks(10_000) {
        let append: Vec<_> = chunk.iter().map(Message::user).collect();
        write_once(&*stores.a, &session, Write { append: &append, ..write_nothing() }).await?;
    }
    assert!(texts(&*stores.b, &session).await? == numbers, "a transcript must come back whole, oldest first");
    Ok(())
}

pub(super) async fn a_read_sees_whole_writes(stores: &Stores) -> Checked {
    let (session, done) = ("atomic".into(), Cell::new(false));
    let writer = async {
        let mut lock = stores.a.lock(&session).await?;
        for round in (0..30).map(|round| round.to_string()) {
            let (append, state, receipt) = (vec![Message::user(&round); 3], state(&round), receipt("key", &round));
            let write = Write { append: &append, state: Some(&state), receipt: Some(&receipt), ..write_nothing() };
            lock.write(Write { clear: true, ..write }).await?;
            tokio::task::yield_now().await;
        }
        lock.release().await;
        done.set(true);
        Ok(())
    };
    let reader = async {
        while !done.get() {
            let found = stores.b.read(&session, everything(&receipt("key", ""))).await?;
            let round = found.state.user_model.as_ref();
            let messages = round.map(|round| vec![Message::user(round); 3]).unwrap_or_default();
            let expected = (&messages, round.map(|round| Fingerprint::of([round])));
            let found = (&*found.messages, found.receipt.map(|receipt| receipt.prompt));
            assert_eq!(found, expected, "a read must see all of a write or none of it");
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    tokio::try_join!(writer, reader).map(drop)
}

pub(super) async fn a_dropped_write_applies_whole_and_at_most_once(stores: &Stores) -> Checked {
    for polls in 0..5 {
        let session = format!("dropped write {polls}").into();
        let pair = [Message::user("call"), Message::user("result")];
        let mut lock = stores.a.lock(&session).await?;
        let finished =
            abandon_after(polls, lock.write(Write { append: &pair, ..write_nothing() })).await.transpose()?;
        say(&mut lock, "next").await?;
        lock.release().await;

        let found = texts(&*stores.b, &session).await?;
        assert!(
            found == ["call", "result", "next"] || (finished.is_none() && found == ["next"]),
            "a dropped write must apply once, whole and before the next, or not at all; found {found:?}"
        );
    }
    Ok(())
}

pub(super) async fn writes_outlive_their_handle(fixture: &impl StoreFixture) -> Checked {
    let session = "durable".into();
    write_once(&fixture.open().await, &session, Write { append: &[Message::user("kept")], ..write_nothing() }).await?;
    assert_eq!(texts(&fixture.open().await, &session).await?, ["kept"], "a write must outlive the handle that made it");
    Ok(())
}
