//! Bounds work that is mostly done at once, such as a call to the memory store.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::task::coop::{Unconstrained, unconstrained};

pin_project_lite::pin_project! {
    /// The output of some work, or as `Err` that of a rival which ends first.
    pub(super) struct Race<W, S, R> {
        #[pin]
        work: W,
        start_rival: S,
        // Boxed, since a turn's future has room for its largest race all its life.
        rival: Option<Pin<Box<Unconstrained<R>>>>,
    }
}

/// The rival starts only if `work` has to wait, and loses a tie.
pub(super) fn race<W: Future, S: FnMut() -> R, R: Future>(work: W, start_rival: S) -> Race<W, S, R> {
    Race { work, start_rival, rival: None }
}

impl<W: Future, S: FnMut() -> R, R: Future> Future for Race<W, S, R> {
    type Output = Result<W::Output, R::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.work.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        // Work that is always ready uses up the task's budget, and a timer would never be heard.
        let rival = this.rival.get_or_insert_with(|| Box::pin(unconstrained((this.start_rival)())));
        rival.as_mut().poll(cx).map(Err)
    }
}
