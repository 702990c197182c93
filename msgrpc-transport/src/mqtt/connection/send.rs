//! The way out: frames from the link, and the few publishes that are the transport's own.

use tokio::time::Instant;

use super::{BrokerConnection, Stage};
use crate::link::{Outbound, Priority, Room};
use crate::mqtt::config::{OFFLINE, ONLINE};
use crate::mqtt::error::EncodeError;
use crate::mqtt::in_flight::{OwnPublish, Sent};
use crate::mqtt::packet::{Publish, QoS};
use crate::mqtt::reason::{self, FIRST_FAILURE, NO_SUBSCRIBERS, Remarks};
use crate::topics::Channel;

impl BrokerConnection<'_> {
    /// Frames stay on the link, where their deadlines still count, until they can be written at once.
    pub(super) fn room_for_frames(&self) -> Option<Room> {
        let frames = match self.stage {
            Stage::Subscribing | Stage::Disconnecting => return None,
            Stage::Flushing if self.is_leaving() => return None,
            _ if !self.stream.has_room() => return None,
            _ if self.session.poison.one_at_a_time() => self.in_flight.is_empty().into(),
            _ => self.in_flight.room(),
        };
        let bulk_bytes = match self.qos {
            QoS::AtMostOnce => self.stream.pacing.bulk_bytes(),
            _ => self.window.bytes().saturating_sub(self.in_flight.bulk_bytes()),
        };
        Some(Room {
            frames,
            bulk_frames: self.in_flight.bulk_room(),
            bulk_bytes,
            holds_requests: self.is_leaving(),
        })
    }

    pub(super) fn send(&mut self) {
        let mut batch = std::mem::take(&mut self.outbound);
        let now = Instant::now();
        for outbound in batch.drain(..) {
            let qos = if outbound.priority == Priority::Urgent { QoS::AtMostOnce } else { self.qos };
            let id = (qos != QoS::AtMostOnce).then(|| self.in_flight.next_id());
            match self.session.layout.write(self.session.link.local(), &outbound, id, &mut self.stream) {
                Ok(()) => {
                    self.open_calls.sent(&outbound.frame);
                    if let Some(id) = id {
                        self.track_at(id, Sent::Frame(outbound), now);
                    }
                }
                Err(error) => self.session.link.refuse(outbound, &error.to_string()),
            }
        }
        self.outbound = batch;
    }

    /// Returns the id under which it will be acknowledged, if it will be.
    fn publish(&mut self, publish: Publish) -> Result<Option<u16>, EncodeError> {
        let id = (publish.qos != QoS::AtMostOnce).then(|| self.in_flight.next_id());
        self.stream.publish(publish, id)?;
        Ok(id)
    }

    pub(super) fn frame_acknowledged(&mut self, outbound: Outbound, code: u8, remarks: &Remarks) {
        self.session.poison.acknowledged();
        if code != 0 {
            self.open_calls.undelivered(&outbound.frame);
        }
        let link = &self.session.link;
        let topic = &outbound.frame.topic;
        if code == NO_SUBSCRIBERS && outbound.frame.kind.is_request() {
            let broker = link.label();
            if self.session.broker.options.forwards {
                let cause =
                    format!("{broker} had no subscriber of its own for {topic:?} (reason {code:#04x})");
                link.doubt(&outbound, &cause);
            } else {
                let cause =
                    format!("nobody on {broker} serves {topic:?}: check the peer's name, and that it runs");
                link.refuse(outbound, &cause);
            }
        } else if reason::proves_undelivered(code) {
            let cause =
                format!("the broker refused a publish on {topic:?}: {}{remarks}", reason::explain(code));
            link.refuse(outbound, &cause);
        } else if code >= FIRST_FAILURE {
            let cause = format!(
                "the broker reported a failed publish on {topic:?}: {}{remarks}",
                reason::explain(code)
            );
            link.doubt(&outbound, &cause);
        }
    }

    pub(super) fn queue_own(&mut self, own: OwnPublish) {
        if !self.own_publishes.contains(&own) {
            self.own_publishes.push_back(own);
        }
    }

    pub(super) fn send_own(&mut self) {
        while self.in_flight.room() > 0
            && let Some(own) = self.own_publishes.pop_front()
        {
            match self.publish_of(own).map(|publish| self.publish(publish)) {
                Some(Ok(Some(id))) => {
                    self.track(id, Sent::Own(own));
                    // A broker that hangs up on a forbidden publish is not sent a marker on the next connection.
                    self.session.sends_markers &= own != OwnPublish::Marker;
                }
                Some(Err(error)) => self.own_settled(own, Some(error.to_string())),
                Some(Ok(None)) | None => self.own_settled(own, None),
            }
        }
    }

    fn publish_of(&self, own: OwnPublish) -> Option<Publish> {
        let state = match own {
            OwnPublish::Online => ONLINE,
            OwnPublish::Offline => OFFLINE,
            OwnPublish::ClearPresence => "",
            OwnPublish::Marker => {
                let probe = self.probe.as_ref().filter(|_| self.session.sends_markers)?;
                let topic = self.session.link.local().identity().own_topic(Channel::Response);
                return Some(Publish::new(topic.as_str(), self.qos, probe.marker.clone(), None));
            }
        };
        let topic = self.session.config.own_presence.as_deref()?;
        Some(Publish { retain: self.stream.connack.retains, ..Publish::new(topic, self.qos, state, None) })
    }

    pub(super) fn own_acknowledged(&mut self, own: OwnPublish, code: u8, remarks: &Remarks) {
        self.session.sends_markers |= own == OwnPublish::Marker && code < FIRST_FAILURE;
        self.own_settled(own, (code >= FIRST_FAILURE).then(|| format!("{}{remarks}", reason::explain(code))));
    }

    fn own_settled(&mut self, own: OwnPublish, failure: Option<String>) {
        if own != OwnPublish::Online {
            return;
        }
        if let Some(cause) = failure {
            let topic = self.session.config.own_presence.as_deref().unwrap_or_default();
            tracing::warn!(
                ?topic,
                cause,
                "the broker refused this peer's presence, so others will not see it"
            );
        }
        if self.stage != Stage::Announcing {
            return;
        }
        self.stage = Stage::Open;
        if !self.startup.is_pending() {
            let link = &self.session.link;
            tracing::info!(
                peer = link.local().identity().name().as_str(),
                broker = %self.session.broker.hosts[self.session.host].address,
                "connected again"
            );
        }
        self.startup.complete();
    }
}
