//! Peer names, the topics made from them, and where an answer may be sent.

use smol_str::{SmolStr, SmolStrBuilder};

use crate::SetupError;
use crate::frame::Kind;

pub const DEFAULT_PREFIX: &str = "msgrpc/v2";
const MAX_NAME_CHARS: usize = 128;

/// The level of a topic between the prefix and the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Request,
    Response,
    Event,
    Presence,
}

impl Channel {
    pub(crate) const ALL: [Self; 4] = [Self::Request, Self::Response, Self::Event, Self::Presence];

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Request => "req",
            Self::Response => "rsp",
            Self::Event => "evt",
            Self::Presence => "presence",
        }
    }

    /// Where frames of this kind travel.
    pub(crate) const fn of(kind: Kind) -> Self {
        match kind {
            Kind::Call | Kind::Subscribe | Kind::Unsubscribe => Self::Request,
            Kind::Result | Kind::Error | Kind::Ticket => Self::Response,
            Kind::Event => Self::Event,
        }
    }
}

/// The topics under one prefix.
#[derive(Clone, Debug)]
pub struct Topics {
    prefix: SmolStr,
    /// By channel: all of a topic but the peer.
    stems: [String; 4],
}

impl Topics {
    pub fn new(prefix: &str) -> Result<Self, SetupError> {
        if !is_publishable(prefix) || prefix.ends_with('/') {
            return Err(SetupError::new(format!(
                "the prefix {prefix:?} cannot start a topic: use one such as {DEFAULT_PREFIX:?}, \
                 without wildcards, controls, a leading `$` or a final `/`"
            )));
        }
        Ok(Self {
            prefix: prefix.into(),
            stems: Channel::ALL.map(|channel| format!("{prefix}/{}/", channel.as_str())),
        })
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn topic(&self, channel: Channel, peer: &str) -> SmolStr {
        let mut topic = SmolStrBuilder::new();
        topic.push_str(&self.stems[channel as usize]);
        topic.push_str(peer);
        topic.finish()
    }

    /// Whether `topic` is what [`topic`](Self::topic) would make.
    pub(crate) fn is_topic(&self, topic: &str, channel: Channel, peer: &str) -> bool {
        topic.strip_prefix(&*self.stems[channel as usize]) == Some(peer)
    }

    /// What follows `<prefix>/`, if the topic lies under the prefix.
    pub(crate) fn strip<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(self.prefix.as_str())?.strip_prefix('/')
    }

    /// The channel and the peer that a topic addresses. A replica's id, after the peer, is left out.
    pub(crate) fn split<'a>(&self, topic: &'a str) -> Option<(Channel, &'a str)> {
        let mut levels = self.strip(topic)?.split('/');
        let channel = levels.next()?;
        Some((Channel::ALL.into_iter().find(|it| it.as_str() == channel)?, levels.next()?))
    }

    /// The default policy. A caller chooses where the server publishes, so it must not be able to aim the
    /// server's authority at a request or presence topic, nor a signed answer at another peer.
    pub(crate) fn allows_response(&self, topic: &str, source: &str, signatures_required: bool) -> bool {
        match self.split(topic) {
            Some((Channel::Request | Channel::Presence, _)) => false,
            Some((Channel::Response | Channel::Event, peer)) => !signatures_required || peer == source,
            None => self.strip(topic).is_some(),
        }
    }
}

/// Whether a name fills exactly one level of a topic.
pub fn is_valid_name(name: &str) -> bool {
    let short = name.len() <= MAX_NAME_CHARS || name.chars().nth(MAX_NAME_CHARS).is_none();
    // Nearly every name is plain ASCII, which needs no decoding.
    let is_plain = || name.bytes().all(|byte| matches!(byte, b'0'..=b'~' | b'-'));
    !name.is_empty() && short && (is_plain() || !name.contains(|c| c == '/' || is_forbidden_in_topic(c)))
}

/// Checks a peer, group or replica name. `what` says which it is.
pub fn check_name(what: &str, name: &str) -> Result<(), SetupError> {
    if is_valid_name(name) {
        return Ok(());
    }
    Err(SetupError::new(format!(
        "{name:?} is not a valid {what}: use 1 to {MAX_NAME_CHARS} characters, without `/`, `+`, `#` or controls"
    )))
}

pub(crate) fn is_publishable(topic: &str) -> bool {
    !topic.is_empty() && !topic.starts_with('$') && !topic.contains(is_forbidden_in_topic)
}

fn is_forbidden_in_topic(c: char) -> bool {
    matches!(c, '+' | '#') || c.is_control()
}

#[cfg(test)]
mod tests {
    use super::*;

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
