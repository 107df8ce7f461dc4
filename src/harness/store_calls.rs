//! Bounds calls to the host's store.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::sleep;

use super::race::race;
use crate::host::{SessionLock, StoreError};

/// A store that takes longer than this to answer is taken to be down.
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(30);

/// The store's answer, or an error if it gives none within `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    match race(AssertUnwindSafe(call).catch_unwind(), || sleep(limit)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(_)) => Err(StoreError::Unavailable("it panicked".into())),
        Err(()) => Err(StoreError::Unavailable(format!("no answer within {limit:?}").into())),
    }
}

pub(crate) async fn release(lock: Box<dyn SessionLock>) {
    // A lock that is dropped here still frees itself, only later.
    let _ = within(STORE_TIMEOUT, lock.release().map(Ok)).await;
}
