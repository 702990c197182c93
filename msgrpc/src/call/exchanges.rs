//! The calls in flight, by correlation.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashMap;
use msgrpc_transport::DropReason;
use msgrpc_transport::internal::{
    ConnectionId, Dropped, Frame, Inbound, Link, Outbound, Request, Tracker, lock,
};
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};
use uuid::fmt::Hyphenated;

use super::exchange::{Exchange, Payload};
use crate::codec::{self, Wire};
use crate::peer::Node;
use crate::{Code, Error, Result, time};

/// A UUID as the text that travels.
type Id = [u8; Hyphenated::LENGTH];

#[derive(Default)]
pub(crate) struct Exchanges(Mutex<HashMap<Id, Arc<Exchange>>>);

impl Exchanges {
    /// Accepts an answer only from the peer that was called, on the link that the call took.
    pub(crate) fn deliver(&self, inbound: &mut Inbound) -> Result<(), Dropped> {
        let (payload, frame) = (Payload::take(&mut inbound.frame), &inbound.frame);
        let answer =
            frame.as_answer().ok_or_else(|| DropReason::Malformed.because("its outcome is unknown"))?;
        let exchange =
            <&Id>::try_from(frame.correlation()).ok().and_then(|id| lock(&self.0).get(id).cloned());
        let exchange =
            exchange.ok_or_else(|| DropReason::Unexpected.because("no call waits for this answer"))?;
        if exchange.peer != frame.source() || exchange.link.id() != inbound.route.link().id() {
            return Err(DropReason::Unexpected.because("the answer is not from the peer that was called"));
        }
        exchange.answered(answer, payload);
        Ok(())
    }

    pub(crate) fn connection_lost(&self, connection: ConnectionId, reason: &str) {
        let affected: Vec<_> =
            lock(&self.0).values().filter(|it| it.depends_on(connection)).cloned().collect();
        for exchange in affected {
            exchange.lost(&format!("the connection ended ({reason})"));
        }
    }

    pub(crate) fn peer_stopped(&self) {
        let all: Vec<_> = lock(&self.0).values().cloned().collect();
        for exchange in all {
            exchange.give_up(
                || "this peer stopped before the call was sent".to_owned(),
                || Error::unknown_outcome("this peer stopped before the answer came"),
            );
        }
    }
}

/// A call in flight. Dropping it withdraws the request if it has not been written.
pub(crate) struct Pending {
    node: Arc<Node>,
    id: Id,
    exchange: Arc<Exchange>,
    ticket_timer: Option<Pin<Box<Sleep>>>,
}

impl Pending {
    pub(super) fn send(
        node: &Arc<Node>,
        link: Arc<Link>,
        request: &mut Request,
        deadline: Instant,
        repeatable: bool,
        wants_progress: bool,
    ) -> Self {
        let mut id = [0; Hyphenated::LENGTH];
        uuid::Builder::from_random_bytes(rand::random::<u128>().to_ne_bytes())
            .into_uuid()
            .hyphenated()
            .encode_lower(&mut id);
        let exchange = Arc::new(Exchange::new(request.peer.clone(), link, wants_progress));
        lock(&node.exchanges.0).insert(id, Arc::clone(&exchange));
        let frame = Frame::request(node.identity(), request, &id);
        exchange
            .link
            .send(Outbound::call(frame, deadline, Arc::clone(&exchange) as _).at_most_once(!repeatable));
        Self { node: Arc::clone(node), id, exchange, ticket_timer: None }
    }

    /// Returns whether the answer is a ticket.
    pub(super) async fn first_answer(&self, deadline: Instant) -> Result<bool> {
        let Exchange { peer, link, .. } = &*self.exchange;
        let answer = || poll_fn(|cx| self.exchange.poll_first_answer(cx));
        if let Ok(answer) = timeout_at(deadline, answer()).await {
            return answer;
        }
        let hindrance = if link.is_connected() { "its turn on" } else { "a connection to" };
        self.exchange.give_up(
            || format!("the call to {peer} ran out of time waiting for {hindrance} {}", link.label()),
            || Error::uncertain(Code::Timeout, format_args!("{peer} did not answer in time")),
        );
        answer().await
    }

    /// The wait is the caller's own: a receipt's `expiresAt` is by another clock.
    pub(super) fn wait_for_ticket(&mut self, patience: Duration) {
        self.ticket_timer = Some(Box::pin(sleep_until(time::from_now(patience))));
    }

    /// Reports that do not decode are skipped, since the outcome matters more.
    pub(super) fn poll_progress<P: Wire>(&mut self, cx: &mut Context<'_>) -> Poll<Option<P>> {
        self.check_ticket_timer(cx);
        while let Some(payload) = std::task::ready!(self.exchange.poll_progress(cx)) {
            match self.decode(payload) {
                Ok(report) => return Poll::Ready(Some(report)),
                Err(cause) => tracing::debug!(?cause, "skipped a progress report"),
            }
        }
        Poll::Ready(None)
    }

    pub(super) async fn outcome<T: Wire>(mut self) -> Result<T> {
        let payload = poll_fn(|cx| {
            self.check_ticket_timer(cx);
            self.exchange.poll_outcome(cx)
        });
        let payload = payload.await?;
        self.decode(payload).map_err(|cause| {
            Error::new(format_args!(
                "the answer from {} could not be read: {}",
                self.exchange.peer,
                cause.message()
            ))
        })
    }

    fn check_ticket_timer(&mut self, cx: &mut Context<'_>) {
        if self.ticket_timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            self.ticket_timer = None;
            let message = || format!("the ticket from {} did not end in time", self.exchange.peer);
            self.exchange.give_up(message, || Error::uncertain(Code::Timeout, message()));
        }
    }

    fn decode<T: Wire>(&self, payload: Payload) -> Result<T> {
        Ok(codec::decode(&payload.into_msgpack(self.node.limits().nesting)?)?)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.exchange.abandon();
        lock(&self.node.exchanges.0).remove(&self.id);
    }
}
