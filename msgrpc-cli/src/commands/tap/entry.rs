//! One thing that the tap heard, as named fields that are then written as JSON or for people.

use std::time::SystemTime;

use msgrpc::Value;
use msgrpc::tap::{ObservedFrame, Verdict};

use super::pairing::Paired;
use super::payload;
use crate::skew::Skew;

/// What is shown of any one field, for people.
const MAX_CHARS: usize = 200;

pub struct Entry {
    time: SystemTime,
    kind: &'static str,
    fields: Vec<(&'static str, Value)>,
}

impl Entry {
    pub fn frame(frame: &ObservedFrame, request: Option<Paired>) -> Self {
        let kind = if frame.is_deferred() { "receipt" } else { frame.kind() };
        let request = request.as_ref();
        let mut payload = payload::decode(frame.payload(), frame.encoding());
        let is_builtin = request.map(|it| it.path.as_str()).or(frame.path()) == Some("msgrpc");
        let method = request.map(|it| it.method.as_str()).or(frame.method());
        let is_stream = is_builtin && method.is_some_and(|method| method.starts_with("stream"));
        let opened = payload
            .as_ref()
            .ok()
            .filter(|_| frame.is_deferred())
            .and_then(|it| it.get("stream").or(it.get("input")));
        let stream = match payload.as_ref().ok().and_then(Value::as_array) {
            Some([id, ..]) if is_stream => Some(id.clone()),
            _ => opened.and_then(|stream| stream.get("id")).cloned(),
        };
        let batch = payload.as_mut().ok().filter(|_| is_stream).and_then(take_batch);
        let entry = Self { time: SystemTime::now() - frame.heard_at().elapsed(), ..Self::new(kind) };
        let signed_at = frame.timestamp();
        let skew = signed_at.map(|time| Skew::between(time, entry.time)).filter(Skew::is_stale);
        let ts = signed_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        entry
            .with("from", Some(frame.source()))
            .with("to", frame.target())
            .with("topic", frame.target().is_none().then(|| frame.topic()))
            .with("path", request.map(|it| it.path.as_str()).or(frame.path()))
            .with("method", request.map(|it| it.method.as_str()).or(frame.method()))
            .with("event", frame.event())
            .with("elapsedMs", request.map(|it| it.elapsed.as_micros() as f64 / 1000.0))
            .with("code", frame.code())
            .with("outcome", frame.outcome())
            .with("stream", stream)
            .with("batch", batch)
            .with("ttl", frame.ttl())
            .with("key", frame.idempotency_key())
            .with("fence", frame.fence())
            .with("seq", frame.seq())
            .with("epoch", frame.epoch())
            .with("retained", frame.is_retained().then_some(true))
            .with("ts", ts.map(|since_1970| since_1970.as_millis() as u64))
            .with("skewSeconds", skew.map(|skew| skew.seconds()))
            .with("signature", frame.verdict().map(verdict))
            .with("correlation", Some(frame.correlation()).filter(|it| !it.is_empty()).map(text_or_hex))
            .with("unreadable", payload.as_ref().err().cloned())
            .with("payload", payload.ok())
    }

    pub fn presence(peer: &str, online: bool, retained: bool) -> Self {
        let kind = if online { "online" } else { "offline" };
        Self::new(kind).with("from", Some(peer)).with("retained", retained.then_some(true))
    }

    pub fn undecodable(topic: &str, cause: &str) -> Self {
        Self::new("undecodable").with("topic", Some(topic)).with("cause", Some(cause))
    }

    pub fn skipped(count: u64) -> Self {
        Self::new("skipped").with("count", Some(count))
    }

    pub fn disconnected(cause: &str) -> Self {
        Self::new("disconnected").with("cause", Some(cause))
    }

    fn new(kind: &'static str) -> Self {
        Self { time: SystemTime::now(), kind, fields: Vec::new() }
    }

    fn with(mut self, name: &'static str, value: Option<impl Into<Value>>) -> Self {
        self.fields.extend(value.map(|value| (name, value.into())));
        self
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        let at = self.fields.iter().position(|(field, _)| *field == name)?;
        Some(self.fields.remove(at).1)
    }

    pub fn into_json(self) -> String {
        let time = humantime::format_rfc3339_micros(self.time).to_string();
        let head = [("time", time.into()), ("kind", self.kind.into())];
        head.into_iter().chain(self.fields).collect::<Value>().to_string()
    }

    /// `TIME KIND FROM -> TO PATH.NAME ELAPSED FIELD=VALUE... PAYLOAD`, less whatever the entry lacks.
    pub fn into_text(mut self) -> String {
        let time = humantime::format_rfc3339_millis(self.time).to_string();
        let time_of_day = time.split(['T', 'Z']).nth(1).unwrap_or_default();
        let mut parts = vec![format!("{time_of_day} {:<9}", self.kind)];
        parts.extend(self.take("from").map(word));
        parts.extend(self.take("to").map(|to| format!("-> {}", word(to))));
        let member = ["path", "method", "event"].into_iter().filter_map(|name| self.take(name)).map(word);
        parts.extend(member.reduce(|path, name| format!("{path}.{name}")));
        parts.extend(self.take("elapsedMs").and_then(|ms| ms.as_f64()).map(|ms| format!("{ms:.1}ms")));
        // Pairing has done the correlation's work.
        self.take("correlation");
        let payload = self.take("payload");
        parts.extend(self.fields.into_iter().map(|(name, value)| format!("{name}={}", word(value))));
        parts.extend(payload.map(|payload| truncated(payload.to_string())));
        parts.join(" ")
    }
}

/// Takes the items out of a stream's batch, since they would drown everything else, and says what they were.
fn take_batch(payload: &mut Value) -> Option<String> {
    let batch = match payload {
        Value::Array(arguments) => arguments.last_mut()?,
        answer => answer,
    };
    let Value::Map(fields) = batch else { return None };
    let (_, items) = fields.remove(fields.iter().position(|(key, _)| key == "items")?);
    Some(match items.as_array()? {
        [Value::Bytes(bytes)] => format!("{}B", bytes.len()),
        items => items.len().to_string(),
    })
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Valid => "valid",
        Verdict::UnknownSigner => "unknown-signer",
        Verdict::Unsigned => "missing",
        _ => "invalid",
    }
}

fn text_or_hex(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| hex::encode(bytes), str::to_owned)
}

/// Anything but a plain word is quoted, so that a name cannot pass for another field, such as `signature=valid`.
fn word(value: Value) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_./:".contains(character);
    truncated(match value {
        Value::String(text) if !text.is_empty() && text.chars().all(is_plain) => text,
        other => other.to_string(),
    })
}

fn truncated(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
        let left_out = text.len() - end;
        text.replace_range(end.., &format!("...(+{left_out} bytes)"));
    }
    text
}
