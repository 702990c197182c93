//! The steps of serving a request, numbered as under "Serving" in SPEC.md.

use bytes::Bytes;

use super::authorizer::authorize;
use super::context::invalid_params;
use super::deduplication::{self, Decision};
use super::execution::Execution;
use super::instance::Work;
use super::serial_queue::Place;
use super::services::{Lookup, ResolvedMethod};
use super::{Context, DeadlineKind, ServerState, events, jobs, leases, recovery, streams};
use crate::codec::Arguments;
use crate::protocol::MethodSpec;
use crate::{Error, Result};

/// Gives the request's outcome. The transport has taken steps 1 and 2, its shape and its signature.
///
/// With a `refusal`, the request cannot run, and may only learn an outcome that is recorded.
pub(super) async fn run(
    server: &ServerState,
    cx: &Context,
    lookup: &Lookup,
    mut refusal: Option<Error>,
    place: Option<Place>,
) -> Result<Bytes> {
    // 3. Lookup: the path and the method or event, the authorizer, the version, the ttl and the arguments.
    let resolved = lookup.resolved().ok_or_else(|| lookup.refusal(cx.frame()))?;
    if let Some(event) = cx.event() {
        resolved.service.find_event(event)?;
    }
    if let Some(authorizer) = &server.settings.authorizer {
        Box::pin(authorize(authorizer, cx)).await?;
    }
    resolved.service.check_version(cx.frame().contract_version())?;
    cx.budget()?;
    let payload = cx.payload()?;
    let (method, work) = decode_arguments(server, cx, resolved, &payload)?;
    let is_strict = method.is_command() && server.settings.accepts_only_clock_deadlines;
    if is_strict && cx.deadline_kind() != DeadlineKind::Clock {
        return Err(invalid_params(
            "this server takes only commands with a clock deadline: upgrade the caller",
        ));
    }
    if method.leased
        && let Err(not_in_control) = leases::check_holder(cx)
    {
        // Only under a key could an earlier attempt have had the lease.
        if !method.is_command() || cx.idempotency_key().is_none() {
            return Err(not_in_control);
        }
        refusal = Some(not_in_control);
    }
    let mut _under_lease = None;
    if cx.fence().is_some() {
        _under_lease = Box::pin(jobs::under_lease(server, cx, &resolved.service.store_name)).await;
    }

    let mut execution = Execution::new(server, cx, resolved, method, work, place);
    let mut ticket_claim = None;
    if method.deferred && cx.responder().asks_for_clock() {
        ticket_claim = Box::pin(recovery::claim_ticket(server, cx)).await;
    }
    let outcome = async {
        // 4. Record or turn, and 5. the claim.
        let mut claim = None;
        if method.is_command() {
            match deduplication::claim_or_outcome(&mut execution, &payload, refusal.as_ref()).await? {
                Decision::Outcome(value) => return Ok(value),
                Decision::Claimed(held) => claim = Some(held),
            }
        } else if !execution.has_turn() {
            Box::pin(execution.wait_for_turn()).await?;
        }

        // The last checks of 5, and then with no wait 6. Run.
        let outcome = execution.run().await;

        // 7. Record the outcome, or release the claim after a refusal.
        match claim {
            Some(held) => deduplication::record_or_release(&mut execution, held, outcome).await,
            None => outcome,
        }
    }
    .await;
    execution.end_turn();
    if let (Some(handler), Ok(result)) = (resolved.handler, &outcome) {
        handler.note_result(result);
    }
    if let Some(held) = ticket_claim {
        Box::pin(recovery::record_ticket(held, &outcome)).await;
    }
    outcome
}

fn decode_arguments(
    server: &ServerState,
    cx: &Context,
    resolved: ResolvedMethod<'_>,
    payload: &Bytes,
) -> Result<(MethodSpec, Work)> {
    let mut arguments = Arguments::new(payload).map_err(invalid_params)?;
    if let Some(handler) = resolved.handler.filter(|it| it.takes_stream || it.returns_stream) {
        streams::admit(server, cx, handler, &mut arguments)?;
    }
    if resolved.handler.is_some_and(|it| it.returns_nothing)
        && cx.inbound().route.link().tells_nil_from_nothing()
    {
        cx.responder().answer_with_nothing();
    }
    let decoded = match resolved.handler {
        Some(handler) => (handler.prepare)(&mut arguments, cx.clone()).map(|work| (handler.method, work)),
        None => arguments
            .next("event")
            .map(|event| (MethodSpec::query("on"), events::subscription_work(cx.clone(), resolved, event))),
    };
    decoded.and_then(|decoded| arguments.finish().map(|()| decoded)).map_err(invalid_params)
}
