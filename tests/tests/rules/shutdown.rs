use std::time::Duration;

use msgrpc::Code;
use msgrpc::store::MemoryStore;
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{settle, verdict};
use tokio::time::{Instant, sleep};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_idle_peer_stops_at_once() {
    for patience in [Duration::ZERO, Duration::MAX] {
        let (rig, began) = (start_with(|server| server.drain_timeout(patience)).await, Instant::now());
        rig.plant.hold().await.unwrap();
        rig.server.shutdown().await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        assert_eq!(verdict(rig.plant.hold().await), NotRun(Code::TransportError));
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_accepted_is_finished_and_the_rest_is_turned_away() {
    let rig = start().await;
    rig.hold_the_line().await;
    let in_line = begin(rig.plant.write_setpoint(1)).await;
    let ticket = rig.plant.export(1).await.unwrap();
    let stopping = begin(rig.server.shutdown()).await;
    assert_eq!(verdict(rig.plant.caller().await), NotRun(Code::Busy));
    assert_eq!(verdict(rig.plant.dispense(None).await), NotRun(Code::Busy));
    sleep(5 * SECOND).await;
    assert_eq!(rig.hmi.peers(), ["plant"]);
    rig.boiler.open_gate();
    settle().await;
    assert!(stopping.is_finished() && rig.hmi.peers().is_empty());
    assert_eq!((in_line.await.unwrap().unwrap(), ticket.outcome().await.unwrap()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_stopping_server_does_not_deny_a_command_that_ran_or_runs() {
    let rig = start().await;
    let attempt = |key| begin(rig.plant.dispense(None).idempotency_key(key));
    attempt("done").await;
    rig.boiler.close_gate();
    attempt("running").await;
    begin(rig.server.shutdown()).await;
    assert_eq!(attempt("done").await.await.unwrap().unwrap(), 1);
    let waiting = attempt("running").await;
    rig.boiler.open_gate();
    assert_eq!(waiting.await.unwrap().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_method_that_finishes_during_the_drain_can_still_call_and_emit() {
    let rig = start().await;
    let _pump = serve(msgrpc::Peer::builder("pump"), &rig.url).await;
    let mut alarms = rig.plant.alarm().await.unwrap();
    rig.boiler.close_gate();
    let relayed = begin(rig.plant.relay("pump".into())).await;
    begin(rig.server.shutdown()).await;
    rig.boiler.raise(1);
    rig.boiler.open_gate();
    relayed.await.unwrap().unwrap();
    assert_eq!(msgrpc_tests::soon(alarms.recv()).await, Some(msgrpc::Update::Event(1)));
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_every_caller_is_told_the_truth() {
    let store = MemoryStore::new();
    let rig = start_with(|server| server.store(store.clone()).drain_timeout(4 * SECOND)).await;
    rig.boiler.close_gate();
    let hold = || rig.plant.hold().idempotency_key("k");
    let write = || rig.plant.write_setpoint(1).idempotency_key("k");
    let (running, repeat, in_line) = (begin(hold()).await, begin(hold()).await, begin(write()).await);
    let ticket = rig.plant.export(0).await.unwrap();
    let began = Instant::now();
    rig.server.shutdown().await;
    for call in [running, repeat] {
        assert_eq!(verdict(call.await.unwrap()), MayHaveRun(Code::UnknownOutcome));
    }
    assert_eq!(verdict(in_line.await.unwrap()), NotRun(Code::Busy));
    assert_eq!(verdict(ticket.outcome().await), MayHaveRun(Code::Exception));
    assert!((3 * SECOND..=4 * SECOND).contains(&began.elapsed()), "{:?}", began.elapsed());

    // The started method is recorded after all, and the refused one never starts.
    rig.boiler.open_gate();
    settle().await;
    let (_successor, boiler) = serve(msgrpc::Peer::builder("plant").store(store), &rig.url).await;
    hold().await.unwrap();
    write().await.unwrap();
    assert_eq!((rig.boiler.journal(), boiler.journal()), (vec!["hold", "export"], vec!["writeSetpoint"]));
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_an_attempt_in_line_is_not_told_that_a_started_command_did_not_run() {
    let rig = start().await;
    rig.hold_the_line().await;
    let attempt = || begin(rig.plant.block().idempotency_key("k").timeout(HOUR));
    let attempts = [attempt().await, attempt().await];
    rig.boiler.open_gate();
    rig.server.shutdown().await;
    assert_eq!(rig.boiler.journal(), ["hold", "block"]);
    for attempt in attempts {
        assert_eq!(verdict(attempt.await.unwrap()), MayHaveRun(Code::UnknownOutcome));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_peer_answers_nothing_and_starts_nothing() {
    let rig = start().await;
    rig.hold_the_line().await;
    let in_line = begin(rig.plant.write_setpoint(1)).await;
    drop(rig.server);
    rig.boiler.open_gate();
    assert_eq!(verdict(in_line.await.unwrap()), MayHaveRun(Code::Timeout));
    assert_eq!(rig.boiler.journal(), ["hold"]);
}
