//! Reads the receipts that a reset is to take the text out of.

use super::server::Server;
use crate::{adapters::store::record::erase_receipt, host::StoreError};

/// Bounds the size of one reply, since a session may have a day's worth of receipts.
const RECEIPTS_PER_READ: usize = 100;

/// The key and the new body of each of the session's receipts that holds text. The caller holds the session's lock.
pub(super) async fn erased(server: &Server, session: &str) -> Result<Vec<(String, String)>, StoreError> {
    let expiries = server.key(format_args!("receipt-expiries:{session}"));
    let (keys,): (Vec<String>,) = server.read(|commands| _ = commands.zrange(expiries, 0, -1)).await?;
    let mut erased = Vec::new();
    for keys in keys.chunks(RECEIPTS_PER_READ) {
        let names: Vec<_> = keys.iter().map(|key| server.key(format_args!("receipt:{key}:{session}"))).collect();
        let (bodies,): (Vec<Option<Vec<u8>>>,) = server.read(|commands| _ = commands.cmd("MGET").arg(names)).await?;
        erased.extend(keys.iter().zip(bodies).filter_map(|(key, body)| Some((key.clone(), erase_receipt(&body?)?))));
    }
    Ok(erased)
}
