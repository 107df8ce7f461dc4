//! Recognises a store's file, creates it where there is none, and migrates an old one.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};

use super::{
    error::SqliteError,
    migration,
    owners::{beside, create_private_folder, lock_folder, private_file},
};
use crate::host::StoreError;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"rmnt");
const FORMAT: u32 = 2;

/// How long to wait for another process's transaction, which only a frozen one keeps open.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for another process to set the file up, which for a migration may mean copying all of it.
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);
/// How long emptying the log waits for readers. It holds up all writers meanwhile.
const TRUNCATE_TIMEOUT: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_millis(1);

pub(super) struct Opened {
    /// Without links, so that every process finds the same lock folder.
    pub(super) path: PathBuf,
    pub(super) reader: Connection,
    pub(super) writer: Connection,
}

pub(super) fn open(path: &Path) -> Result<Opened, SqliteError> {
    if can_damage_log(rusqlite::version_number()) {
        let version = rusqlite::version();
        tracing::warn!(version, "this SQLite can damage a file that several processes write: link 3.51.3 or later");
    }
    let path = locate(path)?;
    let mut setup_lock = None;
    if !has_content(&path)? {
        setup_lock = Some(lock_setup(&path)?);
        create_empty(&path)?;
    }

    let had_log = beside(&path, "-wal").exists();
    let mut writer = connect(&path)?;
    // Refusing a file must not copy its log into it.
    writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log)?;
    let format = format_of(&*writer.transaction()?)?;
    writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    writer.execute_batch("PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216")?;
    // Deleted text is overwritten with zeros.
    writer.pragma_update(None, "secure_delete", true)?;

    let journal: String = writer.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if format != Some(FORMAT) || journal != "wal" {
        let _setup_lock = setup_lock.map_or_else(|| lock_setup(&path), Ok)?;
        set_up(&mut writer)?;
    }
    Ok(Opened { reader: connect(&path)?, writer, path })
}

/// Whether a checkpoint can race with another connection's reset of the log. Two older branches have the fix too.
fn can_damage_log(version: i32) -> bool {
    !matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..)
}

fn locate(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (fs::canonicalize(&path), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folder(folder)?;
            match fs::read_link(&path) {
                Ok(target) => locate(&folder.join(target)),
                Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
            }
        }
        (found, ..) => found,
    }
}

fn has_content(path: &Path) -> Result<bool, SqliteError> {
    match fs::metadata(path) {
        // SQLite would take a file of one byte for an empty one, and write over it.
        Ok(found) if found.is_file() && found.len() == 1 => {
            Err(StoreError::Damaged("file is not a database".into()).into())
        }
        Ok(found) if found.is_file() => Ok(found.len() > 0),
        Ok(_) => Err(io::Error::other("it is not a regular file").into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// SQLite gives its log the mode of this file.
///
/// Closing any descriptor of a file drops all of the process's POSIX locks on it, SQLite's too. So
/// this opens only a file that is new, under the setup lock, and nothing else here opens it at all.
fn create_empty(path: &Path) -> Result<(), SqliteError> {
    match private_file().create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            #[cfg(unix)]
            if !has_content(path)? {
                fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            }
            Ok(())
        }
        created => Ok(created.map(drop)?),
    }
}

fn lock_setup(path: &Path) -> io::Result<File> {
    let folder = lock_folder(path);
    create_private_folder(&folder)?;
    let file = private_file().create(true).open(folder.join("setup"))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < SETUP_TIMEOUT => thread::sleep(RETRY_AFTER),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process is stuck setting it up")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Retries at a steady rate. SQLite's own handler backs off, and so starves beside a busy writer.
fn wait_for_other_process(tries: i32) -> bool {
    thread::sleep(RETRY_AFTER);
    RETRY_AFTER * tries.unsigned_abs() < BUSY_TIMEOUT
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_handler(Some(wait_for_other_process))?;
    // Or a statement with a bound `LIMIT` would be compiled again each time that it runs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Copies the log into the file and empties it. False if another connection still needs it.
pub(super) fn truncate_log(connection: &mut Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(TRUNCATE_TIMEOUT)?;
    let busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_handler(Some(wait_for_other_process))?;
    Ok(!busy?)
}

/// The store's format, or `None` for a blank database. Anything else is an error.
fn format_of(sql: &Connection) -> Result<Option<u32>, SqliteError> {
    let application: i32 = sql.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let objects: i64 = sql.query_row("SELECT count(*) FROM sqlite_master", [], |row| row.get(0))?;
    match (application, objects) {
        (APPLICATION_ID, _) => known_format(sql).map(Some),
        (0, 0) if version(sql)? == 0 => Ok(None),
        _ => Err(StoreError::Damaged("it is another program's database".into()).into()),
    }
}

fn version(sql: &Connection) -> rusqlite::Result<i64> {
    sql.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
}

fn known_format(sql: &Connection) -> Result<u32, SqliteError> {
    match u32::try_from(version(sql)?) {
        Ok(found @ 1..=FORMAT) => Ok(found),
        Ok(found) if found > FORMAT => Err(StoreError::NewerFormat { found, supported: FORMAT }.into()),
        _ => Err(StoreError::Damaged("it has no format version".into()).into()),
    }
}

pub(super) fn check_version(sql: &Connection) -> Result<(), SqliteError> {
    match known_format(sql)? {
        FORMAT => Ok(()),
        found => {
            Err(io::Error::other(format!("it has gone back to format {found}: open it again to migrate it")).into())
        }
    }
}

/// A crash at any point leaves a database that is as it was, or complete.
fn set_up(connection: &mut Connection) -> Result<(), SqliteError> {
    connection.execute_batch("PRAGMA synchronous = FULL")?;
    // Changing the journal can fail as busy without calling the handler.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        thread::sleep(RETRY_AFTER);
    }
    if format_of(connection)? == Some(1)
        && migration::needs_vacuum(connection)?
        && let Err(error) = connection.execute_batch("VACUUM").and_then(|()| truncate_log(connection))
    {
        tracing::warn!(%error, "text that was deleted earlier stays in the SQLite file until you run VACUUM on it");
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match format_of(&transaction)? {
        Some(FORMAT) => return Ok(()),
        Some(_) => migration::from_format_1(&transaction)?,
        None => transaction.pragma_update(None, "application_id", APPLICATION_ID)?,
    }
    transaction.execute_batch(include_str!("schema.sql"))?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_mended_versions_are_safe_for_several_writers() {
        let versions = [3_040_001, 3_044_006, 3_046_001, 3_050_007, 3_051_002, 3_051_003];
        assert_eq!(versions.map(super::can_damage_log), [true, false, true, false, true, false]);
        assert!(!(cfg!(feature = "sqlite") && super::can_damage_log(rusqlite::version_number())));
    }
}
