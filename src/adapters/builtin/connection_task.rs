//! The task that runs a connection, which the reader of a reply may run in its place.
//!
//! Over HTTP/1, hyper hands over one chunk and waits for it to be taken, however many it has read. Every chunk
//! would then cost a switch between three tasks and an event of its own, just when the gateway is behind.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock, Weak},
    task::{Context, Poll, Waker, ready},
};

use futures::future::BoxFuture;
use hyper::rt::Executor;
use parking_lot::Mutex;

tokio::task_local! {
    static CURRENT: Weak<Mutex<Task>>;
}

/// Spawns a pool's tasks on tokio, in a form that a [`ConnectionTask`] can reach.
#[derive(Clone, Copy)]
pub(super) struct Spawner;

impl Executor<BoxFuture<'static, ()>> for Spawner {
    fn execute(&self, work: BoxFuture<'static, ()>) {
        let task = Arc::new(Mutex::new(Task { work: Some(work), waker: Waker::noop().clone() }));
        let current = Arc::downgrade(&task);
        let run = poll_fn(move |cx| {
            let mut task = task.lock();
            task.waker.clone_from(cx.waker());
            task.poll()
        });
        tokio::spawn(CURRENT.scope(current, run));
    }
}

struct Task {
    /// `None` once it has ended.
    work: Option<BoxFuture<'static, ()>>,
    /// The spawned task's own, whoever polls. So the connection never depends on a reader to go on.
    waker: Waker,
}

impl Task {
    fn poll(&mut self) -> Poll<()> {
        if let Some(work) = &mut self.work {
            ready!(work.as_mut().poll(&mut Context::from_waker(&self.waker)));
            self.work = None;
        }
        Poll::Ready(())
    }
}

/// The task of one connection. The pool puts a clone into each of that connection's responses.
#[derive(Clone, Default)]
pub(super) struct ConnectionTask(Arc<OnceLock<Weak<Mutex<Task>>>>);

impl ConnectionTask {
    /// Takes the current task for the connection's, since the pool does not say which task runs which.
    pub(super) fn note_current(&self) {
        self.0.get_or_init(|| CURRENT.try_with(Weak::clone).unwrap_or_default());
    }

    /// Does what the connection can do without waiting, unless another thread is at it.
    pub(super) fn advance(&self) {
        if let Some(task) = self.0.get().and_then(Weak::upgrade)
            && let Some(mut task) = task.try_lock()
            && task.poll().is_ready()
        {
            task.waker.wake_by_ref();
        }
    }
}
