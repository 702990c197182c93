//! The answers to one request: at most one receipt, progress only after it, and exactly one ending.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use msgrpc_transport::Encoding;
use msgrpc_transport::internal::{Answer, Inbound, Outbound, lock};
use serde::Serialize;
use tokio::time::Instant;

use crate::{Code, Error, Result, codec, time};

pub(super) struct Responder {
    inbound: Inbound,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The method has started, for this attempt or another, so a refusal would be a lie.
    may_have_run: bool,
    /// Another delivery of this very request may have run, or may still be waiting its turn.
    is_repeat: bool,
    ticket_expiry: Option<Instant>,
    ended: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Receipt<'a> {
    id: &'a str,
    expires_at: u64,
}

impl Responder {
    pub(super) fn new(inbound: Inbound) -> Self {
        Self { inbound, state: Mutex::default() }
    }

    pub(super) fn inbound(&self) -> &Inbound {
        &self.inbound
    }

    /// A content type that is neither of ours is answered in JSON, which anybody can read.
    pub(super) fn encoding(&self) -> Encoding {
        self.inbound.frame.encoding().unwrap_or(Encoding::Json)
    }

    pub(super) fn ticket_expiry(&self) -> Option<Instant> {
        lock(&self.state).ticket_expiry
    }

    /// From now on a refusal leaves as `UnknownOutcome`, since the caller sent one copy and cannot tell which it is for.
    pub(super) fn mark_as_repeat(&self) {
        lock(&self.state).is_repeat = true;
    }

    pub(super) fn has_begun(&self) -> bool {
        lock(&self.state).may_have_run
    }

    /// Returns false if the caller has already been answered, and then the method must not start.
    pub(super) fn begin(&self) -> bool {
        let mut state = lock(&self.state);
        state.may_have_run = true;
        !state.ended
    }

    /// Sends the receipt, unless it has been sent. Returns when the ticket expires.
    pub(super) fn open_ticket(&self, lifetime: Duration) -> Instant {
        let mut state = lock(&self.state);
        if state.ticket_expiry.is_none() && !state.ended {
            let expires_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(lifetime);
            let receipt = Receipt {
                id: &String::from_utf8_lossy(self.inbound.frame.correlation()),
                expires_at: u64::try_from(expires_at.as_millis()).unwrap_or(u64::MAX),
            };
            // Text and an integer fit both encodings.
            let _ = codec::encode(&receipt).and_then(|receipt| self.send(Answer::Receipt, receipt, false));
        }
        *state.ticket_expiry.get_or_insert_with(|| time::from_now(lifetime))
    }

    pub(super) fn progress(&self, value: Bytes) -> Result<(), codec::CodecError> {
        let state = lock(&self.state);
        if state.ticket_expiry.is_none() || state.ended {
            return Ok(());
        }
        self.send(Answer::Progress, value, false)
    }

    /// Ends the exchange, unless it has ended. Gives the outcome back, less its value.
    pub(super) fn end(&self, outcome: Result<Bytes>) -> Result<()> {
        let (value, ended) = match outcome {
            Ok(value) => (value, Ok(())),
            Err(error) => (Bytes::new(), Err(error)),
        };
        self.end_locked(&mut lock(&self.state), ended.as_ref().map(|()| value));
        ended
    }

    pub(super) fn fail(&self, error: &Error) {
        self.end_locked(&mut lock(&self.state), Err(error));
    }

    /// Ends the exchange for a request that this peer cannot see through.
    pub(super) fn give_up(&self, why: &str) {
        let mut state = lock(&self.state);
        let error = match state.may_have_run {
            true => Error::unknown_outcome(format_args!("{why} before the method ended")),
            false => Error::not_run(Code::Busy, format_args!("{why} before the method began")),
        };
        self.end_locked(&mut state, Err(&error));
    }

    fn end_locked(&self, state: &mut State, outcome: Result<Bytes, &Error>) {
        if std::mem::replace(&mut state.ended, true) {
            return;
        }
        let is_ticket = state.ticket_expiry.is_some();
        let fail = |error: &Error| {
            let answer = if is_ticket { Answer::Rejected } else { Answer::Error(error.code_name()) };
            // After a reconnect a broker may deliver the request again, and it may then run. So a refusal
            // leaves only on the connection that acknowledged the request.
            self.send(answer, error.body(), !is_ticket && !error.may_have_run())
        };
        // A plain error is only text, which fits both encodings.
        let _ = match outcome {
            Ok(value) => self
                .send(if is_ticket { Answer::Resolved } else { Answer::Result }, value, false)
                .or_else(|cause| fail(&Error::new(format_args!("the result could not be encoded: {cause}")))),
            Err(error) if state.is_repeat && !error.may_have_run() => {
                fail(&Error::unknown_outcome(format_args!(
                    "the broker delivered this command again, and its first delivery may have run. This one got {error}"
                )))
            }
            Err(error) => fail(error).or_else(|_| fail(&Error::new(error.message()))),
        };
    }

    fn send(&self, answer: Answer<'_>, msgpack: Bytes, once: bool) -> Result<(), codec::CodecError> {
        let Inbound { frame, route, .. } = &self.inbound;
        let encoding = self.encoding();
        let frame = frame.answer(
            route.link().host().identity(),
            answer,
            encoding,
            codec::to_wire(msgpack, encoding)?,
        );
        route.send(Outbound::new(frame).at_most_once(once));
        Ok(())
    }
}
