//! What the fingerprint ignores, and what it does not.

use std::collections::HashSet;

use super::*;

/// Stores hold these. They were computed with Python's `msgpack` and `hashlib` from the canonical form.
#[test]
fn stored_fingerprints_stay_valid() {
    for (arguments, expected) in [
        (json("[]"), "9e076ceaf246b6003d9c2680a2b4cf0b"),
        (json("[1200.0,null]"), "8a99e37fb93dbf22ac68339aa99422eb"),
        (json(r#"[{"b":[1.5,null],"aa":true,"a":-200},"é"]"#), "fd5262eee1e03bea04bc6ee4816bc507"),
        (packed("94 c4030102ff d6ff6553f100 ca3dcccccd caffc00001"), "319936034b404567b3d31b1554546331"),
    ] {
        assert_eq!(hex::encode(fingerprint(&arguments)), expected);
    }
}

#[test]
fn the_way_of_writing_is_ignored() {
    for (msgpack, text) in [
        ("", "[]"),
        ("c0", "[null,null]"),
        ("dc0001 d30000000000000005", "[5.0,null]"),
        ("91 82 a162 01 07 02", r#"[{"7":2,"b":1}]"#),
        ("91 db00000001 61", r#"["a"]"#),
    ] {
        assert_eq!(fingerprint(&packed(msgpack)), fingerprint(&json(text)), "{text}");
    }
}

#[test]
fn everything_else_counts() {
    let texts = r#"[] [0] [false] [""] [[]] [{}] [[null]] [null,0] [0,0] [[0],0] [[0,0]] ["0"] [0.5] [1,2] [2,1] 0
        ["a","b"] ["ab"] [{"a":null}] [{"a":1,"b":2}] [{"a":2,"b":1}] [{"a":1,"a":2}] [{"a":2,"a":1}]
        [9007199254740992] [9007199254740993] [-1] [18446744073709551615] [1e30] [1e31]"#;
    let odd = ["c1", "91", "9000", "91d40501", "91d40601"].map(packed);
    let all: Vec<_> = texts.split_whitespace().map(json).chain(odd).collect();
    assert_eq!(all.iter().map(|arguments| fingerprint(arguments)).collect::<HashSet<_>>().len(), all.len());
}
