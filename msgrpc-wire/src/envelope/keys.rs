//! The keys of an envelope, and the values that each may have.

use super::Topic;
use crate::frame::{Frame, Kind, Storage, plain_integer};
use crate::{Encoding, Error};

/// Unknown keys are compared to find repeats, so their number is bounded.
pub const MOST_UNKNOWN_KEYS: usize = 256;

/// The value of any key but `body` and `raw`.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// The same as no value.
    Nil,
    /// True or false.
    Bool(bool),
    /// A whole number of zero or more.
    Integer(u64),
    /// A whole number below zero.
    Negative(i64),
    /// Any other number.
    Float(f64),
    /// A JSON number that is no plain integer, as it was written.
    Number(&'a str),
    /// Text.
    Text(&'a str),
    /// It is written as text if it is UTF-8.
    Binary(&'a [u8]),
    /// An array, a map or an extension.
    Nested,
}

/// Passes each key that `frame` needs to `put`, and returns the payload, which goes last.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn write_head<S: Storage>(
    frame: &Frame<S>,
    encoding: Encoding,
    place: Topic,
    mut put: impl FnMut(&'static str, Value<'_>),
) -> &[u8] {
    let Frame {
        topic,
        response_topic,
        correlation,
        content_type,
        expiry,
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
        signature,
        traceparent,
        payload,
    } = frame;
    put("kind", Value::Text(kind.as_str()));
    // Written out rather than looped over, so that each key is a constant in the code that writes it.
    macro_rules! put_unless_empty {
        ($value:expr; $($key:literal: $text:ident),*) => {$(
            if !$text.is_empty() {
                put($key, $value($text));
            }
        )*};
    }
    let number = |text| plain_integer(text).map_or(Value::Text(text), Value::Integer);
    put_unless_empty!(number; "v": version, "ttl": ttl, "seq": seq, "ts": timestamp);
    put_unless_empty!(Value::Text;
        "src": source, "path": path, "method": method, "event": event, "code": code, "ver": contract_version,
        "idem": idempotency_key, "fence": fence, "outcome": outcome, "epoch": epoch, "nonce": nonce,
        "sig": signature, "reply": response_topic, "traceparent": traceparent
    );
    if !deferred.is_empty() {
        put("deferred", if &**deferred == "1" { Value::Bool(true) } else { Value::Text(deferred) });
    }
    if !correlation.is_empty() {
        put("corr", Value::Binary(correlation));
    }
    if let Some(seconds) = *expiry {
        put("expiry", Value::Integer(seconds.into()));
    }
    if place == Topic::Inside && !topic.is_empty() {
        put("to", Value::Text(topic));
    }
    if &**content_type != encoding.content_type() {
        put("ct", Value::Text(content_type));
    }
    payload
}

/// The places in `FrameReader::seen` that are asked about. `body` and `raw` share one, so they exclude each other.
const KIND: u32 = 0;
const PAYLOAD: u32 = 1;

/// Where a key's value goes.
enum Field<'f, T> {
    Kind,
    Text(&'f mut T),
    Number(&'f mut T),
    Deferred,
    Correlation,
    Expiry,
}

/// Fills in a frame, key by key.
#[derive(Debug)]
pub struct FrameReader<'f, S: Storage> {
    frame: &'f mut Frame<S>,
    seen: u32,
    unknown_keys: usize,
}

impl<'f, S: Storage> FrameReader<'f, S> {
    /// `frame` must be empty.
    #[inline]
    pub fn new(frame: &'f mut Frame<S>, encoding: Encoding) -> Self {
        frame.content_type = S::literal(encoding.content_type());
        Self { frame, seen: 0, unknown_keys: 0 }
    }

    /// Returns false for an unknown key. The caller passes all of those to [`check_unique`].
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn set<'a>(&mut self, key: &[u8], value: Value<'a>) -> Result<bool, Error>
    where
        S::Text: From<&'a str>,
        S::Correlation: From<&'a [u8]>,
    {
        let Some((place, field)) = field_of(self.frame, key) else { return self.count_unknown() };
        let stored = match field {
            Field::Kind => as_text(value).and_then(Kind::parse).map(|kind| self.frame.kind = kind),
            Field::Text(field) => as_text(value).map(|text| *field = text.into()),
            Field::Number(field) => as_number::<S>(value).map(|text| *field = text),
            Field::Deferred => as_flag(value).map(|flag| self.frame.deferred = flag.into()),
            Field::Correlation => as_bytes(value).map(|bytes| self.frame.correlation = bytes.into()),
            Field::Expiry => as_seconds(value).map(|seconds| self.frame.expiry = seconds),
        };
        stored.ok_or_else(|| about(key, "has a value that it cannot take"))?;
        self.mark(place, key).map(|()| true)
    }

    /// Like [`set`](Self::set) for a string that has not been checked for UTF-8, which `text` does. Returns false, and
    /// changes nothing, wherever `set` has more to do.
    #[inline(always)]
    pub fn set_string<'a>(
        &mut self,
        key: &[u8],
        string: &'a [u8],
        text: impl FnOnce(&'a [u8]) -> Option<S::Text>,
    ) -> Result<bool, Error>
    where
        S::Correlation: From<&'a [u8]>,
    {
        let Some((place, field)) = field_of(self.frame, key) else { return Ok(false) };
        let stored = match (field, string) {
            (Field::Text(field), _) => text(string).map(|text| *field = text),
            (Field::Kind, _) => [Kind::Call, Kind::Result]
                .into_iter()
                .find(|kind| kind.as_str().as_bytes() == string)
                .map(|kind| self.frame.kind = kind),
            (Field::Correlation, _) => string.is_ascii().then(|| self.frame.correlation = string.into()),
            _ => None,
        };
        stored.map_or(Ok(false), |()| self.mark(place, key).map(|()| true))
    }

    /// Sets the payload, from `body` or `raw`.
    #[inline]
    pub fn set_payload(&mut self, payload: S::Payload) -> Result<(), Error> {
        self.frame.payload = payload;
        self.mark(PAYLOAD, b"body")
    }

    /// Checks that the frame is whole, and returns how many keys were unknown.
    #[inline]
    pub fn finish(self) -> Result<usize, Error> {
        if self.seen & 1 << KIND == 0 {
            return Err(Error::Invalid("the envelope has no `kind`"));
        }
        Ok(self.unknown_keys)
    }

    #[inline]
    fn mark(&mut self, place: u32, key: &[u8]) -> Result<(), Error> {
        if self.seen & 1 << place != 0 {
            return Err(about(key, "is repeated"));
        }
        self.seen |= 1 << place;
        Ok(())
    }

    #[cold]
    fn count_unknown(&mut self) -> Result<bool, Error> {
        self.unknown_keys += 1;
        if self.unknown_keys > MOST_UNKNOWN_KEYS {
            return Err(Error::Invalid("the envelope has more than 256 unknown keys"));
        }
        Ok(false)
    }
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn field_of<'f, S: Storage>(frame: &'f mut Frame<S>, key: &[u8]) -> Option<(u32, Field<'f, S::Text>)> {
    Some(match key {
        b"kind" => (KIND, Field::Kind),
        b"src" => (2, Field::Text(&mut frame.source)),
        b"path" => (3, Field::Text(&mut frame.path)),
        b"method" => (4, Field::Text(&mut frame.method)),
        b"event" => (5, Field::Text(&mut frame.event)),
        b"code" => (6, Field::Text(&mut frame.code)),
        b"ver" => (7, Field::Text(&mut frame.contract_version)),
        b"idem" => (8, Field::Text(&mut frame.idempotency_key)),
        b"fence" => (9, Field::Text(&mut frame.fence)),
        b"outcome" => (10, Field::Text(&mut frame.outcome)),
        b"epoch" => (11, Field::Text(&mut frame.epoch)),
        b"nonce" => (12, Field::Text(&mut frame.nonce)),
        b"sig" => (13, Field::Text(&mut frame.signature)),
        b"reply" => (14, Field::Text(&mut frame.response_topic)),
        b"to" => (15, Field::Text(&mut frame.topic)),
        b"ct" => (16, Field::Text(&mut frame.content_type)),
        b"traceparent" => (17, Field::Text(&mut frame.traceparent)),
        b"v" => (18, Field::Number(&mut frame.version)),
        b"ttl" => (19, Field::Number(&mut frame.ttl)),
        b"seq" => (20, Field::Number(&mut frame.seq)),
        b"ts" => (21, Field::Number(&mut frame.timestamp)),
        b"deferred" => (22, Field::Deferred),
        b"corr" => (23, Field::Correlation),
        b"expiry" => (24, Field::Expiry),
        _ => return None,
    })
}

