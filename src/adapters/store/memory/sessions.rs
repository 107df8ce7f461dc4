//! The sessions, their queues and their eviction.
//!
//! Eviction takes the oldest session of a [`List`]. One that is locked or has an open turn moves to
//! [`List::Spared`] until that ends, and one with a receipt to [`List::Keyed`] until its last receipt expires. Either
//! then returns as the oldest of its list. So no operation has to search past the sessions that are spared.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use super::{
    lists::{List, Lists},
    open_turns::OpenTurns,
    session::{Expiry, Session},
};
use crate::{
    host::{Eviction, ListedSession, Listing, Query, Retention, StoredSession, Write},
    vocabulary::{Clock, Fingerprint, Message, SessionKey, Timestamp},
};

/// How many expired records of a kind one write removes. It adds at most one, so removal keeps ahead.
pub(super) const EVICTION_STEPS: usize = 8;

pub(super) struct Sessions {
    pub(super) retention: Retention,
    pub(super) max_bytes: usize,
    /// It never follows the system's clock, so a jump of that expires nothing.
    clock: Clock,
    /// Least recently written first.
    entries: Lists<Entry>,
    bytes: Bytes,
    expiries: BTreeMap<Expiry, (SessionKey, Fingerprint)>,
    receipts_written: u64,
    queues: HashMap<SessionKey, Queue>,
    open_turns: OpenTurns,
    /// Not yet reported.
    evictions: Vec<Eviction>,
    /// Stands for every empty transcript, to save allocating one.
    no_messages: Arc<Vec<Message>>,
}

#[derive(Default)]
struct Entry {
    session: Session,
    named: bool,
    written: Timestamp,
}

/// The two kinds are counted apart, so that unnamed sessions never cost a named one its room.
#[derive(Default)]
struct Bytes {
    named: usize,
    unnamed: usize,
}

/// The holder and the waiters of one session. Tokio's mutex serves them in order.
#[derive(Default)]
struct Queue {
    mutex: Arc<tokio::sync::Mutex<()>>,
    length: usize,
}

impl Sessions {
    pub(super) fn new(retention: Retention, max_bytes: usize, clock: Clock) -> Self {
        Self {
            retention,
            max_bytes,
            clock,
            entries: Lists::default(),
            bytes: Bytes::default(),
            expiries: BTreeMap::new(),
            receipts_written: 0,
            queues: HashMap::new(),
            open_turns: OpenTurns::default(),
            evictions: Vec::new(),
            no_messages: Arc::default(),
        }
    }

    pub(super) fn join_queue(&mut self, key: &SessionKey) -> Arc<tokio::sync::Mutex<()>> {
        let queue = self.queues.entry(key.clone()).or_default();
        queue.length += 1;
        queue.mutex.clone()
    }

    pub(super) fn leave_queue(&mut self, key: &SessionKey) {
        if let Some((key, mut queue)) = self.queues.remove_entry(key)
            && queue.length > 1
        {
            queue.length -= 1;
            self.queues.insert(key, queue);
        } else if self.entries.is_in(List::Spared, key) {
            self.stop_sparing(key);
            self.evict(self.clock.now());
        }
    }

    pub(super) fn read(&self, key: &SessionKey, query: Query) -> StoredSession {
        let session = self.entries.get(key).map(|entry| &entry.session);
        let receipt = query.receipt.and_then(|key| session?.receipt(key)).map(|(receipt, (expires, _))| {
            receipt.clone().with_remaining(expires.since(self.clock.now()), self.clock.synchronized().now())
        });
        let state = session.map(Session::state).unwrap_or_default();
        let all = session.filter(|_| query.messages).map_or(&self.no_messages, Session::messages);
        let places = query.page.map_or(query.from.place(&state).min(all.len())..all.len(), |it| it.places(all.len()));
        let skipped = places.start;
        // A reader that shared a long transcript would make the next write copy all of it.
        let messages = if places.len() == all.len() { all.clone() } else { Arc::new(all[places].to_vec()) };
        StoredSession { state, messages, skipped, receipt }
    }

    pub(super) fn is_locked(&self, key: &SessionKey) -> bool {
        self.queues.contains_key(key)
    }

    pub(super) fn list(&self, listing: Listing<'_>) -> Vec<ListedSession> {
        let after = listing.after.map(SessionKey::to_string);
        // Only the first names are kept, so a page takes one pass and no memory beyond its own.
        let mut first = BTreeMap::new();
        for (key, entry) in self.entries.iter() {
            let session = &entry.session;
            if (session.messages().is_empty() && !session.has_state())
                || (listing.only_open && !session.has_open_turn())
            {
                continue;
            }
            let name = key.to_string();
            if name.starts_with(listing.prefix) && after.as_ref().is_none_or(|after| name > *after) {
                first.insert(name, (key, entry));
                if first.len() > listing.most {
                    first.pop_last();
                }
            }
        }
        let listed = |(key, entry): (&SessionKey, &Entry)| {
            let idle = self.clock.now().since(entry.written);
            ListedSession::new(key.clone(), entry.session.state(), idle, self.is_locked(key))
        };
        first.into_values().map(listed).collect()
    }

    pub(super) fn claim_due_turns(&mut self, most: usize, time: Duration) -> Vec<SessionKey> {
        let now = self.clock.now();
        let claimed: Vec<_> = self.open_turns.due(now).filter(|key| !self.is_locked(key)).take(most).cloned().collect();
        claimed.iter().for_each(|key| self.open_turns.set(key, Some(now + time)));
        claimed
    }

