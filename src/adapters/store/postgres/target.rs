//! Where and how to connect, from a URL in libpq's form.

use std::error::Error;

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{error::invalid, options::PostgresOptions, schema::Schema, tls::TlsSettings};
use crate::host::StoreError;

const DEFAULT_PORT: u16 = 5432;

pub(super) struct Target {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pub(super) schema: Schema,
    /// With what the URL says of them.
    pub(super) options: PostgresOptions,
    /// The hosts and ports, for messages.
    pub(super) address: String,
}

impl Target {
    pub(super) fn new(url: &str, mut options: PostgresOptions) -> Result<Self, StoreError> {
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(invalid("it must start with postgres:// or postgresql://"));
        };
        // Such a URL has a part of its password where the host belongs, and errors name the host.
        if rest.split_once(['@', '/', '?']).is_some_and(|(_, after)| after.contains('@')) {
            return Err(invalid("`@`, `/` and `?` in a name or password must be percent-encoded"));
        }

        // The driver refuses the parameters that it does not know.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut tls, mut for_driver) = (TlsSettings::default(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(|| invalid("a parameter has no value"))?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "schema" => options.schema = value,
                "durable" => {
                    options.durable &= value.parse::<bool>().map_err(|_| invalid("`durable` must be true or false"))?;
                }
                "sslmode" => tls.mode = Some(value.parse()?),
                "sslrootcert" => tls.root_file = Some(value),
                "sslcert" => tls.certificate_file = Some(value),
                "sslkey" => tls.key_file = Some(value),
                _ => for_driver.push(parameter),
            }
        }
        let mut config = format!("{base}?{}", for_driver.join("&"))
            .parse::<Config>()
            .map_err(|error| invalid(error.source().unwrap_or(&error)))?;
        if config.get_application_name().is_none() {
            config.application_name("remount");
        }
        let hosts = hosts(&config);
        match hosts.len() {
            0 => return Err(invalid("it names no host")),
            1 => {}
            _ => _ = config.target_session_attrs(TargetSessionAttrs::ReadWrite),
        }
        let (mode, tls) = tls.connector(options.root_certificates.as_deref())?;
        config.ssl_mode(mode);
        Ok(Self { config, tls, schema: Schema::new(&options.schema)?, options, address: hosts.join(",") })
    }
}

fn hosts(config: &Config) -> Vec<String> {
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    let names: Vec<_> = match config.get_hosts() {
        [] => config.get_hostaddrs().iter().map(ToString::to_string).collect(),
        hosts => hosts.iter().map(name).collect(),
    };
    let ports = config.get_ports();
    let port = |nth| ports.get(nth).or(ports.first()).unwrap_or(&DEFAULT_PORT);
    names.iter().enumerate().map(|(nth, name)| format!("{name}:{}", port(nth))).collect()
}
