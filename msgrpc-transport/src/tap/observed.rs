//! What a tap hears. All text in it is a stranger's: escape it before it reaches a terminal.

use std::time::{Duration, Instant, SystemTime};

use crate::Encoding;
use crate::drops::{DropReason, Dropped};
use crate::frame::{Answer, Frame, plain_integer};
use crate::signing::PendingSignature;

/// One thing that a [`Tap`](super::Tap) heard. Its text comes from the wire, so escape it before showing it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Observed {
    /// A request, an answer or an event.
    Frame(ObservedFrame),
    /// What the broker says about a peer. It is never signed.
    #[non_exhaustive]
    Presence {
        /// The peer's name.
        peer: String,
        /// False for `offline`, and for a state that was cleared.
        online: bool,
        /// Whether this is the state from before the tap connected, rather than a change.
        retained: bool,
    },
    /// A publish under the prefix that is neither a frame nor a presence.
    #[non_exhaustive]
    Undecodable {
        /// Its topic, or nothing if even that could not be read.
        topic: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The broker has sent what it had retained, so every peer's presence is known. Once for each connection.
    CaughtUp,
    /// This many items were left out here, because 64 MiB were waiting to be read.
    Skipped(u64),
    /// The connection was lost, for this reason. Traffic is missed until the next [`CaughtUp`](Self::CaughtUp).
    Disconnected(String),
}

/// Whether a frame's signature holds. Its freshness and its nonce are not judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It holds under the sender's key.
    Valid,
    /// It does not.
    Invalid,
    /// No key is on file for the sender.
    UnknownSigner,
    /// The frame has none.
    Unsigned,
}

impl Verdict {
    pub(super) fn of(signature: Result<PendingSignature, Dropped>) -> Self {
        match signature.and_then(|signature| signature.check()).map_err(|dropped| dropped.reason) {
            Ok(()) => Self::Valid,
            Err(DropReason::Unsigned) => Self::Unsigned,
            Err(DropReason::UnknownSigner) => Self::UnknownSigner,
            Err(_) => Self::Invalid,
        }
    }
}

/// A frame as it passed through the broker. No peer need have accepted it.
#[derive(Clone, Debug)]
pub struct ObservedFrame {
    pub(super) frame: Box<Frame>,
    pub(super) topic: String,
    pub(super) target: Option<String>,
    pub(super) verdict: Option<Verdict>,
    pub(super) retained: bool,
    pub(super) heard_at: Instant,
}

fn present(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

impl ObservedFrame {
    /// When the tap read it, however long it then waited in the queue.
    pub fn heard_at(&self) -> Instant {
        self.heard_at
    }

    /// The topic that it was published on.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// `call`, `subscribe`, `unsubscribe`, `result`, `error`, `ticket` or `event`.
    pub fn kind(&self) -> &'static str {
        self.frame.kind.as_str()
    }

    /// The name that it claims to come from.
    pub fn source(&self) -> &str {
        &self.frame.source
    }

    /// The peer that it addresses, unless it is an answer on a topic of the caller's choosing.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// The service of a request or an event.
    pub fn path(&self) -> Option<&str> {
        present(&self.frame.path)
    }

    /// The method of a request.
    pub fn method(&self) -> Option<&str> {
        present(&self.frame.method)
    }

    /// The name of an event.
    pub fn event(&self) -> Option<&str> {
        present(&self.frame.event)
    }

    /// What pairs an answer with its request. Empty on an event.
    pub fn correlation(&self) -> &[u8] {
        &self.frame.correlation
    }

    /// The code of an error.
    pub fn code(&self) -> Option<&str> {
        present(&self.frame.code)
    }

    /// On a ticket: `progress`, `resolved` or `rejected`.
    pub fn outcome(&self) -> Option<&str> {
        present(&self.frame.outcome)
    }

    /// Whether it is a receipt, which tickets will follow.
    pub fn is_deferred(&self) -> bool {
        self.frame.as_answer() == Some(Answer::Receipt)
    }

    /// The milliseconds that a request's caller would still wait, as it wrote them.
    pub fn ttl(&self) -> Option<&str> {
        self.frame.ttl()
    }

    /// A command's idempotency key.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.frame.idempotency_key()
    }

    /// The owner generation that a request is fenced on.
    pub fn fence(&self) -> Option<&str> {
        self.frame.fence()
    }

    /// An event's place in its server's count.
    pub fn seq(&self) -> Option<u64> {
        self.frame.seq()
    }

    /// The run of the server within which [`seq`](Self::seq) counts.
    pub fn epoch(&self) -> Option<&str> {
        self.frame.epoch()
    }

    /// When it was signed, by its sender's clock.
    pub fn timestamp(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(plain_integer(&self.frame.timestamp)?))
    }

    /// How the payload is written. `None` for a content type that is neither of ours.
    pub fn encoding(&self) -> Option<Encoding> {
        self.frame.encoding()
    }

    /// The arguments, the value or the error, still encoded.
    pub fn payload(&self) -> &[u8] {
        &self.frame.payload
    }

    /// Whether the broker had retained it from before the tap connected. Peers drop such frames.
    pub fn is_retained(&self) -> bool {
        self.retained
    }

    /// `None` if the tap was given no keys.
    pub fn verdict(&self) -> Option<Verdict> {
        self.verdict
    }
}
