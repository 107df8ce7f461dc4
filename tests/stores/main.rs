//! The four stores, through the public API.
#![cfg(feature = "testing")]

#[cfg(all(unix, any(feature = "sqlite-system", feature = "redis", feature = "postgres")))]
mod duties;
#[cfg(all(unix, any(feature = "sqlite-system", feature = "redis")))]
mod format;
mod memory;
mod memory_bound;
mod open_turns;
#[cfg(all(unix, feature = "postgres"))]
mod postgres;
#[cfg(all(unix, feature = "redis"))]
mod redis;
mod retention;
#[cfg(all(unix, feature = "sqlite-system"))]
mod sqlite;
mod support;
mod turns;
mod wrapper;
