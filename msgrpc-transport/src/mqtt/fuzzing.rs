//! The parsers behind a broker connection, for fuzz targets. Each panics if what it reads does not come back
//! unchanged after being written again, or if it matters where the stream is cut.

use bytes::{Bytes, BytesMut};

use super::decoder::Decoder;
use super::packet::{Incoming, LARGEST_PACKET, Version};
use super::received::Received;
use super::{mapping, v311};
use crate::frame::Frame;
use crate::topics::Topics;

const FRAME_BYTES: usize = 64 * 1024;

/// Reads bytes as what an MQTT 5 broker sends. Returns the number of frames in them.
pub fn mqtt5(stream: &[u8]) -> usize {
    let frames = mqtt5_frames(stream);
    for frame in &frames {
        let mut written = BytesMut::new();
        if mapping::write(frame, None, LARGEST_PACKET, &mut Vec::new(), &mut written).is_ok() {
            assert_eq!(mqtt5_frames(&written), std::slice::from_ref(frame));
        }
    }
    frames.len()
}

/// Reads bytes as what an MQTT 3.1.1 broker sends, and also as the payload of one publish. Returns the number
/// of frames in them.
pub fn mqtt311(bytes: &[u8]) -> usize {
    let Ok(topics) = Topics::new(v311::DEFAULT_PREFIX) else { return 0 };
    let frames_in = |payload: Bytes| match v311::Packet::read(&payload) {
        Ok(packet) => packet.frames(&topics).flatten().collect(),
        Err(_) => Vec::new(),
    };
    let payloads = publishes(Version::V311, bytes).into_iter().map(|publish| publish.keep_payload());
    let frames: Vec<_> = payloads.chain([Bytes::copy_from_slice(bytes)]).flat_map(frames_in).collect();
    for frame in &frames {
        if let Ok(written) = v311::Packet::of(frame, &topics, 1, 0).and_then(|packet| packet.write()) {
            // It is written again unsigned.
            assert_eq!(frames_in(written), [Box::new(Frame { nonce: "".into(), ..*frame.clone() })]);
        }
    }
    frames.len()
}

pub(super) fn mqtt5_frames(stream: &[u8]) -> Vec<Frame> {
    let frame_of = |publish: &Received| Some(*mapping::to_frame(publish.topic().ok()?, publish).ok()?);
    publishes(Version::V5, stream).iter().filter_map(frame_of).collect()
}

fn publishes(version: Version, stream: &[u8]) -> Vec<Received> {
    let whole = packets(version, [stream]);
    let described = format!("{whole:?}");
    for step in [1, 2 + usize::from(stream.last().copied().unwrap_or_default())] {
        assert_eq!(format!("{:?}", packets(version, stream.chunks(step))), described, "cut every {step}");
    }
    let publish = |packet| if let Incoming::Publish(_, read) = packet { read.ok() } else { None };
    whole.0.into_iter().filter_map(publish).collect()
}

/// The packets, and the error that ends the connection.
fn packets<'a>(
    version: Version,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Incoming>, Option<String>) {
    let mut decoder = Decoder::new(version, FRAME_BYTES);
    let mut packets = Vec::new();
    for read in reads {
        decoder.buffer.space().extend_from_slice(read);
        while let Some(packet) = decoder.next().transpose() {
            match packet {
                Ok(packet) => packets.push(packet),
                Err(error) => return (packets, Some(error.to_string())),
            }
        }
    }
    (packets, None)
}
