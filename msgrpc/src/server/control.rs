//! The control calls, which tell a caller only about the time, and its own requests and streams.
//!
//! They skip the authorizer and the limits of other requests, so they also work while the server is full or stopping.

use std::sync::Arc;

use bytes::Bytes;
use msgrpc_transport::internal::{Frame, Kind};

use super::admission::Overload;
use super::context::invalid_params;
use super::{Context, ServerState, jobs, recovery, streams};
use crate::codec::{self, Arguments};
use crate::protocol::BUILTIN_PATH;
use crate::protocol::jobs::{CANCEL_REQUEST, WITHDRAW};
use crate::protocol::streams::{CLOSE, READ, WRITE};
use crate::{Error, Result};

/// How many may be in flight.
pub(super) const CONTROL_CALLS: usize = 1024;
/// Their arguments are two short texts, so the count bounds their memory too.
const LARGEST_PAYLOAD: usize = 1024;

pub(super) fn is_control_call(frame: &Frame) -> bool {
    frame.path() == BUILTIN_PATH
        && frame.kind() == Kind::Call
        && matches!(
            frame.method(),
            "clock" | "time" | "recover" | CANCEL_REQUEST | WITHDRAW | READ | WRITE | CLOSE
        )
}

/// The built-in methods for jobs, leases and statistics pass the authorizer, and still have room of their own.
pub(super) fn has_own_room(frame: &Frame) -> bool {
    frame.path() == BUILTIN_PATH && !matches!(frame.method(), "describe" | "eventCursor")
}

pub(super) fn serve(server: Arc<ServerState>, cx: Context) {
    if matches!(cx.method(), "clock" | "time") {
        // The reading and the timestamp are on the frame.
        return drop(cx.responder().end(codec::encode(&()).map_err(Error::from)));
    }
    if matches!(cx.method(), READ | WRITE | CLOSE) {
        return streams::serve(&server, cx);
    }
    if cx.frame().payload().len() > LARGEST_PAYLOAD {
        return cx.responder().fail(&invalid_params("the arguments are too long for a ticket's id"));
    }
    let Ok(permit) = Arc::clone(&server.control_calls).try_acquire_owned() else {
        return cx.responder().fail(&Overload::Control.refusal());
    };
    tokio::spawn(async move {
        let _ = cx.responder().end(about_own_request(&server, &cx).await);
        drop(permit);
    });
}

async fn about_own_request(server: &ServerState, cx: &Context) -> Result<Bytes> {
    let payload = cx.payload()?;
    let mut arguments = Arguments::new(&payload).map_err(invalid_params)?;
    let id: String = arguments.next("id").map_err(invalid_params)?;
    let issuer: Option<String> = arguments.next("recovery").map_err(invalid_params)?;
    arguments.finish().map_err(invalid_params)?;
    match cx.method() {
        CANCEL_REQUEST => jobs::cancel_request(server, cx, &id).await,
        WITHDRAW => jobs::withdraw(server, cx, &id),
        _ => recovery::recover(server, cx, &id, issuer.as_deref()).await,
    }
}
