//! What a turn costs the client, against a bare reqwest-and-serde loop in the same run.
//!
//! `cargo bench --bench overhead`, or `... -- WORD` for the rows that have this word.
//! `docs/performance.md` has the method.

mod bare;
mod events;
mod library;
mod memory;
mod meter;
mod native;
mod provider;
mod rows;
mod variants;
mod working;

use tokio::runtime::Builder;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Outcome<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let tokio = Builder::new_current_thread().enable_all().build()?;
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [provider::ROLE] => tokio.block_on(provider::serve()),
        [memory::ROLE, side, base_url] => tokio.block_on(memory::hold_streams(side, base_url)),
        [memory::SESSION_ROLE, store, turns, base_url] => {
            tokio.block_on(memory::run_session(store, turns.parse()?, base_url))
        }
        words => {
            memory::allow_many_sockets()?;
            rows::Table { tokio, provider: provider::Provider::start()?, words }.print()
        }
    }
}
