//! A caller that requires signatures checks answers and events as a server checks requests.

use std::time::SystemTime;

use msgrpc::{Code, DropReason, KeyRing, Peer, Update};
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{PlantClient, Script, key_of, signed, signed_at, soon, verdict};

use crate::responder::*;

async fn start_trusting() -> (Peer, PlantClient, Script) {
    let keys = KeyRing::new().with("plant", key_of("plant").trusted_key());
    start_with(|hmi| hmi.trust(keys.with("other", key_of("other").trusted_key()))).await
}

#[tokio::test(start_paused = true)]
async fn only_a_fresh_answer_that_the_called_peer_signed_counts() {
    use DropReason::{BadSignature, Stale, Unexpected, Unsigned};
    let (hmi, plant, script) = start_trusting().await;
    let answers = |request: &_| {
        [
            result(request, 1),
            signed(result(request, 2), "other"),
            signed(with(result(request, 3), "src", "other"), "other"),
            with(signed(result(request, 0), "plant"), "body", 4),
            without(signed(with(result(request, 5), "deferred", true), "plant"), "deferred"),
            with(signed(ticket(request, "progress", 6), "plant"), "outcome", "resolved"),
            signed_at(result(request, 7), "plant", SystemTime::now() - 3600 * SECOND),
            signed(result(request, 8), "plant"),
        ]
    };
    assert_eq!(exchange(&script, plant.read_setpoint(), answers).await.unwrap(), 8);
    assert_eq!([Unsigned, BadSignature, Unexpected, Stale].map(|it| hmi.dropped_frames(it)), [1, 4, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn only_a_signed_refusal_says_that_the_method_did_not_run() {
    let (_hmi, plant, script) = start_trusting().await;
    let forged = |request: &_| {
        [error(request, "Busy"), with(signed(error(request, "Exception"), "plant"), "code", "Busy")]
    };
    assert_eq!(verdict(exchange(&script, plant.hold(), forged).await), MayHaveRun(Code::Timeout));
    let genuine = |request: &_| [signed(error(request, "Busy"), "plant")];
    assert_eq!(verdict(exchange(&script, plant.hold(), genuine).await), NotRun(Code::Busy));
}

#[tokio::test(start_paused = true)]
async fn replayed_progress_is_dropped() {
    let (_hmi, plant, script) = start_trusting().await;
    let answers = |request: &_| {
        let progress = signed(ticket(request, "progress", 1), "plant");
        [progress.clone(), progress, signed(ticket(request, "resolved", 9), "plant")]
    };
    let mut ticket = exchange(&script, plant.export(1), answers).await.unwrap();
    assert_eq!([ticket.progress().await, ticket.progress().await], [Some(1), None]);
}

#[tokio::test(start_paused = true)]
async fn a_forged_event_neither_arrives_nor_moves_the_cursor() {
    let (_hmi, plant, script) = start_trusting().await;
    let answers = |request: &_| {
        [
            signed(result(request, "ok"), "plant"),
            signed(alarm("a", 1), "plant"),
            alarm("a", 9),
            with(signed(alarm("a", 2), "plant"), "seq", 9),
            signed(alarm("a", 2), "plant"),
        ]
    };
    let mut alarms = exchange(&script, plant.alarm().without_cursor(), answers).await.unwrap();
    for number in [1, 2] {
        assert_eq!(soon(alarms.recv()).await, Some(Update::Event(number)));
    }
}
