//! Requests that can be told to stop: a command by its key, a ticket or a query by its caller, and whatever runs
//! under a lease by the loss of that lease.
//!
//! `by_key` answers `msgrpc.outcome` and `msgrpc.cancel`. What another replica was asked comes through the store,
//! which `poll` reads while any such request is being served.

mod by_key;
mod poll;

use std::sync::Mutex;

use bytes::Bytes;
use foldhash::HashMap;
use smol_str::SmolStr;
use tokio::time::Instant;

pub(super) use by_key::add_methods;
pub(super) use poll::{INTERVAL, poll};

use super::claims::ids::ticket_id;
use super::claims::{CLAIM_LEASE, with_timeout};
use super::context::StopReason;
use super::request_table::{Registration, RequestTable};
use super::{Context, ServerState, recovery};
use crate::protocol::leases;
use crate::store::{Claim, Claimed, CommandId};
use crate::time::Periodic;
use crate::{Code, Error, Result, codec};

/// A service's name in the store, and a lease's generation.
type LeaseId = (SmolStr, SmolStr);

#[derive(Default)]
pub(super) struct Jobs {
    pub(super) by_key: RequestTable<CommandId>,
    /// By their caller and correlation.
    pub(super) by_request: RequestTable<CommandId>,
    /// Likewise, while they wait for their turn or a thread.
    waiting: RequestTable<CommandId>,
    by_lease: RequestTable<LeaseId>,
    /// Until when the store last said that each lease holds.
    lease_expiries: Mutex<HashMap<LeaseId, Instant>>,
    pub(super) polls: Periodic,
}

impl Jobs {
    pub(super) fn poll_store(&self, server: &ServerState) {
        if may_share_store(server) {
            self.polls.resume();
        }
    }
}

/// `None` unless the request's fence is a lease.
pub(super) async fn under_lease<'a>(
    server: &'a ServerState,
    cx: &'a Context,
    store_name: &SmolStr,
) -> Option<Box<Registration<'a, LeaseId>>> {
    let generation = cx.fence().filter(|fence| leases::holder_of(fence).is_some())?;
    let lease = (store_name.clone(), generation.into());
    // Otherwise a store that is away at the first poll would count as the lease's end.
    if !poll::is_known_to_hold(server, &lease) {
        poll::is_held(server, &lease).await;
    }
    server.jobs.polls.resume();
    Some(server.jobs.by_lease.register(lease, cx))
}

fn may_share_store(server: &ServerState) -> bool {
    server.identity().replica().is_some() || server.claims.store().is_durable()
}

pub(super) fn cancelled() -> Error {
    Error::not_run(Code::Cancelled, "the call was cancelled before its method could start")
}

/// Answers `msgrpc.cancelRequest`.
pub(super) async fn cancel_request(server: &ServerState, cx: &Context, correlation: &str) -> Result<Bytes> {
    let id = ticket_id(server.name(), cx.caller(), correlation);
    if !server.jobs.by_request.cancel(&id, StopReason::Cancelled) && server.identity().replica().is_some() {
        let keep = server.settings.freshness.saturating_mul(2);
        let mark = Claim::new(id, rand::random(), [0; 16], "".into(), None, false, keep, CLAIM_LEASE);
        if !server.refusals.count_mark(keep)
            || with_timeout(server.claims.store().cancel(&mark)).await? == Claimed::Full
        {
            return Err(store_is_full());
        }
    }
    Ok(codec::encode(&())?)
}

/// The request can be withdrawn for as long as this is kept.
pub(super) fn while_waiting<'a>(
    server: &'a ServerState,
    cx: &'a Context,
) -> Box<Registration<'a, CommandId>> {
    server.jobs.waiting.register(recovery::id_of(server, cx), cx)
}

impl Jobs {
    /// How many wait for their turn or for a thread.
    pub(super) fn waiting_requests(&self) -> usize {
        self.waiting.len()
    }
}

/// Answers `msgrpc.withdraw`.
pub(super) fn withdraw(server: &ServerState, cx: &Context, correlation: &str) -> Result<Bytes> {
    server.jobs.waiting.cancel_unstarted(&ticket_id(server.name(), cx.caller(), correlation));
    Ok(codec::encode(&())?)
}

fn store_is_full() -> Error {
    Error::not_run(Code::Busy, "the server's store is full, so nothing was cancelled")
}
