//! Starts the gateway, routes its requests and stops it.

mod access;
mod open_turns;
mod operations;
mod options;
mod outbox;
mod problem;
mod sessions;
mod signals;
mod telemetry;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    http::StatusCode,
    middleware,
    routing::{delete, get, post, put},
    serve::ListenerExt,
};
use metrics_exporter_prometheus::PrometheusHandle;
use remount::{Config, HostError, Runtime, RuntimeBuilder, Secret, config::Env};
use tokio::{net::TcpListener, sync::oneshot, time::timeout};

pub(crate) use self::options::Options;
use self::{
    problem::{Path, Problem},
    signals::Signals,
    telemetry::Telemetry,
};

/// How long clients have to read their results once the last turn has ended.
const LAST_READ: Duration = Duration::from_secs(2);

/// What the handlers share.
#[derive(Clone)]
struct Gateway {
    runtime: Runtime,
    env: Env,
    /// Locked during a reload, so that an older reading cannot replace a newer one.
    config_file: Arc<Mutex<PathBuf>>,
    metrics: PrometheusHandle,
}

/// Serves until SIGTERM or SIGINT. `equip` adds the host's own parts to the runtime.
pub(crate) async fn run(options: Options, equip: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> ExitCode {
    match serve(options, equip).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(options: Options, equip: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Result<(), HostError> {
    let env = Env::process();
    let token = env.get("GATEWAY_TOKEN").map(Secret::from);
    if token.is_none() && !options.listen.ip().is_loopback() {
        return Err(format!("{} is not loopback: set GATEWAY_TOKEN to listen there", options.listen).into());
    }
    let config = Config::load(&options.config, &env)?;
    let telemetry = Telemetry::install(&config, &env)?;
    let builder = Runtime::builder(config).max_turns(options.max_turns);
    let builder = options.outbox.clone().into_iter().fold(builder, outbox::offer);
    let runtime = equip(telemetry.observe(options.attach_store(builder).await?)).build()?;
    runtime.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    tokio::spawn(open_turns::recover(runtime.clone()));
    let config_file = Arc::new(Mutex::new(options.config));
    let gateway = Gateway { runtime, env, config_file, metrics: telemetry.metrics.clone() };

    let mut signals = Signals::watch()?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.map_err(|error| format!("cannot listen on {}: {error}", options.listen))?;
    println!("listening on http://{}", listener.local_addr()?);
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), routes(gateway.clone(), token));
    let server = tokio::spawn(server.with_graceful_shutdown(async { _ = stopped.await }).into_future());

    while signals.next_is_reload().await {
        // It logs its own outcome.
        _ = gateway.reload().await;
    }

    tracing::info!(turns = gateway.runtime.pending_turns(), "shutting down");
    drop(stop_accepting);
    gateway.runtime.shutdown(Duration::from_secs(options.grace_seconds)).await;
    _ = timeout(LAST_READ, server).await;
    telemetry.flush().await;
    Ok(())
}

fn routes(gateway: Gateway, token: Option<Secret>) -> Router {
    let session = Router::new()
        .route("/", get(sessions::status).delete(sessions::reset))
        .route("/turns", post(sessions::turn))
        .route("/calls/{call}", put(open_turns::decide))
        .route("/resume", post(open_turns::resume))
        .route("/steer", post(open_turns::steer))
        .route("/cancel", post(open_turns::cancel))
        .route("/messages", get(sessions::messages));
    Router::new()
        .nest("/tenants/{tenant}/sessions/{session}", session)
        .route("/tenants/{tenant}", delete(open_turns::erase_tenant))
        .route("/tenants/{tenant}/sessions", get(open_turns::list_sessions))
        .route("/tenants/{tenant}/turns", get(open_turns::list_turns))
        .route("/status", get(operations::status))
        .route("/metrics", get(operations::metrics))
        .route("/reload", post(operations::reload))
        .route("/harnesses/{id}/disabled", put(operations::disable).delete(operations::enable))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such endpoint"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid_request", "this endpoint takes another method")
        })
        .layer(middleware::from_fn_with_state(token, access::check))
        // Below the check, so that a load balancer needs no token.
        .route("/health", get("ok\n"))
        .with_state(gateway)
}
