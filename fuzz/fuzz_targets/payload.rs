//! A payload in either encoding: its checks, its fingerprint, and decoding it as values and as types.

#![no_main]

use std::collections::BTreeMap;

use msgrpc::__private::fuzzing::{decode_as, payload};
use msgrpc::{Bytes, Encoding};
use serde::{Deserialize, Serialize};

/// One variant for each of serde's ways through a decoder.
#[derive(Serialize, Deserialize)]
enum Typed {
    Unit,
    Numbers(u8, i64, u128, f32, f64),
    Fields { name: String, letter: Option<char>, data: Option<Bytes> },
    Keys(BTreeMap<i32, bool>),
    List(Vec<Typed>),
    Tagged(Tagged),
    Untagged(Untagged),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Move {
        speed: f32,
        steps: u32,
    },
    Rest {
        #[serde(flatten)]
        others: BTreeMap<String, u16>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Count(u32),
    Text(String),
    Keys(BTreeMap<u8, f32>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        if let Some(msgpack) = payload(bytes, encoding) {
            decode_as::<Typed>(&msgpack);
        }
    }
});
