//! Cuts a byte stream into packets. It holds only bytes that have arrived, and passes over oversized ones.

use super::error::ConnectionError;
use super::packet::{self, Incoming, LARGEST_PACKET, Version};
use crate::drops::{DropReason, Dropped};
use crate::net::read_buffer::ReadBuffer;

/// What a packet may hold besides a payload of the largest size: its topic and properties.
const HEADROOM: usize = 128 * 1024;

pub(super) fn largest_packet(frame_bytes: usize) -> usize {
    frame_bytes.saturating_add(HEADROOM).min(LARGEST_PACKET)
}

pub(super) struct Decoder {
    version: Version,
    frame_bytes: usize,
    pub(super) buffer: ReadBuffer,
    skipping: Option<Skipped>,
}

struct Skipped {
    id: Option<u16>,
    size: usize,
    left: usize,
}

impl Decoder {
    pub(super) fn new(version: Version, frame_bytes: usize) -> Self {
        Self { version, frame_bytes, buffer: ReadBuffer::new(), skipping: None }
    }

    pub(super) fn is_mid_packet(&self) -> bool {
        !self.buffer.bytes().is_empty() || self.skipping.is_some()
    }

    /// The next packet, if all of it is here. An error ends the connection.
    pub(super) fn next(&mut self) -> Result<Option<Incoming>, ConnectionError> {
        if self.skipping.is_some() {
            return Ok(self.skip());
        }
        let Some((&first, rest)) = self.buffer.bytes().split_first() else { return Ok(None) };
        let Some((length, length_bytes)) = packet::variable_integer(rest)? else { return Ok(None) };
        let header = 1 + length_bytes;
        let size = header + length;
        if length > largest_packet(self.frame_bytes) {
            if !packet::is_publish(first) {
                return Err(packet::not_mqtt(format_args!("a control packet of {size} bytes")));
            }
            // Unless it is acknowledged, a session delivers it again on every connection.
            let id = packet::publish_id(first, &self.buffer.bytes()[header..]);
            self.skipping = id.map(|id| Skipped { id, size, left: size });
            return Ok(self.skip());
        }
        if self.buffer.bytes().len() < size {
            return Ok(None);
        }
        Ok(Some(match self.version.read(self.buffer.take(size), header)? {
            Incoming::Publish(id, Ok(publish)) if publish.payload().len() > self.frame_bytes => {
                Incoming::Publish(id, Err(self.too_large(publish.payload().len())))
            }
            incoming => incoming,
        }))
    }

    fn skip(&mut self) -> Option<Incoming> {
        let skipped = self.skipping.as_mut()?;
        let here = skipped.left.min(self.buffer.bytes().len());
        self.buffer.skip(here);
        skipped.left -= here;
        let Skipped { id, size, .. } = self.skipping.take_if(|skipped| skipped.left == 0)?;
        Some(Incoming::Publish(id, Err(self.too_large(size))))
    }

    fn too_large(&self, size: usize) -> Dropped {
        let limit = self.frame_bytes;
        DropReason::TooLarge.because(format!(
            "its {size} bytes exceed the limit of {limit} for a frame (`Limits::frame_bytes`)"
        ))
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::mqtt::packet::{Publish, QoS};

    const LARGEST_READ: usize = 64 * 1024;

    fn publish(pkid: u16, size: usize) -> BytesMut {
        let mut bytes = BytesMut::new();
        Publish { pkid, ..Publish::new("t", QoS::AtLeastOnce, vec![7; size], None) }
            .write(&mut bytes)
            .unwrap();
        bytes
    }

    #[test]
    fn packets_are_found_however_the_stream_is_cut_and_oversized_ones_are_never_held() {
        let stream = [publish(1, 10), publish(2, 400_000), publish(3, 101), publish(4, 100)].concat();
        for step in [1, 7, 4096] {
            let mut decoder = Decoder::new(Version::V5, 100);
            let mut seen = Vec::new();
            for part in stream.chunks(step) {
                decoder.buffer.space().extend_from_slice(part);
                while let Some(Incoming::Publish(id, read)) = decoder.next().unwrap() {
                    seen.push((id.unwrap(), read.map(|it| it.payload().len()).map_err(|it| it.reason)));
                }
                assert!(decoder.buffer.space().capacity() < LARGEST_READ);
            }
            let too_large = Err(DropReason::TooLarge);
            assert_eq!(seen, [(1, Ok(10)), (2, too_large), (3, too_large), (4, Ok(100))]);
        }
    }

    #[test]
    fn a_claimed_length_reserves_nothing() {
        let mut decoder = Decoder::new(Version::V5, usize::MAX);
        decoder.buffer.space().extend_from_slice(&[0x30, 0xff, 0xff, 0xff, 0x7f, 0, 1, b't']);
        assert!(decoder.next().unwrap().is_none());
        assert!(decoder.buffer.space().capacity() < LARGEST_READ);
    }
}
