//! A frame as an MQTT 5 PUBLISH, and back. The tests compare both directions with rumqttc's codec.

#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashSet;

use bytes::{BufMut, BytesMut};
use smol_str::SmolStr;

use super::error::EncodeError;
use super::layout::{Unreadable, check_topic};
use super::packet::{check_length, check_size, check_text};
use super::properties::{
    CONTENT_TYPE, CORRELATION_DATA, MESSAGE_EXPIRY, PAYLOAD_FORMAT, Property, RESPONSE_TOPIC,
    SUBSCRIPTION_IDENTIFIER, TOPIC_ALIAS, USER_PROPERTY, put_variable_integer, variable_integer_size,
};
use super::received::Received;
use crate::Encoding;
use crate::drops::DropReason;
use crate::frame::{Frame, Kind, RecentTexts};

const PUBLISH: u8 = 0x30;
const QOS_1: u8 = 0b0010;
const CONTROL_PREFIX: &[u8] = b"mr-";

/// Gives `$action!` each field that is a user property, but for the kind: its place, its name, and the field.
macro_rules! user_properties {
    ($action:ident) => {
        $action!(
            0 "mr-v" version, 1 "mr-src" source, 2 "mr-path" path, 3 "mr-method" method, 4 "mr-event" event, 5 "mr-code" code,
            6 "mr-ver" contract_version, 7 "mr-ttl" ttl, 8 "mr-idem" idempotency_key, 9 "mr-fence" fence,
            10 "mr-deferred" deferred, 11 "mr-outcome" outcome, 12 "mr-seq" seq, 13 "mr-epoch" epoch, 14 "mr-nonce" nonce,
            15 "mr-ts" timestamp, 16 "mr-sig" signature, 17 "traceparent" traceparent
        )
    };
}

const KIND: &str = "mr-kind";
const KIND_PLACE: u32 = 18;

/// With an `id` it is at QoS 1. `out` is left as it was after an error. `properties` is only room to work in.
pub(super) fn write(
    frame: &Frame,
    id: Option<u16>,
    largest: usize,
    properties: &mut Vec<u8>,
    out: &mut BytesMut,
) -> Result<(), EncodeError> {
    let Frame { topic, payload, .. } = frame;
    properties.clear();
    write_properties(frame, properties)?;
    check_topic("topic", topic)?;
    let id = id.map(u16::to_be_bytes);
    let id = id.as_ref().map_or(&[][..], |id| id);
    let length = 2
        + topic.len()
        + id.len()
        + variable_integer_size(properties.len())
        + properties.len()
        + payload.len();
    check_size(1 + variable_integer_size(length) + length, largest)?;
    out.put_u8(if id.is_empty() { PUBLISH } else { PUBLISH | QOS_1 });
    put_variable_integer(length, out);
    out.put_u16(topic.len() as u16);
    out.put_slice(topic.as_bytes());
    out.put_slice(id);
    put_variable_integer(properties.len(), out);
    out.put_slice(properties);
    out.put_slice(payload);
    Ok(())
}

fn write_properties(frame: &Frame, out: &mut Vec<u8>) -> Result<(), EncodeError> {
    let Frame { response_topic, correlation, content_type, expiry, kind, payload, .. } = frame;
    // A broker may check this claim, and a relayed payload can be anything.
    let is_text = frame.encoding() == Some(Encoding::Json) && str::from_utf8(payload).is_ok();
    out.extend_from_slice(&[PAYLOAD_FORMAT, is_text.into()]);
    if let Some(seconds) = expiry {
        out.push(MESSAGE_EXPIRY);
        out.extend_from_slice(&seconds.to_be_bytes());
    }
    if !response_topic.is_empty() {
        check_topic("response topic", response_topic)?;
    }
    check_length("correlation", correlation.len())?;
    check_text("content type", content_type)?;
    let values = [
        (RESPONSE_TOPIC, response_topic.as_bytes()),
        (CORRELATION_DATA, correlation),
        (CONTENT_TYPE, content_type.as_bytes()),
    ];
    for (id, value) in values.into_iter().filter(|(_, value)| !value.is_empty()) {
        out.push(id);
        put_with_length(value, out);
    }
    put_user_property(KIND, kind.as_str(), out);
    // Written out rather than looped over, so that each name is a constant in the code that writes it.
    macro_rules! put {
        ($($place:literal $name:literal $field:ident),*) => {{
            // Without `..`, so that a new field cannot be forgotten.
            let Frame { topic: _, response_topic: _, correlation: _, content_type: _, expiry: _, kind: _, payload: _, $($field),* } = frame;
            $(if !$field.is_empty() {
                check_text($name, $field)?;
                put_user_property($name, $field, out);
            })*
        }};
    }
    user_properties!(put);
    Ok(())
}

