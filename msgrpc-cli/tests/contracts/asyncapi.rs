//! What the AsyncAPI document says. `tests/asyncapi/run` shows that the official parser accepts it.

use std::time::Duration;

use msgrpc::{Progress, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{file_of, run_with};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Report {
    span: (u8, Duration),
}

#[msgrpc::service(version = "1.2")]
trait Plant {
    /// Sets it.
    #[rpc(idempotent)]
    async fn write(&self, value: bool, note: Option<String>) -> Result<(), String>;
    #[rpc(deferred)]
    async fn export(&self, #[progress] progress: Progress<bool>) -> Result<Report>;
    #[rpc(name = "a/b")]
    async fn slash(&self) -> Result<()>;
    #[rpc(name = "a b")]
    async fn space(&self) -> Result<()>;
    #[rpc(event)]
    fn alarm(text: String);
}

fn document(options: &[&str]) -> Value {
    let words = [&["asyncapi", "plant.json"], options].concat();
    serde_json::from_str(&run_with(&[("plant.json", &file_of::<PlantClient>())], &words).success()).unwrap()
}

fn follow<'a>(document: &'a Value, reference: &Value) -> &'a Value {
    document.pointer(&reference["$ref"].as_str().unwrap()[1..]).unwrap()
}

fn header<'a>(message: &'a Value, name: &str) -> &'a str {
    message["headers"]["properties"][name]["const"].as_str().unwrap_or_default()
}

#[test]
fn a_method_is_a_request_with_its_arguments_and_replies() {
    let document = document(&[]);
    let write = &document["operations"]["plant.write.call"];
    assert_eq!(write["description"], "Sets it.");
    assert_eq!(write["summary"], "plant.write: idempotent command");
    assert_eq!(follow(&document, &write["channel"])["address"], "msgrpc/v2/req/{server}");

    let call = follow(&document, &write["messages"][0]);
    assert_eq!(
        ["mr-kind", "mr-path", "mr-method"].map(|name| header(call, name)),
        ["call", "plant", "write"]
    );
    assert_eq!(call["payload"]["minItems"], 1);
    assert_eq!(call["payload"]["items"][0], json!({ "title": "value", "allOf": [{ "type": "boolean" }] }));
    let error = follow(&document, &write["reply"]["messages"][0]);
    assert_eq!(error["payload"]["properties"]["data"], json!({ "type": "string" }));
}

#[test]
fn a_deferred_method_replies_with_a_ticket_and_its_types_are_in_draft_7() {
    let document = document(&[]);
    let replies = document["operations"]["plant.export.call"]["reply"]["messages"].as_array().unwrap();
    let replies: Vec<_> = replies.iter().map(|reply| follow(&document, reply)).collect();
    let outcomes: Vec<_> = replies.iter().map(|it| header(it, "mr-outcome")).collect();
    assert_eq!(outcomes, ["", "", "progress", "resolved", "rejected"]);
    assert_eq!(header(replies[1], "mr-deferred"), "1");
    let span = &follow(&document, &replies[3]["payload"])["properties"]["span"];
    assert_eq!(follow(&document, &span["items"][1])["required"], json!(["secs", "nanos"]));
}

#[test]
fn an_event_is_subscribed_to_and_sent_and_no_name_hides_another() {
    let document = document(&[]);
    let message = |key: &str| follow(&document, &document["operations"][key]["messages"][0]);
    assert_eq!(header(message("plant.alarm.subscribe"), "mr-method"), "on");
    assert_eq!(header(message("plant.alarm.event"), "mr-event"), "alarm");
    assert_eq!(header(message("plant.a_b.call"), "mr-method"), "a/b");
    assert_eq!(header(message("plant.a_b-2.call"), "mr-method"), "a b");
}

#[test]
fn the_broker_and_the_prefix_come_from_the_options_without_the_password() {
    let document = document(&["--url", "mqtts://ann:hunter2@localhost:8884", "--prefix", "site/7"]);
    let broker = json!({ "host": "localhost:8884", "protocol": "secure-mqtt", "protocolVersion": "5" });
    assert_eq!(document["servers"], json!({ "broker": broker }));
    assert_eq!(document["channels"]["events"]["address"], "site/7/evt/{caller}");
    assert!(!document.to_string().contains("hunter2"));
    run_with(&[], &["asyncapi", "plant.json", "--prefix", "a{b}"]).failure(2, &["--prefix"]);
}

#[test]
fn a_reference_to_outside_the_contract_is_not_passed_on() {
    let file = file_of::<PlantClient>().replace("#/$defs/Report", "other.json");
    run_with(&[("plant.json", &file)], &["asyncapi", "plant.json"]).failure(2, &["other.json", "$defs"]);
}
