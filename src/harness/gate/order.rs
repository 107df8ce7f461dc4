//! Runs an attempt's calls in the order written, also when a harness hands them over one by one.

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Each token is cancelled when its call has ended.
#[derive(Debug, Default)]
pub(crate) struct CallOrder(Mutex<Line>);

#[derive(Debug, Default)]
struct Line {
    last_alone: Option<CancellationToken>,
    parallel_since: Vec<CancellationToken>,
}

/// A call's place in the order. Later calls wait until it drops.
pub(super) struct Place {
    after: Vec<CancellationToken>,
    _ended: DropGuard,
}

impl CallOrder {
    pub(super) fn join(&self, is_parallel: bool) -> Place {
        let (line, ended) = (&mut *self.0.lock(), CancellationToken::new());
        let mut after = Vec::from_iter(line.last_alone.clone());
        if is_parallel {
            line.parallel_since.push(ended.clone());
        } else {
            after.append(&mut line.parallel_since);
            line.last_alone = Some(ended.clone());
        }
        Place { after, _ended: ended.drop_guard() }
    }
}

impl Place {
    pub(super) fn is_free(&self) -> bool {
        self.after.iter().all(CancellationToken::is_cancelled)
    }

    pub(super) async fn wait(&self) {
        for earlier in &self.after {
            earlier.cancelled().await;
        }
    }
}
