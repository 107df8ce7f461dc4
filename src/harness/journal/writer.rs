//! The session's lock, through which a turn's writes go one at a time.

use super::{messages::TranscriptChange, session::StateChange};
use crate::{
    harness::store_calls::{STORE_TIMEOUT, release, within},
    host::{SessionLock, StoreError, Write},
    vocabulary::{Clock, Failure},
};

pub(super) struct Writer {
    /// `None` once it is released.
    lock: Option<Box<dyn SessionLock>>,
    session_is_unnamed: bool,
    clock: Clock,
    failure: Option<Failure>,
}

impl Writer {
    pub(super) fn new(lock: Box<dyn SessionLock>, session_is_unnamed: bool, clock: Clock) -> Self {
        Self { lock: Some(lock), session_is_unnamed, clock, failure: None }
    }

    /// `Err` once a write has failed.
    pub(super) fn check(&self) -> Result<(), Failure> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) async fn write(&mut self, transcript: &TranscriptChange, session: &StateChange) -> Result<(), Failure> {
        let lock = self.lock.as_mut().ok_or(StoreError::LockLost)?;
        let write = Write {
            clear: transcript.clear,
            erase: false,
            append: &transcript.append,
            state: session.state.as_deref(),
            receipt: session.receipt.as_ref(),
            now: self.clock.now(),
            unnamed: self.session_is_unnamed,
        };
        within(STORE_TIMEOUT, lock.write(write)).await.map_err(|error| self.failure.insert(error.into()).clone())
    }

    pub(super) async fn release(&mut self) {
        if let Some(lock) = self.lock.take() {
            release(lock).await;
        }
    }
}
