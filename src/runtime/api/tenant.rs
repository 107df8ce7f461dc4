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
        let mut turns = Vec::new();
        let listing = Listing { prefix, after, only_open: true, most };
        self.list(listing, |session| {
            turns.extend(self.open_turn_of(&session));
            most - turns.len()
        })
        .await?;
        Ok(turns)
    }

    fn open_turn_of(&self, session: &ListedSession) -> Option<OpenTurn> {
        let turn = session.state.unfinished.as_ref()?.as_open(&session.key, self.core.clock.synchronized().now())?;
        let is_running = turn.state == OpenState::Interrupted && session.is_locked;
        (!is_running).then_some(turn)
    }

    /// Passes sessions to `take` until there are no more, or it answers that it wants none.
    async fn list(&self, listing: Listing<'_>, mut take: impl FnMut(ListedSession) -> usize) -> Result<(), Error> {
        let (mut after, mut wanted) = (listing.after.cloned(), listing.most);
        while wanted > 0 {
            // Running turns are left out of a list of open ones, so a short page could take many reads.
            let most = if listing.only_open { BATCH } else { wanted.min(BATCH) };
            let batch = self.core.store.list_sessions(Listing { after: after.as_ref(), most, ..listing });
            let batch = within(STORE_TIMEOUT, batch).await?;
            let Some(last) = batch.last().map(|session| session.key.clone()) else { break };
            let is_last = batch.len() < most;
            for session in batch {
                wanted = take(session);
                if wanted == 0 {
                    break;
                }
            }
            (after, wanted) = (Some(last), if is_last { 0 } else { wanted });
        }
        Ok(())
    }
}

impl Tenant {
    /// Up to `most` of its sessions, in the order of their ids. For the next page, pass the last id as `after`.
    pub async fn sessions(&self, after: Option<&SessionId>, most: usize) -> Result<Vec<SessionSummary>, Error> {
        let ([prefix, _], mut sessions) = (self.prefixes(), Vec::new());
        let after = after.map(|id| SessionKey::new(&self.id, id));
        let listing = Listing { prefix: &prefix, after: after.as_ref(), only_open: false, most };
        let take = |session: ListedSession| {
            let open = self.runtime.open_turn_of(&session).map(|turn| turn.state);
            let ListedSession { key, idle, is_locked, .. } = session;
            sessions.push(SessionSummary { id: key.id().clone(), idle, is_busy: is_locked, open });
            most - sessions.len()
        };
        self.runtime.list(listing, take).await?;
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
            let mut after = None;
            loop {
                let listing = Listing { prefix: &prefix, after: after.as_ref(), only_open: false, most: BATCH };
                let batch = within(STORE_TIMEOUT, self.runtime.core.store.list_sessions(listing)).await?;
                let Some(last) = batch.last() else { break };
                after = Some(last.key.clone());
                for ListedSession { key, is_locked, .. } in batch {
                    let session = self.runtime.session(key);
                    if is_locked {
                        session.cancel_everywhere().await?;
                    }
                    session.forget(&session.key).await?;
                    erased += usize::from(!session.key.is_cron());
                }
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
