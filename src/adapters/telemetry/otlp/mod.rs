//! Exports spans over OTLP/HTTP, from a thread of its own.

mod error;
mod pipeline;
mod settings;
mod transport;

use std::{fmt, sync::Arc, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider, SpanLimits};
use tracing::{Level, Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

pub use self::error::OtlpError;
use self::{
    pipeline::{Counted, Finisher, Ledger},
    settings::Settings,
    transport::Transport,
};
use crate::config::Env;

const LIMIT_ON_DROP: Duration = Duration::from_secs(2);

/// Sends spans to an OpenTelemetry collector, or straight to Langfuse.
///
/// Spans wait in a bounded queue, and are dropped when it is full: a collector that is away or slow
/// never holds up a turn. Dropping this sends what is left, for two seconds at most.
///
/// ```
/// use std::time::Duration;
/// use remount::{config::Env, telemetry::Otlp};
/// use tracing_subscriber::prelude::*;
///
/// # let env = Env::default();
/// let otlp = Otlp::from_env(&env)?;
/// tracing_subscriber::registry().with(otlp.as_ref().map(Otlp::layer)).init();
/// // ... run turns ...
/// if let Some(otlp) = otlp {
///     otlp.shutdown(Duration::from_secs(5))?;
/// }
/// # Ok::<(), remount::telemetry::OtlpError>(())
/// ```
#[must_use = "export ends when this is dropped"]
pub struct Otlp {
    provider: SdkTracerProvider,
    ledger: Arc<Ledger>,
    ignored: Vec<OtlpError>,
}

impl Otlp {
    /// Starts an exporter as the standard `OTEL_*` variables in `env` say. It installs nothing, and
    /// does not contact the collector yet.
    ///
    /// `None` if no endpoint is set, or if `OTEL_SDK_DISABLED` or `OTEL_TRACES_EXPORTER` turns export off.
    pub fn from_env(env: &Env) -> Result<Option<Self>, OtlpError> {
        let Some(settings) = Settings::read(env)? else { return Ok(None) };
        let ledger = Arc::new(Ledger::new(settings.endpoint.origin().ascii_serialization()));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(Transport::new(&settings, ledger.clone()))
            .with_endpoint(settings.endpoint.as_str())
            .with_protocol(settings.protocol)
            .with_timeout(settings.timeout)
            .with_retry_policy(RetryPolicy::recommended().with_max_retries(2))
            .build()
            .map_err(|error| OtlpError::Start(error.to_string()))?;
        let batches = BatchSpanProcessor::new(Counted { exporter, ledger: ledger.clone() }, settings.batch);
        let provider = SdkTracerProvider::builder()
            .with_span_processor(Finisher { batches, ledger: ledger.clone() })
            .with_sampler(settings.sampler)
            .with_span_limits(SpanLimits::default())
            .with_resource(settings.resource)
            .build();
        Ok(Some(Self { provider, ledger, ignored: settings.ignored }))
    }

    /// The variables whose values were not understood, so that their defaults apply. They are for the host to log.
    pub fn ignored(&self) -> &[OtlpError] {
        &self.ignored
    }

    /// The layer for the host's subscriber. It exports every span at `INFO` or above, the host's own too.
    ///
    /// It exports no log event, since any of them might quote a prompt.
    pub fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'span> LookupSpan<'span>,
    {
        let spans = filter_fn(|metadata| metadata.is_span() && *metadata.level() <= Level::INFO);
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("remount"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(spans.with_max_level_hint(LevelFilter::INFO))
    }

    /// Sends the spans that have ended, blocking the thread for `limit` at most, and says whether any was ever lost.
    pub fn shutdown(self, limit: Duration) -> Result<(), OtlpError> {
        self.close(limit)
    }

    fn close(&self, limit: Duration) -> Result<(), OtlpError> {
        if !self.ledger.start_closing() {
            return Ok(());
        }
        let in_time = self.provider.shutdown_with_timeout(limit).is_ok();
        self.ledger.account(|| match in_time {
            true => "its queue was full (OTEL_BSP_MAX_QUEUE_SIZE)".into(),
            false => format!("it did not answer within {limit:?}"),
        })
    }
}

impl Drop for Otlp {
    fn drop(&mut self) {
        if let Err(error) = self.close(LIMIT_ON_DROP) {
            tracing::warn!("{error}");
        }
    }
}

impl fmt::Debug for Otlp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Otlp").field(&self.ledger).finish()
    }
}
