//! The stores that come with the crate.

mod memory;
#[cfg(any(feature = "sqlite-system", feature = "redis"))]
mod record;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite-system")]
mod sqlite;
#[cfg(any(feature = "sqlite-system", feature = "redis"))]
mod transcripts;
mod watchers;

pub use self::memory::MemoryStore;
#[cfg(feature = "redis")]
pub use self::redis::{RedisOptions, RedisStore};
#[cfg(feature = "sqlite-system")]
pub use self::sqlite::SqliteStore;
