//! Session locks: a queue of tickets for each session, whose first is the holder.

use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, OptionalExtension};

use super::{
    database::{Database, Durability},
    error::SqliteError,
    tickets,
};
use crate::{host::StoreError, vocabulary::SessionKey};

// SQLite cannot wake another process, so a waiter polls, at intervals that double between these two.
const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(25);

/// An entry in a session's queue. It leaves the queue when dropped.
pub(super) struct Ticket {
    row: TicketRow,
    queued: bool,
}

/// Identifies a ticket's row, for jobs that run on another thread.
#[derive(Clone)]
struct TicketRow {
    database: Arc<Database>,
    session: Arc<str>,
    number: i64,
}

enum QueuePosition {
    First,
    BehindLiving,
    BehindDead(i64),
}

impl Ticket {
    pub(super) async fn wait_for_front(database: &Arc<Database>, session: &SessionKey) -> Result<Self, StoreError> {
        let number = database.owner.next_ticket();
        let row = TicketRow { database: database.clone(), session: session.to_string().into(), number };
        // Made before the row is, so that dropping this future at any point removes the row.
        let ticket = Self { row: row.clone(), queued: true };
        let mut position = database.write(Durability::Process, move |sql| row.join(sql)).await?;
        let mut delay = FIRST_POLL;
        loop {
            match position {
                QueuePosition::First => return Ok(ticket),
                QueuePosition::BehindLiving => {
                    tokio::time::sleep(delay).await;
                    delay = SLOWEST_POLL.min(delay * 2);
                }
                QueuePosition::BehindDead(owner) => {
                    let database_for_job = database.clone();
                    let job = move |sql: &Connection| database_for_job.remove_if_dead(sql, owner);
                    database.write(Durability::Process, job).await?;
                }
            }
            let row = ticket.row.clone();
            position = database.read(move |sql| row.position(sql)).await?;
        }
    }

    pub(super) fn session(&self) -> &str {
        &self.row.session
    }

    /// Commits `job` to disk, in a transaction that first checks that this ticket still holds the session.
    pub(super) async fn write_fenced<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection, &str) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let row = self.row.clone();
        let fenced = move |sql: &Connection| match row.position(sql)? {
            QueuePosition::First => job(sql, &row.session),
            QueuePosition::BehindLiving | QueuePosition::BehindDead(_) => Err(StoreError::LockLost.into()),
        };
        self.row.database.write(Durability::Machine, fenced).await
    }

    pub(super) async fn give_up(mut self) {
        let row = self.row.clone();
        let remove = move |sql: &Connection| row.database.remove_ticket(sql, row.number);
        self.queued = self.row.database.write(Durability::Process, remove).await.is_err();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.queued {
            self.row.database.remove_ticket_later(self.row.number);
        }
    }
}

impl TicketRow {
    fn join(&self, sql: &Connection) -> Result<QueuePosition, SqliteError> {
        let owner = &self.database.owner;
        if owner.announce()? {
            remove_all_dead(sql, &self.database)?;
        }
        sql.prepare_cached("INSERT INTO tickets (session, owner, number) VALUES (?, ?, ?)")?.execute((
            &*self.session,
            owner.id,
            self.number,
        ))?;
        self.position(sql)
    }

    fn position(&self, sql: &Connection) -> Result<QueuePosition, SqliteError> {
        let owner = &self.database.owner;
        let first: Option<(i64, i64)> = sql
            .prepare_cached(
                "SELECT owner, number FROM tickets
                 WHERE session = ?1 AND EXISTS (SELECT 1 FROM tickets WHERE owner = ?2 AND number = ?3)
                 ORDER BY position LIMIT 1",
            )?
            .query_row((&*self.session, owner.id, self.number), |row| row.try_into())
            .optional()?;
        Ok(match first.ok_or(StoreError::LockLost)? {
            first if first == (owner.id, self.number) => QueuePosition::First,
            (holder, _) if owner.remove_file_if_dead(holder)? => QueuePosition::BehindDead(holder),
            _ => QueuePosition::BehindLiving,
        })
    }
}

/// Removes the tickets of every dead process, also on sessions that nobody waits for.
fn remove_all_dead(sql: &Connection, database: &Arc<Database>) -> Result<(), SqliteError> {
    let owners = [database.owner.owners_with_files()?, tickets::dead_owners(sql, &database.owner)?].concat();
    owners.into_iter().try_for_each(|owner| database.remove_if_dead(sql, owner).map(drop))
}
