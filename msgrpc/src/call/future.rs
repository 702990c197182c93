//! A call as its caller holds it: options first, then a future.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;

use super::{Plan, Retry, Ticket};
use crate::codec::Wire;
use crate::returns::Returns;
use crate::{Error, telemetry};

/// A call that is sent when it is first awaited.
///
/// Dropping it before it has been written means that it never is. Dropping it later does not stop the method.
#[must_use = "a call is sent only when it is awaited"]
pub struct Call<T, E = Error> {
    plan: Option<Box<Plan>>,
    start: fn(Box<Plan>) -> BoxFuture<'static, Result<T, E>>,
    running: Option<BoxFuture<'static, Result<T, E>>>,
}

impl<T, E> Call<T, E> {
    pub(super) fn plain<R: Returns<Value = T, Error = E>>(plan: Box<Plan>) -> Self
    where
        T: Wire,
        E: Send + 'static,
    {
        let start = |plan: Box<Plan>| -> BoxFuture<'static, _> {
            Box::pin(plan.value::<R::Value>().map_err(R::error_for_caller))
        };
        Self { plan: Some(plan), start, running: None }
    }

    /// How long the caller waits, retries included, and so how late the method may start. 10 s by default.
    /// For a deferred method it is the wait for the receipt.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|plan| plan.options.timeout = Some(timeout))
    }

    /// How long to wait for a ticket's outcome after its receipt. 30 minutes by default.
    pub fn ticket_timeout(self, timeout: Duration) -> Self {
        self.with(|plan| plan.options.ticket_timeout = Some(timeout))
    }

    /// Names the command. The server runs a name once, and gives every attempt the same outcome.
    pub fn idempotency_key(self, key: impl AsRef<str>) -> Self {
        self.with(|plan| plan.idempotency_key = Some(key.as_ref().into()))
    }

    /// Lets the method run only while the service's [owner generation](crate::Owner) is this one.
    pub fn fence(self, generation: impl AsRef<str>) -> Self {
        self.with(|plan| plan.options.fence = Some(generation.as_ref().into()))
    }

    /// Tries again after failures that may pass, as far as that is safe for this method.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|plan| plan.options.retry = Some(retry))
    }

    /// The W3C trace context to carry. One that is not well formed is left out.
    pub fn traceparent(self, traceparent: impl AsRef<str>) -> Self {
        self.with(|plan| {
            plan.request.traceparent = telemetry::well_formed(traceparent.as_ref()).unwrap_or_default().into()
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Plan)) -> Self {
        if let Some(plan) = &mut self.plan {
            change(plan);
        }
        self
    }
}

impl<P: 'static, T: Wire, E: Send + 'static> Call<Ticket<P, T, E>, E> {
    pub(super) fn deferred<R: Returns<Value = T, Error = E>>(plan: Box<Plan>) -> Self {
        let start = |mut plan: Box<Plan>| -> BoxFuture<'static, _> {
            plan.wants_progress = true;
            Box::pin(async {
                let pending = plan.send().await.map_err(R::error_for_caller)?;
                Ok(Ticket::new(pending, R::error_for_caller))
            })
        };
        Self { plan: Some(plan), start, running: None }
    }
}

impl<T, E> Future for Call<T, E> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let call = self.get_mut();
        if let Some(plan) = call.plan.take() {
            call.running = Some((call.start)(plan));
        }
        call.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("sent", &self.running.is_some()).finish_non_exhaustive()
    }
}
