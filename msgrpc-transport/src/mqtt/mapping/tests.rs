use bytes::BytesMut;
use proptest::prelude::*;
use serde_json::{Value, json};

use rumqttc::v5::mqttbytes::v5::{FixedHeader, PublishProperties};

use super::*;
use crate::SigningKey;
use crate::frame::arbitrary;
use crate::mqtt::fuzzing::{self, mqtt5_frames};
use crate::mqtt::layout::{is_online, presence_of};
use crate::mqtt::packet::{LARGEST_PACKET, Publish, Version, variable_integer};
use crate::mqtt::vectors::{bytes, key_of, records, signed_bytes, trusting};
use crate::signing::signed_input;
use crate::topics::{DEFAULT_PREFIX, Topics};

fn on_the_wire(publish: &Publish) -> BytesMut {
    let mut wire = BytesMut::new();
    publish.write(&mut wire).unwrap();
    wire
}

fn header_bytes(packet: &[u8]) -> usize {
    1 + variable_integer(&packet[1..]).unwrap().unwrap().1
}

/// What rumqttc reads where we have written this frame.
fn to_publish(frame: &Frame) -> Result<Publish, EncodeError> {
    let mut wire = BytesMut::new();
    write(frame, None, LARGEST_PACKET, &mut Vec::new(), &mut wire)?;
    let header = header_bytes(&wire);
    Ok(Publish::read(FixedHeader::new(wire[0], header - 1, wire.len() - header), wire.freeze()).unwrap())
}

/// What we read where rumqttc has written this publish.
pub(crate) fn read_back(topic: &str, publish: &Publish) -> Result<Box<Frame>, Unreadable> {
    let wire = on_the_wire(publish).freeze();
    to_frame(topic, &Received::read(Version::V5, wire.clone(), header_bytes(&wire)).unwrap())
}

fn recorded(vector: &Value) -> Publish {
    let text = |name| vector[name].as_str().map(str::to_owned);
    let properties = PublishProperties {
        payload_format_indicator: serde_json::from_value(vector["payload_format_indicator"].clone()).unwrap(),
        message_expiry_interval: serde_json::from_value(vector["message_expiry"].clone()).unwrap(),
        response_topic: text("response_topic"),
        correlation_data: vector.get("correlation_hex").map(|it| bytes(it).into()),
        user_properties: serde_json::from_value(vector["user_properties"].clone()).unwrap(),
        content_type: text("content_type"),
        ..PublishProperties::default()
    };
    Publish::new(text("topic").unwrap(), Default::default(), bytes(&vector["payload_hex"]), Some(properties))
}

/// Reads a recorded publish, and checks that we would have written the same.
fn read_and_write_again(vector: &Value) -> Frame {
    let mut theirs = recorded(vector);
    let frame = mqtt5_frames(&on_the_wire(&theirs)).pop().unwrap_or_else(|| panic!("{vector}"));
    let mut ours = to_publish(&frame).unwrap();
    for publish in [&mut theirs, &mut ours] {
        let properties = publish.properties.as_mut().unwrap();
        properties.user_properties.sort();
        if vector.get("payload_format_indicator").is_none() {
            properties.payload_format_indicator = None;
        }
    }
    assert_eq!(ours, theirs, "{}", vector["name"]);
    frame
}

fn assert_signed_by(frame: &Frame, key: &SigningKey) {
    trusting(&frame.source, key).pending_signature(frame).unwrap().check().unwrap();
    assert_eq!(key.sign(&signed_input(frame).unwrap()), frame.signature);
}

#[test]
fn every_recorded_frame_is_read_written_and_signed_as_deployed_peers_do() {
    let (topics, mut signed) = (Topics::new(DEFAULT_PREFIX).unwrap(), 0);
    for vector in &records("mqtt5.jsonl") {
        if presence_of(&topics, vector["topic"].as_str().unwrap()).is_some() {
            assert_eq!(is_online(&bytes(&vector["payload_hex"])), Ok(vector["online"] == true));
            continue;
        }
        let frame = read_and_write_again(vector);
        if let Some(key) = key_of(vector) {
            assert_eq!(
                signed_input(&frame).unwrap(),
                signed_bytes(vector, &vector["payload_hex"]),
                "{}",
                vector["name"]
            );
            assert_signed_by(&frame, &key);
            signed += 1;
        }
    }
    assert!(signed > 0);
}

fn golden_result() -> Value {
    json!({
        "topic": "msgrpc/v2/rsp/hmi",
        "correlation_hex": hex::encode("b2219509-ca4c-4600-9902-e7af65f427a0"),
        "content_type": "application/json",
        "payload_format_indicator": 1,
        "user_properties": [
            ["mr-v", "3"], ["mr-src", "plantServer"], ["mr-kind", "result"],
            ["mr-nonce", "DIbG5VjNogl/GUy7uVlBHQ=="], ["mr-ts", "1798215670752"],
            ["mr-sig", "jCeNch5TrnDCg0avRTCvcbeaquCsmWYU8EjmdhZrPlQ="],
        ],
        "payload_hex": "33",
    })
}

#[test]
fn a_deployed_peers_hmac_result_holds() {
    assert_signed_by(&read_and_write_again(&golden_result()), &SigningKey::hmac("plant-secret").unwrap());
}

