//! A link: the bounded queue between a peer and a broker or a far end.
//!
//! The peer sends without waiting. The transport takes frames just as it can write them, and that is the
//! moment at which a call's deadline is checked and it counts as having left. `stream::driver` and
//! `mqtt::connection` do that taking, and give what they read to `receive`.

mod delay;
mod lanes;
mod local;
mod outbound;
mod parallel;
mod queue;
mod receive;
mod role;
mod route;
mod sign;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod transport;
mod watch;

use std::fmt;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use smol_str::SmolStr;
use tokio::time::Instant;

pub use lanes::Room;
pub use local::{FrameHandler, LocalPeer, LocalPeerConfig, ResponsePolicy};
pub(crate) use outbound::Priority;
pub use outbound::{DeliveryObserver, Outbound};
use queue::{Queue, Refusal};
pub use receive::{Inbound, Proof};
pub use role::Role;
pub use route::{Control, Route};
use sign::Signing;
pub use transport::{Running, Transport};
pub(crate) use watch::Watched;
use watch::Watches;
pub use watch::{PresenceScope, PresenceWatch};

use crate::drops::{DropReason, LogLimit};
use crate::net::task::wake_stealable;
use crate::sync::lock;

/// One write holds about this much, so that later frames keep their deadline checks ahead of them. With the frame
/// that passes it, a batch usually still fits the processor's cache and two of the kernel's 64 KiB segments.
pub(crate) const BATCH_BYTES: usize = 112 * 1024;
/// Room for a frame's topics, fields and signature.
const HEADER_BYTES: usize = 2048;

/// How a link came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    /// To a broker. It reaches many peers, and answers outlive a reconnect.
    Broker,
    /// To a listener. It reconnects, but what was asked on one connection is answered only there.
    Dialled,
    /// From a listener. It ends with its connection.
    Accepted,
}

/// Tells one connection, or one link, from every other in this process. They share a type because a
/// subscription lasts for either: see [`Route::scope`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConnectionId(NonZeroU64);

impl ConnectionId {
    fn new() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Ordering::Relaxed)))
    }
}

/// What a handler hears about a link.
#[derive(Clone, Copy, Debug)]
pub enum LinkChange<'a> {
    Opened,
    Connected(ConnectionId),
    /// With the reason.
    Disconnected(ConnectionId, &'a str),
    Closed,
}

pub struct Link {
    local: Arc<LocalPeer>,
    id: ConnectionId,
    kind: LinkKind,
    label: String,
    far_end: Option<String>,
    first_name: OnceLock<SmolStr>,
    queue: Mutex<Queue>,
    /// The queue's, so that it can be read without the lock.
    delay_millis: AtomicU64,
    largest_frame: AtomicUsize,
    hears_replica_topics: AtomicBool,
    tells_nil_from_nothing: AtomicBool,
    watches: Watches,
    signing: Signing,
}

impl Link {
    /// `label` names the link in messages, so it must hold no secret. `far_end` is the peer that a direct
    /// link is known to reach. The link closes when the guard is dropped.
    pub fn open(local: &Arc<LocalPeer>, kind: LinkKind, label: String, far_end: Option<String>) -> OpenLink {
        let local = Arc::clone(local);
        let link = Arc::new(Self {
            local,
            id: ConnectionId::new(),
            kind,
            label,
            far_end,
            first_name: OnceLock::new(),
            queue: Mutex::default(),
            delay_millis: AtomicU64::new(0),
            largest_frame: AtomicUsize::new(usize::MAX),
            hears_replica_topics: AtomicBool::new(false),
            tells_nil_from_nothing: AtomicBool::new(false),
            watches: Watches::default(),
            signing: Signing::default(),
        });
        link.announce(LinkChange::Opened);
        OpenLink(link)
    }

    pub fn local(&self) -> &Arc<LocalPeer> {
        &self.local
    }

    pub fn id(&self) -> ConnectionId {
        self.id
    }

