//! The caller's hold on a call in flight.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use msgrpc_transport::internal::{Frame, Link, Outbound, Request};

use super::exchange::{Exchange, Payload, Terms};
use super::exchanges::Id;
use crate::codec::{self, Wire};
use crate::peer::Node;
use crate::{Error, Result};

/// Dropping it withdraws the request if it has not been written.
pub(crate) struct Pending {
    node: Arc<Node>,
    id: Id,
    exchange: Arc<Exchange>,
}

impl Pending {
    pub(super) fn send(
        node: Arc<Node>,
        link: Arc<Link>,
        request: &mut Request,
        terms: Terms,
        repeatable: bool,
    ) -> Self {
        let exchange = Arc::new(Exchange::new(request.peer.clone(), link, terms));
        let id = node.exchanges.open(&exchange, terms.deadline);
        let frame = Frame::request(node.identity(), request, &id);
        exchange.link.send(
            Outbound::call(frame, terms.deadline, Arc::clone(&exchange) as _).at_most_once(!repeatable),
        );
        Self { node, id, exchange }
    }

    /// Waits for a result or a receipt.
    pub(super) async fn answered(self) -> Result<Self> {
        poll_fn(|cx| self.exchange.poll_first_answer(cx)).await?;
        Ok(self)
    }

    /// Reports that do not decode are skipped, since the outcome matters more.
    pub(super) fn poll_progress<P: Wire>(&self, cx: &Context<'_>) -> Poll<Option<P>> {
        while let Some(payload) = ready!(self.exchange.poll_progress(cx)) {
            match self.decode(payload) {
                Ok(report) => return Poll::Ready(Some(report)),
                Err(cause) => tracing::debug!(?cause, "skipped a progress report"),
            }
        }
        Poll::Ready(None)
    }

    /// Waits for the result, or for the ticket's outcome.
    pub(super) fn outcome<T: Wire>(self) -> impl Future<Output = Result<T>> {
        poll_fn(move |cx| {
            let payload = ready!(self.exchange.poll_outcome(cx))?;
            Poll::Ready(self.decode(payload).map_err(|cause| {
                let (peer, cause) = (&self.exchange.peer, cause.message());
                Error::new(format_args!("the answer from {peer} could not be read: {cause}"))
            }))
        })
    }

    fn decode<T: Wire>(&self, payload: Payload) -> Result<T> {
        Ok(codec::decode(&payload.into_msgpack(self.node.limits().nesting)?)?)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.exchange.abandon();
        self.node.exchanges.close(&self.id);
    }
}
