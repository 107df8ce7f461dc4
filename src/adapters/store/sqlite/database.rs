//! Runs transactions off the async threads.

use std::{
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use rusqlite::{Connection, TransactionBehavior, config::DbConfig};
use tokio::sync::Mutex;

use super::{error::SqliteError, open, owners::Owner, tickets};
use crate::host::StoreError;

const CLEANUP_RETRY: Duration = Duration::from_millis(250);

/// The connections to one file. Reads have their own, so that they never queue behind a sync.
pub(super) struct Database {
    pub(super) path: PathBuf,
    reader: Arc<Mutex<Connection>>,
    writer: Arc<Mutex<Connection>>,
    pub(super) owner: Owner,
    cleanup: parking_lot::Mutex<Cleanup>,
    damaged: AtomicBool,
}

/// Work that is left to a thread, because a drop can neither wait nor count on an async runtime.
#[derive(Default)]
struct Cleanup {
    /// Tickets that were dropped, or could not be given up, and whose rows are still there.
    tickets: Vec<i64>,
    /// The log still holds text that was erased.
    log: bool,
    /// A reader has kept the log from being emptied, so trying at each erasure would only hold up writers.
    log_is_held: bool,
    has_thread: bool,
}

/// Which kind of crash a committed transaction survives.
#[derive(Clone, Copy)]
pub(super) enum Durability {
    /// Enough for locks, whose holders a power cut also ends, and for pauses, which are learned again.
    Process,
    Machine,
}

impl Database {
    pub(super) async fn open(path: PathBuf) -> Result<Self, StoreError> {
        off_thread(move || {
            let opened = open::open(&path).map_err(|error| error.at(&path))?;
            Ok(Self {
                owner: Owner::new(&opened.path),
                path: opened.path,
                reader: Arc::new(Mutex::new(opened.reader)),
                writer: Arc::new(Mutex::new(opened.writer)),
                cleanup: Cleanup::default().into(),
                damaged: AtomicBool::new(false),
            })
        })
        .await
    }

    /// Runs `job` on one snapshot.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(&self.reader, |sql| transact(sql, TransactionBehavior::Deferred, job)).await
    }

    /// Commits `job`, or rolls it back if it fails.
    ///
    /// Once started it runs to its end, ahead of every later write, even if this future is dropped.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        durability: Durability,
        job: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(&self.writer, move |sql| commit(sql, durability, job)).await
    }

    /// Empties the write-ahead log, which holds old copies of pages. After `tries`, a thread keeps trying.
    pub(super) async fn empty_log(self: &Arc<Self>, tries: u32) {
        if self.cleanup.lock().log_is_held {
            return;
        }
        for tried in 0..tries {
            if tried > 0 {
                tokio::time::sleep(CLEANUP_RETRY).await;
            }
            if matches!(self.run(&self.writer, |sql| Ok(open::truncate_log(sql)?)).await, Ok(true)) {
                return;
            }
        }
        tracing::warn!(path = ?self.path, "erased text stays in SQLite's log until another connection lets go of it");
        self.clean_up_later(|cleanup| (cleanup.log, cleanup.log_is_held) = (true, true));
    }

    /// Called from within a write, it takes effect after that write.
    pub(super) fn empty_log_later(self: &Arc<Self>) {
        self.clean_up_later(|cleanup| cleanup.log = true);
    }

    pub(super) fn remove_ticket(self: &Arc<Self>, sql: &Connection, number: i64) -> Result<(), SqliteError> {
        if tickets::remove(sql, self.owner.id, Some(number))? {
            self.empty_log_later();
        }
        Ok(())
    }

    /// Whether `owner` is dead, in which case its tickets and signals are removed.
    pub(super) fn remove_if_dead(self: &Arc<Self>, sql: &Connection, owner: i64) -> Result<bool, SqliteError> {
        let is_dead = self.owner.remove_file_if_dead(owner)?;
        if is_dead && tickets::remove(sql, owner, None)? {
            self.empty_log_later();
        }
        Ok(is_dead)
    }

    pub(super) fn remove_ticket_later(self: &Arc<Self>, number: i64) {
        self.clean_up_later(|cleanup| cleanup.tickets.push(number));
    }

    fn clean_up_later(self: &Arc<Self>, add: impl FnOnce(&mut Cleanup)) {
        let mut cleanup = self.cleanup.lock();
        add(&mut cleanup);
        if !cleanup.has_thread {
            let database = Arc::downgrade(self);
            let thread = thread::Builder::new().name("remount-sqlite".into());
            cleanup.has_thread = thread.spawn(move || Self::clean_up(&database)).is_ok();
        }
    }

    /// Closing the store frees all of its tickets, so this never keeps it open.
    fn clean_up(database: &Weak<Self>) {
        while let Some(database) = database.upgrade() {
            let tickets = {
                let mut cleanup = database.cleanup.lock();
                cleanup.has_thread = cleanup.log || !cleanup.tickets.is_empty();
                if !cleanup.has_thread {
                    return;
                }
                std::mem::take(&mut cleanup.tickets)
            };
            let removed = tickets.is_empty() || database.remove_tickets(&tickets).is_ok();
            if !removed {
                database.cleanup.lock().tickets.extend(tickets);
            }
            let emptied = database.retry_log(&mut database.writer.blocking_lock());
            if !removed || !emptied {
                drop(database);
                thread::sleep(CLEANUP_RETRY);
            }
        }
    }

    /// False if the log is still to be emptied. `writer` is locked, so no later erasure can be missed.
    fn retry_log(&self, writer: &mut Connection) -> bool {
        if !self.cleanup.lock().log {
            return true;
        }
        let emptied = open::truncate_log(writer).unwrap_or(false);
        let mut cleanup = self.cleanup.lock();
        cleanup.log = !emptied;
        cleanup.log_is_held &= !emptied;
        emptied
    }

    fn remove_tickets(self: &Arc<Self>, numbers: &[i64]) -> Result<(), StoreError> {
        let remove = |sql: &Connection| numbers.iter().try_for_each(|number| self.remove_ticket(sql, *number));
        commit(&mut self.writer.blocking_lock(), Durability::Process, remove).map_err(|error| self.report(error))
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        connection: &Arc<Mutex<Connection>>,
        job: impl FnOnce(&mut Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, StoreError> {
        // Callers queue here, so a connection occupies at most one blocking thread.
        let mut connection = connection.clone().lock_owned().await;
        let database = self.clone();
        off_thread(move || {
            let result = job(&mut connection);
            drop(connection);
            result.map_err(|error| database.report(error))
        })
        .await
    }

    fn report(&self, error: SqliteError) -> StoreError {
        let error = error.at(&self.path);
        if matches!(error, StoreError::Damaged(_)) {
            self.damaged.store(true, Ordering::Relaxed);
        }
        error
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // Closing would copy the log into the file, which must stay as it was found.
        if *self.damaged.get_mut() {
            for connection in [&self.reader, &self.writer].into_iter().flat_map(|shared| shared.try_lock()) {
                _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            }
        } else if let Ok(mut writer) = self.writer.try_lock() {
            self.retry_log(&mut writer);
        }
    }
}

fn commit<T>(
    connection: &mut Connection,
    durability: Durability,
    job: impl FnOnce(&Connection) -> Result<T, SqliteError>,
) -> Result<T, SqliteError> {
    connection.execute_batch(match durability {
        Durability::Process => "PRAGMA synchronous = NORMAL",
        Durability::Machine => "PRAGMA synchronous = FULL",
    })?;
    transact(connection, TransactionBehavior::Immediate, job)
}

fn transact<T>(
    connection: &mut Connection,
    behavior: TransactionBehavior,
    job: impl FnOnce(&Connection) -> Result<T, SqliteError>,
) -> Result<T, SqliteError> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    // A later release may have upgraded the file since it was opened.
    open::check_version(&transaction)?;
    let value = job(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

async fn off_thread<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(job).await.map_err(|error| StoreError::Unavailable(error.into()))?
}
