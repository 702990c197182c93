//! One connection of a peer to a broker. The loop is here; `receive` and `send` are its two directions, and
//! `subscribe`, `presence` and `leave` what it does besides carrying frames.

mod leave;
mod presence;
mod receive;
mod send;
mod subscribe;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use leave::OpenCalls;
use presence::PresenceState;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::backlog::{BacklogProbe, ProbeAction};
use super::error::ConnectionError;
use super::in_flight::{Departure, InFlight, OwnPublish, Sent};
use super::packet::{QoS, Subscription};
use super::packet_stream::{Activity, PacketStream};
use super::session::BrokerSession;
use crate::link::{Inbound, Outbound, PresenceScope, Route};
use crate::net::redial::Startup;
use crate::net::shutdown::{Phase, Shutdown, ShutdownSignal};
use crate::net::window::BulkWindow;

/// A broker that answers pings gets this many times its timeout to acknowledge a packet.
const ACK_TIMEOUTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Subscribing,
    ReadingBacklog,
    Announcing,
    Open,
    Flushing,
    Disconnecting,
}

enum Event {
    Drain,
    Close,
    Leave,
    Watches(Vec<SmolStr>),
    Frames,
    Socket(Activity),
}

/// The event loop of a connection whose CONNACK has come. It goes through these stages:
///
/// 1. **Subscribing**: it sends SUBSCRIBE. No frame leaves before the SUBACK, or its answer could be lost.
/// 2. **Reading the backlog**: a server whose session was resumed flags each request as queued, until a
///    [`BacklogProbe`] finds the end of the broker's queue.
/// 3. **Announcing**: it publishes the retained `online`. Its PUBACK completes the peer's start.
/// 4. **Open**. When the peer drains, a replica unsubscribes from its shared subscription, and probes again for
///    the requests that the broker had already given it. Any server does so when an earlier broker is back.
/// 5. **Flushing**, when the peer closes or leaves: queued frames leave, and a PUBLISH is neither acknowledged nor delivered.
/// 6. **Disconnecting**, once all is acknowledged: it publishes `offline`, and then sends DISCONNECT.
///
/// In each stage, every pass of the loop handles the first of these that is ready:
///
/// - The shutdown signal, an earlier broker's return, or a change in the names that are watched.
/// - Frames on the link, but only while the socket is writable and Receive Maximum has room. That is the
///   back-pressure: a request waits on the link, where its deadline applies. Bulk frames also need room in the
///   [`BulkWindow`]. A batch is signed and encoded at once.
/// - The tick, which runs the keep-alive and the timeouts.
/// - Input. A PUBLISH has its PUBACK buffered before its frame is delivered, so the PUBACK precedes any answer.
pub(super) struct BrokerConnection<'a> {
    session: &'a mut BrokerSession,
    stream: PacketStream,
    route: Route,
    qos: QoS,
    stage: Stage,
    in_flight: InFlight,
    /// These wait for room among the packets in flight, ahead of any frame.
    own_publishes: VecDeque<OwnPublish>,
    probe: Option<BacklogProbe>,
    in_backlog: bool,
    /// The subscription to requests, while it has it.
    request_filter: Option<String>,
    unasked: Vec<Subscription>,
    presence: PresenceState,
    window: BulkWindow,
    earlier_broker: Option<BoxFuture<'static, ()>>,
    /// Counts from an earlier broker's return.
    leaving_ticks: Option<u32>,
    open_calls: OpenCalls,
    ticks_without_ack: u32,
    inbound: Vec<Inbound>,
    outbound: Vec<Outbound>,
    startup: &'a mut Startup,
    shutdown: &'a Shutdown,
    /// `None` once it has fired.
    draining: Option<ShutdownSignal>,
    closing: ShutdownSignal,
}

impl<'a> BrokerConnection<'a> {
    pub(super) fn new(
        session: &'a mut BrokerSession,
        stream: PacketStream,
        earlier_broker: Option<BoxFuture<'static, ()>>,
        startup: &'a mut Startup,
        shutdown: &'a Arc<Shutdown>,
    ) -> Self {
        session.link.set_largest_frame(
            stream.connack.largest_packet.min(session.layout.largest_unannounced_packet()),
        );
        session.link.set_hears_replica_topics(false);
        Self {
            route: session.link.connected(),
            qos: if stream.connack.acknowledges { session.config.qos } else { QoS::AtMostOnce },
            stage: Stage::Subscribing,
            in_flight: InFlight::new(stream.connack.receive_maximum),
            own_publishes: VecDeque::new(),
            probe: None,
            in_backlog: stream.connack.session_present,
            request_filter: session.config.request_filter.clone(),
            unasked: Vec::new(),
            presence: PresenceState::default(),
            window: BulkWindow::default(),
            earlier_broker,
            leaving_ticks: None,
            open_calls: OpenCalls::default(),
            ticks_without_ack: 0,
            inbound: Vec::new(),
            outbound: Vec::new(),
            draining: Some(shutdown.signal(Phase::Draining)),
            closing: shutdown.signal(Phase::Closing),
            session,
            stream,
            startup,
            shutdown,
        }
    }

    /// Ends well only when the peer closes, or leaves for another broker.
    pub(super) async fn run(&mut self) -> Result<(), ConnectionError> {
        self.subscribe()?;
        // A backlog can come in the same read as the CONNACK.
        self.receive().await?;
        while self.advance() {
            match poll_fn(|cx| self.poll(cx)).await? {
                Event::Drain => self.drain()?,
                Event::Close => self.close()?,
                Event::Leave => self.begin_leaving()?,
                Event::Watches(names) => self.change_watches(names)?,
                Event::Frames => self.send(),
                Event::Socket(Activity::Tick) => self.tick()?,
                Event::Socket(Activity::Read) => self.receive().await?,
                Event::Socket(Activity::Wrote) => {}
            }
        }
        let ends_session = self.is_leaving() && self.session.config.connect.session_expiry > 0;
        self.stream.disconnect(ends_session).await;
        Ok(())
    }

