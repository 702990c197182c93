//! At most once: what names a command, for how long, and what its attempts are told.

use msgrpc::store::MemoryStore;
use msgrpc::{Code, Encoding, Peer, Retry, Target};
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{Boiler, Mishap, PlantClient, verdict};
use serde_json::json;
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_key_names_one_command_across_callers_transports_and_encodings() {
    let rig = start().await;
    assert_eq!(rig.plant.dispense(None).idempotency_key("k").await.unwrap(), 1);
    let in_json: PlantClient = rig.hmi.client(Target::new("plant").encoding(Encoding::Json));
    assert_eq!(in_json.dispense(None).idempotency_key("k").await.unwrap(), 1);
    for body in [json!(null), json!([null, null])] {
        assert_eq!(rig.script.ask(&request("dispense", json!({"idem": "k", "body": body}))).await["body"], 1);
    }
    assert_eq!(rig.plant.dispense(None).idempotency_key("K").await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_belongs_to_its_server_path_and_method_and_queries_ignore_it() {
    let (store, spare) = (MemoryStore::new(), Boiler::default());
    let rig = start_with(|server| server.store(store.clone()).expose_at("spare", spare.server())).await;
    let (_pump, pump) = serve(Peer::builder("pump").store(store), &rig.url).await;
    for target in [Target::new("plant"), Target::new("plant").path("spare"), Target::new("pump")] {
        let plant: PlantClient = rig.hmi.client(target);
        assert_eq!(plant.read_setpoint().idempotency_key("k").await.unwrap(), 0);
        plant.dispense(None).idempotency_key("k").await.unwrap();
        plant.write_setpoint(1).idempotency_key("k").await.unwrap();
        assert_eq!(plant.read_setpoint().idempotency_key("k").await.unwrap(), 1);
    }
    assert_eq!([rig.boiler.journal(), spare.journal(), pump.journal()], [["dispense", "writeSetpoint"]; 3]);
}

#[tokio::test(start_paused = true)]
async fn other_arguments_are_refused_at_once_even_while_the_command_runs() {
    let rig = start().await;
    rig.boiler.close_gate();
    let attempt = |label: &str| rig.plant.dispense(Some(label.into())).idempotency_key("k");
    let first = begin(attempt("x")).await;
    assert_eq!(verdict(attempt("y").await), NotRun(Code::InvalidParams));
    rig.boiler.open_gate();
    assert_eq!([first.await.unwrap().unwrap(), attempt("x").await.unwrap()], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn overlapping_and_later_attempts_all_get_the_one_failure() {
    for mishap in [Mishap::Jam, Mishap::Panic] {
        let rig = start().await;
        rig.boiler.close_gate();
        rig.boiler.arrange(mishap);
        let attempt = || request("dispense", json!({"idem": "k"}));
        (0..2).for_each(|_| rig.script.send(&attempt()));
        assert!(rig.script.is_quiet().await);
        rig.boiler.open_gate();
        let first = rig.script.next().await;
        for other in [rig.script.next().await, rig.script.ask(&attempt()).await] {
            assert_eq!((gist(&other), &other["body"]), ("Exception", &first["body"]));
        }
        assert_eq!(rig.boiler.journal(), ["dispense"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_leaves_the_key_to_one_of_the_attempts_that_waited() {
    let rig = start().await;
    rig.boiler.close_gate();
    rig.boiler.arrange(Mishap::Refusal);
    let attempt = || begin(rig.plant.dispense(None).idempotency_key("k"));
    let (first, waiting) = (attempt().await, [attempt().await, attempt().await]);
    rig.boiler.open_gate();
    assert_eq!(verdict(first.await.unwrap()), NotRun(Code::NotInControl));
    for attempt in waiting {
        assert_eq!(attempt.await.unwrap().unwrap(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_recorded_outcome_needs_neither_a_budget_nor_a_turn() {
    let rig = start().await;
    let attempt = |ttl| request("writeSetpoint", json!({"idem": "k", "ttl": ttl, "body": [1]}));
    assert_eq!(gist(&rig.script.ask(&attempt(0)).await), "Timeout");
    assert_eq!(rig.script.ask(&attempt(1000)).await["body"], 0);
    rig.hold_the_line().await;
    assert_eq!(rig.script.ask(&attempt(0)).await["body"], 0);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_in_line_gets_the_outcome_of_one_further_up_without_waiting_for_its_own_turn() {
    let rig = start().await;
    rig.hold_the_line().await;
    let attempt = || begin(rig.plant.write_setpoint(1).idempotency_key("k").timeout(5 * SECOND));
    let first = attempt().await;
    begin(rig.plant.block()).await;
    let second = attempt().await;
    rig.boiler.open_gate();
    assert_eq!([first.await.unwrap().unwrap(), second.await.unwrap().unwrap()], [0, 0]);
    assert_eq!(rig.boiler.journal(), ["hold", "writeSetpoint", "block"]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_gives_up_waiting_is_never_told_that_nothing_ran() {
    let rig = start().await;
    rig.boiler.close_gate();
    begin(rig.plant.dispense(None).idempotency_key("k")).await;
    let impatient = rig.script.ask(&request("dispense", json!({"idem": "k", "ttl": 100}))).await;
    assert_eq!(gist(&impatient), "UnknownOutcome");
}

#[tokio::test(start_paused = true)]
async fn retries_of_a_slow_command_run_it_once() {
    let rig = start().await;
    rig.boiler.close_gate();
    let call = || rig.plant.dispense(None).idempotency_key("k").retry(Retry::attempts(5));
    assert_eq!(verdict(call().await), MayHaveRun(Code::Timeout));
    let patient = begin(call()).await;
    sleep(5 * SECOND).await;
    rig.boiler.open_gate();
    assert_eq!((patient.await.unwrap().unwrap(), rig.boiler.journal()), (1, vec!["dispense"]));
}

#[tokio::test(start_paused = true)]
async fn a_key_lasts_for_its_lifetime_from_the_commands_end() {
    for (rig, lifetime) in [(start().await, 24 * HOUR), (start_with(|it| it.key_lifetime(HOUR)).await, HOUR)]
    {
        let attempt = || rig.plant.dispense(None).idempotency_key("k");
        rig.boiler.close_gate();
        begin(attempt()).await;
        sleep(2 * HOUR).await;
        rig.boiler.open_gate();
        sleep(lifetime - SECOND).await;
        assert_eq!(attempt().await.unwrap(), 1);
        sleep(2 * SECOND).await;
        assert_eq!(attempt().await.unwrap(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_full_of_keys_is_busy_rather_than_forget_one() {
    let store = MemoryStore::new().max_keys(1).max_unkeyed(1);
    let rig = start_with(|server| server.store(store).key_lifetime(HOUR)).await;
    let attempt = |key| rig.plant.dispense(None).idempotency_key(key);
    attempt("a").await.unwrap();
    assert_eq!(verdict(attempt("b").await), NotRun(Code::Busy));
    for line in 2..=4 {
        assert_eq!([rig.plant.dispense(None).await.unwrap(), attempt("a").await.unwrap()], [line, 1]);
    }
    sleep(HOUR + SECOND).await;
    assert_eq!(attempt("b").await.unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn without_a_key_only_the_very_same_request_is_a_repeat() {
    let rig = start().await;
    for (difference, line) in [
        (json!({"corr": "1"}), 1),
        (json!({"corr": "1", "idem": "", "ttl": 500}), 1),
        (json!({"corr": "2"}), 2),
        (json!({"corr": "1", "src": "other"}), 3),
        (json!({"corr": "1", "body": ["x"]}), 4),
    ] {
        assert_eq!(rig.script.ask(&request("dispense", difference)).await["body"], line);
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_key_a_request_is_remembered_while_its_budget_or_its_signature_could_last() {
    for (ttl, remembered_for) in [(1000, 120), (600_000, 600)] {
        let rig = start().await;
        let same = request("dispense", json!({"ttl": ttl}));
        for (pause, line) in [(0, 1), (remembered_for - 1, 1), (2, 2)] {
            sleep(pause * SECOND).await;
            assert_eq!(rig.script.ask(&same).await["body"], line);
        }
    }
}
