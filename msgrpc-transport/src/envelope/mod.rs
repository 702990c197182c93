//! Envelopes with an allocator: MsgPack by `msgrpc-wire`, and `json` here.

pub(crate) mod json;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use msgrpc_wire::envelope as msgpack;
pub(crate) use msgrpc_wire::envelope::{Topic, encoding_for, encoding_of};

use crate::Encoding;
use crate::frame::{Frame, RecentTexts};

/// Why some bytes are not an envelope.
pub(crate) type Malformed = Cow<'static, str>;

/// Bytes that have been read, and how to keep a part of them.
#[derive(Clone, Copy)]
pub(crate) enum Chunk<'a> {
    /// In a buffer that will be used again.
    Borrowed(&'a [u8]),
    /// In an allocation of their own.
    Owned(&'a Bytes),
}

impl<'a> Chunk<'a> {
    pub(crate) fn bytes(self) -> &'a [u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }

    /// A small part is copied, so that it does not keep the whole alive.
    pub(crate) fn keep(self, part: &[u8]) -> Bytes {
        match self {
            Self::Owned(whole) if part.len() > whole.len() / 2 => whole.slice_ref(part),
            _ => Bytes::copy_from_slice(part),
        }
    }
}

/// Appends the envelope for `frame`, in the encoding that [`encoding_for`] chose.
pub(crate) fn write(frame: &Frame, encoding: Encoding, topic: Topic, out: &mut Vec<u8>) {
    match encoding {
        Encoding::Json => json::write(frame, topic, out),
        _ => msgpack::write(frame, topic, out),
    }
}

/// Reads the envelope in `bytes`, which lie in `chunk`.
pub(crate) fn read(encoding: Encoding, bytes: &[u8], chunk: Chunk<'_>) -> Result<Box<Frame>, Malformed> {
    let mut frame = Box::<Frame>::default();
    match encoding {
        Encoding::Json => json::read(bytes, &mut frame, chunk)?,
        _ => RecentTexts::with(|recent| {
            msgpack::read_with(bytes, &mut frame, |payload| chunk.keep(payload), |string| recent.text(string))
        })?,
    }
    Ok(frame)
}

/// Entry points for fuzz targets.
pub mod fuzzing {
    use super::{Chunk, Topic, encoding_for, encoding_of, read, write};

    /// Reads `bytes` as an envelope, and says whether they are one. Panics if its frame would not survive
    /// being written again.
    pub fn decode(bytes: &[u8]) -> bool {
        let Ok(frame) = read(encoding_of(bytes), bytes, Chunk::Borrowed(bytes)) else { return false };
        let mut again = Vec::new();
        write(&frame, encoding_for(&frame), Topic::Inside, &mut again);
        assert_eq!(read(encoding_of(&again), &again, Chunk::Borrowed(&again)), Ok(frame));
        true
    }
}
