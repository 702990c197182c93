//! Seeded properties over generated values and bytes.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fitting::{Axis, Flat, Mode, Tagged, Untagged};
use super::*;

fn finite_f32() -> impl Strategy<Value = f32> {
    any::<u32>().prop_map(f32::from_bits).prop_filter("finite", |float| float.is_finite())
}

fn finite_f64() -> impl Strategy<Value = f64> {
    any::<u64>().prop_map(f64::from_bits).prop_filter("finite", |float| float.is_finite())
}

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..12).prop_map(String::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    let timestamp = (0..1_000_000_000_u32, any::<i64>(), 0..64_u32).prop_map(
        |(nanos, seconds, shift): (u32, i64, u32)| {
            let extension =
                [&b"\xc7\x0c\xff"[..], &nanos.to_be_bytes(), &(seconds >> shift).to_be_bytes()].concat();
            decode(&extension.into()).unwrap()
        },
    );
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        (any::<i64>(), 0..64_u32).prop_map(|(number, shift)| Value::from(number >> shift)),
        any::<u64>().prop_map(Value::from),
        finite_f32().prop_map(Value::from),
        finite_f64().prop_map(Value::from),
        text().prop_map(Value::from),
        vec(any::<u8>(), 0..40).prop_map(|data| Value::Bytes(data.into())),
        timestamp,
    ];
    leaf.prop_recursive(3, 40, 6, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..18).prop_map(Value::Array),
            btree_map(text(), inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn with_maps_reversed(value: Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(with_maps_reversed).collect()),
        Value::Map(entries) => {
            entries.into_iter().rev().map(|(key, item)| (key, with_maps_reversed(item))).collect()
        }
        other => other,
    }
}

fn read_in_every_way(input: bytes::Bytes) {
    type Mixed = (Option<Mode>, Tagged<Axis>, Flat<Bytes>, BTreeMap<i8, Vec<u8>>);

    fingerprint(&input);
    let _ = (to_wire(input.clone(), Json), decode::<Mixed>(&input), decode::<Untagged<f32>>(&input));
    let _ = Arguments::new(&input).map(|mut arguments| (arguments.next::<Mode>("a"), arguments.finish()));
    let _ = from_wire(input.clone(), Json, 64);
    if let Ok(value) = decode::<Value>(&input) {
        assert!(from_wire(input, MsgPack, MAX_DEPTH).is_ok());
        assert!(value.to_string().parse::<Value>().is_ok(), "{value}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn typed_values_round_trip(
        integers in any::<(i8, u16, i64, u64, i128, u128, char)>(),
        floats in vec((finite_f32(), finite_f64()), 0..20),
        data in vec(any::<u8>(), 0..300),
        names in btree_map(any::<i32>(), text(), 0..20),
    ) {
        round_trips((integers, floats.clone(), Bytes::from(data.clone()), data.clone(), names.clone()));
        round_trips(Tagged::Holds { value: (floats, Bytes::from(data), names) });
    }

    #[test]
    fn dynamic_values_round_trip(value in value()) {
        prop_assert_eq!(&decode::<Value>(&received(&value, MsgPack)).unwrap(), &value);
        let through_json: Value = decode(&received(&value, Json)).unwrap();
        prop_assert_eq!(&value.to_string().parse::<Value>().unwrap(), &through_json);
        round_trips(through_json);
    }

    #[test]
    fn rmp_serde_writes_the_same_bytes(value in value(), steps: u32, speed: f32, name in text()) {
        let all = (value, Axis { steps, speed }, Mode::Off, Mode::Range(-1, 1), Mode::Named { name });
        prop_assert_eq!(encode(&all).unwrap(), rmp_serde::to_vec_named(&all).unwrap());
    }

    #[test]
    fn a_fingerprint_follows_the_values_alone(first in value(), extra: u8) {
        let original = fingerprint(&received(&[&first], MsgPack));
        prop_assert_ne!(original, fingerprint(&received(&(&first, extra), MsgPack)));
        for encoding in [MsgPack, Json] {
            prop_assert_eq!(original, fingerprint(&received(&(with_maps_reversed(first.clone()), ()), encoding)));
        }
    }

    #[test]
    fn arbitrary_bytes_never_panic(noise in vec(any::<u8>(), 0..40)) {
        read_in_every_way(noise.into());
    }

    #[test]
    fn damaged_values_never_panic(value in value(), at: prop::sample::Index, byte: u8) {
        for encoding in [MsgPack, Json] {
            let mut payload = to_wire(encode(&[&value]).unwrap(), encoding).unwrap().to_vec();
            *at.get_mut(&mut payload) = byte;
            read_in_every_way(payload.into());
        }
    }
}
