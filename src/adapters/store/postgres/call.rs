//! A call of one of the store's routines, with its arguments.

use std::time::Duration;

use tokio_postgres::{
    Row,
    types::{FromSql, ToSql, Type},
};

use crate::host::StoreError;

/// A value with the type that it has on the server. Naming the types saves a round trip and a prepared statement.
pub(super) trait Argument: ToSql + Sync {
    const TYPE: Type;
}

macro_rules! arguments {
    ($($rust:ty => $sql:ident),*) => {$(
        impl Argument for $rust {
            const TYPE: Type = Type::$sql;
        }
    )*};
}
arguments!(
    bool => BOOL, i64 => INT8, &str => TEXT, String => TEXT, &[u8] => BYTEA,
    Vec<i64> => INT8_ARRAY, Vec<String> => TEXT_ARRAY, Vec<&[u8]> => BYTEA_ARRAY
);

impl<T: Argument> Argument for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub(super) struct Call<'a> {
    verb: &'static str,
    routine: &'static str,
    arguments: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Call<'a> {
    pub(super) fn procedure(routine: &'static str) -> Self {
        Self { verb: "CALL", routine, arguments: Vec::new() }
    }

    pub(super) fn function(routine: &'static str) -> Self {
        Self { verb: "SELECT * FROM", routine, arguments: Vec::new() }
    }

    pub(super) fn arg<T: Argument + Send + 'a>(mut self, value: T) -> Self {
        self.arguments.push((Box::new(value), T::TYPE));
        self
    }

    pub(super) fn sql(&self) -> String {
        let places: Vec<_> = (1..=self.arguments.len()).map(|place| format!("${place}")).collect();
        format!("{} remount.{}({})", self.verb, self.routine, places.join(","))
    }

    pub(super) fn arguments(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.arguments.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect()
    }
}

/// One row of a routine's answer.
pub(super) struct Reply(pub(super) Row);

impl Reply {
    pub(super) fn get<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T, StoreError> {
        self.0.try_get(column).map_err(|_| unexpected())
    }
}

pub(super) fn unexpected() -> StoreError {
    StoreError::Damaged("PostgreSQL gave an answer that the store's routines do not give".into())
}

/// Milliseconds, few enough that the server can add them to a time.
pub(super) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX).min(i64::MAX / 2)
}

pub(super) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or_default())
}

pub(super) fn count(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
