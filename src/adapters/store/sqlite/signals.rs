//! Signals: rows that one process leaves for another, which polls for them while it has a ticket.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio_util::task::AbortOnDropHandle;

use super::{
    database::{Database, Durability},
    error::SqliteError,
    tickets,
};
use crate::{
    adapters::store::{record::decode_signal, watchers::Watchers},
    host::{SignalWatcher, StoreError},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The receiving end of one open store.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) watchers: Arc<Watchers<dyn SignalWatcher>>,
    polling: Mutex<Weak<Polling>>,
}

/// The inbox is polled for as long as one of these lives.
pub(super) type Polling = AbortOnDropHandle<()>;

impl Inbox {
    pub(super) fn poll(&self, database: &Arc<Database>) -> Arc<Polling> {
        let mut polling = self.polling.lock();
        polling.upgrade().filter(|task| !task.is_finished()).unwrap_or_else(|| {
            let task =
                Arc::new(Polling::new(tokio::spawn(keep_polling(Arc::downgrade(database), self.watchers.clone()))));
            *polling = Arc::downgrade(&task);
            task
        })
    }
}

async fn keep_polling(database: Weak<Database>, watchers: Arc<Watchers<dyn SignalWatcher>>) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(database) = database.upgrade() else { return };
        if let Err(error) = collect(&database, &watchers).await {
            tracing::debug!(%error, "signals could not be collected");
        }
    }
}

async fn collect(database: &Arc<Database>, watchers: &Watchers<dyn SignalWatcher>) -> Result<(), StoreError> {
    let (owner, writer) = (database.owner.id, database.clone());
    let any =
        move |sql: &Connection| Ok(sql.prepare_cached("SELECT 1 FROM signals WHERE owner = ?")?.exists([owner])?);
    if !database.read(any).await? {
        return Ok(());
    }
    let take = move |sql: &Connection| {
        let rows: Vec<(Vec<u8>, Vec<u8>)> = sql
            .prepare_cached(
                "SELECT CAST(session AS BLOB), CAST(body AS BLOB) FROM signals WHERE owner = ? ORDER BY id",
            )?
            .query_map([owner], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        sql.prepare_cached("DELETE FROM signals WHERE owner = ?")?.execute([owner])?;
        writer.empty_log_later();
        Ok(rows)
    };
    let rows = database.write(Durability::Process, take).await?;
    for (session, signal) in rows.iter().filter_map(|(name, body)| decode_signal(name, body)) {
        watchers.pass_on(&session, &signal);
    }
    Ok(())
}

/// Leaves the signal for each living process that has a ticket for the session. Returns whether there is one.
pub(super) fn send(sql: &Connection, database: &Arc<Database>, session: &str, body: &str) -> Result<bool, SqliteError> {
    let mut sent = false;
    for owner in tickets::owners_of(sql, session)? {
        if !database.remove_if_dead(sql, owner)? {
            sql.prepare_cached("INSERT INTO signals (owner, session, body) VALUES (?, ?, ?)")?
                .execute((owner, session, body))?;
            sent = true;
        }
    }
    Ok(sent)
}
