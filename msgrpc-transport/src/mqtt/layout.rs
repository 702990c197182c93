//! How frames become publishes and back, in whichever layout the connection uses.

use smol_str::SmolStr;

use super::config::{OFFLINE, ONLINE};
use super::error::EncodeError;
use super::mapping;
use super::packet::{Version, check_text};
use super::packet_stream::PacketStream;
use super::received::Received;
use super::v311::HeaderLayout;
use crate::SetupError;
use crate::drops::{DropReason, Dropped};
use crate::frame::Frame;
use crate::link::{Link, LocalPeer, Outbound, Proof};
use crate::topics::{Channel, Topics, is_publishable};

/// Mosquitto ends the connection over a topic with more separators than this.
const MOST_TOPIC_LEVELS: usize = 200;

/// A publish that yields no frame, and the name that it claims to come from.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub(crate) source: SmolStr,
    pub(crate) dropped: Dropped,
}

impl Unreadable {
    pub(crate) fn new(source: &str, dropped: Dropped) -> Self {
        Self { source: source.into(), dropped }
    }
}

pub(super) enum Layout {
    Properties(Topics),
    Header(HeaderLayout),
}

impl Layout {
    pub(super) fn new(version: Version, local: &LocalPeer) -> Result<Self, SetupError> {
        match version {
            Version::V5 => Ok(Self::Properties(local.identity().topics().clone())),
            Version::V311 => HeaderLayout::new(local).map(Self::Header),
        }
    }

    /// The topics on the broker.
    pub(super) fn topics(&self) -> &Topics {
        match self {
            Self::Properties(topics) | Self::Header(HeaderLayout { topics, .. }) => topics,
        }
    }

    /// The topic on which a peer hears every kind of frame, in a layout that has one.
    pub(super) fn single_inbox(&self, peer: &str) -> Option<String> {
        match self {
            Self::Properties(_) => None,
            Self::Header(layout) => Some(layout.inbox(peer)),
        }
    }

    /// A broker for MQTT 3.1.1 has no way to announce its limit.
    pub(super) fn largest_unannounced_packet(&self) -> usize {
        match self {
            Self::Properties(_) => usize::MAX,
            Self::Header(_) => 32 * 1024,
        }
    }

    /// Tells the link what is particular to this layout.
    pub(super) fn configure(&self, link: &Link) {
        if let Self::Header(_) = self {
            HeaderLayout::sign_packets_on(link);
            link.set_tells_nil_from_nothing();
        }
    }

    /// With an `id` it is at QoS 1.
    pub(super) fn write(
        &mut self,
        local: &LocalPeer,
        outbound: &Outbound,
        id: Option<u16>,
        stream: &mut PacketStream,
    ) -> Result<(), EncodeError> {
        match self {
            Self::Properties(_) => stream.publish_frame(&outbound.frame, id),
            Self::Header(layout) => stream.publish(layout.write(local, outbound)?, id),
        }
    }

    pub(super) fn read(
        &self,
        local: &LocalPeer,
        topic: &str,
        publish: &Received,
        mut deliver: impl FnMut(Box<Frame>, Proof),
    ) -> Result<(), Unreadable> {
        match self {
            Self::Properties(_) => mapping::to_frame(topic, publish).map(|frame| deliver(frame, Proof::None)),
            Self::Header(_) => HeaderLayout::read(local, publish, deliver),
        }
    }
}

/// The peer that a presence topic is about.
pub(crate) fn presence_of<'a>(topics: &Topics, topic: &'a str) -> Option<&'a str> {
    topics.strip_channel(topic, Channel::Presence)
}

/// An empty payload removes the retained state, which a peer does as it leaves.
pub(crate) fn is_online(payload: &[u8]) -> Result<bool, Dropped> {
    match str::from_utf8(payload) {
        Ok(ONLINE) => Ok(true),
        Ok(OFFLINE | "") => Ok(false),
        _ => Err(DropReason::Malformed.because("a presence is `online`, `offline` or empty")),
    }
}

pub(super) fn check_topic(what: &'static str, topic: &str) -> Result<(), EncodeError> {
    check_text(what, topic)?;
    if !is_publishable(topic) {
        return Err(EncodeError::Topic(what));
    }
    if topic.len() > MOST_TOPIC_LEVELS && topic.split('/').count() > MOST_TOPIC_LEVELS {
        return Err(EncodeError::TopicTooDeep(what, MOST_TOPIC_LEVELS));
    }
    Ok(())
}
