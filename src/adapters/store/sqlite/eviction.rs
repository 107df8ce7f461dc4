//! The statements that remove expired receipts, and sessions that are past retention.

use rusqlite::{Connection, OptionalExtension};

use super::{
    clock::{integer, timestamp},
    error::SqliteError,
    sessions::remove_if_empty,
};
use crate::{
    adapters::store::record::decode_eviction,
    host::{Eviction, Retention},
    vocabulary::Timestamp,
};

/// How many records of a kind one write may evict. It adds at most one, so eviction keeps ahead.
pub(super) const EVICTION_STEPS: u32 = 8;

/// Removes a few of each, and returns the sessions.
pub(super) fn evict(sql: &Connection, retention: Retention, now: Timestamp) -> Result<Vec<Eviction>, SqliteError> {
    let expired = "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE expires <= ? LIMIT ?)
                   RETURNING session";
    for session in due(sql, expired, now)? {
        remove_if_empty(sql, session)?;
    }
    let mut evictions = Vec::new();
    if retention.max_idle.is_none() && retention.max_sessions.is_none() {
        return Ok(evictions);
    }
    for session in due(sql, "SELECT id FROM sessions WHERE spared_until <= ? ORDER BY spared_until LIMIT ?", now)? {
        evictions.extend(remove_or_spare(sql, session, now)?);
    }
    for _ in 0..EVICTION_STEPS {
        let Some(session) = next_past_retention(sql, retention, now)? else { break };
        evictions.extend(remove_or_spare(sql, session, now)?);
    }
    Ok(evictions)
}

/// The session ids that `statement` gives for a time and a limit.
fn due(sql: &Connection, statement: &str, now: Timestamp) -> rusqlite::Result<Vec<i64>> {
    sql.prepare_cached(statement)?.query_map((integer(now), EVICTION_STEPS), |row| row.get(0))?.collect()
}

fn next_past_retention(sql: &Connection, retention: Retention, now: Timestamp) -> Result<Option<i64>, SqliteError> {
    let (recent, unnamed): (i64, i64) =
        sql.prepare_cached("SELECT recent, unnamed FROM totals")?.query_row([], |row| row.try_into())?;
    let count = usize::try_from(if retention.unnamed_only { unnamed } else { recent }).unwrap_or(0);
    let too_many = retention.max_sessions.is_some_and(|max| count > max);
    let oldest = if retention.unnamed_only || (too_many && unnamed > 0) {
        "SELECT id, written FROM sessions INDEXED BY sessions_unnamed
         WHERE spared_until IS NULL AND unnamed ORDER BY written LIMIT 1"
    } else {
        "SELECT id, written FROM sessions WHERE spared_until IS NULL ORDER BY written LIMIT 1"
    };
    let oldest: Option<(i64, i64)> = sql.prepare_cached(oldest)?.query_row([], |row| row.try_into()).optional()?;
    let too_old = |written| retention.max_idle.is_some_and(|max| now.since(timestamp(written)) > max);
    Ok(oldest.filter(|(_, written)| too_many || too_old(*written)).map(|(session, _)| session))
}

fn remove_or_spare(sql: &Connection, session: i64, now: Timestamp) -> Result<Option<Eviction>, SqliteError> {
    let now = integer(now);
    let (locked, is_open, last_expiry): (bool, bool, Option<i64>) = sql
        .prepare_cached(
            "SELECT EXISTS (SELECT 1 FROM tickets WHERE session = (SELECT name FROM sessions WHERE id = ?1)),
                    EXISTS (SELECT 1 FROM open_turns WHERE session = (SELECT name FROM sessions WHERE id = ?1)),
                    (SELECT max(expires) FROM receipts WHERE session = ?1)",
        )?
        .query_row([session], |row| row.try_into())?;
    // Only a write closes a turn, and that brings the session back within retention.
    let last_expiry = if is_open { Some(i64::MAX) } else { last_expiry };
    if let Some(until) = last_expiry.filter(|expiry| *expiry > now).or(locked.then_some(now.saturating_add(1))) {
        sql.prepare_cached("UPDATE sessions SET spared_until = ? WHERE id = ?")?.execute((until, session))?;
        return Ok(None);
    }
    let (name, named, state): (Vec<u8>, bool, Vec<u8>) = sql
        .prepare_cached(
            "DELETE FROM sessions WHERE id = ?
             RETURNING CAST(name AS BLOB), NOT unnamed, CAST(state AS BLOB)",
        )?
        .query_row([session], |row| row.try_into())?;
    Ok(decode_eviction(&name, named, &state))
}
