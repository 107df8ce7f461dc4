//! The connections to the server: opening them, checking them and replacing them.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::{
    call::{Call, Reply, duration, millis, unexpected},
    error::{Fault, invalid},
    options::PostgresOptions,
    target::Target,
};
use crate::{
    host::StoreError,
    vocabulary::{Clock, Timestamp},
};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(250);
/// A load balancer may silently drop a connection that is idle for longer, which would cost a call its whole timeout.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Hears the notifications of one channel.
pub(super) trait Listener: Send + Sync {
    fn channel(&self) -> String;

    /// Called when a connection begins to listen. What was sent before is lost.
    fn connected(&self);

    fn notified(&self, payload: &str);
}

/// A pool of connections to the server.
pub(super) struct Server {
    pool: Pool<Connector>,
    /// Whether the last call got through. While not, calls try once and fail at once.
    reachable: AtomicBool,
    /// Set to the server's time by every read.
    clock: Mutex<Clock>,
}

impl Server {
    pub(super) fn new(target: Target) -> Result<Self, StoreError> {
        Self::with_pool(target.options.pool_size, Connector { target: Arc::new(target), listener: None })
    }

    /// The same server on one connection of its own, which no other call can hold up.
    pub(super) fn listening(&self, listener: Arc<dyn Listener>) -> Result<Self, StoreError> {
        Self::with_pool(1, Connector { target: self.pool.manager().target.clone(), listener: Some(listener) })
    }

    fn with_pool(size: usize, connector: Connector) -> Result<Self, StoreError> {
        let pool = Pool::builder(connector).max_size(size).queue_mode(QueueMode::Lifo).build().map_err(invalid)?;
        Ok(Self { pool, reachable: false.into(), clock: Clock::new().into() })
    }

    pub(super) fn target(&self) -> &Target {
        &self.pool.manager().target
    }

    pub(super) fn options(&self) -> &PostgresOptions {
        &self.target().options
    }

    /// For how many milliseconds the server must know a call again. A copy may be slow to arrive.
    pub(super) fn repeat_window(&self) -> i64 {
        millis(self.options().timeout * 2 + MAX_IDLE)
    }

    /// An estimate of the server's time.
    pub(super) fn now(&self) -> Timestamp {
        self.clock.lock().now()
    }

    /// Creates the schema, or brings it up to date.
    pub(super) async fn install(&self) -> Result<(), StoreError> {
        let script = self.target().schema.install_script();
        self.send(&script, |client, script| client.batch_execute(script).boxed()).await
    }

    /// Runs a routine that gives one row.
    pub(super) async fn run(&self, call: &Call<'_>) -> Result<Reply, StoreError> {
        self.rows(call).await?.pop().ok_or_else(unexpected)
    }

    /// Runs a routine that gives one row, with the server's time in it.
    pub(super) async fn read(&self, call: &Call<'_>) -> Result<Reply, StoreError> {
        let reply = self.run(call).await?;
        *self.clock.lock() = Clock::starting_at(Timestamp::default() + duration(reply.get("_now")?));
        Ok(reply)
    }

    pub(super) async fn rows(&self, call: &Call<'_>) -> Result<Vec<Reply>, StoreError> {
        let request = (self.target().schema.qualify(&call.sql()), call.arguments());
        let rows = self.send(&request, |client, (sql, arguments)| client.query_typed(sql, arguments).boxed()).await?;
        Ok(rows.into_iter().map(Reply).collect())
    }

    /// Sends `request` until it is answered or the time is up, so it must be safe to repeat.
    async fn send<R, T>(
        &self,
        request: &R,
        ask: impl for<'a> Fn(&'a Client, &'a R) -> BoxFuture<'a, Result<T, tokio_postgres::Error>>,
    ) -> Result<T, StoreError> {
        let deadline = Instant::now() + self.options().timeout;
        let may_retry = self.reachable.load(Ordering::Relaxed);
        let mut delay = FIRST_RETRY;
        loop {
            let mut used = None;
            let attempt = async {
                let connection = used.insert(self.connection().await?);
                Ok::<_, Fault>(ask(&connection.client, request).await?)
            };
            let fault = match timeout_at(deadline, attempt).await.unwrap_or(Err(Fault::NoAnswer)) {
                Ok(reply) => {
                    self.reachable.store(true, Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(fault) if fault.may_pass() => fault,
                Err(fault) => return Err(fault.describe(&self.target().address)),
            };
            if let Some(used) = used {
                drop(Object::take(used));
                // The idle ones lead to the same place, and each would cost a call to find that out.
                drop(self.pool.retain(|_, _| false));
            }
            if !may_retry || Instant::now() + delay >= deadline {
                self.reachable.store(false, Ordering::Relaxed);
                return Err(fault.describe(&self.target().address));
            }
            sleep(delay).await;
            delay = SLOWEST_RETRY.min(delay * 2);
        }
    }

    async fn connection(&self) -> Result<Object<Connector>, Fault> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(fault) => fault,
            _ => Fault::NoAnswer,
        })
    }
}

struct Connection {
    client: Client,
    /// Closes the socket also while a reply is outstanding.
    _driver: AbortOnDropHandle<()>,
}

struct Connector {
    target: Arc<Target>,
    listener: Option<Arc<dyn Listener>>,
}

impl Manager for Connector {
    type Type = Connection;
    type Error = Fault;

    async fn create(&self) -> Result<Connection, Fault> {
        let (client, mut socket) = self.target.config.connect(self.target.tls.clone()).await?;
        let listener = self.listener.clone();
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &listener) {
                    listener.notified(notification.payload());
                }
            }
        }));

        // The server may have been restarted with other settings, or replaced by a failover.
        let settings = "SELECT current_setting('transaction_read_only')::bool, current_setting('fsync')::bool";
        let settings = client.query_typed_one(settings, &[]).await?;
        if settings.try_get(0)? {
            return Err(Fault::ReadOnly);
        }
        if self.target.options.durable && !settings.try_get::<_, bool>(1)? {
            return Err(Fault::NoFsync);
        }
        // A pooler may refuse this, or pass nothing on. Whoever listens also looks for itself.
        if let Some(listener) = &self.listener
            && client.batch_execute(&format!("LISTEN {}", listener.channel())).await.is_ok()
        {
            listener.connected();
        }
        Ok(Connection { client, _driver: driver })
    }

    async fn recycle(&self, connection: &mut Connection, metrics: &Metrics) -> RecycleResult<Fault> {
        if connection.client.is_closed() || metrics.last_used() > MAX_IDLE {
            return Err(RecycleError::message("closed or idle"));
        }
        Ok(())
    }
}
