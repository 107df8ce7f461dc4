//! Takes a file of format 1 to format 2.

use rusqlite::Connection;

/// Whether the file was written without `secure_delete`, so that its free space holds old text.
pub(super) fn needs_vacuum(sql: &Connection) -> rusqlite::Result<bool> {
    Ok(!has_column(sql, "written_unnamed")?)
}

/// Leaves the file such that `schema.sql` completes it. Both run in one transaction.
pub(super) fn from_format_1(sql: &Connection) -> rusqlite::Result<()> {
    let triggers: Vec<String> = sql
        .prepare("SELECT name FROM sqlite_master WHERE type = 'trigger'")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for trigger in triggers {
        sql.execute_batch(&format!("DROP TRIGGER \"{}\"", trigger.replace('"', "\"\"")))?;
    }
    // A process of the old release can no longer write, nor even give up its locks, so they end here.
    sql.execute_batch(
        "DROP TABLE tickets;
         DROP TABLE totals;
         ALTER TABLE sessions ADD COLUMN unnamed INTEGER NOT NULL DEFAULT 0;",
    )?;
    if !has_column(sql, "stamp")? {
        sql.execute_batch("ALTER TABLE sessions ADD COLUMN stamp INTEGER")?;
    }
    // Some files of format 1 mark their unnamed sessions in this way.
    if has_column(sql, "written_unnamed")? {
        sql.execute_batch(
            "UPDATE sessions SET unnamed = 1 WHERE written_unnamed IS written;
             DROP INDEX sessions_unnamed;
             ALTER TABLE sessions DROP COLUMN written_unnamed;",
        )?;
    }
    Ok(())
}

fn has_column(sql: &Connection, name: &str) -> rusqlite::Result<bool> {
    sql.query_row("SELECT EXISTS (SELECT 1 FROM pragma_table_info('sessions') WHERE name = ?)", [name], |row| {
        row.get(0)
    })
}
