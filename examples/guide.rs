//! The gateway that `docs/guide.md` builds. It reads `gateway.json5`, and keeps its sessions in `gateway.db`.
//!
//! `cargo run --example guide --features typed,sqlite -- "Refund order 7."`

use remount::{Config, Runtime, TurnRequest, config::Env};

use remount::HostError;
use remount::tool::{Invocation, ToolSpec, typed};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The number on the customer's receipt.
    order: u32,
}

async fn refund(Refund { order }: Refund, call: Invocation) -> Result<String, HostError> {
    eprintln!("[refunding order {order} for {}]", call.turn().policy().session().tenant());
    Ok(format!("Order {order} is refunded."))
}

use remount::{AgentRunResult, Event};

async fn show(runtime: &Runtime, request: TurnRequest) -> Result<AgentRunResult, remount::Error> {
    let mut turn = runtime.stream(request.accept_discard())?;
    while let Some(event) = turn.next().await {
        match event {
            Event::Text(text) => print!("{text}"),
            Event::Discard { chars, .. } => eprintln!("\n[ignore the last {chars} characters]"),
            Event::ToolStarted(call) => eprintln!("[calling {}]", call.name),
            Event::Fallback(fallback) => eprintln!("[{}: trying {}]", fallback.reason, fallback.to.model),
            _ => {}
        }
        let _ = std::io::Write::flush(&mut std::io::stdout());
    }
    println!();
    Ok(turn.result().await)
}

use remount::store::SqliteStore;

async fn request_for(runtime: &Runtime, line: &str) -> Result<TurnRequest, remount::Error> {
    let session = runtime.session(remount::SessionKey::new("acme", "chat-7"));
    match line.split_once(' ') {
        Some(("/approve", call)) => session.approve(call).await?,
        Some(("/deny", call)) => session.deny(call, "a manager said no").await?,
        _ => return Ok(TurnRequest::new(line).tenant("acme").session("chat-7").require_approval("refund")),
    }
    session.resume_request().await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::load("gateway.json5", &Env::process())?;
    let runtime = Runtime::builder(config)
        .tool(ToolSpec::named("refund", "Refunds an order."), typed(refund))
        .store(SqliteStore::open("gateway.db").await?)
        .build()?;
    runtime.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let line = std::env::args().nth(1).ok_or("give me a message")?;
    let request = request_for(&runtime, &line).await?.max_cost(0.25).max_total_tokens(200_000);
    let result = show(&runtime, request).await?;
    for call in &result.pending {
        println!("{} {} needs approval: /approve {}", call.name, call.arguments, call.id);
    }
    if let Some(notice) = result.error_summary {
        println!("{notice}");
    }
    Ok(())
}
