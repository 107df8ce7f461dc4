//! The standard `OTEL_*` variables, read from the host's `Env` and not from the process.

use std::{fs, ops::RangeInclusive, path::Path, str::FromStr, time::Duration};

use opentelemetry::KeyValue;
use opentelemetry_otlp::Protocol;
use opentelemetry_sdk::{
    Resource,
    resource::TelemetryResourceDetector,
    trace::{BatchConfig, BatchConfigBuilder, Sampler},
};
use percent_encoding::percent_decode_str;
use reqwest::{
    Certificate,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use url::Url;

use super::error::OtlpError;
use crate::config::Env;

/// The queue is allocated whole.
const LONGEST_QUEUE: u32 = 1 << 20;
/// What the standard gives for a timeout of 0, where there must be a limit.
const NO_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

pub(super) struct Settings {
    pub(super) endpoint: Url,
    pub(super) headers: HeaderMap,
    pub(super) protocol: Protocol,
    pub(super) timeout: Duration,
    pub(super) batch: BatchConfig,
    pub(super) sampler: Sampler,
    pub(super) resource: Resource,
    /// The authorities to trust beside the system's.
    pub(super) certificates: Vec<Certificate>,
    /// The numbers and words that were not understood. The standard has their defaults apply.
    pub(super) ignored: Vec<OtlpError>,
}

struct Variable<'a> {
    name: String,
    value: &'a str,
}

impl<'a> Variable<'a> {
    fn get(env: &'a Env, name: impl Into<String>) -> Option<Self> {
        let name = name.into();
        Some(Self { value: env.get(&name).map(str::trim).filter(|value| !value.is_empty())?, name })
    }

    /// The exporter's setting for traces, or else the one for all signals.
    fn of_exporter(env: &'a Env, suffix: &str) -> Option<Self> {
        Self::get(env, format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))
            .or_else(|| Self::get(env, format!("OTEL_EXPORTER_OTLP_{suffix}")))
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn must(&self, be: &str) -> OtlpError {
        OtlpError::Setting { variable: self.name.clone(), problem: format!("must be {be}") }
    }

