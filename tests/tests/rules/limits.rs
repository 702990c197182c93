use msgrpc::{Code, Limits, Peer};
use msgrpc_tests::Verdict::NotRun;
use msgrpc_tests::{PlantClient, settle, verdict};
use serde_json::json;

use crate::events::on;
use crate::rig::*;

async fn start_limited(change: impl FnOnce(&mut Limits)) -> Rig {
    let mut limits = Limits::default();
    change(&mut limits);
    start_with(|server| server.limits(limits)).await
}

#[track_caller]
fn assert_names(refused: msgrpc::Result<impl std::fmt::Debug>, limit: &str) {
    assert!(refused.as_ref().unwrap_err().message().contains(limit), "{refused:?}");
    assert_eq!(verdict(refused), NotRun(Code::Busy));
}

#[tokio::test(start_paused = true)]
async fn a_full_server_is_busy_but_still_tells_what_has_run() {
    let rig = start_limited(|limits| limits.calls_in_flight = 2).await;
    let attempt = |key| rig.plant.write_setpoint(1).idempotency_key(key);
    attempt("done").await.unwrap();
    rig.hold_the_line().await;
    let _ticket = rig.plant.export(0).await.unwrap();
    assert_names(rig.plant.caller().await, "calls_in_flight");
    assert_names(attempt("new").await, "calls_in_flight");
    assert_eq!(attempt("done").await.unwrap(), 0);
    rig.boiler.open_gate();
    settle().await;
    assert_eq!(attempt("new").await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn large_requests_in_flight_fill_a_server_too() {
    let rig = start_limited(|limits| limits.bytes_in_flight = 100_000).await;
    rig.boiler.close_gate();
    begin(rig.plant.dispense(Some("x".repeat(60_000)))).await;
    assert_names(rig.plant.echo("x".repeat(60_000).into()).await, "bytes_in_flight");
    rig.plant.echo("x".into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_senders_flood_leaves_room_for_another() {
    let rig = start_limited(|limits| limits.calls_in_flight = 32).await;
    rig.boiler.close_gate();
    (0..33).for_each(|_| rig.script.send(&request("dispense", json!({}))));
    assert_eq!((gist(&rig.script.next().await), rig.boiler.journal().len()), ("Busy", 32));
    // Senders are counted in buckets, and now and then two share one.
    let other = join(Peer::builder("other"), &rig.url).await;
    assert!(rig.plant.caller().await.is_ok() || other.client::<PlantClient>("plant").caller().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_bounded_and_give_their_room_back() {
    let mut rig = start_limited(|limits| limits.subscriptions = 1).await;
    for (source, expected) in [("a", "result"), ("b", "Busy"), ("a", "result")] {
        assert_eq!(gist(&rig.script.ask(&on(source)).await), expected);
    }
    assert_names(rig.plant.alarm().await, "subscriptions");
    rig.script.hang_up();
    settle().await;
    drop(rig.plant.alarm().await.unwrap());
}
