//! Which answers count, and what each says about whether the method ran.

use msgrpc::{Code, DropReason, Encoding, Failure, Peer};
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{PlantClient, PlantError, Script, settle, verdict};
use serde_json::json;
use tokio::time::Instant;

use crate::responder::*;

#[tokio::test(start_paused = true)]
async fn only_the_called_peer_may_answer_and_only_the_call_that_it_was_sent() {
    let (hmi, plant, script) = start().await;
    let answers = |request: &_| {
        [
            with(result(request, 1), "src", "other"),
            with(error(request, "Busy"), "src", "other"),
            with(result(request, 2), "corr", "67e55044-10b1-426f-9247-bb680e5fe0c8"),
            with(result(request, 3), "to", "msgrpc/v2/rsp/other"),
            ticket(request, "paused", 4),
            result(request, 5),
        ]
    };
    assert_eq!(exchange(&script, plant.read_setpoint(), answers).await.unwrap(), 5);
    let reasons = [DropReason::Unexpected, DropReason::Misaddressed, DropReason::Malformed];
    assert_eq!(reasons.map(|reason| hmi.dropped_frames(reason)), [3, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_counts_only_on_the_link_that_the_call_took() {
    let (stranger, endpoint) = Script::dialling();
    let (_hmi, plant, script) = start_with(|hmi| hmi.listen(endpoint)).await;
    let call = tokio::spawn(plant.read_setpoint());
    let request = script.next().await;
    stranger.send(&result(&request, 1));
    settle().await;
    script.send(&result(&request, 2));
    assert_eq!(call.await.unwrap().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_stands() {
    let (_hmi, plant, script) = start().await;
    let answers = |request: &_| [result(request, 1), error(request, "Busy"), receipt(request)];
    assert_eq!(exchange(&script, plant.read_setpoint(), answers).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_says_that_the_method_did_not_run() {
    use Code::*;
    let (_hmi, plant, script) = start().await;
    let answered_with = async |code: Code| {
        verdict(exchange(&script, plant.dispense(None), |request| [error(request, code.as_str())]).await)
    };
    let not_served =
        [ClassNotFound, MethodNotFound, Unauthorized, Forbidden, IncompatibleVersion, InvalidParams];
    for code in not_served.into_iter().chain([Timeout, Busy, Superseded, NotInControl, OwnershipChanged]) {
        assert_eq!(answered_with(code).await, NotRun(code));
    }
    for code in [Exception, UnknownOutcome, TransportError] {
        assert_eq!(answered_with(code).await, MayHaveRun(code));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_code_passes_through() {
    let (_hmi, plant, script) = start().await;
    let jammed = exchange(&script, plant.hold(), |request| [error(request, "Jammed")]).await;
    assert_eq!(jammed.as_ref().unwrap_err().to_string(), "Jammed: as scripted");
    assert_eq!(verdict(jammed), MayHaveRun(Code::Other));
    let unnamed = exchange(&script, plant.hold(), |request| [without(error(request, ""), "code")]).await;
    assert_eq!(verdict(unnamed), MayHaveRun(Code::Exception));
}

#[tokio::test(start_paused = true)]
async fn an_error_with_an_unreadable_body_keeps_its_code() {
    let (_hmi, plant, script) = start().await;
    for body in [json!(null), json!([1]), json!({"message": 7})] {
        let answer = |request: &_| [with(error(request, "Busy"), "body", body)];
        assert_eq!(verdict(exchange(&script, plant.hold(), answer).await), NotRun(Code::Busy));
    }
}

#[tokio::test(start_paused = true)]
async fn data_that_is_not_the_methods_error_type_degrades_to_an_exception() {
    let (_hmi, plant, script) = start().await;
    let failed_with = async |code, data| {
        let body = json!({"name": "PlantError", "message": "stuck", "data": data});
        let answer = |request: &_| [with(error(request, code), "body", body)];
        exchange(&script, plant.dispense(None), answer).await.unwrap_err()
    };
    let jammed = json!({"Jammed": {"valve": 2}});
    assert!(matches!(failed_with("Exception", &jammed).await, Failure::App(PlantError::Jammed { valve: 2 })));
    assert!(matches!(failed_with("Busy", &jammed).await, Failure::Rpc(_)));
    let Failure::Rpc(degraded) = failed_with("Exception", &json!("Overheated")).await else { panic!() };
    assert_eq!(
        (degraded.to_string(), degraded.data()),
        ("Exception: stuck".into(), Some("Overheated".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_read_may_have_run() {
    let (_hmi, plant, script) = start().await;
    let not_json = |request: &_| with(without(result(request, 0), "body"), "raw", "ew==");
    let answers: [&dyn Fn(&_) -> _; 5] = [
        &|request| result(request, "high"),
        &|request| result(request, 1.5),
        &|request| without(result(request, 0), "body"),
        &|request| with(result(request, 1), "ct", "text/plain"),
        &not_json,
    ];
    for answer in answers {
        let read = exchange(&script, plant.read_setpoint(), |request| [answer(request)]).await;
        assert_eq!(verdict(read), MayHaveRun(Code::Exception));
    }
    assert_eq!(exchange(&script, plant.read_setpoint(), |request| [result(request, 7.0)]).await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn no_value_is_nil_or_an_empty_payload() {
    let (_hmi, plant, script) = start().await;
    exchange(&script, plant.hold(), |request| [result(request, ())]).await.unwrap();
    exchange(&script, plant.hold(), |request| [without(result(request, ()), "body")]).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn silence_is_a_timeout_after_which_the_method_may_have_run() {
    let (hmi, plant, script) = start().await;
    let began = Instant::now();
    assert_eq!(verdict(plant.hold().timeout(3 * SECOND).await), MayHaveRun(Code::Timeout));
    assert_eq!(began.elapsed(), 3 * SECOND);
    script.send(&result(&script.next().await, ()));
    settle().await;
    assert_eq!(hmi.dropped_frames(DropReason::Unexpected), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_ends_a_call_at_once_and_it_is_not_sent_again() {
    let (hmi, plant, mut script) = start().await;
    let (began, call) = (Instant::now(), tokio::spawn(plant.dispense(None)));
    script.next().await;
    script.hang_up();
    assert_eq!(verdict(call.await.unwrap()), MayHaveRun(Code::UnknownOutcome));
    assert_eq!(began.elapsed().as_millis(), 0);
    script.come_back();
    msgrpc_tests::eventually(|| hmi.connections()[0].is_up()).await;
    assert!(script.is_quiet().await);
}

#[tokio::test(start_paused = true)]
async fn clients_do_not_keep_their_peer_alive() {
    let (script, endpoint) = Script::listening();
    let hmi = Peer::builder("hmi").encoding(Encoding::Json).connect(endpoint);
    let plant: PlantClient = hmi.client("plant");
    assert_eq!(verdict(plant.hold().await), NotRun(Code::TransportError));
    let hmi = hmi.start().await.unwrap();
    let call = tokio::spawn(plant.hold());
    script.next().await;
    drop(hmi);
    assert_eq!(verdict(call.await.unwrap()), MayHaveRun(Code::UnknownOutcome));
    assert_eq!(verdict(plant.hold().await), NotRun(Code::TransportError));
    assert_eq!(verdict(plant.alarm().await), NotRun(Code::TransportError));
}
