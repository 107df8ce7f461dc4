//! Lists sessions, a bounded number in each call to the server.

use std::time::Duration;

use super::{scripts, server::Server};
use crate::{
    adapters::store::record::{NameRange, decode_listed},
    host::{ListedSession, Listing, StoreError},
};

const SESSIONS_PER_CALL: usize = 200;

pub(super) async fn list(server: &Server, listing: Listing<'_>) -> Result<Vec<ListedSession>, StoreError> {
    let mut listed = Vec::<ListedSession>::new();
    while listed.len() < listing.most {
        let names = NameRange::new(Listing { after: listed.last().map(|last| &last.key).or(listing.after), ..listing });
        let most = SESSIONS_PER_CALL.min(listing.most - listed.len());
        let mut script = server.script(&scripts::LIST_SESSIONS);
        script.arg(listing.only_open).arg(names.start).arg(names.end).arg(most);
        let page: Vec<(String, Vec<u8>, u64, bool)> = server.run(&script).await?;
        for (name, state, idle, is_locked) in &page {
            listed.push(decode_listed(name, state, Duration::from_millis(*idle), *is_locked)?);
        }
        if page.len() < most {
            break;
        }
    }
    Ok(listed)
}
