//! The store's tables and routines, in a schema of their own.

use super::error::invalid;
use crate::host::StoreError;

/// Each is applied once, in this order. A change to a released table or routine is a new entry.
const MIGRATIONS: [&str; 1] = [concat!(
    include_str!("sql/tables.sql"),
    include_str!("sql/common.sql"),
    include_str!("sql/locks.sql"),
    include_str!("sql/retention.sql"),
    include_str!("sql/sessions.sql"),
    include_str!("sql/pauses.sql"),
)];

/// The server cuts a longer name short, which could make two schemas one.
const LONGEST_NAME: usize = 63;

/// A name that is safe inside any kind of quotes.
pub(super) struct Schema(String);

impl Schema {
    pub(super) fn new(name: &str) -> Result<Self, StoreError> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(invalid("the schema's name must be 1 to 63 ASCII letters, digits, `_` or `-`"));
        }
        Ok(Self(name.into()))
    }

    pub(super) fn name(&self) -> &str {
        &self.0
    }

    /// Points SQL that is written for the schema `remount` at this one.
    pub(super) fn qualify(&self, sql: &str) -> String {
        sql.replace("remount.", &format!("\"{}\".", self.0))
    }

    pub(super) fn install_script(&self) -> String {
        let steps = MIGRATIONS.iter().zip(1..).map(|(sql, count)| {
            format!(
                "IF _format.migrations < {count} THEN\n{sql}\nUPDATE remount.format SET migrations = {count}; END IF;"
            )
        });
        let script = include_str!("sql/install.sql").replace("{migrations}", &steps.collect::<String>());
        self.qualify(&script.replace("{schema}", &self.0))
    }
}
