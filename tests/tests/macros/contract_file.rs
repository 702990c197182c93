//! The contract as a file, and live. `format-1.json` stands for the files that users keep, and never changes.

use std::collections::BTreeMap;

use msgrpc::contract::{Contract, Semantics};
use msgrpc::{Access, Bytes, Client, Code, Encoding, Peer, Progress, Result, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Pair;

const FORMAT_1: &str = include_str!("format-1.json");

/// Steps within steps.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Recipe {
    /// What it begins with.
    first: Step,
    #[serde(default)]
    then: Vec<Recipe>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Step {
    Rest,
    Dose(Dose),
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Dose {
    range: (u8, f64),
    valves: BTreeMap<u8, Bytes>,
}

#[derive(Serialize, Deserialize)]
struct Undescribed(u8);

/// A boiler.
#[msgrpc::service(version = "1.2")]
trait Plant {
    /// In millibar.
    #[rpc(query)]
    async fn read(&self) -> Result<u128> {
        Ok(0)
    }

    #[deprecated]
    #[rpc(idempotent, serial)]
    async fn write(&self, _value: Undescribed, _note: Option<String>) -> Result<(), String> {
        Ok(())
    }

    #[rpc(deferred)]
    async fn cook(&self, recipe: Recipe, #[progress] _progress: Progress<Step>) -> Result<Recipe> {
        Ok(recipe)
    }

    /// Something needs attention.
    #[rpc(event)]
    fn alarm(text: String);
}

impl Plant for () {}

fn derived() -> Contract {
    Contract::new("server", [PlantClient::contract()])
}

#[test]
fn a_file_of_format_1_is_read_in_full_and_written_alike() {
    let contract = Contract::from_json(FORMAT_1).unwrap();
    assert_eq!(contract, derived());
    assert_eq!(contract.to_json(), FORMAT_1.replace("\r\n", "\n"));
}

#[test]
fn a_file_opens_however_an_editor_saved_it() {
    let file = derived().to_json();
    let with_more = file.replacen('{', r#"{"addedLater": [1],"#, 1);
    for text in [file.replace('\n', "\r\n"), format!("\u{feff}{file}"), file.trim_end().to_owned(), with_more]
    {
        assert_eq!(Contract::from_json(&text).unwrap(), derived());
    }
}

#[test]
fn a_newer_format_or_another_kind_of_file_is_refused_with_the_reason() {
    for (text, reason) in [
        (
            r#"{"services": 1, "formatVersion": 2}"#,
            "in format 2, but this version of msgrpc reads only format 1",
        ),
        ("", "not a msgrpc contract"),
        (r#"{"asyncapi": "3.0.0"}"#, "missing field `name`"),
        (&FORMAT_1[..200], "EOF while parsing"),
        (&FORMAT_1.replace("\"text\"", "\"text\", \"more\""), "2 paramNames but 1 paramSchemas"),
    ] {
        let error = Contract::from_json(text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_answer_of_a_peer_without_schemas_is_a_contract_too() {
    let answer = r#"{"name": "old", "namespaces": [{"name": "plant", "methods": [
        {"name": "read", "paramNames": ["unit"], "semantics": "query"}, {"name": "open", "semantics": "other"}]}]}"#;
    let contract = Contract::from_json(answer).unwrap();
    let [read, open] = contract.service("plant").unwrap().methods() else { panic!("{contract:?}") };
    assert_eq!((read.semantics(), read.params()[0].schema(), read.result()), (Semantics::Query, None, None));
    assert_eq!(open.semantics(), Semantics::NonRepeatableCommand);
}

#[tokio::test]
async fn a_peer_describes_each_of_its_instances_in_either_encoding() {
    let server =
        Peer::builder("server").expose(PlantServer::new(())).expose_at("spare", PlantServer::new(()));
    let pair = Pair::start(server).await;
    let expected =
        Contract::new("server", [PlantClient::contract(), PlantClient::contract().with_name("spare")]);
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let client = pair.caller.dynamic(Target::new("server").encoding(encoding));
        assert_eq!(client.describe().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn the_authorizer_decides_who_may_read_the_contract() {
    let server = Peer::builder("server").expose(PlantServer::new(())).authorize(|cx| async move {
        if (cx.path(), cx.method()) == ("msgrpc", "describe") { Access::Forbidden } else { Access::Allowed }
    });
    let pair = Pair::start(server).await;
    assert_eq!(pair.dynamic().describe().await.unwrap_err().code(), Code::Forbidden);
    assert_eq!(pair.client::<PlantClient>().read().await.unwrap(), 0);
}
