//! A session's lock, and its writes.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    call::{Call, count, millis},
    owner::Ticket,
};
use crate::{
    adapters::store::{
        record::{EncodedWrite, decode_eviction, encode},
        transcripts::Transcripts,
        watchers::Watchers,
    },
    host::{SessionLock, StoreError, Write},
};

pub(super) struct PostgresLock {
    pub(super) ticket: Ticket,
    pub(super) place: i64,
    pub(super) watchers: Arc<Watchers>,
    pub(super) transcripts: Arc<Transcripts>,
    /// Writes are numbered, so that the server can ignore one that it has seen or that was overtaken.
    pub(super) sent: i64,
    pub(super) acknowledged: i64,
}

#[async_trait]
impl SessionLock for PostgresLock {
    async fn write(&mut self, change: Write<'_>) -> Result<(), StoreError> {
        let write = EncodedWrite::new(change)?;
        let with_text = change.receipt.filter(|receipt| receipt.result.is_some());
        let without_text = with_text.map(|receipt| encode(&receipt.without_text())).transpose()?;
        self.sent += 1;

        let (ticket, receipt) = (&self.ticket, write.receipt.as_ref());
        let options = ticket.server().options();
        let stamp = format!("{}:{}:{}", ticket.owner_id(), ticket.number, self.sent);
        let call = Call::procedure("write")
            .arg(ticket.session.as_bytes())
            .arg(ticket.owner_id())
            .arg(ticket.number)
            .arg(self.place)
            .arg(self.sent)
            .arg(self.acknowledged)
            .arg(stamp.clone())
            .arg(options.durable)
            .arg(options.retention.max_idle.map(millis))
            .arg(options.retention.max_sessions.map(count))
            .arg(options.retention.unnamed_only)
            .arg(write.unnamed)
            .arg(write.clear)
            .arg(write.erase)
            .arg(write.append.iter().map(String::as_bytes).collect::<Vec<_>>())
            .arg(write.state.as_deref().map(str::as_bytes))
            .arg(change.state.map(|state| count(state.checkpoint())))
            .arg(write.turn_due_in.map(millis))
            .arg(receipt.map(|receipt| receipt.key.to_string()))
            .arg(receipt.map(|receipt| receipt.body.as_bytes()))
            .arg(without_text.as_deref().map(str::as_bytes))
            .arg(receipt.map(|receipt| millis(receipt.lifetime)));
        let reply = ticket.server().run(&call).await?;
        self.acknowledged = self.sent;

        let before: Option<String> = reply.get("_stamp_before")?;
        self.transcripts.written(&ticket.session, change, before.map(|before| [before, stamp]));
        if let Some(names) = reply.get::<Option<Vec<&[u8]>>>("_evicted_names")? {
            let (named, states): (Vec<bool>, Vec<&[u8]>) =
                (reply.get("_evicted_named")?, reply.get("_evicted_states")?);
            let evicted = names.into_iter().zip(named).zip(states);
            let evictions: Vec<_> =
                evicted.filter_map(|((name, named), state)| decode_eviction(name, named, state)).collect();
            self.transcripts.evicted(&evictions);
            self.watchers.tell(&evictions);
        }
        Ok(())
    }

    async fn release(self: Box<Self>) {
        self.ticket.give_up().await;
    }
}
