//! What travels is what the contract says, by the word of an independent JSON Schema validator.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use msgrpc::contract::Service;
use msgrpc::schemars::Schema;
use msgrpc::{Bytes, Client, Code, Encoding, Progress, Result, Target, Update, Value};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::Pair;

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $item
    )*};
}

mod pump {
    types! { pub struct Config { pub rpm: u16 } }
}

mod valve {
    types! { pub struct Config { pub open: bool } }
}

types! {
    enum External { Idle, Held(Bytes), Pair(u8, bool), Moving { speed: f32 } }
    #[serde(tag = "kind", rename_all = "camelCase")]
    enum Internal { Idle, Pumping(pump::Config), Loaded { data: Bytes, id: Uuid } }
    #[serde(tag = "kind", content = "with")]
    enum Adjacent { Idle, Held(u8) }
    #[serde(untagged)]
    enum Untagged { Number(u8), Valve(valve::Config) }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Side { Left, Right }
    struct Tree { label: Option<String>, children: Vec<Tree> }
    struct Flat { line: u8, #[serde(flatten)] state: Internal }
    struct Lopsided {
        #[serde(rename(serialize = "out", deserialize = "in"))]
        value: u8,
        #[serde(default)]
        count: u8,
    }
    struct Totals { all: Option<u128> }
}

fn accepts(service: &Service, schema: &Schema, value: &Json) -> bool {
    let definitions: BTreeMap<_, _> = service.definitions().collect();
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    compiler.enable_content_assertions();
    compiler.add_resource("urn:contract", json!({ "allOf": [schema], "$defs": definitions })).unwrap();
    let mut schemas = boon::Schemas::new();
    let index = compiler.compile("urn:contract", &mut schemas).unwrap();
    schemas.validate(value, index).is_ok()
}

fn as_json(value: &Value) -> Json {
    value.to_string().parse().unwrap()
}

/// A row is a type, JSON that it takes, and JSON that it does not.
macro_rules! echoes {
    ($($name:ident: $type:ty, $good:tt, $bad:tt;)*) => {
        #[msgrpc::service]
        trait Echo {
            $(async fn $name(&self, value: $type) -> Result<$type> { Ok(value) })*
        }

        fn samples() -> Vec<[Json; 2]> {
            vec![$([json!($good), json!($bad)]),*]
        }
    };
}

const ID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

echoes! {
    unit: (), [null], [0];
    small: u8, [0, 255, 2.0], [256, -1, 0.5, "1", null];
    float: f32, [0.5, 1], ["1"];
    wide: i128, [-1, "-170141183460469231731687303715884105728"], ["many", 0.5];
    totals: Totals, [{ "all": "18446744073709551616" }, { "all": 1 }, {}], [{ "all": "-1" }];
    letter: char, ["é"], ["ab", ""];
    bytes: Bytes, ["AAH/", ""], ["!", 1];
    list: Vec<u8>, [[0, 255]], ["AAH/", [256]];
    option: Option<Bytes>, [null, "AA=="], [false];
    tuple: (u8, String), [[1, "a"]], [[1], [1, "a", 2], ["a", 1]];
    array: [bool; 2], [[true, false]], [[true]];
    set: BTreeSet<u8>, [[1, 2]], [{}];
    uuid: Uuid, [ID], ["67e55044", 1];
    address: IpAddr, ["127.0.0.1", "::1"], [[127, 0, 0, 1]];
    duration: Duration, [{ "secs": 1, "nanos": 2 }], [1, [1, 2]];
    time: SystemTime, [{ "secs_since_epoch": 1, "nanos_since_epoch": 2 }], [1];
    text_keys: BTreeMap<String, Bytes>, [{ "a": "AA==" }], [{ "a": 1 }, []];
    number_keys: BTreeMap<i16, bool>, [{ "-1": true }], [{ "a": true }];
    uuid_keys: BTreeMap<Uuid, u8>, [{ ID: 1 }], [{ ID: "a" }];
    variant_keys: BTreeMap<Side, u8>, [{ "Left": 1 }], [{ "Up": 1 }];
    external: External,
        ["Idle", { "Held": "AA==" }, { "Pair": [1, true] }, { "Moving": { "speed": 0.5 } }],
        [0, "Held", { "Moving": [0.5] }, { "Stuck": 1 }];
    internal: Internal,
        [{ "kind": "idle" }, { "kind": "pumping", "rpm": 1 }, { "kind": "loaded", "data": "AA==", "id": ID }],
        ["idle", ["idle"], { "kind": "pumping" }];
    adjacent: Adjacent, [{ "kind": "Idle" }, { "kind": "Held", "with": 1 }], [{ "kind": "Held" }];
    untagged: Untagged, [1, { "open": true }], ["a", { "rpm": 1 }];
    outcome: std::result::Result<u8, String>, [{ "Ok": 1 }, { "Err": "a" }], [1];
    flat: Flat, [{ "line": 1, "kind": "loaded", "data": "AA==", "id": ID }], [{ "line": 1 }];
    tree: Tree, [{ "children": [{ "label": "a", "children": [] }] }], [{ "children": [{}] }];
    pump: pump::Config, [{ "rpm": 1, "unknown": 1 }], [{ "open": true }, [1]];
    valve: valve::Config, [{ "open": true }], [{ "rpm": 1 }];
    lopsided: Lopsided, [{ "in": 1 }], [{ "out": 1, "count": 0 }];
    anything: Value, [null, [1, { "a": 0.5 }]], [];
}

impl Echo for () {}

#[tokio::test]
async fn the_server_takes_what_the_schemas_take_and_answers_as_they_say() {
    let pair = Pair::serving(EchoServer::new(())).await;
    let service = EchoClient::contract();
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let client = pair.caller.dynamic(Target::new("server").encoding(encoding));
        for (method, [good, bad]) in service.methods().iter().zip(samples()) {
            let (name, takes) = (method.name(), method.params()[0].schema().unwrap());
            let call = |value: &Json| client.call("echo", name, [value.to_string().parse().unwrap()]);
            for value in good.as_array().unwrap() {
                assert!(accepts(&service, takes, value), "{name}: the schema refuses {value}");
                let answer = as_json(&call(value).await.unwrap_or_else(|error| panic!("{name}: {error}")));
                assert!(accepts(&service, method.result().unwrap(), &answer), "{name} answered {answer}");
            }
            for value in bad.as_array().unwrap() {
                assert!(!accepts(&service, takes, value), "{name}: the schema takes {value}");
                assert_eq!(
                    call(value).await.map_err(|it| it.code()),
                    Err(Code::InvalidParams),
                    "{name}: {value}"
                );
            }
        }
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Undescribed(u8);

#[msgrpc::service]
trait Mixed {
    /// The two types of one name meet in opposite directions.
    #[rpc(deferred)]
    async fn run(
        &self,
        pump: pump::Config,
        #[progress] progress: Progress<valve::Config>,
    ) -> Result<(), String> {
        progress.report(valve::Config { open: pump.rpm > 0 });
        Err("stuck".to_owned())
    }

    async fn opaque(
        &self,
        _first: Option<u8>,
        list: Vec<Undescribed>,
        _last: Option<Undescribed>,
    ) -> Result<u8> {
        Ok(list[0].0)
    }

    #[rpc(event)]
    fn changed(state: Lopsided, data: Bytes);
}

impl Mixed for () {}

#[tokio::test]
async fn progress_errors_and_events_are_as_described() {
    let events = MixedEvents::new();
    let pair = Pair::serving(MixedServer::new(()).events(events.clone())).await;
    let service = MixedClient::contract();
    let run = &service.methods()[0];
    let (pump, takes) = (json!({ "rpm": 1 }), run.params()[0].schema().unwrap());

    let mut ticket =
        pair.dynamic().call_deferred("mixed", "run", [pump.to_string().parse().unwrap()]).await.unwrap();
    let report = as_json(&ticket.progress().await.unwrap());
    assert!(accepts(&service, takes, &pump) && !accepts(&service, takes, &report));
    assert!(
        accepts(&service, run.progress().unwrap(), &report)
            && !accepts(&service, run.progress().unwrap(), &pump)
    );
    let data = as_json(&ticket.outcome().await.unwrap_err().data().unwrap());
    assert!(
        accepts(&service, run.error().unwrap(), &data) && !accepts(&service, run.error().unwrap(), &pump)
    );

    let mut changes = pair.dynamic().subscribe("mixed", "changed").await.unwrap();
    events.changed(Lopsided { value: 1, count: 2 }, b"\xff".into());
    let Some(Update::Event(values)) = changes.recv().await else { panic!("no event") };
    assert_eq!(values.len(), 2);
    for (param, value) in service.events()[0].params().iter().zip(&values) {
        assert!(accepts(&service, param.schema().unwrap(), &as_json(value)), "{value}");
    }
}

#[tokio::test]
async fn a_type_without_a_schema_travels_and_is_described_as_any_value() {
    let pair = Pair::serving(MixedServer::new(())).await;
    assert_eq!(pair.client::<MixedClient>().opaque(None, vec![Undescribed(7)], None).await.unwrap(), 7);
    let contract = MixedClient::contract();
    let opaque = &contract.methods()[1];
    assert_eq!(
        opaque.params()[1].schema().unwrap().as_value(),
        &json!({ "x-msgrpc-untyped": "Vec<Undescribed>" })
    );
    assert_eq!(opaque.params().iter().map(|it| it.is_optional()).collect::<Vec<_>>(), [false, false, true]);
    assert_eq!(opaque.error(), None);
}
