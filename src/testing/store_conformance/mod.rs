//! Checks a [`Store`](crate::store::Store) against everything that the trait promises.

mod fixture;
mod locks;
mod pauses;
mod sessions;
mod turns;

use std::{sync::Arc, time::Duration};

pub use self::fixture::StoreFixture;
use self::fixture::{Checked, Stores};
use crate::host::StoreError;

/// Runs the conformance suite that this crate's own stores pass. It takes a few seconds.
///
/// Give it an empty store of its own: it writes sessions and clears all pauses. The checks of a method that has a
/// default are left out while it answers [`StoreError::Unsupported`].
///
/// ```
/// use remount::{store::MemoryStore, testing::check_store};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let store = MemoryStore::new();
/// check_store(|| async { store.clone() }).await;
/// # }
/// ```
///
/// # Panics
///
/// At the first promise that the store breaks, with a message that names it.
pub async fn check_store(fixture: impl StoreFixture) {
    let stores = Stores { a: Arc::new(fixture.open().await), b: Arc::new(fixture.open().await) };
    macro_rules! run {
        ($($check:path),* $(,)?) => {$( run(stringify!($check), Box::pin($check(&stores))).await; )*};
    }
    run!(
        sessions::an_unknown_session_is_empty,
        sessions::a_read_leaves_out_no_more_than_it_may,
        sessions::a_page_holds_the_messages_that_it_names,
        sessions::a_read_is_never_stale,
        sessions::records_come_back_unchanged,
        sessions::a_write_changes_only_what_it_names,
        sessions::clearing_comes_first_and_keeps_receipts,
        sessions::a_receipt_replaces_only_its_own_key,
        sessions::erasing_takes_the_text_out_of_every_receipt,
        sessions::a_wrong_clock_expires_no_receipt,
        sessions::an_unnamed_session_can_be_continued,
        sessions::sessions_are_apart,
        sessions::long_transcripts_stay_in_order,
        sessions::a_read_sees_whole_writes,
        sessions::a_dropped_write_applies_whole_and_at_most_once,
        pauses::pauses_are_read_in_the_order_asked,
        pauses::a_swap_needs_the_expected_record,
        pauses::one_of_concurrent_swaps_succeeds,
        pauses::a_wrong_clock_expires_no_pause,
        pauses::pauses_are_listed_and_cleared,
        locks::a_lock_excludes_only_its_session,
        locks::holders_never_overlap,
        locks::waiters_are_served_in_order,
        locks::dropping_a_lock_frees_the_session,
        locks::a_dropped_waiter_blocks_nobody,
        turns::sessions_are_listed_in_order_and_by_page,
        turns::a_listing_tells_open_turns_and_locks,
        turns::a_due_turn_is_claimed_once_and_comes_due_again,
        turns::a_wrong_clock_moves_no_due_time,
        turns::concurrent_claims_share_the_turns,
        turns::signals_reach_the_holder_in_order,
    );
    let check = turns::a_dead_holders_turn_comes_due(&stores, &fixture);
    run("turns::a_dead_holders_turn_comes_due", check).await;
    let check = locks::a_dead_holder_is_replaced_and_fenced(&stores, &fixture);
    run("locks::a_dead_holder_is_replaced_and_fenced", check).await;

    drop(stores);
    run("sessions::writes_outlive_their_handle", sessions::writes_outlive_their_handle(&fixture)).await;
}

async fn run(name: &str, check: impl Future<Output = Checked>) {
    match tokio::time::timeout(Duration::from_secs(120), check).await {
        Ok(Ok(()) | Err(StoreError::Unsupported(_))) => {}
        Ok(Err(error)) => panic!("store check {name} failed: {error}"),
        Err(_) => panic!("store check {name} hung"),
    }
}