#[inline(always)]
fn put_user_property(name: &str, value: &str, out: &mut Vec<u8>) {
    out.push(USER_PROPERTY);
    put_with_length(name.as_bytes(), out);
    put_with_length(value.as_bytes(), out);
}

#[inline(always)]
fn put_with_length(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}

pub(crate) fn to_frame(topic: &str, publish: &Received) -> Result<Box<Frame>, Unreadable> {
    let mut frame = Box::<Frame>::default();
    RecentTexts::with(|recent| {
        frame.topic = recent.text(topic.as_bytes()).unwrap_or_default();
        read_properties(publish, &mut frame, recent)
    })
    .map_err(|cause| {
        let source = publish.properties().flatten().find(|property| property.name == b"mr-src");
        let source = String::from_utf8_lossy(source.map_or(&[], |property| property.value));
        Unreadable::new(&source, DropReason::Malformed.because(cause))
    })?;
    frame.payload = publish.keep_payload();
    Ok(frame)
}

fn read_properties(publish: &Received, frame: &mut Frame, recent: &mut RecentTexts) -> Result<(), String> {
    let mut kind = &[][..];
    let mut seen = 0_u32;
    let mut unknown = None;
    for property in publish.properties() {
        let Property { id, name, value } = property.ok_or("its properties cannot be read")?;
        let mut set = |field: &mut SmolStr| {
            recent.text(value).map(|text| *field = text).ok_or("a property is not UTF-8")
        };
        match id {
            USER_PROPERTY => {
                let place = match user_field(frame, name) {
                    Some((place, field)) => set(field).map(|()| Some(place))?,
                    None if name == KIND.as_bytes() => {
                        kind = value;
                        Some(KIND_PLACE)
                    }
                    None if str::from_utf8(name).and(str::from_utf8(value)).is_ok() => None,
                    None => return Err("a property is not UTF-8".to_owned()),
                };
                let is_repeated = match place {
                    Some(place) => {
                        let was_seen = seen & 1 << place != 0;
                        seen |= 1 << place;
                        was_seen
                    }
                    None => !unknown.get_or_insert_with(HashSet::new).insert(name),
                };
                if is_repeated && name.starts_with(CONTROL_PREFIX) {
                    return Err(format!("it has the property {:?} twice", String::from_utf8_lossy(name)));
                }
            }
            RESPONSE_TOPIC => set(&mut frame.response_topic)?,
            CONTENT_TYPE => set(&mut frame.content_type)?,
            CORRELATION_DATA => frame.correlation = value.into(),
            MESSAGE_EXPIRY => frame.expiry = value.try_into().ok().map(u32::from_be_bytes),
            PAYLOAD_FORMAT | SUBSCRIPTION_IDENTIFIER | TOPIC_ALIAS => {}
            _ => return Err(format!("a PUBLISH cannot have the property {id:#04x}")),
        }
    }
    let known = Kind::ALL.into_iter().find(|known| known.as_str().as_bytes() == kind);
    frame.kind = known
        .ok_or_else(|| format!("its mr-kind, {:?}, is not a kind of frame", String::from_utf8_lossy(kind)))?;
    Ok(())
}

#[inline(always)]
fn user_field<'a>(frame: &'a mut Frame, name: &[u8]) -> Option<(u32, &'a mut SmolStr)> {
    macro_rules! find {
        ($($place:literal $name:literal $field:ident),*) => {{
            $(if name == $name.as_bytes() {
                return Some(($place, &mut frame.$field));
            })*
        }};
    }
    user_properties!(find);
    None
}