#[test]
fn a_deployed_peers_ed25519_call_with_every_field_holds() {
    let frame = read_and_write_again(&json!({
        "topic": "msgrpc/v2/req/plantServer",
        "response_topic": "msgrpc/v2/rsp/hmi",
        "content_type": "application/msgpack",
        "payload_format_indicator": 0,
        "message_expiry": 3,
        "payload_hex": "9101",
        "correlation_hex": hex::encode("8ad57677-5dbd-49bd-807a-abd6e8b19d0b"),
        "user_properties": [
            ["mr-v", "3"],
            ["mr-src", "hmi"],
            ["mr-kind", "call"],
            ["mr-path", "plant"],
            ["mr-method", "writeSetpoint"],
            ["mr-ver", "1"],
            ["mr-ttl", "2500"],
            ["mr-idem", "k"],
            ["mr-fence", "e-7f21c9"],
            ["mr-nonce", "L2BNtxZb2oiqDcuDICsZvA=="],
            ["mr-ts", "1798215662519"],
            ["mr-sig", "yN+QoyParQjZJxMmG3M/f9oSQv3K/J+o/9PaOcSnRqr7AHIXiqdP6skyqS8bstOGrH4JcASyN/QzUuOnAIDHDA=="],
        ],
    }));
    assert_eq!(
        (frame.fence(), frame.idempotency_key(), frame.ttl()),
        (Some("e-7f21c9"), Some("k"), Some("2500"))
    );
    assert_signed_by(&frame, &SigningKey::ed25519(&[2; 32]));
}

#[test]
fn only_control_properties_must_not_repeat() {
    let with_twice = |name: &str| {
        let mut publish = recorded(&golden_result());
        let twice = [(name.to_owned(), String::new()), (name.to_owned(), String::new())];
        publish.properties.as_mut().unwrap().user_properties.extend(twice);
        read_back("t", &publish).map(drop).map_err(|it| (it.source, it.dropped.reason))
    };
    for name in ["mr-fence", "mr-future"] {
        assert_eq!(with_twice(name), Err(("plantServer".into(), DropReason::Malformed)));
    }
    for name in ["peerhost", "traceparent"] {
        assert_eq!(with_twice(name), Ok(()));
    }
}

#[test]
fn a_property_that_is_ignored_must_still_be_well_formed() {
    let mut publish = recorded(&golden_result());
    publish.properties.as_mut().unwrap().user_properties.push(("zz".to_owned(), "zz".to_owned()));
    let wire = on_the_wire(&publish);
    let at = wire.windows(9).position(|part| part == b"\x26\0\x02zz\0\x02zz").unwrap();
    let is_read_with = |property: &[u8; 9]| {
        let mut wire = wire.clone();
        wire[at..at + 9].copy_from_slice(property);
        let header = header_bytes(&wire);
        to_frame("t", &Received::read(Version::V5, wire.freeze(), header).unwrap()).is_ok()
    };
    assert!(is_read_with(b"\x26\0\x02yy\0\x02yy"));
    assert!(!is_read_with(b"\x26\0\x02y\xff\0\x02yy"));
    assert!(!is_read_with(b"\x26\0\x02yy\0\x02y\xff"));
    assert!(!is_read_with(b"\x1f\0\x06reason"));
}

#[test]
fn what_a_broker_would_hang_up_on_is_refused_by_name() {
    let good = Frame { topic: "t".into(), ..Frame::default() };
    assert!(to_publish(&Frame { fence: "x".repeat(65_535).into(), ..good.clone() }).is_ok());
    for (bad, words) in [
        (Frame { fence: "x".repeat(65_536).into(), ..good.clone() }, "mr-fence has 65536 bytes"),
        (Frame { correlation: vec![1; 65_536].into(), ..good.clone() }, "limit of 65535"),
        (Frame { idempotency_key: "a\nb".into(), ..good.clone() }, "mr-idem holds the character '\\n'"),
        (Frame { method: "\u{85}".into(), ..good.clone() }, "mr-method"),
        (Frame { path: "\u{1fffe}".into(), ..good.clone() }, "mr-path"),
        (Frame { topic: "a/\u{fdd0}".into(), ..good.clone() }, "topic"),
        (Frame { topic: "a/".repeat(300).into(), ..good.clone() }, "200 levels"),
        (Frame { response_topic: "a/#".into(), ..good.clone() }, "wildcard"),
    ] {
        assert!(to_publish(&bad).unwrap_err().to_string().contains(words), "{words}");
    }
}

proptest! {
    #![proptest_config(arbitrary::seeded())]

    #[test]
    fn any_frame_survives_with_its_signature(mut frame in arbitrary::frame()) {
        let key = SigningKey::hmac("a secret of the tests").unwrap();
        (frame.version, frame.timestamp, frame.nonce) = ("3".into(), "1798215670752".into(), "n".into());
        frame.signature = key.sign(&signed_input(&frame).unwrap());
        let arrived = mqtt5_frames(&on_the_wire(&to_publish(&frame).unwrap()));
        prop_assert_eq!(&arrived, &[frame]);
        assert_signed_by(&arrived[0], &key);
    }

    #[test]
    fn a_damaged_packet_is_dropped_or_survives_as_it_is(frame in arbitrary::frame(), at: usize, byte: u8) {
        let mut wire = on_the_wire(&to_publish(&frame).unwrap());
        prop_assert_eq!(fuzzing::mqtt5(&wire), 1);
        let at = at % wire.len();
        wire[at] = byte;
        prop_assert!(fuzzing::mqtt5(&wire) <= 1);
    }
}
