//! The connection to the server: opening it, replacing it, and describing its failures.

use std::{
    fmt, io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, FromRedisValue, InfoDict, IntoConnectionInfo, Pipeline,
    RedisError, RedisResult, Script, ScriptInvocation, ServerErrorKind, TlsCertificates, aio::MultiplexedConnection,
    io::tcp::TcpSettings,
};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio::time::{Instant, sleep, timeout_at};

use super::{options::RedisOptions, settings};
use crate::{
    adapters::store::record::unique_id,
    host::StoreError,
    vocabulary::{Clock, Timestamp, millis},
};

/// `scripts/common.lua` checks for the same number.
const FORMAT: u32 = 2;

/// The code of the error for a server whose settings are refused.
const REFUSED: &str = "REFUSED";

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(250);
/// A load balancer may silently drop a connection that is idle for longer, which would cost a call its whole timeout.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// One multiplexed connection, opened again whenever it breaks.
pub(super) struct Server {
    pub(super) client: Client,
    pub(super) options: RedisOptions,
    /// With the time of its last use.
    connection: parking_lot::Mutex<Option<(Arc<MultiplexedConnection>, Instant)>>,
    connecting: tokio::sync::Mutex<()>,
    /// Whether the last call got through. While not, calls try once and fail at once.
    reachable: AtomicBool,
    /// Set to the server's time by every read.
    clock: parking_lot::Mutex<Clock>,
}

impl Server {
    pub(super) fn new(url: &str, mut options: RedisOptions) -> Result<Self, StoreError> {
        // The URL is never quoted: it may hold a password.
        let client = client(url, &options)
            .map_err(|error| StoreError::Unavailable(format!("invalid Redis URL or certificate: {error}").into()))?;
        options.durable &= url_wants_durable(url)?;
        let clock = Clock::new().into();
        Ok(Self { client, options, connection: None.into(), connecting: ().into(), reachable: false.into(), clock })
    }

    /// An estimate of the server's time.
    pub(super) fn now(&self) -> Timestamp {
        self.clock.lock().now()
    }

    /// A new id for a call that must take effect once, and for how many milliseconds it may be sent again.
    pub(super) fn call_id(&self) -> (i64, u64) {
        (unique_id(), millis(self.options.timeout * 2))
    }

    pub(super) fn address(&self) -> &ConnectionAddr {
        self.client.get_connection_info().addr()
    }

    pub(super) fn key(&self, name: impl fmt::Display) -> String {
        format!("{}{name}", self.options.prefix)
    }

    /// Starts a call of `script` with the argument that all of them share.
    pub(super) fn script(&self, script: &'static Script) -> ScriptInvocation<'static> {
        script.arg(&self.options.prefix)
    }

    /// Runs a script, loading it first if the server has forgotten it.
    pub(super) async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// Runs one command that no script or transaction may hold. The inner error is the server's refusal.
    pub(super) async fn command<T: FromRedisValue>(&self, words: &[&str]) -> Result<RedisResult<T>, StoreError> {
        self.call(|mut connection| async move {
            match redis::Cmd::new().arg(words).query_async(&mut connection).await {
                Err(error) if needs_new_connection(&error) => Err(error),
                reply => Ok(reply),
            }
        })
        .await
    }

    /// Runs the commands that `add` gives, in one step. `T` is a tuple of their replies.
    pub(super) async fn read<T: FromRedisValue>(&self, add: impl FnOnce(&mut Pipeline)) -> Result<T, StoreError> {
        let mut pipeline = redis::pipe();
        add(pipeline.atomic().get(self.key("format")).cmd("TIME"));
        let mut replies = self.call(|connection| query(&pipeline, connection)).await?;
        let rest = replies.split_off(replies.len().min(2));
        let unexpected = |_| StoreError::Damaged(format!("Redis at {} holds unexpected values", self.address()));
        let (format, (seconds, micros)): (Option<String>, (u64, u64)) =
            redis::from_redis_value(redis::Value::Array(replies)).map_err(unexpected)?;
        let time = Timestamp::default() + Duration::from_secs(seconds) + Duration::from_micros(micros);
        *self.clock.lock() = Clock::starting_at(time);
        match format {
            Some(format) if format != FORMAT.to_string() => Err(self.other_format(&format)),
            _ => redis::from_redis_value(redis::Value::Array(rest)).map_err(unexpected),
        }
    }

    /// Sends `request` until it is answered or the time is up, so it must be safe to repeat.
    async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        let deadline = Instant::now() + self.options.timeout;
        let may_retry = self.reachable.load(Ordering::Relaxed);
        let mut delay = FIRST_RETRY;
        loop {
            let mut used = None;
            let attempt = async {
                let connection = used.insert(self.connection().await?);
                request(MultiplexedConnection::clone(connection)).await
            };
            let error = match timeout_at(deadline, attempt).await {
                Ok(Ok(reply)) => {
                    self.reachable.store(true, Ordering::Relaxed);
                    return Ok(reply);
                }
                Ok(Err(error)) if !needs_new_connection(&error) => return Err(self.describe(&error)),
                Ok(Err(error)) => self.describe(&error),
                Err(_) => self.unavailable(format_args!("no answer within {:?}", self.options.timeout)),
            };
            if let Some(used) = used {
                self.connection.lock().take_if(|(current, _)| Arc::ptr_eq(current, &used));
            }
            if !may_retry || Instant::now() + delay >= deadline {
                self.reachable.store(false, Ordering::Relaxed);
                return Err(error);
            }
            sleep(delay).await;
            delay = SLOWEST_RETRY.min(delay * 2);
        }
    }