    fn number<T: FromStr>(&self, fits: impl Fn(&T) -> bool, be: &str) -> Result<T, OtlpError> {
        self.value.parse().ok().filter(fits).ok_or_else(|| self.must(be))
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, OtlpError> {
        let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
        let pair = |item: &str| item.split_once('=').and_then(|(name, value)| decode(name).zip(decode(value)));
        let items = self.value.split(',').filter(|item| !item.trim().is_empty());
        items.map(pair).collect::<Option<_>>().ok_or_else(|| self.must("a list such as name=value,other=value"))
    }
}

impl Settings {
    pub(super) fn read(env: &Env) -> Result<Option<Self>, OtlpError> {
        let wants_otlp =
            |exporters: Variable| exporters.value.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
        let enabled = !Variable::get(env, "OTEL_SDK_DISABLED").is_some_and(|disabled| disabled.is("true"))
            && Variable::get(env, "OTEL_TRACES_EXPORTER").is_none_or(wants_otlp);
        let Some(address) = Variable::of_exporter(env, "ENDPOINT").filter(|_| enabled) else { return Ok(None) };
        let protocol = match Variable::of_exporter(env, "PROTOCOL") {
            Some(protocol) if protocol.is("http/json") => Protocol::HttpJson,
            Some(protocol) if !protocol.is("http/protobuf") => return Err(protocol.must("http/protobuf or http/json")),
            _ => Protocol::HttpBinary,
        };
        let mut ignored = Vec::new();
        let mut count = |variable: Option<Variable>, range: RangeInclusive<u32>, default: u32| {
            let be = format!("a whole number from {} to {}", range.start(), range.end());
            let read = variable.map(|variable| variable.number::<u32>(|count| range.contains(count), &be));
            read.and_then(|read| read.map_err(|error| ignored.push(error)).ok()).unwrap_or(default)
        };
        let get = |name| Variable::get(env, name);
        let queue = count(get("OTEL_BSP_MAX_QUEUE_SIZE"), 1..=LONGEST_QUEUE, 2048);
        let batch_size = count(get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 1..=LONGEST_QUEUE, 512);
        let delay = count(get("OTEL_BSP_SCHEDULE_DELAY"), 1..=u32::MAX, 5000);
        let timeout = count(Variable::of_exporter(env, "TIMEOUT"), 0..=u32::MAX, 10_000);
        let batch = BatchConfigBuilder::default()
            .with_max_queue_size(queue as usize)
            .with_max_export_batch_size(batch_size as usize)
            .with_scheduled_delay(Duration::from_millis(delay.into()));
        let authorities = Variable::of_exporter(env, "CERTIFICATE");
        Ok(Some(Self {
            endpoint: endpoint(&address)?,
            headers: Variable::of_exporter(env, "HEADERS").as_ref().map(headers).transpose()?.unwrap_or_default(),
            protocol,
            timeout: if timeout == 0 { NO_TIMEOUT } else { Duration::from_millis(timeout.into()) },
            batch: batch.build(),
            sampler: sampler(env, &mut ignored),
            resource: resource(env)?,
            certificates: authorities.as_ref().map(certificates).transpose()?.unwrap_or_default(),
            ignored,
        }))
    }
}

fn endpoint(variable: &Variable) -> Result<Url, OtlpError> {
    let url = Url::parse(variable.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| variable.must("an http or https URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(variable.must("without a user and password: put them in OTEL_EXPORTER_OTLP_HEADERS"));
    }
    if !variable.name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn headers(variable: &Variable) -> Result<HeaderMap, OtlpError> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let mut headers = HeaderMap::new();
    for pair in variable.pairs()? {
        let added = header(pair).and_then(|(name, value)| headers.try_insert(name, value).ok());
        added.ok_or_else(|| variable.must("a list of valid HTTP headers"))?;
    }
    Ok(headers)
}

fn certificates(variable: &Variable) -> Result<Vec<Certificate>, OtlpError> {
    // Opening a pipe would wait for a writer.
    let pem = Some(Path::new(variable.value)).filter(|path| path.is_file()).and_then(|path| fs::read(path).ok());
    let found = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()).filter(|found| !found.is_empty());
    found.ok_or_else(|| variable.must("the path of a readable file of PEM certificates"))
}

fn sampler(env: &Env, ignored: &mut Vec<OtlpError>) -> Sampler {
    let usual = Sampler::ParentBased(Box::new(Sampler::AlwaysOn));
    let Some(variable) = Variable::get(env, "OTEL_TRACES_SAMPLER") else { return usual };
    let name = variable.value.to_ascii_lowercase();
    let at_root = name.strip_prefix("parentbased_");
    let sampler = match at_root.unwrap_or(&name) {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => {
            let written = Variable::get(env, "OTEL_TRACES_SAMPLER_ARG");
            let ratio = written.map(|ratio| ratio.number(|ratio| (0.0..=1.0).contains(ratio), "from 0 to 1"));
            Sampler::TraceIdRatioBased(ratio.and_then(|it| it.map_err(|error| ignored.push(error)).ok()).unwrap_or(1.0))
        }
        _ => {
            ignored.push(variable.must("always_on, always_off or traceidratio, with or without parentbased_"));
            return usual;
        }
    };
    if at_root.is_some() { Sampler::ParentBased(Box::new(sampler)) } else { sampler }
}

fn resource(env: &Env) -> Result<Resource, OtlpError> {
    let attributes = Variable::get(env, "OTEL_RESOURCE_ATTRIBUTES").map(|list| list.pairs()).transpose()?;
    let service = env.get("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.into()));
    let pairs = attributes.into_iter().flatten().chain(service);
    Ok(Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name("remount")
        .with_attributes(pairs.map(|(key, value)| KeyValue::new(key, value)))
        .build())
}
