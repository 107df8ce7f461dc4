//! The section `mcp`.

use std::collections::BTreeMap;

#[cfg(feature = "cli")]
use serde_json::Value;

#[cfg(feature = "cli")]
use super::TextOr;
use super::{Aside, SecretInput, Template};

/// For the schema: text may also be written as a number or a switch.
#[cfg(feature = "cli")]
type Scalar<Text> = TextOr<Text, TextOr<f64, bool>>;

objects! {
    struct Mcp {
        /// The servers whose tools are offered, by name.
        #[cfg_attr(feature = "cli", schemars(with = "BTreeMap<String, McpEntry>"))]
        servers: BTreeMap<String, Aside>,
        /// How long a server runs without a turn or a call. Default 600000; 0 is no limit.
        session_idle_ttl_ms: Option<u64>,
    }

    struct McpEntry {
        /// `false` leaves the server out.
        enabled: Option<bool>,
        /// The opposite of `enabled`.
        disabled: Option<bool>,
        /// The program to start, for a server on stdio.
        command: Option<Template>,
        /// Its arguments.
        #[cfg_attr(feature = "cli", schemars(with = "Vec<Scalar<Template>>"))]
        args: Vec<Template>,
        /// Variables for it.
        #[cfg_attr(feature = "cli", schemars(with = "BTreeMap<String, Scalar<SecretInput>>"))]
        env: BTreeMap<String, SecretInput>,
        /// The folder that it starts in.
        cwd: Option<Template>,
        /// The same as `cwd`.
        working_directory: Option<Template>,
        /// The endpoint of a server on streamable HTTP.
        url: Option<SecretInput>,
        /// Headers for each request.
        #[cfg_attr(feature = "cli", schemars(with = "BTreeMap<String, Scalar<SecretInput>>"))]
        headers: BTreeMap<String, SecretInput>,
        /// `stdio` or `streamable-http`. By default `command` or `url` decides.
        transport: Option<String>,
        /// The same as `transport`.
        r#type: Option<String>,
        /// The limit on one call. Default 60000; 0 is no limit.
        request_timeout_ms: Option<u64>,
        /// The same, in seconds.
        timeout: Option<f64>,
        /// The limit on starting and listing the tools. Default 30000; 0 is no limit.
        connection_timeout_ms: Option<u64>,
        /// The same, in seconds.
        connect_timeout: Option<f64>,
        tool_filter: McpToolFilter,
        /// The same as `toolFilter.exclude`.
        disabled_tools: Vec<String>,
        /// Whether the server's read-only and idempotent hints are believed. Default false.
        trusted: Option<bool>,
        /// Whether its calls of one step may run beside each other.
        supports_parallel_tool_calls: Option<bool>,
        /// `oauth` is not supported, and leaves the server out.
        auth: Option<String>,
        /// Ignored.
        #[serde(rename = "oauth")]
        #[cfg_attr(feature = "cli", schemars(with = "Option<Value>"))]
        _oauth: Option<Aside>,
        /// Ignored: certificates are always checked.
        #[serde(alias = "ssl_verify")]
        ssl_verify: Option<bool>,
        /// Not supported: it leaves the server out.
        #[serde(alias = "client_cert")]
        client_cert: Option<Template>,
    }

    /// Names of tools, with or without the server's, or `*` patterns.
    struct McpToolFilter {
        /// If not empty, the only tools to offer.
        include: Vec<String>,
        /// Tools to leave out.
        exclude: Vec<String>,
    }
}
