//! Stands between a transport and `rmcp`: it hides secrets before `rmcp` can log them, and takes the notifications
//! out in their order, where `rmcp` would start a task for each.

use std::{collections::HashMap, sync::Arc};

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ProgressNotificationParam, ProgressToken,
        ServerJsonRpcMessage, ServerNotification,
    },
    transport::Transport,
};
use tokio::sync::mpsc;

use super::signals::Signals;
use crate::vocabulary::Scrubber;

/// How many replies to a server's own requests may be on their way. One that asks faster gets no more.
const REPLIES_AT_ONCE: usize = 64;

/// Where a request's progress goes. It travels as an extension of the request, whose token is not known before.
#[derive(Clone)]
pub(super) struct Progress(pub(super) mpsc::Sender<ProgressNotificationParam>);

pub(super) struct Screened<T> {
    inner: T,
    signals: Arc<Signals>,
    /// `None` if there is nothing to hide.
    scrubber: Option<Scrubber>,
    listeners: HashMap<ProgressToken, Progress>,
    /// Each reply that is on its way holds a clone.
    replies: Arc<()>,
}

impl<T> Screened<T> {
    pub(super) fn new(inner: T, signals: Arc<Signals>, scrubber: Option<Scrubber>) -> Self {
        Self { inner, signals, scrubber, listeners: HashMap::new(), replies: Arc::default() }
    }

    fn listen(&mut self, token: ProgressToken, listener: Progress) {
        if self.listeners.len() == self.listeners.capacity() {
            self.listeners.retain(|_, listener| !listener.0.is_closed());
        }
        self.listeners.insert(token, listener);
    }

    fn scrubbed(&self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let Some(scrubber) = &self.scrubber else { return Some(message) };
        let mut json = serde_json::to_value(&message).ok()?;
        if scrubber.scrub_json(&mut json) { serde_json::from_value(json).ok() } else { Some(message) }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Screened<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.signals.pace.expect_answer();
            let listener = request.request.extensions().get::<Progress>().cloned();
            if let Some((token, listener)) = request.request.get_meta().get_progress_token().zip(listener) {
                self.listen(token, listener);
            }
        }
        let is_reply = matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let place = is_reply.then(|| self.replies.clone());
        let sending = self.inner.send(message);
        async move {
            let _place = place;
            sending.await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(message) = self.inner.receive().await {
            match self.scrubbed(message) {
                Some(JsonRpcMessage::Notification(message)) => match message.notification {
                    ServerNotification::ToolListChangedNotification(_) => self.signals.list_changed.notify_one(),
                    ServerNotification::ProgressNotification(progress) => {
                        if let Some(listener) = self.listeners.get(&progress.params.progress_token) {
                            // Progress that the host is too slow for is dropped, so that it holds up no other call.
                            let _ = listener.0.try_send(progress.params);
                        }
                    }
                    ServerNotification::SubscriptionsAcknowledgedNotification(_) => {
                        return Some(JsonRpcMessage::Notification(message));
                    }
                    _ => {}
                },
                Some(JsonRpcMessage::Request(_)) if Arc::strong_count(&self.replies) > REPLIES_AT_ONCE => {}
                Some(message) => return Some(message),
                None => {}
            }
        }
        self.signals.closed.cancel();
        None
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
