use futures::future::try_join_all;

use super::fixture::{Checked, MONTH, Stores, in_an_hour, now};
use crate::vocabulary::{Fingerprint, ModelRef, Party, Pause, PauseKey, PauseScope, Reason, Visit, Visitor};

fn key(name: &str) -> PauseKey {
    PauseKey(Fingerprint::of([name]))
}

/// It has every field, since a store that drops or rounds one would refuse each swap from it.
fn pause(failures: u32) -> Pause {
    let visitor = Visitor::of(&"session".into());
    let under_way =
        Visit { id: u32::MAX, started: now(), by: visitor, failed: false, answered: None, after_a_result: true };
    Pause {
        scope: PauseScope::KeyOnModel,
        model: ModelRef::new("provider".into(), "model"),
        profile: Some("provider:main".into()),
        reason: Reason::RateLimit,
        since: now(),
        until: Some(in_an_hour()),
        failures,
        probing_until: Some(in_an_hour()),
        stated_until: Some(in_an_hour()),
        only_for: Some(Party::Session(visitor)),
        visits: vec![under_way, Visit { id: 0, failed: true, answered: Some(now()), ..under_way }],
        expires: in_an_hour(),
    }
}

pub(super) async fn pauses_are_read_in_the_order_asked(stores: &Stores) -> Checked {
    let (one, two) = (pause(1), pause(2));
    stores.a.swap_pause(key("one"), None, Some(&one), now()).await?;
    stores.a.swap_pause(key("two"), None, Some(&two), now()).await?;
    let found = stores.b.pauses(&["two", "absent", "one", "two"].map(key)).await?;
    assert_eq!(found, [Some(two.clone()), None, Some(one), Some(two)], "each key must get its pause, in order");
    assert_eq!(stores.b.pauses(&[key("absent")]).await?, [None], "an unknown key must have no pause");
    assert_eq!(stores.b.pauses(&[]).await?, [], "no keys must give no pauses");
    Ok(())
}

pub(super) async fn a_swap_needs_the_expected_record(stores: &Stores) -> Checked {
    let (key, one, two) = (key("swapped"), &pause(1), &pause(2));
    let steps = [
        (None, None),
        (Some(one), Some(two)),
        (None, Some(one)),
        (None, Some(one)),
        (Some(two), None),
        (Some(one), Some(one)),
        (Some(one), Some(two)),
        (Some(one), Some(two)),
        (Some(two), None),
        (Some(two), None),
    ];
    let mut current = None;
    for (n, (expected, new)) in steps.into_iter().enumerate() {
        let swapped = stores.nth(n).swap_pause(key, expected, new, now()).await?;
        assert_eq!(swapped, expected == current, "a swap must succeed exactly when it expects what is there");
        current = if swapped { new } else { current };
        let found = stores.nth(n + 1).pauses(&[key]).await?;
        assert_eq!(found, [current.cloned()], "a swap must change the pause exactly when it says so");
    }
    Ok(())
}

pub(super) async fn one_of_concurrent_swaps_succeeds(stores: &Stores) -> Checked {
    let mut current = None;
    for round in 0..5 {
        let new = pause(round);
        let swaps = (0..16).map(|n| stores.nth(n).swap_pause(key("contended"), current.as_ref(), Some(&new), now()));
        let winners = try_join_all(swaps).await?.into_iter().filter(|swapped| *swapped).count();
        assert_eq!(winners, 1, "of concurrent swaps that expect the same record, one must succeed");
        current = Some(new);
    }
    Ok(())
}

pub(super) async fn a_wrong_clock_expires_no_pause(stores: &Stores) -> Checked {
    let live = pause(1);
    stores.a.swap_pause(key("live"), None, Some(&live), now()).await?;
    let ahead = Pause { expires: in_an_hour() + MONTH, ..pause(1) };
    for n in 0..20 {
        stores.b.swap_pause(key(&format!("ahead {n}")), None, Some(&ahead), now() + MONTH).await?;
    }
    assert_eq!(stores.a.pauses(&[key("live")]).await?, [Some(live)], "a clock that is ahead must expire no pause");
    Ok(())
}

pub(super) async fn pauses_are_listed_and_cleared(stores: &Stores) -> Checked {
    stores.a.clear_pauses().await?;
    assert_eq!(stores.b.all_pauses().await?, [], "clearing must remove every pause");
    let pauses: Vec<_> = (0..50).map(pause).collect();
    for pause in &pauses {
        stores.a.swap_pause(key(&pause.failures.to_string()), None, Some(pause), now()).await?;
    }
    let mut listed = stores.b.all_pauses().await?;
    listed.sort_by_key(|pause| pause.failures);
    assert_eq!(listed, pauses, "every live pause must be listed once");

    stores.b.clear_pauses().await?;
    assert_eq!(stores.a.pauses(&[key("0")]).await?, [None], "a cleared pause must be gone");
    assert_eq!(stores.a.all_pauses().await?, [], "clearing must remove every pause");
    Ok(())
}
