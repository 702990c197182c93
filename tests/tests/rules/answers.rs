//! What an answer looks like, and where it goes.

use msgrpc_tests::Mishap;
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_error_has_a_name_and_a_message_and_only_a_typed_one_has_data() {
    let rig = start().await;
    for (mishap, body) in [
        (
            Mishap::Jam,
            json!({"name": "PlantError", "message": "valve 3 is jammed", "data": {"Jammed": {"valve": 3}}}),
        ),
        (Mishap::Panic, json!({"name": "RpcError", "message": "plant.dispense panicked"})),
        (Mishap::Refusal, json!({"name": "RpcError", "message": "it is in manual mode"})),
    ] {
        rig.boiler.arrange(mishap);
        assert_eq!(rig.script.ask(&request("dispense", json!({}))).await["body"], body);
    }
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_does_not_fit_is_named() {
    let rig = start().await;
    let answer = rig.script.ask(&request("writeSetpoint", json!({"body": ["high"]}))).await;
    assert!(answer["body"]["message"].as_str().unwrap().contains("`value`"), "{answer}");
}

#[tokio::test(start_paused = true)]
async fn the_policy_decides_where_an_answer_may_go() {
    let outside =
        start_with(|server| server.allow_response_topic(|topic, _| !topic.starts_with("msgrpc/"))).await;
    for (rig, refused, allowed) in [
        (start().await, ["msgrpc/v2/req/pump", "inbox/7"], "msgrpc/v2/inbox/7"),
        (outside, ["msgrpc/v2/inbox/7", "inbox/#"], "inbox/7"),
    ] {
        refused.iter().for_each(|topic| rig.script.send(&request("dispense", json!({"reply": topic}))));
        let answer = rig.script.ask(&request("dispense", json!({"reply": allowed}))).await;
        assert_eq!((&answer["to"], rig.boiler.journal()), (&json!(allowed), vec!["dispense"]));
    }
}
