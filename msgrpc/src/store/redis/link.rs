//! One multiplexed connection, made again when it fails.

use std::fmt::Display;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisError, RedisResult, ScriptInvocation};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::admission;
use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than a peer waits for its store, or a silent connection would never be noticed.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(1500);
const RETRY_FOR: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Link {
    client: Client,
    format_key: String,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    connection: Option<MultiplexedConnection>,
    /// Counts connections, so that a late failure on an old one does not discard its successor.
    number: u64,
    /// The last failure to connect. Those who waited for it share it, rather than each try in turn.
    failure: Option<(Instant, RedisError)>,
}

impl Link {
    pub async fn connect(client: Client, format_key: String) -> Result<Self, StoreError> {
        let link = Self { client, format_key, current: Mutex::default() };
        link.ping().await?;
        Ok(link)
    }

    pub fn format_key(&self) -> &str {
        &self.format_key
    }

    /// Host and port, without credentials.
    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub fn error(&self, cause: impl Display) -> StoreError {
        StoreError::new(format_args!("cannot use the Redis store at {}: {cause}", self.address()))
    }

    /// Runs an operation that is safe to repeat, through a brief outage.
    pub async fn run<T: FromRedisValue>(&self, operation: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.attempt(RETRY_FOR, |mut connection| async move { operation.invoke_async(&mut connection).await })
            .await
    }

    /// Runs an operation that must not be sent twice: a copy delayed on a failed connection could undo a
    /// later change. A ping goes first, to replace a connection that died while idle.
    pub async fn run_once<T: FromRedisValue>(
        &self,
        operation: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        self.ping().await?;
        self.attempt(
            Duration::ZERO,
            |mut connection| async move { operation.invoke_async(&mut connection).await },
        )
        .await
    }

    async fn ping(&self) -> Result<(), StoreError> {
        self.attempt(RETRY_FOR, |mut connection| async move {
            redis::cmd("PING").exec_async(&mut connection).await
        })
        .await
    }

    async fn attempt<T, F: Future<Output = RedisResult<T>>>(
        &self,
        retry_for: Duration,
        send: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        let give_up = Instant::now() + retry_for;
        loop {
            let error = match self.connection().await {
                Ok((number, connection)) => match send(connection).await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => {
                        if is_passing(&error) {
                            self.discard(number).await;
                        }
                        error
                    }
                },
                Err(error) => error,
            };
            if !is_passing(&error) || Instant::now() >= give_up {
                return Err(self.error(admission::explain(&error)));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn connection(&self) -> RedisResult<(u64, MultiplexedConnection)> {
        let mut current = self.current.lock().await;
        if let Some(connection) = &current.connection {
            return Ok((current.number, connection.clone()));
        }
        if let Some((_, error)) = current.failure.as_ref().filter(|(at, _)| at.elapsed() < RETRY_PAUSE) {
            return Err(error.clone());
        }
        let dialled = self.dial(current.number == 0).await;
        current.failure = dialled.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let connection = current.connection.insert(dialled?).clone();
        current.number += 1;
        Ok((current.number, connection))
    }

    async fn dial(&self, first: bool) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(ANSWER_TIMEOUT));
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        admission::admit(&mut connection, &self.format_key, &self.address(), first).await?;
        Ok(connection)
    }

    async fn discard(&self, number: u64) {
        let mut current = self.current.lock().await;
        if current.number == number {
            current.connection = None;
        }
    }
}

/// Whether a new connection may fare better: this one broke, or Redis is starting or has become a replica.
fn is_passing(error: &RedisError) -> bool {
    error.is_io_error()
        || error.kind() == redis::ErrorKind::Parse
        || matches!(error.code(), Some("LOADING" | "READONLY" | "MASTERDOWN"))
}
