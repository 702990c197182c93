//! The one path of every call: checks, telemetry, middleware, retries, and then an attempt.

use std::pin::pin;
use std::sync::Arc;

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::pending::PendingCall;
use super::request::Request;
use super::{ClientState, OutgoingCall, offline, retry};
use crate::codec::Wire;
use crate::telemetry::{self, SpanKind};
use crate::{Result, hooks};

/// Makes the call. What it returns has a result or a receipt.
pub(super) async fn send(mut request: Box<Request>) -> Result<PendingCall> {
    let began = Instant::now();
    let client = request.client.get()?;
    let deadline = request.complete(&client, began)?;

    let call = OutgoingCall::new(&request.fields);
    let traceparent = Some(request.fields.traceparent.as_str()).filter(|it| !it.is_empty());
    let span = telemetry::span(SpanKind::Client, client.settings.span_level, true, || {
        (call.peer(), (call.path(), call.method()), traceparent)
    });
    #[cfg(feature = "otel")]
    if let Some(traceparent) = telemetry::traceparent_of(span.as_ref().unwrap_or(&tracing::Span::none())) {
        request.fields.traceparent = traceparent;
    }
    let attempts = pin!(async {
        if !client.settings.hooks.is_empty()
            && let Some(traceparent) = call.take_new_traceparent()
        {
            if let Some(span) = &span {
                span.record("traceparent", traceparent.as_str());
            }
            request.fields.traceparent = traceparent;
        }
        if let Some(action) = request.options.if_offline {
            Box::pin(offline::check(&client, &request, action, deadline)).await?;
        }
        match request.options.retry {
            Some(retry) => Box::pin(retry::until_answered(&client, &request, retry, deadline)).await,
            None => PendingCall::start(Arc::clone(&client), request, deadline, deadline)?.answered().await,
        }
    });
    let hooked =
        telemetry::within(span.as_ref(), pin!(hooks::through(&client.settings.hooks, &call, attempts))).await;
    let answered = hooked.unwrap_or_else(|refusal| Err(refusal.unsent()));

    telemetry::ended(
        SpanKind::Client,
        span.as_ref(),
        (call.path(), call.method()),
        || began.elapsed(),
        answered.as_ref().err(),
    );
    answered
}

/// Makes the call, and follows a ticket if that is the answer.
pub(super) fn for_value<T: Wire>(request: Box<Request>) -> impl Future<Output = Result<T>> {
    send(request).and_then(PendingCall::outcome)
}

/// Queues a request of msgrpc's own before it returns. Neither middleware nor telemetry sees it.
pub(super) fn unobserved(client: Arc<ClientState>, mut request: Box<Request>) -> Result<PendingCall> {
    let deadline = request.complete(&client, Instant::now())?;
    PendingCall::start(client, request, deadline, deadline)
}

/// Like [`unobserved`], for a request whose failure nobody could act on.
pub(super) fn and_forget(client: &Arc<ClientState>, request: Box<Request>) {
    if let Ok(pending) = unobserved(Arc::clone(client), request) {
        client.runtime.spawn(async { drop(pending.answered().await) });
    }
}
