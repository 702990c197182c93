//! Hooks around serving and calling.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use msgrpc_transport::internal::{Request, lock};
use smol_str::SmolStr;

use crate::{Code, Context, Error, Result};

/// Code that runs around every request that a peer serves and every call that it makes.
///
/// A hook either awaits [`Next::run`] or refuses by returning an error before that. Once it has passed the call
/// on, it can only watch: what it returns is ignored, and the call goes on even if the hook stops waiting.
/// So no hook can repeat a command, cut one off, or change what its caller is told.
pub trait Middleware: Send + Sync + 'static {
    /// Runs around a request whose signature holds, outside the authorizer, so it also sees refusals.
    /// The answer does not wait for what the hook does afterwards.
    fn serve(&self, request: &Context, next: Next<'_>) -> impl Future<Output = Result<()>> + Send {
        let _ = request;
        next.run()
    }

    /// Runs around a call and all its retries, until its answer or its ticket's receipt.
    fn call(&self, call: &OutgoingCall, next: Next<'_>) -> impl Future<Output = Result<()>> + Send {
        let _ = call;
        next.run()
    }
}

impl<M: Middleware> Middleware for Arc<M> {
    fn serve(&self, request: &Context, next: Next<'_>) -> impl Future<Output = Result<()>> + Send {
        M::serve(self, request, next)
    }

    fn call(&self, call: &OutgoingCall, next: Next<'_>) -> impl Future<Output = Result<()>> + Send {
        M::call(self, call, next)
    }
}

/// The rest of a call: the inner hooks, then msgrpc itself.
pub struct Next<'a>(Pin<&'a mut (dyn Future<Output = Result<()>> + Send)>);

impl Next<'_> {
    /// Passes the call on, and tells how it ended.
    pub async fn run(self) -> Result<()> {
        self.0.await
    }
}

impl std::fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// A call that this peer is about to make.
#[derive(Debug)]
pub struct OutgoingCall {
    request: Request,
    traceparent: Mutex<SmolStr>,
}

impl OutgoingCall {
    pub(crate) fn new(request: Request) -> Self {
        Self { traceparent: Mutex::new(request.traceparent.clone()), request }
    }

    pub(crate) fn to_request(&self) -> Request {
        Request { traceparent: lock(&self.traceparent).clone(), ..self.request.clone() }
    }

    /// The peer that is called.
    pub fn peer(&self) -> &str {
        &self.request.peer
    }

    /// The path of the service.
    pub fn path(&self) -> &str {
        &self.request.path
    }

    /// The method's wire name.
    pub fn method(&self) -> &str {
        &self.request.method
    }

    /// The call's idempotency key.
    pub fn idempotency_key(&self) -> Option<&str> {
        Some(self.request.idempotency_key.as_str()).filter(|key| !key.is_empty())
    }

    /// Sets the W3C trace context that the call carries. One that is not well formed is left out.
    pub fn set_traceparent(&self, traceparent: &str) {
        *lock(&self.traceparent) = crate::telemetry::well_formed(traceparent).unwrap_or_default().into();
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Served(&'a Context),
    Called(&'a OutgoingCall),
}

pub(crate) trait Layer: Send + Sync {
    fn hook<'a>(&'a self, subject: Subject<'a>, next: Next<'a>) -> BoxFuture<'a, Result<()>>;
}

impl<M: Middleware> Layer for M {
    fn hook<'a>(&'a self, subject: Subject<'a>, next: Next<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match subject {
                Subject::Served(request) => self.serve(request, next).await,
                Subject::Called(call) => self.call(call, next).await,
            }
        })
    }
}

/// The first layer is the outermost.
pub(crate) fn through<'a, T: Send + 'a>(
    layers: &'a [Box<dyn Layer>],
    subject: Subject<'a>,
    work: BoxFuture<'a, Result<T>>,
) -> BoxFuture<'a, Result<T>> {
    layers.iter().rev().fold(work, |inner, layer| Box::pin(around(&**layer, subject, inner)))
}

async fn around<T: Send>(
    layer: &dyn Layer,
    subject: Subject<'_>,
    mut inner: BoxFuture<'_, Result<T>>,
) -> Result<T> {
    let (mut passed_on, mut ended) = (false, None);
    let verdict = {
        let rest = pin!(async {
            passed_on = true;
            ended.insert((&mut inner).await).as_ref().map(drop).map_err(Error::clone)
        });
        AssertUnwindSafe(layer.hook(subject, Next(rest))).catch_unwind().await
    };
    if let Some(result) = ended {
        return result;
    }
    if passed_on {
        return inner.await;
    }
    let refusal = match verdict {
        Ok(Err(error)) if error.is_refusal() => error,
        Ok(Err(error)) => Error::not_run(Code::Forbidden, error.message()),
        Ok(Ok(())) | Err(_) => Error::not_run(Code::Forbidden, "a middleware did not pass the call on"),
    };
    Err(if let Subject::Called(_) = subject { refusal.unsent() } else { refusal })
}
