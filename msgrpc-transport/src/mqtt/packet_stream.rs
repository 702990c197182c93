//! Packets over one byte stream. Reading and writing side by side, and the keep-alive.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

use super::Options;
use super::decoder::Decoder;
use super::error::{ConnectionError, EncodeError};
use super::keep_alive::{KeepAlive, TICK, ticks_in};
use super::mapping;
use super::packet::{self, ConnAck, Incoming, Publish, QoS, Subscription, Version};
use super::reason::{self, Reason, Remarks};
use crate::frame::Frame;
use crate::net::pacing::Pacing;
use crate::net::tls::Stream;

/// A broker that sends more than this without reading our acknowledgements is not read either.
const UNWRITTEN_ACKS: usize = u16::MAX as usize;
const USUAL_PROPERTY_BYTES: usize = 1024;
/// An output buffer that grew beyond this is not kept.
const KEPT_OUTPUT: usize = 512 * 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why [`PacketStream::poll`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Read,
    Wrote,
    Tick,
}

pub(crate) struct PacketStream {
    stream: Box<dyn Stream>,
    version: Version,
    pub(super) connack: ConnAck,
    input: Decoder,
    /// Whether the socket has had bytes that have not come out of the stream yet.
    has_received: Arc<AtomicBool>,
    is_mid_message: bool,
    output: BytesMut,
    /// Whether the stream may hold bytes of its own that it has not sent.
    unflushed: bool,
    has_batch: bool,
    /// Room in which to write a frame's properties.
    properties: Vec<u8>,
    is_blocked: bool,
    pub(super) pacing: Pacing,
    unwritten_acks: usize,
    keep_alive: KeepAlive,
    ticks: Interval,
    is_suspended: bool,
    timeout: Duration,
}

impl PacketStream {
    pub(super) fn new(
        stream: Box<dyn Stream>,
        input: Decoder,
        connack: ConnAck,
        has_received: Arc<AtomicBool>,
        keep_alive: Duration,
        options: &Options,
    ) -> Self {
        let now = Instant::now();
        let mut ticks = interval_at(now + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            stream,
            version: options.version,
            pacing: Pacing::new(),
            connack,
            input,
            has_received,
            is_mid_message: false,
            output: BytesMut::new(),
            unflushed: false,
            has_batch: false,
            properties: Vec::new(),
            is_blocked: false,
            unwritten_acks: 0,
            keep_alive: KeepAlive::new(keep_alive, options.timeout, now),
            ticks,
            is_suspended: false,
            timeout: options.timeout,
        }
    }

