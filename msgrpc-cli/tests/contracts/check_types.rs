//! Each change of type is judged by `check`, and then tried: an old client calls the new server, in both
//! encodings. Where the verdict and the call disagree, the table says so.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU8;
use std::time::Duration;

use heck::ToLowerCamelCase;
use msgrpc::{Bytes, Encoding, Peer, Result, Target, Value};

use crate::{check, file_of, listening};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expect {
    Works,
    Fails,
    /// The call succeeds, but a value that callers rely on is gone, which counts as breaking.
    Loses,
}

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $item
    )*};
}

types! {
    struct Point { x: u8 }
    struct Renamed { x: u8 }
    struct WithY { x: u8, y: u8 }
    struct MaybeY { x: u8, y: Option<u8> }
    struct DefaultY { x: u8, #[serde(default)] y: u8 }
    struct SkipsY { x: u8, #[serde(default, skip_serializing_if = "is_zero")] y: u8 }
    struct SkipsNone { x: u8, #[serde(skip_serializing_if = "Option::is_none")] y: Option<u8> }
    #[serde(deny_unknown_fields)]
    struct Strict { x: u8 }
    struct Flat { #[serde(flatten)] point: Point, y: u8 }
    struct Extras { x: u8, #[serde(flatten)] extras: BTreeMap<String, u8> }
    struct Meters(u8);

    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Two { A, B }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Three { A, B, C }
    enum Documented {
        /// schemars lists a variant with docs apart from the others.
        B,
        A,
    }
    enum External<T> { Idle, Held(T), Moving { speed: u8 } }
    enum MoreExternal { Idle, Held(u8), Moving { speed: u8 }, Stuck(u8) }
    #[serde(tag = "kind")]
    enum Internal<T> { Idle, Held(T), Moving { speed: u8 } }
    #[serde(tag = "kind", content = "with")]
    enum Adjacent<T> { Idle, Held(T) }
    #[serde(untagged)]
    enum Either<A, B> { First(A), Second(B) }
    struct FlatEnum<T> { id: u8, #[serde(flatten)] state: Internal<T> }

    struct Tree<T> { value: T, children: Vec<Tree<T>> }
    struct Even { value: u8, children: Vec<Odd> }
    struct Odd { value: u16, children: Vec<Even> }
    struct Chain(Option<Box<Chain>>);
}

fn is_zero(value: &u8) -> bool {
    *value == 0
}

fn leaf<T>(value: T) -> Tree<T> {
    Tree { value, children: Vec::new() }
}

fn map<K: Ord, V>(key: K, value: V) -> BTreeMap<K, V> {
    BTreeMap::from([(key, value)])
}

/// A row is the old type, the new type, and what becomes of it as an argument and as a result. Each type has a
/// value that shows the fault, if there is one.
macro_rules! changes {
    ($($name:ident: $old:ty = $sent:expr => $new:ty = $answer:expr, $argument:ident, $result:ident;)*) => {
        #[msgrpc::service(name = "takes")]
        trait OldTakes { $(async fn $name(&self, value: $old) -> Result<()>;)* }
        #[msgrpc::service(name = "takes")]
        trait NewTakes { $(async fn $name(&self, _value: $new) -> Result<()> { Ok(()) })* }
        #[msgrpc::service(name = "gives")]
        trait OldGives { $(async fn $name(&self) -> Result<$old>;)* }
        #[msgrpc::service(name = "gives")]
        trait NewGives { $(async fn $name(&self) -> Result<$new> { Ok($answer) })* }

        const EXPECTED: &[(&str, [Expect; 2])] = &[$((stringify!($name), [Expect::$argument, Expect::$result])),*];

        async fn try_all(takes: OldTakesClient, gives: OldGivesClient) -> Vec<[bool; 2]> {
            vec![$([takes.$name($sent).await.is_ok(), gives.$name().await.is_ok()]),*]
        }
    };
}

changes! {
    wider: u8 = 255 => u16 = 256, Works, Fails;
    narrower: u64 = u64::MAX => u32 = u32::MAX, Fails, Works;
    signed: u32 = u32::MAX => i32 = -1, Fails, Fails;
    signed_and_wider: u32 = u32::MAX => i64 = -1, Works, Fails;
    widest: u64 = u64::MAX => u128 = u128::MAX, Works, Fails;
    widest_signed: u128 = u128::MAX => i128 = i128::MIN, Fails, Fails;
    same_width: usize = 1 << 31 => u64 = 1 << 31, Works, Works;
    not_zero: u8 = 0 => NonZeroU8 = NonZeroU8::MAX, Fails, Works;
    to_float: i32 = i32::MIN => f64 = 0.5, Works, Fails;
    smaller_float: f64 = 1e40 => f32 = f32::MAX, Fails, Works;
    to_text: u8 = 1 => String = "1".into(), Fails, Fails;
    to_char: String = "ab".into() => char = 'a', Fails, Works;
    to_address: String = "a".into() => IpAddr = Ipv4Addr::LOCALHOST.into(), Fails, Works;
    any_address: Ipv4Addr = Ipv4Addr::LOCALHOST => IpAddr = "::1".parse().unwrap(), Works, Fails;
    to_bytes: Vec<u8> = vec![1] => Bytes = b"a".into(), Works, Fails;
    text_to_bytes: String = "a".into() => Bytes = b"a".into(), Fails, Fails;
    to_anything: bool = true => Value = Value::from(1), Works, Fails;
    something: () = () => u8 = 1, Fails, Fails;
    optional: u8 = 1 => Option<u8> = None, Works, Fails;
    optional_struct: Option<Point> = None => Point = Point { x: 1 }, Fails, Works;
    newtype: u8 = 1 => Meters = Meters(1), Works, Works;

    wider_items: Vec<u8> = vec![1] => Vec<i16> = vec![-1], Works, Fails;
    to_set: Vec<u8> = vec![1, 1] => BTreeSet<u8> = [1].into(), Works, Works;
    fixed_length: Vec<u8> = vec![1] => [u8; 2] = [1, 2], Fails, Works;
    longer_tuple: (u8, u8) = (1, 2) => (u8, u8, u8) = (1, 2, 3), Fails, Fails;
    tuple_item: (u8, bool) = (1, true) => (u16, bool) = (256, true), Works, Fails;
    tuple_to_list: (u8, u16) = (1, 256) => Vec<u16> = vec![], Works, Fails;
    tuple_to_array: (u8, u8) = (1, 2) => [u8; 2] = [1, 2], Works, Works;
    map_values: BTreeMap<String, u16> = map("a".into(), 256) => BTreeMap<String, u8> = map("a".into(), 1), Fails, Works;
    text_keys: BTreeMap<u32, u8> = map(1, 1) => BTreeMap<String, u8> = map("a".into(), 1), Works, Fails;
    signed_keys: BTreeMap<u32, u8> = map(1, 1) => BTreeMap<i64, u8> = map(-1, 1), Works, Fails;
    more_keys: BTreeMap<Two, u8> = map(Two::A, 1) => BTreeMap<Three, u8> = map(Three::C, 1), Works, Fails;
    struct_to_map: Point = Point { x: 1 } => BTreeMap<String, u8> = map("a".into(), 1), Works, Fails;

    renamed_type: Point = Point { x: 1 } => Renamed = Renamed { x: 1 }, Works, Works;
    field_added: Point = Point { x: 1 } => WithY = WithY { x: 1, y: 2 }, Fails, Works;
    option_added: Point = Point { x: 1 } => MaybeY = MaybeY { x: 1, y: None }, Works, Works;
    default_added: Point = Point { x: 1 } => DefaultY = DefaultY { x: 1, y: 0 }, Works, Works;
    field_removed: WithY = WithY { x: 1, y: 2 } => Point = Point { x: 1 }, Works, Fails;
    option_removed: MaybeY = MaybeY { x: 1, y: None } => Point = Point { x: 1 }, Works, Loses;
    field_skipped: WithY = WithY { x: 1, y: 2 } => SkipsY = SkipsY { x: 1, y: 0 }, Works, Fails;
    field_required: SkipsY = SkipsY { x: 1, y: 0 } => WithY = WithY { x: 1, y: 0 }, Fails, Works;
    none_skipped: MaybeY = MaybeY { x: 1, y: None } => SkipsNone = SkipsNone { x: 1, y: None }, Works, Works;
    strict_grows: Strict = Strict { x: 1 } => MaybeY = MaybeY { x: 1, y: None }, Works, Fails;
    strict_shrinks: WithY = WithY { x: 1, y: 2 } => Strict = Strict { x: 1 }, Fails, Fails;
    flattened: WithY = WithY { x: 1, y: 2 } => Flat = Flat { point: Point { x: 1 }, y: 2 }, Works, Works;
    extras: Point = Point { x: 1 } => Extras = Extras { x: 1, extras: map("a".into(), 1) }, Works, Works;

    variant_added: Two = Two::B => Three = Three::C, Works, Fails;
    variant_removed: Three = Three::C => Two = Two::B, Fails, Works;
    variants_reordered: Two = Two::A => Documented = Documented::B, Works, Works;
    variants_to_text: Two = Two::A => String = "Z".into(), Works, Fails;
    external_added: External<u8> = External::Held(1) => MoreExternal = MoreExternal::Stuck(1), Works, Fails;
    external_data: External<u16> = External::Held(256) => External<u8> = External::Held(1), Fails, Works;
    internal_data: Internal<Point> = Internal::Held(Point { x: 1 })
        => Internal<WithY> = Internal::Held(WithY { x: 1, y: 2 }), Fails, Works;
    adjacent_data: Adjacent<u8> = Adjacent::Held(1) => Adjacent<u16> = Adjacent::Held(256), Works, Fails;
    retagged: External<Point> = External::Idle => Internal<Point> = Internal::Idle, Fails, Fails;
    untagged: u8 = 1 => Either<String, u8> = Either::First("a".into()), Works, Fails;
    untagged_structs: Point = Point { x: 1 } => Either<WithY, Point> = Either::First(WithY { x: 1, y: 2 }), Works, Works;
    flattened_enum: FlatEnum<Point> = FlatEnum { id: 1, state: Internal::Held(Point { x: 1 }) }
        => FlatEnum<WithY> = FlatEnum { id: 1, state: Internal::Held(WithY { x: 1, y: 2 }) }, Fails, Works;

    recursive: Tree<u8> = leaf(1) => Tree<u16> = leaf(256), Works, Fails;
    deep_in_recursion: Tree<u8> = Tree { value: 1, children: vec![leaf(1)] }
        => Even = Even { value: 1, children: vec![Odd { value: 256, children: vec![] }] }, Works, Fails;
    only_itself: Chain = Chain(None) => Option<u8> = Some(1), Works, Fails;
}

struct Server;
impl NewTakes for Server {}
impl NewGives for Server {}

#[tokio::test]
async fn the_verdict_is_what_happens_to_an_old_client() {
    let server =
        Peer::builder("server").expose(NewTakesServer::new(Server)).expose(NewGivesServer::new(Server));
    let (_server, url) = listening(server).await;
    let caller = Peer::builder("caller").connect(url).start().await.unwrap();
    let mut tried = Vec::new();
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let target = Target::new("server").encoding(encoding).timeout(Duration::from_secs(60));
        tried.push(try_all(caller.client(target.clone()), caller.client(target)).await);
    }
    let reports = [
        check(&file_of::<OldTakesClient>(), &file_of::<NewTakesClient>()).stdout,
        check(&file_of::<OldGivesClient>(), &file_of::<NewGivesClient>()).stdout,
    ];

    let mut wrong = Vec::new();
    for (row, (name, expected)) in EXPECTED.iter().enumerate() {
        for (side, path) in ["takes", "gives"].into_iter().enumerate() {
            let works = tried.iter().all(|calls| calls[row][side]);
            let breaks = reports[side].contains(&format!("breaking: {path}.{}:", name.to_lower_camel_case()));
            if (works, breaks) != (expected[side] != Expect::Fails, expected[side] != Expect::Works) {
                wrong.push(format!(
                    "{path}.{name}: {:?}, but works is {works} and breaks is {breaks}",
                    expected[side]
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}\n{}", reports.concat());
}

#[test]
fn no_type_differs_from_itself() {
    for file in [
        file_of::<OldTakesClient>(),
        file_of::<NewTakesClient>(),
        file_of::<OldGivesClient>(),
        file_of::<NewGivesClient>(),
    ] {
        assert_eq!(check(&file, &file).success(), "no changes\n");
    }
}
