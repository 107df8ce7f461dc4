use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, future::BoxFuture};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{
    harness::Stop,
    vocabulary::{AgentRunResult, Event},
};

/// A running turn, as a stream of [`Event`]s that ends with [`Event::End`].
///
/// The turn waits for a reader that falls behind. Dropping this cancels it.
#[derive(Debug)]
#[must_use = "dropping a turn cancels it"]
pub struct Turn {
    events: mpsc::Receiver<Event>,
    stop: Arc<Stop>,
    state: State,
    has_yielded_end: bool,
}

#[derive(Debug)]
enum State {
    Running(JoinHandle<Arc<AgentRunResult>>),
    Ended(Arc<AgentRunResult>),
}

impl Turn {
    pub(super) fn new(events: mpsc::Receiver<Event>, stop: Arc<Stop>, task: JoinHandle<Arc<AgentRunResult>>) -> Self {
        Self { events, stop, state: State::Running(task), has_yielded_end: false }
    }

    /// The next event, or `None` after [`Event::End`]. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        futures::StreamExt::next(self).await
    }

    /// Stops reading events, and waits for the result.
    pub async fn result(mut self) -> AgentRunResult {
        self.events.close();
        let result = std::future::poll_fn(|cx| self.poll_end(cx)).await;
        drop(self);
        Arc::unwrap_or_clone(result)
    }

    /// Cancels the turn. Its stream still ends with [`Event::End`].
    pub fn cancel(&self) {
        self.stop.cancel();
    }

    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Arc<AgentRunResult>> {
        let result = match &mut self.state {
            State::Ended(result) => result.clone(),
            State::Running(task) => match ready!(task.poll_unpin(cx)).map_err(|error| error.try_into_panic()) {
                Ok(result) => result,
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                Err(Err(_)) => panic!("the tokio runtime that ran this turn has shut down"),
            },
        };
        self.state = State::Ended(result.clone());
        Poll::Ready(result)
    }
}

impl Stream for Turn {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.has_yielded_end {
            return Poll::Ready(None);
        }
        if let Poll::Ready(Some(event)) = self.events.poll_recv(cx) {
            return Poll::Ready(Some(event));
        }
        // A harness may have kept its revoked handle, and with it the channel, so the task decides the end.
        let result = ready!(self.poll_end(cx));
        Poll::Ready(Some(self.events.try_recv().unwrap_or_else(|_| {
            self.has_yielded_end = true;
            Event::End(result)
        })))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if matches!(self.state, State::Running(_)) {
            self.stop.cancel();
        }
    }
}

/// Runs a turn on the caller's task. If it is dropped, the cancelled turn closes its journal on a task of its own.
pub(super) struct FinishOnDrop {
    pub(super) turn: Option<BoxFuture<'static, Arc<AgentRunResult>>>,
    pub(super) stop: Arc<Stop>,
}

impl Future for FinishOnDrop {
    type Output = AgentRunResult;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<AgentRunResult> {
        // Taken out, so that a turn that panics is not resumed by `drop`.
        let Some(mut turn) = self.turn.take() else { return Poll::Pending };
        let polled = turn.as_mut().poll(cx);
        if polled.is_pending() {
            self.turn = Some(turn);
        }
        polled.map(Arc::unwrap_or_clone)
    }
}

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.stop.cancel();
            if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                runtime.spawn(turn);
            }
        }
    }
}