    /// Writes what it can, and waits for something to happen. Take every packet before the next call.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Activity, ConnectionError>> {
        let was_full = !self.has_room();
        let written = self.poll_flush(cx);
        if self.ticks.poll_tick(cx).is_ready() {
            return Poll::Ready(self.tick().map(|()| Activity::Tick));
        }
        // A DISCONNECT says more than a failed write does, so the input is read first.
        if self.unwritten_acks <= UNWRITTEN_ACKS && self.poll_read(cx)?.is_ready() {
            return Poll::Ready(Ok(Activity::Read));
        }
        ready!(written)?;
        if was_full { Poll::Ready(Ok(Activity::Wrote)) } else { Poll::Pending }
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let unwritten = self.output.len();
        let written = self.poll_write(cx);
        self.pacing.wrote(unwritten - self.output.len(), self.is_blocked);
        written
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let was_blocked = std::mem::replace(&mut self.is_blocked, true);
        while !self.output.is_empty() {
            self.resume_ticks();
            let count = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output))?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.output.advance(count);
            self.unflushed = true;
            self.keep_alive.wrote(count);
            if was_blocked {
                self.keep_alive.heard();
            }
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            if self.output.try_reclaim(KEPT_OUTPUT) {
                self.output = BytesMut::new();
            }
        }
        self.unflushed = false;
        self.has_batch = false;
        self.is_blocked = false;
        self.unwritten_acks = 0;
        Poll::Ready(Ok(()))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ConnectionError>> {
        if ready!(self.input.buffer.poll_fill(cx, &mut self.stream))? == 0 {
            return Poll::Ready(Err(ConnectionError::Closed));
        }
        self.has_received.store(false, Ordering::Relaxed);
        self.check_for_stall();
        self.keep_alive.heard();
        Poll::Ready(Ok(()))
    }

    fn tick(&mut self) -> Result<(), ConnectionError> {
        self.check_for_stall();
        self.is_mid_message = self.has_received.swap(false, Ordering::Relaxed);
        if self.is_mid_message {
            self.keep_alive.heard();
        }
        if self.keep_alive.tick() {
            self.ping();
            self.input.buffer.shrink();
        }
        if self.keep_alive.is_dead(self.is_blocked) {
            Err(ConnectionError::PingTimeout(self.timeout))
        } else {
            Ok(())
        }
    }

    /// What precedes the answer to a ping sent after a stall may be as old as that stall.
    fn check_for_stall(&mut self) {
        self.resume_ticks();
        if self.keep_alive.awake(Instant::now()) {
            self.ping();
        }
    }

    /// Right after a tick: leaves out the next ones until a ping is due, or something is read or written.
    pub(crate) fn suspend_ticks(&mut self) {
        let idle_ticks = self.keep_alive.idle_ticks();
        if idle_ticks > 1 && !self.is_mid_transfer() {
            self.ticks.reset_after(TICK * idle_ticks);
            self.is_suspended = true;
        }
    }

    fn resume_ticks(&mut self) {
        if std::mem::take(&mut self.is_suspended) {
            self.keep_alive.skip_to(Instant::now());
            self.ticks.reset();
        }
    }

    pub(crate) fn next_packet(&mut self) -> Result<Option<Incoming>, ConnectionError> {
        let packet = self.input.next()?;
        match packet {
            Some(Incoming::Pong) => self.keep_alive.ponged(),
            Some(Incoming::ConnAck(_)) => return Err(packet::not_mqtt("a second CONNACK")),
            Some(Incoming::Challenge(_)) => return Err(packet::not_mqtt("an AUTH that nobody asked for")),
            _ => {}
        }
        Ok(packet)
    }

    /// The earliest that the packet just taken can have arrived.
    pub(super) fn arrival(&self) -> Instant {
        self.keep_alive.clock.arrival()
    }

    /// Whether the socket has taken every publish so far, and is not known to be full.
    pub(super) fn has_room(&self) -> bool {
        !self.has_batch && !self.is_blocked
    }

    /// Whether a long packet, either way, may be holding up an acknowledgement.
    pub(super) fn is_mid_transfer(&self) -> bool {
        self.is_blocked || self.is_mid_message || self.input.is_mid_packet()
    }

    /// The broker's time to answer, in ticks.
    pub(crate) fn timeout_ticks(&self) -> u32 {
        ticks_in(self.timeout)
    }

    /// The count of bytes up to the end of the last packet.
    pub(super) fn position(&self) -> u64 {
        self.keep_alive.written + self.output.len() as u64
    }

    /// How many of those the broker is not known to have read.
    pub(super) fn under_way(&self) -> u64 {
        self.position().saturating_sub(self.keep_alive.delivered)
    }

    /// When the packet just taken was read.
    pub(super) fn read_at(&self) -> Instant {
        self.keep_alive.clock.last_awake()
    }

    /// The broker has answered the packet that ends at this [`position`](Self::position).
    pub(super) fn delivered(&mut self, position: u64) {
        self.keep_alive.delivered(position);
    }

    /// How long the bytes that are under way may still take, in ticks.
    pub(super) fn transfer_ticks(&self) -> u32 {
        self.keep_alive.ticks_to_deliver(self.position())
    }

    /// With an `id` it is at QoS 1.
    pub(super) fn publish(&mut self, publish: Publish, id: Option<u16>) -> Result<(), EncodeError> {
        let qos = if id.is_some() { QoS::AtLeastOnce } else { QoS::AtMostOnce };
        let publish = Publish { qos, pkid: id.unwrap_or(0), ..publish };
        self.version.publish(publish, self.connack.largest_packet, &mut self.output)?;
        self.has_batch = true;
        Ok(())
    }

    /// The same for a frame on MQTT 5.
    pub(super) fn publish_frame(&mut self, frame: &Frame, id: Option<u16>) -> Result<(), EncodeError> {
        mapping::write(frame, id, self.connack.largest_packet, &mut self.properties, &mut self.output)?;
        self.properties.clear();
        self.properties.shrink_to(USUAL_PROPERTY_BYTES);
        self.has_batch = true;
        Ok(())
    }

    pub(crate) fn subscribe(&mut self, id: u16, all: &[Subscription]) -> Result<(), EncodeError> {
        self.version.subscribe(id, all, &mut self.output)
    }

    pub(super) fn unsubscribe(&mut self, id: u16, filters: Vec<String>) -> Result<(), EncodeError> {
        self.version.unsubscribe(id, filters, &mut self.output)
    }

    pub(crate) fn acknowledge(&mut self, id: u16) {
        self.unwritten_acks += 1;
        packet::acknowledge(id, &mut self.output);
    }

    /// Returns a number that [`pongs`](Self::pongs) reaches when this ping is answered.
    pub(crate) fn ping(&mut self) -> u64 {
        self.output.extend_from_slice(&packet::PINGREQ);
        self.keep_alive.pinged(self.position())
    }

    pub(crate) fn pongs(&self) -> u64 {
        self.keep_alive.pongs
    }

    /// Withdraws the will, and lets the broker close first: closing a socket with unread bytes resets it,
    /// which can discard the DISCONNECT.
    pub(super) async fn disconnect(&mut self, ends_session: bool) {
        self.output.extend_from_slice(if ends_session {
            &packet::DISCONNECT_AND_END_SESSION
        } else {
            &packet::DISCONNECT
        });
        let closing = async {
            poll_fn(|cx| self.poll_write(cx)).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSE_TIMEOUT, closing).await;
    }
}

/// Checks a SUBACK's codes. A refusal of what is not required is only logged.
pub(crate) fn check_subscriptions(
    asked: &[Subscription],
    codes: &[u8],
    remarks: &Remarks,
) -> Result<(), ConnectionError> {
    if asked.len() != codes.len() {
        return Err(packet::not_mqtt("a SUBACK of the wrong length"));
    }
    for (subscription, &code) in asked.iter().zip(codes).filter(|(_, code)| **code >= reason::FIRST_FAILURE) {
        let topic = &subscription.filter;
        let reason = Reason { code, remarks: remarks.clone() };
        if subscription.is_required {
            return Err(ConnectionError::SubscriptionRefused { filter: topic.clone(), reason });
        }
        tracing::warn!(?topic, cause = %reason, "the broker refused a subscription, so nothing on it will be heard");
    }
    Ok(())
}
