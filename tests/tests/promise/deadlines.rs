//! A command starts by its caller's deadline or not at all, wherever it was held up.

use std::sync::{Arc, Mutex};

use msgrpc::{Access, Code, DeadlineKind};
use serde_json::json;
use tokio::time::sleep;

use crate::network::{SECOND, begin, caller, gist, plain_answer, request, server, server_with};
use msgrpc_tests::SharedStore;

#[tokio::test(start_paused = true)]
async fn first_contact_costs_one_round_trip_and_later_commands_none() {
    let (hmi, plant) = (caller().await, server().await);
    let call = begin(hmi.plant.dispense(None)).await;
    let first = hmi.line.next().await;
    assert_eq!((&first["epoch"], first.get("seq")), (&json!("@"), None));
    hmi.line.send(&plant.line.ask(&first).await);
    assert!(plant.boiler.journal().is_empty());
    let second = hmi.line.next().await;
    assert_eq!((&second["corr"], &second["seq"]), (&first["corr"], &json!(2)));
    hmi.line.send(&plant.line.ask(&second).await);
    assert_eq!(call.await.unwrap().unwrap(), 1);

    sleep(600 * SECOND).await;
    let call = begin(hmi.plant.dispense(None)).await;
    assert_eq!(gist(&hmi.round_trip(&plant).await), "result");
    assert_eq!(call.await.unwrap().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_command_starts_only_if_it_arrives_before_its_callers_deadline() {
    let (hmi, plant) = (caller().await, server().await);
    hmi.meet(&plant).await;
    for (delay, expected) in
        [(SECOND * 9 / 10, "result"), (SECOND, "StaleClock"), (3600 * SECOND, "StaleClock")]
    {
        let _call = begin(hmi.plant.dispense(None).timeout(SECOND)).await;
        let held_up = hmi.line.next().await;
        sleep(delay).await;
        assert_eq!(gist(&plant.line.ask(&held_up).await), expected, "after {delay:?}");
    }
    assert_eq!(plant.boiler.journal().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_reading_that_was_held_up_is_replaced_while_there_is_time() {
    let (hmi, plant) = (caller().await, server().await);
    let call = begin(hmi.plant.dispense(None).timeout(10 * SECOND)).await;
    let refusal = plant.line.ask(&hmi.line.next().await).await;
    sleep(6 * SECOND).await;
    hmi.line.send(&refusal);
    assert_eq!(gist(&hmi.round_trip(&plant).await), "StaleClock");
    assert_eq!(gist(&hmi.round_trip(&plant).await), "result");
    assert_eq!(call.await.unwrap().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_copies_were_all_refused_did_not_run() {
    let (hmi, plant) = (caller().await, server().await);
    let call = begin(hmi.plant.dispense(None)).await;
    let error = tokio::select! {
        outcome = call => outcome.unwrap().unwrap_err(),
        () = async {
            loop {
                let mut copy = hmi.line.next().await;
                copy["epoch"] = json!("@");
                hmi.line.send(&plant.line.ask(&copy).await);
            }
        } => unreachable!(),
    };
    assert_eq!((error.code(), error.may_have_run()), (Code::Timeout, false));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_comes_twice_counts_once() {
    let (hmi, plant) = (caller().await, server().await);
    let call = begin(hmi.plant.dispense(None)).await;
    let refusal = hmi.round_trip(&plant).await;
    hmi.line.next().await;
    hmi.line.send(&refusal);
    assert!(hmi.line.is_quiet().await);
    assert!(call.await.unwrap().unwrap_err().may_have_run());
}

#[tokio::test(start_paused = true)]
async fn a_copy_for_a_predecessor_is_sent_again_only_if_it_cannot_run_twice() {
    for (key, is_durable, is_sent_again) in
        [(None, false, false), (Some("k"), false, true), (None, true, true)]
    {
        let store = SharedStore::default();
        let start = || server_with(|plant| if is_durable { plant.store(store.clone()) } else { plant });
        let (hmi, predecessor) = (caller().await, start().await);
        hmi.meet(&predecessor).await;
        let call = hmi.plant.dispense(None);
        let call = begin(if let Some(key) = key { call.idempotency_key(key) } else { call }).await;
        sleep(SECOND).await;
        let successor = start().await;
        let outcome = hmi.serve(&successor, call).await.unwrap();
        assert_eq!(
            outcome.map_err(|error| error.code()).err(),
            (!is_sent_again).then_some(Code::UnknownOutcome)
        );
        assert_eq!(successor.boiler.journal().len(), usize::from(is_sent_again));
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_made_after_a_restart_runs_at_the_successor() {
    let hmi = caller().await;
    hmi.meet(&server().await).await;
    let successor = server().await;
    sleep(SECOND).await;
    assert_eq!(hmi.serve(&successor, hmi.plant.dispense(None)).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_command_that_has_run_gets_its_outcome() {
    let store = SharedStore::default();
    let (hmi, plant) = (caller().await, server_with(|plant| plant.store(store.clone())).await);
    hmi.meet(&plant).await;
    let _call = begin(hmi.plant.dispense(None).timeout(SECOND)).await;
    let command = hmi.line.next().await;
    assert_eq!(plant.line.ask(&command).await["body"], 2);
    sleep(2 * SECOND).await;
    let successor = server_with(|plant| plant.store(store.clone())).await;
    for server in [&plant, &successor] {
        assert_eq!(server.line.ask(&command).await["body"], 2);
    }
    assert!(successor.boiler.journal().is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_replica_costs_one_round_trip_at_most_once() {
    let store = SharedStore::default();
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(server_with(|plant| plant.replica_of("g").store(store.clone())).await);
    }
    let hmi = caller().await;
    let mut in_turn = replicas.iter().cycle();
    let mut refusals = 0;
    for _ in 0..6 {
        let call = begin(hmi.plant.dispense(None)).await;
        while gist(&hmi.round_trip(in_turn.next().unwrap()).await) == "StaleClock" {
            refusals += 1;
        }
        call.await.unwrap().unwrap();
    }
    assert_eq!(refusals, 3);
    assert_eq!(replicas.iter().map(|replica| replica.boiler.journal().len()).sum::<usize>(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_knows_no_clocks_is_called_as_before() {
    let hmi = caller().await;
    let call = begin(hmi.plant.dispense(None)).await;
    let command = hmi.line.next().await;
    assert!(command.get("ttl").is_some());
    hmi.line.send(&plain_answer(&command, json!({"body": 7})));
    assert_eq!(call.await.unwrap().unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn the_context_tells_which_kind_of_deadline_a_request_has() {
    let kinds = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&kinds);
    let plant = server_with(|plant| {
        plant.authorize(move |cx| {
            seen.lock().unwrap().push(cx.deadline_kind());
            async { Access::Allowed }
        })
    })
    .await;
    caller().await.meet(&plant).await;
    for rest in [json!({"ttl": 1000}), json!({})] {
        let answer = plant.line.ask(&request("dispense", rest)).await;
        assert_eq!((gist(&answer), answer.get("epoch")), ("result", None));
    }
    assert_eq!(
        *kinds.lock().unwrap(),
        [DeadlineKind::Clock, DeadlineKind::Relative, DeadlineKind::Unlimited]
    );
}

#[tokio::test(start_paused = true)]
async fn describe_lists_what_the_server_can_do() {
    let plant = server_with(|plant| plant.store(SharedStore::default()).key_lifetime(SECOND)).await;
    let described = plant.line.ask(&request("describe", json!({"path": "msgrpc"}))).await;
    let features =
        ["clock", "recover", "outcome", "cancel", "lease", "withdraw", "streams", "resume", "stats"];
    let expected = json!({"features": features, "durable": true, "keyLifetime": 1000});
    assert_eq!(described["body"]["server"], expected);
}
