//! MQTT 5 properties, read in place, and the AUTH packet, which rumqttc's codec gets wrong.

use bytes::{BufMut, BytesMut};

use super::error::EncodeError;
use super::packet::{AUTH, check_length, check_text, variable_integer};

pub(super) const PAYLOAD_FORMAT: u8 = 0x01;
pub(super) const MESSAGE_EXPIRY: u8 = 0x02;
pub(super) const CONTENT_TYPE: u8 = 0x03;
pub(super) const RESPONSE_TOPIC: u8 = 0x08;
pub(super) const CORRELATION_DATA: u8 = 0x09;
pub(super) const SUBSCRIPTION_IDENTIFIER: u8 = 0x0b;
const AUTHENTICATION_METHOD: u8 = 0x15;
pub(super) const AUTHENTICATION_DATA: u8 = 0x16;
pub(super) const SERVER_REFERENCE: u8 = 0x1c;
pub(super) const REASON_STRING: u8 = 0x1f;
pub(super) const TOPIC_ALIAS: u8 = 0x23;
pub(super) const USER_PROPERTY: u8 = 0x26;
const CONTINUE_AUTHENTICATION: u8 = 0x18;

pub(super) struct Property<'a> {
    pub(super) id: u8,
    /// Empty, except in a user property.
    pub(super) name: &'a [u8],
    /// Without its length.
    pub(super) value: &'a [u8],
}

/// Yields each property in these bytes, and `None` for one that cannot be read, which is then the last.
#[derive(Clone)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Reader<'a> {
    type Item = Option<Property<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&id, mut rest) = std::mem::take(&mut self.0).split_first()?;
        let mut name = &[][..];
        // The types are those of table 2-4 in the MQTT 5.0 specification.
        let value = match id {
            USER_PROPERTY => with_length(&mut rest).and_then(|key| {
                name = key;
                with_length(&mut rest)
            }),
            0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => rest.split_off(..1),
            0x13 | 0x21..=0x23 => rest.split_off(..2),
            0x02 | 0x11 | 0x18 | 0x27 => rest.split_off(..4),
            0x03 | 0x08 | 0x09 | 0x12 | 0x15 | 0x16 | 0x1a | 0x1c | 0x1f => with_length(&mut rest),
            SUBSCRIPTION_IDENTIFIER => {
                variable_integer(rest).ok().flatten().and_then(|(_, own)| rest.split_off(..own))
            }
            _ => None,
        };
        if value.is_some() {
            self.0 = rest;
        }
        Some(value.map(|value| Property { id, name, value }))
    }
}

/// The text or bytes of one property. `bytes` start with the length of all. Nothing past a fault is found.
pub(super) fn find(bytes: &[u8], wanted: u8) -> Option<&[u8]> {
    let (length, own) = variable_integer(bytes).ok()??;
    Some(Reader(bytes.get(own..own + length)?).flatten().find(|property| property.id == wanted)?.value)
}

#[inline]
pub(super) fn with_length<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
    rest.split_off(..usize::from(length))
}

/// An AUTH packet that answers a challenge.
pub(super) fn write_auth(method: &str, data: &[u8], out: &mut BytesMut) -> Result<(), EncodeError> {
    check_text("authentication method", method)?;
    check_length("authentication data", data.len())?;
    let mut properties = Vec::new();
    for (id, value) in [(AUTHENTICATION_METHOD, method.as_bytes()), (AUTHENTICATION_DATA, data)] {
        properties.put_u8(id);
        properties.put_u16(value.len() as u16);
        properties.put_slice(value);
    }
    let mut body = vec![CONTINUE_AUTHENTICATION];
    put_with_variable_length(&properties, &mut body);
    out.put_u8(AUTH);
    put_with_variable_length(&body, out);
    Ok(())
}

fn put_with_variable_length(bytes: &[u8], out: &mut impl BufMut) {
    put_variable_integer(bytes.len(), out);
    out.put_slice(bytes);
}

pub(super) fn put_variable_integer(mut value: usize, out: &mut impl BufMut) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

pub(super) fn variable_integer_size(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_is_found_behind_others_and_never_past_the_end() {
        let bytes =
            [20, 0x11, 0, 0, 0, 9, 0x26, 0, 1, b'k', 0, 1, b'v', 0x25, 0, 0x1f, 0, 3, b'w', b'h', b'y'];
        assert_eq!(find(&bytes, REASON_STRING), Some(&b"why"[..]));
        assert_eq!(find(&bytes, SERVER_REFERENCE), None);
        assert!((0..bytes.len()).all(|cut| find(&bytes[..cut], REASON_STRING).is_none()));
    }

    #[test]
    fn a_long_response_has_lengths_of_two_bytes() {
        let mut packet = BytesMut::new();
        write_auth("M", &[7; 200], &mut packet).unwrap();
        assert_eq!(packet[..13], [0xf0, 0xd2, 1, 0x18, 0xcf, 1, 0x15, 0, 1, b'M', 0x16, 0, 200]);
        assert_eq!(find(&packet[4..], AUTHENTICATION_DATA), Some(&[7; 200][..]));
    }
}
