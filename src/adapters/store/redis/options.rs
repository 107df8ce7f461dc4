use std::time::Duration;

use crate::{adapters::store::defaults, host::Retention};

/// How a [`RedisStore`](super::RedisStore) connects and behaves.
#[derive(Debug, Clone)]
pub struct RedisOptions {
    pub(super) prefix: String,
    pub(super) retention: Retention,
    pub(super) durable: bool,
    pub(super) lease: Duration,
    pub(super) timeout: Duration,
    pub(super) rewrite_interval: Duration,
    pub(super) root_certificates: Option<String>,
}

impl Default for RedisOptions {
    fn default() -> Self {
        Self {
            prefix: "remount:".into(),
            retention: defaults::retention(),
            durable: true,
            lease: defaults::LEASE,
            timeout: defaults::TIMEOUT,
            rewrite_interval: Duration::from_secs(60),
            root_certificates: None,
        }
    }
}

impl RedisOptions {
    /// Starts every key with `prefix` instead of `remount:`. Stores with different prefixes share nothing.
    pub fn with_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Replaces the default retention, which keeps named sessions for ever and unnamed ones for 30 idle days.
    ///
    /// A session's idle limit is that of the store that last wrote it.
    pub fn with_retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }

    /// With `false`, accepts a server without an append-only file, or with an `allkeys-*` eviction policy.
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

    /// How long one operation may take, reconnecting included.
    ///
    /// The default is 5 seconds. It is held between 10 milliseconds and a day.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = defaults::bounded(timeout);
        self
    }

    /// The least time between two rewrites of the server's files, which take erased text out of them.
    ///
    /// The default is a minute. It is held between 10 milliseconds and a day.
    pub fn with_rewrite_interval(mut self, interval: Duration) -> Self {
        self.rewrite_interval = defaults::bounded(interval);
        self
    }

    /// Trusts only these certificate authorities, in PEM, instead of the system's. Needs a `rediss://` URL.
    pub fn with_root_certificates(mut self, pem: impl Into<String>) -> Self {
        self.root_certificates = Some(pem.into());
        self
    }
}
