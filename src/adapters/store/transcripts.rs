//! Keeps the ends of recent transcripts as they were parsed, so that a turn need not read its history again.
//!
//! A copy is used only if the database names its version in the very read that it answers. So it may be
//! missing, but is never stale, whoever else writes and whatever the database has lost.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::memory::size;
use crate::{
    host::{Eviction, Write},
    vocabulary::{Message, OpenState},
};

const MOST_BYTES: usize = 64 << 20;
/// One session may not push out all the others.
const MOST_BYTES_OF_ONE: usize = MOST_BYTES / 8;
/// About what an entry takes beside its messages and its session's name.
const ENTRY_BYTES: usize = 256;

/// Stands for one whole transcript of one session. The database gives a new one with every change, and never
/// gives one twice. It is empty for a transcript that has none yet, which is then not kept.
pub(super) type Version = String;

/// A transcript from some place to its end.
#[derive(Clone)]
pub(super) struct Tail {
    pub(super) version: Version,
    /// How many messages come before.
    pub(super) skipped: usize,
    pub(super) messages: Arc<Vec<Message>>,
}

impl Tail {
    /// The part from `place` on, or all that it has if it starts later.
    pub(super) fn starting_at(mut self, place: usize) -> Self {
        let surplus = place.saturating_sub(self.skipped).min(self.messages.len());
        if let Some(rest) = self.messages.get(surplus..).filter(|_| surplus > 0) {
            (self.skipped, self.messages) = (self.skipped + surplus, Arc::new(rest.to_vec()));
        }
        self
    }
}

/// By the name of the session. The least recently used go first.
pub(super) struct Transcripts(Mutex<Entries>);

struct Entries {
    /// Each with its size.
    tails: LruCache<String, (Tail, usize)>,
    bytes: usize,
}

impl Default for Transcripts {
    fn default() -> Self {
        Self(Mutex::new(Entries { tails: LruCache::new_unbounded(), bytes: 0 }))
    }
}

impl Transcripts {
    /// The copy whose version the database is to be asked about.
    pub(super) fn get(&self, session: &str) -> Option<Tail> {
        self.0.lock().tails.get(session).map(|(tail, _)| tail.clone())
    }

    /// Keeps what a read has found.
    pub(super) fn found(&self, session: &str, tail: &Tail) {
        let entries = &mut *self.0.lock();
        let old = entries.remove(session).filter(|(old, _)| Arc::ptr_eq(&old.messages, &tail.messages));
        let bytes = old.map_or_else(|| size::of_messages(&tail.messages), |(_, bytes)| bytes);
        entries.insert(session, tail.clone(), bytes);
    }

    /// Follows a write that took the transcript from one version to another. `None` if they are not known.
    pub(super) fn written(&self, session: &str, write: Write<'_>, versions: Option<[Version; 2]>) {
        let entries = &mut *self.0.lock();
        let (old, Some([before, version])) = (entries.remove(session), versions) else { return };
        // A person may take days, and the turn may then go on in any process.
        if write.state.and_then(|state| state.unfinished.as_ref()?.state) == Some(OpenState::AwaitingApproval) {
            return;
        }
        let (mut tail, bytes) = match old {
            _ if write.clear => (Tail { version, skipped: 0, messages: Arc::default() }, 0),
            Some((old, bytes)) if old.version == before => (Tail { version, ..old }, bytes),
            _ => return,
        };
        let bytes = bytes + size::of_messages(write.append);
        if !write.append.is_empty() && bytes <= MOST_BYTES_OF_ONE {
            Arc::make_mut(&mut tail.messages).extend_from_slice(write.append);
        }
        entries.insert(session, tail, bytes);
    }

    pub(super) fn evicted(&self, evictions: &[Eviction]) {
        for eviction in evictions {
            self.0.lock().remove(&eviction.session.to_string());
        }
    }
}

impl Entries {
    fn insert(&mut self, session: &str, tail: Tail, bytes: usize) {
        if tail.messages.is_empty() || tail.version.is_empty() || bytes > MOST_BYTES_OF_ONE {
            return;
        }
        self.bytes += weight(session, bytes);
        self.tails.insert(session.into(), (tail, bytes));
        while self.bytes > MOST_BYTES
            && let Some((oldest, (_, bytes))) = self.tails.remove_lru()
        {
            self.bytes -= weight(&oldest, bytes);
        }
    }

    fn remove(&mut self, session: &str) -> Option<(Tail, usize)> {
        self.tails.remove(session).inspect(|(_, bytes)| self.bytes -= weight(session, *bytes))
    }
}

fn weight(session: &str, message_bytes: usize) -> usize {
    ENTRY_BYTES + session.len() + message_bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vocabulary::{SessionState, TurnId, TurnRecord};

    fn tail(bytes: usize) -> Tail {
        Tail { version: "1".into(), skipped: 0, messages: Arc::new(vec![Message::user("x".repeat(bytes))]) }
    }

    #[test]
    fn keeps_the_most_recently_used_within_its_bound() {
        let (transcripts, large) = (Transcripts::default(), tail(MOST_BYTES / 10));
        for session in 0..20 {
            transcripts.found(&session.to_string(), &large);
            assert!(transcripts.get("0").is_some());
        }
        transcripts.found("too large", &tail(MOST_BYTES_OF_ONE));
        let entries = transcripts.0.lock();
        let kept: Vec<_> = entries.tails.iter().map(|(session, _)| session.as_str()).collect();
        assert_eq!(kept, ["12", "13", "14", "15", "16", "17", "18", "19", "0"]);
    }

    #[test]
    fn a_turn_that_waits_for_approval_leaves_no_copy() {
        for (open, is_kept) in [(OpenState::Interrupted, true), (OpenState::AwaitingApproval, false)] {
            let record = TurnRecord { state: Some(open), ..TurnRecord::new(TurnId::random(), None, "{}".into(), None) };
            let state = SessionState { unfinished: Some(Box::new(record)), ..SessionState::default() };
            let transcripts = Transcripts::default();
            transcripts.found("a", &tail(10));
            transcripts.written("a", Write { state: Some(&state), ..Write::default() }, Some(["1".into(), "2".into()]));
            assert_eq!(transcripts.get("a").is_some(), is_kept);
        }
    }

    #[test]
    fn a_reset_leaves_no_text() {
        let transcripts = Transcripts::default();
        transcripts.found("a", &tail(10));
        let reset = Write { clear: true, erase: true, ..Write::default() };
        transcripts.written("a", reset, Some(["1".into(), "2".into()]));
        assert!(transcripts.get("a").is_none());
        assert_eq!(transcripts.0.lock().bytes, 0);
    }
}