    pub fn kind(&self) -> LinkKind {
        self.kind
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn far_end(&self) -> Option<&str> {
        self.far_end.as_deref()
    }

    /// The first name that was learnt on an accepted link. That has only one connection, so the name stays known.
    pub fn first_name(&self) -> &OnceLock<SmolStr> {
        &self.first_name
    }

    pub fn scope_of(&self, connection: ConnectionId) -> ConnectionId {
        if self.kind == LinkKind::Broker { self.id } else { connection }
    }

    pub fn is_connected(&self) -> bool {
        lock(&self.queue).connection.is_some()
    }

    /// The size of a payload that this peer, and its connection as far as it knows, will surely take.
    pub fn largest_payload(&self) -> usize {
        let frame = self.largest_frame.load(Ordering::Relaxed).min(self.local.limits().frame_bytes);
        frame.saturating_sub(HEADER_BYTES).max(frame / 8)
    }

    pub(crate) fn set_largest_frame(&self, bytes: usize) {
        self.largest_frame.store(bytes, Ordering::Relaxed);
    }

    /// Whether the broker has granted this replica its own topic, and the one for all replicas.
    pub fn hears_replica_topics(&self) -> bool {
        self.hears_replica_topics.load(Ordering::Relaxed)
    }

    pub(crate) fn set_hears_replica_topics(&self, hears: bool) {
        self.hears_replica_topics.store(hears, Ordering::Relaxed);
    }

    /// Whether its layout leaves out a result whose payload is empty, and keeps one that is nil.
    pub fn tells_nil_from_nothing(&self) -> bool {
        self.tells_nil_from_nothing.load(Ordering::Relaxed)
    }

    pub(crate) fn set_tells_nil_from_nothing(&self) {
        self.tells_nil_from_nothing.store(true, Ordering::Relaxed);
    }

    /// About how long an answer would wait here. Zero unless the link has not kept up for a second.
    pub fn queue_delay(&self) -> Duration {
        Duration::from_millis(self.delay_millis.load(Ordering::Relaxed))
    }

    /// The same for an answer with a payload of this size.
    #[inline]
    pub fn queue_delay_for(&self, payload_bytes: usize) -> Duration {
        if payload_bytes > outbound::LARGE_PAYLOAD {
            lock(&self.queue).large_delay
        } else {
            self.queue_delay()
        }
    }

    #[inline]
    fn change_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        let result = change(&mut queue);
        let millis = queue.delay.as_secs() * 1000 + u64::from(queue.delay.subsec_millis());
        if millis != self.delay_millis.load(Ordering::Relaxed) {
            self.delay_millis.store(millis, Ordering::Relaxed);
        }
        result
    }

    /// Queues a frame. If there is no room, it is [refused](Self::refuse).
    pub fn send(&self, outbound: Outbound) {
        if let Err((outbound, refusal)) = self.push(outbound) {
            self.refuse(outbound, &self.explain(refusal));
        }
    }

    fn push(&self, outbound: Outbound) -> Result<(), (Outbound, Refusal)> {
        let sender_carries_on = outbound.is_sent_midway();
        let writer = self.change_queue(|queue| queue.push(outbound, &self.local))?;
        match writer {
            Some(writer) if sender_carries_on => wake_stealable(writer),
            Some(writer) => writer.wake(),
            None => {}
        }
        Ok(())
    }

    fn explain(&self, refusal: Refusal) -> String {
        let label = &self.label;
        let limits = self.local.limits();
        match refusal {
            Refusal::Gone => format!("the connection with {label} has ended"),
            Refusal::TooLarge(size) => {
                format!(
                    "its {size} bytes exceed the limit of {} for a frame (`Limits::frame_bytes`)",
                    limits.frame_bytes
                )
            }
            Refusal::Full => format!(
                "the queue for {label} has used its share of {} bytes (`Limits::queued_bytes`)",
                limits.queued_bytes
            ),
        }
    }

    /// Gives up on a frame that is known to have reached nobody. A call fails at once, and an answer is
    /// replaced by a failure that gives the reason.
    pub fn refuse(&self, mut outbound: Outbound, reason: &str) {
        if let Some(observer) = &outbound.observer {
            return observer.refused(reason, outbound.departed);
        }
        let message = format!("the answer could not be sent: {reason}");
        if self.local.role().is_final_recipient()
            && !outbound.is_substitute
            && outbound.frame.become_failure(&message)
        {
            outbound.is_substitute = true;
            outbound.departed = false;
            return self.send(outbound);
        }
        self.local.drop_frame(&outbound.frame.source, &DropReason::Undeliverable.because(reason.to_owned()));
    }

    /// Reports a frame that was written and may or may not have arrived. A call goes on waiting, and an answer
    /// gets no substitute, which could contradict it.
    pub fn doubt(&self, outbound: &Outbound, reason: &str) {
        static LOG: LogLimit = LogLimit::new();
        if let Some(observer) = &outbound.observer {
            observer.doubted(reason);
        } else if LOG.allows(std::time::Instant::now()) {
            tracing::warn!(
                kind = outbound.frame.kind.as_str(),
                ?reason,
                "a frame may not have been delivered"
            );
        }
    }

