//! Records as the durable stores keep them: JSON text.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

#[cfg(any(feature = "sqlite-system", feature = "redis"))]
use crate::vocabulary::Receipt;
use crate::{
    host::{Eviction, ListedSession, Listing, StoreError, Write},
    vocabulary::{Fingerprint, SessionKey, Signal},
};

/// `serde_json` writes any depth, and refuses to read this one.
const UNREADABLE_DEPTH: usize = 128;

/// Refuses a record that could not be read back, since it would make its whole session unreadable.
pub(super) fn encode<T: Serialize + DeserializeOwned>(record: &T) -> Result<String, StoreError> {
    let refuse = |error| StoreError::Unavailable(format!("a record cannot be stored: {error}").into());
    let text = serde_json::to_string(record).map_err(refuse)?;
    let may_be_too_deep = memchr::memchr2_iter(b'[', b'{', text.as_bytes()).nth(UNREADABLE_DEPTH - 1).is_some();
    if may_be_too_deep {
        serde_json::from_str::<T>(&text).map_err(refuse)?;
    }
    Ok(text)
}

pub(super) fn decode<T: DeserializeOwned>(kind: &str, text: &[u8]) -> Result<T, StoreError> {
    // Serde's own message would quote the stored text.
    serde_json::from_slice(text)
        .map_err(|error| StoreError::Damaged(format!("a stored {kind} cannot be read past byte {}", error.column())))
}

/// A stored receipt without its text, or `None` if it has none.
#[cfg(any(feature = "sqlite-system", feature = "redis"))]
pub(super) fn erase_receipt(body: &[u8]) -> Option<String> {
    // A receipt that cannot be read may record an action, so it stays unreadable and its key stays refused.
    let Ok(receipt) = decode::<Receipt>("receipt", body) else { return Some("{}".into()) };
    Some(receipt.without_text()).filter(|erased| *erased != receipt).and_then(|erased| encode(&erased).ok())
}

/// A session that is evicted, from its stored name and state. A damaged state names no threads.
pub(super) fn decode_eviction(name: &[u8], named: bool, state: &[u8]) -> Option<Eviction> {
    let session = SessionKey::from_name(str::from_utf8(name).ok()?)?;
    Some(Eviction::new(session, named, decode("session", state).unwrap_or_default()))
}

/// A session of a listing, from its stored name and state.
pub(super) fn decode_listed(
    name: &str,
    state: &[u8],
    idle: Duration,
    is_locked: bool,
) -> Result<ListedSession, StoreError> {
    let key =
        SessionKey::from_name(name).ok_or_else(|| StoreError::Damaged("a session's name cannot be read".into()))?;
    Ok(ListedSession::new(key, decode("session", state).unwrap_or_default(), idle, is_locked))
}

/// `None` for a signal that this release does not know.
pub(super) fn decode_signal(name: &[u8], body: &[u8]) -> Option<(SessionKey, Signal)> {
    Some((SessionKey::from_name(str::from_utf8(name).ok()?)?, decode("signal", body).ok()?))
}

/// The names that a [`Listing`] asks for, in byte order: from `start` up to, but without, `end`.
pub(super) struct NameRange {
    pub(super) start: String,
    pub(super) end: Vec<u8>,
}

impl NameRange {
    pub(super) fn new(listing: Listing<'_>) -> Self {
        let past = listing.after.map(|after| format!("{after}\0")).unwrap_or_default();
        // No text has the byte 0xff.
        Self { start: past.max(listing.prefix.into()), end: [listing.prefix.as_bytes(), &[0xff]].concat() }
    }
}

/// A [`Write`] that owns its records, as text.
pub(super) struct EncodedWrite {
    pub(super) clear: bool,
    pub(super) erase: bool,
    pub(super) append: Vec<String>,
    pub(super) state: Option<String>,
    /// How long until the open turn of `state` is due, if it has one.
    pub(super) turn_due_in: Option<Duration>,
    pub(super) receipt: Option<EncodedReceipt>,
    pub(super) unnamed: bool,
}

pub(super) struct EncodedReceipt {
    pub(super) key: Fingerprint,
    pub(super) lifetime: Duration,
    pub(super) body: String,
}

/// How a default `SessionState` is encoded.
#[cfg(any(feature = "sqlite-system", feature = "redis"))]
pub(super) const EMPTY_STATE: &str = "{}";

impl EncodedWrite {
    pub(super) fn new(write: Write<'_>) -> Result<Self, StoreError> {
        let receipt = write.receipt.map(|receipt| {
            let lifetime = receipt.expires().since(write.now);
            encode(receipt).map(|body| EncodedReceipt { key: receipt.key(), lifetime, body })
        });
        Ok(Self {
            clear: write.clear,
            erase: write.erase,
            append: write.append.iter().map(encode).collect::<Result<_, _>>()?,
            state: write.state.map(encode).transpose()?,
            turn_due_in: write.state.and_then(|state| Some(state.turn_due()?.since(write.now))),
            receipt: receipt.transpose()?,
            unnamed: write.unnamed,
        })
    }
}

/// A number that no other caller gets, in any process, but by a chance of one in 2^63.
pub(super) fn unique_id() -> i64 {
    // Each `RandomState` differs from the last and starts from the system's entropy.
    (RandomState::new().hash_one(std::process::id()) >> 1).cast_signed()
}
