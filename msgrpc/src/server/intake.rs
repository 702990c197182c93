//! Takes a request in, and sees that it is answered exactly once, whatever its steps do.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use msgrpc_transport::internal::{Inbound, Kind, LinkKind, Phase};
use tokio::runtime::RuntimeFlavor;
use tracing::Span;

use super::admission::{Overload, Permit};
use super::instance::Handler;
use super::scheduling::{self, Placement};
use super::serial_queue::Place;
use super::services::{Lookup, ResolvedMethod};
use super::{Context, ServerState, control, pipeline, recovery, refusals};
use crate::protocol::MethodSpec;
use crate::protocol::clock::{self, NO_READING};
use crate::protocol::streams::KNOWS_STREAMS;
use crate::telemetry::{self, SpanKind};
use crate::{Error, Result, hooks, time};

struct Accepted {
    lookup: Lookup,
    may_be_cancelled: bool,
    /// Its method's quickness is of use.
    is_observed: bool,
    permit: Permit,
    place: Option<Place>,
}

/// Runs on the connection's task, so that places are taken in the order of arrival.
pub(crate) fn accept(server: Arc<ServerState>, inbound: Inbound) {
    if control::is_control_call(&inbound.frame) {
        let cx = Context::new(&server, inbound, false);
        return control::serve(server, cx);
    }
    let lookup = server.services.look_up(&inbound.frame);
    let resolved = lookup.resolved();
    let method = resolved.and_then(|it| it.handler).map(|it| it.method);
    let is_command = method.is_some_and(MethodSpec::is_command);
    // A sibling of another version may have a method that this server lacks.
    let may_be_command = is_command || method.is_none() && inbound.frame.kind() == Kind::Call;
    // A serial query keeps its place among the commands, so it is refused whenever they would be.
    let is_ordered = is_command || method.is_some_and(|it| it.serial) && clock::asks(inbound.frame.epoch());

    let cx = Context::new(&server, inbound, may_be_command || is_ordered);
    let inbound = cx.inbound();
    // Its first delivery may have found a service that has since been removed.
    if inbound.redelivered && (is_command || may_be_command && server.services.has_removed_any()) {
        cx.responder().set_repeat();
    }
    if may_be_command && refusals::needs_mark(&server, &cx) {
        cx.responder().require_mark();
    }

    let is_control = method.is_some() && control::has_own_room(&inbound.frame);
    let stopping = !is_control && is_stopping(&server, inbound);
    // The caller has no reading of the clock yet. It gets `StaleClock`, which the metrics leave out.
    if is_ordered
        && !inbound.redelivered
        && !stopping
        && matches!(inbound.frame.epoch(), Some(NO_READING | KNOWS_STREAMS))
    {
        return cx.responder().fail(&refusals::out_of_time(&server, &cx));
    }
    let place = if stopping { Err(Overload::Stopping) } else { take_place(&cx, resolved) };
    let permit = match is_control {
        true => server.admission.admit_control(inbound),
        false => server.admission.admit(inbound, is_command, place.as_ref().err().copied()),
    };
    match permit {
        Ok(permit) => {
            let place = place.ok().flatten().filter(|_| permit.overload().is_none());
            let may_be_cancelled = method.is_some_and(|method| method.deferred || method.cancellable);
            let is_quick = place.is_none()
                && resolved.and_then(|it| it.handler).is_some_and(|it| it.quickness.is_quick());
            let placement = match server.shared.runtime.runtime_flavor() {
                RuntimeFlavor::CurrentThread => Placement::OnlyThread,
                _ if is_quick && inbound.is_batched => Placement::Inline,
                _ => Placement::OwnTask(inbound.is_batched),
            };
            let is_observed = !matches!(placement, Placement::OnlyThread);
            let accepted = Accepted { lookup, may_be_cancelled, is_observed, permit, place };
            scheduling::start(Box::pin(serve(server, cx, accepted)), placement);
        }
        Err(overload) => {
            let outcome = cx.responder().end(Err(overload.refusal()));
            measure(&server, &cx, &lookup, None, &outcome);
        }
    }
}

