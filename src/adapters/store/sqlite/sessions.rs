//! The statements that read and write sessions.

use std::{sync::Arc, time::SystemTime};

use rusqlite::{Connection, OptionalExtension, Params};
use serde::de::DeserializeOwned;

use super::{
    clock::{self, integer, timestamp},
    error::SqliteError,
    turns,
};
use crate::{
    adapters::store::{
        record::{EMPTY_STATE, EncodedWrite, decode, erase_receipt},
        transcripts::{Tail, Transcripts, Version},
    },
    host::{Page, Query, StoreError, StoredSession},
    vocabulary::{Fingerprint, Message, Receipt, Timestamp},
};

/// Decodes the only column of every row.
pub(super) fn records<T: DeserializeOwned>(
    sql: &Connection,
    kind: &str,
    select: &str,
    parameters: impl Params,
) -> Result<Vec<T>, SqliteError> {
    let mut statement = sql.prepare_cached(select)?;
    let rows = statement.query_and_then(parameters, |row| {
        let text =
            row.get_ref(0)?.as_bytes().map_err(|_| StoreError::Damaged(format!("a stored {kind} is not text")))?;
        Ok(decode(kind, text)?)
    })?;
    rows.collect()
}

pub(super) fn read(
    sql: &Connection,
    name: &str,
    query: Query,
    transcripts: &Transcripts,
) -> Result<StoredSession, SqliteError> {
    let mut found = StoredSession::default();
    let state = records(sql, "session", "SELECT state FROM sessions WHERE name = ?", [name])?.pop();
    found.state = state.unwrap_or_default();
    if let Some(page) = query.page.filter(|_| query.messages) {
        (found.skipped, found.messages) = read_page(sql, name, page)?;
    } else if query.messages {
        let (version, place) = (version(sql, name)?, query.from.place(&found.state));
        let tail = match transcripts.get(name).filter(|copy| copy.version == version && copy.skipped <= place) {
            Some(copy) => copy.starting_at(place),
            None => read_tail(sql, name, version, place)?,
        };
        transcripts.found(name, &tail);
        (found.skipped, found.messages) = (tail.skipped, tail.messages);
    }
    if let Some(key) = query.receipt {
        found.receipt = read_receipt(sql, name, key)?;
    }
    Ok(found)
}

fn read_tail(sql: &Connection, name: &str, version: Version, place: usize) -> Result<Tail, SqliteError> {
    let select = "SELECT body FROM messages WHERE session = (SELECT id FROM sessions WHERE name = ?)
                  ORDER BY id LIMIT -1 OFFSET ?";
    let messages = records(sql, "message", select, (name, i64::try_from(place).unwrap_or(i64::MAX)))?;
    // With nothing at that place, it is not known how many messages there are before it.
    if messages.is_empty() && place > 0 {
        return read_tail(sql, name, version, 0);
    }
    Ok(Tail { version, skipped: place, messages: Arc::new(messages) })
}

pub(super) fn version(sql: &Connection, name: &str) -> Result<Version, SqliteError> {
    let mut select = sql.prepare_cached("SELECT CAST(stamp AS TEXT) FROM sessions WHERE name = ?")?;
    Ok(select.query_row([name], |row| row.get::<_, Option<Version>>(0)).optional()?.flatten().unwrap_or_default())
}

/// Also returns how many messages come before the page.
fn read_page(sql: &Connection, name: &str, page: Page) -> Result<(usize, Arc<Vec<Message>>), SqliteError> {
    let length: u32 = sql
        .prepare_cached("SELECT count(*) FROM messages WHERE session = (SELECT id FROM sessions WHERE name = ?)")?
        .query_row([name], |row| row.get(0))?;
    let places = page.places(length as usize);
    let select = "SELECT body FROM messages WHERE session = (SELECT id FROM sessions WHERE name = ?)
                  ORDER BY id LIMIT ? OFFSET ?";
    let messages = records(sql, "message", select, (name, places.len() as i64, places.start as i64))?;
    Ok((places.start, Arc::new(messages)))
}

fn read_receipt(sql: &Connection, name: &str, key: Fingerprint) -> Result<Option<Receipt>, SqliteError> {
    let mut select = sql.prepare_cached(
        "SELECT CAST(body AS BLOB), expires FROM receipts
         WHERE session = (SELECT id FROM sessions WHERE name = ?) AND key = ?",
    )?;
    let mut rows = select.query((name, key.to_string()))?;
    let Some(row) = rows.next()? else { return Ok(None) };
    let (body, expires): (Vec<u8>, i64) = row.try_into()?;
    let remaining = timestamp(expires).since(clock::now(sql)?);
    Ok(Some(decode::<Receipt>("receipt", &body)?.with_remaining(remaining, SystemTime::now().into())))
}

pub(super) fn write(sql: &Connection, name: &str, write: &EncodedWrite, now: Timestamp) -> Result<(), SqliteError> {
    let session: i64 = sql
        .prepare_cached(
            "INSERT INTO sessions (name, state, written, unnamed)
             VALUES (?1, coalesce(?2, ?4), ?3, ?5)
             ON CONFLICT (name) DO UPDATE SET state = coalesce(?2, state), written = ?3, spared_until = NULL,
                 unnamed = unnamed AND ?5
             RETURNING id",
        )?
        .query_row((name, &write.state, integer(now), EMPTY_STATE, write.unnamed), |row| row.get(0))?;
    if write.state.is_some() {
        turns::set_due(sql, name, write.turn_due_in.map(|time| now + time))?;
    }
    if write.clear {
        sql.prepare_cached("DELETE FROM messages WHERE session = ?")?.execute([session])?;
    }
    if write.erase {
        erase_receipts(sql, session)?;
    }
    for message in &write.append {
        sql.prepare_cached("INSERT INTO messages (session, body) VALUES (?, ?)")?.execute((session, message))?;
    }
    if let Some(receipt) = &write.receipt {
        sql.prepare_cached("INSERT OR REPLACE INTO receipts (session, key, expires, body) VALUES (?, ?, ?, ?)")?
            .execute((session, receipt.key.to_string(), integer(now + receipt.lifetime), &receipt.body))?;
    }
    if write.append.is_empty() {
        remove_if_empty(sql, session)?;
    }
    Ok(())
}

fn erase_receipts(sql: &Connection, session: i64) -> Result<(), SqliteError> {
    let erased: Vec<(i64, Option<String>)> = sql
        .prepare_cached("SELECT rowid, CAST(body AS BLOB) FROM receipts WHERE session = ?")?
        .query_map([session], |row| Ok((row.get(0)?, erase_receipt(&row.get::<_, Vec<u8>>(1)?))))?
        .collect::<Result<_, _>>()?;
    for (row, body) in erased.into_iter().filter(|(_, body)| body.is_some()) {
        sql.prepare_cached("UPDATE receipts SET body = ? WHERE rowid = ?")?.execute((body, row))?;
    }
    Ok(())
}

pub(super) fn remove_if_empty(sql: &Connection, session: i64) -> Result<(), SqliteError> {
    sql.prepare_cached(
        "DELETE FROM sessions WHERE id = ?1 AND state = ?2
         AND NOT EXISTS (SELECT 1 FROM messages WHERE session = ?1)
         AND NOT EXISTS (SELECT 1 FROM receipts WHERE session = ?1)",
    )?
    .execute((session, EMPTY_STATE))?;
    Ok(())
}
