//! The way in: publishes become frames and presence, in their order, and acknowledgements make room for more.

use std::future::poll_fn;
use std::task::Poll;

use super::{BrokerConnection, Stage};
use crate::drops::DropReason;
use crate::link::Inbound;
use crate::mqtt::backlog::is_marker;
use crate::mqtt::error::ConnectionError;
use crate::mqtt::in_flight::Sent;
use crate::mqtt::layout::{Unreadable, is_online, presence_of};
use crate::mqtt::packet::Incoming;
use crate::mqtt::reason::Remarks;
use crate::mqtt::received::Received;
use crate::net::task::yield_now;

/// The calls of one read are passed on in several batches, so that both ends work at once rather than by turns.
const DELIVERED_AT_ONCE: usize = 20;

impl BrokerConnection<'_> {
    pub(super) async fn receive(&mut self) -> Result<(), ConnectionError> {
        let outcome = self.take_packets().await;
        // Also when the connection is over: these may have been acknowledged.
        let is_batch = self.inbound.len() > 1;
        self.deliver().await;
        if is_batch {
            // The frames that it sets off then leave together, instead of each waking this task for a write.
            yield_now().await;
        }
        outcome
    }

    async fn take_packets(&mut self) -> Result<(), ConnectionError> {
        while let Some(packet) = self.stream.next_packet()? {
            match packet {
                // Left unacknowledged, it stays in the session for this peer's successor.
                Incoming::Publish(..) if self.stage >= Stage::Flushing => {}
                Incoming::Publish(id, publish) => {
                    // This is written ahead of any answer, so the broker never repeats a request whose
                    // refusal it has passed on.
                    if let Some(id) = id {
                        self.stream.acknowledge(id);
                    }
                    let payload = publish.as_ref().map_or(&[][..], Received::payload);
                    let is_end = self.probe.as_mut().is_some_and(|probe| probe.ends_with(payload));
                    let read = match publish {
                        Ok(publish) => self.read(publish).await,
                        Err(dropped) => Err(Unreadable::new("", dropped)),
                    };
                    if let Err(Unreadable { source, dropped }) = read {
                        self.session.link.local().drop_frame(&source, &dropped);
                    }
                    if self.inbound.len() >= DELIVERED_AT_ONCE {
                        self.deliver().await;
                        self.send_meanwhile().await;
                    }
                    self.end_probe_if(is_end).await;
                }
                Incoming::Ack(id, codes, remarks) => self.acknowledged(id, &codes, &remarks)?,
                Incoming::Pong => {
                    self.confirm_watches();
                    let is_end = self.probe.as_ref().is_some_and(|it| it.ends_with_pong(self.stream.pongs()));
                    self.end_probe_if(is_end).await;
                }
                Incoming::ConnAck(_) | Incoming::Challenge(_) => {}
            }
        }
        Ok(())
    }

    async fn read(&mut self, publish: Received) -> Result<(), Unreadable> {
        let topic = publish.topic().map_err(|dropped| Unreadable::new("", dropped))?;
        let restored = self.session.dotted.restore(topic);
        let topic = restored.as_deref().unwrap_or(topic);
        if let Some(name) = presence_of(self.session.layout.topics(), topic) {
            let online = is_online(publish.payload()).map_err(|dropped| Unreadable::new(name, dropped))?;
            self.deliver().await;
            self.presence_arrived(name, online, publish.is_retained());
            return Ok(());
        }
        if is_marker(&publish) {
            return Ok(());
        }
        if publish.is_retained() {
            let cause = format!("the broker had retained it on {topic:?}, so its age is unknown");
            return Err(Unreadable::new("", DropReason::Retained.because(cause)));
        }
        let arrived = self.stream.arrival();
        self.session.layout.read(self.session.link.local(), topic, &publish, |frame, proof| {
            self.open_calls.received(&frame);
            let inbound = Inbound::new(frame, self.route.clone(), arrived);
            self.inbound.push(Inbound {
                proof,
                from_backlog: self.in_backlog,
                redelivered: publish.is_redelivered(),
                ..inbound
            });
        })
    }

    async fn deliver(&mut self) {
        if !self.inbound.is_empty() {
            self.session.link.local().receive(&mut self.inbound, |_, _| {}).await;
        }
    }

    /// Sends what a batch has set off. It neither reads nor ticks, so the rest of the read keeps its time of arrival.
    async fn send_meanwhile(&mut self) {
        if self.stage != Stage::Open || !self.own_publishes.is_empty() {
            return;
        }
        yield_now().await;
        poll_fn(|cx| {
            if self.poll_frames(cx).is_ready() {
                self.send();
                // A failed write fails again in the main loop, after the input that may explain it.
                let _ = self.stream.poll_flush(cx);
            }
            Poll::Ready(())
        })
        .await;
    }

    async fn end_probe_if(&mut self, is_end: bool) {
        if is_end {
            self.deliver().await;
            self.end_probe();
        }
    }

    fn acknowledged(&mut self, id: u16, codes: &[u8], remarks: &Remarks) -> Result<(), ConnectionError> {
        let Some((sent, departure)) = self.in_flight.remove(id) else { return Ok(()) };
        self.ticks_without_ack = 0;
        self.stream.delivered(departure.position);
        let now = self.stream.read_at();
        self.window.acknowledged(departure.under_way, now.saturating_duration_since(departure.at), now);
        let code = codes.first().copied().unwrap_or(0);
        match sent {
            Sent::Frame(outbound) => self.frame_acknowledged(outbound, code, remarks),
            Sent::Own(own) => self.own_acknowledged(own, code, remarks),
            Sent::Subscribe(asked) => self.subscribe_acknowledged(&asked, codes, remarks)?,
            Sent::Watch(asked, watches) => {
                self.check_suback(&asked, codes, remarks)?;
                self.watch_acknowledged(watches);
            }
            // The broker may still hold requests that it had already given to this peer.
            Sent::UnsubscribeFromRequests if self.stage < Stage::Flushing => self.begin_probe(),
            Sent::UnsubscribeFromRequests | Sent::Unsubscribe => {}
        }
        Ok(())
    }
}
