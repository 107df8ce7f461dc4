//! The stores that come with the crate.

#[cfg(any(feature = "redis", feature = "postgres"))]
mod defaults;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "sqlite-system", feature = "redis", feature = "postgres"))]
mod record;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite-system")]
mod sqlite;
#[cfg(any(feature = "sqlite-system", feature = "redis", feature = "postgres"))]
mod transcripts;
mod watchers;

pub use self::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresOptions, PostgresStore};
#[cfg(feature = "redis")]
pub use self::redis::{RedisOptions, RedisStore};
#[cfg(feature = "sqlite-system")]
pub use self::sqlite::SqliteStore;
