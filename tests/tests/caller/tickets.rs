use futures_util::StreamExt;
use msgrpc::{Code, Limits};
use msgrpc_tests::Verdict::{MayHaveRun, NotRun};
use msgrpc_tests::{settle, verdict};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::responder::*;

#[tokio::test(start_paused = true)]
async fn progress_and_even_the_outcome_may_overtake_the_receipt() {
    let (_hmi, plant, script) = start().await;
    for position in 0..4 {
        let answers = |request: &_| {
            let [first, second] = [1, 2].map(|step| ticket(request, "progress", step));
            let mut answers = [receipt(request), first, second, ticket(request, "resolved", 9)];
            answers[..=position].rotate_left(1);
            answers
        };
        let mut ticket = exchange(&script, plant.export(2), answers).await.unwrap();
        assert_eq!(ticket.by_ref().collect::<Vec<_>>().await, [1, 2]);
        assert_eq!(ticket.outcome().await.unwrap(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn unreadable_progress_is_skipped_and_nothing_counts_after_the_outcome() {
    let (_hmi, plant, script) = start().await;
    let answers = |request: &_| {
        [
            receipt(request),
            ticket(request, "progress", "half"),
            ticket(request, "progress", 2),
            ticket(request, "resolved", 9),
            ticket(request, "progress", 3),
            ticket(request, "rejected", ()),
        ]
    };
    let mut ticket = exchange(&script, plant.export(2), answers).await.unwrap();
    settle().await;
    assert_eq!(ticket.by_ref().collect::<Vec<_>>().await, [2]);
    assert_eq!(ticket.outcome().await.unwrap(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_ticket_outlives_the_calls_timeout_and_the_receipts_date() {
    let (_hmi, plant, script) = start().await;
    let call = tokio::spawn(async move { plant.export(1).timeout(SECOND).await?.outcome().await });
    let request = script.next().await;
    script.send(&receipt(&request));
    sleep(29 * 60 * SECOND).await;
    script.send(&ticket(&request, "resolved", 9));
    assert_eq!(call.await.unwrap().unwrap(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_ticket_that_never_ends_is_given_up_after_the_callers_own_wait() {
    let (_hmi, plant, script) = start().await;
    for (call, wait) in [(plant.export(1), 30 * 60), (plant.export(1).ticket_timeout(20 * SECOND), 20)] {
        let began = Instant::now();
        let mut ticket = exchange(&script, call, |request| [receipt(request)]).await.unwrap();
        assert_eq!(ticket.progress().await, None);
        assert_eq!(verdict(ticket.outcome().await), MayHaveRun(Code::Timeout));
        assert_eq!(began.elapsed(), wait * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn once_there_is_a_receipt_every_failure_may_have_run() {
    let (_hmi, plant, mut script) = start().await;
    let refused = exchange(&script, plant.export(1), |request| [error(request, "Busy")]).await;
    assert_eq!(verdict(refused), NotRun(Code::Busy));

    let rejection = |request: &_| with(ticket(request, "rejected", json!({"message": "no"})), "code", "Busy");
    let endings: [(&dyn Fn(&_) -> _, _); 3] = [
        (&rejection, Code::Exception),
        (&|request| error(request, "Busy"), Code::Busy),
        (&|request| ticket(request, "resolved", "nine"), Code::Exception),
    ];
    for (ending, code) in endings {
        let ticket = exchange(&script, plant.export(1), |request| [receipt(request), ending(request)]).await;
        assert_eq!(verdict(ticket.unwrap().outcome().await), MayHaveRun(code));
    }

    let ticket = exchange(&script, plant.export(1), |request| [receipt(request)]).await.unwrap();
    script.hang_up();
    assert_eq!(verdict(ticket.outcome().await), MayHaveRun(Code::UnknownOutcome));
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_keeps_the_newest_progress_and_the_outcome() {
    let (mut few_items, mut few_bytes) = (Limits::default(), Limits::default());
    (few_items.stream_items, few_bytes.stream_bytes) = (3, "9899100".len());
    for limits in [few_items, few_bytes] {
        let (_hmi, plant, script) = start_with(|hmi| hmi.limits(limits)).await;
        let call = tokio::spawn(plant.export(100));
        let request = script.next().await;
        (1..=100).for_each(|step| script.send(&ticket(&request, "progress", step)));
        script.send(&ticket(&request, "resolved", 9));
        let mut ticket = call.await.unwrap().unwrap();
        sleep(60 * 60 * SECOND).await;
        assert_eq!(ticket.by_ref().collect::<Vec<_>>().await, [98, 99, 100]);
        assert_eq!(ticket.outcome().await.unwrap(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_may_become_deferred_or_stop_being_so() {
    let (_hmi, plant, script) = start().await;
    let deferred =
        |request: &_| [receipt(request), ticket(request, "progress", 1), ticket(request, "resolved", 9)];
    assert_eq!(exchange(&script, plant.dispense(None), deferred).await.unwrap(), 9);
    let mut ticket = exchange(&script, plant.export(1), |request| [result(request, 8)]).await.unwrap();
    assert_eq!((ticket.progress().await, ticket.outcome().await.unwrap()), (None, 8));
}
