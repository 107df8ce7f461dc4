//! A turn that outlives its process.
//!
//! This program starts a copy of itself, which charges a card and is killed before its model has answered. The
//! parent's recovery task then finds the turn in their shared store and finishes it, on another model.

use std::{
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use axum::{Json, Router, http::StatusCode, response::IntoResponse, routing::post};
use remount::{
    Config, HostError, Runtime, TurnRequest,
    config::{Env, ProviderConfig},
    store::SqliteStore,
    tool::{ToolOutput, ToolSpec},
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, mpsc};

#[tokio::main]
async fn main() -> Result<(), HostError> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [folder, providers] => be_the_child(folder.as_ref(), providers).await,
        _ => be_the_parent().await,
    }
}

async fn be_the_child(folder: &Path, providers: &str) -> Result<(), HostError> {
    gateway(folder, providers).await?.run(TurnRequest::new("Please pay my invoice.").session("billing")).await?;
    Err("the child was to be killed before it had an answer".into())
}

async fn be_the_parent() -> Result<(), HostError> {
    let (folder, has_paid) = (tempfile::tempdir()?, Arc::new(Notify::new()));
    let providers = start_providers(has_paid.clone()).await?;

    let mut child = Command::new(std::env::current_exe()?).arg(folder.path()).arg(&providers).spawn()?;
    has_paid.notified().await;
    child.kill()?;
    child.wait()?;
    println!("process {} charged the card, and was killed", child.id());

    let runtime = gateway(folder.path(), &providers).await?;
    for turn in runtime.open_turns(None, 10).await? {
        println!("the store has an open turn in the session {}: {}", turn.session.id(), turn.state.as_str());
    }
    let (sender, mut results) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        runtime
            .recover(move |_, result| {
                let _ = sender.send(result);
                async {}
            })
            .await
    });
    let result = results.recv().await.ok_or("the recovery task has ended")?;
    let model = result.used_model.ok_or("no model was asked")?;
    println!("process {} finished it on {model}: {}", std::process::id(), result.final_response);

    let charges = std::fs::read_to_string(ledger(folder.path()))?.lines().count();
    println!("\ncard charges: {charges}");
    if charges == 1 && result.error.is_none() { Ok(()) } else { Err("the turn was to finish with one charge".into()) }
}

/// The same runtime in both processes.
async fn gateway(folder: &Path, providers: &str) -> Result<Runtime, HostError> {
    let config = Config::builder()
        .primary("first/big")
        .fallback("spare/small")
        .provider(ProviderConfig::new("first").base_url(format!("{providers}/first")))
        .provider(ProviderConfig::new("spare").base_url(format!("{providers}/spare")))
        .build(&Env::default())?;
    let ledger = ledger(folder);
    let charge = move |_| {
        let charged = OpenOptions::new().create(true).append(true).open(&ledger).and_then(|mut it| writeln!(it, "$40"));
        async { Ok(charged.map(|()| ToolOutput::text("receipt 4711"))?) }
    };
    let runtime = Runtime::builder(config)
        .store(SqliteStore::open(folder.join("state.db")).await?)
        .tool(ToolSpec::new("charge_card", "Charges the customer's card.", json!({"type": "object"})), charge)
        .build()?;
    Ok(runtime)
}

fn ledger(folder: &Path) -> PathBuf {
    folder.join("ledger")
}

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<ChatMessage>,
}

#[derive(Deserialize)]
struct ChatMessage {
    role: String,
    content: Option<String>,
}

impl ChatRequest {
    fn receipt(self) -> Option<String> {
        self.messages.into_iter().find(|message| message.role == "tool")?.content
    }
}

/// Two stand-in models. The first hangs when it is shown the receipt, and is down from then on.
async fn start_providers(has_paid: Arc<Notify>) -> std::io::Result<String> {
    let hanging = Arc::new(tokio::sync::Semaphore::new(1));
    let first = async move |Json(request): Json<ChatRequest>| match request.receipt() {
        None => reply(None).into_response(),
        Some(_) if hanging.try_acquire().map(|only| only.forget()).is_ok() => {
            has_paid.notify_one();
            std::future::pending().await
        }
        Some(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    };
    let spare = async |Json(request): Json<ChatRequest>| reply(request.receipt());
    let routes =
        Router::new().route("/first/chat/completions", post(first)).route("/spare/chat/completions", post(spare));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

/// Like a real model, it charges the card unless it can see that this has been done.
fn reply(receipt: Option<String>) -> impl IntoResponse {
    let call = json!({"index": 0, "id": "call_1", "function": {"name": "charge_card", "arguments": "{}"}});
    let delta = match receipt {
        Some(receipt) => json!({"content": format!("Your invoice is paid: {receipt}.")}),
        None => json!({"tool_calls": [call]}),
    };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]});
    ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
