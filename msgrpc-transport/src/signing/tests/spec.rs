use std::collections::BTreeMap;
use std::path::Path;

use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};

use super::*;
use crate::envelope::{self, Chunk, Topic};
use crate::identity::Identity;
use crate::mqtt::{mapping, v311};
use crate::{Encoding, TrustedKey, npc, onp};

/// The `name  value` lines of one example. An indented line continues the value above it.
struct Example(BTreeMap<String, String>);

impl Example {
    fn under(heading: &str) -> Self {
        let spec = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../SPEC.md")).unwrap();
        let section = spec.lines().skip_while(|line| line.strip_prefix("### ") != Some(heading));
        let block = section.skip_while(|line| *line != "```text").skip(1).take_while(|line| *line != "```");
        let (mut values, mut name) = (BTreeMap::<_, String>::new(), "");
        for (start, value) in block.map(|line| line.split_once("  ").unwrap()) {
            name = if start.is_empty() { name } else { start };
            values.entry(name.to_owned()).or_default().push_str(value.trim());
        }
        assert!(!values.is_empty(), "SPEC.md has no example under {heading:?}");
        Self(values)
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).unwrap_or_else(|| panic!("the example has no {name:?}"))
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        match self.0.get(&format!("{name} (hex)")) {
            Some(digits) => hex::decode(digits.replace(' ', "")).unwrap(),
            None => self.text(name).into(),
        }
    }

    fn key(&self) -> SigningKey {
        match self.0.get("HMAC secret") {
            Some(secret) => SigningKey::hmac(secret).unwrap(),
            None => SigningKey::ed25519(&self.bytes("Ed25519 seed").try_into().unwrap()),
        }
    }

    fn frame(&self) -> Frame {
        let properties = PublishProperties {
            response_topic: self.0.get("response topic").cloned(),
            correlation_data: self.0.get("correlation").map(|text| text.clone().into()),
            content_type: self.0.get("content type").cloned(),
            user_properties: self.0.clone().into_iter().filter(|(name, _)| name.starts_with("mr-")).collect(),
            ..PublishProperties::default()
        };
        let publish = Publish::new("", Default::default(), self.bytes("payload"), Some(properties));
        *mapping::tests::read_back(self.text("topic"), &publish).unwrap()
    }
}

#[test]
fn the_mqtt5_examples_are_signed_as_written() {
    for heading in ["A call", "An error", "An event"] {
        let example = Example::under(heading);
        let (frame, key) = (example.frame(), example.key());
        let input = [example.bytes("signed array"), example.bytes("payload")].concat();
        assert_eq!(signed_input(&frame), Some(input), "{heading}");
        assert_eq!((check(&frame, &key), &signed(frame.clone(), &key)), (Ok(()), &frame));
    }
    let call = Example::under("A call");
    let public = TrustedKey::ed25519(&call.bytes("public key").try_into().unwrap()).unwrap();
    assert_eq!(public.to_pem(), call.key().trusted_key().to_pem());
}

fn assert_envelope(bytes: &[u8], encoding: Encoding, place: Topic, frame: &Frame) {
    let mut written = Vec::new();
    envelope::write(frame, envelope::encoding_for(frame), place, &mut written);
    assert_eq!(hex::encode(written), hex::encode(bytes));
    let topic = if place == Topic::Inside { frame.topic.clone() } else { "".into() };
    assert_eq!(
        *envelope::read(encoding, bytes, Chunk::Borrowed(bytes)).unwrap(),
        Frame { topic, ..frame.clone() }
    );
}

#[test]
fn the_examples_on_direct_links_are_the_same_frames() {
    let hello = *Identity::new("pump", None, None).unwrap().hello();
    for (heading, frame) in
        [("The event on ONP/1", Example::under("An event").frame()), ("A hello on ONP/1", hello)]
    {
        let example = Example::under(heading);
        let parts = ["header", "topic", "envelope"].map(|part| example.bytes(part));
        assert_eq!((onp::fuzzing::decode(&parts.concat()), example.text("topic")), (1, frame.topic()));
        assert_envelope(&parts[2], Encoding::MsgPack, Topic::Outside, &frame);
    }
    let parts = ["header", "topic id", "envelope"].map(|part| Example::under("The error on NPC").bytes(part));
    assert_eq!(usize::from(u16::from_be_bytes([parts[0][6], parts[0][7]])), 2 + parts[2].len());
    assert_eq!(npc::fuzzing::decode(&parts.concat()), 1);
    assert_envelope(&parts[2], Encoding::Json, Topic::Inside, &Example::under("An error").frame());
}

#[test]
fn the_mqtt311_example_is_signed_as_written() {
    let example = Example::under("A call on MQTT 3.1.1");
    let (key, body) = (example.key(), example.bytes("body"));
    let packet = v311::Packet::read(&[&example.bytes("header"), &b"$"[..], &body].concat().into()).unwrap();
    let verifier =
        Verifier::new(Box::new(KeyRing::new().with("hmi", key.trusted_key())), DEFAULT_FRESHNESS, 1);
    let signature = packet.pending_signature(&verifier).unwrap();
    assert_eq!(signature.input, [example.bytes("signed array"), body].concat());
    assert_eq!((signature.check(), key.sign(&signature.input)), (Ok(()), signature.signature.clone()));

    let me = Identity::new("plantServer", None, None).unwrap();
    let frame = packet.frames(me.topics()).next().unwrap().unwrap();
    assert_eq!((frame.path(), frame.method(), frame.ttl()), ("plant", "writeSetpoint", Some("2500")));
}
