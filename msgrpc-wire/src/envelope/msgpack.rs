//! The envelope as a MsgPack map.

use super::{FrameReader, Topic, Value, write_head};
use crate::frame::{Frame, Storage};
use crate::msgpack::marker::{FIXMAP, FIXSTR, MAP16, NIL, STR8};
use crate::msgpack::{self, Malformed, Reader, Token};
use crate::{Buffer, Encoding, Error, Sink};

/// More than the keys that are known.
#[cfg(not(target_os = "none"))]
const MOST_KEYS: usize = super::MOST_UNKNOWN_KEYS + 32;

/// Writes the envelope for `frame`.
pub fn write<S: Storage>(frame: &Frame<S>, topic: Topic, out: &mut impl Buffer) {
    let start = out.position();
    out.put(&[FIXMAP]);
    let mut keys = u8::from(!frame.payload.is_empty());
    let payload = write_head(
        frame,
        Encoding::MsgPack,
        topic,
        #[cfg_attr(not(target_os = "none"), inline(always))]
        |key, value| {
            keys += 1;
            msgpack::write_text(key.as_bytes(), out);
            write_value(value, out);
        },
    );
    set_map_length(start, keys, out);
    if payload.is_empty() {
        return;
    }
    if frame.encoding() == Some(Encoding::MsgPack) && is_one_value(payload) {
        msgpack::write_text(b"body", out);
        out.put(payload);
    } else {
        msgpack::write_text(b"raw", out);
        msgpack::write(Token::Bin(payload), out);
    }
}

/// Completes the marker at `start`. Counting the keys beforehand would take a second pass over the frame.
fn set_map_length(start: usize, keys: u8, out: &mut impl Buffer) {
    if keys >= 16 {
        out.put(&[0, 0]);
    }
    let Ok(written) = out.written() else { return };
    let map = &mut written[start..];
    if keys < 16 {
        map[0] = FIXMAP | keys;
    } else {
        // `rotate_right` would bring `memmove` into firmware.
        (3..map.len()).rev().for_each(|at| map.swap(at, at - 2));
        map[..3].copy_from_slice(&[MAP16, 0, keys]);
    }
}

