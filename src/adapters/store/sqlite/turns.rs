//! The statements that index open turns and claim those that are due.

use std::{sync::Arc, time::Duration};

use rusqlite::Connection;

use super::{
    clock::{self, integer},
    database::{Database, Durability},
    error::SqliteError,
    tickets,
};
use crate::{
    host::StoreError,
    vocabulary::{SessionKey, Timestamp},
};

/// The caller holds the session's lock.
pub(super) fn set_due(sql: &Connection, session: &str, due: Option<Timestamp>) -> rusqlite::Result<()> {
    match due {
        Some(due) => sql
            .prepare_cached(
                "INSERT INTO open_turns (session, due, locked) VALUES (?1, ?2, 1)
                 ON CONFLICT (session) DO UPDATE SET due = ?2",
            )?
            .execute((session, integer(due))),
        None => sql.prepare_cached("DELETE FROM open_turns WHERE session = ?")?.execute([session]),
    }
    .map(drop)
}

/// It reads first, so that a call with nothing to do holds up no writer.
pub(super) async fn claim(
    database: &Arc<Database>,
    most: usize,
    time: Duration,
) -> Result<Vec<SessionKey>, StoreError> {
    let (reader, writer) = (database.clone(), database.clone());
    let has_work = move |sql: &Connection| {
        Ok(!due(sql, 1, clock::now(sql)?)?.is_empty() || !tickets::dead_owners(sql, &reader.owner)?.is_empty())
    };
    if !database.read(has_work).await? {
        return Ok(Vec::new());
    }
    database.write(Durability::Process, move |sql| take(sql, &writer, most, time)).await
}

fn take(
    sql: &Connection,
    database: &Arc<Database>,
    most: usize,
    time: Duration,
) -> Result<Vec<SessionKey>, SqliteError> {
    for owner in tickets::dead_owners(sql, &database.owner)? {
        database.remove_if_dead(sql, owner)?;
    }
    let now = clock::advance(sql)?;
    let names = due(sql, most, now)?;
    for name in &names {
        sql.prepare_cached("UPDATE open_turns SET due = ? WHERE session = ?")?.execute((integer(now + time), name))?;
    }
    Ok(names.iter().filter_map(|name| SessionKey::from_name(name)).collect())
}

fn due(sql: &Connection, most: usize, now: Timestamp) -> rusqlite::Result<Vec<String>> {
    sql.prepare_cached(
        "SELECT session FROM open_turns INDEXED BY turns_by_due WHERE NOT locked AND due <= ? ORDER BY due LIMIT ?",
    )?
    .query_map((integer(now), i64::try_from(most).unwrap_or(i64::MAX)), |row| row.get(0))?
    .collect()
}
