//! The packets that a client sends and receives, in both versions of MQTT, over rumqttc's codec.
//!
//! Acknowledgements and DISCONNECT are read here, since the codec refuses reason codes and short forms that
//! brokers do send. For speed, `received` reads every PUBLISH, and `mapping` writes those of frames.

use bytes::{BufMut, Bytes, BytesMut};
use msgrpc_wire::ascii;
use rumqttc::mqttbytes::{self as old, v4};
use rumqttc::v5::mqttbytes::v5;
use rumqttc::v5::mqttbytes::v5::RetainForwardRule::{Never, OnEverySubscribe};
pub(crate) use rumqttc::v5::mqttbytes::{QoS, v5::Publish};

use super::error::{ConnectionError, EncodeError};
use super::login::Login;
use super::properties::{self, AUTHENTICATION_DATA};
use super::reason::{Reason, Remarks};
use super::received::Received;
use crate::drops::Dropped;
use crate::net::address::Credentials;

pub(super) const CONNACK: u8 = 0x20;
pub(super) const AUTH: u8 = 0xf0;
pub(super) const PINGREQ: [u8; 2] = [0xc0, 0];
pub(super) const DISCONNECT: [u8; 2] = [0xe0, 0];
/// It sets the Session Expiry Interval to zero.
pub(super) const DISCONNECT_AND_END_SESSION: [u8; 9] = [0xe0, 7, 0, 5, 0x11, 0, 0, 0, 0];
/// The longest that MQTT's length field can say.
pub(super) const LARGEST_PACKET: usize = 268_435_455;
/// Publishes that the broker may send ahead of their acknowledgements.
pub(super) const RECEIVE_MAXIMUM: u16 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V5,
    V311,
}

/// What a client says about itself as it connects.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConnectParams {
    pub(crate) client_id: String,
    /// Seconds. Zero also asks for a clean start.
    pub(crate) session_expiry: u32,
    pub(crate) will: Option<Publish>,
    /// The largest payload that is read.
    pub(crate) frame_bytes: usize,
}

/// What a broker's CONNACK allows.
#[derive(Clone, Debug)]
pub(crate) struct ConnAck {
    pub(super) session_present: bool,
    pub(super) receive_maximum: u16,
    pub(super) largest_packet: usize,
    pub(super) acknowledges: bool,
    pub(super) shares: bool,
    pub(super) retains: bool,
    pub(super) has_wildcards: bool,
    pub(super) keep_alive: Option<u16>,
    pub(super) session_expiry: Option<u32>,
    pub(super) authentication_data: Option<Vec<u8>>,
}

