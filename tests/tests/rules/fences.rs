use futures_util::future::try_join_all;
use msgrpc::{Access, Code, Target};
use msgrpc_tests::Verdict::NotRun;
use msgrpc_tests::{Boiler, PlantClient, verdict};
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_fence_is_compared_after_the_wait_in_line() {
    let rig = start().await;
    rig.server.owner("plant").set("e-1").await.unwrap();
    rig.hold_the_line().await;
    let stale = [
        begin(rig.plant.write_setpoint(1).fence("e-1")).await,
        begin(rig.plant.read_setpoint().fence("e-1")).await,
    ];
    let early = begin(rig.plant.write_setpoint(2).fence("e-2")).await;
    rig.server.owner("plant").set("e-2").await.unwrap();
    rig.boiler.open_gate();
    for call in stale {
        assert_eq!(verdict(call.await.unwrap()), NotRun(Code::OwnershipChanged));
    }
    assert_eq!(early.await.unwrap().unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_fence_is_compared_after_the_authorizer() {
    let slow = |_| async {
        sleep(SECOND).await;
        Access::Allowed
    };
    let rig = start_with(|server| server.authorize(slow)).await;
    rig.server.owner("plant").set("e-1").await.unwrap();
    let stale = begin(rig.plant.dispense(None).fence("e-1")).await;
    rig.server.owner("plant").set("e-2").await.unwrap();
    assert_eq!(verdict(stale.await.unwrap()), NotRun(Code::OwnershipChanged));
    assert_eq!(rig.plant.dispense(None).fence("e-2").await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fence_is_compared_after_the_wait_for_another_attempt() {
    let rig = start().await;
    rig.server.owner("plant").set("e-1").await.unwrap();
    rig.boiler.close_gate();
    rig.boiler.arrange(msgrpc_tests::Mishap::Refusal);
    let attempt = || begin(rig.plant.dispense(None).idempotency_key("k").fence("e-1"));
    let (first, second) = (attempt().await, attempt().await);
    rig.server.owner("plant").set("e-2").await.unwrap();
    rig.boiler.open_gate();
    assert_eq!(verdict(first.await.unwrap()), NotRun(Code::NotInControl));
    assert_eq!(verdict(second.await.unwrap()), NotRun(Code::OwnershipChanged));
}

#[tokio::test(start_paused = true)]
async fn a_hand_over_neither_stops_a_command_nor_hides_that_it_ran() {
    let rig = start().await;
    rig.server.owner("plant").set("e-1").await.unwrap();
    rig.boiler.close_gate();
    let attempt = || begin(rig.plant.dispense(None).idempotency_key("k").fence("e-1"));
    let before = attempt().await;
    rig.server.owner("plant").set("e-2").await.unwrap();
    let during = attempt().await;
    rig.boiler.open_gate();
    for attempt in [before, during, attempt().await] {
        assert_eq!(attempt.await.unwrap().unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn each_instance_has_its_own_owner_and_without_one_every_fence_is_refused() {
    let rig = start_with(|server| server.expose_at("spare", Boiler::default().server())).await;
    let spare: PlantClient = rig.hmi.client(Target::new("plant").path("spare"));
    rig.server.owner("plant").set("e-1").await.unwrap();
    assert_eq!(verdict(spare.hold().fence("e-1").await), NotRun(Code::OwnershipChanged));
    assert_eq!(verdict(rig.plant.hold().fence("E-1").await), NotRun(Code::OwnershipChanged));
    rig.plant.hold().fence("e-1").await.unwrap();
    rig.server.owner("plant").clear().await.unwrap();
    assert_eq!(verdict(rig.plant.export(1).fence("e-1").await), NotRun(Code::OwnershipChanged));
    rig.plant.hold().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn of_several_that_replace_one_owner_exactly_one_wins() {
    let rig = start().await;
    let (owner, rivals) = (rig.server.owner("plant"), ["a", "b", "c"]);
    let won = try_join_all(rivals.map(|rival| owner.replace(None, Some(rival)))).await.unwrap();
    assert_eq!((won, owner.get().await.unwrap().as_deref()), (vec![true, false, false], Some("a")));
    assert!(!owner.replace(Some("b"), None).await.unwrap());
    assert!(owner.replace(Some("a"), None).await.unwrap());
    assert_eq!(owner.get().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_no_fence_could_name_is_an_error() {
    let rig = start().await;
    for (path, generation, named) in [("plant", "", "empty"), ("plnat", "e-1", "plnat")] {
        let refusal = rig.server.owner(path).set(generation).await.unwrap_err();
        assert!(refusal.message().contains(named) && !refusal.may_have_run(), "{refusal:?}");
    }
}
