//! Requests as each transport's bytes, written without msgrpc so that they need not keep its limits.

use bytes::{Bytes, BytesMut};
use clap::ValueEnum;
use rmp::encode::{ByteBuf, write_array_len, write_bin, write_map_len, write_str};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish, PublishProperties, Subscribe};

use crate::server::FLOODER;

const REQUESTS: &str = "msgrpc/v2/req/plant";
const ANSWERS: &str = "msgrpc/v2/rsp/flooder";
/// MQTT 5, a clean start, ten minutes of keep-alive, and a client id for the broker to choose.
const CONNECT: &[u8] = b"\x10\x0d\0\x04MQTT\x05\x02\x02\x58\0\0\0";
const NPC_MSGPACK: [u8; 2] = [0xff, 0x01];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Transport {
    Mqtt,
    Onp,
    Npc,
}

#[derive(Clone)]
pub struct Request {
    pub correlation: &'static str,
    /// As an envelope names them.
    fields: Vec<(&'static str, String)>,
    /// MsgPack.
    arguments: Bytes,
}

impl Request {
    /// `argument` is the MsgPack of one argument, or empty for none.
    pub fn call(method: &str, argument: &[u8]) -> Self {
        let arguments = [&[0x90 + u8::from(!argument.is_empty())], argument].concat().into();
        let request = Self { correlation: "c", fields: Vec::new(), arguments };
        request.with("src", FLOODER).with("kind", "call").with("path", "plant").with("method", method)
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.retain(|(other, _)| *other != name);
        self.fields.push((name, value.to_string()));
        self
    }

    fn envelope(&self, to: Option<&str>) -> Vec<u8> {
        let fields = self.fields.iter().map(|(name, value)| (*name, value.as_str()));
        let fields: Vec<_> =
            fields.chain([("corr", self.correlation)]).chain(to.map(|to| ("to", to))).collect();
        let mut map = ByteBuf::new();
        let Ok(_) = write_map_len(&mut map, fields.len() as u32 + 1);
        for text in fields.into_iter().flat_map(<[_; 2]>::from).chain(["body"]) {
            let Ok(()) = write_str(&mut map, text);
        }
        [map.as_slice(), &self.arguments].concat()
    }

    fn publish(&self) -> Vec<u8> {
        let properties = PublishProperties {
            response_topic: Some(ANSWERS.to_owned()),
            correlation_data: Some(self.correlation.into()),
            user_properties: self
                .fields
                .iter()
                .map(|(name, it)| (format!("mr-{name}"), it.clone()))
                .collect(),
            ..PublishProperties::default()
        };
        publish(REQUESTS, self.arguments.clone(), Some(properties))
    }
}

impl Transport {
    /// What a connection begins with.
    pub fn greeting(self) -> Vec<u8> {
        if self != Self::Mqtt {
            return Vec::new();
        }
        let mut packets = BytesMut::from(CONNECT);
        let subscribe = Subscribe { pkid: 1, ..Subscribe::new(Filter::new(ANSWERS, QoS::AtMostOnce), None) };
        subscribe.write(&mut packets).expect("the filter is short");
        packets.into()
    }

    /// The frame still needs its [number](Self::number).
    pub fn frame(self, request: &Request) -> Vec<u8> {
        match self {
            Self::Mqtt => request.publish(),
            Self::Onp => {
                let envelope = request.envelope(None);
                let body = [REQUESTS.as_bytes(), &envelope].concat();
                let words = [0, envelope.len() as u32, crc32fast::hash(&body), 0].map(u32::to_be_bytes);
                [b"ON\x01\x01\0\0\0", &[REQUESTS.len() as u8][..], words.as_flattened(), &body].concat()
            }
            Self::Npc => {
                let mut payload = [&NPC_MSGPACK[..], &request.envelope(Some(REQUESTS))].concat();
                let is_long = payload.len() > u16::MAX.into();
                if is_long {
                    payload = miniz_oxide::deflate::compress_to_vec_zlib(&payload, 6);
                }
                let length = u16::try_from(payload.len()).expect("floods are made of what compresses well");
                let subscribes = request.fields.iter().any(|(_, value)| value == "subscribe");
                let header = [1, if subscribes { 6 } else { 1 }, is_long.into(), 0, 0, 0];
                [&header[..], &length.to_be_bytes(), &payload].concat()
            }
        }
    }

    /// Sets the id or the SEQ. No checksum covers it, so a large frame is made once and sent many times.
    pub fn number(self, frame: &mut [u8], number: u32) {
        match self {
            Self::Mqtt => {}
            Self::Onp => frame[8..12].copy_from_slice(&number.to_be_bytes()),
            Self::Npc => frame[4..6].copy_from_slice(&(number as u16).to_be_bytes()),
        }
    }
}

pub fn online(name: &str) -> Vec<u8> {
    publish(&format!("msgrpc/v2/presence/{name}"), "online".into(), None)
}

fn publish(topic: &str, payload: Bytes, properties: Option<PublishProperties>) -> Vec<u8> {
    let mut packet = BytesMut::new();
    let publish = Publish::new(topic, QoS::AtMostOnce, payload, properties);
    publish.write(&mut packet).expect("no flood exceeds what MQTT can carry");
    packet.into()
}

pub fn zeros(count: usize) -> Vec<u8> {
    let mut bin = ByteBuf::new();
    let Ok(()) = write_bin(&mut bin, &vec![0; count]);
    bin.into_vec()
}

pub fn array(item: &[u8], count: usize) -> Vec<u8> {
    let mut header = ByteBuf::new();
    let Ok(_) = write_array_len(&mut header, count as u32);
    [header.into_vec(), item.repeat(count)].concat()
}
