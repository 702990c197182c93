//! The payload checks, for fuzz targets. Each panics if what it reads does not survive being written again.

use bytes::Bytes;
use msgrpc_transport::{Encoding, Limits};

use super::{Value, Wire, count_values, decode, encode, fingerprint, from_wire, to_wire};

/// Reads bytes as a received payload, and returns its MsgPack if it passes the checks.
pub fn payload(bytes: &[u8], encoding: Encoding) -> Option<Bytes> {
    let nesting = Limits::default().nesting;
    let msgpack = from_wire(Bytes::copy_from_slice(bytes), encoding, nesting).ok()?;
    if !bytes.is_empty() {
        let (counted, held) = (count_values(bytes, encoding), count_values(&msgpack, Encoding::MsgPack));
        assert!(counted >= held, "{counted} values are counted, and {held} decoded");
    }
    let print = fingerprint(&msgpack);
    decode_as::<Value>(&msgpack);
    if let Ok(json) = to_wire(msgpack.clone(), Encoding::Json) {
        let again = from_wire(json.clone(), Encoding::Json, nesting).expect("our own JSON is refused");
        // Only an array is a call's arguments.
        if json.starts_with(b"[") {
            assert_eq!(fingerprint(&again), print, "the fingerprint depends on the encoding");
        }
    }
    Some(msgpack)
}

/// Decodes a checked payload as `T`, and says whether it fits. Bytes are compared, since NaN equals nothing.
pub fn decode_as<T: Wire>(msgpack: &Bytes) -> bool {
    let Ok(value) = decode::<T>(msgpack) else { return false };
    let written = encode(&value).expect("a decoded value cannot be encoded");
    let again = decode::<T>(&written).expect("an encoded value cannot be decoded");
    assert_eq!(encode(&again).ok(), Some(written));
    true
}
