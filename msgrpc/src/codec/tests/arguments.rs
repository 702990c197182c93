//! Argument lists.

use std::collections::BTreeMap;

use super::fitting::Axis;
use super::*;

fn take(text: &str) -> Result<(u8, Option<u8>), CodecError> {
    let payload = json(text);
    let mut arguments = Arguments::new(&payload)?;
    let values = (arguments.next("speed")?, arguments.next("ramp")?);
    arguments.finish().map(|()| values)
}

#[test]
fn optional_arguments_may_be_left_out_and_nils_added() {
    assert_eq!(take("[1,2]").unwrap(), (1, Some(2)));
    assert_eq!(take("[1]").unwrap(), (1, None));
    assert_eq!(take("[1,null,null,null]").unwrap(), (1, None));
    for text in ["", "null", "[]"] {
        Arguments::new(&json(text)).unwrap().finish().unwrap();
        fails(take(text), "argument `speed` is missing");
    }
    fails(take("[1,2,null,3]"), "got 4, expected at most 2");
    fails(take("1"), "an array of arguments");
}

#[test]
fn errors_name_the_argument_and_the_field() {
    fails(take("[1,1.5]"), "argument `ramp`: invalid type: floating point `1.5`, expected u8");
    let payload = json(r#"[[{"steps":1,"speed":1},{"steps":-1}]]"#);
    let mut arguments = Arguments::new(&payload).unwrap();
    fails(arguments.next::<Vec<Axis>>("axes"), "argument `axes`, at `[1].steps`");
    let bad = BTreeMap::from([((), 1)]);
    fails(ArgumentList::new().push("a", &1).push("b", &bad).push("c", &bad).finish_call(), "argument `b`");
}

#[test]
fn only_a_call_drops_trailing_nils() {
    // 192 ends in the same byte as nil.
    let list = || ArgumentList::new().push("a", &()).push("b", &192).push("c", &None::<u8>).push("d", &());
    assert_eq!(list().finish().unwrap(), json("[null,192,null,null]"));
    assert_eq!(list().finish_call().unwrap(), json("[null,192]"));
    assert_eq!(ArgumentList::new().push("a", &()).finish_call().unwrap(), json("[]"));
    let long = (0..20).fold(ArgumentList::new(), |list, n| list.push("n", &n));
    assert_eq!(long.finish_call().unwrap(), encode(&Vec::from_iter(0..20)).unwrap());
}
