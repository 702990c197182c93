//! Serial methods: one at a time for each instance, in the order of arrival.

use std::sync::atomic::{AtomicU32, Ordering};

use msgrpc::{Access, Code, Context, Target};
use msgrpc_tests::Verdict::NotRun;
use msgrpc_tests::{Boiler, Mishap, PlantClient, verdict};
use tokio::time::{Instant, sleep};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_order_holds_when_later_requests_are_authorized_sooner() {
    let wait = AtomicU32::new(5);
    let ever_quicker = move |_| {
        let wait = wait.fetch_sub(1, Ordering::SeqCst) * SECOND;
        async move {
            sleep(wait).await;
            Access::Allowed
        }
    };
    let rig = start_with(|server| server.authorize(ever_quicker)).await;
    let plant = &rig.plant;
    let calls =
        [plant.write_setpoint(1), plant.read_setpoint(), plant.write_setpoint(2), plant.read_setpoint()];
    assert_eq!(futures_util::future::try_join_all(calls).await.unwrap(), [0, 1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_line_holds_up_only_the_serial_methods_of_its_own_instance() {
    let rig = start_with(|server| server.expose_at("spare", Boiler::default().server())).await;
    rig.hold_the_line().await;
    let waiting = begin(rig.plant.write_setpoint(1)).await;
    rig.plant.caller().await.unwrap();
    drop(rig.plant.alarm().await.unwrap());
    rig.hmi.client::<PlantClient>(Target::new("plant").path("spare")).write_setpoint(2).await.unwrap();
    assert_eq!(rig.boiler.journal(), ["hold"]);
    rig.boiler.open_gate();
    assert_eq!(waiting.await.unwrap().unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_does_not_wait_in_line_and_lets_nobody_jump_it() {
    let rig = start().await;
    rig.hold_the_line().await;
    let misfit = rig.hmi.dynamic("plant").call("plant", "writeSetpoint", ["high".into()]);
    let (misfit, behind) = (tokio::spawn(misfit), begin(rig.plant.write_setpoint(1)).await);
    assert_eq!(verdict(misfit.await.unwrap()), NotRun(Code::InvalidParams));
    assert!(!behind.is_finished());
    rig.boiler.open_gate();
    behind.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_authorizer_that_hangs_or_panics_does_not_block_the_line_for_good() {
    let faulty = |cx: Context| async move {
        match cx.method() {
            "hold" => std::future::pending().await,
            "readSetpoint" => panic!("the authorizer is broken"),
            _ => Access::Allowed,
        }
    };
    let (rig, began) = (start_with(|server| server.authorize(faulty)).await, Instant::now());
    let (hung, panicked, behind) = tokio::join!(
        biased;
        rig.plant.hold().timeout(HOUR),
        rig.plant.read_setpoint(),
        rig.plant.write_setpoint(1).timeout(HOUR),
    );
    assert_eq!((verdict(hung), panicked.unwrap_err().code()), (NotRun(Code::Busy), Code::Exception));
    assert_eq!((behind.unwrap(), began.elapsed()), (0, 10 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_takes_over_from_a_refused_one_keeps_its_place() {
    let rig = start().await;
    rig.boiler.close_gate();
    rig.boiler.arrange(Mishap::Refusal);
    let attempt = || begin(rig.plant.hold().idempotency_key("k"));
    let (first, second, later) = (attempt().await, attempt().await, begin(rig.plant.write_setpoint(1)).await);
    rig.boiler.open_gate();
    assert_eq!(verdict(first.await.unwrap()), NotRun(Code::NotInControl));
    second.await.unwrap().unwrap();
    later.await.unwrap().unwrap();
    assert_eq!(rig.boiler.journal(), ["hold", "hold", "writeSetpoint"]);
}
