//! The public `Value` and `Bytes`.

use std::time::UNIX_EPOCH;

use super::fitting::Axis;
use super::*;

#[test]
fn a_value_keeps_what_json_lacks() {
    let msgpack = packed("96 c40200ff d40501 d4ff01 ca3dcccccd cfffffffffffffffff 82a16201a16102");
    let value: Value = decode(&msgpack).unwrap();
    assert_eq!(encode(&value).unwrap(), msgpack);
    assert_eq!(
        value.to_string(),
        r#"["AP8=",{"extension":5,"data":"AQ=="},{"extension":-1,"data":"AQ=="},0.1,18446744073709551615,{"b":1,"a":2}]"#
    );
}

#[test]
fn a_value_is_shown_on_one_harmless_line() {
    let text = "\n\u{1b}\u{7f}\u{9b}\u{2028}é\"";
    let value = Value::from_iter([(text, text)]);
    let escaped = r#""\n\u001b\u007f\u009b\u2028é\"""#;
    assert_eq!(value.to_string(), format!("{{{escaped}:{escaped}}}"));
    assert_eq!(value.to_string().parse::<Value>().unwrap(), value);
    let floats = Value::Array(vec![f64::NAN.into(), f32::INFINITY.into(), f64::NEG_INFINITY.into()]);
    assert_eq!(floats.to_string(), r#"["NaN","Infinity","-Infinity"]"#);
    fails("".parse::<Value>(), "not valid JSON");
}

#[test]
fn a_value_converts_by_the_rules_for_arguments() {
    let axis = Axis { steps: 3, speed: 2.0 };
    let value = Value::from_serialize(&axis).unwrap();
    assert_eq!(value.get("speed").and_then(Value::as_i64), Some(2));
    assert_eq!(value.get("steps").and_then(Value::as_f64), Some(3.0));
    assert_eq!((value.get("other"), Value::from(1.5).as_i64(), Value::from(-1).as_u64()), (None, None, None));
    assert_eq!(value.decode::<Axis>().unwrap(), axis);
    fails(value.decode::<String>(), "map");
}

#[test]
fn serde_json_sees_the_json_form() {
    let data = Bytes::from(b"\x01\x02\xff");
    let value = Value::Array(vec![data.clone().into(), UNIX_EPOCH.into()]);
    assert_eq!(serde_json::to_string(&value).unwrap(), r#"["AQL/","1970-01-01T00:00:00.000Z"]"#);
    assert_eq!(serde_json::from_str::<Bytes>(r#""AQL/""#).unwrap(), data);
    assert_eq!(rmp_serde::from_slice::<Value>(&rmp_serde::to_vec(&value).unwrap()).unwrap(), value);
}

#[test]
fn schemas_describe_the_json_form() {
    let mut generator = schemars::SchemaGenerator::default();
    assert_eq!(generator.subschema_for::<Bytes>().get("contentEncoding").unwrap(), "base64");
    assert_eq!(generator.subschema_for::<Value>().as_bool(), Some(true));
}

/// It must also hold with `--features serde_json/arbitrary_precision`.
#[test]
fn serde_jsons_numbers_travel_as_numbers() {
    let numbers = serde_json::json!([7, -7, 0.5]);
    assert_eq!(encode(&numbers).unwrap(), packed("93 07 f9 cb3fe0000000000000"));
    round_trips(numbers);
}
