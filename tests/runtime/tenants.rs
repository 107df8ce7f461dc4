//! Listing, paging and erasing.

use remount::{Reason, SessionId, SessionKey, TurnRequest, Verdict, testing::Script};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_tenant_pages_through_its_own_sessions_and_open_turns() {
    let rig = Rig::new(&["a"]);
    rig.on("a", [exec()]);
    let runtime = rig.builder().tool_guard(async |_| Verdict::Ask).build().unwrap();
    let ids: Vec<SessionId> = (1000..1450).map(|n| n.to_string().into()).collect();
    for (tenant, id) in ids.iter().map(|id| ("acme", id)).chain([("acme2", &ids[0]), ("acm", &ids[0])]) {
        runtime.run(TurnRequest::new("go").tenant(tenant).session(id)).await.unwrap();
    }
    let acme = runtime.tenant("acme");
    let (first, rest) = (acme.sessions(None, 300).await.unwrap(), acme.sessions(Some(&ids[299]), 300).await.unwrap());
    assert_eq!(first.into_iter().chain(rest).map(|session| session.id).collect::<Vec<_>>(), ids);
    let open = acme.open_turns(Some(&SessionKey::new("acme", &ids[9])), 250).await.unwrap();
    assert_eq!(open.iter().map(|turn| turn.session.id().clone()).collect::<Vec<_>>(), ids[10..260]);
    assert_eq!(runtime.open_turns(None, usize::MAX).await.unwrap().len(), 452);
}

#[tokio::test(start_paused = true)]
async fn a_transcript_is_paged_backwards_and_its_messages_have_times() {
    let runtime = Rig::new(&["a"]).runtime();
    for n in 0..5 {
        runtime.run(ask(&n.to_string())).await.unwrap();
        sleep(SECOND * 60).await;
    }
    let session = runtime.session("s");
    let (newest, all) = (session.page(None, 4).await.unwrap(), session.history().await.unwrap());
    let oldest = session.page(Some(newest.start), 99).await.unwrap();
    assert_eq!((newest.start, oldest.start, [oldest.messages, newest.messages].concat()), (6, 0, all.clone()));
    assert_eq!(all[9].time().unwrap().since(all[0].time().unwrap()).as_secs(), 240);
}

#[tokio::test(start_paused = true)]
async fn erasing_a_tenant_stops_its_turns_and_leaves_its_neighbours() {
    let rig = Rig::new(&["a"]);
    let runtime = rig.runtime();
    for request in [ask("hi").tenant("acme"), ask("hi").tenant("acme").session("cron only").cron(), ask("hi")] {
        runtime.run(request).await.unwrap();
    }
    rig.on("a", [Script::new().stall()]);
    let running = runtime.stream(ask("hi").tenant("acme").session("busy")).unwrap();
    sleep(SECOND).await;
    assert_eq!(runtime.tenant("acme").erase().await.unwrap(), 2);
    assert_eq!(running.result().await.stop_reason, Some(Reason::Cancelled));
    assert_eq!((runtime.tenant("acme").sessions(None, 9).await.unwrap(), stored(&runtime).await.len()), (vec![], 2));
    assert!(rig.pi.resets().iter().any(|session| session.is_cron() && *session.id() == "cron only"));
}
