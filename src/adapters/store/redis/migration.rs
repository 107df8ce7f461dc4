//! Takes data of format 1 to format 2.

use super::{scripts, server::Server};
use crate::{host::StoreError, vocabulary::millis};

/// Returns once the data has the current format. The server keeps the progress, so stores that connect together
/// share the work, and the next one finishes what a dead one began.
pub(super) async fn finish(server: &Server) -> Result<(), StoreError> {
    let retention = server.options.retention;
    let max_named_idle = retention.max_idle.filter(|_| !retention.unnamed_only);
    let mut step = server.script(&scripts::MIGRATE);
    step.arg(max_named_idle.map(|idle| millis(idle).to_string()).unwrap_or_default());
    while server.run(&step).await? {}
    Ok(())
}
