//! Peer names, the topics made from them, and where an answer may be sent.

use crate::Error;
use crate::ascii;
use crate::frame::{HeapStorage, Kind, Storage};

/// What every topic starts with, unless a peer is given another prefix.
pub const DEFAULT_PREFIX: &str = "msgrpc/v2";
/// The length of the longest name.
pub const MAX_NAME_CHARS: usize = 128;

/// The level of a topic between the prefix and the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Calls, subscribes and unsubscribes.
    Request,
    /// Results, errors and tickets.
    Response,
    /// Emissions.
    Event,
    /// Whether a peer is online.
    Presence,
}

impl Channel {
    /// Every channel.
    pub const ALL: [Self; 4] = [Self::Request, Self::Response, Self::Event, Self::Presence];

    /// The level, with the slashes around it.
    const fn infix(self) -> &'static str {
        match self {
            Self::Request => "/req/",
            Self::Response => "/rsp/",
            Self::Event => "/evt/",
            Self::Presence => "/presence/",
        }
    }

    /// Where frames of this kind travel.
    pub const fn of(kind: Kind) -> Self {
        match kind {
            Kind::Call | Kind::Subscribe | Kind::Unsubscribe => Self::Request,
            Kind::Result | Kind::Error | Kind::Ticket => Self::Response,
            Kind::Event => Self::Event,
        }
    }
}

/// The topics under one prefix.
///
/// ```
/// use msgrpc_wire::frame::Borrowed;
/// use msgrpc_wire::topics::{Channel, Topics};
///
/// let topics = Topics::<Borrowed>::new("msgrpc/v2")?;
/// assert_eq!(topics.split("msgrpc/v2/req/pump"), Some((Channel::Request, "pump")));
/// # Ok::<(), msgrpc_wire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Topics<S: Storage> {
    prefix: S::Text,
}

impl<S: HeapStorage> Topics<S> {
    /// Where `peer` hears a channel.
    pub fn topic(&self, channel: Channel, peer: &str) -> S::Text {
        S::concat(self.parts(channel, peer))
    }
}

impl<S: Storage> Topics<S> {
    /// Fails if the prefix cannot start a topic.
    pub fn new<'a>(prefix: &'a str) -> Result<Self, Error>
    where
        S::Text: From<&'a str>,
    {
        if !is_publishable(prefix) || prefix.ends_with('/') {
            let detailed = format_args!(
                "the prefix {prefix:?} cannot start a topic: use one such as {DEFAULT_PREFIX:?}, \
                 without wildcards, controls, a leading `$` or a final `/`"
            );
            return Err(Error::invalid("the prefix cannot start a topic", detailed));
        }
        Ok(Self { prefix: prefix.into() })
    }

    /// What every topic starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The topic where `peer` hears a channel, in parts that the caller joins.
    pub fn parts<'a>(&'a self, channel: Channel, peer: &'a str) -> [&'a str; 3] {
        [&self.prefix, channel.infix(), peer]
    }

    /// Whether `topic` is where `peer` hears a channel.
    pub fn is_topic(&self, topic: &str, channel: Channel, peer: &str) -> bool {
        self.strip_channel(topic, channel) == Some(peer)
    }

    /// What follows `<prefix>/<channel>/`, if the topic lies on that channel.
    pub fn strip_channel<'a>(&self, topic: &'a str, channel: Channel) -> Option<&'a str> {
        topic.strip_prefix(self.prefix())?.strip_prefix(channel.infix())
    }

    /// What follows `<prefix>/`, if the topic lies under the prefix.
    pub fn strip<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(self.prefix())?.strip_prefix('/')
    }

    /// The channel and the peer that a topic addresses. A replica's id, after the peer, is left out.
    pub fn split<'a>(&self, topic: &'a str) -> Option<(Channel, &'a str)> {
        let peer_on = |channel| self.strip_channel(topic, channel)?.split(['/']).next();
        Channel::ALL.into_iter().find_map(|channel| Some((channel, peer_on(channel)?)))
    }

    /// The default policy. A caller chooses where the server publishes, so it must not be able to aim the
    /// server's authority at a request or presence topic, nor a signed answer at another peer.
    pub fn allows_response(&self, topic: &str, source: &str, signatures_required: bool) -> bool {
        match self.split(topic) {
            Some((Channel::Request | Channel::Presence, _)) => false,
            Some((Channel::Response | Channel::Event, peer)) => !signatures_required || peer == source,
            None => self.strip(topic).is_some(),
        }
    }
}

/// Whether a name fills exactly one level of a topic.
pub fn is_valid_name(name: &str) -> bool {
    #[cfg(not(target_os = "none"))]
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && ascii::all_within(name.as_bytes(), b'-'..=b'~') {
        return ascii::lacks(name.as_bytes(), b'/');
    }
    let short = name.len() <= MAX_NAME_CHARS || name.chars().nth(MAX_NAME_CHARS).is_none();
    // Nearly every name is plain ASCII, which needs no decoding.
    let is_plain = || name.bytes().all(|byte| matches!(byte, b'0'..=b'~' | b'-'));
    !name.is_empty() && short && (is_plain() || !name.contains(|c| c == '/' || is_forbidden_in_topic(c)))
}

/// Whether MQTT lets a client publish to `topic`.
pub fn is_publishable(topic: &str) -> bool {
    let is_plain = cfg!(not(target_os = "none")) && ascii::all_within(topic.as_bytes(), b'-'..=b'~');
    !topic.is_empty() && !topic.starts_with('$') && (is_plain || !topic.contains(is_forbidden_in_topic))
}

fn is_forbidden_in_topic(c: char) -> bool {
    matches!(c, '+' | '#') || c.is_control()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Topics<'a> = super::Topics<crate::frame::Borrowed<'a>>;

    #[test]
    fn a_name_cannot_reshape_a_topic() {
        for name in ["hmi", "h}$mi é😀", &"é".repeat(128)] {
            assert!(is_valid_name(name), "{name}");
        }
        for name in ["", "a/b", "+", "a#", "a\nb", "a\u{85}", &"a".repeat(129)] {
            assert!(!is_valid_name(name), "{name}");
        }
    }

    #[test]
    fn answers_stay_under_the_prefix_and_off_requests_and_presence() {
        let topics = Topics::new("p/v2").unwrap();
        for topic in ["p/v2/rsp/hmi", "p/v2/rsp/hmi/replica", "p/v2/inbox/7"] {
            assert!(topics.allows_response(topic, "hmi", true), "{topic}");
        }
        for topic in ["elsewhere", "p/v2x/rsp/hmi", "p/v2", "p/v2/req/hmi", "p/v2/presence/hmi"] {
            assert!(!topics.allows_response(topic, "hmi", false), "{topic}");
        }
    }

    #[test]
    fn a_signed_answer_cannot_be_aimed_at_another_peer() {
        let topics = Topics::new("p").unwrap();
        for topic in ["p/rsp/other", "p/evt/other", "p/rsp/other/hmi"] {
            assert!(
                topics.allows_response(topic, "hmi", false) && !topics.allows_response(topic, "hmi", true)
            );
        }
    }

    #[test]
    fn a_prefix_must_be_able_to_start_a_topic() {
        for prefix in ["", "a/", "$share/x", "a/+"] {
            assert!(Topics::new(prefix).is_err(), "{prefix}");
        }
    }
}