/// Fails if a key is repeated. It sorts them.
pub fn check_unique<K: AsRef<[u8]> + Ord>(keys: &mut [K]) -> Result<(), Error> {
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(about(pair[0].as_ref(), "is repeated")),
        None => Ok(()),
    }
}

#[cold]
fn about(key: &[u8], fault: &str) -> Error {
    let key = key[..key.len().min(64)].escape_ascii();
    Error::invalid(
        "a key of the envelope is repeated or unfit",
        format_args!("the envelope's key \"{key}\" {fault}"),
    )
}

#[inline]
fn as_text(value: Value<'_>) -> Option<&str> {
    match value {
        Value::Text(text) => Some(text),
        Value::Nil => Some(""),
        _ => None,
    }
}

/// A number that is not a plain integer is kept, so that the server can answer that it is wrong.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn as_number<'a, S: Storage<Text: From<&'a str>>>(value: Value<'a>) -> Option<S::Text> {
    match value {
        Value::Integer(number) => Some(S::integer(number)),
        Value::Negative(number) => Some(S::other_number(number)),
        Value::Float(number) => Some(S::other_number(number)),
        Value::Number(text) => Some(text.into()),
        _ => as_text(value).map(Into::into),
    }
}

fn as_flag(value: Value<'_>) -> Option<&str> {
    match value {
        Value::Bool(set) => Some(if set { "1" } else { "" }),
        _ => as_text(value),
    }
}

fn as_bytes(value: Value<'_>) -> Option<&[u8]> {
    match value {
        Value::Binary(bytes) => Some(bytes),
        _ => as_text(value).map(str::as_bytes),
    }
}

fn as_seconds(value: Value<'_>) -> Option<Option<u32>> {
    match value {
        Value::Integer(seconds) => Some(Some(u32::try_from(seconds).unwrap_or(u32::MAX))),
        Value::Nil => Some(None),
        _ => None,
    }
}
