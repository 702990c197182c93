//! Which values fit which types.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Axis {
    pub(super) steps: u32,
    pub(super) speed: f32,
}

const AXIS: Axis = Axis { steps: 3, speed: 2.0 };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Mode {
    Off,
    Level(u8),
    Range(i8, i8),
    Named { name: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(super) enum Tagged<T> {
    Holds { value: T },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Untagged<T> {
    Holds { value: T },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Flat<T> {
    #[serde(flatten)]
    inner: Holder<T>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Holder<T> {
    value: T,
}

/// Decodes `value` directly, and inside each of the three attributes that make serde buffer it.
fn everywhere<T: Wire>(value: &[u8]) -> [Result<T, CodecError>; 4] {
    let map = [b"\x82\xa4type\xa5Holds\xa5value", value].concat().into();
    [
        decode(&map).map(|Holder { value }| value),
        decode(&map).map(|Flat { inner }| inner.value),
        decode(&map).map(|Tagged::Holds { value }| value),
        decode(&map).map(|Untagged::Holds { value }| value),
    ]
}

#[track_caller]
fn fits_everywhere<T: Wire + PartialEq + Debug>(value: &[u8], expected: T) {
    for outcome in everywhere::<T>(value) {
        assert_eq!(outcome.unwrap(), expected);
    }
}

#[track_caller]
fn refused_everywhere<T: Wire + Debug>(value: &[u8]) {
    let outcomes = everywhere::<T>(value);
    assert!(outcomes.iter().all(Result::is_err), "{outcomes:?}");
}

#[test]
fn integers_and_whole_floats_fit_each_other() {
    fits_everywhere(&json(r#"[{"steps":3.0,"speed":2}]"#), vec![AXIS]);
    fits_everywhere(&json("-1.2e3"), -1200_i16);
    fits_everywhere(&packed("cb4340000000000000"), 1_u64 << 53);
    fits_everywhere(&encode(&7.0_f32).unwrap(), 7_u8);
}

#[test]
fn a_number_that_would_change_is_refused() {
    for text in ["1.5", "256", "256.0", "-1", "1e21", "\"1\"", "true"] {
        refused_everywhere::<u8>(&json(text));
    }
    refused_everywhere::<i64>(&json("-9223372036854775809"));
    refused_everywhere::<u64>(&json("18446744073709551616"));
    refused_everywhere::<i64>(&encode(&f64::NAN).unwrap());
    refused::<u128>("18446744073709551617", "floating point");
}

#[test]
fn a_finite_number_never_becomes_infinite() {
    refused_everywhere::<f32>(&json("1e40"));
    refused_everywhere::<(f64, f32)>(&json("[1e40,-1e40]"));
    fits_everywhere(&json("3.4028235e38"), f32::MAX);
    fits_everywhere(&encode(&(1e40, f64::INFINITY)).unwrap(), (1e40, f32::INFINITY));
}

#[test]
fn variants_and_fields_go_by_name() {
    fits_everywhere(&json(r#""Off""#), Mode::Off);
    refused_everywhere::<Mode>(&json("0"));
    refused_everywhere::<Mode>(&packed("81 01 05"));
    refused_everywhere::<Axis>(&packed("82 00 03 01 02"));
    refused_everywhere::<Axis>(&json(r#"{"0":3,"1":2}"#));
    refused::<Axis>("[3,2]", "array");
    refused::<Mode>(r#"{"Named":["x"]}"#, "array");
    refused::<Mode>(r#""Level""#, "unit variant");
    refused::<Tagged<u8>>(r#"{"type":0,"value":1}"#, "integer");
    refused::<Tagged<u8>>(r#"["Holds",1]"#, "array");
}

#[test]
fn keys_are_text_and_fit_their_type() {
    let numbers = BTreeMap::from([(-1_i64, 1_u8), (7, 2)]);
    assert_eq!(encode(&numbers).unwrap(), json(r#"{"-1":1,"7":2}"#));
    fits_everywhere(&json(r#"{"-1":1.0,"7":2}"#), numbers.clone());
    fits_everywhere(&packed("82 ff 01 07 02"), numbers);
    fits_everywhere(&json(r#"{"true":1}"#), BTreeMap::from([(true, 1)]));
    fits_everywhere(&json(r#"{"7":1}"#), BTreeMap::from([("7".to_owned(), 1)]));
    refused_everywhere::<BTreeMap<u8, u8>>(&json(r#"{"07":1}"#));
    round_trips(BTreeMap::from([(Mode::Off, 1)]));
    round_trips(BTreeMap::from([(u128::MAX, 'é')]));
    fails(encode(&BTreeMap::from([((1, 2), 3)])), "map key");
}

#[test]
fn the_whole_data_model_round_trips() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Marker;

    round_trips(((), Marker, '😀', Some(false), None::<u8>, AXIS));
    round_trips([Mode::Off, Mode::Level(1), Mode::Range(-1, 1), Mode::Named { name: "x".into() }]);
    round_trips((i128::MIN, i128::MAX, -1_i128, u128::MAX, 1_u128, i64::MIN, u64::MAX));
    round_trips(Flat { inner: Holder { value: (Bytes::from(b"\0\xff"), uuid::Uuid::max()) } });
    assert_eq!(
        as_json(&(5_u128, Marker, uuid::Uuid::nil())),
        r#"[5,null,"00000000-0000-0000-0000-000000000000"]"#
    );
}

#[test]
fn unit_takes_nil_and_an_empty_array() {
    fits::<()>("null");
    fits::<()>("[]");
    refused::<()>("[1]", "array");
}

#[test]
fn unknown_fields_are_skipped_but_surplus_items_are_not() {
    assert_eq!(fits::<Axis>(r#"{"new":[{"a":1}],"steps":3,"speed":2}"#), AXIS);
    refused::<(u8, u8)>("[1,2,3]", "found 3 items, expected 2");
}

#[test]
fn binary_data_fits_byte_types_only() {
    let bin = packed("c403 0102ff");
    for input in [&bin, &json(r#""AQL/""#), &json("[1,2,255.0]")] {
        fits_everywhere(input, Bytes::from(b"\x01\x02\xff"));
    }
    assert_eq!(decode::<Vec<u8>>(&bin).unwrap(), [1, 2, 255]);
    assert_eq!(decode::<[u8; 3]>(&bin).unwrap(), [1, 2, 255]);
    fails(decode::<[u8; 2]>(&bin), "length");
    fails(decode::<Vec<f32>>(&bin), "binary data");
    fails(decode::<String>(&packed("c401 61")), "binary data");
    refused::<Bytes>(r#""not base64""#, "base64");
    round_trips(vec![0_u8, 255]);
    // Like serde_bytes, `CString` uses serde's own bytes type.
    round_trips(std::ffi::CString::new([1, 255]).unwrap());
}

#[test]
fn a_timestamp_fits_a_type_that_reads_text() {
    let timestamp = packed("d6ff6553f100");
    fits_everywhere(&timestamp, "2023-11-14T22:13:20.000Z".to_owned());
    fits_everywhere(&timestamp, decode::<Value>(&timestamp).unwrap());
}

#[test]
fn recursive_types_cannot_exhaust_the_stack() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Chain {
        A(Box<Chain>),
        Z,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Hollow(Option<Box<Hollow>>);

    let chain = |depth| [b"\x81\xa1A".repeat(depth), b"\xa1Z".to_vec()].concat().into();
    decode::<Chain>(&chain(MAX_DEPTH)).unwrap();
    fails(decode::<Chain>(&chain(100_000)), "limit of 256");
    fits::<Hollow>("null");
    refused::<Hollow>("1", "contains itself");
}

#[test]
fn an_error_is_one_short_line_that_blames_the_right_value() {
    refused::<Tagged<Axis>>(r#"{"type":"Holds","value":{"steps":3.0,"speed":"high"}}"#, "high");
    let name = format!("\n\u{1b}{}", "é".repeat(100_000));
    let message = decode::<Mode>(&encode(&name).unwrap()).unwrap_err().to_string();
    assert!(
        message.len() < 700 && !message.contains(char::is_control) && message.contains("`Off`"),
        "{message}"
    );
}
