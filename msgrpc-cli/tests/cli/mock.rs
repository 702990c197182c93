//! `msgrpc mock`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::num::NonZeroU8;
use std::time::Duration;

use msgrpc::contract::Contract;
use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::{Bytes, Client, Peer, Progress, Result, StateUpdate, Streaming, Update};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::command::{Ended, run};
use crate::plant::{Server, Site, at};
use crate::running::{PATIENCE, Running};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Step {
    Heat { celsius: f32 },
    Repeat { step: Box<Step> },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
enum Tree {
    Branch(Box<Tree>, Box<Tree>),
    Leaf,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Recipe {
    #[schemars(regex(pattern = r"^[A-Z]{2}-\d{3}$"))]
    code: String,
    #[schemars(range(min = 40, max = 90))]
    celsius: u8,
    #[schemars(length(min = 2))]
    steps: Vec<Step>,
    next: Option<Box<Recipe>>,
    tree: Tree,
    by_valve: BTreeMap<u8, (bool, char)>,
    tags: BTreeSet<String>,
    address: Ipv4Addr,
    batches: NonZeroU8,
    wide: u128,
    hold: Duration,
    digest: [u8; 4],
    seal: Bytes,
    outcome: std::result::Result<i8, String>,
}

#[msgrpc::service(name = "mixer")]
#[allow(dead_code, reason = "only its client is used")]
trait Mixer {
    #[rpc(query)]
    async fn recipe(&self) -> Result<Recipe>;
    async fn load(&self, recipe: Recipe, note: Option<String>) -> Result<()>;
    async fn set_speed(&self, rpm: u16) -> Result<u16>;
    #[rpc(deferred)]
    async fn mix(&self, #[progress] progress: Progress<u8>) -> Result<bool>;
    #[rpc(query)]
    async fn log(&self) -> Result<Streaming<Bytes>>;
    async fn install(&self, image: Streaming<Bytes>) -> Result<u32>;
    #[rpc(event)]
    fn alarm(text: String);
    #[rpc(state)]
    fn level() -> f64;
}

struct Mock {
    broker: EmbeddedBroker,
    folder: TempDir,
}

impl Mock {
    async fn new() -> Self {
        let mock = Self { broker: EmbeddedBroker::start().await.unwrap(), folder: TempDir::new().unwrap() };
        mock.write("mixer.json", &Contract::new("line7", [MixerClient::contract()]).to_json());
        mock
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn start(&self, values: &str) -> Running {
        self.write("values.json", values);
        Running::start(
            at(self.broker.url(), "mock mixer.json --values values.json").current_dir(&self.folder),
        )
    }

    fn run(&self, words: &str) -> Ended {
        run(&mut at(self.broker.url(), words))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_typed_client_reads_what_it_makes_up() {
    let mock = Mock::new().await;
    let running = mock.start(r#"{"mixer.alarm": {"every": "50ms"}}"#);
    assert_eq!(running.line(), "ready");
    let hmi = Peer::builder("hmi").connect(mock.broker.url()).timeout(PATIENCE).start().await.unwrap();
    let mixer: MixerClient = hmi.client("line7");

    let recipe = mixer.recipe().await.unwrap();
    assert_eq!(running.line(), r#"{"from":"hmi","method":"mixer.recipe","args":[]}"#);
    let code: Vec<_> = recipe.code.chars().collect();
    assert!(matches!(code[..], ['A'..='Z', 'A'..='Z', '-', '0'..='9', '0'..='9', '0'..='9']), "{recipe:?}");
    assert_eq!((recipe.celsius, recipe.steps.len(), recipe.by_valve.len()), (40, 2, 1));
    mixer.load(Recipe { wide: u128::MAX, ..recipe }, None).await.unwrap();
    let mut ticket = mixer.mix().await.unwrap();
    assert_eq!((ticket.progress().await, ticket.outcome().await.unwrap()), (Some(1), true));
    assert!(!mixer.log().await.unwrap().recv().await.unwrap().unwrap().is_empty());
    assert_eq!(mixer.install(Streaming::iter([Bytes::from(vec![0; 9])])).await.unwrap(), 1);
    assert!(matches!(mixer.level().await.unwrap().recv().await, Some(StateUpdate::Current(1.0))));
    assert!(matches!(mixer.alarm().await.unwrap().recv().await, Some(Update::Event(_))));

    mock.run("call line7 mixer.setSpeed 70000")
        .failure(1, &["InvalidParams: argument `rpm`: expected u16", "did not run"]);
    mock.run("call line7 mixer.load {}").failure(1, &["the field `address` is missing"]);
    mock.run("verify line7 --safe mixer.setSpeed 1 --other-arguments [2]").success();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_overrides_values_and_is_read_again() {
    let mock = Mock::new().await;
    let running =
        mock.start("\u{feff}{\"mixer.setSpeed\": {\"value\": 900},\r\n \"mixer.level\": {\"value\": 2.5}}");
    assert_eq!(running.line(), "ready");
    assert_eq!(mock.run("call line7 mixer.setSpeed 1").success(), "900\n");
    let watch = Running::start(&mut at(mock.broker.url(), "watch line7 mixer.level"));
    assert_eq!(watch.line(), r#"{"value":2.5}"#);

    mock.write("values.json", r#"{"mixer.setSpeed": {"value": -1}}"#);
    running.remark("the earlier values stay");
    assert_eq!(mock.run("call line7 mixer.setSpeed 1").success(), "900\n");
    mock.write("values.json", r#"{"mixer.setSpeed": {"error": {"code": "Busy", "message": "refilling"}}, "mixer.level": {"value": 7.5}}"#);
    assert_eq!(watch.line(), r#"{"value":7.5}"#);
    mock.run("call line7 mixer.setSpeed 1").failure(1, &["Busy: refilling", "did not run"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistake_in_the_file_is_named() {
    let mock = Mock::new().await;
    for (values, phrase) in [
        (r#"{"mixer.set_speed": {"value": 1}}"#, "did you mean mixer.setSpeed?"),
        (r#"{"mixer.setSpeed": 1}"#, r#"write it like {"PATH.METHOD""#),
        (r#"{"mixer.setSpeed": {"value": "fast"}}"#, "mixer.setSpeed: `value` does not fit: expected u16"),
        (
            r#"{"mixer.setSpeed": {"error": {"code": "Oops", "message": ""}}}"#,
            "neither Exception nor a refusal",
        ),
        (r#"{"mixer.alarm": {"args": []}}"#, "1 argument"),
        (r#"{"mixer.alarm": {"every": "often"}}"#, "`every`"),
    ] {
        mock.start(values).end().failure(2, &["values.json", phrase]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_does_not_stand_beside_the_real_server() {
    let site = Site::start().await;
    site.run("mock peer:plantServer").failure(1, &["plantServer is online"]);
    assert_eq!(site.server.peer.connections()[0].losses(), 0);
    let mock = Running::start(&mut site.msgrpc("mock peer:plantServer --name spare"));
    assert_eq!(mock.line(), "ready");
    assert_eq!(site.run("call spare plant.add 20 22").success(), "1.0\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_does_not_stand_beside_replicas() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let _replica = Server::start(|it| it.connect(broker.url()).replica_of("line")).await;
    Running::start(&mut at(broker.url(), "mock peer:plantServer"))
        .end()
        .failure(1, &["plantServer is online"]);
}
