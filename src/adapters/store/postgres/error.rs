//! What a failed call means, and whether to send it again.

use std::{error::Error, fmt, io, iter};

use tokio_postgres::error::SqlState;

use crate::host::StoreError;

/// `install.sql` and `common.sql` check for the same number.
const FORMAT: u32 = 2;

/// The codes that the store's own routines raise.
const OTHER_FORMAT: &str = "RM001";
const LOCK_LOST: &str = "RM002";
const NO_FSYNC: &str = "RM003";

/// Why one attempt at a call failed.
#[derive(Debug)]
pub(super) enum Fault {
    Driver(tokio_postgres::Error),
    ReadOnly,
    NoFsync,
    NoAnswer,
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => Self::ReadOnly,
            Some(state) if state.code() == NO_FSYNC => Self::NoFsync,
            _ => Self::Driver(error),
        }
    }
}

impl Fault {
    /// The connection broke, or the server is starting, stopping or busy, or a failover has made it a standby.
    pub(super) fn may_pass(&self) -> bool {
        const PASSING: [&str; 5] = ["08", "40", "53300", "55P03", "57P"];
        match self {
            Self::Driver(error) => match error.code() {
                Some(state) => PASSING.iter().any(|class| state.code().starts_with(class)),
                None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
            },
            Self::ReadOnly | Self::NoAnswer => true,
            Self::NoFsync => false,
        }
    }

    pub(super) fn describe(&self, address: &str) -> StoreError {
        let cause = match self {
            Self::ReadOnly => "it is a standby or is read-only: connect to the primary".into(),
            Self::NoFsync => {
                "it runs with `fsync = off`, so a crash can make it forget a tool call: set `fsync = on`, \
                              or accept that with `?durable=false` in the URL"
                    .into()
            }
            Self::NoAnswer => "no answer within the timeout".into(),
            // Only the message is quoted, since the server's details may hold a stored row.
            Self::Driver(error) => match error.as_db_error().map(|error| (error.code().code(), error.message())) {
                Some((LOCK_LOST, _)) => return StoreError::LockLost,
                Some((OTHER_FORMAT, version)) => return other_format(version, address),
                // A table, column, routine, schema or row is missing, or another program's is in its place.
                Some(("42P01" | "42703" | "42883" | "3F000" | "P0002" | "P0003" | "42P07" | "42723", message)) => {
                    return StoreError::Damaged(format!(
                        "the schema on PostgreSQL at {address} is not a store's: {message}"
                    ));
                }
                Some((_, message)) => message.into(),
                None => {
                    let causes = iter::successors(Some(error as &dyn Error), |&error| error.source());
                    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
                }
            },
        };
        StoreError::Unavailable(format!("PostgreSQL at {address}: {cause}").into())
    }
}

fn other_format(version: &str, address: &str) -> StoreError {
    match version.parse() {
        Ok(found) if found > FORMAT => StoreError::NewerFormat { found, supported: FORMAT },
        _ => StoreError::Damaged(format!("the schema on PostgreSQL at {address} has no known version")),
    }
}

/// The cause must not quote the URL, which may hold a password.
pub(super) fn invalid(cause: impl fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("invalid PostgreSQL URL or option: {cause}").into())
}
