use std::{
    ops::Add,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

/// A moment that processes can share: milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The latest moment. Stores and JSON readers that hold numbers as doubles keep it exact.
    const MAX: Self = Self((1 << 53) - 1);

    /// The moment this many milliseconds after the Unix epoch.
    pub fn from_millis(millis: u64) -> Self {
        Self(millis).min(Self::MAX)
    }

    /// Milliseconds since the Unix epoch.
    pub fn as_millis(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(duration)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1000).saturating_add(duration.subsec_millis().into())
}

/// Wall-clock time that advances with tokio's clock, so that paused time also drives pauses.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    origin: tokio::time::Instant,
    wall_at_origin: i128,
    skew_at_origin: i128,
    monotonic_origin: Instant,
}

impl Clock {
    /// Smaller differences between the wall and monotonic clocks are noise from reading them apart.
    const NOTABLE_STEP_MS: i128 = 1000;

    pub(crate) fn new() -> Self {
        let (origin, monotonic_origin) = (tokio::time::Instant::now(), Instant::now());
        let wall = i128::from(Timestamp::from(SystemTime::now()).0);
        let ahead = i128::from(millis(origin.into_std().saturating_duration_since(monotonic_origin)));
        Self { origin, wall_at_origin: wall + ahead, skew_at_origin: wall, monotonic_origin }
    }

    /// A clock that shows `now` at this moment.
    pub(crate) fn starting_at(now: Timestamp) -> Self {
        Self { wall_at_origin: now.0.into(), ..Self::new() }
    }

    /// Reads the system's clocks once, to follow a suspend or a corrected wall clock.
    pub(crate) fn synchronized(mut self) -> Self {
        let wall = i128::from(Timestamp::from(SystemTime::now()).0);
        let step = wall - i128::from(millis(self.monotonic_origin.elapsed())) - self.skew_at_origin;
        if step.abs() >= Self::NOTABLE_STEP_MS {
            self.wall_at_origin += step;
            self.skew_at_origin += step;
        }
        self
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.wall_at_origin.try_into().unwrap_or(0)) + self.origin.elapsed()
    }
}
