//! A PUBLISH that has arrived, read in place. rumqttc's codec would allocate for each of its properties.

use std::ops::Range;

use bytes::Bytes;

use super::packet::{Version, variable_integer};
use super::properties::{self, with_length};
use crate::drops::{DropReason, Dropped};
use crate::envelope::Chunk;

const RETAIN: u8 = 0b0001;
const QOS: u8 = 0b0110;
const DUP: u8 = 0b1000;

#[derive(Debug)]
pub(crate) struct Received {
    packet: Bytes,
    topic: Range<usize>,
    /// The payload follows them.
    properties: Range<usize>,
}

impl Received {
    /// `packet` is whole, and its fixed header takes `header` bytes.
    pub(super) fn read(version: Version, packet: Bytes, header: usize) -> Result<Self, Dropped> {
        let parts = || {
            let mut rest = &packet[header..];
            let topic = header + 2..header + 2 + with_length(&mut rest)?.len();
            if packet[0] & QOS != 0 && rest.split_off(..2)? == [0, 0] {
                return None;
            }
            let (length, own) = if version == Version::V5 { variable_integer(rest).ok()?? } else { (0, 0) };
            let start = packet.len() - rest.len() + own;
            (start + length <= packet.len()).then_some((topic, start..start + length))
        };
        let (topic, properties) =
            parts().ok_or_else(|| DropReason::Malformed.because("it is not a valid PUBLISH"))?;
        Ok(Self { packet, topic, properties })
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.packet[0] & RETAIN != 0
    }

    pub(super) fn is_redelivered(&self) -> bool {
        self.packet[0] & DUP != 0
    }

    pub(crate) fn topic(&self) -> Result<&str, Dropped> {
        str::from_utf8(&self.packet[self.topic.clone()])
            .map_err(|_| DropReason::Malformed.because("its topic is not UTF-8"))
    }

    pub(super) fn properties(&self) -> properties::Reader<'_> {
        properties::Reader(&self.packet[self.properties.clone()])
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.packet[self.properties.end..]
    }

    pub(crate) fn keep_payload(&self) -> Bytes {
        Chunk::Owned(&self.packet).keep(self.payload())
    }
}
