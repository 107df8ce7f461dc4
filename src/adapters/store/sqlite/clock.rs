//! The file's own clock, by which receipts expire and sessions grow idle.
//!
//! It starts at the system's time. While the machine stays up it then advances with the uptime, which
//! all processes share and nobody can set. So a jump of the system's clock deletes nothing.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Row};

use super::error::SqliteError;
use crate::vocabulary::Timestamp;

/// The system's clock may run this many milliseconds apart from the uptime before that is recorded.
const MOST_DRIFT: u64 = 100;

/// What the machine's clocks showed at one moment, in milliseconds.
struct Reading {
    wall: i64,
    boot: Option<String>,
    uptime: Option<i64>,
}

/// A time as SQLite's integer.
pub(super) fn integer(time: Timestamp) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(super) fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis.try_into().unwrap_or(0))
}

pub(super) fn now(sql: &Connection) -> Result<Timestamp, SqliteError> {
    Ok(time_at(last_record(sql)?.as_ref(), &Reading::now()))
}

/// As [`now`], and also records the reading, from which the time after a reboot is counted.
pub(super) fn advance(sql: &Connection) -> Result<Timestamp, SqliteError> {
    let (last, reading) = (last_record(sql)?, Reading::now());
    let time = time_at(last.as_ref(), &reading);
    // A record that would give the same time saves the commit a page.
    if !last.is_some_and(|(_, last)| reading.keeps_step_with(&last)) {
        sql.prepare_cached("INSERT OR REPLACE INTO clock (id, time, wall, boot, uptime) VALUES (0, ?, ?, ?, ?)")?
            .execute((integer(time), reading.wall, reading.boot, reading.uptime))?;
    }
    Ok(time)
}

/// The file's time, and the reading that goes with it.
fn last_record(sql: &Connection) -> rusqlite::Result<Option<(i64, Reading)>> {
    let mut select = sql.prepare_cached("SELECT time, wall, boot, uptime FROM clock")?;
    let record =
        |row: &Row<'_>| Ok((row.get(0)?, Reading { wall: row.get(1)?, boot: row.get(2)?, uptime: row.get(3)? }));
    select.query_row([], record).optional()
}

fn time_at(last: Option<&(i64, Reading)>, reading: &Reading) -> Timestamp {
    let Some((time, last)) = last else { return timestamp(reading.wall) };
    let elapsed = reading.uptime_since(last).unwrap_or_else(|| reading.wall.saturating_sub(last.wall).max(0));
    timestamp(time.saturating_add(elapsed))
}

impl Reading {
    fn now() -> Self {
        let (boot, uptime) = boot_and_uptime().unzip();
        Self { wall: integer(SystemTime::now().into()), boot, uptime }
    }

    /// `None` across a reboot, or where there is no uptime.
    fn uptime_since(&self, earlier: &Self) -> Option<i64> {
        Some(self.uptime?.saturating_sub(earlier.uptime?)).filter(|_| self.boot == earlier.boot)
    }

    fn keeps_step_with(&self, earlier: &Self) -> bool {
        let on_the_wall = self.wall.saturating_sub(earlier.wall);
        self.uptime_since(earlier).is_some_and(|elapsed| elapsed.abs_diff(on_the_wall) <= MOST_DRIFT)
    }
}

#[cfg(target_os = "linux")]
fn boot_and_uptime() -> Option<(String, i64)> {
    use std::{fs, sync::LazyLock, time::Duration};

    use rustix::time::{ClockId, clock_gettime};

    static BOOT: LazyLock<Option<String>> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    Some((BOOT.clone()?, uptime.as_millis().try_into().ok()?))
}

#[cfg(not(target_os = "linux"))]
fn boot_and_uptime() -> Option<(String, i64)> {
    None
}
