use std::time::SystemTime;

use msgrpc::Code;
use msgrpc_tests::Verdict::MayHaveRun;
use msgrpc_tests::{Mishap, Script, verdict};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn export(steps: u32) -> Value {
    request("export", json!({"idem": "k", "ttl": 100, "body": [steps]}))
}

/// Everything that has been answered by now, in short.
async fn gists(script: &Script) -> Vec<String> {
    let mut gists = Vec::new();
    while !script.is_quiet().await {
        gists.push(gist(&script.next().await).to_owned());
    }
    gists
}

#[tokio::test(start_paused = true)]
async fn the_receipt_comes_first_and_names_the_ticket_and_its_expiry() {
    let (rig, sent) = (start().await, export(2));
    let in_half_an_hour = || (SystemTime::UNIX_EPOCH.elapsed().unwrap() + HOUR / 2).as_millis() as u64;
    let (earliest, receipt) = (in_half_an_hour(), rig.script.ask(&sent).await);
    assert_eq!((gist(&receipt), &receipt["body"]["id"]), ("receipt", &sent["corr"]));
    assert!((earliest..=in_half_an_hour()).contains(&receipt["body"]["expiresAt"].as_u64().unwrap()));
    assert_eq!(gists(&rig.script).await, ["progress", "progress", "resolved"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_gets_no_ticket() {
    let rig = start().await;
    for (fault, code) in [(json!({"ttl": 0, "body": [1]}), "Timeout"), (json!({}), "InvalidParams")] {
        rig.script.send(&request("export", fault));
        assert_eq!(gists(&rig.script).await, [code]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_recorded_unless_the_method_says_that_it_did_nothing() {
    for (mishap, second_ending) in
        [(Mishap::Jam, "rejected"), (Mishap::Panic, "rejected"), (Mishap::Refusal, "resolved")]
    {
        let rig = start().await;
        rig.boiler.arrange(mishap);
        for ending in ["rejected", second_ending] {
            rig.script.send(&export(0));
            assert_eq!(gists(&rig.script).await, ["receipt", ending], "{mishap:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_attempt_at_a_ticket_outlives_its_budget() {
    let rig = start().await;
    rig.boiler.close_gate();
    (0..2).for_each(|_| rig.script.send(&export(0)));
    sleep(HOUR / 4).await;
    assert_eq!(gists(&rig.script).await, ["receipt"; 2]);
    rig.boiler.open_gate();
    assert_eq!(
        (gists(&rig.script).await, rig.boiler.journal()),
        (vec!["resolved".into(); 2], vec!["export"])
    );
}

#[tokio::test(start_paused = true)]
async fn an_expired_ticket_is_rejected_once_and_the_real_outcome_is_still_recorded() {
    let rig = start_with(|server| server.ticket_lifetime(20 * SECOND)).await;
    rig.boiler.close_gate();
    for _ in 0..2 {
        let began = Instant::now();
        assert_eq!(gist(&rig.script.ask(&export(0)).await), "receipt");
        assert_eq!((gist(&rig.script.next().await), began.elapsed()), ("rejected", 20 * SECOND));
    }
    rig.boiler.open_gate();
    assert!(rig.script.is_quiet().await);
    assert_eq!(rig.plant.export(0).idempotency_key("k").await.unwrap().outcome().await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_method_can_tell_that_its_ticket_has_expired() {
    let rig = start_with(|server| server.ticket_lifetime(20 * SECOND)).await;
    let attempt = async || rig.plant.patrol().idempotency_key("k").await.unwrap();
    let ticket = attempt().await;
    sleep(19 * SECOND).await;
    assert_eq!(rig.boiler.journal(), ["patrol"]);
    // It winds up at the very instant of the expiry, so either may be reported.
    match ticket.outcome().await {
        Ok(was_a_shutdown) => assert!(!was_a_shutdown),
        rejected => assert_eq!(verdict(rejected), MayHaveRun(Code::Exception)),
    }
    assert!(!attempt().await.outcome().await.unwrap());
    assert_eq!(rig.boiler.journal(), ["patrol", "patrol ended"]);
}

#[tokio::test(start_paused = true)]
async fn the_work_goes_on_when_its_caller_has_gone() {
    let mut rig = start().await;
    rig.boiler.close_gate();
    rig.script.ask(&export(0)).await;
    rig.script.hang_up();
    sleep(SECOND).await;
    rig.boiler.open_gate();
    assert_eq!(rig.plant.export(0).idempotency_key("k").await.unwrap().outcome().await.unwrap(), 1);
}
