use std::time::Duration;

use futures_util::future::try_join_all;
use msgrpc::{Code, Failure};
use msgrpc_tests::Verdict::NotRun;
use msgrpc_tests::{Mishap, PATIENCE, verdict};

use crate::scene::Scene;

pub async fn a_command_whose_time_ran_out_in_line_never_runs(scene: Scene<'_>) {
    const BUDGET: Duration = Duration::from_millis(100);
    let Scene { plant, boiler, .. } = &scene;
    assert!(plant.remaining().await.unwrap().is_some_and(|left| left <= PATIENCE));
    boiler.close_gate();
    let hold = tokio::spawn(plant.hold());
    boiler.started(1).await;
    plant.write_setpoint(1).timeout(BUDGET).await.unwrap_err();
    // The budget counts from the request's arrival, which can be later than the caller thinks.
    scene.round_trip().await;
    tokio::time::sleep(BUDGET).await;
    boiler.open_gate();
    hold.await.unwrap().unwrap();
    assert_eq!(plant.write_setpoint(2).await.unwrap(), 0);
}

pub async fn serial_methods_run_in_the_order_of_sending(Scene { plant, .. }: Scene<'_>) {
    // Beyond 30 futures, the order in which they are first polled is not promised.
    let replaced = try_join_all((1..=30).map(|value| plant.write_setpoint(value))).await.unwrap();
    assert_eq!(replaced, Vec::from_iter(0..30));
}

pub async fn a_fence_must_name_the_owner(Scene { server, path, plant, .. }: Scene<'_>) {
    assert_eq!(verdict(plant.write_setpoint(1).fence("e-1").await), NotRun(Code::OwnershipChanged));
    server.owner(path).set("e-2").await.unwrap();
    assert_eq!(verdict(plant.write_setpoint(1).fence("e-1").await), NotRun(Code::OwnershipChanged));
    assert_eq!(verdict(plant.read_setpoint().fence("e-1").await), NotRun(Code::OwnershipChanged));
    assert_eq!(plant.write_setpoint(2).fence("e-2").await.unwrap(), 0);
    assert_eq!(plant.read_setpoint().fence("e-2").await.unwrap(), 2);
}

pub async fn attempts_under_one_key_share_one_outcome(scene: Scene<'_>) {
    let Scene { plant, boiler, .. } = &scene;
    let attempt = |key, label: &str| plant.dispense(Some(label.into())).idempotency_key(key);
    boiler.close_gate();
    let open_once_all_arrived = async {
        scene.round_trip().await;
        boiler.open_gate();
    };
    let (overlapping, ()) =
        tokio::join!(biased; try_join_all([(); 3].map(|()| attempt("a", "x"))), open_once_all_arrived);
    assert_eq!((overlapping.unwrap(), attempt("a", "x").await.unwrap()), (vec![1; 3], 1));
    assert_eq!(verdict(attempt("a", "y").await), NotRun(Code::InvalidParams));
    boiler.arrange(Mishap::Jam);
    for _ in 0..2 {
        assert!(matches!(attempt("b", "x").await, Err(Failure::App(_))));
    }
    assert_eq!(boiler.journal(), ["dispense"; 2]);
}
