//! The envelope as a MsgPack map.

use super::{Malformed, Reading, Topic, Value, write_head};
use crate::Encoding;
use crate::frame::Frame;
use crate::msgpack::{self, Reader, Token};

/// Far beyond any limit on payloads, so that a body that is too deep is answered rather than dropped.
const DEEPEST: usize = 1 << 20;
/// Up to here a float holds every integer.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;
const FIXMAP: u8 = 0x80;
const FIXSTR: u8 = 0xa0;
const MAP16: u8 = 0xde;

pub(super) fn write(frame: &Frame, topic: Topic, out: &mut Vec<u8>) {
    let (start, mut keys) = (out.len(), 0u8);
    out.push(FIXMAP);
    let payload = write_head(frame, Encoding::MsgPack, topic, |key, value| {
        keys += 1;
        write_text(key, out);
        write_value(value, out);
    });
    keys += u8::from(!payload.is_empty());
    if keys < 16 {
        out[start] |= keys;
    } else {
        out.splice(start..=start, [MAP16, 0, keys]);
    }
    if payload.is_empty() {
        return;
    }
    if frame.encoding() == Some(Encoding::MsgPack) && is_one_value(payload) {
        write_text("body", out);
        out.extend_from_slice(payload);
    } else {
        write_text("raw", out);
        write_value(Value::Binary(payload), out);
    }
}

fn is_one_value(bytes: &[u8]) -> bool {
    Reader::new(bytes).value(DEEPEST).is_ok_and(|value| value.len() == bytes.len())
}

#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    match u8::try_from(text.len()) {
        Ok(len @ ..32) => {
            out.push(FIXSTR | len);
            out.extend_from_slice(text.as_bytes());
        }
        _ => drop(rmp::encode::write_str(out, text)),
    }
}

/// Writing to a `Vec` cannot fail.
#[inline]
fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Text(text) | Value::Number(text) => write_text(text, out),
        Value::Integer(number) => drop(rmp::encode::write_uint(out, number)),
        Value::Bool(set) => drop(rmp::encode::write_bool(out, set)),
        Value::Binary(bytes) => drop(rmp::encode::write_bin(out, bytes)),
        Value::Nil | Value::Nested => drop(rmp::encode::write_nil(out)),
    }
}

pub(super) fn read(bytes: &[u8], reading: &mut Reading<'_>) -> Result<(), Malformed> {
    let mut reader = Reader::new(bytes);
    let Token::Map(keys) = reader.token().map_err(unreadable)? else {
        return Err("the envelope is not a map".into());
    };
    for _ in 0..keys {
        match read_key(&mut reader)? {
            b"body" => reading.set_payload(reading.chunk.keep(reader.value(DEEPEST).map_err(unreadable)?))?,
            b"raw" => match reader.token().map_err(unreadable)? {
                Token::Bin(payload) => reading.set_payload(reading.chunk.keep(payload))?,
                _ => return Err("the envelope's `raw` is not bin".into()),
            },
            key => read_field(key, &mut reader, reading)?,
        }
    }
    if reader.rest().is_empty() { Ok(()) } else { Err("bytes follow the envelope".into()) }
}

/// A key is only compared, so a short one skips the check for UTF-8.
#[inline]
fn read_key<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    if let [marker @ FIXSTR..0xc0, rest @ ..] = reader.rest()
        && let Some((key, rest)) = rest.split_at_checked(usize::from(marker - FIXSTR))
    {
        *reader = Reader::new(rest);
        return Ok(key);
    }
    match reader.token().map_err(unreadable)? {
        Token::Str(key) => Ok(key.as_bytes()),
        _ => Err("a key of the envelope is not text".into()),
    }
}

#[inline]
fn read_field(key: &[u8], reader: &mut Reader<'_>, reading: &mut Reading<'_>) -> Result<(), Malformed> {
    let (before, number) = (reader.clone(), &mut String::new());
    let value = match reader.token().map_err(unreadable)? {
        Token::Str(text) => Value::Text(text),
        Token::Uint(integer) => Value::Integer(integer),
        Token::Bin(bytes) => Value::Binary(bytes),
        Token::Bool(set) => Value::Bool(set),
        Token::Nil => Value::Nil,
        Token::Int(negative) => as_text(negative, number),
        Token::F32(float) => from_float(float.into(), number),
        Token::F64(float) => from_float(float, number),
        Token::Ext(..) | Token::Array(_) | Token::Map(_) => {
            *reader = before;
            reader.value(DEEPEST).map_err(unreadable)?;
            Value::Nested
        }
    };
    reading.set(key, value)
}

/// JavaScript writes a large integer, such as a timestamp, as a float.
fn from_float(float: f64, text: &mut String) -> Value<'_> {
    if float.fract() == 0.0 && (0.0..=EXACT_FLOATS).contains(&float) {
        return Value::Integer(float as u64);
    }
    as_text(float, text)
}

fn as_text(number: impl ToString, text: &mut String) -> Value<'_> {
    *text = number.to_string();
    Value::Number(text)
}

#[cold]
fn unreadable(cause: msgpack::Malformed) -> Malformed {
    cause.to_string().into()
}