/// Fails if the request, or then its answer, would have to queue for too long.
fn take_place(cx: &Context, resolved: Option<ResolvedMethod<'_>>) -> Result<Option<Place>, Overload> {
    let answer_bytes = resolved.and_then(|it| it.handler).map_or(0, Handler::expected_result_bytes);
    let delay = cx.inbound().route.link().queue_delay_for(answer_bytes);
    if !delay.is_zero() && cx.deadline().has_passed(cx.inbound().arrived + 2 * delay) {
        return Err(Overload::Answers(time::millis(delay)));
    }
    resolved.map_or(Ok(None), |resolved| resolved.take_place(cx.deadline().start_by))
}

fn is_stopping(server: &ServerState, inbound: &Inbound) -> bool {
    // A replica that has unsubscribed is the only one that will ever get what still arrives.
    let is_last_resort =
        server.identity().replica().is_some() && inbound.route.link().kind() == LinkKind::Broker;
    server.shared.shutdown.has_reached(if is_last_resort { Phase::Closing } else { Phase::Draining })
}

async fn serve(server: Arc<ServerState>, cx: Context, accepted: Accepted) {
    let Accepted { lookup, may_be_cancelled, is_observed, permit, place } = accepted;
    let server = &*server;
    let cx = &cx;
    let _registration = recovery::register(server, cx, may_be_cancelled);
    if !server.started.initialized() {
        Box::pin(server.started.wait()).await;
    }
    let describe = || (cx.caller(), (cx.path(), cx.method()), cx.traceparent());
    let span =
        telemetry::span(SpanKind::Server, server.settings.span_level, lookup.resolved().is_some(), describe);
    let refusal = permit.overload().map(Overload::refusal);
    let answered = pin!(async {
        let outcome =
            AssertUnwindSafe(pipeline::run(server, cx, &lookup, refusal, place)).catch_unwind().await;
        let panicked = |_| Err(Error::new("the server panicked while handling the request"));
        answer(server, cx, outcome.unwrap_or_else(panicked)).await
    });
    let hooked = async {
        match hooks::through(&server.settings.hooks, cx, answered).await {
            Ok(outcome) => outcome,
            Err(refusal) => answer(server, cx, Err(refusal)).await,
        }
    };
    let mut permit = Some(permit);
    let give_up = || {
        cx.responder().give_up("the server stopped");
        permit = None;
    };
    let stopped = pin!(server.shared.shutdown.reached(Phase::Closing));
    let hooked = pin!(hooked);
    let serving = time::interrupting(telemetry::within(span.as_ref(), hooked), stopped, give_up);
    let outcome = match lookup.resolved().and_then(|it| it.handler).filter(|_| is_observed) {
        Some(handler) => handler.quickness.observe(serving).await,
        None => serving.await,
    };
    measure(server, cx, &lookup, span.as_ref(), &outcome);
}

async fn answer(server: &ServerState, cx: &Context, outcome: Result<Bytes>) -> Result<()> {
    let outcome = match outcome {
        Err(refusal) if !refusal.may_have_run() && cx.responder().lacks_mark() => {
            Err(Box::pin(refusals::make_lasting(server, cx, refusal)).await)
        }
        outcome => outcome,
    };
    cx.responder().end(outcome)
}

fn measure(server: &ServerState, cx: &Context, lookup: &Lookup, span: Option<&Span>, outcome: &Result<()>) {
    let resolved = lookup.resolved();
    let elapsed = cx.inbound().arrived.elapsed();
    let counts = resolved.and_then(|it| it.handler).map_or(&server.other, |handler| &handler.counts);
    counts.count(elapsed, outcome.as_ref().err().map(Error::code));
    let labels = if resolved.is_some() { (cx.path(), cx.method()) } else { ("unknown", "unknown") };
    telemetry::ended(SpanKind::Server, span, labels, || elapsed, outcome.as_ref().err());
}
