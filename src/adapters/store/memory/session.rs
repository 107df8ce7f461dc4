use std::{collections::HashMap, sync::Arc};

use super::size;
use crate::vocabulary::{Fingerprint, Message, Receipt, SessionKey, SessionState, Timestamp};

/// When a receipt expires on the store's clock, and a number that sets apart those that expire together.
pub(super) type Expiry = (Timestamp, u64);

/// A session's node in the store's table, with its links and its slot.
const SESSION_BYTES: usize = size_of::<Session>() + size_of::<SessionKey>() + 80;
/// A receipt's entries in two tables, which are about half full.
const RECEIPT_BYTES: usize = 2 * (size_of::<Receipt>() + 2 * size_of::<Expiry>() + size_of::<SessionKey>());

/// One session's records, and a running count of their size.
#[derive(Default)]
pub(super) struct Session {
    /// `None` stands for the default, which most sessions keep. It is most of an entry's size.
    state: Option<Box<SessionState>>,
    messages: Arc<Vec<Message>>,
    receipts: HashMap<Fingerprint, (Receipt, Expiry)>,
    message_bytes: usize,
    result_bytes: usize,
}

impl Session {
    pub(super) fn state(&self) -> SessionState {
        self.state.as_deref().cloned().unwrap_or_default()
    }

    pub(super) fn has_state(&self) -> bool {
        self.state.is_some()
    }

    pub(super) fn has_open_turn(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.turn_due().is_some())
    }

    pub(super) fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    pub(super) fn receipt(&self, key: Fingerprint) -> Option<&(Receipt, Expiry)> {
        self.receipts.get(&key)
    }

    pub(super) fn has_receipts(&self) -> bool {
        !self.receipts.is_empty()
    }

    /// Whether it holds anything but bare idempotency keys.
    pub(super) fn has_content(&self) -> bool {
        !self.messages.is_empty() || self.result_bytes > 0 || self.has_state()
    }

    pub(super) fn bytes(&self) -> usize {
        let receipts = self.receipts.len() * RECEIPT_BYTES + self.result_bytes;
        SESSION_BYTES + self.state.as_deref().map_or(0, size::of_state) + self.message_bytes + receipts
    }

    pub(super) fn set_state(&mut self, state: &SessionState) {
        self.state = (*state != SessionState::default()).then(|| Box::new(state.clone()));
    }

    pub(super) fn take_state(&mut self) -> SessionState {
        self.state.take().map(|state| *state).unwrap_or_default()
    }

    pub(super) fn clear_messages(&mut self) {
        (self.messages, self.message_bytes) = Default::default();
    }

    pub(super) fn append(&mut self, messages: &[Message]) {
        if !messages.is_empty() {
            // This copies the list only if a reader still holds it.
            Arc::make_mut(&mut self.messages).extend_from_slice(messages);
            self.message_bytes += size::of_messages(messages);
        }
    }

    /// Returns the expiry of the receipt that this one replaces.
    pub(super) fn put_receipt(&mut self, receipt: &Receipt, expiry: Expiry) -> Option<Expiry> {
        let replaced = self.remove_receipt(receipt.key);
        self.result_bytes += receipt.result.as_deref().map_or(0, size::of_result);
        self.receipts.insert(receipt.key, (receipt.clone(), expiry));
        replaced
    }

    pub(super) fn remove_receipt(&mut self, key: Fingerprint) -> Option<Expiry> {
        let (receipt, expiry) = self.receipts.remove(&key)?;
        self.result_bytes -= receipt.result.as_deref().map_or(0, size::of_result);
        if self.receipts.len() * 4 < self.receipts.capacity() {
            self.receipts.shrink_to_fit();
        }
        Some(expiry)
    }

    pub(super) fn erase_receipts(&mut self) {
        self.receipts.values_mut().for_each(|(receipt, _)| *receipt = receipt.without_text());
        self.result_bytes = 0;
    }
}
