//! The first step of `docs/guide.md`: one turn, on the models of `gateway.json5`.

use remount::{Config, Runtime, TurnRequest, config::Env};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::load("gateway.json5", &Env::process())?;
    let runtime = Runtime::builder(config).build()?;

    let line = std::env::args().nth(1).ok_or("give me a message")?;
    let request = TurnRequest::new(line).tenant("acme").session("chat-7");
    let result = runtime.run(request).await?;
    println!("{}", result.final_response);
    if let Some(notice) = result.error_summary {
        println!("{notice}");
    }
    Ok(())
}
