//! Takes a turn's session, and reads it.

use std::{convert::Infallible, ops::Range, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::request::ResolvedRequest;
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::{Page, Query, ReadFrom, SessionLock, StoreError, StoredSession},
    policy::{History, RECEIPT_TTL},
    runtime::{core::Core, queue::Ticket},
    vocabulary::{Fingerprint, Message, Receipt, Role, SessionKey, TurnId},
};

/// How long a keyed turn waits before it first reads its receipt, and then between readings.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const NEXT_LOOK: Duration = Duration::from_secs(RECEIPT_TTL.as_secs() / 5);

/// Waits behind this process's turns, and then behind other processes'.
///
/// With the lock comes the receipt under the turn's key, as last seen while waiting.
pub(super) async fn take_session(
    core: &Core,
    request: &ResolvedRequest,
    ticket: &mut Ticket,
) -> Result<(Box<dyn SessionLock>, Option<Receipt>), StoreError> {
    let lock = async {
        ticket.wait().await;
        core.store().lock(request.policy().session()).await
    };
    let mut seen = None;
    let lock = match request.idempotency_key {
        None => lock.await,
        Some(key) => tokio::select! {
            biased;
            lock = lock => lock,
            Err(error) = Box::pin(watch_receipt(core, request, key, &mut seen)) => Err(error),
        },
    }?;
    Ok((lock, seen))
}

/// A repeat can wait behind other turns until the store has let its receipt go, and would then look new.
async fn watch_receipt(
    core: &Core,
    request: &ResolvedRequest,
    key: Fingerprint,
    seen: &mut Option<Receipt>,
) -> Result<Infallible, StoreError> {
    sleep(FIRST_LOOK).await;
    loop {
        let read = core.store().read(request.policy().session(), Query { receipt: Some(key), ..Query::default() });
        if let Some(receipt) = within(STORE_TIMEOUT, read).await?.receipt {
            *seen = Some(receipt);
        }
        sleep(NEXT_LOOK).await;
    }
}

/// The session, with the history that this request's model is to see, from its checkpoint on.
pub(super) async fn read_session(
    core: &Core,
    request: &ResolvedRequest,
    receipt: Option<Fingerprint>,
) -> Result<StoredSession, StoreError> {
    let stored = read(core, request, receipt, ReadFrom::Checkpoint).await?;
    // A retry goes on from the messages of the turn that failed, wherever they are.
    match &stored.receipt {
        Some(earlier) if stored.skipped > 0 && !earlier.acted && earlier.result.is_none() => {
            read(core, request, receipt, ReadFrom::Start).await
        }
        _ => Ok(stored),
    }
}

/// At least these places of the transcript, and none after them.
pub(super) async fn read_history(
    core: &Core,
    request: &ResolvedRequest,
    Range { start, end }: Range<usize>,
) -> Result<History, StoreError> {
    let StoredSession { mut messages, skipped, .. } = read(core, request, None, ReadFrom::Place(start)).await?;
    if let Some(wanted) = messages.get(..end.saturating_sub(skipped)).filter(|wanted| wanted.len() < messages.len()) {
        messages = Arc::new(wanted.to_vec());
    }
    Ok(History { base: skipped, messages })
}

/// The transcript from the prompt of the turn `question` on.
pub(super) async fn read_turn(core: &Core, session: &SessionKey, question: &TurnId) -> Result<History, StoreError> {
    let mut page = Page { before: usize::MAX, most: 256 };
    loop {
        let read = core.store().read(session, Query { messages: true, page: Some(page), ..Query::default() });
        let StoredSession { messages, skipped, .. } = within(STORE_TIMEOUT, read).await?;
        let is_own = |message: &Message| message.question() == Some(question);
        // The turn's other user messages are steering, and have a note.
        let is_prompt = |message: &Message| is_own(message) && message.role() == Role::User && message.note().is_none();
        match messages.iter().position(is_prompt) {
            Some(at) => return Ok(History { base: skipped + at, messages: Arc::new(messages[at..].to_vec()) }),
            None if skipped > 0 && page.most < usize::MAX => page.most = page.most.saturating_mul(8),
            None => return Err(StoreError::Damaged(format!("the prompt of the turn {question} is gone"))),
        }
    }
}

async fn read(
    core: &Core,
    request: &ResolvedRequest,
    receipt: Option<Fingerprint>,
    from: ReadFrom,
) -> Result<StoredSession, StoreError> {
    let query = Query { messages: request.uses_stored_history(), receipt, from, page: None };
    let mut stored = within(STORE_TIMEOUT, core.store().read(request.policy().session(), query)).await?;
    if !query.messages {
        (stored.messages, stored.skipped) = (request.supplied_history.clone().unwrap_or_default(), 0);
    } else if stored.skipped > from.place(&stored.state) {
        return Err(StoreError::Damaged("it left out messages that were asked for".into()));
    }
    Ok(stored)
}
