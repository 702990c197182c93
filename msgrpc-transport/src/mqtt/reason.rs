//! MQTT's reason codes in words, with what to do about them.

use std::fmt;

use super::packet::Version;
use super::properties::{self, REASON_STRING, SERVER_REFERENCE};

pub(super) const NO_SUBSCRIBERS: u8 = 0x10;
pub(super) const FIRST_FAILURE: u8 = 0x80;
pub(super) const INVALID_CLIENT_ID: u8 = 0x85;
pub(super) const NO_RETAIN: u8 = 0x9a;
pub(super) const NO_SHARED_SUBSCRIPTIONS: u8 = 0x9e;

pub(super) const TRY_MQTT_311: &str = "if it speaks only MQTT 3.1.1, add `?protocol=4` to the URL";

/// A broker's own words are cut to this many characters.
const QUOTED_CHARS: usize = 300;

/// A reason code, with what the broker added to it.
#[derive(Debug)]
pub(crate) struct Reason {
    pub(super) code: u8,
    pub(super) remarks: Remarks,
}

impl Reason {
    /// Whether a CONNACK's code, of either version, is about who the client is.
    pub(super) fn refuses_login(&self) -> bool {
        matches!(self.code, 0x04 | 0x05 | 0x86 | 0x87 | 0x8a | 0x8c)
    }

    /// Whether a DISCONNECT could be about a subscription.
    pub(super) fn may_be_denial(&self) -> bool {
        matches!(self.code, 0x00 | 0x80 | 0x83 | 0x87 | 0x8f | 0xa2)
    }
}

/// A Reason String and a Server Reference, quoted and ready to follow an explanation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Remarks(String);

impl Remarks {
    pub(super) fn read(properties: &[u8]) -> Self {
        let mut remarks = String::new();
        for (id, verb) in [(REASON_STRING, "says"), (SERVER_REFERENCE, "refers to")] {
            if let Some(text) = properties::find(properties, id) {
                let text: String = String::from_utf8_lossy(text).chars().take(QUOTED_CHARS).collect();
                remarks += &format!("; it {verb} {text:?}");
            }
        }
        Self(remarks)
    }
}

impl fmt::Display for Remarks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", explain(self.code), self.remarks)
    }
}

/// Whether a PUBACK's failure is given before the publish is routed. After any other, some subscribers may have
/// it: RabbitMQ sends 0x83 when one queue of several rejects a message.
pub(super) fn proves_undelivered(code: u8) -> bool {
    matches!(code, 0x87 | 0x90 | 0x95 | 0x99)
}

pub(super) fn explain(code: u8) -> String {
    let words = match code {
        0x00 => "a normal disconnection",
        0x80 => "an unspecified error",
        0x81 => "a malformed packet",
        0x82 => "a protocol error",
        0x83 => "an error of its own",
        INVALID_CLIENT_ID => "the client id is not valid; choose another with `?client_id=`",
        0x86 => "the user name or password is wrong; check the credentials",
        0x87 => "not authorized; check the credentials and the broker's access rules",
        0x88 => "it is unavailable",
        0x89 => "it is busy",
        0x8a => "this client is banned",
        0x8b => "it is shutting down",
        0x8c => "it wants another method of authentication",
        0x8d => "the keep-alive ran out",
        0x8e => "another client connected with the same id; give each peer its own name",
        0x8f | 0x90 => "the topic is not valid there",
        0x93 => "its Receive Maximum was exceeded",
        0x95 => "the packet is over its size limit",
        0x96 | 0x9f => "its rate limit was exceeded",
        0x97 => "a quota was exceeded",
        0x98 => "an administrator's action",
        0x99 => "the payload is not in the format that it claims",
        NO_RETAIN => "it has no retained messages",
        0x9b => "it has no QoS 1; add `?qos=0` to the URL",
        0x9c | 0x9d => "it has moved; use its new address",
        NO_SHARED_SUBSCRIPTIONS => {
            "it has no shared subscriptions, which replicas need; enable them, or run one server without a group"
        }
        0xa0 => "the connection has lasted as long as it allows",
        0xa2 => "it has no wildcard subscriptions",
        _ => "an unknown cause",
    };
    format!("{words} (reason {code:#04x})")
}

/// A CONNACK's code. Those below 0x80 are MQTT 3.1.1's, which is also how such a broker refuses MQTT 5.
pub(super) fn explain_refusal(code: u8, asked_for: Version) -> String {
    match code {
        0x01 | 0x84 if asked_for == Version::V5 => format!("it does not speak MQTT 5; {TRY_MQTT_311}"),
        0x01 | 0x84 => "it does not speak MQTT 3.1.1; take `protocol=4` out of the URL".to_owned(),
        0x02 => explain(INVALID_CLIENT_ID),
        0x03 => explain(0x88),
        0x04 => explain(0x86),
        0x05 => explain(0x87),
        code => explain(code),
    }
}