impl Default for ConnAck {
    fn default() -> Self {
        Self {
            session_present: false,
            receive_maximum: u16::MAX,
            largest_packet: LARGEST_PACKET,
            acknowledges: true,
            shares: true,
            retains: true,
            has_wildcards: true,
            keep_alive: None,
            session_expiry: None,
            authentication_data: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Subscription {
    pub(crate) filter: String,
    pub(crate) qos: QoS,
    pub(crate) wants_retained: bool,
    /// Whether a refusal is an error.
    pub(crate) is_required: bool,
}

#[derive(Debug)]
pub(crate) enum Incoming {
    ConnAck(ConnAck),
    /// With its packet id, unless it came at QoS 0. One that cannot be read must still be acknowledged.
    Publish(Option<u16>, Result<Received, Dropped>),
    /// A PUBACK, SUBACK or UNSUBACK: the packet id and the reason codes, of which a plain success may have none.
    Ack(u16, Bytes, Remarks),
    /// An AUTH packet's data.
    Challenge(Vec<u8>),
    Pong,
}

pub(super) fn is_publish(first_byte: u8) -> bool {
    first_byte >> 4 == 3
}

/// The packet id in the start of a publish's body. The outer `None` asks for more bytes.
pub(super) fn publish_id(first_byte: u8, body: &[u8]) -> Option<Option<u16>> {
    if first_byte & 0b110 == 0 {
        return Some(None);
    }
    let (length, rest) = body.split_first_chunk()?;
    let id = rest.get(usize::from(u16::from_be_bytes(*length))..)?.first_chunk()?;
    Some(Some(u16::from_be_bytes(*id)))
}

/// MQTT's variable-length integer, and the bytes that it takes. `None` asks for more bytes.
pub(super) fn variable_integer(bytes: &[u8]) -> Result<Option<(usize, usize)>, ConnectionError> {
    let Some(last) = bytes.iter().take(4).position(|byte| byte & 0x80 == 0) else {
        return if bytes.len() < 4 { Ok(None) } else { Err(not_mqtt("a length of more than four bytes")) };
    };
    let value = bytes[..=last].iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f));
    Ok(Some((value, last + 1)))
}

pub(super) fn not_mqtt(what: impl std::fmt::Display) -> ConnectionError {
    ConnectionError::Protocol(what.to_string())
}

/// Why a broker would end the connection over this string, if it would.
pub(super) fn check_text(what: &'static str, text: &str) -> Result<(), EncodeError> {
    check_length(what, text.len())?;
    let is_noncharacter = |c: char| matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe;
    if ascii::all_within(text.as_bytes(), b' '..=b'~') {
        return Ok(());
    }
    match text.chars().find(|&c| c.is_control() || is_noncharacter(c)) {
        Some(c) => Err(EncodeError::Character(what, c)),
        None => Ok(()),
    }
}

pub(super) fn check_size(size: usize, largest: usize) -> Result<(), EncodeError> {
    match largest {
        _ if size <= largest => Ok(()),
        LARGEST_PACKET => Err(EncodeError::OverProtocolLimit(size)),
        limit => Err(EncodeError::OverBrokerLimit { size, limit }),
    }
}

#[inline]
pub(super) fn check_length(what: &'static str, length: usize) -> Result<(), EncodeError> {
    if length > u16::MAX.into() {
        return Err(EncodeError::FieldTooLong(what, length));
    }
    Ok(())
}

impl Version {
    /// Reads one whole packet, whose fixed header takes `header` bytes. An error ends the connection.
    pub(super) fn read(self, packet: Bytes, header: usize) -> Result<Incoming, ConnectionError> {
        let first = packet[0];
        let body = &packet[header..];
        match (first, body) {
            _ if is_publish(first) && first & 0b100 == 0 => {
                let id = publish_id(first, body).ok_or_else(|| not_mqtt("a PUBLISH that is cut short"))?;
                Ok(Incoming::Publish(id.filter(|&id| id != 0), Received::read(self, packet, header)))
            }
            (0x40, &[high, low]) => {
                Ok(Incoming::Ack(u16::from_be_bytes([high, low]), Bytes::new(), Remarks::default()))
            }
            (0x40, &[high, low, _, ref rest @ ..]) => {
                let code = packet.slice(header + 2..header + 3);
                Ok(Incoming::Ack(u16::from_be_bytes([high, low]), code, Remarks::read(rest)))
            }
            (0x90 | 0xb0, &[high, low, ref rest @ ..]) => {
                let properties = match self {
                    Self::V5 => variable_integer(rest)?.map_or(0, |(length, own)| length + own),
                    Self::V311 => 0,
                };
                let codes = rest.get(properties..).ok_or_else(|| not_mqtt("a SUBACK that is cut short"))?;
                Ok(Incoming::Ack(
                    u16::from_be_bytes([high, low]),
                    packet.slice_ref(codes),
                    Remarks::read(&rest[..properties]),
                ))
            }
            (0xd0, []) => Ok(Incoming::Pong),
            (CONNACK, &[flags, 0]) => {
                Ok(Incoming::ConnAck(ConnAck { session_present: flags & 1 == 1, ..ConnAck::default() }))
            }
            (CONNACK, [_, 0, ..]) => read_connack(packet, header).map(Incoming::ConnAck),
            (CONNACK, [_, rest @ ..]) if !rest.is_empty() => {
                Err(ConnectionError::Refused(read_reason(rest), self))
            }
            (0xe0, _) => Err(ConnectionError::Disconnected(read_reason(body))),
            (AUTH, [_, rest @ ..]) => Ok(Incoming::Challenge(
                properties::find(rest, AUTHENTICATION_DATA).unwrap_or_default().to_vec(),
            )),
            _ => Err(not_mqtt(format_args!("an unexpected packet ({first:#04x})"))),
        }
    }

    /// `largest_packet` asks the broker to discard what is larger.
    pub(super) fn connect(
        self,
        params: &ConnectParams,
        keep_alive: u16,
        login: &Login,
        largest_packet: Option<u32>,
        out: &mut BytesMut,
    ) -> Result<(), EncodeError> {
        let ConnectParams { client_id, session_expiry, will, frame_bytes: _ } = params.clone();
        let credentials = login.credentials.as_ref();
        check_text("client id", &client_id)?;
        if let Some(Credentials { username, password }) = credentials {
            check_text("user name", username)?;
            check_length("password", password.len())?;
        }
        if self == Self::V311 {
            let mut connect = v4::Connect::new(client_id);
            connect.keep_alive = keep_alive;
            connect.login = credentials.map(|it| v4::Login::new(&it.username, &it.password));
            connect.last_will = will.map(|will| {
                v4::LastWill::new(
                    String::from_utf8_lossy(&will.topic),
                    will.payload,
                    old_qos(will.qos),
                    will.retain,
                )
            });
            return written(connect.write(out));
        }
        let (method, data) = login.authentication.clone().unzip();
        check_text("authentication method", method.as_deref().unwrap_or_default())?;
        check_length("authentication data", data.as_ref().map_or(0, Vec::len))?;
        let properties = v5::ConnectProperties {
            authentication_method: method,
            authentication_data: data.map(Bytes::from),
            session_expiry_interval: Some(session_expiry),
            receive_maximum: Some(RECEIVE_MAXIMUM),
            max_packet_size: largest_packet,
            ..v5::ConnectProperties::new()
        };
        let will = will.map(|Publish { topic, payload, qos, retain, .. }| v5::LastWill {
            topic,
            message: payload,
            qos,
            retain,
            properties: None,
        });
        let login = credentials.map(|it| v5::Login::new(&it.username, &it.password));
        let connect = v5::Connect {
            keep_alive,
            client_id,
            clean_start: session_expiry == 0,
            properties: Some(properties),
        };
        written(connect.write(&will, &login, out))
    }

