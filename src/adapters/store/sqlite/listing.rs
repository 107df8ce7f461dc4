//! The statements that list sessions.

use rusqlite::Connection;

use super::{
    clock::{self, timestamp},
    error::SqliteError,
    owners::Owner,
    tickets,
};
use crate::{
    adapters::store::record::{NameRange, decode_listed},
    host::ListedSession,
};

pub(super) fn list(
    sql: &Connection,
    this: &Owner,
    names: &NameRange,
    only_open: bool,
    most: usize,
) -> Result<Vec<ListedSession>, SqliteError> {
    let select = if only_open {
        "SELECT name, CAST(state AS BLOB), written FROM open_turns CROSS JOIN sessions ON name = session
         WHERE session >= ?1 AND session < CAST(?2 AS TEXT) ORDER BY session LIMIT ?3"
    } else {
        "SELECT name, CAST(state AS BLOB), written FROM sessions WHERE name >= ?1 AND name < CAST(?2 AS TEXT)
         AND (state != '{}' OR EXISTS (SELECT 1 FROM messages WHERE session = sessions.id)) ORDER BY name LIMIT ?3"
    };
    let (now, most) = (clock::now(sql)?, i64::try_from(most).unwrap_or(i64::MAX));
    sql.prepare_cached(select)?
        .query_and_then((&names.start, &names.end, most), |row| {
            let (name, state, written): (String, Vec<u8>, i64) = row.try_into()?;
            Ok(decode_listed(&name, &state, now.since(timestamp(written)), is_locked(sql, this, &name)?)?)
        })?
        .collect()
}

fn is_locked(sql: &Connection, this: &Owner, session: &str) -> Result<bool, SqliteError> {
    for owner in tickets::owners_of(sql, session)? {
        if !this.remove_file_if_dead(owner)? {
            return Ok(true);
        }
    }
    Ok(false)
}