#[inline]
fn is_one_value(bytes: &[u8]) -> bool {
    Reader::new(bytes).value().is_ok_and(|value| value.len() == bytes.len())
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn write_value(value: Value<'_>, out: &mut impl Sink) {
    match value {
        Value::Text(text) | Value::Number(text) => msgpack::write_text(text.as_bytes(), out),
        Value::Binary(bytes) if bytes.is_ascii() || str::from_utf8(bytes).is_ok() => {
            msgpack::write_text(bytes, out);
        }
        Value::Binary(bytes) => msgpack::write(Token::Bin(bytes), out),
        Value::Integer(number) => msgpack::write(Token::Uint(number), out),
        Value::Negative(number) => msgpack::write(Token::Int(number), out),
        Value::Float(number) => msgpack::write(Token::F64(number), out),
        Value::Bool(set) => msgpack::write(Token::Bool(set), out),
        Value::Nil | Value::Nested => msgpack::write(Token::Nil, out),
    }
}

/// Reads the envelope in `bytes` into an empty frame. `keep` turns a part of them into the payload.
pub fn read<'a, S>(
    bytes: &'a [u8],
    frame: &mut Frame<S>,
    keep: impl Fn(&'a [u8]) -> S::Payload,
) -> Result<(), Error>
where
    S: Storage<Text: From<&'a str>, Correlation: From<&'a [u8]>>,
{
    read_with(bytes, frame, keep, |string| str::from_utf8(string).ok().map(Into::into))
}

/// Like [`read`], where `text` turns a string into a field, unless it is not UTF-8.
pub fn read_with<'a, S>(
    bytes: &'a [u8],
    frame: &mut Frame<S>,
    keep: impl Fn(&'a [u8]) -> S::Payload,
    mut text: impl FnMut(&'a [u8]) -> Option<S::Text>,
) -> Result<(), Error>
where
    S: Storage<Text: From<&'a str>, Correlation: From<&'a [u8]>>,
{
    let mut fields = FrameReader::new(frame, Encoding::MsgPack);
    let mut reader = Reader::new(bytes);
    let Token::Map(keys) = reader.token()? else { return Err(Error::Invalid("the envelope is not a map")) };
    let entries = reader.clone();
    for _ in 0..keys {
        match read_key(&mut reader)? {
            b"body" => fields.set_payload(keep(reader.value()?))?,
            b"raw" => match reader.token()? {
                Token::Bin(payload) => fields.set_payload(keep(payload))?,
                _ => return Err(Error::Invalid("the envelope's `raw` is not bin")),
            },
            key => {
                // Firmware does without the shortcut, for the sake of its size.
                let mut after_string = reader.clone();
                if cfg!(not(target_os = "none"))
                    && let Some(string) = short_string(&mut after_string)
                    && fields.set_string(key, string, &mut text)?
                {
                    reader = after_string;
                } else {
                    fields.set(key, read_value(&mut reader)?)?;
                }
            }
        }
    }
    if !reader.rest().is_empty() {
        return Err(Error::Invalid("bytes follow the envelope"));
    }
    if fields.finish()? > 1 {
        check_keys(entries, keys)?;
    }
    Ok(())
}

/// A second pass, so that the usual envelope needs no memory for its keys.
#[cfg(not(target_os = "none"))]
#[cold]
#[inline(never)]
fn check_keys(mut entries: Reader<'_>, count: usize) -> Result<(), Error> {
    let mut keys = [&[][..]; MOST_KEYS];
    let keys = &mut keys[..count.min(MOST_KEYS)];
    for key in keys.iter_mut() {
        *key = read_key(&mut entries)?;
        entries.value()?;
    }
    super::check_unique(keys)
}

/// A list of the keys would take 2 KiB of the stack, so each is compared with those after it.
#[cfg(target_os = "none")]
fn check_keys(mut entries: Reader<'_>, count: usize) -> Result<(), Error> {
    for later in (0..count).rev() {
        let key = read_key(&mut entries)?;
        entries.value()?;
        let mut rest = entries.clone();
        for _ in 0..later {
            if read_key(&mut rest)? == key {
                return Err(Error::Invalid("a key of the envelope is repeated"));
            }
            rest.value()?;
        }
    }
    Ok(())
}

/// Nearly every key and value is a short string, which this takes without checking it for UTF-8.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn short_string<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let (string, rest) = match reader.rest() {
        [marker @ FIXSTR..NIL, rest @ ..] => rest.split_at_checked(usize::from(marker - FIXSTR))?,
        [STR8, len, rest @ ..] => rest.split_at_checked(usize::from(*len))?,
        _ => return None,
    };
    *reader = Reader::new(rest);
    Some(string)
}

#[inline]
fn read_key<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    if let Some(key) = short_string(reader) {
        return Ok(key);
    }
    match reader.token()? {
        Token::Str(key) => Ok(key.as_bytes()),
        _ => Err(Error::Invalid("a key of the envelope is not text")),
    }
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn read_value<'a>(reader: &mut Reader<'a>) -> Result<Value<'a>, Malformed> {
    let before = reader.clone();
    Ok(match reader.token()? {
        Token::Str(text) => Value::Text(text),
        Token::Uint(number) => Value::Integer(number),
        Token::Int(number) => Value::Negative(number),
        Token::Bin(bytes) => Value::Binary(bytes),
        Token::Bool(set) => Value::Bool(set),
        Token::Nil => Value::Nil,
        Token::F32(float) => from_float(float.into()),
        Token::F64(float) => from_float(float),
        Token::Ext(..) | Token::Array(_) | Token::Map(_) => {
            *reader = before;
            reader.value()?;
            Value::Nested
        }
    })
}

/// JavaScript writes a large integer, such as a timestamp, as a float.
fn from_float(float: f64) -> Value<'static> {
    msgpack::exact_integer(float).map_or(Value::Float(float), Value::Integer)
}
