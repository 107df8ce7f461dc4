use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::mpsc::{self, error::TrySendError};

use super::Stop;
use crate::{
    host::{Observer, TurnContext},
    vocabulary::{Event, Media},
};

/// Where a turn's events go: the host's observers, and its stream if it asked for one.
#[derive(Clone)]
pub(crate) struct EventSink {
    observers: Arc<[Box<dyn Observer>]>,
    stream: Option<mpsc::Sender<Event>>,
    context: TurnContext,
    stop: Arc<Stop>,
}

impl EventSink {
    pub(crate) fn new(
        observers: Arc<[Box<dyn Observer>]>,
        stream: Option<mpsc::Sender<Event>>,
        context: TurnContext,
        stop: Arc<Stop>,
    ) -> Self {
        Self { observers, stream, context, stop }
    }

    /// The event stream, while a host is still reading it.
    pub(super) fn stream(&self) -> Option<&mpsc::Sender<Event>> {
        self.stream.as_ref().filter(|stream| !stream.is_closed())
    }

    /// Tells the observers and the stream.
    pub(crate) async fn emit(&self, event: Event) {
        if !matches!(event, Event::Discard { .. }) {
            self.observe(&event);
        }
        self.send(event).await;
    }

    /// As [`emit`](Self::emit), for an event that a slow reader can do without.
    pub(super) fn offer(&self, event: Event) {
        self.observe(&event);
        self.stream.iter().for_each(|stream| drop(stream.try_send(event.clone())));
    }

    pub(crate) fn observe(&self, event: &Event) {
        for observer in &*self.observers {
            if catch_unwind(AssertUnwindSafe(|| observer.observe(&self.context, event))).is_err() {
                tracing::error!("an observer panicked");
            }
        }
    }

    /// Tells the stream alone. It waits for a slow reader, but not past the turn's end.
    pub(crate) async fn send(&self, event: Event) {
        if let Some(stream) = &self.stream
            && let Err(TrySendError::Full(event)) = stream.try_send(event)
        {
            let _ = Box::pin(self.stop.guard(stream.send(event))).await;
        }
    }
}

/// The files for the user. They wait until the reply is known not to be silent.
#[derive(Default)]
pub(crate) struct MediaQueue(Mutex<Files>);

#[derive(Default)]
struct Files {
    held: VecDeque<Media>,
    delivered: Vec<Media>,
}

impl MediaQueue {
    pub(crate) fn hold(&self, media: impl IntoIterator<Item = Media>) {
        self.0.lock().held.extend(media);
    }

    pub(super) fn drop_held(&self) {
        self.0.lock().held.clear();
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.0.lock().held.is_empty()
    }

    /// The files that the user has had or is about to get, in order.
    pub(crate) fn all(&self) -> Vec<Media> {
        let files = self.0.lock();
        files.delivered.iter().chain(&files.held).cloned().collect()
    }

    pub(crate) async fn deliver(&self, events: &EventSink) {
        while let Some(media) = self.next() {
            events.emit(Event::Media(media)).await;
        }
    }

    fn next(&self) -> Option<Media> {
        let mut files = self.0.lock();
        let media = files.held.pop_front()?;
        files.delivered.push(media.clone());
        Some(media)
    }
}