    /// Waits for frames, and moves up to `most` of them to `batch`, signed and ready to be written at once.
    /// It also returns, with no frame if need be, to give control messages. Cancelling loses nothing.
    pub async fn take(&self, batch: &mut Vec<Outbound>, most: usize) -> Vec<Control> {
        std::future::poll_fn(|cx| self.poll_take(cx, batch, most)).await
    }

    pub fn poll_take(
        &self,
        cx: &mut Context<'_>,
        batch: &mut Vec<Outbound>,
        room: impl Into<Room>,
    ) -> Poll<Vec<Control>> {
        match self.local.key() {
            Some(key) => self.poll_take_signed(cx, batch, room.into(), &key),
            None => self.poll_depart(cx, batch, room.into()),
        }
    }

    fn poll_depart(&self, cx: &Context<'_>, batch: &mut Vec<Outbound>, room: Room) -> Poll<Vec<Control>> {
        let with_expiry = self.kind == LinkKind::Broker;
        let before = batch.len();
        loop {
            let (connection, controls) =
                ready!(self.change_queue(|queue| queue.poll_pop(cx, batch, room, &self.local)));
            let now = Instant::now();
            for unsent in
                batch.extract_if(before.., |outbound| !outbound.depart(connection, now, with_expiry))
            {
                if unsent.is_answer_with_deadline() {
                    let dropped = DropReason::Undeliverable
                        .because("its caller's time ran out before the link had room");
                    self.local.drop_frame(&unsent.frame.source, &dropped);
                }
            }
            if batch.len() > before || !controls.is_empty() {
                return Poll::Ready(controls);
            }
        }
    }

    /// Whether nothing waits to be taken.
    pub fn is_idle(&self) -> bool {
        !self.is_signing() && lock(&self.queue).is_empty()
    }

    /// Puts frames that a lost connection may not have delivered back at the head of the queue, in their
    /// order. Those that must not be sent twice are left out.
    pub fn resend(&self, unacknowledged: impl DoubleEndedIterator<Item = Outbound>) {
        let mut queue = lock(&self.queue);
        for mut outbound in unacknowledged.rev().filter(|outbound| !outbound.is_at_most_once) {
            outbound.departed = false;
            queue.push_front(outbound, &self.local);
        }
    }

    /// A connection is up. Frames read from it take the route that this returns.
    pub fn connected(self: &Arc<Self>) -> Route {
        let connection = ConnectionId::new();
        let writer = self.change_queue(|queue| queue.connect(connection));
        if let Some(writer) = writer {
            writer.wake();
        }
        self.announce(LinkChange::Connected(connection));
        Route::new(Arc::clone(self), connection)
    }

    /// The way back for a request that a test has made up. `None` while there is no connection.
    pub fn route(self: &Arc<Self>) -> Option<Route> {
        let connection = lock(&self.queue).connection?;
        Some(Route::new(Arc::clone(self), connection))
    }

    /// The connection is gone. Calls that have not left wait for the next one.
    pub fn disconnected(self: &Arc<Self>, reason: &str) {
        self.stop_signing();
        let connection = lock(&self.queue).disconnect(&self.local);
        if let Some(connection) = connection {
            self.announce(LinkChange::Disconnected(connection, reason));
        }
    }

    /// Passes on what a broker says about another peer.
    pub fn presence(self: &Arc<Self>, peer: &str, online: bool) {
        if crate::topics::is_valid_name(peer) {
            self.local.handler.presence(self, peer, online);
        }
    }

    pub(crate) fn unwatched(self: &Arc<Self>, peer: &str) {
        self.local.handler.unwatched(self, peer);
    }

    fn announce(self: &Arc<Self>, change: LinkChange<'_>) {
        self.local.handler.link_changed(self, change);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.label).finish()
    }
}

/// Keeps a link open. A transport's task owns it, so that the link closes however the task ends.
#[derive(Debug)]
pub struct OpenLink(Arc<Link>);

impl std::ops::Deref for OpenLink {
    type Target = Arc<Link>;

    fn deref(&self) -> &Arc<Link> {
        &self.0
    }
}

impl Drop for OpenLink {
    fn drop(&mut self) {
        self.disconnected("the link was closed");
        let unsent = lock(&self.queue).close(&self.local);
        let reason = self.explain(Refusal::Gone);
        for observer in unsent.into_frames().filter_map(|outbound| outbound.observer) {
            observer.refused(&reason, false);
        }
        self.announce(LinkChange::Closed);
    }
}
