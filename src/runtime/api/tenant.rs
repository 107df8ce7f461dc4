//! Lists what a store holds, and erases a tenant.

use std::time::Duration;

use super::Runtime;
use crate::{
    harness::{STORE_TIMEOUT, within},
    host::{ListedSession, Listing},
    runtime::Error,
    vocabulary::{OpenState, OpenTurn, SessionId, SessionKey, TenantId},
};

/// How many sessions a store is asked for at once.
const BATCH: usize = 200;

/// A handle on one tenant's sessions, from [`Runtime::tenant`].
///
/// ```
/// use remount::{Config, Message, Runtime, SessionKey};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), remount::Error> {
/// let runtime = Runtime::builder(Config::default()).build()?;
/// runtime.session(SessionKey::new("acme", "chat-7")).append(&[Message::user("Hello")]).await?;
/// let acme = runtime.tenant("acme");
/// assert_eq!(acme.sessions(None, 100).await?[0].id, "chat-7");
/// assert_eq!(acme.erase().await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Tenant {
    runtime: Runtime,
    id: TenantId,
}

/// One session of a [`Tenant`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its name within the tenant.
    pub id: SessionId,
    /// How long ago it was last written.
    pub idle: Duration,
    /// Whether a turn or an edit has it now, in any process.
    pub is_busy: bool,
    /// Why its turn waits to go on, if one does.
    pub open: Option<OpenState>,
}

impl Runtime {
    /// A handle on a tenant.
    pub fn tenant(&self, id: impl Into<TenantId>) -> Tenant {
        Tenant { runtime: self.clone(), id: id.into() }
    }

    /// Up to `most` open turns of all tenants. For the next page, pass the last one's session as `after`.
    pub async fn open_turns(&self, after: Option<&SessionKey>, most: usize) -> Result<Vec<OpenTurn>, Error> {
        self.open_turns_under("", after, most).await
    }

    async fn open_turns_under(
        &self,
        prefix: &str,
        after: Option<&SessionKey>,
        most: usize,
    ) -> Result<Vec<OpenTurn>, Error> {
        let (mut turns, mut listed) = (Vec::new(), self.list(Listing { prefix, after, only_open: true, most: BATCH }));
        while turns.len() < most
            && let Some(session) = listed.next().await?
        {
            turns.extend(self.open_turn_of(&session));
        }
        Ok(turns)
    }

    fn open_turn_of(&self, session: &ListedSession) -> Option<OpenTurn> {
        let turn = session.state.unfinished.as_ref()?.as_open(&session.key, self.core.clock.synchronized().now())?;
        let is_running = turn.state == OpenState::Interrupted && session.is_locked;
        (!is_running).then_some(turn)
    }

    fn list<'a>(&'a self, first: Listing<'a>) -> Listed<'a> {
        Listed { runtime: self, first, after: first.after.cloned(), batch: Vec::new().into_iter(), is_last: false }
    }
}

/// The sessions of a listing, read a batch at a time.
struct Listed<'a> {
    runtime: &'a Runtime,
    first: Listing<'a>,
    after: Option<SessionKey>,
    batch: std::vec::IntoIter<ListedSession>,
    is_last: bool,
}

impl Listed<'_> {
    async fn next(&mut self) -> Result<Option<ListedSession>, Error> {
        if self.batch.len() == 0 && !self.is_last {
            let listing = Listing { after: self.after.as_ref(), ..self.first };
            let batch = within(STORE_TIMEOUT, self.runtime.core.store().list_sessions(listing)).await?;
            self.is_last = batch.len() < self.first.most;
            self.after = batch.last().map(|session| session.key.clone());
            self.batch = batch.into_iter();
        }
        Ok(self.batch.next())
    }
}

impl Tenant {
    /// Up to `most` of its sessions, in the order of their ids. For the next page, pass the last id as `after`.
    pub async fn sessions(&self, after: Option<&SessionId>, most: usize) -> Result<Vec<SessionSummary>, Error> {
        let ([prefix, _], mut sessions) = (self.prefixes(), Vec::new());
        let after = after.map(|id| SessionKey::new(&self.id, id));
        let listing = Listing { prefix: &prefix, after: after.as_ref(), only_open: false, most: most.min(BATCH) };
        let mut listed = self.runtime.list(listing);
        while sessions.len() < most
            && let Some(session) = listed.next().await?
        {
            let open = self.runtime.open_turn_of(&session).map(|turn| turn.state);
            let ListedSession { key, idle, is_locked, .. } = session;
            sessions.push(SessionSummary { id: key.id().clone(), idle, is_busy: is_locked, open });
        }
        Ok(sessions)
    }

    /// Up to `most` of its open turns. For the next page, pass the last one's session as `after`.
    pub async fn open_turns(&self, after: Option<&SessionKey>, most: usize) -> Result<Vec<OpenTurn>, Error> {
        let mut turns = Vec::new();
        for prefix in self.prefixes() {
            turns.extend(self.runtime.open_turns_under(&prefix, after, most - turns.len()).await?);
        }
        Ok(turns)
    }

    /// Cancels its turns and [resets](crate::Session::reset) each of its sessions, and counts those.
    ///
    /// Stop taking its requests first, or it may start new ones. After an error, call this again.
    pub async fn erase(&self) -> Result<usize, Error> {
        let mut erased = 0;
        for prefix in self.prefixes() {
            let mut listed = self.runtime.list(Listing { prefix: &prefix, after: None, only_open: false, most: BATCH });
            while let Some(ListedSession { key, is_locked, .. }) = listed.next().await? {
                let session = self.runtime.session(key);
                if is_locked {
                    session.cancel_everywhere().await?;
                }
                session.forget(&session.key).await?;
                erased += usize::from(!session.key.is_cron());
            }
        }
        Ok(erased)
    }

    /// What the names of its sessions start with, and those of its cron turns' side sessions, which sort after them.
    fn prefixes(&self) -> [String; 2] {
        let nameless = SessionKey::new(&self.id, "");
        [nameless.to_string(), nameless.cron_lane().to_string()]
    }
}
