//! A harness's native thread: a cache of the view, bound to the session.

use std::sync::Arc;

use super::state::{AttemptState, Bindings};
use crate::vocabulary::{Failure, Fingerprint, Message, NativeThread};

/// A native thread that can be resumed. See [`Attempt::resume_thread`](crate::harness::Attempt::resume_thread).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Resumed {
    /// What the harness gave to [`Attempt::bind_thread`](crate::harness::Attempt::bind_thread).
    pub handle: String,
    /// The end of [`Attempt::messages`](crate::harness::Attempt::messages) that the thread has not seen.
    pub missed: Vec<Message>,
}

/// Unbinds the harness's thread, durably, and returns it if it still mirrors the transcript.
pub(crate) async fn resume(attempt: &Arc<AttemptState>) -> Result<Option<Resumed>, Failure> {
    let (turn, harness) = (attempt.life.setup.turn.clone(), attempt.plan().observability().harness.clone());
    attempt.requests.note_own_thread();
    if attempt.plan().safe_mode || !turn.journal.read_session(|it| it.threads.contains_key(&harness)) {
        return Ok(None);
    }
    let unbind = async move {
        let thread = turn.journal.change_session(|session| session.threads.remove(&harness));
        turn.journal.store().await.map(|()| thread)
    };
    let thread = attempt.life.journalled(Box::pin(unbind)).await?;
    let transcript = transcript(attempt);
    Ok(thread.and_then(|thread| {
        let (seen, missed) = transcript.split_at_checked(thread.seen)?;
        let mirrors = !missed.is_empty() && digest(seen) == thread.digest;
        mirrors.then(|| Resumed { handle: thread.handle, missed: attempt.plan().transcript().project(missed) })
    }))
}

/// Puts what the harness asked to bind into the session's state. The reply must be in the journal.
pub(crate) fn keep_bindings(attempt: &AttemptState) {
    let (journal, Bindings { thread, pin }) = (&attempt.turn().journal, attempt.take_bindings());
    if let Some(handle) = thread.filter(|_| !attempt.plan().safe_mode) {
        let transcript = transcript(attempt);
        let thread = NativeThread { handle, seen: transcript.len(), digest: digest(&transcript) };
        let harness = attempt.plan().observability().harness.clone();
        journal.change_session(|session| session.threads.insert(harness, thread));
    }
    if pin.is_some() {
        journal.change_session(|session| session.pin = pin);
    }
}

fn transcript(attempt: &AttemptState) -> Vec<Message> {
    let view = attempt.requests.view();
    attempt.turn().journal.read(|own| view.of(own).cloned().collect())
}

/// A mismatch only costs a new thread, so the digest need not be stable between builds.
fn digest(messages: &[Message]) -> Fingerprint {
    Fingerprint::of(
        messages.iter().map(|message| serde_json::to_vec(&(message.role(), message.parts())).unwrap_or_default()),
    )
}
