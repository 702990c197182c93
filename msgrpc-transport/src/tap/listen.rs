//! A tap's connection: subscribe to everything under the prefix, and describe each publish.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Instant;

use super::queue::Writer;
use super::{Observed, ObservedFrame, Verdict};
use crate::SetupError;
use crate::drops::Dropped;
use crate::frame::Frame;
use crate::mqtt::backlog::{BacklogProbe, ProbeAction, is_marker};
use crate::mqtt::broker::Broker;
use crate::mqtt::error::ConnectionError;
use crate::mqtt::layout::{is_online, presence_of};
use crate::mqtt::packet::{ConnectParams, Incoming, QoS, Subscription, Version};
use crate::mqtt::packet_stream::{Activity, PacketStream, check_subscriptions};
use crate::mqtt::received::Received;
use crate::mqtt::{mapping, v311};
use crate::net::redial::{Dial, Startup};
use crate::net::shutdown::Shutdown;
use crate::signing::Verifier;
use crate::topics::Topics;

pub(super) struct Subscriber {
    pub(super) broker: Broker,
    pub(super) topics: Topics,
    pub(super) verifier: Option<Verifier>,
    pub(super) queue: Writer,
}

impl Dial for Subscriber {
    type Connection = PacketStream;
    type Error = ConnectionError;

    async fn connect(&mut self) -> Option<Result<PacketStream, ConnectionError>> {
        let params = ConnectParams::for_tool("tap");
        Some(self.broker.connect(&params, None).await.map(|(_, stream)| stream))
    }

    async fn serve(
        &mut self,
        stream: PacketStream,
        startup: &mut Startup,
        _: &Arc<Shutdown>,
    ) -> Result<(), ConnectionError> {
        let Err(error) = self.listen(stream, startup).await;
        if !startup.is_pending() {
            self.queue.push(Observed::Disconnected(error.to_string()));
        }
        Err(error)
    }

    fn retrying(&mut self, _: ConnectionError) {}

    fn give_up(&self, error: ConnectionError) -> SetupError {
        self.broker.unreachable(&error)
    }
}

impl Subscriber {
    async fn listen(
        &mut self,
        mut stream: PacketStream,
        startup: &mut Startup,
    ) -> Result<Infallible, ConnectionError> {
        let filter = format!("{}/#", self.topics.prefix());
        let everything =
            [Subscription { filter, qos: QoS::AtMostOnce, wants_retained: true, is_required: true }];
        stream.subscribe(1, &everything)?;
        // A tap publishes no marker, so only a pause in the retained publishes shows their end.
        let mut retained: Option<BacklogProbe> = None;
        let mut ticks_to_suback = Some(stream.timeout_ticks());
        loop {
            while let Some(packet) = stream.next_packet()? {
                match packet {
                    Incoming::Publish(_, Ok(publish)) => {
                        if publish.is_retained()
                            && let Some(probe) = &mut retained
                        {
                            probe.heard_more();
                        }
                        self.describe(&publish);
                    }
                    Incoming::Publish(_, Err(dropped)) => self.undecodable("", dropped),
                    Incoming::Ack(_, codes, remarks) => {
                        check_subscriptions(&everything, &codes, &remarks)?;
                        retained = Some(BacklogProbe::new());
                        ticks_to_suback = None;
                        startup.complete();
                    }
                    Incoming::Pong | Incoming::ConnAck(_) | Incoming::Challenge(_) => {}
                }
            }
            retained
                .take_if(|it| it.ends_with_pong(stream.pongs()) && self.queue.try_push(Observed::CaughtUp));
            if poll_fn(|cx| stream.poll(cx)).await? != Activity::Tick {
                continue;
            }
            if self.queue.report_skipped() && retained.is_none() && ticks_to_suback.is_none() {
                stream.suspend_ticks();
            }
            if let Some(ticks) = &mut ticks_to_suback {
                *ticks = ticks.checked_sub(1).ok_or(ConnectionError::SubscribeTimeout)?;
            }
            if let Some(probe) = &mut retained
                && probe.tick() == ProbeAction::Ping
            {
                probe.pinged(stream.ping());
            }
        }
    }

    fn describe(&mut self, publish: &Received) {
        let topic = match publish.topic() {
            Ok(topic) => topic,
            Err(dropped) => return self.undecodable("", dropped),
        };
        if let Err(dropped) = self.decode(topic, publish) {
            self.undecodable(topic, dropped);
        }
    }

    fn decode(&mut self, topic: &str, publish: &Received) -> Result<(), Dropped> {
        let retained = publish.is_retained();
        if let Some(peer) = presence_of(&self.topics, topic) {
            let online = is_online(publish.payload())?;
            self.queue.push(Observed::Presence { peer: peer.to_owned(), online, retained });
        } else if self.broker.version() == Version::V311 {
            let packet = v311::Packet::read(&publish.keep_payload())?;
            let verdict = self.verifier.as_ref().map(|keys| Verdict::of(packet.pending_signature(keys)));
            for frame in packet.frames(&self.topics.clone()) {
                match frame {
                    Ok(frame) => self.observe(topic, frame, verdict, retained),
                    Err(dropped) => self.undecodable(topic, dropped),
                }
            }
        } else if !is_marker(publish) {
            let frame = mapping::to_frame(topic, publish).map_err(|unreadable| unreadable.dropped)?;
            let verdict = self.verifier.as_ref().map(|keys| Verdict::of(keys.pending_signature(&frame)));
            self.observe(topic, frame, verdict, retained);
        }
        Ok(())
    }

    fn observe(&mut self, topic: &str, frame: Box<Frame>, verdict: Option<Verdict>, retained: bool) {
        let target = self.topics.split(&frame.topic).map(|(_, peer)| peer.to_owned());
        let topic = topic.to_owned();
        let heard_at = Instant::now();
        self.queue.push(Observed::Frame(ObservedFrame { frame, topic, target, verdict, retained, heard_at }));
    }

    fn undecodable(&mut self, topic: &str, dropped: Dropped) {
        self.queue
            .push(Observed::Undecodable { topic: topic.to_owned(), cause: dropped.detail.into_owned() });
    }
}
