//! The envelope: a frame as one map, for links that have no properties of their own.
//!
//! `keys` names the fields for either encoding. MsgPack is written and read here; JSON needs an allocator.

mod keys;
mod msgpack;

pub use keys::{FrameReader, MOST_UNKNOWN_KEYS, Value, check_unique, write_head};
pub use msgpack::{read, read_with, write};

use crate::Encoding;
use crate::frame::{Frame, Storage};

/// Where a frame's topic travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// In the envelope, as `to`.
    Inside,
    /// In the message that carries the envelope.
    Outside,
}

/// The encoding of the envelope for `frame`. JSON has no form for a binary correlation.
#[inline]
pub fn encoding_for<S: Storage>(frame: &Frame<S>) -> Encoding {
    match frame.encoding() {
        Some(Encoding::Json) if str::from_utf8(&frame.correlation).is_ok() => Encoding::Json,
        _ => Encoding::MsgPack,
    }
}

/// Tells the encodings apart where nothing else does: no MsgPack map starts with an ASCII byte.
pub fn encoding_of(bytes: &[u8]) -> Encoding {
    if bytes.first().is_some_and(u8::is_ascii) { Encoding::Json } else { Encoding::MsgPack }
}
