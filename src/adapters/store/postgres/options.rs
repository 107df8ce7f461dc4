use std::time::Duration;

use crate::{adapters::store::defaults, host::Retention};

/// How a [`PostgresStore`](super::PostgresStore) connects and behaves.
#[derive(Debug, Clone)]
pub struct PostgresOptions {
    pub(super) schema: String,
    pub(super) retention: Retention,
    pub(super) durable: bool,
    pub(super) lease: Duration,
    pub(super) timeout: Duration,
    pub(super) pool_size: usize,
    pub(super) root_certificates: Option<String>,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self {
            schema: "remount".into(),
            retention: defaults::retention(),
            durable: true,
            lease: defaults::LEASE,
            timeout: defaults::TIMEOUT,
            pool_size: 8,
            root_certificates: None,
        }
    }
}

impl PostgresOptions {
    /// Keeps everything in this schema instead of `remount`. Stores in different schemas share nothing.
    ///
    /// The name has up to 63 ASCII letters, digits, `_` or `-`. `?schema=` in the URL takes its place.
    pub fn with_schema(mut self, schema: impl Into<String>) -> Self {
        self.schema = schema.into();
        self
    }

    /// Replaces the default retention, which keeps named sessions for ever and unnamed ones for 30 idle days.
    ///
    /// A session's idle limit is that of the store that last wrote it.
    pub fn with_retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }

    /// With `false`, accepts a server that runs with `fsync = off`.
    ///
    /// Such a server can forget a tool call, which may then run twice. `?durable=false` in the URL does the same.
    pub fn with_durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// How long a process may stay silent before others can take its sessions.
    ///
    /// The default is 8 seconds. It is held between 10 milliseconds and a day.
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.lease = defaults::bounded(lease);
        self
    }

    /// How long one operation may take, waiting for a connection and reconnecting included.
    ///
    /// The default is 5 seconds. It is held between 10 milliseconds and a day.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = defaults::bounded(timeout);
        self
    }

    /// How many connections the store may open for its calls. It opens one more for its lease.
    ///
    /// The default is 8. It is held between 1 and 1,000.
    pub fn with_pool_size(mut self, connections: usize) -> Self {
        self.pool_size = connections.clamp(1, 1000);
        self
    }

    /// Trusts only these certificate authorities, in PEM, in place of the URL's `sslrootcert` or the system's.
    ///
    /// It also makes `verify-full` the default `sslmode`.
    pub fn with_root_certificates(mut self, pem: impl Into<String>) -> Self {
        self.root_certificates = Some(pem.into());
        self
    }
}