    /// Leaves `out` as it was if the packet would be larger than `largest`.
    pub(super) fn publish(
        self,
        publish: Publish,
        largest: usize,
        out: &mut BytesMut,
    ) -> Result<(), EncodeError> {
        let fits = |size| check_size(size, largest);
        if self == Self::V5 {
            return fits(publish.size()).and_then(|()| written(publish.write(out)));
        }
        let Publish { dup, qos, retain, topic, pkid, payload, properties: _ } = publish;
        let topic = String::from_utf8_lossy(&topic).into_owned();
        let publish = v4::Publish { dup, qos: old_qos(qos), retain, topic, pkid, payload };
        fits(publish.size()).and_then(|()| written(publish.write(out)))
    }

    pub(super) fn subscribe(
        self,
        pkid: u16,
        all: &[Subscription],
        out: &mut BytesMut,
    ) -> Result<(), EncodeError> {
        all.iter().try_for_each(|it| check_text("topic", &it.filter))?;
        if self == Self::V311 {
            let filters = all.iter().map(|it| v4::SubscribeFilter::new(it.filter.clone(), old_qos(it.qos)));
            return written(v4::Subscribe { pkid, filters: filters.collect() }.write(out));
        }
        let filters = all.iter().map(|it| v5::Filter {
            retain_forward_rule: if it.wants_retained { OnEverySubscribe } else { Never },
            ..v5::Filter::new(&it.filter, it.qos)
        });
        written(v5::Subscribe { pkid, filters: filters.collect(), properties: None }.write(out))
    }

    pub(super) fn unsubscribe(
        self,
        pkid: u16,
        filters: Vec<String>,
        out: &mut BytesMut,
    ) -> Result<(), EncodeError> {
        match self {
            Self::V311 => written(v4::Unsubscribe { pkid, topics: filters }.write(out)),
            Self::V5 => written(v5::Unsubscribe { pkid, filters, properties: None }.write(out)),
        }
    }
}

/// A code and its properties, either of which may be left out.
fn read_reason(bytes: &[u8]) -> Reason {
    let (&code, properties) = bytes.split_first().unwrap_or((&0, &[]));
    Reason { code, remarks: Remarks::read(properties) }
}

pub(super) fn acknowledge(id: u16, out: &mut BytesMut) {
    let [high, low] = id.to_be_bytes();
    out.put_slice(&[0x40, 2, high, low]);
}

fn read_connack(packet: Bytes, header: usize) -> Result<ConnAck, ConnectionError> {
    let header = v5::FixedHeader::new(CONNACK, header - 1, packet.len() - header);
    let connack =
        v5::ConnAck::read(header, packet).map_err(|error| not_mqtt(format_args!("its CONNACK: {error}")))?;
    let unlimited = ConnAck { session_present: connack.session_present, ..ConnAck::default() };
    let Some(limits) = connack.properties else { return Ok(unlimited) };
    Ok(ConnAck {
        receive_maximum: limits.receive_max.unwrap_or(u16::MAX).max(1),
        largest_packet: limits
            .max_packet_size
            .map_or(LARGEST_PACKET, |size| LARGEST_PACKET.min(size as usize)),
        acknowledges: limits.max_qos != Some(0),
        shares: limits.shared_subscription_available != Some(0),
        retains: limits.retain_available != Some(0),
        has_wildcards: limits.wildcard_subscription_available != Some(0),
        session_expiry: limits.session_expiry_interval,
        authentication_data: limits.authentication_data.map(Vec::from),
        keep_alive: limits.server_keep_alive.filter(|&seconds| seconds > 0),
        ..unlimited
    })
}

fn old_qos(qos: QoS) -> old::QoS {
    if qos == QoS::AtMostOnce { old::QoS::AtMostOnce } else { old::QoS::AtLeastOnce }
}

fn written(result: Result<usize, impl std::fmt::Display>) -> Result<(), EncodeError> {
    result.map(drop).map_err(|error| EncodeError::Codec(error.to_string()))
}
