//! What the options of the stores on a server have in common.

use std::time::Duration;

use crate::host::Retention;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) const LEASE: Duration = Duration::from_secs(8);
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn retention() -> Retention {
    Retention::default().with_max_idle(DAY * 30).for_unnamed_only()
}

/// Holds a time that the host has set between 10 milliseconds and a day.
pub(super) fn bounded(time: Duration) -> Duration {
    time.clamp(Duration::from_millis(10), DAY)
}
