//! The overhead benchmark's turns through genai and rig too, in one run.
//!
//! `cargo run --release --manifest-path benches/peers/Cargo.toml`

#[path = "../../overhead/bare.rs"]
mod bare;
#[path = "../../overhead/events.rs"]
mod events;
#[path = "../../overhead/library.rs"]
mod library;
#[path = "../../overhead/meter.rs"]
mod meter;
#[path = "../../overhead/native.rs"]
mod native;
mod peers;
#[path = "../../overhead/provider.rs"]
mod provider;
#[path = "../../overhead/working.rs"]
#[allow(dead_code, reason = "the long sessions are for remount alone")]
mod working;

use crate::{
    bare::Bare,
    library::{Streamed, chain},
    meter::{Load, Side, compare},
    peers::{Genai, GenaiWorking, Rig},
    provider::{Manner, Provider},
    working::{BareWorking, Working},
};
use remount::store::MemoryStore;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The messages before a working turn.
const HISTORY: usize = 200;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    if std::env::args().any(|argument| argument == provider::ROLE) {
        return provider::serve().await;
    }
    let provider = Provider::start()?;
    println!("{:<24}{:>10}{:>10}{:>10}{:>10}", "CPU for a turn", "bare, µs", "remount", "genai", "rig");
    let manner = Manner::Working(200);
    let (urls, bytes) = ([provider.base_url(manner)], manner.reply_bytes());
    let sides = [
        Side::new(BareWorking::new(Bare::new(&urls)?, HISTORY), bytes),
        Side::new(Working::new(chain(&urls), MemoryStore::new(), HISTORY, true)?, bytes),
        Side::new(GenaiWorking::new(&urls[0], HISTORY)?, bytes),
        Side::new(Rig::working(&urls[0], HISTORY)?, bytes),
    ];
    print_row("working turn", Load { turns: 8, concurrent: 1 }, sides).await?;
    for (name, manner, turns, concurrent) in [
        ("healthy, 20 chunks", Manner::Chunks(20), 500, 1),
        ("64 concurrent", Manner::Chunks(20), 512, 64),
        ("chunks 1 ms apart", Manner::Paced(20), 10, 1),
    ] {
        let (urls, bytes) = ([provider.base_url(manner)], manner.reply_bytes());
        let sides = [
            Side::new(Bare::new(&urls)?, bytes),
            Side::new(Streamed::new(chain(&urls))?, bytes),
            Side::new(Genai::new(&urls[0])?, bytes),
            Side::new(Rig::new(&urls[0])?, bytes),
        ];
        print_row(name, Load { turns, concurrent }, sides).await?;
    }
    Ok(())
}

async fn print_row(name: &str, load: Load, sides: [Side; 4]) -> Outcome<()> {
    let [bare, others @ ..] = compare(load, sides).await?;
    println!("{name:<24}{:>10.1}{}", bare.micros, others.map(|cost| format!("{:>9.2}x", cost.ratio)).concat());
    Ok(())
}