    /// Closes the socket, and gives what the broker never acknowledged.
    pub(super) fn into_unacknowledged(self) -> (Vec<Outbound>, Vec<Subscription>) {
        self.in_flight.into_unacknowledged()
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event, ConnectionError>> {
        if self.stage < Stage::Flushing {
            if self.closing.poll_unpin(cx).is_ready() {
                return Poll::Ready(Ok(Event::Close));
            }
            if self.draining.take_if(|signal| signal.poll_unpin(cx).is_ready()).is_some() {
                return Poll::Ready(Ok(Event::Drain));
            }
        }
        let may_leave = self.stage == Stage::Open && self.draining.is_some();
        if self.earlier_broker.take_if(|probe| may_leave && probe.poll_unpin(cx).is_ready()).is_some() {
            return Poll::Ready(Ok(Event::Leave));
        }
        if let Poll::Ready(names) = self.poll_watches(cx) {
            return Poll::Ready(Ok(Event::Watches(names)));
        }
        if self.poll_frames(cx).is_ready() {
            return Poll::Ready(Ok(Event::Frames));
        }
        self.stream.poll(cx).map_ok(Event::Socket)
    }

    fn poll_frames(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(room) = self.room_for_frames() else { return Poll::Pending };
        self.session.link.poll_take(cx, &mut self.outbound, room).map(drop)
    }

    /// Moves on to whichever stage is due. False when only the DISCONNECT is left.
    fn advance(&mut self) -> bool {
        // Should the end of the backlog stay hidden, the peer starts, and goes on distrusting requests' age.
        let is_probe_over = self.probe.as_ref().is_none_or(|probe| probe.ticks > self.stream.timeout_ticks());
        if self.stage == Stage::ReadingBacklog && is_probe_over {
            self.stage = Stage::Announcing;
            self.queue_own(OwnPublish::Online);
        }
        self.finish_leaving_if_drained();
        if self.stage == Stage::Flushing
            && self.is_settled()
            && (self.is_leaving() || self.session.link.is_idle())
        {
            self.stage = Stage::Disconnecting;
            self.queue_own(OwnPublish::Offline);
            if !self.serves() && self.stream.connack.retains {
                self.queue_own(OwnPublish::ClearPresence);
            }
        }
        self.send_own();
        self.stage != Stage::Disconnecting || !self.is_settled()
    }

    fn is_settled(&self) -> bool {
        self.in_flight.is_empty() && self.own_publishes.is_empty()
    }

    fn serves(&self) -> bool {
        self.session.link.local().role().serves()
    }

    fn tick(&mut self) -> Result<(), ConnectionError> {
        self.leaving_ticks = self.leaving_ticks.map(|ticks| ticks.saturating_add(1));
        if let Some(probe) = &mut self.probe {
            match probe.tick() {
                ProbeAction::Ping => probe.pinged(self.stream.ping()),
                ProbeAction::SendMarker => self.queue_own(OwnPublish::Marker),
                ProbeAction::Wait => {}
            }
        } else if self.stage == Stage::Open && self.is_settled() && !self.serves() && !self.is_leaving() {
            // A server needs every tick, to notice its own stalls.
            self.stream.suspend_ticks();
        }
        if self.in_flight.is_empty() || self.stream.is_mid_transfer() && self.stage >= Stage::Open {
            self.ticks_without_ack = 0;
        }
        self.ticks_without_ack = self.ticks_without_ack.saturating_add(1);
        let allowed = self.stream.timeout_ticks().saturating_mul(ACK_TIMEOUTS);
        if self.ticks_without_ack > allowed.saturating_add(self.stream.transfer_ticks()) {
            return Err(ConnectionError::AckTimeout);
        }
        Ok(())
    }

    /// A lone server stays subscribed, so that its session keeps requests for its successor.
    fn drain(&mut self) -> Result<(), ConnectionError> {
        let Some(shared) = self.request_filter.take_if(|_| self.session.config.is_replica) else {
            self.shutdown.enter(Phase::Drained);
            return Ok(());
        };
        self.unsubscribe(vec![shared], Sent::UnsubscribeFromRequests)
    }

    fn close(&mut self) -> Result<(), ConnectionError> {
        self.stage = Stage::Flushing;
        self.leaving_ticks = None;
        self.end_probe();
        // A broker can be told to queue QoS 0 too, and others' presence would then crowd out requests.
        let watches_all = self.presence_scope() == PresenceScope::All && self.stream.connack.has_wildcards;
        if watches_all && self.session.config.connect.session_expiry > 0 {
            self.unsubscribe(vec![self.session.config.presence_filter.clone()], Sent::Unsubscribe)?;
        }
        Ok(())
    }

    /// For the packet that has just been written.
    fn track(&mut self, id: u16, sent: Sent) {
        self.track_at(id, sent, Instant::now());
    }

    fn track_at(&mut self, id: u16, sent: Sent, now: Instant) {
        let departure =
            Departure { at: now, position: self.stream.position(), under_way: self.stream.under_way() };
        self.in_flight.insert(id, sent, departure);
    }

    fn begin_probe(&mut self) {
        self.probe = Some(BacklogProbe::new());
        self.queue_own(OwnPublish::Marker);
    }

    fn end_probe(&mut self) {
        self.probe = None;
        self.in_backlog = false;
        if self.draining.is_none() {
            self.shutdown.enter(Phase::Drained);
        }
    }
}
