//! The bytes that a frame's signature covers.

use crate::frame::{Frame, Kind, VERSION, plain_integer};

/// A JSON array of the frame's fields, then its payload. `None` if the timestamp is not a plain integer.
pub(crate) fn signed_input(frame: &Frame) -> Option<Vec<u8>> {
    let Frame {
        topic,
        response_topic,
        correlation,
        content_type,
        expiry: _,
        version,
        source,
        kind,
        path,
        method,
        event,
        code,
        contract_version,
        ttl,
        idempotency_key,
        fence,
        deferred,
        outcome,
        seq,
        epoch,
        nonce,
        timestamp,
        signature: _,
        traceparent: _,
        payload,
    } = frame;
    plain_integer(timestamp)?;
    let texts: [&str; 18] = [
        if version.is_empty() { VERSION } else { version },
        topic,
        response_topic,
        source,
        kind.as_str(),
        path,
        if *kind == Kind::Event { event } else { method },
        &String::from_utf8_lossy(correlation),
        content_type,
        code,
        contract_version,
        ttl,
        idempotency_key,
        fence,
        deferred,
        outcome,
        seq,
        epoch,
    ];
    let mut input = Vec::with_capacity(384 + payload.len());
    input.push(b'[');
    for text in texts {
        serde_json::to_writer(&mut input, text).ok()?;
        input.push(b',');
    }
    input.extend_from_slice(timestamp.as_bytes());
    input.push(b',');
    serde_json::to_writer(&mut input, nonce.as_str()).ok()?;
    input.push(b']');
    input.extend_from_slice(payload);
    Some(input)
}
