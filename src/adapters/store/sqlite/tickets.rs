//! The statements that find the owners of tickets, and remove tickets.

use rusqlite::Connection;

use super::{error::SqliteError, owners::Owner};

/// Those who hold or await the session's lock, dead or alive.
pub(super) fn owners_of(sql: &Connection, session: &str) -> rusqlite::Result<Vec<i64>> {
    sql.prepare_cached("SELECT DISTINCT owner FROM tickets INDEXED BY tickets_by_session WHERE session = ?")?
        .query_map([session], |row| row.get(0))?
        .collect()
}

/// The dead processes that have tickets. It takes one step for each process, however many tickets they have.
pub(super) fn dead_owners(sql: &Connection, this: &Owner) -> Result<Vec<i64>, SqliteError> {
    let mut next = sql.prepare_cached("SELECT min(owner) FROM tickets WHERE owner > ?")?;
    let (mut dead, mut last) = (Vec::new(), i64::MIN);
    while let Some(owner) = next.query_row([last], |row| row.get(0))? {
        if this.remove_file_if_dead(owner)? {
            dead.push(owner);
        }
        last = owner;
    }
    Ok(dead)
}

/// Removes one ticket of `owner`, or else all. Returns whether signals that it never collected went with them.
pub(super) fn remove(sql: &Connection, owner: i64, number: Option<i64>) -> rusqlite::Result<bool> {
    match number {
        Some(number) => {
            sql.prepare_cached("DELETE FROM tickets WHERE owner = ? AND number = ?")?.execute((owner, number))
        }
        None => sql.prepare_cached("DELETE FROM tickets WHERE owner = ?")?.execute([owner]),
    }?;
    let mut unaddressed = sql.prepare_cached(
        "DELETE FROM signals WHERE owner = ?1 AND NOT EXISTS (
             SELECT 1 FROM tickets INDEXED BY tickets_by_session WHERE session = signals.session AND owner = ?1)",
    )?;
    Ok(unaddressed.execute([owner])? > 0)
}