    async fn connection(&self) -> RedisResult<Arc<MultiplexedConnection>> {
        let current = || {
            let (mut slot, now) = (self.connection.lock(), Instant::now());
            slot.take_if(|(_, used)| now - *used > MAX_IDLE);
            let (connection, used) = slot.as_mut()?;
            *used = now;
            Some(connection.clone())
        };
        if let Some(connection) = current() {
            return Ok(connection);
        }
        let _only_one = self.connecting.lock().await;
        if let Some(connection) = current() {
            return Ok(connection);
        }
        // `call` has the one deadline.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        // The server may have been restarted with other settings, or replaced by a failover.
        self.check_settings(&mut connection).await?;
        let connection = Arc::new(connection);
        *self.connection.lock() = Some((connection.clone(), Instant::now()));
        Ok(connection)
    }

    async fn check_settings(&self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        let info = match redis::cmd("INFO").query_async::<InfoDict>(connection).await {
            // An ACL forbids the command, or it has been renamed.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => None,
            info => Some(info?),
        };
        if info.as_ref().is_some_and(settings::is_loading) {
            return Err(io::Error::other("the server is still loading its data").into());
        }
        match settings::refusal(info.as_ref(), self.options.durable) {
            Some(refusal) => Err(redis::make_extension_error(REFUSED.into(), Some(refusal))),
            None => Ok(()),
        }
    }

    fn describe(&self, error: &RedisError) -> StoreError {
        let error = first_of(error);
        match error.code() {
            Some("FORMAT") => self.other_format(error.detail().unwrap_or_default()),
            Some(REFUSED) => self.unavailable(error.detail().unwrap_or_default()),
            Some("WRONGTYPE") => {
                StoreError::Damaged(format!("Redis at {} has other data under {}", self.address(), self.key("*")))
            }
            _ => self.unavailable(error),
        }
    }

    fn other_format(&self, format: &str) -> StoreError {
        match format.parse() {
            Ok(found) if found > FORMAT => StoreError::NewerFormat { found, supported: FORMAT },
            Ok(1) => self.unavailable("its data has gone back to format 1: connect again to migrate it"),
            _ => StoreError::Damaged(format!("{} on Redis at {} is no version", self.key("format"), self.address())),
        }
    }

    pub(super) fn unavailable(&self, cause: impl fmt::Display) -> StoreError {
        let mut cause = cause.to_string();
        // A server that does not know a command quotes its arguments.
        if let Some(password) = self.client.get_connection_info().redis_settings().password().filter(|p| !p.is_empty())
        {
            cause = cause.replace(password, "[redacted]");
        }
        StoreError::Unavailable(format!("Redis at {}: {cause}", self.address()).into())
    }
}

/// A full server refuses every transaction, even one that only reads. It still takes a plain pipeline.
async fn query(transaction: &Pipeline, mut connection: MultiplexedConnection) -> RedisResult<Vec<redis::Value>> {
    match transaction.query_async(&mut connection).await {
        Err(error) if first_of(&error).code() == Some("OOM") => {
            let mut plain = redis::pipe();
            transaction.cmd_iter().for_each(|command| _ = plain.add_command(command.clone()));
            plain.query_async(&mut connection).await
        }
        replies => replies,
    }
}

fn first_of(error: &RedisError) -> RedisError {
    let first_in_pipeline = error.clone().into_server_errors().and_then(|all| Some(all.first()?.1.clone()));
    first_in_pipeline.map_or_else(|| error.clone(), RedisError::from)
}

/// The connection broke, or the server is still starting, or a failover has made it a replica.
fn needs_new_connection(error: &RedisError) -> bool {
    let temporary =
        |kind| matches!(kind, ServerErrorKind::BusyLoading | ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown);
    match error.clone().into_server_errors() {
        Some(errors) => errors.iter().filter_map(|(_, error)| error.kind()).any(temporary),
        None => matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse),
    }
}

fn url_wants_durable(url: &str) -> Result<bool, StoreError> {
    let url = url::Url::parse(url).ok();
    let Some((_, value)) = url.iter().flat_map(url::Url::query_pairs).find(|(name, _)| name == "durable") else {
        return Ok(true);
    };
    value.parse().map_err(|_| StoreError::Unavailable("invalid Redis URL: `durable` must be true or false".into()))
}

fn client(url: &str, options: &RedisOptions) -> RedisResult<Client> {
    let info = url.into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    // Such a URL has a part of its password where the host belongs, and errors name the host.
    if url::Url::parse(url).is_ok_and(|url| url.has_host() && url[url::Position::BeforePath..].contains('@')) {
        return Err((ErrorKind::InvalidClientConfig, "the password must be percent-encoded").into());
    }
    // The client takes the process's default provider, and panics if the build has two and none was chosen.
    if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) && CryptoProvider::get_default().is_none() {
        _ = aws_lc_rs::default_provider().install_default();
    }
    match &options.root_certificates {
        Some(pem) => {
            Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert: Some(pem.clone().into()) })
        }
        None => Client::open(info),
    }
}