    /// False if what cannot be evicted leaves no room for more sessions of this kind.
    pub(super) fn make_room(&mut self, named: bool) -> bool {
        if *self.bytes.of_kind(named) > self.max_bytes {
            self.evict(self.clock.now());
        }
        *self.bytes.of_kind(named) <= self.max_bytes
    }

    pub(super) fn write(&mut self, key: &SessionKey, write: Write<'_>) {
        let now = self.clock.now();
        let mut entry = self.take(key).unwrap_or_default();
        entry.named |= !write.unnamed;
        entry.written = now;
        if write.clear {
            entry.session.clear_messages();
        }
        if write.erase {
            entry.session.erase_receipts();
        }
        entry.session.append(write.append);
        if let Some(state) = write.state {
            entry.session.set_state(state);
            self.open_turns.set(key, state.turn_due().map(|due| now + due.since(write.now)));
        }
        if let Some(receipt) = write.receipt {
            self.receipts_written += 1;
            let expiry = (now + receipt.expires.since(write.now), self.receipts_written);
            if let Some(replaced) = entry.session.put_receipt(receipt, expiry) {
                self.expiries.remove(&replaced);
            }
            self.expiries.insert(expiry, (key.clone(), receipt.key));
        }
        self.put(key, entry.own_list(), entry);
        self.evict(now);
    }

    pub(super) fn take_evictions(&mut self) -> Vec<Eviction> {
        std::mem::take(&mut self.evictions)
    }

    fn evict(&mut self, now: Timestamp) {
        for _ in 0..EVICTION_STEPS {
            if !self.expire_receipt(now) {
                break;
            }
        }
        for _ in 0..EVICTION_STEPS {
            let Some(list) = self.list_past_retention(now) else { break };
            self.evict_oldest(list);
        }
        while self.bytes.named + self.bytes.unnamed > self.max_bytes {
            if !self.expire_receipt(now) {
                let Some(list) = self.list_to_make_room_in() else { break };
                self.evict_oldest(list);
            }
        }
    }

    fn list_past_retention(&self, now: Timestamp) -> Option<List> {
        let Retention { max_idle, max_sessions, unnamed_only } = self.retention;
        let limited: &[List] = if unnamed_only { &[List::Unnamed] } else { &[List::Unnamed, List::Named] };
        let count: usize = limited.iter().map(|list| self.entries.len(*list)).sum();
        let too_many = max_sessions.is_some_and(|max| count > max);
        let must_go = |entry: &Entry| too_many || max_idle.is_some_and(|max| now.since(entry.written) > max);
        limited.iter().copied().find(|list| self.entries.oldest(*list).is_some_and(|(_, entry)| must_go(entry)))
    }

    fn list_to_make_room_in(&self) -> Option<List> {
        let all = [List::Unnamed, List::Named, List::Keyed];
        let allowed = if self.bytes.named > self.max_bytes { &all[..] } else { &[List::Unnamed] };
        allowed.iter().copied().find(|list| self.entries.len(*list) > 0)
    }

    fn evict_oldest(&mut self, list: List) {
        let Some(key) = self.entries.oldest(list).map(|(key, _)| key.clone()) else { return };
        let Some(mut entry) = self.take(&key) else { return };
        if self.is_locked(&key) || entry.session.has_open_turn() {
            return self.put(&key, List::Spared, entry);
        } else if entry.session.has_receipts() && list != List::Keyed {
            return self.put(&key, List::Keyed, entry);
        }
        if entry.session.has_content() {
            self.evictions.push(Eviction::new(key.clone(), entry.named, entry.session.take_state()));
        }
        // The bare keys stay, and still stop a repeat from running a tool twice.
        if entry.session.has_receipts() {
            entry.session.clear_messages();
            entry.session.erase_receipts();
            self.put(&key, List::Spared, entry);
        }
    }

    /// Removes the receipt that expired first. False if all are live.
    fn expire_receipt(&mut self, now: Timestamp) -> bool {
        let Some(first) = self.expiries.first_entry().filter(|first| first.key().0 <= now) else { return false };
        let (key, receipt) = first.remove();
        let Some((list, entry)) = self.entries.get_mut(&key) else { return true };
        let before = entry.session.bytes();
        entry.session.remove_receipt(receipt);
        *self.bytes.of_kind(entry.named) -= before - entry.session.bytes();
        if entry.is_empty() {
            self.take(&key);
        } else if !entry.session.has_receipts() && list != entry.own_list() {
            self.stop_sparing(&key);
        }
        true
    }

    fn stop_sparing(&mut self, key: &SessionKey) {
        if let Some(entry) = self.take(key) {
            let list = entry.own_list();
            self.put(key, list, entry);
            self.entries.make_oldest(list, key);
        }
    }

    /// Takes a session out of the table and the count of bytes.
    fn take(&mut self, key: &SessionKey) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        *self.bytes.of_kind(entry.named) -= entry.bytes(key);
        Some(entry)
    }

    /// Puts a session back, as the newest of `list`. An empty one is dropped.
    fn put(&mut self, key: &SessionKey, list: List, entry: Entry) {
        if !entry.is_empty() {
            *self.bytes.of_kind(entry.named) += entry.bytes(key);
            self.entries.push(list, key.clone(), entry);
        }
    }
}

impl Entry {
    fn own_list(&self) -> List {
        if self.named { List::Named } else { List::Unnamed }
    }

    fn is_empty(&self) -> bool {
        !self.session.has_content() && !self.session.has_receipts()
    }

    fn bytes(&self, key: &SessionKey) -> usize {
        self.session.bytes() + key.tenant().as_str().len() + key.id().as_str().len()
    }
}

impl Bytes {
    fn of_kind(&mut self, named: bool) -> &mut usize {
        if named { &mut self.named } else { &mut self.unnamed }
    }
}
