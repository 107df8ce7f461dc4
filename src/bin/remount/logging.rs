//! Logs to stderr, and exports spans.

use std::io::{self, IsTerminal};

use remount::{Config, config::Env};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{EnvFilter, Layer, Registry, layer::SubscriberExt, util::SubscriberInitExt};

use crate::terminal;

const HARNESS_TARGET: &str = "agents/harness";

/// Sends the spans that are still queued. It may block.
pub(crate) type Flush = Box<dyn FnOnce() + Send>;

/// Installs the process's subscriber. `RUST_LOG` wins over `claw.log.level.harness` where it names the same target.
pub(crate) fn install(config: &Config, env: &Env) -> Option<Flush> {
    let harness = config.harness_log_level().map(|level| format!("{HARNESS_TARGET}={level}"));
    // The MCP client logs as errors what the commands report themselves.
    let directives: Vec<_> = harness.as_deref().into_iter().chain(env.get("RUST_LOG").or(Some("rmcp=off"))).collect();
    let filter = EnvFilter::builder().parse(directives.join(",")).unwrap_or_else(|error| {
        terminal::note(format_args!("warning: RUST_LOG is ignored: {error}"));
        EnvFilter::new(harness.unwrap_or_default())
    });
    // Commands report warnings themselves, so only errors are logged unasked.
    let filter = if env.get("RUST_LOG").is_none() { filter.add_directive(LevelFilter::ERROR.into()) } else { filter };
    let colours = io::stderr().is_terminal() && env.get("NO_COLOR").is_none();
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(colours).log_internal_errors(false);
    let (export, flush) = exporter(env).unzip();
    tracing_subscriber::registry().with(export).with(log.with_filter(filter)).init();
    flush
}

type Export = (Box<dyn Layer<Registry> + Send + Sync>, Flush);

/// The layer that exports spans, if the environment asks for one. Trouble with it is never more than a warning.
#[cfg(feature = "otel")]
fn exporter(env: &Env) -> Option<Export> {
    const FLUSH_LIMIT: std::time::Duration = std::time::Duration::from_secs(2);
    let warn = |error: &_| terminal::note(format_args!("warning: {error}"));
    let otlp = remount::telemetry::Otlp::from_env(env).inspect_err(warn).ok()??;
    otlp.ignored().iter().for_each(|error| terminal::note(format_args!("warning: {error}, so it is ignored")));
    Some((otlp.layer().boxed(), Box::new(move || drop(otlp.shutdown(FLUSH_LIMIT).inspect_err(warn)))))
}

#[cfg(not(feature = "otel"))]
fn exporter(env: &Env) -> Option<Export> {
    if env.get("OTEL_EXPORTER_OTLP_ENDPOINT").or(env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some() {
        terminal::note(format_args!("warning: no spans are exported: this build lacks the feature `otel`"));
    }
    None
}
