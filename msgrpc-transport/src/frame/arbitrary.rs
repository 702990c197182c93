//! Random frames, for the property tests of every mapping.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use smol_str::SmolStr;

use super::{Frame, Kind};

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

fn text(pattern: &'static str) -> impl Strategy<Value = SmolStr> {
    prop_oneof![1 => Just(SmolStr::default()), 3 => pattern.prop_map(SmolStr::from)]
}

/// Any frame that every transport must carry: awkward text, but no controls, which MQTT forbids.
pub(crate) fn frame() -> impl Strategy<Value = Frame> {
    let words = prop::array::uniform12(text("[ -~é\u{2028}😀]{1,30}"));
    let numbers = prop::array::uniform4(text("3|0|[1-9][0-9]{0,21}|0[0-9]|[0-9]\\.[0-9]|-1|soon"));
    let topics = ("msgrpc/v2/[a-z/é]{1,30}", text("[a-z/é]{1,30}"));
    let content_type =
        text("application/msgpack|application/json|Application/JSON; charset=utf-8|text/plain");
    let correlation =
        prop_oneof![prop::collection::vec(any::<u8>(), 0..20), "[0-9a-f-]{36}".prop_map(Vec::from)];
    let payload = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..60),
        "\\[[1-9], \"a\"\\]| 1|1 |null|\\{\"body\":1\\}".prop_map(Vec::from),
        (0..128u8).prop_map(|number| vec![0x92, number, 0xc0]),
    ];
    let rest = (prop::sample::select(&Kind::ALL[..]), text("1"), any::<Option<u32>>());
    (words, numbers, topics, content_type, correlation, payload, rest).prop_map(
        |(
            words,
            numbers,
            (topic, response_topic),
            content_type,
            correlation,
            payload,
            (kind, deferred, expiry),
        )| {
            let [
                source,
                path,
                method,
                event,
                code,
                contract_version,
                idempotency_key,
                fence,
                outcome,
                epoch,
                nonce,
                traceparent,
            ] = words;
            let [version, ttl, seq, timestamp] = numbers;
            Frame {
                topic: topic.into(),
                response_topic,
                correlation: correlation.into(),
                content_type,
                expiry,
                version,
                source,
                kind,
                path,
                method,
                event,
                code,
                contract_version,
                ttl,
                idempotency_key,
                fence,
                deferred,
                outcome,
                seq,
                epoch,
                signature: nonce.clone(),
                nonce,
                timestamp,
                traceparent,
                payload: payload.into(),
            }
        },
    )
}
